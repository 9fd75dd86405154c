//! What a controller is, and the order of one pass: deletion, finalizer, suspension, work, status.

use std::time::Duration;

use futures::future::{self, BoxFuture};
use kube::{ResourceExt, core::object::HasStatus};
use serde_json::json;
use shoal_api::{Conditioned, Database, Formation, Leadership, READY, Time};

use super::{
    Actions, Gauge, Key, Kind, Note, Outside, Pending, Target, Timing, Verdict, Watches, World, Write, status,
};
use crate::meta::Meta;

type StatusOf<C> = <<C as Controller>::Primary as Conditioned>::Status;

/// One small operator.
pub trait Controller: Send + Sync + Sized + 'static {
    /// Its name in `--controllers`, in metrics and, after `shoal-`, as a field manager.
    const NAME: &'static str;
    /// Whether it runs in every manager replica, without leader election. Each of its writes must then be a
    /// compare-and-swap.
    const EVERY_REPLICA: bool = false;
    /// Whether a Database's `suspend` holds back its writes, and its errands that are not read-only.
    const SUSPENDABLE: bool = false;
    /// Whether its objects are cluster-wide and concern many databases, so that a change to any wakes it for all.
    const FLEET_WIDE: bool = false;
    /// Keeps a deleted object until [`finalize`](Self::finalize) concludes that it is ready.
    const FINALIZER: Option<&'static str> = None;
    /// The one condition that carries its verdict, where another controller writes Ready, Reconciling and Stalled.
    const CONDITION: Option<&'static str> = None;
    /// Whether each scrape asks for [`gauges`](Self::gauges). That reads every one of its objects.
    const MEASURED: bool = false;

    /// The kind that it works on.
    type Primary: Kind + Conditioned + HasStatus<Status = <Self::Primary as Conditioned>::Status>;
    /// What it decides from.
    type Observed<'a>;

    /// Adds the other kinds that it reads. A change wakes it for the objects of the same database, and a change to a
    /// cluster-wide object for all of them.
    fn watches(watches: Watches) -> Watches;

    /// Whether it has anything to do with an object. If not, it writes no status either.
    fn concerns(_object: &Self::Primary) -> bool {
        true
    }

    /// Picks what it needs from the caches.
    fn gather<'a>(&'a self, object: &'a Self::Primary, world: &'a World) -> Self::Observed<'a>;

    /// Decides, with no I/O.
    fn decide(seen: &Self::Observed<'_>, now: Time) -> Actions<Self::Primary>;

    /// Decides for an object that is being deleted.
    fn finalize(_seen: &Self::Observed<'_>) -> Actions<Self::Primary> {
        Actions::default()
    }

    /// Like [`finalize`](Self::finalize), for one that has a deadline.
    fn finalize_at(seen: &Self::Observed<'_>, _now: Time) -> Actions<Self::Primary> {
        Self::finalize(seen)
    }

    /// What an object's status adds to the metrics, which label it with its namespace and database.
    fn gauges(_object: &Self::Primary) -> Vec<Gauge> {
        Vec::new()
    }

    /// Work of its own that begins and ends with its turn to run, such as serving a kind that has no Rust type. If it
    /// ends before that, the manager exits.
    fn companion(&self, _outside: Outside) -> BoxFuture<'static, ()> {
        Box::pin(future::pending())
    }

    /// The fields of a status that this controller writes, without `observedGeneration` and the conditions.
    fn own_status(_status: &StatusOf<Self>) -> StatusOf<Self> {
        Default::default()
    }
}

/// Everything that one pass over one object asks for.
#[derive(Default)]
pub struct Pass {
    /// The writes, in order.
    pub writes: Vec<Write>,
    /// The status write, if the status is to change.
    pub status: Option<Write>,
    /// Work outside the API server.
    pub errands: Vec<Pending>,
    /// Whether the verdict is to wait, and nothing waits for the status.
    pub waiting: bool,
    /// Whether further work waits for the status.
    pub prompt: bool,
    /// The verdict, if its reason is new.
    pub news: Option<Verdict>,
    /// Events to publish once the writes have succeeded.
    pub events: Vec<Note>,
    /// Warning Events to publish once the status is written.
    pub warnings: Vec<Note>,
    /// Stages to record once the writes have succeeded.
    pub timings: Vec<Timing>,
    /// When to decide again if nothing changes before.
    pub wake_after: Option<Duration>,
}

/// A [`Controller`] of any type, as a manager holds it.
pub trait Hosted: Send + Sync {
    /// See [`Controller::NAME`].
    fn name(&self) -> &'static str;
    /// See [`Controller::EVERY_REPLICA`].
    fn every_replica(&self) -> bool;
    /// See [`Controller::FLEET_WIDE`].
    fn fleet_wide(&self) -> bool;
    /// Every kind that it reads.
    fn watched(&self) -> Watches;
    /// Its objects in one namespace and database, or all of them.
    fn keys(&self, world: &World, within: Option<(&str, &str)>) -> Vec<Key>;
    /// The address of one of its objects.
    fn target(&self, world: &World, key: &Key) -> Option<Target>;
    /// Plans one pass, with no I/O. A `failure` of the last pass's writes takes the place of the verdict.
    fn plan(&self, world: &World, key: &Key, now: Time, failure: Option<Verdict>) -> Pass;
    /// See [`Controller::gauges`].
    fn measure(&self, _world: &World) -> Vec<(Key, Gauge)> {
        Vec::new()
    }
    /// See [`Controller::companion`].
    fn accompany(&self, _outside: Outside) -> BoxFuture<'static, ()> {
        Box::pin(future::pending())
    }
}

