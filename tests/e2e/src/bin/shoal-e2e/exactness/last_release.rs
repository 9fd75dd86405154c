//! Archives that the last release wrote, restored by this build.

use anyhow::Result;
use shoal_e2e::{
    Tenant, check_mentions, e2e,
    oracle::{Oracle, Recorded, mongodb::MongoOracle, postgresql::Postgres, seeds, valkey::KeyValue},
    step, text,
};
use shoal_lab::{Engine, PostgresImage};

use crate::releases::{before_upgrading, roll_out_agent};

async fn check(tenant: &Tenant, oracle: &impl Oracle, seed: u64) -> Result<()> {
    let recorded = before_upgrading(tenant, async |_| Recorded::generate(tenant, oracle).await).await?;
    recorded.check_restores(oracle, seed).await?;
    let release = text(&recorded.db.status().await?["release"]);
    check_mentions(&step("Rollout", roll_out_agent(tenant, &release)).await?, &["1 updated"])?;
    step("drill", recorded.check_drill(&[])).await?;
    step("restore in place", recorded.check_restore_in_place(oracle, seed)).await
}

#[e2e(Full, EarlierRelease, PostgreSQL)]
#[e2e(Full, EarlierRelease, MongoDB)]
#[e2e(Full, EarlierRelease, Valkey)]
#[e2e(Full, EarlierRelease, Redis)]
async fn the_last_releases_archives_restore_exactly(tenant: &Tenant, engine: Engine) -> Result<()> {
    let seeds = seeds(61..=64)?;
    let seed = *seeds.start();
    match engine {
        Engine::PostgreSQL => check(tenant, &Postgres { seeds, from: PostgresImage::V17, members: 1 }, seed).await,
        Engine::MongoDB => check(tenant, &MongoOracle { seeds, version: 7, members: 1 }, seed).await,
        Engine::Valkey | Engine::Redis => check(tenant, &KeyValue { engine, seeds }, seed).await,
    }
}
