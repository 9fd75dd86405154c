//! What is Valkey's own: its memory, its logins, and a leader that acknowledges before it replicates.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::aio::MultiplexedConnection;
use serde_json::json;
use shoal_e2e::{
    Db, Outage, Tenant, check_mentions, check_nothing_lost, command, e2e, ensure_eq, info, small, step, until,
    with_memory,
};
use shoal_lab::Engine::{Redis, Valkey};
use shoal_testkit::Route;

const MEBIBYTE: u64 = 1 << 20;

async fn leader_session(db: &Db) -> Result<MultiplexedConnection> {
    db.binding().await?.redis(Route::ReadWrite).await
}

async fn member_session(db: &Db, member: &str) -> Result<MultiplexedConnection> {
    db.binding().await?.redis_at(db.address(member).await?).await
}

/// Adds so many keys of 1 MiB each.
async fn fill(session: &MultiplexedConnection, keys: u64) -> Result<()> {
    for key in 0..keys {
        command::<u64>(session, &format!("SETRANGE ballast:{key} {} x", MEBIBYTE - 1)).await?;
    }
    Ok(())
}

#[e2e(Full, Namespace)]
async fn memory_is_bounded_and_tenants_cannot_reconfigure(tenant: &Tenant) -> Result<()> {
    let plan = tenant.offer_backed(Valkey, json!({"allowAdminUsers": true})).await?;
    let db = step("provision", tenant.start("orders", &plan, json!({}))).await?;
    step("logins", no_login_can_reconfigure(&db)).await?;
    let of_redis = tenant.offer(Redis, json!({"allowAdminUsers": true})).await?;
    let redis = step("provision Redis", tenant.start("redis", &of_redis, json!({}))).await?;
    step("logins of Redis", no_login_can_reconfigure(&redis)).await?;
    step("refusals", refuse(&db, &plan)).await?;
    step("persistent", a_full_store_refuses_writes_and_keeps_its_keys(&db)).await?;
    step("cache", a_cache_evicts(tenant, &plan)).await
}

async fn no_login_can_reconfigure(db: &Db) -> Result<()> {
    db.write("first").await?;
    let mut logins = vec![db.binding().await?];
    for access in ["ReadOnly", "ReadWrite", "Owner", "Admin"] {
        logins.push(db.add_user(&format!("{}-{}", db.name, access.to_lowercase()), json!({"access": access})).await?);
    }
    for login in logins {
        let (session, who) = (login.redis(Route::ReadWrite).await?, &login.username);
        ensure_eq!(command::<u64>(&session, "ZCARD notes").await?, 1);
        ensure_eq!((who, command::<()>(&session, "SET key value").await.is_ok()), (who, !who.ends_with("readonly")));
        for words in [
            "CONFIG SET maxmemory 0",
            "CONFIG GET masterauth",
            "REPLICAOF NO ONE",
            "SLAVEOF NO ONE",
            "FAILOVER ABORT",
            "PSYNC ? -1",
            "CLIENT PAUSE 1",
            "ACL SETUSER friend",
            "SHUTDOWN ABORT",
            &format!("ACL SETUSER {who} resetpass >other"),
            &format!("ACL DELUSER {who}"),
            "ACL LOAD",
            "CONFIG SET requirepass other",
            "CLIENT KILL USER shoal-agent",
            "CLIENT NO-EVICT on",
        ] {
            let refusal = command::<redis::Value>(&session, words).await.err();
            let refusal = refusal.with_context(|| format!("{who} may send `{words}`"))?;
            check_mentions(&format!("{refusal:#}"), &["no permissions"])?;
        }
        let script = format!("redis.call('ACL','SETUSER','{who}','off')");
        ensure!(command::<()>(&session, &format!("EVAL {script} 0")).await.is_err(), "{who} may do that in a script");
        ensure_eq!(command::<u64>(&login.redis(Route::ReadWrite).await?, "ZCARD notes").await?, 1);
    }
    Ok(())
}

async fn refuse(db: &Db, plan: &str) -> Result<()> {
    db.await_condition("Archiving=True").await?;
    let time = chrono::Utc::now().to_rfc3339();
    let restore = db.ask("undo", json!({"restore": {"time": time}})).await?;
    check_mentions(&restore.await_condition("Stalled=True/Unsupported").await?, &["restore.time", "backupRef"])?;
    for (name, mut spec, field) in [
        ("pooled", json!({"pooler": {"instances": 1}}), "pooler"),
        ("then", json!({"source": {"databaseRef": {"name": db.name}, "time": time}}), "source.time"),
    ] {
        let refused = db.tenant.db(name);
        spec["plan"] = plan.into();
        refused.apply(spec).await?;
        refused.await_unsupported(&[field, "Valkey"]).await?;
        ensure!(refused.list("Pod").await?.is_empty(), "{name} has started");
    }
    Ok(())
}

