//! Measures Shoal beside a peer, on one cluster and in one run.

mod arena;
mod backup;
mod contender;
mod failover;
mod fleet;
mod maintenance;
mod patroni;
mod peer;
mod pgbench;
mod pooler;
mod provision;
mod sentinel;
mod shape;
mod shoal;
mod stages;
mod table;
mod throughput;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};
use shoal_lab::Engine;

use crate::arena::Arena;
use crate::contender::Contender;
use crate::failover::{Client, Fault};
use crate::patroni::Patroni;
use crate::table::Row;

/// Measures Shoal beside Patroni, Sentinel or pgBackRest. Fails if a promise is broken or a target is missed.
#[derive(Parser)]
#[command(bin_name = "cargo lab bench")]
struct Cli {
    #[command(subcommand)]
    benchmark: Benchmark,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// How many runs each median is taken from
    #[arg(long, global = true, default_value = "5")]
    runs: NonZeroUsize,
    /// Measure only Shoal
    #[arg(long, global = true)]
    without_peer: bool,
    /// Measure only the peer
    #[arg(long, global = true, conflicts_with = "without_peer")]
    without_shoal: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// The time from apply to three ready members, and the idle supervisor's memory
    Provision,
    /// The longest pause between acknowledged writes under each fault
    Failover {
        /// Measure only these engines. PostgreSQL has Patroni for a peer, and Valkey has Sentinel
        #[arg(long, value_delimiter = ',', default_value = "postgresql,valkey,mongodb")]
        engine: Vec<Engine>,
        /// Inject only these faults
        #[arg(long, value_name = "FAULT", value_delimiter = ',')]
        only: Vec<Fault>,
        /// Measure only these clients
        #[arg(long, value_delimiter = ',', default_value = "tuned,drivers")]
        clients: Vec<Client>,
    },
    /// pgbench through the read-write Service
    Throughput {
        /// The length of each run
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// pgbench through the pooler, with no retries, across a switchover, a restart for a setting, and a resize
    Maintenance,
    /// pgbench through the pooler in each of its modes, beside direct connections
    Pooler,
    /// Backup, restore and archiving beside pgBackRest, and the agent's peak memory
    Backup {
        /// The size of the database
        #[arg(long, default_value_t = 2.0)]
        gigabytes: f64,
    },
    /// One manager with thousands of databases, whose nodes and engines are simulated. It takes the lab down first
    Fleet {
        /// How many databases to measure at, in turn
        #[arg(long, value_delimiter = ',', default_value = "200,2000")]
        sizes: Vec<usize>,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    let Cli { benchmark, options } = Cli::parse();
    let arena = Arena::open().await?;
    if !options.without_shoal {
        arena.lab.kubectl(&["get", "plans.shoal.dev", Engine::PostgreSQL.plan()]).await?;
    }
    if !options.without_peer && matches!(benchmark, Benchmark::Provision | Benchmark::Throughput { .. }) {
        patroni::load_image(&arena.lab).await?;
    }
    match measure(&arena, &options, benchmark).await {
        Ok(met) => ensure!(met, "a target was missed"),
        Err(error) => return Err(arena.explain(error).await),
    }
    Ok(())
}

/// Prints each table as soon as it is known, and says whether every target was met.
async fn measure(arena: &Arena, options: &Options, benchmark: Benchmark) -> Result<bool> {
    let show = |engine: Engine, peer: &str, rows: Vec<Row>| {
        println!("\n{engine:?}, medians of {} runs\n\n{}", options.runs, table::render(peer, &rows));
        rows.iter().all(|row| row.met() != Some(false))
    };
    let (peer, rows) = match benchmark {
        Benchmark::Provision => (Patroni::TITLE, provision::run(arena, options).await?),
        Benchmark::Throughput { seconds } => (Patroni::TITLE, throughput::run(arena, options, seconds).await?),
        Benchmark::Maintenance => (Patroni::TITLE, maintenance::run(arena, options).await?),
        Benchmark::Pooler => (pooler::PEER, pooler::run(arena, options).await?),
        Benchmark::Backup { gigabytes } => (backup::PEER, backup::run(arena, options, gigabytes).await?),
        Benchmark::Fleet { sizes } => return fleet::run(arena.lab.clone(), &sizes, options.runs.get()).await,
        Benchmark::Failover { engine: engines, only, clients } => {
            let mut met = true;
            for engine in engines {
                met &=
                    show(engine, failover::peer(engine), failover::run(arena, options, engine, &only, &clients).await?);
            }
            return Ok(met);
        }
    };
    Ok(show(Engine::PostgreSQL, peer, rows))
}
