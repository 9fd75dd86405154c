//! What Shoal's installs, upgrades, rollbacks and uninstalls do to a chart's release.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{Tenant, check_condition, check_mentions, e2e, ensure_eq, name_of, until};

use crate::charts::{KIND, ask, await_setting, change, listed, offer};

const PVC: &str = "PersistentVolumeClaim";

fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"], fields["metadata"]["name"]) = (api_version.into(), kind.into(), name.into());
    fields
}

fn pvc(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "300Mi"}}});
    object("v1", PVC, name, json!({"spec": spec}))
}

fn pod_spec(script: &str) -> Value {
    let container = json!({
        "name": "engine",
        "image": "postgres:17.10",
        "command": ["sh", "-c", script],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    json!({
        "containers": [container],
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 999, "seccompProfile": {"type": "RuntimeDefault"}},
    })
}

fn as_hook(mut object: Value, event: &str) -> Value {
    object["metadata"]["annotations"]["helm.sh/hook"] = event.into();
    object
}

fn failing_hook(event: &str) -> Value {
    let mut pod = pod_spec("exit 1");
    pod["restartPolicy"] = "Never".into();
    as_hook(object("batch/v1", "Job", event, json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}})), event)
}

/// The PVCs that exist and are not being deleted.
async fn pvcs(tenant: &Tenant) -> Result<Vec<String>> {
    let all = tenant.list(PVC, "").await?;
    Ok(all.iter().filter(|pvc| pvc["metadata"]["deletionTimestamp"].is_null()).map(name_of).collect())
}

async fn delete(tenant: &Tenant, name: &str, cascade: &str) -> Result<()> {
    let (uid, kind) = (tenant.uid(KIND, name).await?, format!("greeters.{}", tenant.group()));
    tenant.kubectl(&["delete", &kind, name, "--wait=false", &format!("--cascade={cascade}")]).await?;
    tenant.await_gone(KIND, name, &uid).await
}

