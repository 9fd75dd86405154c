//! What tenants see of their archives, and what a store that is away costs.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use shoal_e2e::{Flow, Gateway, Tenant, check_mentions, e2e, ensure_eq, items, text, until};
use shoal_testkit::Route;

use crate::{
    monitoring::argo_health,
    plugin::{check_fails, shoal},
};

#[e2e(Full, Namespace)]
async fn a_tenant_finds_the_archive_of_a_deleted_database_and_an_ambiguous_restore_asks(tenant: &Tenant) -> Result<()> {
    tenant.holder("RoleBinding", "edit").await?;
    let who = format!("--as=system:serviceaccount:{}:edit", tenant.namespace);
    let plan = tenant.publish_backed_plan(json!({}), json!({})).await?;
    let db = tenant.start_backed("orders", json!({"deletionPolicy": "Delete"})).await?;
    db.write_and_archive("old").await?;
    let old = tenant.uid("Database", "orders").await?;
    db.delete().await?;
    check_mentions(&shoal(tenant, &format!("archives {who}")).await?, &[&old, "Deleted"])?;

    tenant.start_backed("orders", json!({"deletionPolicy": "Delete"})).await?.write_and_archive("new").await?;
    let (new, status) = (tenant.uid("Database", "orders").await?, db.status().await?);
    ensure_eq!(Vec::from_iter(items(&status["earlierArchives"]).iter().map(|one| text(&one["uid"]))), [old.as_str()]);
    check_mentions(&shoal(tenant, &format!("archives {who}")).await?, &[&old, &new])?;
    check_mentions(&shoal(tenant, &format!("status orders {who}")).await?, &["Earlier archive:", &old])?;

    // The Bucket has not read the store since the first backup.
    let reached = db.recoverable("until").await?;
    let listed: Value = serde_json::from_str(&shoal(tenant, "archives -o json").await?)?;
    let live = items(&listed).iter().find(|archive| archive["uid"] == new).unwrap_or(&Value::Null);
    ensure!(text(&live["windows"][0]["until"]).parse::<DateTime<Utc>>()? >= reached, "{live} ends before {reached}");

    let restore = |into: &str, archive: &str| format!("restore orders {who} --into {into} --plan {plan} {archive}");
    check_fails(tenant, &restore("which", "--archive"), "give the uid of one").await?;
    check_mentions(&tenant.db("which").await_condition("Stalled=True/SourceUnusable").await?, &[&old, &new])?;
    shoal(tenant, &restore("back", &format!("--archive={old}"))).await?;
    tenant.db("back").await_notes(Route::ReadWrite, &["old"]).await
}

#[e2e(Full, Namespace)]
async fn a_store_that_is_away_is_plain_to_see_and_light_writes_then_use_no_segments(tenant: &Tenant) -> Result<()> {
    const SEGMENT: &str = "select pg_walfile_name(pg_current_wal_insert_lsn())";
    let gateway = Gateway::open(&tenant.lab).await?;
    tenant.publish_backed_plan(gateway.spec(), json!({"finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.write_and_archive("before").await?;
    let from = db.recoverable("from").await?;

    gateway.set(Flow::Shut);
    db.write("during").await?;
    db.await_condition("Degraded=True/BackupsFailing").await?;
    check_mentions(&db.await_warning("BackupsFailing").await?, &["does not reach the archive"])?;
    check_mentions(&tenant.kubectl(&["get", "databases"]).await?, &["BackupsFailing"])?;
    ensure_eq!(argo_health(tenant, &tenant.get("Database", "orders").await?).await?, "Degraded");

    // Commits over ten times the archive's delay, each of which would end a segment.
    db.await_answer("orders-1", "show archive_timeout", "0").await?;
    let segment = db.admin("orders-1", &[SEGMENT]).await?;
    db.admin("orders-1", &["select pg_logical_emit_message(true, 'test', 'x'), pg_sleep(1)"; 10]).await?;
    ensure_eq!(db.admin("orders-1", &[SEGMENT]).await?, segment);

    let written = Utc::now();
    db.write("last").await?;
    gateway.set(Flow::Open);
    until("the archive has caught up, with no gap", || async {
        ensure!(db.recoverable("until").await? >= written, "the window is behind");
        Ok(())
    })
    .await?;
    db.await_whole(1).await?;
    ensure_eq!(db.recoverable("from").await?, from);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn under_steady_writes_the_window_ends_within_the_archive_delay(tenant: &Tenant) -> Result<()> {
    const DELAY: i64 = 30;
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false, "archiveDelay": format!("{DELAY}s")})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.await_condition("Archiving=True").await?;
    let (_ledger, began) = (db.light_ledger().await?, Utc::now());
    until("the window has moved on for two delays", || async {
        let until: DateTime<Utc> = text(&db.status().await?["recoverable"]["until"]).parse()?;
        let age = Utc::now() - until.max(began);
        assert!(age.num_seconds() < DELAY, "recoverable.until is {age} old");
        ensure!((until - began).num_seconds() > 2 * DELAY, "it ends at {until}");
        Ok(())
    })
    .await
}
