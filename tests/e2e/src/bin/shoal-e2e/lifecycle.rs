//! A Database from its creation to its deletion.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kube::api::DeleteParams;
use serde_json::json;
use shoal_e2e::{Tenant, check_mentions, check_nothing_lost, e2e, ensure_eq, items, name_of, step, text, until};
use shoal_lab::Run;
use shoal_testkit::Route;
use tokio::process::Command;

#[e2e(Core, Namespace)]
async fn the_demo_gives_a_labelled_database_spread_over_nodes(tenant: &Tenant) -> Result<()> {
    let shown = Command::new(tenant.lab.own_program()).args(["demo-inside", &tenant.namespace]).run().await?;
    check_mentions(&shown, &["wrote order 1", "a replica has order 1: herring", "cargo lab down"])?;

    let db = tenant.db("orders");
    db.await_whole(3).await?;
    let [leader, first, second] = db.roles().await?;
    let status = &tenant.get("Database", "orders").await?["status"];
    ensure_eq!(status["leader"], leader);
    ensure_eq!(status["binding"]["name"], "orders-app");
    db.await_endpoints(Route::ReadWrite, &[&leader]).await?;
    db.await_endpoints(Route::ReadOnly, &[&first, &second]).await?;

    let pods = db.list("Pod").await?;
    ensure_eq!(pods.iter().map(|pod| text(&pod["spec"]["nodeName"])).collect::<BTreeSet<_>>().len(), 3);
    until("each pod's label gives its role", || async {
        for pod in db.list("Pod").await? {
            let role = if name_of(&pod) == leader { "leader" } else { "replica" };
            ensure_eq!(pod["metadata"]["labels"]["shoal.dev/role"], role);
        }
        Ok(())
    })
    .await?;

    let shoals = ["Formation", "Member", "Leadership", "Certificate"];
    for kind in ["Pod", "PersistentVolumeClaim", "Service", "EndpointSlice", "Secret"].into_iter().chain(shoals) {
        // The firewall's probe has to look like a stranger.
        let objects = tenant.list(kind, "!shoal.dev/probes").await?;
        ensure!(!objects.is_empty(), "there is no {kind}");
        for object in objects {
            let labels = &object["metadata"]["labels"];
            let labelled = labels["shoal.dev/database"] == "orders"
                && (labels["app.kubernetes.io/instance"] == "orders") == (kind != "PersistentVolumeClaim")
                && labels["app.kubernetes.io/managed-by"] == "shoal"
                && labels["app.kubernetes.io/name"].is_string();
            ensure!(labelled, "{kind} {} has the labels {labels}", name_of(&object));
        }
    }
    check_mentions(&tenant.kubectl(&["get", "shoal"]).await?, &["database.shoal.dev/orders", "LEADER", &leader])
}

#[e2e(Full, Demo)]
async fn the_labs_pg_restore_reads_what_its_pg_dump_writes(tenant: &Tenant) -> Result<()> {
    let (db, dump) = (tenant.provision(1).await?, tempfile::NamedTempFile::new()?);
    db.write("dumped").await?;
    let binding = db.binding().await?;
    let client = |program: &str| {
        let mut command = Command::new(program);
        command.args(["--host", &binding.host, "--username", &binding.username, "--dbname", &binding.database]);
        command.env("PGPASSWORD", &binding.password);
        command
    };
    client("pg_dump").args(["--format=custom", "--table=notes", "--file"]).arg(dump.path()).run().await?;
    db.execute("drop table notes").await?;
    client("pg_restore").arg(dump.path()).run().await?;
    db.await_notes(Route::ReadWrite, &["dumped"]).await
}

/// Each Plan and each Release gets a database of one member.
#[e2e(Long, Demo)]
async fn every_plan_of_the_catalog_works_after_the_demo(tenant: &Tenant) -> Result<()> {
    let catalog = std::fs::read_to_string(tenant.lab.repository().join("manifests/catalog/catalog.yaml"))?;
    let (mut plans, mut tried) = (tenant.read_yaml(&catalog).await?, BTreeSet::new());
    plans.retain(|object| object["kind"] == "Plan");
    ensure!(!plans.is_empty(), "the catalog has no Plan");
    for plan in plans {
        for (index, release) in items(&plan["spec"]["releases"]).iter().map(text).enumerate() {
            // Plans share Releases, so each further one is tried on the first Plan that offers it.
            if tried.insert(release.clone()) || index == 0 {
                let version = tenant.get("Release", &release).await?["spec"]["version"].take();
                let (name, spec) = (format!("{}-{index}", name_of(&plan)), json!({"version": version}));
                let db = step(&name, tenant.start(&name, &name_of(&plan), spec)).await?;
                step(&name, db.write("first")).await?;
                db.delete().await?;
            }
        }
    }
    Ok(())
}

#[e2e(Full, Namespace)]
async fn scaling_keeps_the_data(tenant: &Tenant) -> Result<()> {
    let db = tenant.db("orders");
    db.apply(json!({"plan": tenant.publish_plan("orders", json!({})).await?})).await?;
    db.await_whole(1).await?;
    db.write("first").await?;
    let ledger = db.light_ledger().await?;
    for members in [3, 5, 2] {
        tenant.kubectl(&["scale", "database/orders", &format!("--replicas={members}")]).await?;
        db.await_whole(members).await?;
        for member in db.members().await? {
            db.await_answer(&member, "select note from notes", "first").await?;
        }
    }
    until("the retired members' volumes are gone", || async {
        ensure_eq!(db.list("PersistentVolumeClaim").await?.len(), 2);
        Ok(())
    })
    .await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_database_waits_for_a_plan_that_appears_later(tenant: &Tenant) -> Result<()> {
    let (db, plan) = (tenant.db("orders"), tenant.own("late"));
    db.apply(json!({"plan": plan})).await?;
    check_mentions(&db.await_condition("Stalled=True/UnknownPlan").await?, &[&plan, "set plan to", "postgres-ha"])?;
    ensure!(db.list("Pod").await?.is_empty(), "it has pods without a Plan");

    tenant.publish_plan("late", json!({})).await?;
    db.await_whole(1).await?;
    db.write("first").await
}

#[e2e(Full, Namespace)]
async fn deletion_keeps_the_volumes_unless_told_otherwise(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    db.write("kept").await?;
    let claims = db.uids("PersistentVolumeClaim").await?;

    tenant.delete_with("Database", "orders", &DeleteParams::foreground()).await?;
    for kind in ["Database", "Pod", "Service", "Secret", "Member", "Leadership"] {
        tenant.await_none(kind, "").await?;
    }
    ensure_eq!(db.uids("PersistentVolumeClaim").await?, claims);

    db.apply(json!({"plan": tenant.own("orders"), "members": 3, "deletionPolicy": "Delete"})).await?;
    db.await_whole(3).await?;
    db.await_notes(Route::ReadWrite, &["kept"]).await?;
    ensure_eq!(db.uids("PersistentVolumeClaim").await?, claims);

    tenant.delete("Database", "orders").await?;
    tenant.await_none("Database", "").await?;
    tenant.await_none("PersistentVolumeClaim", "").await
}
