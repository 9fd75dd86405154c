//! A client of Valkey or Redis that does not wait for replicas. It is the same for Shoal and Sentinel but for how it
//! finds the leader, and it notes when it made each write, so that a loss can be given as a time.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::select_all;
use redis::aio::MultiplexedConnection;
use redis::cmd;
use shoal_lab::eventually;
use shoal_testkit::{Binding, Outcome};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::Sample;
use super::trial::Writer;
use crate::arena::PATIENCE;
use crate::sentinel;

/// Quicker than a ledger's, since a loss shorter than this may go unseen.
const PACE: Duration = Duration::from_millis(2);
const RETRY: Duration = Duration::from_millis(10);
/// How long a silent server is believed to be there.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Way {
    Service(IpAddr),
    Sentinel(IpAddr),
}

struct Dialer {
    binding: Binding,
    ways: Vec<Way>,
}

impl Dialer {
    /// Tries every way at once, so that a dead Sentinel costs no time.
    async fn dial(&self) -> MultiplexedConnection {
        let keep_trying = |way| async move {
            loop {
                match timeout(SILENCE, self.try_way(way)).await {
                    Ok(Ok(connection)) => return connection,
                    _ => sleep(RETRY).await,
                }
            }
        };
        select_all(self.ways.iter().copied().map(keep_trying).map(Box::pin)).await.0
    }

    async fn try_way(&self, way: Way) -> Result<MultiplexedConnection> {
        let address = match way {
            Way::Service(address) => address,
            Way::Sentinel(address) => sentinel::named_leader(&self.binding, address).await?,
        };
        let mut connection = self.binding.redis_at(address).await?;
        let info: String = cmd("INFO").arg("replication").query_async(&mut connection).await?;
        ensure!(info.contains("role:master"), "the server does not lead");
        Ok(connection)
    }
}

struct Entry {
    row: i64,
    outcome: Outcome,
    sent: Instant,
    answered: Instant,
}

/// Its rows are where a ledger's would be. Dropping it stops it.
pub struct PlainWriter {
    run: i64,
    dialer: Arc<Dialer>,
    entries: watch::Sender<Vec<Entry>>,
    task: JoinSet<()>,
}

impl PlainWriter {
    /// Returns once the first write is acknowledged.
    pub async fn start(binding: Binding, sentinels: Vec<IpAddr>) -> Result<Self> {
        let mut ways: Vec<_> = sentinels.into_iter().map(Way::Sentinel).collect();
        if ways.is_empty() {
            let found = tokio::net::lookup_host((binding.host.as_str(), binding.port)).await?.next();
            ways.push(Way::Service(found.context("the read-write Service has no address")?.ip()));
        }
        let (run, dialer) = (i64::from(rand::random::<u32>()), Arc::new(Dialer { binding, ways }));
        let mut writer = Self { run, dialer, entries: watch::Sender::default(), task: JoinSet::new() };
        writer.task.spawn(write(writer.dialer.clone(), key(run), writer.entries.clone()));
        writer.await_write().await?;
        Ok(writer)
    }

    fn last_acknowledged(&self) -> Option<(i64, Instant)> {
        let entries = self.entries.borrow();
        entries.iter().rfind(|entry| entry.outcome == Outcome::Acknowledged).map(|entry| (entry.row, entry.sent))
    }
}

impl Writer for PlainWriter {
    fn run(&self) -> i64 {
        self.run
    }

    fn newest_acknowledged(&self) -> Option<i64> {
        self.last_acknowledged().map(|(row, _)| row)
    }

    async fn await_write(&self) -> Result<()> {
        let now = Instant::now();
        eventually("a write is acknowledged", PATIENCE, || async {
            ensure!(self.last_acknowledged().is_some_and(|(_, sent)| sent > now), "none was");
            Ok(())
        })
        .await
    }

    async fn conclude(mut self) -> Result<Sample> {
        self.task.shutdown().await;
        let present = eventually("the rows can be read", PATIENCE, || async {
            Ok(cmd("ZRANGE").arg(key(self.run)).arg(0).arg(-1).query_async(&mut self.dialer.dial().await).await?)
        })
        .await?;
        audit(&self.entries.borrow(), &present)
    }
}

fn key(run: i64) -> String {
    format!("ledger:{run}")
}

async fn write(dialer: Arc<Dialer>, key: String, entries: watch::Sender<Vec<Entry>>) {
    let mut pace = interval(PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut connection = dialer.dial().await;
    for row in 0_i64.. {
        pace.tick().await;
        let sent = Instant::now();
        let outcome = match timeout(SILENCE, cmd("ZADD").arg(&key).arg(row).arg(row).exec_async(&mut connection)).await
        {
            Ok(Ok(())) => Outcome::Acknowledged,
            // Only the server's own refusal has a code.
            Ok(Err(error)) if error.code().is_some() => Outcome::Failed,
            _ => Outcome::Unknown,
        };
        entries.send_modify(|entries| entries.push(Entry { row, outcome, sent, answered: Instant::now() }));
        if outcome != Outcome::Acknowledged {
            connection = dialer.dial().await;
        }
    }
}

fn audit(entries: &[Entry], present: &BTreeSet<i64>) -> Result<Sample> {
    let with = |outcome| entries.iter().filter(move |entry| entry.outcome == outcome);
    let phantom: Vec<_> = with(Outcome::Failed).map(|entry| entry.row).filter(|row| present.contains(row)).collect();
    ensure!(phantom.is_empty(), "a promise was broken: the refused writes {phantom:?} exist");
    let acknowledged: Vec<_> = with(Outcome::Acknowledged).collect();
    let lost: Vec<_> = acknowledged.iter().filter(|entry| !present.contains(&entry.row)).collect();
    let stretches = lost.chunk_by(|one, next| one.row + 1 == next.row);
    Ok(Sample {
        pause: acknowledged.windows(2).map(|pair| pair[1].answered - pair[0].answered).max().unwrap_or_default(),
        acknowledged: acknowledged.len(),
        lost: lost.len(),
        lost_time: stretches.map(|stretch| stretch[stretch.len() - 1].answered - stretch[0].sent).sum(),
    })
}

#[cfg(test)]
mod tests {
    use shoal_testkit::Outcome::*;

    use super::*;

    /// Rows 0, 1, ... sent at the given milliseconds, and answered one later.
    fn entries(writes: &[(u64, Outcome)]) -> Vec<Entry> {
        let start = Instant::now();
        let at = |time| start + Duration::from_millis(time);
        let entry = |(row, &(time, outcome))| Entry { row, outcome, sent: at(time), answered: at(time + 1) };
        (0..).zip(writes).map(entry).collect()
    }

    #[test]
    fn the_lost_time_leaves_out_the_pause() {
        let writes = [(0, Acknowledged), (2, Acknowledged), (4, Acknowledged), (6, Unknown), (904, Acknowledged)];
        let (pause, lost_time) = (Duration::from_millis(900), Duration::from_millis(3));
        let sample = audit(&entries(&writes), &[0, 4].into()).unwrap();
        assert_eq!(sample, Sample { pause, acknowledged: 4, lost: 2, lost_time });
    }

    #[test]
    fn a_refused_write_that_exists_fails_the_trial() {
        assert!(audit(&entries(&[(0, Failed)]), &[0].into()).is_err());
    }
}
