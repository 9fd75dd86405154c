//! The resources and PostgreSQL settings of a Shoal database, for a peer to copy.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};
use shoal_lab::{Engine, eventually};
use shoal_testkit::Route;

use crate::arena::{PATIENCE, Site};
use crate::shoal::Shoal;

/// The settings that bear on speed, and that a tenant may read.
const SETTINGS: &str = "
    select name, current_setting(name), source not in ('default', 'override') from pg_settings
    where category ~ '^(Resource Usage|Query Tuning|Autovacuum|Statistics|Write-Ahead Log / (Settings|Checkpoints))'
       or name in ('max_connections', 'hot_standby_feedback', 'data_checksums', 'ssl')";

#[derive(Clone)]
pub struct Shape {
    /// The engine container's requests and limits.
    pub resources: Value,
    /// The claim's requests.
    pub storage: Value,
    pub settings: Settings,
}

#[derive(Clone, Default)]
pub struct Settings {
    /// Those that the configuration names.
    pub configured: BTreeMap<String, String>,
    pub effective: BTreeMap<String, String>,
}

/// For runs without Shoal.
impl Default for Shape {
    fn default() -> Self {
        Self {
            resources: json!({"requests": {"cpu": "100m", "memory": "512Mi"}, "limits": {"memory": "512Mi"}}),
            storage: json!({"requests": {"storage": "2Gi"}}),
            settings: Settings::default(),
        }
    }
}

impl Shape {
    pub async fn of_shoal(site: &Site<'_>) -> Result<Self> {
        let pods = site.members::<Shoal>().await?;
        let mut containers = pods.iter().flat_map(|pod| &pod.spec).flat_map(|spec| &spec.containers);
        let engine = containers.find(|container| container.name == "engine").context("no pod has an engine")?;
        let claims = Api::<PersistentVolumeClaim>::namespaced(site.client.clone(), &site.namespace);
        let claim = claims.list(&ListParams::default()).await?.into_iter().find_map(|claim| claim.spec);
        let is_postgresql = site.binding().await?.engine == Engine::PostgreSQL;
        Ok(Self {
            resources: json!(engine.resources),
            storage: json!(claim.context("the database has no claim")?.resources),
            settings: if is_postgresql { Settings::read(site).await? } else { Settings::default() },
        })
    }
}

impl Settings {
    pub async fn read(site: &Site<'_>) -> Result<Self> {
        let binding = site.binding().await?;
        let client =
            eventually("the database takes a connection", PATIENCE, || binding.connect(Route::ReadWrite)).await?;
        let mut settings = Self::default();
        for row in client.query(SETTINGS, &[]).await? {
            let (name, value): (String, String) = (row.try_get(0)?, row.try_get(1)?);
            if row.try_get(2)? {
                settings.configured.insert(name.clone(), value.clone());
            }
            settings.effective.insert(name, value);
        }
        Ok(settings)
    }

    /// Describes each of our settings that has another value in `other`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let theirs = |name: &String| other.effective.get(name).map_or("unset", String::as_str);
        let differing = self.effective.iter().filter(|(name, value)| theirs(name) != *value);
        differing.map(|(name, value)| format!("{name} is {value} against {}", theirs(name))).collect()
    }
}
