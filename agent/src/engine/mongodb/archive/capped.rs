//! Capped collections on MongoDB 7, which cannot read them as they were at an earlier entry of the oplog.
//!
//! A backup copies them first, while clients write, and only then chooses its instant. It also stores their changes from
//! before the copy up to that instant, which bring the copy to the state that the collections had then.

use anyhow::{Context, Result, ensure};
use mongodb::{
    Client,
    bson::{Binary, RawDocument, RawDocumentBuf, doc, rawdoc},
};

use super::{
    inventory::Collection,
    oplog::{Reader, between},
    wire::Found,
};

/// The capped collections among `later` that are new. Their changes are all that they hold.
pub(super) fn added(copied: &[Collection], later: &[Collection]) -> Result<Vec<Collection>> {
    for collection in copied {
        ensure!(later.contains(collection), "capped collection {collection} was altered or dropped during the backup");
    }
    Ok(later.iter().filter(|one| one.is_capped() && !copied.contains(one)).cloned().collect())
}

/// The changes to the documents of some collections, in the order of the oplog.
pub(super) struct Changes {
    collections: Vec<Collection>,
    entries: Found,
}

impl Changes {
    /// Those after the entry at `from`, up to and with the one at `to`.
    pub(super) async fn read(server: &Client, collections: Vec<Collection>, from: u64, to: u64) -> Result<Self> {
        let uuids: Vec<&Binary> = collections.iter().filter_map(|collection| collection.uuid.as_ref()).collect();
        let mut filter = between(from.saturating_sub(1), to);
        // The entry at `from` is asked for too, as proof that the oplog still reaches back that far.
        let first = between(from.saturating_sub(1), from);
        filter.insert("$or", vec![first, doc! {"ui": {"$in": &uuids}}, doc! {"o.applyOps.ui": {"$in": &uuids}}]);
        let mut entries = Reader::committed(server).all(filter).await?;
        let first = entries.next().await?.map(super::oplog::Stamp::of).transpose()?;
        ensure!(
            first.is_some_and(|first| first.offset == from),
            "the oplog was overwritten while the capped collections were copied; a larger volume gives a larger oplog"
        );
        Ok(Self { collections, entries })
    }

    /// The changes in the next entry, each with the collection that it is to.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<(&Collection, RawDocumentBuf)>>> {
        let Some(entry) = self.entries.next().await.context("reading the oplog")? else { return Ok(None) };
        select(entry, &self.collections).map(Some)
    }
}

/// A delete of many documents is one `applyOps`. A new collection may have been filled under another name.
fn select<'a>(entry: &RawDocument, collections: &'a [Collection]) -> Result<Vec<(&'a Collection, RawDocumentBuf)>> {
    let (kind, object) = (entry.get_str("op")?, entry.get_document("o")?);
    if kind == "c" {
        let inner = object.get_array("applyOps").into_iter().flatten();
        let inner = inner.map(|one| select(one?.as_document().context("a change is no document")?, collections));
        return Ok(inner.collect::<Result<Vec<_>>>()?.concat());
    }
    let uuid = entry.get_binary("ui").ok().map(|uuid| uuid.to_binary());
    let collection = collections.iter().find(|collection| collection.uuid == uuid).filter(|_| kind != "n");
    let change = |collection: &'a Collection| {
        let mut change = rawdoc! {"op": kind, "ns": collection.to_string(), "o": object.to_owned()};
        if let Ok(target) = entry.get_document("o2") {
            change.append(mongodb::bson::raw::cstr!("o2"), target);
        }
        (collection, change)
    };
    Ok(Vec::from_iter(collection.map(change)))
}

#[cfg(test)]
mod tests {
    use mongodb::bson::spec::BinarySubtype;

    use super::*;

    fn uuid(number: u8) -> Binary {
        Binary { subtype: BinarySubtype::Uuid, bytes: vec![number; 16] }
    }

    fn capped(name: &str, number: u8) -> Collection {
        let (options, uuid) = (doc! {"capped": true}, Some(uuid(number)));
        Collection { database: "app".into(), name: name.into(), options, uuid, ..Default::default() }
    }

    #[test]
    fn changes_are_found_by_uuid_and_carry_the_final_name() {
        let collections = [capped("log", 1)];
        let delete = |number| rawdoc! {"op": "d", "ns": "app.tmp", "ui": uuid(number), "o": {"_id": 1}};
        let wanted = rawdoc! {"op": "d", "ns": "app.log", "o": {"_id": 1}};
        for (entry, count) in [
            (delete(1), 1),
            (delete(2), 0),
            (rawdoc! {"op": "c", "o": {"applyOps": [delete(1), delete(2), delete(1)]}}, 2),
            (rawdoc! {"op": "c", "ui": uuid(1), "o": {"create": "tmp"}}, 0),
        ] {
            assert_eq!(select(&entry, &collections).unwrap(), vec![(&collections[0], wanted.clone()); count]);
        }
    }

    #[test]
    fn a_collection_may_appear_during_the_copy_but_not_be_replaced() {
        let copied = [capped("log", 1)];
        assert_eq!(added(&copied, &[capped("log", 1), capped("new", 2)]).unwrap(), [capped("new", 2)]);
        assert!(added(&copied, &[capped("log", 2)]).is_err());
    }
}
