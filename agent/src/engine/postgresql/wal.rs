//! Finds the last valid record in `pg_wal`, by the checks that recovery applies: page address and timeline, link to the previous
//! record, and checksum. pg_waldump would do, but it waits five seconds for a segment that does not exist.

#[cfg(test)]
pub(super) mod tests;

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result, bail};
use shoal_api::{Position, Term};

use super::timeline::{self, SEGMENT};

pub(super) const PAGE: u64 = 8192;
pub(super) const RECORD_HEADER: usize = 24;
/// Page flag: it begins with the rest of a record.
pub(super) const CONTINUES: u16 = 1;
/// Page flag: the record that should have continued here was abandoned in a crash.
const OVERWRITES: u16 = 8;
/// The record after which the rest of a segment is unused: its flags and resource manager.
const SWITCH: (u8, u8) = (0x40, 0);

/// The end of the last valid record, and the timeline that it was written on. What it covers is synced first.
/// `replayed` is an offset up to which the running server has found the log valid, and saves reading that part.
pub(super) fn end(log: &Path, replayed: Option<u64>) -> Result<Position> {
    let segments = timeline::segments(log)?;
    for timeline in segments.chunk_by(|a, b| a.term == b.term) {
        let Some(term) = timeline.first().map(|segment| segment.term) else { continue };
        let begins = match fs::read_to_string(log.join(timeline::history_file(term))) {
            Err(error) if error.kind() == ErrorKind::NotFound => (term == Term::FIRST).then_some(0),
            history => timeline::branches(&history?).last().map(|branch| branch.offset),
        };
        let Some(begins) = begins else { continue };
        let mut reader = Reader { log, term, begins, file: None, page: vec![0; PAGE as usize], loaded: None };
        let offsets = timeline.iter().map(|segment| segment.offset);
        // A timeline's first segment starts with its parent's records, which prove nothing about this timeline.
        if let Some(offset) =
            reader.last_record(offsets, replayed.filter(|replayed| *replayed > begins))?.filter(|end| *end > begins)
        {
            // Every earlier segment was synced when it was full.
            let last = log.join(timeline::segment_file(term, offset - 1));
            File::open(last)?.sync_all().and_then(|()| File::open(log)?.sync_all()).context("syncing the log")?;
            return Ok(Position { term, offset });
        }
    }
    bail!("pg_wal holds no valid record")
}

/// Reads the segments of one timeline.
struct Reader<'a> {
    log: &'a Path,
    term: Term,
    /// Where it branches off its parent.
    begins: u64,
    file: Option<(u64, Option<File>)>,
    page: Vec<u8>,
    loaded: Option<u64>,
}

struct PageHeader {
    flags: u16,
    /// How much of a record is still to come, where the page continues one.
    remaining: u64,
    size: u64,
}

enum Found {
    Record {
        previous: u64,
        end: u64,
    },
    /// The log goes on at this page.
    Abandoned(u64),
    Nothing,
}

pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..].first_chunk().copied().unwrap_or([0; N])
}

