//! Notices writes at the source, from the counters of `INFO`. Keys and fields that expire do not count as writes.

use anyhow::{Result, ensure};
use redis::InfoDict;

use super::source::Source;

/// The source's persistence counters at one moment.
#[derive(Clone, Copy)]
struct Counters {
    /// The writes that its last RDB file lacks. So a save lowers it.
    changes: u64,
    saved_at: Option<u64>,
    is_saving: bool,
}

impl Counters {
    fn read(info: &InfoDict) -> Option<Self> {
        Some(Self {
            changes: info.get("rdb_changes_since_last_save")?,
            saved_at: info.get("rdb_last_save_time"),
            is_saving: info.get("rdb_bgsave_in_progress") == Some(1u8),
        })
    }

    /// A save that both began and ended between two looks may hide a write.
    fn rule_out_writes_since(self, earlier: Self) -> bool {
        let has_saved = self.saved_at != earlier.saved_at || self.changes < earlier.changes;
        if has_saved { earlier.is_saving && self.changes == 0 } else { self.changes == earlier.changes }
    }
}

/// The counters at the last look, if the source has them.
pub(super) struct Writes(Option<Counters>);

impl Writes {
    /// Begins with the text of the source's `INFO`.
    pub(super) fn since(info: &str) -> Self {
        Self(Counters::read(&InfoDict::new(info)))
    }

    /// What the import's report must say, if writes cannot be noticed.
    pub(super) fn caveat(&self) -> Option<String> {
        let caveat = "writes at the source during the import, if there were any: its INFO does not count them";
        self.0.is_none().then(|| caveat.into())
    }

    /// Fails if the source may have been written to since the last look.
    pub(super) async fn check(&mut self, source: &mut Source) -> Result<()> {
        let Some(earlier) = self.0 else { return Ok(()) };
        self.0 = Counters::read(&source.ask(redis::cmd("INFO").arg("persistence")).await?);
        ensure!(
            self.0.is_some_and(|now| now.rule_out_writes_since(earlier)),
            "the source is being written to, so a copy would miss changes; stop its writers, and the import starts again. \
             If the source is a replica, name its leader, as a replica counts expiring keys as writes"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_neither_hides_a_write_nor_counts_as_one() {
        let of = |(changes, saved_at, is_saving)| Counters { changes, saved_at: Some(saved_at), is_saving };
        for (earlier, now, is_quiet) in [
            ((7, 1, false), (7, 1, false), true),
            ((7, 1, false), (8, 1, false), false),
            ((7, 1, false), (7, 1, true), true),
            ((7, 1, true), (0, 2, false), true),
            ((7, 1, true), (1, 2, false), false),
            ((7, 1, true), (7, 2, false), false),
            ((0, 1, false), (0, 2, false), false),
            ((7, 1, false), (0, 1, false), false),
        ] {
            assert_eq!(of(now).rule_out_writes_since(of(earlier)), is_quiet, "{earlier:?} to {now:?}");
        }
    }
}
