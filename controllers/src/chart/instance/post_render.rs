//! Adjusts what Helm has rendered before Helm applies it.
//!
//! Helm 4 takes a post-renderer only as a plugin that it starts itself. The manager's image has no other program to start, so
//! the plugin is the manager, told by an environment variable to filter its standard input.

use std::{
    io::{Write, read_to_string, stdin, stdout},
    path::Path,
};

use anyhow::{Context, Result};
use serde_json::json;

use super::preserve::Preserved;
use crate::chart::helm::Helm;

/// Names the file that says what to preserve.
const FILE_VARIABLE: &str = "SHOAL_POST_RENDER";

/// Installs the plugin if there is anything to preserve, and returns the flag that makes Helm use it.
pub(super) async fn install(helm: &mut Helm, preserved: &Preserved) -> Result<Option<&'static str>> {
    if *preserved == Preserved::default() {
        return Ok(None);
    }
    let plugin = json!({
        "apiVersion": "v1",
        "name": "preserve",
        "version": "1.0.0",
        "type": "postrenderer/v1",
        "runtime": "subprocess",
        // Helm would split a path at its spaces.
        "runtimeConfig": {"platformCommand": [{"command": "${SHOAL_PROGRAM}"}]},
    });
    tokio::fs::create_dir_all(helm.path("plugins/preserve")).await?;
    helm.put("plugins/preserve/plugin.yaml", plugin.to_string()).await?;
    helm.put("preserved.json", serde_json::to_vec(preserved)?).await?;
    helm.set_variable("SHOAL_PROGRAM", std::env::current_exe().context("cannot find the manager's own program")?);
    helm.set_variable(FILE_VARIABLE, helm.path("preserved.json"));
    Ok(Some("--post-renderer=preserve"))
}

/// If Helm has started this process as its post-renderer, does that work and returns the outcome. A program that hosts the
/// chart controller calls this before anything else, and exits if it returns `Some`.
pub fn post_render_if_asked() -> Option<Result<()>> {
    std::env::var_os(FILE_VARIABLE).map(|file| post_render(Path::new(&file)))
}

fn post_render(file: &Path) -> Result<()> {
    let preserved: Preserved = serde_json::from_slice(&std::fs::read(file)?)?;
    let adjusted = preserved.adjust_manifest(&read_to_string(stdin())?)?;
    Ok(stdout().write_all(adjusted.as_bytes())?)
}
