//! Describes a server through the commands that any administrator has.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use mongodb::bson::{Document, RawDocumentBuf, doc};
use mongodb::{Client, Database};

use super::run;
use crate::oracle::Description;

pub(super) async fn databases(client: &Client) -> Result<Vec<Database>> {
    let mut names = client.list_database_names().await?;
    names.retain(|name| !["admin", "config", "local"].contains(&name.as_str()));
    Ok(names.iter().map(|name| client.database(name)).collect())
}

/// Collections, views and time series, in order of name.
pub(super) async fn collections(database: &Database) -> Result<Vec<Document>> {
    let mut all: Vec<Document> = database.run_cursor_command(doc! {"listCollections": 1}).await?.try_collect().await?;
    all.sort_by_key(|collection| collection.get_str("name").map(str::to_owned).ok());
    Ok(all)
}

/// In order of name.
pub(super) async fn indexes(database: &Database, collection: &str) -> Result<Vec<Document>> {
    let mut all: Vec<Document> =
        database.run_cursor_command(doc! {"listIndexes": collection}).await?.try_collect().await?;
    all.sort_by_key(|index| index.get_str("name").map(str::to_owned).ok());
    Ok(all)
}

/// Every logical database of a server. Collections get new UUIDs in a restore, so those are left out.
pub async fn describe(client: &Client) -> Result<Description> {
    let mut description = Description::new();
    for database in databases(client).await? {
        let mut add = |what: String, value: String| description.insert(format!("{}.{what}", database.name()), value);
        for (name, hash) in run(&database, doc! {"dbHash": 1}).await?.get_document("collections")? {
            add(format!("{name} dbHash"), hash.to_string());
        }
        for mut collection in collections(&database).await? {
            let (name, kind) = (collection.get_str("name")?.to_owned(), collection.get_str("type")?.to_owned());
            collection.remove("info");
            add(name.clone(), format!("{collection:?}"));
            // No User may read the server's own collections in any further way.
            if name.starts_with("system.") {
                continue;
            }
            if kind != "view" {
                for index in indexes(&database, &name).await? {
                    let mut fields: Vec<_> = index.iter().collect();
                    fields.sort_by_key(|(field, _)| *field);
                    add(format!("{name} index {}", index.get_str("name")?), format!("{fields:?}"));
                }
            }
            let answers = answers(&database, &name).await.with_context(|| format!("querying {name}"))?;
            add(format!("{name} answers"), answers);
        }
    }
    Ok(description)
}

/// What clients get: all documents in any order, and those that a lookup by `_id` and a range of dates find. This covers
/// views and time series, which have no `dbHash`.
async fn answers(database: &Database, name: &str) -> Result<String> {
    let collection = database.collection::<RawDocumentBuf>(name);
    let before_1970 = doc! {"at": {"$lt": mongodb::bson::DateTime::from_millis(0)}};
    let mut answers = Vec::new();
    for filter in [doc! {}, doc! {"_id": "BOB"}, before_1970] {
        let add = async |(count, sum): (u64, u64), document: RawDocumentBuf| {
            let mut hasher = DefaultHasher::new();
            // A time series gives a measurement's fields in no fixed order.
            let mut fields = Vec::new();
            for field in &document {
                let (name, value) = field?;
                fields.push(mongodb::bson::rawdoc! {name: value.to_owned()}.into_bytes());
            }
            fields.sort();
            fields.hash(&mut hasher);
            Ok((count + 1, sum.wrapping_add(hasher.finish())))
        };
        answers.push(collection.find(filter).await?.try_fold((0, 0), add).await?);
    }
    Ok(format!("{answers:?}"))
}
