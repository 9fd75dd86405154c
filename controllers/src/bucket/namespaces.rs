//! The store's record of the namespaces that have used it.
//!
//! Namespaces are read from the API server here, since a cache may still show an earlier one of the same name.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use shoal_archive::{
    Store,
    layout::{self, NamespaceRecord},
};

use crate::{meta::Meta, runtime::Outside, stores};

/// Records the namespace that has this name now, and returns the record. `None` if there is no such namespace.
pub(super) async fn record(store: &Store, name: &str, outside: &Outside) -> Result<Option<NamespaceRecord>> {
    let found = Api::<Namespace>::all(outside.client.clone()).get_opt(name).await;
    let Some(namespace) = found.with_context(|| format!("cannot read namespace {name}"))? else { return Ok(None) };
    let cluster = stores::cluster_id(outside).await?;
    let record = NamespaceRecord { uid: namespace.id().to_owned(), cluster, created_at: namespace.created() };
    let key = format!("{}{}.json", layout::namespace_folder(name), record.uid);
    if store.list(&key).await?.is_empty() {
        store.write_json(&key, &record).await?;
    }
    Ok(Some(record))
}

/// The record of every namespace that has had this name, in any cluster.
pub(super) async fn of_name(store: &Store, name: &str) -> Result<Vec<NamespaceRecord>> {
    let mut records = Vec::new();
    for entry in store.list(&layout::namespace_folder(name)).await?.iter().filter(|one| one.key.ends_with(".json")) {
        let damaged = || format!("a record under {} in the store is damaged", layout::namespace_folder(name));
        records.push(store.read_json(&entry.key).await?.with_context(damaged)?);
    }
    Ok(records)
}
