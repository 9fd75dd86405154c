//! The agent as process 1, and each build of PostgreSQL under it.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Db, Tenant, await_writes, check_mentions, check_nothing_lost, e2e, ensure_eq, text, until};
use shoal_lab::{PostgresImage, Run};
use shoal_testkit::Route;

#[e2e(Full, Namespace)]
async fn the_agent_reaps_orphans_and_stops_cleanly(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    let member = db.leader().await?;
    db.write("kept").await?;
    ensure_eq!(db.shell(&member, "cat /proc/1/comm", &[]).await?, "shoal-agent");

    let orphan = db.shell(&member, "sleep 1 </dev/null >/dev/null 2>&1 & echo $!", &[]).await?;
    let arguments = [orphan.as_str()];
    until("the orphan is reaped", || db.shell(&member, r#"! cat "/proc/$1/stat""#, &arguments)).await?;

    // An unlogged table survives a clean shutdown, and a crash empties it.
    let unlogged = "create unlogged table fragile as select 'survived' as state";
    db.connect(Route::ReadWrite).await?.batch_execute(unlogged).await?;
    db.operate(json!({"restart": {}})).await?;
    db.await_whole(1).await?;
    ensure_eq!(db.admin(&member, &["select state from fragile"]).await?, "survived");

    db.signal_agent(&member, "TERM").await?;
    let ended = until("the agent has exited", || async {
        let mut pod = tenant.get("Pod", &member).await?;
        let ended = pod["status"]["containerStatuses"][0]["lastState"]["terminated"].take();
        ensure!(ended.is_object(), "it has not");
        Ok(ended)
    })
    .await?;
    ensure_eq!(ended["exitCode"], 0);
    let mut logs = tenant.lab.kubectl_command();
    logs.args(["logs", &member, "--previous", "--container=engine", "--namespace", &tenant.namespace]);
    check_mentions(&logs.run().await?, &["database system is shut down"])?;
    db.await_notes(Route::ReadWrite, &["kept"]).await
}

#[e2e(Long, Namespace)]
async fn postgres_16_keeps_timeline_and_term_equal(tenant: &Tenant) -> Result<()> {
    exercise(tenant, PostgresImage::V16, "16.14", 999).await
}

#[e2e(Full, Namespace)]
async fn postgres_17_keeps_timeline_and_term_equal(tenant: &Tenant) -> Result<()> {
    exercise(tenant, PostgresImage::V17, "17.10", 999).await
}

#[e2e(Long, Namespace)]
async fn postgres_18_keeps_timeline_and_term_equal(tenant: &Tenant) -> Result<()> {
    exercise(tenant, PostgresImage::V18, "18.6", 999).await
}

#[e2e(Long, Namespace)]
async fn debian_packages_run_under_any_user(tenant: &Tenant) -> Result<()> {
    exercise(tenant, PostgresImage::Debian17, "17.10", 1_000_680_000).await
}

/// Skipping timeline numbers is undocumented, so each build shows that it can follow, rewind and clone across a gap.
async fn exercise(tenant: &Tenant, image: PostgresImage, version: &str, user: u32) -> Result<()> {
    tenant.lab.load_postgres(image).await?;
    let release = tenant.publish_release("build", version, image).await?;
    let db = tenant.provision_with(3, json!({"releases": [release], "runAsUser": user})).await?;
    let first = db.leader().await?;
    ensure_eq!(db.shell(&first, "id -u", &[]).await?, user.to_string());
    let major = db.admin(&first, &["select current_setting('server_version_num')::int / 10000"]).await?;
    ensure!(version.starts_with(&major), "it runs PostgreSQL {major}");
    let ledger = db.ledger().await?;

    db.operate(json!({"switchover": {}})).await?;
    settle(&db).await?;
    skip_terms(&db).await?;
    settle(&db).await?;

    await_writes(&ledger).await?;
    let crashed = db.leader().await?;
    let copy = db.copy(&crashed).await?;
    db.signal_engine(&crashed, "KILL").await?;
    db.await_leader_other_than(&crashed).await?;
    settle(&db).await?;
    ensure_eq!(db.copy(&crashed).await?, copy);

    db.operate(json!({"resync": {"member": crashed}})).await?;
    ensure!(!db.members().await?.contains(&crashed), "{crashed} was not replaced");
    settle(&db).await?;
    check_nothing_lost(ledger).await
}

async fn settle(db: &Db) -> Result<()> {
    db.await_whole(3).await?;
    db.await_timeline_of_term().await
}

/// Leaves the register as two elections do whose winners never promote, with a third one open.
async fn skip_terms(db: &Db) -> Result<()> {
    let leadership = db.tenant.get("Leadership", &db.name).await?;
    let (register, [_, favourite, _]) = (&leadership["spec"], db.roles().await?);
    let raised = |field: &str, by: u64| register[field].as_u64().map(|number| number + by);
    let election = json!({"previous": text(&register["leader"]), "favourite": favourite, "namedAt": null});
    let spec = json!({
        "term": raised("term", 3),
        "revision": raised("revision", 5),
        "leader": null,
        "address": null,
        "election": election,
    });
    db.tenant.patch("Leadership", &db.name, json!({"spec": spec})).await
}
