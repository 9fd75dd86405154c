//! PVCs, and the nodes that hold them.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use shoal_e2e::{
    Db, Tenant, await_writes, check_condition, check_mentions, check_nothing_lost, e2e, ensure_eq, items, name_of,
    step, text, until,
};
use shoal_lab::{Engine, Node};
use shoal_testkit::Route;

const INSTANCE: &str = "app.kubernetes.io/instance";

/// What Argo CD's label tracking would prune for an Application `orders`.
async fn check_nothing_to_prune(tenant: &Tenant) -> Result<()> {
    let kinds =
        "all,pvc,secrets,configmaps,serviceaccounts,roles,rolebindings,endpointslices,networkpolicies,pdb,shoal";
    let found = tenant.kubectl(&["get", kinds, &format!("--selector={INSTANCE}=orders"), "--output=json"]).await?;
    let found: serde_json::Value = serde_json::from_str(&found)?;
    let is_own = |one: &&serde_json::Value| one["kind"] != "Bucket" && one["metadata"]["namespace"] == tenant.namespace;
    let own: Vec<_> = items(&found["items"]).iter().filter(is_own).collect();
    ensure!(own.iter().any(|one| one["kind"] == "Pod"), "the selector does not even match the pod");
    for object in own {
        ensure!(object["metadata"]["ownerReferences"].is_array(), "{} {} matches", object["kind"], name_of(object));
    }
    for bucket in tenant.buckets().await? {
        ensure!(tenant.get("Bucket", &bucket).await?["metadata"]["labels"][INSTANCE].is_null(), "{bucket} matches");
    }
    Ok(())
}

/// Fails unless `kubectl delete` with these arguments is refused in these words.
async fn check_refused(tenant: &Tenant, what: &[&str], parts: &[&str]) -> Result<()> {
    let refusal = tenant.kubectl(&[&["delete", "--dry-run=server"], what].concat()).await.err();
    check_mentions(&format!("{:#}", refusal.with_context(|| format!("{what:?} may be deleted"))?), parts)
}

/// Waits until none of the PVCs with these UIDs is left, and the database is whole.
async fn await_new_volumes(db: &Db, old: &[String], members: usize) -> Result<()> {
    until("the old PVCs are gone", || async {
        let claims = db.uids("PersistentVolumeClaim").await?;
        ensure!(claims.len() == members && !claims.values().any(|uid| old.contains(uid)), "they are {claims:?}");
        Ok(())
    })
    .await?;
    db.await_whole(members).await
}

#[e2e(Full, Namespace)]
async fn neither_argo_cd_nor_a_tenant_deletes_a_protected_volume(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({"deletionProtection": true})).await?;
    let checks = async {
        check_nothing_to_prune(tenant).await?;
        // As the last release labelled them.
        let (pods, label) = (db.uids("Pod").await?, json!({"metadata": {"labels": {INSTANCE: "orders"}}}));
        tenant.patch("PersistentVolumeClaim", "orders-1", label.clone()).await?;
        tenant.patch("Bucket", tenant.buckets().await?.first().context("there is no Bucket")?, label).await?;
        until("the label is removed", || check_nothing_to_prune(tenant)).await?;
        ensure_eq!(db.uids("Pod").await?, pods);

        for what in [&["pvc/orders-1"][..], &["pvc", "--all"]] {
            check_refused(tenant, what, &["Database orders", "deletionProtection"]).await?;
        }
        // Shoal itself still replaces a member, here because its PersistentVolume is deleted.
        db.write("kept").await?;
        let claim = tenant.get("PersistentVolumeClaim", "orders-1").await?;
        tenant.delete("PersistentVolume", &text(&claim["spec"]["volumeName"])).await?;
        check_mentions(&db.await_warning("VolumeDeleted").await?, &["orders-1"])?;
        await_new_volumes(&db, &[text(&claim["metadata"]["uid"])], 1).await?;
        db.await_notes(Route::ReadWrite, &["kept"]).await
    };
    let checked = checks.await;
    db.edit(json!({"deletionProtection": false})).await.and(checked)
}

#[e2e(Full, Namespace, PostgreSQL)]
#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, MongoDB)]
async fn deleted_pvcs_are_copied_before_any_pod_goes(tenant: &Tenant, engine: Engine) -> Result<()> {
    let db = tenant.start("orders", &tenant.offer(engine, json!({})).await?, json!({})).await?;
    db.write("kept").await?;
    let ledger = db.light_ledger().await?;

    // `suspend` holds the copy back, so that there is time to try each way of losing the pod.
    let old = Vec::from_iter(db.uids("PersistentVolumeClaim").await?.into_values());
    db.suspend().await?;
    tenant.delete("PersistentVolumeClaim", "orders-1").await?;
    check_mentions(&db.await_condition("Degraded=True/VolumeDeleted").await?, &["orders-1"])?;
    for what in ["pod/orders-1", "members.shoal.dev/orders-1", "formation/orders"] {
        until("admission has seen the deletion", || {
            check_refused(tenant, std::slice::from_ref(&what), &["PVC orders-1"])
        })
        .await?;
    }
    tenant.kubectl(&["delete", "--dry-run=server", "--force", "pod/orders-1"]).await?;
    let restart = db.ask("restart", json!({"restart": {}})).await?;
    db.resume().await?;
    step("one member", await_new_volumes(&db, &old, 1)).await?;
    restart.await_success().await?;

    db.edit(json!({"members": 3})).await?;
    db.await_whole(3).await?;
    let old = Vec::from_iter(db.uids("PersistentVolumeClaim").await?.into_values());
    tenant.delete_all("PersistentVolumeClaim", &db.selector()).await?;
    db.operate(json!({"restart": {}})).await?;
    step("three members", await_new_volumes(&db, &old, 3)).await?;
    db.await_notes(Route::ReadWrite, &["kept"]).await?;
    check_nothing_lost(ledger).await
}

