//! Opening a connection to the leader on PgBouncer's behalf.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use postgres_protocol::{
    authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256},
    message::frontend,
};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::bytes::BytesMut;

use super::{
    session::Session,
    wire::{self, Frames, Piece},
};
use crate::engine::{postgresql::pool::logins::Login, tls};

pub(super) type Server = TlsStream<TcpStream>;

/// PostgreSQL's own limit.
const LONGEST_STARTUP: u32 = 10_000;
const CANCEL_REQUEST: [u8; 4] = 80_877_102u32.to_be_bytes();
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(2)).with_retries(5);

/// The first message of a connection, without its length.
pub(super) struct Startup(Vec<u8>);

impl Startup {
    pub(super) async fn read(pooler: &mut UnixStream) -> Result<Self> {
        let length = pooler.read_u32().await?;
        ensure!((8..=LONGEST_STARTUP).contains(&length), "the startup message has an invalid length");
        let mut body = vec![0; length as usize - 4];
        pooler.read_exact(&mut body).await?;
        Ok(Self(body))
    }

    pub(super) fn is_cancel_request(&self) -> bool {
        self.0.starts_with(&CANCEL_REQUEST)
    }

    fn parameters(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut strings = self.0[4..].split(|byte| *byte == 0);
        std::iter::from_fn(move || strings.next().filter(|name| !name.is_empty()).zip(strings.next()))
    }

    pub(super) fn parameter(&self, wanted: &str) -> Option<&str> {
        str::from_utf8(self.parameters().find(|(name, _)| *name == wanted.as_bytes())?.1).ok()
    }

    /// The same message for another user.
    fn put_as(&self, user: &str, out: &mut BytesMut) {
        let mut parts = vec![&self.0[..4], b"user\0", user.as_bytes(), b"\0"];
        let others = self.parameters().filter(|(name, _)| *name != b"user");
        parts.extend(others.flat_map(|(name, value)| [name, b"\0", value, b"\0"]));
        parts.push(b"\0");
        wire::put_untagged(out, &parts);
    }
}

/// The certificate must be the database's own, for `host`.
async fn connect(host: &str, address: SocketAddr) -> Result<Server> {
    let mut socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await?;
    ensure!(socket.read_u8().await? == b'S', "the server refuses TLS");
    Ok(TlsConnector::from(Arc::new(tls::client()?)).connect(host.to_owned().try_into()?, socket).await?)
}

/// Returns once the server has acted on it, which it shows by closing the connection.
pub(super) async fn cancel(host: &str, address: SocketAddr, request: &Startup) -> Result<()> {
    let (mut server, mut out) = (connect(host, address).await?, BytesMut::new());
    wire::put_untagged(&mut out, &[&request.0]);
    send(&mut server, &mut out).await?;
    let _ = server.read_u8().await;
    Ok(())
}

/// Tries each login until the server accepts one. `greeting` gets what PgBouncer is to be told: the server's parameters up to
/// its first ReadyForQuery, or its last refusal.
pub(super) async fn log_in(
    host: &str,
    address: SocketAddr,
    startup: &Startup,
    logins: &[Login],
    greeting: &mut BytesMut,
) -> Result<Option<(Server, Frames)>> {
    ensure!(!logins.is_empty(), "the user no longer exists");
    for login in logins {
        let (mut server, mut frames) = (connect(host, address).await?, Frames::default());
        greeting.clear();
        match authenticate(&mut server, &mut frames, startup, login, greeting).await? {
            Answer::Accepted => return Ok(Some((server, frames))),
            Answer::WrongLogin => {}
            Answer::Refused => break,
        }
    }
    Ok(None)
}

enum Answer {
    Accepted,
    /// SQLSTATE class 28, invalid authorization.
    WrongLogin,
    Refused,
}

async fn authenticate(
    server: &mut Server,
    frames: &mut Frames,
    startup: &Startup,
    login: &Login,
    greeting: &mut BytesMut,
) -> Result<Answer> {
    let (mut scram, mut out) =
        (ScramSha256::new(login.password.as_bytes(), ChannelBinding::unsupported()), BytesMut::new());
    startup.put_as(&login.username, &mut out);
    loop {
        send(server, &mut out).await?;
        let piece = receive(server, frames).await?;
        match (piece.tag, piece.whole().context("the server's greeting is too long")?) {
            (b'R', [0, 0, 0, 10, ..]) => frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut out)?,
            (b'R', [0, 0, 0, 11, challenge @ ..]) => {
                scram.update(challenge)?;
                frontend::sasl_response(scram.message(), &mut out)?;
            }
            (b'R', [0, 0, 0, 12, signature @ ..]) => scram.finish(signature)?,
            (b'R', [0, 0, 0, 1..=255, ..]) => bail!("the server asks for an authentication method other than SCRAM"),
            (b'E', error) => {
                greeting.extend_from_slice(&piece.bytes);
                let is_wrong_login = wire::error_field(error, b'C').starts_with(b"28");
                return Ok(if is_wrong_login { Answer::WrongLogin } else { Answer::Refused });
            }
            (b'Z', _) => {
                Session::announce(greeting);
                greeting.extend_from_slice(&piece.bytes);
                return Ok(Answer::Accepted);
            }
            _ => greeting.extend_from_slice(&piece.bytes),
        }
    }
}

async fn send(server: &mut Server, out: &mut BytesMut) -> Result<()> {
    server.write_all_buf(out).await?;
    Ok(server.flush().await?)
}

async fn receive(server: &mut Server, frames: &mut Frames) -> Result<Piece> {
    loop {
        if let Some(piece) = frames.next_piece()? {
            return Ok(piece);
        }
        ensure!(server.read_buf(&mut frames.buffer).await? > 0, "the server closed the connection");
    }
}
