//! `cargo lab chaos`.

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use shoal_e2e::chaos::{self, MemberFault, Script};
use shoal_e2e::{Reach, Tenant, saturate};
use shoal_lab::Engine;

const USUAL_MINUTES: u32 = 10;

/// Injects random faults under load, and fails if the engine's guarantee is broken or a database does not heal.
#[derive(Parser)]
#[command(name = "cargo lab chaos", bin_name = "cargo lab chaos")]
struct Options {
    /// The engine of the two databases
    #[arg(long, default_value = "postgresql")]
    engine: Engine,
    /// Stop after this long; 10 unless --faults is given
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    minutes: Option<u32>,
    /// Stop after this many faults
    #[arg(long, value_name = "N")]
    faults: Option<std::num::NonZeroUsize>,
    /// Fixes the faults and their order; random when left out
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Begin each round with one of these faults, in turn
    #[arg(long, value_name = "FAULT,FAULT", value_delimiter = ',')]
    only: Vec<MemberFault>,
    /// A database of each engine, with Backups, Rollouts and Migrations; also fail on leaked objects or growing memory
    #[arg(long, conflicts_with_all = ["engine", "saturate"])]
    soak: bool,
    /// No faults: saturate the CPUs and max_connections, and fail on any election
    #[arg(long, conflicts_with_all = ["engine", "faults", "seed", "only"])]
    saturate: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let length = Duration::from_secs(60) * options.minutes.unwrap_or(USUAL_MINUTES);
    let result = if options.saturate {
        Tenant::scope("saturate", Reach::Namespace, async |tenant| saturate(tenant, length).await).await
    } else {
        let time = (options.minutes.is_some() || options.faults.is_none()).then_some(length);
        let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let script = Script { seed, time, faults: options.faults.map(Into::into), only: options.only };
        let run = async |tenant: &Tenant| match options.soak {
            true => chaos::soak(tenant, &script).await,
            false => chaos::run(tenant, options.engine, &script).await,
        };
        Tenant::scope("chaos", Reach::Cluster, run).await
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
