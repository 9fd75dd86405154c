//! What the members lack of their spec, and when that may be put right. Every controller that asks gets this one answer.

use std::time::Duration;

use k8s_openapi::api::{core::v1::PersistentVolumeClaim, storage::v1::StorageClass};
use shoal_api::{Allocation, Conditioned, EngineReport, Formation, Operation, STALLED, Time};

use crate::{
    claims,
    meta::{self, Meta},
    operations::{self, CANCELLED, Record, SUPERSEDED, finished_at},
    pods,
    roster::{Roster, Seat},
    runtime::{Actions, Kind, Verdict, Watches, World},
    timetable::Timetable,
    turns,
};

/// Annotation of an Operation of Shoal's own: the generation of the Formation that it was made for.
pub(crate) const MADE_FOR: &str = "shoal.dev/generation";
/// How soon an update that ran out of time is followed by another.
const RETRY: Duration = Duration::from_secs(600);

/// The least that it takes to bring a member to its spec. Each does all that the ones before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Restart,
    Pod,
    Member,
}

/// Adds the kinds that this is gathered from.
pub(crate) fn watches(watches: Watches) -> Watches {
    Roster::watches(watches).and::<PersistentVolumeClaim>().and::<StorageClass>()
}

pub(crate) fn engine<'a>(seat: &Seat<'a>) -> Option<&'a EngineReport> {
    seat.setup_report()?.engine.as_ref()
}

pub(crate) fn allocation<'a>(seat: &Seat<'a>) -> Option<&'a Allocation> {
    seat.member.status.as_ref()?.allocation.as_ref().filter(|one| seat.has_pod(&one.pod))
}

/// Each thing that a member lacks, by the name that a tenant knows it by.
pub(crate) fn lacks<'a>(seat: &Seat<'a>, world: &World) -> Vec<(Need, &'a str)> {
    let (member, template) = (seat.member, &seat.member.spec.template);
    let claim = world.named::<PersistentVolumeClaim>(member, member.name()).filter(|claim| claims::is_bound(claim));
    let is_unfit = claim.is_some_and(|claim| {
        let is_small = claims::requested(claim).is_some_and(|size| size < template.storage_size);
        (is_small && !claims::can_grow(claim, world))
            || template.storage_class_name.as_deref().is_some_and(|class| claims::class_of(claim) != Some(class))
    });
    let resize = allocation(seat)
        .and_then(|one| one.resize.as_ref())
        .filter(|resize| resize.to == template.resources && resize.refusal.is_some());
    // A new pod might find no room, and a sole member would then be down.
    let is_sole = world.named::<Formation>(member, member.group()).is_some_and(|formation| formation.spec.members == 1);
    let is_repairable =
        seat.is_damaged() && Roster::around(member, world).is_some_and(|roster| roster.has_sound_member());
    let whole = [
        is_repairable.then_some((Need::Member, "damaged data")),
        is_unfit.then_some((Need::Member, "storage")),
        resize.map(|resize| {
            (if seat.has_ready_pod() && (resize.lacks_room || is_sole) { Need::Member } else { Need::Pod }, "resources")
        }),
        seat.pod.filter(|pod| !pods::has_images(pod, template)).map(|_| (Need::Pod, "image")),
    ];
    let settings =
        engine(seat).into_iter().flat_map(|engine| &engine.pending).map(|name| (Need::Restart, name.as_str()));
    whole.into_iter().flatten().chain(settings).filter(|_| !member.spec.retiring).collect()
}

pub(crate) fn need(seat: &Seat, world: &World) -> Option<Need> {
    lacks(seat, world).into_iter().map(|(need, _)| need).max()
}

/// A member that cannot start with its settings, in its engine's words.
pub(crate) fn failure(roster: &Roster) -> Option<String> {
    let (seat, why) = roster.seats.iter().find_map(|seat| Some((seat, engine(seat)?.failure.as_ref()?)))?;
    Some(format!(
        "{} cannot start with the new parameters, and runs on the old ones: {why}. Change them, or take them back",
        seat.name()
    ))
}

/// When the window next opens, unless it is open.
fn window_closed_until(formation: &Formation, now: Time) -> Option<Time> {
    let maintenance = formation.spec.maintenance.as_ref()?;
    let timetable =
        Timetable::parse(&maintenance.window.start.0, &maintenance.time_zone, &turns::key(formation)).ok()?;
    Some(timetable.after(now - maintenance.window.duration.0)?.next).filter(|opens| *opens > now)
}

/// What a Migration or a Rollout says while it waits for the window, which wakes it when it opens.
pub(crate) fn await_window<K: Conditioned>(
    formation: &Formation,
    now: Time,
    actions: &mut Actions<K>,
) -> Option<String> {
    let opens = window_closed_until(formation, now)?;
    actions.reached(opens, now);
    Some(format!("waiting for the maintenance window at {}, or for urgent: true", meta::show(opens)))
}

/// How a database stands towards its spec.
pub(crate) struct Upkeep<'a> {
    /// The names of what its members lack, each once.
    pub(crate) pending: Vec<&'a str>,
    pub(crate) next: Next<'a>,
}

pub(crate) enum Next<'a> {
    Nothing,
    /// An update of this member or of all is due. It follows the Operation of this UID.
    Update {
        member: Option<&'a str>,
        need: Need,
        after: &'a str,
    },
    /// An upgrade is due. It follows the Operation of this UID.
    Upgrade {
        after: &'a str,
    },
    Running(&'a Operation),
    Window(Time),
    /// Why, and when it is tried again.
    Halted(String, Option<Time>),
}

