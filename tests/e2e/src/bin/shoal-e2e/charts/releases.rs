//! The life of a release.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{Outage, Tenant, check_condition, check_mentions, e2e, ensure_eq, until};

use super::{KIND, ask, await_setting, change, chart, listed, offer, store_chart};

#[e2e(Full, Namespace)]
async fn a_chart_comes_and_goes_as_a_kind_whose_objects_are_releases(tenant: &Tenant) -> Result<()> {
    let service = offer(tenant, json!({"overrides": {"edition": "fixed"}})).await?;
    let (definition, version) = (format!("greeters.{}", tenant.group()), format!("{}/v1alpha1", tenant.group()));
    for (spec, complaint) in [(json!({"healthy": "yes"}), "boolean"), (json!({"greting": "hi"}), "unknown field")] {
        let object = json!({"apiVersion": version, "kind": KIND, "metadata": {"name": "a"}, "spec": spec});
        check_mentions(&tenant.lab.try_apply(&tenant.namespace, &object.to_string()).await?.stderr, &[complaint])?;
    }
    let editor = tenant.holder("RoleBinding", "edit").await?;
    let spec = json!({"greeting": "on: {{ a }}\n\"é\u{2028}\"", "edition": "gold", "hook": "true"});
    until("a tenant may ask", || editor.create(KIND, json!({"metadata": {"name": "web"}, "spec": spec}))).await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;
    check_condition(&tenant.get("Pod", "web-0").await?, "Ready=True")?;
    check_condition(&tenant.get("Job", "web-hook").await?, "Complete=True")?;
    ensure_eq!(listed(tenant).await?, ["web 1 deployed greeter-1.0.0"]);
    let settings = json!({"greeting": spec["greeting"], "edition": "fixed", "secret": ""});
    ensure_eq!(tenant.get("ConfigMap", "web").await?["data"], settings);
    check_mentions(&tenant.await_condition(KIND, "web", "Overridden=True").await?, &["edition"])?;

    // The API server fills this address in, which is no drift.
    let ports = json!({"clusterIP": "", "ports": [{"port": 80}]});
    let extra = json!([{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": ports}]);
    change(tenant, "web", json!({"greeting": "hi", "hook": null, "extra": extra}), "Ready=True").await?;
    ensure_eq!(tenant.get("ConfigMap", "web").await?["data"]["greeting"], "hi");
    tenant.patch("ConfigMap", "web", json!({"data": {"edition": "gold"}})).await?;
    await_setting(tenant, "web", "edition", "fixed").await?;
    tenant.delete("ConfigMap", "web").await?;
    await_setting(tenant, "web", "greeting", "hi").await?;

    // Two checks pass in this time.
    let (mut audit, since) = (tenant.lab.audit_log()?, chrono::Utc::now());
    tokio::time::sleep(Duration::from_secs(5)).await;
    let is_ours = |write: &shoal_lab::Write| {
        // A write shows in its object before it does in the log.
        let is_earlier = write.time.parse::<chrono::DateTime<chrono::Utc>>().is_ok_and(|time| time < since);
        write.resource != "events" && write.namespace == tenant.namespace && !is_earlier
    };
    let writes: Vec<_> = audit.read()?.into_iter().filter(is_ours).collect();
    ensure!(writes.is_empty(), "a settled release caused {writes:#?}");

    tenant.delete("ChartService", &service).await?;
    let held = tenant.await_condition("ChartService", &service, "Stalled=True/InUse").await?;
    check_mentions(&held, &[&format!("{}/web", tenant.namespace)])?;
    store_chart(tenant, &chart(tenant), "1.1.0").await?;
    until("the new chart has reached the release", || async {
        ensure_eq!(listed(tenant).await?, ["web 3 deployed greeter-1.1.0"]);
        Ok(())
    })
    .await?;

    tenant.delete(KIND, "web").await?;
    tenant.await_none("ChartService", &tenant.own_selector()).await?;
    ensure!(listed(tenant).await?.is_empty() && tenant.find("ConfigMap", "web").await?.is_none(), "it is installed");
    let left = format!("--selector=shoal.dev/chart-service={service}");
    ensure_eq!(tenant.kubectl(&["get", "crds,clusterroles", &left, "--output=name"]).await?, "");
    ensure!(tenant.kubectl(&["get", "crd", &definition]).await.is_err(), "the kind is still there");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_failed_upgrade_is_rolled_back_and_a_chart_stays_in_its_namespace(tenant: &Tenant) -> Result<()> {
    let service = offer(tenant, json!({})).await?;
    ask(tenant, "web", json!({})).await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;

    let refused = "Stalled=True/Refused";
    check_mentions(&change(tenant, "web", json!({"greeting": ""}), refused).await?, &["say something"])?;
    let foreign = json!({"name": tenant.own("escape"), "namespace": "default"});
    for extra in [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": foreign}),
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": tenant.metadata("escape")}),
    ] {
        let spec = json!({"greeting": null, "extra": [extra]});
        check_mentions(&change(tenant, "web", spec, refused).await?, &["forbidden", "escape"])?;
    }
    ensure_eq!(listed(tenant).await?, ["web 1 deployed greeter-1.0.0"]);

    let (failing, rolled_back) =
        (json!({"extra": null, "greeting": "hi", "hook": "exit 1"}), "Stalled=True/RolledBack");
    check_mentions(&change(tenant, "web", failing, rolled_back).await?, &["revision 2", "web-hook"])?;
    ensure_eq!(listed(tenant).await?, ["web 3 deployed greeter-1.0.0"]);

    tenant.patch(KIND, "web", json!({"spec": {"hook": null, "healthy": false}})).await?;
    await_setting(tenant, "web", "greeting", "hi").await?;
    until("the broken pod is there", || async {
        tenant.get("Pod", "web-0").await?["spec"]["readinessGates"].as_array().map(drop).context("not yet")
    })
    .await?;
    tenant.patch("ChartService", &service, json!({"spec": {"timeout": "1s"}})).await?;
    let message = tenant.await_condition(KIND, "web", rolled_back).await?;
    check_mentions(&message, &["revision 4", "StatefulSet web is not ready"])?;
    ensure_eq!(tenant.get("ConfigMap", "web").await?["data"]["greeting"], "hello");
    tenant.await_condition("Pod", "web-0", "Ready=True").await?;
    ensure_eq!(listed(tenant).await?, ["web 5 deployed greeter-1.0.0"]);

    tenant.nudge(KIND, "web", "shoal.dev/retry").await?;
    until("it has been tried again", || async {
        check_mentions(&check_condition(&tenant.get(KIND, "web").await?, rolled_back)?, &["revision 6"])
    })
    .await
}

#[e2e(Full, Namespace)]
async fn a_release_waits_for_its_database_and_is_told_the_secret(tenant: &Tenant) -> Result<()> {
    offer(tenant, json!({})).await?;
    let license = json!({"apiVersion": "v1", "kind": "secret", "name": "license"});
    ask(tenant, "web", json!({"dependsOn": [{"name": "orders", "bindingTo": "database.secret"}, license]})).await?;
    let await_reason = async |reason: &str| {
        until(&format!("it waits as {reason}"), || async {
            check_mentions(&check_condition(&tenant.get(KIND, "web").await?, "Ready=False/Dependency")?, &[reason])
        })
        .await
    };
    await_reason("Database orders does not exist").await?;
    tenant.provision(1).await?;
    await_reason("Secret license does not exist").await?;
    ensure!(listed(tenant).await?.is_empty(), "it has not waited");
    tenant.put_secret("license", json!({})).await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;
    await_setting(tenant, "web", "secret", "orders-app").await
}

#[e2e(Full, Outage(Managers))]
async fn an_install_survives_the_death_of_every_manager(tenant: &Tenant, outage: &Outage) -> Result<()> {
    offer(tenant, json!({})).await?;
    outage.await_prepared().await?;
    ask(tenant, "web", json!({"hook": "sleep 3600"})).await?;
    until("the hook runs", || tenant.get("Job", "web-hook")).await?;
    outage.await_last_moment().await?;
    tenant.patch(KIND, "web", json!({"spec": {"hook": null}})).await?;
    outage.begin().await?;
    let pending = tenant.list("Secret", "owner=helm,status=pending-install").await?;
    ensure!(pending.len() == 1, "the install was over before the managers died");
    outage.end().await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;
    ensure_eq!(listed(tenant).await?, ["web 1 deployed greeter-1.0.0"]);
    Ok(())
}
