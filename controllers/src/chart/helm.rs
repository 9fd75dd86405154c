//! Runs the `helm` program. Values and passwords reach it on its standard input.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::PathBuf, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::AuthInfo;
use serde_json::json;
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

/// The most memory that one Helm may allocate. A chart that renders tenants' values with `tpl` can be made to ask for any
/// amount, and reaching the container's limit would end the other tenants' Helms too.
const MEMORY_LIMIT: u64 = 768 << 20;
/// Go's runtime collects garbage in time to stay under that limit, and starts few threads, whose stacks count towards it.
const GO_SETTINGS: [(&str, &str); 2] = [("GOMEMLIMIT", "400MiB"), ("GOMAXPROCS", "2")];

/// Helm, with a home of its own that lasts as long as this.
pub(super) struct Helm {
    home: TempDir,
    deadline: Duration,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Helm {
    /// Each command is ended at the `deadline`.
    pub(super) fn new(deadline: Duration) -> Result<Self> {
        // It will hold the manager's credentials.
        let home = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
        Ok(Self { home: home.context("cannot make a temporary folder for Helm")?, deadline, variables: Vec::new() })
    }

    /// Adds to the environment of its commands.
    pub(super) fn set_variable(&mut self, name: &'static str, path: PathBuf) {
        self.variables.push((name, path));
    }

    /// Where a file of this name is, to a command.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub(super) async fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        tokio::fs::write(self.path(name), contents).await.with_context(|| format!("cannot write {name} for Helm"))
    }

    /// Lets it reach the cluster, as `user` and in `namespace`. Until then it knows of none.
    pub(super) async fn log_in(&self, config: &kube::Config, user: &str, namespace: &str) -> Result<()> {
        let mut cluster = json!({
            "server": config.cluster_url.to_string(),
            "insecure-skip-tls-verify": config.accept_invalid_certs,
            "tls-server-name": config.tls_server_name,
            "proxy-url": config.proxy_url.as_ref().map(ToString::to_string),
        });
        if let Some(file) = &config.root_cert_file {
            cluster["certificate-authority"] = json!(file);
        } else if let Some(roots) = &config.root_cert {
            let roots: Vec<_> = roots.iter().map(|der| pem::Pem::new("CERTIFICATE", der.clone())).collect();
            cluster["certificate-authority-data"] = STANDARD.encode(pem::encode_many(&roots)).into();
        }
        let login = AuthInfo {
            impersonate: Some(user.to_owned()),
            impersonate_uid: None,
            impersonate_groups: None,
            impersonate_user_extra: None,
            ..config.auth_info.clone()
        };
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "chart",
            "clusters": [{"name": "chart", "cluster": cluster}],
            "users": [{"name": "chart", "user": login}],
            "contexts": [{"name": "chart", "context": {"cluster": "chart", "user": "chart", "namespace": namespace}}],
        });
        self.put("kubeconfig", kubeconfig.to_string()).await
    }

    /// Fails with Helm's own complaint.
    pub(super) async fn run(&self, arguments: &[&str], input: &str) -> Result<()> {
        let mut command = Command::new("helm");
        // Such a variable could name another identity or another store of releases.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HELM_")) {
            command.env_remove(name);
        }
        let homes = ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR", "TMPDIR"];
        command.envs(homes.map(|name| (name, self.home.path()))).env("KUBECONFIG", self.path("kubeconfig"));
        command.envs(GO_SETTINGS).envs(self.variables.iter().cloned());
        command.args(arguments).current_dir(self.home.path()).kill_on_drop(true);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child = child.context("cannot start helm; the manager needs Helm 4 on its PATH")?;
        // Helm renders nothing until it has read the values, so the limit is in time.
        #[cfg(target_os = "linux")]
        if let Some(pid) = child.id().and_then(|pid| pid.try_into().ok()) {
            let limited = rlimit::prlimit(pid, rlimit::Resource::DATA, Some((MEMORY_LIMIT, MEMORY_LIMIT)), None);
            if let Err(error) = limited {
                tracing::warn!(%error, "cannot limit Helm's memory");
            }
        }
        let mut stdin = child.stdin.take().context("helm has no standard input")?;
        // It may fail before it reads, and then its complaint says more than the broken pipe.
        let feed = async move { stdin.write_all(input.as_bytes()).await };
        let both = async { tokio::join!(feed, child.wait_with_output()).1 };
        let output = tokio::time::timeout(self.deadline, both).await.context("helm did not end in time")??;
        ensure!(output.status.success(), "{}", complaint(&String::from_utf8_lossy(&output.stderr), output.status));
        Ok(())
    }
}

/// On one line, and without the warnings before it.
fn complaint(stderr: &str, status: std::process::ExitStatus) -> String {
    match format!("\n{stderr}").split_once("\nError: ") {
        Some((_, error)) => error.split_whitespace().collect::<Vec<_>>().join(" "),
        None if stderr.contains("out of memory") || stderr.contains("cannot allocate memory") => {
            format!("Helm needs more than its {} MiB of memory for this chart with these values", MEMORY_LIMIT >> 20)
        }
        None => format!("helm ended with {status}"),
    }
}
