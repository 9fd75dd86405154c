//! Removes [`INSTANCE_LABEL`] from the ownerless objects that earlier releases put it on: PVCs and Buckets.
//!
//! Those outlive their Database, so no other controller visits them all. A PVC has no status of Shoal's, which is why
//! this is no [`Controller`](crate::runtime::Controller).

#[cfg(test)]
mod tests;

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use shoal_api::{Bucket, Time};

use crate::{
    meta::{INSTANCE_LABEL, Meta},
    runtime::{Hosted, Key, Kind, Pass, Target, Verdict, Watches, World, Write},
};

/// The label controller.
pub struct LabelController;

impl Hosted for LabelController {
    fn name(&self) -> &'static str {
        "label"
    }

    fn every_replica(&self) -> bool {
        false
    }

    fn fleet_wide(&self) -> bool {
        false
    }

    fn watched(&self) -> Watches {
        Watches::default().and::<PersistentVolumeClaim>().and::<Bucket>()
    }

    fn keys(&self, world: &World, within: Option<(&str, &str)>) -> Vec<Key> {
        [keys::<PersistentVolumeClaim>(world, within), keys::<Bucket>(world, within)].concat()
    }

    fn target(&self, world: &World, key: &Key) -> Option<Target> {
        let claim = find::<PersistentVolumeClaim>(world, key).map(Target::of);
        claim.or_else(|| find::<Bucket>(world, key).map(Target::of))
    }

    fn plan(&self, world: &World, key: &Key, _now: Time, _failure: Option<Verdict>) -> Pass {
        let claim = find::<PersistentVolumeClaim>(world, key).map(without_label);
        let bucket = find::<Bucket>(world, key).map(without_label);
        Pass { writes: claim.into_iter().chain(bucket).collect(), ..Pass::default() }
    }
}

/// Any other value of the label is someone else's, such as that of an Application which manages the object on purpose.
fn is_prunable(object: &impl Kind) -> bool {
    let is_ownerless = object.meta().owner_references.as_ref().is_none_or(Vec::is_empty);
    is_ownerless && !object.is_deleting() && object.label(INSTANCE_LABEL) == Some(object.group())
}

fn keys<K: Kind>(world: &World, within: Option<(&str, &str)>) -> Vec<Key> {
    let key = |object: &Arc<K>| is_prunable(object.as_ref()).then(|| Key::of(object.as_ref()));
    match within {
        Some((namespace, group)) => world.group(namespace, group).iter().filter_map(key).collect(),
        None => world.all().filter_map(key).collect(),
    }
}

fn find<'a, K: Kind>(world: &'a World, key: &Key) -> Option<&'a K> {
    let mut siblings = world.group::<K>(&key.namespace, &key.group).iter().map(Arc::as_ref);
    siblings.find(|object| object.name() == key.name && is_prunable(*object))
}

/// A replace, because an apply removes only what an earlier apply has added.
fn without_label<K: Kind>(object: &K) -> Write {
    let mut object = object.clone();
    object.meta_mut().labels.get_or_insert_default().remove(INSTANCE_LABEL);
    Write::Replace(Box::new(object))
}
