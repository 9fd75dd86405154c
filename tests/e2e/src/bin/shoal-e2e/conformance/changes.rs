//! A database's life: from its making, through edits and a Rollout, to its deletion.

use anyhow::{Context, Result, ensure};
use mongodb::bson::doc;
use serde_json::json;
use shoal_e2e::{Db, Tenant, check_mentions, check_nothing_lost, ensure_eq, info, small, text, until, with_memory};
use shoal_lab::Engine;
use shoal_testkit::{Ledger, Route};

use crate::sizes::await_volumes_above;

/// What every database holds from the start.
pub const NOTE: &str = "first";
/// The container's limit on memory, in MiB.
const MEMORY: &str =
    "cd /sys/fs/cgroup; echo $(($(cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes) >> 20))";

pub async fn provision(tenant: &Tenant, engine: Engine, plan: &str) -> Result<Db> {
    let db = tenant.start("orders", plan, json!({})).await?;
    let binding = db.binding().await?;
    ensure_eq!(binding.engine, engine);
    let session = binding.session(Route::ReadWrite).await?;
    session.add_note(NOTE).await?;
    ensure_eq!(session.notes().await?, [NOTE]);
    Ok(db)
}

/// A planned change loses not even a write that no replica has confirmed.
pub async fn plain_ledger(db: &Db) -> Result<Ledger> {
    Ledger::start_unconfirmed(&db.binding().await?, 1).await
}

pub async fn scale(db: &Db, members: usize) -> Result<()> {
    let ledger = plain_ledger(db).await?;
    db.edit(json!({"members": members})).await?;
    db.await_whole(members).await?;
    if members > 1 {
        db.await_replica_route().await?;
        db.await_notes(Route::ReadOnly, &[NOTE]).await?;
        let refused = db.session(Route::ReadOnly).await?.add_note("on-a-replica").await.is_err();
        ensure!(refused, "the read-only Service took a write");
    }
    check_nothing_lost(ledger).await
}

/// A parameter, and a value that is not its default.
fn parameter(engine: Engine) -> (&'static str, &'static str) {
    match engine {
        Engine::PostgreSQL => ("work_mem", "3MB"),
        Engine::Valkey | Engine::Redis => ("maxmemory-policy", "volatile-ttl"),
        Engine::MongoDB => ("notablescan", "true"),
    }
}

/// That parameter, as the server tells it to a client.
async fn shown(db: &Db, engine: Engine) -> Result<String> {
    let (binding, (name, _)) = (db.binding().await?, parameter(engine));
    match engine {
        Engine::PostgreSQL => db.value(&format!("show {name}")).await,
        Engine::Valkey | Engine::Redis => info(&binding.redis(Route::ReadWrite).await?, &name.replace('-', "_")).await,
        Engine::MongoDB => {
            let admin = binding.mongo().await?.client().database("admin");
            Ok(admin.run_command(doc! {"getParameter": 1, name: 1}).await?.get_bool(name)?.to_string())
        }
    }
}

pub async fn reconfigure(db: &Db, engine: Engine) -> Result<()> {
    let ((name, value), usual, term) = (parameter(engine), shown(db, engine).await?, db.term().await?);
    ensure!(usual != value, "{name} is {value} already");
    for (parameters, wanted) in [(json!({name: value}), value), (json!(null), &usual)] {
        db.edit(json!({"parameters": parameters})).await?;
        until(&format!("{name} is {wanted}"), || async {
            ensure_eq!(shown(db, engine).await?, wanted);
            Ok(())
        })
        .await?;
        db.await_whole(1).await?;
    }
    ensure_eq!(db.term().await?, term);
    Ok(())
}

pub async fn resize(db: &Db, engine: Engine) -> Result<()> {
    let ((memory, storage), ledger) = (small(engine), plain_ledger(db).await?);
    let size = format!("{}Mi", storage * 2);
    db.edit(json!({"resources": with_memory(memory * 2), "storage": {"size": size}})).await?;
    await_volumes_above(db, storage).await?;
    until("the member has twice the memory", || async {
        ensure_eq!(db.shell(&db.leader().await?, MEMORY, &[]).await?, (memory * 2).to_string());
        Ok(())
    })
    .await?;
    db.await_whole(1).await?;
    check_nothing_lost(ledger).await
}

pub async fn roll_out(db: &Db, engine: Engine, release: &str) -> Result<()> {
    let (tenant, ledger) = (&db.tenant, plain_ledger(db).await?);
    let spec = json!({"release": release, "namespaceSelector": tenant.namespace_selector(), "soak": "1s"});
    let rollout = tenant.publish("Rollout", "patch", spec).await?;
    check_mentions(&tenant.await_condition("Rollout", &rollout, "Ready=True/RolledOut").await?, &["1 updated"])?;
    db.await_whole(3).await?;
    for pod in db.list("Pod").await? {
        ensure_eq!(text(&pod["spec"]["containers"][0]["image"]), engine.image().reference());
    }
    check_nothing_lost(ledger).await
}

pub async fn delete(db: &Db, plan: &str) -> Result<()> {
    let (tenant, claims) = (&db.tenant, db.uids("PersistentVolumeClaim").await?);
    let mut spec = tenant.get("Database", &db.name).await?["spec"].take();
    db.delete().await?;
    ensure_eq!(db.uids("PersistentVolumeClaim").await?, claims);

    spec["deletionPolicy"] = json!("Delete");
    tenant.start(&db.name, plan, spec).await.context("taking the retained volume back")?;
    db.await_notes(Route::ReadWrite, &[NOTE]).await?;
    db.delete().await?;
    for kind in ["PersistentVolumeClaim", "Member", "Service", "Secret", "Leadership", "Formation"] {
        tenant.await_none(kind, &db.selector()).await?;
    }
    Ok(())
}
