//! PostgreSQL and the archive.
//!
//! Segments are read straight from `pg_wal`, where a replication slot keeps them, and `archive_mode` stays off. So
//! backups begin without a restart, a handover waits for no upload, and the cap on slots keeps a store that is away from
//! filling the volume.

mod backup;
mod contents;
mod drops;
mod feed;
mod replay;
mod restore;
mod ship;
mod slot;
mod soundness;
mod target;

use anyhow::Result;
pub use feed::fetch;
pub(super) use slot::{SLOT, Slot};

use super::Installation;
use crate::archive::worker::{Bench, Finished, Job};

/// Carries out a job, in a worker process.
pub(crate) fn work(bench: &Bench, job: Job) -> Result<Finished> {
    let installation = Installation::of(bench.settings)?;
    let log = installation.data.join("pg_wal");
    match job {
        Job::Ship(shipment) => ship::ship(bench, &log, &shipment),
        Job::Drain { line, led } => ship::drain(bench, &log, line, led),
        Job::Copy { line, term, name } => backup::take(bench, &installation, &line, term, &name),
        Job::Restore(order) => restore::restore(bench, &installation, &order),
    }
}
