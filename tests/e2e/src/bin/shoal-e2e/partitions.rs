//! Members that run but cannot hear each other, or the API server.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use serde_json::json;
use shoal_e2e::{Db, Outage, PATIENCE, Tenant, await_writes, check_nothing_lost, e2e, ensure_eq, name_of, text, until};
use shoal_lab::{Metrics, eventually};
use shoal_testkit::Route;
use tokio::time::{sleep, timeout};

#[e2e(Core, Outage(NodeIsolated))]
async fn an_isolated_leader_acknowledges_nothing_and_is_rewound(tenant: &Tenant, outage: &Outage) -> Result<()> {
    let db = tenant.provision(3).await?;
    db.lead_from(outage.node).await?;
    outage.await_last_moment().await?;
    let (old, ledger) = (db.leader().await?, db.ledger().await?);
    ensure_eq!(db.node(&old).await?, outage.node);
    let copy = db.copy(&old).await?;
    db.write("before").await?;
    let (writer, idler) = (db.connect(Route::ReadWrite).await?, db.connect(Route::ReadWrite).await?);

    outage.begin().await?;
    let (commit, idle) = timeout(PATIENCE, async {
        let commit = writer.batch_execute("insert into notes values ('isolated')");
        tokio::join!(commit, idler.batch_execute("select pg_sleep(3600)"))
    })
    .await
    .context("the isolated leader kept its sessions")?;
    ensure!(commit.is_err() && idle.is_err(), "the isolated leader answered {commit:?} and {idle:?}");
    db.await_leader_other_than(&old).await?;
    await_writes(&ledger).await?;

    outage.end().await?;
    db.await_whole(3).await?;
    ensure_eq!(db.copy(&old).await?, copy);
    db.await_answer(&old, "select note from notes", "before").await?;
    db.await_timeline_of_term().await?;
    check_nothing_lost(ledger).await
}

#[e2e(Core, Cluster)]
async fn a_one_way_partition_loses_nothing(tenant: &Tenant) -> Result<()> {
    let (db, lab) = (tenant.provision(3).await?, &tenant.lab);
    let ledger = db.ledger().await?;
    for leader_is_mute in [true, false] {
        let old = db.leader().await?;
        let node = db.node(&old).await?;
        for other in node.others() {
            let (from, to) = if leader_is_mute { (node, other) } else { (other, node) };
            lab.drop_traffic(from, to).await?;
        }
        db.await_leader_other_than(&old).await?;
        await_writes(&ledger).await?;
        lab.heal_all().await?;
        db.await_whole(3).await?;
    }

    // One replica that cannot hear the leader does not depose it.
    let ([leader, deaf, _], term) = (db.roles().await?, db.term().await?);
    lab.drop_traffic(db.node(&leader).await?, db.node(&deaf).await?).await?;
    db.await_condition("Degraded=True").await?;
    await_writes(&ledger).await?;
    lab.heal_all().await?;
    db.await_whole(3).await?;
    ensure_eq!(db.term().await?, term);
    check_nothing_lost(ledger).await
}

/// The sleeps are the faults' lengths. The first outlasts every timeout of the agent and of the manager's Lease.
#[e2e(Long, Cluster)]
async fn an_absent_api_server_stops_no_write_and_causes_no_election(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
    let scheduled = tenant.start_backed("scheduled", json!({"backups": {"schedule": "* * * * *"}}));
    let ((db, scheduled), lab) = (tokio::try_join!(tenant.provision(3), scheduled)?, &tenant.lab);
    scheduled.await_condition("Archiving=True").await?;
    let (ledger, term, pods) = (db.ledger().await?, db.term().await?, db.uids("Pod").await?);
    let session = db.connect(Route::ReadWrite).await?;

    lab.stop_api_server().await?;
    sleep(Duration::from_secs(120)).await;
    await_writes(&ledger).await?;
    let returned_at = Utc::now();
    lab.start_api_server().await?;
    for _ in 0..2 {
        lab.freeze_api_server()?;
        sleep(Duration::from_secs(8)).await;
        await_writes(&ledger).await?;
        lab.start_api_server().await?;
    }

    // Once an edit has gone through the managers, they have seen all that happened meanwhile.
    db.suspend().await?;
    db.resume().await?;
    db.await_whole(3).await?;
    session.batch_execute("select").await.context("a session was ended")?;
    ensure_eq!(db.term().await?, term);
    ensure_eq!(db.uids("Pod").await?, pods);
    check_one_backup_made_up(&scheduled, returned_at).await?;
    check_nothing_lost(ledger).await
}

/// The managers missed at least two of its times. A scheduled Backup is named for the time at which it was due.
async fn check_one_backup_made_up(db: &Db, returned_at: DateTime<Utc>) -> Result<()> {
    let late = until("the schedule has caught up", || async {
        ensure!(text(&db.status().await?["nextBackupAt"]).parse::<DateTime<Utc>>()? > returned_at, "it is overdue");
        let (since, last_missed) =
            (returned_at.format("%FT%TZ").to_string(), returned_at.format("scheduled-%Y%m%d-%H%M-~"));
        let mut backups = db.tenant.list("Backup", "").await?;
        backups.retain(|one| {
            text(&one["metadata"]["creationTimestamp"]) >= since && name_of(one) < last_missed.to_string()
        });
        Ok(backups)
    })
    .await?;
    ensure_eq!(late.len(), 1);
    db.await_backup(&name_of(&late[0])).await.map(drop)
}

/// The API server times each watch as it ends. Only agents watch a single Member.
#[e2e(Long, Cluster)]
async fn agents_renew_their_watches_at_different_times(tenant: &Tenant) -> Result<()> {
    const SHORTEST: f64 = 199.0;
    let ended = async || {
        let all = tenant.lab.kubectl(&["get", "--raw=/metrics"]).await?;
        let labels = [r#"resource="members""#, r#"scope="resource""#, r#"verb="WATCH""#];
        let mut metrics = Metrics::default();
        for line in all.lines().filter(|line| labels.iter().all(|label| line.contains(label))) {
            metrics.add("apiserver", line)?;
        }
        anyhow::Ok(["count", "sum"].map(|part| metrics.sum(&format!("apiserver_request_duration_seconds_{part}"))))
    };
    tenant.provision(7).await?;
    let seen = tokio::sync::Mutex::new((ended().await?, Vec::<f64>::new()));
    eventually("two whole watches differ in length", Duration::from_secs(300), || async {
        let (before, lengths) = &mut *seen.lock().await;
        let now = ended().await?;
        let [count, seconds] = [now[0] - before[0], now[1] - before[1]];
        *before = now;
        // A shorter one was ended by its pod, and not by its time.
        lengths.extend(Some(seconds / count).filter(|length| count == 1.0 && *length > SHORTEST));
        ensure!(lengths.iter().any(|length| (length - lengths[0]).abs() > 2.0), "they took {lengths:?} s");
        Ok(())
    })
    .await
}
