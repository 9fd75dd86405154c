//! Who can connect, tried with real connections.

use std::net::Ipv6Addr;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use shoal_e2e::{Db, Outage, Reach, Tenant, Visitor, check_mentions, e2e, ensure_eq, text, until};
use shoal_lab::{HUB, Node};
use shoal_testkit::Route;

/// Waits until exactly these of the visitors reach the database.
async fn await_admitted(db: &Db, visitors: &[&Visitor], admitted: &[&str]) -> Result<()> {
    await_admitted_at(&db.binding().await?.host, visitors, admitted).await
}

async fn await_admitted_at(host: &str, visitors: &[&Visitor], admitted: &[&str]) -> Result<()> {
    until(&format!("only {admitted:?} get through"), || async {
        let reached = try_join_all(visitors.iter().map(|visitor| visitor.reaches(host))).await?;
        let names =
            visitors.iter().zip(reached).filter(|(_, reaches)| *reaches).map(|(visitor, _)| visitor.name.as_str());
        ensure_eq!(names.collect::<Vec<_>>(), admitted);
        Ok(())
    })
    .await
}

#[e2e(Core, Namespace)]
async fn only_those_in_allow_can_connect(tenant: &Tenant) -> Result<()> {
    Tenant::scope("neighbour", Reach::Namespace, async |neighbour| {
        let label = json!({"app": "web"});
        // The last passes itself off as a member.
        let (db, web, batch, far, impostor) = tokio::try_join!(
            tenant.provision(2),
            tenant.visitor("web", label.clone()),
            tenant.visitor("batch", json!({})),
            neighbour.visitor("far", label.clone()),
            neighbour.visitor("impostor", json!({"shoal.dev/database": "orders"})),
        )?;
        let (all, [leader, replica], pods) =
            ([&web, &batch, &far, &impostor], db.roles().await?, db.uids("Pod").await?);
        let session = db.connect(Route::ReadWrite).await?;
        await_admitted(&db, &all, &["web", "batch"]).await?;
        check_mentions(&db.await_condition("FirewallEnforced=True").await?, &["kept out"])?;

        let (by_label, there) = (json!({"matchLabels": label}), neighbour.namespace_selector());
        for (allow, admitted) in [
            (json!([{"namespaceSelector": there}]), &["far", "impostor"][..]),
            (
                json!([{"namespaceSelector": there, "podSelector": by_label}, {"cidr": batch.address}]),
                &["batch", "far"],
            ),
            (json!([]), &[]),
        ] {
            db.edit(json!({"allow": allow})).await?;
            await_admitted(&db, &all, admitted).await?;
        }
        session.batch_execute("create table kept as select 'through'").await?;
        ensure_eq!(db.uids("Pod").await?, pods);
        db.delete_pod(&replica).await?;
        db.await_answer(&replica, "table kept", "through").await?;

        // The engine has rules of its own where `allow` has only addresses.
        db.edit(json!({"allow": [{"cidr": format!("{HUB}/32")}, {"cidr": "2001:db8::/32"}]})).await?;
        let rules = "select string_agg(address, ' ') from pg_hba_file_rules where user_name = '{all}'";
        db.await_answer(&leader, rules, &format!("{HUB} 2001:db8:: 127.0.0.1 ::1")).await?;
        db.await_whole(2).await?;

        db.edit(json!({"allow": [{"podSelector": by_label}]})).await?;
        await_admitted(&db, &all, &["web"]).await?;
        // The lab's network ignores it, so it can only be read.
        let peers =
            json!([{"podSelector": {"matchLabels": {"shoal.dev/database": "orders"}}}, {"podSelector": by_label}]);
        let port = |port: u16| json!([{"port": port, "protocol": "TCP"}]);
        until("the NetworkPolicy says the same", || async {
            let rules = tenant.get("NetworkPolicy", "orders-firewall").await?["spec"]["ingress"].take();
            ensure_eq!((&rules[0], &rules[1]["ports"]), (&json!({"from": peers, "ports": port(5432)}), &port(8009)));
            Ok(())
        })
        .await?;
        tenant.kubectl(&["delete", "pod", "web"]).await?;
        let moved = tenant.visitor("web", label).await?;
        ensure!(moved.address != web.address, "the pod has its old address");
        await_admitted(&db, &[&moved, &batch], &["web"]).await?;
        tenant.patch("Pod", "web", json!({"metadata": {"labels": {"app": "gone"}}})).await?;
        await_admitted(&db, &[&moved], &[]).await?;
        neighbour.delete("Pod", "impostor").await
    })
    .await
}

