//! Stopping a leader on purpose. A pooler holds its clients first, so that they see a pause and no error.

use std::time::Duration;

use chrono::SubsecRound;
use shoal_api::{Handover, LeadershipSpec, NoticeReason, Operation, Pause, PoolMode, Pooler, Slot, Time};

use super::{Observed, jobs::running};
use crate::{
    meta::Meta,
    roster::{self, Roster, Seat},
    runtime::{Actions, Verdict},
};

/// How long the leader has to write out its memory while it still serves. What is left then lengthens the pause.
const FLUSH: Duration = Duration::from_secs(60);
/// How long open transactions have to end. After that they fail, as they would without a pooler.
const DRAIN: Duration = Duration::from_secs(5);
/// A pause that no manager has followed up for so long is about to end by itself, and is asked for again.
const STALE: Duration = Duration::from_secs(8);

pub(super) fn is_pooled(roster: &Roster) -> bool {
    roster.formation.spec.pool.as_ref().is_some_and(|pool| pool.mode == PoolMode::Transaction)
}

/// Succeeds once the leader may stop.
pub(super) fn pause(
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Result<(), Verdict> {
    let pooler = seen.world.child::<Pooler>(roster.formation, roster.formation.name()).filter(|_| is_pooled(roster));
    let Some((pooler, register)) = pooler.zip(roster.serving_leader().and(roster.register())) else { return Ok(()) };
    let flushed = roster.setup_report().map(|report| report.flushed).filter(|_| slot.pause.is_none());
    if let Some(flushed) = flushed {
        let asked_at = *slot.flush.get_or_insert(now.trunc_subsecs(3));
        if flushed != Some(asked_at) && !actions.reached(asked_at + FLUSH, now) {
            return Err(running("having the leader write out its memory".into()));
        }
    }
    slot.flush = None;
    let pausing = || running("pausing the pooler".into());
    let Some(pause) = slot.pause.filter(|pause| pause.term == register.term && now < pause.since + STALE) else {
        slot.pause = Some(Pause { term: register.term, since: now.trunc_subsecs(3) });
        return Err(pausing());
    };
    let has_paused = |uid: &str| pooler.status.as_ref().and_then(|status| status.paused.get(uid)) == Some(&pause.since);
    let all_have = roster::ready_poolers(pooler, seen.world).iter().all(|pod| has_paused(pod.id()));
    (all_have || actions.reached(pause.since + DRAIN, now)).then_some(()).ok_or_else(pausing)
}

/// Orders a handover, once the pooler has paused.
pub(super) fn begin(
    successor: &Seat,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Verdict {
    if let Err(pausing) = pause(seen, roster, slot, now, actions) {
        return pausing;
    }
    slot.handover = roster.register().map(|register| Handover { term: register.term, member: successor.name().into() });
    running(format!("handing over to {}", successor.name()))
}

/// What to say until the leader has stopped, with its reason if it refuses to.
pub(super) fn under_way(order: &Handover, roster: &Roster) -> Verdict {
    let began = roster.slot_holder().map(Meta::created);
    let notices = roster.setup_report().into_iter().flat_map(|report| &report.notices);
    let refusal =
        notices.rev().find(|notice| notice.reason == NoticeReason::HandoverBlocked && Some(notice.at) >= began);
    let why = refusal.map(|notice| format!(". {}", notice.message)).unwrap_or_default();
    running(format!("handing over to {}{why}", order.member))
}

/// Whether the member to lead has dropped out before the leader was asked to stop. Nothing then carries the order out.
pub(super) fn has_lapsed(order: &Handover, roster: &Roster) -> bool {
    let is_unasked = |register: &LeadershipSpec| register.term == order.term && register.hand_over_to.is_none();
    roster.serving_leader().and(roster.register()).is_some_and(is_unasked)
        && roster.successors().all(|seat| seat.name() != order.member)
}

/// For a job that goes on afterwards: waits until another term is served, or the order has lapsed.
pub(super) fn finish(roster: &Roster, slot: &mut Slot) -> Result<(), Verdict> {
    let Some(order) = &slot.handover else { return Ok(()) };
    let is_over = has_lapsed(order, roster)
        || roster.serving_leader().and(roster.register()).is_some_and(|register| register.term > order.term);
    if !is_over {
        return Err(under_way(order, roster));
    }
    (slot.handover, slot.pause) = (None, None);
    Ok(())
}
