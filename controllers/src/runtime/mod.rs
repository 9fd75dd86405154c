//! What every controller shares: caches, the order of a pass, writes, status, retries and metrics.
//!
//! [`World`], [`Actions`] and [`Hosted::plan`] do no I/O, so tests and the simulation drive them directly. [`Host`]
//! connects them to an API server.

mod actions;
mod backlog;
mod cache;
mod controller;
mod decode;
mod errands;
mod execute;
mod gate;
mod host;
#[cfg(test)]
mod host_tests;
mod journal;
mod kinds;
mod limited;
mod metrics;
mod runner;
mod rush;
mod shelf;
mod spent;
mod status;
#[cfg(test)]
mod tests;
mod worker;
mod world;
mod write;

pub(crate) use self::controller::is_suspended;
pub use actions::{Actions, Note, Stage, Timing, Verdict};
pub use cache::Watches;
pub(crate) use cache::{WATCH_SECONDS, watch_retries};
pub use controller::{Controller, Hosted, Pass};
pub use errands::{Answer, Answers, Errand, Outside, Pending};
pub use execute::CALL_DEADLINE;
pub use host::Host;
pub use kinds::{Conform, Kind};
pub use metrics::Gauge;
pub(crate) use status::{kstatus, stamp};
pub use world::{Key, World};
pub use write::{Object, Target, Write};
