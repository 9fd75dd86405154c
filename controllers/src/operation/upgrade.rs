//! Upgrades to a later major version. A further member upgrades a copy of the data, and the old volumes are not written
//! to, so whatever ends this Operation early leaves them to elect a leader again.

use shoal_api::{Build, Operation, Slot, Span, Time, Upgrading};

use super::{
    Observed, handover,
    jobs::{Progress, Step, blocked, check_volume, done, running},
    newcomers,
};
use crate::{
    backups::{self, Outcome},
    meta::Meta,
    operations::CANCELLED,
    placement,
    roster::{Roster, Seat},
    runtime::{Actions, Kind, Verdict, World},
};

/// How long a member may take to get its image and volume and start: while the old version serves, and while none does.
pub(super) const PATIENCE: Span = Span::seconds(600);
const PATIENCE_WHILE_DOWN: Span = Span::seconds(300);
const STEPS: usize = 5;

pub(super) fn upgrade(
    seen: &Observed,
    roster: &Roster,
    slot: &mut Slot,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Progress {
    let mut done = 0;
    let mut advance = || {
        let Some(order) = slot.upgrade.clone() else { return Err(begin(seen, roster, slot)?) };
        if !has_taken_over(roster, &order) {
            let seat = copy(&order, roster, slot, seen.world, now, actions)?;
            done = 1;
            if !order.fence {
                // The old volumes are the way back.
                roster.seats.iter().try_for_each(|seat| check_volume(seat, seen))?;
                back_up("before", seen, roster, actions)?;
                handover::pause(seen, roster, slot, now, actions)?;
                slot.upgrade = Some(Upgrading { fence: true, ..order });
            }
            done = 2;
            return Err(convert(&seat, roster)?);
        }
        (done, slot.pause) = (3, None);
        open(roster, seen.world, now, actions)?;
        done = 4;
        rebuild(&order, roster)
    };
    let verdict = match advance() {
        Err(Verdict::Stalled(note)) if slot.upgrade.is_some() => {
            let version = &roster.formation.spec.template.version;
            Verdict::stalled(&note.reason, format!("version {version} serves on, as {}", note.message))
        }
        Err(verdict) => verdict,
        Ok(verdict) => {
            done = STEPS;
            verdict
        }
    };
    Progress { verdict, done, steps: STEPS }
}

fn begin(seen: &Observed, roster: &Roster, slot: &mut Slot) -> Step<Verdict> {
    let (build, term) = (check(seen, roster)?, roster.register().map(|register| register.term).unwrap_or_default());
    slot.upgrade = Some(Upgrading { build, term, fence: false });
    Ok(running("starting".into()))
}

/// Gives the build to upgrade to, once nothing stands in the way.
pub(super) fn check(seen: &Observed, roster: &Roster) -> Step<Build> {
    let spec = &roster.formation.spec;
    let build = spec.upgrade.clone().ok_or_else(|| {
        Verdict::stalled("NothingToUpgrade", "the Database asks for no later major version that its Plan offers")
    })?;
    if spec.setup.import.is_some() {
        return Err(blocked("its import is not done"));
    }
    let leader = roster.serving_leader().ok_or_else(|| blocked("no leader serves"))?;
    roster.seats.iter().try_for_each(|seat| check_volume(seat, seen))?;
    if let Some(down) = roster.seats.iter().find(|seat| !roster.is_up(seat)) {
        return Err(blocked(down.why_down()));
    }
    if let Some(seat) = roster.seats.iter().find(|seat| placement::is_on_closed_node(seat, seen.world)) {
        return Err(Verdict::stalled("NodeClosed", format!("{} is on a node that is being emptied", seat.name())));
    }
    if leader.setup_report().is_none() {
        return Err(Verdict::stalled(
            "AgentTooOld",
            "its agent is from before upgrades; have a Rollout replace that first",
        ));
    }
    if seen.bucket.is_none() && spec.archive.is_some() {
        return Err(blocked("its Bucket does not exist"));
    }
    Ok(build)
}

fn has_taken_over(roster: &Roster, order: &Upgrading) -> bool {
    roster.register().and_then(|register| register.upgrade.as_ref()).is_some_and(|upgrade| upgrade.build == order.build)
}

/// Gives the further member, once it has checked its copy and keeps up with the leader.
fn copy<'a>(
    order: &Upgrading,
    roster: &Roster<'a>,
    slot: &Slot,
    world: &World,
    now: Time,
    actions: &mut Actions<Operation>,
) -> Step<Seat<'a>> {
    if roster.formation.spec.upgrade.as_ref().is_none_or(|build| build.version != order.build.version) {
        return Err(Verdict::stalled(CANCELLED, "the Database no longer asks for that version"));
    }
    let last_term = if order.fence { order.term.next() } else { order.term };
    if roster.register().is_none_or(|register| register.term > last_term) {
        return Err(Verdict::stalled("Interrupted", "there was an election"));
    }
    let seat = roster.restoring(&slot.uid).ok_or_else(|| match order.fence {
        true => Verdict::stalled("Interrupted", "the member with the copy is gone"),
        false => running("making a member to upgrade on".into()),
    })?;
    let report = seat.restore_report();
    if let Some(why) = report.and_then(|report| report.failure.as_ref()) {
        return Err(Verdict::stalled("UpgradeFailed", why));
    }
    newcomers::check(&seat, roster, PATIENCE, true, now, actions)?;
    let is_ready = report.is_some_and(|report| report.ready);
    // While the database is stopped, nothing is waited for that may not come back.
    if order.fence && (!is_ready || is_gone(&seat, world)) {
        return Err(Verdict::stalled("Interrupted", format!("the pod of {} has ended", seat.name())));
    }
    is_ready.then_some(seat).ok_or_else(|| running(seat.trouble().unwrap_or(format!("{}: starting", seat.name()))))
}

