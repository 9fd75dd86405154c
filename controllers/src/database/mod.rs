//! Resolves a Database against its Plan into a Formation, publishes its Secret, and tells the tenant how it stands.

mod binding;
mod decide;
mod health;
mod resolve;
mod storage;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Secret},
    storage::v1::StorageClass,
};
use shoal_api::{Database, DatabaseStatus, Formation, Plan, Release, Standing, Time, names};

use crate::{
    meta::Meta,
    roster::Roster,
    runtime::{Actions, Controller, Watches, World},
};

/// The database controller.
pub struct DatabaseController {
    /// The agent that a new database gets, unless its Release names one.
    pub agent_image: String,
}

/// What the database controller decides from.
pub struct Observed<'a> {
    database: &'a Database,
    agent_image: &'a str,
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
}

impl Observed<'_> {
    /// The claims that are here to stay.
    fn volumes(&self) -> impl Iterator<Item = &PersistentVolumeClaim> {
        self.claims.iter().map(Arc::as_ref).filter(|claim| !claim.is_deleting())
    }
}

impl Controller for DatabaseController {
    const NAME: &'static str = "database";
    const SUSPENDABLE: bool = true;
    const FINALIZER: Option<&'static str> = Some("shoal.dev/volumes");
    type Primary = Database;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        let watches = Roster::watches(watches).and::<Plan>().and::<Release>().and::<StorageClass>();
        watches.and::<PersistentVolumeClaim>().and::<Secret>()
    }

    fn gather<'a>(&'a self, database: &'a Database, world: &'a World) -> Observed<'a> {
        let name = database.name();
        let plan = world.global::<Plan>(&database.spec.plan);
        let offered = plan.iter().flat_map(|plan| &plan.spec.releases);
        let formation = world.child::<Formation>(database, name);
        Observed {
            database,
            agent_image: &self.agent_image,
            plan,
            plans: world.all::<Plan>().map(|plan| plan.name()).collect(),
            releases: offered.map(|name| (name.as_str(), world.global(name))).collect(),
            roster: formation.map(|formation| Roster::gather(formation, world)),
            claims: world.beside(database),
            classes: world.all().map(Arc::as_ref).collect(),
            credentials: formation.and_then(|formation| world.child(formation, &names::credentials_secret(name))),
            tls: world.named(database, &names::tls_secret(name)),
            binding: world.child(database, &names::binding_secret(name)),
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Database> {
        decide::decide(seen, now)
    }

    fn finalize(seen: &Observed) -> Actions<Database> {
        decide::finalize(seen)
    }

    fn own_status(status: &DatabaseStatus) -> DatabaseStatus {
        DatabaseStatus { standing: Standing::default(), ..status.clone() }
    }
}
