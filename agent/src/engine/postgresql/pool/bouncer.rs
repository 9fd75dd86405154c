//! PgBouncer: its files and its console.

use std::{net::IpAddr, process::Command, time::Duration};

use anyhow::Result;
use shoal_api::{
    PoolerSpec,
    names::{self, keys},
};
use tokio::time::{Instant, sleep};
use tokio_postgres::{Config, NoTls, SimpleQueryMessage};

use crate::{
    engine::postgresql::{PORT, session::Session},
    secrets::{self, Held},
    store,
};

const FILE: &str = "pgbouncer.ini";
const LOGINS: &str = "pgbouncer.users";
/// A busy pooler may never be without a login.
const LOGIN_PATIENCE: Duration = Duration::from_millis(200);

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

/// A reload frees TLS settings that a handshake with the server still reads, which can crash PgBouncer 1.24. So it waits
/// for a moment without one.
pub(super) async fn reload_gently() -> Result<()> {
    let (console, began) = (console().await?, Instant::now());
    while began.elapsed() < LOGIN_PATIENCE && is_logging_in(&console).await {
        sleep(LOGIN_PATIENCE / 20).await;
    }
    console.run("RELOAD").await
}

async fn is_logging_in(console: &Session) -> bool {
    console.simple_query("SHOW POOLS").await.unwrap_or_default().iter().any(|pool| match pool {
        SimpleQueryMessage::Row(pool) => pool.try_get("sv_login").is_ok_and(|count| count != Some("0")),
        _ => false,
    })
}

/// It knows the passwords, so it needs no account of its own in the database.
fn logins(spec: &PoolerSpec, held: &Held, owner: [String; 2]) -> String {
    let accounts = held.accounts.iter().flatten().filter(|(uid, _)| spec.users.contains(uid));
    let credentials = accounts.flat_map(|(_, account)| account.previous.iter().chain([&account.current]));
    let all = credentials.map(|one| [one.username.clone(), one.password.clone()]).chain([owner]);
    all.map(|pair| pair.map(|text| format!("\"{}\"", text.replace('"', "\"\""))).join(" ") + "\n").collect()
}

/// It goes to the leader's own address, as a Service would follow a change up to a second late.
pub(super) fn write(spec: &PoolerSpec, held: &Held, leader: IpAddr) -> Result<()> {
    let owner = [secrets::read(keys::USERNAME)?, secrets::read(keys::PASSWORD)?];
    store::replace_private(&secrets::file(LOGINS), logins(spec, held, owner).as_bytes())?;
    let (folder, server, authority, pool) = (names::RUN_DIR, secrets::SERVER, keys::AUTHORITY, &spec.pool);
    let text = format!(
        "[databases]
* = host={leader} port={PORT}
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
ignore_startup_parameters = extra_float_digits
client_tls_sslmode = {}
client_tls_ca_file = {folder}/{authority}
client_tls_cert_file = {folder}/{server}
client_tls_key_file = {folder}/{server}
server_tls_sslmode = verify-ca
server_tls_ca_file = {folder}/{authority}
server_connect_timeout = 5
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
