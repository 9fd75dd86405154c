//! Reads a file of a running server, and verifies its pages on the way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufRead, Read},
    ops::RangeInclusive,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use shoal_checksum::{PAGE, is_sound};

/// The pages in each file of a relation but its last.
pub(super) const SEGMENT_PAGES: u32 = 131_072;
const BUFFER: usize = 16 * PAGE;
/// The server may be writing a page while it is read, so one that fails is read again after each of these pauses.
const REREADS: [Duration; 3] = [Duration::ZERO, Duration::from_millis(50), Duration::from_millis(250)];

/// A page that fails its checksum, or that has lost its contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("block {block} of file {} {}", file.display(), if *is_zeroed { "had rows and is now all zeros" } else { "fails its checksum" })]
pub(in crate::engine::postgresql) struct BadPage {
    /// Relative to the data directory.
    pub(super) file: PathBuf,
    /// Counted from the start of the relation.
    pub(super) block: u32,
    pub(in crate::engine::postgresql) is_zeroed: bool,
}

/// One reading of a data directory's files.
pub(in crate::engine::postgresql) struct Pass {
    /// The [WAL since the last checkpoint](super::recent).
    recent: RangeInclusive<u64>,
    /// The blocks that were all zeros, by the path of their relation's first file. They have no checksum.
    zeroed: Mutex<BTreeMap<PathBuf, BTreeSet<u32>>>,
}

impl Pass {
    pub(super) fn new(recent: RangeInclusive<u64>) -> Self {
        Self { recent, zeroed: Mutex::default() }
    }

    pub(super) fn into_zeroed(self) -> BTreeMap<PathBuf, BTreeSet<u32>> {
        self.zeroed.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The parts of the name of a relation's file.
#[derive(Debug, PartialEq)]
pub(super) struct RelationFile {
    /// `None` for a shared catalog.
    pub(super) database: Option<u32>,
    pub(super) filenode: u32,
    first_block: u32,
    /// It is a free space map or a visibility map.
    is_map: bool,
}

impl RelationFile {
    /// `None` for any other file, and for a temporary table's.
    pub(super) fn parse(path: &Path) -> Option<Self> {
        let (database, name) = match path.to_str()?.split('/').collect::<Vec<_>>()[..] {
            ["global", name] => (None, name),
            ["base", database, name] => (Some(database.parse().ok()?), name),
            _ => return None,
        };
        let (fork, segment) = name.split_once('.').unwrap_or((name, "0"));
        let filenode = ["_fsm", "_vm", "_init"].iter().find_map(|suffix| fork.strip_suffix(suffix)).unwrap_or(fork);
        let first_block = segment.parse::<u32>().ok()?.checked_mul(SEGMENT_PAGES)?;
        let is_map = ["_fsm", "_vm"].iter().any(|suffix| fork.ends_with(suffix));
        Some(Self { database, filenode: filenode.parse().ok()?, first_block, is_map })
    }
}

impl BadPage {
    /// The bad page that a [`Verified`] has failed with, if that is the cause of this error.
    pub(in crate::engine::postgresql) fn behind(error: &anyhow::Error) -> Option<&Self> {
        error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref())
    }

    /// Whether the page is still there, and still fails.
    pub(super) fn persists(&self, data: &Path) -> bool {
        let offset = u64::from(self.block % SEGMENT_PAGES) * PAGE as u64;
        let mut page = [0; PAGE];
        let is_bad = |file: File| match self.is_zeroed {
            true => file.read_exact_at(&mut page, offset).map(|()| page == [0; PAGE]),
            false => stays_bad(&file, offset, self.block, &mut page),
        };
        File::open(data.join(&self.file)).and_then(is_bad).unwrap_or(false)
    }
}

/// Reads a page again, into `page`.
fn stays_bad(file: &File, offset: u64, block: u32, page: &mut [u8; PAGE]) -> io::Result<bool> {
    for pause in REREADS {
        thread::sleep(pause);
        match file.read_exact_at(page, offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
            Ok(()) if is_sound(page, block) => return Ok(false),
            other => other?,
        }
    }
    Ok(true)
}

/// The position in the WAL of a page's last change.
pub(super) fn lsn(page: &[u8; PAGE]) -> u64 {
    let half = |at: usize| u64::from(u32::from_ne_bytes([page[at], page[at + 1], page[at + 2], page[at + 3]]));
    half(0) << 32 | half(4)
}

/// A file's contents, which end with an error at a [`BadPage`].
pub(in crate::engine::postgresql) struct Verified<'a> {
    file: File,
    path: &'a Path,
    name: Option<RelationFile>,
    pass: &'a Pass,
    buffer: Vec<u8>,
    /// Where in the file the buffer begins, and how much of the buffer has been consumed.
    offset: u64,
    consumed: usize,
}

