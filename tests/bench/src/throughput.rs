//! What the way of running PostgreSQL costs in transactions per second.

use anyhow::{Result, ensure};
use shoal_lab::{Run, progress};

use crate::Options;
use crate::arena::{Arena, Site};
use crate::contender::Contender;
use crate::patroni::Patroni;
use crate::pgbench::Pgbench;
use crate::shape::{Settings, Shape};
use crate::shoal::Shoal;
use crate::table::{Row, Target};

const SCALE: &str = "--scale=8";
const SCRIPT: &str = "tpcb-like";
const WARM_UP_SECONDS: u32 = 3;

/// The contenders take turns, each time with a new database, so that neither a drifting machine nor a lucky
/// placement favours one.
pub async fn run(arena: &Arena, options: &Options, seconds: u32) -> Result<Vec<Row>> {
    let mut row = Row::new("pgbench, transactions per second", Target::AtLeast(0.97));
    let mut shape = Shape::default();
    for _ in 0..options.runs.get() {
        if !options.without_shoal {
            let (site, _) = arena.deploy(&Shoal::POSTGRESQL).await?;
            shape = Shape::of_shoal(&site).await?;
            row.shoal.push(measure::<Shoal>(&site, seconds).await?);
            arena.clear().await?;
        }
        if !options.without_peer {
            let (site, _) = arena.deploy(&Patroni(shape.clone())).await?;
            let differences = shape.settings.differences(&Settings::read(&site).await?);
            ensure!(differences.is_empty(), "Patroni did not take Shoal's settings: {}", differences.join(", "));
            row.peer.push(measure::<Patroni>(&site, seconds).await?);
            arena.clear().await?;
        }
    }
    Ok(vec![row])
}

async fn measure<C: Contender>(site: &Site<'_>, seconds: u32) -> Result<f64> {
    let pgbench = Pgbench::new(site.binding().await?)?;
    pgbench.command().args(["--initialize", "--quiet", SCALE]).run().await?;
    pgbench.rate(SCRIPT, WARM_UP_SECONDS).await?;
    let rate = pgbench.rate(SCRIPT, seconds).await?;
    progress(format_args!("{}: {rate:.0} transactions per second", C::TITLE));
    Ok(rate)
}
