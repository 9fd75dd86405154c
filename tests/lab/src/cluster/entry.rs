//! Running a command as a client of the cluster.

use std::ffi::OsStr;
use std::process::ExitStatus;

use anyhow::{Context, Result};

use super::network::HUB;
use crate::Lab;
use crate::machine::command::{OUTSIDE_VARIABLE, outside};
use crate::machine::files;

const WITH_CLUSTER_DNS: &str = r#"mount --bind "$0" /etc/resolv.conf && cd "$1" && shift && exec "$@""#;

impl Lab {
    /// Runs a command on the lab's network and this terminal, with the cluster's DNS, clients and kubeconfig.
    pub async fn run_inside(&self, program: impl AsRef<OsStr>, arguments: &[impl AsRef<OsStr>]) -> Result<ExitStatus> {
        self.require_up()?;
        let resolver = self.state().join("resolv.conf");
        if !resolver.exists() {
            // As in a pod, but with the suffix of `orders-rw.default.svc` tried first.
            let search = "cluster.local svc.cluster.local default.svc.cluster.local";
            files::write(&resolver, format!("nameserver {HUB}\nsearch {search}\noptions ndots:5\n"))?;
        }
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([self.clients()].into_iter().chain(std::env::split_paths(&inherited)))?;
        let parent = std::env::var(OUTSIDE_VARIABLE).unwrap_or_else(|_| std::process::id().to_string());
        // The command ends with this process, through which it reaches the machine's own network.
        outside("setpriv")
            .args(["--pdeathsig", "TERM", "nsenter"])
            .args([&self.hub_namespace_flag(), "--", "unshare", "--mount", "sh", "-c", WITH_CLUSTER_DNS])
            .args([resolver, std::env::current_dir()?])
            .arg(program)
            .args(arguments)
            .envs(self.client_environment())
            .env("PATH", path)
            .env(OUTSIDE_VARIABLE, parent)
            .envs(self.variables())
            .status()
            .await
            .context("cannot enter the lab")
    }
}