impl<'a> Verified<'a> {
    /// `path` is the file's, relative to the data directory.
    pub(in crate::engine::postgresql) fn new(file: File, path: &'a Path, pass: &'a Pass) -> Self {
        let (name, buffer) = (RelationFile::parse(path), Vec::with_capacity(BUFFER));
        Self { file, path, name, pass, buffer, offset: 0, consumed: 0 }
    }

    fn verify(&mut self) -> io::Result<()> {
        // A file that was caught half-way through growing by a page is new from there on, and so is in the WAL.
        let Some(name) = self.name.as_ref().filter(|_| self.offset.is_multiple_of(PAGE as u64)) else { return Ok(()) };
        for (offset, page) in (self.offset..).step_by(PAGE).zip(self.buffer.as_chunks_mut().0) {
            let block = name.first_block.wrapping_add((offset / PAGE as u64) as u32);
            if is_sound(page, block) || !stays_bad(&self.file, offset, block, page)? {
                if !name.is_map && lsn(page) == 0 && *page == [0; PAGE] {
                    let mut zeroed = self.pass.zeroed.lock().unwrap_or_else(PoisonError::into_inner);
                    zeroed.entry(self.path.with_extension("")).or_default().insert(block);
                }
                continue;
            }
            if name.is_map {
                // A crash can tear a map's page, as its changes are not logged in full. The server takes it for empty too.
                page.fill(0);
            } else if !self.pass.recent.contains(&lsn(page)) {
                return Err(io::Error::other(BadPage { file: self.path.to_owned(), block, is_zeroed: false }));
            }
        }
        Ok(())
    }
}

impl BufRead for Verified<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.buffer.len() {
            (self.offset, self.consumed) = (self.offset + self.buffer.len() as u64, 0);
            self.buffer.resize(BUFFER, 0);
            let mut filled = 0;
            while let count @ 1.. = self.file.read(&mut self.buffer[filled..])? {
                filled += count;
            }
            self.buffer.truncate(filled);
            self.verify()?;
        }
        Ok(&self.buffer[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl Read for Verified<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(block: u32) -> [u8; PAGE] {
        let mut page = [1; PAGE];
        let sum = shoal_checksum::checksum(&page, block);
        page[8..10].copy_from_slice(&sum.to_ne_bytes());
        page
    }

    #[test]
    fn only_the_files_of_lasting_relations_have_checksums() {
        for (path, parts) in [
            ("base/5/16384", Some((Some(5), 16384, 0))),
            ("base/5/16384_vm.2", Some((Some(5), 16384, 2 * SEGMENT_PAGES))),
            ("global/1262_fsm", Some((None, 1262, 0))),
            ("base/5/t3_16384", None),
            ("base/5/PG_VERSION", None),
            ("global/pg_filenode.map", None),
            ("pg_xact/0000", None),
        ] {
            let found = RelationFile::parse(Path::new(path));
            assert_eq!(found.map(|name| (name.database, name.filenode, name.first_block)), parts, "{path}");
        }
    }

    #[test]
    fn a_file_reads_whole_or_fails_at_its_first_bad_page() {
        let (mut bytes, path): (Vec<u8>, _) = ((0..40).flat_map(|n| page(SEGMENT_PAGES + n)).collect(), "base/5/9.1");
        let read_as = |bytes: &[u8], path: &str, recent| {
            let file = tempfile::tempfile()?;
            file.write_all_at(bytes, 0)?;
            let mut copy = Vec::new();
            Verified::new(file, Path::new(path), &Pass::new(recent)).read_to_end(&mut copy)?;
            anyhow::Ok(copy)
        };
        let read = |bytes: &[u8]| read_as(bytes, path, 0..=9);
        assert!(read(&bytes).unwrap() == bytes);
        bytes[33 * PAGE + 100] ^= 1;
        let error = read(&bytes).unwrap_err().context("copying");
        assert_eq!(
            BadPage::behind(&error),
            Some(&BadPage { file: path.into(), block: SEGMENT_PAGES + 33, is_zeroed: false })
        );

        let changed_at = 0x0101_0101_0101_0101;
        assert!(read_as(&bytes, path, changed_at..=changed_at).unwrap() == bytes, "the WAL has that page");
        let map = read_as(&bytes, "base/5/9_vm.1", 0..=9).unwrap();
        bytes[33 * PAGE..34 * PAGE].fill(0);
        assert!(map == bytes);
    }
}
