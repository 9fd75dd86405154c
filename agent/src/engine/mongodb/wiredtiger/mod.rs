//! Verifies the checksums in WiredTiger's files while mongod runs, or after it has crashed.
//!
//! mongod's own `validate` cannot do this job. In the background it reads cached pages and so misses a bad block, and with
//! `full` it locks the collection and aborts the server at the first bad block.
//!
//! WiredTiger never overwrites a block that a file's last checkpoint uses. A bad block therefore counts only if that
//! checkpoint is still the last one after the block was read.

mod blocks;
mod checkpoint;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use self::{blocks::Blocks, checkpoint::Checkpoint};

/// The text file that has the last checkpoint of [`METADATA`].
const TURTLE: &str = "WiredTiger.turtle";
/// The table that has the last checkpoint of every other file.
const METADATA: &str = "WiredTiger.wt";
/// How often the metadata is read again because a checkpoint replaced it meanwhile.
const METADATA_TRIES: u32 = 20;

/// The first fault in one file.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Damage {
    pub(super) file: String,
    /// Where the bad block begins. `None` if the whole file is missing.
    pub(super) offset: Option<u64>,
}

impl std::fmt::Display for Damage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.offset {
            Some(offset) => write!(f, "file {} has a bad block at offset {offset}", self.file),
            None => write!(f, "file {} is missing", self.file),
        }
    }
}

/// The last checkpoint of each file by name, or the damage that keeps them from being read.
type Checkpoints = Result<BTreeMap<String, Checkpoint>, Damage>;

/// A data directory.
pub(super) struct Files(pub(super) PathBuf);

impl Files {
    /// Reads every block in use, and returns the first fault of each file.
    pub(super) fn scan(&self) -> Result<Vec<Damage>> {
        let mut checkpoints = match self.checkpoints()? {
            Ok(checkpoints) => checkpoints,
            Err(damage) => return Ok(vec![damage]),
        };
        let names: Vec<String> = checkpoints.keys().cloned().collect();
        names.iter().filter_map(|name| self.scan_file(name, 0, &mut checkpoints).transpose()).collect()
    }

    /// Scans a file again from its fault on, against the checkpoint that it has now.
    pub(super) fn rescan(&self, damage: &Damage) -> Result<Option<Damage>> {
        match self.checkpoints()? {
            Ok(mut checkpoints) => self.scan_file(&damage.file, damage.offset.unwrap_or(0), &mut checkpoints),
            Err(damage) => Ok(Some(damage)),
        }
    }

    fn scan_file(&self, name: &str, mut from: u64, known: &mut BTreeMap<String, Checkpoint>) -> Result<Option<Damage>> {
        // A file that is no longer listed has been dropped.
        while let Some(checkpoint) = known.get(name).cloned() {
            let Some(damage) = self.read(name, &checkpoint, from, None)? else { break };
            match self.checkpoints()? {
                Ok(now) => *known = now,
                Err(damage) => return Ok(Some(damage)),
            }
            if known.get(name) == Some(&checkpoint) {
                return Ok(Some(damage));
            }
            from = damage.offset.unwrap_or(0);
        }
        Ok(None)
    }

    fn checkpoints(&self) -> Result<Checkpoints> {
        for _ in 0..METADATA_TRIES {
            let turtle = read_turtle(&self.0)?;
            let Some(checkpoint) = Checkpoint::parse(&turtle)? else { return Ok(Ok(BTreeMap::new())) };
            let mut found = BTreeMap::new();
            let mut collect = |page: &[u8]| checkpoint::in_metadata_page(page).map(|more| found.extend(more));
            let damage = self.read(METADATA, &checkpoint, 0, Some(&mut collect))?;
            if read_turtle(&self.0)? == turtle {
                return Ok(damage.map_or(Ok(found), Err));
            }
        }
        bail!("WiredTiger takes checkpoints faster than {METADATA} can be read")
    }

    fn read(
        &self,
        name: &str,
        checkpoint: &Checkpoint,
        from: u64,
        on_leaf: Option<blocks::OnLeaf>,
    ) -> Result<Option<Damage>> {
        let damage = |offset| Damage { file: name.to_owned(), offset };
        let file = match File::open(self.0.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(damage(None))),
            other => other.with_context(|| format!("opening {name}"))?,
        };
        let bad = Blocks::new(file, checkpoint).first_bad(from, on_leaf).with_context(|| format!("reading {name}"))?;
        Ok(bad.map(|offset| damage(Some(offset))))
    }
}

fn read_turtle(folder: &Path) -> Result<String> {
    fs::read_to_string(folder.join(TURTLE)).with_context(|| format!("reading {TURTLE}"))
}
