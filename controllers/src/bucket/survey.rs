//! Reads what an archive can restore, and removes what it no longer needs.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use kube::Api;
use shoal_api::{Backup, CopyId, Goal, Time, Window};
use shoal_archive::{
    Store, Upload,
    catalog::{Catalog, Retention},
    layout::{self, Item},
};

use super::{index::Owner, namespaces};
use crate::{
    backups::{HOURLY_INTERVAL, HOURLY_KEPT},
    runtime::{Errand, Outside},
    stores::Address,
};

const PERIOD: Duration = Duration::from_secs(3600);
/// No segment takes so long.
const SEGMENT_UPLOAD: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub(crate) struct Survey {
    pub(super) store: Address,
    pub(super) owner: Owner,
    /// `None` while its Database writes to it.
    pub(super) closed_at: Option<Time>,
    pub(super) released: bool,
    /// `None` while nothing may expire.
    pub(super) retention: Option<Duration>,
    /// The base backups that are being taken.
    pub(super) running: Vec<String>,
    /// Differs after each event that the last answer cannot know of.
    #[expect(dead_code, reason = "it only makes the question a new one")]
    pub(super) news: String,
}

#[derive(Default)]
pub(crate) struct Surveyed {
    pub(crate) windows: Vec<Window>,
    pub(crate) covered: Option<CopyId>,
    /// How many objects this Bucket looks after.
    pub(crate) objects: usize,
    pub(crate) namespace_uid: Option<String>,
    /// The last write, if it came after the Bucket was closed.
    pub(crate) late_write: Option<Time>,
}

impl Errand for Survey {
    type Output = Surveyed;
    const DEADLINE: Duration = Duration::from_secs(600);

    fn lane(&self) -> &str {
        &self.store.name
    }

    fn lasts(&self, _: &Surveyed) -> Duration {
        self.retention.unwrap_or(PERIOD).clamp(Duration::from_secs(5), PERIOD)
    }

    async fn run(self, outside: Outside) -> Result<Surveyed> {
        let asked = Utc::now();
        let store = self.store.connect(&outside).await?.store;
        let (mut descriptor, is_open) = (self.owner.descriptor(&store).await?, self.closed_at.is_none());
        if let Some(found) = descriptor.as_ref().filter(|_| !is_open) {
            if !self.owner.keeps(found) {
                return Ok(Surveyed { namespace_uid: found.namespace_uid.clone(), ..Default::default() });
            }
            // If the namespace's name has changed hands, a recovery of this cluster must not give the archive to the new tenant.
            namespaces::record(&store, &self.owner.namespace, &outside).await?;
        }
        let archive = store.within(&layout::archive_folder(&self.owner.uid));
        let mut catalog = Catalog::read(&archive, &Goal::default()).await?;
        let late_write = catalog.last_modified().filter(|at| self.closed_at.is_some_and(|closed_at| *at > closed_at));
        if descriptor.is_some() || (is_open && !catalog.is_empty()) {
            let keys = self.store.keys(&outside).await?;
            descriptor = Some(self.owner.enrol(&store, &keys, self.released, &outside).await?);
            // Whatever still writes to it may be taking a backup that this cluster knows nothing of.
            if late_write.is_none() && self.prune(&archive, &catalog, asked, &outside).await? {
                catalog = Catalog::read(&archive, &Goal::default()).await?;
            }
        }
        Ok(Surveyed {
            windows: catalog.windows(),
            covered: catalog.covered().cloned(),
            objects: catalog.len(),
            namespace_uid: descriptor.and_then(|descriptor| descriptor.namespace_uid),
            late_write,
        })
    }
}

impl Survey {
    /// The base backups that may have been under way at any time since `asked`. An attempt is on record before it writes,
    /// so the API server knows of each one in a listing that was made before this.
    async fn running_since(&self, asked: Time, outside: &Outside) -> Result<Vec<String>> {
        let api = Api::<Backup>::namespaced(outside.client.clone(), &self.owner.namespace);
        let statuses = api.list(&Default::default()).await?.into_iter().filter_map(|backup| backup.status);
        let running = statuses.filter(|status| {
            status.bucket.as_ref() == Some(&self.owner.bucket) && status.finished_at.is_none_or(|at| at >= asked)
        });
        Ok(running.filter_map(|status| Some(status.attempt?.id)).chain(self.running.clone()).collect())
    }

    /// Returns whether any object went.
    async fn prune(&self, archive: &Store, catalog: &Catalog, asked: Time, outside: &Outside) -> Result<bool> {
        let uploads = archive.uploads().await?;
        let running = self.running_since(asked, outside).await?;
        let horizon = self.retention.map_or(Time::MIN_UTC, |retention| asked - retention);
        // The data outlasts its Backup, so that no Backup says that it is complete without it.
        let hourly_horizon = self.retention.map_or(Time::MIN_UTC, |_| asked - HOURLY_KEPT - HOURLY_INTERVAL);
        let retention = Retention { horizon, hourly_horizon, running: &running, asked };
        let is_abandoned = |upload: &&Upload| match Item::parse(&upload.key) {
            Some((_, Item::Contents(name) | Item::Data(name, _))) => retention.is_abandoned(&name, upload.began),
            Some(_) => upload.began + SEGMENT_UPLOAD < asked,
            None => false,
        };
        for upload in uploads.iter().filter(is_abandoned) {
            archive.abort(upload).await?;
        }
        let expired = catalog.expired(&retention);
        let any = !expired.is_empty();
        archive.delete(expired).await?;
        Ok(any)
    }
}
