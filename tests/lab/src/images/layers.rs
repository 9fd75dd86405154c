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
        let folder = self.home().join("layers");
        let layer = folder.join(format!("{name}-{}.tar", files::short_digest(BALLAST.concat())));
        if !layer.exists() {
            progress(format_args!("Building image layer {name}"));
            let (root, draft) = (folder.join(name), layer.with_extension("draft"));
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

    /// What node-firewall needs beneath its binary.
    pub(crate) async fn nftables_layers(&self) -> Result<Vec<PathBuf>> {
        self.package_layers("nftables").await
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

    pub(crate) async fn pooler_recipe(&self, reference: String) -> Result<Recipe> {
        let (layers, environment) = (self.package_layers("pgbouncer").await?, vec!["PATH=/usr/sbin:/usr/bin".into()]);
        Ok(Recipe { reference, layers, environment, entrypoint: Vec::new() })
    }

    pub(crate) async fn pooler_image(&self) -> Result<Image> {
        self.build_image(&self.pooler_recipe("lab.test/shoal-pooler:debian".into()).await?).await
    }

    /// One of Debian's packages and what that depends on, unpacked over the base.
    async fn package_layers(&self, package: &str) -> Result<Vec<PathBuf>> {
        let fill = |root: PathBuf| async move { bootstrap_debian(&root, "extract", package).await };
        Ok(vec![self.base_layer().await?, self.layer(&format!("{package}-{DEBIAN_SUITE}"), fill).await?])
    }

    pub(crate) async fn pause_image(&self) -> Result<Image> {
        let layer =
            self.layer("pause", |root| async move { Ok(fs::copy(BUSYBOX, root.join("sleep")).map(drop)?) }).await?;
        let entrypoint = vec!["/sleep".into(), i32::MAX.to_string()];
        self.build_image(&Recipe { reference: PAUSE.into(), layers: vec![layer], entrypoint, ..Recipe::default() })
            .await
    }
}

/// Installs Debian's `packages` into `root`, in a mount namespace that takes mmdebstrap's mounts with it.
pub(crate) async fn bootstrap_debian(root: &Path, variant: &str, packages: &str) -> Result<()> {
    // Runs before any package could pick another id. The `extract` variant skips it.
    let add_user = format!(r#"echo {POSTGRES_USER} >>"$1/etc/passwd" && echo {POSTGRES_GROUP} >>"$1/etc/group""#);
    let options =
        [format!("--variant={variant}"), format!("--include={packages}"), format!("--essential-hook={add_user}")];
    outside("unshare").args(["--mount", "mmdebstrap"]).args(options).arg(DEBIAN_SUITE).arg(root).run().await.map(drop)
}
