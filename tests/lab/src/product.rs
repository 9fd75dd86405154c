//! Loads Shoal's images, and installs them with its chart.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use tokio::process::Command;

use crate::cluster::network::HUB;
use crate::cluster::object_store::STORE_SECRET;
use crate::images::{Image, Recipe};
use crate::machine::files;
use crate::{Lab, Run, outside, progress};

/// The name of Shoal's Helm release, and of its namespace.
pub(crate) const RELEASE: &str = "shoal-system";

impl Lab {
    /// This checkout's chart.
    pub fn chart(&self) -> PathBuf {
        self.repository().join("manifests/chart")
    }

    /// The chart's values for the images that were last loaded.
    fn values(&self) -> PathBuf {
        self.state().join("values.json")
    }

    /// Builds the parts of Shoal's images that need none of its programs.
    pub async fn prepare_shoal_images(&self) -> Result<()> {
        self.helm_layer().await?;
        self.nftables_layers().await?;
        self.load_image(&self.pooler_image().await?).await
    }

    /// Loads Shoal's images with these builds of [`crate::PRODUCT`], and puts the store's keys in its namespace. Returns the
    /// agent's image.
    pub async fn load_shoal(&self, [manager, agent, plugin]: &[PathBuf; 3]) -> Result<Image> {
        for name in ["kubectl-shoal", "kubectl_complete-shoal"] {
            files::link(plugin, &self.clients().join(name))?;
        }
        // The agent's tag is fixed, because a database keeps the agent image that it was created with.
        let (manager, node, agent) = tokio::try_join!(
            self.load_manager("shoal-manager", manager),
            self.load_node_manager("shoal-node", manager),
            self.load_binary("shoal-agent", agent, Some("dev"), Vec::new()),
        )?;
        let pooler = self.pooler_image().await?;
        self.load_image(&pooler).await?;

        self.publish_store_keys(RELEASE).await?;
        // The manager's own identity is the store's keys too, so that the AWS SDK never looks for a metadata address.
        let from_secret = |key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": STORE_SECRET, "key": key}}});
        let no_metadata = json!({"name": "AWS_EC2_METADATA_DISABLED", "value": "true"});
        let environment = json!([from_secret("AWS_ACCESS_KEY_ID"), from_secret("AWS_SECRET_ACCESS_KEY"), no_metadata]);
        let values = json!({
            // The lab's own clients are on the hub.
            "manager": {"image": manager.reference, "env": environment, "defaultAllow": [HUB]},
            "agent": {"image": agent.reference},
            "pooler": {"image": pooler.reference},
            "nodeFirewall": {"enabled": true, "image": node.reference},
            "nodeCgroup": {"enabled": true},
            "catalog": {"objectStore": "backups"},
        });
        files::write(&self.values(), values.to_string())?;
        Ok(agent)
    }

    /// `helm upgrade --install` of a chart as Shoal's release, to be given values.
    pub fn helm_upgrade(&self, chart: &Path) -> Command {
        let mut helm = self.helm_command();
        helm.args(["upgrade", "--install", RELEASE]).arg(chart).args(["--namespace", RELEASE, "--reset-values"]);
        helm.args(["--force-conflicts", "--wait", "--timeout=3m"]);
        helm
    }

    /// Installs or upgrades to a chart with the images that were last loaded, and these further `--set` values.
    ///
    /// Metrics may be read from the hub, and by pods of Shoal's namespace that have the label `app=scraper`.
    pub async fn upgrade_shoal(&self, chart: &Path, further: &[&str]) -> Result<()> {
        let hub = format!("monitoring.clients[0].cidr={HUB}");
        let pods = format!("monitoring.clients[1].namespace={RELEASE},monitoring.clients[1].podLabels.app=scraper");
        self.upgrade_shoal_plainly(chart, &[&[hub.as_str(), &pods], further].concat()).await
    }

    /// The same without `monitoring.clients`, which the last release's chart does not have.
    pub async fn upgrade_shoal_plainly(&self, chart: &Path, further: &[&str]) -> Result<()> {
        let mut helm = self.helm_upgrade(chart);
        helm.arg("--values").arg(self.values()).args(further.iter().flat_map(|value| ["--set", value]));
        helm.run().await.map(drop)
    }

