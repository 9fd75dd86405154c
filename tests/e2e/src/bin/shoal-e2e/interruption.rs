//! A test run that was interrupted does not fail the next one.

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use shoal_e2e::{Reach, Tenant, e2e, until};
use shoal_lab::Node;
use tokio::sync::oneshot;

#[e2e(Full, Cluster)]
async fn what_an_interrupted_test_left_is_cleaned_up(tenant: &Tenant) -> Result<()> {
    let node = Node::Node1.to_string();
    let is_cordoned = async || anyhow::Ok(tenant.get("Node", &node).await?["spec"]["unschedulable"] == true);
    let (interrupt, interrupted) = oneshot::channel();
    let test = Tenant::scope("interrupted", Reach::Cluster, async |other| {
        other.provision(1).await?;
        let selector = json!({"matchLabels": {"kubernetes.io/hostname": node}});
        other.publish("Migration", "patch", json!({"nodeSelector": selector})).await?;
        until("the node is cordoned", || async { is_cordoned().await?.then_some(()).context("it is not") }).await?;
        ensure!(interrupt.send(other.clone()).is_ok(), "nothing waits to interrupt the test");
        std::future::pending().await
    });
    let other = tokio::select! {
        Ok(other) = interrupted => other,
        result = test => bail!("the test ended before it was interrupted: {result:?}"),
    };

    tenant.clean_up_others().await?;
    ensure!(!is_cordoned().await?, "{node} is still cordoned");
    for (kind, selector) in
        [("Migration", other.own_selector()), ("Plan", other.own_selector()), ("Database", "".into())]
    {
        ensure!(other.list(kind, &selector).await?.is_empty(), "a {kind} is left");
    }
    let own = tenant.get("Namespace", &tenant.namespace).await?;
    ensure!(own["metadata"]["deletionTimestamp"].is_null(), "the running test's namespace was deleted");
    Ok(())
}
