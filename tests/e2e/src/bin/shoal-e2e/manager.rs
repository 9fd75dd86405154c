//! The manager as a process: idle, killed, stopped, and run from outside.

use std::fs::File;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{MANAGER_NAMESPACE, Managers, Outage, Tenant, e2e, ensure_eq, name_of, text, until};
use shoal_testkit::Route;
use tokio::process::{Child, Command};

#[e2e(Long, Cluster)]
async fn a_healthy_database_causes_no_write_for_a_minute(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    db.write("first").await?;
    db.add_user("reports", json!({})).await?;
    db.await_condition("FirewallEnforced=True").await?;
    tenant.await_none("Pod", "shoal.dev/probes").await?;
    // The manager publishes each Event a second late, and this one ends the set-up.
    until("the User's Event is published", || async {
        ensure!(tenant.list("Event", "").await?.iter().any(|event| event["reason"] == "Active"), "it is not");
        Ok(())
    })
    .await?;

    let managers = Managers::of(tenant);
    for pod in managers.pods().await?.iter().map(name_of) {
        managers.fetch(&pod, "/healthz").await?;
        let log = tenant.lab.kubectl(&["logs", &pod, "--namespace", MANAGER_NAMESPACE]).await?;
        ensure!(!log.is_empty(), "{pod} logs nothing");
        for line in log.lines() {
            let entry: Value = serde_json::from_str(line).with_context(|| format!("this is not JSON: {line}"))?;
            ensure!(entry["level"].is_string(), "this has no level: {line}");
        }
        ensure!(!log.contains(&db.binding().await?.password), "{pod} logs a password");
    }
    for series in ["shoal_reconciles_total", "shoal_api_writes_total", "shoal_reconcile_seconds_count"] {
        let counted = managers.metric(&format!("{series}{{controller=\"database\"")).await?;
        ensure!(counted > 0.0, "{series} counts nothing");
    }

    let mut audit = tenant.lab.audit_log()?;
    tokio::time::sleep(Duration::from_secs(60)).await;
    let writes = audit.read()?.into_iter().filter(|write| write.user.starts_with("system:serviceaccount:"));
    let (renewals, others): (Vec<_>, Vec<_>) = writes.partition(|write| write.resource == "leases");
    ensure!(!renewals.is_empty(), "the audit log does not show the manager");
    ensure!(others.is_empty(), "an idle Shoal wrote {others:#?}");
    Ok(())
}

#[e2e(Full, Outage(Managers))]
async fn provisioning_survives_the_death_of_every_manager(tenant: &Tenant, outage: &Outage) -> Result<()> {
    outage.await_last_moment().await?;
    let db = tenant.order("orders", 3, json!({})).await?;
    until("provisioning has begun", || tenant.get("Member", "orders-1")).await?;
    outage.begin().await?;
    let status = &tenant.get("Database", "orders").await?["status"];
    ensure!(status["readyMembers"] != 3, "provisioning was over before the managers died");

    outage.end().await?;
    db.await_whole(3).await?;
    ensure_eq!(db.list("PersistentVolumeClaim").await?.len(), 3);
    db.write("first").await?;
    db.await_notes(Route::ReadOnly, &["first"]).await
}

#[e2e(Full, Cluster)]
async fn what_came_while_another_held_the_lease_is_done_afterwards(tenant: &Tenant) -> Result<()> {
    let managers = Managers::of(tenant);
    managers.scale(1).await?;
    let await_leaders = async |count: f64| {
        until(&format!("{count} managers lead"), || async {
            ensure_eq!(managers.metric("shoal_leader").await?, count);
            Ok(())
        })
        .await
    };
    let give_lease = async |holder: Value| {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 60});
        managers.patch("Lease", "shoal-manager", json!({"spec": spec})).await
    };
    await_leaders(1.0).await?;
    give_lease("another".into()).await?;
    await_leaders(0.0).await?;

    let db = tenant.order("orders", 1, json!({})).await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    ensure!(tenant.find("Formation", "orders").await?.is_none(), "a manager worked without the Lease");
    give_lease(Value::Null).await?;
    db.await_whole(1).await
}

#[e2e(Full, Cluster)]
async fn managers_outside_the_cluster_run_only_the_chosen_controllers(tenant: &Tenant) -> Result<()> {
    let managers = Managers::of(tenant);
    let program = shoal_e2e::built("shoal-manager")?;
    ensure!(!managers.lease_holder().await?.is_empty(), "no manager holds the Lease");
    managers.scale(0).await?;
    ensure_eq!(managers.lease_holder().await?, "");

    let logs = tenant.lab.repository().join("target/diagnostics").join(&tenant.namespace);
    std::fs::create_dir_all(&logs)?;
    let start = |controllers: &str| -> Result<Child> {
        let log = File::create(logs.join(format!("manager-{controllers}.log")))?;
        let mut manager = Command::new(&program);
        manager.args(["--controllers", controllers, "--namespace", &tenant.namespace, "--listen=127.0.0.1:0"]);
        manager.arg("--agent-image=lab.test/shoal-agent:dev").arg("--kubeconfig").arg(tenant.lab.kubeconfig());
        Ok(manager.stdout(log.try_clone()?).stderr(log).kill_on_drop(true).spawn()?)
    };

    let db = tenant.order("orders", 1, json!({})).await?;
    ensure_eq!(tenant.get("Database", "orders").await?["status"]["observedGeneration"], -1);
    let first = start("database")?;
    db.await_condition("Ready=False/Provisioning").await?;
    let formation = until("the Formation exists", || tenant.get("Formation", "orders")).await?;
    ensure_eq!(text(&formation["spec"]["template"]["agentImage"]), "lab.test/shoal-agent:dev");
    ensure!(
        formation["status"]["conditions"].is_null() && db.members().await?.is_empty(),
        "a controller ran that was not chosen"
    );

    let mut second = start("formation,member,leadership,routing,certificate")?;
    db.await_whole(1).await?;
    db.write("first").await?;

    // With no manager to undo it, Kubernetes has time to make a slice for a selector.
    second.kill().await?;
    tenant.patch("Service", "orders-rw", json!({"spec": {"selector": {"shoal.dev/database": "orders"}}})).await?;
    let await_slices = async |count: usize| {
        until(&format!("orders-rw has {count} slices"), || async {
            ensure_eq!(tenant.list("EndpointSlice", "kubernetes.io/service-name=orders-rw").await?.len(), count);
            Ok(())
        })
        .await
    };
    await_slices(2).await?;
    let third = start("routing")?;
    await_slices(1).await?;
    db.write("second").await?;
    ensure_eq!(tenant.list("EndpointSlice", "kubernetes.io/service-name=orders-rw").await?.len(), 1);
    for mut manager in [first, third] {
        manager.kill().await?;
    }
    Ok(std::fs::remove_dir_all(logs)?)
}
