//! `cargo lab`.

mod benchmarks;
mod demo;
mod start;
mod suites;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use clap::Parser;
use shoal_lab::{Environment, Kubernetes, LAST_RELEASE, Lab, Node, Selection, init, progress};

use crate::start::Purpose;
use crate::suites::Suite;

/// A real three-node Kubernetes on this machine, with Shoal built from this checkout.
#[derive(Parser)]
#[command(name = "cargo lab", bin_name = "cargo lab")]
enum Command {
    /// Bring the lab up, create a database, write to it and read from a replica
    Demo,
    /// Start or repair the cluster, and install or update Shoal
    Up {
        /// Neither build nor install Shoal
        #[arg(long)]
        without_shoal: bool,
        /// Install the optimised build that tests and benchmarks run, and load only PostgreSQL 17's image
        #[arg(long, conflicts_with = "without_shoal")]
        for_tests: bool,
        /// The version of Kubernetes. A cluster of another is replaced
        #[arg(long, value_name = "VERSION")]
        kubernetes: Option<Kubernetes>,
    },
    /// Remove everything but the cached tools and images
    Down,
    /// Run a command on the cluster's network, with kubectl and its plugin, helm, PostgreSQL's clients, valkey-cli and redis-cli
    Run {
        /// Use the second lab, where the tests run that need a new cluster or only an API server
        #[arg(long)]
        second: bool,
        program: OsString,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Power a node off
    Stop { node: Node },
    /// Power a node on; node4 is a spare that joins this way
    Start { node: Node },
    /// Unplug a node's network cable
    Cut { node: Node },
    /// Plug a node's network cable back in
    Heal { node: Node },
    /// Run format, Clippy and `cargo test`, and then the core end-to-end tests
    Test {
        /// The version of Kubernetes. A cluster of another is replaced
        #[arg(long, value_name = "VERSION", default_value_t)]
        kubernetes: Kubernetes,
        /// Print the selected end-to-end tests, and run nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Install a git revision on a new cluster, and test the upgrade to this checkout under load
    Earlier {
        /// The last release, unless you name another
        #[arg(default_value = LAST_RELEASE)]
        revision: String,
    },
    /// Build the images, the chart and the manifests of a release
    Release {
        /// Where the images will be pushed, such as registry.example.com/shoal
        registry: String,
        /// The folder to write to
        #[arg(long, default_value = "target/artifacts", value_name = "FOLDER")]
        output: PathBuf,
    },
    /// Test a release's artifacts, and a manager from `cargo install --git`, on a new cluster
    Outside,
    /// Rewrite the Kustomize bases from the chart
    Render,
    /// Measure Shoal beside a peer: provision, failover, throughput, backup or maintenance; or one manager with a fleet
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "NAME")]
        arguments: Vec<OsString>,
    },
    /// Inject random faults under load, and look for lost writes
    #[command(disable_help_flag = true)]
    Chaos {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    #[command(hide = true)]
    Boot { node: Node },
    #[command(hide = true)]
    Init { node: Node },
    #[command(hide = true)]
    DemoInside { namespace: String },
}

fn main() -> ExitCode {
    let command = Command::parse();
    // One thread, and no other until something blocks: `boot` changes namespaces.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(execute(command)));
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn execute(command: Command) -> Result<ExitCode> {
    let lab = Lab::new()?;
    match command {
        Command::Demo => {
            start::shoal(&lab, &lab.kubernetes(), Purpose::Person).await?;
            return lab.run_inside(std::env::current_exe()?, &["demo-inside", "default"]).await.map(exit_code);
        }
        Command::Up { without_shoal, for_tests, kubernetes } => {
            let version = kubernetes.unwrap_or(lab.kubernetes());
            if without_shoal {
                start::cluster(&lab, &version).await?
            } else {
                start::shoal(&lab, &version, if for_tests { Purpose::Tests } else { Purpose::Person }).await?
            }
            progress("The lab is up; try `cargo lab run -- kubectl get pods --all-namespaces`");
        }
        Command::Down => {
            // A failed or interrupted test run leaves it up.
            lab.second().down().await?;
            lab.down().await?;
        }
        Command::Run { second, program, arguments } => {
            let lab = if second { lab.second() } else { lab };
            return lab.run_inside(program, &arguments).await.map(exit_code);
        }
        Command::Stop { node } => lab.stop_node(node).await?,
        Command::Start { node } => {
            lab.start_node(node).await?;
            lab.await_node(node).await?;
        }
        Command::Cut { node } => lab.cut_node(node).await?,
        Command::Heal { node } => lab.heal_node(node).await?,
        Command::Test { kubernetes, list, selection } => {
            let suite = Suite { lab: &lab, kubernetes, selection };
            if list {
                return suite.list().await.map(exit_code);
            }
            suite.run().await?
        }
        Command::Earlier { revision } => all_tests(&lab).run_only(Environment::EarlierRelease, &revision).await?,
        Command::Release { registry, output } => {
            lab.build_release(&registry, &std::path::absolute(&output)?, true).await?;
            progress(format_args!("The release is in {}", output.display()));
        }
        Command::Outside => all_tests(&lab).run_only(Environment::Artifacts, LAST_RELEASE).await?,
        Command::Render => {
            lab.kustomize_files().await?.iter().try_for_each(|(path, text)| std::fs::write(path, text))?;
        }
        Command::Bench { arguments } if arguments.iter().any(|word| word == "fleet") => {
            return benchmarks::run_fleet(&lab, &arguments).await.map(exit_code);
        }
        Command::Bench { arguments } => return benchmarks::run(&lab, "shoal-bench", &arguments).await.map(exit_code),
        Command::Chaos { arguments } => return benchmarks::run(&lab, "shoal-chaos", &arguments).await.map(exit_code),
        Command::Boot { node } => match init::boot(&lab, node)? {},
        Command::Init { node } => match init::init(&lab, node)? {},
        Command::DemoInside { namespace } => demo::show(&lab, &namespace).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn all_tests(lab: &Lab) -> Suite<'_> {
    Suite { lab, kubernetes: Kubernetes::default(), selection: Selection { all: true, ..Selection::default() } }
}

fn exit_code(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
