//! Looks at each object of a release: puts back what has drifted, and sees whether it is ready.

use std::collections::HashSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    access::Access,
    drift,
    preserve::{Preserved, has_keys},
    progress::pods_of,
    readiness::{Readiness, readiness},
};
use crate::meta::{Meta, controller_of, digest};

/// The name under which Helm applies. With another, the two would contest the same fields.
pub(super) const HELM: &str = "helm";

/// Versions of objects that only seem to have drifted, as the API server has filled a field in or spelt it otherwise.
#[derive(Default)]
pub(super) struct Settled(Mutex<HashSet<String>>);

impl Settled {
    /// Forgetting costs one write for each, which changes nothing.
    const LIMIT: usize = 50_000;

    async fn add(&self, version: String) {
        let mut all = self.0.lock().await;
        if all.len() >= Self::LIMIT {
            all.clear();
        }
        all.insert(version);
    }
}

#[derive(Default)]
pub(super) struct Inspection {
    /// The first object that is not ready, and why.
    pub(super) unready: Option<String>,
    /// The objects that had drifted.
    pub(super) restored: Vec<String>,
    /// The Deployments, StatefulSets and DaemonSets, as they are now.
    pub(super) workloads: Vec<Value>,
}

pub(super) async fn inspect(
    access: &Access<'_>,
    settled: &Settled,
    release: &str,
    manifest: &str,
) -> Result<Inspection> {
    let mut inspection = Inspection::default();
    for mut wanted in drift::objects(manifest, release, access.namespace).await? {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (kind, name) = (text(&wanted["kind"]), text(&wanted["metadata"]["name"]));
        let (api, found) = access.find(&wanted).await?;
        let mut object = json!(found);
        let mut preserved = Preserved::default();
        preserved.observe(&object, &wanted);
        preserved.adjust(&mut wanted);
        let version =
            digest(json!([object["metadata"]["uid"], object["metadata"]["resourceVersion"], wanted]).to_string());
        let differs = object.is_null() || !drift::conforms(&object, &wanted);
        // A Job that has been cleared away must not run again, and one that exists cannot change.
        if kind != "Job" && differs && !settled.0.lock().await.contains(&version) {
            // What is preserved was decided from this version. A Job may be filling a key right now.
            if has_keys(&object) {
                wanted["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
            }
            match api.patch(&name, &PatchParams::apply(HELM).force(), &Patch::Apply(&wanted)).await {
                Ok(now) if json!(now.metadata.resource_version) == object["metadata"]["resourceVersion"] => {
                    settled.add(version).await
                }
                Ok(now) => {
                    inspection.restored.push(format!("{kind} {name}"));
                    object = json!(now);
                }
                // Helm 3 lets a chart set a field that the kind does not have. Such an object cannot be applied at all.
                Err(kube::Error::Api(status))
                    if status.message.contains("not declared in schema") && !object.is_null() =>
                {
                    settled.add(version).await;
                }
                Err(kube::Error::Api(status)) if status.is_invalid() || status.is_forbidden() => {
                    let why =
                        format!("{kind} {name} differs from the chart, and cannot be put back: {}", status.message);
                    inspection.unready.get_or_insert(why);
                }
                Err(error) => return Err(error).with_context(|| format!("cannot put {kind} {name} back")),
            }
        }
        if let Readiness::Unready(why) = readiness(&object) {
            inspection.unready.get_or_insert(format!("{kind} {name} is not ready: {why}"));
            if kind == "StatefulSet" && object["status"]["observedGeneration"] == object["metadata"]["generation"] {
                delete_abandoned_pods(access, &object).await?;
            }
        }
        if object["apiVersion"] == "apps/v1" && matches!(kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet") {
            inspection.workloads.push(object);
        }
    }
    Ok(inspection)
}

/// A StatefulSet waits for ever for the broken pod of a template that it no longer has, so a rollback alone would not help.
async fn delete_abandoned_pods(access: &Access<'_>, set: &Value) -> Result<()> {
    let (pods, status) = (Api::<Pod>::namespaced(access.client.clone(), access.namespace), &set["status"]);
    if set["spec"]["updateStrategy"]["type"] == "OnDelete" {
        return Ok(());
    }
    for pod in pods_of(access, set).await? {
        let template = json!(pod.label("controller-revision-hash"));
        let is_abandoned = template != status["updateRevision"] && template != status["currentRevision"];
        let is_its = controller_of(&pod.metadata).is_some_and(|owner| set["metadata"]["uid"] == owner.uid);
        if is_its && is_abandoned && !pod.is_deleting() && readiness(&json!(pod)) != Readiness::Ready {
            pods.delete(pod.name(), &DeleteParams::default()).await?;
        }
    }
    Ok(())
}
