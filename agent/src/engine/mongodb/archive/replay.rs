//! Applies the archived oplog to a base backup.

use std::{
    fs::File,
    io::{BufReader, Seek, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use mongodb::{
    Client,
    bson::{RawArrayBuf, RawDocument, rawdoc},
};
use shoal_api::Time;
use shoal_archive::catalog::Plan;

use super::{
    oplog::{Stamp, offset},
    translate::{self, Action},
    wire,
    writer::Writer,
};
use crate::{
    archive::worker::{Bench, patiently},
    engine::mongodb::installation,
    volume,
};

#[derive(Debug, PartialEq)]
enum Verdict {
    /// The backup or an earlier stretch had it.
    Skip,
    Apply,
    Stop,
}

fn judge(entry: Stamp, reached: u64, end: u64, time: Option<Time>) -> Verdict {
    match entry {
        _ if entry.offset <= reached => Verdict::Skip,
        _ if entry.offset > end || time.is_some_and(|time| entry.wall > time) => Verdict::Stop,
        _ => Verdict::Apply,
    }
}

/// Returns the offset of the last entry that it took.
pub(super) fn replay(bench: &Bench, server: &Client, writer: Writer, plan: &Plan) -> Result<u64> {
    let total = plan.segments.len() as u64;
    bench.progress(|progress| {
        (progress.doing, progress.done, progress.total) = ("replaying the oplog".into(), 0, total)
    });
    let mut player = Player { bench, server, writer, held: None };
    let (mut reached, mut is_stopped) = (plan.manifest.start, false);
    for (name, key) in &plan.segments {
        patiently(|| {
            bench.archive.unseal(key, |from| {
                let mut from = BufReader::new(from);
                while !is_stopped && let Some(entry) = wire::read(&mut from)? {
                    let stamp = Stamp::of(&entry)?;
                    match judge(stamp, reached, plan.end, plan.time) {
                        Verdict::Skip => {}
                        Verdict::Stop => is_stopped = true,
                        Verdict::Apply => {
                            let taken = player.take(&entry, stamp);
                            taken.with_context(|| format!("replaying {name} up to {}", stamp.wall))?;
                            reached = stamp.offset;
                        }
                    }
                }
                Ok(())
            })
        })?;
        bench.progress(|progress| progress.done += 1);
        if is_stopped {
            break;
        }
    }
    bench.block_on(player.writer.flush()).context("replaying the last of the log")?;
    volume::remove(&spool())?;

    ensure!(is_stopped || reached == plan.end, "replay stopped before the end of the archived log");
    ensure!(
        is_stopped || plan.time.is_none() || plan.is_complete,
        "the archive holds no write after that time, so it may lack some before it; give an earlier time, or none"
    );
    Ok(reached)
}

fn spool() -> PathBuf {
    installation::data().join("shoal-transaction")
}

struct Player<'a, 'w> {
    bench: &'a Bench<'a>,
    server: &'a Client,
    writer: Writer<'w>,
    /// The entries of a transaction that has yet to commit, and the offset of the last. They may not fit in memory.
    held: Option<(File, u64)>,
}

impl Player<'_, '_> {
    /// A transaction's entries lie together, each naming the one before. One that never ends was lost with its leader.
    fn take(&mut self, entry: &RawDocument, stamp: Stamp) -> Result<()> {
        let before = entry.get_document("prevOpTime").and_then(|before| before.get_timestamp("ts")).map_or(0, offset);
        let earlier = self.held.take_if(|(_, last)| *last == before).map(|(file, _)| file);
        let object = entry.get_document("o").ok().filter(|_| entry.get_str("op").is_ok_and(|kind| kind == "c"));
        let has = |field| object.is_some_and(|object| object.get(field).is_ok_and(|value| value.is_some()));
        if !has("applyOps") {
            return self.apply(entry);
        }
        let is_sequel = before > 0 && (stamp.is_partial || has("count"));
        ensure!(earlier.is_some() || !is_sequel, "the log lacks the beginning of a transaction");

        if stamp.is_partial {
            let begin = || File::options().read(true).write(true).create(true).truncate(true).open(spool());
            let mut file = earlier.map_or_else(begin, Ok)?;
            file.write_all(entry.as_bytes())?;
            self.held = Some((file, stamp.offset));
            return Ok(());
        }
        if let Some(mut file) = earlier {
            file.rewind()?;
            let mut parts = BufReader::new(file);
            while let Some(part) = wire::read(&mut parts)? {
                self.apply(&part)?;
            }
        }
        self.apply(entry)
    }

    fn apply(&mut self, entry: &RawDocument) -> Result<()> {
        translate::actions(entry)?.into_iter().try_for_each(|action| self.bench.block_on(self.perform(action)))
    }

    async fn perform(&mut self, action: Action) -> Result<()> {
        if !matches!(action, Action::Write(_)) {
            self.writer.flush().await?;
        }
        match action {
            Action::Write(change) => self.writer.write(&change).await,
            Action::Define(change) => wire::apply(self.server, RawArrayBuf::from_iter([change])).await,
            Action::Run(database, command) => wire::send(self.server, &database, command).await,
            Action::Rename { from, to, stays_temporary } => {
                self.writer.renamed(&from, &to);
                let rename =
                    rawdoc! {"renameCollection": from, "to": to, "stayTemp": stays_temporary, "dropTarget": true};
                wire::send(self.server, "admin", rename).await
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use shoal_api::Term;

    use super::*;

    #[test]
    fn each_entry_up_to_the_goal_is_applied_once() {
        let at = |second| Time::from_timestamp_secs(second).unwrap();
        for (offset, wall, time, verdict) in [
            (10, 99, Some(50), Verdict::Skip),
            (11, 50, Some(50), Verdict::Apply),
            (11, 51, Some(50), Verdict::Stop),
            (20, 99, None, Verdict::Apply),
            (21, 10, None, Verdict::Stop),
        ] {
            let entry = Stamp { offset, term: Term(1), wall: at(wall), is_partial: false };
            assert_eq!(judge(entry, 10, 20, time.map(at)), verdict, "{offset} {wall} {time:?}");
        }
    }
}
