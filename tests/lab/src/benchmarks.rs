//! Runs benchmarks and chaos against a lab that has this checkout's Shoal.

use std::ffi::OsString;
use std::process::ExitStatus;

use anyhow::Result;
use shoal_lab::{Kubernetes, Lab};

use crate::start::{self, Purpose};

/// Runs one of the workspace's binaries.
pub async fn run(lab: &Lab, binary: &str, arguments: &[OsString]) -> Result<ExitStatus> {
    start::shoal(lab, &Kubernetes::default(), Purpose::Tests).await?;
    let [program] = lab.build([binary]).await?;
    lab.run_inside(program, arguments).await
}

/// Runs the benchmark that brings its own nodes. Real ones could not bear what it leaves, so the lab ends with it.
pub async fn run_fleet(lab: &Lab, arguments: &[OsString]) -> Result<ExitStatus> {
    let [program] = lab.build(["shoal-bench"]).await?;
    lab.build_for_release(["shoal-manager"]).await?;
    lab.up_bare(&Kubernetes::default()).await?;
    let measure = async {
        lab.install_without_pods().await?;
        // Each simulated agent keeps two connections.
        let with_files = ["-c".into(), r#"ulimit -n "$(ulimit -Hn)" && exec "$0" "$@""#.into(), program.into()];
        lab.run_inside("sh", &[&with_files, arguments].concat()).await
    };
    let status = measure.await;
    lab.down().await?;
    status
}
