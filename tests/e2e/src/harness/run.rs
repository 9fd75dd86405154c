//! Runs the tests of one environment, and prints how each ended and how long it took.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use shoal_lab::{Environment, Selection};

use super::outage::Coordinator;
use super::plan::{Batch, check_selection, plan};
use super::{Fault, Outage, Scope, Test};
use crate::{Managers, Reach, Tenant};

/// More tests than this at once starve each other on a small machine.
const JOBS: usize = 3;
const DEADLINE: Duration = Duration::from_secs(600);

/// The end-to-end tests. `cargo lab test` starts what they need, and runs them.
#[derive(Parser)]
struct Options {
    /// Run the tests of this environment. Without it, print the environments that the selected tests need
    #[arg(long)]
    environment: Option<Environment>,
    /// Print the selected tests
    #[arg(long, conflicts_with = "environment")]
    list: bool,
    #[command(flatten)]
    selection: Selection,
}

pub fn main() -> ExitCode {
    let Options { environment, list, selection } = Options::parse();
    if let Err(error) = check_selection(&Vec::from_iter(inventory::iter::<Test>), &selection) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    let mut batches = plan(inventory::iter::<Test>, &selection);
    if list {
        let names: BTreeSet<_> =
            batches.iter().flat_map(|batch| &batch.tests).map(|test| test.name_and_tier()).collect();
        // `head` closes the pipe early.
        let _ = names.iter().try_for_each(|name| writeln!(std::io::stdout(), "{name}"));
        return ExitCode::SUCCESS;
    }
    let Some(environment) = environment else {
        let needed: BTreeSet<_> = batches.iter().map(|batch| batch.scope.environment()).collect();
        needed.iter().for_each(|environment| println!("{environment:?}"));
        return ExitCode::SUCCESS;
    };
    if environment == Environment::Cluster
        && let Err(error) = block_on(Tenant::scope("leftovers", Reach::Namespace, Tenant::clean_up_others))
    {
        eprintln!("error: cannot remove what an interrupted run left, so run `cargo lab down`: {error:#}");
        return ExitCode::FAILURE;
    }
    batches.retain(|batch| batch.scope.environment() == environment);
    let (parallel, serial): (Vec<_>, Vec<_>) = batches.iter().partition(|batch| batch.scope.is_parallel());

    // One `Long` test can keep two cores busy, so a single job takes them all, and then joins the others.
    let (mut long, short): (Vec<_>, Vec<_>) = parallel.into_iter().partition(|batch| batch.is_long());

    let (results, queue) = (Results::default(), Mutex::new(short.into_iter()));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    thread::scope(|threads| {
        for _ in 0..selection.jobs.map_or(JOBS, usize::from) {
            let batches = std::mem::take(&mut long).into_iter().chain(std::iter::from_fn(next));
            threads.spawn(|| batches.for_each(|batch| run_batch(batch, &results)));
        }
    });
    // The cheapest first, so that a failure shows sooner.
    serial.into_iter().rev().for_each(|batch| run_batch(batch, &results));
    results.conclude()
}

fn run_batch(batch: &Batch, results: &Results) {
    let Scope::Outage(fault) = batch.scope else {
        return batch.tests.iter().for_each(|test| run_test(test, None, results));
    };
    let started = Instant::now();
    if let Err(error) = share_outage(fault, &batch.tests, results) {
        results.record(format!("the shared outage {fault:?}"), started, Err(error));
    }
}

fn share_outage(fault: Fault, tests: &[&Test], results: &Results) -> Result<()> {
    thread::scope(|threads| {
        block_on(Tenant::scope("outage", Reach::Cluster, async |tenant| {
            let managers = Managers::of(tenant);
            managers.await_spread().await?;
            let (coordinator, outages) = Coordinator::new(managers.await_leader_node().await?, tests.len());
            for (test, outage) in tests.iter().zip(outages) {
                threads.spawn(move || run_test(test, Some(&outage), results));
            }
            coordinator.run(tenant, fault).await
        }))
    })
}

fn run_test(test: &Test, outage: Option<&Outage>, results: &Results) {
    let reach = match test.scope {
        // The outage's own scope restores the cluster.
        Scope::ApiServer | Scope::Demo | Scope::Namespace | Scope::Outage(_) => Reach::Namespace,
        Scope::Cluster | Scope::EarlierRelease | Scope::Artifacts => Reach::Cluster,
    };
    let started = Instant::now();
    let result = block_on(Tenant::scope(&test.short_name(), reach, async |tenant| {
        // Also on a panic: the test's pods cannot be deleted until the outage has ended.
        let _returned = outage.map(Returned);
        tokio::time::timeout(DEADLINE, (test.body)(tenant, outage)).await.with_context(|| {
            if outage.is_some_and(Outage::is_waiting) { "another test of its outage hung" } else { "the test hung" }
        })?
    }));
    results.record(test.name_and_tier(), started, result);
}

struct Returned<'a>(&'a Outage);

impl Drop for Returned<'_> {
    fn drop(&mut self) {
        self.0.mark_returned();
    }
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// Each finished test's name and result.
#[derive(Default)]
struct Results(Mutex<Vec<(String, Result<()>)>>);

impl Results {
    fn record(&self, name: String, started: Instant, result: Result<()>) {
        let seconds = started.elapsed().as_secs_f64();
        match &result {
            Ok(()) => println!("ok     {seconds:>6.1} s  {name}"),
            Err(error) => println!("FAILED {seconds:>6.1} s  {name}\n{error:#}"),
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((name, result));
    }

    fn conclude(self) -> ExitCode {
        let all = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let failed: Vec<_> = all.iter().filter_map(|(name, result)| Some((name, result.as_ref().err()?))).collect();
        failed.iter().for_each(|(name, error)| println!("\n---- {name} ----\n{error:#}"));
        println!("\n{} passed, {} failed", all.len() - failed.len(), failed.len());
        if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
