//! What an updated database must show until its wave's soak ends: ready, replicating, archiving, and no restart or election.

use chrono::SubsecRound;
use shoal_api::{ARCHIVING, Baseline, Conditioned, Enrolment, Incarnation, MAX_VOTERS, Rollout, Span, Time};

use super::{checks, survey::Case};
use crate::{meta::Meta, roster::Seat, runtime::Actions, upkeep};

/// How long a database that was well may lag, or fail to archive.
pub(super) const GRACE: Span = Span::seconds(30);

/// Whether it is well now, or why it has failed. `None` while an Operation or its tenant disturbs it, which is not held
/// against the Release.
pub(super) fn judge(
    case: &Case,
    enrolment: &Enrolment,
    now: Time,
    actions: &mut Actions<Rollout>,
) -> Result<Option<bool>, String> {
    let roster = &case.roster;
    let is_excused = case.record.other.is_some() || case.is_resting();
    let is_valid = |baseline: &&Baseline| !is_excused && case.record.disturbed_at <= Some(baseline.at);
    let baseline = enrolment.baseline.as_ref().filter(is_valid);
    if is_excused {
        actions.writes.extend(
            enrolment.baseline.is_some().then(|| case.enrol(Enrolment { baseline: None, ..enrolment.clone() })),
        );
        return Ok(None);
    }
    if let Some(baseline) = baseline {
        compare(case, baseline)?;
    }
    if let Some((why, since)) = ailment(case, baseline) {
        let patience = if baseline.is_some() { GRACE } else { enrolment.patience };
        let since = since.max(case.record.last.and_then(crate::operations::finished_at).unwrap_or_default());
        return if actions.outlasts(since, patience, now) { Err(why) } else { Ok(Some(false)) };
    }
    if let Some(register) = roster.register().filter(|_| baseline.is_none()) {
        let members = roster.seats.iter().take(MAX_VOTERS).map(incarnation).collect();
        let baseline = Some(Baseline { at: now.trunc_subsecs(6), term: register.term, members });
        actions.writes.push(case.enrol(Enrolment { baseline, ..enrolment.clone() }));
    }
    Ok(Some(baseline.is_some()))
}

fn incarnation(seat: &Seat) -> Incarnation {
    let pod = format!("{} {}", seat.pod.map(Meta::id).unwrap_or_default(), seat.restarts());
    Incarnation { name: seat.name().into(), pod, run: upkeep::engine(seat).map(|engine| engine.run.clone()) }
}

fn compare(case: &Case, baseline: &Baseline) -> Result<(), String> {
    if let Some(register) = case.roster.register().filter(|register| register.term > baseline.term) {
        return Err(format!("it had an election, in term {}", register.term));
    }
    for had in &baseline.members {
        let Some(has) = case.roster.seat(&had.name).filter(|seat| !seat.member.spec.retiring) else { continue };
        let has = incarnation(&has);
        if has.pod != had.pod || has.run.as_ref().zip(had.run.as_ref()).is_some_and(|(has, had)| has != had) {
            return Err(format!("{} has restarted", had.name));
        }
    }
    Ok(())
}

/// What is wrong with it, and since when. A member that is added or removed meanwhile is not judged.
fn ailment(case: &Case, baseline: Option<&Baseline>) -> Option<(String, Time)> {
    let roster = &case.roster;
    let is_judged = |seat: &&Seat| {
        !seat.member.spec.retiring
            && baseline.is_none_or(|baseline| baseline.members.iter().any(|one| one.name == seat.name()))
    };
    if let Some(down) = roster.seats.iter().filter(is_judged).find(|seat| !roster.is_up(seat)) {
        // Until its condition says so too, that holds the time at which it came up.
        return Some((down.why_down(), down.trouble().map_or(Time::MAX_UTC, |_| down.changed_at())));
    }
    roster.formation.spec.archive.as_ref()?;
    let since = case.database.condition(ARCHIVING).map(|archiving| archiving.last_transition_time);
    Some((checks::not_archiving(case.database)?, since.unwrap_or_default()))
}
