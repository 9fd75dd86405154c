//! Full and frozen disks.

use anyhow::{Context, Result, ensure};
use mongodb::bson::{Document, doc};
use serde_json::json;
use shoal_e2e::{
    Db, Tenant, await_writes, check_condition, check_mentions, check_nothing_lost, e2e, ensure_eq, step, until,
};
use shoal_lab::Engine;
use shoal_testkit::Route;

/// Rows of 1 kB that are stored as they are.
const ROWS: &str = "select repeat('x', 1000) as text from generate_series(1, 20000) a, generate_series(1, 100) b";
const STARTED: &str = "select pg_postmaster_start_time()";
/// Whether the database's files, orphaned or not, hold less than two loads of 46 MiB.
const HOLDS_ONE_LOAD: &str = "pg_database_size('app') < 70 << 20";

async fn starts(db: &Db) -> Result<Vec<String>> {
    let members = db.members().await?;
    futures::future::try_join_all(members.iter().map(|member| db.admin(member, &[STARTED]))).await
}

#[e2e(Full, Namespace)]
async fn postgresql_stays_up_on_a_full_disk_and_its_owner_can_free_it(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(3, json!({"failureTimeout": "10s"})).await?;
    let (ledger, started, term) = (db.light_ledger().await?, starts(&db).await?, db.term().await?);
    db.write("kept").await?;
    db.execute("create table flood (text text) with (autovacuum_enabled = off)").await?;
    let fill = async || {
        let load = db.connect(Route::ReadWrite).await?.batch_execute(&format!("insert into flood {ROWS}")).await;
        ensure!(load.is_err(), "two gigabytes fitted");
        // What a checkpoint frees of the WAL lets a little more in.
        until("the disk stays full", || async {
            let more = format!("insert into flood {ROWS}");
            let refusal = db.connect(Route::ReadWrite).await?.batch_execute(&more).await.err();
            check_mentions(&format!("{refusal:?}"), &["read-only"])?;
            check_condition(&tenant.get("Database", "orders").await?, "Ready=False/DiskFull")
        })
        .await
    };

    let message = step("fill", fill()).await?;
    check_mentions(&message, &["disk full", "raise storage.size", "BEGIN READ WRITE"])?;
    ensure!(!message.contains("recover"), "{message}");
    db.await_notes(Route::ReadWrite, &["kept"]).await?;
    db.await_notes(Route::ReadOnly, &["kept"]).await?;
    let overriding = format!("begin read write; insert into flood {ROWS}; commit");
    ensure!(db.connect(Route::ReadWrite).await?.batch_execute(&overriding).await.is_err(), "it went on");
    db.execute("begin read write; truncate flood; commit").await?;
    db.await_whole(3).await?;

    step("fill again", fill()).await?;
    db.edit(json!({"storage": {"size": "1Gi"}})).await?;
    db.await_whole(3).await?;
    ensure_eq!((starts(&db).await?, db.term().await?), (started, term));
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_leader_admits_clients_after_a_load_has_overshot_and_not_if_it_goes_on_filling(
    tenant: &Tenant,
) -> Result<()> {
    let db = tenant.provision_with(1, json!({"failureTimeout": "10s"})).await?;
    let leader = db.leader().await?;
    db.write("kept").await?;
    // With a second link, releasing the reserve frees nothing, as if a load had taken it at once.
    let link = "cd /var/lib/shoal && ln shoal-reserve ballast";
    until("the leader has its reserve", || db.shell(&leader, link, &[])).await?;
    db.fill_volume_up_to(&leader, 28).await?;
    db.await_condition("Ready=False/DiskFull").await?;
    db.await_notes(Route::ReadWrite, &["kept"]).await?;

    db.fill_volume_up_to(&leader, 6).await?;
    until("the leader refuses clients", || async {
        let refusal = db.binding().await?.connect(Route::ReadWrite).await.err();
        check_mentions(&format!("{refusal:?}"), &["pg_hba.conf"])
    })
    .await?;
    db.shell(&leader, "rm /var/lib/shoal/ballast*", &[]).await?;
    db.await_whole(1).await?;
    db.write("again").await
}

#[e2e(Full, Namespace)]
async fn a_leader_turns_read_only_before_its_replicas_fill_up(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(3, json!({"failureTimeout": "10s"})).await?;
    let (ledger, [_, first, second]) = (db.light_ledger().await?, db.roles().await?);
    db.fill_volume_up_to(&first, 8).await?;
    check_mentions(&db.await_condition("Degraded=True/DiskFull").await?, &[&first])?;
    await_writes(&ledger).await?;

    db.fill_volume_up_to(&second, 8).await?;
    db.await_condition("Ready=False/DiskFull").await?;
    ensure_eq!(db.value("show default_transaction_read_only").await?, "on");
    for replica in [&first, &second] {
        db.shell(replica, "rm /var/lib/shoal/ballast*", &[]).await?;
    }
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn the_files_of_a_killed_load_are_freed_and_those_of_a_running_one_are_not(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(3, json!({"failureTimeout": "10s"})).await?;
    let (leader, killed) = (db.leader().await?, db.connect(Route::ReadWrite).await?);
    let load = |name: &str| format!("begin; create table {name} as {ROWS} limit 40000");
    killed.batch_execute(&load("killed")).await?;
    db.write("the replicas have the load").await?;
    db.signal_engine(&leader, "KILL").await?;
    let leader = db.await_leader_other_than(&leader).await?;

    let running = until("a second load runs", || async {
        let session = db.connect(Route::ReadWrite).await?;
        session.batch_execute(&load("running")).await?;
        Ok(session)
    })
    .await?;
    let is_waiting = format!(
        "select count(*) > 0 or {HOLDS_ONE_LOAD} from pg_stat_activity
         where application_name = 'shoal-agent' and query like '%pg_snapshot_xmin%'"
    );
    db.await_answer(&leader, &is_waiting, "t").await?;
    running.batch_execute("commit").await?;
    db.await_whole(3).await?;
    for member in db.members().await? {
        db.await_answer(&member, &format!("select {HOLDS_ONE_LOAD}, count(*) from running"), "t|40000").await?;
    }
    Ok(())
}

#[e2e(Full, Namespace)]
async fn mongodb_refuses_inserts_on_a_full_disk_and_still_drops(tenant: &Tenant) -> Result<()> {
    let db = tenant.start("orders", &tenant.offer(Engine::MongoDB, json!({})).await?, json!({})).await?;
    db.write("kept").await?;
    let junk = db.binding().await?.mongo().await?.collection::<Document>("junk");
    junk.insert_one(doc! {}).await?;
    db.fill_volume_up_to("orders-1", 8).await?;
    db.await_condition("Ready=False/DiskFull").await?;
    until("inserts are refused", || async {
        let refusal = junk.insert_one(doc! {}).await.err().context("it takes them")?;
        check_mentions(&refusal.to_string(), &["not authorized"])
    })
    .await?;
    db.await_notes(Route::ReadWrite, &["kept"]).await?;
    junk.delete_many(doc! {}).await?;
    junk.drop().await?;

    db.edit(json!({"storage": {"size": "2Gi"}})).await?;
    db.await_whole(1).await?;
    db.write("later").await
}

async fn check_failover_from_a_frozen_disk(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer(engine, json!({"failureTimeout": "5s"})).await?;
    let db = tenant.start("orders", &plan, json!({"members": 3})).await?;
    let (ledger, leader) = (db.light_ledger().await?, db.leader().await?);
    let frozen = tenant.lab.freeze_volume(&tenant.namespace, &leader).await?;
    db.await_leader_other_than(&leader).await?;
    // The first ledger's connections may be to processes that cannot end before the thaw.
    check_nothing_lost(db.light_ledger().await?).await?;
    check_mentions(&db.await_condition("Degraded=True/DiskFrozen").await?, &[&leader])?;
    drop(frozen);
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn postgresql_fails_over_from_a_frozen_disk(tenant: &Tenant) -> Result<()> {
    check_failover_from_a_frozen_disk(tenant, Engine::PostgreSQL).await
}

#[e2e(Full, Namespace)]
async fn valkey_fails_over_from_a_frozen_disk(tenant: &Tenant) -> Result<()> {
    check_failover_from_a_frozen_disk(tenant, Engine::Valkey).await
}

#[e2e(Full, Namespace)]
async fn mongodb_fails_over_from_a_frozen_disk(tenant: &Tenant) -> Result<()> {
    check_failover_from_a_frozen_disk(tenant, Engine::MongoDB).await
}

#[e2e(Full, Namespace)]
async fn a_sole_member_on_a_frozen_disk_says_so_and_keeps_running(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(1, json!({"failureTimeout": "30s"})).await?;
    let (ledger, started) = (db.light_ledger().await?, starts(&db).await?);
    let frozen = tenant.lab.freeze_volume(&tenant.namespace, "orders-1").await?;
    db.await_condition("Ready=False/DiskFrozen").await?;
    drop(frozen);
    db.await_whole(1).await?;
    ensure_eq!(starts(&db).await?, started);
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_disk_that_is_only_busy_causes_no_election(tenant: &Tenant) -> Result<()> {
    let plan = json!({"disk": {"iops": 100, "bandwidth": "4Mi"}, "failureTimeout": "10s"});
    let db = tenant.provision_with(2, plan).await?;
    let (leader, term) = (db.leader().await?, db.term().await?);
    // A hundred megabytes at once, so that every other write queues behind them for 25 seconds.
    let flood = "for part in $(seq 25); do
                     dd if=/dev/zero of=/var/lib/shoal/flood$part bs=4M count=1 oflag=direct &
                 done; wait";
    db.shell(&leader, flood, &[]).await?;
    db.write("after").await?;
    ensure_eq!(db.term().await?, term);
    Ok(())
}
