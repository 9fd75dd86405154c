//! What the end-to-end tests and the chaos runs share: a tenant, their databases, and the cluster around them.
//!
//! Objects are read as JSON, so that a test depends only on what a user can see.

mod accounts;
mod backups;
pub mod chaos;
mod cluster;
mod db;
mod engines;
mod gateway;
pub mod harness;
mod keyvalue;
mod members;
mod objects;
mod operation;
pub mod oracle;
mod pods;
mod saturation;
mod store;
mod tenant;
mod users;

use std::time::Duration;

use anyhow::{Result, ensure};
pub use backups::CHECKSUM;
pub use cluster::{MANAGER_NAMESPACE, Managers, restore};
pub use db::Db;
pub use engines::{small, step, with_memory};
pub use gateway::{Flow, Gateway};
pub use harness::Outage;
pub use keyvalue::{command, info};
pub use objects::{Objects, check_condition, items, name_of, text};
pub use operation::Operation;
pub use pods::Visitor;
pub use saturation::{fill_connections, saturate};
pub use shoal_e2e_macros::e2e;
use shoal_testkit::Ledger;
pub use store::{flip_a_bit, keys, raw};
pub use tenant::{Reach, Tenant};
pub use users::{answer, await_ended, check_denied, log_in};

/// How long any one wait may take. It is far above what a wait needs, since no test judges speed.
pub const PATIENCE: Duration = Duration::from_secs(150);

/// Repeats `attempt` until it succeeds, for at most [`PATIENCE`].
pub async fn until<T, F: Future<Output = Result<T>>>(description: &str, attempt: impl FnMut() -> F) -> Result<T> {
    shoal_lab::eventually(description, PATIENCE, attempt).await
}

/// A binary of the workspace that `cargo lab` built before it started this one.
pub fn built(binary: &str) -> Result<std::path::PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(binary))
}

/// An address on the hub for a test's own server.
pub fn free_address() -> Result<String> {
    Ok(std::net::TcpListener::bind((shoal_lab::HUB, 0))?.local_addr()?.to_string())
}

/// Waits until a write that is sent from now on is acknowledged.
pub async fn await_writes(ledger: &Ledger) -> Result<()> {
    ledger.await_write_after(std::time::Instant::now(), PATIENCE).await
}

/// Ends a ledger, and fails unless writes work and the database kept every promise that it made.
pub async fn check_nothing_lost(ledger: Ledger) -> Result<()> {
    await_writes(&ledger).await?;
    let report = ledger.finish().await?;
    ensure!(report.lost.is_empty() && report.phantom.is_empty(), "a promise was broken: {report:?}");
    Ok(())
}

/// A daily maintenance window that is far from open, and how messages give the time at which it opens.
pub fn closed_window() -> (serde_json::Value, String) {
    let hour = (chrono::Timelike::hour(&chrono::Utc::now()) + 12) % 24;
    (serde_json::json!({"start": format!("0 {hour} * * *"), "duration": "1h"}), format!("T{hour:02}:00"))
}

/// Fails unless `message` holds each of `parts`.
pub fn check_mentions(message: &str, parts: &[&str]) -> Result<()> {
    for part in parts {
        ensure!(message.contains(part), "`{part}` is missing from: {message}");
    }
    Ok(())
}

/// Fails, showing both sides, unless they are equal.
#[macro_export]
macro_rules! ensure_eq {
    ($found:expr, $wanted:expr) => {
        match (&$found, &$wanted) {
            (found, wanted) => ::anyhow::ensure!(
                *found == *wanted,
                "{}:{}: `{}` is {found:?}, not {wanted:?}",
                file!(),
                line!(),
                stringify!($found)
            ),
        }
    };
}
