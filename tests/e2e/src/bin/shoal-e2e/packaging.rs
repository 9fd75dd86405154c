//! What is shipped beside the code: the examples, the Kustomize bases and the Dockerfile.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{MANAGER_NAMESPACE, Tenant, check_mentions, e2e, ensure_eq, name_of};
use shoal_lab::Run;
use tokio::process::Command;

#[e2e(Core, ApiServer)]
async fn every_example_is_accepted(tenant: &Tenant) -> Result<()> {
    let mut count = 0;
    for entry in fs::read_dir(tenant.lab.repository().join("manifests/examples"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "yaml") {
            tenant.kubectl(&["apply", "--dry-run=server", &format!("--filename={}", path.display())]).await?;
            count += 1;
        }
    }
    ensure!(count > 0, "there are no examples");
    Ok(())
}

#[e2e(Core, ApiServer)]
async fn the_kustomize_bases_give_the_charts_objects(tenant: &Tenant) -> Result<()> {
    let lab = &tenant.lab;
    for (path, wanted) in lab.kustomize_files().await? {
        ensure!(fs::read_to_string(&path)? == wanted, "{} is stale; run `cargo lab render`", path.display());
    }
    check_kustomize(tenant, "catalog", "catalog.objectStore=backups").await?;
    check_kustomize(tenant, "catalog-without-backups", "catalog.allowNoBackups=true").await
}

/// The base with one of its catalogs must give what the chart gives with this `choice` about backups.
async fn check_kustomize(tenant: &Tenant, catalog: &str, choice: &str) -> Result<()> {
    let (lab, scratch) = (&tenant.lab, tempfile::tempdir()?);
    Command::new("cp").arg("--recursive").arg(lab.repository().join("manifests")).arg(scratch.path()).run().await?;
    let (mut images, mut values) = (Vec::new(), vec![format!("--set={choice}")]);
    for (part, section) in [("manager", "manager"), ("agent", "agent"), ("pooler", "pooler"), ("node", "nodeFirewall")]
    {
        images.push(json!({"name": format!("shoal-{part}"), "newName": format!("r.test/{part}"), "newTag": "7"}));
        values.push(format!("--set={section}.image=r.test/{part}:7"));
    }
    let overlay = json!({"resources": ["manifests", format!("manifests/{catalog}")], "images": images});
    fs::write(scratch.path().join("kustomization.yaml"), overlay.to_string())?;

    let objects = async |yaml: String| {
        let named = |object: Value| (format!("{} {}", object["kind"], name_of(&object)), object);
        anyhow::Ok(tenant.read_yaml(&yaml).await?.into_iter().map(named).collect::<BTreeMap<_, _>>())
    };
    let mut built = objects(lab.kubectl_command().arg("kustomize").arg(scratch.path()).run().await?).await?;
    let mut helm = lab.helm_command();
    helm.args(["template", MANAGER_NAMESPACE, "--namespace", MANAGER_NAMESPACE, "--no-hooks", "--include-crds"]);
    let rendered = objects(helm.arg(lab.chart()).args(values).run().await?).await?;
    ensure!(built.remove("\"Namespace\" shoal-system").is_some() && rendered.len() > 40, "objects are missing");
    ensure_eq!(Vec::from_iter(built.keys()), Vec::from_iter(rendered.keys()));
    built.into_values().zip(rendered.into_values()).try_for_each(|(built, rendered)| {
        ensure_eq!(built, rendered);
        Ok(())
    })
}

#[e2e(Full, ApiServer)]
async fn the_dockerfile_builds_both_images(tenant: &Tenant) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let binaries = scratch.path().join("binaries");
    fs::create_dir(&binaries)?;
    let names = ["shoal-manager", "shoal-agent"];
    for name in names {
        fs::copy(shoal_e2e::built(name)?, binaries.join(name))?;
    }
    let buildah = |arguments: &[&str]| {
        let mut buildah = Command::new("buildah");
        buildah.arg("--root").arg(scratch.path().join("root")).arg("--runroot").arg(scratch.path().join("run"));
        buildah.arg("--storage-driver=vfs").args(arguments).env("BUILDAH_ISOLATION", "chroot");
        buildah
    };

    let context = format!("--build-context=binaries={}", binaries.display());
    let helm = format!("--build-context=helm={}", tenant.lab.helm_environment().await?.display());
    for (target, name) in ["manager", "agent"].into_iter().zip(names) {
        let mut build = buildah(&["build", "--pull=never", "--target", target, "--tag", name, &context, &helm]);
        build.arg(tenant.lab.repository()).run().await?;
        let shown = "--format={{index .OCIv1.Config.Entrypoint 0}}";
        let entrypoint = buildah(&["inspect", "--type=image", shown, name]).run().await?;
        let container = buildah(&["from", "--pull=never", name]).run().await?;
        let version = buildah(&["run", container.trim(), "--", entrypoint.trim(), "--version"]).run().await?;
        check_mentions(&version, &[name, env!("CARGO_PKG_VERSION")])?;
        if target == "manager" {
            check_mentions(&buildah(&["run", container.trim(), "--", "helm", "version"]).run().await?, &["v4."])?;
        }
    }
    Ok(())
}
