//! Shoal, on the defaults of its catalog.

use anyhow::Result;
use serde_json::json;
use shoal_lab::Database;

use crate::arena::{PATIENCE, Site};
use crate::contender::{Contender, MEMBERS, NAME};

pub const PLAN: &str = "postgres-ha";

pub struct Shoal;

fn database(site: &Site<'_>) -> Database {
    Database::new(site.client, &site.namespace, NAME)
}

impl Contender for Shoal {
    const TITLE: &'static str = "Shoal";
    const MEMBER_SELECTOR: &'static str = "shoal.dev/database=bench";
    const SUPERVISOR_STATUS: &'static str = "cat /proc/1/status";

    fn manifest(&self, _namespace: &str) -> Result<String> {
        let spec = json!({"plan": PLAN});
        Ok(json!({"apiVersion": "shoal.dev/v1alpha1", "kind": "Database", "metadata": {"name": NAME}, "spec": spec})
            .to_string())
    }

    async fn check_ready(&self, site: &Site<'_>) -> Result<()> {
        database(site).check_ready(MEMBERS as u64).await
    }

    async fn check_redundant(&self, site: &Site<'_>) -> Result<()> {
        self.check_ready(site).await
    }

    async fn leader(&self, site: &Site<'_>) -> Result<String> {
        database(site).leader().await
    }

    async fn switch_over(&self, site: &Site<'_>) -> Result<()> {
        database(site).switch_over(PATIENCE).await
    }
}
