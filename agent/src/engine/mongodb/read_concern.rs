//! Clients read only what a majority has, unless they ask otherwise, so no read shows a write that is later rolled back.

use anyhow::{Context, Result};
use mongodb::{
    Client,
    bson::{Document, doc},
};

use super::client;

/// For the agent's own reads of this member's state. The default would show an earlier state, or wait for a majority.
pub(super) fn local() -> Document {
    doc! {"level": "local"}
}

/// Sets the replica set's default, on its primary. It waits for no replica, because the next primary does the same.
pub(super) async fn default_to_majority(server: &Client) -> Result<()> {
    let defaults = client::run(server, doc! {"getDefaultRWConcern": 1}).await?;
    let majority = doc! {"level": "majority"};
    if defaults.get_document("defaultReadConcern").ok() != Some(&majority) {
        let command = doc! {"setDefaultRWConcern": 1, "defaultReadConcern": majority, "writeConcern": {"w": 1}};
        client::run(server, command).await.context("setting the default read concern")?;
    }
    Ok(())
}
