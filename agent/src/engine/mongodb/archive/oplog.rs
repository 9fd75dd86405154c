//! Places in the oplog, and reading it.

use std::time::Duration;

use anyhow::{Context, Result};
use mongodb::{
    Client,
    bson::{Document, RawDocument, Timestamp, doc},
};
use shoal_api::{Term, Time};
use tokio::time::timeout;

use super::wire::Found;
use crate::engine::{Log, mongodb::client};

/// The bits of an offset that count the entries of one second.
const INCREMENT: u32 = 24;
const INCREMENTS: u64 = (1 << INCREMENT) - 1;
const MARK_PATIENCE: Duration = Duration::from_secs(15);

/// A timestamp as a number that Kubernetes can store.
pub(crate) fn offset(timestamp: Timestamp) -> u64 {
    u64::from(timestamp.time) << INCREMENT | u64::from(timestamp.increment).min(INCREMENTS)
}

pub(super) fn timestamp(offset: u64) -> Timestamp {
    Timestamp { time: (offset >> INCREMENT).try_into().unwrap_or(u32::MAX), increment: (offset & INCREMENTS) as u32 }
}

/// Where and when an entry was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    pub(super) offset: u64,
    pub(super) term: Term,
    pub(super) wall: Time,
    /// Whether its transaction goes on in the next entry.
    pub(super) is_partial: bool,
}

impl Stamp {
    pub(super) fn of(entry: &RawDocument) -> Result<Self> {
        let wall = Time::from_timestamp_millis(entry.get_datetime("wall")?.timestamp_millis());
        let is_command = entry.get_str("op")? == "c";
        Ok(Self {
            offset: offset(entry.get_timestamp("ts")?),
            // A set's very first entry has none.
            term: Term(entry.get_i64("t").ok().and_then(|term| term.try_into().ok()).unwrap_or_default()),
            wall: wall.context("an entry of the oplog has no possible time")?,
            is_partial: is_command && entry.get_document("o")?.get_bool("partialTxn").unwrap_or(false),
        })
    }
}

/// Selects the entries after `from`, up to and with `to`.
pub(super) fn between(from: u64, to: u64) -> Document {
    doc! {"ts": {"$gt": timestamp(from), "$lte": timestamp(to)}}
}

/// One server's oplog.
pub(super) struct Reader<'a> {
    server: &'a Client,
    concern: &'static str,
}

impl<'a> Reader<'a> {
    /// As far as a majority has it.
    pub(super) fn committed(server: &'a Client) -> Self {
        Self { server, concern: "majority" }
    }

    /// All of it.
    pub(super) fn written(server: &'a Client) -> Self {
        Self { server, concern: "local" }
    }

    async fn find(&self, mut command: Document) -> Result<Found> {
        command.insert("readConcern", doc! {"level": self.concern});
        Found::by(self.server, "local", command).await.context("reading the oplog")
    }

    async fn one(&self, filter: Document, direction: i32) -> Result<Option<Stamp>> {
        let command = doc! {"find": "oplog.rs", "filter": filter, "sort": {"$natural": direction}, "limit": 1};
        self.find(command).await?.next().await?.map(Stamp::of).transpose()
    }

    pub(super) async fn first(&self, filter: Document) -> Result<Option<Stamp>> {
        self.one(filter, 1).await
    }

    pub(super) async fn last(&self, filter: Document) -> Result<Option<Stamp>> {
        self.one(filter, -1).await
    }

    pub(super) async fn end(&self) -> Result<Stamp> {
        self.last(doc! {}).await?.context("the oplog is empty")
    }

    /// The entries from `from` to `to`, with both.
    pub(super) async fn span(&self, from: u64, to: u64) -> Result<Found> {
        self.all(between(from.saturating_sub(1), to)).await
    }

    pub(super) async fn all(&self, filter: Document) -> Result<Found> {
        self.find(doc! {"find": "oplog.rs", "filter": filter}).await
    }

    /// The size of the entries after `from`, up to and with `to`, without those that an idle server writes.
    pub(super) async fn bytes_written(&self, from: u64, to: u64) -> Result<u64> {
        let mut filter = between(from, to);
        filter.insert("$nor", vec![doc! {"op": "n", "o.msg": "periodic noop"}]);
        let sum = doc! {"_id": null, "bytes": {"$sum": {"$toLong": {"$bsonSize": "$$ROOT"}}}};
        let pipeline = vec![doc! {"$match": filter}, doc! {"$group": sum}];
        let mut found = self.find(doc! {"aggregate": "oplog.rs", "pipeline": pipeline, "cursor": {}}).await?;
        Ok(found.next().await?.map(|sum| sum.get_i64("bytes")).transpose()?.map_or(0, i64::unsigned_abs))
    }
}

/// The server trims its oplog to [its size](crate::engine::mongodb::oplog_size), whether it is archived or not.
pub(crate) struct Oplog;

impl Log for Oplog {
    async fn hold(&self, _: Option<u64>) -> Result<()> {
        Ok(())
    }

    async fn let_go(&self) -> Result<()> {
        Ok(())
    }

    async fn mark(&self) -> Result<u64> {
        let server = client::local().await?;
        let note = doc! {"appendOplogNote": 1, "data": {"msg": "shoal mark"}, "writeConcern": {"w": "majority"}};
        let answer = timeout(MARK_PATIENCE, client::run(&server, note)).await;
        let answer = answer.ok().context("too few members confirm a write")?.context("marking the oplog")?;
        Ok(offset(answer.get_timestamp("operationTime")?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_keep_the_order_of_timestamps_and_lead_back_to_them() {
        let all = [(0, 0), (1_800_000_000, 1), (1_800_000_000, 900_000), (1_800_000_001, 1), (u32::MAX, 7)];
        let all = all.map(|(time, increment)| Timestamp { time, increment });
        assert!(all.map(offset).is_sorted());
        assert_eq!(all.map(offset).map(timestamp), all);
    }
}
