//! Copy, mark and verify. An order follows from what the status has recorded, so a crash repeats no work.

use std::time::Duration;

use shoal_api::{Attempt, Backup, BackupStatus, Bucket, Time, bounded_message};
use shoal_archive::layout;

use super::{Observed, verify::Verify};
use crate::{
    backups,
    engines::Feature,
    meta::{self, Meta},
    roster::{Roster, Seat},
    runtime::{Actions, Verdict},
};

const ATTEMPTS: u8 = 5;
/// How long a copy may lack log, which a replica may yet supply, before another is taken.
const LOG_PATIENCE: Duration = Duration::from_secs(60);

/// Each step gives a verdict if it is not done.
type Step<T = ()> = Result<T, Verdict>;

/// What members are to do now: each a member's name and the order's.
#[derive(Default)]
pub(super) struct Orders {
    pub(super) copy: Option<(String, String)>,
    pub(super) mark: Option<(String, String)>,
    /// Once the data is copied, every member verifies its own for the base backup of this name.
    pub(super) verify: Option<String>,
}

/// Is in the name of each of a Backup's orders.
pub(super) fn tag(backup: &Backup) -> String {
    meta::digest(backup.id())[..8].to_owned()
}

fn blocked<T>(why: impl std::fmt::Display) -> Step<T> {
    Err(Verdict::waiting("Blocked", format!("waiting, as {why}")))
}

pub(super) fn completed(status: &BackupStatus) -> Verdict {
    let message = match &status.attempt {
        Some(attempt) => {
            format!(
                "{} copied from {}, and the archive has all that it needs",
                meta::show_size(attempt.size),
                attempt.member
            )
        }
        None => "the log is archived".to_owned(),
    };
    Verdict::ready("Completed", message)
}

pub(super) fn advance(seen: &Observed, now: Time, orders: &mut Orders, actions: &mut Actions<Backup>) -> Step<Verdict> {
    let (backup, name) = (seen.backup, &seen.backup.spec.database_ref.name);
    let Some(roster) = &seen.roster else {
        return Err(Verdict::waiting("NoDatabase", format!("waiting for Database {name} to exist in this namespace")));
    };
    let spec = &roster.formation.spec;
    if spec.archive.is_none() {
        return Err(Verdict::stalled(
            "NoObjectStore",
            format!("{name} has no backups, as plan {} gives it no ObjectStore", spec.plan),
        ));
    }
    if backup.spec.log_only && !roster.traits().has(Feature::Log) {
        let message =
            format!("logOnly cannot be had for {}, whose backups are snapshots; remove it", spec.template.engine);
        return Err(Verdict::stalled("Unsupported", message));
    }
    if spec.hibernate {
        return Err(Verdict::stalled(
            "Hibernated",
            format!("{name} was hibernated, with every commit in its archive; wake it, and make another Backup"),
        ));
    }
    if actions.status.bucket.is_some() && actions.status.bucket != spec.bucket {
        return Err(Verdict::stalled("Superseded", format!("{name} was deleted, or moved to another ObjectStore")));
    }
    actions.status.bucket.clone_from(&spec.bucket);
    let (Some(bucket), Some(store)) = (seen.bucket, seen.store.clone()) else {
        return blocked("its Bucket does not exist");
    };

    let copied = if backup.spec.log_only { Ok(()) } else { copy(seen, roster, now, orders, actions) };
    copied.and_then(|()| mark(seen, roster, bucket, orders, actions))?;

    let Some(point) = actions.status.point.clone() else { return blocked("the log is not archived") };
    let base = actions.status.attempt.as_ref().map(|attempt| attempt.id.clone());
    let verify =
        Verify { store: store.or_else(|why| blocked(why.message))?, uid: bucket.spec.uid.clone(), point, base };
    match actions.ask(seen.answers, verify, now) {
        Some(Ok(Ok(()))) => Ok(completed(&actions.status)),
        Some(Ok(Err(why))) => {
            if !backup.spec.log_only && actions.status.progressed_at.is_some_and(|at| at + LOG_PATIENCE < now) {
                retry(roster, backup, why, now, actions)?;
            }
            blocked(why)
        }
        Some(Err(why)) => blocked(why),
        None => Err(Verdict::waiting("Verifying", "checking that the store has all of it")),
    }
}

/// Waits for the Backups of the database that are `busy` with the same step and were made before.
fn queue(seen: &Observed, busy: impl Fn(&Backup) -> bool) -> Step {
    let place = |backup: &Backup| (backup.created(), backup.name().to_owned());
    let open = seen.queue.iter().filter(|other| backups::finished_at(other).is_none() && busy(other));
    match open.filter(|other| place(other) < place(seen.backup)).min_by_key(|other| place(other)) {
        Some(ahead) => Err(Verdict::waiting("Queued", format!("waiting for Backup {}", ahead.name()))),
        None => Ok(()),
    }
}

fn is_copied(backup: &Backup) -> bool {
    backup.spec.log_only
        || backup.status.as_ref().and_then(|status| status.attempt.as_ref()).is_some_and(|attempt| attempt.copied)
}

