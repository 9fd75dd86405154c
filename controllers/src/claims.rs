//! What a member's claim says about its volume. It outlives the Database, so that a later one can take it back.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use shoal_api::{Bytes, Cause, Engine, Version};

use crate::{
    meta::{ESTABLISHED_ANNOTATION, Meta},
    roster::{Roster, Seat},
    runtime::{Note, World},
};

/// Annotation: the user who owns the volume's files.
pub(crate) const USER_ANNOTATION: &str = "shoal.dev/run-as-user";
/// Annotation: the engine that the volume was made for. Claims from before it are PostgreSQL's.
pub(crate) const ENGINE_ANNOTATION: &str = "shoal.dev/engine";
/// Annotation: a digest of the `source` that the volume's database began with.
pub(crate) const ORIGIN_ANNOTATION: &str = "shoal.dev/source";
/// Annotation: the scheduler's note on a claim that waited for its first pod.
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub(crate) fn requested(claim: &PersistentVolumeClaim) -> Option<Bytes> {
    Bytes::from_quantity(&claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?.0).ok()
}

/// The version that its data was written by, once its database has had a leader.
pub(crate) fn version_of(claim: &PersistentVolumeClaim) -> Option<Version> {
    claim.annotation(ESTABLISHED_ANNOTATION)?.parse().ok()
}

/// The engine that wrote it, likewise.
pub(crate) fn engine_of(claim: &PersistentVolumeClaim) -> Option<Engine> {
    version_of(claim)?;
    claim.annotation(ENGINE_ANNOTATION).map_or(Some(Engine::PostgreSQL), |engine| engine.parse().ok())
}

pub(crate) fn class_of(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.storage_class_name.as_deref()
}

/// Anyone in the namespace can edit a claim, so root is no answer.
pub(crate) fn user_of(claim: &PersistentVolumeClaim) -> Option<u32> {
    let user: i32 = claim.annotation(USER_ANNOTATION)?.parse().ok()?;
    u32::try_from(user).ok().filter(|user| *user > 0)
}

pub(crate) fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Bound")
}

/// Whether its class lets it grow. Where there is no class to ask, trying is the only way to know.
pub(crate) fn can_grow(claim: &PersistentVolumeClaim, world: &World) -> bool {
    let class = class_of(claim).and_then(|name| world.global::<StorageClass>(name));
    class.is_none_or(|class| class.allow_volume_expansion == Some(true))
}

/// The reason of a Database, and of its Formation's `Placed`, while a member's volume is being deleted. The chart's
/// admission policy `shoal-deleted-volume` matches on it.
pub(crate) const VOLUME_DELETED: &str = Cause::VolumeDeleted.reason();

/// Whether someone has deleted a member's PVC or its PersistentVolume, which Kubernetes keeps only while it is in use. The
/// PVC goes with the member's pod, and no new pod can mount it.
pub(crate) fn is_doomed(seat: &Seat, world: &World) -> bool {
    let Some(claim) = world.named::<PersistentVolumeClaim>(seat.member, seat.name()) else { return false };
    if claim.is_deleting() {
        return seat.node().is_some();
    }
    let name = claim.spec.as_ref().and_then(|spec| spec.volume_name.as_ref());
    name.and_then(|name| world.named::<PersistentVolume>(seat.member, name)).is_some_and(Meta::is_deleting)
}

/// The members whose data has yet to be copied off a [doomed](is_doomed) volume.
pub(crate) fn doomed<'a>(roster: &Roster<'a>, world: &World) -> Vec<Seat<'a>> {
    roster.seats.iter().copied().filter(|seat| !seat.member.spec.retiring && is_doomed(seat, world)).collect()
}

/// What to say while there are any.
pub(crate) fn describe_doomed(roster: &Roster, world: &World) -> Option<Note> {
    let names: Vec<&str> = doomed(roster, world).iter().map(Seat::name).collect();
    if names.is_empty() {
        return None;
    }
    let awaited = roster.seats.iter().filter(|seat| !roster.is_up(seat)).find_map(Seat::trouble);
    let message = format!(
        "the PVC or the PersistentVolume of {} was deleted, and lasts only as long as its pod. Shoal copies the data to a \
         new member; do not delete pods meanwhile{}",
        names.join(", "),
        awaited.map(|why| format!(". Waiting for {why}")).unwrap_or_default(),
    );
    Some(Note::new(VOLUME_DELETED, message))
}
