//! Stands in for the scheduler, the provisioner and the kubelets.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use futures::StreamExt;
use http::HeaderValue;
use k8s_openapi::api::core::v1::{Container, PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::client::Body;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use shoal_agent::Settings;
use shoal_api::names;
use shoal_lab::eventually;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::engine::Servers;
use super::{agent, layout};
use crate::arena::PATIENCE;

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    settings: Settings,
}

/// One pod, on its node.
struct Runner {
    client: Client,
    pod: Pod,
    address: IpAddr,
    servers: Arc<watch::Sender<Servers>>,
    terminating: watch::Receiver<bool>,
    /// The node that is off.
    lost: watch::Receiver<Option<String>>,
    /// Shared by the pods of a node, as a kubelet writes one status at a time.
    pen: Arc<Mutex<()>>,
}

/// Runs every pod of Shoal's, until one cannot be run.
pub async fn serve(client: Client, lost: watch::Receiver<Option<String>>) -> Result<()> {
    let pods = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default());
    let mut pods = pods.default_backoff().applied_objects().boxed();
    let mut databases = HashMap::<String, Arc<watch::Sender<Servers>>>::new();
    let mut known = HashMap::<Option<String>, watch::Sender<bool>>::new();
    let mut pens = HashMap::<String, Arc<Mutex<()>>>::new();
    let mut runners = JoinSet::new();
    loop {
        let pod = tokio::select! {
            Some(pod) = pods.next() => pod,
            Some(ended) = runners.join_next() => {
                ended??;
                continue;
            }
        };
        let Ok(pod) = pod else { continue };
        if let Some(terminating) = known.get(&pod.uid()) {
            shoal_agent::api::update(terminating, pod.metadata.deletion_timestamp.is_some());
            continue;
        }
        let (sender, terminating) = watch::channel(false);
        known.insert(pod.uid(), sender);
        let Some(database) = pod.labels().get(names::DATABASE_LABEL) else {
            runners.spawn(pass_probe(client.clone(), pod));
            continue;
        };
        let servers = databases.entry(database.clone()).or_default().clone();
        let address = Ipv4Addr::from_bits(Ipv4Addr::new(10, 128, 0, 0).to_bits() + u32::try_from(known.len())?).into();
        let pen = pens.entry(layout::node_of(&pod.name_any())?).or_default().clone();
        runners.spawn(
            Runner { client: client.clone(), pod, address, servers, terminating, lost: lost.clone(), pen }.run(),
        );
    }
}

fn pods_beside(client: Client, pod: &Pod) -> Api<Pod> {
    Api::namespaced(client, &pod.namespace().unwrap_or_default())
}

async fn set_status(api: &Api<Pod>, pod: &Pod, status: Value) -> Result<()> {
    let (name, patch) = (pod.name_any(), Patch::Merge(json!({"status": status})));
    let set = || async { Ok(api.patch_status(&name, &PatchParams::default(), &patch).await.map(drop)?) };
    eventually("a pod's status is written", PATIENCE, set).await
}

/// As large as a kubelet's, since the manager keeps it.
fn container_status(pod: &Pod, is_init: bool, state: Value) -> Value {
    let spec = pod.spec.as_ref();
    let container =
        spec.and_then(|spec| if is_init { spec.init_containers.as_ref()? } else { &spec.containers }.first());
    let Container { name, image, resources, volume_mounts, .. } = container.cloned().unwrap_or_default();
    let mounts =
        volume_mounts.into_iter().flatten().map(|mount| json!({"name": mount.name, "mountPath": mount.mount_path}));
    let digest = "0".repeat(64);
    json!({
        "name": name, "image": image, "imageID": format!("sha256:{digest}"), "containerID": format!("containerd://{digest}"),
        "ready": true, "restartCount": 0, "state": state, "resources": resources, "volumeMounts": Vec::from_iter(mounts),
    })
}

/// Ends a firewall's probe as on a cluster that enforces NetworkPolicy.
async fn pass_probe(client: Client, pod: Pod) -> Result<()> {
    let nodes = pod.annotations().get("shoal.dev/nodes").context("a pod is neither member nor probe")?;
    let found: BTreeMap<&str, &str> = nodes.split(',').map(|node| (node, "Closed")).collect();
    let state = json!({"terminated": {"exitCode": 0, "message": json!(found).to_string()}});
    let container = container_status(&pod, false, state);
    set_status(&pods_beside(client, &pod), &pod, json!({"phase": "Succeeded", "containerStatuses": [container]})).await
}

