//! A bad page is found, reported and rebuilt from a sound member.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_archive::Archive;
use shoal_e2e::{Db, Tenant, check_mentions, check_nothing_lost, e2e, ensure_eq, keys, text, until};

use crate::{monitoring::argo_health, plugin::shoal, stores::access};

const PAGE: [&str; 3] = ["block 2 of file", "fails its checksum", "table public.fish of database app"];
/// Overwrites block `$2` of the file `$1` with zeros.
pub(super) const ZERO_PAGE: &str = "dd if=/dev/zero of=/var/lib/shoal/pgdata/$1 bs=8192 seek=$2 count=1 conv=notrunc";

async fn await_replaced(db: &Db, damaged: &str) -> Result<()> {
    until(&format!("{damaged} is replaced"), || async {
        ensure!(!db.members().await?.iter().any(|member| member == damaged), "{}", db.status().await?["conditions"]);
        Ok(())
    })
    .await
}

/// Waits until a damaged member is gone, and checks that every member then has the rows on its volume.
async fn await_healed(db: &Db, damaged: &str, members: usize, checksum: &str) -> Result<()> {
    await_replaced(db, damaged).await?;
    db.await_everywhere(members, shoal_e2e::CHECKSUM, checksum).await?;
    db.await_condition("DataIntact=True").await.map(drop)
}

#[e2e(Full, Namespace)]
async fn the_next_backup_finds_a_bad_page_on_any_member_and_shoal_rebuilds_that_member(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false, "failureTimeout": "10s"})).await?;
    let db = tenant.start_backed("orders", json!({"members": 3})).await?;
    db.stock(5_000).await?;
    let (checksum, ledger) = (db.checksum().await?, db.light_ledger().await?);
    let copied = text(&db.back_up("sound").await?["attempt"]["member"]);

    db.damage_fish(&copied).await?;
    let attempt = db.back_up("around-the-damage").await?["attempt"].take();
    ensure!(attempt["member"] != copied, "{attempt}");
    check_mentions(&text(&attempt["after"]), &PAGE)?;
    check_mentions(&db.await_warning("DataDamaged").await?, &[&copied, PAGE[0], "replaces that member"])?;
    await_healed(&db, &copied, 3, &checksum).await?;
    let clone = tenant.start_backed("clone", json!({"source": {"backupRef": {"name": "around-the-damage"}}})).await?;
    ensure_eq!(clone.checksum().await?, checksum);
    clone.delete().await?;

    // No backup is taken from the leader, and no client reads that page from its volume.
    let leader = db.leader().await?;
    db.damage_fish(&leader).await?;
    db.back_up("from-a-replica").await?;
    await_healed(&db, &leader, 3, &checksum).await?;
    check_nothing_lost(ledger).await
}

/// Until a replica's next restartpoint, the file of each new table is all zeros.
#[e2e(Full, Namespace)]
async fn a_backup_opens_no_session_for_each_table_whose_pages_are_not_written_yet(tenant: &Tenant) -> Result<()> {
    const TABLES: u32 = 300;
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false, "failureTimeout": "10s"})).await?;
    let db = tenant.start_backed("orders", json!({"members": 2, "storage": {"size": "4Gi"}})).await?;
    let [_, replica] = db.roles().await?;
    db.await_condition("Archiving=True").await?;
    db.execute(&String::from_iter((0..TABLES).map(|n| format!("create table t{n} as select 1 as n;")))).await?;
    db.await_answer(&replica, &format!("select count(*) from t{}", TABLES - 1), "1").await?;

    let sessions = async || -> Result<u32> {
        Ok(db.admin(&replica, &["select sessions from pg_stat_database where datname = 'app'"]).await?.parse()?)
    };
    let before = sessions().await?;
    ensure_eq!(text(&db.back_up("fresh").await?["attempt"]["member"]), replica);
    let opened = sessions().await? - before;
    ensure!(opened < TABLES / 10, "the Backup opened {opened} sessions");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_zeroed_page_is_damage_only_if_it_had_rows(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false, "failureTimeout": "10s"})).await?;
    // On a small volume, every few WAL segments would bring a checkpoint.
    let db = tenant.start_backed("orders", json!({"members": 2, "storage": {"size": "4Gi"}})).await?;
    let [leader, replica] = db.roles().await?;
    let settle = async |table: &str| {
        let position = db.admin(&db.leader().await?, &["checkpoint", "select pg_current_wal_lsn()"]).await?;
        let replayed = format!("select not pg_is_in_recovery() or pg_last_wal_replay_lsn() >= '{position}'");
        let mut file = String::new();
        for member in db.members().await? {
            db.await_answer(&member, &replayed, "t").await?;
            file = db.admin(&member, &["checkpoint", &format!("select pg_relation_filepath('{table}')")]).await?;
        }
        anyhow::Ok(file)
    };
    db.await_condition("Archiving=True").await?;
    // Only its visibility map knows of the one table's rows, and only its deduplicated index of the other's.
    let fill = |name| {
        format!(
            "create table {name} with (autovacuum_enabled = off) as select n / 50 as n from generate_series(1, 500) n"
        )
    };
    db.execute(&["mapped", "indexed", "queue"].map(fill).join(";")).await?;
    db.execute("create index on indexed (n); create index on queue (n); select count(*) from indexed").await?;
    db.admin(&leader, &["vacuum mapped"]).await?;

    // A page that was never used is zeros. So is one that is used again after a truncation, until the next checkpoint.
    db.shell(&leader, ZERO_PAGE, &[&settle("indexed").await?, "3"]).await?;
    let refill = ["delete from queue", "vacuum queue", "select pg_relation_size('queue')"];
    ensure_eq!(db.admin(&leader, &refill).await?, "0");
    db.execute("insert into queue values (1)").await?;
    db.await_answer(&replica, "select count(*) from queue", "1").await?;
    ensure_eq!(db.back_up("sound").await?["attempt"]["after"], json!(null));
    db.await_condition("DataIntact=True").await?;
    ensure_eq!(db.roles().await?, [leader, replica.clone()]);

    let counts = "select (select count(*) from mapped) + (select count(*) from indexed)";
    db.shell(&replica, ZERO_PAGE, &[&settle("mapped").await?, "2"]).await?;
    let attempt = db.back_up("around-the-zeros").await?["attempt"].take();
    check_mentions(&text(&attempt["after"]), &["block 2", "all zeros", "table public.mapped"])?;
    await_replaced(&db, &replica).await?;
    db.await_everywhere(2, counts, "1000").await?;

    let leader = db.leader().await?;
    db.shell(&leader, ZERO_PAGE, &[&settle("indexed").await?, "1"]).await?;
    db.back_up("from-the-replica").await?;
    await_replaced(&db, &leader).await?;
    db.await_everywhere(2, counts, "1000").await
}

