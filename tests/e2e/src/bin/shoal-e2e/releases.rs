//! Upgrading and uninstalling Shoal itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{
    Db, MANAGER_NAMESPACE, Managers, Tenant, await_writes, built, check_mentions, check_nothing_lost, e2e, ensure_eq,
    step, text, until,
};
use shoal_lab::{EARLIER_VARIABLE, Run};
use tokio::process::Command;

const PRESENT: &str = "lab.test/shoal-agent:dev";

/// Installs the earlier release that the lab has built, and returns its agent's image.
async fn install_earlier(tenant: &Tenant) -> Result<String> {
    let (lab, folder) = (&tenant.lab, PathBuf::from(std::env::var(EARLIER_VARIABLE).context("run `cargo lab test`")?));
    let (manager, agent) = (folder.join("bin/shoal-manager"), folder.join("bin/shoal-agent"));
    let (manager, node, agent) = tokio::try_join!(
        lab.load_manager("earlier-manager", &manager),
        lab.load_node_manager("earlier-node", &manager),
        lab.load_binary("earlier-agent", &agent, None, Vec::new()),
    )?;
    let images = [("manager", &manager), ("nodeFirewall", &node), ("agent", &agent)];
    let values = images.map(|(part, image)| format!("{part}.image={}", image.reference));
    lab.upgrade_shoal_plainly(&folder.join("source/manifests/chart"), &values.each_ref().map(String::as_str)).await?;
    Ok(agent.reference)
}

/// Runs `work` under the earlier release, and then upgrades Shoal to this build, whether or not it succeeded.
pub async fn before_upgrading<T>(tenant: &Tenant, work: impl AsyncFnOnce(String) -> Result<T>) -> Result<T> {
    let outcome = step("the last release", async { work(install_earlier(tenant).await?).await }).await;
    tenant.lab.upgrade_shoal(&tenant.lab.chart(), &[]).await?;
    Managers::of(tenant).scale(2).await?;
    outcome
}

/// Brings this build's agent to the tenant's Databases that run a Release, and returns the Rollout's summary.
pub async fn roll_out_agent(tenant: &Tenant, release: &str) -> Result<String> {
    let spec = json!({"release": release, "namespaceSelector": tenant.namespace_selector(), "soak": "1s"});
    let rollout = tenant.publish("Rollout", "agent", spec).await?;
    tenant.await_condition("Rollout", &rollout, "Ready=True").await
}

/// The UID and the agent of each pod, the pooler's too.
async fn agents(db: &Db) -> Result<BTreeMap<String, String>> {
    let pods = db.tenant.list("Pod", "shoal.dev/database").await?;
    Ok(pods
        .iter()
        .map(|pod| (text(&pod["metadata"]["uid"]), text(&pod["spec"]["initContainers"][0]["image"])))
        .collect())
}

async fn check_all_run(db: &Db, agent: &str, count: usize) -> Result<()> {
    ensure_eq!(Vec::from_iter(agents(db).await?.into_values()), vec![agent; count]);
    Ok(())
}

#[e2e(Core, EarlierRelease)]
async fn upgrading_shoal_restarts_no_database_and_a_rollout_brings_the_agent(tenant: &Tenant) -> Result<()> {
    let before = async |earlier| {
        let spec = json!({"members": 3, "pooler": {"instances": 1}});
        let db = tenant.provision_as(spec, json!({"failureTimeout": "10s"})).await?;
        let session = db.connect(shoal_testkit::Route::ReadWrite).await?;
        anyhow::Ok((db.light_ledger().await?, session, agents(&db).await?, db, earlier))
    };
    let (ledger, session, pods, db, earlier) = before_upgrading(tenant, before).await?;

    // Once an edit has gone through the new managers, they have seen all that there is.
    db.suspend().await?;
    db.resume().await?;
    db.await_whole(3).await?;
    session.batch_execute("select").await?;
    ensure_eq!((agents(&db).await?, db.term().await?), (pods.clone(), 1));

    db.operate(json!({"switchover": {}})).await?;
    db.await_whole(3).await?;
    let leader = db.leader().await?;
    db.delete_pod(&leader).await?;
    db.await_leader_other_than(&leader).await?;
    db.await_whole(3).await?;
    check_all_run(&db, &earlier, pods.len()).await?;

    check_mentions(&roll_out_agent(tenant, &tenant.own("orders")).await?, &["1 updated"])?;
    until("the pooler has followed", || check_all_run(&db, PRESENT, pods.len())).await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Cluster)]
async fn uninstalling_leaves_databases_running_and_helm_upgrades_the_definitions(tenant: &Tenant) -> Result<()> {
    let (lab, db, scratch) = (&tenant.lab, tenant.provision(1).await?, tempfile::tempdir()?);
    let (ledger, pods) = (db.light_ledger().await?, agents(&db).await?);
    lab.helm_command().arg("package").arg(lab.chart()).arg("--destination").arg(scratch.path()).run().await?;
    let packaged = scratch.path().join(format!("shoal-{}.tgz", env!("CARGO_PKG_VERSION")));
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/timeout";
    let outdate = async || {
        let patch = format!("--patch={}", json!([{"op": "remove", "path": field}]));
        lab.kubectl(&["patch", "crd", "chartservices.shoal.dev", "--type=json", &patch]).await
    };

    let without = async {
        lab.helm(&["uninstall", MANAGER_NAMESPACE, "--namespace", MANAGER_NAMESPACE, "--wait"]).await?;
        Managers::of(tenant).await_none("Pod", "app.kubernetes.io/part-of=shoal").await?;
        await_writes(&ledger).await?;
        db.await_whole(1).await?;
        outdate().await?;
        let mut manager = Command::new(built("shoal-manager")?);
        let refusal = manager.args(["--controllers=database", "--listen=127.0.0.1:0"]).capture("").await?;
        ensure!(!refusal.success, "the manager has started with an old CRD");
        check_mentions(&refusal.stdout, &["chartservices.shoal.dev is older", "spec.timeout", "install-crds"])
    };
    let without = without.await;
    lab.upgrade_shoal(&packaged, &[]).await?;
    without?;

    outdate().await?;
    lab.upgrade_shoal(&packaged, &[]).await?;
    let definition = tenant.get("CustomResourceDefinition", "chartservices.shoal.dev").await?;
    ensure!(definition.pointer(field).is_some(), "helm upgrade has left the CRD as it was");
    db.suspend().await?;
    db.resume().await?;
    ensure_eq!((agents(&db).await?, db.term().await?), (pods, 1));
    check_nothing_lost(ledger).await
}
