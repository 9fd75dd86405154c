//! How long applications on real drivers, with nothing but the Secret's URI, cannot write when the leader's node fails.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use kube::Api;
use serde_json::json;
use shoal_lab::{Engine, Node, PostgresImage, eventually, progress};
use shoal_testkit::{Application, Database, Driver, Route};

use super::Fault;
use crate::arena::{Arena, PATIENCE, Site};
use crate::contender::{Contender, MEMBERS, NAME};
use crate::shoal::Shoal;
use crate::table::{Row, Target};

const LONGEST_PAUSE_SECONDS: f64 = 10.0;

/// Only the faults of a node are measured. After any other, the server's side closes the connections.
pub async fn run(arena: &Arena, engine: Engine, faults: &[Fault], runs: usize) -> Result<Vec<Row>> {
    let faults = Vec::from_iter(faults.iter().filter(|fault| matches!(fault, Fault::NodeCut | Fault::NodeOff)));
    if faults.is_empty() {
        return Ok(Vec::new());
    }
    let (shoal, mut rows) = (Shoal(engine), Vec::new());
    let (site, _) = arena.deploy(&shoal).await?;
    prepare(&site, engine).await?;
    for fault in faults {
        let first = rows.len();
        for _ in 0..runs {
            for (index, (title, pause)) in (first..).zip(trial(&shoal, &site, *fault).await?) {
                let measure = format!("{}, {title}", fault.title(engine));
                progress(format_args!("{measure}: paused {pause:.2?}"));
                if index == rows.len() {
                    rows.push(Row::new(format!("{measure}, pause in s"), Target::Under(LONGEST_PAUSE_SECONDS)));
                }
                rows[index].shoal.push(pause.as_secs_f64());
            }
        }
    }
    arena.clear().await?;
    Ok(rows)
}

/// Gives each node a pod for clients and, for PostgreSQL, one of the pooler's, so that the leader always takes one along.
async fn prepare(site: &Site<'_>, engine: Engine) -> Result<()> {
    let (lab, namespace) = (site.lab, site.namespace.as_str());
    for node in Node::REGULAR.map(|node| node.to_string()) {
        let container =
            json!({"name": "client", "image": PostgresImage::V17.reference(), "command": ["sleep", "86400"]});
        let spec = json!({"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": 0});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": node}, "spec": spec});
        lab.apply(namespace, &pod.to_string()).await?;
    }
    if engine == Engine::PostgreSQL {
        let pooler = json!({"spec": {"pooler": {"instances": MEMBERS}}}).to_string();
        lab.kubectl(&["patch", "databases.shoal.dev", NAME, "-n", namespace, "--type=merge", "--patch", &pooler])
            .await?;
        let database = Database::new(site.client, namespace, NAME);
        eventually("the pooler takes writes", PATIENCE, || async {
            let session = database.binding().await?.pooled().connect(Route::ReadWrite).await?;
            Ok(session.batch_execute(Application::TABLE).await?)
        })
        .await?;
    }
    Ok(())
}

/// Each application's title and its longest pause, from a whole database to a whole database.
async fn trial(shoal: &Shoal, site: &Site<'_>, fault: Fault) -> Result<Vec<(String, Duration)>> {
    let (lab, namespace) = (site.lab, site.namespace.as_str());
    // A drill's pod is in the namespace too, and is never ready.
    let others = format!("--field-selector=metadata.name!={NAME}-drill");
    lab.kubectl(&["wait", "pods", &others, "--for=condition=Ready", "--timeout=3m", "-n", namespace]).await?;
    let node = lab.node_of(namespace, &shoal.leader(site).await?).await?;
    let elsewhere = node.others().find(|other| Node::REGULAR.contains(other)).context("the lab has one node")?;
    let network = lab.pod_network(namespace, &elsewhere.to_string()).await?;
    let (secrets, secret) = (Api::namespaced(site.client.clone(), namespace), format!("{NAME}-app"));
    let mut applications = Vec::new();
    for route in Driver::routes(shoal.0) {
        let application = Application::start(lab, &secrets, &secret, &network, route).await?;
        application.await_writes(PATIENCE).await?;
        applications.push(application);
    }
    let await_writes = || try_join_all(applications.iter().map(|one| one.await_writes(PATIENCE)));

    if fault == Fault::NodeCut {
        lab.cut_node(node).await?
    } else {
        lab.stop_node(node).await?
    }
    let resumed = await_writes().await;
    lab.heal_node(node).await?;
    lab.start_node(node).await?;
    lab.await_node(node).await?;
    resumed?;
    eventually("the database is whole again", PATIENCE, || shoal.check_redundant(site)).await?;
    await_writes().await?;
    Ok(applications.iter().map(|one| (one.title.clone(), one.longest_pause())).collect())
}
