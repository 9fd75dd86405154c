//! What each kind of Operation does. A job writes its orders into the slot, and acts on one only when it has read it
//! back, so that every step rests on a compare-and-swap.

use std::collections::BTreeSet;

use shoal_api::{
    CopyId, Goal, Operation, OperationSpec, PodOrder, Recover, Report, Restart, Restoring, Slot, Switchover, Time,
    Update,
};

use super::{Observed, handover, relocate, restore, resync, staging, update, upgrade, upgrade_in_place};
use crate::{
    claims,
    meta::{self, Meta},
    placement,
    roster::{Roster, Seat},
    runtime::{Actions, Verdict},
};

/// Each step gives a verdict if it is not done.
pub(super) type Step<T = ()> = Result<T, Verdict>;

pub(super) struct Progress {
    pub(super) verdict: Verdict,
    pub(super) done: usize,
    pub(super) steps: usize,
}

pub(super) fn advance(
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Progress {
    let verdict = match &seen.operation.spec {
        OperationSpec { restart: Some(job), .. } => return restart(job, seen, roster, slot, now, actions),
        OperationSpec { update: Some(Update { rollout: Some(name), .. }), .. } => {
            return staging::stage(name, seen, roster, slot, now, actions);
        }
        OperationSpec { upgrade: Some(_), .. } if roster.traits().upgrades_in_place => {
            return upgrade_in_place::upgrade(seen, roster, slot, now, actions);
        }
        OperationSpec { upgrade: Some(_), .. } => return upgrade::upgrade(seen, roster, slot, now, actions),
        OperationSpec { relocate: Some(job), .. } => {
            relocate::relocate(job, seen, roster, slot, now, actions).unwrap_or_else(|unfinished| unfinished)
        }
        OperationSpec { update: Some(job), .. } => return update::update(job, seen, roster, slot, now, actions),
        OperationSpec { switchover: Some(job), .. } => switchover(job, seen, roster, slot, now, actions),
        OperationSpec { resync: Some(job), .. } => {
            resync::resync(job, seen, roster, slot, now, actions).unwrap_or_else(|unfinished| unfinished)
        }
        OperationSpec { restore: Some(job), .. } => restore::restore(job, seen, roster, slot, now, actions),
        OperationSpec { recover: Some(job), .. } => recover(job, seen, roster, slot),
        _ => Verdict::stalled("UnknownJob", "it asks for nothing that this manager can do"),
    };
    Progress { done: matches!(verdict, Verdict::Ready(_)).into(), steps: 1, verdict }
}

pub(super) fn done(message: String) -> Verdict {
    Verdict::ready("Succeeded", message)
}

pub(super) fn running(message: String) -> Verdict {
    Verdict::waiting("Running", message)
}

pub(super) fn blocked(why: impl std::fmt::Display) -> Verdict {
    Verdict::waiting("Blocked", format!("waiting, as {why}"))
}

/// Waits while a member's volume would go with its pod. The formation controller is replacing that member meanwhile.
pub(super) fn check_volume(seat: &Seat, seen: &Observed) -> Step {
    match claims::is_doomed(seat, seen.world) {
        true => {
            Err(blocked(format!("the volume of {} was deleted, and a new member must take its place", seat.name())))
        }
        false => Ok(()),
    }
}

pub(super) fn unknown_member(field: &str, name: &str, roster: &Roster) -> Verdict {
    let members: Vec<&str> = roster.seats.iter().map(Seat::name).collect();
    Verdict::stalled("UnknownMember", format!("{field} {name} is no member; the members are {}", members.join(", ")))
}

fn switchover(
    job: &Switchover,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Verdict {
    let serving = roster.serving_leader().zip(roster.register());
    if slot.handover.take_if(|order| handover::has_lapsed(order, roster)).is_some() {
        slot.pause = None;
    }
    if let Some(order) = &slot.handover {
        let Some((leader, register)) = serving.filter(|(_, register)| register.term > order.term) else {
            return handover::under_way(order, roster);
        };
        let previous = register.election.as_ref().and_then(|election| election.previous.as_ref());
        let moved = job.to.is_none() && previous != register.leader.as_ref();
        return match moved || leader.name() == order.member {
            true => done(format!("{} leads", leader.name())),
            false => Verdict::stalled(
                "Overtaken",
                format!("{} was elected, as {} was not ready to lead", leader.name(), order.member),
            ),
        };
    }

    match job.to.as_deref() {
        Some(name) if roster.seat(name).is_none() => return unknown_member("switchover.to", name, roster),
        Some(name) if roster.seat(name).is_some_and(|seat| roster.is_denied_vote(&seat) && !roster.votes(&seat)) => {
            let message = format!("{name} has no vote, because it shares its node with a voter; choose another member");
            return Verdict::stalled("NoVote", message);
        }
        None if roster.formation.spec.members == 1 => {
            return Verdict::stalled(
                "NoReplica",
                "a database of one member has no one to hand over to; raise its members",
            );
        }
        _ => {}
    }
    let Some((leader, _)) = serving else { return blocked("no leader serves") };
    if job.to.as_deref() == Some(leader.name()) {
        return done(format!("{} already leads", leader.name()));
    }
    let successor = match &job.to {
        Some(name) => roster.successors().find(|seat| seat.name() == name),
        None => placement::successor(roster, seen.world),
    };
    let Some(successor) = successor else {
        return blocked(
            job.to.as_ref().map_or("no replica keeps up".to_owned(), |name| format!("{name} does not keep up")),
        );
    };
    handover::begin(successor, seen, roster, slot, now, actions)
}

fn restart(
    job: &Restart,
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Progress {
    if slot.pods.is_empty() {
        if let Some(name) = job.member.as_deref().filter(|name| roster.seat(name).is_none()) {
            return Progress { verdict: unknown_member("restart.member", name, roster), done: 0, steps: 1 };
        }
        let chosen = roster.seats.iter().filter(|seat| job.member.as_deref().is_none_or(|name| name == seat.name()));
        slot.pods = chosen
            .filter_map(|seat| Some(PodOrder { member: seat.name().into(), uid: seat.pod?.id().into() }))
            .collect();
        let verdict = if slot.pods.is_empty() { blocked("there is no pod") } else { running("starting".into()) };
        return Progress { verdict, done: 0, steps: slot.pods.len().max(1) };
    }

    let orders = slot.pods.clone();
    let is_old = |seat: &&Seat| seat.pod.is_some_and(|pod| orders.iter().any(|order| order.uid == pod.id()));
    let old: Vec<&Seat> = roster.seats.iter().filter(is_old).collect();
    let steps = slot.pods.len();
    let progress = |verdict, unfinished: usize| Progress { verdict, done: steps.saturating_sub(unfinished), steps };
    if let Err(handing_over) = handover::finish(roster, slot) {
        return progress(handing_over, old.len());
    }
    if let Some(seat) = slot.restarting.as_deref().and_then(|name| roster.seat(name)) {
        let restarting = running(format!("restarting {}", seat.trouble().unwrap_or(seat.name().into())));
        match seat.pod.filter(|_| is_old(&&seat)) {
            Some(pod) => {
                if let Err(blocked) = check_volume(&seat, seen) {
                    return progress(blocked, old.len());
                }
                actions.delete(pod);
                return progress(restarting, old.len());
            }
            // Where the whole database is down, no member is up until the others have been restarted too.
            None if !roster.is_up(&seat)
                && (old.is_empty() || seat.report().is_none() || roster.outage().is_none()) =>
            {
                return progress(restarting, old.len() + 1);
            }
            None => {}
        }
    }
    let Some(next) = old.iter().min_by_key(|seat| (roster.is_up(seat), roster.is_named_leader(seat))) else {
        return progress(done("every pod is new and up".into()), 0);
    };
    if let Err(blocked) = check_volume(next, seen).and_then(|()| roster.may_go_down(next).map_err(blocked)) {
        return progress(blocked, old.len());
    }
    // A leader hands over by itself as its pod ends. But a pooler would get no warning, and the pod's grace period may be
    // too short to keep the rows of unlogged tables.
    if roster.is_named_leader(next) && (handover::is_pooled(roster) || roster.is_up(next)) {
        let stopping = match placement::successor(roster, seen.world) {
            Some(successor) => Err(handover::begin(successor, seen, roster, slot, now, actions)),
            None => handover::pause(seen, roster, slot, now, actions),
        };
        if let Err(verdict) = stopping {
            return progress(verdict, old.len());
        }
    }
    slot.restarting = Some(next.name().into());
    progress(running(format!("restarting {}", next.name())), old.len())
}

fn recover(job: &Recover, seen: &Observed, roster: &Roster, slot: &mut Slot) -> Verdict {
    let register = roster.last_register();
    let (outage, leader) = (roster.outage(), roster.serving_leader().map(|seat| seat.name()));
    if let Some(term) = slot.recovery {
        return match (outage, leader) {
            (None, Some(leader)) if register.is_some_and(|register| register.term >= term) => {
                done(format!("{leader} leads"))
            }
            (outage, _) => {
                running(outage.map_or("electing".into(), |outage| format!("recovering: {}", outage.message)))
            }
        };
    }
    if slot.restore.as_ref().is_some_and(|order| order.takes_over.is_some()) {
        return restore::carry_on(roster, slot);
    }
    if outage.is_none() {
        return Verdict::stalled("NothingToRecover", "the database takes writes, so nothing was done");
    }

    // Only an agent that is alive complains, votes or offers its memory.
    let is_alive =
        |report: &Report| report.complaint.is_some() || report.position.is_some() || report.remembered.is_some();
    let survivors: Vec<&Seat> =
        roster.seats.iter().filter(|seat| seat.copy().is_some() && seat.report().is_some_and(is_alive)).collect();
    // A replica takes a failure timeout to miss its leader, and a restore meanwhile would delete the better copy.
    let quiet = roster.seats.iter().find(|seat| seat.copy().is_some() && seat.has_ready_pod());
    if let Some(seat) = quiet.filter(|_| survivors.is_empty() && !job.from_archive) {
        slot.restore = None;
        return blocked(format!("{} is up and holds the data, but does not ask for a leader", seat.name()));
    }
    // The database's own word is fresher than its Bucket's.
    let archived = seen.database.and_then(|database| database.status.as_ref()?.recoverable);
    match archived.filter(|_| job.from_archive || survivors.is_empty()) {
        Some(window) if job.accept_data_loss => {
            // Log that no base backup leads to, as after a gap, is out of reach.
            let is_covered = seen.bucket.and_then(|bucket| bucket.status.as_ref()?.covered.as_ref()).is_some();
            let goal = Goal { time: (!is_covered).then_some(window.until), point: None };
            slot.restore.get_or_insert(Restoring { goal, gives_up: true, takes_over: None });
            return restore::carry_on(roster, slot);
        }
        Some(window) => {
            let message = format!(
                "waiting for recover.acceptDataLoss: true. That restores the archive, which has every commit before {}. Later \
                 ones may be lost, and the volumes of absent members are deleted without waiting for them",
                meta::show(window.until)
            );
            slot.restore = None;
            return Verdict::waiting("NeedsConsent", message);
        }
        None if job.from_archive => return Verdict::stalled("NoArchive", "the database has no complete backup"),
        None => slot.restore = None,
    }
    let Some(register) = register.filter(|_| !survivors.is_empty()) else {
        return blocked("no surviving member asks for a leader");
    };
    if job.accept_data_loss {
        slot.recovery = Some(register.term.next());
        return running("electing the best survivor".into());
    }
    let is_absent = |voter: &&CopyId| !survivors.iter().any(|seat| seat.copy() == Some(voter));
    let absent: BTreeSet<&str> = register.quorum.voters.iter().filter(is_absent).map(CopyId::member).collect();
    let describe = |seat: &&Seat| match seat.report().and_then(|report| report.position) {
        Some(end) => format!("{} (its log ends at byte {} of term {})", seat.name(), end.offset, end.term),
        None => seat.name().to_owned(),
    };
    let loss = match Vec::from_iter(absent).join(", ") {
        absent if absent.is_empty() => "No voter is absent, so see each Member's status for why none leads".into(),
        absent => format!(
            "Every commit that reached only {absent} is then lost, and their volumes are deleted without waiting for them"
        ),
    };
    let message = format!(
        "waiting for recover.acceptDataLoss: true. That promotes the survivor with the longest log, out of: {}. {loss}{}",
        survivors.iter().map(describe).collect::<Vec<_>>().join(", "),
        archived.map_or(String::new(), |window| format!(
            ". With recover.fromArchive: true it restores the archive, which has every commit before {}",
            meta::show(window.until)
        )),
    );
    Verdict::waiting("NeedsConsent", message)
}