fn copy(seen: &Observed, roster: &Roster, now: Time, orders: &mut Orders, actions: &mut Actions<Backup>) -> Step {
    let Some(attempt) = actions.status.attempt.clone() else {
        queue(seen, |other| !is_copied(other))?;
        if let Some(Err(why)) = &seen.store {
            return blocked(&why.message);
        }
        return begin(roster, seen.backup, 1, None, now, actions);
    };
    if attempt.copied {
        orders.verify = Some(attempt.id);
        return Ok(());
    }
    queue(seen, |other| !is_copied(other))?;
    let member = &attempt.member;
    let Some(seat) =
        roster.seat(member).filter(|seat| seat.has_ready_pod() && seat.pod.is_some_and(|pod| pod.id() == attempt.pod))
    else {
        return retry(roster, seen.backup, &format!("the pod of {member} went away"), now, actions);
    };
    orders.copy = Some((member.clone(), attempt.id.clone()));
    let report = seat.archive_report().and_then(|report| report.copy.as_ref()).filter(|report| report.id == attempt.id);
    let Some(report) = report else { return Err(Verdict::waiting("Copying", format!("{member}: starting"))) };
    if let Some(why) = &report.failure {
        if seat.is_damaged() && !roster.has_sound_member() {
            let message =
                format!("{member}: {why}. No other member is sound, so earlier backups are the last good ones");
            return Err(Verdict::stalled("Failed", message));
        }
        return retry(roster, seen.backup, &format!("{member}: {why}"), now, actions);
    }
    actions.status.progress = Some(format!("{}%", report.percent()));
    actions.status.attempt = Some(Attempt { size: report.done, copied: report.result.is_some(), ..attempt.clone() });
    // A snapshot is whole as it is, and waits for no log.
    if !roster.traits().has(Feature::Log) {
        actions.status.point.clone_from(&report.result);
    }
    orders.verify = report.result.as_ref().map(|_| attempt.id.clone());
    report
        .result
        .as_ref()
        .map(drop)
        .ok_or_else(|| Verdict::waiting("Copying", format!("{member}: {}", report.summary())))
}

fn retry(roster: &Roster, backup: &Backup, why: &str, now: Time, actions: &mut Actions<Backup>) -> Step {
    let number = actions.status.attempt.as_ref().map_or(0, |attempt| attempt.number);
    if number >= ATTEMPTS {
        return Err(Verdict::stalled("Failed", format!("all {ATTEMPTS} attempts failed, the last as {why}")));
    }
    let pause = Duration::from_secs(1 << number);
    if actions.status.progressed_at.is_some_and(|at| !actions.reached(at + pause, now)) {
        return Err(Verdict::waiting("Retrying", format!("attempt {number} of {ATTEMPTS} failed: {why}")));
    }
    begin(roster, backup, number + 1, Some(why), now, actions)
}

/// Records an attempt. Sound replicas take turns. The leader serves where there is none and, if it is sound, for the last
/// attempt.
fn begin(
    roster: &Roster,
    backup: &Backup,
    number: u8,
    after: Option<&str>,
    now: Time,
    actions: &mut Actions<Backup>,
) -> Step {
    let Some(leader) = roster.serving_leader().filter(Seat::has_ready_pod) else { return blocked("no leader serves") };
    if roster.log_report().is_none() {
        return blocked(format!("{} does not archive its log", leader.name()));
    }
    let replicas = roster.successors().filter(|seat| seat.has_ready_pod() && !seat.is_damaged());
    let replicas: Vec<&Seat> = replicas.filter(|_| number < ATTEMPTS || leader.is_damaged()).collect();
    let seat = replicas.iter().cycle().nth(usize::from(number) - 1).map_or(leader, |seat| **seat);
    let suffix = if backups::is_hourly(backup) { layout::HOURLY } else { "" };
    actions.status.attempt = Some(Attempt {
        number,
        id: format!("{}-{}-{number}{suffix}", now.format("%Y%m%dT%H%M%SZ"), tag(backup)),
        member: seat.name().to_owned(),
        pod: seat.pod.map(Meta::id).unwrap_or_default().to_owned(),
        size: 0,
        copied: false,
        after: after.map(|why| bounded_message(why.to_owned())),
    });
    (actions.status.progress, actions.status.point) = (Some("0%".into()), None);
    // Nothing is ordered until this is on record.
    actions.is_prompt = true;
    Err(Verdict::waiting("Copying", format!("{}: starting", seat.name())))
}

/// Has the leader archive its log to a point after the copy's end, and after the Backup's creation.
fn mark(seen: &Observed, roster: &Roster, bucket: &Bucket, orders: &mut Orders, actions: &mut Actions<Backup>) -> Step {
    if actions.status.point.is_some() {
        return Ok(());
    }
    let lineage = roster.register().and_then(|register| register.lineage.as_ref());
    let is_covered = lineage.is_some() && bucket.status.as_ref().and_then(|status| status.covered.as_ref()) == lineage;
    if seen.backup.spec.log_only && !is_covered {
        return blocked("there is no base backup for the log to follow");
    }
    let is_marking = |other: &Backup| {
        is_copied(other)
            && (is_covered || !other.spec.log_only)
            && other.status.as_ref().is_none_or(|status| status.point.is_none())
    };
    queue(seen, is_marking)?;
    let Some(leader) = roster.serving_leader() else { return blocked("no leader serves") };
    let id = format!("{}-{}", tag(seen.backup), actions.status.attempt.as_ref().map_or(0, |attempt| attempt.number));
    let report = leader.archive_report().and_then(|report| report.mark.as_ref()).filter(|report| report.id == id);
    actions.status.point = report.and_then(|report| report.result.clone());
    orders.mark = Some((leader.name().to_owned(), id));
    let problem =
        roster.log_report().and_then(|log| log.problem.as_ref()).map(|why| format!(": {why}")).unwrap_or_default();
    let waiting =
        || Verdict::waiting("Archiving", format!("waiting for {} to archive the log{problem}", leader.name()));
    actions.status.point.as_ref().map(drop).ok_or_else(waiting)
}
