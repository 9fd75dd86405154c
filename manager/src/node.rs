//! The process that the DaemonSet runs on each node.

use anyhow::Result;
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::Api;
use shoal_controllers::{node_cgroup, node_firewall, node_reset, runtime::CALL_DEADLINE};
use tokio::signal::unix::{SignalKind, signal};

use crate::{Options, client};

const DAEMON_SET: &str = "shoal-node";

/// The rules outlast the process, so that an upgrade opens nothing. They go with the DaemonSet, as stale ones would keep
/// every later client out.
pub(crate) async fn serve(options: &Options, node: &str) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (client, _) = client::connect(options).await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), node, "starting");
    let runs = |name: &str| options.node_controllers.iter().any(|chosen| chosen == name);
    if !runs("node-firewall") {
        // They may be left from before it was turned off. Where they cannot be removed, none were ever written.
        let _ = node_firewall::nft(node_firewall::REMOVAL).await;
    }
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        failed = node_firewall::run(client.clone(), node, &options.default_allow, &options.metrics_clients), if runs("node-firewall") => return failed,
        failed = node_cgroup::run(client.clone(), node), if runs("node-cgroup") => return failed,
        failed = node_reset::run(client.clone()), if runs("node-reset") => return failed,
    }
    if runs("node-reset") {
        // If this fails, the rules expire by themselves.
        let _ = node_firewall::nft(node_reset::REMOVAL).await;
    }
    let namespace = options.namespace.as_deref().unwrap_or(client.default_namespace());
    let asked =
        tokio::time::timeout(CALL_DEADLINE, Api::<DaemonSet>::namespaced(client.clone(), namespace).get(DAEMON_SET))
            .await;
    let is_uninstalled = match asked {
        Ok(Ok(found)) => found.metadata.deletion_timestamp.is_some(),
        // Its account goes at the same time.
        Ok(Err(kube::Error::Api(status))) => matches!(status.code, 401 | 403 | 404),
        _ => false,
    };
    tracing::info!(is_uninstalled, "stopping");
    if is_uninstalled { node_firewall::nft(node_firewall::REMOVAL).await } else { Ok(()) }
}
