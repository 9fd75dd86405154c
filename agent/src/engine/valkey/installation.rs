//! Where the server's data is in this pod. A start loads the folder of the append-only file (AOF), and nothing else.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use shoal_api::{Bytes, Engine, names};

use crate::{secrets, store, volume};

/// Says that the volume holds a copy, since a cache may have no other file.
const MARK: &str = "shoal-copy";
pub(super) const MANIFEST: &str = "appendonly.aof.manifest";
/// The agent's checksums, in the folder of the files that they are of.
pub(super) const CHECKSUMS: &str = "shoal-checksums";
const BASE: &str = "appendonly.aof.1.base.rdb";
/// For the agent, its worker and the server's own code.
const RESERVE: Bytes = Bytes::mebi(64);

pub(super) fn data() -> PathBuf {
    Path::new(names::VOLUME_DIR).join("valkey")
}

pub(super) fn aof() -> PathBuf {
    data().join("appendonlydir")
}

/// Where the server writes a snapshot, and receives its leader's.
pub(super) fn dump() -> PathBuf {
    data().join("dump.rdb")
}

pub(super) fn program(engine: Engine) -> &'static str {
    if engine == Engine::Redis { "redis-server" } else { "valkey-server" }
}

/// Half of what is left, because a fork may come to copy every page.
pub(super) fn max_memory(memory: Bytes) -> Bytes {
    Bytes((memory.0.saturating_sub(RESERVE.0) / 2).max(RESERVE.0 / 4))
}

/// The least memory whose [`max_memory`] holds so many bytes.
pub(super) fn memory_for(data: u64) -> Bytes {
    Bytes(RESERVE.0.saturating_add(data.div_ceil(1 << 20).saturating_mul(2 << 20)))
}

/// What a server that never forks may use without endangering its pod.
pub(super) fn loading_limit(memory: Bytes) -> u64 {
    memory.0.saturating_sub(RESERVE.0)
}

/// The agent keeps this file while the server holds only a part of an import, for its workers to see.
pub(super) fn import_flag() -> PathBuf {
    secrets::file("valkey-importing")
}

/// An error other than absence does not count as absence: that would give the copy up.
pub(super) fn has_data() -> bool {
    data().join(MARK).try_exists().unwrap_or(true)
}

pub(super) fn has_aof() -> bool {
    aof().join(MANIFEST).exists()
}

/// The bytes that a start loads.
pub(super) fn aof_size() -> u64 {
    let files = fs::read_dir(aof()).into_iter().flatten();
    files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
}

fn mark() -> Result<()> {
    fs::create_dir_all(data()).and_then(|()| File::create(data().join(MARK))).context("making the data folder")?;
    volume::sync(&data())
}

/// Leaves a copy without keys.
pub(super) fn erase() -> Result<()> {
    volume::remove(&data())?;
    mark()
}

/// Removes what an interrupted snapshot, transfer or removal has left. The server must not be running.
pub(super) fn tidy() -> Result<()> {
    for entry in fs::read_dir(data()).context("reading the data folder")? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("temp-") {
            volume::remove(&entry.path())?;
        }
    }
    volume::remove(&dump())
}

/// The folder goes in one step, since the server would not start on a part of it.
pub(super) fn drop_aof() -> Result<()> {
    let spent = data().join("temp-spent");
    volume::remove(&spent)?;
    if aof().exists() {
        fs::rename(aof(), &spent).context("setting the append-only file aside")?;
    }
    volume::remove(&spent)
}

/// Makes an RDB file on the volume the data that the next start loads, in either mode. The file is moved.
pub(super) fn adopt(snapshot: &Path) -> Result<()> {
    let fresh = data().join("temp-adopted");
    volume::remove(&fresh)?;
    fs::create_dir_all(&fresh)
        .and_then(|()| fs::rename(snapshot, fresh.join(BASE)))
        .and_then(|()| fs::write(fresh.join(MANIFEST), format!("file {BASE} seq 1 type b\n")))
        .context("taking the snapshot in")?;
    volume::sync(&fresh)?;
    drop_aof()?;
    fs::rename(&fresh, aof()).context("putting the snapshot in place")?;
    mark()
}

/// Removes a small file of the agent's, durably.
pub(super) fn forget(path: &Path) -> Result<()> {
    volume::remove(path)?;
    File::open(data()).and_then(|folder| folder.sync_all()).with_context(|| format!("removing {}", path.display()))
}

/// Replaces a small file of the agent's, durably.
pub(super) fn record(path: &Path, text: &str) -> Result<()> {
    store::replace_durably(path, text.as_bytes()).with_context(|| format!("writing {}", path.display()))
}
