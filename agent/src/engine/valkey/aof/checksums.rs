//! The incremental files have no checksums of their own, so the agent keeps one for the flushed part of each.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom},
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{BUFFER, manifest::Manifest};
use crate::engine::valkey::installation::{self, CHECKSUMS};

/// The beginning of a file, which is known to have reached the disk.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Prefix {
    pub(super) length: u64,
    crc32c: u32,
}

impl Prefix {
    fn extended(mut self, mut more: impl BufRead) -> io::Result<Self> {
        loop {
            let bytes = more.fill_buf()?;
            let count = bytes.len();
            if count == 0 {
                return Ok(self);
            }
            self = Self { length: self.length + count as u64, crc32c: crc32c::crc32c_append(self.crc32c, bytes) };
            more.consume(count);
        }
    }

    pub(super) fn matches(self, file: impl BufRead) -> io::Result<bool> {
        Ok(Self::default().extended(file.take(self.length))? == self)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Checksums {
    /// The base file that the increments follow. Each rewrite gives it a new name.
    base: Option<String>,
    increments: BTreeMap<String, Prefix>,
}

impl Checksums {
    /// `None` for an AOF that is new, or that an earlier agent left.
    pub(super) fn load(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(CHECKSUMS)).ok()?).ok()
    }

    fn store(&self, folder: &Path) -> Result<()> {
        installation::record(&folder.join(CHECKSUMS), &serde_json::to_string(self)?)
    }

    pub(super) fn of(&self, name: &str) -> Prefix {
        self.increments.get(name).copied().unwrap_or_default()
    }

    /// Only a rewrite takes a file off the manifest.
    pub(super) fn fit(&self, manifest: &Manifest) -> bool {
        self.base != manifest.base || self.increments.keys().all(|name| manifest.increments.contains(name))
    }
}

/// Flushes what the server has appended since the last call, and extends the checksums over it.
pub(in crate::engine::valkey) fn extend(folder: &Path) -> Result<()> {
    let Some(manifest) = Manifest::load(folder)?.filter(Manifest::is_complete) else { return Ok(()) };
    let before = Checksums::load(folder).unwrap_or_default();
    let mut checksums = Checksums { base: manifest.base, ..before.clone() };
    checksums.increments.retain(|name, _| checksums.base == before.base || manifest.increments.contains(name));
    for name in manifest.increments {
        match flush(&folder.join(&name), before.of(&name)) {
            // A rewrite has just replaced it.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            flushed => {
                let flushed = flushed.with_context(|| format!("computing the checksum of {name}"))?;
                checksums.increments.insert(name, flushed);
            }
        }
    }
    if checksums == before { Ok(()) } else { checksums.store(folder) }
}

fn flush(path: &Path, known: Prefix) -> io::Result<Prefix> {
    let mut file = File::open(path)?;
    let added = file.metadata()?.len().saturating_sub(known.length);
    if added == 0 {
        return Ok(known);
    }
    file.seek(SeekFrom::Start(known.length))?;
    let extended = known.extended(BufReader::with_capacity(BUFFER, (&file).take(added)))?;
    file.sync_data()?;
    // On a full volume the server takes back a write that did not fit.
    Ok(if file.metadata()?.len() < extended.length { known } else { extended })
}

/// Drops the checksum of a file that is about to be truncated.
pub(super) fn forget(folder: &Path, name: &str) -> Result<()> {
    let Some(mut checksums) = Checksums::load(folder) else { return Ok(()) };
    checksums.increments.remove(name);
    checksums.store(folder)
}
