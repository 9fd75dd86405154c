//! Nodes, seen from outside: their names and their power switches.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use tokio::process::Command;

use crate::machine::files;
use crate::{Lab, Run, eventually, outside};

/// How often a kubelet renews its Lease.
const HEARTBEAT: TimeDelta = TimeDelta::seconds(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Node1 = 1,
    Node2,
    Node3,
    /// The spare, which joins the cluster when it is first started.
    Node4,
}

impl Node {
    /// The nodes that `up` starts.
    pub const REGULAR: [Self; 3] = [Self::Node1, Self::Node2, Self::Node3];
    pub const ALL: [Self; 4] = [Self::Node1, Self::Node2, Self::Node3, Self::Node4];

    /// The regular nodes but this one.
    pub fn others(self) -> impl Iterator<Item = Self> {
        Self::REGULAR.into_iter().filter(move |other| *other != self)
    }

    pub fn address(self) -> String {
        format!("10.77.0.1{}", self as u8)
    }

    pub fn pod_range(self) -> String {
        format!("10.244.{}.0/24", self as u8)
    }

    pub fn zone(self) -> String {
        format!("zone{}", self as u8)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "node{}", *self as u8)
    }
}

impl FromStr for Node {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|node| node.to_string() == name);
        found.with_context(|| format!("the lab has no node `{name}`; its nodes are node1 to node4"))
    }
}

impl Lab {
    pub(crate) fn node_folder(&self, node: Node) -> PathBuf {
        self.state().join(node.to_string())
    }

    pub(crate) fn containerd_socket(&self, node: Node) -> PathBuf {
        self.node_folder(node).join("containerd.sock")
    }

    /// Exists once a node's process 1 has made all its mounts.
    pub(super) fn booted_marker(&self, node: Node) -> PathBuf {
        self.node_folder(node).join("booted")
    }

    /// Whether the node is powered on, cut off or not.
    pub fn is_running(&self, node: Node) -> bool {
        self.daemon(node).pid().is_some()
    }

    /// Powers a node on, unless it is, and gives it every loaded image. Needs no API server.
    pub async fn start_node(&self, node: Node) -> Result<()> {
        self.require_up()?;
        if !self.is_running(node) {
            self.halt_node(node).await?;
            self.on_network(Some(node), "conntrack").arg("--flush").run().await?;
            self.unplug_dead_pods(node).await?;
            self.plug_in(node).await?;
            self.daemon(node).start(&[self.own_program().display().to_string(), "boot".into(), node.to_string()])?;
        }
        eventually(&format!("{node} boots"), Duration::from_secs(60), || async {
            ensure!(self.containerd_socket(node).exists(), "see {}", self.daemon(node).log().display());
            self.ctr(node).arg("version").run().await
        })
        .await?;
        self.import_images(node).await
    }

    /// Waits until a node's kubelet answers and Kubernetes schedules pods to it.
    pub async fn await_node(&self, node: Node) -> Result<()> {
        eventually(&format!("{node} is ready"), Duration::from_secs(120), || async {
            // A node whose heartbeat is overdue still counts as ready, and may be declared dead a moment later.
            let lease = [
                "get",
                "lease",
                &node.to_string(),
                "--namespace=kube-node-lease",
                "--output=jsonpath={.spec.renewTime}",
            ];
            let age = Utc::now() - self.kubectl(&lease).await?.parse::<DateTime<Utc>>()?;
            ensure!(age < HEARTBEAT, "its last heartbeat was {} s ago", age.num_seconds());
            let shown = r#"--output=jsonpath={.status.conditions[?(@.type=="Ready")].status} {.spec.taints[*].key}"#;
            let state = self.kubectl(&["get", "node", &node.to_string(), shown]).await?;
            let held_back = state.contains("/not-ready") || state.contains("/unreachable");
            ensure!(state.starts_with("True") && !held_back, "its readiness and taints are `{state}`");
            self.proxied(&format!("nodes/{node}/proxy/healthz")).await.map(drop)
        })
        .await
    }

    /// Powers a node off: all its processes die at once, and no peer hears a connection close.
    pub async fn stop_node(&self, node: Node) -> Result<()> {
        self.cut_node(node).await?;
        self.halt_node(node).await
    }

    /// Powers the spare off and takes it out of the cluster.
    pub async fn remove_spare(&self) -> Result<()> {
        self.stop_node(Node::Node4).await?;
        self.kubectl(&["delete", "node", &Node::Node4.to_string(), "--ignore-not-found"]).await?;
        let there = format!("--field-selector=spec.nodeName={}", Node::Node4);
        self.kubectl(&["delete", "pods", "--all-namespaces", "--force", &there]).await.map(drop)
    }

    pub(super) async fn halt_node(&self, node: Node) -> Result<()> {
        let _disks = self.lock_disks(node).await?;
        self.daemon(node).stop().await?;
        eventually(&format!("{node}'s processes exit"), Duration::from_secs(60), || async {
            self.remove_cgroups(node)
        })
        .await?;
        files::remove(&self.booted_marker(node))?;
        files::remove(&self.containerd_socket(node))
    }

    /// A command in a node's mount and process namespaces, if it has booted.
    pub(super) fn in_node(&self, node: Node, program: &str) -> Option<Command> {
        let pid = self.daemon(node).pid().filter(|_| self.booted_marker(node).exists())?;
        let mut command = outside("nsenter");
        command.args([format!("--mount=/proc/{pid}/ns/mnt"), format!("--pid=/proc/{pid}/ns/pid_for_children")]);
        command.args(["--", program]);
        Some(command)
    }

    pub(crate) fn ctr(&self, node: Node) -> Command {
        let mut command = outside("ctr");
        command.arg("--address").arg(self.containerd_socket(node)).args(["--namespace", "k8s.io"]);
        command
    }
}
