//! Getting the log and base backups into a store that fails.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{Flow, Gateway, Tenant, check_mentions, e2e, ensure_eq, items, keys, text, until};
use shoal_testkit::Route;

#[e2e(Full, Namespace)]
async fn replicas_fill_the_hole_that_a_destroyed_leader_leaves(tenant: &Tenant) -> Result<()> {
    let gateway = Gateway::open(&tenant.lab).await?;
    tenant.publish_backed_plan(gateway.spec(), json!({"archiveDelay": "30s", "finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({"members": 3, "storage": {"size": "1Gi"}})).await?;
    db.await_condition("Archiving=True").await?;
    let (leader, from) = (db.leader().await?, db.recoverable("from").await?);

    gateway.set(Flow::Shut);
    for _ in 0..5 {
        db.stock(1_000).await?;
        db.admin(&leader, &["select pg_switch_wal()", "checkpoint"]).await?;
    }
    check_mentions(&db.await_condition("Archiving=False/NotAdvancing").await?, &["does not reach the archive"])?;
    until("the leader counts the delay", || async {
        let delay = db.metrics(&leader).await?.sum("shoal_member_archive_delay_seconds");
        ensure!(delay > 3.0, "it is {delay} s");
        Ok(())
    })
    .await?;
    db.signal_agent(&leader, "STOP").await?;
    db.wipe(&leader).await?;
    db.signal_agent(&leader, "KILL").await?;
    db.await_leader_other_than(&leader).await?;
    db.stock(1_000).await?;
    gateway.set(Flow::Open);

    let clone = tenant.start_backed("clone", json!({"source": {"databaseRef": {"name": "orders"}}})).await?;
    ensure_eq!(clone.checksum().await?, db.checksum().await?);
    db.await_condition("Archiving=True").await?;
    ensure_eq!(db.recoverable("from").await?, from);
    ensure_eq!(keys(&db.archive().await?, "backup.json").await?.len(), 1);
    Ok(())
}

#[e2e(Long, Namespace)]
async fn a_long_outage_of_the_store_shrinks_the_window_and_fills_neither_disk_nor_memory(
    tenant: &Tenant,
) -> Result<()> {
    let gateway = Gateway::open(&tenant.lab).await?;
    tenant.publish_backed_plan(gateway.spec(), json!({"finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({"resources": {"limits": {"memory": "192Mi"}}})).await?;
    db.write_and_archive("before").await?;
    let (leader, from) = (db.leader().await?, db.recoverable("from").await?);
    let segments = async |count: usize| {
        let one = ["select pg_logical_emit_message(true, 'test', 'x')", "select pg_switch_wal()", "checkpoint"];
        db.admin(&leader, &one.repeat(count)).await
    };

    // More log than the pod has memory, of which no archived segment stays cached.
    for _ in 0..4 {
        segments(4).await?;
        db.write_and_archive("before").await?;
    }
    let cached = "awk '/^(cache|file) / {all = $2} /^shmem / {shared = $2} END {print int((all - shared) / 1048576)}' \
                  $(ls /sys/fs/cgroup/memory/memory.stat /sys/fs/cgroup/memory.stat 2>/dev/null)";
    let cached: u32 = db.shell(&leader, cached, &[]).await?.parse()?;
    ensure!(cached < 90, "{cached} MiB of the pod's memory is page cache");

    // More log than the volume has room.
    gateway.set(Flow::Shut);
    segments(36).await?;
    db.await_condition("Archiving=False/NotAdvancing").await?;
    db.write("during").await?;
    gateway.set(Flow::Open);
    until("a new window follows the gap", || async {
        let status = db.status().await?;
        ensure!(db.recoverable("from").await? > from && items(&status["alsoRecoverable"]).len() == 1, "{status}");
        Ok(())
    })
    .await?;
    db.await_condition("Archiving=True").await?;
    ensure_eq!(tenant.get("Pod", &leader).await?["status"]["containerStatuses"][0]["restartCount"], 0);

    let restored = tenant.start_backed("restored", json!({"source": {"archive": {"name": "orders"}}})).await?;
    restored.await_notes(Route::ReadWrite, &["before", "during"]).await
}

#[e2e(Full, Namespace)]
async fn a_backup_whose_pod_is_deleted_is_taken_again_and_its_leavings_go(tenant: &Tenant) -> Result<()> {
    let gateway = Gateway::open(&tenant.lab).await?;
    tenant.publish_backed_plan(gateway.spec(), json!({"finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.await_condition("Archiving=True").await?;
    db.stock(200_000).await?;
    db.write_and_archive("first").await?;

    gateway.set(Flow::HangUploads(6 << 20));
    db.ask_backup("cut").await?;
    let archive = db.archive().await?;
    let upload = until("an upload hangs", || async {
        ensure!(gateway.broken() > 0, "none has");
        archive.uploads().await?.into_iter().find(|upload| upload.key.contains("/base/")).context("none has begun")
    })
    .await?;
    let first = text(&tenant.get("Backup", "cut").await?["status"]["attempt"]["id"]);
    ensure!(upload.key.contains(&first), "{} is not of attempt {first}", upload.key);
    tenant.await_condition("Backup", "cut", "Ready=False/Copying").await?;
    db.crash_pod("orders-1").await?;
    gateway.set(Flow::Open);

    let attempt = db.await_backup("cut").await?["attempt"].take();
    ensure_eq!(attempt["number"], 2);
    until("nothing is left of the first attempt", || async {
        ensure_eq!(keys(&archive, &first).await?, [""; 0]);
        ensure!(archive.uploads().await?.iter().all(|upload| !upload.key.contains(&first)), "its upload is");
        Ok(())
    })
    .await
}
