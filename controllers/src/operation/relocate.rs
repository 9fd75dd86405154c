//! Takes one member off its node.

use shoal_api::{Move, Operation, Slot, Time};

use super::{
    Observed, handover,
    jobs::{Step, blocked, done, running, unknown_member},
    newcomers, update,
};
use crate::{
    placement::{self, sharing},
    roster::{Roster, Seat},
    runtime::{Actions, Verdict},
    upkeep::Need,
};

pub(super) fn relocate(
    job: &Move,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Step<Verdict> {
    let (name, seat) = (job.member.as_str(), roster.seat(&job.member));
    let node = seat.as_ref().and_then(|seat| placement::node_of(seat, seen.world));
    let Some(from) = slot.leaving.clone() else {
        if let Some(from) = job.from.as_deref().filter(|from| node != Some(from)) {
            return Ok(done(format!("{name} is not on {from}")));
        }
        seat.ok_or_else(|| unknown_member("move.member", name, roster))?;
        slot.leaving = Some(node.ok_or_else(|| blocked(format!("{name} is on no node")))?.into());
        return Err(running("starting".into()));
    };

    handover::finish(roster, slot)?;
    let is_arriving = |other: &&Seat| match slot.restarting {
        Some(_) => other.name() == name,
        None => slot.replacing.is_some() && other.name() != name && !other.has_joined(),
    };
    roster.seats.iter().filter(is_arriving).try_for_each(|other| newcomers::check_room(other, now, actions))?;
    let others = roster.seats.iter().filter(|other| other.name() != name || slot.restarting.is_some());
    newcomers::check_bystanders(others, roster, now, actions)?;
    update::finish_replacing(true, seen, roster, slot, now, actions)?;
    update::finish_restarting(seen, roster, slot, actions)?;
    let Some(seat) = seat else { return Ok(done(format!("another member has taken the place of {name} on {from}"))) };
    if node != Some(&from) {
        return Ok(done(format!("{name} has left {from}, with its volume")));
    }

    // A clone may take long, and the node may not last.
    let successor = placement::successor(roster, seen.world).filter(|_| roster.is_named_leader(&seat));
    let is_lasting = |other: &&Seat| other.node() != Some(&from) && !placement::is_on_closed_node(other, seen.world);
    if let Some(successor) = successor.filter(is_lasting) {
        return Err(handover::begin(successor, seen, roster, slot, now, actions));
    }
    // A volume that travels may be unable to reach the node that is free.
    let travels = placement::travels(&seat, roster, seen.world) && !sharing::is_separation(seen.operation, roster);
    let need = if travels { Need::Pod } else { Need::Member };
    update::begin(&seat, Some(need), seen, roster, slot, now, actions).map(|()| running("starting".into()))
}