impl Reader<'_> {
    /// `None` for a page that is missing, or left over from the segment that this file was recycled from. After a
    /// restore to a time that can be the parent timeline's segment of the same number, whose addresses are right.
    fn load(&mut self, address: u64) -> Result<Option<PageHeader>> {
        if self.loaded != Some(address) {
            self.loaded = None;
            let segment = address / SEGMENT;
            if self.file.as_ref().is_none_or(|(open, _)| *open != segment) {
                let file = match File::open(self.log.join(timeline::segment_file(self.term, address))) {
                    Err(error) if error.kind() == ErrorKind::NotFound => None,
                    other => Some(other?),
                };
                self.file = Some((segment, file));
            }
            let Some((_, Some(file))) = &self.file else { return Ok(None) };
            match file.read_exact_at(&mut self.page, address % SEGMENT) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
                other => other.context("reading the log")?,
            }
            self.loaded = Some(address);
        }
        let is_own = address < self.begins || u32::from_ne_bytes(field(&self.page, 4)) == self.term.0;
        Ok((is_own && u64::from_ne_bytes(field(&self.page, 8)) == address).then(|| PageHeader {
            flags: u16::from_ne_bytes(field(&self.page, 2)),
            remaining: u32::from_ne_bytes(field(&self.page, 16)).into(),
            size: if address.is_multiple_of(SEGMENT) { 40 } else { 24 },
        }))
    }

    /// Where the first record that begins on a page does.
    fn first_on(&mut self, address: u64) -> Result<Option<u64>> {
        let Some(header) = self.load(address)? else { return Ok(None) };
        let skipped =
            header.size + if header.flags & CONTINUES == 0 { 0 } else { header.remaining.next_multiple_of(8) };
        Ok((skipped < PAGE).then_some(address + skipped))
    }

    /// Only the last segment can have a hole or a stale tail. So this takes up the chain of records just before that
    /// segment, or just before `replayed`, and follows it.
    fn last_record(&mut self, segments: impl Iterator<Item = u64>, replayed: Option<u64>) -> Result<Option<u64>> {
        let mut written = Vec::new();
        for segment in segments {
            let adjoins = written.last().is_none_or(|later| *later == segment + SEGMENT);
            if adjoins && self.load(segment)?.is_some() {
                written.push(segment);
            }
        }
        let (Some(&last), Some(&first)) = (written.first(), written.last()) else { return Ok(None) };
        let trusted = replayed.filter(|replayed| *replayed <= last + SEGMENT).unwrap_or(0).max(last);
        for page in (first / PAGE..trusted.div_ceil(PAGE)).rev() {
            if let Some(start) = self.first_on(page * PAGE)?.filter(|start| *start < trusted)
                && let Some(end) = self.follow(start, true)?
            {
                return Ok(Some(end));
            }
        }
        for page in last / PAGE..(last + SEGMENT) / PAGE {
            if let Some(start) = self.first_on(page * PAGE)? {
                return self.follow(start, false);
            }
        }
        Ok(None)
    }

    /// The end of the chain that begins at `start`.
    fn follow(&mut self, mut start: u64, trusted: bool) -> Result<Option<u64>> {
        let (mut before, mut last_end) = (None, None);
        loop {
            if start.is_multiple_of(PAGE) {
                let Some(header) = self.load(start)?.filter(|header| header.flags & CONTINUES == 0) else {
                    return Ok(last_end);
                };
                start += header.size;
            }
            match self.record(start)? {
                Found::Record { previous, end } if before.is_none_or(|before| before == previous) => {
                    // A recycled segment's old records have good checksums, but point far back.
                    if before.is_some() || trusted || start.saturating_sub(previous) < 2 * SEGMENT {
                        last_end = Some(end);
                    }
                    (before, start) = (Some(start), end);
                }
                Found::Abandoned(page) => start = page,
                _ => return Ok(last_end),
            }
        }
    }

    fn record(&mut self, start: u64) -> Result<Found> {
        if self.load(start / PAGE * PAGE)?.is_none() {
            return Ok(Found::Nothing);
        }
        let length = u32::from_ne_bytes(field(&self.page, (start % PAGE) as usize)) as usize;
        if length < RECORD_HEADER {
            return Ok(Found::Nothing);
        }
        let (mut header, mut checksum, mut done, mut at) = ([0; RECORD_HEADER], 0, 0, start);
        while done < length {
            if at.is_multiple_of(PAGE) {
                match self.load(at)? {
                    Some(page) if page.flags & OVERWRITES != 0 => return Ok(Found::Abandoned(at)),
                    Some(page) if page.flags & CONTINUES != 0 && page.remaining == (length - done) as u64 => {
                        at += page.size
                    }
                    _ => return Ok(Found::Nothing),
                }
            }
            let from = (at % PAGE) as usize;
            let piece = &self.page[from..(from + length - done).min(PAGE as usize)];
            let (head, body) = piece.split_at(RECORD_HEADER.saturating_sub(done).min(piece.len()));
            if !head.is_empty() {
                header[done..done + head.len()].copy_from_slice(head);
            }
            checksum = crc32c::crc32c_append(checksum, body);
            done += piece.len();
            at += piece.len() as u64;
        }
        if crc32c::crc32c_append(checksum, &header[..20]) != u32::from_ne_bytes(field(&header, 20)) {
            return Ok(Found::Nothing);
        }
        let alignment = if (header[16] & 0xf0, header[17]) == SWITCH { SEGMENT } else { 8 };
        Ok(Found::Record { previous: u64::from_ne_bytes(field(&header, 8)), end: at.next_multiple_of(alignment) })
    }
}
