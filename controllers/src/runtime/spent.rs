//! Versions of objects that are known to be past. While a busy API server's watches lag, each event brings another pass over
//! the same old version, and each of those would send a write that can only be refused.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tokio::time::Instant;

/// A version comes back if etcd is restored, so none is remembered for longer.
const MEMORY: Duration = Duration::from_secs(5);

/// A UID and a resourceVersion.
type Version = (String, String);

#[derive(Default)]
pub(super) struct Spent(Mutex<VecDeque<(Instant, Version)>>);

fn version(object: &ObjectMeta) -> Option<Version> {
    object.uid.clone().zip(object.resource_version.clone())
}

impl Spent {
    fn recent(&self) -> MutexGuard<'_, VecDeque<(Instant, Version)>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let forgotten = all.partition_point(|(at, _)| at.elapsed() >= MEMORY);
        all.drain(..forgotten);
        all
    }

    pub(super) fn add(&self, object: &ObjectMeta) {
        self.recent().extend(version(object).map(|version| (Instant::now(), version)));
    }

    pub(super) fn has(&self, object: &ObjectMeta) -> bool {
        version(object).is_some_and(|asked| self.recent().iter().any(|(_, spent)| *spent == asked))
    }
}
