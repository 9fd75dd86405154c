//! Making the data directory, and readying it for a start.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use shoal_api::{CopyId, names};
use tokio::time::timeout;

use super::{Installation, Postgres, SUPERUSER, archive, config, session::UNDISTURBED, timeline, wal};
use crate::{
    protocol::{Outcome, Upstream},
    volume::{remove, sync},
};

/// Without this, the leader goes on sending files to a pod that has vanished for a quarter of an hour. Keepalives are
/// off while data is unacknowledged, and `wal_sender_timeout` covers only the log.
const ABANDONED: &str = "-c tcp_user_timeout=60s";

/// An error other than absence does not count as absence: that would give the copy up.
pub(super) fn exists(data: &Path) -> bool {
    data.join("global/pg_control").try_exists().unwrap_or(true)
}

/// No server runs, and in a new container the pid in a lock file may be anyone's.
pub(super) fn clear_locks(data: &Path) -> Result<()> {
    remove(&data.join("postmaster.pid"))?;
    remove(&Path::new(names::RUN_DIR).join(format!(".s.PGSQL.{}.lock", super::PORT)))
}

pub(super) fn prepare(data: &Path, major: u32, standby: bool) -> Result<()> {
    let found = fs::read_to_string(data.join("PG_VERSION")).context("reading the data's version")?;
    ensure!(
        found.trim() == major.to_string(),
        "the volume holds PostgreSQL {0} and the Release is {major}; delete the Database, keeping its volumes, and apply it with version \"{0}\"",
        found.trim(),
    );
    // The kubelet may have opened it to the pod's group, which PostgreSQL refuses.
    fs::set_permissions(data, Permissions::from_mode(0o700))?;
    clear_locks(data)?;
    // ALTER SYSTEM would override the quorum and the upstream.
    File::create(data.join("postgresql.auto.conf"))?;
    remove(&data.join("promote"))?;
    if !standby {
        return remove(&data.join("standby.signal"));
    }
    let log = data.join("pg_wal");
    timeline::forget_beyond(&log, wal::end(&log, None)?.term)?;
    for slot in fs::read_dir(data.join("pg_replslot"))? {
        let slot = slot?;
        if slot.file_name() != archive::SLOT {
            remove(&slot.path())?;
        }
    }
    File::create(data.join("standby.signal"))?;
    Ok(File::open(data)?.sync_all()?)
}

pub(super) fn initdb(installation: &Installation) -> Command {
    let mut command = installation.command("initdb");
    command.arg("-D").arg(&installation.data).args(["--username", SUPERUSER]);
    command.args(["--data-checksums", "--encoding=UTF8", "--locale=C.UTF-8", "--auth=reject", "--no-sync"]);
    command
}

impl Postgres {
    pub(super) async fn initialise(&mut self) -> Result<()> {
        self.on_disk(remove).await?;
        self.children.run(&mut initdb(&self.installation)).await?;
        self.on_disk(sync).await
    }

    /// Makes sure of the leader and of a slot on it, and returns how the tools reach it.
    async fn tool_source(&self, upstream: Upstream, copy: &CopyId, tool: &str) -> Result<String> {
        let reserve = async { self.remote.leader(upstream).await?.reserve(copy).await };
        timeout(self.config.failure_timeout * 2, reserve).await.context("the leader does not answer")??;
        let password_file = Path::new(names::RUN_DIR).join("pgpass-tools");
        config::write_password_file(&password_file)?;
        Ok(self.remote.conninfo(upstream.address, tool, &password_file))
    }

    pub(super) async fn clone_from(&mut self, upstream: Upstream, copy: &CopyId) -> Result<()> {
        let source = self.tool_source(upstream, copy, "pg_basebackup").await?;
        self.on_disk(remove).await?;
        let mut command = self.installation.command("pg_basebackup");
        command.arg("-D").arg(&self.installation.data).args([
            "--dbname",
            &source,
            "--slot",
            &config::slot(upstream.term, copy),
        ]);
        command.args(["--wal-method=stream", "--checkpoint=fast", "--no-sync", "--no-manifest", "--no-password"]);
        // Its own heavy writing may keep it from answering as promptly as a replica must.
        command.env("PGOPTIONS", format!("{UNDISTURBED} {ABANDONED} -c wal_sender_timeout=60s"));
        if let Err(error) = self.children.run(&mut command).await {
            if error.to_string().contains("checksum") {
                let ask = async { self.remote.leader(upstream).await?.ask_to_verify_pages().await };
                let _ = timeout(self.config.failure_timeout, ask).await;
            }
            return Err(error);
        }
        self.on_disk(sync).await
    }

    pub(super) async fn rewind(&mut self, upstream: Upstream, copy: &CopyId) -> Result<Outcome> {
        let source = match self.tool_source(upstream, copy, "pg_rewind").await {
            Ok(source) => source,
            Err(error) => return Ok(Outcome::NotBegun(format!("{error:#}"))),
        };
        let mut command = self.installation.command("pg_rewind");
        command.arg("-D").arg(&self.installation.data).args([
            "--source-server",
            &source,
            "--no-ensure-shutdown",
            "--no-sync",
        ]);
        command.env("PGOPTIONS", format!("{UNDISTURBED} {ABANDONED}"));
        self.children.run(&mut command).await?;
        self.on_disk(move |data| {
            sync(data)?;
            let log = data.join("pg_wal");
            ensure!(wal::end(&log, None)?.term == upstream.term, "the rewind did not reach timeline {}", upstream.term);
            let label = fs::read_to_string(data.join("backup_label")).context("reading where the rewind left off")?;
            ensure!(
                timeline::holds_start_of(&log, &label)?,
                "the leader no longer has the log that follows the rewind"
            );
            Ok(Outcome::Done)
        })
        .await
    }
}
