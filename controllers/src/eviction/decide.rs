//! The eviction controller's decisions.

use k8s_openapi::{
    api::{
        core::v1::Node,
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
        util::intstr::IntOrString,
    },
};
use shoal_api::{DrainPolicy, Formation, Migration, Move, Operation, OperationSpec, Span, Switchover, Time, names};

use crate::{
    claims,
    meta::{self, Meta},
    operations::{self, Record},
    placement::{self, sharing},
    roster::{Roster, Seat},
    runtime::{Actions, Verdict, World},
};

/// How soon an Operation that failed is followed by another.
const RETRY: Span = Span::seconds(30);
/// The same for one that separates members. It holds the database for minutes while it finds out that there is no room.
const SEPARATION_RETRY: Span = Span::seconds(900);

/// A member on a node that is being emptied.
struct Threatened<'a> {
    seat: &'a Seat<'a>,
    node: &'a str,
    /// The node will not be back.
    is_doomed: bool,
}

pub(super) fn decide(roster: &Roster, world: &World, now: Time) -> Actions<Formation> {
    let (mut actions, formation) = (Actions::default(), roster.formation);
    let threatened: Vec<Threatened> = roster.seats.iter().filter_map(|seat| threat(seat, world)).collect();
    let may_stop = formation.spec.on_drain == Some(DrainPolicy::Stop)
        && !threatened.is_empty()
        && threatened.iter().all(|one| !one.is_doomed);
    let is_upgrading = roster.slot().is_some_and(|slot| slot.upgrade.is_some());
    let deleted = claims::describe_doomed(roster, world);
    let may_evict = (roster.can_spare_one() || may_stop) && !is_upgrading && deleted.is_none();
    // An eviction gives a leader only its pod's grace period, and a drain evicts right after it cordons. So the budget of
    // a leader that needs longer opens only once a node is cordoned and the leader is elsewhere.
    let is_slow = roster.setup_report().and_then(|report| report.engine.as_ref()).is_some_and(|one| one.slow_handover);
    let is_leader_clear = !threatened.is_empty() && threatened.iter().all(|one| !roster.is_named_leader(one.seat));
    let may_evict = may_evict && (may_stop || !is_slow || is_leader_clear);
    actions.ensure(world.child(formation, formation.name()), budget(roster, may_evict));

    let is_own =
        |one: &Operation| one.is_child_of(formation) && (one.spec.relocate.is_some() || one.spec.switchover.is_some());
    let record = Record::of(formation, world, is_own);
    if let Some(deleted) = deleted {
        return actions.conclude(Verdict::Waiting(deleted));
    }
    if let Some(open) = record.open {
        let from = open.spec.relocate.as_ref().and_then(|job| world.global::<Node>(job.from.as_ref()?));
        let makes_way = sharing::is_separation(open, roster) && !threatened.is_empty();
        if makes_way || from.is_some_and(|node| !placement::is_closed(node)) {
            actions.delete(open);
        }
        return actions.conclude(Verdict::waiting("Moving", operations::describe(open)));
    }
    if let Some(doomed) = threatened.iter().find(|one| one.is_doomed && formation.spec.hibernate) {
        let message = format!(
            "the volume of {} is on node {}, which is to be removed; wake the database to move it",
            doomed.seat.name(),
            doomed.node
        );
        return actions.conclude(Verdict::stalled("VolumeAtRisk", message));
    }
    let Some(first) = threatened.first().filter(|_| !formation.spec.hibernate) else {
        let verdict = separate(roster, &record, world, now, &mut actions);
        return actions.conclude(verdict);
    };
    if let Some((failed, _)) = record.setback().filter(|(_, at)| !actions.outlasts(*at, RETRY, now)) {
        return actions.conclude(Verdict::waiting("Retrying", operations::describe(failed)));
    }
    let job = job(roster, &threatened, may_evict, world, now, &mut actions);
    if let Some(job) = job.filter(|_| roster.serving_leader().is_some() && record.other.is_none()) {
        actions.create(record.next(formation, "evict", job));
    }
    actions.conclude(Verdict::waiting(
        "Draining",
        format!("{} is on node {}, which takes no pods", first.seat.name(), first.node),
    ))
}

