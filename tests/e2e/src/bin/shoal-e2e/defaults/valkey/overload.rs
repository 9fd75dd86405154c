//! Greedy clients, slow commands, and memory or a disk that is full.

use anyhow::{Context, Result, ensure};
use futures::future::{join_all, try_join_all};
use redis::aio::MultiplexedConnection;
use serde_json::json;
use shoal_e2e::{Db, Tenant, check_mentions, command, e2e, ensure_eq, info, step, until, with_memory};
use shoal_lab::Engine::{self, Redis, Valkey};
use shoal_testkit::Route;

use super::{leader_session, session};

/// Adds so many strings of 1 MB.
async fn fill(client: &MultiplexedConnection, stem: &str, keys: u32) -> Result<()> {
    for key in 0..keys {
        command::<u64>(client, &format!("SETRANGE {stem}:{key} 999999 x")).await?;
    }
    Ok(())
}

async fn eval(client: &MultiplexedConnection, script: &str) -> Result<()> {
    Ok(redis::cmd("EVAL").arg(script).arg(0).exec_async(&mut client.clone()).await?)
}

#[e2e(Full, Namespace)]
async fn valkey_stays_within_its_memory_and_disk(tenant: &Tenant) -> Result<()> {
    stays_within_bounds(tenant, Valkey).await
}

#[e2e(Full, Namespace)]
async fn redis_stays_within_its_memory_and_disk(tenant: &Tenant) -> Result<()> {
    stays_within_bounds(tenant, Redis).await
}

async fn stays_within_bounds(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer(engine, json!({})).await?;
    let spec = json!({"resources": with_memory(256), "parameters": {"mode": "cache"}});
    let db = step("provision", tenant.start("orders", &plan, spec)).await?;
    step("greedy readers", drop_greedy_readers(&db)).await?;
    step("each write is synced", sync_each_write(&db)).await?;
    step("full disk", refuse_writes_on_a_full_disk(&db)).await?;
    step("full memory", report_full_memory(&db)).await?;
    step("full connections", report_full_connections(&db)).await?;
    step("edits", refuse_edits_that_leave_no_room(&db)).await
}

async fn drop_greedy_readers(db: &Db) -> Result<()> {
    let client = leader_session(db).await?;
    eval(&client, "for i = 1, 3000 do redis.call('RPUSH', 'list', string.rep('x', 10000)) end").await?;
    fill(&client, "page", 20).await?;
    ensure_eq!(command::<Vec<Vec<u8>>>(&client, "LRANGE list 0 -1").await?.len(), 3000);

    let readers = try_join_all((0..10).map(|_| leader_session(db))).await?;
    let read = join_all(readers.iter().map(|reader| command::<()>(reader, "LRANGE list 0 -1"))).await;
    ensure!(read.iter().any(Result::is_err), "ten copies of the list fitted in the clients' buffers");
    // The server answers all of these before the client can read the first.
    let mut pipeline = redis::pipe();
    for _ in 0..500 {
        pipeline.cmd("GET").arg("page:0");
    }
    ensure!(pipeline.exec_async(&mut leader_session(db).await?).await.is_err(), "500 MB fitted in a client's buffer");
    ensure!(command::<()>(&client, "SETRANGE huge 400000000 x").await.is_err(), "a string outgrew the pod");

    // The first session lasts only if the server has.
    ensure_eq!(command::<u64>(&client, "DBSIZE").await?, 21);
    command::<()>(&client, "DEL list").await
}

async fn sync_each_write(db: &Db) -> Result<()> {
    db.edit(json!({"parameters": null})).await?;
    let client = leader_session(db).await?;
    until("it keeps an append-only file", || async {
        ensure_eq!(command::<(u8, u8)>(&client, "WAITAOF 1 0 1000").await?.0, 1);
        ensure_eq!(info(&client, "aof_rewrite_in_progress").await?, "0");
        Ok(())
    })
    .await?;
    for _ in 0..20 {
        command::<()>(&client, "INCR orders").await?;
        // In a transaction, WAITAOF says what is on the disk without waiting for it.
        let mut ask = redis::pipe();
        let ((synced, _),): ((u8, u8),) =
            ask.atomic().cmd("WAITAOF").arg(&[1, 0, 0]).query_async(&mut client.clone()).await?;
        ensure!(synced == 1, "a write was acknowledged before it was on the disk");
    }
    Ok(())
}

async fn refuse_writes_on_a_full_disk(db: &Db) -> Result<()> {
    let (leader, client) = (db.leader().await?, leader_session(db).await?);
    db.fill_volume_up_to(&leader, 8).await?;
    db.await_condition("Ready=False/DiskFull").await?;
    until("it refuses writes", || async {
        ensure!(command::<()>(&client, "INCR orders").await.is_err(), "it takes them");
        Ok(())
    })
    .await?;
    ensure_eq!(command::<u64>(&client, "DEL page:0").await?, 1);
    ensure_eq!(command::<u64>(&client, "DBSIZE").await?, 20);
    db.shell(&leader, "rm /var/lib/shoal/ballast8", &[]).await?;
    until("it takes writes again", || command::<()>(&client, "INCR orders")).await?;
    db.await_whole(1).await
}

