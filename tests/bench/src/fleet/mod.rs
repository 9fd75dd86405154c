//! One real manager and a real API server, with thousands of databases whose nodes and engines are simulated.

mod agent;
mod engine;
mod kubelet;
mod layout;
mod manager;
mod population;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kube::Api;
use kube::api::DeleteParams;
use serde_json::json;
use shoal_api::{Release, Rollout};
use shoal_lab::{Lab, Write, eventually, progress};
use tokio::sync::watch;
use tokio::time::sleep;

use self::manager::{Manager, scrape};
use self::population::{Population, apply};
use crate::arena::PATIENCE;
use crate::table::{self, Row, Target};

/// Longer than a new database waits for its firewall's probe.
const QUIET: Duration = Duration::from_secs(20);
const IDLE: Duration = Duration::from_secs(60);
const MEBIBYTE: f64 = 1024.0 * 1024.0;

struct Fleet {
    lab: Lab,
    population: Population,
    manager: Manager,
    program: PathBuf,
    folder: PathBuf,
    lost: watch::Sender<Option<String>>,
}

/// The figures that should grow no faster than the fleet.
struct Growth {
    size: usize,
    creation: f64,
    restart: f64,
    memory: f64,
}

/// Prints a table for each size, and says whether every target was met.
pub async fn run(lab: Lab, sizes: &[usize], runs: usize) -> Result<bool> {
    let fits = |size: &usize| *size > 0 && size.is_multiple_of(layout::PER_NODE);
    ensure!(
        sizes.is_sorted_by(|one, next| one < next) && sizes.iter().all(fits),
        "sizes must be rising multiples of {}",
        layout::PER_NODE
    );
    let [program] = lab.build_for_release(["shoal-manager"]).await?;
    let folder = lab.repository().join("target/diagnostics").join(format!("fleet-{}", std::process::id()));
    std::fs::create_dir_all(&folder)?;
    progress(format_args!("The manager's log is in {}", folder.display()));

    let (client, lost) = (shoal_testkit::admin_client(&lab).await?, watch::Sender::new(None));
    let kubelets = tokio::spawn(kubelet::serve(client.clone(), lost.subscribe()));
    let manager = Manager::start(&lab, &program, &folder).await?;
    let mut fleet = Fleet { population: Population::new(client), lab, manager, program, folder, lost };
    tokio::select! {
        met = fleet.measure_all(sizes, runs) => met,
        ended = kubelets => ended?.context("a simulated kubelet failed").map(|()| false),
    }
}

fn row(measure: impl Into<String>, target: Target, figure: f64) -> Row {
    let mut row = Row::new(measure, target);
    row.shoal.push(figure);
    row
}

/// Renewing the Lease is no work on a database.
fn is_work(write: &Write) -> bool {
    write.resource != "leases" && write.subresource != "token"
}

impl Fleet {
    async fn measure_all(&mut self, sizes: &[usize], runs: usize) -> Result<bool> {
        let (mut met, mut last) = (true, None::<Growth>);
        for &size in sizes {
            let (mut rows, now) = self.measure(size, runs, last.as_ref().map_or(0.0, |last| last.creation)).await?;
            if let Some(last) = last {
                let linear = Target::Under(size as f64 / last.size as f64);
                let figures = [
                    ("Time to create them all", now.creation / last.creation),
                    ("Time to catch up", now.restart / last.restart),
                    ("Memory", now.memory / last.memory),
                ];
                rows.extend(
                    figures.map(|(what, times)| row(format!("{what}, times that of {}", last.size), linear, times)),
                );
            }
            println!("\n{size} databases\n\n{}", table::render("Peer", &rows));
            met &= rows.iter().all(|row| row.met() != Some(false));
            last = Some(now);
        }
        Ok(met)
    }

    async fn measure(&mut self, size: usize, runs: usize, spent: f64) -> Result<(Vec<Row>, Growth)> {
        let (mut audit, began, added) = (self.lab.audit_log()?, Instant::now(), size - self.population.size);
        let mut pods = Row::new("A new Database, until its pods exist, s", Target::Under(1.0));
        pods.shoal = self.population.grow(size, runs).await?;
        let creation = spent + began.elapsed().as_secs_f64();
        self.await_quiet().await?;
        let writes = audit.read()?.len() as f64 / added as f64;
        let mut rows = vec![
            pods,
            row("Creating them all, s", Target::None, creation),
            row("API writes for each", Target::None, writes),
        ];

        rows.extend(self.idle().await?);
        let mut memory = self.manager.peak_memory()?;
        let (restart, writes) = self.restart().await?;
        rows.push(row("Manager killed, until another has caught up, s", Target::Under(30.0), restart));
        rows.push(row("API writes meanwhile", Target::Under(0.0), writes));
        rows.extend(self.lose_node().await?);
        memory = memory.max(self.manager.peak_memory()?);
        rows.push(row("Manager's peak resident memory, MiB", Target::Under(200.0), memory));
        Ok((rows, Growth { size, creation, restart, memory }))
    }

