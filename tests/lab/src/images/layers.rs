//! Cached layers, and the two that images share.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Image, PAUSE, Recipe};
use crate::machine::{files, tools::HELM};
use crate::{Lab, Run, outside, progress};

pub(crate) const DEBIAN_SUITE: &str = "trixie";
const BUSYBOX: &str = "/bin/busybox";
/// The stock image's user, as lines of `/etc/passwd` and `/etc/group`.
const POSTGRES_USER: &str = "postgres:x:999:999::/var/lib/postgresql:/bin/sh";
const POSTGRES_GROUP: &str = "postgres:x:999:";

/// Debian's packages in the images that ship.
const POOLER_PACKAGES: &[&str] = &["pgbouncer"];
const NODE_PACKAGES: &[&str] = &["nftables", "conntrack"];

/// What no running program reads, as `tar` patterns.
const BALLAST: &[&str] = &[
    "./dev/*",
    "./var/cache/*",
    "./var/lib/apt",
    "./var/lib/dpkg",
    "*.a",
    "*/conda-meta",
    "*/include",
    "*/lib/pgxs",
    "*/share/doc",
    "*/share/i18n",
    "*/share/info",
    "*/share/locale",
    "*/share/man",
    "*/share/terminfo",
    // PostgreSQL's just-in-time compiler, which it does without when the module is missing.
    "*/lib/bitcode",
    "*/llvmjit*",
    "*/libLLVM*",
    "*/libz3*",
];

impl Lab {
    /// A layer holding whatever `fill` puts into an empty folder. It is built once per `name`, so let the name
    /// change with the contents.
    pub async fn layer<F>(&self, name: &str, fill: impl FnOnce(PathBuf) -> F) -> Result<PathBuf>
    where
        F: Future<Output = Result<()>>,
    {
        let _building = self.lock(&format!("layer-{name}")).await?;
        let layer = self.layer_file(name);
        if !layer.exists() {
            progress(format_args!("Building image layer {name}"));
            let (root, draft) = (layer.with_file_name(name), layer.with_extension("draft"));
            // `rm` stays off any mount that an interrupted build has left.
            outside("rm").args(["-rf", "--one-file-system"]).arg(&root).run().await?;
            fs::create_dir_all(&root)?;
            fs::set_permissions(&root, Permissions::from_mode(0o755))?;
            fill(root.clone()).await?;
            let mut tar = outside("tar");
            tar.args(BALLAST.iter().map(|pattern| format!("--exclude={pattern}")));
            tar.args(["--create", "--numeric-owner", "--file"]).arg(&draft).arg("-C").arg(&root).arg(".").run().await?;
            fs::rename(draft, &layer)?;
            files::remove(&root)?;
        }
        Ok(layer)
    }

    fn layer_file(&self, name: &str) -> PathBuf {
        self.home().join("layers").join(format!("{name}-{}.tar", files::short_digest(BALLAST.concat())))
    }

    /// Drops the cached layers of the Debian packages that ship, so that the next images get every security update.
    pub(crate) async fn forget_package_layers(&self) -> Result<()> {
        for name in [POOLER_PACKAGES, NODE_PACKAGES].map(package_layer_name) {
            let _building = self.lock(&format!("layer-{name}")).await?;
            files::remove(&self.layer_file(&name))?;
        }
        Ok(())
    }

    /// Copies a folder to the absolute path `place` in a layer's `root`.
    pub async fn copy_into_layer(&self, folder: &Path, root: &Path, place: &str) -> Result<()> {
        let target = root.join(place.trim_start_matches('/'));
        fs::create_dir_all(&target)?;
        outside("cp").args(["--archive", "--no-target-directory"]).arg(folder).arg(target).run().await.map(drop)
    }

    /// Debian's C library, BusyBox, and the stock image's `postgres` user.
    pub(super) async fn base_layer(&self) -> Result<PathBuf> {
        self.layer(&format!("base-{DEBIAN_SUITE}"), |root| async move {
            bootstrap_debian(&root, "extract", "libc6,libc-bin").await?;
            for folder in ["bin", "sbin", "lib", "lib64"].into_iter().filter(|name| !root.join(name).exists()) {
                symlink(Path::new("usr").join(folder), root.join(folder))?;
            }
            fs::copy(BUSYBOX, root.join("usr/bin/busybox"))?;
            for applet in outside(BUSYBOX).arg("--list").run().await?.lines() {
                let link = root.join("usr/bin").join(applet);
                if !link.exists() {
                    symlink("busybox", link)?;
                }
            }
            fs::write(root.join("etc/passwd"), format!("root:x:0:0::/root:/bin/sh\n{POSTGRES_USER}\n"))?;
            Ok(fs::write(root.join("etc/group"), format!("root:x:0:\n{POSTGRES_GROUP}\n"))?)
        })
        .await
    }

