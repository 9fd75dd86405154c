//! Which members there are: founding, taking volumes back, scaling, and replacing the lost.

use std::cmp::Reverse;

use chrono::SubsecRound;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim};
use shoal_api::{
    ArchiveOrder, Formation, MAX_TOLERATIONS, MAX_VOTERS, Member, MemberSpec, Pods, Purpose, RestoreOrder, Time,
    Version, names,
};

use super::{Observed, restoring};
use crate::{
    builds,
    claims::{self, SELECTED_NODE},
    meta::{self, ESTABLISHED_ANNOTATION, Meta, from_kubernetes_time},
    roster::Seat,
    runtime::Actions,
};

/// What every member is told.
pub(super) fn plain(seen: &Observed) -> MemberSpec {
    let spec = &seen.roster.formation.spec;
    let archive = spec
        .archive
        .as_ref()
        .zip(spec.bucket.clone())
        .map(|(policy, bucket)| ArchiveOrder { bucket, delay: policy.delay });
    let versions: Vec<&str> =
        seen.fetched.iter().filter_map(|secret| secret.metadata.resource_version.as_deref()).collect();
    MemberSpec {
        archive,
        setup: spec.setup.clone(),
        hibernate: spec.hibernate,
        users: seen.users.iter().map(|user| user.id().to_owned()).collect(),
        secrets: Some(meta::digest(versions.join(" "))),
        ..MemberSpec::of(seen.roster.upgraded().map_or(spec.template.clone(), |build| build.on(&spec.template)))
    }
}

/// A member's volume may be tied to its node, so no change of the Plan may keep its pod from going back there.
fn keep_placement(seen: &Observed, name: &str, pods: &mut Pods) {
    let placed = seen.roster.any_seat(name).filter(|seat| seat.member.report().is_some());
    let Some(had) = placed.map(|seat| &seat.member.spec.template.pods) else { return };
    pods.node_selector = had.node_selector.clone();
    let added: Vec<_> = pods.tolerations.iter().filter(|one| !had.tolerations.contains(one)).cloned().collect();
    pods.tolerations = had.tolerations.iter().cloned().chain(added).take(MAX_TOLERATIONS).collect();
    if pods.image_pull_secrets.is_empty() {
        pods.image_pull_secrets.clone_from(&had.image_pull_secrets);
    }
}

