//! Tells a deletion with `--cascade=orphan` from any other.
//!
//! The garbage collector removes its `orphan` finalizer within milliseconds, so a pass may never see that. Each object
//! therefore owns one empty Secret, its anchor. Only orphaning leaves the anchor in place without its owner reference.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    ResourceExt,
    api::{DeleteParams, DynamicObject, PostParams},
};
use serde_json::json;

use super::{access::Access, release::secrets};
use crate::meta::Meta;

const ORPHAN_FINALIZER: &str = "orphan";

fn name(object: &DynamicObject) -> String {
    format!("shoal.owner.{}", object.id())
}

/// Creates the anchor if it is missing. It is never updated, since that could undo the garbage collector's edit.
pub(super) async fn ensure(access: &Access<'_>, object: &DynamicObject) -> Result<()> {
    if secrets(access).get_metadata_opt(&name(object)).await?.is_some() {
        return Ok(());
    }
    let types = object.types.clone().unwrap_or_default();
    let owner = json!({"apiVersion": types.api_version, "kind": types.kind, "name": object.name(), "uid": object.id()});
    let anchor: Secret = serde_json::from_value(json!({
        "metadata": {"name": name(object), "ownerReferences": [owner]},
        "type": "shoal.dev/owner",
    }))?;
    match secrets(access).create(&PostParams::default(), &anchor).await {
        // A full quota must not stop the checks of a running release.
        Err(kube::Error::Api(status)) if status.is_already_exists() || status.is_forbidden() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}

/// Whether an object that is being deleted is to leave its release behind.
pub(super) async fn is_orphaning(access: &Access<'_>, object: &DynamicObject) -> Result<bool> {
    if object.finalizers().iter().any(|finalizer| finalizer == ORPHAN_FINALIZER) {
        return Ok(true);
    }
    let anchor = secrets(access).get_metadata_opt(&name(object)).await?;
    Ok(anchor.is_some_and(|anchor| anchor.owner_references().is_empty()))
}

pub(super) async fn remove(access: &Access<'_>, object: &DynamicObject) -> Result<()> {
    match secrets(access).delete(&name(object), &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}