    async fn await_quiet(&self) -> Result<()> {
        self.population.await_all_whole().await?;
        let (mut audit, began) = (self.lab.audit_log()?, Instant::now());
        loop {
            sleep(QUIET).await;
            let Some(write) = audit.read()?.into_iter().rfind(is_work) else { return Ok(()) };
            ensure!(began.elapsed() < PATIENCE * 3, "the writes never end; the last was {write:?}");
        }
    }

    async fn idle(&self) -> Result<Vec<Row>> {
        progress("Idling");
        let before = scrape(&self.population.client).await?;
        let (mut audit, used) = (self.lab.audit_log()?, self.manager.processor_time()?);
        sleep(IDLE).await;
        let used = self.manager.processor_time()? - used;
        let writes = audit.read()?.into_iter().filter(is_work).count();
        let server = scrape(&self.population.client).await?;
        let percent = |seconds: f64| seconds / IDLE.as_secs_f64() * 100.0;
        Ok(vec![
            row("API writes in an idle minute", Target::Under(0.0), writes as f64),
            row("Manager's CPU while idle, % of a core", Target::Under(1.0), percent(used.as_secs_f64())),
            row(
                "API server's CPU while idle, % of a core",
                Target::None,
                percent(server.rise_since(&before, "process_cpu_seconds_total")),
            ),
            row("API server's live heap, MiB", Target::None, server.sum("go_gc_heap_live_bytes") / MEBIBYTE),
            row("Open watches", Target::None, server.sum("apiserver_longrunning_requests")),
            row("Objects in etcd", Target::None, server.sum("apiserver_storage_objects")),
            row("etcd's file, with history, MiB", Target::None, server.sum("apiserver_storage_size_bytes") / MEBIBYTE),
        ])
    }

    /// The seconds that it takes, with the wait for the dead one's Lease, and the writes.
    async fn restart(&mut self) -> Result<(f64, f64)> {
        progress("Killing the manager");
        let (mut audit, began) = (self.lab.audit_log()?, Instant::now());
        self.manager.kill().await?;
        self.manager = Manager::start(&self.lab, &self.program, &self.folder).await?;
        eventually("the manager has caught up", PATIENCE, || self.manager.check_caught_up(self.population.size))
            .await?;
        let took = began.elapsed().as_secs_f64();
        sleep(QUIET / 4).await;
        Ok((took, audit.read()?.into_iter().filter(is_work).count() as f64))
    }

    /// Powers off the node of the newest databases' leaders, while a Rollout is at work on the oldest.
    async fn lose_node(&self) -> Result<[Row; 2]> {
        progress("Losing a node during a Rollout");
        let (client, size) = (&self.population.client, self.population.size);
        let (name, rollouts) = (format!("fleet-{size}"), Api::<Rollout>::all(client.clone()));
        let release = json!({"engine": "PostgreSQL", "version": "17.10", "image": format!("lab.test/postgres:{size}")});
        apply(&Api::<Release>::all(client.clone()), &name, json!({"spec": release})).await?;
        apply(&rollouts, &name, json!({"spec": {"release": name, "waves": ["100%"], "maxConcurrent": 5}})).await?;
        eventually("the Rollout is at work", PATIENCE, async || {
            let status = rollouts.get(&name).await?.status.unwrap_or_default();
            ensure!(!status.active.is_empty(), "{status:?}");
            Ok(())
        })
        .await?;

        let node = layout::node(size - 1, 1);
        let ((leaders, _), began) = (self.population.led_from(&node), Instant::now());
        self.lost.send_replace(Some(node.clone()));
        eventually("every database names a leader elsewhere", PATIENCE, async || {
            let (there, nowhere) = self.population.led_from(&node);
            ensure!(there + nowhere == 0, "{there} name one on {node}, and {nowhere} name none");
            Ok(())
        })
        .await?;
        let named = began.elapsed().as_secs_f64();
        eventually("the new leaders serve", PATIENCE, async || {
            let unserved = self.population.unserved(size - layout::PER_NODE..size);
            ensure!(unserved == 0, "{unserved} do not");
            Ok(())
        })
        .await?;
        let serving = began.elapsed().as_secs_f64();

        self.lost.send_replace(None);
        rollouts.delete(&name, &DeleteParams::default()).await?;
        self.await_quiet().await?;
        let measure = format!("A node with {leaders} leaders lost, until all have another named, s");
        Ok([
            row(measure, Target::Under(5.0), named),
            row("Until the manager has seen them all serve, s", Target::None, serving),
        ])
    }
}
