//! Logs, as one JSON object a line.

use anyhow::{Result, anyhow};
use tracing_subscriber::EnvFilter;

/// These log each failed request without its purpose, and the caller reports it anyway. A filter that names them wins.
const QUIET: &str = "kube_client::client::builder=off,tower_http=off";

pub(crate) fn init(filter: &str) -> Result<()> {
    // The leading level keeps a filter that names only modules, or a misspelt level, from hiding everything else.
    let parsed = EnvFilter::builder().parse(format!("info,{QUIET},{filter}"));
    let parsed = parsed.map_err(|error| anyhow!("--log-level {filter:?} is not a log filter: {error}"))?;
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_env_filter(parsed)
        .try_init()
        .map_err(|error| anyhow!(error))
}