/// Its pod is not ready while it works, so only its node can say.
fn is_gone(seat: &Seat, world: &World) -> bool {
    seat.is_leaving() || !seat.node().and_then(|name| world.global(name)).is_some_and(placement::is_alive)
}

pub(super) fn back_up(when: &str, seen: &Observed, roster: &Roster, actions: &mut Actions<Operation>) -> Step {
    let Some(bucket) = seen.bucket.filter(|_| roster.formation.spec.archive.is_some()) else { return Ok(()) };
    let database = seen.operation.group();
    let wanted = backups::request(bucket, database, &format!("{database}-{when}-upgrade"), seen.operation.id(), false);
    match seen.backups.iter().find(|backup| backup.name() == wanted.name()).map(|backup| backups::outcome(backup)) {
        Some(Outcome::Done(_)) => Ok(()),
        Some(Outcome::Failed(why)) => {
            Err(Verdict::stalled("NotArchived", format!("Backup {} failed: {why}", wanted.name())))
        }
        Some(Outcome::Running(doing)) => Err(running(format!("backing up: {doing}"))),
        None => {
            actions.create(wanted);
            Err(running("backing up".into()))
        }
    }
}

/// The leadership controller judges whether the copy has every commit. This only ends the wait if it cannot have.
fn convert(seat: &Seat, roster: &Roster) -> Step<Verdict> {
    if !roster.is_fenced() {
        return Ok(running("stopping the leader".into()));
    }
    let report = seat.restore_report();
    let mut votes = roster.seats.iter().filter_map(|voter| roster.current_report(voter)?.position);
    if report.and_then(|report| report.source).is_some_and(|source| votes.any(|vote| vote > source)) {
        return Err(Verdict::stalled("Interrupted", format!("{} did not get the end of the log", seat.name())));
    }
    Ok(running(format!("{}: {}", seat.name(), report.map(|report| report.summary()).unwrap_or_default())))
}

/// Succeeds once there is no way back.
fn open(roster: &Roster, world: &World, now: Time, actions: &mut Actions<Operation>) -> Step {
    if roster.register().is_some_and(|register| register.fallback().is_none()) {
        return Ok(());
    }
    if roster.named_leader().is_some_and(|leader| is_gone(&leader, world)) {
        return Err(Verdict::stalled("Interrupted", "the pod of the new leader has ended"));
    }
    roster.seats.iter().try_for_each(|seat| newcomers::check(seat, roster, PATIENCE_WHILE_DOWN, true, now, actions))?;
    let troubles: Vec<String> = roster.seats.iter().filter_map(Seat::trouble).collect();
    Err(running(format!("taking over: {}", troubles.join("; "))))
}

fn rebuild(order: &Upgrading, roster: &Roster) -> Step<Verdict> {
    let up = roster.seats.iter().filter(|seat| roster.is_up(seat)).count();
    if up < roster.formation.spec.members.into() || roster.upgraded().is_some() {
        let awaited = roster.seats.iter().find_map(Seat::trouble).map(|why| format!(": {why}"));
        return Err(running(format!("rebuilding the replicas{}", awaited.unwrap_or_default())));
    }
    Ok(done(format!("every member runs version {}", order.build.version)))
}

/// What to say of an upgrade that can no longer be given up. "Cancelled" would tell its user that the old version serves.
pub(super) fn past_stopping(seen: &Observed) -> Option<Verdict> {
    let roster = seen.roster.as_ref()?;
    let order = seen.held_slot()?.upgrade.as_ref()?;
    let is_final = has_taken_over(roster, order) && roster.register()?.fallback().is_none();
    is_final.then(|| done(format!("version {} had already taken over", order.build.version)))
}
