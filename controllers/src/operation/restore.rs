//! Restores in place. A further member is restored while the database goes on, and then takes over in one
//! compare-and-swap, so a restore that fails or is cancelled has changed nothing.

use shoal_api::{Goal, Operation, Restore, Restoring, Slot, Time};

use super::{
    Observed,
    jobs::{blocked, done, running},
};
use crate::{
    backups::{self, Outcome},
    engines::Feature,
    meta::{self, Meta},
    roster::Roster,
    runtime::{Actions, Kind, Verdict},
    times,
};

pub(super) fn restore(
    job: &Restore,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Verdict {
    if slot.restore.is_none() {
        match prepare(job, seen, roster, now, actions) {
            Ok(goal) => slot.restore = Some(Restoring { goal, gives_up: false, takes_over: None }),
            Err(verdict) => return verdict,
        }
    }
    carry_on(roster, slot)
}

/// Checks the goal, and has the present state archived.
fn prepare(
    job: &Restore,
    seen: &Observed,
    roster: &Roster,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Result<Goal, Verdict> {
    let (operation, spec) = (seen.operation, &roster.formation.spec);
    let Some(bucket) = seen.bucket.filter(|_| spec.archive.is_some()) else {
        return Err(match spec.archive {
            Some(_) => blocked("its Bucket does not exist"),
            None => Verdict::stalled(
                "NoObjectStore",
                format!("it has no backups, as plan {} gives it no ObjectStore", spec.plan),
            ),
        });
    };
    if let Some(name) = spec.setup.databases.iter().find(|database| database.drop).map(|database| &database.name) {
        return Err(blocked(format!(
            "database {name:?} is still to be dropped, and would be after the restore too; remove its entry if this lasts"
        )));
    }
    let find = |name: &str| seen.backups.iter().find(|backup| backup.name() == name);
    let mut goal = Goal::default();
    let has_log = roster.traits().has(Feature::Log);
    if let Some(moment) = &job.time {
        if !has_log {
            let engine = spec.template.engine;
            let message =
                format!("restore.time cannot be had for {engine}, whose backups are snapshots; use backupRef");
            return Err(Verdict::stalled("Unsupported", message));
        }
        let time = times::past(moment, operation.created(), now, actions)?;
        let oldest = bucket.status.as_ref().and_then(|status| status.windows.last());
        if let Some(oldest) = oldest.filter(|oldest| time < oldest.from) {
            let message = format!("time {} is before {}, where the archive begins", moment.0, meta::show(oldest.from));
            return Err(Verdict::stalled("OutsideWindow", message));
        }
        goal.time = Some(time);
    }
    if let Some(name) = job.backup_ref.as_ref().map(|named| &named.name) {
        let unusable = |why: &str| Verdict::stalled("UnusableBackup", format!("Backup {name} {why}"));
        let backup =
            find(name).ok_or_else(|| unusable(&format!("does not exist, or is no Backup of {}", operation.group())))?;
        goal.point = match backups::outcome(backup) {
            Outcome::Running(_) => return Err(blocked(format!("Backup {name} is not complete"))),
            Outcome::Failed(why) => return Err(unusable(&format!("cannot be restored: {why}"))),
            Outcome::Done(point) if backups::bucket_of(backup) == Some(bucket.name()) => Some(point.clone()),
            Outcome::Done(_) => {
                return Err(unusable("is in another archive; restore it into a new Database with source.backupRef"));
            }
        };
    }

    let before = backups::request(
        bucket,
        operation.group(),
        &format!("{}-before-restore", operation.group()),
        operation.id(),
        has_log,
    );
    match find(before.name()).map(|backup| backups::outcome(backup)) {
        Some(Outcome::Done(_)) => Ok(goal),
        // Its volumes archive what they hold before they are erased.
        _ if roster.outage().is_some() => Ok(goal),
        Some(Outcome::Failed(why)) => {
            Err(Verdict::stalled("NotArchived", format!("the present state cannot be archived: {why}")))
        }
        Some(Outcome::Running(doing)) => Err(running(format!("archiving the present state: {doing}"))),
        None => {
            actions.create(before);
            Err(running("archiving the present state".into()))
        }
    }
}

/// Follows the restore that the slot orders.
pub(super) fn carry_on(roster: &Roster, slot: &mut Slot) -> Verdict {
    let Some(order) = &mut slot.restore else { return running("starting".into()) };
    if order.takes_over.is_some() && roster.register().is_some_and(|register| register.lineage == order.takes_over) {
        return match (roster.outage(), roster.serving_leader()) {
            (None, Some(leader)) => done(format!("{} leads, with the restored data", leader.name())),
            (outage, _) => {
                let troubles = roster.seats.iter().filter_map(|seat| seat.trouble());
                let all: Vec<String> = outage.map(|outage| outage.message).into_iter().chain(troubles).collect();
                running(format!("taking over: {}", all.join("; ")))
            }
        };
    }
    let Some(seat) = roster.restoring(&slot.uid) else { return running("making a member to restore into".into()) };
    let report = seat.restore_report();
    if let Some(why) = report.and_then(|report| report.failure.as_ref()) {
        return Verdict::stalled("RestoreFailed", format!("nothing was changed, as {why}"));
    }
    // A pod that starts again says the same once more, so its silence takes nothing back.
    order.takes_over = report.and_then(|report| Some(report.result.as_ref()?.line.clone())).or(order.takes_over.take());
    running(seat.trouble().unwrap_or(format!("{}: starting", seat.name())))
}

/// What to say of a restore that has begun to take over. "Cancelled" would tell its user that the old data still serves.
pub(super) fn past_stopping(seen: &Observed) -> Option<Verdict> {
    let roster = seen.roster.as_ref()?;
    let slot = seen.held_slot()?;
    let copy = slot.restore.as_ref()?.takes_over.as_ref()?;
    if roster.register().is_some_and(|register| register.lineage.as_ref() == Some(copy)) {
        return Some(done(format!("{} had already taken over, with the restored data", copy.member())));
    }
    let is_about_to =
        roster.restoring(&slot.uid).is_some_and(|seat| !seat.is_leaving() && seat.restore_report().is_some());
    is_about_to.then(|| running("taking over, which can no longer be stopped".into()))
}
