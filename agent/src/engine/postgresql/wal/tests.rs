use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
};

use proptest::{prelude::*, test_runner::RngSeed};
use shoal_api::{Position, Term};
use tempfile::TempDir;

use super::{CONTINUES, OVERWRITES, PAGE, SEGMENT, end, timeline};

/// Where the logs of these tests begin.
pub(in crate::engine::postgresql) const START: u64 = 8 * SEGMENT;

/// Writes records as PostgreSQL lays them out.
pub(in crate::engine::postgresql) struct Log {
    folder: TempDir,
    term: Term,
    /// Where the next record goes.
    pub(in crate::engine::postgresql) at: u64,
    /// Where the last one began.
    previous: u64,
    /// The flags of the next page, if a record begins it.
    flags: u16,
}

impl Log {
    pub(in crate::engine::postgresql) fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), term: Term::FIRST, at: START, previous: START - 64, flags: 0 }
    }

    pub(in crate::engine::postgresql) fn path(&self, address: u64) -> std::path::PathBuf {
        self.folder.path().join(timeline::segment_file(self.term, address))
    }

    fn put(&self, address: u64, bytes: &[u8]) {
        let file = File::options().create(true).truncate(false).write(true).open(self.path(address)).unwrap();
        file.set_len(SEGMENT).unwrap();
        file.write_all_at(bytes, address % SEGMENT).unwrap();
    }

    fn begin_page(&mut self, flags: u16, remaining: usize) {
        let mut header = vec![0; if self.at.is_multiple_of(SEGMENT) { 40 } else { 24 }];
        header[2..4].copy_from_slice(&flags.to_ne_bytes());
        header[4..8].copy_from_slice(&self.term.0.to_ne_bytes());
        header[8..16].copy_from_slice(&self.at.to_ne_bytes());
        header[16..20].copy_from_slice(&(remaining as u32).to_ne_bytes());
        self.put(self.at, &header);
        self.at += header.len() as u64;
    }

    fn append(&mut self, length: u64, info: u8, manager: u8) -> u64 {
        self.append_body(&vec![0xa5; length as usize - 24], info, manager)
    }

    pub(in crate::engine::postgresql) fn append_body(&mut self, body: &[u8], info: u8, manager: u8) -> u64 {
        if self.at.is_multiple_of(PAGE) {
            let flags = std::mem::take(&mut self.flags);
            self.begin_page(flags, 0);
        }
        let mut record = [&[0xa5; 24], body].concat();
        record[..4].copy_from_slice(&(24 + body.len() as u32).to_ne_bytes());
        record[8..16].copy_from_slice(&self.previous.to_ne_bytes());
        (record[16], record[17]) = (info, manager);
        let checksum = crc32c::crc32c_append(crc32c::crc32c(&record[24..]), &record[..20]);
        record[20..24].copy_from_slice(&checksum.to_ne_bytes());
        self.previous = self.at;
        let mut rest = record.as_slice();
        while !rest.is_empty() {
            if self.at.is_multiple_of(PAGE) {
                self.begin_page(CONTINUES, rest.len());
            }
            let piece = rest.split_off(..rest.len().min((PAGE - self.at % PAGE) as usize)).unwrap();
            self.put(self.at, piece);
            self.at += piece.len() as u64;
        }
        self.at = self.at.next_multiple_of(8);
        self.at
    }

    /// Appends a record, and returns its end.
    pub(in crate::engine::postgresql) fn record(&mut self, length: u64) -> u64 {
        self.append(length, 0x40, 10)
    }

    pub(in crate::engine::postgresql) fn switch(&mut self) -> u64 {
        self.at = self.append(24, 0x40, 0).next_multiple_of(SEGMENT);
        self.at
    }

    /// Promotes: the new timeline's first segment is a copy of the old one's.
    fn branch(&mut self, term: u32) {
        let (parent, history) = (self.path(self.at), format!("{}\t0/{:X}\tpromoted\n", self.term, self.at));
        self.term = Term(term);
        fs::write(self.folder.path().join(timeline::history_file(self.term)), history).unwrap();
        fs::copy(parent, self.path(self.at)).unwrap();
    }

    fn found(&self) -> (u32, u64) {
        let Position { term, offset } = end(self.folder.path(), None).unwrap();
        (term.0, offset)
    }
}

