//! Process 1 of every database pod.
//!
//! [`protocol`] decides, with no I/O. [`run`] observes, asks it for the next step, and has an engine carry that out.

// For the benchmark that runs thousands of agents in one process.
#[doc(hidden)]
pub mod api;
mod archive;
mod children;
mod connection;
mod duty;
mod engine;
mod findings;
mod health;
mod install;
mod listener;
mod metrics;
mod pace;
mod probe;
pub mod protocol;
mod run;
mod secrets;
mod setup;
mod space;
mod store;
mod volume;

pub use archive::worker::work;
pub use engine::postgresql::{
    fetch, lend,
    pool::{PoolSettings, pool},
};
pub use install::install;
pub use probe::probe;
pub use run::{Settings, run};
