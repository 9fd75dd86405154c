//! The agent's ports: for the kubelet's probes, the firewall's, and Prometheus.

mod access;

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use access::MetricsAccess;
use anyhow::{Context, Result};
use axum::{
    Router,
    extract::ConnectInfo,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use shoal_api::{Activity, Report, names};
use tokio::{net::TcpListener, sync::watch};

use crate::{
    engine::{Steward, valkey},
    metrics::Meter,
};

/// Serves a member's probes and its metrics. It is ready while its engine admits clients.
pub(crate) async fn serve_member(
    reports: watch::Receiver<Option<Report>>,
    meter: Arc<Meter<impl Steward>>,
) -> Result<Arc<MetricsAccess>> {
    let is_ready = move || {
        matches!(reports.borrow().as_ref().map(|report| report.activity), Some(Activity::Leading | Activity::Following))
    };
    let access = Arc::<MetricsAccess>::default();
    let checked = access.clone();
    let metrics = async move |ConnectInfo(caller): ConnectInfo<SocketAddr>| {
        if !checked.admits(caller.ip()).await {
            let caller = caller.ip().to_canonical();
            return Err((StatusCode::FORBIDDEN, format!("{caller} is not in monitoring.clients of Shoal's chart\n")));
        }
        let text = meter.render().await.map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, String::new()));
        text.map(|text| ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
    };
    serve(is_ready, Router::new().route("/metrics", get(metrics)).merge(valkey::busy::routes())).await?;
    Ok(access)
}

/// Adds `/healthz`, which answers while the agent runs, and `/readyz` to these routes, and serves them.
pub(crate) async fn serve(is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static, routes: Router) -> Result<()> {
    let ready = async move || if is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let routes = routes.route("/healthz", get(StatusCode::OK)).route("/readyz", get(ready));
    let routes = routes.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listen(names::AGENT_PORT).await?, routes).into_future());
    let mut closed = listen(names::CLOSED_PORT).await?;
    tokio::spawn(async move {
        loop {
            axum::serve::Listener::accept(&mut closed).await;
        }
    });
    Ok(())
}

async fn listen(port: u16) -> Result<TcpListener> {
    let any = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))];
    TcpListener::bind(&any[..]).await.context("listening for probes")
}
