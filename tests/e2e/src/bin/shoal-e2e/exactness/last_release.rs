//! Archives that the last release wrote, restored by this build.

use anyhow::Result;
use serde_json::json;
use shoal_e2e::{
    Tenant, check_mentions, e2e, ensure_eq,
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
        Engine::MongoDB => check(tenant, &MongoOracle { seeds, version: 7, members: 3 }, seed).await,
        Engine::Valkey | Engine::Redis => check(tenant, &KeyValue { engine, seeds }, seed).await,
    }
}

/// The last release copied bad pages without noticing, and amcheck reads no hash index.
#[e2e(Full, EarlierRelease)]
async fn a_drill_finds_a_bad_page_in_the_last_releases_backup(tenant: &Tenant) -> Result<()> {
    let before = async |_| {
        tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
        let db = tenant.start_backed("orders", json!({})).await?;
        db.await_condition("Archiving=True").await?;
        db.stock(5_000).await?;
        db.execute("create index by_hash on fish using hash (id)").await?;
        let file =
            db.admin("orders-1", &["vacuum fish", "checkpoint", "select pg_relation_filepath('by_hash')"]).await?;
        db.shell("orders-1", "cd /var/lib/shoal && cp pgdata/$1 sound", &[&file]).await?;
        db.damage("orders-1", "by_hash").await?;
        db.back_up("rotten").await?;
        // The Rollout clones this member, so only the backup keeps the bad page.
        db.shell("orders-1", "cd /var/lib/shoal && dd if=sound of=pgdata/$1 conv=notrunc", &[&file]).await.map(|_| db)
    };
    let db = before_upgrading(tenant, before).await?;
    roll_out_agent(tenant, &text(&db.status().await?["release"])).await?;
    let drill = db.drill().await?;
    check_mentions(&text(&drill["message"]), &["block 2", "fails its checksum", "by_hash"])?;
    ensure_eq!(drill["outcome"], "Damaged");
    Ok(())
}
