//! Takes a Backup: has one member copy the data and the leader archive the log, and then asks the store itself.

mod decide;
mod steps;
#[cfg(test)]
mod tests;
mod verify;

use std::sync::Arc;

use shoal_api::{Backup, BackupStatus, Bucket, Formation, ObjectStore, Standing, Time};
#[cfg(test)]
pub(crate) use verify::Verify;

use crate::{
    backups, copies,
    roster::Roster,
    runtime::{Actions, Answers, Controller, Kind, Note, Watches, World},
    stores::{self, Address},
};

/// The backup controller.
pub struct BackupController;

/// What the backup controller decides from.
pub struct Observed<'a> {
    backup: &'a Backup,
    answers: &'a Answers,
    /// Every Backup of the same database, this one among them.
    queue: &'a [Arc<Backup>],
    roster: Option<Roster<'a>>,
    /// The one that it began in, or else the one that the database has.
    bucket: Option<&'a Bucket>,
    store: Option<Result<Address, Note>>,
}

impl Controller for BackupController {
    const NAME: &'static str = "backup";
    type Primary = Backup;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        Roster::watches(watches).and::<Bucket>().and::<ObjectStore>()
    }

    fn gather<'a>(&'a self, backup: &'a Backup, world: &'a World) -> Observed<'a> {
        let formation = world.named::<Formation>(backup, backup.group());
        let name = backups::bucket_of(backup).or(formation.and_then(|formation| formation.spec.bucket.as_deref()));
        let bucket = name.and_then(|name| world.named::<Bucket>(backup, name));
        Observed {
            backup,
            answers: world.answers(backup),
            queue: world.beside(backup),
            roster: formation.map(|formation| Roster::gather(formation, world)),
            bucket,
            store: bucket.and_then(|bucket| Some(stores::ready(world, bucket.spec.object_store.as_ref()?))),
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Backup> {
        copies::run_once::<Self>(seen.backup, now, || decide::decide(seen, now))
    }

    fn own_status(status: &BackupStatus) -> BackupStatus {
        BackupStatus { standing: Standing::default(), ..status.clone() }
    }
}
