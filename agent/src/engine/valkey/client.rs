//! The agent's connections: to this pod's server over a socket, and to other members over TLS. None has a deadline.

use std::{net::IpAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use redis::{AsyncConnectionConfig, InfoDict, RedisConnectionInfo, RedisError, aio::MultiplexedConnection, cmd};
use rustls::pki_types::ServerName;
use shoal_api::names::keys;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};
use tokio_rustls::TlsConnector;

use super::PORT;
use crate::{engine::tls, secrets, store};

/// The agent, on its own server. The password is this pod's alone, so that no rotation can lock it out.
pub(super) const AGENT: &str = "shoal-agent";
/// Another member's agent, which may only look.
pub(super) const MEMBER: &str = "shoal-member";
/// In the scratch folder, where the archive's worker finds them too.
const PASSWORD: &str = "valkey-password";
const HOST: &str = "valkey-host";

/// `host` is the name that every member's certificate bears.
pub(super) fn prepare(host: &str) -> Result<()> {
    let password = format!("{:032x}", rand::random::<u128>());
    store::replace_private(&secrets::file(PASSWORD), password.as_bytes())?;
    store::replace_private(&secrets::file(HOST), host.as_bytes())
}

pub(super) fn password() -> Result<String> {
    secrets::read(PASSWORD)
}

pub(super) fn socket() -> PathBuf {
    secrets::file("valkey.sock")
}

pub(super) async fn local() -> Result<MultiplexedConnection> {
    let mut server = multiplex(local_stream().await?).await?;
    // Tenants that exceed maxmemory-clients must not cost the agent its connection.
    run(&mut server, &["CLIENT", "NO-EVICT", "on"]).await?;
    Ok(server)
}

/// This pod's server, raw and already authenticated.
pub(super) async fn local_stream() -> Result<impl AsyncRead + AsyncWrite + Unpin + Send> {
    let mut stream = UnixStream::connect(socket()).await.context("connecting to this member's server")?;
    log_in(&mut stream, AGENT, &password()?).await.context("logging in to this member's server")?;
    Ok(stream)
}

/// Another member's server, raw and not yet authenticated.
pub(super) async fn remote_stream(address: IpAddr) -> Result<impl AsyncRead + AsyncWrite + Unpin + Send> {
    let stream = TcpStream::connect((address, PORT)).await?;
    stream.set_nodelay(true)?;
    let host = ServerName::try_from(secrets::read(HOST)?)?;
    Ok(TlsConnector::from(Arc::new(tls::client()?)).connect(host, stream).await?)
}

pub(super) async fn remote(address: IpAddr) -> Result<MultiplexedConnection> {
    let connect = async {
        let mut stream = remote_stream(address).await?;
        log_in(&mut stream, MEMBER, &secrets::read(keys::REPLICATION_PASSWORD)?).await?;
        multiplex(stream).await
    };
    connect.await.with_context(|| format!("connecting to the member at {address}"))
}

async fn log_in(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), user: &str, password: &str) -> Result<()> {
    stream.write_all(&cmd("AUTH").arg(user).arg(password).get_packed_command()).await?;
    stream.flush().await?;
    let mut answer = [0; 5];
    stream.read_exact(&mut answer).await?;
    ensure!(&answer == b"+OK\r\n", "it refuses {user}, for its password or for having too many clients");
    Ok(())
}

pub(super) async fn multiplex(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<MultiplexedConnection> {
    let plain = RedisConnectionInfo::default().set_skip_set_lib_name();
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let (connection, driver) = MultiplexedConnection::new_with_config(&plain, stream, config).await?;
    // It ends with the last clone of the connection.
    tokio::spawn(driver);
    Ok(connection)
}

/// Whether the connection has ended. Any other is worth keeping, as a server at `maxclients` takes no new one.
pub(super) fn is_lost(error: &anyhow::Error) -> bool {
    error.downcast_ref::<RedisError>().is_some_and(|error| error.is_io_error() || error.is_unrecoverable_error())
}

pub(super) async fn info(connection: &mut MultiplexedConnection, section: &str) -> Result<InfoDict> {
    Ok(cmd("INFO").arg(section).query_async(connection).await?)
}

/// Runs a command whose answer is of no interest.
pub(super) async fn run(connection: &mut MultiplexedConnection, words: &[&str]) -> Result<()> {
    let done = redis::Cmd::new().arg(words).exec_async(connection).await;
    done.with_context(|| words.iter().take(2).copied().collect::<Vec<_>>().join(" "))
}

pub(super) async fn set(connection: &mut MultiplexedConnection, name: &str, value: &str) -> Result<()> {
    run(connection, &["CONFIG", "SET", name, value]).await
}

pub(super) async fn users(connection: &mut MultiplexedConnection) -> Result<Vec<String>> {
    Ok(cmd("ACL").arg("USERS").query_async(connection).await?)
}
