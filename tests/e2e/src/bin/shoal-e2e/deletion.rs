//! Deleting a database that has an archive, and applying its name again.

use anyhow::{Result, ensure};
use kube::api::DeleteParams;
use serde_json::json;
use shoal_e2e::{Flow, Gateway, Tenant, check_mentions, e2e, ensure_eq, name_of};
use shoal_testkit::Route;

#[e2e(Full, Namespace)]
async fn a_name_that_has_an_archive_never_silently_starts_empty(tenant: &Tenant) -> Result<()> {
    let plan = tenant.publish_backed_plan(json!({}), json!({"archiveDelay": "1h"})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.write("first-life").await?;
    let (uid, archive) = (tenant.uid("Database", "orders").await?, db.archive().await?);
    db.delete().await?;
    let backups: Vec<_> = tenant.list("Backup", "").await?.iter().map(name_of).collect();
    ensure!(backups.iter().any(|name| name.starts_with("orders-final")), "there is no final backup in {backups:?}");
    let objects = archive.list("").await?;

    db.delete_volumes().await?;
    db.apply(json!({"plan": plan, "deletionPolicy": "Delete"})).await?;
    let choices =
        ["source: {archive: {name: orders}}", &format!("shoal.dev/ignore-archive={uid}"), "onExistingArchive"];
    check_mentions(&db.await_condition("Stalled=True/ArchiveExists").await?, &choices)?;
    ensure!(db.list("Pod").await?.is_empty(), "it has started");
    db.annotate("shoal.dev/ignore-archive", &uid).await?;
    db.await_whole(1).await?;
    db.write("second-life").await?;
    db.await_notes(Route::ReadWrite, &["second-life"]).await?;
    let old = tenant.start_backed("old", json!({"source": {"archive": {"name": "orders", "uid": uid}}})).await?;
    old.await_notes(Route::ReadWrite, &["first-life"]).await?;
    ensure_eq!(archive.list("").await?, objects);

    // Delete frees the name, and retained volumes are taken back without a question.
    db.delete().await?;
    tenant.start_backed("orders", json!({})).await?.write("third-life").await?;
    db.delete().await?;
    tenant.start_backed("orders", json!({})).await?.await_condition("Archiving=True").await?;

    // Foreground deletion leaves no time for a backup, and loses no commit.
    db.write("last-words").await?;
    tenant.delete_with("Database", "orders", &DeleteParams::foreground()).await?;
    tenant.await_none("Pod", &db.selector()).await?;
    tenant.await_none("Formation", &db.selector()).await?;
    tenant.kubectl(&["wait", "--for=delete", "database/orders"]).await?;
    db.delete_volumes().await?;
    tenant.patch("Plan", &plan, json!({"spec": {"onExistingArchive": "restore"}})).await?;
    tenant
        .start_backed("orders", json!({}))
        .await?
        .await_notes(Route::ReadWrite, &["last-words", "third-life"])
        .await?;

    db.delete().await?;
    db.delete_volumes().await?;
    tenant.patch("Plan", &plan, json!({"spec": {"onExistingArchive": "Ignore", "finalBackup": false}})).await?;
    tenant.start_backed("orders", json!({})).await?.write("afresh").await?;
    db.await_notes(Route::ReadWrite, &["afresh"]).await
}

#[e2e(Full, Namespace)]
async fn protection_refuses_every_deletion_and_a_lost_store_wedges_none(tenant: &Tenant) -> Result<()> {
    let gateway = Gateway::open(&tenant.lab).await?;
    tenant.publish_backed_plan(gateway.spec(), json!({"finalBackupTimeout": "3s"})).await?;
    let db = tenant.start_backed("orders", json!({"deletionProtection": true, "deletionPolicy": "Delete"})).await?;
    for how in [
        &["database/orders"][..],
        &["database/orders", "--cascade=foreground"],
        &["databases", "--all"],
        &["namespace", &tenant.namespace],
    ] {
        let refusal = tenant.kubectl(&[&["delete", "--wait=false"], how].concat()).await.err();
        check_mentions(
            &refusal.map(|error| error.to_string()).unwrap_or_default(),
            &["Database orders", "deletionProtection"],
        )?;
    }
    db.write_and_archive("safe").await?;

    db.edit(json!({"deletionProtection": false})).await?;
    gateway.set(Flow::Shut);
    db.delete().await?;
    ensure_eq!(db.list("PersistentVolumeClaim").await?.len(), 1);
    shoal_e2e::until("an Event says why the volume is kept", || async {
        check_mentions(
            &tenant.kubectl(&["get", "events", "--field-selector=reason=FinalBackupFailed"]).await?,
            &["volumes are kept"],
        )
    })
    .await
}
