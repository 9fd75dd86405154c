//! What people type, right and wrong.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, check_mentions, e2e, ensure_eq, until};
use shoal_lab::PostgresImage;
use shoal_testkit::Route;

fn database(name: &str, spec: &str) -> String {
    format!("apiVersion: shoal.dev/v1alpha1\nkind: Database\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

async fn check_refused(tenant: &Tenant, manifest: &str, mentions: &[&str]) -> Result<()> {
    let output = tenant.lab.try_apply(&tenant.namespace, manifest).await?;
    ensure!(!output.success, "this was accepted:\n{manifest}");
    check_mentions(&output.stderr, mentions)
}

#[e2e(Core, ApiServer)]
async fn nonsense_is_refused_at_apply(tenant: &Tenant) -> Result<()> {
    for (fields, mention) in [
        ("version: 17.10", "spec.version"),
        ("version: latest", "such as \"17\""),
        ("members: 0", "spec.members"),
        ("members: 8", "spec.members"),
        ("resources: {requests: {cpu: true}}", "cpu"),
        ("resources: {limits: {memory: lots}}", "such as 512Mi"),
        ("storage: {size: -1}", "spec.storage.size"),
        ("deletionPolicy: Shred", "spec.deletionPolicy"),
        ("backups: {retention: 6M}", "months or minutes"),
        ("replicas: 3", "unknown field"),
    ] {
        check_refused(tenant, &database("orders", &format!("plan: postgres-dev, {fields}")), &[mention]).await?;
    }
    check_refused(tenant, &database("orders", "members: 1"), &["spec.plan"]).await?;
    check_refused(tenant, &database(&"a".repeat(41), "plan: postgres-dev"), &["at most 40 characters"]).await?;
    check_refused(tenant, &database("orders.eu", "plan: postgres-dev"), &["no dot"]).await?;

    let operation = "apiVersion: shoal.dev/v1alpha1\nkind: Operation\nmetadata: {name: both}\n\
                     spec: {databaseRef: {name: orders}, switchover: {}, restart: {}}";
    check_refused(tenant, operation, &["exactly one of"]).await?;

    let release = tenant.publish_release("fixed", "17.10", PostgresImage::V17).await?;
    let edit = tenant.patch("Release", &release, json!({"spec": {"image": "postgres:18.6"}})).await;
    check_mentions(&format!("{edit:?}"), &["a Release never changes"])
}

#[e2e(Full, Namespace)]
async fn input_is_read_as_people_type_it(tenant: &Tenant) -> Result<()> {
    let (name, plan) = ("a".repeat(40), tenant.publish_plan("typed", json!({})).await?);
    let spec = format!(
        "plan: {plan}, version: 17, deletionPolicy: delete, members: 2, \
         resources: {{requests: {{cpu: 0.01, memory: 192Mi}}, limits: {{cpu: 0.5, memory: 1GiB}}}}"
    );
    tenant.lab.apply(&tenant.namespace, &database(&name, &spec)).await?;
    let db = tenant.db(&name);
    db.await_whole(2).await?;
    ensure_eq!(tenant.get("Database", &name).await?["status"]["version"], "17.10");
    let pod = tenant.get("Pod", &db.leader().await?).await?;
    ensure_eq!(pod["spec"]["containers"][0]["resources"]["limits"], json!({"cpu": "500m", "memory": "1Gi"}));

    tenant.delete("Database", &name).await?;
    tenant.await_none("PersistentVolumeClaim", "").await
}

#[e2e(Full, Namespace)]
async fn a_wrong_edit_stalls_and_leaves_the_pods_alone(tenant: &Tenant) -> Result<()> {
    let limits = json!({"members": {"max": 3}, "memory": {"max": "1Gi"}, "storage": {"max": "2Gi"}});
    let plan = tenant.publish_plan("small", json!({"limits": limits})).await?;
    let newer = tenant.publish_release("newer", "18.6", PostgresImage::V18).await?;
    let newer = tenant.publish_plan("newer", json!({"releases": [newer]})).await?;

    let db = tenant.db("orders");
    db.apply(json!({"plan": plan, "version": "15"})).await?;
    let message = db.await_condition("Stalled=True/UnknownVersion").await?;
    check_mentions(&message, &["version 15", "set version to", "17.10"])?;

    db.apply(json!({"plan": plan, "storage": {"className": "lcoal"}})).await?;
    check_mentions(&db.await_condition("Stalled=True/UnknownStorageClass").await?, &["lcoal", "one of: fixed, local"])?;

    let right = json!({"plan": plan, "members": 1, "storage": {"size": "600Mi"}});
    db.apply(right.clone()).await?;
    db.await_whole(1).await?;
    db.write("kept").await?;
    let pods = db.uids("Pod").await?;

    for (field, value, reason, mentions) in [
        ("plan", json!("no-such-plan"), "UnknownPlan", ["plan no-such-plan", "set plan to"]),
        ("plan", json!(newer), "EngineChanged", ["PostgreSQL 17", "set plan back"]),
        ("version", json!("18"), "UnknownVersion", ["version 18", "set version back"]),
        ("members", json!(5), "OutOfBounds", ["members is 5", "ask for less"]),
        ("resources", json!({"limits": {"memory": "64Gi"}}), "OutOfBounds", ["memory", "limit of 1Gi"]),
        ("resources", json!({"limits": {"memory": "64Mi"}}), "OutOfBounds", ["memory", "128Mi"]),
        ("storage", json!({"size": "1Ti"}), "OutOfBounds", ["storage.size", "ask for less"]),
        ("storage", json!({"size": "512Mi"}), "StorageShrunk", ["storage.size", "600Mi or more"]),
        ("storage", json!({"className": "fast"}), "UnknownStorageClass", ["class fast", "storage.className"]),
        ("storage", json!({"size": "1Gi", "maxSize": "600Mi"}), "OutOfBounds", ["storage.maxSize", "lower one"]),
        (
            "maintenanceWindow",
            json!({"start": "0 25 * * *", "duration": "1h"}),
            "InvalidWindow",
            ["0 25", "no schedule"],
        ),
    ] {
        let mut wrong = right.clone();
        wrong[field] = value;
        db.apply(wrong).await?;
        check_mentions(&db.await_condition(&format!("Stalled=True/{reason}")).await?, &mentions)?;
        db.await_notes(Route::ReadWrite, &["kept"]).await?;
    }

    db.apply(right).await?;
    db.await_whole(1).await?;
    ensure_eq!(db.uids("Pod").await?, pods);
    until("the stall was announced as an Event", || async {
        let events = tenant.list("Event", "").await?;
        ensure!(events.iter().any(|event| event["reason"] == "StorageShrunk"), "there is none");
        Ok(())
    })
    .await
}
