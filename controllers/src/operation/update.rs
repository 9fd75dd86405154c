//! Brings the members to their spec, one at a time. It looks at the spec anew before each step, so an edit that is
//! taken back half-way is undone by the same Operation.

use shoal_api::{EngineReport, Operation, PodOrder, Slot, Time, Update};

use super::{
    Observed, handover,
    jobs::{Progress, Step, blocked, check_volume, done, running, unknown_member},
};
use crate::{
    meta::Meta,
    placement,
    roster::{Roster, Seat},
    runtime::{Actions, Verdict, World},
    upkeep::{self, Need},
};

pub(super) fn update(
    job: &Update,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Progress {
    let chosen = roster.seats.iter().filter(|seat| job.member.as_deref().is_none_or(|name| name == seat.name()));
    let leader_lowers =
        roster.named_leader().and_then(|leader| upkeep::engine(&leader)).is_some_and(|engine| engine.lowers);
    // By itself, such a member would start just as it was.
    let is_futile = |seat: &Seat| {
        upkeep::engine(seat).is_some_and(|engine| {
            engine.failure.is_some() || (leader_lowers && !engine.raises && !roster.is_named_leader(seat))
        })
    };
    let mut needy: Vec<(&Seat, Need)> =
        chosen.filter_map(|seat| Some((seat, upkeep::need(seat, seen.world)?))).collect();
    needy.retain(|(seat, need)| job.member.is_none() || *need > Need::Restart || !is_futile(seat));
    let steps: usize = if job.member.is_some() { 1 } else { roster.formation.spec.members.into() };
    // A member that Shoal itself has named may have gone while this was queued.
    let is_new = actions.status.started_at.is_none() && !seen.operation.is_child_of(roster.formation);

    let mut advance = || {
        if let Some(name) = job.member.as_deref().filter(|name| is_new && roster.seat(name).is_none()) {
            return Err(unknown_member("update.member", name, roster));
        }
        handover::finish(roster, slot)?;
        let is_unfit =
            |name: &String| roster.seat(name).is_some_and(|seat| upkeep::need(&seat, seen.world) == Some(Need::Member));
        finish_replacing(slot.replacing.as_ref().is_some_and(is_unfit), seen, roster, slot, now, actions)?;
        finish_restarting(seen, roster, slot, actions)?;
        if let Some(why) = upkeep::failure(roster).filter(|_| job.member.is_none()) {
            return Err(Verdict::stalled("CannotStart", why));
        }
        // Agents take a change in at their own pace, and the first to ask for a restart may be the leader's.
        let is_repair = needy.iter().any(|(seat, need)| *need > Need::Restart || !roster.is_up(seat));
        if let Some(seat) = roster.seats.iter().find(|seat| !is_repair && is_catching_up(seat, roster, seen.world)) {
            return Err(running(format!("waiting for {} to take the change in", seat.name())));
        }
        // Some settings may fall on a replica only once they have on the leader, and rise on the leader only after it.
        let leader_first = leader_lowers && needy.iter().any(|(seat, _)| roster.is_named_leader(seat));
        let turn = |(seat, need): &&(&Seat, Need)| match roster.is_named_leader(seat) {
            true => (1, true),
            // The leader may have to wait for this one.
            false if *need >= Need::Pod && !seat.has_ready_pod() => (0, false),
            false if leader_first && !upkeep::engine(seat).is_some_and(|engine| engine.raises) => {
                (2, roster.is_up(seat))
            }
            false => (0, roster.is_up(seat)),
        };
        match needy.iter().min_by_key(turn) {
            Some((seat, _)) if leader_first && roster.is_named_leader(seat) => {
                begin(seat, None, seen, roster, slot, now, actions)
            }
            Some((seat, need)) => begin(seat, Some(*need), seen, roster, slot, now, actions),
            None => Ok(()),
        }
    };
    let verdict = advance().err().unwrap_or_else(|| done("every member is up to date".into()));
    let unfinished = needy.len().max(matches!(verdict, Verdict::Waiting(_)).into());
    Progress { verdict, done: steps.saturating_sub(unfinished), steps }
}

/// Whether a member that is up has yet to say what the present spec means for its engine.
fn is_catching_up<'a>(seat: &Seat<'a>, roster: &Roster<'a>, world: &World) -> bool {
    let spec = &roster.formation.spec;
    let is_behind = |engine: &EngineReport| {
        engine.revision != spec.setup.revision
            || engine.sized_for.is_some_and(|memory| Some(memory) != spec.template.resources.memory())
    };
    roster.is_up(seat) && upkeep::need(seat, world) < Some(Need::Pod) && upkeep::engine(seat).is_some_and(is_behind)
}

