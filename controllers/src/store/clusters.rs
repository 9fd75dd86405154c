//! Makes a cluster that is new to a store say whether it replaces the clusters that were there first.
//!
//! Tenants are never told about archives that are not theirs. Without this question, the Databases of a rebuilt cluster
//! would find no archive, and start empty.

use anyhow::Result;
use shoal_api::ObjectStoreSpec;
use shoal_archive::{
    Store,
    layout::{CLUSTERS, INDEX, UNRECORDED},
};

use crate::runtime::Note;

/// Adds the cluster `own` to the store's list, or returns what a platform engineer must decide first. `is_upgrading` means
/// that it used the store under a release that kept no list.
pub(super) async fn join(store: &Store, spec: &ObjectStoreSpec, own: &str, is_upgrading: bool) -> Result<Option<Note>> {
    let listed = store.list(CLUSTERS).await?;
    let mut others: Vec<&str> = listed.iter().filter_map(|entry| entry.key.strip_prefix(CLUSTERS)).collect();
    others.retain(|cluster| !cluster.is_empty());
    if others.contains(&own) {
        return Ok(None);
    }
    let note = format!("first seen at {}\n", crate::meta::show(chrono::Utc::now()));
    if !is_upgrading {
        let has_unrecorded = others.is_empty() && !store.list(INDEX).await?.is_empty();
        others.extend(has_unrecorded.then_some(UNRECORDED));
        if let Some(question) = question(spec, &others) {
            return Ok(Some(question));
        }
        // The next cluster must be asked about those archives too.
        if has_unrecorded {
            store.write(&format!("{CLUSTERS}{UNRECORDED}"), note.clone()).await?;
        }
    }
    store.write(&format!("{CLUSTERS}{own}"), note).await?;
    Ok(None)
}

/// What the spec leaves open about the `others`, which are the clusters that have used the store.
fn question(spec: &ObjectStoreSpec, others: &[&str]) -> Option<Note> {
    let is_known = |lost: &str| lost == UNRECORDED || others.iter().any(|other| other.eq_ignore_ascii_case(lost));
    if let Some(unknown) = spec.recover_from.iter().find(|lost| !is_known(lost)) {
        let message = format!(
            "spec.recoverFrom names cluster {unknown}, which has never used this bucket and prefix. The clusters that have are \
             [{}]. Correct the ID, or publish the ObjectStore with the lost cluster's bucket and prefix",
            others.join(", ")
        );
        return Some(Note::new("UnknownCluster", message));
    }
    let is_listed =
        |other: &str| spec.recover_from.iter().chain(&spec.shared_with).any(|id| id.eq_ignore_ascii_case(other));
    let open: Vec<&str> = others.iter().copied().filter(|other| !is_listed(other) && !is_listed("*")).collect();
    let message = format!(
        "this cluster is new to the store, which has been used by these clusters: [{}]. Add each to spec.recoverFrom if it is \
         lost and this cluster's namespaces are to inherit its archives, or else to spec.sharedWith",
        open.join(", ")
    );
    (!open.is_empty()).then(|| Note::new("OtherClusters", message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_cluster_must_account_for_every_other_one() {
        let list = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        for (others, recover_from, shared_with, wanted) in [
            ("", "", "", None),
            ("a", "", "", Some(("OtherClusters", "[a]"))),
            ("unrecorded", "", "", Some(("OtherClusters", "[unrecorded]"))),
            ("a", "A", "", None),
            ("a b", "a", "", Some(("OtherClusters", "[b]"))),
            ("a b", "a", "b", None),
            ("a b", "", "*", None),
            ("a", "unrecorded a", "", None),
            ("a", "typo", "*", Some(("UnknownCluster", "typo"))),
            ("a", "*", "", Some(("UnknownCluster", "[a]"))),
            ("", "a", "", Some(("UnknownCluster", "prefix"))),
        ] {
            let spec = ObjectStoreSpec {
                recover_from: list(recover_from),
                shared_with: list(shared_with),
                ..Default::default()
            };
            let asked = question(&spec, &Vec::from_iter(others.split_whitespace()));
            assert_eq!(
                asked.as_ref().map(|note| note.reason.as_str()),
                wanted.map(|(reason, _)| reason),
                "{others}: {spec:?}"
            );
            assert!(
                asked.zip(wanted).is_none_or(|(note, (_, part))| note.message.contains(part)),
                "{others}: {spec:?}"
            );
        }
    }
}
