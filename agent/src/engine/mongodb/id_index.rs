//! The index on `_id`, which comes with a collection and cannot be rebuilt without it.
//!
//! Restores by earlier releases of Shoal left it at version 1 and without the collection's collation. Such an index
//! compares strings byte by byte, and refuses a decimal `_id`.

use std::time::Duration;

use anyhow::Result;
use mongodb::{
    Client,
    bson::{Document, doc},
};
use shoal_api::FindingReason;
use tokio::time::sleep;

use super::{Shared, archive};
use crate::findings;

/// How often a member with the finding looks whether the collections have been replaced.
const REVIEW: Duration = Duration::from_secs(20);
/// How many collections a message names.
const NAMED: usize = 3;

/// The index that MongoDB gives a new collection with these options. A clustered collection has none.
pub(super) fn usual(options: &Document) -> Option<Document> {
    let mut index = doc! {"v": 2, "key": {"_id": 1}, "name": "_id_"};
    index.extend(options.get("collation").map(|collation| ("collation".to_owned(), collation.clone())));
    (!options.contains_key("clusteredIndex")).then_some(index)
}

/// The index that an earlier release's restore gave every collection.
pub(super) fn legacy() -> Document {
    doc! {"v": 1, "key": {"_id": 1}, "name": "_id_"}
}

pub(super) fn is_mismatched(index: &Document, options: &Document) -> bool {
    index.get_i32("v").is_ok_and(|version| version < 2) || index.get("collation") != options.get("collation")
}

/// Once the server has its data, reports the collections that have a mismatched index, for as long as there are any.
pub(super) async fn watch(server: &Client, shared: &Shared) {
    let mut pulse = shared.pulse.subscribe();
    loop {
        let _ = pulse.wait_for(|pulse| pulse.has_data()).await;
        match review(server).await {
            Ok(false) => return,
            Ok(true) => {}
            Err(error) => tracing::warn!("cannot check the _id indexes: {error:#}"),
        }
        sleep(REVIEW).await;
    }
}

/// Records or clears the finding, and returns whether there is one.
async fn review(server: &Client) -> Result<bool> {
    let message = describe(archive::with_mismatched_id_index(server).await?);
    let recorded = findings::all().into_iter().find(|finding| finding.reason == FindingReason::IndexMismatch);
    match &message {
        Some(message) if recorded.is_some_and(|finding| finding.message == *message) => {}
        Some(message) => findings::record(FindingReason::IndexMismatch, message.clone())?,
        None => findings::clear(FindingReason::IndexMismatch)?,
    }
    Ok(message.is_some())
}

fn describe(collections: Vec<String>) -> Option<String> {
    let (named, others) = collections.split_at(collections.len().min(NAMED));
    let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    (!named.is_empty()).then(|| {
        format!(
            "the _id index of {}{others} ignores collations and refuses decimals, as a restore by an earlier release \
             of Shoal left it. To rebuild it, stop writes, delete any documents whose _id equals another's under the \
             collation, take a Backup, and restore that Backup in place",
            named.join(", ")
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_must_have_version_2_and_its_collections_collation() {
        let (plain, collated) = (doc! {}, doc! {"collation": {"locale": "en", "strength": 2}});
        for (index, options, mismatched) in [
            (usual(&plain).unwrap(), &plain, false),
            (usual(&collated).unwrap(), &collated, false),
            (usual(&plain).unwrap(), &collated, true),
            (legacy(), &plain, true),
        ] {
            assert_eq!(is_mismatched(&index, options), mismatched, "{index} {options}");
        }
        assert_eq!(usual(&doc! {"clusteredIndex": true}), None);
    }
}
