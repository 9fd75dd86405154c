//! Resolves a Database against its Plan into a Formation, publishes its Secret, and tells the tenant how it stands.

mod admission;
mod archive;
mod changes;
mod decide;
mod deletion;
mod footprint;
mod gauges;
mod health;
mod integrity;
mod origin;
mod progress;
mod reach;
mod resolve;
mod setup;
mod storage;
mod support;
#[cfg(test)]
mod tests;
mod version;

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim, Secret},
    storage::v1::StorageClass,
};
use shoal_api::{
    Backup, Bucket, Certificate, Database, DatabaseStatus, Firewall, Formation, ObjectStore, Plan, Pooler, Release,
    Standing, Time, User, names,
};

use crate::{
    meta::Meta,
    roster::Roster,
    runtime::{Actions, Controller, Gauge, Watches, World},
};

/// The database controller.
pub struct DatabaseController {
    /// The agent that a new database gets, unless its Release names one.
    pub agent_image: String,
    /// The image that new poolers get.
    pub pooler_image: Option<String>,
}

/// What the database controller decides from.
pub struct Observed<'a> {
    database: &'a Database,
    agent_image: &'a str,
    pooler_image: Option<&'a str>,
    plan: Option<&'a Plan>,
    plans: Vec<&'a str>,
    /// The Plan's Releases, in its order, each with its name.
    releases: Vec<(&'a str, Option<&'a Release>)>,
    roster: Option<Roster<'a>>,
    claims: &'a [Arc<PersistentVolumeClaim>],
    classes: Vec<&'a StorageClass>,
    credentials: Option<&'a Secret>,
    tls: Option<&'a Secret>,
    binding: Option<&'a Secret>,
    /// Whether the Plan's ObjectStore exists.
    has_store: bool,
    /// Those of every Database that has had this name.
    buckets: &'a [Arc<Bucket>],
    backups: &'a [Arc<Backup>],
    /// For what only some decisions need, such as the objects of the database that its `source` names.
    world: &'a World,
}

impl<'a> Observed<'a> {
    fn bucket(&self, name: &str) -> Option<&'a Bucket> {
        self.buckets.iter().map(Arc::as_ref).find(|bucket| bucket.name() == name)
    }

    /// The claims that are here to stay.
    fn volumes(&self) -> impl Iterator<Item = &PersistentVolumeClaim> {
        let scratch = names::drill_member(self.database.name());
        self.claims.iter().map(Arc::as_ref).filter(move |claim| !claim.is_deleting() && claim.name() != scratch)
    }
}

impl Controller for DatabaseController {
    const NAME: &'static str = "database";
    const MEASURED: bool = true;
    const SUSPENDABLE: bool = true;
    const FINALIZER: Option<&'static str> = Some("shoal.dev/volumes");
    type Primary = Database;
    type Observed<'a> = Observed<'a>;

    fn gauges(database: &Database) -> Vec<Gauge> {
        gauges::of(database)
    }

    fn watches(watches: Watches) -> Watches {
        let watches = Roster::watches(watches).and::<Plan>().and::<Release>().and::<StorageClass>();
        let watches = watches.and::<Namespace>().and::<Certificate>().and::<Firewall>().and::<User>().and::<Pooler>();
        let watches = watches.and::<PersistentVolume>();
        watches.and::<PersistentVolumeClaim>().and::<Secret>().and::<ObjectStore>().and::<Bucket>().and::<Backup>()
    }

    fn gather<'a>(&'a self, database: &'a Database, world: &'a World) -> Observed<'a> {
        let name = database.name();
        let plan = world.global::<Plan>(&database.spec.plan);
        let offered = plan.iter().flat_map(|plan| &plan.spec.releases);
        let formation = world.child::<Formation>(database, name);
        Observed {
            database,
            agent_image: &self.agent_image,
            pooler_image: self.pooler_image.as_deref(),
            plan,
            plans: world.all::<Plan>().map(|plan| plan.name()).collect(),
            releases: offered.map(|name| (name.as_str(), world.global(name))).collect(),
            roster: formation.map(|formation| Roster::gather(formation, world)),
            claims: world.beside(database),
            classes: world.all().map(Arc::as_ref).collect(),
            credentials: formation.and_then(|formation| world.child(formation, &names::credentials_secret(name))),
            tls: world.named(database, &names::tls_secret(name)),
            binding: world.child(database, &names::binding_secret(name)),
            has_store: plan.and_then(|plan| world.global::<ObjectStore>(plan.spec.object_store.as_ref()?)).is_some(),
            buckets: world.beside(database),
            backups: world.beside(database),
            world,
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Database> {
        decide::decide(seen, now)
    }

    fn finalize(seen: &Observed) -> Actions<Database> {
        deletion::finalize(seen, Time::default())
    }

    fn finalize_at(seen: &Observed, now: Time) -> Actions<Database> {
        deletion::finalize(seen, now)
    }

    fn own_status(status: &DatabaseStatus) -> DatabaseStatus {
        DatabaseStatus { standing: Standing::default(), ..status.clone() }
    }
}
