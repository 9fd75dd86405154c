//! What a snapshot records, the room that restoring it takes, and the last one that a leader leaves.

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use redis::aio::MultiplexedConnection;
use serde_json::{Value, json};
use shoal_e2e::{Db, Tenant, check_mentions, command, e2e, ensure_eq, info, keys, raw, step, text, until, with_memory};
use shoal_lab::Engine;
use shoal_testkit::Route;

use super::session;
use crate::plugin::shoal;

/// More mebibytes than a small member can load. They are nearly all zeros, so the RDB file says nothing about that.
const BALLAST: u64 = 150;

/// The key of an object of this Backup.
async fn object_of(db: &Db, backup: &Value, name: &str) -> Result<String> {
    let part = format!("{}/{name}", text(&backup["attempt"]["id"]));
    keys(&db.archive().await?, &part).await?.pop().with_context(|| format!("the archive has no {part}"))
}

async fn check_drill(db: &Db, outcome: &str, parts: &[&str]) -> Result<()> {
    let result = db.drill().await?;
    ensure!(result["outcome"] == outcome, "the drill is not {outcome}: {result}");
    check_mentions(&text(&result["message"]), parts)
}

#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, Redis)]
async fn a_drill_compares_counts_and_is_not_misled_by_expiry(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer_backed(engine, json!({"drills": {"schedule": "never"}})).await?;
    let db = tenant.start("orders", &plan, json!({})).await?;
    db.await_condition("Archiving=True").await?;
    let (session, mut seconds) = (session(&db).await?, 4);
    // Until both keys outlive a backup.
    let expiring = loop {
        for words in ["SET lasting 1", "HSET cart item fish", &format!("HEXPIRE cart {seconds} FIELDS 1 item")] {
            command::<()>(&session, words).await?;
        }
        command::<()>(&session, &format!("SET fleeting 1 EX {seconds}")).await?;
        let backup = db.back_up(&format!("expiring-{seconds}")).await?;
        if command::<bool>(&session, "HEXISTS cart item").await? {
            break backup;
        }
        seconds *= 2;
    };
    until("the keys expire", || async {
        ensure_eq!(command::<u64>(&session, "DBSIZE").await?, 1);
        Ok(())
    })
    .await?;
    check_drill(&db, "Sound", &["keys: 3", "matches"]).await?;

    let (later, archive) = (db.back_up("later").await?, db.archive().await?);
    let recorded = raw(&archive, &object_of(&db, &expiring, "contents").await?).await?;
    archive.write(&object_of(&db, &later, "contents").await?, recorded).await?;
    check_drill(&db, "Damaged", &["database 0 is 1 keys (0 with an expiry), not 3 keys (1 with an expiry)"]).await?;

    let library = "#!lua name=fish\nredis.register_function('fish', function() return 1 end)";
    redis::cmd("FUNCTION").arg("LOAD").arg(library).exec_async(&mut session.clone()).await?;
    tokio::select! {
        failure = add_keys(&session, 0) => failure?,
        failure = add_keys(&session, 1) => failure?,
        backup = db.back_up("busy") => backup.map(drop)?,
    }
    check_drill(&db, "Sound", &["matches"]).await
}

/// Adds and removes keys of a numbered database without a pause, so that its counts never stand still.
async fn add_keys(session: &MultiplexedConnection, database: u8) -> Result<()> {
    for key in 0u64.. {
        let mut change = redis::pipe();
        change.cmd("SELECT").arg(database).cmd("SET").arg(key).arg(1).cmd("DEL").arg(key / 2);
        change.exec_async(&mut session.clone()).await?;
    }
    Ok(())
}

