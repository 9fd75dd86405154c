//! Starts the cluster while Shoal compiles, and then installs it.

use std::path::PathBuf;

use anyhow::Result;
use shoal_lab::{Kubernetes, Lab, PRODUCT};

const PROVISIONER: &str = "shoal-provisioner";

/// Which engines' images the nodes get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Images {
    /// Every Release in the catalog, since a person may apply any Plan.
    Catalog,
    /// The default PostgreSQL. Tests and benchmarks load the others that they use.
    Default,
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
    let [provisioner] = side_by_side(lab.build([PROVISIONER]), lab.up(version)).await?;
    lab.start_provisioner(&provisioner).await
}

/// Starts or repairs the cluster, and returns the builds of [`PRODUCT`], which it does not install.
pub async fn cluster_and_programs(lab: &Lab, version: &Kubernetes, images: Images) -> Result<[PathBuf; 3]> {
    lab.check_machine()?;
    let setup = async {
        lab.up(version).await?;
        lab.prepare_shoal_images().await?;
        if images == Images::Catalog { lab.load_catalog().await } else { Ok(()) }
    };
    let [manager, agent, plugin] = PRODUCT;
    let [programs @ .., provisioner] = side_by_side(lab.build([manager, agent, plugin, PROVISIONER]), setup).await?;
    lab.start_provisioner(&provisioner).await?;
    Ok(programs)
}

/// Starts or repairs the cluster, and installs or updates Shoal.
pub async fn shoal(lab: &Lab, version: &Kubernetes, images: Images) -> Result<()> {
    lab.install_shoal(&cluster_and_programs(lab, version, images).await?).await
}
