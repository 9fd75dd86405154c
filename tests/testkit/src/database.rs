//! A Shoal Database, as a tenant sees it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use shoal_lab::eventually;

use crate::Binding;

/// The API of one of Shoal's namespaced kinds, untyped so that tests depend only on what is public.
pub fn shoal_api(client: &Client, namespace: &str, kind: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("shoal.dev", "v1alpha1", kind));
    Api::namespaced_with(client.clone(), namespace, &resource)
}

/// Names a Database, which need not exist yet.
#[derive(Clone)]
pub struct Database {
    client: Client,
    pub namespace: String,
    pub name: String,
}

impl Database {
    pub fn new(client: &Client, namespace: &str, name: &str) -> Self {
        Self { client: client.clone(), namespace: namespace.into(), name: name.into() }
    }

    /// Its manifest with this `spec`, for [`shoal_lab::Lab::apply`].
    pub fn manifest(&self, spec: Value) -> String {
        json!({"apiVersion": "shoal.dev/v1alpha1", "kind": "Database", "metadata": {"name": self.name}, "spec": spec})
            .to_string()
    }

    pub async fn get(&self) -> Result<DynamicObject> {
        Ok(shoal_api(&self.client, &self.namespace, "Database").get(&self.name).await?)
    }

    /// The name of the leader's pod.
    pub async fn leader(&self) -> Result<String> {
        let database = self.get().await?;
        Ok(database.data["status"]["leader"].as_str().context("the Database has no leader")?.to_owned())
    }

    /// Succeeds if it is `Ready` for its current spec with exactly this many ready members.
    pub async fn check_ready(&self, members: u64) -> Result<()> {
        let database = self.get().await?;
        check_ready(&database)?;
        let ready = &database.data["status"]["readyMembers"];
        ensure!(ready == members, "{ready} of {members} members are ready");
        Ok(())
    }

    pub async fn await_ready(&self, members: u64, timeout: Duration) -> Result<()> {
        eventually(&format!("Database {} is ready", self.name), timeout, || self.check_ready(members)).await
    }

    /// The contents of its connection Secret.
    pub async fn binding(&self) -> Result<Binding> {
        Binding::read(&self.client, &self.namespace, &format!("{}-app", self.name)).await
    }

    /// Asks for a switchover to the best member, and waits until that Operation is done.
    pub async fn switch_over(&self, timeout: Duration) -> Result<()> {
        let operations = shoal_api(&self.client, &self.namespace, "Operation");
        let operation = serde_json::from_value(json!({
            "apiVersion": "shoal.dev/v1alpha1",
            "kind": "Operation",
            "metadata": {"generateName": format!("{}-switchover-", self.name)},
            "spec": {"databaseRef": {"name": self.name}, "switchover": {}},
        }))?;
        let name = operations.create(&PostParams::default(), &operation).await?.name_any();
        eventually(&format!("Operation {name} is done"), timeout, || async {
            check_ready(&operations.get(&name).await?)
        })
        .await
    }
}

fn check_ready(object: &DynamicObject) -> Result<()> {
    let status = &object.data["status"];
    let current = status["observedGeneration"].as_i64() == object.metadata.generation;
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let ready = conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    ensure!(current && ready, "the status of {} is {status}", object.name_any());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readiness_for_an_older_spec_does_not_count() {
        let at_generation = |generation: i64| {
            let status = json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]});
            serde_json::from_value(json!({"metadata": {"generation": generation}, "status": status})).unwrap()
        };
        assert!(check_ready(&at_generation(1)).is_ok());
        assert!(check_ready(&at_generation(2)).is_err());
    }
}
