//! PgBouncer: its files and its console.

use std::process::Command;

use anyhow::Result;
use shoal_api::{
    PoolerSpec,
    names::{self, keys},
};
use tokio_postgres::{Config, NoTls, SimpleQueryMessage};

use super::{
    logins::Logins,
    relay::{self, Relay},
};
use crate::{
    engine::postgresql::{PORT, session::Session},
    secrets, store,
};

const FILE: &str = "pgbouncer.ini";
const LOGINS: &str = "pgbouncer.users";

pub(super) fn command() -> Command {
    let mut command = Command::new("pgbouncer");
    command.arg(secrets::file(FILE));
    command
}

/// Its own user may use the console over the pod's socket.
async fn console() -> Result<Session> {
    let mut config = Config::new();
    config.host_path(names::RUN_DIR).port(PORT).user("pgbouncer").dbname("pgbouncer");
    Ok(Session::open(&config, NoTls).await?)
}

pub(super) async fn tell(order: &str) -> Result<()> {
    console().await?.run(order).await
}

/// Holds new transactions, and returns once none is open.
pub(super) async fn pause(relay: Relay) -> Result<()> {
    let console = console().await?;
    relay.await_no_login().await;
    console.run("PAUSE").await
}

/// Closes the connections of the clients with these user names.
pub(super) async fn disconnect(users: &[&str]) -> Result<()> {
    if users.is_empty() {
        return Ok(());
    }
    let console = console().await?;
    for client in console.simple_query("SHOW CLIENTS").await? {
        let SimpleQueryMessage::Row(client) = client else { continue };
        let column = |name: &str| client.try_get(name).ok().flatten().unwrap_or_default();
        if users.contains(&column("user")) {
            // It may have left by itself meanwhile.
            let _ = console.run(&format!("KILL_CLIENT {}", column("id"))).await;
        }
    }
    Ok(())
}

pub(super) fn write(spec: &PoolerSpec, logins: &Logins) -> Result<()> {
    store::replace_private(&secrets::file(LOGINS), logins.auth_file().as_bytes())?;
    let (folder, server, authority, pool) = (names::RUN_DIR, secrets::SERVER, keys::AUTHORITY, &spec.pool);
    let (relay_folder, reset_query, patience) = (relay::FOLDER, relay::RESET_QUERY, relay::PATIENCE.as_secs());
    let tracked = Vec::from_iter(relay::tracked_parameters()).join(",");
    let text = format!(
        "[databases]
* = host={folder}/{relay_folder} port={PORT}
[pgbouncer]
listen_addr = *
listen_port = {PORT}
unix_socket_dir = {folder}
auth_type = scram-sha-256
auth_file = {folder}/{LOGINS}
pool_mode = {}
default_pool_size = {}
max_client_conn = {}
max_prepared_statements = 200
server_reset_query = {reset_query}
server_reset_query_always = 1
track_extra_parameters = IntervalStyle,{tracked}
ignore_startup_parameters = extra_float_digits
client_tls_sslmode = {}
client_tls_ca_file = {folder}/{authority}
client_tls_cert_file = {folder}/{server}
client_tls_key_file = {folder}/{server}
server_tls_sslmode = disable
server_connect_timeout = {patience}
server_login_retry = 0.2
tcp_keepidle = 10
tcp_keepintvl = 2
tcp_keepcnt = 5
tcp_user_timeout = 20000
log_connections = 0
log_disconnections = 0
log_stats = 0
",
        pool.mode.to_string().to_lowercase(),
        pool.pool_size,
        pool.max_clients,
        if spec.plaintext { "prefer" } else { "require" },
    );
    store::replace_private(&secrets::file(FILE), text.as_bytes())
}
