//! `shoal-agent`: process 1 of every database pod.

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use tracing_subscriber::EnvFilter;

/// Runs one member of a Shoal database. The member controller starts it; it is not meant to be run by hand.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Copies this program, and a user database for the present user, into a folder that the engine's container mounts.
    Install {
        /// The folder.
        folder: PathBuf,
    },
    /// Supervises the engine.
    Run(shoal_agent::Settings),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,shoal_agent=info,kube_client=off"));
    tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_env_filter(filter).init();
    let result = match Command::parse() {
        Command::Install { folder } => shoal_agent::install(&folder),
        Command::Run(settings) => shoal_agent::run(settings).await,
    };
    if let Err(error) = result {
        tracing::error!("{error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
