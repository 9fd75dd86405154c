//! Gives the members another build that opens their volumes, one at a time. The Formation adopts it only once all are up
//! on it, so a leader whose pod is lost meanwhile comes back as it was, and a failure leaves nothing to undo by hand.

use shoal_api::{Build, Operation, Slot, Span, Staging, Time};

use super::{
    Observed, handover,
    jobs::{Progress, Step, blocked, done, running},
    newcomers, update,
};
use crate::{
    builds, pods,
    roster::{Roster, Seat},
    runtime::{Actions, Verdict},
    upkeep::Need,
};

/// Where the members are to go.
pub(super) struct Course<'a> {
    pub(super) build: &'a Build,
    /// How long each has to come up.
    pub(super) patience: Span,
    /// Whether it takes a failed change back.
    pub(super) reverting: bool,
}

pub(super) fn stage(
    rollout: &str,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Progress {
    let verdict = match roster.formation.enrolment().filter(|enrolment| enrolment.name == rollout) {
        Some(enrolment) => {
            let course =
                Course { build: enrolment.wanted(), patience: enrolment.patience, reverting: enrolment.reverting };
            if builds::is_same_major(course.build, &roster.formation.spec) && roster.upgraded().is_none() {
                advance(&course, seen, roster, slot, now, actions).unwrap_or_else(|unfinished| unfinished)
            } else {
                Verdict::stalled(
                    "VersionChanged",
                    format!("release {} is of another major version", course.build.release),
                )
            }
        }
        None => Verdict::stalled("NotEnrolled", format!("Rollout {rollout} has not taken this database in hand")),
    };
    progress(verdict, roster, slot)
}

/// One step for each member.
pub(super) fn progress(verdict: Verdict, roster: &Roster, slot: &Slot) -> Progress {
    let steps = usize::from(roster.formation.spec.members);
    let left =
        slot.staging.as_ref().map_or(steps, |staging| staging.held_back.len() + usize::from(slot.restarting.is_some()));
    let done = if matches!(verdict, Verdict::Ready(_)) { steps } else { steps.saturating_sub(left) };
    Progress { verdict, done, steps }
}

pub(super) fn advance(
    course: &Course,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Step<Verdict> {
    let (build, spec) = (course.build, &roster.formation.spec);
    let Some(mut staging) = slot.staging.clone().filter(|staging| staging.build == *build) else {
        let differs = !build.is_in(&spec.template) && !roster.is_asleep();
        let held_back = roster.seats.iter().filter(|_| differs).map(|seat| seat.name().into()).collect();
        let staging = Some(Staging { build: build.clone(), held_back, adopt: false });
        *slot = Slot { name: slot.name.clone(), uid: slot.uid.clone(), staging, ..Slot::default() };
        return Err(running("starting".into()));
    };
    if staging.adopt {
        let adopted = || done(format!("every member runs release {}", build.release));
        return (spec.build() == *build).then(adopted).ok_or_else(|| running("recording the Release".into()));
    }

    let is_held = |seat: &Seat| staging.held_back.iter().any(|name| name == seat.name());
    let runs_it = |seat: &Seat| seat.pod.is_none_or(|pod| pods::has_images(pod, &build.on(&spec.template)));
    let staying = roster.seats.iter().filter(|seat| !seat.member.spec.retiring);
    let (behind, reached): (Vec<&Seat>, Vec<&Seat>) = staying.partition(|seat| is_held(seat) || !runs_it(seat));
    for seat in &reached {
        newcomers::check(seat, roster, course.patience, slot.replacing.is_some(), now, actions)?;
    }
    newcomers::check_bystanders(behind.iter().copied().filter(|_| !course.reverting), roster, now, actions)?;
    handover::finish(roster, slot)?;
    update::finish_replacing(true, seen, roster, slot, now, actions)?;
    let restarting = slot.restarting.as_deref().and_then(|name| roster.seat(name));
    if let Some(seat) = restarting.filter(|seat| !build.is_in(&seat.member.spec.template)) {
        return Err(running(format!("restarting {}", seat.name())));
    }
    update::finish_restarting(seen, roster, slot, actions)?;
    // Going back is a repair, and does not wait for health.
    if let Some(down) = reached.iter().find(|seat| !roster.is_up(seat) && !course.reverting && !roster.is_asleep()) {
        return Err(blocked(down.why_down()));
    }

    let turn =
        |seat: &&&Seat| (roster.is_up(seat) || !course.reverting, roster.is_named_leader(seat), roster.is_up(seat));
    let Some(next) = behind.iter().min_by_key(turn) else {
        staging.adopt = true;
        slot.staging = Some(staging);
        return Err(running("recording the Release".into()));
    };
    // A database that cannot spare a member to try the build on gets a further one.
    let need =
        if !roster.can_spare_one() && (roster.is_up(next) || !course.reverting) { Need::Member } else { Need::Pod };
    let begun = update::begin(next, Some(need), seen, roster, slot, now, actions);
    staging.held_back.retain(|name| slot.restarting.as_ref() != Some(name) && roster.seat(name).is_some());
    slot.staging = Some(staging);
    begun.map(|()| running("starting".into()))
}
