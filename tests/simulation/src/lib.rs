//! A seeded simulation of one database: the real decisions of the controllers and of the agent, in a model of
//! everything that they act on.
//!
//! A seed fixes a schedule: the database's shape, the kinds of fault, and every delay. The schedule goes through a
//! storm of faults and then a calm, in which the database must reach its spec. Safety is checked throughout.
//!
//! A controller joins by being in [`shoal_controllers::all`], unless `manager.rs` leaves it out or stands in for it.
//! A new kind takes one line in `api/kinds.rs`.

mod api;
mod asynchronous;
mod cluster;
mod engine;
mod env;
mod faults;
mod goal;
mod ledger;
mod manager;
mod network;
mod process;
mod sabotage;
mod schedule;
mod search;
mod settings;
mod site;
mod sre;
mod steps;
mod tenant;
mod uplink;
mod weather;

pub use env::{Breach, Violation};
pub use sabotage::Sabotage;
pub use schedule::{Model, Run, Schedule};
pub use search::{Findings, search};
pub use weather::Fault;