async fn a_full_store_refuses_writes_and_keeps_its_keys(db: &Db) -> Result<()> {
    let (session, (limit, _)) = (leader_session(db).await?, small(Valkey));
    let most = info(&session, "maxmemory").await?.parse::<u64>()? / MEBIBYTE;
    ensure!((limit / 4..=limit * 3 / 4).contains(&most), "maxmemory is {most} MiB under a limit of {limit} MiB");
    let refusal = fill(&session, limit).await.err().context("it took more than its memory")?;
    check_mentions(&format!("{refusal:#}"), &["maxmemory"])?;
    let (keys, run) = (command::<u64>(&session, "DBSIZE").await?, info(&session, "run_id").await?);

    db.signal_engine(&db.leader().await?, "KILL").await?;
    until("it is back with every key", || async {
        let session = leader_session(db).await?;
        ensure!(info(&session, "run_id").await? != run, "it has not restarted");
        ensure_eq!(command::<u64>(&session, "DBSIZE").await?, keys);
        Ok(())
    })
    .await
}

async fn a_cache_evicts(tenant: &Tenant, plan: &str) -> Result<()> {
    let db = tenant.start("cache", plan, json!({"parameters": {"mode": "cache"}})).await?;
    let (session, (limit, _)) = (leader_session(&db).await?, small(Valkey));
    ensure_eq!(info(&session, "aof_enabled").await?, "0");
    fill(&session, 2 * limit).await?;
    ensure!(info(&session, "evicted_keys").await?.parse::<u64>()? >= limit, "too few keys were evicted");
    db.await_whole(1).await
}

#[e2e(Full, Namespace)]
async fn an_import_gains_a_replica_before_its_leader_is_touched(tenant: &Tenant) -> Result<()> {
    let plan = tenant.offer(Valkey, json!({})).await?;
    let db = step("import", import(tenant, &plan)).await?;
    step("two members and more memory", grow(&db)).await
}

async fn import(tenant: &Tenant, plan: &str) -> Result<Db> {
    let server = "exec valkey-server --dir /tmp --requirepass s3cret";
    let pod = tenant.run_image("elsewhere", json!({}), &Valkey.image().reference(), server).await?;
    let uri = |password: &str| format!("redis://default:{password}@{}:6379", pod.address);
    let client = redis::Client::open(uri("s3cret"))?;
    let source = until("the source runs", || async { Ok(client.get_multiplexed_async_connection().await?) }).await?;
    for words in ["ZADD notes 0 imported", "HSET cart item fish", "SET session open EX 3600"] {
        command::<()>(&source, words).await?;
    }
    fill(&source, 8).await?;

    let db = tenant.db("orders");
    tenant.put_secret("old", json!({"uri": uri("wrong")})).await?;
    db.apply(json!({"plan": plan, "members": 1, "source": {"external": {"secretRef": {"name": "old"}}}})).await?;
    db.await_condition("Stalled=True/ImportBlocked").await?;
    tenant.put_secret("old", json!({"uri": uri("s3cret")})).await?;
    db.await_whole(1).await?;

    let here = leader_session(&db).await?;
    ensure_eq!(command::<u64>(&here, "DBSIZE").await?, command::<u64>(&source, "DBSIZE").await?);
    ensure_eq!(command::<String>(&here, "HGET cart item").await?, "fish");
    ensure!(command::<i64>(&here, "TTL session").await? > 0, "a key has lost its expiry");
    Ok(db)
}

