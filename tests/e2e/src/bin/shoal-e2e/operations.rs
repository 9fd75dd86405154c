//! Operations: their jobs, their queue and their history.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, check_mentions, check_nothing_lost, e2e, ensure_eq, name_of, text, until};

#[e2e(Full, Namespace)]
async fn operations_run_in_order_and_lose_nothing(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let ([_, _, chosen], ledger) = (db.roles().await?, db.ledger().await?);
    db.operate(json!({"switchover": {"to": chosen}})).await?;
    ensure_eq!(db.leader().await?, chosen);
    db.await_whole(3).await?;
    db.operate(json!({"switchover": {}})).await?;
    ensure!(db.leader().await? != chosen, "{chosen} still leads");
    db.await_whole(3).await?;

    let pods = db.uids("Pod").await?;
    let queue = [
        db.ask("a", json!({"resync": {"member": chosen}})).await?,
        db.ask("b", json!({"restart": {}})).await?,
        db.ask("c", json!({"switchover": {}})).await?,
    ];
    check_mentions(&queue[2].await_condition("Ready=False/Queued").await?, &["waiting for Operation"])?;
    let mut last_end = String::new();
    for operation in &queue {
        operation.await_success().await?;
        let status = operation.status().await?;
        let to_the_second = |field: &str| text(&status[field]).chars().take("2000-01-01T00:00:00".len()).collect();
        let start: String = to_the_second("startedAt");
        ensure!(!start.is_empty() && start >= last_end, "{} began at {start}, before {last_end}", operation.name);
        last_end = to_the_second("finishedAt");
    }
    ensure_eq!(queue[1].status().await?["progress"], "3/3");
    ensure!(!db.members().await?.contains(&chosen), "{chosen} was not replaced");
    for (member, uid) in db.uids("Pod").await? {
        ensure!(pods.get(&member) != Some(&uid), "{member} was not restarted");
    }
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn an_operation_ends_at_its_deadline_or_when_cancelled(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(3, json!({"maxReplicaLag": "2s"})).await?;
    let ([leader, lagging, sound], ledger) = (db.roles().await?, db.ledger().await?);
    db.admin(&lagging, &["select pg_wal_replay_pause()"]).await?;
    db.await_condition("Degraded=True").await?;

    let late = db.ask("a", json!({"switchover": {"to": lagging}, "timeout": "3s"})).await?;
    check_mentions(&late.await_condition("Stalled=True/DeadlineExceeded").await?, &["3s", "does not keep up"])?;

    let blocked = db.ask("b", json!({"switchover": {"to": lagging}})).await?;
    blocked.await_condition("Ready=False/Blocked").await?;
    let behind = db.ask("c", json!({"switchover": {"to": sound}})).await?;
    check_mentions(&behind.await_condition("Ready=False/Queued").await?, &[&blocked.name])?;
    ensure_eq!(db.leader().await?, leader);

    blocked.edit(json!({"cancel": true})).await?;
    blocked.await_condition("Stalled=True/Cancelled").await?;
    behind.await_success().await?;
    ensure_eq!(db.leader().await?, sound);
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_wrong_operation_says_why_and_ten_are_kept(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    let (leader, pods) = (db.leader().await?, db.uids("Pod").await?);
    let wrong = [
        (json!({"switchover": {"to": "nobody"}}), "UnknownMember", ["switchover.to nobody", leader.as_str()]),
        (json!({"restart": {"member": "nobody"}}), "UnknownMember", ["restart.member nobody", &leader]),
        (json!({"resync": {"member": "nobody"}}), "UnknownMember", ["resync.member nobody", &leader]),
        (json!({"resync": {"member": leader}}), "IsLeader", [&leader, "no one to clone"]),
        (json!({"switchover": {}}), "NoReplica", ["one member", "raise its members"]),
        (json!({"recover": {"acceptDataLoss": true}}), "NothingToRecover", ["takes writes", "nothing was done"]),
    ];
    let mut names = Vec::new();
    for (number, (spec, reason, mentions)) in wrong.iter().cycle().take(12).enumerate() {
        let operation = db.ask(&format!("wrong-{number:02}"), spec.clone()).await?;
        check_mentions(&operation.await_condition(&format!("Stalled=True/{reason}")).await?, mentions)?;
        names.push(operation.name);
    }
    until("the last ten are left", || async {
        ensure_eq!(tenant.list("Operation", "").await?.iter().map(name_of).collect::<Vec<_>>(), names[2..]);
        Ok(())
    })
    .await?;
    ensure_eq!(db.uids("Pod").await?, pods);
    Ok(())
}