pub(super) fn ensure(seen: &Observed, last_ordinal: u32, now: Time, actions: &mut Actions<Formation>) {
    let roster = &seen.roster;
    let formation = roster.formation;
    let member = |name: &str, founds: bool, retiring| {
        let discard = roster.slot().and_then(|slot| slot.discard.clone()).filter(|copy| copy.member() == name);
        // One that restores is no `founder`, which an agent from before backups would take as leave to start empty.
        let source = formation.spec.restore.as_ref().filter(|_| founds);
        let order = source.map(|source| RestoreOrder {
            id: formation.id().into(),
            purpose: Purpose::Found,
            goal: source.goal.clone(),
            earlier: None,
        });
        // Its agent may hear of this before it hears of the Leadership, and would then give its copy up.
        let first = roster.register().and_then(|register| roster.seat(register.lineage.as_ref()?.member()));
        let kept = first
            .filter(|seat| seat.name() == name && !seat.has_joined())
            .and_then(|seat| seat.member.spec.restore.clone());
        let (founder, restore) = (founds && order.is_none(), order.or(kept));
        let restart =
            roster.slot().filter(|slot| slot.restarting.as_deref() == Some(name)).and_then(|slot| slot.run.clone());
        let leads = roster.seat(name).is_some_and(|seat| roster.is_named_leader(&seat));
        let flush = roster.slot().and_then(|slot| slot.flush).filter(|_| leads);
        let mut spec = MemberSpec { founder, retiring, discard, restore, restart, flush, ..plain(seen) };
        let staging = roster.slot().and_then(|slot| slot.staging.as_ref());
        if let Some(staging) = staging.filter(|staging| !staging.held_back.iter().any(|held| held == name)) {
            spec.template = staging.build.on(&spec.template);
        }
        keep_placement(seen, name, &mut spec.template.pods);
        Member { metadata: meta::child(formation, name), spec, status: None }
    };
    let new_name = |count: u32| names::member(formation.name(), last_ordinal.saturating_add(count));

    // Every volume gets its member back before anything is counted: any of them may hold the only copy of a commit.
    let is_volume = |claim: &PersistentVolumeClaim| {
        names::ordinal(claim.name()).is_some_and(|ordinal| claim.name() == names::member(formation.name(), ordinal))
    };
    let volumes = seen.claims.iter().filter(|claim| !claim.is_deleting() && is_volume(claim));
    let unseated: Vec<_> = volumes.filter(|claim| roster.any_seat(claim.name()).is_none()).collect();
    if !unseated.is_empty() {
        for claim in unseated {
            let mut member = member(claim.name(), false, false);
            // One from before an upgrade stands aside, as its data must never lead again.
            let (spec, engine) = (&mut member.spec, formation.spec.template.engine);
            let is_earlier = |had: &Version| builds::compare_data(engine, had, &spec.template.version).is_lt();
            if let Some(earlier) = claims::version_of(claim).filter(is_earlier) {
                (spec.template.version, spec.hibernate) = (earlier, true);
            }
            actions.create(member);
            actions.event("VolumeTakenBack", format!("{} starts on its existing volume", claim.name()));
        }
        return;
    }
    if roster.seats.is_empty() {
        return actions.create(member(&new_name(1), may_found(seen), false));
    }

    if restoring::ensure(seen, &new_name(1), actions) {
        return;
    }

    let wanted = usize::from(formation.spec.members);
    let replaced =
        roster.slot().and_then(|slot| slot.replacing.as_deref()).filter(|_| roster.leader_report().is_some());
    let is_replaced = |seat: &Seat| replaced == Some(seat.name());
    let staying = roster.seats.iter().filter(|seat| !seat.member.spec.retiring);
    // A deleted volume is replaced here and not by an Operation, so that no other Operation can hold that up.
    let may_clone = roster.leader_report().is_some() && !formation.spec.hibernate && roster.fence().is_none();
    let (mut doomed, staying): (Vec<&Seat>, Vec<&Seat>) =
        staying.partition(|seat| may_clone && claims::is_doomed(seat, seen.world));
    let (lost, mut kept): (Vec<&Seat>, Vec<&Seat>) =
        staying.into_iter().partition(|seat| is_replaced(seat) || is_lost(seen, seat, now, actions));
    let room = MAX_VOTERS.saturating_sub(roster.seats.len());
    for count in 1..=wanted.saturating_sub(kept.len()).min(room) {
        let name = new_name(count as u32);
        if let Some(lost) = lost.get(count - 1) {
            actions.event(
                "Replacing",
                format!(
                    "{name} replaces {}{}",
                    lost.name(),
                    match is_replaced(lost) {
                        true => "",
                        false if lost.is_frozen() => ", whose disk is frozen",
                        false => ", whose node is dead",
                    }
                ),
            );
        } else if let Some(doomed) = doomed.get(count - 1 - lost.len()) {
            actions.event("Replacing", format!("{name} replaces {}, whose volume was deleted", doomed.name()));
        }
        actions.create(member(&name, false, false));
    }

    let mut retiring = Vec::new();
    if roster.leader_report().is_some() {
        while let Some(surplus) = least_missed(seen, &kept).filter(|_| kept.len() > wanted) {
            retiring.push(kept.remove(surplus).name());
        }
        // The new member comes before the old one goes.
        let up = kept.iter().filter(|seat| roster.is_up(seat)).count();
        if up >= wanted {
            retiring.extend(lost.iter().filter(|seat| !roster.is_named_leader(seat)).map(|seat| seat.name()));
        }
        // One goes for each new member, which makes room for the next. The leader is last, and hands over as it retires.
        doomed.sort_by_key(|seat| (roster.is_named_leader(seat), roster.is_up(seat)));
        let covered = if up == 0 { 0 } else { (up + doomed.len()).saturating_sub(wanted) };
        retiring.extend(doomed.iter().take(covered).map(|seat| seat.name()));
    }

    let founder = founder(seen, &kept);
    for seat in &roster.seats {
        let name = seat.name();
        if seat.member.spec.retiring
            && (holds_replaced_data(seen, seat, now, actions) || remove_if_retired(seen, seat, actions))
        {
            continue;
        }
        if retiring.contains(&name) {
            actions.event("Retiring", format!("{name} is no longer needed"));
        }
        let retiring = seat.member.spec.retiring || retiring.contains(&name);
        actions.ensure(Some(seat.member), member(name, founder == Some(name), retiring));
    }
}

/// Passes on the one order that a Database gives while it is being deleted.
pub(super) fn abandon_import(seen: &Observed, actions: &mut Actions<Formation>) {
    let Some(order) = seen.roster.formation.spec.setup.import.as_ref().filter(|order| order.abandon) else { return };
    for seat in &seen.roster.seats {
        let mut member = seat.member.clone();
        member.spec.setup.import = Some(order.clone());
        actions.ensure(Some(seat.member), member);
    }
}

/// Deletes a member that the register has let go. True if it is one.
pub(super) fn remove_if_retired(seen: &Observed, seat: &Seat, actions: &mut Actions<Formation>) -> bool {
    let is_retired = seat.member.spec.retiring
        && seen.roster.register().is_some_and(|register| register.retired.iter().any(|retired| retired == seat.name()));
    // The claim first: left behind alone, it would be taken back.
    match claim(seen, seat).filter(|claim| !claim.is_deleting()) {
        _ if !is_retired => {}
        Some(claim) => actions.delete(claim),
        None => actions.delete(seat.member),
    }
    is_retired
}