#[test]
fn records_are_followed_across_pages_and_segments() {
    let mut log = Log::new();
    // The second ends its page, and the fourth has its header split over two.
    for length in [101, PAGE - 144, PAGE - 32, 24, 3 * PAGE, SEGMENT, 50, 2 * SEGMENT] {
        let last = log.record(length);
        assert_eq!(log.found(), (1, last), "{length}");
    }
}

#[test]
fn a_torn_record_is_not_counted() {
    for length in [100, 3 * PAGE, SEGMENT] {
        let mut log = Log::new();
        let whole = log.record(PAGE);
        let torn = log.record(length);
        log.put(torn - 8, &[0; 8]);
        assert_eq!(log.found(), (1, whole), "{length}");
    }
}

#[test]
fn nothing_after_a_hole_is_counted() {
    for before in [100, SEGMENT] {
        let mut log = Log::new();
        let whole = log.record(before);
        for _ in 0..5 {
            log.record(PAGE);
        }
        log.put(whole.next_multiple_of(PAGE), &[0; PAGE as usize]);
        assert_eq!(log.found(), (1, whole), "{before}");
    }
}

#[test]
fn the_old_records_of_a_recycled_segment_are_not_counted() {
    let mut old = Log { at: 2 * SEGMENT, previous: 2 * SEGMENT - 64, ..Log::new() };
    for _ in 0..200 {
        old.record(104);
    }
    let mut log = Log::new();
    log.record(104);
    let full = log.switch();
    for spare in [full, full + SEGMENT] {
        fs::copy(old.path(2 * SEGMENT), log.path(spare)).unwrap();
    }
    assert_eq!(log.found(), (1, full));
    // Each new record ends just where an old one with a good checksum begins.
    for _ in 0..3 {
        let last = log.record(104);
        assert_eq!(log.found(), (1, last));
    }
}

#[test]
fn a_switch_uses_up_its_segment() {
    let mut log = Log::new();
    log.record(100);
    log.switch();
    assert_eq!(log.found(), (1, START + SEGMENT));
    let last = log.record(100);
    assert_eq!(log.found(), (1, last));
}

#[test]
fn the_log_goes_on_past_a_record_that_a_crash_abandoned() {
    let mut log = Log::new();
    log.record(100);
    let previous = log.previous;
    log.record(PAGE);
    (log.at, log.previous, log.flags) = (START + PAGE, previous, OVERWRITES);
    log.record(48);
    let last = log.record(PAGE);
    assert_eq!(log.found(), (1, last));
}

#[test]
fn a_timeline_counts_only_once_it_has_a_record_of_its_own() {
    let mut log = Log::new();
    let branch = log.record(100);
    log.branch(3);
    assert_eq!(log.found(), (1, branch));
    let own = log.record(48);
    assert_eq!(log.found(), (3, own));
    log.term = Term::FIRST;
    log.record(PAGE);
    assert_eq!(log.found(), (3, own));
}

#[test]
fn a_future_that_a_restore_left_out_is_not_counted() {
    let mut log = Log::new();
    let (branch, previous) = (log.record(100), log.previous);
    log.switch();
    let later = log.record(100);
    let left_out = log.path(later);
    (log.at, log.previous) = (branch, previous);
    log.branch(2);
    fs::rename(left_out, log.path(later)).unwrap();
    let own = log.record(48);
    assert_eq!(log.found(), (2, own));
}

#[test]
fn a_log_without_a_record_has_no_position() {
    let log = Log::new();
    log.put(START, &[0; 8]);
    assert!(end(log.folder.path(), None).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_replayed_hint_agrees_with_a_full_scan(
        near_segment_end in prop::bool::weighted(0.2),
        lengths in prop::collection::vec(prop_oneof![8 => 24..200u64, 8 => 24..3 * PAGE, 1 => Just(0)], 1..12),
        torn in any::<bool>(),
    ) {
        let mut log = Log::new();
        let mut ends = vec![log.record(if near_segment_end { SEGMENT - 8 * PAGE } else { 100 })];
        ends.extend(lengths.into_iter().map(|length| if length == 0 { log.switch() } else { log.record(length) }));
        if torn {
            let last = log.record(2 * PAGE);
            log.put(last - 8, &[0; 8]);
        }
        let expected = Position { term: Term::FIRST, offset: *ends.last().unwrap() };
        for hint in ends.into_iter().map(Some).chain([None]) {
            prop_assert_eq!(end(log.folder.path(), hint).unwrap(), expected, "{:?}", hint);
        }
    }
}
