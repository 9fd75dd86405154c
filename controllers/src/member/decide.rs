//! The member controller's decisions.

use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use shoal_api::{Activity, Member, Operation, Purpose, RESTART_PENDING, Span, StandbyState, Time, names};

use super::{
    Observed, claim, placeholder,
    pod::{self, Steer},
};
use crate::{
    builds, claims,
    meta::Meta,
    placement::{self, sharing},
    pods,
    roster::{Roster, Seat},
    runtime::{Actions, Note, Verdict},
};

/// How long a new pod waits for those that it follows to go.
const MAKING_WAY: Span = Span::seconds(10);

/// Makes the claim, and then the pod. A pod that serves is never replaced from here.
pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Member> {
    let mut actions = Actions::default();
    let member = seen.member;
    let Some((roster, seat)) = seen.roster.as_ref().and_then(|roster| Some((roster, roster.any_seat(member.name())?)))
    else {
        return actions.conclude(Verdict::waiting("Deleting", "its database is being deleted"));
    };

    let formation = &roster.formation.spec;
    let is_drill = seat.purpose() == Some(Purpose::Drill);
    // The volumes of a later version say nothing of the database until the upgrade can no longer be given up.
    let (own, settled) = (&member.spec.template, &formation.template.version);
    let established = formation.established && builds::compare_majors(own.engine, &own.version, settled).is_le();
    let steer = steer(seen, roster, &seat);
    let steer = steer.as_ref();
    let is_node_held = placeholder::ensure(seen, roster, &seat, &mut actions);
    let keeps_volume = keeps_deleted_volume(seen, roster, &seat);
    let is_outdated = |pod: &Pod| {
        pod.annotation(pod::STEERED) != steer.and_then(Steer::mark).as_deref()
            || !pods::is_current(pod, &member.spec.template)
    };
    match (seen.claim, seat.pod) {
        (None, _) if member.spec.retiring => {}
        (None, _) if is_drill => actions.create(claim::scratch(member)),
        (None, _) => actions.create(claim::claim(member, established, formation.origin.as_deref())),
        (_, None) if member.spec.hibernate => {}
        (_, Some(pod)) if keeps_volume && has_ended(pod) => {
            let message = "its PVC or PersistentVolume was deleted and its pod has ended, so the data cannot be copied. The \
                pod is kept, since the volume goes with it. To keep the data, set the PersistentVolume's reclaim policy \
                to Retain before you delete the pod, and bind a new PVC of the same name and labels to it";
            return actions.conclude(Verdict::stalled("VolumeStranded", message));
        }
        // A pod whose agent has never said anything has nothing to put in order, nor has one that an upgrade has fenced.
        (_, Some(pod))
            if member.spec.hibernate
                && is_node_held
                && !keeps_volume
                && (seat.setup_report().is_none()
                    || roster.seat(seat.name()).is_none()
                    || seat.report().is_some_and(|report| report.activity == Activity::Asleep)) =>
        {
            actions.delete(pod)
        }
        // The pods that an upgrade leaves behind would take up room, and skew the spread of the new ones.
        (Some(_), None)
            if roster.asides.iter().any(|old| old.pod.is_some() && roster.compare_major(old).is_lt())
                && !actions.outlasts(member.created(), MAKING_WAY, now) => {}
        (Some(claim), None) if !claim.is_deleting() => {
            let spread_over = if claims::is_bound(claim) { 0 } else { formation.members };
            actions.create(pod::pod(member, role(roster, &seat), spread_over, steer));
        }
        (Some(_), None) => {}
        (Some(_), Some(pod)) if has_ended(pod) => actions.delete(pod),
        // What no node has room for is corrected without an Operation, as there is nothing to disturb.
        (Some(_), Some(pod)) if seat.node().is_none() && is_outdated(pod) => actions.delete(pod),
        // So is a replica that is down on a build that has been taken back, whatever Operation waits for it.
        (Some(_), Some(pod))
            if !pods::has_images(pod, &member.spec.template)
                && !seat.has_ready_pod()
                && !keeps_volume
                && !roster.is_named_leader(&seat) =>
        {
            actions.delete(pod)
        }
        (Some(_), Some(pod)) => {
            // Labels follow a change of leader once it is done, and so stay out of its way.
            let role = role(roster, &seat);
            let labelled = pod.label(names::ROLE_LABEL);
            if labelled != Some(role) && (labelled.is_none() || roster.serving_leader().is_some()) {
                actions.apply(pod, json!({"metadata": {"labels": {names::ROLE_LABEL: role}}}));
            }
        }
    }
    if let Some(found) = seen.claim.filter(|_| !is_drill) {
        claim::keep_up(found, member, established, seen.can_grow, &mut actions);
    }

    let outdated = seat.pod.is_some_and(|pod| !pods::is_current(pod, &member.spec.template));
    let reason = if outdated { "ResourcesChanged" } else { "UpToDate" };
    actions.conditions.push((RESTART_PENDING, outdated, Note::new(reason, "")));
    actions.conclude(verdict(seen, roster, &seat))
}