/// Without a `need`, a leader restarts as leader.
pub(super) fn begin(
    seat: &Seat,
    need: Option<Need>,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Step {
    let (name, may_hand_over, need) = (seat.name(), need.is_some(), need.unwrap_or(Need::Restart));
    if need > Need::Restart {
        check_volume(seat, seen).inspect_err(|_| slot.pause = None)?;
    }
    if need == Need::Member {
        slot.replacing = Some(name.into());
        return Err(running(format!("making a member in place of {name}")));
    }
    let is_leader = roster.is_named_leader(seat);
    let successor =
        placement::successor(roster, seen.world).filter(|seat| roster.is_up(seat) && is_leader && may_hand_over);
    let has_replicas = is_leader && may_hand_over && roster.seats.len() > 1 && seat.has_ready_pod();
    let obstacle =
        roster.may_go_down(seat).err().or((has_replicas && successor.is_none()).then(|| "no replica keeps up".into()));
    let obstacle = obstacle.filter(|_| !(is_leader && need == Need::Pod && replicas_await_other_image(seat, roster)));
    if obstacle.is_some() || !is_leader {
        slot.pause = None;
    }
    obstacle.map_or(Ok(()), |why| Err(blocked(why)))?;
    if let Some(successor) = successor {
        return Err(handover::begin(successor, seen, roster, slot, now, actions));
    }
    if is_leader {
        handover::pause(seen, roster, slot, now, actions)?;
    }
    slot.restarting = Some(name.into());
    match need {
        Need::Restart => {
            (slot.run, slot.run_asked_at) = (upkeep::engine(seat).map(|engine| engine.run.clone()), Some(now))
        }
        _ => slot.pods = Vec::from_iter(seat.pod.map(|pod| PodOrder { member: name.into(), uid: pod.id().into() })),
    }
    Err(running(format!("restarting {name}")))
}

/// Whether every replica is closed because the leader's image has built the indexes. They still replicate and vote, and can
/// come up only once this leader's pod has gone.
fn replicas_await_other_image(leader: &Seat, roster: &Roster) -> bool {
    roster.seats.iter().filter(|seat| seat.name() != leader.name()).all(|seat| {
        // A finding that the leader has too is about the data, and closes no member.
        let mut own = seat.findings().iter().filter(|finding| !leader.findings().contains(finding));
        let is_closed = own.any(|finding| finding.reason == shoal_api::FindingReason::IndexMismatch);
        is_closed && !roster.is_up(seat) && seat.report().is_some() && roster.votes(seat)
    })
}

pub(super) fn finish_restarting(
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    actions: &mut Actions<Operation>,
) -> Step {
    let Some(name) = &slot.restarting else { return Ok(()) };
    if let Some(seat) = roster.seat(name) {
        let restarting = || Err(running(format!("restarting {}", seat.trouble().unwrap_or(name.clone()))));
        if let Some(pod) = seat.pod.filter(|pod| slot.pods.iter().any(|order| order.uid == pod.id())) {
            check_volume(&seat, seen)?;
            actions.delete(pod);
            return restarting();
        }
        // It may need yet another pod, as when the spec that broke it is taken back.
        let is_outdated = upkeep::need(&seat, seen.world) >= Some(Need::Pod);
        let has_ended =
            slot.run.is_none() || upkeep::engine(&seat).is_none_or(|engine| Some(&engine.run) != slot.run.as_ref());
        // Where the whole database is down, no member is up until the others have been restarted too.
        let is_back = roster.is_up(&seat)
            || (seat.report().is_some() && !roster.is_named_leader(&seat) && roster.leader_report().is_none());
        let may_go_on = (has_ended && is_back) || (is_outdated && !seat.has_ready_pod());
        if !may_go_on {
            return restarting();
        }
    }
    (slot.restarting, slot.run, slot.run_asked_at, slot.pause, slot.pods) = (None, None, None, None, Vec::new());
    Ok(())
}

/// The formation controller makes the new member, and retires the old one once that no longer leads. Unless that
/// `is_called_for` still, or past stopping, the order is taken back.
pub(super) fn finish_replacing(
    is_called_for: bool,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Step {
    let Some(name) = slot.replacing.clone() else { return Ok(()) };
    let wanted = usize::from(roster.formation.spec.members);
    let Some(old) = roster.seat(&name).filter(|seat| seat.member.spec.retiring || is_called_for) else {
        (slot.replacing, slot.pause) = (None, None);
        return Ok(());
    };
    let others = || roster.seats.iter().filter(|seat| seat.name() != name && !seat.member.spec.retiring);
    let is_whole = others().filter(|seat| roster.is_up(seat)).count() >= wanted;
    let successor = roster.successors().min_by_key(|seat| {
        (seat.is_damaged(), placement::is_on_closed_node(seat, seen.world), upkeep::need(seat, seen.world))
    });
    // The new member clones the leader, which must therefore be sound.
    let is_leader_damaged = roster.named_leader().is_some_and(|leader| leader.is_damaged());
    let is_due = |next: &&Seat| (is_whole && roster.is_named_leader(&old)) || (is_leader_damaged && !next.is_damaged());
    if let Some(successor) = successor.filter(is_due) {
        return Err(handover::begin(successor, seen, roster, slot, now, actions));
    }
    slot.pause = None;
    let awaited = others().filter(|seat| !roster.is_up(seat)).find_map(Seat::trouble);
    Err(running(format!("replacing {name}{}", awaited.map(|why| format!("; {why}")).unwrap_or_default())))
}
