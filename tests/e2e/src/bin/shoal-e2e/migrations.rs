//! Emptying nodes: by a Migration, by a drain, and for an autoscaler.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use shoal_e2e::{
    Db, Tenant, check_condition, check_mentions, check_nothing_lost, closed_window, e2e, ensure_eq, items, name_of,
    text, until,
};
use shoal_lab::Node;

use crate::plugin::shoal;

fn of(node: Node, mut spec: Value) -> Value {
    spec["nodeSelector"] = json!({"matchLabels": {"kubernetes.io/hostname": node.to_string()}});
    spec
}

async fn is_cordoned(tenant: &Tenant, node: Node) -> Result<bool> {
    Ok(tenant.get("Node", &node.to_string()).await?["spec"]["unschedulable"] == true)
}

/// Waits until a new member has taken the place of one of the three.
async fn await_member(db: &Db, new: &str) -> Result<()> {
    until(&format!("{new} is one of three members"), || async {
        let members = db.members().await?;
        ensure!(members.len() == 3 && members.iter().any(|member| member == new), "they are {members:?}");
        Ok(())
    })
    .await?;
    db.await_whole(3).await
}

async fn await_summary(tenant: &Tenant, migration: &str, summary: &str) -> Result<()> {
    until(&format!("{migration} has {summary}"), || async {
        check_mentions(&check_condition(&tenant.get("Migration", migration).await?, "Ready=False")?, &[summary])
    })
    .await
}

/// How many `move` Operations there are.
async fn moves(tenant: &Tenant) -> Result<usize> {
    Ok(tenant.list("Operation", "").await?.iter().filter(|one| one["spec"]["move"].is_object()).count())
}

async fn remove(tenant: &Tenant, migration: &str) -> Result<()> {
    tenant.kubectl(&["delete", "migration", migration, "--timeout=2m"]).await.map(drop)
}

/// A database of one member and these of three, and the node of the first. On it, the second leads and the third follows.
async fn crowd(tenant: &Tenant, names: &[&str]) -> Result<(Node, Vec<Db>)> {
    let start = async |name: &str, members| {
        let db = tenant.order(name, members, json!({"failureTimeout": "10s"})).await?;
        db.await_whole(members).await.map(|()| db)
    };
    let sizes = [("single", 1)].into_iter().chain(names.iter().map(|name| (*name, 3)));
    let all = try_join_all(sizes.map(|(name, members)| start(name, members))).await?;
    let node = all[0].node("single-1").await?;
    for (index, db) in all.iter().enumerate().skip(1) {
        let (mut members, there) = (db.members().await?, db.members_on(node).await?);
        members.retain(|member| there.contains(member) == (index == 1));
        db.operate(json!({"switchover": {"to": members.first().context("the members are not spread")?}})).await?;
        db.await_whole(3).await?;
    }
    Ok((node, all))
}

/// How many members hold a copy and vote, or hold one and are on the node of a voter, which has the vote for both.
async fn count_copies(db: &Db) -> Result<usize> {
    let (members, pods) = (db.list("Member").await?, db.list("Pod").await?);
    let voters = db.register().await?["voters"].take();
    let voters: Vec<String> =
        items(&voters).iter().filter_map(|copy| Some(text(copy).split_once('.')?.0.into())).collect();
    let node = |member: &String| pods.iter().find(|pod| name_of(pod) == *member).map(|pod| &pod["spec"]["nodeName"]);
    let holders = members.iter().filter(|member| member["status"]["agent"]["copy"].is_string()).map(name_of);
    let is_beside_a_voter =
        |member: &String| node(member).is_some() && voters.iter().any(|voter| node(voter) == node(member));
    Ok(voters.len() + holders.filter(|member| !voters.contains(member) && is_beside_a_voter(member)).count())
}

/// Fails once a database has fewer copies than its size, more than one member down, or more than one Operation under way.
async fn watch_redundancy(all: &[Db], sizes: &[usize]) -> Result<()> {
    loop {
        for (db, &least) in all.iter().zip(sizes) {
            let claims = db.list("PersistentVolumeClaim").await?;
            let whole = claims.iter().filter(|claim| claim["metadata"]["deletionTimestamp"].is_null()).count();
            let copies = count_copies(db).await?;
            ensure!(whole.min(copies) >= least, "{} has {whole} volumes and {copies} copies", db.name);
            let up = db.list("Pod").await?.iter().filter(|pod| check_condition(pod, "Ready=True").is_ok()).count();
            ensure!(up + 1 >= least, "{} has {up} ready pods", db.name);
            let operations = db.list("Operation").await?;
            let is_begun =
                |one: &&Value| one["status"]["startedAt"].is_string() && one["status"]["finishedAt"].is_null();
            ensure!(operations.iter().filter(is_begun).count() <= 1, "{} has two moves under way", db.name);
        }
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    }
}

