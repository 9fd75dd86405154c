//! Starts the cluster while Shoal compiles, and then installs it.

use std::path::PathBuf;

use anyhow::Result;
use shoal_lab::{Kubernetes, Lab, PRODUCT};

const PROVISIONER: &str = "shoal-provisioner";

/// Whom the lab is started for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Shoal is built unoptimised, which is quickest. Every Release in the catalog gets its image.
    Person,
    /// Shoal is built as `cargo test` builds it. Tests and benchmarks load the images that they use.
    Tests,
}

/// Runs `build` beside `setup`. A failed build waits for `setup` to end, which may be in the middle of an `apt-get install`.
pub async fn side_by_side<T>(
    build: impl Future<Output = Result<T>>,
    setup: impl Future<Output = Result<()>>,
) -> Result<T> {
    tokio::try_join!(async { Ok(build.await) }, setup)?.0
}

/// Starts or repairs the cluster, and neither builds nor installs Shoal.
pub async fn cluster(lab: &Lab, version: &Kubernetes) -> Result<()> {
    lab.check_machine()?;
    let [provisioner] = side_by_side(lab.build_unoptimised([PROVISIONER]), lab.up(version)).await?;
    lab.start_provisioner(&provisioner).await
}

/// Starts or repairs the cluster, and returns the builds of [`PRODUCT`], which it does not install.
pub async fn cluster_and_programs(lab: &Lab, version: &Kubernetes, purpose: Purpose) -> Result<[PathBuf; 3]> {
    lab.check_machine()?;
    let setup = async {
        lab.up(version).await?;
        lab.prepare_shoal_images().await?;
        if purpose == Purpose::Person { lab.load_catalog().await } else { Ok(()) }
    };
    let [manager, agent, plugin] = PRODUCT;
    let binaries = [manager, agent, plugin, PROVISIONER];
    let [programs @ .., provisioner] = match purpose {
        Purpose::Person => side_by_side(lab.build_unoptimised(binaries), setup).await?,
        Purpose::Tests => side_by_side(lab.build(binaries), setup).await?,
    };
    lab.start_provisioner(&provisioner).await?;
    Ok(programs)
}

/// Starts or repairs the cluster, and installs or updates Shoal.
pub async fn shoal(lab: &Lab, version: &Kubernetes, purpose: Purpose) -> Result<()> {
    lab.install_shoal(&cluster_and_programs(lab, version, purpose).await?).await
}