/// A client with the rights and the priority of a database's agents, on the connections of `client`.
fn as_agent(client: Client, settings: &Settings) -> Result<Client> {
    let account = format!("system:serviceaccount:{}:{}", settings.namespace, names::agent_account(&settings.database));
    let user = HeaderValue::try_from(account)?;
    let service = tower::service_fn(move |mut request: http::Request<Body>| {
        request.headers_mut().insert("impersonate-user", user.clone());
        let client = client.clone();
        async move { client.send(request).await }
    });
    Ok(Client::new(service, settings.namespace.as_str()))
}

impl Runner {
    async fn run(mut self) -> Result<()> {
        let (api, name) = (pods_beside(self.client.clone(), &self.pod), self.pod.name_any());
        let command = self.pod.spec.as_ref().and_then(|spec| spec.containers.first()?.command.clone());
        let uid = format!("--pod-uid={}", self.pod.uid().unwrap_or_default());
        let settings = CommandLine::try_parse_from(command.into_iter().flatten().skip(1).chain([uid]))?.settings;
        let node = layout::node_of(&name)?;
        self.schedule(&api, &node).await?;

        let (client, mut lost) = (as_agent(self.client.clone(), &settings)?, self.lost.clone());
        loop {
            lost.wait_for(|lost| lost.as_ref() != Some(&node)).await?;
            self.servers.send_modify(|servers| servers.house(&name, Some(self.address)));
            let ready = watch::Sender::new(false);
            let has_exited = tokio::select! {
                () = agent::run(client.clone(), &settings, &self.servers, self.terminating.clone(), &ready) => true,
                failed = self.report(&api, ready.subscribe()) => return failed,
                _ = lost.wait_for(|lost| lost.as_ref() == Some(&node)) => false,
            };
            self.servers.send_modify(|servers| servers.house(&name, None));
            if has_exited {
                break;
            }
        }
        self.terminating.wait_for(|terminating| *terminating).await?;
        api.delete(&name, &DeleteParams::default().grace_period(0)).await?;
        Ok(())
    }

    /// Binds the claim and the pod.
    async fn schedule(&self, api: &Api<Pod>, node: &str) -> Result<()> {
        let (name, parameters) = (self.pod.name_any(), PatchParams::default());
        let claims =
            Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), &self.pod.namespace().unwrap_or_default());
        let annotations = json!({"volume.kubernetes.io/selected-node": node});
        let bound = Patch::Merge(json!({"metadata": {"annotations": annotations}, "status": {"phase": "Bound"}}));
        let bind = || async { Ok(claims.patch_status(&name, &parameters, &bound).await?) };
        eventually("a claim is bound", PATIENCE, bind).await?;
        let binding =
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}});
        api.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding).await?;
        Ok(())
    }

    async fn report(&self, api: &Api<Pod>, mut ready: watch::Receiver<bool>) -> Result<()> {
        let probe = self.pod.spec.as_ref().and_then(|spec| spec.containers.first()?.readiness_probe.as_ref());
        let grace = probe.and_then(|probe| Some(probe.period_seconds? * (probe.failure_threshold? - 1)));
        // The least that a kubelet takes to see a pod unready.
        let grace = Duration::from_secs(grace.context("a member has no readiness probe")?.try_into()?);
        let mut is_ready = false;
        loop {
            let truth = if is_ready { "True" } else { "False" };
            let settled = ["PodScheduled", "PodReadyToStartContainers", "Initialized"].map(|kind| (kind, "True"));
            let conditions = settled.into_iter().chain([("ContainersReady", truth), ("Ready", truth)]);
            let status = json!({
                "phase": "Running",
                "podIP": self.address,
                "podIPs": [{"ip": self.address}],
                "conditions": Vec::from_iter(conditions.map(|(kind, truth)| json!({"type": kind, "status": truth}))),
                "initContainerStatuses": [container_status(&self.pod, true, json!({"terminated": {"exitCode": 0}}))],
                "containerStatuses": [container_status(&self.pod, false, json!({"running": {}}))],
            });
            let pen = self.pen.lock().await;
            set_status(api, &self.pod, status).await?;
            drop(pen);
            ready.wait_for(|now| *now != is_ready).await?;
            while is_ready && timeout(grace, ready.wait_for(|now| *now)).await.is_ok() {
                ready.wait_for(|now| !now).await?;
            }
            is_ready = !is_ready;
        }
    }
}
