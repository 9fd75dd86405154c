//! Changes to a database that runs: its window, its pooler, its sleep, and what a tenant is told of them.

use shoal_api::{
    Conditioned, Database, FormationSpec, Maintenance, Pool, PoolMode, Pooler, RESTART_PENDING, Shape, Span, Time,
};

use super::{Observed, resolve};
use crate::{
    claims,
    meta::Meta,
    pods,
    roster::{Roster, Seat},
    runtime::{Actions, Note, Verdict},
    timetable::Timetable,
    upkeep::{self, Next, Upkeep},
};

pub(super) fn maintenance(asked: &Shape, defaults: &Shape) -> Result<Option<Maintenance>, Note> {
    let Some(window) = asked.maintenance_window.clone().or_else(|| defaults.maintenance_window.clone()) else {
        return Ok(None);
    };
    let wrong = |why: String| Note::new("InvalidWindow", format!("in maintenanceWindow, {why}"));
    let time_zone = resolve::time_zone(asked, defaults);
    if Timetable::parse(&window.start.0, &time_zone, "").map_err(wrong)?.after(Time::default()).is_none() {
        return Err(wrong("start is never; give a time, or set suspend to hold every change".into()));
    }
    if !(Span::seconds(60)..=Span::seconds(7 * 86_400)).contains(&window.duration) {
        return Err(wrong(format!("duration is {}; set it between 1m and 7d", window.duration)));
    }
    Ok(Some(Maintenance { window, time_zone }))
}

pub(super) fn pool(
    seen: &Observed,
    defaults: &Shape,
    members: u8,
    running: Option<&FormationSpec>,
) -> Result<Option<Pool>, Note> {
    let Some(asked) = seen.database.spec.shape.pooler.as_ref().or(defaults.pooler.as_ref()) else { return Ok(None) };
    let usual = defaults.pooler.clone().unwrap_or_default();
    let had = running.and_then(|running| running.pool.as_ref());
    // New pods end their clients' connections, so they come only once a Rollout has given the members this manager's agent.
    let is_rolled = |roster: &Roster| {
        roster.formation.spec.template.agent_image == seen.agent_image
            && roster.formation.status.as_ref().is_some_and(|status| status.rollout.is_some())
    };
    let kept = had.filter(|had| had.agent_image == seen.agent_image || !seen.roster.as_ref().is_some_and(is_rolled));
    // A pooler whose pods refuse their image takes the manager's at once.
    let formation = seen.roster.as_ref().map(|roster| roster.formation);
    let pooler = formation.and_then(|formation| seen.world.child::<Pooler>(formation, formation.name()));
    let is_refused = matches!(pooler.and_then(Verdict::as_before), Some(Verdict::Stalled(note)) if note.reason == Pooler::UNSAFE_IMAGE);
    let kept_image = kept.filter(|_| !is_refused).map(|kept| kept.image.as_str());
    let image = kept_image.or(seen.pooler_image).or(had.map(|had| had.image.as_str()));
    let missing = || Note::new("NoPoolerImage", "the manager has no --pooler-image; have it set, or remove pooler");
    Ok(Some(Pool {
        image: image.ok_or_else(missing)?.into(),
        agent_image: kept.map_or(seen.agent_image, |kept| &kept.agent_image).into(),
        mode: asked.mode.or(usual.mode).unwrap_or(PoolMode::Transaction),
        instances: asked.instances.or(usual.instances).unwrap_or(members.min(2)),
        pool_size: asked.pool_size.or(usual.pool_size).unwrap_or(20),
        max_clients: asked.max_clients.or(usual.max_clients).unwrap_or(1000),
    }))
}

/// It goes to sleep once it has data, and nothing keeps it awake.
pub(super) fn hibernates(seen: &Observed) -> bool {
    let may = |roster: &Roster| roster.register().is_some() || roster.formation.spec.hibernate;
    seen.database.spec.hibernate
        && seen.roster.as_ref().is_some_and(|roster| may(roster) && keeps_awake(seen, roster).is_none())
}

/// What it must finish before it sleeps. Only a deleted volume wakes one that has begun to.
fn keeps_awake(seen: &Observed, roster: &Roster) -> Option<String> {
    let spec = &roster.formation.spec;
    // The member that is replaced may have to hand over, so this lasts until it is gone.
    if let Some(seat) = roster.seats.iter().find(|seat| claims::is_doomed(seat, seen.world)) {
        return Some(format!("waiting for a new member in place of {}, whose volume was deleted", seat.name()));
    }
    if spec.hibernate {
        return None;
    }
    let following = spec.setup.import.as_ref().filter(|order| order.follow).map(|_| {
        "waiting for its import, whose slot would fill the source's disk meanwhile; set follow to false".to_owned()
    });
    roster.slot().map(|slot| format!("waiting for Operation {}", slot.name)).or(following)
}

