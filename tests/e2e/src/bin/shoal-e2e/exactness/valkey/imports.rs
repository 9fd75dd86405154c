//! An import is of a source that stands still, no client sees a part of it, and the archive has it from the first.

use std::slice::from_ref;

use anyhow::{Context, Result, ensure};
use redis::aio::MultiplexedConnection;
use serde_json::json;
use shoal_e2e::{
    Db, Tenant, check_mentions, command, e2e, ensure_eq, info, keys,
    oracle::{
        Way, compare,
        valkey::{LARGE_KINDS, describe, large_key, run},
    },
    step, until, with_memory,
};
use shoal_lab::Engine;
use shoal_testkit::Route;

use super::session;

/// A login with only the commands that an import needs.
const LEAST_RIGHTS: &str = "on >s3cret ~* +info +select +scan +memory|usage +dump +pttl";

/// The source runs the other engine, and has a large key of each type that is copied in pieces.
#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, Redis)]
async fn an_import_is_whole_before_anyone_sees_it(tenant: &Tenant, engine: Engine) -> Result<()> {
    let other = if engine == Engine::Valkey { Engine::Redis } else { Engine::Valkey };
    tenant.lab.load_engine(other).await?;
    let plan = tenant.offer_backed(engine, json!({})).await?;
    let server = format!("exec {} --dir /tmp --save '' --requirepass s3cret", other.program());
    let pod = tenant.run_image("elsewhere", json!({}), &other.image().reference(), &server).await?;
    let uri = |user: &str| format!("redis://{user}:s3cret@{}:6379", pod.address);
    let client = redis::Client::open(uri("default"))?;
    let mut source =
        until("the source runs", || async { Ok(client.get_multiplexed_async_connection().await?) }).await?;
    source.set_response_timeout(shoal_e2e::PATIENCE);
    for seed in 0..LARGE_KINDS as u64 {
        run(&source, &large_key(seed, true)).await?;
    }
    tenant.put_secret("old", json!({"uri": uri("default")})).await?;

    let db = tenant.db("orders");
    let spec = json!({"plan": plan, "members": 2, "resources": with_memory(256), "source": {"external": {"secretRef": {"name": "old"}}}});
    tokio::select! {
        failure = keep_writing(&source) => failure?,
        stalled = step("busy source", stall(&db, spec)) => stalled?,
    }
    step("quiet source", finish(&db, &source, &plan)).await?;

    // Without the commands that read pieces, each key is copied whole.
    command::<()>(&source, &format!("ACL SETUSER least {LEAST_RIGHTS}")).await?;
    for words in ["SELECT 9", "DEL 4:large"] {
        command::<()>(&source, words).await?;
    }
    tenant.put_secret("least", json!({"uri": uri("least")})).await?;
    let spec = json!({"resources": with_memory(256), "source": {"external": {"secretRef": {"name": "least"}}}});
    let whole = step("least rights", tenant.start("whole", &plan, spec)).await?;
    check_mentions(&whole.status().await?["import"]["notImported"].to_string(), &["function libraries"])?;
    let values = async |session: &MultiplexedConnection| {
        let mut description = describe(from_ref(session), Way::Import).await?;
        description.retain(|name, value| !name.ends_with("expiry") || value == "-1");
        anyhow::Ok(description)
    };
    compare(&values(&source).await?, &values(&session(&whole).await?).await?)
}

async fn keep_writing(source: &MultiplexedConnection) -> Result<()> {
    loop {
        command::<()>(source, "INCR visits").await?;
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
}

async fn stall(db: &Db, spec: serde_json::Value) -> Result<()> {
    db.apply(spec).await?;
    until("the import stalls", || async {
        check_mentions(&db.await_condition("Stalled=True/ImportBlocked").await?, &["stop its writers"])
    })
    .await?;
    for member in db.members().await? {
        let login = db.binding().await?.redis_at(db.address(&member).await?).await;
        let refusal = login.err().with_context(|| format!("{member} admits a client during the import"))?;
        check_mentions(&format!("{refusal:#}"), &["WRONGPASS"])?;
    }
    ensure_eq!(keys(&db.archive().await?, "backup.json").await?, [""; 0]);
    Ok(())
}

async fn finish(db: &Db, source: &MultiplexedConnection, plan: &str) -> Result<()> {
    until("the import is done", || async {
        let import = db.status().await?["import"].take();
        ensure!(import["stage"] == "Done" && import["finishedAt"].is_string(), "{import}");
        Ok(())
    })
    .await?;
    let imported = db.binding().await?.redis(Route::ReadWrite).await.context("it is done, and admits no one")?;
    let clone = db.tenant.start("clone", plan, json!({"source": {"archive": {"name": db.name}}})).await?;
    let wanted = describe(from_ref(source), Way::Import).await?;
    compare(&wanted, &describe(from_ref(&imported), Way::Import).await?)?;
    compare(&wanted, &describe(&[session(&clone).await?], Way::Import).await?).context("in the clone")?;

    let calls: String = command(&imported, "INFO commandstats").await?;
    check_mentions(
        &calls,
        &[
            "cmdstat_restore:calls=1,",
            "cmdstat_setrange",
            "cmdstat_rpush",
            "cmdstat_sadd",
            "cmdstat_zadd",
            "cmdstat_hset",
        ],
    )?;
    ensure_eq!(info(&imported, "connected_slaves").await?, "1");
    ensure_eq!(db.term().await?, 1);
    clone.delete().await
}