/// All of it runs on the spare, whose pods have an address of each family.
#[e2e(Full, Cluster)]
async fn the_rules_hold_for_ipv6(tenant: &Tenant) -> Result<()> {
    tenant.lab.start_node(Node::Node4).await?;
    tenant.lab.await_node(Node::Node4).await?;
    try_join_all(Node::REGULAR.map(|node| tenant.taint(node, "test.shoal.dev/ipv4"))).await?;
    let (db, web, batch) = tokio::try_join!(
        tenant.provision(1),
        tenant.visitor("web", json!({"app": "web"})),
        tenant.visitor("batch", json!({})),
    )?;
    let ipv6 = async |pod: &str| -> Result<Ipv6Addr> {
        Ok(text(&tenant.get("Pod", pod).await?["status"]["podIPs"][1]["ip"]).parse()?)
    };
    let (member, both) = (ipv6("orders-1").await?.to_string(), [&web, &batch]);
    await_admitted_at(&member, &both, &["web", "batch"]).await?;
    for (allow, admitted) in [
        (json!([{"podSelector": {"matchLabels": {"app": "web"}}}]), &["web"][..]),
        (json!([{"cidr": ipv6("batch").await?}]), &["batch"]),
        (json!([{"cidr": "0.0.0.0/0"}]), &[]),
    ] {
        db.edit(json!({"allow": allow})).await?;
        await_admitted_at(&member, &both, admitted).await?;
    }
    await_admitted(&db, &both, &["web", "batch"]).await
}

#[e2e(Full, Outage(NodeOff))]
async fn the_rules_return_with_a_node_and_the_probe_tells_when_they_are_gone(
    tenant: &Tenant,
    outage: &Outage,
) -> Result<()> {
    let allow = json!([{"cidr": HUB}, {"podSelector": {"matchLabels": {"app": "web"}}}]);
    let node = outage.node;
    let plan = json!({"pods": {"nodeSelector": {"kubernetes.io/hostname": node.to_string()}}});
    let db = tenant.provision_as(json!({"allow": allow}), plan).await?;
    ensure_eq!(db.node("orders-1").await?, node);
    outage.begin().await?;
    outage.end().await?;
    db.write("back").await?;
    let (web, batch) =
        tokio::try_join!(tenant.visitor("web", json!({"app": "web"})), tenant.visitor("batch", json!({})))?;
    await_admitted(&db, &[&web, &batch], &["web"]).await?;

    outage.await_alone().await?;
    let platform = tenant.platform();
    let mut installed = platform.get("DaemonSet", "shoal-node").await?;
    platform.delete("DaemonSet", "shoal-node").await?;
    let without = async {
        await_admitted(&db, &[&web, &batch], &["web", "batch"]).await?;
        tenant.nudge("Database", "orders", "shoal.dev/probe").await?;
        db.await_condition("FirewallEnforced=False/Open").await
    };
    let said = without.await;
    let metadata = installed["metadata"].as_object_mut().context("it has no metadata")?;
    metadata.retain(|key, _: &mut Value| ["name", "labels", "annotations"].contains(&key.as_str()));
    platform.create("DaemonSet", installed).await?;
    check_mentions(&said?, &["ignores NetworkPolicy", "nodeFirewall.enabled", &node.to_string()])?;
    await_admitted(&db, &[&web, &batch], &["web"]).await?;
    tenant.nudge("Database", "orders", "shoal.dev/probe").await?;
    db.await_condition("FirewallEnforced=True").await.map(drop)
}
