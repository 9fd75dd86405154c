//! The loss of the whole cluster.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, check_mentions, e2e, ensure_eq, keys, text};
use shoal_lab::{Run, outside};
use shoal_testkit::Route;

#[e2e(Long, Cluster)]
async fn databases_come_back_on_a_new_cluster(tenant: &Tenant) -> Result<()> {
    let plan = tenant.publish_backed_plan(json!({}), json!({})).await?;
    let db = tenant.start_backed("orders", json!({"members": 2})).await?;
    db.stock(20_000).await?;
    db.await_condition("Archiving=True").await?;
    db.operate(json!({"switchover": {}})).await?;
    db.write_and_archive("last").await?;
    let (checksum, store) = (db.checksum().await?, tenant.own("store"));
    let secret = format!("{store}-recovery-key");
    let key = tenant.platform().get("Secret", &secret).await?["data"].take();
    let status = tenant.get("ObjectStore", &store).await?["status"].take();
    let (public, lost) = (text(&status["recoveryKey"]), text(&status["cluster"]));

    tenant.lab.destroy_cluster().await?;
    outside(tenant.lab.own_program()).args(["up", "--for-tests"]).run().await?;
    ensure!(tenant.find("Namespace", &tenant.namespace).await?.is_none(), "the old cluster is still there");

    // As a GitOps tool would: everything at once, and the key whenever a person gets to it.
    tenant.create_namespace().await?;
    tenant.publish_plan("backed", json!({"objectStore": store})).await?;
    db.apply(json!({"plan": plan, "members": 2})).await?;
    db.await_condition("Stalled=True/UnknownObjectStore").await?;
    tenant.publish_keyless_store("store", json!({})).await?;
    check_mentions(
        &tenant.await_condition("ObjectStore", &store, "Stalled=True/RecoveryKeyMissing").await?,
        &[&public, &secret],
    )?;
    tenant.platform().create("Secret", json!({"metadata": {"name": secret}, "data": key})).await?;
    check_mentions(&tenant.await_condition("ObjectStore", &store, "Stalled=True/OtherClusters").await?, &[&lost])?;
    ensure!(db.list("Pod").await?.is_empty(), "it has started without its archive");
    tenant.patch("ObjectStore", &store, json!({"spec": {"recoverFrom": [lost]}})).await?;

    db.await_whole(2).await?;
    ensure_eq!(db.checksum().await?, checksum);
    db.await_notes(Route::ReadOnly, &["last"]).await?;
    db.await_condition("Archiving=True").await?;
    ensure_eq!(keys(&tenant.stored()?, "index/").await?.len(), 2);
    Ok(())
}
