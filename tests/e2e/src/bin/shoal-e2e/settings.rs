//! Settings that need a restart, maintenance windows, and hibernation.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, await_writes, check_mentions, check_nothing_lost, closed_window, e2e, ensure_eq, text};
use shoal_testkit::Route;

const CONNECTIONS: &str = "show max_connections";

#[e2e(Full, Namespace)]
async fn a_setting_rises_with_one_switchover_and_falls_with_none(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(3, json!({"failureTimeout": "10s"})).await?;
    let (ledger, pods, term) = (db.light_ledger().await?, db.uids("Pod").await?, db.term().await?);
    for connections in [200, 60] {
        db.edit(json!({"parameters": {"max_connections": connections}})).await?;
        db.await_everywhere(3, CONNECTIONS, &connections.to_string()).await?;
        ensure_eq!(db.term().await?, term + 1);
    }
    ensure_eq!(db.uids("Pod").await?, pods);
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_setting_that_stops_a_member_halts_there_and_can_be_taken_back(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let ([leader, first, second], ledger, session) =
        (db.roles().await?, db.light_ledger().await?, db.connect(Route::ReadWrite).await?);
    let started = ["select pg_postmaster_start_time()"];
    let before = db.admin(&second, &started).await?;
    db.edit(json!({"parameters": {"max_locks_per_transaction": 2_000_000_000}})).await?;
    check_mentions(&db.await_condition("Stalled=True/UpdateHalted").await?, &[&first, "shared memory"])?;
    await_writes(&ledger).await?;
    ensure_eq!(db.admin(&second, &started).await?, before);
    session.batch_execute("select").await?;

    // Nor does it keep down a member that starts for another reason.
    db.crash_pod(&leader).await?;
    db.await_answer(&leader, "show max_locks_per_transaction", "64").await?;
    db.edit(json!({"parameters": null})).await?;
    db.await_whole(3).await?;
    db.await_condition("RestartPending=False").await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_restart_waits_for_the_window_and_a_replica_that_is_outgrown_does_not(tenant: &Tenant) -> Result<()> {
    let (window, opens) = closed_window();
    let db = tenant.provision_as(json!({"members": 2, "maintenanceWindow": window}), json!({})).await?;
    let ([leader, replica], ledger) = (db.roles().await?, db.light_ledger().await?);
    db.edit(json!({"parameters": {"max_connections": "150", "work_mem": "3MB"}})).await?;
    check_mentions(&db.await_condition("RestartPending=True/AwaitingWindow").await?, &["max_connections", &opens])?;
    db.await_answer(&replica, "show work_mem", "3MB").await?;
    db.await_everywhere(2, CONNECTIONS, "125").await?;
    let status = db.status().await?;
    ensure_eq!(status["pendingRestart"], json!(["max_connections"]));
    check_mentions(&text(&status["nextMaintenanceAt"]), &[&opens])?;
    ensure!(tenant.list("Operation", "").await?.is_empty(), "an Operation did not wait");

    // The new leader has more than the old one, which starts again by itself.
    db.operate(json!({"restart": {"member": replica}})).await?;
    db.operate(json!({"switchover": {}})).await?;
    db.await_answer(&leader, CONNECTIONS, "150").await?;

    db.edit(json!({"parameters": {"wal_buffers": "1MB"}})).await?;
    db.await_condition("RestartPending=True/AwaitingWindow").await?;
    db.edit(json!({"maintenanceWindow": {"start": "* * * * *"}})).await?;
    db.await_everywhere(2, "show wal_buffers", "1MB").await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_database_sleeps_with_its_log_archived_and_wakes_whole(tenant: &Tenant) -> Result<()> {
    let plan = json!({"objectStore": "backups", "archiveDelay": "1h", "finalBackup": false});
    let db = tenant.provision_as(json!({"members": 3}), plan).await?;
    db.await_condition("Archiving=True").await?;
    let (ledger, claims, leader) =
        (db.light_ledger().await?, db.uids("PersistentVolumeClaim").await?, db.leader().await?);
    db.write("last").await?;
    db.edit(json!({"hibernate": true})).await?;
    db.await_condition("Ready=True/Hibernated").await?;
    ensure_eq!((db.list("Pod").await?.len(), db.uids("PersistentVolumeClaim").await?), (0, claims));
    ensure_eq!(db.leader().await?, leader);

    let clone = tenant.db("clone");
    clone
        .apply(json!({"plan": tenant.own("orders"), "members": 1, "source": {"databaseRef": {"name": "orders"}}}))
        .await?;
    clone.await_notes(Route::ReadWrite, &["last"]).await?;
    ensure!(db.list("Pod").await?.is_empty(), "the clone woke it");
    db.edit(json!({"hibernate": false})).await?;
    db.await_whole(3).await?;
    let log = tenant.kubectl(&["logs", &leader, "--container=engine"]).await?;
    ensure!(log.contains("database system was shut down at"), "it had not stopped cleanly: {log}");
    check_nothing_lost(ledger).await
}
