//! How far a copy has come. The server's offset begins anew with each start, so it counts only within an [`Epoch`].

use std::{fs, path::PathBuf};

use anyhow::Result;
use shoal_api::{CopyId, Position, Term, Time};

use super::installation;

const OFFSET_BITS: u32 = 48;
/// Keeps a position within a signed number, as the API server needs it.
const LAST_RUN: u16 = 0x7fff;
const STREAM_USER: &str = "shoal-stream-";
/// How the name of each voter's user begins.
pub(super) const VOTER_USER: &str = "shoal-voter-";

/// One leader's unbroken stream of writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Epoch {
    pub(super) term: Term,
    /// How often that leader has been started in the term.
    pub(super) run: u16,
}

impl Epoch {
    pub(super) fn at(self, offset: u64) -> Position {
        Position { term: self.term, offset: u64::from(self.run) << OFFSET_BITS | offset.min((1 << OFFSET_BITS) - 1) }
    }

    /// Only this stream's leader has this user. So a replica cannot reconnect to any other server at that address.
    pub(super) fn user(self) -> String {
        format!("{STREAM_USER}{}-{}", self.term, self.run)
    }

    /// The same for one voter, which connects without the relay.
    pub(super) fn voter_user(self, copy: &CopyId) -> String {
        format!("{VOTER_USER}{}-{}-{copy}", self.term, self.run)
    }

    pub(super) fn of_user(name: &str) -> Option<Self> {
        let (term, run) = name.strip_prefix(STREAM_USER)?.split_once('-')?;
        Some(Self { term: Term(term.parse().ok()?), run: run.parse().ok()? })
    }

    /// Counts a start as the leader of `term`, durably.
    pub(super) fn next(term: Term) -> Result<Self> {
        let file = installation::data().join("shoal-epoch");
        let last = fs::read_to_string(&file).ok().and_then(|text| Self::of_user(&text));
        let run = last.filter(|last| last.term == term).map_or(0, |last| last.run);
        let next = Self { term, run: run.saturating_add(1).min(LAST_RUN) };
        installation::record(&file, &next.user()).map(|()| next)
    }
}

/// It lies with the data that it speaks of, and goes with it.
fn file() -> PathBuf {
    installation::aof().join("shoal-position")
}

/// What a start would load, or less.
pub(super) fn stored() -> Position {
    let text = fs::read(file()).ok().filter(|_| installation::has_aof());
    text.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default()
}

/// When the server stopped cleanly, if it had led `term` and followed no other leader since.
pub(super) fn stopped_after_leading(term: Term) -> Option<Time> {
    let stored_at = file().metadata().and_then(|file| file.modified()).ok()?;
    (is_intact() && stored().term == term).then(|| stored_at.into())
}

pub(super) fn store(position: Position) -> Result<()> {
    installation::record(&file(), &serde_json::to_string(&position)?)
}

/// Exists while the server is stopped, if it has left on the volume all that it wrote or confirmed.
fn intact_mark() -> PathBuf {
    installation::data().join("shoal-intact")
}

pub(super) fn is_intact() -> bool {
    intact_mark().exists()
}

pub(super) fn set_intact(is_intact: bool) -> Result<()> {
    if is_intact { installation::record(&intact_mark(), "") } else { installation::forget(&intact_mark()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_stream_outranks_any_length_of_an_earlier_one() {
        let epoch = |term, run| Epoch { term: Term(term), run };
        let rising = [epoch(1, 0).at(5), epoch(1, 0).at(u64::MAX), epoch(1, 1).at(0), epoch(2, 0).at(0)];
        assert!(rising.is_sorted_by(|one, next| one < next));
        assert!(i64::try_from(epoch(1, LAST_RUN).at(u64::MAX).offset).is_ok());
        assert_eq!(Epoch::of_user(&epoch(7, 2).user()), Some(epoch(7, 2)));
        assert_eq!(Epoch::of_user("shoal-stream-7"), None);
    }
}
