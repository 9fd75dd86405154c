//! Valkey and Redis restores give back exactly what was there.

mod files;
mod imports;
mod snapshots;

use std::ops::RangeInclusive;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use shoal_e2e::{
    Db, Tenant, e2e,
    oracle::{self, valkey::KeyValue},
    until,
};
use shoal_lab::Engine;
use shoal_testkit::Route;

async fn session(db: &Db) -> Result<MultiplexedConnection> {
    until("the Service takes a connection", || async { db.binding().await?.redis(Route::ReadWrite).await }).await
}

async fn check_seeds(tenant: &Tenant, engine: Engine, usual: RangeInclusive<u64>) -> Result<()> {
    let seeds = oracle::seeds(usual)?;
    oracle::check(tenant, &KeyValue { engine, seeds: seeds.clone() }, *seeds.start()).await
}

#[e2e(Core, Namespace, Valkey)]
#[e2e(Core, Namespace, Redis)]
async fn generated_keys_come_back_exactly(tenant: &Tenant, engine: Engine) -> Result<()> {
    check_seeds(tenant, engine, 3..=4).await
}

#[e2e(Long, Namespace, Valkey)]
#[e2e(Long, Namespace, Redis)]
async fn the_keys_of_fifty_seeds_come_back_exactly(tenant: &Tenant, engine: Engine) -> Result<()> {
    check_seeds(tenant, engine, 1..=50).await
}
