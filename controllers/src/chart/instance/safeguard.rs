//! Protects a release's data from what Helm is about to do, and deletes what Helm leaves behind.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    access::Access,
    drift::{self, RELEASE_ANNOTATION},
    preserve::{KEEP, Preserved, RESOURCE_POLICY, has_keys, identity, is_pvc, name_of},
    release::Release,
};
use crate::{chart::publish::FIELD_MANAGER, meta::Meta};

/// Marks the release's PVCs so that Helm keeps those that the next revision lacks, and returns what that revision must leave
/// as it is. The first of the `manifests` is the one that was last applied.
pub(super) async fn safeguard(access: &Access<'_>, release: &str, manifests: &[&str]) -> Result<Preserved> {
    let mut applied = BTreeMap::new();
    for manifest in manifests.iter().rev() {
        let objects = drift::objects(manifest, release, access.namespace).await?.into_iter();
        applied.extend(objects.filter(|one| is_pvc(one) || has_keys(one)).map(|one| (identity(&one), one)));
    }
    // The list also finds PVCs that were kept from an earlier revision or install, which the next may take up again.
    let pvcs = Api::<PersistentVolumeClaim>::namespaced(access.client.clone(), access.namespace);
    let listed = match pvcs.list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Vec::new(),
        listed => listed.context("cannot list PVCs")?.items,
    };
    let own = listed.iter().filter(|pvc| pvc.annotation(RELEASE_ANNOTATION) == Some(release));
    let mut live: BTreeMap<String, Value> = own.map(|pvc| json!(pvc)).map(|pvc| (identity(&pvc), pvc)).collect();
    for (key, object) in &applied {
        live.extend(access.find(object).await?.1.map(|found| (key.clone(), json!(found))));
    }

    let mut preserved = Preserved::default();
    for (key, object) in &live {
        preserved.observe(object, applied.get(key).unwrap_or(&Value::Null));
        if is_pvc(object) && object["metadata"]["annotations"][RESOURCE_POLICY] != KEEP {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {RESOURCE_POLICY: KEEP}}}));
            let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
            let marked = pvcs.patch_metadata(name_of(object), &params, &patch).await;
            marked.with_context(|| format!("cannot protect {key} from deletion"))?;
        }
    }
    Ok(preserved)
}

/// Deletes the objects of a failed install that the install after it lacks, as an upgrade would have.
pub(super) async fn delete_leftovers(access: &Access<'_>, release: &str, failed_manifest: &str) -> Result<()> {
    let installed = Release::newest(access, release).await?.context("the release has no record")?;
    let installed = drift::objects(&installed.manifest, release, access.namespace).await?;
    let installed: BTreeSet<String> = installed.iter().map(identity).collect();
    for object in drift::objects(failed_manifest, release, access.namespace).await? {
        if is_pvc(&object) || installed.contains(&identity(&object)) {
            continue;
        }
        if let (api, Some(found)) = access.find(&object).await?
            && found.annotation(RELEASE_ANNOTATION) == Some(release)
            && found.annotation(RESOURCE_POLICY) != Some(KEEP)
        {
            api.delete(found.name(), &DeleteParams::background()).await?;
        }
    }
    Ok(())
}
