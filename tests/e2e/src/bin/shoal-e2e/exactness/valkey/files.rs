//! A torn or damaged append-only file is repaired or reported, and never loaded as if it were sound.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{Db, Tenant, check_mentions, command, e2e, ensure_eq, info, step, until};
use shoal_lab::Engine;
use shoal_testkit::Route;

use super::session;

/// A member checks its files after a backup, and would repair what a test is about to damage.
const NO_CHECK_DUE: &str = "test ! -e /run/shoal/valkey-verify";
/// The agent's checksums cover all of the incremental file.
const FLUSHED: &str = r#"grep -q "\"length\":$(stat -c %s *.incr.aof)," shoal-checksums"#;

/// Runs a script in the folder of a member's append-only file.
async fn in_folder(db: &Db, member: &str, script: &str, arguments: &[&str]) -> Result<String> {
    db.shell(member, &format!("cd /var/lib/shoal/valkey/appendonlydir && {script}"), arguments).await
}

async fn await_checked(db: &Db, member: &str) -> Result<()> {
    let script = format!("{NO_CHECK_DUE} && {FLUSHED}");
    until(&format!("{member} has checked its files"), || in_folder(db, member, &script, &[])).await.map(drop)
}

async fn base_file(db: &Db, member: &str) -> Result<String> {
    in_folder(db, member, "echo *.base.rdb", &[]).await
}

/// Changes one letter of a note in the files that end in `suffix`, once the note has reached the disk. The file still parses.
async fn damage(db: &Db, member: &str, suffix: &str, note: &str) -> Result<()> {
    let find = r#"grep -l "$2" *"$1""#;
    let arguments = [suffix, note];
    let file = until(&format!("{note} is in a file of {member}"), || in_folder(db, member, find, &arguments)).await?;
    await_checked(db, member).await?;
    let change = r#"at=$(strings -t d "$1" | awk -v note="$2" 'found = index($2, note) { print $1 + found - 1; exit }') &&
        printf X | dd of="$1" bs=1 conv=notrunc seek="$at""#;
    in_folder(db, member, change, &[&file, note]).await.map(drop)
}

async fn await_rewrite(db: &Db, member: &str, old: &str) -> Result<()> {
    until(&format!("{member} rewrites its files"), || async {
        let base = base_file(db, member).await?;
        ensure!(!base.contains(old), "it has {base}");
        Ok(())
    })
    .await
}

/// Kills the server, and waits until the next one has exactly these notes.
async fn check_survives_a_crash(db: &Db, member: &str, notes: &[&str]) -> Result<()> {
    let (binding, address) = (db.binding().await?, db.address(member).await?);
    let run = info(&binding.redis_at(address).await?, "run_id").await?;
    db.signal_engine(member, "KILL").await?;
    let found: Vec<String> = until("the server is back", || async {
        let session = binding.redis_at(address).await?;
        ensure!(info(&session, "run_id").await? != run, "it has not restarted");
        command(&session, "ZRANGE notes 0 -1").await
    })
    .await?;
    ensure_eq!(found, notes);
    Ok(())
}

#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, Redis)]
async fn an_only_member_loses_nothing_silently_to_its_files(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer_backed(engine, json!({})).await?;
    let db = tenant.start("orders", &plan, json!({})).await?;
    db.await_condition("Archiving=True").await?;
    step("torn end", cut_a_torn_end(&db)).await?;
    step("damage before a backup", heal_with_a_backup(&db)).await?;
    step("persisted field", replay_hpersist(&db)).await?;
    step("damage before a stop", heal_with_a_stop(&db)).await?;
    step("damage before a crash", refuse_to_start(&db)).await?;
    step("damage that its owner accepts", accept_damage(&db)).await?;
    step("cache", start_a_cache_empty(tenant, &plan)).await
}

