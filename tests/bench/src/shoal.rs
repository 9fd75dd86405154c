//! Shoal, on the defaults of its catalog.

use anyhow::{Context, Result};
use serde_json::json;
use shoal_lab::Engine;
use shoal_testkit::{Database, shoal_api};

use crate::arena::{PATIENCE, Site};
use crate::contender::{Contender, MEMBERS, NAME};

pub struct Shoal(pub Engine);

impl Shoal {
    pub const POSTGRESQL: Self = Self(Engine::PostgreSQL);
}

fn database(site: &Site<'_>) -> Database {
    Database::new(site.client, &site.namespace, NAME)
}

impl Contender for Shoal {
    const TITLE: &'static str = "Shoal";
    const MEMBER_SELECTOR: &'static str = "shoal.dev/database=bench";
    const SUPERVISOR_STATUS: &'static str = "cat /proc/1/status";

    fn manifest(&self, _namespace: &str) -> Result<String> {
        let spec = json!({"plan": self.0.plan()});
        Ok(json!({"apiVersion": "shoal.dev/v1alpha1", "kind": "Database", "metadata": {"name": NAME}, "spec": spec})
            .to_string())
    }

    async fn check_ready(&self, site: &Site<'_>) -> Result<()> {
        database(site).check_ready(MEMBERS as u64).await
    }

    async fn check_redundant(&self, site: &Site<'_>) -> Result<()> {
        self.check_ready(site).await
    }

    /// From the register: the Database's status stands still while a dead manager's Lease runs out.
    async fn leader(&self, site: &Site<'_>) -> Result<String> {
        let register = shoal_api(site.client, &site.namespace, "Leadership").get(NAME).await?;
        let copy = register.data["spec"]["leader"].as_str().and_then(|copy| copy.split_once('.'));
        Ok(copy.context("Shoal has no leader")?.0.to_owned())
    }

    async fn switch_over(&self, site: &Site<'_>) -> Result<()> {
        database(site).switch_over(PATIENCE).await
    }
}
