//! Changes of leader, asked for or not, and nodes that go away.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use shoal_e2e::{Db, Outage, Tenant, await_writes, check_nothing_lost, ensure_eq, step, until};
use shoal_lab::Node;
use shoal_testkit::{Ledger, Route};

use super::changes::plain_ledger;

pub async fn switchover(db: &Db) -> Result<()> {
    let ([_, _, chosen], ledger) = (db.roles().await?, plain_ledger(db).await?);
    db.operate(json!({"switchover": {"to": chosen}})).await?;
    db.await_whole(3).await?;
    ensure_eq!(db.leader().await?, chosen);
    db.await_endpoints(Route::ReadWrite, &[&chosen]).await?;
    check_nothing_lost(ledger).await
}

/// The leader may be back before it is given up, and lead again.
pub async fn crash(db: &Db) -> Result<()> {
    let (old, term, ledger) = (db.leader().await?, db.term().await?, db.light_ledger().await?);
    db.signal_engine(&old, "KILL").await?;
    until("a new term has begun", || async {
        ensure!(db.term().await? > term, "it is still {term}");
        Ok(())
    })
    .await?;
    await_writes(&ledger).await?;
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

/// Does the same for all at once, and says for which it failed.
async fn for_each<T>(all: &[Db], work: impl AsyncFn(&Db) -> Result<T>) -> Result<Vec<T>> {
    try_join_all(all.iter().map(|db| step(&db.name, work(db)))).await
}

async fn check_recovered(all: &[Db], ledgers: Vec<Ledger>) -> Result<()> {
    for (db, ledger) in all.iter().zip(ledgers) {
        step(&db.name, db.await_whole(3)).await?;
        step(&db.name, check_nothing_lost(ledger)).await?;
    }
    Ok(())
}

pub async fn lose_node(outage: &Outage, all: &[Db]) -> Result<()> {
    for_each(all, async |db| db.lead_from(outage.node).await).await?;
    let (leaders, ledgers) = (for_each(all, Db::leader).await?, for_each(all, Db::light_ledger).await?);

    outage.begin().await?;
    for ((db, old), ledger) in all.iter().zip(&leaders).zip(&ledgers) {
        let failover = async {
            let new = db.await_leader_other_than(old).await?;
            await_writes(ledger).await?;
            db.await_endpoints(Route::ReadWrite, &[&new]).await
        };
        step(&db.name, failover).await?;
    }
    outage.end().await?;
    check_recovered(all, ledgers).await
}

pub async fn migrate(tenant: &Tenant, all: &[Db], node: Node) -> Result<()> {
    for_each(all, async |db| db.lead_from(node).await).await?;
    let ledgers = for_each(all, Db::light_ledger).await?;
    let selector = json!({"matchLabels": {"kubernetes.io/hostname": node.to_string()}});
    let spec = json!({"nodeSelector": selector, "maxConcurrent": all.len()});
    let name = tenant.publish("Migration", "patch", spec).await?;
    tenant.await_condition("Migration", &name, "Ready=True/Emptied").await?;
    check_recovered(all, ledgers).await?;
    for db in all {
        db.await_left(node).await?;
    }
    Ok(())
}
