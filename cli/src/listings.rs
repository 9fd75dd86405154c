//! `plans` and `archives`.

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt, api::ListParams};
use serde::Serialize;
use shoal_api::{Backup, Bucket, Conditioned, Database, ObjectStore, Plan, READY, Release, Window};

use crate::{
    cluster::{Cluster, if_allowed},
    output::{Format, row, show, time},
};

pub async fn plans(cluster: &Cluster, format: Option<Format>) -> Result<()> {
    let plans = Api::<Plan>::all(cluster.client.clone()).list(&ListParams::default()).await?.items;
    let releases = Api::<Release>::all(cluster.client.clone()).list(&ListParams::default()).await?.items;
    let line = |plan: &Plan| {
        let Plan { spec, .. } = plan;
        let offered: Vec<&Release> = spec
            .releases
            .iter()
            .filter_map(|name| releases.iter().find(|release| release.name_any() == *name))
            .collect();
        let versions: Vec<String> = offered.iter().map(|release| release.spec.version.to_string()).collect();
        let size = &spec.defaults;
        row([
            &plan.name_any(),
            &or_empty(offered.first().map(|release| release.spec.engine)),
            &versions.join(", "),
            &or_empty(size.members),
            &or_empty(size.resources.and_then(|resources| resources.memory())),
            &or_empty(size.storage.as_ref().and_then(|storage| storage.size)),
            &or_empty(spec.description.as_ref()),
        ])
    };
    let heading = row(["NAME", "ENGINE", "VERSIONS", "MEMBERS", "MEMORY", "STORAGE", "DESCRIPTION"]);
    show(format, &plans, || plans.iter().map(line).fold(heading, |all, line| all + &line))
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

#[derive(Serialize)]
struct Archive {
    namespace: String,
    database: String,
    uid: String,
    /// Whether its Database is gone.
    closed: bool,
    /// Whether the namespace that owned it is gone, and no present one has been granted it.
    orphaned: bool,
    windows: Vec<Window>,
}

pub async fn archives(cluster: &Cluster, name: Option<&str>, format: Option<Format>) -> Result<()> {
    let databases: Vec<Database> = cluster.list("").await?;
    let mut all = match seen_by_platform(cluster, &databases).await? {
        Some(all) => all,
        None => seen_by_tenant(&databases, &cluster.list("").await?),
    };
    all.retain(|one| {
        (cluster.flags.all_namespaces || (one.namespace == cluster.namespace && !one.orphaned))
            && name.is_none_or(|name| name == one.database)
    });
    if let Some(name) = name.filter(|_| all.is_empty()) {
        anyhow::bail!("there is no archive of {name} here; see `kubectl shoal archives -A`");
    }
    all.sort_by(|left, right| (&left.namespace, &left.database).cmp(&(&right.namespace, &right.database)));
    show(format, &all, || {
        let mut text = row(["NAMESPACE", "DATABASE", "UID", "STATE", "FROM", "UNTIL"]);
        for Archive { namespace, database, uid, closed, orphaned, windows } in &all {
            let state = match (orphaned, closed) {
                (true, _) => "Orphaned",
                (false, true) => "Deleted",
                (false, false) => "Live",
            };
            let spans = windows.iter().map(|window| [window.from, window.until].map(time));
            for [from, until] in spans.chain(windows.is_empty().then(Default::default)) {
                text += &row([namespace, database, uid, state, &from, &until]);
            }
        }
        text
    })
}

/// Every Bucket's archive. `None` without the rights to tell which of them are a namespace's own.
async fn seen_by_platform(cluster: &Cluster, databases: &[Database]) -> Result<Option<Vec<Archive>>> {
    let (client, all) = (&cluster.client, ListParams::default());
    let Some(buckets) = if_allowed(Api::<Bucket>::all(client.clone()).list(&all).await)? else { return Ok(None) };
    let namespaces = if_allowed(Api::<Namespace>::all(client.clone()).list(&all).await)?;
    if namespaces.is_none() && !cluster.flags.all_namespaces {
        return Ok(None);
    }
    let stores =
        if_allowed(Api::<ObjectStore>::all(client.clone()).list(&all).await)?.map(|all| all.items).unwrap_or_default();
    let is_owned_by = |bucket: &Bucket, namespace: &Namespace| {
        let store = stores.iter().find(|store| store.metadata.name == bucket.spec.object_store);
        let is_granted =
            store.zip(namespace.uid()).is_some_and(|(store, uid)| store.spec.is_granted(&bucket.spec.uid, &uid));
        namespace.metadata.name.as_ref() == Some(&bucket.spec.namespace)
            && (bucket.belongs_to(&namespace.metadata) || is_granted)
    };
    let describe = |bucket: Bucket| {
        let orphaned = namespaces.as_ref().is_some_and(|all| !all.iter().any(|one| is_owned_by(&bucket, one)));
        of_bucket(bucket, orphaned, databases)
    };
    Ok(Some(buckets.into_iter().map(describe).collect()))
}

/// A Bucket's windows are read from the store only now and then, so those of a running Database take their place.
fn of_bucket(Bucket { spec, status, .. }: Bucket, orphaned: bool, databases: &[Database]) -> Archive {
    let status = status.unwrap_or_default();
    let closed = status.closed_at.is_some();
    let live = databases.iter().find(|database| !closed && database.uid().as_ref() == Some(&spec.uid));
    let windows = live.map(windows_of).filter(|windows| !windows.is_empty()).unwrap_or(status.windows);
    Archive { namespace: spec.namespace, database: spec.database, uid: spec.uid, closed, orphaned, windows }
}

fn windows_of(database: &Database) -> Vec<Window> {
    database
        .status
        .iter()
        .flat_map(|status| status.recoverable.iter().chain(&status.also_recoverable))
        .copied()
        .collect()
}

/// Tenants cannot list Buckets. They know an archive from its Database, from a later Database of the same name, or else
/// from the Backups that are in it, which give a window that the archive has at least.
fn seen_by_tenant(databases: &[Database], backups: &[Backup]) -> Vec<Archive> {
    let mut all = Vec::new();
    for database in databases {
        let (namespace, name) = (database.namespace().unwrap_or_default(), database.name_any());
        let archive = |uid, closed, windows| Archive {
            namespace: namespace.clone(),
            database: name.clone(),
            uid,
            closed,
            orphaned: false,
            windows,
        };
        all.push(archive(database.uid().unwrap_or_default(), false, windows_of(database)));
        let earlier = database.status.iter().flat_map(|status| &status.earlier_archives);
        all.extend(earlier.map(|earlier| archive(earlier.uid.clone(), true, vec![earlier.recoverable])));
    }
    let known = all.len();
    for backup in backups.iter().filter(|backup| backup.holding(READY).is_some()) {
        let Some((uid, at)) = backup.status.as_ref().and_then(|status| status.archive.clone().zip(status.finished_at))
        else {
            continue;
        };
        match all.iter_mut().enumerate().find(|(_, archive)| archive.uid == uid) {
            Some((index, _)) if index < known => {}
            Some((_, archive)) => {
                archive.windows.iter_mut().for_each(|one| (one.from, one.until) = (one.from.min(at), one.until.max(at)))
            }
            None => {
                let (namespace, database) =
                    (backup.namespace().unwrap_or_default(), backup.spec.database_ref.name.clone());
                all.push(Archive {
                    namespace,
                    database,
                    uid,
                    closed: true,
                    orphaned: false,
                    windows: vec![Window { from: at, until: at }],
                });
            }
        }
    }
    all
}
