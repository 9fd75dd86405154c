//! Members that share a node, and so fail together: which of them vote, and how they are separated.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use shoal_api::{Cause, Operation, StandbyState, names};

use crate::{
    meta::Meta,
    roster::{Roster, Seat},
    runtime::{Note, World},
    upkeep,
};

/// The reason of a Database, and of its Formation's `Placed`, while members share a node.
pub(crate) const SHARED_NODE: &str = Cause::SharedNode.reason();

fn by_node<'a>(seats: impl Iterator<Item = Seat<'a>>) -> BTreeMap<&'a str, Vec<Seat<'a>>> {
    let mut nodes = BTreeMap::<_, Vec<_>>::new();
    for (node, seat) in seats.filter_map(|seat| seat.node().zip(Some(seat))) {
        nodes.entry(node).or_default().push(seat);
    }
    nodes
}

/// The most votes that one node may have, given how many members each node has that could vote. Every commit is then on
/// two nodes, and with three nodes or more, commits go on without any one of them. `acks` says how many replicas confirm
/// a commit among so many voters.
fn votes_per_node(members: &[usize], acks: impl Fn(usize) -> usize) -> usize {
    let fullest = members.iter().copied().max().unwrap_or(0);
    if members.len() < 2 {
        return fullest;
    }
    let voters = |limit: usize| members.iter().map(|&count| count.min(limit)).sum();
    let is_safe = |&limit: &usize| {
        let (voters, acks) = (voters(limit), acks(voters(limit)));
        limit <= acks && (members.len() == 2 || voters - limit > acks)
    };
    (2..=fullest).rev().find(is_safe).unwrap_or(1)
}

impl<'a> Roster<'a> {
    /// Whether a replica is to follow without a vote, because a commit could otherwise be on its node alone, or
    /// depend on that node. If all members are on one node, all vote.
    pub fn is_denied_vote(&self, seat: &Seat<'a>) -> bool {
        let Some((node, register)) = seat.node().zip(self.register()) else { return false };
        if self.is_named_leader(seat) || self.seats.iter().filter(|other| other.node() == Some(node)).count() < 2 {
            return false;
        }
        // While `WAIT` counts a replica, the replica must vote, or an election could overlook a write that it has confirmed.
        let counts_all = |one: &Seat| upkeep::engine(one).is_some_and(|engine| !engine.hides_non_voters);
        if self.traits().is_asynchronous && self.seats.iter().any(counts_all) {
            return false;
        }
        let is_voter = |one: &Seat| register.quorum.includes_member(one.name());
        let could_vote = |one: &Seat<'a>| {
            self.is_named_leader(one) || (!one.member.spec.retiring && (is_voter(one) || self.keeps_up(one)))
        };
        let mut nodes = by_node(self.seats.iter().copied().filter(could_vote));
        // A voter that is between two pods may be on another node, and a replica that is down there will be back. That is
        // enough to withhold a vote, but not to take one.
        let is_absent = |one: &&Seat<'a>| match one.node() {
            None => is_voter(one),
            Some(other) => {
                !nodes.contains_key(other) && one.member.report().is_some_and(|report| report.copy.is_some())
            }
        };
        let absent = self.seats.iter().filter(|one| !is_voter(seat) && !one.member.spec.retiring).filter(is_absent);
        let counts: Vec<usize> = nodes.values().map(Vec::len).chain(absent.map(|_| 1)).collect();
        let wanted = usize::from(self.formation.spec.members);
        // The clients of an asynchronous engine ask for one replica's confirmation, however many there are.
        let limit =
            votes_per_node(&counts, |voters| if self.traits().is_asynchronous { 1 } else { voters.min(wanted) / 2 });

        let mut rivals = nodes.remove(node).unwrap_or_default();
        rivals.sort_by_key(|one| {
            let is_gone = self.standby(one) == Some(StandbyState::Gone);
            (!self.is_named_leader(one), is_gone, !is_voter(one), names::ordinal(one.name()))
        });
        rivals.iter().skip(limit).any(|one| one.name() == seat.name())
    }
}

/// The members on each node. It is empty while one is being replaced, since old and new may share a node for that long.
fn settled<'a>(roster: &Roster<'a>) -> BTreeMap<&'a str, Vec<Seat<'a>>> {
    let staying = || roster.seats.iter().copied().filter(|seat| !seat.member.spec.retiring);
    let is_separating = roster.slot().is_some_and(|slot| slot.leaving.is_some());
    let is_settled = is_separating || staying().count() <= roster.formation.spec.members.into();
    by_node(staying().filter(|_| is_settled))
}

/// What to say while members share a node.
pub(crate) fn describe(roster: &Roster) -> Option<Note> {
    let shared = settled(roster).into_iter().filter(|(_, seats)| seats.len() > 1).map(|(node, seats)| {
        format!("{} share node {node}", seats.iter().map(Seat::name).collect::<Vec<_>>().join(", "))
    });
    let shared: Vec<String> = shared.collect();
    let way_out = "They would fail together, so Shoal separates them as soon as another node has room";
    (!shared.is_empty()).then(|| Note::new(SHARED_NODE, format!("{}. {way_out}", shared.join("; "))))
}

/// The nodes that already have so many members that moving one there from `node` would gain nothing. That one is among them.
pub(crate) fn no_better_than<'a>(node: &str, roster: &Roster<'a>) -> Vec<&'a str> {
    let nodes = by_node(roster.seats.iter().copied().filter(|seat| !seat.member.spec.retiring));
    let crowd = nodes.get(node).map_or(0, Vec::len);
    nodes.into_iter().filter(|(_, seats)| seats.len() + 1 >= crowd).map(|(name, _)| name).collect()
}

/// The replica to move off the most crowded node, if an open node has fewer members.
pub(crate) fn to_separate<'a>(roster: &Roster<'a>, world: &World) -> Option<Seat<'a>> {
    let (node, seats) = settled(roster).into_iter().max_by_key(|(_, seats)| seats.len())?;
    let replicas = seats.iter().copied().filter(|seat| seats.len() > 1 && !roster.is_named_leader(seat));
    let seat = replicas.max_by_key(|seat| (!roster.votes(seat), names::ordinal(seat.name())))?;
    let (taken, pods) = (no_better_than(node, roster), &roster.formation.spec.template.pods);
    let is_better = |node: &Node| !taken.contains(&node.name()) && super::is_alive(node) && super::takes(node, pods);
    world.all::<Node>().any(|node| is_better(node)).then_some(seat)
}

/// Whether this is a `move` that Shoal has asked for to separate two members. Those for a drain name their node.
pub(crate) fn is_separation(operation: &Operation, roster: &Roster) -> bool {
    operation.is_child_of(roster.formation) && operation.spec.relocate.as_ref().is_some_and(|job| job.from.is_none())
}
