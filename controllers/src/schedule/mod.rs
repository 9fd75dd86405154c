//! Asks for Backups: on the schedule, and whenever the archive could not restore the present data without one.

mod decide;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use shoal_api::{Backup, Bucket, Database, Formation, FormationStatus, SCHEDULED, Time};

use crate::{
    meta::Meta,
    roster::Roster,
    runtime::{Actions, Controller, Watches, World},
};

/// The schedule controller.
pub struct ScheduleController;

/// What the schedule controller decides from.
pub struct Observed<'a> {
    roster: Roster<'a>,
    /// `None` once it is being deleted.
    database: Option<&'a Database>,
    bucket: Option<&'a Bucket>,
    backups: &'a [Arc<Backup>],
}

impl Controller for ScheduleController {
    const NAME: &'static str = "schedule";
    const CONDITION: Option<&'static str> = Some(SCHEDULED);
    type Primary = Formation;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        Roster::watches(watches).and::<Database>().and::<Bucket>().and::<Backup>()
    }

    fn concerns(formation: &Formation) -> bool {
        formation.spec.archive.is_some()
    }

    fn gather<'a>(&'a self, formation: &'a Formation, world: &'a World) -> Observed<'a> {
        Observed {
            roster: Roster::gather(formation, world),
            database: world.named::<Database>(formation, formation.name()).filter(|database| !database.is_deleting()),
            bucket: formation.spec.bucket.as_ref().and_then(|name| world.named(formation, name)),
            backups: world.beside(formation),
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Formation> {
        decide::decide(seen, now)
    }

    fn own_status(status: &FormationStatus) -> FormationStatus {
        FormationStatus { schedule: status.schedule.clone(), ..Default::default() }
    }
}
