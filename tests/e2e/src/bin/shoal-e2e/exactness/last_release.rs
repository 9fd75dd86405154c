//! Archives that the last release wrote, restored by this build.

use anyhow::Result;
use serde_json::json;
use shoal_e2e::{
    Db, Tenant, check_mentions, e2e, ensure_eq,
    oracle::{Oracle, Recorded, mongodb::MongoOracle, postgresql::Postgres, seeds, valkey::KeyValue},
    step, text,
};
use shoal_lab::{Engine, PostgresImage};

use super::damage::ZERO_PAGE;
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
/// A Database whose Backup has a bad page of this relation, and whose volume has not.
async fn back_up_damaged(tenant: &Tenant, name: &str, relation: &str, is_zeroed: bool) -> Result<Db> {
    let (db, member) = (tenant.start_backed(name, json!({})).await?, format!("{name}-1"));
    db.await_condition("Archiving=True").await?;
    db.stock(5_000).await?;
    db.execute("create index by_hash on fish using hash (id)").await?;
    let locate = format!("select pg_relation_filepath('{relation}')");
    let file = db.admin(&member, &["vacuum (freeze, analyze) fish", "checkpoint", &locate]).await?;
    db.shell(&member, "cd /var/lib/shoal && cp pgdata/$1 sound", &[&file]).await?;
    db.damage(&member, relation).await?;
    if is_zeroed {
        db.shell(&member, ZERO_PAGE, &[&file, "2"]).await?;
    }
    db.back_up(&format!("{name}-damaged")).await?;
    // The Rollout clones this member, so only the backup keeps the bad page.
    db.shell(&member, "cd /var/lib/shoal && dd if=sound of=pgdata/$1 conv=notrunc", &[&file]).await.map(|_| db)
}

#[e2e(Full, EarlierRelease)]
async fn a_drill_finds_a_bad_page_in_the_last_releases_backup(tenant: &Tenant) -> Result<()> {
    let before = async |_| {
        tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
        tokio::try_join!(
            back_up_damaged(tenant, "rotten", "by_hash", false),
            back_up_damaged(tenant, "zeroed", "fish", true)
        )
    };
    let (rotten, zeroed) = before_upgrading(tenant, before).await?;
    roll_out_agent(tenant, &text(&rotten.status().await?["release"])).await?;
    for (db, cause) in [(rotten, "pg_checksums"), (zeroed, "all zeros, in table public.fish")] {
        let drill = db.drill().await?;
        check_mentions(&text(&drill["message"]), &[cause, "block 2"])?;
        ensure_eq!(drill["outcome"], "Damaged");
    }
    Ok(())
}
