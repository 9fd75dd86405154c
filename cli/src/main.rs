//! `kubectl shoal`. It reads and writes resources, with its user's own rights.

mod cluster;
mod completion;
mod grant;
mod listings;
mod orders;
mod output;
mod pods;
mod recovery_key;
mod report;
mod status;
mod submit;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use cluster::{Cluster, Flags, name_of};
use completion::databases;
use output::Format;
use shoal_api::Database;

/// Look at Shoal's databases, and ask things of them.
#[derive(Parser)]
#[command(name = "kubectl-shoal", bin_name = "kubectl shoal", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// Print JSON or YAML, for programs
    #[arg(short, long, global = true, ignore_case = true, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten, next_help_heading = "As for kubectl")]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Whether a database is well, and if not, why and what now; without a name, all of them, worst first
    Status {
        #[arg(add = databases(), value_parser = name_of::<Database>)]
        name: Option<String>,
    },
    /// The Plans that are on offer
    Plans,
    /// What can be restored
    Archives {
        #[arg(add = databases(), value_parser = name_of::<Database>)]
        name: Option<String>,
    },
    /// Let a namespace restore an archive of an earlier namespace of its name; for platform engineers
    Grant(grant::Grant),
    /// Create an ObjectStore's recovery key in a local file and upload it, or save the one that the cluster has
    RecoveryKey(recovery_key::RecoveryKey),
    /// The engine's own shell, as the database's owner
    Connect(pods::Connect),
    /// The logs of a database's members
    Logs(pods::Logs),
    #[command(flatten)]
    Order(orders::Order),
    /// Write a support bundle with no secret in it
    Report(report::Report),
}

fn main() -> ExitCode {
    if completion::answer(CommandLine::command) {
        return ExitCode::SUCCESS;
    }
    match block_on(run(CommandLine::parse())) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(error) if output::is_closed(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", cluster::explain(&error));
            ExitCode::FAILURE
        }
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

async fn run(CommandLine { command, output, flags }: CommandLine) -> Result<()> {
    let cluster = async || Cluster::connect(&flags).await;
    match command {
        Command::Status { name: Some(name) } => status::one(&cluster().await?, &name, output).await,
        Command::Status { name: None } => status::fleet(&cluster().await?, output).await,
        Command::Plans => listings::plans(&cluster().await?, output).await,
        Command::Archives { name } => listings::archives(&cluster().await?, name.as_deref(), output).await,
        Command::Connect(_) | Command::Logs(_) | Command::Report(_) | Command::Grant(_) | Command::RecoveryKey(_)
            if output.is_some() =>
        {
            anyhow::bail!("this command has no other form of output; leave out -o")
        }
        Command::Grant(grant) => grant.run(&cluster().await?).await,
        Command::RecoveryKey(key) => key.run(&cluster().await?).await,
        Command::Connect(connect) => connect.run(&cluster().await?).await,
        Command::Logs(logs) => logs.run(&cluster().await?).await,
        Command::Order(order) => order.run(&flags, output).await,
        Command::Report(report) => report.run(&cluster().await?).await,
    }
}
