//! The API server as its administrator: through kubectl and helm.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::{Engine, Lab, Node, Output, Run};

/// Signals the one live process of the programs `$1` whose parent is not another. The stock images have no `pgrep`.
const SIGNAL_ENGINE: &str = r#"
for stat in /proc/[0-9]*/stat; do
    read -r pid name state parent _ <"$stat" || continue
    for program in $1; do
        if [ "$name" = "($program)" ] && [ "$state" != Z ] && read -r above <"/proc/$parent/comm" && [ "$above" != "$program" ]; then
            kill "-$0" "$pid" && exit
        fi
    done
done 2>/dev/null
echo "no engine is running" >&2
exit 1"#;

impl Lab {
    pub(crate) fn client_environment(&self) -> [(&'static str, PathBuf); 4] {
        [
            ("KUBECONFIG", self.kubeconfig()),
            ("KUBECACHEDIR", self.state().join("cache/kubectl")),
            ("HELM_CACHE_HOME", self.state().join("cache/helm")),
            ("NO_PROXY", "*".into()),
        ]
    }

    fn client_command(&self, program: &str) -> Command {
        let mut command = self.on_network(None, self.clients().join(program));
        command.envs(self.client_environment());
        command
    }

    /// kubectl, to be given arguments (paths must be absolute) and run through [`Run`].
    pub fn kubectl_command(&self) -> Command {
        self.client_command("kubectl")
    }

    /// helm, to be given arguments (paths must be absolute) and run through [`Run`].
    pub fn helm_command(&self) -> Command {
        self.client_command("helm")
    }

    /// kubectl's standard output, or an error with its complaint.
    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.kubectl_command().args(arguments).run().await
    }

    /// What a pod or a node answers through the API server's proxy. `path` is below `/api/v1`.
    pub async fn proxied(&self, path: &str) -> Result<String> {
        // The API server may hold a connection from before the node lost power, on which no answer ever comes.
        self.kubectl(&["get", "--request-timeout=10s", &format!("--raw=/api/v1/{path}")]).await
    }

    /// helm's standard output, or an error with its complaint.
    pub async fn helm(&self, arguments: &[&str]) -> Result<String> {
        self.helm_command().args(arguments).run().await
    }

    /// `kubectl apply` of YAML or JSON text.
    pub async fn apply(&self, namespace: &str, manifest: &str) -> Result<()> {
        let output = self.try_apply(namespace, manifest).await?;
        ensure!(output.success, "kubectl apply failed: {}", output.stderr.trim());
        Ok(())
    }

    /// Like [`Lab::apply`], for a manifest that may be refused.
    pub async fn try_apply(&self, namespace: &str, manifest: &str) -> Result<Output> {
        self.kubectl_command().args(["apply", "--namespace", namespace, "--filename=-"]).capture(manifest).await
    }

    /// Runs a shell script in a pod's `engine` container. Its `arguments` start at `$0`.
    pub async fn exec(&self, namespace: &str, pod: &str, script: &str, arguments: &[&str]) -> Result<String> {
        let exec = ["exec", "--namespace", namespace, pod, "--container=engine", "--", "sh", "-c", script];
        self.kubectl_command().args(exec).args(arguments).run().await
    }

    /// Sends `KILL`, `STOP`, `CONT` or another signal to the main process of a pod's engine, and not to its children.
    pub async fn signal_engine(&self, namespace: &str, pod: &str, signal: &str) -> Result<()> {
        let programs = Engine::ALL.map(Engine::program).join(" ");
        self.exec(namespace, pod, SIGNAL_ENGINE, &[signal, &programs]).await.map(drop)
    }

    /// Sends a signal to a pod's agent.
    pub async fn signal_agent(&self, namespace: &str, pod: &str, signal: &str) -> Result<()> {
        self.signal_container(namespace, pod, "engine", signal).await
    }

    /// Sends a signal to a container's process 1. The node's runtime does it, since a process 1 ignores `STOP` and `KILL`
    /// that come from inside its own container.
    pub async fn signal_container(&self, namespace: &str, pod: &str, container: &str, signal: &str) -> Result<()> {
        let shown = &format!(
            "--output=jsonpath={{.spec.nodeName}} {{.status.containerStatuses[?(@.name=={container:?})].containerID}}"
        );
        let place = self.kubectl(&["get", "pod", pod, "--namespace", namespace, shown]).await?;
        let (node, container) = place.split_once(" containerd://").with_context(|| format!("{pod} is not running"))?;
        self.ctr(node.parse()?).args(["tasks", "kill", "--signal", &format!("SIG{signal}"), container]).run().await?;
        Ok(())
    }

    /// The network namespace of a running pod, for `nsenter --net`. A program of this machine can then act as a client in it.
    pub async fn pod_network(&self, namespace: &str, pod: &str) -> Result<std::path::PathBuf> {
        let shown = "--output=jsonpath={.status.containerStatuses[0].containerID}";
        let id = self.kubectl(&["get", "pod", pod, "--namespace", namespace, shown]).await?;
        let id = id.trim().strip_prefix("containerd://").with_context(|| format!("{pod} is not running"))?;
        let mut processes = std::fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
        let found = processes.find(|one| std::fs::read_to_string(one.join("cgroup")).is_ok_and(|all| all.contains(id)));
        Ok(found.with_context(|| format!("{pod} has no process"))?.join("ns/net"))
    }

    /// The node that a pod is scheduled to.
    pub async fn node_of(&self, namespace: &str, pod: &str) -> Result<Node> {
        let name = self.kubectl(&["get", "pod", pod, "-n", namespace, "--output=jsonpath={.spec.nodeName}"]).await?;
        name.parse().with_context(|| format!("pod {pod} is not scheduled"))
    }
}
