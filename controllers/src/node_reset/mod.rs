//! Resets the connections that the clients on one node have to a deposed leader, or to a database pod on a failed node.
//!
//! Such a server closes nothing, and most drivers have no timeout, so they would wait for minutes or for ever. The decision
//! needs nothing from the manager but its EndpointSlices, and every address is checked against the status of a pod.

mod decide;
mod kernel;
mod segment;
#[cfg(test)]
mod tests;
mod view;

use std::{collections::BTreeMap, io::ErrorKind, net::IpAddr, time::Duration};

use anyhow::{Context, Result};
use futures::{FutureExt, StreamExt, stream, stream::FuturesUnordered};
use k8s_openapi::api::{core::v1::Pod, discovery::v1::EndpointSlice};
pub use kernel::REMOVAL;
use kube::Client;
use tokio::{
    net::TcpStream,
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use self::decide::{PROBE_PERIOD, Target, Tracker};
use crate::{node::follow_own, node_firewall::nft};

/// kube-proxy's health port. A refusal shows as well as an answer that the node is up.
const PROBE_PORT: u16 = 10256;
/// A burst of changes costs one update.
const GATHER: Duration = Duration::from_millis(50);
/// How often the rules are renewed while there are any.
const RENEWAL: Duration = Duration::from_secs(1);
/// The connections to a new target are prompted with so many renewals, as Linux limits the rate of its answers.
const PROMPTS: u8 = 3;

/// Runs until dropped. It fails at the start if the node lacks something that it needs.
pub async fn run(client: Client) -> Result<()> {
    kernel::check().await.context("node-reset cannot work on this node; set the chart's nodeReset.enabled to false")?;
    let (pods, pod_events) = follow_own::<Pod>(&client, view::trim_pod);
    let (slices, slice_events) = follow_own::<EndpointSlice>(&client, |_| {});
    let changed = Notify::new();
    let watch = stream::select(pod_events, slice_events).for_each(|()| async { changed.notify_one() });
    let reset = async {
        tokio::try_join!(pods.wait_until_ready(), slices.wait_until_ready())?;
        let (mut tracker, mut probes, mut rules) = (Tracker::default(), FuturesUnordered::new(), Rules::default());
        let started = Instant::now();
        changed.notify_one();
        loop {
            tokio::select! {
                () = changed.notified() => {
                    sleep(GATHER).await;
                    tracker.observe(view::backends(&pods.state(), &slices.state()), started.elapsed());
                }
                Some(Ok((node, has_answered))) = probes.next() => tracker.record(node, has_answered, started.elapsed()),
                () = sleep(PROBE_PERIOD) => {}
            }
            // In tasks of their own, so that a slow update of the rules does not make a node look silent.
            probes.extend(tracker.start_probes(started.elapsed()).into_iter().map(|node| tokio::spawn(probe(node))));
            if let Err(error) = rules.update(tracker.targets(started.elapsed())).await {
                tracing::warn!("cannot reset connections; trying again: {error:#}");
            }
        }
    };
    tokio::select! {
        never = watch.then(|()| std::future::pending()) => never,
        failed = reset => failed,
    }
}

/// Whether a node's kernel answers. It does so however busy the node is.
async fn probe(node: IpAddr) -> (IpAddr, bool) {
    let is_silent = match timeout(PROBE_PERIOD, TcpStream::connect((node, PROBE_PORT))).await {
        Ok(Ok(_)) => false,
        Ok(Err(error)) => matches!(error.kind(), ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable),
        Err(_) => true,
    };
    (node, !is_silent)
}

/// What the kernel was last told.
#[derive(Default)]
struct Rules {
    /// Each with the number of times that its connections have been prompted.
    targets: BTreeMap<Target, u8>,
    written_at: Option<Instant>,
}

impl Rules {
    async fn update(&mut self, targets: Vec<Target>) -> Result<()> {
        let is_fresh = targets.is_empty() || self.written_at.is_some_and(|at| at.elapsed() < RENEWAL);
        if is_fresh && self.targets.keys().eq(&targets) {
            return Ok(());
        }
        nft(&kernel::ruleset(&targets)).await?;
        let prompted = |target: Target| (target, self.targets.get(&target).map_or(0, |count| count.saturating_add(1)));
        (self.targets, self.written_at) = (targets.into_iter().map(prompted).collect(), Some(Instant::now()));
        let recent = self.targets.iter().filter(|(_, count)| **count < PROMPTS).map(|(target, _)| *target);
        kernel::prompt(&Vec::from_iter(recent)).await
    }
}
