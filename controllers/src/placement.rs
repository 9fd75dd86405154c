//! Where members are, which nodes they are to leave, and whether their volumes can go along.

pub(crate) mod sharing;

use k8s_openapi::api::core::v1::{
    Node, NodeSelectorRequirement, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, Taint,
};
use shoal_api::{Conditioned, Migration, Pods, READY};

use crate::{
    claims::SELECTED_NODE,
    meta::Meta,
    roster::{Roster, Seat},
    runtime::{Watches, World},
};

/// What Karpenter, its releases before 1.0 and the cluster autoscaler put on a node that they are about to remove.
const REMOVAL_TAINTS: [&str; 3] =
    ["karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"];

/// Adds the kinds that this is gathered from.
pub(crate) fn watches(watches: Watches) -> Watches {
    watches.and::<Node>().and::<PersistentVolume>().and::<PersistentVolumeClaim>()
}

fn taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.spec.iter().flat_map(|spec| &spec.taints).flatten()
}

pub(crate) fn is_alive(node: &Node) -> bool {
    node.status.iter().flat_map(|status| &status.conditions).flatten().all(|ready| ready.status == "True")
}

pub(crate) fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

/// Whether it is about to be removed, with its disks.
pub(crate) fn is_doomed(node: &Node) -> bool {
    taints(node).any(|taint| REMOVAL_TAINTS.contains(&taint.key.as_str()))
}

/// Whether it takes no new pods, for either reason.
pub(crate) fn is_closed(node: &Node) -> bool {
    is_cordoned(node) || is_doomed(node)
}

/// Whether a Migration, unless it is a dry run, is about this node.
pub(crate) fn is_emptied_by(node: &Node, migration: &Migration) -> bool {
    !migration.spec.dry_run && migration.spec.node_selector.picks(node)
}

pub(crate) fn is_on_closed_node(seat: &Seat, world: &World) -> bool {
    seat.node().and_then(|name| world.global(name)).is_some_and(is_closed)
}

/// Whether a node is open to such pods. Only the scheduler knows whether it has room.
pub(crate) fn takes(node: &Node, pods: &Pods) -> bool {
    let is_tolerated = |taint: &Taint| {
        taint.effect == "PreferNoSchedule"
            || pods.tolerations.iter().any(|one| one.key.as_ref().is_none_or(|key| *key == taint.key))
    };
    let is_selected = pods.node_selector.0.iter().all(|(key, value)| node.label(key) == Some(value));
    !is_closed(node) && is_selected && taints(node).all(is_tolerated)
}

fn claim<'a>(seat: &Seat, world: &'a World) -> Option<&'a PersistentVolumeClaim> {
    world.named(seat.member, seat.name())
}

fn volume<'a>(seat: &Seat, world: &'a World) -> Option<&'a PersistentVolumeSpec> {
    let name = claim(seat, world)?.spec.as_ref()?.volume_name.as_ref()?;
    world.named::<PersistentVolume>(seat.member, name)?.spec.as_ref()
}

/// The nodes that can mount a volume. A host's folder is on one node, whatever its affinity says.
fn within_reach<'a>(volume: &'a PersistentVolumeSpec, world: &'a World) -> impl Iterator<Item = &'a Node> {
    let holds = |demand: &NodeSelectorRequirement, value: Option<&str>| {
        let is_listed = demand.values.iter().flatten().any(|listed| Some(listed.as_str()) == value);
        match demand.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    };
    let required = volume.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
    world.all::<Node>().map(AsRef::as_ref).filter(move |node: &&Node| match required {
        None => volume.host_path.is_none(),
        Some(required) => required.node_selector_terms.iter().any(|term| {
            term.match_expressions.iter().flatten().all(|demand| holds(demand, node.label(&demand.key)))
                && term.match_fields.iter().flatten().all(|demand| holds(demand, Some(node.name())))
        }),
    })
}

/// The node that a member runs on or, if it does not run, that its volume ties it to.
pub(crate) fn node_of<'a>(seat: &Seat<'a>, world: &'a World) -> Option<&'a str> {
    seat.node().or_else(|| {
        let reach: Vec<&Node> =
            volume(seat, world).into_iter().flat_map(|one| within_reach(one, world)).take(2).collect();
        match reach[..] {
            [] => claim(seat, world)?.annotation(SELECTED_NODE),
            [only] => Some(only.name()),
            _ => None,
        }
    })
}

/// The node whose own disk has a member's volume. A network disk is tied to a zone at most, and outlives any node.
pub(crate) fn node_of_local_volume<'a>(seat: &Seat<'a>, world: &'a World) -> Option<&'a Node> {
    let volume = volume(seat, world)?;
    let required = volume.node_affinity.iter().flat_map(|affinity| &affinity.required);
    let mut demands = required
        .flat_map(|required| &required.node_selector_terms)
        .flat_map(|term| term.match_expressions.iter().chain(&term.match_fields).flatten());
    let names_a_node = |demand: &NodeSelectorRequirement| {
        demand.operator == "In" && !demand.key.ends_with("zone") && !demand.key.ends_with("region")
    };
    let is_local =
        volume.host_path.is_some() || (demands.any(names_a_node) && within_reach(volume, world).count() == 1);
    world.global(node_of(seat, world).filter(|_| is_local)?)
}

/// Whether a member moves with its volume. It is down meanwhile, so its database must be able to spare it.
pub(crate) fn travels(seat: &Seat, roster: &Roster, world: &World) -> bool {
    let is_haven = |node: &Node| Some(node.name()) != seat.node() && takes(node, &seat.member.spec.template.pods);
    roster.can_spare_one()
        && volume(seat, world)
            .is_some_and(|volume| volume.host_path.is_none() && within_reach(volume, world).any(is_haven))
}

/// Why a member's pod finds no place, in Kubernetes' own words.
pub(crate) fn lack_of_room<'a>(seat: &Seat<'a>) -> Option<&'a str> {
    let ready = seat.member.condition(READY).filter(|_| seat.node().is_none())?;
    ["Unschedulable", "Refused"].contains(&ready.reason.as_str()).then_some(&ready.message)
}

/// The replica to hand over to: if there is a choice, one that is sound and not about to move itself.
pub(crate) fn successor<'a, 'r>(roster: &'r Roster<'a>, world: &World) -> Option<&'r Seat<'a>> {
    let leader = roster.named_leader().and_then(|leader| leader.node());
    roster.successors().min_by_key(|seat| {
        (seat.is_damaged(), is_on_closed_node(seat, world), !roster.is_up(seat), seat.node() == leader)
    })
}
