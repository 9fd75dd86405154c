//! What lies outside a tenant's namespace: the managers, and the health of the cluster.

use std::ops::Deref;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kube::api::DeleteParams;
use serde_json::{Value, json};
use shoal_lab::{Lab, Node};

use crate::{Objects, Tenant, check_condition, ensure_eq, name_of, text, until};

pub const MANAGER_NAMESPACE: &str = "shoal-system";
/// The name of the Deployment and of its Lease.
const MANAGER: &str = "shoal-manager";
/// The Deployment that runs the chart controller.
const CHARTS: &str = "shoal-charts";

/// The installed manager's replicas.
pub struct Managers {
    lab: Lab,
    objects: Objects,
}

impl Deref for Managers {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

impl Managers {
    pub const REPLICAS: usize = 2;

    pub fn of(tenant: &Tenant) -> Self {
        let objects = Objects { client: tenant.client.clone(), namespace: MANAGER_NAMESPACE.into() };
        Self { lab: tenant.lab.clone(), objects }
    }

    pub async fn pods(&self) -> Result<Vec<Value>> {
        self.list("Pod", &format!("app.kubernetes.io/name={MANAGER}")).await
    }

    /// Who holds the Lease; empty if no one does.
    pub async fn lease_holder(&self) -> Result<String> {
        Ok(text(&self.get("Lease", MANAGER).await?["spec"]["holderIdentity"]))
    }

    /// Waits until a replica holds the Lease, and returns its node.
    pub async fn await_leader_node(&self) -> Result<Node> {
        until("a manager holds the Lease", || async {
            let holder = self.lease_holder().await?;
            let pod = self.pods().await?.into_iter().find(|pod| holder.starts_with(&name_of(pod)));
            text(&pod.with_context(|| format!("its holder is `{holder}`"))?["spec"]["nodeName"]).parse()
        })
        .await
    }

    /// Fetches a path from a replica's own port.
    pub async fn fetch(&self, pod: &str, path: &str) -> Result<String> {
        self.lab.proxied(&format!("namespaces/{MANAGER_NAMESPACE}/pods/{pod}:8080/proxy{path}")).await
    }

    /// The sum, over all replicas, of the series that start with `series`.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        Ok(self.lab.manager_metrics().await?.sum(series))
    }

    /// Deletes a replica's pod with no grace.
    pub async fn kill(&self, pod: &str) -> Result<()> {
        self.delete_with("Pod", pod, &DeleteParams::default().grace_period(0)).await
    }

    pub async fn kill_all(&self) -> Result<()> {
        for pod in self.pods().await? {
            self.kill(&name_of(&pod)).await?;
        }
        Ok(())
    }

    /// Ends every replica, and the one for charts, with no chance to finish its work or to release the Lease, and starts no other.
    pub async fn crash_all(&self) -> Result<()> {
        let all = self.list("Pod", &format!("app.kubernetes.io/name in ({MANAGER}, {CHARTS})")).await?;
        let pods = Vec::from_iter(all.iter().map(name_of));
        try_join_all(pods.iter().map(|pod| self.lab.signal_container(MANAGER_NAMESPACE, pod, "manager", "STOP")))
            .await?;
        self.set_replicas(0).await?;
        try_join_all(pods.iter().map(|pod| self.kill(pod))).await?;
        self.await_ready(0).await
    }

    /// Sets the number of replicas, and waits until exactly so many exist and are ready.
    pub async fn scale(&self, replicas: usize) -> Result<()> {
        self.set_replicas(replicas).await?;
        self.await_ready(replicas).await
    }

    /// As the chart does.
    async fn set_replicas(&self, replicas: usize) -> Result<()> {
        self.patch("Deployment", MANAGER, json!({"spec": {"replicas": replicas}})).await?;
        self.patch("Deployment", CHARTS, json!({"spec": {"replicas": replicas.min(1)}})).await
    }

    async fn await_ready(&self, replicas: usize) -> Result<()> {
        until(&format!("{replicas} managers are ready"), || async {
            let pods = self.pods().await?;
            ensure_eq!(pods.len(), replicas);
            for pod in &pods {
                ensure!(pod["metadata"]["deletionTimestamp"].is_null(), "{} is terminating", name_of(pod));
                check_condition(pod, "Ready=True")?;
                self.fetch(&name_of(pod), "/readyz").await?;
            }
            Ok(())
        })
        .await
    }

    /// Waits until all replicas are ready on different nodes, so that no one node's fault takes them all.
    pub async fn await_spread(&self) -> Result<()> {
        until("the managers are on different nodes", || async {
            self.await_ready(Self::REPLICAS).await?;
            let pods = self.pods().await?;
            let shared = pods.windows(2).find(|pair| pair[0]["spec"]["nodeName"] == pair[1]["spec"]["nodeName"]);
            let Some(pair) = shared else { return Ok(()) };
            self.delete("Pod", &name_of(&pair[1])).await?;
            anyhow::bail!("two share {}", pair[0]["spec"]["nodeName"])
        })
        .await
    }
}

impl Tenant {
    /// Keeps new pods off a node.
    pub async fn taint(&self, node: Node, key: &str) -> Result<()> {
        self.patch("Node", &node.to_string(), json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}})).await
    }

    /// Lifts a node's cordon and taints. Kubernetes puts its own back.
    pub async fn reopen(&self, node: Node) -> Result<()> {
        self.patch("Node", &node.to_string(), json!({"spec": {"unschedulable": null, "taints": null}})).await
    }
}

/// Undoes every fault: the API server, the network, the nodes and the managers are as `cargo lab up` leaves them.
pub async fn restore(tenant: &Tenant) -> Result<()> {
    let lab = &tenant.lab;
    lab.start_api_server().await?;
    lab.heal_all().await?;
    try_join_all(Node::REGULAR.map(|node| async move {
        lab.start_node(node).await?;
        until("the node is open to pods", || tenant.reopen(node)).await?;
        lab.await_node(node).await
    }))
    .await?;
    let managers = Managers::of(tenant);
    managers.scale(Managers::REPLICAS).await?;
    managers.await_spread().await
}
