//! What a backup records about each collection, and the same facts about a drill's restored copy.
//!
//! The definitions come from the server's own catalog, through `$listCatalog`, and not from the
//! [inventory](super::inventory) that the backup stores. So a drill notices what the inventory or the load gets wrong.

use anyhow::{Context, Result};
use mongodb::{
    Client,
    bson::{Bson, Document, RawDocument, doc},
};

use super::wire::Found;
use crate::{
    archive::contents::Contents,
    engine::mongodb::{id_index, read_concern},
};

/// The number of a collection's documents, and a checksum of their bytes in natural order.
#[derive(Default)]
pub(super) struct Digest {
    count: u64,
    checksum: u32,
}

impl Digest {
    pub(super) fn add(&mut self, document: &RawDocument) {
        self.count += 1;
        self.checksum = crc32c::crc32c_append(self.checksum, document.as_bytes());
    }

    pub(super) fn record(&self, namespace: &str, contents: &mut Contents) {
        let digest = format!("{} documents with checksum {:08x}", self.count, self.checksum);
        contents.0.insert(format!("the data of {namespace}"), digest);
    }
}

async fn catalog(server: &Client) -> Result<Found> {
    let covered =
        doc! {"type": "collection", "db": {"$nin": ["admin", "config", "local"]}, "name": {"$ne": "system.profile"}};
    let pipeline = vec![doc! {"$listCatalog": {}}, doc! {"$match": covered}];
    let command = doc! {"aggregate": 1, "pipeline": pipeline, "cursor": {}, "readConcern": read_concern::local()};
    Found::by(server, "admin", command).await
}

/// The options and the finished indexes of every collection, for a backup to record.
pub(super) async fn definitions(server: &Client) -> Result<Contents> {
    let (mut contents, mut entries) = (Contents::default(), catalog(server).await?);
    while let Some(entry) = entries.next().await? {
        contents.0.extend(describe(&entry.try_into()?, Side::Source)?);
    }
    Ok(contents)
}

/// The same with the digest of every collection, for a drill to compare.
pub(super) async fn read(server: &Client) -> Result<Contents> {
    let (mut contents, mut entries) = (Contents::default(), catalog(server).await?);
    while let Some(entry) = entries.next().await? {
        contents.0.extend(describe(&entry.try_into()?, Side::Restored)?);
        let (database, name) = (entry.get_str("db")?, entry.get_str("name")?);
        let mut documents = Found::by(server, database, doc! {"find": name, "hint": {"$natural": 1}}).await?;
        let mut digest = Digest::default();
        while let Some(document) = documents.next().await? {
            digest.add(document);
        }
        digest.record(&format!("{database}.{name}"), &mut contents);
    }
    Ok(contents)
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Source,
    Restored,
}

fn describe(entry: &Document, side: Side) -> Result<Vec<(String, String)>> {
    let (namespace, metadata) = (entry.get_str("ns")?, entry.get_document("md")?);
    let options = metadata.get_document("options")?;
    let mut described = vec![(format!("collection {namespace}"), in_order(options, &["uuid"]))];
    for index in metadata.get_array("indexes")? {
        let index = index.as_document().context("an index is no document")?;
        let definition = index.get_document("spec")?;
        let name = definition.get_str("name")?;
        // A restore repairs a mismatched index, and so does not give it back.
        let is_repaired = side == Side::Source && name == "_id_" && id_index::is_mismatched(definition, options);
        if index.get_bool("ready")? && !is_repaired {
            described.push((format!("index {name} of {namespace}"), in_order(definition, &["name"])));
        }
    }
    Ok(described)
}

/// The order of a definition's fields has no meaning. The collation goes last, since messages quote only the beginning.
fn in_order(definition: &Document, left_out: &[&str]) -> String {
    let mut fields: Vec<_> = definition.iter().filter(|(name, _)| !left_out.contains(&name.as_str())).collect();
    fields.sort_by_key(|(name, _)| (*name == "collation", *name));
    let field = |(name, value): (&String, &Bson)| match value {
        // The server goes by whole seconds, and MongoDB 7 drops the fraction only on some ways of building an index.
        Bson::Double(seconds) if name == "expireAfterSeconds" => (name.clone(), seconds.trunc().into()),
        _ => (name.clone(), value.clone()),
    };
    fields.into_iter().map(field).collect::<Document>().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_collation_or_an_inherited_one_is_a_difference() {
        let collation = doc! {"locale": "en"};
        let contents = |uuid: i32, id_index: Document, other: Document| {
            let indexes = [id_index, other].map(|spec| doc! {"spec": spec, "ready": true}).to_vec();
            let entry =
                doc! {"ns": "app.a", "md": {"options": {"uuid": uuid, "collation": &collation}, "indexes": indexes}};
            Contents(
                describe(&entry, if uuid == 1 { Side::Source } else { Side::Restored }).unwrap().into_iter().collect(),
            )
        };
        let (right, simple) = (doc! {"v": 2, "name": "_id_", "collation": &collation}, doc! {"v": 2, "name": "x"});
        let recorded = contents(1, right.clone(), simple.clone());
        assert!(recorded.check(&contents(2, right.clone(), doc! {"name": "x", "v": 2})).is_ok());
        assert!(recorded.check(&contents(2, id_index::legacy(), simple.clone())).is_err());
        assert!(recorded.check(&contents(2, right, doc! {"v": 2, "name": "x", "collation": &collation})).is_err());
        assert!(contents(1, id_index::legacy(), simple).check(&recorded).is_ok());
    }
}
