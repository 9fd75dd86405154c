//! Finds where in the WAL a restore to a time must stop: just after the last transaction that ended by then.
//!
//! PostgreSQL's `recovery_target_time` stops just before the first later commit. That also replays whatever lies between
//! the two, and some of it no abort takes back: DROP DATABASE removes its files ahead of its commit record, and a
//! PREPARE stays prepared.

use std::io::{self, Read};

use shoal_api::Time;

use crate::engine::postgresql::{
    timeline::SEGMENT,
    wal::{CONTINUES, PAGE, RECORD_HEADER, field},
};

/// The microseconds from 1970 to 2000, from which PostgreSQL counts.
const EPOCH: i64 = 946_684_800_000_000;
/// The resource manager of transaction records.
const TRANSACTIONS: u8 = 1;
/// Enough of a record's beginning to hold its time.
const HEAD: usize = 64;

/// Reads consecutive segments. They come whole and authenticated from the archive, so it checks no CRC.
pub(super) struct Scanner {
    time: i64,
    /// Where the base backup becomes consistent. A restore cannot stop earlier.
    consistent: u64,
    /// The end of the last record that is known to be needed.
    pub(super) needed: u64,
    /// When the transaction of that record ended.
    needed_at: Option<i64>,
    /// Whether a later transaction has been seen, so that `needed` is final.
    pub(super) is_past: bool,
    /// The beginning of a record that goes on in the next page.
    head: Vec<u8>,
}

impl Scanner {
    /// Without a time, every transaction is needed.
    pub(super) fn new(time: Option<Time>, consistent: u64) -> Self {
        let time = time.map_or(i64::MAX, |time| time.timestamp_micros() - EPOCH);
        Self { time, consistent, needed: consistent, needed_at: None, is_past: false, head: Vec::new() }
    }

    /// When the last needed transaction ended.
    pub(super) fn last_time(&self) -> Option<Time> {
        Time::from_timestamp_micros(self.needed_at?.checked_add(EPOCH)?)
    }

    /// Reads the segment that begins at `start`, up to its first blank page.
    pub(super) fn scan(&mut self, start: u64, mut segment: impl Read) -> io::Result<()> {
        let mut page = vec![0; PAGE as usize];
        for address in (start..start + SEGMENT).step_by(PAGE as usize) {
            segment.read_exact(&mut page)?;
            if self.is_past || u64::from_ne_bytes(field(&page, 8)) != address {
                break;
            }
            self.scan_page(address, &page);
        }
        Ok(())
    }

    fn scan_page(&mut self, address: u64, page: &[u8]) {
        let mut at = if address.is_multiple_of(SEGMENT) { 40 } else { 24 };
        let mut left = u32::from_ne_bytes(field(page, 16)) as usize;
        if u16::from_ne_bytes(field(page, 2)) & CONTINUES == 0 {
            // A record that a crash left unfinished ends here too.
            (left, self.head) = (0, Vec::new());
        }
        // The first record of a scan may have begun before it.
        let mut is_whole = left == 0 || !self.head.is_empty();
        while at < page.len() && !self.is_past {
            if left == 0 {
                (left, is_whole) = (u32::from_ne_bytes(field(page, at)) as usize, true);
                if left < RECORD_HEADER {
                    return;
                }
            }
            let piece = &page[at..page.len().min(at + left)];
            if is_whole {
                self.head.extend(piece.iter().take(HEAD.saturating_sub(self.head.len())));
            }
            (at, left) = ((at + piece.len()).next_multiple_of(8), left - piece.len());
            if left == 0 {
                self.conclude(address + at as u64);
            }
        }
    }

    fn conclude(&mut self, end: u64) {
        match ended_at(&self.head).filter(|_| end > self.consistent) {
            Some(time) if time > self.time => self.is_past = true,
            Some(time) => (self.needed, self.needed_at) = (end, Some(time)),
            None => {}
        }
        self.head.clear();
    }
}

/// The time in a record that commits, aborts or prepares a transaction.
fn ended_at(record: &[u8]) -> Option<i64> {
    let offset = match (*record.get(17)?, record.get(16)? & 0x70) {
        (TRANSACTIONS, 0x00 | 0x20 | 0x30 | 0x40) => 0,
        (TRANSACTIONS, 0x10) => 16,
        _ => return None,
    };
    // The main data follows its own header, short or long, which may follow a top-level XID and a replication origin.
    let mut at = RECORD_HEADER;
    let data = loop {
        match record.get(at)? {
            252 => at += 5,
            253 => at += 3,
            254 => break at + 5,
            255 => break at + 2,
            _ => return None,
        }
    };
    record.get(data + offset..)?.first_chunk().copied().map(i64::from_ne_bytes)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::engine::postgresql::wal::tests::{Log, START};

    /// Appends a record that ends a transaction at so many microseconds after 2000.
    fn end(log: &mut Log, info: u8, time: i64, padding: usize) -> u64 {
        let header: &[u8] = if padding > 200 { &[253, 1, 0, 254, 0, 0, 0, 0] } else { &[255, 0] };
        let before = vec![0; if info == 0x10 { 16 } else { 0 }];
        log.append_body(&[header, &before, &time.to_ne_bytes(), &vec![0xa5; padding]].concat(), info, TRANSACTIONS)
    }

    fn scan(log: &Log, time: i64, consistent: u64) -> (u64, bool) {
        let mut scanner = Scanner::new(Time::from_timestamp_micros(EPOCH + time), consistent);
        for start in (START..log.at).step_by(SEGMENT as usize) {
            scanner.scan(start, std::fs::File::open(log.path(start)).unwrap()).unwrap();
        }
        (scanner.needed, scanner.is_past)
    }

    #[test]
    fn nothing_after_the_last_earlier_transaction_is_needed() {
        let mut log = Log::new();
        let consistent = end(&mut log, 0x00, 10, 0);
        let committed = end(&mut log, 0x80, 20, 0);
        log.switch();
        let prepared = end(&mut log, 0x10, 30, 300);
        log.record(100);
        let last = end(&mut log, 0x30, 40, 0);
        log.record(100);
        for (time, found) in [
            (5, (consistent, true)),
            (20, (committed, true)),
            (29, (committed, true)),
            (39, (prepared, true)),
            (40, (last, false)),
        ] {
            assert_eq!(scan(&log, time, consistent), found, "{time}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn records_may_span_pages_and_segments(
            lengths in prop::collection::vec((24..20_000u64, 0..9000usize), 4..24), pick in any::<prop::sample::Index>(),
        ) {
            let mut log = Log::new();
            log.record(SEGMENT - 120_000);
            let mut ends = Vec::new();
            for (time, (other, padding)) in (0..).zip(&lengths) {
                log.record(*other);
                ends.push(end(&mut log, 0x00, time, *padding));
            }
            let time = pick.index(ends.len());
            prop_assert_eq!(scan(&log, time as i64, START), (ends[time], time + 1 < ends.len()));
        }
    }
}
