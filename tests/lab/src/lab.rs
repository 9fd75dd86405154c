//! The handle on a lab, and where its files are.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::machine::files::short_digest;

/// A handle on this machine's lab, whether it is up or not. It holds no state of its own.
#[derive(Clone, Debug)]
pub struct Lab {
    home: PathBuf,
}

impl Lab {
    pub(crate) const HOME_VARIABLE: &str = "SHOAL_LAB_HOME";

    /// The lab in `$SHOAL_LAB_HOME`, or else in `~/.cache/shoal-lab`.
    pub fn new() -> Result<Self> {
        let home = match std::env::var_os(Self::HOME_VARIABLE) {
            Some(home) => std::path::absolute(home)?,
            None => std::env::home_dir().context("set HOME or SHOAL_LAB_HOME")?.join(".cache/shoal-lab"),
        };
        Ok(Self { home })
    }

    /// The checkout that this program was built from.
    pub fn repository(&self) -> &'static Path {
        let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
        this_crate.ancestors().nth(2).unwrap_or(this_crate)
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.state().join("admin.kubeconfig")
    }

    /// Tools and images, which outlive `down`.
    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    /// Everything that `down` removes.
    pub(crate) fn state(&self) -> PathBuf {
        self.home.join("state")
    }

    /// The logs of the control plane and the nodes.
    pub(crate) fn logs(&self) -> PathBuf {
        self.state().join("logs")
    }

    /// Prefixes namespaces and cgroups, so that labs with different homes do not touch each other.
    pub(crate) fn id(&self) -> String {
        format!("shoal-lab-{}", short_digest(self.home.as_os_str().as_encoded_bytes()))
    }

    /// Excludes other holders of `name`, in any process, until the result is dropped.
    pub(crate) async fn lock(&self, name: &str) -> Result<File> {
        let (lab, name) = (self.clone(), name.to_owned());
        tokio::task::spawn_blocking(move || lab.lock_blocking(&name)).await?
    }

    pub(crate) fn lock_blocking(&self, name: &str) -> Result<File> {
        let folder = self.home.join("locks");
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let file = File::create(folder.join(name))?;
        file.lock()?;
        Ok(file)
    }
}
