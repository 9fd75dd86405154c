//! The drill controller's decisions: queue, restore, record, clean up. Each step rests on the record of the one before.

use std::time::Duration;

use chrono::SubsecRound;
use shoal_api::{
    ArchivePolicy, Conditioned, Database, DrillOutcome, DrillResult, DrillState, Formation, Goal, Member, MemberSpec,
    Purpose, READY, RestoreOrder, Setup, Span, Time, bounded_message, names,
};

use super::Observed;
use crate::{
    meta::{self, Meta},
    roster::Seat,
    runtime::{Actions, Verdict},
    timetable::Timetable,
};

/// Another database's drill ends without waking this one.
const QUEUE_POLL: Duration = Duration::from_secs(2);
/// How long after a base backup an unscheduled drill of it is due.
const AFTER_BACKUP: Duration = Duration::from_secs(30);
/// A scratch volume on a dead node holds a place in the queue for no longer.
const CLEAN_UP: Duration = Duration::from_secs(120);

pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Formation> {
    let mut actions = Actions::<Formation>::default();
    let formation = seen.roster.formation;
    let recorded = formation.status.as_ref().and_then(|status| status.drill.clone()).unwrap_or_default();
    let mut state = recorded.clone();
    let scratch = seen.roster.any_seat(&names::drill_member(formation.name()));
    if let Some(scratch) = scratch.filter(|_| recorded.started_at.is_none()) {
        actions.delete(scratch.member);
    }

    let is_clean = scratch.is_none() && seen.claim.is_none();
    let ended_at = state.last.as_ref().map(|last| last.finished_at).filter(|ended| Some(*ended) > state.queued_at);
    match (
        formation
            .spec
            .archive
            .as_ref()
            .zip(seen.database.filter(|database| !database.spec.suspend && !formation.spec.hibernate)),
        state.queued_at,
    ) {
        (None, _) if state.started_at.is_some() => state.started_at = None,
        (None, _) => state.queued_at = state.queued_at.filter(|_| scratch.is_some()),
        (Some((policy, database)), None) => enqueue(seen, policy, database, &mut state, now, &mut actions),
        (Some((policy, _)), Some(_)) => match (state.started_at, ended_at) {
            (Some(_), _) if scratch.is_none() && seen.is_crowded => state.started_at = None,
            (Some(started_at), _) => {
                if let Some((outcome, message)) = run(seen, policy, scratch, started_at, now, &mut actions) {
                    let took = Span(Duration::from_secs((now - started_at).num_seconds().unsigned_abs()));
                    let (finished_at, message) = (now.trunc_subsecs(3), bounded_message(message));
                    state.had_damage = recorded.has_damage() && outcome != DrillOutcome::Sound;
                    let (passed, outcome) = (outcome == DrillOutcome::Sound, Some(outcome));
                    (state.started_at, state.last) =
                        (None, Some(DrillResult { passed, outcome, finished_at, took, message }));
                }
            }
            (None, Some(ended_at)) if is_clean || actions.reached(ended_at + CLEAN_UP, now) => state.queued_at = None,
            (None, Some(_)) => {}
            (None, None) if seen.has_turn && scratch.is_none() => state.started_at = Some(now.trunc_subsecs(3)),
            (None, None) => _ = actions.reached(now + QUEUE_POLL, now),
        },
    }

    let verdict = match &state.last {
        Some(last) if last.passed => Verdict::ready("DrillPassed", format!("in {}, it {}", last.took, last.message)),
        Some(last) if last.found_damage() => Verdict::stalled("DrillFailed", &last.message),
        Some(last) => {
            Verdict::stalled("DrillInconclusive", format!("the backup could not be checked: {}", last.message))
        }
        None => Verdict::waiting("NoDrillYet", "no backup has been tested yet"),
    };
    actions.is_prompt = (state.queued_at, state.started_at) != (recorded.queued_at, recorded.started_at);
    actions.status.drill = Some(state);
    actions.conclude(verdict)
}

/// Joins the queue when the schedule or a person asks, and there is something to restore. With a schedule, the first backup
/// is tested at once, and so is the first after a drill that found damage.
fn enqueue(
    seen: &Observed,
    policy: &ArchivePolicy,
    database: &Database,
    state: &mut DrillState,
    now: Time,
    actions: &mut Actions<Formation>,
) {
    let Ok(timetable) =
        Timetable::parse(&policy.drill_schedule, &policy.time_zone, &format!("drill {}", database.id()))
    else {
        return;
    };
    state.schedule = timetable.resume(state.schedule.as_ref(), now);
    let is_due = state.schedule.as_ref().is_some_and(|schedule| actions.reached(schedule.next, now));
    let is_untested = |at: &Time| state.last.as_ref().is_none_or(|last| last.found_damage() && last.finished_at < *at);
    let untested = seen.backed_up_at.filter(is_untested).filter(|_| state.schedule.is_some());
    let is_due = is_due || untested.is_some_and(|at| actions.reached(at + AFTER_BACKUP, now));
    let asked = database.annotation(names::DRILL_ANNOTATION).map(meta::digest);
    if (is_due || (asked.is_some() && asked != state.asked)) && seen.backed_up_at.is_some() {
        (state.schedule, state.asked, state.queued_at) = (timetable.after(now), asked, Some(now.trunc_subsecs(3)));
    }
}

/// Its outcome, and what there is to say, once it has ended.
fn run(
    seen: &Observed,
    policy: &ArchivePolicy,
    scratch: Option<Seat>,
    started_at: Time,
    now: Time,
    actions: &mut Actions<Formation>,
) -> Option<(DrillOutcome, String)> {
    let (formation, id) = (seen.roster.formation, started_at.timestamp_millis().to_string());
    let report = scratch.and_then(|seat| seat.restore_report()).filter(|report| report.id == id);
    if let Some(report) = report.filter(|report| report.result.is_some() || report.failure.is_some()) {
        return Some(match report.failure.clone() {
            None => (DrillOutcome::Sound, report.summary()),
            // A restore in place or an upgrade has replaced the data meanwhile, and that has no backup yet.
            Some(why) if report.inconclusive || seen.backed_up_at.is_none() => (DrillOutcome::Inconclusive, why),
            Some(why) => (DrillOutcome::Damaged, why),
        });
    }
    if actions.reached(started_at + policy.drill_timeout.0, now) {
        let doing = scratch
            .and_then(|seat| seat.member.condition(READY))
            .map_or("it has no scratch member", |ready| &ready.message);
        return Some((DrillOutcome::Inconclusive, format!("not done within {}: {doing}", policy.drill_timeout)));
    }
    // The last drill's claim is still going, and this one's must be empty.
    if scratch.is_none() && seen.claim.is_none() {
        let restore = Some(RestoreOrder { id, purpose: Purpose::Drill, goal: Goal::default(), earlier: None });
        // Indexes are checked under parameters such as the time zone. Nothing else of the setup concerns a drill.
        let setup = Setup { parameters: formation.spec.setup.parameters.clone(), ..Setup::default() };
        let spec = MemberSpec { restore, setup, ..MemberSpec::of(formation.spec.template.clone()) };
        actions.create(Member {
            metadata: meta::child(formation, names::drill_member(formation.name())),
            spec,
            status: None,
        });
    }
    None
}
