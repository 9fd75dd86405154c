//! From one major version to the next.

use anyhow::Result;
use serde_json::{Value, json};
use shoal_e2e::{Tenant, check_mentions, check_nothing_lost, e2e, ensure_eq, name_of};
use shoal_lab::PostgresImage;

const MAJOR: &str = "select left(current_setting('server_version'), 2)";

async fn plan(tenant: &Tenant) -> Result<Value> {
    tenant.lab.load_postgres(PostgresImage::V18).await?;
    let old = tenant.publish_release("old", "17.10", PostgresImage::V17).await?;
    Ok(
        json!({"releases": [old, tenant.publish_release("new", "18.6", PostgresImage::V18).await?], "failureTimeout": "10s"}),
    )
}

#[e2e(Full, Namespace)]
async fn from_17_to_18_loses_nothing_and_earlier_backups_still_restore(tenant: &Tenant) -> Result<()> {
    let mut plan = plan(tenant).await?;
    plan["archiveDelay"] = json!("60s");
    tenant.publish_backed_plan(json!({}), plan).await?;
    let spec = json!({"members": 3, "version": 17, "databases": [{"name": "app", "extensions": ["hstore"]}]});
    let db = tenant.start_backed("orders", spec).await?;
    db.stock(5_000).await?;
    db.execute("alter table fish set (autovacuum_enabled = off)").await?;
    let (ledger, checksum, secret) =
        (db.light_ledger().await?, db.checksum().await?, tenant.get("Secret", "orders-app").await?);

    db.edit(json!({"version": 18})).await?;
    db.await_everywhere(3, MAJOR, "18").await?;
    check_nothing_lost(ledger).await?;
    ensure_eq!(
        (db.checksum().await?, db.value("select ('a=>b'::hstore -> 'a')").await?),
        (checksum.clone(), "b".to_owned())
    );
    ensure_eq!(db.value("select count(*)::text from pg_stats where tablename = 'fish'").await?, "2");
    ensure_eq!(tenant.get("Secret", "orders-app").await?["data"], secret["data"]);
    db.await_timeline_of_term().await?;
    check_mentions(&format!("{:#}", db.edit(json!({"version": "17"})).await.unwrap_err()), &["no downgrade"])?;

    db.stock(10).await?;
    db.await_condition("Archiving=True").await?;
    let before = tenant.list("Backup", "").await?.iter().map(name_of).find(|name| name.contains("before-upgrade"));
    let sources =
        [("then", json!({"backupRef": {"name": before}})), ("now", json!({"databaseRef": {"name": "orders"}}))];
    let [then, now] = sources.map(|(name, source)| tenant.start_backed(name, json!({"source": source})));
    let (then, now) = tokio::try_join!(then, now)?;
    ensure_eq!([then.value(MAJOR).await?, then.checksum().await?], ["17", &checksum]);
    ensure_eq!([now.value(MAJOR).await?, now.checksum().await?], ["18", &db.checksum().await?]);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_failed_upgrade_leaves_the_old_version_serving(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(1, plan(tenant).await?).await?;
    // pg_upgrade's check finds the first. The second shows only once the leader has stopped, as 18 lacks that column.
    db.execute("create table jobs (run regproc); create view log_writes as select wal_write_time from pg_stat_wal")
        .await?;
    let ledger = db.light_ledger().await?;
    db.edit(json!({"version": "18"})).await?;
    for (term, cause, cure) in
        [(1, "public.jobs.run", "drop table jobs"), (2, "wal_write_time", "drop view log_writes")]
    {
        shoal_e2e::until("the upgrade has failed", || async {
            let database = tenant.get("Database", "orders").await?;
            check_mentions(&shoal_e2e::check_condition(&database, "Stalled=True")?, &["17.10 serves on", cause])
        })
        .await?;
        ensure_eq!((db.value(MAJOR).await?, db.term().await?), ("17".to_owned(), term));
        db.execute(cure).await?;
        tenant.delete_all("Operation", "").await?;
    }
    db.await_everywhere(1, MAJOR, "18").await?;
    check_nothing_lost(ledger).await
}
