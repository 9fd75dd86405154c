//! Keeps an upgrade from going on with views that the new version cannot open.
//!
//! A view's collation names the ICU version that it was made with. A server with another version only logs a warning,
//! and then refuses every view and time series of that database.

use std::time::Duration;

use anyhow::Result;
use mongodb::{Client, bson::doc};
use shoal_api::{FindingReason::IndexMismatch, Version};
use tokio::time::sleep;

use super::{
    Shared, archive,
    client::{self, Refusal},
};
use crate::findings;

const INVALID_VIEW_DEFINITION: i32 = 182;
const REVIEW: Duration = Duration::from_secs(2);

/// Why the server cannot open its views, if it cannot.
pub(super) async fn fault(server: &Client) -> Result<Option<String>> {
    for database in archive::databases(server).await? {
        let command = doc! {"listCollections": 1, "filter": {"type": "view", "name": ""}};
        match client::run_in(server, &database, command).await {
            Err(error) if error.downcast_ref().is_some_and(|Refusal { code, .. }| *code == INVALID_VIEW_DEFINITION) => {
                return Ok(Some(format!(
                    "this image cannot open the views of database {database}, as when a view has a collation of another \
                     ICU version. Stay on the earlier image, or drop such views there and create them again afterwards"
                )));
            }
            other => _ = other?,
        }
    }
    Ok(None)
}

/// Whether the server has a later major version than its feature compatibility version.
async fn is_upgrading(server: &Client) -> Result<bool> {
    let own: Version = client::run(server, doc! {"buildInfo": 1}).await?.get_str("version")?.parse()?;
    Ok(client::compatibility(server).await?.numbers().next() < own.numbers().next())
}

/// Records the fault, if the server has one in the middle of an upgrade, and returns whether it has.
async fn review(server: &Client) -> Result<bool> {
    let fault = if is_upgrading(server).await? { fault(server).await? } else { None };
    Ok(fault.map(|message| findings::record(IndexMismatch, message)).transpose()?.is_some())
}

/// Ends once the server has its data and may serve. Until then, a secondary is not ready. The finding is left for
/// [`id_index::watch`](super::id_index::watch) to clear.
pub(super) async fn await_usable(server: &Client, shared: &Shared) {
    let mut pulse = shared.pulse.subscribe();
    loop {
        let _ = pulse.wait_for(|pulse| pulse.has_data()).await;
        match review(server).await {
            Ok(false) => break,
            Ok(true) => {}
            Err(error) => tracing::warn!("cannot check the views: {error:#}"),
        }
        sleep(REVIEW).await;
    }
    shared.opens_views.send_replace(true);
}
