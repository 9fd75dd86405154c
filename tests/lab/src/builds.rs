//! Compiles this checkout, or a revision of it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::process::Command;

use crate::machine::files;
use crate::{Lab, Run, outside, progress};

/// Tells the test of upgrades where [`Lab::build_earlier`] has left a release.
pub const EARLIER_VARIABLE: &str = "SHOAL_EARLIER";
/// Tells the tests of a release where its artifacts are, with what `cargo install` made in `bin`.
pub const ARTIFACTS_VARIABLE: &str = "SHOAL_ARTIFACTS";
/// The git revision that the test of upgrades starts from.
pub const LAST_RELEASE: &str = "d3a72923b2f0002b33b0ae593cc566a8eb6f58e1";
/// The programs that ship. Each is in a package of the same name.
pub const PRODUCT: [&str; 3] = ["shoal-manager", "shoal-agent", "kubectl-shoal"];

impl Lab {
    /// Cargo, in the checkout.
    pub fn cargo(&self) -> Command {
        let mut command = outside("env");
        command.arg("--chdir").arg(self.repository()).arg(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        // `cargo run` describes our own package in these; build scripts that watch them would all run again.
        for (name, _) in std::env::vars_os() {
            if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
                command.env_remove(name);
            }
        }
        command
    }

    /// Builds binaries of the workspace as `cargo test` would, and returns their paths. Tests and benchmarks run these.
    pub async fn build<const N: usize>(&self, binaries: [&str; N]) -> Result<[PathBuf; N]> {
        self.build_with("test", &[], binaries).await
    }

    /// Like [`Lab::build`], and much quicker for Shoal's own crates.
    pub async fn build_unoptimised<const N: usize>(&self, binaries: [&str; N]) -> Result<[PathBuf; N]> {
        self.build_with("dev", &[], binaries).await
    }

    /// Builds some of [`PRODUCT`] as they ship: fully optimised, and without the features that only tests turn on.
    pub async fn build_for_release<const N: usize>(&self, binaries: [&str; N]) -> Result<[PathBuf; N]> {
        self.build_with("release", &PRODUCT, binaries).await
    }

    /// Without `packages`, features resolve over the whole workspace.
    async fn build_with<const N: usize>(
        &self,
        profile: &str,
        packages: &[&str],
        binaries: [&str; N],
    ) -> Result<[PathBuf; N]> {
        progress(format_args!("Building {} with the {profile} profile", binaries.join(", ")));
        let mut cargo = self.cargo();
        cargo.args(["build", "--profile", profile]).args(packages.iter().flat_map(|package| ["--package", package]));
        executables(cargo, binaries).await
    }

    fn git(&self) -> Command {
        let mut git = outside("git");
        git.arg("-C").arg(self.repository());
        git
    }

    /// The hash of a git revision of the checkout.
    pub async fn commit_of(&self, revision: &str) -> Result<String> {
        let arguments = ["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")];
        let commit = self.git().args(arguments).run().await.with_context(|| {
            format!(
                "the upgrade test needs the git revision {revision}; in a shallow clone, run `git fetch --unshallow`"
            )
        })?;
        Ok(commit.trim().into())
    }

    /// Builds a git revision, once for each commit. Returns a folder with its `source`, and its programs in `bin`.
    pub async fn build_earlier(&self, revision: &str) -> Result<PathBuf> {
        let commit = self.commit_of(revision).await?;
        let folder = self.repository().join("target/earlier").join(&commit);
        let (source, archive, draft) = (folder.join("source"), folder.join("source.tar"), folder.join("bin.draft"));
        if folder.join("bin").exists() {
            return Ok(folder);
        }

        progress(format_args!("Building Shoal at {revision}"));
        files::remove(&folder)?;
        std::fs::create_dir_all(&draft)?;
        self.git().args(["archive", "--output"]).arg(&archive).arg(&commit).run().await?;
        let mut tar = tar::Archive::new(File::open(archive)?);
        // Cargo would take files that are older than its last build for unchanged.
        tar.set_preserve_mtime(false);
        tar.unpack(&source)?;

        let programs = ["shoal-manager", "shoal-agent"];
        let built = executables(self.cargo_build_apart(&source, &folder.join("target")).await?, programs).await?;
        for (program, path) in programs.into_iter().zip(built) {
            std::fs::copy(path, draft.join(program))?;
        }
        std::fs::rename(draft, folder.join("bin"))?;
        Ok(folder)
    }

    /// `cargo build` of another copy of the workspace into `target`. It reuses the checkout's compiled dependencies.
    async fn cargo_build_apart(&self, source: &Path, target: &Path) -> Result<Command> {
        let metadata = async |workspace: &Path| -> Result<Value> {
            let mut cargo = self.cargo();
            cargo.args(["metadata", "--format-version=1", "--no-deps", "--manifest-path"]);
            Ok(serde_json::from_str(&cargo.arg(workspace.join("Cargo.toml")).run().await?)?)
        };
        let mut cargo = self.cargo();
        cargo
            .args(["build", "--locked", "--manifest-path"])
            .arg(source.join("Cargo.toml"))
            .arg("--target-dir")
            .arg(target);
        cargo.arg(format!("--config=build.build-dir={}", metadata(self.repository()).await?["build_directory"]));
        for package in metadata(source).await?["packages"].as_array().context("the workspace has no packages")? {
            // Cargo tells the two copies of a package apart by their profiles alone, hence a count that no checkout uses.
            let settings = ["opt-level=0", "incremental=false", "codegen-units=13"];
            cargo.args(settings.map(|setting| format!("--config=profile.dev.package.{}.{setting}", package["name"])));
        }
        Ok(cargo)
    }

    /// Runs `cargo install --git` on the checkout's last commit, as someone would who has no checkout. The manager is then
    /// in `folder`'s `bin`.
    pub async fn install_from_git(&self, folder: &Path) -> Result<()> {
        progress("Installing the manager from git");
        let mut cargo = self.cargo();
        cargo.args(["install", "shoal-manager", "--debug", "--locked", "--force", "--git"]);
        cargo.arg(format!("file://{}", self.repository().display())).arg("--root").arg(folder);
        // It reads no configuration of the checkout's, and would add debug information to every dependency.
        cargo.arg("--config=profile.dev.debug=false");
        cargo.arg("--target-dir").arg(self.repository().join("target/installed"));
        ensure!(cargo.status().await?.success(), "the build failed");
        Ok(())
    }
}

/// Completes a `cargo build`, runs it, and returns the paths of these binaries.
async fn executables<const N: usize>(mut cargo: Command, binaries: [&str; N]) -> Result<[PathBuf; N]> {
    cargo.arg("--message-format=json-render-diagnostics");
    cargo.args(binaries.iter().flat_map(|binary| ["--bin", binary]));
    let output = cargo
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot start cargo")?
        .wait_with_output()
        .await?;
    ensure!(output.status.success(), "the build failed");

    let mut paths = binaries.map(|_| PathBuf::new());
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let built: Vec<_> =
        messages.flatten().filter_map(|message| message["executable"].as_str().map(PathBuf::from)).collect();
    for (path, binary) in paths.iter_mut().zip(binaries) {
        let found = built.iter().find(|path| path.ends_with(binary));
        path.clone_from(found.with_context(|| format!("cargo did not report {binary}"))?);
    }
    Ok(paths)
}
