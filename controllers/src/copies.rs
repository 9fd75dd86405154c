//! Keeps a Backup, Operation, Migration or Rollout from running again when it is copied without its status.
//!
//! Tools such as Velero restore an object with its annotations, a new UID and no status. So an object that has run is
//! annotated with its own UID, and one whose annotation names another UID is a copy.

use chrono::SubsecRound;
use serde_json::json;
use shoal_api::{Backup, Conditioned, Migration, Operation, Rollout, Time};

use crate::{
    meta::Meta,
    runtime::{Actions, Controller, Kind, Target, Verdict, Write},
};

/// Annotation: the UID that the object had when it ran.
const RAN_AS: &str = "shoal.dev/ran-as";
/// Velero puts this label on all that it restores. It identifies copies of objects that were never annotated.
const VELERO_RESTORE: &str = "velero.io/restore-name";
/// The reason of a copy.
pub(crate) const COPIED: &str = "Copied";

/// A kind whose objects each ask for one piece of work.
pub(crate) trait RunsOnce: Kind + Conditioned {
    fn finished_at(status: &mut Self::Status) -> &mut Option<Time>;

    /// Whether repeating it would do harm even though it has yet to finish.
    fn is_unrepeatable(&self) -> bool {
        false
    }
}

macro_rules! runs_once {
    ($($kind:ty),+) => {$(
        impl RunsOnce for $kind {
            fn finished_at(status: &mut Self::Status) -> &mut Option<Time> {
                &mut status.finished_at
            }
        }
    )+};
}

runs_once!(Backup, Migration, Rollout);

impl RunsOnce for Operation {
    fn finished_at(status: &mut Self::Status) -> &mut Option<Time> {
        &mut status.finished_at
    }

    /// These two discard writes, and a copy would discard those made since the original finished.
    fn is_unrepeatable(&self) -> bool {
        let has_started = self.status.as_ref().is_some_and(|status| status.started_at.is_some());
        has_started && (self.spec.restore.is_some() || self.spec.recover.is_some())
    }
}

/// Ends `object` with the reason `Copied` if it is a copy of one that has run. Otherwise returns what `decide` does, and
/// annotates the object once it has run.
pub(crate) fn run_once<C: Controller<Primary: RunsOnce>>(
    object: &C::Primary,
    now: Time,
    decide: impl FnOnce() -> Actions<C::Primary>,
) -> Actions<C::Primary> {
    let finished_at = Conditioned::status(object).cloned().and_then(|mut status| *C::Primary::finished_at(&mut status));
    let ran_as = object.annotation(RAN_AS);
    if finished_at.is_none() && is_copy(object) {
        let mut actions = Actions::<C::Primary> { is_final: true, ..Actions::default() };
        *C::Primary::finished_at(&mut actions.status) = Some(now.trunc_subsecs(0));
        let message = format!(
            "this is a copy of an earlier {}, so it does not run again. To repeat it, create a new one without the annotation \
             {RAN_AS} and the label {VELERO_RESTORE}",
            <C::Primary as kube::Resource>::kind(&())
        );
        return actions.conclude(Verdict::stalled(COPIED, message));
    }
    let mut actions = decide();
    let is_removed =
        actions.writes.iter().any(|write| matches!(write, Write::Delete(target) if *target == Target::of(object)));
    if (finished_at.is_some() || object.is_unrepeatable()) && ran_as != Some(object.id()) && !is_removed {
        // An apply removes the fields that it omits and that this controller applied before, such as its finalizer.
        let metadata = json!({"annotations": {RAN_AS: object.id()}, "finalizers": Vec::from_iter(C::FINALIZER)});
        actions.apply(object, json!({"metadata": metadata}));
        actions.is_final |= finished_at.is_some();
    }
    actions
}

fn is_copy(object: &impl RunsOnce) -> bool {
    match object.annotation(RAN_AS) {
        Some(uid) => uid != object.id(),
        // One that has a status is under way here.
        None => object.label(VELERO_RESTORE).is_some() && Conditioned::status(object).is_none(),
    }
}

#[cfg(test)]
mod tests;
