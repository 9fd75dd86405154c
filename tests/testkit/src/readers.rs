//! Readers that remember what the database showed them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::clients::Dialer;
use super::ledger::present;
use crate::Ledger;

const PACE: Duration = Duration::from_millis(25);

/// The readers' memory, checked against the table.
#[derive(Debug, PartialEq, Eq)]
pub struct Sightings {
    /// How many different rows were read.
    pub seen: usize,
    /// Rows that were read and are missing.
    pub vanished: Vec<i64>,
}

/// Clients that keep reading a [`Ledger`]'s newest rows through the read-write Service. Dropping this stops them.
pub struct Readers {
    run: i64,
    dialer: Arc<dyn Dialer>,
    seen: watch::Sender<BTreeSet<i64>>,
    tasks: JoinSet<()>,
}

impl Readers {
    pub fn start(ledger: &Ledger, count: usize) -> Self {
        let (run, dialer, seen) = (ledger.run(), ledger.dialer.clone(), watch::Sender::default());
        let tasks = (0..count).map(|_| read(dialer.clone(), run, seen.clone())).collect();
        Self { run, dialer, seen, tasks }
    }

    /// Stops reading and compares the table with what was seen.
    pub async fn finish(mut self) -> Result<Sightings> {
        self.tasks.shutdown().await;
        let present = present(&*self.dialer, self.run).await?;
        let seen = self.seen.borrow();
        Ok(Sightings { seen: seen.len(), vanished: seen.difference(&present).copied().collect() })
    }
}

async fn read(dialer: Arc<dyn Dialer>, run: i64, seen: watch::Sender<BTreeSet<i64>>) {
    loop {
        sleep(PACE).await;
        let Ok(session) = dialer.dial().await else { continue };
        while let Ok(rows) = session.newest_rows(run).await {
            seen.send_modify(|seen| seen.extend(rows));
            sleep(PACE).await;
        }
    }
}
