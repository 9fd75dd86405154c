//! Running tests, benchmarks and chaos against a lab that has this checkout's Shoal.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use shoal_lab::{ARTIFACTS_VARIABLE, EARLIER_VARIABLE, Kubernetes, Lab, Output, Run, progress};

use crate::{exit_code, up};

/// What the names of the long tests begin with.
const LONG: &str = "[long]";
/// The filter for the tests that every supported version of Kubernetes must pass.
pub const CORE: &str = "[core]";

/// Runs one of the workspace's binaries.
pub async fn run(lab: &Lab, binary: &str, arguments: &[OsString]) -> Result<ExitCode> {
    up(lab, &Kubernetes::default()).await?;
    let [program] = lab.build([binary]).await?;
    lab.run_inside(program, arguments).await.map(exit_code)
}

/// Runs the benchmark that brings its own nodes. Real ones could not bear what it leaves, so the lab ends with it.
pub async fn run_fleet(lab: &Lab, arguments: &[OsString]) -> Result<ExitCode> {
    let [program] = lab.build(["shoal-bench"]).await?;
    lab.build_with("release", ["shoal-manager"]).await?;
    lab.up_bare(&Kubernetes::default()).await?;
    let measure = async {
        lab.install_without_pods().await?;
        // Each simulated agent keeps two connections.
        let with_files = ["-c".into(), r#"ulimit -n "$(ulimit -Hn)" && exec "$0" "$@""#.into(), program.into()];
        lab.run_inside("sh", &[&with_files, arguments].concat()).await
    };
    let status = measure.await;
    lab.down().await?;
    status.map(exit_code)
}

/// Builds the end-to-end tests, and the example that one of them runs.
async fn build_tests(lab: &Lab) -> Result<PathBuf> {
    lab.build(["shoal-e2e", "cache-manager"]).await.map(|[tests, _]| tests)
}

pub async fn run_end_to_end(lab: &Lab, version: &Kubernetes, filter: &[OsString]) -> Result<ExitCode> {
    up(lab, version).await?;
    lab.run_inside(build_tests(lab).await?, filter).await.map(exit_code)
}

pub async fn run_upgrade(lab: &Lab, revision: &str) -> Result<ExitCode> {
    run_without_shoal(lab, EARLIER_VARIABLE, &lab.build_earlier(revision).await?, "releases::upgrading_shoal").await
}

pub async fn run_outside(lab: &Lab) -> Result<ExitCode> {
    let folder = lab.repository().join("target/outside");
    lab.build_release("lab.test/release", &folder, false).await?;
    lab.install_from_git(&folder).await?;
    run_without_shoal(lab, ARTIFACTS_VARIABLE, &folder, "artifacts::").await
}

/// Runs tests that install Shoal themselves, from what is in `folder`, on a new cluster.
async fn run_without_shoal(lab: &Lab, variable: &str, folder: &Path, filter: &str) -> Result<ExitCode> {
    let program = build_tests(lab).await?;
    lab.down().await?;
    lab.up(&Kubernetes::default()).await?;
    lab.load_shoal().await?;
    let mut setting = OsString::from(format!("{variable}="));
    setting.push(folder);
    lab.run_inside("env", &[setting, program.into(), filter.into()]).await.map(exit_code)
}

/// Runs all but the long tests. The checks that need no cluster share the processors with them.
pub async fn run_usual(lab: &Lab, meanwhile: Option<String>) -> Result<ExitCode> {
    up(lab, &Kubernetes::default()).await?;
    let program = build_tests(lab).await?;
    let (end_to_end, checks) = tokio::try_join!(lab.run_inside(&program, &["--skip", LONG]), check(lab, meanwhile))?;
    progress("The checks that need no cluster said this");
    checks.iter().for_each(|check| print!("{}{}", check.stderr, check.stdout));

    let parts = [
        (end_to_end.success(), "end-to-end tests"),
        (checks.iter().all(|check| check.success), "checks that need no cluster"),
    ];
    let failed: Vec<&str> = parts.into_iter().filter(|(passed, _)| !passed).map(|(_, part)| part).collect();
    ensure!(failed.is_empty(), "see above for what failed among the {}", failed.join(", and the "));
    progress(format_args!("Everything passed; `cargo lab test '{LONG}'` runs the long tests"));
    Ok(ExitCode::SUCCESS)
}

async fn check(lab: &Lab, further: Option<String>) -> Result<Vec<Output>> {
    let mut outputs = Vec::new();
    for script in ["cargo test --workspace"].into_iter().chain(further.as_deref()) {
        outputs.push(lab.in_checkout("nice").args(["-n", "19", "sh", "-c", script]).capture("").await?);
    }
    Ok(outputs)
}
