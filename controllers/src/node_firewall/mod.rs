//! Enforces the Firewalls of one node's members with nftables, for clusters that ignore NetworkPolicy.
//!
//! It takes addresses only from the status of pods, which tenants cannot write, and from Firewalls.

mod ruleset;
#[cfg(test)]
mod tests;

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{FutureExt, StreamExt, stream};
use ipnet::IpNet;
use k8s_openapi::api::core::v1::{Namespace, Pod, PodSpec, PodStatus};
use kube::Client;
pub use ruleset::REMOVAL;
use ruleset::{Seen, ruleset};
use shoal_api::{Firewall, MetricsClients};
use tokio::{io::AsyncWriteExt, process::Command, sync::Notify, time::Instant};

use crate::node::follow;

/// A burst of changes costs one update.
const GATHER: Duration = Duration::from_millis(20);
/// The rules are written again this often, in case something else has flushed them.
const REFRESH: Duration = Duration::from_secs(30);

/// Runs until dropped, or until nft cannot be used.
pub async fn run(client: Client, node: &str, default_allow: &[IpNet], metrics_clients: &MetricsClients) -> Result<()> {
    let (pods, pod_events) = follow::<Pod>(&client, "", trim_pod);
    let (namespaces, namespace_events) = follow::<Namespace>(&client, "", |_| {});
    let (firewalls, firewall_events) = follow::<Firewall>(&client, "", |_| {});
    let changed = Notify::new();
    let watch = stream::select_all([pod_events, namespace_events, firewall_events])
        .for_each(|()| async { changed.notify_one() });
    let enforce = async {
        // An empty cache would read as "no rules", and the ones in force are better than that.
        tokio::try_join!(pods.wait_until_ready(), namespaces.wait_until_ready(), firewalls.wait_until_ready())?;
        let (mut written, mut written_at) = (String::new(), Instant::now());
        loop {
            let (pods, namespaces, firewalls) = (pods.state(), namespaces.state(), firewalls.state());
            let wanted = ruleset(&Seen {
                node,
                default_allow,
                metrics_clients,
                pods: &pods,
                namespaces: &namespaces,
                firewalls: &firewalls,
            });
            if wanted != written || written_at.elapsed() >= REFRESH {
                nft(&wanted).await?;
                (written, written_at) = (wanted, Instant::now());
            }
            let _ = tokio::time::timeout_at(written_at + REFRESH, changed.notified()).await;
            tokio::time::sleep(GATHER).await;
        }
    };
    tokio::select! {
        never = watch.then(|()| std::future::pending()) => never,
        failed = enforce => failed,
    }
}

/// Runs a script, which takes effect whole or not at all.
pub async fn nft(script: &str) -> Result<()> {
    let started = Command::new("nft")
        .args(["--file", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let mut child = started.context("cannot run nft; node-firewall needs the node image")?;
    child.stdin.take().context("no pipe")?.write_all(script.as_bytes()).await?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "nft refuses the rules: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

fn trim_pod(pod: &mut Pod) {
    pod.spec = pod.spec.take().map(|PodSpec { node_name, host_network, .. }| PodSpec {
        node_name,
        host_network,
        ..Default::default()
    });
    pod.status =
        pod.status.take().map(|PodStatus { phase, pod_ips, .. }| PodStatus { phase, pod_ips, ..Default::default() });
}
