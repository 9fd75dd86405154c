//! The life of a Backup: its deadline, its orders, its result, and the end of its use.

use chrono::SubsecRound;
use shoal_api::{Backup, Conditioned, READY, Span, Time, names};

use super::{
    BackupController, Observed,
    steps::{self, Orders},
};
use crate::{
    backups::{self, Outcome},
    copies,
    meta::{self, Meta},
    runtime::{Actions, Controller, Verdict, Write},
};

const TIMEOUT: Span = Span::seconds(900);
/// How many failed Backups of Shoal's own making are kept for a database.
const FAILURES_KEPT: usize = 5;

pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Backup> {
    let backup = seen.backup;
    let before = backup.status.as_ref().map(BackupController::own_status).unwrap_or_default();
    let mut actions = Actions::<Backup> { status: before.clone(), ..Actions::default() };
    let mut orders = Orders::default();
    let verdict = match before.finished_at {
        Some(finished_at) => afterwards(seen, finished_at, now, &mut actions),
        None => {
            let mut verdict =
                steps::advance(seen, now, &mut orders, &mut actions).unwrap_or_else(|unfinished| unfinished);
            if actions.status != before {
                actions.status.progressed_at = Some(now.trunc_subsecs(0));
            }
            if let Verdict::Waiting(last) = &verdict
                && let Some(timeout) = overdue(seen, now, &mut actions)
            {
                verdict = Verdict::stalled("DeadlineExceeded", format!("no progress for {timeout}: {}", last.message));
            }
            if !matches!(verdict, Verdict::Waiting(_)) {
                (actions.is_final, actions.status.finished_at) = (true, Some(now.trunc_subsecs(3)));
            }
            verdict
        }
    };
    let holder = seen.bucket.filter(|bucket| actions.status.bucket.as_deref() == Some(bucket.name()));
    actions.status.archive = holder.map(|bucket| bucket.spec.uid.clone());
    give(seen, &orders, &mut actions);
    actions.conclude(verdict)
}

/// The timeout, if it has run out. One that waits for another's base backup lives on that one's progress.
fn overdue(seen: &Observed, now: Time, actions: &mut Actions<Backup>) -> Option<Span> {
    let timeout = seen.backup.spec.timeout.unwrap_or(TIMEOUT);
    let copying = seen.queue.iter().filter_map(|other| other.status.as_ref());
    let copying = copying.filter(|other| other.attempt.as_ref().is_some_and(|attempt| attempt.size > 0));
    let others = copying.filter_map(|other| other.progressed_at).filter(|_| actions.status.attempt.is_none());
    let last = others.chain(actions.status.progressed_at).fold(seen.backup.created(), Time::max);
    actions.outlasts(last, timeout, now).then_some(timeout)
}

/// Puts its orders on the members that are to have them, and takes them off all others.
fn give(seen: &Observed, orders: &Orders, actions: &mut Actions<Backup>) {
    let tag = steps::tag(seen.backup);
    for seat in seen.roster.iter().flat_map(|roster| &roster.seats) {
        let mut member = seat.member.clone();
        for (field, order) in [(&mut member.spec.copy, &orders.copy), (&mut member.spec.mark, &orders.mark)] {
            match order.as_ref().filter(|(name, _)| name == seat.name()) {
                Some((_, id)) => *field = Some(id.clone()),
                None => _ = field.take_if(|id| id.contains(&tag)),
            }
        }
        // It outlasts the Backup, which does not wait for it. Names begin with their time, so the latest order stays.
        member.spec.verify = member.spec.verify.take().max(orders.verify.clone());
        if member != *seat.member {
            actions.writes.push(Write::Replace(Box::new(member)));
        }
    }
}

/// The result stands while the data does. Backups that Shoal made go with their data, and those of people say so.
fn afterwards(seen: &Observed, finished_at: Time, now: Time, actions: &mut Actions<Backup>) -> Verdict {
    let backup = seen.backup;
    actions.is_final = true;
    let is_automatic = |backup: &Backup| seen.bucket.is_some_and(|bucket| backup.is_child_of(bucket));
    let is_expired = backup.condition(READY).is_some_and(|ready| ready.reason == "Expired");
    if let (Outcome::Failed(why), false) = (backups::outcome(backup), is_expired) {
        let later =
            seen.queue.iter().filter(|other| is_automatic(other) && backups::finished_at(other) > Some(finished_at));
        // A copy has lost its owner, so nothing else would remove it.
        let is_stray = backup.label(names::MANAGED_BY_LABEL) == Some(names::MANAGED_BY)
            && backup.condition(READY).is_some_and(|ready| ready.reason == copies::COPIED);
        if is_stray || (is_automatic(backup) && later.count() >= FAILURES_KEPT) {
            actions.delete(backup);
        }
        return Verdict::stalled(backup.condition(READY).map_or("Failed", |ready| &ready.reason), why);
    }
    let Some(bucket) = seen.bucket else { return Verdict::stalled("Expired", "its Bucket has been removed") };
    let is_later = |other: &Backup| {
        let is_done = matches!(backups::outcome(other), Outcome::Done(_));
        is_done && backups::bucket_of(other) == Some(bucket.name()) && backups::finished_at(other) > Some(finished_at)
    };
    if backups::is_hourly(backup)
        && actions.reached(finished_at + backups::HOURLY_KEPT, now)
        && seen.queue.iter().any(|other| is_later(other))
    {
        actions.delete(backup);
    }
    let oldest = bucket.status.as_ref().and_then(|status| status.windows.last()).map(|window| window.from);
    match oldest.filter(|oldest| finished_at < *oldest && finished_at + bucket.spec.retention.0 < now) {
        Some(_) if is_automatic(backup) => actions.delete(backup),
        Some(_) => {
            let message = format!(
                "taken at {}, it has outlived the retention of {}",
                meta::show(finished_at),
                bucket.spec.retention
            );
            return Verdict::stalled("Expired", message);
        }
        None => {}
    }
    steps::completed(&actions.status)
}