#[e2e(Full, Namespace)]
async fn a_releases_pvcs_stay_unless_its_policy_says_otherwise(tenant: &Tenant) -> Result<()> {
    let service = offer(tenant, json!({})).await?;
    ask(tenant, "web", json!({"extra": [pvc("first")]})).await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;
    let first = tenant.uid(PVC, "first").await?;

    change(tenant, "web", json!({"extra": [pvc("renamed")]}), "Ready=True").await?;
    ensure_eq!(pvcs(tenant).await?, ["first", "renamed"]);

    tenant.patch(KIND, "web", json!({"spec": {"healthy": false, "extra": [pvc("renamed"), pvc("added")]}})).await?;
    tenant.await_condition(KIND, "web", "Ready=False/NotReady").await?;
    tenant.patch("ChartService", &service, json!({"spec": {"timeout": "1s"}})).await?;
    tenant.await_condition(KIND, "web", "Stalled=True/RolledBack").await?;
    ensure_eq!(pvcs(tenant).await?, ["added", "first", "renamed"]);

    delete(tenant, "web", "background").await?;
    ensure!(listed(tenant).await?.is_empty() && tenant.find("ConfigMap", "web").await?.is_none(), "it is installed");
    ensure_eq!(pvcs(tenant).await?, ["added", "first", "renamed"]);

    // A new object of the name takes a kept PVC up again.
    tenant.patch("ChartService", &service, json!({"spec": {"timeout": null}})).await?;
    let metadata = json!({"name": "web", "annotations": {"shoal.dev/deletion-policy": "Delete"}});
    let create = async || {
        tenant.create(KIND, json!({"metadata": metadata, "spec": {"extra": [pvc("first")]}})).await?;
        tenant.await_condition(KIND, "web", "Ready=True").await
    };
    create().await?;
    delete(tenant, "web", "orphan").await?;
    ensure_eq!(listed(tenant).await?, ["web 1 deployed greeter-1.0.0"]);
    create().await?;
    ensure_eq!(tenant.uid(PVC, "first").await?, first);
    delete(tenant, "web", "foreground").await?;
    ensure_eq!(pvcs(tenant).await?, ["added", "renamed"]);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_failed_install_is_retried_as_an_install_and_a_failed_rollback_is_not_retried(tenant: &Tenant) -> Result<()> {
    offer(tenant, json!({})).await?;
    let marker = |name| object("v1", "ConfigMap", name, json!({}));
    ask(tenant, "web", json!({"hook": "exit 1", "bytes": 268_435_456})).await?;
    tenant.await_condition(KIND, "web", "Stalled=True/Failed").await?;
    let second = json!({"hook": null, "extra": [marker("leftover"), failing_hook("post-install")]});
    check_mentions(&change(tenant, "web", second, "Stalled=True/Failed").await?, &["revision 2", "post-install"])?;
    tenant.get("ConfigMap", "leftover").await?;

    let extra = [as_hook(marker("prepared"), "pre-install"), failing_hook("pre-rollback")];
    change(tenant, "web", json!({"extra": extra}), "Ready=True").await?;
    tenant.get("ConfigMap", "prepared").await?;
    ensure!(tenant.find("ConfigMap", "leftover").await?.is_none(), "an object of the failed install is left");
    await_setting(tenant, "web", "bytes", "268435456").await?;

    let message = change(tenant, "web", json!({"hook": "exit 1"}), "Stalled=True/RollbackFailed").await?;
    check_mentions(&message, &["revision 4", "pre-rollback", "web-hook"])?;
    ensure_eq!(listed(tenant).await?, ["web 5 failed greeter-1.0.0"]);
    let hook = tenant.uid("Job", "pre-rollback").await?;
    change(tenant, "web", json!({"hook": null, "greeting": "mended"}), "Ready=True").await?;
    ensure_eq!(listed(tenant).await?, ["web 6 deployed greeter-1.0.0"]);
    ensure_eq!(tenant.uid("Job", "pre-rollback").await?, hook);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_grown_pvc_and_a_filled_key_outlast_checks_upgrades_and_rollbacks(tenant: &Tenant) -> Result<()> {
    offer(tenant, json!({})).await?;
    let mut user = pod_spec("sleep 3600");
    user["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    user["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let extra = [
        pvc("data"),
        object("v1", "Pod", "user", json!({"spec": user})),
        object("v1", "Secret", "encoded", json!({"data": {"token": "", "fixed": "YQ=="}})),
        object("v1", "Secret", "plain", json!({"stringData": {"token": "", "fixed": "a"}})),
    ];
    ask(tenant, "web", json!({"extra": extra})).await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;

    tenant.patch(PVC, "data", json!({"spec": {"resources": {"requests": {"storage": "400Mi"}}}})).await?;
    for secret in ["encoded", "plain"] {
        tenant.patch("Secret", secret, json!({"stringData": {"token": "x", "fixed": "drifted"}})).await?;
    }
    let check = async || {
        for secret in ["encoded", "plain"] {
            ensure_eq!(tenant.get("Secret", secret).await?["data"], json!({"token": "eA==", "fixed": "YQ=="}));
        }
        ensure_eq!(tenant.get(PVC, "data").await?["spec"]["resources"]["requests"]["storage"], "400Mi");
        Ok(())
    };
    until("only the drift is corrected", check).await?;
    // The next correction shows that the check before it has written its status.
    tenant.patch("ConfigMap", "web", json!({"data": {"greeting": "drifted"}})).await?;
    await_setting(tenant, "web", "greeting", "hello").await?;
    check_condition(&tenant.get(KIND, "web").await?, "Ready=True")?;

    change(tenant, "web", json!({"hook": "exit 1"}), "Stalled=True/RolledBack").await?;
    check().await?;
    change(tenant, "web", json!({"hook": null, "greeting": "hi"}), "Ready=True").await?;
    ensure_eq!(listed(tenant).await?, ["web 4 deployed greeter-1.0.0"]);
    check().await
}

/// Each of its four pods takes 12 s to become ready, and the timeout is 45 s.
#[e2e(Full, Namespace)]
async fn a_slow_statefulset_that_makes_progress_is_not_rolled_back(tenant: &Tenant) -> Result<()> {
    offer(tenant, json!({"timeout": "45s"})).await?;
    let with_delay = |seconds: u32| {
        let (mut pod, labels) = (pod_spec("sleep 3600"), json!({"app": "slow"}));
        pod["containers"][0]["readinessProbe"] = json!({"exec": {"command": ["true"]}, "initialDelaySeconds": seconds, "periodSeconds": 2, "timeoutSeconds": 30});
        let spec = json!({
            "replicas": 4,
            "serviceName": "slow",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        json!({"extra": [object("apps/v1", "StatefulSet", "slow", json!({"spec": spec}))]})
    };
    ask(tenant, "web", with_delay(0)).await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;
    change(tenant, "web", with_delay(12), "Ready=True").await?;
    ensure_eq!(listed(tenant).await?, ["web 2 deployed greeter-1.0.0"]);
    Ok(())
}