/// The Plans' node selector does what a cordon would, and disturbs no other test.
#[e2e(Full, Namespace, PostgreSQL)]
#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, MongoDB)]
async fn members_that_share_a_node_count_once_and_are_separated(tenant: &Tenant, engine: Engine) -> Result<()> {
    let key = format!("test.shoal.dev/{engine}");
    let open = async |node: Node, value: Option<&str>| {
        tenant.patch("Node", &node.to_string(), json!({"metadata": {"labels": {&key: value}}})).await
    };
    let checks = async {
        open(Node::Node1, Some(&tenant.namespace)).await?;
        open(Node::Node2, Some(&tenant.namespace)).await?;
        let plan = tenant.offer(engine, json!({"pods": {"nodeSelector": {&key: tenant.namespace}}})).await?;
        let db = tenant.start("orders", &plan, json!({"members": 3})).await?;
        check_mentions(&db.await_condition("Degraded=True/SharedNode").await?, &["share node"])?;
        step("a commit needs the other node", check_one_node_is_not_enough(&db, engine)).await?;

        let ledger = db.light_ledger().await?;
        open(Node::Node3, Some(&tenant.namespace)).await?;
        db.await_condition("Degraded=False/Healthy").await?;
        db.await_whole(3).await?;
        check_nothing_lost(ledger).await
    };
    let checked = checks.await;
    try_join_all(Node::REGULAR.map(|node| open(node, None))).await.and(checked)
}

#[e2e(Full, Cluster, PostgreSQL)]
#[e2e(Full, Cluster, MongoDB)]
async fn four_members_on_three_nodes_survive_the_node_that_has_two(tenant: &Tenant, engine: Engine) -> Result<()> {
    let db = tenant.start("orders", engine.plan(), json!({"members": 4})).await?;
    db.await_whole(4).await?;
    let members = db.members().await?;
    let nodes = try_join_all(members.iter().map(|member| db.node(member))).await?;
    let is_shared = |node: &&Node| nodes.iter().filter(|other| other == node).count() > 1;
    let shared = *nodes.iter().find(is_shared).context("no members share a node")?;
    let ledger = db.light_ledger().await?;

    tenant.lab.cut_node(shared).await?;
    await_writes(&ledger).await?;
    tenant.lab.heal_all().await?;
    db.await_whole(4).await?;
    check_nothing_lost(ledger).await
}

/// Lets the node with two members lead, and takes down the member on the other.
async fn check_one_node_is_not_enough(db: &Db, engine: Engine) -> Result<()> {
    let mut sides = [db.members_on(Node::Node1).await?, db.members_on(Node::Node2).await?];
    sides.sort_by_key(Vec::len);
    let lone = sides[0].first().context("all members are on one node")?;
    if db.leader().await? == *lone {
        db.operate(json!({"switchover": {}})).await?;
        db.await_whole(3).await?;
    }
    let session = db.session(Route::ReadWrite).await?;
    let write = async |note| session.add_note(note).await.is_ok() && session.confirm().await;
    ensure!(write("before").await, "a write is not confirmed while every member is up");
    // While the Database is suspended, the member gets no new pod.
    db.suspend().await?;
    db.delete_pod(lone).await?;
    // Only silence can show that a write is not confirmed. A slow machine cannot make this fail.
    let written = tokio::time::timeout(std::time::Duration::from_secs(3), write("alone")).await;
    db.resume().await?;
    ensure!(written != Ok(true), "{engine} confirmed a write that only the leader's node has");
    db.await_whole(3).await
}

#[e2e(Full, Namespace)]
async fn a_hibernated_database_without_an_archive_holds_its_node(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    let node = db.node("orders-1").await?;
    db.write("kept").await?;
    db.edit(json!({"hibernate": true})).await?;
    db.await_condition("Ready=True/Hibernated").await?;
    let await_held = || {
        until("a placeholder runs on the node", || async {
            let pod = tenant.get("Pod", "orders-1-placeholder").await?;
            check_condition(&pod, "Ready=True")?;
            let annotations = &pod["metadata"]["annotations"];
            ensure_eq!(annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], "false");
            ensure_eq!(annotations["karpenter.sh/do-not-disrupt"], "true");
            ensure_eq!(pod["spec"]["nodeName"], node.to_string());
            Ok(())
        })
    };
    await_held().await?;
    db.delete_pod("orders-1-placeholder").await?;
    await_held().await?;

    db.edit(json!({"hibernate": false})).await?;
    db.await_notes(Route::ReadWrite, &["kept"]).await?;
    tenant.await_none("Pod", "shoal.dev/role=placeholder").await
}
