//! Proves backups: restores the newest into a scratch member, has the engine check it, and cleans up.

mod decide;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use shoal_api::{Backup, Bucket, Database, DrillOutcome, Formation, FormationStatus, RESTORE_PROVEN, Time, names};

use crate::{
    backups::{self, Outcome},
    meta::Meta,
    roster::Roster,
    runtime::{Actions, Controller, Gauge, Watches, World},
};

/// The drill controller.
pub struct DrillController {
    /// How many drills run at once in the whole fleet.
    pub at_once: usize,
}

/// What the drill controller decides from.
pub struct Observed<'a> {
    roster: Roster<'a>,
    /// `None` once it is being deleted.
    database: Option<&'a Database>,
    /// When the present data's newest base backup was completed, if it is known to have one.
    backed_up_at: Option<Time>,
    /// The scratch member's claim.
    claim: Option<&'a PersistentVolumeClaim>,
    /// Whether it is in the fleet's queue, and far enough ahead to run.
    has_turn: bool,
    /// Whether others use up the cap. Of drills that begin at once, the last to be recorded sees all the others.
    is_crowded: bool,
}

/// Its place in the fleet's queue.
fn place(formation: &Formation) -> Option<(Time, &str)> {
    let queued_at = formation.status.as_ref()?.drill.as_ref()?.queued_at;
    queued_at.filter(|_| !formation.is_deleting()).map(|at| (at, formation.id()))
}

/// Whether its drill has begun, and has yet to be cleaned up.
fn is_running(formation: &Formation) -> bool {
    let state = formation.status.as_ref().and_then(|status| status.drill.as_ref());
    place(formation).zip(state).is_some_and(|((queued_at, _), state)| {
        state.started_at.is_some() || state.last.as_ref().is_some_and(|last| last.finished_at > queued_at)
    })
}

impl Controller for DrillController {
    const NAME: &'static str = "drill";
    const MEASURED: bool = true;
    const CONDITION: Option<&'static str> = Some(RESTORE_PROVEN);
    type Primary = Formation;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        Roster::watches(watches).and::<Database>().and::<Bucket>().and::<Backup>().and::<PersistentVolumeClaim>()
    }

    fn concerns(formation: &Formation) -> bool {
        formation.spec.archive.is_some() || place(formation).is_some()
    }

    fn gather<'a>(&'a self, formation: &'a Formation, world: &'a World) -> Observed<'a> {
        let name = formation.spec.bucket.as_deref();
        let bucket = name.and_then(|name| world.named::<Bucket>(formation, name));
        let roster = Roster::gather(formation, world);
        let lineage = roster.register().and_then(|register| register.lineage.as_ref());
        let is_done = |backup: &&Arc<Backup>| {
            let is_of_line = matches!(backups::outcome(backup), Outcome::Done(point) if Some(&point.line) == lineage);
            backups::bucket_of(backup) == name && !backup.spec.log_only && is_of_line
        };
        let completed =
            world.beside::<Backup>(formation).iter().filter(is_done).filter_map(|one| backups::finished_at(one));
        let surveyed =
            bucket.and_then(|bucket| bucket.status.as_ref()).filter(|status| status.covered.as_ref() == lineage);
        let backed_up_at = completed.max().or(surveyed.and_then(|status| Some(status.windows.first()?.from)));
        let own = place(formation);
        let fills_cap = |counts: &dyn Fn(&Formation) -> bool| {
            world.all::<Formation>().filter(|other| other.id() != formation.id() && counts(other)).count()
                >= self.at_once
        };
        let is_ahead = |other: &Formation| is_running(other) || place(other).is_some_and(|other| Some(other) < own);
        Observed {
            roster,
            database: world.named::<Database>(formation, formation.name()).filter(|database| !database.is_deleting()),
            backed_up_at,
            claim: world.named(formation, &names::drill_member(formation.name())),
            has_turn: own.is_some() && !fills_cap(&is_ahead),
            is_crowded: is_running(formation) && fills_cap(&is_running),
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Formation> {
        decide::decide(seen, now)
    }

    fn own_status(status: &FormationStatus) -> FormationStatus {
        FormationStatus { drill: status.drill.clone(), ..Default::default() }
    }

    fn gauges(formation: &Formation) -> Vec<Gauge> {
        let Some(last) = formation.status.as_ref().and_then(|status| status.drill.as_ref()?.last.as_ref()) else {
            return Vec::new();
        };
        let gauge = |name, help, value| Gauge { name, help, value };
        vec![
            gauge(
                "shoal_drill_failed",
                "1 if a database's last drill found its backup damaged.",
                last.found_damage().into(),
            ),
            gauge(
                "shoal_drill_inconclusive",
                "1 if its last drill could not check the backup.",
                (last.outcome == Some(DrillOutcome::Inconclusive)).into(),
            ),
            gauge("shoal_drill_seconds", "How long its last drill took.", last.took.0.as_secs_f64()),
            gauge("shoal_drill_timestamp_seconds", "When its last drill ended.", last.finished_at.timestamp() as f64),
        ]
    }
}
