//! Patroni, tuned for its fastest safe failover.

mod manifest;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Endpoints;
use kube::{Api, ResourceExt};
use serde_json::json;
use shoal_lab::{Lab, PostgresImage, Run, outside};

use crate::arena::Site;
use crate::contender::{Contender, MEMBERS};
use crate::shape::Shape;

const VERSION: &str = "4.1.5";
const DRIVER: &str = "psycopg2-binary==2.9.13";
const PREFIX: &str = "/opt/patroni";
/// Patroni names its Endpoints after its scope, which makes this the read-write Service too.
const SCOPE: &str = "bench-rw";

pub struct Patroni(pub Shape);

fn image() -> String {
    format!("lab.test/patroni:{VERSION}")
}

/// Puts Patroni on top of the very layers that Shoal's members run.
pub async fn load_image(lab: &Lab) -> Result<()> {
    let name = format!("patroni-{VERSION}");
    let layer = lab.layer(&name, async |root| {
        let python = lab.conda_environment("patroni", &["python=3.12", "pip"], Some(PREFIX)).await?;
        let install = ["-m", "pip", "install", "--quiet", &format!("patroni[kubernetes]=={VERSION}"), DRIVER];
        outside(python.join("bin/python")).args(install).run().await?;
        lab.copy_into_layer(&python, &root, PREFIX).await
    });
    let mut recipe = lab.postgres_recipe(PostgresImage::V17).await?;
    recipe.reference = image();
    // Its initdb would take the locale from LANG, and the image has none by that name.
    recipe.environment.retain(|variable| !variable.starts_with("LANG="));
    recipe.layers.push(layer.await?);
    recipe.entrypoint = vec![format!("{PREFIX}/bin/python"), "-m".into(), "patroni".into()];
    lab.load_image(&lab.build_image(&recipe).await?).await
}

async fn endpoints(site: &Site<'_>, name: &str) -> Result<Endpoints> {
    Ok(Api::namespaced(site.client.clone(), &site.namespace).get(name).await?)
}

impl Contender for Patroni {
    const TITLE: &'static str = "Patroni";
    const MEMBER_SELECTOR: &'static str = "application=patroni";
    /// As process 1, Patroni only reaps orphans, and does its work in its first child.
    const SUPERVISOR_STATUS: &'static str = r#"
        for pid in $(ls /proc | grep -E '^[0-9]+$' | sort -n); do
            grep -qsE '^PPid:\s+1$' "/proc/$pid/status" && exec cat "/proc/$pid/status"
        done"#;

    fn manifest(&self, namespace: &str) -> Result<String> {
        manifest::render(namespace, &self.0)
    }

    async fn check_ready(&self, site: &Site<'_>) -> Result<()> {
        for pod in site.members::<Self>().await? {
            let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
            let ready = conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
            ensure!(ready, "{} is not ready", pod.name_any());
        }
        ensure!(endpoints(site, SCOPE).await?.subsets.is_some(), "the leader is not routed to");
        Ok(())
    }

    async fn check_redundant(&self, site: &Site<'_>) -> Result<()> {
        self.check_ready(site).await?;
        let (leader, sync) = (self.leader(site).await?, endpoints(site, &format!("{SCOPE}-sync")).await?);
        let state = sync.annotations();
        let standbys = state.get("sync_standby").map_or(0, |names| names.split(',').count());
        ensure!(state.get("leader") == Some(&leader) && standbys == MEMBERS - 1, "the quorum is {state:?}");
        Ok(())
    }

    async fn leader(&self, site: &Site<'_>) -> Result<String> {
        endpoints(site, SCOPE).await?.annotations().get("leader").cloned().context("Patroni has no leader")
    }

    async fn switch_over(&self, site: &Site<'_>) -> Result<()> {
        let leader = self.leader(site).await?;
        let request = json!({"leader": leader}).to_string();
        let post = r#"wget -qO- --post-data "$0" http://127.0.0.1:8008/switchover"#;
        site.lab.exec(&site.namespace, &leader, post, &[&request]).await.map(drop)
    }
}
