//! A real multi-node Kubernetes on one Linux machine, and the faults that tests inject into it.
//!
//! Everything hangs off [`Lab`], and works from inside or outside the lab's network. Clients that open connections
//! themselves are in `shoal-testkit`.

mod artifacts;
mod builds;
mod cluster;
mod engine;
pub mod images;
mod inspection;
mod lab;
mod machine;
mod product;
mod selection;
mod wait;

pub use builds::{ARTIFACTS_VARIABLE, EARLIER_VARIABLE, LAST_RELEASE, PRODUCT};
pub use cluster::disks::{FrozenVolume, SMALLEST_DISK};
pub use cluster::init;
pub use cluster::network::{HUB, Peer};
pub use cluster::node::Node;
pub use cluster::object_store::{OBJECT_STORE, StoreLogin};
pub use cluster::storage::PROVISIONER;
pub use engine::Engine;
pub use images::engines::EngineImage;
pub use images::postgres::PostgresImage;
pub use inspection::audit::{AuditLog, Write};
pub use inspection::metrics::Metrics;
pub use lab::Lab;
pub use machine::command::{Output, Run, is_inside, outside};
pub use machine::tools::Kubernetes;
pub use selection::{Environment, Selection, Shard};
pub use wait::eventually;

/// Tells the person at the terminal what takes the time.
pub fn progress(step: impl std::fmt::Display) {
    eprintln!("==> {step}");
}
