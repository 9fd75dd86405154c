//! `grant`: lets a namespace restore an archive that an earlier namespace of its name wrote.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch},
};
use serde_json::json;
use shoal_api::{ArchiveGrant, Bucket, ObjectStore};

use crate::{
    cluster::{Cluster, name_of},
    output::print,
};

#[derive(clap::Args)]
pub struct Grant {
    /// The archive's UID, from `kubectl shoal archives -A`
    archive: String,
    /// Its ObjectStore. Needed only if this cluster has no Bucket for the archive
    #[arg(long, value_parser = name_of::<ObjectStore>)]
    store: Option<String>,
}

impl Grant {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let (archive, name) = (self.archive.to_lowercase(), &cluster.namespace);
        let is_named = cluster.flags.namespace.is_some() && !cluster.flags.all_namespaces;
        ensure!(is_named, "name the namespace that is to receive the archive with -n");
        let namespace = Api::<Namespace>::all(cluster.client.clone()).get(name).await?;
        let namespace_uid = namespace.uid().unwrap_or_default();

        let mut buckets = Api::<Bucket>::all(cluster.client.clone()).list(&ListParams::default()).await?.items;
        buckets.retain(|bucket| bucket.spec.uid == archive);
        if let Some(other) = buckets.iter().map(|bucket| &bucket.spec.namespace).find(|other| *other != name) {
            anyhow::bail!(
                "archive {archive} was written in namespace {other}, and only a namespace of that name can restore it"
            );
        }
        let newest = buckets.iter().max_by_key(|bucket| bucket.creation_timestamp());
        let store = self.store.or(newest.and_then(|bucket| bucket.spec.object_store.clone())).with_context(|| {
            format!(
                "no Bucket has archive {archive}; see `kubectl shoal archives -A`, or name its ObjectStore with --store"
            )
        })?;

        let stores = Api::<ObjectStore>::all(cluster.client.clone());
        let ObjectStore { metadata, mut spec, .. } = stores.get(&store).await?;
        if !spec.is_granted(&archive, &namespace_uid) {
            spec.grants.push(ArchiveGrant { archive: archive.clone(), namespace_uid });
            // A merge patch replaces the whole list, so it must not overtake another edit.
            let patch =
                json!({"metadata": {"resourceVersion": metadata.resource_version}, "spec": {"grants": spec.grants}});
            stores.patch(&store, &Default::default(), &Patch::Merge(patch)).await?;
        }
        print(&format!(
            "Namespace {name} may restore archive {archive}. To revoke that, edit spec.grants of ObjectStore {store}."
        ))
    }
}
