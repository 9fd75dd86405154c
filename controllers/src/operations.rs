//! Operations, as the controllers that ask for one see them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use shoal_api::{Condition, Conditioned, Formation, LocalRef, Operation, OperationSpec, READY, STALLED, Time, Truth};

use crate::{
    meta::{self, Meta},
    runtime::{Kind, World},
};

/// The reason of an Operation whose new pod found no place.
pub(crate) const NO_ROOM: &str = "NoRoom";
/// The reason of one whose member did not come up on a new build.
pub(crate) const RELEASE_FAILED: &str = "ReleaseFailed";
/// The reason of one that was called off.
pub(crate) const CANCELLED: &str = "Cancelled";
/// The reason of one that lost the slot.
pub(crate) const SUPERSEDED: &str = "Superseded";
/// The reason of one that waits while its Database is suspended.
pub(crate) const SUSPENDED: &str = "Suspended";
/// The reason of one that waits while its Database is hibernated.
pub(crate) const HIBERNATED: &str = "Hibernated";

pub(crate) fn finished_at(operation: &Operation) -> Option<Time> {
    operation.status.as_ref()?.finished_at
}

pub(crate) fn failure(operation: &Operation) -> Option<&Condition> {
    operation.condition(STALLED).filter(|stalled| stalled.status == Truth::True && finished_at(operation).is_some())
}

/// Its name, and what it is doing or how it ended.
pub(crate) fn describe(operation: &Operation) -> String {
    format!("Operation {}: {}", operation.name(), operation.condition(READY).map_or("starting", |ready| &ready.message))
}

/// A database's Operations, from where one of those who ask for them stands.
pub(crate) struct Record<'a> {
    formation: &'a Formation,
    /// Its own that has yet to end.
    pub(crate) open: Option<&'a Operation>,
    /// Its own that ended last.
    pub(crate) last: Option<&'a Operation>,
    /// Someone else's that has yet to end.
    pub(crate) other: Option<&'a Operation>,
    /// When someone else's last ended.
    pub(crate) disturbed_at: Option<Time>,
}

impl<'a> Record<'a> {
    pub(crate) fn of(formation: &'a Formation, world: &'a World, is_own: impl Fn(&Operation) -> bool) -> Self {
        let all = || world.beside::<Operation>(formation).iter().map(AsRef::as_ref);
        let (own, others) = (|| all().filter(|one| is_own(one)), || all().filter(|one| !is_own(one)));
        let is_open = |one: &&Operation| finished_at(one).is_none();
        Self {
            formation,
            open: own().find(is_open),
            last: own().filter(|one| !is_open(one) && !one.is_deleting()).max_by_key(|one| finished_at(one)),
            other: others().find(is_open),
            disturbed_at: others().filter_map(finished_at).max(),
        }
    }

    /// The open one, if it waits for its tenant and so is not to keep a turn from other databases.
    pub(crate) fn parked(&self) -> Option<&'a Operation> {
        let is_parked = |ready: &Condition| [SUSPENDED, HIBERNATED].contains(&ready.reason.as_str());
        self.open.filter(|open| open.condition(READY).is_some_and(is_parked))
    }

    /// The last one, if it failed, and when.
    pub(crate) fn setback(&self) -> Option<(&'a Operation, Time)> {
        self.last.filter(|last| failure(last).is_some()).and_then(|last| Some((last, finished_at(last)?)))
    }

    /// The one after the last.
    pub(crate) fn next(&self, owner: &impl Kind, stem: &str, job: OperationSpec) -> Operation {
        request(owner, self.formation, stem, self.last.map_or("", Meta::id), job)
    }
}

/// An Operation that goes when `owner` does. Its name follows from the UID of the one that it comes `after`, so that a
/// stale cache makes no second.
pub(crate) fn request(
    owner: &impl Kind,
    formation: &Formation,
    stem: &str,
    after: &str,
    job: OperationSpec,
) -> Operation {
    let tag = meta::digest(format!("{} {} {after}", owner.id(), formation.id()));
    let name = format!("{}-{stem}-{}", formation.name(), &tag[..8]);
    let owner_references = meta::child(owner, &name).owner_references;
    Operation {
        metadata: ObjectMeta { owner_references, ..meta::child(formation, name) },
        spec: OperationSpec { database_ref: LocalRef { name: formation.name().into() }, ..job },
        status: None,
    }
}
