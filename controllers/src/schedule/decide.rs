//! The schedule controller's decisions.

use std::time::Duration;

use shoal_api::{Backup, Bucket, Conditioned, Formation, READY, Time};

use super::Observed;
use crate::{
    backups::{self, Outcome},
    meta::Meta,
    runtime::{Actions, Verdict},
    timetable::Timetable,
};

/// The Bucket has this long to take a Backup in, and one that failed is followed by another no sooner.
const PAUSE: Duration = Duration::from_secs(60);
/// How long a first backup waits for the replicas, so as to be taken from one.
const REPLICA_PATIENCE: Duration = Duration::from_secs(120);

/// A Backup's name follows from its occasion, and the schedule moves on only once that Backup is seen. So each occasion
/// has one Backup, wherever the manager crashes.
pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Formation> {
    let mut actions = Actions::<Formation>::default();
    let (formation, name) = (seen.roster.formation, seen.roster.formation.name());
    let recorded = formation.status.as_ref().and_then(|status| status.schedule.as_ref());
    actions.status.schedule = recorded.cloned();
    let (Some(policy), Some(database)) = (&formation.spec.archive, seen.database) else {
        return actions.conclude(Verdict::waiting("Deleting", "its Database is being deleted"));
    };
    let timetable = match Timetable::parse(&policy.schedule, &policy.time_zone, database.id()) {
        Ok(timetable) => timetable,
        Err(why) => return actions.conclude(Verdict::stalled("InvalidSchedule", why)),
    };
    actions.status.schedule = timetable.resume(recorded, now);
    let due = actions.status.schedule.as_ref().map(|state| state.next).filter(|next| actions.reached(*next, now));

    if let Some(bucket) = seen.bucket {
        let scheduled = due.map(|due| {
            backups::request(bucket, name, &format!("{name}-{}", due.format("%Y%m%d-%H%M")), "schedule", false)
        });
        let find = |wanted: &Backup| seen.backups.iter().find(|backup| backup.name() == wanted.name());
        let is_busy = seen.backups.iter().any(|backup| !backup.spec.log_only && backups::finished_at(backup).is_none());
        if let Some((due, taken)) = due.zip(scheduled.as_ref().and_then(find)) {
            // Not from now, as the manager may have been away ever since it asked for that one.
            actions.status.schedule = timetable.after(taken.created().max(due));
        } else if !is_busy && seen.roster.log_report().is_some() {
            let wanted = scheduled.or_else(|| needed(seen, bucket, now, &mut actions));
            wanted.filter(|wanted| find(wanted).is_none()).into_iter().for_each(|wanted| actions.create(wanted));
        }
    }
    let verdict = match &actions.status.schedule {
        Some(state) => Verdict::ready("Scheduled", format!("backups are due at {}", state.of)),
        None => Verdict::ready("Unscheduled", "backups are taken only when the archive needs one"),
    };
    actions.conclude(verdict)
}

/// The first backup of a database, the first after a restore in place, the one after a gap in the log, or an [`update`].
fn needed(seen: &Observed, bucket: &Bucket, now: Time, actions: &mut Actions<Formation>) -> Option<Backup> {
    let (roster, name) = (&seen.roster, seen.roster.formation.name());
    let register = roster.register()?;
    let line = register.lineage.as_ref()?;
    // While the log does not arrive, neither would the backup's.
    let flows = bucket.holding(READY).is_some() && roster.log_report()?.problem.is_none();
    if !flows || roster.import_blocks_backups() {
        return None;
    }
    let own =
        seen.backups.iter().filter(|backup| !backup.spec.log_only && backups::bucket_of(backup) == Some(bucket.name()));
    if bucket.status.as_ref()?.covered.as_ref() == Some(line) {
        return update(seen, bucket, &own.map(AsRef::as_ref).collect::<Vec<_>>(), now, actions);
    }
    let last = own.max_by_key(|backup| backups::finished_at(backup));
    let recent = last.filter(|last| !matches!(backups::outcome(last), Outcome::Done(point) if point.line != *line));
    if recent.and_then(|last| backups::finished_at(last)).is_some_and(|at| !actions.reached(at + PAUSE, now)) {
        return None;
    }
    let has_replica = roster.formation.spec.members == 1 || roster.successors().any(|seat| seat.has_ready_pod());
    let since = register.election.as_ref().map_or(roster.formation.created(), |election| election.called_at);
    let occasion = format!("{line} {}", last.map(|last| last.id()).unwrap_or_default());
    (has_replica || actions.reached(since + REPLICA_PATIENCE, now))
        .then(|| backups::request(bucket, name, &format!("{name}-base"), &occasion, false))
}

/// The backup that follows an import, or the hourly snapshot of a database that changes and has no log. `own` are the
/// Backups of this archive, none of which is running.
fn update(
    seen: &Observed,
    bucket: &Bucket,
    own: &[&Backup],
    now: Time,
    actions: &mut Actions<Formation>,
) -> Option<Backup> {
    let (roster, name) = (&seen.roster, seen.roster.formation.name());
    let done = own.iter().filter(|backup| matches!(backups::outcome(backup), Outcome::Done(_)));
    let covered_until = done.map(|backup| backup.created()).max().unwrap_or_default();
    let imported_at = seen.database?.status.as_ref().and_then(|status| status.import.as_ref()?.finished_at);
    let changes_until = roster.setup_report().and_then(|report| report.engine.as_ref()?.changes_until);
    let is_hourly = imported_at <= Some(covered_until);
    let (stem, due) = if !is_hourly {
        (format!("{name}-imported"), now)
    } else if changes_until > Some(covered_until) && actions.status.schedule.is_some() {
        (format!("{name}-hourly"), covered_until + backups::HOURLY_INTERVAL)
    } else {
        return None;
    };
    let last = own.iter().max_by_key(|backup| backups::finished_at(backup));
    let repeated = last.filter(|last| last.name().starts_with(&stem)).and_then(|last| backups::finished_at(last));
    // The time is in the name because a digest of five characters would sooner or later collide.
    let stem = format!("{stem}-{}", last.map_or(bucket.created(), |last| last.created()).timestamp() / 60);
    let mut backup = backups::request(bucket, name, &stem, last.map(|last| last.id()).unwrap_or_default(), false);
    if is_hourly {
        backup.metadata.annotations.get_or_insert_default().insert(backups::HOURLY.into(), "true".into());
    }
    actions.reached(repeated.map_or(due, |at| due.max(at + PAUSE)), now).then_some(backup)
}
