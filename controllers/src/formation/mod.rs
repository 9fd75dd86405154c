//! Keeps the right set of Members, and what they all share: credentials, certificate, account and Leadership.

mod decide;
#[cfg(test)]
mod deleted_volume_tests;
mod members;
mod restoring;
mod shared;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Secret, ServiceAccount},
    rbac::v1::{Role, RoleBinding},
};
use shoal_api::{Bucket, Certificate, Database, Firewall, Formation, FormationStatus, Pooler, Time, User, names};

use crate::{
    meta::Meta,
    roster::Roster,
    runtime::{Actions, Answers, Controller, Watches, World},
    users,
};

/// The formation controller.
pub struct FormationController;

/// What the formation controller decides from.
pub struct Observed<'a> {
    roster: Roster<'a>,
    /// Whether the Database is going or gone, so that nothing more is to be made.
    abandoned: bool,
    claims: &'a [Arc<PersistentVolumeClaim>],
    /// For the members' Nodes and PersistentVolumes.
    world: &'a World,
    certificate: Option<&'a Certificate>,
    firewall: Option<&'a Firewall>,
    pooler: Option<&'a Pooler>,
    bucket: Option<&'a Bucket>,
    answers: &'a Answers,
    users: Vec<&'a User>,
    /// The Secrets that agents fetch.
    fetched: Vec<&'a Secret>,
    credentials: Option<&'a Secret>,
    binding: Option<&'a Secret>,
    account: Option<&'a ServiceAccount>,
    role: Option<&'a Role>,
    role_binding: Option<&'a RoleBinding>,
}

impl Controller for FormationController {
    const NAME: &'static str = "formation";
    const SUSPENDABLE: bool = true;
    type Primary = Formation;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        let watches = Roster::watches(watches).and::<PersistentVolumeClaim>().and::<Node>().and::<Certificate>();
        watches
            .and::<PersistentVolume>()
            .and::<Secret>()
            .and::<ServiceAccount>()
            .and::<Role>()
            .and::<RoleBinding>()
            .and::<Firewall>()
            .and::<User>()
            .and::<Pooler>()
            .and::<Bucket>()
    }

    fn gather<'a>(&'a self, formation: &'a Formation, world: &'a World) -> Observed<'a> {
        let name = formation.name();
        let account = names::agent_account(name);
        let database = world.named::<Database>(formation, name).filter(|database| formation.is_child_of(*database));
        Observed {
            roster: Roster::gather(formation, world),
            abandoned: database.is_none_or(Meta::is_deleting),
            claims: world.beside(formation),
            world,
            certificate: world.child(formation, name),
            firewall: world.child(formation, name),
            pooler: world.child(formation, name),
            bucket: formation.spec.bucket.as_ref().and_then(|name| world.named(formation, name)),
            answers: world.answers(formation),
            users: users::of(formation, world),
            fetched: names::fetched_secrets(name).iter().filter_map(|name| world.named(formation, name)).collect(),
            credentials: world.child(formation, &names::credentials_secret(name)),
            binding: database.and_then(|database| world.child(database, &names::binding_secret(name))),
            account: world.child(formation, &account),
            role: world.child(formation, &account),
            role_binding: world.child(formation, &account),
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Formation> {
        decide::decide(seen, now)
    }

    fn own_status(status: &FormationStatus) -> FormationStatus {
        FormationStatus {
            last_ordinal: status.last_ordinal,
            reached_members: status.reached_members,
            ..Default::default()
        }
    }
}
