//! Which servers' connections to reset, and which nodes to probe. Times are durations since the process started.
//!
//! A wrong reset costs a client its transaction, and a wrong rule keeps it from reconnecting. So a node counts as failed only
//! if the API shows trouble on it, it does not answer this node, and it has answered before, which a firewall would prevent.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use super::view::Backend;

/// How often a suspect node is probed, and how long it has to answer.
pub(super) const PROBE_PERIOD: Duration = Duration::from_millis(500);
/// The unanswered probes in a row after which it counts as failed.
const MISSES: u8 = 3;
/// How often a node is probed until its first answer.
const FIRST_ANSWER_PERIOD: Duration = Duration::from_secs(30);
/// Long enough for kube-proxy to follow, and for a client that was connecting to send its SYN again.
const DEPOSED_FOR: Duration = Duration::from_secs(15);
/// By then Kubernetes has taken a failed node's pods out of their Services, and their addresses may go to other pods.
const FAILED_FOR: Duration = Duration::from_secs(120);

/// A server whose connections are reset, and to which new ones are refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub(super) address: SocketAddr,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// `-rw` has just stopped leading to it. Only connections through a Service are reset, as other members still need it.
    Deposed,
    /// Its node has failed. Direct connections are reset too, such as those of MongoDB's drivers.
    Unreachable,
}

#[derive(Default)]
struct Node {
    /// Whether one of its pods is unready or in no Service.
    is_suspect: bool,
    has_answered: bool,
    probed_at: Option<Duration>,
    is_probing: bool,
    misses: u8,
    failed_at: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Tracker {
    backends: Vec<Backend>,
    nodes: BTreeMap<IpAddr, Node>,
    deposed_at: BTreeMap<SocketAddr, Duration>,
}

impl Tracker {
    pub(super) fn observe(&mut self, backends: Vec<Backend>, now: Duration) {
        let leaders =
            |all: &[Backend]| BTreeSet::from_iter(all.iter().filter(|one| one.is_leader).map(|one| one.address));
        self.deposed_at.retain(|_, since| now < *since + DEPOSED_FOR);
        self.deposed_at.extend(leaders(&self.backends).difference(&leaders(&backends)).map(|address| (*address, now)));

        let mut earlier = std::mem::take(&mut self.nodes);
        for backend in &backends {
            let known = || Node { is_suspect: false, ..earlier.remove(&backend.node).unwrap_or_default() };
            self.nodes.entry(backend.node).or_insert_with(known).is_suspect |= !(backend.is_routed && backend.is_ready);
        }
        for node in self.nodes.values_mut().filter(|node| !node.is_suspect) {
            (node.misses, node.failed_at) = (0, None);
        }
        self.backends = backends;
    }

    /// The nodes to probe now. Each result must come back through [`record`](Self::record).
    pub(super) fn start_probes(&mut self, now: Duration) -> Vec<IpAddr> {
        let start = |(address, node): (&IpAddr, &mut Node)| {
            let period = match (node.has_answered, node.is_suspect) {
                (false, _) => FIRST_ANSWER_PERIOD,
                (true, true) => PROBE_PERIOD,
                (true, false) => return None,
            };
            let is_due = !node.is_probing && node.probed_at.is_none_or(|at| now >= at + period);
            is_due.then(|| {
                (node.is_probing, node.probed_at) = (true, Some(now));
                *address
            })
        };
        self.nodes.iter_mut().filter_map(start).collect()
    }

    pub(super) fn record(&mut self, address: IpAddr, has_answered: bool, now: Duration) {
        let Some(node) = self.nodes.get_mut(&address) else { return };
        (node.is_probing, node.has_answered) = (false, node.has_answered || has_answered);
        let is_miss = !has_answered && node.has_answered && node.is_suspect;
        node.misses = if is_miss { node.misses.saturating_add(1) } else { 0 };
        node.failed_at = (node.misses >= MISSES).then(|| node.failed_at.unwrap_or(now));
    }

    /// Sorted. A ready leader is never one: its clients have nowhere else to go, and it may yet come back in reach.
    pub(super) fn targets(&self, now: Duration) -> Vec<Target> {
        let mut causes = BTreeMap::new();
        let deposed = self.deposed_at.iter().filter(|(_, since)| now < **since + DEPOSED_FOR);
        causes.extend(deposed.map(|(address, _)| (*address, Cause::Deposed)));
        let has_failed = |one: &Backend| self.nodes.get(&one.node).and_then(|node| node.failed_at);
        let is_lost = |one: &&Backend| {
            has_failed(one).is_some_and(|at| now < at + FAILED_FOR) && !(one.is_leader && one.is_ready)
        };
        causes.extend(self.backends.iter().filter(is_lost).map(|one| (one.address, Cause::Unreachable)));
        // It has rejoined as a replica, or another pod has its address by now.
        for backend in self.backends.iter().filter(|one| one.is_routed && !is_lost(one)) {
            causes.remove(&backend.address);
        }
        causes.into_iter().map(|(address, cause)| Target { address, cause }).collect()
    }
}
