//! MongoDB and the archive.
//!
//! The log is what a majority has of the oplog, so it never branches. A base backup is every collection as it was at one
//! entry of that log. Both are read and written through the server, and need none of MongoDB's tools.

mod backup;
mod capped;
mod contents;
mod instant;
mod inventory;
mod load;
mod oplog;
mod pace;
mod replay;
mod restore;
mod ship;
mod standalone;
mod translate;
mod wire;
mod writer;

use anyhow::Result;

pub(super) use self::{
    inventory::{databases, with_mismatched_id_index},
    oplog::{Oplog, offset},
    pace::Pace,
};
use crate::archive::worker::{Bench, Finished, Job};

/// Carries out a job, in a worker process.
pub(crate) fn work(bench: &Bench, job: Job) -> Result<Finished> {
    // The driver starts tasks as its clients and cursors are made and dropped.
    let _runtime = bench.archive.runtime.enter();
    match job {
        Job::Ship(shipment) => ship::ship(bench, &shipment),
        Job::Drain { line, led } => ship::drain(bench, &line, led),
        Job::Copy { line, term, name } => backup::take(bench, &line, term, &name),
        Job::Restore(order) => restore::restore(bench, &order),
    }
}
