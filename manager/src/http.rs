//! Health checks and metrics.

use std::{
    future::ready,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::ConnectInfo,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use futures::future::join_all;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use shoal_api::MetricsClients;
use shoal_controllers::runtime::Host;
use tokio::{
    net::{TcpListener, lookup_host},
    sync::Mutex,
};

/// Anyone can cause a DNS lookup, so its answer is reused for this long.
const FRESH: Duration = Duration::from_secs(5);

/// The metrics name every tenant's databases, so only the platform's monitoring may read them.
struct Access {
    clients: MetricsClients,
    resolved: Mutex<Option<(Instant, Vec<IpAddr>)>>,
}

impl Access {
    async fn admits(&self, caller: IpAddr) -> bool {
        if self.clients.admits(caller, &[]) {
            return true;
        }
        let mut resolved = self.resolved.lock().await;
        if resolved.as_ref().is_none_or(|(at, _)| at.elapsed() >= FRESH) {
            let answers = join_all(self.clients.hosts().into_iter().map(|host| lookup_host((host, 0)))).await;
            *resolved = Some((Instant::now(), answers.into_iter().flatten().flatten().map(|one| one.ip()).collect()));
        }
        resolved.as_ref().is_some_and(|(_, addresses)| self.clients.admits(caller, addresses))
    }
}

pub(crate) async fn serve(
    listener: TcpListener,
    host: Arc<Host>,
    registry: Registry,
    clients: MetricsClients,
) -> std::io::Result<()> {
    let access = Arc::new(Access { clients, resolved: Mutex::default() });
    let guarded = async move |ConnectInfo(caller): ConnectInfo<SocketAddr>| match caller.ip().to_canonical() {
        caller if access.admits(caller).await => metrics(&registry),
        caller => {
            (StatusCode::FORBIDDEN, format!("{caller} is not in monitoring.clients of Shoal's chart\n")).into_response()
        }
    };
    let routes = Router::new()
        // Independent of the API server: a restart during an outage would only throw the caches away.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(move || ready(readiness(&host))))
        .route("/metrics", get(guarded));
    axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await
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
