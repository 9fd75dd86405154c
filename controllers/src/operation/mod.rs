//! Runs Operations: one at a time per database, oldest first, each with a deadline.

mod decide;
mod handover;
mod jobs;
mod newcomers;
mod relocate;
mod restore;
mod resync;
mod staging;
#[cfg(test)]
mod tests;
mod update;
mod upgrade;
mod upgrade_in_place;

use std::sync::Arc;

use shoal_api::{Backup, Bucket, Database, Formation, Operation, OperationStatus, Pooler, Slot, Standing, Time};

use crate::{
    copies,
    meta::Meta,
    placement,
    roster::Roster,
    runtime::{Actions, Controller, Kind, Watches, World},
    upkeep,
};

/// The operation controller.
pub struct OperationController;

/// What the operation controller decides from.
pub struct Observed<'a> {
    operation: &'a Operation,
    /// Every Operation on the same database, this one among them.
    queue: &'a [Arc<Operation>],
    database: Option<&'a Database>,
    roster: Option<Roster<'a>>,
    bucket: Option<&'a Bucket>,
    backups: &'a [Arc<Backup>],
    /// For the members' claims and nodes, and the pooler.
    world: &'a World,
}

impl<'a> Observed<'a> {
    /// The database's slot, if this Operation holds it.
    fn held_slot(&self) -> Option<&'a Slot> {
        self.roster.as_ref()?.slot().filter(|slot| slot.uid == self.operation.id())
    }
}

impl Controller for OperationController {
    const NAME: &'static str = "operation";
    const FINALIZER: Option<&'static str> = Some("shoal.dev/slot");
    type Primary = Operation;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        placement::watches(upkeep::watches(watches)).and::<Pooler>().and::<Database>().and::<Bucket>().and::<Backup>()
    }

    fn gather<'a>(&'a self, operation: &'a Operation, world: &'a World) -> Observed<'a> {
        let formation = world.named::<Formation>(operation, operation.group());
        Observed {
            operation,
            queue: world.beside(operation),
            database: world.named(operation, operation.group()),
            roster: formation.map(|formation| Roster::gather(formation, world)),
            bucket: formation.and_then(|formation| world.named(operation, formation.spec.bucket.as_ref()?)),
            backups: world.beside(operation),
            world,
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Operation> {
        copies::run_once::<Self>(seen.operation, now, || decide::decide(seen, now))
    }

    fn finalize(seen: &Observed) -> Actions<Operation> {
        let mut actions = Actions::default();
        decide::release(seen, &mut actions);
        actions
    }

    fn own_status(status: &OperationStatus) -> OperationStatus {
        OperationStatus { standing: Standing::default(), ..status.clone() }
    }
}