#[e2e(Full, Cluster)]
async fn a_migration_empties_a_node_and_redundancy_never_drops(tenant: &Tenant) -> Result<()> {
    let (node, all) = crowd(tenant, &["leads", "follows"]).await?;
    let ledgers = try_join_all(all.iter().map(Db::light_ledger)).await?;
    let (window, opens) = closed_window();
    for db in &all {
        db.edit(json!({"maintenanceWindow": window})).await?;
        db.await_condition("Ready=True").await?;
    }
    let name = tenant.publish("Migration", "patch", of(node, json!({"dryRun": true, "maxConcurrent": "2"}))).await?;
    check_mentions(&tenant.await_condition("Migration", &name, "Ready=False/DryRun").await?, &["3 waiting"])?;
    ensure!(!is_cordoned(tenant, node).await?, "a dry run cordoned {node}");

    let steer = async |spec: Value, wanted: &str| {
        tenant.patch("Migration", &name, json!({"spec": spec})).await?;
        tenant.await_condition("Migration", &name, wanted).await
    };
    check_mentions(&steer(json!({"dryRun": false}), "Ready=False/Waiting").await?, &["3 waiting", "window", &opens])?;
    check_mentions(&steer(json!({"deadline": "1s"}), "Stalled=True/DeadlineExceeded").await?, &["not done within 1s"])?;
    ensure_eq!((is_cordoned(tenant, node).await?, moves(tenant).await?), (true, 0));

    let emptying = async {
        steer(json!({"deadline": "1h", "urgent": true}), "Ready=False/Moving").await?;
        await_summary(tenant, &name, "0 done, 2 moving, 1 waiting").await?;
        steer(json!({"suspend": true}), "Ready=False/Suspended").await?;
        await_summary(tenant, &name, "2 done, 0 moving, 1 waiting").await?;
        try_join_all(all.iter().zip([1, 3, 3]).map(|(db, members)| db.await_whole(members))).await?;
        ensure_eq!(moves(tenant).await?, 2);
        steer(json!({"suspend": false}), "Ready=True/Emptied").await
    };
    tokio::select! {
        emptied = emptying => emptied.map(drop)?,
        dropped = watch_redundancy(&all, &[1, 3, 3]) => dropped?,
        exceeded = tenant.watch_operations(2) => exceeded?,
    }
    ensure_eq!(tenant.get("Migration", &name).await?["status"]["done"], 3);
    for ((db, members), ledger) in all.iter().zip([1, 3, 3]).zip(ledgers) {
        db.await_whole(members).await?;
        db.await_left(node).await?;
        check_nothing_lost(ledger).await?;
    }

    let second = serde_json::from_str(&shoal(tenant, &format!("migrate {node} --yes --timeout 2m -o json")).await?)?;
    check_condition(&second, "Ready=True/Emptied")?;
    for (migration, stays) in [(name, true), (name_of(&second), false)] {
        remove(tenant, &migration).await?;
        ensure_eq!(is_cordoned(tenant, node).await?, stays);
    }
    Ok(())
}

#[e2e(Full, Cluster)]
async fn a_blocked_migration_says_why_and_leaves_nothing_behind(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(3, json!({"pods": {"spread": "Nodes"}})).await?;
    let [_, replica, _] = db.roles().await?;
    let (node, pods) = (db.node(&replica).await?, db.uids("Pod").await?);
    check_mentions(
        &format!("{:#}", tenant.publish("Migration", "all", json!({"nodeSelector": {}})).await.unwrap_err()),
        &["every node"],
    )?;

    tenant.kubectl(&["cordon", &node.to_string()]).await?;
    let name = tenant.publish("Migration", "patch", of(node, json!({}))).await?;
    let message = tenant.await_condition("Migration", &name, "Ready=False/Blocked").await?;
    check_mentions(&message, &["1 blocked", &replica, "no room", "topology spread"])?;
    remove(tenant, &name).await?;
    db.await_whole(3).await?;
    ensure_eq!((db.uids("Pod").await?, is_cordoned(tenant, node).await?), (pods.clone(), true));
    Ok(())
}

#[e2e(Full, Cluster)]
async fn a_migration_that_is_deleted_half_way_leaves_the_database_as_it_was(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(1, json!({"failureTimeout": "10s"})).await?;
    let (node, ledger, pods) = (db.node("orders-1").await?, db.light_ledger().await?, db.uids("Pod").await?);
    // The new member gets a pod and a volume, and no data.
    for other in node.others() {
        tenant.lab.drop_traffic(other, node).await?;
    }
    let name = tenant.publish("Migration", "patch", of(node, json!({}))).await?;
    until("the new member runs", || async {
        ensure!(db.report("orders-2").await?.is_object(), "it says nothing");
        Ok(())
    })
    .await?;
    ensure!(is_cordoned(tenant, node).await?, "{node} is not cordoned");

    remove(tenant, &name).await?;
    ensure!(!is_cordoned(tenant, node).await?, "{node} is still cordoned");
    until("the half-built member is gone", || async {
        ensure_eq!((db.uids("Pod").await?, db.list("PersistentVolumeClaim").await?.len()), (pods.clone(), 1));
        Ok(())
    })
    .await?;
    tenant.lab.heal_all().await?;
    db.await_whole(1).await?;

    // Nor does an autoscaler take its only copy.
    tenant.taint(node, "karpenter.sh/disrupted").await?;
    db.await_left(node).await?;
    check_nothing_lost(ledger).await
}

