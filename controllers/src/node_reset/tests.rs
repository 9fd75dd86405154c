use std::{sync::Arc, time::Duration};

use serde_json::{from_value, json};

use super::{
    decide::{PROBE_PERIOD, Tracker},
    kernel::Flow,
    view::backends,
};

/// One node's tracker. The members are 10.0.N.1 on the nodes 192.0.2.N, for N from 1 to 3, and 10.0.1.9 is a pooler.
#[derive(Default)]
struct Watcher {
    tracker: Tracker,
    now: Duration,
    /// Whether Kubernetes has marked the pods of node 1 unready.
    is_marked: bool,
}

impl Watcher {
    /// Member 1 leads, and all nodes but `silent` have answered.
    fn settled(silent: &[u8]) -> Self {
        let mut watcher = Self::default();
        watcher.route(&["10.0.1.1"], &["10.0.2.1", "10.0.3.1"]);
        watcher.wait(1, silent);
        watcher
    }

    fn route(&mut self, read_write: &[&str], read_only: &[&str]) {
        let pod = |(node, last): (u8, u8)| {
            let ready = if self.is_marked && node == 1 { "False" } else { "True" };
            let status = json!({
                "hostIP": format!("192.0.2.{node}"),
                "podIPs": [{"ip": format!("10.0.{node}.{last}")}],
                "conditions": [{"type": "Ready", "status": ready}],
            });
            let metadata = json!({"namespace": "shop", "labels": {"shoal.dev/database": "orders"}});
            Arc::new(from_value(json!({"metadata": metadata, "spec": {"containers": []}, "status": status})).unwrap())
        };
        let slice = |(service, addresses): (&str, &[&str])| {
            let labels =
                json!({"shoal.dev/database": "orders", "kubernetes.io/service-name": format!("orders-{service}")});
            let endpoints = Vec::from_iter(addresses.iter().map(|address| json!({"addresses": [address]})));
            let metadata = json!({"namespace": "shop", "labels": labels});
            let slice =
                json!({"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints, "ports": [{"port": 5432}]});
            Arc::new(from_value(slice).unwrap())
        };
        let slices = [("rw", read_write), ("ro", read_only), ("pooled", &["10.0.1.9"]), ("members", &["10.0.1.1"])];
        self.tracker.observe(backends(&[(1, 1), (2, 1), (3, 1), (1, 9)].map(pod), &slices.map(slice)), self.now);
    }

    fn fail_over(&mut self) {
        self.route(&["10.0.2.1"], &["10.0.3.1"]);
    }

    /// Lets time pass while these nodes do not answer. Returns the number of probes.
    fn wait(&mut self, seconds: u64, silent: &[u8]) -> usize {
        let (end, mut probes) = (self.now + Duration::from_secs(seconds), 0);
        while self.now < end {
            let started = self.tracker.start_probes(self.now);
            (self.now, probes) = (self.now + PROBE_PERIOD, probes + started.len());
            for node in started {
                let is_silent = silent.iter().any(|last| node.to_string() == format!("192.0.2.{last}"));
                self.tracker.record(node, !is_silent, self.now);
            }
        }
        probes
    }

    fn targets(&self) -> String {
        let targets = self.tracker.targets(self.now);
        Vec::from_iter(targets.iter().map(|one| format!("{} {:?}", one.address.ip(), one.cause))).join(", ")
    }
}

#[test]
fn a_healthy_database_causes_no_probes_and_no_resets() {
    let mut watcher = Watcher::settled(&[]);
    assert_eq!((watcher.wait(60, &[1, 2, 3]), watcher.targets()), (0, String::new()));
}

#[test]
fn a_deposed_leader_loses_its_clients_at_once_and_its_failed_node_soon_after() {
    let mut watcher = Watcher::settled(&[]);
    watcher.fail_over();
    assert_eq!(watcher.targets(), "10.0.1.1 Deposed");
    watcher.wait(2, &[1]);
    assert_eq!(watcher.targets(), "10.0.1.1 Unreachable, 10.0.1.9 Unreachable");
    watcher.wait(20, &[1]);
    watcher.wait(1, &[]);
    assert_eq!(watcher.targets(), "", "the node answers again");
    watcher.wait(130, &[1]);
    assert_eq!(watcher.targets(), "", "no rule lasts for ever");
}

#[test]
fn a_switchover_spares_the_pooler_and_the_former_leader_once_it_has_rejoined() {
    let mut watcher = Watcher::settled(&[]);
    watcher.fail_over();
    watcher.wait(5, &[]);
    assert_eq!(watcher.targets(), "10.0.1.1 Deposed");
    watcher.route(&["10.0.2.1"], &["10.0.1.1", "10.0.3.1"]);
    assert_eq!(watcher.targets(), "");
}

#[test]
fn a_replica_that_leaves_the_service_keeps_its_clients_unless_its_node_has_failed() {
    let mut watcher = Watcher::settled(&[]);
    watcher.route(&["10.0.1.1"], &["10.0.2.1"]);
    watcher.wait(1, &[3]);
    watcher.wait(1, &[]);
    watcher.wait(1, &[3]);
    assert_eq!(watcher.targets(), "");
    watcher.wait(1, &[3]);
    assert_eq!(watcher.targets(), "10.0.3.1 Unreachable");
}

#[test]
fn a_node_that_has_never_answered_is_not_taken_for_failed() {
    let mut watcher = Watcher::settled(&[1]);
    watcher.fail_over();
    watcher.wait(100, &[1]);
    assert_eq!(watcher.targets(), "");
}

#[test]
fn a_leader_without_a_successor_keeps_its_clients_until_kubernetes_marks_it_unready() {
    let mut watcher = Watcher::settled(&[]);
    watcher.wait(50, &[1]);
    assert_eq!(watcher.targets(), "");
    watcher.is_marked = true;
    watcher.route(&["10.0.1.1"], &["10.0.2.1", "10.0.3.1"]);
    watcher.wait(2, &[1]);
    assert_eq!(watcher.targets(), "10.0.1.1 Unreachable, 10.0.1.9 Unreachable");
}

#[test]
fn an_address_that_no_pod_of_the_database_has_is_never_a_target() {
    let mut watcher = Watcher::default();
    watcher.route(&["10.9.9.9"], &[]);
    watcher.fail_over();
    assert_eq!(watcher.targets(), "");
}

#[test]
fn conntrack_lines_are_read_in_the_direction_of_replies() {
    let line = "tcp      6 86399 ESTABLISHED src=10.0.2.7 dst=10.96.0.5 sport=40000 dport=5432 \
                src=10.0.1.1 dst=192.0.2.2 sport=5432 dport=1234 [ASSURED] mark=0 use=1";
    let (server, client) = ("10.0.1.1:5432".parse().unwrap(), "192.0.2.2:1234".parse().unwrap());
    assert_eq!(Flow::parse(line), Some(Flow { server, client, is_through_service: true }));
    assert!(!Flow::parse(&line.replace("10.96.0.5", "10.0.1.1")).unwrap().is_through_service);
    assert_eq!(Flow::parse("conntrack v1.4.8: 3 flow entries have been shown."), None);
}
