//! Valkey or Redis and the archive.
//!
//! There is no log to ship. Each backup is one RDB file, which restores alone, and its place in its line is the time of
//! its fork, in milliseconds: replication offsets begin again when a server restarts, so they order nothing.

mod backup;
mod census;
mod rdb;
mod restore;
mod scratch;
mod snapshot;

use anyhow::{Result, bail};
use shoal_api::Position;

use crate::{
    archive::worker::{Bench, Finished, Job},
    engine::Log,
};

/// Carries out a job, in a worker process.
pub(crate) fn work(bench: &Bench, job: Job) -> Result<Finished> {
    match job {
        Job::Ship(shipment) => {
            Ok(Finished { end: Position { term: shipment.term, offset: shipment.to }, ..Default::default() })
        }
        Job::Drain { line, led: Some(term) } => backup::drain(bench, &line, term),
        Job::Drain { led: None, .. } => Ok(Finished::default()),
        Job::Copy { line, term, name } => backup::take(bench, &line, term, &name),
        Job::Restore(order) => restore::restore(bench, &order),
    }
}

/// The log of an engine that keeps none for the archive.
pub(crate) struct NoLog;

impl Log for NoLog {
    async fn hold(&self, _from: Option<u64>) -> Result<()> {
        Ok(())
    }

    async fn let_go(&self) -> Result<()> {
        Ok(())
    }

    async fn mark(&self) -> Result<u64> {
        bail!("this engine's backups are snapshots, and it has no log to archive")
    }
}

/// The name of a piece of the RDB file, from number 1. Names sort as the pieces follow one another.
fn entry_name(number: u64) -> String {
    format!("dump.rdb.{number:08}")
}
