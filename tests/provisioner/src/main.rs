//! The daemon behind the StorageClasses: a local volume for each claim, on the node that the scheduler chose.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use shoal_api::Bytes;
use shoal_lab::{Lab, Node, PROVISIONER, SMALLEST_DISK};

const NODE_LABEL: &str = "lab.test/node";
const RETRY: Duration = Duration::from_secs(1);

/// Provisions, grows and reclaims volumes until killed. Whatever fails is logged and tried again.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (lab, client) = (&Lab::new()?, Client::try_default().await?);
    let api = Api::<PersistentVolume>::all(client.clone());
    let ((claims, claim_writer), (volumes, volume_writer)) = (reflector::store(), reflector::store());
    let claim_changes = watcher(Api::<PersistentVolumeClaim>::all(client.clone()), watcher::Config::default());
    let volume_changes = watcher(api.clone(), watcher::Config::default().labels(NODE_LABEL));
    let mut changes = stream::select(
        claim_changes.default_backoff().reflect(claim_writer).map(drop).boxed(),
        volume_changes.default_backoff().reflect(volume_writer).map(drop).boxed(),
    )
    .ready_chunks(64);

    while !matches!(tokio::time::timeout(RETRY, changes.next()).await, Ok(None)) {
        for claim in claims.state() {
            let volume = claim.spec.as_ref().and_then(|spec| volumes.get(&ObjectRef::new(spec.volume_name.as_ref()?)));
            let served = match volume {
                Some(volume) => grow(lab, &client, &claim, &volume).await,
                None => provision(lab, &api, &claim).await,
            };
            if let Err(error) = served {
                eprintln!("claim {}: {error:#}", claim.name_any());
            }
        }
        for volume in volumes.state().iter().filter(|volume| is_abandoned(volume)) {
            if let Err(error) = reclaim(lab, &api, volume).await {
                eprintln!("volume {}: {error:#}", volume.name_any());
            }
        }
    }
    Ok(())
}

/// The node and size of the disk that a claim is waiting for, if it is waiting for one of ours.
fn wanted_disk(claim: &PersistentVolumeClaim) -> Result<Option<(Node, u64)>> {
    let annotation = |name: &str| claim.annotations().get(&format!("volume.kubernetes.io/{name}"));
    let (Some(spec), Some(node)) = (&claim.spec, annotation("selected-node")) else { return Ok(None) };
    let ours = annotation("storage-provisioner").is_some_and(|name| name == PROVISIONER);
    if !ours || spec.volume_name.is_some() || claim.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    let request = spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()?.get("storage"));
    Ok(Some((node.parse()?, bytes(request.context("it requests no storage")?)?.max(SMALLEST_DISK))))
}

fn bytes(Quantity(size): &Quantity) -> Result<u64> {
    Ok(Bytes::from_quantity(size).with_context(|| format!("{size} is not a size"))?.0)
}

fn is_abandoned(volume: &PersistentVolume) -> bool {
    let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
    let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    phase == Some("Released") && policy == Some("Delete")
}

async fn provision(lab: &Lab, api: &Api<PersistentVolume>, claim: &PersistentVolumeClaim) -> Result<()> {
    let Some((node, bytes)) = wanted_disk(claim)? else { return Ok(()) };
    let name = format!("pvc-{}", claim.uid().context("it has no UID")?);
    lab.create_disk(node, &name, bytes).await?;
    let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node.to_string()]});
    let volume = serde_json::from_value(json!({
        "metadata": {
            "name": name,
            "labels": {NODE_LABEL: node.to_string()},
            "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER},
        },
        "spec": {
            "accessModes": claim.spec.as_ref().map(|spec| &spec.access_modes),
            "storageClassName": claim.spec.as_ref().map(|spec| &spec.storage_class_name),
            "capacity": {"storage": bytes.to_string()},
            "claimRef": claim.object_ref(&()),
            "local": {"path": lab.disk_mount_point(node, &name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
            "persistentVolumeReclaimPolicy": "Delete",
        },
    }))?;
    match api.create(&PostParams::default(), &volume).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        other => Ok(other.map(drop)?),
    }
}

/// Does what a CSI resizer and a kubelet would.
async fn grow(lab: &Lab, client: &Client, claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> Result<()> {
    let bytes = |size| bytes(size).ok();
    let wanted =
        claim.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref()?.get("storage")).and_then(bytes);
    let has = claim.status.as_ref().and_then(|status| status.capacity.as_ref()?.get("storage")).and_then(bytes);
    let Some(wanted) = wanted.filter(|wanted| has.is_some_and(|has| has < *wanted)) else { return Ok(()) };
    lab.grow_disk(volume.labels().get(NODE_LABEL).context("it names no node")?.parse()?, &volume.name_any(), wanted)
        .await?;

    let (capacity, how) = (json!({"capacity": {"storage": wanted.to_string()}}), PatchParams::default());
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &claim.namespace().unwrap_or_default());
    Api::<PersistentVolume>::all(client.clone())
        .patch(&volume.name_any(), &how, &Patch::Merge(json!({"spec": capacity})))
        .await?;
    claims.patch_status(&claim.name_any(), &how, &Patch::Merge(json!({"status": capacity}))).await?;
    Ok(())
}

async fn reclaim(lab: &Lab, api: &Api<PersistentVolume>, volume: &PersistentVolume) -> Result<()> {
    let node = volume.labels().get(NODE_LABEL).context("it names no node")?.parse()?;
    lab.remove_disk(node, &volume.name_any()).await?;
    match api.delete(&volume.name_any(), &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => Ok(other.map(drop)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(provisioner: &str, size: &str, volume: Option<&str>) -> PersistentVolumeClaim {
        let annotations = json!({"volume.kubernetes.io/selected-node": "node2", "volume.kubernetes.io/storage-provisioner": provisioner});
        let spec = json!({"resources": {"requests": {"storage": size}}, "volumeName": volume});
        serde_json::from_value(json!({"metadata": {"annotations": annotations}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_disk_has_the_size_asked_for_unless_xfs_needs_more() {
        assert_eq!(wanted_disk(&claim(PROVISIONER, "2Gi", None)).unwrap(), Some((Node::Node2, 2 << 30)));
        assert_eq!(wanted_disk(&claim(PROVISIONER, "1M", None)).unwrap(), Some((Node::Node2, SMALLEST_DISK)));
        assert_eq!(wanted_disk(&claim(PROVISIONER, "1500M", None)).unwrap(), Some((Node::Node2, 1_500_000_000)));
        assert_eq!(wanted_disk(&claim(PROVISIONER, "1e9", None)).unwrap(), Some((Node::Node2, 1_000_000_000)));
        let fractional = claim(PROVISIONER, "1288490188800m", None);
        assert_eq!(wanted_disk(&fractional).unwrap(), Some((Node::Node2, 1_288_490_189)));
    }

    #[test]
    fn bound_and_foreign_claims_get_no_disk() {
        assert_eq!(wanted_disk(&claim(PROVISIONER, "2Gi", Some("pvc-1"))).unwrap(), None);
        assert_eq!(wanted_disk(&claim("other.test/disk", "2Gi", None)).unwrap(), None);
    }
}