async fn grow(db: &Db) -> Result<()> {
    let (session, (memory, _)) = (leader_session(db).await?, small(Valkey));
    let (keys, before) = (command::<u64>(&session, "DBSIZE").await?, info(&session, "maxmemory").await?.parse()?);
    let count_keys = async |member: &str| command::<u64>(&member_session(db, member).await?, "DBSIZE").await;

    db.edit(json!({"members": 2, "resources": with_memory(2 * memory)})).await?;
    // The first session lasts until the replica is online, or else ends when that has every key.
    while let Ok(replication) = command::<String>(&session, "INFO replication").await {
        if replication.contains("state=online") {
            break;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    if command::<String>(&session, "PING").await.is_err() {
        ensure_eq!(count_keys("orders-2").await.context("the leader stopped before the replica served")?, keys);
    }

    db.await_whole(2).await?;
    for member in db.members().await? {
        until(&format!("{member} may use more memory"), || async {
            let now: u64 = info(&member_session(db, &member).await?, "maxmemory").await?.parse()?;
            ensure!(now > before, "its maxmemory is {now}");
            Ok(())
        })
        .await?;
        ensure_eq!(count_keys(&member).await?, keys);
    }
    Ok(())
}

#[e2e(Core, Outage(NodeIsolated))]
async fn a_deposed_leader_takes_no_write_and_a_foreign_one_gives_no_data(
    tenant: &Tenant,
    outage: &Outage,
) -> Result<()> {
    let plan = tenant.offer(Valkey, json!({"failureTimeout": "3s"})).await?;
    let both = async {
        tokio::try_join!(tenant.start("orders", &plan, json!({"members": 3})), tenant.start("other", &plan, json!({})))
    };
    let (db, other) = step("provision", both).await?;
    step("isolated leader", isolate_the_leader(&db, outage)).await?;
    outage.await_alone().await?;
    step("returning leader", keep_the_leader_away(&db)).await?;
    step("foreign server", misdirect_a_replica(&db, &other)).await
}

/// Waits until another member leads and has taken this note, and returns that member.
async fn fail_over(db: &Db, old: &str, note: &str) -> Result<String> {
    let (new, words) = (db.await_leader_other_than(old).await?, format!("ZADD notes 0 {note}"));
    until("the new leader takes a write", || async { command::<()>(&member_session(db, &new).await?, &words).await })
        .await?;
    Ok(new)
}

async fn check_follows(db: &Db, old: &str, new: &str, notes: &[&str]) -> Result<()> {
    db.await_whole(3).await?;
    ensure_eq!(db.leader().await?, new);
    let session = member_session(db, old).await?;
    ensure_eq!(info(&session, "role").await?, "slave");
    ensure_eq!(command::<Vec<String>>(&session, "ZRANGE notes 0 -1").await?, notes);
    db.await_notes(Route::ReadWrite, notes).await
}

async fn isolate_the_leader(db: &Db, outage: &Outage) -> Result<()> {
    db.lead_from(outage.node).await?;
    outage.await_last_moment().await?;
    let old = db.leader().await?;
    ensure_eq!(db.node(&old).await?, outage.node);
    let session = member_session(db, &old).await?;
    let (binding, address) = (db.binding().await?, db.address(&old).await?);
    command::<()>(&session, "ZADD notes 0 before").await?;
    ensure_eq!(command::<u64>(&session, "WAIT 2 5000").await?, 2);

    outage.begin().await?;
    let refusal = loop {
        match command::<()>(&session, "INCR doomed").await {
            Ok(()) => tokio::time::sleep(Duration::from_millis(20)).await,
            Err(refusal) => break refusal,
        }
    };
    check_mentions(&format!("{refusal:#}"), &["Not enough good replicas"])?;
    let new = fail_over(db, &old, "during").await?;
    let stray = "ZADD notes 0 stray";
    ensure!(command::<()>(&session, stray).await.is_err(), "both leaders take writes");
    let newcomer = async { command::<()>(&binding.redis_at(address).await?, stray).await };
    ensure!(newcomer.await.is_err(), "the isolated leader takes a new client's writes");

    outage.end().await?;
    check_follows(db, &old, &new, &["before", "during"]).await
}

async fn keep_the_leader_away(db: &Db) -> Result<()> {
    let old = db.leader().await?;
    let node = db.hold_down(&old).await?;
    let new = fail_over(db, &old, "later").await?;
    db.release(node).await?;
    check_follows(db, &old, &new, &["before", "during", "later"]).await
}

/// To one replica, another database's leader answers at the address of its own.
async fn misdirect_a_replica(db: &Db, other: &Db) -> Result<()> {
    let ([leader, replica, _], lab) = (db.roles().await?, &db.tenant.lab);
    let (node, stranger) = (db.node(&replica).await?, other.address(&other.leader().await?).await?);
    other.write("foreign").await?;
    lab.misdirect(node, db.address(&replica).await?, db.address(&leader).await?, stranger).await?;
    db.signal_engine(&replica, "KILL").await?;
    until("the replica has come to the foreign server again and again", || async {
        let connections = lab.misdirected(node).await?;
        ensure!(connections >= 5, "it has made {connections} connections");
        Ok(())
    })
    .await?;
    let foreign = leader_session(other).await?;
    for field in ["sync_full", "sync_partial_ok", "connected_slaves"] {
        ensure_eq!((field, info(&foreign, field).await?.as_str()), (field, "0"));
    }

    lab.heal_all().await?;
    check_follows(db, &replica, &leader, &["before", "during", "later"]).await?;
    other.await_notes(Route::ReadWrite, &["foreign"]).await
}

#[e2e(Long, Namespace)]
async fn the_ledger_of_a_soak_is_read_whole(tenant: &Tenant) -> Result<()> {
    const ROWS: i64 = 1_000_000;
    let plan = tenant.offer(Redis, json!({})).await?;
    let db = tenant.start("orders", &plan, json!({"members": 1, "resources": with_memory(1024)})).await?;
    let (ledger, mut session) = (db.light_ledger().await?, leader_session(&db).await?);
    // They sort before the rows that the ledger writes, which so come last.
    let old: Vec<(i64, i64)> = (-ROWS..0).map(|row| (row, row)).collect();
    for rows in old.chunks(10_000) {
        redis::cmd("ZADD").arg(format!("ledger:{}", ledger.run())).arg(rows).exec_async(&mut session).await?;
    }
    let present = db.binding().await?.session(Route::ReadWrite).await?.rows(ledger.run()).await?;
    ensure_eq!(present.range(..0).count(), old.len());
    check_nothing_lost(ledger).await
}
