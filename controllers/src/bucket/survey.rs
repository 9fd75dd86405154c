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

use super::index::Owner;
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
    pub(super) is_open: bool,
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
        let descriptor = self.owner.descriptor(&store).await?;
        if !self.is_open && descriptor.as_ref().is_some_and(|found| found.keeper != self.owner.bucket) {
            return Ok(Surveyed::default());
        }
        let archive = store.within(&layout::archive_folder(&self.owner.uid));
        let mut catalog = Catalog::read(&archive, &Goal::default()).await?;
        if descriptor.is_some() || (self.is_open && !catalog.is_empty()) {
            self.owner.enrol(&store, self.store.keys(&outside).await?.current(), self.released).await?;
            if self.prune(&archive, &catalog, asked, &outside).await? {
                catalog = Catalog::read(&archive, &Goal::default()).await?;
            }
        }
        Ok(Surveyed { windows: catalog.windows(), covered: catalog.covered().cloned(), objects: catalog.len() })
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