/// Whether a member's pod must stay because its deleted volume would go with it, and no other member is known to have
/// the data.
fn keeps_deleted_volume(seen: &Observed, roster: &Roster, seat: &Seat) -> bool {
    if seat.member.spec.retiring || !claims::is_doomed(seat, seen.world) {
        return false;
    }
    // The volumes from before an upgrade are its way back.
    let may_fall_back = roster.register().is_some_and(|register| register.fallback().is_some());
    may_fall_back || roster.serving_leader().is_none_or(|leader| claims::is_doomed(&leader, seen.world))
}

/// Only a drain keeps a pod from its volume's node. It returns there after a restart that an Operation asks for, and while
/// a Migration has yet to move it.
fn steer<'a>(seen: &Observed, roster: &Roster<'a>, seat: &Seat) -> Option<Steer<'a>> {
    let (slot, is_new) = (roster.slot(), seen.claim.is_some_and(|claim| !claims::is_bound(claim)));
    let is_restarted = slot.is_some_and(|slot| slot.restarting.as_deref() == Some(seat.name()));
    let replaced = slot.and_then(|slot| slot.replacing.as_deref()).filter(|_| is_new);
    if let Some(node) = slot.and_then(|slot| slot.leaving.as_deref()).filter(|_| is_restarted || replaced.is_some()) {
        let holder = slot.and_then(|slot| seen.world.named::<Operation>(seat.member, &slot.name));
        let is_separation = holder.is_some_and(|operation| sharing::is_separation(operation, roster));
        let mut nodes = if is_separation { sharing::no_better_than(node, roster) } else { Vec::new() };
        nodes.retain(|other| *other != node);
        return Some(Steer::Away([node].into_iter().chain(nodes).collect()));
    }
    if let Some(node) = replaced.and_then(|name| roster.seat(name)?.node()) {
        return Some(Steer::Near(node));
    }
    if is_new && !claims::doomed(roster, seen.world).is_empty() {
        let lasting = roster.seats.iter().filter(|other| !claims::is_doomed(other, seen.world));
        let nodes: Vec<&str> = lasting.filter_map(Seat::node).collect();
        if !nodes.is_empty() {
            return Some(Steer::Apart(nodes));
        }
    }
    let home = seen.home.filter(|node| placement::is_cordoned(node))?;
    (is_restarted || home.annotation(names::CORDONED_ANNOTATION).is_some()).then_some(Steer::Back)
}

fn role(roster: &Roster, seat: &Seat) -> &'static str {
    match roster.seat(seat.name()) {
        None => "scratch",
        Some(_) if roster.is_named_leader(seat) => "leader",
        Some(_) => "replica",
    }
}

pub(super) fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Failed" | "Succeeded"))
}