/// Both are let loose by the same event, the return of the third member.
#[e2e(Full, Cluster)]
async fn two_migrations_wait_for_a_degraded_database_and_then_take_no_quorum(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(3, json!({"failureTimeout": "10s"})).await?;
    let ([leader, replica, absent], ledger) = (db.roles().await?, db.light_ledger().await?);
    let haven = db.hold_down(&absent).await?;
    db.await_condition("Degraded=True").await?;
    let mut names = Vec::new();
    for member in [&leader, &replica] {
        let name = tenant.publish("Migration", member, of(db.node(member).await?, json!({}))).await?;
        let message = tenant.await_condition("Migration", &name, "Ready=False/Blocked").await?;
        check_mentions(&message, &[member, "degraded", &absent])?;
        names.push(name);
    }
    ensure_eq!(moves(tenant).await?, 0);

    db.release(haven).await?;
    let emptying =
        try_join_all(names.iter().map(|name| tenant.await_condition("Migration", name, "Ready=True/Emptied")));
    tokio::select! {
        emptied = emptying => emptied.map(drop)?,
        dropped = watch_redundancy(std::slice::from_ref(&db), &[3]) => dropped?,
    }
    db.await_whole(3).await?;
    ensure_eq!(db.members_on(haven).await?, db.members().await?);
    check_nothing_lost(ledger).await
}

#[e2e(Full, Cluster)]
async fn a_plain_drain_finishes_for_three_members_and_for_one(tenant: &Tenant) -> Result<()> {
    let (node, all) = crowd(tenant, &["orders"]).await?;
    let (single, orders) = (&all[0], &all[1]);
    let (ledgers, claims) =
        (try_join_all(all.iter().map(Db::light_ledger)).await?, orders.uids("PersistentVolumeClaim").await?);
    until("the budget counts every member", || async {
        ensure_eq!(tenant.get("PodDisruptionBudget", "orders").await?["status"]["disruptionsAllowed"], 1);
        Ok(())
    })
    .await?;

    let name = node.to_string();
    let drain = ["drain", &name, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=150s"];
    tenant.kubectl(&drain).await?;
    single.await_whole(1).await?;
    check_mentions(&orders.await_condition("Degraded=True").await?, &["cannot be scheduled"])?;
    tenant.kubectl(&["uncordon", &name]).await?;
    orders.await_whole(3).await?;
    ensure_eq!(orders.uids("PersistentVolumeClaim").await?, claims);

    // This time the node stays away for longer than the Plan waits.
    tenant.patch("Plan", &tenant.own("orders"), json!({"spec": {"replaceAfter": "2s"}})).await?;
    tenant.kubectl(&drain).await?;
    await_member(orders, "orders-4").await?;
    tenant.reopen(node).await?;
    orders.await_whole(3).await?;

    tenant.taint(node, "ToBeDeletedByClusterAutoscaler").await?;
    orders.await_left(node).await?;
    orders.await_whole(3).await?;
    try_join_all(ledgers.into_iter().map(check_nothing_lost)).await.map(drop)
}

/// The lab's nodes share the machine's folders, so one of those stands in for a network disk.
#[e2e(Full, Namespace)]
async fn a_volume_that_can_travel_goes_with_its_member(tenant: &Tenant) -> Result<()> {
    let (folder, class) = (tempfile::tempdir_in(tenant.lab.repository().join("target"))?, tenant.own("roaming"));
    let by_hand = json!({"metadata": tenant.metadata("roaming"), "provisioner": "kubernetes.io/no-provisioner"});
    tenant.create("StorageClass", by_hand).await?;
    for name in ["a", "b"] {
        std::fs::create_dir(folder.path().join(name))?;
        let anywhere = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]);
        let spec = json!({
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "local": {"path": folder.path().join(name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": anywhere}},
        });
        tenant.publish("PersistentVolume", name, spec).await?;
    }
    let db = tenant.provision_as(json!({"members": 2, "storage": {"className": class}}), json!({})).await?;
    let (ledger, leader) = (db.light_ledger().await?, db.leader().await?);
    let (node, claims) = (db.node(&leader).await?, db.uids("PersistentVolumeClaim").await?);

    let operation = db.ask("move", json!({"move": {"member": leader}})).await?;
    operation.await_success().await?;
    check_mentions(
        &check_condition(&tenant.get("Operation", &operation.name).await?, "Ready=True")?,
        &["with its volume"],
    )?;
    db.await_whole(2).await?;
    ensure!(
        db.node(&leader).await? != node && !text(&db.register().await?["leader"]).starts_with(&leader),
        "it stayed"
    );
    ensure_eq!(db.uids("PersistentVolumeClaim").await?, claims);
    check_nothing_lost(ledger).await?;
    db.delete().await
}