impl<'a> Upkeep<'a> {
    pub(crate) fn of(roster: &Roster<'a>, world: &'a World, now: Time) -> Self {
        let mut pending: Vec<&str> =
            roster.seats.iter().flat_map(|seat| lacks(seat, world)).map(|(_, name)| name).collect();
        pending.extend(roster.formation.spec.upgrade.as_ref().map(|_| "version"));
        pending.sort();
        pending.dedup();
        pending.truncate(256);
        Self { pending, next: next(roster, world, now) }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let what = self.pending.join(", ");
        match &self.next {
            Next::Nothing if what.is_empty() => Verdict::ready("UpToDate", ""),
            Next::Nothing => Verdict::waiting("Hibernated", format!("a change of {what} waits until it is woken")),
            Next::Update { .. } => Verdict::waiting("Updating", format!("starting an update for {what}")),
            Next::Upgrade { .. } => Verdict::waiting("Updating", "starting an upgrade"),
            Next::Running(operation) => Verdict::waiting("Updating", operations::describe(operation)),
            Next::Window(opens) => Verdict::waiting(
                "AwaitingWindow",
                format!(
                    "a change of {what} waits for the maintenance window at {}, or for an {} Operation",
                    meta::show(*opens),
                    match self.pending[..] {
                        ["version"] => "upgrade",
                        _ if self.pending.contains(&"version") => "update and then an upgrade",
                        _ => "update",
                    },
                ),
            ),
            Next::Halted(why, _) => Verdict::stalled("UpdateHalted", why),
        }
    }
}

fn next<'a>(roster: &Roster<'a>, world: &'a World, now: Time) -> Next<'a> {
    let formation: &Formation = roster.formation;
    let updates =
        || world.beside::<Operation>(formation).iter().filter(|one| one.spec.update.is_some() && !one.is_deleting());
    let upgrades = Record::of(formation, world, |one| one.spec.upgrade.is_some());
    if let Some(running) = updates().find(|one| finished_at(one).is_none()).map(AsRef::as_ref).or(upgrades.open) {
        return Next::Running(running);
    }
    let needy = || roster.seats.iter().filter_map(|seat| Some((seat, need(seat, world)?)));
    let Some(most) = needy().map(|(_, need)| need).max().filter(|_| !formation.spec.hibernate) else {
        return upgrade(formation, &upgrades, world, now);
    };

    // A repair waits for nothing: a new pod for a member that is down, or a new volume for one that fills up or is damaged.
    let is_urgent = |(seat, need): &(&Seat<'a>, Need)| match need {
        Need::Restart => false,
        Need::Pod => !seat.has_ready_pod(),
        Need::Member => seat.is_damaged() || seat.setup_report().is_some_and(|report| report.crowded.is_some()),
    };
    let repair = needy().filter(is_urgent).min_by_key(|(seat, _)| roster.is_named_leader(seat));
    if let Some(why) = failure(roster).filter(|_| repair.is_none()) {
        return Next::Halted(why, None);
    }
    let last = updates().filter(|one| one.is_child_of(formation)).max_by_key(|one| finished_at(one));
    let is_repeat = |last: &Operation| {
        repair.is_none_or(|(seat, _)| {
            last.spec.update.as_ref().and_then(|job| job.member.as_deref()) == Some(seat.name())
        })
    };
    let generation = generation(formation);
    if let Some((last, failed)) = last
        .filter(|last| last.annotation(MADE_FOR) == Some(&generation) && is_repeat(last))
        .and_then(|last| Some((last, last.holding(STALLED)?)))
        .filter(|(_, failed)| failed.reason != SUPERSEDED)
    {
        let again_at = finished_at(last).filter(|_| failed.reason != CANCELLED).map(|at| at + RETRY);
        if again_at.is_none_or(|at| now < at) {
            return Next::Halted(
                format!("Operation {} ended: {}. Delete it to try again now", last.name(), failed.message),
                again_at,
            );
        }
    }
    let after = last.map_or("", |last| last.id());
    match (repair, window_closed_until(formation, now)) {
        (Some((seat, need)), _) => Next::Update { member: Some(seat.name()), need, after },
        (None, Some(opens)) => Next::Window(opens),
        (None, None) => Next::Update { member: None, need: most, after },
    }
}

/// Each try may stop the database for a while, so one that has failed is repeated only for another spec, or by a person.
fn upgrade<'a>(formation: &Formation, upgrades: &Record<'a>, world: &World, now: Time) -> Next<'a> {
    if formation.spec.upgrade.is_none() || formation.spec.hibernate {
        return Next::Nothing;
    }
    let is_of_this_spec =
        |one: &Operation| one.spec.upgrade.is_some() && one.annotation(MADE_FOR) == Some(&generation(formation));
    match (Record::of(formation, world, is_of_this_spec).setback(), window_closed_until(formation, now)) {
        (Some((last, _)), _) => Next::Halted(
            format!("{}. Delete that Operation to try again, or set version back", operations::describe(last)),
            None,
        ),
        (None, Some(opens)) => Next::Window(opens),
        (None, None) => Next::Upgrade { after: upgrades.last.map_or("", Meta::id) },
    }
}

/// The value of [`MADE_FOR`].
pub(crate) fn generation(formation: &Formation) -> String {
    formation.metadata.generation.unwrap_or_default().to_string()
}
