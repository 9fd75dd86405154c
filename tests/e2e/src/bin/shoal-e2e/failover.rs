//! The loss of a leader whose node and network are sound.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use kube::api::DeleteParams;
use serde_json::json;
use shoal_e2e::{Managers, Tenant, await_writes, check_nothing_lost, e2e, ensure_eq, items, until};
use shoal_testkit::Route;

/// An engine that ignores its agent for six seconds is killed.
const LONGER_THAN_A_HANG: Duration = Duration::from_secs(8);
const STAGES: [&str; 5] = ["detect", "fence", "elect", "promote", "route"];

#[e2e(Core, Namespace)]
async fn a_crashed_frozen_or_deleted_leader_is_replaced(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let (ledger, managers) = (db.ledger().await?, Managers::of(tenant));
    let series = STAGES.map(|stage| format!("shoal_failover_stage_seconds_count{{stage=\"{stage}\""));
    let before = try_join_all(series.iter().map(|series| managers.metric(series))).await?;

    for signal in ["KILL", "STOP", "TERM"] {
        let old = db.leader().await?;
        db.signal_engine(&old, signal).await?;
        db.await_leader_other_than(&old).await?;
        await_writes(&ledger).await?;
        db.await_whole(3).await?;
    }

    let (old, term) = (db.leader().await?, db.term().await?);
    db.delete_pod(&old).await?;
    ensure!(db.term().await? > term, "the pod of {old} went before it had handed over");
    db.await_leader_other_than(&old).await?;
    db.await_whole(3).await?;

    for (series, before) in series.iter().zip(before) {
        ensure!(managers.metric(series).await? > before, "{series}}} did not rise");
    }
    check_nothing_lost(ledger).await
}

#[e2e(Core, Namespace)]
async fn a_frozen_agent_loses_nothing(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let (old, ledger) = (db.leader().await?, db.ledger().await?);
    let term = db.term().await?;
    db.signal_agent(&old, "STOP").await?;
    tokio::time::sleep(LONGER_THAN_A_HANG).await;
    await_writes(&ledger).await?;
    db.signal_agent(&old, "CONT").await?;
    await_writes(&ledger).await?;
    db.await_whole(3).await?;
    ensure_eq!(db.term().await?, term);

    // A frozen agent ignores the end of its pod, and its engine runs on for a moment beside the next pod.
    db.signal_agent(&old, "STOP").await?;
    tenant.delete_with("Pod", &old, &DeleteParams::default().grace_period(0)).await?;
    db.await_leader_other_than(&old).await?;
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn changes_of_leader_do_not_pile_up_copies_of_one_segment(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(2).await?;
    for _ in 0..3 {
        db.operate(json!({"switchover": {}})).await?;
        db.await_whole(2).await?;
    }
    let few_copies = "select count(*) <= 2 from pg_ls_waldir()
                      where right(name, 16) = right(pg_walfile_name(pg_current_wal_insert_lsn()), 16)";
    db.await_answer(&db.leader().await?, few_copies, "t").await
}

#[e2e(Full, Namespace)]
async fn a_reader_that_blocks_replay_holds_up_no_failover(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let [old, replicas @ ..] = db.roles::<3>().await?;
    db.write("first").await?;
    let ledger = db.ledger().await?;

    let mut readers = Vec::new();
    for replica in &replicas {
        db.await_answer(replica, "select note from notes", "first").await?;
        db.admin(replica, &["alter system set max_standby_streaming_delay = -1", "select pg_reload_conf()"]).await?;
        let reader = db.binding().await?.connect_to(db.address(replica).await?).await?;
        reader.batch_execute("begin; select from notes").await?;
        readers.push(reader);
    }
    db.connect(Route::ReadWrite).await?.batch_execute("alter table notes add column extra text").await?;
    for replica in &replicas {
        let blocked = "select wait_event_type from pg_stat_activity where backend_type = 'startup'";
        db.await_answer(replica, blocked, "Lock").await?;
    }
    await_writes(&ledger).await?;

    db.signal_engine(&old, "KILL").await?;
    db.await_leader_other_than(&old).await?;
    await_writes(&ledger).await?;
    drop(readers);
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

/// The simulation tries every step of a change; this meets whichever step the real engine is at.
#[e2e(Full, Namespace)]
async fn a_leader_killed_while_voters_change_loses_nothing(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let ledger = db.ledger().await?;
    for members in [5, 3] {
        let (leader, before) = (db.leader().await?, db.register().await?);
        db.edit(json!({"members": members})).await?;
        until("the voters begin to change", || async {
            let register = db.register().await?;
            ensure!(register["voters"] != before["voters"] || !register["next"].is_null(), "they have not");
            Ok(())
        })
        .await?;
        db.signal_engine(&leader, "KILL").await?;
        // The killed member votes too, and wins if no other member that stays has as much WAL.
        until("an election has named a leader", || async {
            let register = db.register().await?;
            ensure!(
                register["term"].as_u64() > before["term"].as_u64() && register["leader"].is_string(),
                "{register}"
            );
            Ok(())
        })
        .await?;
        db.await_whole(members).await?;
    }
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn of_two_members_only_one_that_holds_everything_leads(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(2).await?;
    let [leader, replica] = db.roles().await?;
    let (ledger, term) = (db.ledger().await?, db.term().await?);
    db.suspend().await?;
    db.delete_pod(&replica).await?;
    let backlog = "create table backlog as select repeat('x', 500) from generate_series(1, 60000)";
    db.connect(Route::ReadWrite).await?.batch_execute(backlog).await?;
    db.write("alone").await?;

    // One session waits for the replica and ends the leader, so that hardly any time passes between the two.
    let on_connection = r#"psql -h /run/shoal -U postgres -XAtq -c "do \$\$ begin
        while not exists (select from pg_stat_replication) loop
            perform pg_sleep(0.002), pg_stat_clear_snapshot();
        end loop; end \$\$" && kill -KILL "$(head -n 1 /var/lib/shoal/pgdata/postmaster.pid)""#;
    tokio::try_join!(db.shell(&leader, on_connection, &[]), db.resume())?;
    until("an election was called", || async {
        ensure!(db.term().await? > term, "none was");
        Ok(())
    })
    .await?;

    db.await_whole(2).await?;
    db.await_notes(Route::ReadWrite, &["alone"]).await?;
    check_nothing_lost(ledger).await
}

/// It runs alone for its size.
#[e2e(Long, Cluster)]
async fn seven_members_survive_the_loss_of_three(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(7).await?;
    let ([leader, first, second, ..], ledger) = (db.roles::<7>().await?, db.ledger().await?);
    db.suspend().await?;
    try_join_all([&leader, &first, &second].map(|member| db.crash_pod(member))).await?;
    db.await_leader_other_than(&leader).await?;
    await_writes(&ledger).await?;
    db.await_condition("Degraded=True/MembersMissing").await?;
    let register = db.register().await?;
    ensure_eq!((items(&register["voters"]).len(), register["acks"].as_u64()), (7, Some(3)));

    db.resume().await?;
    db.await_whole(7).await?;
    check_nothing_lost(ledger).await
}
