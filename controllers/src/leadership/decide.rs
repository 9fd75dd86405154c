//! The leadership controller's decisions.

use shoal_api::{Leadership, LeadershipSpec, Time};

use super::{Observed, election, founding, mirror, takeover, upgrade, voters};
use crate::{
    roster::{Roster, Seat},
    runtime::{Actions, Stage, Timing, Verdict, Write},
};

/// Moves the register on by at most one compare-and-swap.
pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Leadership> {
    let mut actions = Actions::<Leadership>::default();
    let old = &seen.leadership.spec;
    actions.status.served_term = seen.leadership.status.as_ref().and_then(|status| status.served_term);
    let Some(roster) = &seen.roster else {
        return actions.conclude(Verdict::waiting("Deleting", "its database is being deleted"));
    };

    if founding::is_outdated(roster, old) {
        actions.delete(seen.leadership);
        return actions.conclude(Verdict::waiting("Rebuilding", "a member's volume has seen a later Leadership"));
    }

    let mut new = old.clone();
    if let Some(restored) = takeover::ordered(roster, old, now, &mut actions) {
        new = restored;
    } else if let Some(changed) = upgrade::step(roster, old, now, &mut actions) {
        new = changed;
    } else if old.is_blank() {
        match founding::fill(seen, roster, now, &mut actions) {
            Ok(filled) => new = filled,
            Err(verdict) => return actions.conclude(verdict),
        }
    } else if mirror::record(roster, &mut new, now, &mut actions) || election::call(roster, &mut new, now, &mut actions)
    {
    } else if old.leader.is_none() {
        if !roster.is_fenced() {
            election::name(roster, &mut new, now, &mut actions);
        }
    } else {
        new.hand_over_to = successor(roster, old);
        if new.hand_over_to.is_none() {
            voters::adjust(roster, &mut new, now, &mut actions);
        }
    }
    upgrade::commit(old, &mut new);
    let leader = new.leading_member().and_then(|name| roster.any_seat(name));
    new.address = leader.and_then(|seat| seat.address()).or(new.address.filter(|_| new.leader == old.leader));
    new.retired = retired(roster, &new);
    new.timing = roster.formation.spec.timing;

    if new != *old {
        new.revision = new.revision.saturating_add(1);
        let metadata = seen.leadership.metadata.clone();
        actions.writes.push(Write::Replace(Box::new(Leadership { metadata, spec: new, status: None })));
    } else if roster.serving_leader().is_some() && actions.status.served_term.replace(old.term) != Some(old.term) {
        let named_at = old.election.as_ref().and_then(|election| election.named_at);
        actions.timings.extend(named_at.map(|since| Timing { stage: Stage::Promote, since, with_writes: false }));
    }
    actions.conclude(verdict(roster, old))
}

/// The member that the leader is to hand over to: because an Operation says so, or because the leader is retiring.
fn successor(roster: &Roster, register: &LeadershipSpec) -> Option<String> {
    if let Some(upgrading) = upgrade::successor(roster, register) {
        return Some(upgrading.to_owned());
    }
    let order = roster.slot().and_then(|slot| slot.handover.as_ref()).filter(|order| order.term == register.term);
    let retiring = roster.named_leader().is_some_and(|leader| leader.member.spec.retiring);
    let fits = |name: &str| order.map_or(retiring, |order| order.member == name);
    // Once the leader has been asked, it stops, and no replica counts as keeping up with it any more.
    let asked = register.hand_over_to.as_deref().filter(|name| fits(name));
    asked.or_else(|| roster.successors().map(Seat::name).find(|name| fits(name))).map(str::to_owned)
}

/// Retiring members that no longer vote. Recording them in the register shuts out a later, stale decision to add them.
fn retired(roster: &Roster, register: &LeadershipSpec) -> Vec<String> {
    let recorded = |name: &str| register.retired.iter().any(|retired| retired == name);
    let retiring =
        roster.seats.iter().chain(&roster.asides).filter(|seat| seat.member.spec.retiring || recorded(seat.name()));
    let quorums = || register.fallback().map(|fallback| &fallback.quorum).into_iter().chain([&register.quorum]);
    retiring
        .map(Seat::name)
        .filter(|name| quorums().all(|quorum| !quorum.includes_member(name)))
        .map(str::to_owned)
        .collect()
}

fn verdict(roster: &Roster, register: &LeadershipSpec) -> Verdict {
    if let Some(outage) = roster.outage() {
        return founding::emptied(roster).unwrap_or(Verdict::Waiting(outage));
    }
    if register.next.is_some() {
        return Verdict::waiting("ChangingVoters", "waiting for the next voters to hold the leader's whole log");
    }
    let (leader, quorum) = (register.leading_member().unwrap_or_default(), &register.quorum);
    let message = format!("{leader} leads; a commit is on {} of {} voters", quorum.acks + 1, quorum.voters.len());
    Verdict::ready("Led", message)
}