/// Moves one of the members that share a node, once nothing else is going on. No client notices, so it needs no window.
fn separate(roster: &Roster, record: &Record, world: &World, now: Time, actions: &mut Actions<Formation>) -> Verdict {
    let Some(shared) = sharing::describe(roster) else { return Verdict::ready("Placed", "") };
    let setback = record.setback().filter(|(failed, _)| sharing::is_separation(failed, roster));
    if let Some((failed, _)) = setback.filter(|(_, at)| !actions.outlasts(*at, SEPARATION_RETRY, now)) {
        return Verdict::waiting(&shared.reason, format!("{}. {}", shared.message, operations::describe(failed)));
    }
    let spec = &roster.formation.spec;
    let is_calm = record.other.is_none()
        && !spec.hibernate
        && roster.seats.len() == usize::from(spec.members)
        && roster.seats.iter().all(|seat| roster.is_up(seat) && !placement::is_on_closed_node(seat, world));
    if let Some(seat) = sharing::to_separate(roster, world).filter(|_| is_calm) {
        let relocate = Some(Move { member: seat.name().into(), from: None });
        actions.create(record.next(roster.formation, "separate", OperationSpec { relocate, ..Default::default() }));
    }
    Verdict::Waiting(shared)
}

/// A Migration moves members at its own pace off the nodes that it has cordoned.
fn threat<'a>(seat: &'a Seat<'a>, world: &'a World) -> Option<Threatened<'a>> {
    let node = world.global::<Node>(placement::node_of(seat, world)?).filter(|_| !seat.member.spec.retiring)?;
    let is_at_work = |migration: &Migration| {
        migration.status.as_ref().is_none_or(|status| status.finished_at.is_none())
            && placement::is_emptied_by(node, migration)
    };
    let is_migrating =
        || node.annotation(names::CORDONED_ANNOTATION).is_some() && world.all::<Migration>().any(|one| is_at_work(one));
    let is_doomed = placement::is_doomed(node);
    (is_doomed || (placement::is_cordoned(node) && !is_migrating())).then(|| Threatened {
        seat,
        node: node.name(),
        is_doomed,
    })
}

/// One member may stay, to be evicted and to wait for its node. All others have to move.
fn job(
    roster: &Roster,
    threatened: &[Threatened],
    may_evict: bool,
    world: &World,
    now: Time,
    actions: &mut Actions<Formation>,
) -> Option<OperationSpec> {
    let is_safe = |seat: &&Seat| roster.is_up(seat) && !placement::is_on_closed_node(seat, world);
    let leads = threatened.iter().any(|one| roster.is_named_leader(one.seat));
    if leads && placement::successor(roster, world).filter(is_safe).is_some() {
        return Some(OperationSpec { switchover: Some(Switchover::default()), ..Default::default() });
    }
    let is_evicted = |one: &Threatened| one.seat.node().is_none() || one.seat.is_leaving();
    let staying = threatened.iter().filter(|one| may_evict && !one.is_doomed).max_by_key(|one| is_evicted(one));
    let has_waited = |one: &&Threatened| {
        is_evicted(one) && actions.outlasts(one.seat.changed_at(), roster.formation.spec.replace_after, now)
    };
    let others = threatened.iter().filter(|one| staying.is_none_or(|staying| staying.seat.name() != one.seat.name()));
    // A new member joins only a database whose others are up, so one that is down goes first.
    let next = match others.min_by_key(|one| (roster.is_up(one.seat), roster.is_named_leader(one.seat))) {
        Some(other) => staying.filter(|one| is_evicted(one)).unwrap_or(other),
        None => staying.filter(has_waited)?,
    };
    let relocate = Some(Move { member: next.seat.name().into(), from: Some(next.node.into()) });
    Some(OperationSpec { relocate, ..Default::default() })
}

/// It counts a member from when it is made, so that the pod of one that cannot take over yet lets no other go.
fn budget(roster: &Roster, may_evict: bool) -> PodDisruptionBudget {
    let (formation, staying) = (roster.formation, roster.seats.iter().filter(|seat| !seat.member.spec.retiring));
    let members = i32::try_from(staying.count()).unwrap_or(i32::MAX).max(formation.spec.members.into());
    let (key, values) = (names::ROLE_LABEL.into(), Some(vec!["leader".into(), "replica".into()]));
    let selector = LabelSelector {
        match_labels: Some([(names::DATABASE_LABEL.into(), formation.name().into())].into()),
        match_expressions: Some(vec![LabelSelectorRequirement { key, operator: "In".into(), values }]),
    };
    let spec = PodDisruptionBudgetSpec {
        min_available: Some(IntOrString::Int(if formation.spec.hibernate {
            0
        } else {
            members - i32::from(may_evict)
        })),
        max_unavailable: None,
        selector: Some(selector),
        // A broken member holds no drain up, unless it may have the only copy and its node might be removed.
        unhealthy_pod_eviction_policy: Some(if may_evict { "AlwaysAllow" } else { "IfHealthyBudget" }.into()),
    };
    PodDisruptionBudget { metadata: meta::child(formation, formation.name()), spec: Some(spec), status: None }
}
