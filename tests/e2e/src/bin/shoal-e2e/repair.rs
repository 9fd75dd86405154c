//! What Shoal puts right, and what it leaves alone.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, check_mentions, check_nothing_lost, e2e, ensure_eq, until};
use shoal_testkit::Route;

#[e2e(Full, Namespace)]
async fn what_is_deleted_or_edited_by_hand_is_put_right(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let [_, replica, _] = db.roles().await?;
    let (copy, term) = (db.copy(&replica).await?, db.term().await?);
    let ledger = db.light_ledger().await?;

    db.delete_pod(&replica).await?;
    db.await_whole(3).await?;
    ensure_eq!(db.copy(&replica).await?, copy);
    ensure_eq!(db.term().await?, term);

    for (kind, name, field, edit) in [
        ("Service", "orders-rw", "spec", json!({"selector": {"app": "other"}, "ports": [{"name": "x", "port": 1}]})),
        ("Secret", "orders-app", "data", json!({"password": "d3Jvbmc=", "uri": null})),
        ("EndpointSlice", "orders-rw", "endpoints", json!([])),
    ] {
        let before = tenant.get(kind, name).await?;
        tenant.patch(kind, name, json!({field: edit})).await?;
        until(&format!("{kind} {name} is as it was"), || async {
            ensure!(tenant.get(kind, name).await?[field] == before[field], "its {field} differs");
            Ok(())
        })
        .await?;
    }
    let password = db.binding().await?.password;
    tenant.delete("Secret", "orders-app").await?;
    tenant.delete("Service", "orders-ro").await?;
    until("the Service is back", || tenant.get("Service", "orders-ro")).await?;
    ensure!(until("the Secret is back", || db.binding()).await?.password == password, "the password changed");

    tenant.delete("Leadership", "orders").await?;
    until("the Leadership is rebuilt in a later term", || async {
        ensure!(db.term().await? > term, "it is not");
        Ok(())
    })
    .await?;
    db.await_whole(3).await?;
    ensure_eq!(db.copy(&replica).await?, copy);
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_service_or_secret_of_someone_else_is_left_alone(tenant: &Tenant) -> Result<()> {
    let foreign = [
        ("Secret", "orders-app", json!({"metadata": {"name": "orders-app"}, "stringData": {"token": "theirs"}})),
        ("Service", "orders-rw", json!({"metadata": {"name": "orders-rw"}, "spec": {"ports": [{"port": 80}]}})),
    ];
    let mut found = Vec::new();
    for (kind, name, object) in foreign {
        tenant.create(kind, object).await?;
        found.push((kind, name, tenant.get(kind, name).await?));
    }
    let counted = tenant.lab.manager_metrics().await?;
    let db = tenant.order("orders", 1, json!({})).await?;
    for (kind, name, before) in found {
        until(&format!("the status blames {kind} {name}"), || async {
            check_mentions(&db.await_condition("Stalled=True/NameTaken").await?, &[name, "remove it"])
        })
        .await?;
        ensure_eq!(tenant.get(kind, name).await?, before);
        tenant.delete(kind, name).await?;
    }
    let errors = r#"shoal_reconciles_total{controller="database",result="error"}"#;
    ensure!(tenant.lab.manager_metrics().await?.rise_since(&counted, errors) > 0.0, "no error was counted");
    db.await_whole(1).await
}

#[e2e(Full, Namespace)]
async fn a_suspended_database_is_not_repaired_but_still_fails_over(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(3).await?;
    let (old, ledger) = (db.leader().await?, db.light_ledger().await?);
    db.suspend().await?;
    db.edit(json!({"members": 4})).await?;
    let restart = db.ask("restart", json!({"restart": {}})).await?;
    restart.await_condition("Ready=False/Suspended").await?;

    db.delete_pod(&old).await?;
    let new = db.await_leader_other_than(&old).await?;
    db.await_endpoints(Route::ReadWrite, &[&new]).await?;
    db.write("suspended").await?;
    ensure_eq!(db.list("Pod").await?.len(), 2);

    tenant.delete("Operation", &restart.name).await?;
    db.resume().await?;
    db.await_whole(4).await?;
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn emptied_volumes_are_never_initialised_again(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    let member = db.leader().await?;
    db.write("doomed").await?;
    tenant.delete("Database", "orders").await?;
    for kind in ["Database", "Formation", "Leadership", "Pod"] {
        tenant.await_none(kind, "").await?;
    }
    db.wipe(&member).await?;

    db.apply(json!({"plan": tenant.own("orders")})).await?;
    check_mentions(&db.await_condition("Stalled=True/VolumesEmpty").await?, &["empty", "start afresh"])?;
    ensure_eq!(db.shell(&member, "find /var/lib/shoal -name PG_VERSION", &[]).await?, "");
    db.await_endpoints(Route::ReadWrite, &[]).await
}
