//! Helm charts as kinds. Each test offers the chart in `tests/e2e/chart` as Greeter, in a group of its own.

mod example;
mod releases;
mod sources;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use shoal_e2e::{MANAGER_NAMESPACE, Tenant, ensure_eq, items, text, until};
use shoal_lab::Run;

pub const KIND: &str = "Greeter";

fn chart(tenant: &Tenant) -> PathBuf {
    tenant.lab.repository().join("tests/e2e/chart")
}

/// Packages a chart as `version` into `folder`, and returns the archive.
async fn package(tenant: &Tenant, chart: &Path, version: &str, folder: &Path) -> Result<PathBuf> {
    let mut helm = tenant.lab.helm_command();
    let said = helm.arg("package").arg(chart).args(["--version", version, "--destination"]).arg(folder).run().await?;
    Ok(said.trim().rsplit(' ').next().context("helm names no archive")?.into())
}

/// Puts a chart in the tenant's ConfigMap, and returns the `spec.chart` for that.
async fn store_chart(tenant: &Tenant, chart: &Path, version: &str) -> Result<Value> {
    let scratch = tempfile::tempdir()?;
    let file = format!("--from-file=chart.tgz={}", package(tenant, chart, version, scratch.path()).await?.display());
    let made = tenant.lab.kubectl(&["create", "configmap", "any", &file, "--dry-run=client", "--output=json"]).await?;
    let mut config_map: Value = serde_json::from_str(&made)?;
    config_map["metadata"] = tenant.metadata("chart");
    tenant.lab.apply(MANAGER_NAMESPACE, &config_map.to_string()).await?;
    Ok(json!({"configMapRef": {"name": tenant.own("chart")}}))
}

/// Publishes the kind with these further fields, and returns the name of its ChartService once that is ready.
pub async fn offer(tenant: &Tenant, mut spec: Value) -> Result<String> {
    (spec["group"], spec["kind"], spec["checkInterval"]) = (tenant.group().into(), KIND.into(), "2s".into());
    if spec["chart"].is_null() {
        spec["chart"] = store_chart(tenant, &chart(tenant), "1.0.0").await?;
    }
    let service = tenant.publish("ChartService", "greeter", spec).await?;
    tenant.await_condition("ChartService", &service, "Ready=True").await?;
    Ok(service)
}

pub async fn ask(tenant: &Tenant, name: &str, spec: Value) -> Result<()> {
    tenant.create(KIND, json!({"metadata": {"name": name}, "spec": spec})).await.map(drop)
}

/// Edits an object's spec, and waits for a condition.
pub async fn change(tenant: &Tenant, name: &str, spec: Value, outcome: &str) -> Result<String> {
    tenant.patch(KIND, name, json!({"spec": spec})).await?;
    tenant.await_condition(KIND, name, outcome).await
}

/// Waits until a key of a release's ConfigMap has this text.
pub async fn await_setting(tenant: &Tenant, name: &str, key: &str, wanted: &str) -> Result<()> {
    until(&format!("{name}'s {key} is {wanted}"), || async {
        ensure_eq!(tenant.get("ConfigMap", name).await?["data"][key], wanted);
        Ok(())
    })
    .await
}

/// What `helm list` shows: each release's name, revision, status and chart.
pub async fn listed(tenant: &Tenant) -> Result<Vec<String>> {
    let list = tenant.lab.helm(&["list", "--namespace", &tenant.namespace, "--output=json"]).await?;
    let line = |release: &Value| ["name", "revision", "status", "chart"].map(|field| text(&release[field])).join(" ");
    Ok(items(&serde_json::from_str(&list)?).iter().map(line).collect())
}
