//! What end-to-end tests and benchmarks use as clients of the lab: kube, each engine's driver, and a ledger of writes.
//!
//! These open connections themselves, so they work only in a process started by `cargo lab run`, `test`, `bench` or `chaos`.

mod binding;
mod clients;
mod database;
mod drivers;
mod kubernetes;
mod ledger;
mod readers;

pub use binding::{Binding, Route};
pub use clients::Session;
pub use database::{Database, shoal_api};
pub use drivers::{Application, Driver};
pub use kubernetes::{admin_client, token_client};
pub use ledger::{Ledger, Outcome, Report};
pub use readers::{Readers, Sightings};
