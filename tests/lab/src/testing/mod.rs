//! What tests use to act on the cluster and to witness what it does.

pub mod audit;
pub mod database;
mod diagnostics;
pub mod kubernetes;
pub mod ledger;
pub mod metrics;
pub mod postgres;
pub mod readers;
