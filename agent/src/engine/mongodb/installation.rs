//! Where mongod's data is in this pod, and how it is started.

use std::{
    fs::{self, File},
    net::{Ipv6Addr, TcpListener},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use shoal_api::{
    Bytes,
    names::{self, keys},
};

use super::{PORT, oplog_size};
use crate::{secrets, store, volume};

/// Stands for the engine's files until its first start has made them.
const SEED: &str = "shoal-seed";
/// In the scratch folder: the keys that the running server has.
const KEYS: &str = "mongodb.keys";
/// There too: how far a majority had the oplog when the server was last stopped, if that is known.
const COMMITTED: &str = "mongodb.committed";
/// Room for a few documents of the largest size.
const LEAST_DIRTY_MIB: u64 = 128;
/// With less memory, mongod is OOM-killed under a series of such documents, which is worse than refusing them.
const MEMORY_FOR_LARGEST_DOCUMENTS: Bytes = Bytes::mebi(1024);
/// On the volume: the key of the last start, and the one before it.
const LAST_KEY: &str = "shoal-key";

pub(super) fn data() -> PathBuf {
    Path::new(names::VOLUME_DIR).join("mongodb")
}

/// An error other than absence does not count as absence: that would give the copy up.
pub(super) fn has_data() -> bool {
    ["WiredTiger", SEED].iter().any(|name| data().join(name).try_exists().unwrap_or(true))
}

/// Readies the data directory for a first start, whether it is empty or has been restored.
pub(super) fn seed() -> Result<()> {
    fs::create_dir_all(data()).and_then(|()| File::create(data().join(SEED))).context("making the data directory")?;
    volume::sync(&data())
}

/// From now on, a directory without the engine's files is a lost copy and not a new one.
pub(super) fn drop_seed() -> Result<()> {
    volume::remove(&data().join(SEED))
}

pub(super) fn committed() -> Option<u64> {
    secrets::read(COMMITTED).ok()?.parse().ok()
}

pub(super) fn set_committed(offset: Option<u64>) -> Result<()> {
    let file = secrets::file(COMMITTED);
    offset.map_or_else(|| volume::remove(&file), |offset| store::replace_private(&file, offset.to_string().as_bytes()))
}

/// The mebibytes of WiredTiger's cache, as mongod would choose them on a machine of this size.
pub(super) fn cache(memory: Bytes) -> u64 {
    ((memory.0 >> 20).saturating_sub(1024) / 2).max(256)
}

/// WiredTiger rolls a write back once dirty data passes these shares of the cache. On a small cache its defaults, 20% and
/// 10%, do not hold a document of 16 MiB with its oplog entry.
pub(super) fn eviction_triggers(memory: Bytes) -> String {
    let least = if memory < MEMORY_FOR_LARGEST_DOCUMENTS { 0 } else { LEAST_DIRTY_MIB * 100 / cache(memory) };
    format!("eviction_dirty_trigger={},eviction_updates_trigger={}", least.max(20), least.max(10))
}

pub(super) fn mongod(memory: Bytes) -> Command {
    let mut command = Command::new("mongod");
    command.arg("--dbpath").arg(data()).arg("--quiet").current_dir(names::RUN_DIR);
    command.arg(format!("--wiredTigerCacheSizeGB={}", cache(memory) as f64 / 1024.0));
    command.arg(format!("--wiredTigerEngineConfigString={}", eviction_triggers(memory)));
    // The first would take 200 MB of the volume, and the second refuses every index on a small one.
    command.args([
        "--setParameter=diagnosticDataCollectionEnabled=false",
        "--setParameter=indexBuildMinAvailableDiskSpaceMB=64",
    ]);
    command
}

/// What the members are to know each other by. A key file takes only some characters.
pub(super) fn key() -> Result<String> {
    Ok(secrets::fingerprint(&secrets::read(keys::REPLICATION_PASSWORD)?))
}

/// The key that the server was started with.
pub(super) fn running_key() -> Result<String> {
    let keys = secrets::read(KEYS)?;
    Ok(keys.lines().next().and_then(|line| line.strip_prefix("- ")).context("the key file is empty")?.to_owned())
}

/// A new key goes beside the last, so that the members can restart one at a time.
fn write_keys() -> Result<PathBuf> {
    let (key, record) = (key()?, Path::new(names::VOLUME_DIR).join(LAST_KEY));
    let known = fs::read_to_string(&record).unwrap_or_default();
    let earlier = known.lines().find(|one| one.len() == key.len() && *one != key);
    let both: Vec<&str> = [key.as_str()].into_iter().chain(earlier).collect();
    let lines: String = both.iter().map(|one| format!("- {one}\n")).collect();
    store::replace_private(&secrets::file(KEYS), lines.as_bytes())?;
    if known != both.join("\n") {
        store::replace_private(&record, both.join("\n").as_bytes())?;
    }
    Ok(secrets::file(KEYS))
}

/// The server, as a member of the replica set `set`.
pub(super) fn member(set: &str, memory: Bytes) -> Result<Command> {
    let mut command = mongod(memory);
    command.arg(format!("--replSet={set}")).arg(format!("--port={PORT}")).args(["--bind_ip_all", "--nounixsocket"]);
    command.args(TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)).ok().map(|_| "--ipv6"));
    command.arg(format!("--oplogSize={}", oplog_size::share(volume::size()?)));
    command.arg(format!("--oplogMinRetentionHours={}", oplog_size::LEAST_RETENTION.as_secs_f64() / 3600.0));
    command.arg("--keyFile").arg(write_keys()?);
    command.args(["--tlsMode=requireTLS", "--tlsAllowConnectionsWithoutCertificates"]);
    command.arg("--tlsCertificateKeyFile").arg(secrets::file(secrets::SERVER));
    command.arg("--tlsCAFile").arg(secrets::file(keys::AUTHORITY));
    command.args([
        // The certificate is a server's. Members prove themselves with the key.
        "--setParameter=tlsWithholdClientCertificate=true",
        // The agent chooses who follows a leader that steps down.
        "--setParameter=enableElectionHandoff=false",
        // A replica whose leader fell silent looks for another at once, as no write has a majority until it does.
        "--setParameter=oplogFetcherSteadyStateMaxFetcherRestarts=0",
        "--setParameter=shutdownTimeoutMillisForSignaledShutdown=500",
    ]);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_eviction_triggers_rise_only_on_a_small_cache_with_memory_to_spare() {
        for (mebibytes, dirty, updates) in
            [(512, 20, 10), (1023, 20, 10), (1024, 50, 50), (3072, 20, 12), (8192, 20, 10)]
        {
            let expected = format!("eviction_dirty_trigger={dirty},eviction_updates_trigger={updates}");
            assert_eq!(eviction_triggers(Bytes::mebi(mebibytes)), expected);
        }
    }
}
