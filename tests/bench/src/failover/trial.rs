//! One fault, from a whole database to a whole database. A pause caused by the old leader's return counts too.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use shoal_lab::eventually;
use shoal_testkit::{Ledger, Outcome};

use super::plain::PlainWriter;
use super::{Fault, Sample, may_lose_writes, probes};
use crate::arena::{PATIENCE, Site};
use crate::contender::Contender;

/// A client that keeps writing numbered rows, and remembers what it was told.
pub trait Writer {
    /// Tells its rows from those of other writers.
    fn run(&self) -> i64;

    fn newest_acknowledged(&self) -> Option<i64>;

    /// Waits until a write that is sent from now on is acknowledged.
    async fn await_write(&self) -> Result<()>;

    /// Fails if a promise was broken.
    async fn conclude(self) -> Result<Sample>;
}

impl Writer for Ledger {
    fn run(&self) -> i64 {
        Ledger::run(self)
    }

    fn newest_acknowledged(&self) -> Option<i64> {
        self.rows(Outcome::Acknowledged).pop_last()
    }

    async fn await_write(&self) -> Result<()> {
        self.await_write_after(Instant::now(), PATIENCE).await
    }

    async fn conclude(self) -> Result<Sample> {
        let report = self.finish().await?;
        ensure!(report.lost.is_empty() && report.phantom.is_empty(), "a promise was broken: {report:?}");
        Ok(Sample {
            pause: report.longest_pause,
            acknowledged: report.acknowledged,
            lost: 0,
            lost_time: Duration::ZERO,
        })
    }
}

pub async fn run<C: Contender>(contender: &C, site: &Site<'_>, fault: Fault) -> Result<Sample> {
    let binding = site.binding().await?;
    if may_lose_writes(binding.engine) {
        let writer = PlainWriter::start(binding, contender.sentinels(site).await?).await?;
        strike(contender, site, fault, writer).await
    } else {
        strike(contender, site, fault, Ledger::start(&binding, 1).await?).await
    }
}

async fn strike<C: Contender>(contender: &C, site: &Site<'_>, fault: Fault, writer: impl Writer) -> Result<Sample> {
    let (lab, namespace) = (site.lab, site.namespace.as_str());
    let binding = site.binding().await?;
    let leader = contender.leader(site).await?;
    let node = lab.node_of(namespace, &leader).await?;
    probes::check_leads::<C>(site, &binding, &leader).await?;
    // Keeps the fault out of step with the one-second loops of the peers and kube-proxy.
    tokio::time::sleep(Duration::from_millis(rand::random_range(1000..2000))).await;

    match fault {
        Fault::Switchover => {
            contender.switch_over(site).await?;
            eventually("another member leads", PATIENCE, || async {
                ensure!(contender.leader(site).await? != leader, "{leader} still leads");
                Ok(())
            })
            .await?;
        }
        Fault::PodDeleted => {
            drop(lab.kubectl(&["delete", "pod", &leader, "--namespace", namespace, "--timeout=3m"]).await?)
        }
        Fault::EngineKilled => kill_engine(site, &leader).await?,
        Fault::NodeCut => lab.cut_node(node).await?,
        Fault::NodeOff => lab.stop_node(node).await?,
    }
    let resumed = writer.await_write().await;
    if matches!(fault, Fault::NodeCut | Fault::NodeOff) {
        lab.heal_node(node).await?;
        lab.start_node(node).await?;
        lab.await_node(node).await?;
    }
    resumed?;

    let newest = writer.newest_acknowledged().context("nothing was acknowledged")?;
    eventually("the database is whole again", PATIENCE, || async {
        contender.check_redundant(site).await?;
        probes::check_replicated::<C>(site, &binding, writer.run(), newest).await?;
        contender.check_redundant(site).await
    })
    .await?;
    writer.await_write().await?;
    writer.conclude().await
}

async fn kill_engine(site: &Site<'_>, member: &str) -> Result<()> {
    match site.lab.signal_engine(&site.namespace, member, "KILL").await {
        // A container that ends with its engine may take the killing shell along.
        Err(error) if format!("{error:#}").contains("exit code 137") => Ok(()),
        result => result,
    }
}