/// Whether its volume may have log from before a restore in place that has yet to reach the archive.
fn holds_replaced_data(seen: &Observed, seat: &Seat, now: Time, actions: &mut Actions<Formation>) -> bool {
    let replaced = seen.roster.register().and_then(|register| register.replaced.as_ref());
    let is_earlier = replaced
        .zip(seat.member.report())
        .is_some_and(|(replaced, report)| report.copy.is_some() && report.term < replaced.term);
    is_earlier && claim(seen, seat).is_some_and(|claim| !claim.is_deleting()) && !is_lost(seen, seat, now, actions)
}

fn claim<'a>(seen: &Observed<'a>, seat: &Seat) -> Option<&'a PersistentVolumeClaim> {
    seen.claims.iter().map(AsRef::as_ref).find(|claim| claim.name() == seat.name())
}

/// Whether nothing shows that this database, or one whose volumes it has, ever had a leader.
fn may_found(seen: &Observed) -> bool {
    let marked =
        seen.claims.iter().any(|claim| !claim.is_deleting() && claim.annotation(ESTABLISHED_ANNOTATION).is_some());
    !seen.roster.formation.spec.established && seen.roster.register().is_none() && !marked
}

/// The one member that may initialise. On volumes that were taken back, every agent must first have looked.
fn founder<'a>(seen: &Observed<'a>, kept: &[&Seat<'a>]) -> Option<&'a str> {
    let seats = &seen.roster.seats;
    if !may_found(seen) {
        return None;
    }
    let unused = || seats.iter().all(|seat| seat.report().is_some_and(|report| report.remembered.is_none()));
    match seats.iter().find(|seat| seat.founds()) {
        Some(chosen) if kept.iter().any(|seat| seat.name() == chosen.name()) => Some(chosen),
        Some(lost) => Some(kept.first().copied().unwrap_or(lost)),
        None => seats.iter().min_by_key(|seat| seat.copy().is_none()).filter(|_| unused()),
    }
    .map(Seat::name)
}

/// Whether a replica's volume is gone for good, or its node has been dead or its disk frozen past the Plan's limit. Without a leader
/// there is nothing to clone, and the member may be the last hope, unless the database has yet to be founded.
fn is_lost(seen: &Observed, seat: &Seat, now: Time, actions: &mut Actions<Formation>) -> bool {
    let roster = &seen.roster;
    let replaceable = roster.leader_report().is_some() || may_found(seen);
    if !replaceable || roster.is_named_leader(seat) || roster.is_up(seat) {
        return false;
    }
    // A recovery gives up, at once, the members that took no part in it.
    let election = roster.register().and_then(|register| register.election.as_ref());
    if roster.slot().is_some_and(shoal_api::Slot::is_recovering)
        && roster.current_report(seat).is_none()
        && election.is_some_and(|election| seat.member.created() < election.called_at.trunc_subsecs(0))
    {
        return true;
    }
    let claim = claim(seen, seat);
    if claim.and_then(|claim| claim.status.as_ref()?.phase.as_deref()) == Some("Lost") {
        return true;
    }
    if seat.is_frozen() {
        return actions.outlasts(seat.changed_at(), roster.formation.spec.replace_after, now);
    }
    // A pod that cannot be scheduled is tied to a node through its volume.
    let Some(node) = seat.node().or_else(|| claim?.annotation(SELECTED_NODE)) else { return false };
    let dead_since = match seen.world.global::<Node>(node) {
        None => {
            let changed = seat.pod_condition("Ready").and_then(|ready| ready.last_transition_time.as_ref());
            changed.map(from_kubernetes_time).or(seat.pod.map(Meta::created))
        }
        Some(node) => {
            let ready = node.status.as_ref().and_then(|status| status.conditions.as_ref()?.first());
            ready
                .filter(|ready| ready.status != "True")
                .and_then(|ready| ready.last_transition_time.as_ref())
                .map(from_kubernetes_time)
        }
    };
    dead_since.is_some_and(|since| actions.reached(since + roster.formation.spec.replace_after.0, now))
}

/// The replica to give up: one that is down, or else one that shares its node, or else the newest.
fn least_missed(seen: &Observed, seats: &[&Seat]) -> Option<usize> {
    let neighbours = |seat: &Seat| seats.iter().filter(|other| other.node() == seat.node()).count();
    let replicas = seats.iter().enumerate().filter(|(_, seat)| !seen.roster.is_named_leader(seat));
    let worth = |seat: &Seat| {
        (seen.roster.is_up(seat), seen.roster.votes(seat), Reverse((neighbours(seat), names::ordinal(seat.name()))))
    };
    replicas.min_by_key(|(_, seat)| worth(seat)).map(|(index, _)| index)
}
