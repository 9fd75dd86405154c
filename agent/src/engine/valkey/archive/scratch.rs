//! A server that only loads data for the worker to read. It has no port, and ends with the worker.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use redis::aio::MultiplexedConnection;
use shoal_api::names;
use tokio::{io::BufReader, net::UnixStream, time::sleep};

use super::snapshot::ask;
use crate::{
    archive::worker::{Bench, Inconclusive},
    engine::valkey::{client, installation, role::NOBODY},
    volume,
};

const POLL: Duration = Duration::from_millis(10);
/// How much of the end of its log is searched for the reason of a failure.
const LOG_TAIL: u64 = 4096;
const SETTINGS: [(&str, &str); 12] = [
    ("port", "0"),
    ("unixsocketperm", "600"),
    ("loglevel", "warning"),
    // Its report would quote keys and values.
    ("crash-log-enabled", "no"),
    ("save", ""),
    ("auto-aof-rewrite-percentage", "0"),
    ("databases", "1024"),
    ("rdbchecksum", "yes"),
    ("sanitize-dump-payload", "yes"),
    ("repl-diskless-sync", "yes"),
    ("repl-diskless-sync-delay", "0"),
    ("repl-timeout", "600"),
];

/// The server was stopped when it had taken so many bytes of memory.
#[derive(Debug, thiserror::Error)]
#[error("the data does not fit in the pod's memory")]
pub(super) struct TooLarge(pub(super) u64);

pub(super) struct Scratch {
    process: Child,
}

fn socket() -> PathBuf {
    Path::new(names::RUN_DIR).join("scratch.sock")
}

fn log() -> PathBuf {
    Path::new(names::RUN_DIR).join("scratch.log")
}

impl Scratch {
    /// With what a stopped server left on the volume.
    pub(super) fn of_volume(bench: &Bench) -> Result<Self> {
        Self::start(bench, &installation::dump(), &["--appendonly", "yes"], u64::MAX)
    }

    /// With the contents of an RDB file, all of which it has checked. As a replica, it keeps the keys that have expired.
    pub(super) fn of_file(bench: &Bench, snapshot: &Path) -> Result<Self> {
        let limit = installation::loading_limit(bench.settings.memory);
        Self::start(bench, snapshot, &["--appendonly", "no", "--replicaof", NOBODY[0], NOBODY[1]], limit)
    }

    /// Returns once it has loaded the data, or fails with [`TooLarge`] once it uses more than `limit` bytes.
    fn start(bench: &Bench, snapshot: &Path, arguments: &[&str], limit: u64) -> Result<Self> {
        let (folder, file) = snapshot.parent().zip(snapshot.file_name()).context("the snapshot has no folder")?;
        volume::remove(&socket())?;
        volume::remove(&log())?;
        let program = installation::program(bench.settings.engine);
        let mut command = Command::new(program);
        for (name, value) in SETTINGS {
            command.arg(format!("--{name}")).arg(value);
        }
        command.arg("--unixsocket").arg(socket()).arg("--logfile").arg(log());
        command.arg("--dir").arg(folder).arg("--dbfilename").arg(file);
        // The worker's own output is for its agent.
        let process = command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        let mut server = Self { process: process.with_context(|| Inconclusive(format!("cannot run {program}")))? };
        bench.block_on(async {
            tokio::select! {
                () = answers() => Ok(()),
                failure = server.failure(program, limit) => Err(failure),
            }
        })?;
        Ok(server)
    }

    /// Resolves if it exits, or outgrows `limit`. The kernel would kill the whole pod for that, and tell no one why.
    async fn failure(&mut self, program: &str, limit: u64) -> anyhow::Error {
        while matches!(self.process.try_wait(), Ok(None)) {
            if let Some(used) = self.memory().filter(|used| *used > limit) {
                return TooLarge(used).into();
            }
            sleep(POLL).await;
        }
        match last_words(&log_tail().unwrap_or_default()) {
            Some(why) => anyhow!("{program} cannot load the data: {why}"),
            None => {
                Inconclusive(format!("{program} ended without a message, as when the pod runs out of memory")).into()
            }
        }
    }

    fn memory(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))?;
        Some(kibibytes.trim().parse::<u64>().ok()? << 10)
    }

    pub(super) async fn stream(&self) -> Result<UnixStream> {
        connect().await
    }

    pub(super) async fn session(&self) -> Result<MultiplexedConnection> {
        client::multiplex(connect().await?).await
    }
}

async fn connect() -> Result<UnixStream> {
    UnixStream::connect(socket()).await.context("connecting to the server that holds the data")
}

/// The server refuses `DBSIZE` while it loads.
async fn answers() {
    while async { ask(&mut BufReader::new(connect().await?), "DBSIZE").await }.await.is_err() {
        sleep(POLL).await;
    }
}

impl Drop for Scratch {
    /// It has nothing to save.
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let _ = fs::remove_file(socket());
    }
}

fn log_tail() -> Result<String> {
    let (mut file, mut tail) = (File::open(log())?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL)))?;
    file.take(LOG_TAIL).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}

/// The first complaint in a log, without the advice that every start gives, and without any quoted key.
fn last_words(log: &str) -> Option<String> {
    let mut complaints = log.lines().filter_map(|line| Some(line.split_once(" # ")?.1));
    let said = complaints.find(|said| !said.to_lowercase().starts_with("warning"))?;
    Some(said.split(" '").next().unwrap_or(said).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_to_load_gives_its_cause_and_no_key() {
        let advice = "7:M 1 Jan 2027 00:00:00.000 # WARNING Memory overcommit must be enabled!\n";
        for (line, expected) in [
            ("7:M 1 Jan 2027 00:00:00.001 # Wrong RDB checksum", Some("Wrong RDB checksum")),
            ("7:M 1 Jan 2027 00:00:00.001 # RDB has duplicated key 'token' in DB 0", Some("RDB has duplicated key")),
            ("", None),
        ] {
            assert_eq!(last_words(&format!("{advice}{line}")).as_deref(), expected);
        }
    }
}
