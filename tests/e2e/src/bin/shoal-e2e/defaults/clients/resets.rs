//! Clients with no timeouts of their own, whose server goes silent.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kube::Api;
use serde_json::json;
use shoal_e2e::{Db, Outage, PATIENCE, Tenant, answer, await_ended, e2e, ensure_eq, log_in, text, until};
use shoal_lab::{Engine, Node, progress};
use shoal_testkit::{Application, Driver};

/// A pod for clients on any node but this one.
async fn client_network(tenant: &Tenant, avoided: Node) -> Result<std::path::PathBuf> {
    let node = avoided.others().next().context("the lab has one node")?.to_string();
    tenant.visitor("template", json!({})).await?;
    let mut spec = tenant.get("Pod", "template").await?["spec"].take();
    spec["nodeName"] = node.into();
    tenant.create("Pod", json!({"metadata": {"name": "client"}, "spec": spec})).await?;
    tenant.await_condition("Pod", "client", "Ready=True").await?;
    tenant.lab.pod_network(&tenant.namespace, "client").await
}

/// Three members led from `node`. PostgreSQL's pooler has a pod there too.
async fn provision(tenant: &Tenant, engine: Engine, node: Node) -> Result<(Engine, Db)> {
    let plan = tenant.offer(engine, json!({"failureTimeout": "5s"})).await?;
    let is_pooled = engine == Engine::PostgreSQL;
    let spec = if is_pooled { json!({"members": 3, "pooler": {"instances": 3}}) } else { json!({"members": 3}) };
    let db = tenant.start(&engine.to_string(), &plan, spec).await?;
    db.lead_from(node).await?;
    if is_pooled {
        db.execute(Application::TABLE).await?;
        until("a pod of the pooler is ready on the leader's node", || async {
            let pods = tenant.list("Pod", "shoal.dev/role=pooler").await?;
            let there = pods.iter().find(|pod| text(&pod["spec"]["nodeName"]) == node.to_string());
            shoal_e2e::check_condition(there.context("none is there")?, "Ready=True").map(drop)
        })
        .await?;
    }
    Ok((engine, db))
}

/// Without the resets most of these drivers wait for ever. `cargo lab bench failover` judges how long they take.
#[e2e(Full, Outage(NodeOff))]
async fn drivers_with_only_the_uri_write_again_after_the_leaders_node_dies(
    tenant: &Tenant,
    outage: &Outage,
) -> Result<()> {
    let engines = [Engine::PostgreSQL, Engine::Valkey, Engine::MongoDB];
    let provisioned = try_join_all(engines.map(|engine| provision(tenant, engine, outage.node)));
    let (all, network) = tokio::try_join!(provisioned, client_network(tenant, outage.node))?;
    let (secrets, mut applications) = (Api::namespaced(tenant.client.clone(), &tenant.namespace), Vec::new());
    outage.await_prepared().await?;
    for (engine, db) in &all {
        for route in Driver::routes(*engine) {
            applications
                .push(Application::start(&tenant.lab, &secrets, &format!("{}-app", db.name), &network, route).await?);
        }
    }
    let await_writes = || try_join_all(applications.iter().map(|one| one.await_writes(PATIENCE)));
    await_writes().await?;
    for (_, db) in &all {
        db.lead_from(outage.node).await?;
    }
    // The test's own clients are outside the nodes. This one is idle, so it sends nothing that could be refused.
    let idle = log_in(&all[0].1.binding().await?).await?;

    outage.begin().await?;
    await_writes().await?;
    applications.iter().for_each(|one| progress(format_args!("{} paused for {:.1?}", one.title, one.longest_pause())));
    await_ended(&idle).await
}

/// As when its disk hangs: the node acknowledges every packet, so not even a keepalive would end the connection.
#[e2e(Full, Namespace)]
async fn a_client_of_a_deposed_leader_that_hangs_is_reset(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let (old, binding) = (db.leader().await?, db.binding().await?);
    let (session, direct) = (log_in(&binding).await?, binding.connect_to(db.address(&old).await?).await?);
    ensure_eq!(answer(&session, "select pg_is_in_recovery()").await?, "f");
    tenant.lab.signal_agent(&tenant.namespace, &old, "STOP").await?;
    db.shell(&old, "kill -STOP -1", &[]).await?;
    let waited = tokio::time::timeout(PATIENCE, session.batch_execute("select")).await;
    let is_direct_open = !direct.is_closed();
    db.shell(&old, "kill -CONT -1", &[]).await?;
    tenant.lab.signal_agent(&tenant.namespace, &old, "CONT").await?;
    ensure!(waited.context("the client still waits")?.is_err(), "the frozen leader answered");
    ensure!(is_direct_open, "the connection ended for another reason, or one that bypasses the Services was reset too");
    db.write("after").await?;
    db.await_whole(3).await
}
