//! Health checks and metrics.

use std::{future::ready, sync::Arc};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use shoal_controllers::runtime::Host;
use tokio::net::TcpListener;

pub(crate) async fn serve(listener: TcpListener, host: Arc<Host>, registry: Registry) -> std::io::Result<()> {
    let routes = Router::new()
        // Independent of the API server: a restart during an outage would only throw the caches away.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(move || ready(readiness(&host))))
        .route("/metrics", get(move || ready(metrics(&registry))));
    axum::serve(listener, routes).await
}

fn readiness(host: &Host) -> (StatusCode, &'static str) {
    if host.is_synced() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "caches are filling\n") }
}

fn metrics(registry: &Registry) -> Response {
    match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(text) => ([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
