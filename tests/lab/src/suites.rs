//! `cargo lab test`: the checks that need no cluster, and then the end-to-end tests in each environment that they need.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use shoal_lab::{
    ARTIFACTS_VARIABLE, EARLIER_VARIABLE, Environment, Kubernetes, LAST_RELEASE, Lab, PRODUCT, Run, Selection, progress,
};
use tokio::process::Command;

use crate::start::{self, Purpose};

/// What part 1 of every run without a filter begins with, as Cargo's arguments. The quickest is first.
const CHECKS: [&str; 3] = ["fmt --all --check", "clippy --all-targets -- -D warnings", "test"];
/// What the last part of `--all` ends with.
const SLOW_CHECKS: &str = "test --tests -- --ignored";

pub struct Suite<'a> {
    pub lab: &'a Lab,
    pub kubernetes: Kubernetes,
    pub selection: Selection,
}

impl Suite<'_> {
    /// Stops at the first stage that fails.
    pub async fn run(&self) -> Result<()> {
        let (started, shard) = (Instant::now(), self.selection.shard.unwrap_or_default());
        let is_unfiltered = self.selection.filters.is_empty();
        let mut stages = Stages::default();
        if is_unfiltered && self.selection.skip.is_empty() {
            self.lab.commit_of(LAST_RELEASE).await?;
        }
        if is_unfiltered && shard.number == 1 {
            for check in CHECKS {
                stages.run(format!("cargo {check}"), self.cargo(check)).await?;
            }
        }
        let program = stages.run("Building the end-to-end tests".into(), self.build_tests()).await?;
        let environments = self.environments(&program).await?;
        if environments.is_empty() {
            progress(format_args!("Shard {shard} has none of the selected end-to-end tests"));
        }
        for environment in environments {
            let tests = self.run_in(environment, &program, LAST_RELEASE);
            stages.run(format!("End-to-end tests in the environment {environment:?}"), tests).await?;
        }
        if is_unfiltered && self.selection.all && shard.number == shard.count {
            stages.run(format!("cargo {SLOW_CHECKS}"), self.cargo(SLOW_CHECKS)).await?;
        }
        progress(format_args!("Everything passed in {} s", started.elapsed().as_secs()));
        stages.0.iter().for_each(|(name, took)| eprintln!("{:>6} s  {name}", took.as_secs()));
        Ok(())
    }

    /// Runs the end-to-end tests of one environment, and no other stage. An earlier release is built from `revision`.
    pub async fn run_only(&self, environment: Environment, revision: &str) -> Result<()> {
        if environment == Environment::EarlierRelease {
            self.lab.commit_of(revision).await?;
        }
        self.run_in(environment, &self.build_tests().await?, revision).await
    }

    /// Prints the selected end-to-end tests, and runs none.
    pub async fn list(&self) -> Result<ExitStatus> {
        let [program] = self.lab.build(["shoal-e2e"]).await?;
        Ok(Command::new(program).arg("--list").args(self.selection.arguments()).status().await?)
    }

    async fn cargo(&self, arguments: &str) -> Result<()> {
        let mut cargo = self.lab.cargo();
        cargo.args(arguments.split(' '));
        ensure!(cargo.status().await.context("cannot start cargo")?.success(), "see its output above");
        Ok(())
    }

    /// Builds the end-to-end tests and every program that they run, and meanwhile installs the lab's tools.
    async fn build_tests(&self) -> Result<PathBuf> {
        self.lab.check_machine()?;
        let [manager, agent, plugin] = PRODUCT;
        let build = self.lab.build(["shoal-e2e", "cache-manager", manager, agent, plugin]);
        let [tests, ..] = start::side_by_side(build, self.lab.install_tools()).await?;
        Ok(tests)
    }

    /// The environments that the selected tests need.
    async fn environments(&self, program: &Path) -> Result<Vec<Environment>> {
        let output = Command::new(program).args(self.selection.arguments()).capture("").await?;
        ensure!(output.success, "{}", output.stderr.trim().trim_start_matches("error: "));
        output.stdout.lines().map(|name| Environment::from_str(name, false).map_err(anyhow::Error::msg)).collect()
    }

    /// Every environment but the usual cluster is a second lab that lasts for its tests, so the first keeps its contents.
    async fn run_in(&self, environment: Environment, program: &Path, revision: &str) -> Result<()> {
        let run = async |lab: &Lab| {
            let variable = self.prepare(lab, environment, revision).await?;
            let mut words =
                Vec::from_iter(variable.map(|(name, path)| [name.as_ref(), path.as_os_str()].join("=".as_ref())));
            words.extend([program.into(), format!("--environment={environment:?}").into()]);
            words.extend(self.selection.arguments().into_iter().map(OsString::from));
            ensure!(lab.run_inside("env", &words).await?.success(), "see the failed tests above");
            Ok(())
        };
        // Another run would take this one's namespaces for the leftovers of an interrupted run.
        let _alone = self.lab.lock("tests").await?;
        let second = self.lab.second();
        second.down().await?;
        if environment == Environment::Cluster {
            return run(self.lab).await;
        }
        run(&second).await.inspect_err(|_| {
            progress("The second lab stays until the next run, and `cargo lab run --second -- kubectl ...` reaches it");
        })?;
        second.down().await
    }

    /// Starts an environment. Returns the variable that tells its tests where the release to install is, if there is one.
    async fn prepare(
        &self,
        lab: &Lab,
        environment: Environment,
        revision: &str,
    ) -> Result<Option<(&'static str, PathBuf)>> {
        let without_shoal = async {
            let programs = start::cluster_and_programs(lab, &self.kubernetes, Purpose::Tests).await?;
            lab.load_shoal(&programs).await.map(drop)
        };
        match environment {
            Environment::ApiServer => {
                lab.up_bare(&self.kubernetes).await?;
                // Kubernetes' controllers fill in the aggregated roles.
                lab.start_api_server().await?;
                lab.install_without_pods().await.map(|()| None)
            }
            Environment::Demo => start::shoal(lab, &self.kubernetes, Purpose::Person).await.map(|()| None),
            Environment::Artifacts => {
                let folder = lab.repository().join("target/outside");
                lab.build_release("lab.test/release", &folder, false).await?;
                lab.install_from_git(&folder).await?;
                without_shoal.await.map(|()| Some((ARTIFACTS_VARIABLE, folder)))
            }
            Environment::EarlierRelease => {
                without_shoal.await?;
                Ok(Some((EARLIER_VARIABLE, lab.build_earlier(revision).await?)))
            }
            Environment::Cluster => start::shoal(lab, &self.kubernetes, Purpose::Tests).await.map(|()| None),
        }
    }
}

/// The name and the duration of each stage that has passed.
#[derive(Default)]
struct Stages(Vec<(String, Duration)>);

impl Stages {
    async fn run<T>(&mut self, name: String, work: impl Future<Output = Result<T>>) -> Result<T> {
        progress(&name);
        let started = Instant::now();
        let value = work.await.with_context(|| format!("the stage `{name}` failed"))?;
        self.0.push((name, started.elapsed()));
        Ok(value)
    }
}
