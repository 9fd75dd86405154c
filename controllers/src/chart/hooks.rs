//! Where a program that embeds Shoal takes part in a release.

use std::{collections::BTreeMap, fmt, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use kube::{Client, api::DynamicObject};

use crate::runtime::Note;

/// A chart's values.
pub type Values = serde_json::Map<String, serde_json::Value>;

/// An object of a ChartService's kind, as a [`Hook`] sees it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Instance {
    /// The object. Its release has its name and namespace.
    pub object: DynamicObject,
    /// The release's newest revision; none before the install.
    pub revision: Option<u32>,
    /// The client of the process that runs charts, with its own rights instead of the chart's.
    pub client: Client,
}

/// Logic of your own for one ChartService's objects. Implement it with `#[async_trait]`.
///
/// Any method may be called again for the same change. An error is shown in the object's Ready condition, and the call is
/// repeated, so an error is also the way to wait. Each call has the ChartService's `timeout`.
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// Translates the tenant's values into the chart's. The overrides are applied to the result. A result that differs from
    /// the last one upgrades the release, so it should depend on nothing that drifts.
    async fn values(&self, _instance: &Instance, values: Values) -> Result<Values> {
        Ok(values)
    }

    /// Runs before an install or an upgrade, which waits for it to succeed. A rollback does not.
    async fn before_release(&self, _instance: &Instance) -> Result<()> {
        Ok(())
    }

    /// Runs once the workloads of an installed, upgraded or adopted release are ready. The object is Ready after it succeeds.
    async fn after_release(&self, _instance: &Instance) -> Result<()> {
        Ok(())
    }

    /// Up to twelve further conditions: type, whether it holds, and why. They are asked for at each check.
    async fn conditions(&self, _instance: &Instance) -> Result<Vec<(&'static str, bool, Note)>> {
        Ok(Vec::new())
    }
}

struct NoHook;

impl Hook for NoHook {}

/// The hook of each ChartService that has one.
#[derive(Clone, Default)]
pub struct Hooks(BTreeMap<String, Arc<dyn Hook>>);

impl Hooks {
    /// Sets the hook of the ChartService with this name.
    pub fn set(&mut self, service: &str, hook: impl Hook) {
        self.0.insert(service.to_owned(), Arc::new(hook));
    }

    pub(super) fn of(&self, service: &str) -> &dyn Hook {
        self.0.get(service).map_or(&NoHook, AsRef::as_ref)
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
