//! A short sample of what `cargo lab chaos` does at length.

use std::time::Duration;

use anyhow::Result;
use shoal_e2e::chaos::{self, MemberFault, Script};
use shoal_e2e::{Tenant, e2e};
use shoal_lab::Engine;

#[e2e(Full, Cluster)]
async fn a_minute_of_random_faults_loses_nothing(tenant: &Tenant) -> Result<()> {
    let script = Script { seed: 1, time: Some(Duration::from_secs(60)), ..Script::default() };
    chaos::run(tenant, Engine::PostgreSQL, &script).await
}

#[e2e(Long, Namespace)]
async fn the_status_stays_true_under_faults_of_disks_and_memory(tenant: &Tenant) -> Result<()> {
    use MemberFault::{DamagePage, DeletePvc, FillDisk, FreezeDisk, OutOfMemory, SlowReaders};
    let only = vec![FillDisk, FreezeDisk, DamagePage, OutOfMemory, DeletePvc, SlowReaders];
    // Two databases take each, and a second fault counts too.
    let script = Script { seed: 1, faults: Some(only.len() * 3), only, time: None };
    chaos::run(tenant, Engine::PostgreSQL, &script).await
}