    /// What the nodes' controllers need beneath their binary.
    pub(crate) async fn nftables_layers(&self) -> Result<Vec<PathBuf>> {
        self.package_layers(NODE_PACKAGES).await
    }

    /// What a manager needs beside its binary: Helm, and the public authorities for stores and registries.
    pub(crate) async fn helm_layer(&self) -> Result<PathBuf> {
        let environment = self.helm_environment().await?;
        self.layer(&HELM.replace('=', "-"), |root| async move {
            for (from, to) in [("bin/helm", "usr/bin/helm"), ("ssl/cacert.pem", "etc/ssl/certs/ca-certificates.crt")] {
                outside("install").arg("-D").arg(environment.join(from)).arg(root.join(to)).run().await?;
            }
            Ok(())
        })
        .await
    }

    /// The pooler's image, under this name.
    pub async fn pooler_recipe(&self, reference: String) -> Result<Recipe> {
        let (layers, environment) =
            (self.package_layers(POOLER_PACKAGES).await?, vec!["PATH=/usr/sbin:/usr/bin".into()]);
        Ok(Recipe { reference, layers, environment, entrypoint: Vec::new() })
    }

    pub(crate) async fn pooler_image(&self) -> Result<Image> {
        self.build_image(&self.pooler_recipe("lab.test/shoal-pooler:debian".into()).await?).await
    }

    /// Debian's packages and what they depend on, unpacked over the base.
    async fn package_layers(&self, packages: &[&str]) -> Result<Vec<PathBuf>> {
        // Without dpkg, only a package's control file tells its revision. The pooler's agent reads PgBouncer's.
        let record = |package: &&str| {
            let (folder, file) = (format!("$1/usr/share/{package}"), format!("$1/var/cache/apt/archives/{package}"));
            format!(r#"--extract-hook=mkdir -p "{folder}" && dpkg-deb --field "{file}"_*.deb >"{folder}/control""#)
        };
        let hooks = Vec::from_iter(packages.iter().map(record));
        let fill = |root: PathBuf| async move { mmdebstrap(&root, "extract", &packages.join(","), hooks).await };
        Ok(vec![self.base_layer().await?, self.layer(&package_layer_name(packages), fill).await?])
    }

    pub(crate) async fn pause_image(&self) -> Result<Image> {
        let layer =
            self.layer("pause", |root| async move { Ok(fs::copy(BUSYBOX, root.join("sleep")).map(drop)?) }).await?;
        let entrypoint = vec!["/sleep".into(), i32::MAX.to_string()];
        self.build_image(&Recipe { reference: PAUSE.into(), layers: vec![layer], entrypoint, ..Recipe::default() })
            .await
    }
}

fn package_layer_name(packages: &[&str]) -> String {
    format!("{DEBIAN_SUITE}-{}", packages.join("-"))
}

/// Installs Debian's `packages` into `root`, in a mount namespace that takes mmdebstrap's mounts with it.
pub(crate) async fn bootstrap_debian(root: &Path, variant: &str, packages: &str) -> Result<()> {
    mmdebstrap(root, variant, packages, Vec::new()).await
}

async fn mmdebstrap(root: &Path, variant: &str, packages: &str, hooks: Vec<String>) -> Result<()> {
    // Runs before any package could pick another id. The `extract` variant skips it.
    let add_user = format!(r#"echo {POSTGRES_USER} >>"$1/etc/passwd" && echo {POSTGRES_GROUP} >>"$1/etc/group""#);
    let options =
        [format!("--variant={variant}"), format!("--include={packages}"), format!("--essential-hook={add_user}")];
    outside("unshare")
        .args(["--mount", "mmdebstrap"])
        .args(options)
        .args(hooks)
        .arg(DEBIAN_SUITE)
        .arg(root)
        .run()
        .await
        .map(drop)
}
