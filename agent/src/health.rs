//! The kubelet's probes.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use axum::{Router, http::StatusCode, routing::get};
use shoal_api::{Activity, Report, names::AGENT_PORT};
use tokio::{net::TcpListener, sync::watch};

/// `/healthz` answers while the agent runs. `/readyz` says whether the engine admits clients.
pub(crate) async fn serve(reports: watch::Receiver<Option<Report>>) -> Result<()> {
    let ready = async move || match reports.borrow().as_ref().map(|report| report.activity) {
        Some(Activity::Leading | Activity::Following) => StatusCode::OK,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    let routes = Router::new().route("/healthz", get(StatusCode::OK)).route("/readyz", get(ready));
    let any =
        [SocketAddr::from((Ipv6Addr::UNSPECIFIED, AGENT_PORT)), SocketAddr::from((Ipv4Addr::UNSPECIFIED, AGENT_PORT))];
    let listener = TcpListener::bind(&any[..]).await.context("listening for probes")?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
