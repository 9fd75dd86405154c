//! What is shipped beside the source: images, the packaged chart, and manifests that need no Helm.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::machine::files;
use crate::product::{RELEASE, binary_recipe};
use crate::{Lab, PRODUCT, Run, outside, progress};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const HEADING: &str = "# Generated from the Helm chart. Do not edit.\n";
/// Each image's name after `shoal-`, and the part of the chart's values that names it.
const IMAGES: [(&str, &str); 4] =
    [("manager", "manager"), ("agent", "agent"), ("pooler", "pooler"), ("node", "nodeFirewall")];

impl Lab {
    /// Helm, for work that needs no cluster.
    async fn plain_helm(&self, arguments: &[&str], chart: &Path) -> Result<String> {
        let program = self.helm_environment().await?.join("bin/helm");
        outside(program).args(arguments).arg(chart).env("KUBECONFIG", "/dev/null").run().await
    }

    /// A chart's objects: the namespace and all that needs no CRD, and then the catalog.
    async fn render(&self, chart: &Path, further: &[&str]) -> Result<[String; 2]> {
        let template = ["template", RELEASE, "--namespace", RELEASE, "--no-hooks"];
        let core = self.plain_helm(&[&template[..], &["--set=catalog.enabled=false"], further].concat(), chart).await?;
        let catalog = self.render_catalog(chart, "--set=catalog.objectStore=backups").await?;
        let namespace = format!("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {RELEASE}\n");
        Ok([format!("{HEADING}{namespace}{core}"), catalog])
    }

    /// The Plans and Releases, with this `choice` about backups.
    async fn render_catalog(&self, chart: &Path, choice: &str) -> Result<String> {
        let template = ["template", RELEASE, "--namespace", RELEASE, "--show-only=templates/catalog.yaml", choice];
        Ok(format!("{HEADING}{}", self.plain_helm(&template, chart).await?))
    }

    /// The generated files of the Kustomize bases, and what each should hold.
    pub async fn kustomize_files(&self) -> Result<[(PathBuf, String); 3]> {
        let [core, catalog] = self.render(&self.chart(), &[]).await?;
        let mut list = format!("{HEADING}configurations: [base/images.yaml]\nresources:\n");
        for definition in files::list(&self.chart().join("crds"))? {
            list += &format!("  - chart/crds/{}\n", definition.file_name().unwrap_or_default().display());
        }
        let files = [
            ("kustomization.yaml", format!("{list}  - base/shoal.yaml\n")),
            ("base/shoal.yaml", core),
            ("catalog/catalog.yaml", catalog),
        ];
        Ok(files.map(|(path, text)| (self.repository().join("manifests").join(path), text)))
    }

    /// Builds everything that a release consists of into an empty `folder`, for images that will be in `registry`.
    pub async fn build_release(&self, registry: &str, folder: &Path, is_optimised: bool) -> Result<()> {
        let registry = repository_prefix(registry)?;
        self.check_machine()?;
        self.install_tools().await?;
        self.forget_package_layers().await?;
        let [manager, agent, plugin] =
            if is_optimised { self.build_for_release(PRODUCT).await? } else { self.build(PRODUCT).await? };
        let scratch = tempfile::tempdir_in(self.home())?;
        let reference = |part: &str| format!("{registry}/shoal-{part}:{VERSION}");
        let recipe = |part, name, binary, layers| binary_recipe(reference(part), name, binary, layers, scratch.path());

        progress("Writing the images");
        fs::create_dir_all(folder)?;
        fs::copy(plugin, folder.join("kubectl-shoal"))?;
        let unprivileged = "65532:65532";
        for (part, recipe, user) in [
            (
                "manager",
                recipe("manager", "shoal-manager", &manager, vec![self.helm_layer().await?]).await?,
                unprivileged,
            ),
            ("agent", recipe("agent", "shoal-agent", &agent, Vec::new()).await?, unprivileged),
            ("pooler", self.pooler_recipe(reference("pooler")).await?, unprivileged),
            ("node", recipe("node", "shoal-manager", &manager, self.nftables_layers().await?).await?, "0"),
        ] {
            recipe.write_oci(&folder.join(format!("shoal-{part}.oci.tar")), user)?;
        }

        progress("Packaging the chart");
        let chart = scratch.path().join("chart");
        outside("cp").arg("--recursive").arg(self.chart()).arg(&chart).run().await?;
        let images = IMAGES.map(|(part, section)| (section.to_owned(), json!(reference(part))));
        let values = with_images(&fs::read_to_string(chart.join("values.yaml"))?, &Value::from_iter(images));
        fs::write(chart.join("values.yaml"), values)?;
        self.plain_helm(&["package", &format!("--destination={}", folder.display())], &chart).await?;
        let [core, catalog] = self.render(&chart, &["--include-crds"]).await?;
        files::write(&folder.join("shoal.yaml"), core)?;
        let without_backups = self.render_catalog(&chart, "--set=catalog.allowNoBackups=true").await?;
        files::write(&folder.join("catalog-without-backups.yaml"), without_backups)?;
        files::write(&folder.join("catalog.yaml"), catalog)
    }
}

/// A registry and the path in it, as an image's name begins.
fn repository_prefix(typed: &str) -> Result<String> {
    let prefix =
        typed.trim().split_once("://").map_or(typed.trim(), |(_, rest)| rest).trim_end_matches('/').to_lowercase();
    let is_part =
        |part: &str| !part.is_empty() && part.chars().all(|one| one.is_ascii_alphanumeric() || "._-:".contains(one));
    ensure!(prefix.split('/').all(is_part), "{typed:?} is not a registry, such as registry.example.com/shoal");
    Ok(prefix)
}

/// Fills in the empty `image` of each section of a `values.yaml`, and keeps its comments.
fn with_images(values: &str, images: &Value) -> String {
    let mut section = "";
    let fill = |line| {
        let line: &str = line;
        section = line.strip_suffix(':').filter(|name| !name.starts_with([' ', '#'])).unwrap_or(section);
        match images.get(section) {
            Some(image) if line == r#"  image: """# => format!("  image: {image}\n"),
            _ => format!("{line}\n"),
        }
    };
    values.lines().map(fill).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_is_taken_as_people_type_it() {
        for typed in ["r.test:5000/shoal", "https://R.test:5000/shoal/", " oci://r.test:5000/shoal"] {
            assert_eq!(repository_prefix(typed).unwrap(), "r.test:5000/shoal");
        }
        for typed in ["", "r.test//a", "r.test/a b", "r.test/\"a"] {
            assert!(repository_prefix(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn the_chart_has_a_place_for_each_image() {
        let images = Value::from_iter(IMAGES.map(|(part, section)| (section, format!("r.test/{part}"))));
        let filled = with_images(include_str!("../../../manifests/chart/values.yaml"), &images);
        assert!(!filled.contains(r#"image: """#));
        assert!(IMAGES.iter().all(|(part, _)| filled.matches(&format!("r.test/{part}")).count() == 1));
    }
}
