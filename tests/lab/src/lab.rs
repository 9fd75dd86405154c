//! The handle on a lab, and where its files are.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::machine::files::short_digest;

/// A handle on this machine's lab, whether it is up or not. It holds no state of its own.
#[derive(Clone, Debug)]
pub struct Lab {
    home: PathBuf,
    /// Ends the names of its state folder, namespaces and cgroups. Empty but for [`Lab::second`].
    suffix: String,
}

impl Lab {
    const HOME_VARIABLE: &str = "SHOAL_LAB_HOME";
    const SUFFIX_VARIABLE: &str = "SHOAL_LAB_SUFFIX";

    /// The lab in `$SHOAL_LAB_HOME`, or else in `~/.cache/shoal-lab`.
    pub fn new() -> Result<Self> {
        let home = match std::env::var_os(Self::HOME_VARIABLE) {
            Some(home) => std::path::absolute(home)?,
            None => std::env::home_dir().context("set HOME or SHOAL_LAB_HOME")?.join(".cache/shoal-lab"),
        };
        Ok(Self { home, suffix: std::env::var(Self::SUFFIX_VARIABLE).unwrap_or_default() })
    }

    /// A second lab, which shares this one's tools, images and locks, and has its own cluster. Tests that need a new
    /// cluster, or only an API server, run there.
    pub fn second(&self) -> Self {
        Self { home: self.home.clone(), suffix: "-2".into() }
    }

    /// The environment variables under which [`Lab::new`] gives this lab in another process.
    pub(crate) fn variables(&self) -> [(&'static str, &OsStr); 2] {
        [(Self::HOME_VARIABLE, self.home.as_ref()), (Self::SUFFIX_VARIABLE, self.suffix.as_ref())]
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
        self.home.join(format!("state{}", self.suffix))
    }

    /// The logs of the control plane and the nodes.
    pub(crate) fn logs(&self) -> PathBuf {
        self.state().join("logs")
    }

    /// Prefixes namespaces and cgroups, so that labs with different homes do not touch each other.
    pub(crate) fn id(&self) -> String {
        format!("shoal-lab-{}{}", short_digest(self.home.as_os_str().as_encoded_bytes()), self.suffix)
    }

    /// Excludes other holders of `name`, in any process, until the result is dropped.
    pub async fn lock(&self, name: &str) -> Result<File> {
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
