//! Every way to get data back.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{Flow, Gateway, Tenant, check_mentions, e2e, ensure_eq, items, text, until};
use shoal_testkit::Route;

#[e2e(Core, Namespace)]
async fn a_dropped_table_comes_back_across_a_failover_in_a_clone_and_in_place(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"archiveDelay": "10s"})).await?;
    let db = tenant.start_backed("orders", json!({"members": 3})).await?;
    db.stock(20_000).await?;
    db.await_condition("Archiving=True").await?;
    let (leader, backups) = (db.leader().await?, tenant.list("Backup", "").await?);
    let taken_from = text(&backups.first().context("there is no first backup")?["status"]["attempt"]["member"]);
    ensure!(db.members().await?.contains(&taken_from) && taken_from != leader, "it was taken from {taken_from}");

    db.stock(5_000).await?;
    db.signal_engine(&leader, "KILL").await?;
    db.await_leader_other_than(&leader).await?;
    db.stock(5_000).await?;
    let (checksum, before) = (db.checksum().await?, db.now().await?);
    db.execute("drop table fish").await?;

    let source =
        |time: &str| json!({"source": {"databaseRef": {"name": "orders"}, "time": time}, "deletionPolicy": "Delete"});
    let clone = tenant.start_backed("at-noon", source(&before)).await?;
    ensure_eq!(clone.checksum().await?, checksum);
    clone.await_timeline_of_term().await?;
    clone.execute("delete from fish").await?;
    clone.write_and_archive("of-the-clone").await?;

    db.await_whole(3).await?;
    let (secret, service) = (tenant.get("Secret", "orders-app").await?, tenant.get("Service", "orders-rw").await?);
    let early = db.ask("early", json!({"restore": {"time": "2001-01-01T00:00:00Z"}})).await?;
    check_mentions(&early.await_condition("Stalled=True/OutsideWindow").await?, &["2001", "where the archive begins"])?;
    let restore = db.ask("undo", json!({"restore": {"time": before}})).await?;
    until("a member is being restored", || async {
        ensure!(db.members().await?.len() == 4);
        Ok(())
    })
    .await?;
    db.write("during-the-restore").await?;
    let during = db.now().await?;
    db.execute("create table later ()").await?;
    restore.await_success().await?;
    ensure_eq!(db.checksum().await?, checksum);
    ensure_eq!(db.value("select (to_regclass('notes') is null)::text").await?, "true");
    ensure_eq!(tenant.get("Secret", "orders-app").await?["data"], secret["data"]);
    ensure_eq!(tenant.get("Service", "orders-rw").await?["spec"]["clusterIP"], service["spec"]["clusterIP"]);
    db.await_whole(3).await?;
    db.await_timeline_of_term().await?;
    db.write_and_archive("after-the-restore").await?;
    ensure_eq!(items(&db.status().await?["alsoRecoverable"]).len(), 1);

    let undone = tenant.start_backed("undone", source(&during)).await?;
    undone.await_notes(Route::ReadWrite, &["during-the-restore"]).await?;
    ensure_eq!(
        undone.value("select (to_regclass('fish') is null and to_regclass('later') is null)::text").await?,
        "true"
    );
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_backup_and_a_clone_of_now_restore_through_cut_downloads(tenant: &Tenant) -> Result<()> {
    let gateway = Gateway::open(&tenant.lab).await?;
    tenant.publish_backed_plan(gateway.spec(), json!({"archiveDelay": "1h", "finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.stock(50_000).await?;
    let checksum = db.checksum().await?;
    ensure_eq!(db.back_up("before-release").await?["progress"], "100%");
    db.stock(1_000).await?;

    gateway.set(Flow::CutDownloads(1 << 20));
    let restored =
        tenant.start_backed("restored", json!({"source": {"backupRef": {"name": "before-release"}}})).await?;
    ensure_eq!(restored.checksum().await?, checksum);
    ensure!(gateway.broken() > 0, "no download was cut");
    gateway.set(Flow::Open);

    // On a Plan that keeps no archive, and long before the log would be archived unasked.
    let (clone, plan) = (tenant.db("clone"), tenant.publish_plan("plain", json!({})).await?);
    clone.apply(json!({"plan": plan, "members": 2, "source": {"databaseRef": {"name": "orders"}}})).await?;
    clone.await_whole(2).await?;
    ensure_eq!(clone.checksum().await?, db.checksum().await?);
    check_mentions(&clone.await_condition("Archiving=False/NoObjectStore").await?, &["no backups", &plan])?;
    until("the clone has given up its way to the source", || async {
        ensure!(tenant.find("Secret", "clone-archive").await?.is_none());
        Ok(())
    })
    .await?;

    db.operate(json!({"restore": {"backupRef": {"name": "before-release"}}})).await?;
    ensure_eq!(db.checksum().await?, checksum);
    db.await_whole(1).await
}

#[e2e(Full, Namespace)]
async fn recover_restores_the_archive_when_every_volume_is_lost(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({})).await?;
    let db = tenant.start_backed("orders", json!({"members": 2})).await?;
    db.write_and_archive("archived").await?;
    let members = db.members().await?;
    for member in &members {
        db.signal_agent(member, "STOP").await?;
    }
    for member in &members {
        db.wipe(member).await?;
        db.signal_agent(member, "KILL").await?;
    }
    check_mentions(&db.await_condition("Stalled=True/VolumesEmpty").await?, &["recover Operation"])?;

    let recover = db.ask("recover", json!({"recover": {}})).await?;
    check_mentions(
        &recover.await_condition("Ready=False/NeedsConsent").await?,
        &["restores the archive", "every commit before"],
    )?;
    recover.edit(json!({"recover": {"acceptDataLoss": true}})).await?;
    recover.await_success().await?;
    db.await_whole(2).await?;
    db.write_and_archive("recovered").await?;
    db.await_notes(Route::ReadOnly, &["archived", "recovered"]).await
}
