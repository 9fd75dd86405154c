//! The life of an Operation: queue, slot, deadline, cancellation and history.

use chrono::SubsecRound;
use shoal_api::{Conditioned, Formation, FormationStatus, Job, Operation, READY, Slot, Span, Time};

use super::{
    Observed, OperationController,
    jobs::{self, Progress},
    restore, upgrade, upgrade_in_place,
};
use crate::{
    meta::Meta,
    operations::{CANCELLED, HIBERNATED, SUPERSEDED, SUSPENDED, finished_at},
    roster::Roster,
    runtime::{self, Actions, Controller, Verdict, Write},
};

const TIMEOUT: Span = Span::seconds(3600);
/// For the jobs that may copy all the data.
const COPY_TIMEOUT: Span = Span::seconds(86_400);
/// How long the API server may take to learn of a new Formation.
const ADMISSION_LAG: std::time::Duration = std::time::Duration::from_secs(2);
/// How many finished Operations of a database are kept.
const HISTORY: usize = 10;

pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Operation> {
    let operation = seen.operation;
    let status = operation.status.as_ref().map(OperationController::own_status).unwrap_or_default();
    let mut actions = Actions::<Operation> { status, ..Actions::default() };

    // The result is recorded before the slot is let go, so that a crash between the two cannot run the job again.
    if let (Some(_), Some(result)) = (finished_at(operation), operation.condition(READY)) {
        actions.is_final = true;
        release(seen, &mut actions);
        let rank = |operation: &'_ Operation| (finished_at(operation), place(operation).1, operation.name().to_owned());
        // A tool that syncs from Git would make it again, and these two discard writes.
        let must_stay = operation.spec.restore.is_some() || operation.spec.recover.is_some();
        if !must_stay && seen.queue.iter().filter(|other| rank(other) > rank(operation)).count() >= HISTORY {
            actions.delete(operation);
        }
        return actions.conclude(Verdict::of_result(result));
    }

    let is_archived = seen.roster.as_ref().is_some_and(|roster| roster.formation.spec.archive.is_some());
    let may_restore = operation.spec.restore.is_some() || (operation.spec.recover.is_some() && is_archived);
    let may_clone = matches!(operation.spec.job(), Some(Job::Update | Job::Move | Job::Upgrade | Job::Resync));
    let timeout = operation.spec.timeout.unwrap_or(if may_restore || may_clone { COPY_TIMEOUT } else { TIMEOUT });
    let mut verdict = run(seen, now, &mut actions);
    if let Verdict::Waiting(last) = &verdict {
        let stopped = if operation.spec.cancel {
            Some(Verdict::stalled(CANCELLED, format!("cancelled while {}", last.message)))
        } else {
            let overdue =
                || Verdict::stalled("DeadlineExceeded", format!("not done within {timeout}: {}", last.message));
            actions.outlasts(operation.created(), timeout, now).then(overdue)
        };
        if let Some(stopped) = stopped {
            actions.writes.clear();
            verdict = [restore::past_stopping, upgrade::past_stopping, upgrade_in_place::past_stopping]
                .iter()
                .find_map(|past| past(seen))
                .unwrap_or(stopped);
        }
    }
    if !matches!(verdict, Verdict::Waiting(_)) {
        actions.is_final = true;
        actions.status.finished_at = Some(now.trunc_subsecs(3));
    }
    actions.conclude(verdict)
}

fn run(seen: &Observed, now: Time, actions: &mut Actions<Operation>) -> Verdict {
    let operation = seen.operation;
    let name = &operation.spec.database_ref.name;
    let Some(roster) = seen.roster.as_ref().filter(|_| seen.database.is_some()) else {
        return Verdict::waiting("NoDatabase", format!("waiting for Database {name} to exist in this namespace"));
    };
    if runtime::is_suspended(operation, seen.world) && roster.fence().is_none() {
        return Verdict::waiting(SUSPENDED, format!("waiting for the suspend of Database {name} to be unset"));
    }

    let is_rollout = operation.spec.update.as_ref().is_some_and(|job| job.rollout.is_some());
    if roster.formation.spec.hibernate && (!is_rollout || roster.hibernation_stops_rollout()) {
        return Verdict::waiting(HIBERNATED, format!("waiting for Database {name} to be woken"));
    }
    let held = seen.held_slot();
    // Admission refuses a tenant a job that is not open to them, but knows which those are only from the Formation.
    let open = roster.formation.spec.tenant_operations.as_ref().filter(|_| held.is_none());
    if open.zip(operation.spec.job()).is_some_and(|(open, job)| !open.contains(&job))
        && operation.created() <= roster.formation.created() + ADMISSION_LAG
    {
        let message = "its job is not open to tenants, and it was made before its Database ran; apply it again";
        return Verdict::stalled("NotAllowed", message);
    }
    if held.is_none() {
        // Only a recover takes the slot from another Operation.
        if actions.status.started_at.is_some() {
            return Verdict::stalled(SUPERSEDED, "a recover Operation took the database over, or it was deleted");
        }
        let open = seen.queue.iter().filter(|other| finished_at(other).is_none() && !other.is_deleting());
        let ahead = open.filter(|other| place(other) < place(operation)).min_by_key(|other| place(other));
        let blocking = roster.slot().filter(|slot| !is_urgent(operation) || slot.is_recovering());
        let ahead = blocking.map(|slot| slot.name.as_str()).or(ahead.map(|other| other.name()));
        // A recover that only shows what would be lost needs no turn.
        if let Some(ahead) = ahead.filter(|_| operation.spec.recover.is_none() || is_urgent(operation)) {
            return Verdict::waiting("Queued", format!("waiting for Operation {ahead}"));
        }
    }

    let fresh = Slot { name: operation.name().into(), uid: operation.id().into(), ..Default::default() };
    let mut slot = held.cloned().unwrap_or(fresh.clone());
    if held.is_some() {
        actions.status.started_at.get_or_insert(now.trunc_subsecs(0));
    }
    let Progress { verdict, done, steps } = jobs::advance(seen, roster, &mut slot, now, actions);
    actions.status.progress = Some(format!("{done}/{steps}"));
    if slot != *held.unwrap_or(&fresh) {
        actions.writes.push(write_slot(roster, Some(slot)));
    }
    verdict
}

/// Lets go of the database, if this Operation holds it.
pub(super) fn release(seen: &Observed, actions: &mut Actions<Operation>) {
    let holding = seen.roster.as_ref().filter(|_| seen.held_slot().is_some());
    actions.writes.extend(holding.map(|roster| write_slot(roster, None)));
}

/// A compare-and-swap on the Formation.
fn write_slot(roster: &Roster, operation: Option<Slot>) -> Write {
    let status = Some(FormationStatus { operation, ..Default::default() });
    Write::Status(Box::new(Formation { status, ..roster.formation.clone() }))
}

fn is_urgent(operation: &Operation) -> bool {
    operation.spec.recover.as_ref().is_some_and(|recover| recover.accept_data_loss)
}

/// An Operation's place in the queue. Those made within one second go in order of name.
fn place(operation: &Operation) -> (u8, Time, &str) {
    let class = match &operation.spec.recover {
        Some(_) if is_urgent(operation) => 0,
        None => 1,
        Some(_) => 2,
    };
    (class, operation.created(), operation.name())
}