impl<C: Controller> Hosted for C {
    fn name(&self) -> &'static str {
        C::NAME
    }

    fn every_replica(&self) -> bool {
        C::EVERY_REPLICA
    }

    fn fleet_wide(&self) -> bool {
        C::FLEET_WIDE
    }

    fn watched(&self) -> Watches {
        let watches = C::watches(Watches::default().and::<C::Primary>());
        if C::SUSPENDABLE { watches.and::<Database>() } else { watches }
    }

    fn keys(&self, world: &World, within: Option<(&str, &str)>) -> Vec<Key> {
        let key = |object: &std::sync::Arc<C::Primary>| Key::of(object.as_ref());
        match within.filter(|_| !C::FLEET_WIDE) {
            Some((namespace, group)) => world.group(namespace, group).iter().map(key).collect(),
            None => world.keys::<C::Primary>().collect(),
        }
    }

    fn target(&self, world: &World, key: &Key) -> Option<Target> {
        find::<C>(world, key).map(Target::of)
    }

    fn measure(&self, world: &World) -> Vec<(Key, Gauge)> {
        if !C::MEASURED {
            return Vec::new();
        }
        let of = |object: &C::Primary| {
            C::gauges(object).into_iter().map(|gauge| (Key::of(object), gauge)).collect::<Vec<_>>()
        };
        world.all::<C::Primary>().flat_map(|object| of(object)).collect()
    }

    fn accompany(&self, outside: Outside) -> BoxFuture<'static, ()> {
        self.companion(outside)
    }

    fn plan(&self, world: &World, key: &Key, now: Time, failure: Option<Verdict>) -> Pass {
        let Some(object) = find::<C>(world, key).filter(|object| C::concerns(object)) else { return Pass::default() };
        let held = C::FINALIZER.is_some_and(|ours| object.finalizers().iter().any(|other| other == ours));
        let finalizers = |list: &[&str]| Write::Apply(Target::of(object), json!({"metadata": {"finalizers": list}}));
        let only = |write| Pass { writes: vec![write], ..Pass::default() };

        let mut actions = match (object.is_deleting(), C::FINALIZER) {
            (true, _) if !held => return Pass::default(),
            (true, _) => {
                let mut actions = C::finalize_at(&self.gather(object, world), now);
                if actions.writes.is_empty() && matches!(actions.verdict, Verdict::Ready(_)) {
                    return Pass { events: actions.events, ..only(release(object, C::FINALIZER)) };
                }
                actions.status = Conditioned::status(object).map(C::own_status).unwrap_or_default();
                actions
            }
            (false, Some(ours)) if !held && failure.is_none() => return only(finalizers(&[ours])),
            (false, _) => {
                let mut actions = C::decide(&self.gather(object, world), now);
                let has_changes = !actions.writes.is_empty() || actions.errands.iter().any(|one| !one.is_read_only);
                if C::SUSPENDABLE && has_changes && is_suspended(object, world) {
                    actions.writes.clear();
                    actions.errands.retain(|errand| errand.is_read_only);
                    actions.events.clear();
                    actions.verdict =
                        Verdict::waiting("Suspended", "changes wait until the Database's suspend is unset");
                }
                actions
            }
        };
        if let Some(failure) = failure.filter(|_| !actions.is_final) {
            actions.verdict = failure;
        }

        let old = object.condition(C::CONDITION.unwrap_or(READY));
        let reason = &actions.verdict.note().reason;
        let is_news =
            old.is_none_or(|old| old.reason != *reason) && actions.warnings.iter().all(|note| note.reason != *reason);
        let pass = Pass {
            writes: std::mem::take(&mut actions.writes),
            errands: std::mem::take(&mut actions.errands),
            waiting: matches!(actions.verdict, Verdict::Waiting(_)) && !actions.is_prompt,
            prompt: actions.is_prompt,
            news: is_news.then(|| actions.verdict.clone()),
            events: std::mem::take(&mut actions.events),
            warnings: std::mem::take(&mut actions.warnings),
            timings: std::mem::take(&mut actions.timings),
            wake_after: actions.wake_after,
            status: None,
        };
        let status = status::changed::<C>(object, actions, now).map(|status| {
            let mut object = object.clone();
            *object.status_mut() = Some(status);
            Write::Status(Box::new(object))
        });
        Pass { status, ..pass }
    }
}

/// Whether a Database's `suspend` is in force. It is not while an upgrade has the database stopped, as that would last, nor
/// once the Database is being deleted.
pub(crate) fn is_suspended(object: &impl Kind, world: &World) -> bool {
    let is_stopped = |formation: &Formation| {
        let order = formation.status.as_ref().and_then(|status| status.operation.as_ref()?.upgrade.as_ref());
        let is_leaderless = world
            .beside::<Leadership>(object)
            .iter()
            .any(|one| one.spec.leader.is_none() || one.spec.fallback().is_some());
        (order.is_some() || formation.spec.upgrade.is_some()) && is_leaderless
    };
    world.beside::<Database>(object).iter().any(|database| database.spec.suspend && !database.is_deleting())
        && !world.beside::<Formation>(object).iter().any(|formation| is_stopped(formation))
}

fn find<'a, C: Controller>(world: &'a World, key: &Key) -> Option<&'a C::Primary> {
    let siblings = world.group::<C::Primary>(&key.namespace, &key.group);
    siblings.iter().map(AsRef::as_ref).find(|object| object.name() == key.name)
}

/// A replace, because the finalizer may have come from a copied manifest, and an apply removes only what it added.
fn release<K: Kind>(object: &K, finalizer: Option<&str>) -> Write {
    let mut object = object.clone();
    object.meta_mut().finalizers.get_or_insert_default().retain(|other| Some(other.as_str()) != finalizer);
    Write::Replace(Box::new(object))
}
