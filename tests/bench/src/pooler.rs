//! What the pooler costs in transactions per second. The same database takes the same load directly, for comparison.

use anyhow::Result;
use serde_json::json;
use shoal_lab::{Run, progress};

use crate::Options;
use crate::arena::{Arena, PATIENCE};
use crate::maintenance::edit;
use crate::pgbench::Pgbench;
use crate::shoal::Shoal;
use crate::table::{Row, Target};

pub const PEER: &str = "Direct";
const LOADS: [(&str, &str); 2] = [("one SELECT", "select-only"), ("TPC-B-like", "tpcb-like")];
const SECONDS: u32 = 3;

pub async fn run(arena: &Arena, options: &Options) -> Result<Vec<Row>> {
    let (site, _) = arena.deploy(&Shoal::POSTGRESQL).await?;
    let direct = Pgbench::new(site.binding().await?)?;
    direct.command().args(["--initialize", "--quiet", "--scale=8"]).run().await?;
    let mut rows = Vec::new();
    for mode in ["Session", "Transaction"] {
        edit(&site, json!({"pooler": {"mode": mode}})).await?;
        let pooled = Pgbench::new(site.binding().await?.pooled())?;
        shoal_lab::eventually("the pooler takes pgbench", PATIENCE, || pooled.rate("select-only", SECONDS)).await?;
        for (name, script) in LOADS {
            let mut row = Row::new(format!("{mode} mode, {name}, transactions per second"), Target::None);
            for _ in 0..options.runs.get() {
                let rates = (pooled.rate(script, SECONDS).await?, direct.rate(script, SECONDS).await?);
                progress(format_args!("{mode} mode, {name}: {:.0} pooled, {:.0} direct", rates.0, rates.1));
                row.shoal.push(rates.0);
                row.peer.push(rates.1);
            }
            rows.push(row);
        }
    }
    arena.clear().await?;
    Ok(rows)
}
