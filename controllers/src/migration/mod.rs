//! Empties the nodes that a Migration selects, by one `move` Operation at a time for each database.

mod decide;
mod survey;
#[cfg(test)]
mod tests;

use shoal_api::{Database, Migration, MigrationStatus, Standing, Time};

use crate::{
    copies, placement,
    roster::Roster,
    runtime::{Actions, Controller, Watches, World},
};

/// The migration controller.
pub struct MigrationController;

impl Controller for MigrationController {
    const NAME: &'static str = "migration";
    const FLEET_WIDE: bool = true;
    const FINALIZER: Option<&'static str> = Some("shoal.dev/cordons");
    type Primary = Migration;
    type Observed<'a> = (&'a Migration, &'a World);

    fn watches(watches: Watches) -> Watches {
        placement::watches(Roster::watches(watches)).and::<Database>()
    }

    fn gather<'a>(&'a self, migration: &'a Migration, world: &'a World) -> Self::Observed<'a> {
        (migration, world)
    }

    fn decide(&(migration, world): &Self::Observed<'_>, now: Time) -> Actions<Migration> {
        copies::run_once::<Self>(migration, now, || decide::decide(migration, world, now))
    }

    fn finalize(&(migration, world): &Self::Observed<'_>) -> Actions<Migration> {
        decide::finalize(migration, world)
    }

    fn own_status(status: &MigrationStatus) -> MigrationStatus {
        MigrationStatus { standing: Standing::default(), ..status.clone() }
    }
}
