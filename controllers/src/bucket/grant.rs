//! Issues what a database's pods need for its archive, and for the one that it starts from.

use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{SubsecRound, Utc};
use shoal_api::{Time, names::keys};
use shoal_archive::{
    Access,
    keys::RecoveryKeys,
    layout::{self, Descriptor},
    sts::Rights,
};

use super::index::{self, Owner};
use crate::{
    runtime::{Errand, Outside},
    stores::{Address, Connection},
};

#[derive(Debug)]
pub(crate) struct Grant {
    pub(super) owner: Owner,
    pub(super) store: Option<Address>,
    /// Its store, and the name and UID of the Database that wrote it.
    pub(super) source: Option<(Address, (String, String))>,
    /// This cluster's Buckets for that archive.
    pub(super) source_buckets: Vec<Owner>,
}

pub(crate) struct Granted {
    /// The Secret's keys.
    pub(crate) data: Vec<(&'static str, String)>,
    pub(crate) renew_at: Time,
}

impl Errand for Grant {
    type Output = Granted;
    const DEADLINE: Duration = Duration::from_secs(30);

    fn lane(&self) -> &str {
        self.store.as_ref().map_or("", |store| &store.name)
    }

    fn lasts(&self, _: &Granted) -> Duration {
        Duration::from_secs(60)
    }

    async fn run(self, outside: Outside) -> Result<Granted> {
        let stores = self.store.iter().chain(self.source.as_ref().map(|(store, _)| store));
        let renew_at =
            Utc::now().trunc_subsecs(0) + stores.map(Address::lifetime).min().unwrap_or(Duration::from_secs(3600)) / 2;
        let mut data = Vec::new();
        if let Some(store) = &self.store {
            let (connection, recovery) = (store.connect(&outside).await?, store.keys(&outside).await?);
            let descriptor = self.owner.enrol(&connection.store, &recovery, false, &outside).await?;
            data.push((keys::ARCHIVE, self.access(&connection, &recovery, &descriptor, Rights::Write).await?));
        }
        if let Some((store, (name, uid))) = &self.source {
            let (connection, recovery) = (store.connect(&outside).await?, store.keys(&outside).await?);
            // Through the index of the database's own namespace, so that no other's archive can be named.
            let known = index::of_name(&connection.store, &self.owner.namespace, name).await?;
            let reader = self.owner.reader(&connection.store, store, &self.source_buckets, &outside).await?;
            let descriptor = known.iter().find(|found| found.uid == *uid && reader.entitlement(found).is_some());
            let descriptor = descriptor.with_context(|| {
                format!("the archive of {name} has been removed, or is not granted to this namespace")
            })?;
            data.push((keys::SOURCE, self.access(&connection, &recovery, descriptor, Rights::Read).await?));
        }
        Ok(Granted { data, renew_at })
    }
}

impl Grant {
    async fn access(
        &self,
        connection: &Connection,
        keys: &RecoveryKeys,
        of: &Descriptor,
        rights: Rights,
    ) -> Result<String> {
        let place = connection.place.within(&layout::archive_folder(&of.uid));
        Ok(serde_json::to_string(&Access {
            bucket: self.owner.bucket.clone(),
            key: keys.archive_key(&of.recovery_key, &self.owner.namespace, &of.uid)?,
            recovery_key: of.recovery_key.clone(),
            credentials: connection.delegate(&format!("shoal-{}", self.owner.uid), &place, rights).await?,
            place,
        })?)
    }
}
