//! Chooses the entry of the oplog that a base backup is taken at.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mongodb::{Client, bson::doc};
use tokio::time::{sleep, timeout};

use super::{
    contents,
    inventory::{self, Collection},
    oplog::{Reader, Stamp, between},
};
use crate::archive::contents::Contents;

const TRIES: u32 = 20;
const PAUSE: Duration = Duration::from_millis(100);
const COMMIT_PATIENCE: Duration = Duration::from_secs(60);

/// An entry that a majority has, and the collections as they were at it.
pub(super) struct Instant {
    pub(super) at: Stamp,
    pub(super) collections: Vec<Collection>,
    /// Their definitions, for drills.
    pub(super) contents: Contents,
}

pub(super) async fn choose(server: &Client) -> Result<Instant> {
    for _ in 1..TRIES {
        if let Ok(found) = timeout(COMMIT_PATIENCE, try_now(server)).await.context("too few members keep up")? {
            return Ok(found);
        }
        sleep(PAUSE).await;
    }
    timeout(COMMIT_PATIENCE, try_now(server)).await.context("too few members keep up")?
}

/// Collections can be listed only as they are now, so the entry has to be one around which they stood still.
async fn try_now(server: &Client) -> Result<Instant> {
    let (written, committed) = (Reader::written(server), Reader::committed(server));
    let earlier = written.end().await?;
    let contents = contents::definitions(server).await.context("reading the catalog")?;
    let collections = inventory::list(server).await.context("listing the collections")?;
    let at = written.end().await?;
    ensure!(!at.is_partial, "large transactions follow each other without a pause");
    while committed.end().await?.offset < at.offset {
        sleep(PAUSE).await;
    }
    ensure!(committed.first(between(at.offset.saturating_sub(1), at.offset)).await? == Some(at), "the leader changed");

    // A transaction can create collections and indexes too, which only the second listing shows.
    let mut definitions = between(earlier.offset, at.offset);
    definitions.extend(doc! {"op": "c", "o.applyOps": {"$exists": false}});
    let is_still = committed.first(definitions).await?.is_none()
        && inventory::list(server).await? == collections
        && contents::definitions(server).await? == contents;
    ensure!(is_still, "collections or indexes are made and dropped without a pause");
    Ok(Instant { at, collections, contents })
}
