//! What a Plan enforces, and what it adds.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use shoal_e2e::{Tenant, answer, check_mentions, check_nothing_lost, e2e, ensure_eq, items, until};
use shoal_lab::PostgresImage;
use shoal_testkit::Route;

#[e2e(Core, Namespace)]
async fn a_plan_admits_only_its_namespaces_and_its_quota(tenant: &Tenant) -> Result<()> {
    // No node takes these pods, as only their number matters.
    let (selector, pods) = (json!({"matchLabels": {"tier": "gold"}}), json!({"nodeSelector": {"node": "none"}}));
    let limits = json!({"databasesPerNamespace": 2});
    let plan =
        tenant.publish_plan("gold", json!({"namespaceSelector": selector, "limits": limits, "pods": pods})).await?;
    let order = |name: &str| {
        tenant.create("Database", json!({"metadata": {"name": name}, "spec": {"plan": plan, "members": 1}}))
    };
    order("first").await?;
    check_mentions(&tenant.db("first").await_condition("Stalled=True/NotAllowed").await?, &["tier=gold"])?;
    tenant.patch("Namespace", &tenant.namespace, json!({"metadata": {"labels": {"tier": "gold"}}})).await?;
    until("the first is admitted", || tenant.get("Formation", "first")).await?;

    try_join_all(["a", "b", "c", "d", "e", "f"].map(order)).await?;
    let await_refused = async |count: usize| {
        until(&format!("{count} are over the quota"), || async {
            let (all, running) = (tenant.list("Database", "").await?, tenant.list("Formation", "").await?);
            let refused =
                all.iter().filter(|one| shoal_e2e::check_condition(one, "Stalled=True/QuotaExceeded").is_ok());
            ensure_eq!((refused.count(), running.len(), all.len()), (count, 2, count + 2));
            Ok(())
        })
        .await
    };
    await_refused(5).await?;
    tenant.delete("Database", "first").await?;
    await_refused(4).await
}

#[e2e(Full, Namespace)]
async fn a_plan_shapes_the_pods_and_tightening_it_harms_nothing(tenant: &Tenant) -> Result<()> {
    let release = json!({"engine": "PostgreSQL", "version": "17.10", "image": PostgresImage::V17.reference(), "preload": ["pg_stat_statements"]});
    let release = tenant.create("Release", json!({"metadata": tenant.metadata("loaded"), "spec": release})).await?;
    let pods = json!({
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "spread": "nodes",
        "tolerations": [{"key": "databases", "operator": "exists"}],
        "priorityClassName": "system-cluster-critical",
        "imagePullSecrets": [{"name": "registry"}],
        "labels": {"team": "data", "shoal.dev/database": "other"},
        "annotations": {"cost": "centre 7"},
    });
    let limits =
        json!({"storageClasses": ["local"], "parameters": ["work_mem", "jit", "statement_timeout", "max_connections"]});
    let databases = json!([{"name": "app", "extensions": ["PG_STAT_STATEMENTS"]}]);
    let spec = json!({"members": 2, "parameters": {"Work_Mem": "16MB", "jit": false}, "databases": databases});
    let db = tenant.provision_as(spec, json!({"releases": [release], "pods": pods, "limits": limits})).await?;
    let ([leader, replica], plan) = (db.roles().await?, tenant.own("orders"));

    let pod = tenant.get("Pod", &leader).await?;
    ensure_eq!([&pod["metadata"]["labels"]["team"], &pod["metadata"]["annotations"]["cost"]], ["data", "centre 7"]);
    for field in ["nodeSelector", "priorityClassName", "imagePullSecrets"] {
        ensure_eq!(pod["spec"][field], pods[field]);
    }
    ensure!(items(&pod["spec"]["tolerations"]).contains(&json!({"key": "databases", "operator": "Exists"})));
    ensure!(db.node(&leader).await? != db.node(&replica).await?, "the members share a node");
    let settings = "select current_setting('work_mem') || current_setting('jit') from pg_stat_statements limit 1";
    db.await_answer(&replica, settings, "16MBoff").await?;

    let (uids, ledger, session) =
        (db.uids("Pod").await?, db.light_ledger().await?, db.connect(Route::ReadWrite).await?);
    db.edit(json!({"parameters": {"Work_Mem": "plenty", "max_connections": 5, "jit": "on"}})).await?;
    let said = db.await_condition("Stalled=True/NotApplied").await?;
    check_mentions(&said, &["work_mem is not applied", "plenty", "max_connections is not applied"])?;
    db.await_answer(&replica, settings, "16MBon").await?;
    db.edit(json!({"parameters": {"Work_Mem": 8192, "max_connections": null}})).await?;
    db.await_whole(2).await?;

    let limits = json!({"storageClasses": ["fast"], "parameters": [], "extensions": [], "databasesPerNamespace": 0, "members": {"max": 1}});
    let pods = json!({"nodeSelector": {"node": "none"}});
    let tighter = json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}, "limits": limits, "pods": pods});
    tenant.patch("Plan", &plan, json!({"spec": tighter})).await?;
    let with_hstore = json!([{"name": "app", "extensions": ["PG_STAT_STATEMENTS", "hstore"]}]);
    for (edit, cause, undo) in [
        (
            json!({"parameters": {"statement_timeout": "1s"}}),
            "statement_timeout",
            json!({"parameters": {"statement_timeout": null}}),
        ),
        (json!({"databases": with_hstore}), "hstore", json!({"databases": databases})),
        (json!({"storage": {"className": "fixed"}}), "fixed", json!({"storage": null})),
    ] {
        db.edit(edit).await?;
        check_mentions(&db.await_condition("Stalled=True/NotAllowed").await?, &[cause])?;
        db.edit(undo).await?;
    }
    db.await_whole(2).await?;
    ensure_eq!(db.uids("Pod").await?, uids);
    ensure_eq!(answer(&session, settings).await?, "8MBon");

    tenant.delete("Plan", &plan).await?;
    db.delete_pod(&leader).await?;
    db.await_answer(&leader, settings, "8MBon").await?;
    ensure_eq!(db.members().await?, ["orders-1", "orders-2"]);
    check_nothing_lost(ledger).await
}