#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, Redis)]
async fn a_snapshot_gets_the_memory_that_it_needs_or_changes_nothing(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer_backed(engine, json!({"drills": {"schedule": "never"}})).await?;
    let db = tenant.start("orders", &plan, json!({"resources": with_memory(512)})).await?;
    db.await_condition("Archiving=True").await?;
    let filled = session(&db).await?;
    for key in 0..BALLAST {
        command::<()>(&filled, &format!("SETRANGE ballast:{key} 1000000 x")).await?;
    }
    let backup = db.back_up("full").await?;
    step("clone", check_clone(&db, &plan, "clone")).await?;
    let small = tenant.db("small");
    let source = json!({"backupRef": {"name": "full"}});
    small.apply(json!({"plan": plan, "source": source, "resources": with_memory(128)})).await?;
    check_mentions(&small.await_condition("Stalled=True/OutOfBounds").await?, &["128Mi", "its source needs"])?;
    small.delete().await?;

    // Backups of the first release do not say how much memory their data took.
    let (archive, key) = (db.archive().await?, object_of(&db, &backup, "backup.json").await?);
    let mut manifest: Value = serde_json::from_slice(&raw(&archive, &key).await?)?;
    manifest.as_object_mut().and_then(|fields| fields.remove("memory")).context("the manifest has no memory")?;
    archive.write(&key, serde_json::to_vec(&manifest)?).await?;
    step("clone of an earlier release's backup", check_clone(&db, &plan, "earlier")).await?;
    step("too little memory", refuse_in_too_little_memory(&db, &plan)).await
}

/// A Database that asks for no resources gets every key, and room for more.
async fn check_clone(db: &Db, plan: &str, name: &str) -> Result<()> {
    let spec = json!({"source": {"backupRef": {"name": "full"}}, "deletionPolicy": "Delete"});
    let clone = db.tenant.start(name, plan, spec).await?;
    let session = session(&clone).await?;
    ensure_eq!(command::<u64>(&session, "DBSIZE").await?, BALLAST);
    command::<()>(&session, "SET one more").await?;
    ensure!(info(&session, "maxmemory").await?.parse::<u64>()? > BALLAST << 20, "its memory has shrunk again");
    clone.delete().await
}

async fn refuse_in_too_little_memory(db: &Db, plan: &str) -> Result<()> {
    let needs = ["needs a member with", "this one has 128Mi"];
    command::<()>(&session(db).await?, "FLUSHALL SYNC").await?;
    db.write("present").await?;
    db.edit(json!({"resources": with_memory(128)})).await?;
    until("the Formation has the new size", || async {
        let formation = db.tenant.get("Formation", &db.name).await?;
        ensure_eq!(formation["spec"]["template"]["resources"]["limits"]["memory"], "128Mi");
        Ok(())
    })
    .await?;
    check_drill(db, "Inconclusive", &needs).await?;

    let small = db.tenant.db("small");
    small
        .apply(json!({"plan": plan, "source": {"backupRef": {"name": "full"}}, "resources": with_memory(128)}))
        .await?;
    until("the clone says what it needs", || async {
        check_mentions(&small.await_condition("Stalled=True").await?, &needs)
    })
    .await?;

    let restore = db.ask("undo", json!({"restore": {"backupRef": {"name": "full"}}})).await?;
    check_mentions(&restore.await_end().await?.context("it restored more than it can load")?, &needs)?;
    db.await_notes(Route::ReadWrite, &["present"]).await
}

#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, Redis)]
async fn a_deleted_namespace_leaves_its_last_key_in_the_archive(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer_backed(engine, json!({"failureTimeout": "4s"})).await?;
    let (orders, cache) = tokio::try_join!(
        tenant.start("orders", &plan, json!({"members": 3})),
        tenant.start("cache", &plan, json!({"parameters": {"mode": "cache"}}))
    )?;
    let began = Utc::now();
    for db in [&orders, &cache] {
        db.await_condition("Archiving=True").await?;
        db.write("last").await?;
    }
    // The hourly snapshot goes by this.
    until("the leader reports that its data changes", || async {
        let member = tenant.get("Member", &orders.leader().await?).await?;
        let until: DateTime<Utc> = text(&member["status"]["setup"]["engine"]["changesUntil"]).parse()?;
        ensure!(until > began, "it reports changes until {until}");
        Ok(())
    })
    .await?;

    let uids = (tenant.uid("Database", "orders").await?, tenant.uid("Database", "cache").await?);
    tenant.remake_namespace().await?;
    for (name, uid) in [("orders", uids.0), ("cache", uids.1)] {
        shoal(tenant, &format!("grant {uid}")).await?;
        let db = tenant.start(name, &plan, json!({"source": {"archive": {"name": name, "uid": uid}}})).await?;
        ensure_eq!((name, db.session(Route::ReadWrite).await?.notes().await?), (name, vec!["last".to_owned()]));
    }
    Ok(())
}
