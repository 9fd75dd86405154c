//! The descriptors by which a store, on its own, says whose archives it holds.

use anyhow::{Context, Result, ensure};
use chrono::{SubsecRound, TimeDelta, Utc};
use kube::Api;
use shoal_api::{Bucket, BucketSpec, Database, Time};
use shoal_archive::{
    Store,
    keys::RecoveryKeys,
    layout::{self, DESCRIPTOR, Descriptor, FORMAT, NamespaceRecord},
};

use super::{namespaces, ownership::Reader};
use crate::{meta::Meta, runtime::Outside, stores::Address};

/// How far the manager's clock may have been behind the API server's.
const CLOCK_SKEW: TimeDelta = TimeDelta::seconds(60);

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
    bucket_uid: String,
    bucket_created_at: Time,
}

impl From<&Bucket> for Owner {
    fn from(bucket: &Bucket) -> Self {
        let BucketSpec { namespace, database: name, uid, origin, source, .. } = bucket.spec.clone();
        let continues = source.is_some_and(|source| source.database == name);
        let (bucket_uid, bucket_created_at) = (bucket.id().to_owned(), bucket.created());
        Self {
            namespace,
            name,
            uid,
            origin,
            continues,
            bucket: bucket.name().to_owned(),
            bucket_uid,
            bucket_created_at,
        }
    }
}

async fn read(store: &Store, key: &str) -> Result<Descriptor> {
    let descriptor: Descriptor =
        store.read_json(key).await?.with_context(|| format!("{key} in the store is damaged"))?;
    let format = descriptor.format;
    ensure!(format == FORMAT, "{key} has format {format}, which a later Shoal wrote; this one reads format {FORMAT}");
    Ok(descriptor)
}

/// Every archive of one namespace name and Database name, newest first, whoever owns it.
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
    /// Whether this Bucket began the archive. A copy of that Bucket has the same name, but is younger than the archive.
    fn began(&self, archive: &Descriptor) -> bool {
        self.uid == archive.uid && self.bucket_created_at <= archive.created_at + CLOCK_SKEW
    }

    /// Whether it did so for a Database in this very namespace. That is the evidence for an archive with no recorded owner.
    /// The archive's age alone is none, as a namespace of the same name in another cluster may be older still.
    pub(super) fn began_in(&self, namespace: &NamespaceRecord, archive: &Descriptor) -> bool {
        self.began(archive) && namespace.created_at <= self.bucket_created_at
    }

    /// Whether this very Bucket is the one that may prune and purge the archive.
    pub(super) fn keeps(&self, archive: &Descriptor) -> bool {
        let is_original = archive.keeper_uid.as_ref().map_or(self.began(archive), |uid| *uid == self.bucket_uid);
        archive.keeper == self.bucket && is_original
    }

    /// Call it after reading the namespace. If the Database still exists then, that namespace was its own.
    async fn has_database(&self, outside: &Outside) -> Result<bool> {
        let database = Api::<Database>::namespaced(outside.client.clone(), &self.namespace).get_opt(&self.name).await?;
        Ok(database.is_some_and(|database| database.id() == self.uid))
    }

    /// Its Database's namespace, as a reader of the archives in this store.
    pub(super) async fn reader<'a>(
        &self,
        store: &Store,
        address: &'a Address,
        buckets: &'a [Owner],
        outside: &Outside,
    ) -> Result<Reader<'a>> {
        let namespace = namespaces::record(store, &self.namespace, outside).await?;
        let namespace = namespace.context("its namespace no longer exists")?;
        ensure!(self.has_database(outside).await?, "its Database no longer exists");
        let (spec, keys) = (&address.spec, address.keys(outside).await?);
        let namesakes =
            if spec.recover_from.is_empty() { Vec::new() } else { namespaces::of_name(store, &self.namespace).await? };
        Ok(Reader { namespace, store: spec, keys, namesakes, buckets })
    }

    /// The UID of the namespace that owns an archive with no recorded owner, if that can be shown.
    async fn find_owner(&self, store: &Store, found: Option<&Descriptor>, outside: &Outside) -> Result<Option<String>> {
        let Some(namespace) = namespaces::record(store, &self.namespace, outside).await? else { return Ok(None) };
        let is_owner =
            found.is_some_and(|found| self.began_in(&namespace, found)) || self.has_database(outside).await?;
        Ok(is_owner.then_some(namespace.uid))
    }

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

    /// Makes sure of both descriptors, with this Bucket as the archive's keeper. A new archive gets the current key.
    pub(super) async fn enrol(
        &self,
        store: &Store,
        keys: &RecoveryKeys,
        released: bool,
        outside: &Outside,
    ) -> Result<Descriptor> {
        let found = self.descriptor(store).await?;
        let Self { namespace, name, uid, origin, continues, bucket, bucket_uid, .. } = self.clone();
        let mut wanted = found.clone().unwrap_or_else(|| Descriptor {
            format: FORMAT,
            namespace,
            namespace_uid: None,
            owner_tag: None,
            name,
            uid,
            created_at: Utc::now().trunc_subsecs(3),
            recovery_key: keys.current(),
            origin,
            released,
            continues,
            keeper: String::new(),
            keeper_uid: None,
        });
        (wanted.keeper, wanted.keeper_uid) = (bucket, Some(bucket_uid));
        wanted.released |= released;
        if keys.owner_of(&wanted).is_none() {
            let owner = self.find_owner(store, found.as_ref(), outside).await?;
            ensure!(found.is_some() || owner.is_some(), "its Database no longer exists");
            wanted.owner_tag = owner.as_ref().and_then(|owner| keys.owner_tag(&wanted, owner).ok());
            wanted.namespace_uid = owner;
        }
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
