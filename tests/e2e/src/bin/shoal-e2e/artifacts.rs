//! What `cargo lab release` and `cargo install --git` make.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{MANAGER_NAMESPACE, Managers, Tenant, e2e, ensure_eq, text};
use shoal_lab::{ARTIFACTS_VARIABLE, Run};
use tokio::process::Command;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[e2e(Long, Artifacts)]
async fn a_release_installs_in_each_of_its_forms(tenant: &Tenant) -> Result<()> {
    let (lab, managers) = (&tenant.lab, Managers::of(tenant));
    let folder = PathBuf::from(std::env::var_os(ARTIFACTS_VARIABLE).context("run `cargo lab outside`")?);
    for part in ["manager", "agent", "pooler", "node"] {
        lab.import_archive(&folder.join(format!("shoal-{part}.oci.tar"))).await?;
    }
    let agent = format!("lab.test/release/shoal-agent:{VERSION}");
    let provision = async |name: &str, mut spec: serde_json::Value| {
        let db = tenant.db(name);
        spec["plan"] = "postgres-dev".into();
        db.apply(spec).await?;
        db.await_whole(1).await?;
        ensure_eq!(text(&db.list("Pod").await?[0]["spec"]["initContainers"][0]["image"]), agent);
        db.write("first").await
    };

    let apply = ["apply", "--server-side", "--force-conflicts", "--filename"];
    lab.kubectl_command().args(apply).arg(folder.join("shoal.yaml")).run().await?;
    lab.kubectl(&["wait", "--for=condition=Established", "crds", "--all"]).await?;
    lab.kubectl_command().args(apply).arg(folder.join("catalog-without-backups.yaml")).run().await?;
    provision("from-manifest", json!({})).await?;

    let chart = folder.join(format!("shoal-{VERSION}.tgz"));
    let mut install = lab.helm_upgrade(&chart);
    install.args(["--take-ownership", "--set=nodeCgroup.enabled=true,catalog.allowNoBackups=true"]).run().await?;
    provision("from-chart", json!({"pooler": {"instances": 1}})).await?;
    tenant.await_condition("Pooler", "from-chart", "Ready=True").await?;

    managers.scale(0).await?;
    let mut manager = Command::new(folder.join("bin/shoal-manager"));
    manager.args([
        "--namespace",
        MANAGER_NAMESPACE,
        "--listen=127.0.0.1:0",
        "--agent-image",
        &agent,
        "--log-level=warn",
    ]);
    let mut manager = manager.env("AWS_EC2_METADATA_DISABLED", "true").current_dir("/").kill_on_drop(true).spawn()?;
    provision("from-outside", json!({})).await?;
    ensure!(manager.try_wait()?.is_none(), "the manager has ended");
    manager.kill().await?;
    lab.upgrade_shoal(&lab.chart(), &[]).await
}
