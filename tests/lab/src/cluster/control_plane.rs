//! etcd, the API server and their companions. They run on the hub, so no node's fault touches them.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use serde_json::json;

use super::credentials::SYSTEM_USER;
use super::network::{API_PORT, HUB, SERVICES};
use crate::machine::files;
use crate::{Lab, Node, eventually};

const API_SERVER: &str = "kube-apiserver";
const CONTROLLERS: &str = "kube-controller-manager";
const SCHEDULER: &str = "kube-scheduler";

/// A command line of `--name=value` flags.
macro_rules! flags {
    ($program:expr $(, $name:literal => $value:expr)* $(,)?) => {
        Vec::from([$program.to_string() $(, format!("--{}={}", $name, $value))*])
    };
}
pub(super) use flags;

impl Lab {
    pub(super) async fn start_control_plane(&self) -> Result<()> {
        let kubeconfig = self.system_kubeconfig();
        self.start_etcd()?;
        self.start_api_server().await?;
        let corefile = self.state().join("Corefile");
        let zone = format!("kubernetes cluster.local {{\nkubeconfig \"{}\" lab\n}}", kubeconfig.display());
        files::write(&corefile, format!(". {{\n{zone}\n}}\n"))?;
        self.daemon("coredns").start(&flags!("coredns", "conf" => corefile.display()))
    }

    pub(super) fn start_etcd(&self) -> Result<()> {
        self.daemon("etcd").start(&flags!(self.etcd().display(), "data-dir" => self.state().join("etcd").display()))
    }

    fn start_controllers(&self) -> Result<()> {
        let kubeconfig = self.system_kubeconfig();
        self.daemon(CONTROLLERS).start(&flags!(CONTROLLERS,
            "kubeconfig" => kubeconfig.display(),
            "leader-elect" => false,
            "secure-port" => 0,
            "node-monitor-grace-period" => "20s",
            "root-ca-file" => self.credential("ca.crt").display(),
            "service-account-private-key-file" => self.credential("accounts.key").display(),
            "flex-volume-plugin-dir" => self.state().join("volume-plugins").display(),
        ))?;
        self.daemon(SCHEDULER).start(&flags!(SCHEDULER,
            "kubeconfig" => kubeconfig.display(),
            "leader-elect" => false,
            "secure-port" => 0,
        ))
    }

    /// The hub's own kube-proxy. It borrows a node's name, which it needs to start, and nothing else of that node.
    pub(super) fn start_client_proxy(&self) -> Result<()> {
        self.daemon("kube-proxy").start(&self.kube_proxy(Node::Node1))
    }

    /// The hub reaches Services as a node does, so it runs node-reset as one does, from this build of the manager.
    pub(crate) async fn start_client_reset(&self, manager: &std::path::Path) -> Result<()> {
        let (daemon, program) = (self.daemon("node-reset"), self.state().join("node-reset"));
        if files::update_copy(manager, &program)? {
            daemon.stop().await?;
        }
        daemon.start(&flags!(program.display(),
            "kubeconfig" => self.system_kubeconfig().display(),
            "node" => "hub",
            "node-controllers" => "node-reset",
        ))
    }

    /// Starts the API server, or thaws it, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<()> {
        self.start_api_server_alone().await?;
        self.start_controllers()
    }

    pub(super) async fn start_api_server_alone(&self) -> Result<()> {
        let policy = self.state().join("audit-policy.json");
        let rules = json!([
            {"level": "None", "users": [SYSTEM_USER, "system:apiserver"]},
            {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
        ]);
        let document = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
        files::write(&policy, document.to_string())?;

        let daemon = self.daemon(API_SERVER);
        daemon.start(&flags!(API_SERVER,
            "etcd-servers" => "http://127.0.0.1:2379",
            "advertise-address" => HUB,
            "secure-port" => API_PORT,
            "service-cluster-ip-range" => SERVICES,
            "tls-cert-file" => self.credential("server.crt").display(),
            "tls-private-key-file" => self.credential("server.key").display(),
            "token-auth-file" => self.credential("tokens.csv").display(),
            "service-account-issuer" => "https://kubernetes.default.svc",
            "service-account-key-file" => self.credential("accounts.pub").display(),
            "service-account-signing-key-file" => self.credential("accounts.key").display(),
            "authorization-mode" => "RBAC",
            "enable-admission-plugins" => "OwnerReferencesPermissionEnforcement",
            "allow-privileged" => true,
            "kubelet-preferred-address-types" => "InternalIP",
            "audit-policy-file" => policy.display(),
            "audit-log-path" => self.audit_file().display(),
            // In megabytes. Readers keep an offset, so the file must not rotate.
            "audit-log-maxsize" => 1 << 20,
        ))?;
        self.thaw_api_server()?;
        eventually("the API server is ready", Duration::from_secs(120), || self.kubectl(&["get", "--raw=/readyz"]))
            .await
            .with_context(|| format!("see {}", daemon.log().display()))?;
        Ok(())
    }

    /// Kills the API server: its connections are reset and new ones refused. Kubernetes' controllers go with it, since
    /// their watches would take up to a minute to come back, and until then they declare sound nodes dead.
    pub async fn stop_api_server(&self) -> Result<()> {
        self.daemon(CONTROLLERS).stop().await?;
        self.daemon(SCHEDULER).stop().await?;
        self.daemon(API_SERVER).stop().await
    }

    /// Suspends the API server: its connections stay open and silent.
    pub fn freeze_api_server(&self) -> Result<()> {
        self.daemon(API_SERVER).signal(Signal::SIGSTOP)
    }

    pub fn thaw_api_server(&self) -> Result<()> {
        self.daemon(API_SERVER).signal(Signal::SIGCONT)
    }
}
