//! An outside witness of availability and durability: writers that remember what the database told them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use shoal_lab::{Engine, eventually};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use super::clients::Dialer;
use crate::{Binding, Route};

const PACE: Duration = Duration::from_millis(10);
/// Short, so that a pause measures the server and not how long the client trusted a dead connection.
const PATIENCE: Duration = Duration::from_secs(1);
const SETTLING: Duration = Duration::from_secs(60);

/// What a writer knows about one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The server confirmed the commit, so the row must exist for ever.
    Acknowledged,
    /// The server refused the statement, so the row must not exist.
    Failed,
    /// The answer never came. The row may exist or not.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    row: i64,
    outcome: Outcome,
    sent: Instant,
    answered: Instant,
}

/// The writers' memory, checked against the table.
#[derive(Debug, PartialEq, Eq)]
pub struct Report {
    pub acknowledged: usize,
    pub failed: usize,
    pub unknown: usize,
    /// The longest time in which no writer got an acknowledgement.
    pub longest_pause: Duration,
    /// Rows that were acknowledged and are missing.
    pub lost: Vec<i64>,
    /// Rows that were refused and exist.
    pub phantom: Vec<i64>,
}

/// Writers that each add a numbered row every 10 ms through the read-write Service, or on the primary that MongoDB's
/// driver finds, and reconnect after any error. Dropping the ledger stops them.
///
/// The rows are in PostgreSQL's table `ledger (run, n)`, the sorted set `ledger:RUN`, or the collection `ledger`.
pub struct Ledger {
    run: i64,
    pub(super) dialer: Arc<dyn Dialer>,
    entries: watch::Sender<Vec<Entry>>,
    writers: JoinSet<()>,
}

impl Ledger {
    /// Returns once the first write is acknowledged.
    ///
    /// If a Valkey or Redis leader has replicas now, a write counts only once `WAIT` says that one of them has it.
    pub async fn start(binding: &Binding, writers: usize) -> Result<Self> {
        Self::start_paced(binding, writers, PACE).await
    }

    /// The same with plain writes, of which Valkey and Redis may lose the last in a crash.
    pub async fn start_unconfirmed(binding: &Binding, writers: usize) -> Result<Self> {
        Self::launch(binding, writers, PACE, false).await
    }

    /// As [`Ledger::start`], with another time between each writer's rows.
    pub async fn start_paced(binding: &Binding, writers: usize, pace: Duration) -> Result<Self> {
        Self::launch(binding, writers, pace, matches!(binding.engine, Engine::Valkey | Engine::Redis)).await
    }

    async fn launch(binding: &Binding, writers: usize, pace: Duration, would_confirm: bool) -> Result<Self> {
        let (dialer, confirm) = eventually("the ledger's table exists", SETTLING, || async {
            let dialer = binding.dialer(Route::ReadWrite, PATIENCE).await?;
            let session = dialer.dial().await?;
            session.prepare_rows().await?;
            Ok((dialer, would_confirm && session.followers().await? > 0))
        })
        .await?;
        let (started, rows) = (Instant::now(), Arc::new(AtomicI64::new(0)));
        let run = i64::from(rand::random::<u32>());
        let mut ledger = Self { run, dialer, entries: watch::Sender::default(), writers: JoinSet::new() };
        for _ in 0..writers {
            let (dialer, entries) = (ledger.dialer.clone(), ledger.entries.clone());
            ledger.writers.spawn(write(dialer, pace, confirm, run, rows.clone(), entries));
        }
        ledger.await_write_after(started, SETTLING).await?;
        Ok(ledger)
    }

    /// This ledger's value in the table's `run` column.
    pub fn run(&self) -> i64 {
        self.run
    }

    /// The rows with this outcome so far.
    pub fn rows(&self, outcome: Outcome) -> BTreeSet<i64> {
        self.entries.borrow().iter().filter(|entry| entry.outcome == outcome).map(|entry| entry.row).collect()
    }

    /// The rows that were under way at some moment of `span`, and never got an answer.
    pub fn cut_short(&self, span: &std::ops::Range<Instant>) -> Vec<i64> {
        let is_cut = |entry: &&Entry| {
            entry.outcome == Outcome::Unknown && entry.sent <= span.end && span.start <= entry.answered
        };
        self.entries.borrow().iter().filter(is_cut).map(|entry| entry.row).collect()
    }

