//! Takes a Rollout forward: whose turn it is, and when a wave is over.

use chrono::SubsecRound;
use shoal_api::{Build, Enrolment, Rollout, Share, Span, Time, Wave, WaveState};

use super::{
    gates,
    survey::{Case, State},
};
use crate::{
    meta::{self, Meta},
    runtime::{Actions, Verdict},
    turns,
};

const WAVES: [Share; 3] = [Share::Number(1), Share::Percent(25), Share::Percent(100)];
const SOAK: Span = Span::seconds(600);
const MEMBER_TIMEOUT: Span = Span::seconds(600);

/// What a Rollout does next, or the failure that halts it. `None` once it has nothing left to do.
pub(super) fn advance(
    rollout: &Rollout,
    build: &Build,
    cases: &mut [Case],
    now: Time,
    actions: &mut Actions<Rollout>,
) -> Result<Option<Verdict>, String> {
    let mut waves = plan(rollout, cases, &actions.status.waves);
    let current = waves.iter().position(|wave| wave.state != WaveState::Done);
    let (index, count) = (current.unwrap_or(waves.len()), waves.len());
    let judged = judge(cases, index, now, actions);
    let Some(wave) = waves.get_mut(index) else {
        actions.status.waves = waves;
        return judged.map(|_| hibernated(rollout, build, cases, index, actions));
    };

    let mut verdict = |wave: &mut Wave| {
        // Others take the place of databases that have gone to rest.
        let resting = of_wave(cases, index).filter(|(case, _)| case.is_resting()).count();
        let is_to_come = |case: &&Case| matches!(case.state, State::Due | State::Waiting(_) | State::Running);
        wave.soak_until.take_if(|_| resting == wave.updated as usize && cases.iter().any(|case| is_to_come(&case)));
        wave.state = if wave.soak_until.is_some() { WaveState::Soaking } else { WaveState::Rolling };
        let are_well = judged.clone().inspect_err(|_| wave.state = WaveState::Failed)?;
        let say = |reason, doing: String| {
            Ok(Some(Verdict::waiting(reason, format!("wave {} of {count}: {doing}", index + 1))))
        };
        if let Some(until) = wave.soak_until {
            if actions.reached(until, now) && are_well {
                (wave.state, actions.is_prompt) = (WaveState::Done, true);
            }
            return say("Soaking", format!("soaking until {}", meta::show(until)));
        }

        let updated = cases.iter().filter(|case| case.state == State::Updated).count();
        let room = (wave.target as usize + resting).saturating_sub(updated);
        let canaries = || cases.iter().filter(|case| case.is_canary);
        let is_unproven = rollout.spec.canary_selector.is_some()
            && !canaries().any(|case| matches!(case.state, State::Updated | State::Current));
        let awaits_canary = is_unproven || canaries().any(|case| is_to_come(&case));
        let is_due =
            |case: &Case| case.state == State::Due && (case.is_canary || !awaits_canary || case.enrolment.is_some());
        deal(rollout, build, cases, is_due, room, index, actions);
        if !actions.status.active.is_empty() {
            return say("Rolling", format!("updating {}", actions.status.active.join(", ")));
        }
        if let Some(next) = cases.iter().find(is_to_come).filter(|_| room > 0) {
            if is_unproven && !next.is_canary {
                return say(
                    "NoCanary",
                    "canarySelector picks no database that can be updated; put that right, or remove it".into(),
                );
            }
            let why = next.remark().map_or("waiting for its turn".into(), |(_, why)| why);
            return say("Waiting", format!("{}: {why}", next.key));
        }
        match wave.updated {
            0 => (wave.state, actions.is_prompt) = (WaveState::Done, true),
            _ if are_well => {
                let until = rollout.spec.soak.unwrap_or(SOAK).after(now.trunc_subsecs(0));
                (wave.state, wave.soak_until) = (WaveState::Soaking, Some(until.unwrap_or(now)));
            }
            _ => {}
        }
        say("Rolling", "waiting for its databases to settle".into())
    };
    let verdict = verdict(wave);
    // With no database left to try it on, a later and larger wave must not become the first.
    if wave.state == WaveState::Done && cases.iter().all(|case| !matches!(case.state, State::Due | State::Waiting(_))) {
        waves.iter_mut().for_each(|wave| wave.state = WaveState::Done);
    }
    actions.status.waves = waves;
    verdict
}

/// The waves as they stand. One that is over keeps its target, and the others follow the size of the fleet.
fn plan(rollout: &Rollout, cases: &[Case], had: &[Wave]) -> Vec<Wave> {
    let mut shares = if rollout.spec.waves.is_empty() { WAVES.to_vec() } else { rollout.spec.waves.clone() };
    shares.extend((shares.last() != Some(&Share::Percent(100))).then_some(Share::Percent(100)));
    let is_counted = |case: &&Case| !matches!(case.state, State::Current | State::Skipped(_) | State::Asleep);
    let whole = cases.iter().filter(is_counted).count() as u32;
    let wave = |(index, share): (usize, &Share)| {
        let had = had.get(index).cloned().unwrap_or_default();
        let target =
            if had.state == WaveState::Done || had.soak_until.is_some() { had.target } else { share.of(whole) };
        Wave { target, updated: of_wave(cases, index).count() as u32, ..had }
    };
    shares.iter().enumerate().map(wave).collect()
}

