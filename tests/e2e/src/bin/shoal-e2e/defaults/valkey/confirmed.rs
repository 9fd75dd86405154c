//! A write that `WAIT 1` has confirmed is kept.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use shoal_e2e::{Db, Tenant, await_writes, check_nothing_lost, command, e2e, ensure_eq, step, until};
use shoal_lab::{
    Engine::{self, Redis, Valkey},
    Node,
};

use super::{leader_session, session};

const FAILURE_TIMEOUT: Duration = Duration::from_secs(3);

async fn offer(tenant: &Tenant, engine: Engine) -> Result<String> {
    tenant.offer(engine, json!({"failureTimeout": format!("{}s", FAILURE_TIMEOUT.as_secs())})).await
}

async fn await_vote(db: &Db, member: &str, term: u64, has_crashed: bool) -> Result<()> {
    until(&format!("{member} votes in term {term}"), || async {
        let report = db.report(member).await?;
        ensure!(report["term"] == term && report["position"].is_object(), "it says {report}");
        ensure_eq!(report["crashed"] == true, has_crashed);
        Ok(())
    })
    .await
}

#[e2e(Full, Namespace)]
async fn a_crashed_valkey_or_redis_server_does_not_lead_with_less(tenant: &Tenant) -> Result<()> {
    step("Valkey", crash_before_and_after_voting(tenant, Valkey)).await?;
    step("Redis", crash_before_and_after_voting(tenant, Redis)).await
}

/// A cache loses every key in a crash, so the wrong leader would empty the database.
async fn crash_before_and_after_voting(tenant: &Tenant, engine: Engine) -> Result<()> {
    let spec = json!({"members": 3, "parameters": {"mode": "cache"}});
    let db = tenant.start(&engine.to_string(), &offer(tenant, engine).await?, spec).await?;
    // Of two equal votes the later name wins.
    let ([leader, slow, winner], term) = (db.roles().await?, db.term().await? + 1);
    let client = session(&db, &leader).await?;
    command::<()>(&client, "SET order paid").await?;
    ensure_eq!(command::<u64>(&client, "WAIT 2 60000").await?, 2);

    db.signal_agent(&slow, "STOP").await?;
    db.signal_engine(&leader, "KILL").await?;
    await_vote(&db, &leader, term, true).await?;
    await_vote(&db, &winner, term, false).await?;
    db.signal_agent(&winner, "STOP").await?;
    db.signal_engine(&winner, "KILL").await?;
    // An election waits one failure timeout for better votes. These two must not finish it, however long it waits.
    let voted_at = Instant::now();
    while voted_at.elapsed() < FAILURE_TIMEOUT * 3 / 2 {
        ensure!(db.leader().await.is_err(), "a leader was named without the vote of {slow}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }

    db.signal_agent(&slow, "CONT").await?;
    db.await_leader_other_than(&leader).await?;
    db.signal_agent(&winner, "CONT").await?;
    until("the only member that did not crash leads", || async {
        ensure_eq!(&db.leader().await?, &slow);
        Ok(())
    })
    .await?;
    db.await_whole(3).await?;
    ensure_eq!(command::<Option<String>>(&leader_session(&db).await?, "GET order").await?.as_deref(), Some("paid"));
    db.delete().await
}

#[e2e(Full, Namespace)]
async fn wait_does_not_count_a_valkey_or_redis_replica_without_a_vote(tenant: &Tenant) -> Result<()> {
    step("Valkey", stop_the_voters(tenant, Valkey)).await?;
    step("Redis", stop_the_voters(tenant, Redis)).await
}

/// The lab has fewer than five nodes, and only one member on a node votes.
async fn stop_the_voters(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer(engine, json!({"failureTimeout": "30s"})).await?;
    let db = tenant.start(&engine.to_string(), &plan, json!({"members": 5})).await?;
    let (leader, members) = (db.leader().await?, db.members().await?);
    let (voting, others): (Vec<_>, Vec<_>) = until("a member has no vote", || async {
        let voters = db.voters().await?;
        ensure!(voters.len() < members.len() && db.register().await?["next"].is_null(), "all of them vote");
        Ok(members.iter().filter(|member| **member != leader).partition(|member| voters.contains(member)))
    })
    .await?;
    let (client, reader) = (session(&db, &leader).await?, session(&db, others[0]).await?);

    try_join_all(voting.iter().map(|member| db.signal_engine(member, "STOP"))).await?;
    command::<()>(&client, "SET order paid").await?;
    until("the replica without a vote has the write", || command::<String>(&reader, "GET order")).await?;
    let confirmed = command::<usize>(&client, "WAIT 1 1500").await?;
    try_join_all(voting.iter().map(|member| db.signal_engine(member, "CONT"))).await?;
    ensure_eq!(confirmed, 0);
    ensure_eq!(command::<usize>(&client, &format!("WAIT {} 60000", voting.len())).await?, voting.len());
    db.delete().await
}

#[e2e(Full, Cluster)]
async fn a_valkey_leader_that_reaches_only_the_api_server_wins_at_most_one_more_term(tenant: &Tenant) -> Result<()> {
    let db = tenant.start("orders", &offer(tenant, Valkey).await?, json!({"members": 3})).await?;
    let (leader, term, ledger) = (db.leader().await?, db.term().await?, db.light_ledger().await?);
    let node = db.node(&leader).await?;
    for other in node.others() {
        tenant.lab.drop_traffic(node, other).await?;
    }
    db.await_leader_other_than(&leader).await?;
    await_writes(&ledger).await?;
    let elections = db.term().await? - term;
    ensure!(elections <= 2, "it took {elections} elections");

    tenant.lab.heal_all().await?;
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Cluster)]
async fn four_valkey_or_redis_members_parted_in_halves_lose_nothing(tenant: &Tenant) -> Result<()> {
    tenant.lab.start_node(Node::Node4).await?;
    tenant.lab.await_node(Node::Node4).await?;
    step("Valkey", part_in_halves(tenant, Valkey)).await?;
    step("Redis", part_in_halves(tenant, Redis)).await
}

async fn part_in_halves(tenant: &Tenant, engine: Engine) -> Result<()> {
    let db = tenant.start(&engine.to_string(), &offer(tenant, engine).await?, json!({"members": 4})).await?;
    let (members, term) = (db.roles::<4>().await?, db.term().await?);
    ensure_eq!(db.voters().await?.len(), 4);
    let nodes = try_join_all(members.iter().map(|member| db.node(member))).await?;
    let ledger = db.light_ledger().await?;
    await_writes(&ledger).await?;

    for node in &nodes[..2] {
        tenant.lab.isolate(*node, &[nodes[2].into(), nodes[3].into()]).await?;
    }
    until("only the leader's half votes", || async {
        ensure_eq!(db.voters().await?.len(), 2);
        Ok(())
    })
    .await?;
    await_writes(&ledger).await?;
    ensure_eq!(db.term().await?, term);

    // That half now survives a failure of its own.
    db.signal_engine(&members[0], "KILL").await?;
    ensure_eq!(&db.await_leader_other_than(&members[0]).await?, &members[1]);
    tenant.lab.heal_all().await?;
    db.await_whole(4).await.context("after the partition")?;
    check_nothing_lost(ledger).await?;
    db.delete().await
}
