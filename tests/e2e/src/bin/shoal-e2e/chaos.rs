//! A short sample of what `cargo lab chaos` does at length.

use std::time::Duration;

use anyhow::Result;
use shoal_e2e::chaos::{self, Budget};
use shoal_e2e::{Tenant, e2e};
use shoal_lab::Engine;

#[e2e(Full, Cluster)]
async fn a_minute_of_random_faults_loses_nothing(tenant: &Tenant) -> Result<()> {
    chaos::run(tenant, Engine::PostgreSQL, 1, Budget { time: Some(Duration::from_secs(60)), faults: None }).await
}