    /// Installs the chart with no pod: the CRDs, rights, admission policies and the catalog.
    pub async fn install_without_pods(&self) -> Result<()> {
        let mut helm = self.helm_command();
        helm.args(["install", RELEASE]).arg(self.chart()).args(["--namespace", RELEASE, "--create-namespace"]);
        helm.arg("--set=manager.replicas=0,crds.upgrade=false,catalog.allowNoBackups=true").run().await.map(drop)
    }

    /// Loads and installs Shoal, its catalog and an ObjectStore. Whatever has changed is restarted.
    pub async fn install_shoal(&self, programs: &[PathBuf; 3]) -> Result<()> {
        let _installing = self.lock("lifecycle").await?;
        let agent = self.load_shoal(programs).await?;

        progress("Installing the chart");
        // An interrupted Helm leaves a record that blocks every later one.
        let unfinished = "--selector=owner=helm,status in (pending-install,pending-upgrade)";
        self.kubectl(&["delete", "secrets", "--namespace", RELEASE, unfinished]).await?;
        self.upgrade_shoal(&self.chart(), &[]).await?;

        let (receipt, archive) = (self.state().join("installed-agent"), agent.archive.display().to_string());
        if !files::holds(&receipt, &archive) {
            let members = "--selector=app.kubernetes.io/managed-by=shoal";
            self.kubectl(&["delete", "pods", "--all-namespaces", members, "--wait=false"]).await?;
            files::write(&receipt, archive)?;
        }
        self.start_client_reset(&programs[0]).await?;
        self.publish_object_store().await
    }

    /// Loads an image of a manager, with what that needs beside its binary.
    pub async fn load_manager(&self, name: &str, binary: &Path) -> Result<Image> {
        self.load_binary(name, binary, None, vec![self.helm_layer().await?]).await
    }

    /// Loads an image of a manager for the nodes' DaemonSet.
    pub async fn load_node_manager(&self, name: &str, binary: &Path) -> Result<Image> {
        self.load_binary(name, binary, None, self.nftables_layers().await?).await
    }

    /// Loads an image that holds one binary, over these `layers`. Without a `tag`, the binary's digest serves.
    pub async fn load_binary(
        &self,
        name: &str,
        binary: &Path,
        tag: Option<&str>,
        layers: Vec<PathBuf>,
    ) -> Result<Image> {
        let version = files::short_digest(files::digest(binary)?);
        let versions = self.state().join("product").join(name);
        let folder = versions.join(&version);
        let reference = format!("lab.test/{name}:{}", tag.unwrap_or(&version));
        let image = binary_recipe(reference, name, binary, layers, &folder).await?.build_in(&folder)?;
        self.load_image_as(name, &image).await?;
        files::list(&versions)?.iter().filter(|old| **old != folder).try_for_each(|old| files::remove(old))?;
        Ok(image)
    }
}

/// An image that starts `binary` as `/<name>`, over these `layers`. Its own layer is kept in `folder`, and used again.
pub(crate) async fn binary_recipe(
    reference: String,
    name: &str,
    binary: &Path,
    layers: Vec<PathBuf>,
    folder: &Path,
) -> Result<Recipe> {
    let layer = folder.join(format!("{name}.layer"));
    if !layer.exists() {
        std::fs::create_dir_all(folder)?;
        let (stripped, draft) = (folder.join(name), folder.join("layer.draft"));
        outside("strip").arg("-o").arg(&stripped).arg(binary).run().await?;
        let mut tar = tar::Builder::new(File::create(&draft)?);
        tar.mode(tar::HeaderMode::Deterministic);
        tar.append_path_with_name(&stripped, name)?;
        tar.finish()?;
        std::fs::rename(draft, &layer)?;
    }
    Ok(Recipe {
        reference,
        layers: [layers, vec![layer]].concat(),
        environment: vec!["PATH=/usr/sbin:/usr/bin".into()],
        entrypoint: vec![format!("/{name}")],
    })
}
