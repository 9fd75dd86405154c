//! What clients of the pooler notice of planned changes. No peer takes part: Patroni has no pooler of its own.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_lab::{Run, progress};
use shoal_testkit::Database;

use crate::Options;
use crate::arena::{Arena, PATIENCE, Site};
use crate::contender::{MEMBERS, NAME};
use crate::pgbench::Pgbench;
use crate::shoal::Shoal;
use crate::table::{Row, Target};

/// A steady load that leaves a small machine room for the rest.
const LOAD: [&str; 6] = ["--client=8", "--jobs=2", "--protocol=prepared", "--rate=200", "--no-vacuum", "--log"];
const LEAD_IN: Duration = Duration::from_secs(2);
const SECONDS: u64 = 20;

pub async fn run(arena: &Arena, options: &Options) -> Result<Vec<Row>> {
    let (site, _) = arena.deploy(&Shoal::POSTGRESQL).await?;
    let database = Database::new(site.client, &site.namespace, NAME);
    edit(&site, json!({"pooler": {}})).await?;
    let pgbench = Pgbench::new(site.binding().await?.pooled())?;
    shoal_lab::eventually("the pooler takes pgbench", PATIENCE, || async {
        pgbench.command().args(["--initialize", "--quiet", "--scale=8"]).run().await
    })
    .await?;

    let changes = ["a switchover", "a setting that needs a restart", "a resize"];
    let mut stalls = changes.map(|change| Row::new(format!("Longest stall in {change}, s"), Target::Under(1.5)));
    let mut failed = Row::new("Failed transactions in each change", Target::Under(0.0));
    for run in 0..options.runs.get() {
        let memory = if run % 2 == 0 { "768Mi" } else { "512Mi" };
        let specs = [
            None,
            Some(json!({"parameters": {"max_connections": if run % 2 == 0 { 200 } else { 150 }}})),
            Some(json!({"resources": {"requests": {"memory": memory}, "limits": {"memory": memory}}})),
        ];
        for ((row, spec), name) in stalls.iter_mut().zip(specs).zip(changes) {
            let change = async {
                tokio::time::sleep(LEAD_IN).await;
                match spec {
                    Some(spec) => edit(&site, spec).await,
                    None => database.switch_over(PATIENCE).await,
                }
            };
            let (failures, stall) = measure(&pgbench, change).await?;
            progress(format_args!("In {name}: {failures} failed, and the longest stall was {stall:.2} s"));
            row.shoal.push(stall);
            failed.shoal.push(failures as f64);
        }
    }
    arena.clear().await?;
    Ok([failed].into_iter().chain(stalls).collect())
}

pub async fn edit(site: &Site<'_>, spec: Value) -> Result<()> {
    let patch = json!({"spec": spec}).to_string();
    site.lab
        .kubectl(&["patch", "database", NAME, "--namespace", &site.namespace, "--type=merge", "--patch", &patch])
        .await?;
    Database::new(site.client, &site.namespace, NAME).await_ready(MEMBERS as u64, PATIENCE).await
}

/// pgbench ends a client at its first error, so each such client counts as one failed transaction.
async fn measure(pgbench: &Pgbench, change: impl Future<Output = Result<()>>) -> Result<(usize, f64)> {
    let (logs, mut command) = (tempfile::tempdir()?, pgbench.command());
    command.args(LOAD).arg(format!("--time={SECONDS}")).arg("--log-prefix").arg(logs.path().join("log"));
    let timed = async {
        tokio::time::timeout(Duration::from_secs(SECONDS - 1), change).await.context("the change outlasted the load")?
    };
    let (output, ()) = tokio::try_join!(command.capture(""), timed)?;
    let failures = output.stderr.lines().filter(|line| line.contains("aborted") && line.contains("client")).count();
    ensure!(
        failures > 0 || (output.success && output.stdout.contains("failed transactions: 0")),
        "pgbench says {output:?}"
    );
    let mut lines = String::new();
    for log in std::fs::read_dir(logs.path())? {
        lines += &std::fs::read_to_string(log?.path())?;
    }
    Ok((failures, longest_stall(&lines).context("pgbench logged nothing")?))
}

/// The longest time in which no transaction ended, from lines whose fifth and sixth fields say when one did.
fn longest_stall(log: &str) -> Option<f64> {
    let end = |line: &str| {
        let mut fields = line.split(' ').skip(4).map(|field| field.parse::<f64>().ok());
        Some(fields.next()?? + fields.next()?? / 1e6)
    };
    let mut ends: Vec<f64> = log.lines().filter_map(end).collect();
    ends.sort_by(f64::total_cmp);
    ends.windows(2).map(|pair| pair[1] - pair[0]).reduce(f64::max)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stall_is_a_gap_in_what_all_clients_commit() {
        assert_eq!(super::longest_stall("0 1 9 0 100 0 0\n0 2 9 0 102 0 0\n1 1 9 0 100 500000 0\n"), Some(1.5));
    }
}
