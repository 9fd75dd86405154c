//! Reads a file of a running server, and verifies its pages on the way.

use std::{
    fs::File,
    io::{self, BufRead, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use shoal_checksum::{PAGE, is_sound};

/// The pages in each file of a relation but its last.
const SEGMENT_PAGES: u32 = 131_072;
const BUFFER: usize = 16 * PAGE;
/// The server may be writing a page while it is read, so one that fails is read again after each of these pauses.
const REREADS: [Duration; 3] = [Duration::ZERO, Duration::from_millis(50), Duration::from_millis(250)];

/// A page that fails its checksum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("block {block} of file {} fails its checksum", file.display())]
pub(in crate::engine::postgresql) struct BadPage {
    /// Relative to the data directory.
    pub(super) file: PathBuf,
    /// Counted from the start of the relation.
    pub(super) block: u32,
}

/// The parts of the name of a relation's file.
#[derive(Debug, PartialEq)]
pub(super) struct RelationFile {
    /// `None` for a shared catalog.
    pub(super) database: Option<u32>,
    pub(super) filenode: u32,
    first_block: u32,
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
        Some(Self { database, filenode: filenode.parse().ok()?, first_block })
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
        File::open(data.join(&self.file)).and_then(|file| stays_bad(&file, offset, self.block)).unwrap_or(false)
    }
}

fn stays_bad(file: &File, offset: u64, block: u32) -> io::Result<bool> {
    let mut page = [0; PAGE];
    for pause in REREADS {
        thread::sleep(pause);
        match file.read_exact_at(&mut page, offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
            Ok(()) if is_sound(&page, block) => return Ok(false),
            other => other?,
        }
    }
    Ok(true)
}

/// A file's contents, which end with an error at a [`BadPage`]. A page that was only half written when it was read is
/// passed on as it is, since the WAL has a full image of it.
pub(in crate::engine::postgresql) struct Verified<'a> {
    file: File,
    path: &'a Path,
    first_block: Option<u32>,
    buffer: Vec<u8>,
    /// Where in the file the buffer begins, and how much of the buffer has been consumed.
    offset: u64,
    consumed: usize,
}

impl<'a> Verified<'a> {
    /// `path` is the file's, relative to the data directory.
    pub(in crate::engine::postgresql) fn new(file: File, path: &'a Path) -> Self {
        let first_block = RelationFile::parse(path).map(|name| name.first_block);
        Self { file, path, first_block, buffer: Vec::with_capacity(BUFFER), offset: 0, consumed: 0 }
    }

    fn verify(&self) -> io::Result<()> {
        // A file that was caught half-way through growing by a page is new from there on, and so is in the WAL.
        let Some(first_block) = self.first_block.filter(|_| self.offset.is_multiple_of(PAGE as u64)) else {
            return Ok(());
        };
        for (offset, page) in (self.offset..).step_by(PAGE).zip(self.buffer.as_chunks().0) {
            let block = first_block.wrapping_add((offset / PAGE as u64) as u32);
            if !is_sound(page, block) && stays_bad(&self.file, offset, block)? {
                return Err(io::Error::other(BadPage { file: self.path.to_owned(), block }));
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
        let read = |bytes: &[u8]| {
            let file = tempfile::tempfile()?;
            file.write_all_at(bytes, 0)?;
            let mut copy = Vec::new();
            Verified::new(file, Path::new(path)).read_to_end(&mut copy)?;
            anyhow::Ok(copy)
        };
        assert!(read(&bytes).unwrap() == bytes);
        bytes[33 * PAGE + 100] ^= 1;
        let error = read(&bytes).unwrap_err().context("copying");
        assert_eq!(BadPage::behind(&error), Some(&BadPage { file: path.into(), block: SEGMENT_PAGES + 33 }));
    }
}
