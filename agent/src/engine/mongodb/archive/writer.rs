//! Writes documents during a restore, with extra care for the collections in which an `_id` can come twice.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use mongodb::{
    Client,
    bson::{Bson, RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, doc, rawdoc},
};

use super::wire::{self, Batch};

/// Why a collection's inserts cannot go to `applyOps`, which overwrites a document that has the same `_id`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Care {
    /// The source's `_id` index may have ignored the collation, so that two documents are equal under the right one.
    /// This has the collection's name in the backup.
    pub(super) may_collide: Option<String>,
    /// It is capped and was copied while clients wrote. A document that comes again moves to the end.
    pub(super) may_repeat: bool,
}

/// Two documents of this collection in the backup have the same `_id` under its collation.
#[derive(Debug, thiserror::Error)]
#[error("{0} holds documents whose _id is the same under its collation")]
pub(super) struct Collision(pub(super) String);

pub(super) struct Writer<'a> {
    server: &'a Client,
    /// By each collection's present name.
    care: BTreeMap<String, Care>,
    pending: Batch,
    /// The collection that `pending` holds new documents for. Without one, it holds changes for `applyOps`.
    inserting: Option<String>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(server: &'a Client) -> Self {
        Self { server, care: BTreeMap::new(), pending: Batch::default(), inserting: None }
    }

    pub(super) fn take_care(&mut self, namespace: String, care: Care) {
        if care != Care::default() {
            self.care.insert(namespace, care);
        }
    }

    pub(super) fn expect_no_repeats(&mut self, namespace: &str) {
        if let Some(care) = self.care.remove(namespace) {
            self.take_care(namespace.to_owned(), Care { may_repeat: false, ..care });
        }
    }

    /// Follows a rename. Call [`Self::flush`] first.
    pub(super) fn renamed(&mut self, from: &str, to: &str) {
        self.care.remove(to);
        if let Some(care) = self.care.remove(from) {
            self.care.insert(to.to_owned(), care);
        }
    }

    /// Queues a change to one document, written as the oplog has it.
    pub(super) async fn write(&mut self, change: &RawDocument) -> Result<()> {
        let namespace = change.get_str("ns")?;
        let inserting = (self.care.contains_key(namespace) && change.get_str("op")? == "i").then_some(namespace);
        if self.inserting.as_deref() != inserting {
            self.flush().await?;
            self.inserting = inserting.map(str::to_owned);
        }
        let full = self.pending.add(if inserting.is_some() { change.get_document("o")? } else { change });
        self.send(full).await
    }

    pub(super) async fn flush(&mut self) -> Result<()> {
        let rest = self.pending.take();
        self.send(rest).await
    }

    async fn send(&self, batch: Option<RawArrayBuf>) -> Result<()> {
        match (batch, &self.inserting) {
            (None, _) => Ok(()),
            (Some(documents), Some(namespace)) => self.insert(namespace, documents).await,
            (Some(changes), None) => wire::apply(self.server, changes).await,
        }
    }

    /// Inserts documents now, in their order.
    pub(super) async fn insert(&self, namespace: &str, documents: RawArrayBuf) -> Result<()> {
        let (database, name) = namespace.split_once('.').context("a collection has no database")?;
        let care = self.care.get(namespace);
        let spare = care.is_some_and(|care| care.may_repeat).then(|| documents.clone());
        let insert = rawdoc! {
            "insert": name,
            "documents": documents,
            "bypassDocumentValidation": true,
            "bypassEmptyTsReplacement": true,
        };
        let Err(error) = wire::send(self.server, database, insert).await else { return Ok(()) };
        let may_collide = care.and_then(|care| care.may_collide.as_ref());
        match (wire::has_code(&error, wire::DUPLICATE_KEY), may_collide, spare) {
            (true, _, Some(documents)) => self.move_to_end(namespace, &documents, may_collide).await,
            (true, Some(name), None) => Err(Collision(name.clone()).into()),
            _ => Err(error),
        }
    }

    /// Inserts documents of which some may be there already. If they `may_collide`, each is first looked up.
    async fn move_to_end(&self, namespace: &str, documents: &RawArrayBuf, may_collide: Option<&String>) -> Result<()> {
        let mut changes = RawArrayBuf::new();
        for document in documents {
            let document = document?.as_document().context("a document is malformed")?;
            let id = document.get("_id")?.context("a document has no _id")?;
            if let Some(name) = may_collide {
                if !changes.is_empty() {
                    wire::apply(self.server, std::mem::take(&mut changes)).await?;
                }
                let (database, collection) = namespace.split_once('.').context("a collection has no database")?;
                let collection = self.server.database(database).collection::<RawDocumentBuf>(collection);
                let found = collection.find_one(doc! {"_id": {"$eq": Bson::try_from(id)?}}).await?;
                let bytes = |id: RawBsonRef| rawdoc! {"_id": id.to_owned()};
                if found.is_some_and(|found| found.get("_id").ok().flatten().map(bytes) != Some(bytes(id))) {
                    return Err(Collision(name.clone()).into());
                }
            }
            changes.push(rawdoc! {"op": "d", "ns": namespace, "o": {"_id": id.to_owned()}});
            changes.push(rawdoc! {"op": "i", "ns": namespace, "o": document.to_owned()});
        }
        wire::apply(self.server, changes).await
    }
}
