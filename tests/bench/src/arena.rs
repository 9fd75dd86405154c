//! Gives each contender a fresh namespace, and the cluster to itself.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::json;
use shoal_lab::{Lab, eventually};
use shoal_testkit::Binding;

use crate::contender::{Contender, MEMBERS, NAME};

pub const PATIENCE: Duration = Duration::from_secs(180);
/// Marks what a benchmark made.
pub const LABEL: &str = "lab.test/bench";

pub struct Arena {
    pub lab: Lab,
    client: Client,
}

/// A namespace with one contender's database in it.
pub struct Site<'a> {
    pub lab: &'a Lab,
    pub client: &'a Client,
    pub namespace: String,
}

impl Arena {
    /// Also removes whatever an interrupted benchmark left.
    pub async fn open() -> Result<Self> {
        let lab = Lab::new()?;
        let arena = Self { client: shoal_testkit::admin_client(&lab).await?, lab };
        arena.clear().await?;
        Ok(arena)
    }

    /// An empty namespace for the contender of this title.
    pub async fn site(&self, title: &str) -> Result<Site<'_>> {
        let namespace = format!("bench-{}-{:06x}", title.to_lowercase(), rand::random_range(0..1 << 24));
        let metadata = json!({"name": namespace, "labels": {LABEL: ""}});
        self.lab
            .apply("default", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string())
            .await?;
        Ok(Site { lab: &self.lab, client: &self.client, namespace })
    }

    /// Creates a database, and tells how long it took from apply to ready.
    pub async fn deploy<C: Contender>(&self, contender: &C) -> Result<(Site<'_>, Duration)> {
        let site = self.site(C::TITLE).await?;
        let manifest = contender.manifest(&site.namespace)?;
        let applied = Instant::now();
        self.lab.apply(&site.namespace, &manifest).await?;
        eventually(&format!("{} is ready", C::TITLE), PATIENCE, || contender.check_ready(&site)).await?;
        let elapsed = applied.elapsed();
        eventually(&format!("{} is redundant", C::TITLE), PATIENCE, || contender.check_redundant(&site)).await?;
        Ok((site, elapsed))
    }

    /// Deletes every benchmark's database, and waits until its pods and disks are gone.
    pub async fn clear(&self) -> Result<()> {
        self.lab
            .kubectl(&["delete", "namespaces,plans.shoal.dev,releases.shoal.dev", "--selector", LABEL, "--wait=false"])
            .await?;
        let volumes = Api::<PersistentVolume>::all(self.client.clone());
        // A claim outlives the pod that uses it, and a volume its claim.
        eventually("the last database is gone", PATIENCE, || async {
            let all = volumes.list(&ListParams::default()).await?;
            let namespaces =
                all.iter().filter_map(|volume| volume.spec.as_ref()?.claim_ref.as_ref()?.namespace.as_ref());
            let left = namespaces.filter(|namespace| namespace.starts_with("bench-")).count();
            ensure!(left == 0, "{left} volumes are left");
            Ok(())
        })
        .await
    }

    /// Saves diagnostics for a failed benchmark, and adds their place to its error.
    pub async fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let folder = self.lab.repository().join("target/diagnostics").join(format!("bench-{}", std::process::id()));
        let collect = async {
            let names = "--output=jsonpath={.items[*].metadata.name}";
            let namespaces = self.lab.kubectl(&["get", "namespaces", "--selector", LABEL, names]).await?;
            self.lab.collect_diagnostics(&folder, &namespaces.split_whitespace().collect::<Vec<_>>()).await
        };
        match collect.await {
            Ok(()) => error.context(format!("the benchmark failed; diagnostics are in {}", folder.display())),
            Err(also) => error.context(format!("the benchmark failed, and so did collecting diagnostics ({also:#})")),
        }
    }
}

pub fn address(pod: &Pod) -> Result<IpAddr> {
    Ok(pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()).context("a pod has no address")?.parse()?)
}

impl Site<'_> {
    pub async fn binding(&self) -> Result<Binding> {
        Binding::read(self.client, &self.namespace, &format!("{NAME}-app")).await
    }

    /// The members' pods, if all are there and none is on its way out.
    pub async fn members<C: Contender>(&self) -> Result<Vec<Pod>> {
        let api = Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
        let mut pods = api.list(&ListParams::default().labels(C::MEMBER_SELECTOR)).await?.items;
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
        ensure!(pods.len() == MEMBERS, "{} of {MEMBERS} pods exist", pods.len());
        Ok(pods)
    }
}