/// Fills in the status, and returns the verdict, given how the rest stands.
pub(super) fn report(seen: &Observed, verdict: Verdict, now: Time, actions: &mut Actions<Database>) -> Verdict {
    let Some(roster) = &seen.roster else {
        actions.conditions.push((RESTART_PENDING, false, Note::new("UpToDate", "")));
        return verdict;
    };
    let (formation, upkeep) = (roster.formation, Upkeep::of(roster, seen.world, now));
    actions.status.storage_size = Some(formation.spec.template.storage_size);
    actions.status.pending_restart = upkeep.pending.iter().map(ToString::to_string).collect();
    if let Next::Window(opens) = upkeep.next {
        actions.status.next_maintenance_at = Some(opens);
        actions.reached(opens, now);
    }
    let outdated: Vec<&str> =
        roster.seats.iter().filter(|seat| seat.member.holding(RESTART_PENDING).is_some()).map(Seat::name).collect();
    let pending = match (upkeep.pending.is_empty(), outdated.is_empty()) {
        (false, _) => Some(upkeep.verdict().note().clone()),
        (true, false) => Some(Note::new(
            "ResourcesChanged",
            format!("the pods of {} differ from new ones; a restart Operation replaces them", outdated.join(", ")),
        )),
        (true, true) => None,
    };
    actions.conditions.push((RESTART_PENDING, pending.is_some(), pending.clone().unwrap_or(Note::new("UpToDate", ""))));

    // A Namespace wakes no controller, and its pods are deleted five seconds after it is.
    if formation.spec.setup.import.as_ref().is_some_and(|order| order.follow) {
        actions.reached(now + Span::seconds(1).0, now);
    }

    if roster.is_asleep() {
        return Verdict::ready("Hibernated", "it has its volumes and no database pods; unset hibernate to wake it");
    }
    if seen.database.spec.hibernate && roster.register().is_some() {
        let awaited = keeps_awake(seen, roster);
        let awake = roster.seats.iter().filter(|seat| seat.pod.is_some()).find_map(Seat::trouble);
        return Verdict::waiting("Hibernating", awaited.or(awake).unwrap_or("stopping the members".into()));
    }
    let pooler = seen
        .world
        .child::<Pooler>(formation, formation.name())
        .filter(|pooler| Some(&pooler.spec.pool) == formation.spec.pool.as_ref());
    let pooling = formation
        .spec
        .pool
        .as_ref()
        .map(|_| pooler.and_then(Verdict::as_before).unwrap_or(Verdict::waiting("Starting", "starting")));
    match (verdict, &upkeep.next, pooling) {
        (Verdict::Stalled(note), ..) => Verdict::Stalled(note),
        (_, Next::Halted(..), _) => upkeep.verdict(),
        (Verdict::Waiting(note), ..) => Verdict::Waiting(note),
        (_, Next::Update { .. } | Next::Upgrade { .. } | Next::Running(_), _) => upkeep.verdict(),
        (_, Next::Nothing, _) if !roster.seats.iter().all(|seat| is_resized(roster, seat)) => {
            Verdict::waiting("Resizing", "changing the members' processors and memory")
        }
        (_, _, Some(Verdict::Stalled(note))) => Verdict::stalled(&note.reason, format!("its pooler: {}", note.message)),
        (_, _, Some(Verdict::Waiting(note))) => Verdict::waiting("Pooling", format!("its pooler: {}", note.message)),
        (Verdict::Ready(note), ..) => Verdict::ready(
            &note.reason,
            [note.message].into_iter().chain(pending.map(|note| note.message)).collect::<Vec<_>>().join("; "),
        ),
    }
}

/// Whether a member that serves has the resources that are asked for, and its agent knows that.
fn is_resized(roster: &Roster, seat: &Seat) -> bool {
    let template = &roster.formation.spec.template;
    let is_known = upkeep::engine(seat).is_none_or(|engine| engine.memory >= template.resources.memory());
    let is_told = seat.member.spec.template.storage_class_name == template.storage_class_name
        && seat.member.spec.template.storage_size == template.storage_size;
    !seat.has_ready_pod()
        || seat.setup_report().is_none()
        || (is_told && is_known && seat.pod.is_some_and(|pod| pods::has_resources(pod, template)))
}
