//! MongoDB restores give back exactly what was there.

mod collations;
mod damage;
mod oplog;

use std::ops::RangeInclusive;

use anyhow::Result;
use mongodb::Database;
use serde_json::{Value, json};
use shoal_e2e::oracle::mongodb::{MongoOracle, administer};
use shoal_e2e::oracle::{check, seeds};
use shoal_e2e::{Db, Tenant, e2e};
use shoal_lab::Engine::MongoDB;

/// Publishes a Plan with backups and admin Users, which offers both major versions.
async fn offer(tenant: &Tenant) -> Result<String> {
    let old = tenant.publish_image("old", MongoDB, MongoDB.earlier_image()).await?;
    let new = tenant.publish_image("new", MongoDB, MongoDB.image()).await?;
    tenant.offer_backed(MongoDB, json!({"releases": [new, old], "allowAdminUsers": true})).await
}

/// A Database of one member, once its first base backup is taken. No other is scheduled.
async fn start(tenant: &Tenant, name: &str, plan: &str, mut spec: Value) -> Result<Db> {
    spec["backups"] = json!({"schedule": "never"});
    let db = tenant.start(name, plan, spec).await?;
    db.await_condition("Archiving=True").await.map(|_| db)
}

/// The logical database that the tests of single faults use.
async fn shop(db: &Db) -> Result<Database> {
    Ok(administer(db).await?.database("shop"))
}

async fn check_seeds(tenant: &Tenant, usual: RangeInclusive<u64>, version: u32, members: u32) -> Result<()> {
    let seeds = seeds(usual)?;
    check(tenant, &MongoOracle { seeds: seeds.clone(), version, members }, *seeds.start()).await
}

#[e2e(Core, Namespace)]
async fn mongodb_generated_data_survives_every_restore_and_the_upgrade(tenant: &Tenant) -> Result<()> {
    check_seeds(tenant, 1..=2, 7, 1).await
}

#[e2e(Long, Namespace)]
async fn mongodb_seeds_3_to_14_survive_on_7(tenant: &Tenant) -> Result<()> {
    check_seeds(tenant, 3..=14, 7, 1).await
}

#[e2e(Long, Namespace)]
async fn mongodb_seeds_15_to_26_survive_on_7(tenant: &Tenant) -> Result<()> {
    check_seeds(tenant, 15..=26, 7, 1).await
}

#[e2e(Long, Namespace)]
async fn mongodb_seeds_27_to_36_survive_on_8(tenant: &Tenant) -> Result<()> {
    check_seeds(tenant, 27..=36, 8, 1).await
}

#[e2e(Long, Namespace)]
async fn mongodb_seeds_37_to_46_survive_on_8(tenant: &Tenant) -> Result<()> {
    check_seeds(tenant, 37..=46, 8, 1).await
}

#[e2e(Long, Namespace)]
async fn mongodb_seeds_47_to_50_survive_a_backup_from_a_secondary(tenant: &Tenant) -> Result<()> {
    check_seeds(tenant, 47..=50, 8, 3).await
}
