//! Removes an archive: every object that Shoal wrote in it, and no other.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::Api;
use shoal_api::{Bucket, Conditioned, Database, Formation, Goal, ObjectStore, READY, Time};
use shoal_archive::{
    catalog::Catalog,
    layout::{self, Item},
};

use super::index::Owner;
use crate::{
    meta::Meta,
    runtime::{Errand, Outside},
    stores::Address,
};

#[derive(Debug)]
pub(crate) struct Purge {
    pub(super) store: Address,
    pub(super) owner: Owner,
    /// The time that the retention was counted from. If any object is newer, nothing is deleted.
    pub(super) unused_since: Time,
}

pub(crate) enum Purged {
    /// Nothing is left that this Bucket may delete.
    Done,
    /// The archive was left alone, because it was written to at this time.
    WrittenAt(Time),
}

impl Errand for Purge {
    type Output = Purged;
    const DEADLINE: Duration = Duration::from_secs(600);

    fn lane(&self) -> &str {
        &self.store.name
    }

    fn lasts(&self, _: &Purged) -> Duration {
        Self::DEADLINE
    }

    async fn run(self, outside: Outside) -> Result<Purged> {
        // This cannot be undone, so the API server is asked and not a cache.
        let Owner { namespace, name, uid, bucket, .. } = &self.owner;
        let database = Api::<Database>::namespaced(outside.client.clone(), namespace).get_opt(name).await?;
        let formation = Api::<Formation>::namespaced(outside.client.clone(), namespace).get_opt(name).await?;
        let formation_bucket = formation.as_ref().and_then(|formation| formation.spec.bucket.clone());
        let has_moved = formation.is_some_and(|formation| formation.spec.bucket.as_ref() != Some(bucket));
        let successor =
            formation_bucket.filter(|_| has_moved && database.as_ref().is_some_and(|database| database.id() == uid));
        if let Some(successor) = successor {
            enrol_successor(&successor, &outside).await?;
        }
        ensure!(has_moved || database.is_none_or(|database| database.id() != uid), "its Database still exists");

        let store = self.store.connect(&outside).await?.store;
        let Some(descriptor) = self.owner.descriptor(&store).await?.filter(|found| self.owner.keeps(found)) else {
            return Ok(Purged::Done);
        };
        let archive = store.within(&layout::archive_folder(uid));
        let catalog = Catalog::read(&archive, &Goal::default()).await?;
        if let Some(at) = catalog.last_modified().filter(|at| *at > self.unused_since) {
            return Ok(Purged::WrittenAt(at));
        }
        store.delete(vec![descriptor.index_key()]).await?;
        for upload in archive.uploads().await?.iter().filter(|upload| Item::parse(&upload.key).is_some()) {
            archive.abort(upload).await?;
        }
        archive.delete(catalog.everything()).await?;
        store.delete(vec![self.owner.descriptor_key()]).await?;
        Ok(Purged::Done)
    }
}

/// Makes a database's new Bucket the keeper in its own ObjectStore, which may be another name for the old one's folder.
/// It has done so before, but an errand of the old Bucket that was under way during the move may have written last.
async fn enrol_successor(name: &str, outside: &Outside) -> Result<()> {
    let bucket = Api::<Bucket>::all(outside.client.clone()).get(name).await?;
    ensure!(bucket.holding(READY).is_some(), "its database's new Bucket is not ready");
    let Some(name) = &bucket.spec.object_store else { return Ok(()) };
    let stores = Api::<ObjectStore>::all(outside.client.clone()).list(&Default::default()).await?;
    let found = stores.iter().find(|store| store.name() == name);
    let address = Address::of(found.with_context(|| format!("its database's new ObjectStore {name} does not exist"))?);
    let (store, keys) = (address.connect(outside).await?.store, address.keys(outside).await?);
    Owner::from(&bucket).enrol(&store, &keys, bucket.spec.released, outside).await.map(drop)
}
