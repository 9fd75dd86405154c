//! Says when a leader has a stretch of its oplog for the archive.

use std::time::Duration;

use anyhow::Result;
use mongodb::Client;
use shoal_archive::layout::SEGMENT;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep},
};

use super::oplog::Reader;
use crate::engine::mongodb::client;

/// The longest between two looks at the oplog.
const LOOK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Pace(Option<Watcher>);

struct Watcher {
    delay: Duration,
    finished: watch::Receiver<Option<u64>>,
    /// Dropping it ends it.
    _task: JoinSet<()>,
}

impl Pace {
    /// How far the oplog is due in the archive. This does not wait for the server.
    pub(crate) fn finished(&mut self, delay: Option<Duration>, is_leading: bool) -> Option<u64> {
        let delay = delay.filter(|_| is_leading);
        if self.0.as_ref().map(|watcher| watcher.delay) != delay {
            self.0 = delay.map(|delay| {
                let ((sender, finished), mut task) = (watch::channel(None), JoinSet::new());
                task.spawn(keep(delay / 2, sender));
                Watcher { delay, finished, _task: task }
            });
        }
        *self.0.as_ref()?.finished.borrow()
    }
}

async fn keep(period: Duration, finished: watch::Sender<Option<u64>>) {
    loop {
        let followed = async { follow(&client::local().await?, period, &finished).await };
        if let Err(error) = followed.await {
            tracing::warn!("cannot tell what there is to archive: {error:#}");
        }
        sleep(LOOK).await;
    }
}

async fn follow(server: &Client, period: Duration, finished: &watch::Sender<Option<u64>>) -> Result<()> {
    let oplog = Reader::committed(server);
    let mut declared = oplog.end().await?.offset;
    let (mut seen, mut declared_at, mut waiting) = (declared, Instant::now(), 0);
    loop {
        finished.send_replace(Some(declared));
        let left = period.saturating_sub(declared_at.elapsed());
        sleep(if left.is_zero() { period } else { left }.min(LOOK)).await;

        let end = oplog.end().await?.offset;
        if seen < end {
            (waiting, seen) = (waiting + oplog.bytes_written(seen, end).await?, end);
        }
        if is_due(waiting, declared_at.elapsed(), period) {
            (declared, declared_at, waiting) = (end, Instant::now(), 0);
        }
    }
}

/// The server trims its oplog by bytes, so a full stretch is due however little time has passed.
fn is_due(waiting_bytes: u64, since_last: Duration, period: Duration) -> bool {
    waiting_bytes >= SEGMENT || (waiting_bytes > 0 && since_last >= period)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_is_due_when_it_is_full_or_old() {
        for (bytes, seconds, due) in [(0, 600, false), (1, 29, false), (1, 30, true), (SEGMENT, 0, true)] {
            assert_eq!(is_due(bytes, Duration::from_secs(seconds), Duration::from_secs(30)), due, "{bytes} {seconds}");
        }
    }
}
