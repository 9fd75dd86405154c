//! Which collections a backup covers, and how each is defined.

use anyhow::{Context, Result, bail};
use mongodb::{
    Client,
    bson::{Binary, Bson, Document, doc},
};
use serde::Deserialize;

use super::wire::Found;
use crate::engine::mongodb::{client, id_index};

/// The databases that belong to one replica set, with its logins and sessions.
const LEFT_OUT: [&str; 3] = ["admin", "config", "local"];

pub(super) fn is_covered(database: &str) -> bool {
    !LEFT_OUT.contains(&database)
}

/// A collection that holds documents. Views are those of `system.views`, and a time series is a view of its buckets.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Collection {
    pub(super) database: String,
    pub(super) name: String,
    pub(super) options: Document,
    /// Those that are built, without the one that comes with the collection.
    pub(super) indexes: Vec<Document>,
    /// The source's index on `_id`. A clustered collection has none, and earlier releases did not record it.
    pub(super) id_index: Option<Document>,
    /// Backups do not store it.
    pub(super) uuid: Option<Binary>,
}

impl std::fmt::Display for Collection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}

impl Collection {
    pub(super) fn is_capped(&self) -> bool {
        self.options.get_bool("capped").unwrap_or(false)
    }

    /// Whether the source may have told `_id`s apart that are equal under the collection's collation.
    pub(super) fn may_have_colliding_ids(&self) -> bool {
        self.options.contains_key("collation")
            && id_index::usual(&self.options).is_some()
            && self.id_index.as_ref().is_none_or(|index| id_index::is_mismatched(index, &self.options))
    }

    /// As a backup has it.
    pub(super) fn describe(&self) -> Result<Vec<u8>> {
        let Self { database, name, options, indexes, id_index, .. } = self.clone();
        let mut definition = doc! {"database": database, "name": name, "options": options, "indexes": indexes};
        definition.extend(id_index.map(|index| ("idIndex".to_owned(), index.into())));
        Ok(definition.to_vec()?)
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let found = Document::from_reader(bytes)?;
        let indexes = found.get_array("indexes")?.iter().map(|index| index.as_document().cloned());
        Ok(Self {
            database: found.get_str("database")?.to_owned(),
            name: found.get_str("name")?.to_owned(),
            options: found.get_document("options")?.clone(),
            indexes: indexes.collect::<Option<_>>().context("an index is no document")?,
            id_index: found.get_document("idIndex").ok().cloned(),
            uuid: None,
        })
    }
}

pub(crate) async fn databases(server: &Client) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Answer {
        databases: Vec<Named>,
    }
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let Answer { databases } = client::ask(server, doc! {"listDatabases": 1, "nameOnly": true}).await?;
    Ok(databases.into_iter().map(|database| database.name).filter(|name| is_covered(name)).collect())
}

/// One database's collections, without their `indexes`.
async fn list_in(server: &Client, database: &str) -> Result<Vec<Collection>> {
    let command = doc! {"listCollections": 1, "filter": {"type": "collection", "name": {"$ne": "system.profile"}}};
    let collection = |found: Document| {
        let Some(Bson::Binary(uuid)) = found.get_document("info")?.get("uuid") else {
            bail!("a collection has no UUID")
        };
        Ok(Collection {
            database: database.to_owned(),
            name: found.get_str("name")?.to_owned(),
            options: found.get_document("options")?.clone(),
            indexes: Vec::new(),
            id_index: found.get_document("idIndex").ok().cloned(),
            uuid: Some(uuid.clone()),
        })
    };
    Found::by(server, database, command).await?.all().await?.into_iter().map(collection).collect()
}

/// Every collection, in order of name.
pub(super) async fn list(server: &Client) -> Result<Vec<Collection>> {
    let mut collections = Vec::new();
    for database in databases(server).await? {
        for collection in list_in(server, &database).await? {
            let command = doc! {"listIndexes": collection.name.as_str(), "includeBuildUUIDs": true};
            let mut indexes = Found::by(server, &database, command).await?.all().await?;
            indexes.retain(is_separate);
            collections.push(Collection { indexes, ..collection });
        }
    }
    collections.sort_by_cached_key(Collection::to_string);
    Ok(collections)
}

/// The names of the collections whose `_id` index is [mismatched](id_index::is_mismatched), those with a collation first.
pub(crate) async fn with_mismatched_id_index(server: &Client) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for database in databases(server).await? {
        for one in list_in(server, &database).await? {
            if one.id_index.as_ref().is_some_and(|index| id_index::is_mismatched(index, &one.options)) {
                found.push((!one.options.contains_key("collation"), one.to_string()));
            }
        }
    }
    found.sort();
    Ok(found.into_iter().map(|(_, name)| name).collect())
}

/// An index that is being built is left to the entry of the log that commits it.
fn is_separate(index: &Document) -> bool {
    !index.contains_key("buildUUID") && !index.contains_key("clustered") && index.get_str("name").ok() != Some("_id_")
}

/// About the bytes of all documents.
pub(super) async fn size(server: &Client) -> Result<u64> {
    let mut size = 0;
    for database in databases(server).await? {
        let stats = client::run_in(server, &database, doc! {"dbStats": 1}).await?;
        let whole = stats.get_i64("dataSize").or_else(|_| stats.get_i32("dataSize").map(i64::from));
        size += whole.map_or_else(|_| stats.get_f64("dataSize").unwrap_or_default() as u64, i64::unsigned_abs);
    }
    Ok(size)
}