    /// When a write was last acknowledged.
    pub fn last_acknowledged(&self) -> Option<Instant> {
        let entries = self.entries.borrow();
        entries.iter().rfind(|entry| entry.outcome == Outcome::Acknowledged).map(|entry| entry.answered)
    }

    /// Waits until a write that was sent after `moment` is acknowledged.
    pub async fn await_write_after(&self, moment: Instant, timeout: Duration) -> Result<()> {
        eventually("a write is acknowledged", timeout, || async {
            let entries = self.entries.borrow();
            let mut recent = entries.iter().rev().take_while(|entry| entry.answered > moment);
            let resumed = recent.any(|entry| entry.outcome == Outcome::Acknowledged && entry.sent > moment);
            ensure!(resumed, "the last attempt was {:?}", entries.last().map(|entry| entry.outcome));
            Ok(())
        })
        .await
    }

    /// Stops writing and compares the table with what was acknowledged. Writes still in flight are not counted.
    pub async fn finish(mut self) -> Result<Report> {
        let end = Instant::now();
        self.writers.shutdown().await;
        let present = present(&*self.dialer, self.run).await?;
        Ok(audit(&self.entries.borrow(), &present, end))
    }
}

/// The rows of a run that the table holds now.
pub(super) async fn present(dialer: &dyn Dialer, run: i64) -> Result<BTreeSet<i64>> {
    eventually("the ledger can be read", SETTLING, || async { dialer.dial().await?.rows(run).await }).await
}

async fn write(
    dialer: Arc<dyn Dialer>,
    pace: Duration,
    confirm: bool,
    run: i64,
    rows: Arc<AtomicI64>,
    entries: watch::Sender<Vec<Entry>>,
) {
    let mut pace = interval(pace);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        pace.tick().await;
        let Ok(session) = dialer.dial().await else { continue };
        loop {
            let (row, sent) = (rows.fetch_add(1, Ordering::Relaxed), Instant::now());
            let mut outcome = session.add_row(run, row).await;
            if confirm && outcome == Outcome::Acknowledged && !session.confirm().await {
                outcome = Outcome::Unknown;
            }
            entries.send_modify(|entries| entries.push(Entry { row, outcome, sent, answered: Instant::now() }));
            if outcome != Outcome::Acknowledged {
                break;
            }
            pace.tick().await;
        }
    }
}

/// `entries` are in the order in which they were answered.
fn audit(entries: &[Entry], present: &BTreeSet<i64>, end: Instant) -> Report {
    let with = |outcome| entries.iter().filter(move |entry| entry.outcome == outcome);
    let moments: Vec<_> = with(Outcome::Acknowledged).map(|entry| entry.answered).chain([end]).collect();
    Report {
        acknowledged: with(Outcome::Acknowledged).count(),
        failed: with(Outcome::Failed).count(),
        unknown: with(Outcome::Unknown).count(),
        longest_pause: moments
            .windows(2)
            .map(|pair| pair[1].saturating_duration_since(pair[0]))
            .max()
            .unwrap_or_default(),
        lost: with(Outcome::Acknowledged).map(|entry| entry.row).filter(|row| !present.contains(row)).collect(),
        phantom: with(Outcome::Failed).map(|entry| entry.row).filter(|row| present.contains(row)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    /// Audits rows 0, 1, ... answered at the given seconds.
    fn report(answers: &[(u64, Outcome)], present: &[i64], end: u64) -> Report {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let entries: Vec<_> = (0..)
            .zip(answers)
            .map(|(row, &(second, outcome))| Entry { row, outcome, sent: start, answered: at(second) })
            .collect();
        audit(&entries, &present.iter().copied().collect(), at(end))
    }

    #[test]
    fn only_a_broken_promise_counts() {
        let answers = [Acknowledged, Acknowledged, Failed, Failed, Unknown, Unknown].map(|outcome| (0, outcome));
        let report = report(&answers, &[0, 2, 4], 0);
        assert_eq!((report.lost, report.phantom), (vec![1], vec![2]));
    }

    #[test]
    fn errors_do_not_end_a_pause() {
        let report = report(&[(0, Acknowledged), (2, Unknown), (3, Failed), (5, Acknowledged)], &[], 6);
        assert_eq!(report.longest_pause, Duration::from_secs(5));
    }

    #[test]
    fn a_pause_that_never_ends_counts() {
        assert_eq!(report(&[(0, Acknowledged), (1, Acknowledged)], &[], 9).longest_pause, Duration::from_secs(8));
    }
}
