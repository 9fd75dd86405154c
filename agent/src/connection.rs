//! The client for the API server. kube's own cannot tell a quiet watch from a dead one until the watch is due to end.

use std::time::Duration;

use anyhow::Result;
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Client, Config, client::ConfigExt};
use tower::{BoxError, ServiceBuilder};

use crate::api::CALL_DEADLINE;

/// The kernel probes a connection that has been quiet for so long, and as often. It gives it up after [`PROBES`] in vain.
const QUIET: Duration = Duration::from_secs(10);
const PROBES: u32 = 3;

pub(crate) fn client() -> Result<Client> {
    let (config, mut tcp) = (Config::incluster()?, HttpConnector::new());
    tcp.enforce_http(false);
    tcp.set_keepalive(Some(QUIET));
    tcp.set_keepalive_interval(Some(QUIET));
    tcp.set_keepalive_retries(Some(PROBES));
    // It sends none while a request is unacknowledged.
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(QUIET * (PROBES + 1)));
    let mut tls = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    tls.set_connect_timeout(Some(CALL_DEADLINE));
    let pool = legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(tls);
    let layers = ServiceBuilder::new().layer(config.base_uri_layer()).option_layer(config.auth_layer()?);
    Ok(Client::new(layers.map_err(BoxError::from).service(pool), config.default_namespace))
}