fn of_wave<'a>(cases: &'a [Case<'a>], index: usize) -> impl Iterator<Item = (&'a Case<'a>, &'a Enrolment)> {
    let updated = cases.iter().filter(|case| case.state == State::Updated);
    updated.filter_map(move |case| Some((case, case.enrolment.filter(|one| usize::from(one.wave) == index)?)))
}

/// Whether the wave's updated databases are all well, or what has failed.
fn judge(cases: &[Case], index: usize, now: Time, actions: &mut Actions<Rollout>) -> Result<bool, String> {
    if let Some((case, why)) =
        cases.iter().find_map(|case| if let State::Failed(why) = &case.state { Some((case, why)) } else { None })
    {
        return Err(format!("{}: {why}", case.key));
    }
    let judge = |(case, enrolment): (&Case, _)| {
        gates::judge(case, enrolment, now, actions).map_err(|why| format!("{}: {why}", case.key))
    };
    let verdicts = of_wave(cases, index).map(judge).collect::<Result<Vec<_>, _>>()?;
    let has_witness = verdicts.contains(&Some(true)) || of_wave(cases, index).all(|(case, _)| case.is_resting());
    Ok(has_witness && !verdicts.contains(&Some(false)))
}

/// A hibernated database starts every member on the build at once, so it gets only one that has run elsewhere.
fn hibernated(
    rollout: &Rollout,
    build: &Build,
    cases: &mut [Case],
    index: usize,
    actions: &mut Actions<Rollout>,
) -> Option<Verdict> {
    let is_proven = cases
        .iter()
        .any(|case| matches!(case.state, State::Updated | State::Current) && case.roster.outage().is_none());
    for case in cases.iter_mut().filter(|case| case.state == State::Asleep && !is_proven) {
        case.state = State::Skipped("it is hibernated, and no database that it selects runs the Release".into());
    }
    let is_due = |case: &Case| case.state == State::Asleep || (case.state == State::Due && case.enrolment.is_some());
    deal(rollout, build, cases, is_due, usize::MAX, index, actions);
    let is_over = cases.iter().all(|case| !is_due(case) && case.state != State::Running);
    (!is_over).then(|| Verdict::waiting("Rolling", "updating the hibernated databases"))
}

/// Each database gets a turn, then an enrolment, and then an Operation, and each step only once the one before is seen.
fn deal(
    rollout: &Rollout,
    build: &Build,
    cases: &[Case],
    is_due: impl Fn(&Case) -> bool,
    room: usize,
    wave: usize,
    actions: &mut Actions<Rollout>,
) {
    let is_due = |case: &Case| is_due(case) && !rollout.spec.suspend;
    for case in take_turns(rollout, cases, is_due, room, actions) {
        if case.enrolment.is_some() {
            actions.create(case.operation(rollout));
            continue;
        }
        actions.writes.push(case.enrol(Enrolment {
            name: rollout.name().into(),
            uid: rollout.id().into(),
            wave: u8::try_from(wave).unwrap_or(u8::MAX),
            from: case.roster.formation.spec.build(),
            to: build.clone(),
            patience: rollout.spec.member_timeout.unwrap_or(MEMBER_TIMEOUT),
            reverting: false,
            hibernated: case.state == State::Asleep,
            baseline: None,
        }));
    }
}

/// Records whose turn it is, and gives those that are due and were on record already.
pub(super) fn take_turns<'c, 'a>(
    rollout: &Rollout,
    cases: &'c [Case<'a>],
    is_due: impl Fn(&Case) -> bool,
    room: usize,
    actions: &mut Actions<Rollout>,
) -> Vec<&'c Case<'a>> {
    let running: Vec<&str> =
        cases.iter().filter(|case| case.state == State::Running).map(|case| case.key.as_str()).collect();
    let mut due: Vec<&Case> = cases.iter().filter(|case| is_due(case)).collect();
    due.sort_by_key(|case| case.enrolment.is_none());
    let (keys, cap): (Vec<&str>, usize) = (
        due.iter().map(|case| case.key.as_str()).collect(),
        rollout.spec.max_concurrent.map_or(1, |count| count.0.into()),
    );
    let dealt = turns::deal(&actions.status.active, &running, &keys, cap.min(room));
    let recorded = std::mem::replace(&mut actions.status.active, dealt);
    actions.is_prompt |= recorded != actions.status.active;
    due.retain(|case| recorded.contains(&case.key));
    due
}
