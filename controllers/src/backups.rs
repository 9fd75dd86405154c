//! Backups, as the controllers that ask for one see them.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use shoal_api::{Backup, BackupSpec, Conditioned, LocalRef, Point, READY, Time};

use crate::{
    meta::{self, Meta},
    runtime::Kind,
};

/// How often a database without a log is backed up while it changes.
pub(crate) const HOURLY_INTERVAL: Duration = Duration::from_secs(3600);
/// How long such a Backup is kept once there is a later one.
pub(crate) const HOURLY_KEPT: Duration = Duration::from_secs(24 * 3600);
/// Backup annotation: marks such a Backup.
pub(crate) const HOURLY: &str = "shoal.dev/hourly";

/// Where a Backup stands.
pub(crate) enum Outcome<'a> {
    /// What it is doing.
    Running(&'a str),
    Done(&'a Point),
    /// Why it failed, or is no longer of use.
    Failed(&'a str),
}

pub(crate) fn finished_at(backup: &Backup) -> Option<Time> {
    backup.status.as_ref()?.finished_at
}

pub(crate) fn outcome(backup: &Backup) -> Outcome<'_> {
    let ready = backup.condition(READY);
    let message = ready.map_or("starting", |ready| &ready.message);
    let succeeded = ready.is_some_and(|ready| ready.status == shoal_api::Truth::True);
    match (finished_at(backup), backup.status.as_ref().and_then(|status| status.point.as_ref())) {
        (None, _) => Outcome::Running(message),
        (Some(_), Some(point)) if succeeded => Outcome::Done(point),
        (Some(_), _) => Outcome::Failed(message),
    }
}

pub(crate) fn is_hourly(backup: &Backup) -> bool {
    backup.annotation(HOURLY).is_some()
}

/// The Bucket that holds a Backup, once it has begun.
pub(crate) fn bucket_of(backup: &Backup) -> Option<&str> {
    backup.status.as_ref()?.bucket.as_deref()
}

/// A Backup of `database` that goes when `owner` does. Its name is `stem` and a digest of the owner's UID and `occasion`,
/// so that asking twice makes one.
pub(crate) fn request(owner: &impl Kind, database: &str, stem: &str, occasion: &str, log_only: bool) -> Backup {
    let name = format!("{stem}-{}", &meta::digest(format!("{} {occasion}", owner.id()))[..5]);
    Backup {
        metadata: ObjectMeta { namespace: Some(owner.home().to_owned()), ..meta::child(owner, name) },
        spec: BackupSpec { database_ref: LocalRef { name: database.to_owned() }, log_only, timeout: None },
        status: None,
    }
}