#[e2e(Full, Namespace)]
async fn cloning_a_damaged_leader_erases_no_sound_replica_and_ends_in_a_handover(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(2, json!({"failureTimeout": "10s"})).await?;
    db.stock(5_000).await?;
    let ([leader, replica], checksum) = (db.roles().await?, db.checksum().await?);
    db.damage_fish(&leader).await?;
    db.operate(json!({"resync": {"member": replica}})).await?;
    await_healed(&db, &leader, 2, &checksum).await?;

    let leader = db.leader().await?;
    db.damage_fish(&leader).await?;
    db.edit(json!({"members": 3})).await?;
    await_healed(&db, &leader, 3, &checksum).await
}

#[e2e(Full, Namespace)]
async fn with_no_sound_member_a_backup_fails_naming_the_page_and_a_restore_mends_it(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.await_condition("Archiving=True").await?;
    db.stock(5_000).await?;
    let checksum = db.checksum().await?;
    db.damage_fish("orders-1").await?;
    db.ask_backup("rotten").await?;
    check_mentions(&tenant.await_condition("Backup", "rotten", "Stalled=True").await?, &PAGE)?;
    check_mentions(&db.await_condition("Degraded=True/DataDamaged").await?, &[PAGE[2], "shoal restore orders --time"])?;
    check_mentions(&tenant.kubectl(&["get", "databases"]).await?, &["DataDamaged"])?;
    check_mentions(&shoal(tenant, "status orders").await?, &["AtRisk", PAGE[2]])?;

    db.operate(json!({"restore": {"time": db.now().await?}})).await?;
    await_healed(&db, "orders-1", 1, &checksum).await?;
    db.back_up("mended").await.map(drop)
}

#[e2e(Full, Namespace)]
async fn a_drill_finds_a_wrong_index_and_a_copy_that_differs_from_the_source(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false, "drills": {"schedule": "0 0 29 2 *"}})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    check_mentions(&db.await_condition("RestoreProven=True").await?, &["matches what the backup recorded"])?;
    tenant.patch("Plan", &tenant.own("backed"), json!({"spec": {"drills": {"schedule": "never"}}})).await?;
    db.stock(5_000).await?;
    db.execute("create index by_part on fish ((id % 7))").await?;
    db.admin("orders-1", &["vacuum (freeze, analyze) fish"]).await?;
    db.back_up("indexed").await?;

    // The record says what the source had, so more pages in it stand for a backup that has lost some.
    let (access, store) = (access(&db).await?, db.archive().await?);
    let key = keys(&store, "contents.json").await?.pop().unwrap_or_default();
    let credentials = access.credentials.clone();
    let archive = Archive::open(&access, move || Ok(credentials.clone()), tokio::runtime::Handle::current())?;
    let (sound, tampered) = (shoal_e2e::raw(&store, &key).await?, key.clone());
    tokio::task::spawn_blocking(move || {
        let mut record = serde_json::Value::Null;
        archive.unseal(&tampered, |from| Ok(serde_json::from_reader(from).map(|read| record = read)?))?;
        let pages = &mut record["the data of table public.fish of database app"];
        ensure!(pages.is_string(), "the backup has not recorded the table's size");
        *pages = json!("999 pages");
        archive.seal(&tampered, |out| Ok(serde_json::to_writer(out, &record)?))
    })
    .await??;
    let drill = db.drill().await?;
    ensure_eq!(drill["outcome"], "Damaged");
    check_mentions(&db.await_warning("DrillFailed").await?, &["table public.fish", "not 999 pages"])?;
    db.await_condition("Degraded=True/DrillFailed").await?;
    check_mentions(&tenant.kubectl(&["get", "databases"]).await?, &["DrillFailed", "Damaged"])?;
    ensure_eq!(argo_health(tenant, &tenant.get("Database", "orders").await?).await?, "Degraded");
    store.write(&key, sound).await?;

    let maintain = |is_on| format!("update pg_index set indisready = {is_on} where indexrelid = 'by_part'::regclass");
    db.admin("orders-1", &[&maintain(false)]).await?;
    db.stock(10).await?;
    db.admin("orders-1", &[&maintain(true)]).await?;
    db.write_and_archive("changed").await?;
    let drill = db.drill().await?;
    ensure_eq!(drill["outcome"], "Damaged");
    check_mentions(&text(&drill["message"]), &["amcheck", "by_part", "lacks matching index tuple"])
}
