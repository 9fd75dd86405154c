//! Nodes that die, and members that cannot come back.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use shoal_e2e::{
    Db, Managers, Outage, Tenant, await_writes, check_condition, check_mentions, check_nothing_lost, e2e, ensure_eq,
    until,
};
use shoal_lab::Node;
use shoal_testkit::Route;

#[e2e(Core, Outage(NodeOff))]
async fn writes_resume_when_the_leader_and_a_manager_lose_their_node(tenant: &Tenant, outage: &Outage) -> Result<()> {
    let db = tenant.provision_with(3, json!({"replaceAfter": "5s"})).await?;
    db.lead_from(outage.node).await?;
    outage.await_last_moment().await?;
    let (old, ledger) = (db.member_on(outage.node).await?, db.ledger().await?);
    let pod = tenant.uid("Pod", &old).await?;
    ensure_eq!((db.leader().await?, Managers::of(tenant).await_leader_node().await?), (old.clone(), outage.node));

    outage.begin().await?;
    tenant.delete("Pod", &old).await?;
    let new = db.await_leader_other_than(&old).await?;
    await_writes(&ledger).await?;
    db.await_endpoints(Route::ReadWrite, &[&new]).await?;
    db.await_condition("Degraded=True").await?;
    ensure_eq!(tenant.uid("Pod", &old).await?, pod);

    until("a new member has taken the place of the dead one", || async {
        let register = db.register().await?;
        let voters = register["voters"].to_string();
        ensure!(!voters.contains(&format!("{old}.")), "the voters are {voters}");
        check_condition(&tenant.get("Member", "orders-4").await?, "Ready=True")?;
        Ok(())
    })
    .await?;
    // Two nodes are left for three members.
    db.await_condition("Ready=True/SharedNode").await?;

    outage.end().await?;
    db.await_whole(3).await?;
    ensure!(!db.members().await?.contains(&old), "{old} came back");
    check_nothing_lost(ledger).await
}

#[e2e(Long, Cluster)]
async fn a_restart_of_the_whole_cluster_heals_unaided(tenant: &Tenant) -> Result<()> {
    let (db, lab) = (tenant.provision(3).await?, &tenant.lab);
    let ledger = db.ledger().await?;
    try_join_all(Node::REGULAR.map(|node| lab.stop_node(node))).await?;
    lab.stop_api_server().await?;

    lab.start_api_server().await?;
    try_join_all(Node::REGULAR.map(|node| lab.start_node(node))).await?;
    await_writes(&ledger).await?;
    db.await_whole(3).await?;

    // New pods all at once, so that no member finds another at the address that it knew.
    let members = db.members().await?;
    try_join_all(members.iter().map(|member| db.crash_pod(member))).await?;
    db.await_whole(3).await?;
    check_nothing_lost(ledger).await
}

/// A database whose only running member lacks the note `late`.
struct Stranded {
    db: Db,
    survivor: String,
    /// The nodes of the old leader and of the replica that has the note.
    held: [Node; 2],
}

async fn strand(tenant: &Tenant) -> Result<Stranded> {
    let db = tenant.provision(3).await?;
    let [leader, replica, survivor] = db.roles().await?;
    db.write("early").await?;
    db.await_answer(&survivor, "select note from notes", "early").await?;
    let node = db.hold_down(&survivor).await?;
    db.write("late").await?;
    let (replica_node, leader_node) = tokio::try_join!(db.hold_down(&replica), db.hold_down(&leader))?;
    db.release(node).await?;

    until("the survivor has given the leader up", || async {
        let report = db.report(&survivor).await?;
        ensure_eq!(report["pod"], tenant.uid("Pod", &survivor).await?);
        ensure!(report["complaint"].is_string() || report["position"].is_object(), "it reports {report}");
        check_mentions(&db.await_condition("Ready=False").await?, &["voters needed", "recover Operation"])
    })
    .await?;
    db.await_condition("Degraded=False/Down").await?;
    ensure!(db.leader().await.ok().as_ref() != Some(&survivor), "{survivor} was promoted on its own");
    Ok(Stranded { db, survivor, held: [leader_node, replica_node] })
}

#[e2e(Full, Cluster)]
async fn a_stale_survivor_waits_for_a_member_that_knows_more(tenant: &Tenant) -> Result<()> {
    let Stranded { db, held: [leader_node, replica_node], .. } = strand(tenant).await?;
    db.release(replica_node).await?;
    db.write("resumed").await?;
    db.await_notes(Route::ReadWrite, &["early", "late", "resumed"]).await?;
    db.release(leader_node).await?;
    db.await_whole(3).await
}

#[e2e(Full, Cluster)]
async fn recover_shows_the_loss_and_then_promotes_the_survivor(tenant: &Tenant) -> Result<()> {
    let Stranded { db, survivor, held } = strand(tenant).await?;
    let term = db.term().await?;
    let recover = db.ask("recover", json!({"recover": {}})).await?;
    let preview = recover.await_condition("Ready=False/NeedsConsent").await?;
    check_mentions(&preview, &["acceptDataLoss", &survivor, "lost"])?;
    ensure_eq!(db.term().await?, term);

    recover.edit(json!({"recover": {"acceptDataLoss": true}})).await?;
    db.await_answer(&survivor, "select pg_is_in_recovery()", "f").await?;
    try_join_all(held.map(|node| db.release(node))).await?;
    recover.await_success().await?;
    db.await_whole(3).await?;
    ensure_eq!(db.leader().await?, survivor);
    for member in db.members().await? {
        db.await_answer(&member, "select note from notes", "early").await?;
    }
    Ok(())
}
