//! Loads the module in `agent/commit-guard`, which keeps a cancelled commit from being reported as successful.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shoal_api::{NoticeReason, names};

use super::{Postgres, installation::Installation, starting};
use crate::setup::notices;

pub(crate) const FILE: &str = "shoal_commit_guard.so";
pub(crate) const MODULE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/commit_guard.so"));

fn path() -> PathBuf {
    Path::new(names::INSTALL_DIR).join(FILE)
}

impl Postgres {
    /// The installation to start the server from. It loads the module, unless the server would start only without it.
    pub(super) async fn guarded_installation(&mut self) -> Installation {
        let guarded = self.installation.preloading(&path());
        if !self.is_guard_loadable
            && let Err(why) = self.rehearse(&guarded).await
        {
            // A rehearsal that fails both ways says nothing about the module.
            if self.rehearse(&self.installation).await.is_err() || self.rehearse(&guarded).await.is_ok() {
                return guarded;
            }
            let message = format!(
                "PostgreSQL cannot load Shoal's commit guard, so a client that cancels a commit while it waits for \
                 replicas is told that it succeeded. Use an image with a standard build of PostgreSQL. The error was: {}",
                starting::own_words(why)
            );
            notices::raise(NoticeReason::CommitGuardMissing, message);
            return self.installation.clone();
        }
        self.is_guard_loadable = true;
        guarded
    }

    /// Checks the data's version and loads the libraries as a start does. Its error is separate from the server's log.
    pub(super) async fn rehearse(&self, installation: &Installation) -> Result<()> {
        let mut rehearsal = installation.server();
        rehearsal.args(["-C", "shared_memory_size"]);
        self.children.output(rehearsal).await.map(drop)
    }
}