async fn report_full_memory(db: &Db) -> Result<()> {
    let (leader, client) = (db.leader().await?, leader_session(db).await?);
    let refusal = fill(&client, "ballast", 200).await.err().context("it took more than its memory")?;
    check_mentions(&format!("{refusal:#}"), &["maxmemory"])?;
    check_mentions(&db.await_condition("Ready=False/MemoryFull").await?, &["maxmemory", "delete keys"])?;
    let metrics = db.metrics(&leader).await?;
    let share = metrics.sum("shoal_member_data_memory_bytes") / metrics.sum("shoal_member_data_memory_limit_bytes");
    ensure!((0.9..1.1).contains(&share), "its metrics say that {share} of its memory is in use");

    for key in 0..10 {
        command::<()>(&client, &format!("DEL ballast:{key}")).await?;
    }
    db.await_whole(1).await
}

async fn report_full_connections(db: &Db) -> Result<()> {
    db.edit(json!({"parameters": {"maxclients": 64}})).await?;
    let first = leader_session(db).await?;
    until("the limit is in force", || async {
        ensure_eq!(info(&first, "maxclients").await?, "64");
        Ok(())
    })
    .await?;
    let (binding, mut clients) = (db.binding().await?, Vec::new());
    while let Ok(client) = binding.redis(Route::ReadWrite).await {
        clients.push(client);
        ensure!(clients.len() < 64, "it admits more clients than its limit");
    }
    db.await_condition("Degraded=True/ConnectionsFull").await?;
    command::<()>(&first, "INCR orders").await?;
    drop(clients);
    db.edit(json!({"parameters": {"maxclients": null}})).await?;
    db.await_whole(1).await
}

async fn refuse_edits_that_leave_no_room(db: &Db) -> Result<()> {
    let client = leader_session(db).await?;
    for (edit, parts) in [
        (json!({"resources": with_memory(128)}), ["memory in resources is 128Mi", "the data takes"]),
        (
            json!({"resources": with_memory(1024), "storage": {"size": "512Mi"}}),
            ["needs 1440Mi", "storage.size is 512Mi"],
        ),
        (
            json!({"resources": with_memory(256), "parameters": {"maxmemory": "16Mi"}}),
            ["maxmemory is not applied", "the data takes"],
        ),
    ] {
        db.edit(edit).await?;
        until("the edit is refused", || async {
            check_mentions(&db.status().await?["conditions"].to_string(), &parts)
        })
        .await?;
        ensure_eq!(info(&client, "maxmemory_human").await?, "96.00M");
        command::<()>(&client, "INCR orders").await?;
    }
    Ok(())
}

async fn provision_three(tenant: &Tenant, engine: Engine) -> Result<Db> {
    let plan = tenant.offer(engine, json!({"failureTimeout": "2500ms"})).await?;
    tenant.start("orders", &plan, json!({"members": 3})).await
}

/// A script that takes longer than the failure timeout keeps its leader and its write.
async fn run_a_slow_script(db: &Db) -> Result<()> {
    let (client, term) = (leader_session(db).await?, db.term().await?);
    let script = "redis.call('SET', 'report', 'done') local began = os.clock() while os.clock() - began < 3.5 do end";
    eval(&client, script).await?;
    ensure_eq!(command::<u64>(&client, "WAIT 2 60000").await?, 2);
    db.await_whole(3).await?;
    ensure_eq!(db.term().await?, term);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_busy_valkey_leader_is_left_alone_for_a_bounded_time(tenant: &Tenant) -> Result<()> {
    let db = provision_three(tenant, Valkey).await?;
    run_a_slow_script(&db).await?;

    let leader = db.leader().await?;
    let client = session(&db, &leader).await?;
    let endless = eval(&client, "redis.call('SET', 'report', 'half') while true do end");
    let (ended, busy) = tokio::join!(endless, db.await_condition("Ready=False/Busy"));
    let ended = ended.err().context("an endless script ended")?;
    check_mentions(&busy.with_context(|| format!("the script got: {ended:#}"))?, &[&leader])?;
    db.await_leader_other_than(&leader).await?;
    db.await_whole(3).await?;
    ensure_eq!(command::<String>(&leader_session(&db).await?, "GET report").await?, "done");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_series_of_slow_scripts_is_reported_as_busy(tenant: &Tenant) -> Result<()> {
    let db = provision_three(tenant, Valkey).await?;
    let (client, term) = (leader_session(&db).await?, db.term().await?);
    let three_seconds = "local function now() local time = redis.call('TIME') return time[1] + time[2] / 1e6 end \
                         local began = now() while now() - began < 3 do end";
    let series = async {
        loop {
            if let Err(error) = eval(&client, three_seconds).await {
                return error;
            }
        }
    };
    tokio::select! {
        error = series => return Err(error),
        busy = db.await_condition("Ready=False/Busy") => check_mentions(&busy?, &["slow commands"])?,
    }
    db.await_whole(3).await?;
    ensure_eq!(db.term().await?, term);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_busy_redis_leader_is_left_alone_and_an_endless_read_is_ended(tenant: &Tenant) -> Result<()> {
    let db = provision_three(tenant, Redis).await?;
    run_a_slow_script(&db).await?;

    let (client, term) = (leader_session(&db).await?, db.term().await?);
    eval(&client, "for i = 1, 50000 do redis.call('SADD', 'large', 'member' .. i) end").await?;
    command::<()>(&client, "DEL large").await?;
    until("the key is freed off the main thread", || async {
        ensure_eq!(info(&client, "lazyfreed_objects").await?, "1");
        Ok(())
    })
    .await?;

    let ended = eval(&client, "while true do end").await.err().context("an endless script ended")?;
    check_mentions(&format!("{ended:#}"), &["SCRIPT KILL"])?;
    db.await_whole(3).await?;
    ensure_eq!(db.term().await?, term);
    Ok(())
}
