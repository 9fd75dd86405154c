//! PostgreSQL's generated data, sent down every path that copies it.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use shoal_e2e::{
    Tenant, e2e,
    oracle::{self, postgresql::Postgres},
};
use shoal_lab::PostgresImage;

async fn check(tenant: &Tenant, seeds: RangeInclusive<u64>, from: PostgresImage, members: u32) -> Result<()> {
    let seeds = oracle::seeds(seeds)?;
    let postgres = Postgres { seeds: seeds.clone(), from, members };
    oracle::check(tenant, &postgres, *seeds.start()).await.with_context(|| format!("with the seeds {seeds:?}"))
}

#[e2e(Core, Namespace)]
async fn postgresql_copies_are_exact(tenant: &Tenant) -> Result<()> {
    check(tenant, 1..=2, PostgresImage::V17, 1).await
}

#[e2e(Long, Namespace)]
async fn postgresql_17_copies_are_exact_for_seeds_3_to_10(tenant: &Tenant) -> Result<()> {
    check(tenant, 3..=10, PostgresImage::V17, 2).await
}

#[e2e(Long, Namespace)]
async fn postgresql_17_copies_are_exact_for_seeds_11_to_18(tenant: &Tenant) -> Result<()> {
    check(tenant, 11..=18, PostgresImage::V17, 2).await
}

#[e2e(Long, Namespace)]
async fn postgresql_17_copies_are_exact_for_seeds_19_to_27(tenant: &Tenant) -> Result<()> {
    check(tenant, 19..=27, PostgresImage::V17, 2).await
}

#[e2e(Long, Namespace)]
async fn postgresql_16_copies_are_exact_for_seeds_28_to_35(tenant: &Tenant) -> Result<()> {
    check(tenant, 28..=35, PostgresImage::V16, 1).await
}

#[e2e(Long, Namespace)]
async fn postgresql_16_copies_are_exact_for_seeds_36_to_43(tenant: &Tenant) -> Result<()> {
    check(tenant, 36..=43, PostgresImage::V16, 1).await
}

#[e2e(Long, Namespace)]
async fn postgresql_16_copies_are_exact_for_seeds_44_to_52(tenant: &Tenant) -> Result<()> {
    check(tenant, 44..=52, PostgresImage::V16, 1).await
}
