//! Replaces one replica by a new member that clones the leader. The old copy goes only once the new one is up, since it
//! may hold the only sound version of a page.

use shoal_api::{Activity, Operation, Resync, Slot, Time};

use super::{
    Observed, handover,
    jobs::{Step, blocked, done, running, unknown_member},
    update,
};
use crate::{
    roster::{Roster, Seat},
    runtime::{Actions, Verdict},
    upkeep::Need,
};

pub(super) fn resync(
    job: &Resync,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Step<Verdict> {
    let (name, has_begun) = (job.member.as_str(), slot.replacing.is_some());
    let Some(seat) = roster.seat(name) else {
        let replaced = || done(format!("a new member has taken the place of {name}"));
        return has_begun.then(replaced).ok_or_else(|| unknown_member("resync.member", name, roster));
    };
    if has_begun {
        handover::finish(roster, slot)?;
        return update::finish_replacing(true, seen, roster, slot, now, actions).map(|()| running("finishing".into()));
    }
    if roster.is_named_leader(&seat) && slot.discard.is_none() {
        let way_out = if roster.seats.len() > 1 { "; apply a switchover first" } else { "" };
        return Err(Verdict::stalled("IsLeader", format!("{name} leads, so it has no one to clone{way_out}")));
    }
    if roster.leader_report().is_none() {
        return Err(blocked("there is no leader to clone"));
    }
    if slot.discard.is_some() || seat.report().is_some_and(|report| report.activity == Activity::Blocked) {
        return erase(&seat, roster, slot);
    }
    update::begin(&seat, Some(Need::Member), seen, roster, slot, now, actions).map(|()| running("starting".into()))
}

/// A volume that holds another database's data is no copy of this one, and is erased where it is.
fn erase<'a>(seat: &Seat<'a>, roster: &Roster<'a>, slot: &mut Slot) -> Step<Verdict> {
    let name = seat.name();
    if slot.discard.is_none() {
        let copy = seat.copy().ok_or_else(|| blocked(format!("{name} has not said what its volume holds")))?;
        slot.discard = Some(copy.clone());
    }
    Ok(match seat.copy() != slot.discard.as_ref() && roster.is_up(seat) {
        true => done(format!("{name} holds a fresh copy")),
        false => running(format!("cloning the leader to {name}")),
    })
}
