//! Who may read, prune and purge an archive.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{Db, Tenant, check_mentions, e2e, ensure_eq, keys, name_of, raw, text, until};
use shoal_lab::Run;
use shoal_testkit::Route;
use tokio::process::Command;

use crate::{
    plugin::{check_fails, shoal},
    releases::before_upgrading,
};

/// Applies a Database that restores the archive of `orders`.
async fn ask_for_archive(tenant: &Tenant, name: &str, uid: Option<&str>) -> Result<Db> {
    let db = tenant.db(name);
    let archive = uid.map_or(json!({"name": "orders"}), |uid| json!({"name": "orders", "uid": uid}));
    db.apply(json!({"plan": tenant.own("backed"), "source": {"archive": archive}})).await.map(|()| db)
}

async fn check_refused(db: &Db) -> Result<()> {
    let message = db.await_condition("Stalled=True/SourceUnusable").await?;
    check_mentions(&message, &["has no archive of orders"])?;
    ensure!(!message.contains("UIDs"), "{message}");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_new_tenant_of_a_namespaces_name_gets_no_archive_until_it_is_granted(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"onExistingArchive": "Restore", "finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.write_and_archive("confidential").await?;
    let (old, archive) = (tenant.uid("Database", "orders").await?, db.archive().await?);
    tenant.remake_namespace().await?;
    let objects = keys(&archive, "").await?;

    let (by_name, by_uid) =
        (ask_for_archive(tenant, "by-name", None).await?, ask_for_archive(tenant, "by-uid", Some(&old)).await?);
    tokio::try_join!(check_refused(&by_name), check_refused(&by_uid))?;
    tokio::try_join!(by_name.delete(), by_uid.delete())?;
    tenant.start_backed("orders", json!({"deletionPolicy": "Delete"})).await?.write_and_archive("own").await?;
    db.await_notes(Route::ReadWrite, &["own"]).await?;

    tenant.holder("RoleBinding", "edit").await?;
    let who = format!("--as=system:serviceaccount:{}:edit", tenant.namespace);
    let shown = [
        tenant.kubectl(&["get", "databases,formations,backups", "--output=yaml"]).await?,
        shoal(tenant, &format!("archives {who}")).await?,
        shoal(tenant, "archives").await?,
    ];
    ensure!(shown.iter().all(|text| !text.contains(&old)), "the earlier tenant's archive is on show: {shown:?}");
    let fleet = shoal(tenant, "archives -A").await?;
    check_mentions(fleet.lines().find(|line| line.contains(&old)).unwrap_or_default(), &["Orphaned"])?;
    check_fails(tenant, &format!("grant {old} --store {} {who}", tenant.own("store")), "forbidden").await?;
    db.delete().await?;
    ensure_eq!(keys(&archive, "").await?, objects);

    let back = ask_for_archive(tenant, "back", Some(&old)).await?;
    back.await_condition("Stalled=True/SourceUnusable").await?;
    shoal(tenant, &format!("grant {old}")).await?;
    back.await_whole(1).await?;
    check_mentions(&shoal(tenant, "archives").await?, &[&old])?;
    back.await_notes(Route::ReadWrite, &["confidential"]).await
}

/// Rewrites the store as if a cluster with this ID, and not the lab's, had written all of it.
async fn attribute_to(tenant: &Tenant, cluster: &str) -> Result<()> {
    let store = tenant.stored()?;
    store.delete(keys(&store, "clusters/").await?).await?;
    store.write(&format!("clusters/{cluster}"), "").await?;
    for key in keys(&store, "namespaces/").await? {
        let mut record: Value = serde_json::from_slice(&raw(&store, &key).await?)?;
        record["cluster"] = json!(cluster);
        store.write_json(&key, &record).await?;
    }
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_second_cluster_on_a_store_inherits_only_if_it_replaces_the_first(tenant: &Tenant) -> Result<()> {
    let plan = tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
    let (db, store) = (tenant.start_backed("orders", json!({})).await?, tenant.own("store"));
    db.write_and_archive("first-cluster").await?;
    tenant.delete("ObjectStore", &store).await?;
    tenant.remake_namespace().await?;
    for bucket in tenant.buckets().await? {
        tenant.delete("Bucket", &bucket).await?;
    }
    attribute_to(tenant, "first").await?;

    tenant.publish_keyless_store("store", json!({})).await?;
    check_mentions(&tenant.await_condition("ObjectStore", &store, "Stalled=True/OtherClusters").await?, &["[first]"])?;
    db.apply(json!({"plan": plan})).await?;
    until("the Database waits for the store", || async {
        check_mentions(&db.await_condition("Ready=False/Searching").await?, &["recoverFrom"])
    })
    .await?;
    db.delete().await?;
    let answer = async |spec: Value| tenant.patch("ObjectStore", &store, json!({"spec": spec})).await;
    answer(json!({"sharedWith": ["first"]})).await?;
    let stranger = ask_for_archive(tenant, "stranger", None).await?;
    check_refused(&stranger).await?;
    stranger.delete().await?;

    answer(json!({"sharedWith": null, "recoverFrom": ["first"]})).await?;
    tenant.await_condition("ObjectStore", &store, "Ready=True").await?;
    tenant.start_backed("orders", json!({})).await?.await_notes(Route::ReadWrite, &["first-cluster"]).await?;

    // The setting stays, and the next tenant of the name still gets nothing.
    tenant.remake_namespace().await?;
    check_refused(&ask_for_archive(tenant, "later", None).await?).await
}

/// What Velero restores of an object.
fn copy_of(mut object: Value) -> Value {
    let metadata = object["metadata"].take();
    let kept = ["name", "labels", "annotations", "finalizers"].map(|field| (field.to_owned(), metadata[field].clone()));
    json!({"metadata": Value::Object(kept.into_iter().collect()), "spec": object["spec"]})
}

#[e2e(Full, Namespace)]
async fn copies_of_a_clusters_objects_delete_nothing_and_repeat_nothing(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.write_and_archive("old").await?;
    db.back_up("manual").await?;
    db.operate(json!({"restore": {"backupRef": {"name": "manual"}}})).await?;
    db.await_whole(1).await?;
    db.write_and_archive("new").await?;

    let restore = name_of(tenant.list("Operation", "").await?.first().context("there is no Operation")?);
    for (kind, name) in [("Operation", restore.as_str()), ("Backup", "manual")] {
        let original = until("it is annotated", || async {
            let object = tenant.get(kind, name).await?;
            ensure_eq!(object["metadata"]["annotations"]["shoal.dev/ran-as"], object["metadata"]["uid"]);
            Ok(object)
        })
        .await?;
        let mut copy = copy_of(original);
        copy["metadata"]["name"] = json!("copy");
        tenant.create(kind, copy).await?;
        tenant.await_condition(kind, "copy", "Stalled=True/Copied").await?;
    }
    db.await_notes(Route::ReadWrite, &["new", "old"]).await?;

    // As on a second cluster: the Bucket has its old name, a new UID and no Database, and its retention has run out.
    let (name, archive) = (tenant.buckets().await?.pop().context("there is no Bucket")?, db.archive().await?);
    let mut copy = copy_of(tenant.get("Bucket", &name).await?);
    copy["spec"]["retention"] = json!("1s");
    db.delete().await?;
    let (uid, objects) = (tenant.uid("Bucket", &name).await?, keys(&archive, "").await?);
    tenant.delete("Bucket", &name).await?;
    tenant.await_gone("Bucket", &name, &uid).await?;
    tenant.create("Bucket", copy).await?;
    until("the copy has removed itself", || async {
        ensure!(tenant.find("Bucket", &name).await?.is_none(), "it is still there");
        Ok(())
    })
    .await?;
    ensure_eq!(keys(&archive, "").await?, objects);
    ensure_eq!(keys(&tenant.stored()?, "index/").await?.len(), 1);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_new_stores_key_is_made_on_the_users_machine(tenant: &Tenant) -> Result<()> {
    let (store, folder) = (tenant.publish_keyless_store("store", json!({})).await?, tempfile::tempdir()?);
    let (secret, [file, other]) =
        (format!("{store}-recovery-key"), ["key", "other"].map(|name| folder.path().join(name)));
    let command = |file: &std::path::Path| format!("recovery-key {store} --file {}", file.display());
    let message = tenant.await_condition("ObjectStore", &store, "Stalled=True/RecoveryKeyNeeded").await?;
    check_mentions(&message, &[&format!("kubectl shoal recovery-key {store}")])?;
    ensure!(tenant.platform().find("Secret", &secret).await?.is_none(), "the manager generated a key");

    ensure!(!shoal(tenant, &command(&file)).await?.contains("AGE-SECRET-KEY"), "the key was printed");
    ensure_eq!(std::fs::metadata(&file)?.permissions().mode() & 0o777, 0o600);
    tenant.await_condition("ObjectStore", &store, "Ready=True").await?;
    let public = Command::new("age-keygen").arg("-y").arg(&file).run().await?;
    ensure_eq!(text(&tenant.get("ObjectStore", &store).await?["status"]["recoveryKey"]), public.trim());

    // The cluster loses the ObjectStore and its Secret.
    tenant.delete("ObjectStore", &store).await?;
    tenant.platform().delete("Secret", &secret).await?;
    tenant.publish_keyless_store("store", json!({})).await?;
    tenant.await_condition("ObjectStore", &store, "Stalled=True/RecoveryKeyMissing").await?;
    check_fails(tenant, &command(&other), public.trim()).await?;
    shoal(tenant, &command(&file)).await?;
    tenant.await_condition("ObjectStore", &store, "Ready=True").await?;
    shoal(tenant, &command(&other)).await?;
    ensure!(std::fs::read(&file)? == std::fs::read(&other)?, "the saved key differs");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_report_holds_only_its_own_database_and_no_engine_log(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    let neighbour = tenant.db("neighbour");
    neighbour.apply(json!({"plan": "none-such"})).await?;
    neighbour.await_warning("UnknownPlan").await?;
    let spec =
        json!({"release": tenant.own("orders"), "namespaceSelector": tenant.namespace_selector(), "suspend": true});
    let rollout = tenant.publish("Rollout", "neighbour", spec).await?;
    tenant.await_condition("Rollout", &rollout, "Reconciling=False").await?;

    // A container that is killed leaves the end of its log in the pod's status.
    ensure!(db.execute("selec 'last-words'").await.is_err(), "it ran");
    db.signal_agent("orders-1", "KILL").await?;
    until("the pod's status quotes the engine's log", || async {
        check_mentions(&tenant.get("Pod", "orders-1").await?.to_string(), &["last-words"])
    })
    .await?;

    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("report.tar.gz");
    shoal(tenant, &format!("report orders --file {}", file.display())).await?;
    let contents = Command::new("tar").arg("-xzOf").arg(&file).run().await?;
    check_mentions(&contents, &["kind: Plan", "kind: Release", "exitCode:", r#""object":"Database orders""#])?;
    let leaked =
        contents.lines().find(|line| ["neighbour", "last-words", "postgres-ha"].iter().any(|part| line.contains(part)));
    ensure_eq!(leaked, None);
    Ok(())
}

/// Leaves an archive of `orders` from an earlier namespace, and then one from the present one. Returns the former's UID.
async fn archive_in_two_namespaces(tenant: &Tenant) -> Result<String> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false, "onExistingArchive": "Ignore"})).await?;
    tenant.start_backed("orders", json!({})).await?.write_and_archive("earlier-tenant").await?;
    let earlier = tenant.uid("Database", "orders").await?;
    tenant.remake_namespace().await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.write_and_archive("own").await?;
    db.delete().await.map(|()| earlier)
}

async fn check_only_its_own_restores(tenant: &Tenant, earlier: &str) -> Result<()> {
    let own = ask_for_archive(tenant, "own", None).await?;
    let stranger = ask_for_archive(tenant, "stranger", Some(earlier)).await?;
    let refusal = stranger.await_condition("Stalled=True/SourceUnusable").await?;
    check_mentions(&refusal, &["has no archive of orders with UID"])?;
    own.await_whole(1).await?;
    own.await_notes(Route::ReadWrite, &["own"]).await?;
    shoal(tenant, &format!("grant {earlier}")).await?;
    stranger.await_whole(1).await?;
    stranger.await_notes(Route::ReadWrite, &["earlier-tenant"]).await
}

#[e2e(Full, Namespace)]
async fn an_archive_with_no_recorded_owner_goes_only_to_the_namespace_of_its_bucket(tenant: &Tenant) -> Result<()> {
    let (earlier, store) = (archive_in_two_namespaces(tenant).await?, tenant.stored()?);
    for bucket in tenant.buckets().await? {
        tenant.await_condition("Bucket", &bucket, "Ready=True/Retained").await?;
    }
    for key in [keys(&store, "index/").await?, keys(&store, "/archive.json").await?].concat() {
        let mut descriptor: serde_json::Map<String, Value> = serde_json::from_slice(&raw(&store, &key).await?)?;
        for field in ["namespaceUid", "ownerTag", "keeperUid"] {
            descriptor.remove(field).with_context(|| format!("{key} has no {field}"))?;
        }
        store.write_json(&key, &descriptor).await?;
    }
    check_only_its_own_restores(tenant, &earlier).await
}

#[e2e(Full, EarlierRelease)]
async fn the_last_releases_archives_go_to_their_own_namespace_and_no_later_one(tenant: &Tenant) -> Result<()> {
    let earlier = before_upgrading(tenant, async |_| archive_in_two_namespaces(tenant).await).await?;
    check_only_its_own_restores(tenant, &earlier).await
}
