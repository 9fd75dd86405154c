//! Readers that remember what the database showed them.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::ledger::present;
use super::postgres::Dialer;
use crate::Ledger;

const PACE: Duration = Duration::from_millis(25);
/// The newest rows are the ones that a failover could take back.
const NEWEST: &str = "select n from ledger where run = $1 order by n desc limit 32";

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
    dialer: Dialer,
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
        let present = present(&self.dialer, self.run).await?;
        let seen = self.seen.borrow();
        Ok(Sightings { seen: seen.len(), vanished: seen.difference(&present).copied().collect() })
    }
}

async fn read(dialer: Dialer, run: i64, seen: watch::Sender<BTreeSet<i64>>) {
    loop {
        sleep(PACE).await;
        let Ok(client) = dialer.connect().await else { continue };
        while let Ok(rows) = client.query(NEWEST, &[&run]).await {
            seen.send_modify(|seen| seen.extend(rows.iter().map(|row| row.get::<_, i64>(0))));
            sleep(PACE).await;
        }
    }
}