fn verdict<'a>(seen: &Observed, roster: &Roster<'a>, seat: &Seat<'a>) -> Verdict {
    if seat.member.spec.retiring {
        return Verdict::waiting("Retiring", "it leaves the voters, and then goes with its volume");
    }
    if seat.member.spec.hibernate && seat.pod.is_none() {
        return Verdict::ready("Hibernated", "it has its volume and no database pod");
    }
    if roster.is_up(seat) {
        return match roster.is_named_leader(seat) {
            true => Verdict::ready("Leading", "it takes writes"),
            false => Verdict::ready("Following", "it keeps up with the leader"),
        };
    }
    let Some(pod) = seat.pod else {
        let going = seen.claim.is_some_and(Meta::is_deleting);
        return Verdict::waiting(
            "NoPod",
            if going { "waiting for its old claim to be deleted" } else { "making its pod" },
        );
    };
    let place = seat.node().map(|node| format!(" on node {node}")).unwrap_or_default();
    if pod.is_deleting() {
        return Verdict::waiting("Terminating", format!("its pod is terminating{place}"));
    }
    if let Some(obstacle) = obstacle(seat, pod) {
        return Verdict::Waiting(obstacle);
    }
    if let Some(report) = seat.restore_report().filter(|_| !seat.has_joined()) {
        return match &report.failure {
            Some(why) => Verdict::stalled("RestoreFailed", format!("{why}. Deleting its pod tries again")),
            None => Verdict::waiting("Restoring", report.summary()),
        };
    }
    let Some(report) = seat.report() else { return Verdict::waiting("Starting", "its pod is starting") };
    let activity = format!("{:?}", report.activity);
    let (unheard, silent) =
        (format!("the leader does not hear from it{place}"), format!("no word comes from it{place}"));
    let unready = format!("its pod is not ready{place}");
    let (reason, doing) = match (report.activity, roster.standby(seat)) {
        (Activity::Blocked, _) => return Verdict::stalled("Blocked", report.problem.clone().unwrap_or_default()),
        (Activity::Following, Some(StandbyState::Lagging)) => ("Lagging", "it is behind the leader"),
        (Activity::Following, Some(StandbyState::Gone)) => ("Gone", &*unheard),
        (Activity::Following, _) if report.complaint.is_some() => ("LeaderSilent", "it does not hear from the leader"),
        (Activity::Following | Activity::Leading, _)
            if roster.register().is_some_and(|register| register.term > report.term) =>
        {
            ("Silent", &*silent)
        }
        (Activity::Following | Activity::Leading, _) if !seat.has_ready_pod() => ("NotReady", &*unready),
        (Activity::Following | Activity::Leading, _) => ("NotServing", "it is not yet known to serve"),
        (Activity::Waiting, _) => (&*activity, "waiting for a leader"),
        (Activity::Initialising, _) if seat.purpose() == Some(Purpose::Upgrade) => ("Restoring", "cloning the leader"),
        (Activity::Initialising, _) if seat.purpose().is_some() => ("Restoring", "reading the archive"),
        (Activity::Initialising, _) => (&*activity, "initialising the database"),
        (Activity::Cloning, _) => (&*activity, "cloning the leader"),
        (Activity::Rewinding, _) => (&*activity, "rewinding to where the leader's log branched off"),
        (Activity::Starting, _) => (&*activity, "starting the engine"),
        (Activity::Voting, _) => (&*activity, "waiting for the election"),
        (Activity::Promoting, _) => (&*activity, "taking over as leader"),
        (Activity::Stopping | Activity::Asleep, _) => (&*activity, "stopping the engine"),
    };
    Verdict::waiting(reason, report.problem.as_ref().map_or(doing.to_owned(), |problem| format!("{doing}: {problem}")))
}

/// What keeps a pod from running, in Kubernetes' own words.
fn obstacle(seat: &Seat, pod: &Pod) -> Option<Note> {
    if let Some(unscheduled) = seat.pod_condition("PodScheduled").filter(|scheduled| scheduled.status == "False") {
        let why = unscheduled.message.as_deref().unwrap_or_default();
        return Some(Note::new("Unschedulable", format!("its pod cannot be scheduled: {why}")));
    }
    let status = pod.status.as_ref()?;
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    containers.filter_map(|container| container.state.as_ref()?.waiting.as_ref()).find_map(|waiting| {
        let why = format!("{}: {}", waiting.reason.as_ref()?, waiting.message.as_ref()?);
        Some(Note::new("PodWaiting", format!("its pod cannot start: {why}")))
    })
}
