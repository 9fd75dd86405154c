//! Looks after one archive: its credentials, what it can restore, its retention, and in the end its removal.

mod decide;
mod grant;
mod index;
mod lookup;
mod namespaces;
mod ownership;
mod purge;
mod survey;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Secret};
use shoal_api::{Backup, Bucket, BucketStatus, Database, Formation, ObjectStore, Standing, Time, names};
#[cfg(test)]
pub(crate) use {
    grant::{Grant, Granted},
    lookup::Search,
    purge::{Purge, Purged},
    survey::{Survey, Surveyed},
};

use crate::{
    meta::Meta,
    roster::Roster,
    runtime::{Actions, Answers, Controller, Note, Watches, World},
    stores::{self, Address},
};

/// The bucket controller.
pub struct BucketController;

/// What the bucket controller decides from.
pub struct Observed<'a> {
    bucket: &'a Bucket,
    answers: &'a Answers,
    store: Option<Result<Address, Note>>,
    source_store: Option<Result<Address, Note>>,
    /// The very Database that it was made for.
    database: Option<&'a Database>,
    roster: Option<Roster<'a>>,
    backups: &'a [Arc<Backup>],
    /// Those of every Database that has had its name.
    pods: &'a [Arc<Pod>],
    secret: Option<&'a Secret>,
    /// The Buckets of every namespace that has had the same name.
    neighbours: Vec<&'a Bucket>,
}

impl Controller for BucketController {
    const NAME: &'static str = "bucket";
    type Primary = Bucket;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        Roster::watches(watches).and::<ObjectStore>().and::<Database>().and::<Backup>().and::<Secret>()
    }

    fn gather<'a>(&'a self, bucket: &'a Bucket, world: &'a World) -> Observed<'a> {
        let spec = &bucket.spec;
        let database = world.named::<Database>(bucket, &spec.database).filter(|database| database.id() == spec.uid);
        let formation = database.and_then(|database| world.child::<Formation>(database, &spec.database));
        Observed {
            bucket,
            answers: world.answers(bucket),
            store: spec.object_store.as_ref().map(|name| stores::ready(world, name)),
            source_store: spec.source.as_ref().map(|source| stores::ready(world, &source.object_store)),
            database,
            roster: formation.map(|formation| Roster::gather(formation, world)),
            backups: world.beside(bucket),
            pods: world.beside(bucket),
            secret: formation.and_then(|formation| world.child(formation, &names::archive_secret(&spec.database))),
            neighbours: world.within(&spec.namespace).map(Arc::as_ref).collect(),
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Bucket> {
        decide::decide(seen, now)
    }

    fn own_status(status: &BucketStatus) -> BucketStatus {
        BucketStatus { standing: Standing::default(), ..status.clone() }
    }
}