async fn cut_a_torn_end(db: &Db) -> Result<()> {
    db.write("alpha").await?;
    await_checked(db, "orders-1").await?;
    in_folder(db, "orders-1", r#"head -c 512 /dev/zero >> "$(echo *.incr.aof)""#, &[]).await?;
    db.delete_pod("orders-1").await?;
    check_mentions(&db.await_condition("DataIntact=False/LogTruncated").await?, &["512 bytes", "cut-off.aof"])?;
    db.await_notes(Route::ReadWrite, &["alpha"]).await?;
    in_folder(db, "orders-1", "rm ../cut-off.aof", &[]).await?;
    db.await_condition("DataIntact=True").await.map(drop)
}

async fn heal_with_a_backup(db: &Db) -> Result<()> {
    db.write("bravo").await?;
    let base = base_file(db, "orders-1").await?;
    damage(db, "orders-1", ".incr.aof", "bravo").await?;
    db.back_up("sound").await?;
    await_rewrite(db, "orders-1", &base).await?;
    check_survives_a_crash(db, "orders-1", &["alpha", "bravo"]).await
}

/// By itself, Redis does not replay `HPERSIST` once the expiry that it removed has passed.
async fn replay_hpersist(db: &Db) -> Result<()> {
    let before = session(db).await?;
    let script = "redis.call('hsetex', 'cart', 'px', 500, 'fields', 2, 'kept', 1, 'gone', 1)
                  return redis.call('hpersist', 'cart', 'fields', 1, 'kept')";
    redis::cmd("EVAL").arg(script).arg(0).exec_async(&mut before.clone()).await?;
    until("the other field expires", || async {
        ensure_eq!(command::<Vec<String>>(&before, "HKEYS cart").await?, ["kept"]);
        Ok(())
    })
    .await?;
    check_survives_a_crash(db, "orders-1", &["alpha", "bravo"]).await?;
    ensure_eq!(command::<Vec<i64>>(&session(db).await?, "HPEXPIRETIME cart FIELDS 2 kept gone").await?, [-1, -2]);
    Ok(())
}

async fn heal_with_a_stop(db: &Db) -> Result<()> {
    db.write("charlie").await?;
    damage(db, "orders-1", ".incr.aof", "charlie").await?;
    db.delete_pod("orders-1").await?;
    db.await_notes(Route::ReadWrite, &["alpha", "bravo", "charlie"]).await
}

async fn refuse_to_start(db: &Db) -> Result<()> {
    db.write("delta").await?;
    damage(db, "orders-1", ".incr.aof", "delta").await?;
    db.signal_engine("orders-1", "KILL").await?;
    check_mentions(&db.await_condition("DataIntact=False/DataDamaged").await?, &["checksum", "restore a Backup"])?;
    ensure!(db.binding().await?.redis_at(db.address("orders-1").await?).await.is_err(), "it serves damaged data");
    db.await_condition("Ready=False").await?;
    let recover = db.ask("recover", json!({"recover": {}})).await?;
    until("a recover Operation says that no member is absent", || async {
        check_mentions(&recover.await_condition("Ready=False/NeedsConsent").await?, &["No voter is absent"])
    })
    .await?;
    db.tenant.delete("Operation", &recover.name).await?;
    db.operate(json!({"restore": {"backupRef": {"name": "sound"}}})).await?;
    db.await_whole(1).await?;
    db.await_notes(Route::ReadWrite, &["alpha", "bravo"]).await
}

/// Follows the recipe in docs/valkey.md.
async fn accept_damage(db: &Db) -> Result<()> {
    let member = db.leader().await?;
    db.await_condition("DataIntact=True").await?;
    db.await_condition("Archiving=True").await?;
    db.write("echo").await?;
    damage(db, &member, ".incr.aof", "echo").await?;
    db.signal_engine(&member, "KILL").await?;
    db.await_condition("DataIntact=False/DataDamaged").await?;
    in_folder(db, &member, "rm shoal-checksums", &[]).await?;
    db.await_notes(Route::ReadWrite, &["Xcho", "alpha", "bravo"]).await
}

async fn start_a_cache_empty(tenant: &Tenant, plan: &str) -> Result<()> {
    let db = tenant.start("cache", plan, json!({"parameters": {"mode": "cache"}})).await?;
    db.await_condition("Archiving=True").await?;
    let plant = "mkdir /var/lib/shoal/valkey/appendonlydir && cd /var/lib/shoal/valkey/appendonlydir &&
        echo REDIS0011 damaged > base.rdb && echo file base.rdb seq 1 type b > appendonly.aof.manifest";
    until("no backup's check is due", || db.shell("cache-1", NO_CHECK_DUE, &[])).await?;
    db.shell("cache-1", plant, &[]).await?;
    db.signal_engine("cache-1", "KILL").await?;
    check_mentions(&db.await_condition("DataIntact=False/LogTruncated").await?, &["started empty"])?;
    db.write("alpha").await
}

#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, Redis)]
async fn damaged_files_heal_from_memory_or_from_another_member(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer(engine, json!({"failureTimeout": "4s"})).await?;
    let db = tenant.start("orders", &plan, json!({})).await?;
    db.write("alpha").await?;
    db.edit(json!({"members": 3})).await?;
    db.await_whole(3).await?;
    let [leader, replica, _] = db.roles().await?;

    damage(&db, &replica, ".base.rdb", "alpha").await?;
    let base = base_file(&db, &replica).await?;
    tenant.patch("Member", &replica, json!({"spec": {"verify": "now"}})).await?;
    await_rewrite(&db, &replica, &base).await?;
    let copy = db.copy(&replica).await?;
    check_survives_a_crash(&db, &replica, &["alpha"]).await?;
    ensure_eq!(db.copy(&replica).await?, copy);
    db.await_whole(3).await?;

    db.write("bravo").await?;
    ensure_eq!(command::<u32>(&session(&db).await?, "WAIT 2 5000").await?, 2);
    let copy = db.copy(&leader).await?;
    damage(&db, &leader, ".incr.aof", "bravo").await?;
    db.signal_engine(&leader, "KILL").await?;
    db.await_leader_other_than(&leader).await?;
    db.await_whole(3).await?;
    db.await_condition("DataIntact=True").await?;
    for member in db.members().await? {
        ensure!(db.copy(&member).await? != copy, "{member} has kept its damaged copy");
        let session = db.binding().await?.redis_at(db.address(&member).await?).await.context(member)?;
        ensure_eq!(command::<Vec<String>>(&session, "ZRANGE notes 0 -1").await?, ["alpha", "bravo"]);
    }
    Ok(())
}
