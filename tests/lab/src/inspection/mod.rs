//! What tests read to see what the cluster has done.

pub mod audit;
mod diagnostics;
pub mod metrics;
