//! What the init container does, so that stock engine images work unchanged.

use std::{env, fs, path::Path};

use anyhow::{Context, Result};
use nix::unistd::{getgid, getuid};
use shoal_api::names;

use crate::engine::postgresql::{COMMIT_GUARD, COMMIT_GUARD_FILE};

/// Puts this program, its module for PostgreSQL and an `/etc/passwd` for the present user into `folder`.
pub fn install(folder: &Path) -> Result<()> {
    let fresh = folder.join("shoal-agent.new");
    fs::copy(env::current_exe()?, &fresh).with_context(|| format!("copying the agent to {}", folder.display()))?;
    fs::rename(fresh, folder.join("shoal-agent"))?;
    let fresh = folder.join("module.new");
    fs::write(&fresh, COMMIT_GUARD).context("writing the commit guard")?;
    fs::rename(fresh, folder.join(COMMIT_GUARD_FILE))?;
    let users =
        format!("root:x:0:0::/root:/bin/sh\npostgres:x:{}:{}::{}:/bin/sh\n", getuid(), getgid(), names::RUN_DIR);
    fs::write(folder.join("passwd"), users).context("writing the user database")
}
