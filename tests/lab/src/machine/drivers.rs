//! Database drivers for other languages. Each is installed by its language's own tool, when a test first needs it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::command::{Run, outside};
use super::files;
use crate::{Lab, progress};

impl Lab {
    /// The interpreter of a virtual environment with these packages.
    pub async fn python_with(&self, packages: &[&str]) -> Result<PathBuf> {
        let script = r#"python3 -m venv "$0" && "$0/bin/pip" install --quiet "$@""#;
        Ok(self.install_drivers("python", "python3 with venv", script, packages).await?.join("bin/python"))
    }

    /// A folder for `NODE_PATH` with these packages.
    pub async fn node_modules_with(&self, packages: &[&str]) -> Result<PathBuf> {
        let script = r#"npm install --prefix "$0" --ignore-scripts --no-audit --no-fund "$@""#;
        Ok(self.install_drivers("node", "Node.js and npm", script, packages).await?.join("node_modules"))
    }

    /// A class path with this Maven artifact.
    pub async fn class_path_with(&self, artifact: &str) -> Result<PathBuf> {
        let script =
            r#"cd "$0" && mvn --batch-mode --quiet dependency:copy "-Dartifact=$1" "-DoutputDirectory=$0" >&2"#;
        Ok(self.install_drivers("java", "a JDK and Maven", script, &[artifact]).await?.join("*"))
    }

    /// Runs `script` with the folder as `$0` and the packages as its arguments, unless it has done so before.
    async fn install_drivers(&self, language: &str, needs: &str, script: &str, packages: &[&str]) -> Result<PathBuf> {
        let _installing = self.lock(&format!("drivers-{language}")).await?;
        let (folder, order) = (self.home().join("drivers").join(language), packages.join(" "));
        let receipt = folder.join("shoal-lab");
        if !files::holds(&receipt, &order) {
            progress(format_args!("Installing {order}"));
            files::remove(&folder)?;
            std::fs::create_dir_all(&folder)?;
            let installed = outside("sh").args(["-c", script]).arg(&folder).args(packages).run().await;
            installed.with_context(|| format!("cannot install {order}, which takes {needs}"))?;
            files::write(&receipt, order)?;
        }
        Ok(folder)
    }
}
