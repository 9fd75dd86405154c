//! The descriptors by which a store, on its own, says whose archives it holds.

use anyhow::{Context, Result, ensure};
use chrono::{SubsecRound, Utc};
use shoal_api::{Bucket, BucketSpec};
use shoal_archive::{
    Store,
    layout::{self, DESCRIPTOR, Descriptor, FORMAT},
};

use crate::meta::Meta;

/// Whose an archive is.
#[derive(Clone, Debug)]
pub(super) struct Owner {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    origin: Option<String>,
    continues: bool,
    /// The Bucket that speaks for it.
    pub(super) bucket: String,
}

impl From<&Bucket> for Owner {
    fn from(bucket: &Bucket) -> Self {
        let BucketSpec { namespace, database: name, uid, origin, source, .. } = bucket.spec.clone();
        let continues = source.is_some_and(|source| source.database == name);
        Self { namespace, name, uid, origin, continues, bucket: bucket.name().to_owned() }
    }
}

async fn read(store: &Store, key: &str) -> Result<Descriptor> {
    let descriptor: Descriptor =
        store.read_json(key).await?.with_context(|| format!("{key} in the store is damaged"))?;
    let format = descriptor.format;
    ensure!(format == FORMAT, "{key} has format {format}, which a later Shoal wrote; this one reads format {FORMAT}");
    Ok(descriptor)
}

/// Every archive of one namespace and name, newest first.
pub(super) async fn of_name(store: &Store, namespace: &str, name: &str) -> Result<Vec<Descriptor>> {
    let mut descriptors = Vec::new();
    for entry in store.list(&layout::index_folder(namespace, name)).await? {
        if entry.key.ends_with(".json") {
            descriptors.push(read(store, &entry.key).await?);
        }
    }
    descriptors.sort_by_key(|descriptor| std::cmp::Reverse(descriptor.created_at));
    Ok(descriptors)
}

impl Owner {
    pub(super) fn descriptor_key(&self) -> String {
        format!("{}{DESCRIPTOR}", layout::archive_folder(&self.uid))
    }

    /// The descriptor in the archive itself, which is the first of its objects to be written and the last to go.
    pub(super) async fn descriptor(&self, store: &Store) -> Result<Option<Descriptor>> {
        let key = self.descriptor_key();
        if store.list(&key).await?.iter().all(|entry| entry.key != key) {
            return Ok(None);
        }
        let descriptor = read(store, &key).await?;
        let is_ours =
            (&descriptor.namespace, &descriptor.name, &descriptor.uid) == (&self.namespace, &self.name, &self.uid);
        ensure!(is_ours, "{key} says that the archive is another database's, so it is left alone");
        Ok(Some(descriptor))
    }

    /// Makes sure of both descriptors, with this Bucket as the archive's keeper. A new archive gets `recovery_key`.
    pub(super) async fn enrol(&self, store: &Store, recovery_key: String, released: bool) -> Result<Descriptor> {
        let found = self.descriptor(store).await?;
        let Self { namespace, name, uid, origin, continues, bucket: keeper } = self.clone();
        let created_at = Utc::now().trunc_subsecs(3);
        let new = Descriptor {
            format: FORMAT,
            namespace,
            name,
            uid,
            created_at,
            recovery_key,
            origin,
            released,
            continues,
            keeper: keeper.clone(),
        };
        let wanted =
            found.clone().map_or(new, |found| Descriptor { released: found.released || released, keeper, ..found });
        if found.as_ref() != Some(&wanted) {
            store.write_json(&self.descriptor_key(), &wanted).await?;
        }
        let indexed = store.find(&wanted.index_key()).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if indexed.as_ref() != Some(&wanted) {
            store.write_json(&wanted.index_key(), &wanted).await?;
        }
        Ok(wanted)
    }
}
