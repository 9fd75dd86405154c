//! Replicas that are missing, behind or emptied, and what commits do meanwhile.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{
    Tenant, await_writes, check_condition, check_mentions, check_nothing_lost, e2e, ensure_eq, fill_connections, until,
};
use shoal_testkit::Route;

#[e2e(Full, Namespace)]
async fn strict_commits_wait_for_a_replica_and_say_so(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let [leader, first, second] = db.roles().await?;
    db.suspend().await?;
    db.delete_pod(&first).await?;
    check_mentions(&db.await_condition("Degraded=True/MembersMissing").await?, &["2 of 3"])?;
    db.await_condition("Ready=True").await?;
    db.write("degraded").await?;

    db.delete_pod(&second).await?;
    let session = db.connect(Route::ReadWrite).await?;
    let commit = tokio::spawn(async move { session.batch_execute("insert into notes values ('waited')").await });
    check_mentions(&db.await_condition("Ready=False/WritesWaiting").await?, &["commits wait", &leader])?;
    db.await_condition("Degraded=False/Down").await?;
    let waiting = "select count(*) from pg_stat_activity where wait_event = 'SyncRep' and usename = 'app'";
    db.await_answer(&leader, waiting, "1").await?;
    ensure!(!commit.is_finished(), "the commit did not wait");

    db.resume().await?;
    commit.await??;
    db.await_whole(3).await?;
    db.await_notes(Route::ReadOnly, &["degraded", "waited"]).await
}

#[e2e(Full, Namespace)]
async fn preferred_commits_go_on_without_replicas(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(3, json!({"durability": "Preferred"})).await?;
    let ([_, first, second], ledger) = (db.roles().await?, db.ledger().await?);
    db.suspend().await?;
    tokio::try_join!(db.delete_pod(&first), db.delete_pod(&second))?;
    await_writes(&ledger).await?;
    ensure_eq!(db.register().await?["acks"], 0);
    db.await_condition("Degraded=True").await?;
    db.await_condition("Ready=True").await?;

    db.resume().await?;
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn reads_avoid_lagging_replicas_and_fall_back_to_the_leader(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(3, json!({"maxReplicaLag": "2s"})).await?;
    let ([leader, first, second], ledger) = (db.roles().await?, db.ledger().await?);
    for (paused, left) in [(&first, &second), (&second, &leader)] {
        db.admin(paused, &["select pg_wal_replay_pause()"]).await?;
        db.await_endpoints(Route::ReadOnly, &[left]).await?;
    }
    db.write("fresh").await?;
    db.await_notes(Route::ReadOnly, &["fresh"]).await?;

    for paused in [&first, &second] {
        db.admin(paused, &["select pg_wal_replay_resume()"]).await?;
    }
    db.await_endpoints(Route::ReadOnly, &[&first, &second]).await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_member_whose_disk_vanished_is_cloned_again(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let ([leader, replica, _], ledger) = (db.roles().await?, db.ledger().await?);
    for member in [&replica, &leader] {
        let copy = db.copy(member).await?;
        db.wipe(member).await?;
        db.await_copy_other_than(member, &copy).await?;
        db.await_whole(3).await?;
    }
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn the_log_kept_for_a_missing_replica_is_capped(tenant: &Tenant) -> Result<()> {
    const VOLUME_MIB: usize = 512;
    let db = tenant.provision(3).await?;
    let [leader, missing, _] = db.roles().await?;
    let (copy, term) = (db.copy(&missing).await?, db.term().await?);
    db.suspend().await?;
    db.delete_pod(&missing).await?;

    let sixteen_mib = "select count(pg_logical_emit_message(true, 'filler', repeat('x', 1 << 20)))
                       from generate_series(1, 16)";
    for _ in 0..2 * VOLUME_MIB / 64 {
        db.admin(&leader, &[sixteen_mib; 4]).await?;
    }
    db.write("after").await?;
    ensure_eq!(db.term().await?, term);

    db.resume().await?;
    db.await_copy_other_than(&missing, &copy).await?;
    db.await_whole(3).await?;
    db.await_answer(&missing, "select note from notes", "after").await
}

#[e2e(Full, Namespace)]
async fn a_replica_on_a_full_volume_says_so_and_catches_up_once_there_is_room(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let [leader, full, _] = db.roles().await?;
    db.shell(&full, "cat /dev/zero >/var/lib/shoal/ballast; true", &[]).await?;
    db.admin(&leader, &["select pg_logical_emit_message(true, 'filler', repeat('x', 40 << 20))"]).await?;
    db.write("after").await?;
    until("the status gives the cause", || async {
        check_mentions(&db.await_condition("Degraded=True/DiskFull").await?, &[&full, "disk full"])
    })
    .await?;

    db.shell(&full, "rm /var/lib/shoal/ballast", &[]).await?;
    db.await_whole(3).await?;
    db.await_answer(&full, "select note from notes", "after").await
}

#[e2e(Full, Namespace)]
async fn a_full_max_connections_is_reported_and_causes_no_election(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let ([_, replica, _], ledger) = (db.roles().await?, db.ledger().await?);
    let term = db.term().await?;
    let sessions = fill_connections(&db).await?;
    db.await_condition("Degraded=True/ConnectionsFull").await?;

    // Many times the default failureTimeout. A replica that starts meanwhile has to get in, too.
    let waited = tokio::time::sleep(std::time::Duration::from_secs(10));
    tokio::join!(db.delete_pod(&replica), waited).0?;
    db.await_answer(&replica, "select status from pg_stat_wal_receiver", "streaming").await?;
    await_writes(&ledger).await?;
    ensure!(sessions.iter().all(|session| !session.is_closed()), "sessions were ended");
    ensure_eq!(db.term().await?, term);
    drop(sessions);
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

/// Two billion transactions would take days, so the catalog is aged instead. Autovacuum may undo that at any time.
#[e2e(Full, Namespace)]
async fn a_stop_for_wraparound_is_reported_until_vacuum_ends_it(tenant: &Tenant) -> Result<()> {
    const AGE: &str = "update pg_database set datfrozenxid = ((txid_current() + 2150000000) % 4294967296)::text::xid
        where datname = current_database()";
    let db = tenant.provision(1).await?;
    let leader = db.leader().await?;
    until("the Database names the cause", || async {
        let said = check_condition(&tenant.get("Database", &db.name).await?, "Ready=False/Wraparound");
        if said.is_err() {
            db.admin(&leader, &[AGE]).await?;
        }
        said
    })
    .await?;
    db.admin(&leader, &["vacuum freeze"]).await?;
    db.await_whole(1).await
}
