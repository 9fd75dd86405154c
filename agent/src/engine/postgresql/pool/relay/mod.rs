//! Carries PgBouncer's server connections from a Unix socket in the pod to the leader.
//!
//! PgBouncer could connect to the leader by itself. The relay is there for what it cannot do:
//!
//! - A reload frees the TLS settings that PgBouncer's handshakes with a server still use, which crashes it. It now makes none.
//! - A session outlasts its password, since the relay logs in with whichever of the User's credentials is valid.
//! - Connections to a deposed leader end at once.
//! - A client's settings follow it from one transaction to the next: see [`session`].

mod hints;
mod login;
mod session;
mod state;
#[cfg(test)]
mod tests;
mod wire;

use std::{fs, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use shoal_api::{PoolMode, Term};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::watch,
    time::timeout,
};
use tokio_util::bytes::BytesMut;

use self::{
    login::Startup,
    session::Session,
    wire::{Frames, PIECE},
};
use super::logins::Logins;
use crate::{engine::postgresql::PORT, secrets};

/// The folder of the relay's socket, in the pod's scratch folder.
pub(super) const FOLDER: &str = "relay";
/// PgBouncer's `server_reset_query`. The comment tells it from a client's own `DISCARD ALL`.
pub(super) const RESET_QUERY: &str = "DISCARD ALL /* pooler */";
/// PgBouncer's `server_connect_timeout`, and the longest wait for last words to be taken.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// How long a pause is put off for logins that are under way.
const LOGIN_WAIT: Duration = Duration::from_secs(1);
const CONNECTION_FAILURE: &str = "08006";

/// The parameters that PgBouncer must track for each client.
pub(super) fn tracked_parameters() -> impl Iterator<Item = String> {
    (0..state::CHUNKS).map(state::parameter)
}

/// Where connections go, and how.
#[derive(Clone, PartialEq)]
pub(super) struct Route {
    pub(super) leader: (Term, SocketAddr),
    pub(super) mode: PoolMode,
    pub(super) logins: Arc<Logins>,
}

#[derive(Clone)]
pub(super) struct Relay {
    /// The name in the leader's certificate.
    host: Arc<str>,
    pub(super) route: watch::Sender<Route>,
    /// Each login under way holds a receiver.
    logging_in: watch::Sender<()>,
}

impl Relay {
    /// Serves until the process ends. Only the pod's own processes reach the socket, and they can read every password anyway.
    pub(super) fn start(host: &str, route: Route) -> Result<Self> {
        let socket = secrets::file(FOLDER).join(format!(".s.PGSQL.{PORT}"));
        fs::create_dir_all(secrets::file(FOLDER))?;
        // An earlier container of the pod may have left one.
        let _ = fs::remove_file(&socket);
        let mut listener = UnixListener::bind(&socket).context("listening for PgBouncer")?;
        let relay = Self { host: host.into(), route: watch::Sender::new(route), logging_in: watch::Sender::new(()) };
        let serving = relay.clone();
        tokio::spawn(async move {
            loop {
                let (pooler, _) = axum::serve::Listener::accept(&mut listener).await;
                tokio::spawn(serving.clone().serve(pooler));
            }
        });
        Ok(relay)
    }

    /// A pause aborts PgBouncer's logins. It counts those as failed, and then refuses clients until another has succeeded.
    pub(super) async fn await_no_login(&self) {
        let _ = timeout(LOGIN_WAIT, self.logging_in.closed()).await;
    }

    async fn serve(self, mut pooler: UnixStream) {
        let mut changes = self.route.subscribe();
        let route = changes.borrow().clone();
        tokio::select! {
            result = self.connect_and_relay(&mut pooler, &route) => if let Err(error) = result {
                tracing::debug!("a server connection ended: {error:#}");
            },
            // A deposed leader may never answer or close, as when its node is down or its disk hangs.
            _ = changes.wait_for(|now| now.leader != route.leader) => {}
        }
    }

    async fn connect_and_relay(&self, pooler: &mut UnixStream, route: &Route) -> Result<()> {
        let (logging_in, address) = (self.logging_in.subscribe(), route.leader.1);
        let startup = Startup::read(pooler).await?;
        if startup.is_cancel_request() {
            return timeout(PATIENCE, login::cancel(&self.host, address, &startup)).await?;
        }
        let (logins, mut greeting) =
            (route.logins.for_server(startup.parameter("user").unwrap_or_default()), BytesMut::new());
        let opened = timeout(PATIENCE, login::log_in(&self.host, address, &startup, logins, &mut greeting)).await;
        let opened = opened.unwrap_or_else(|elapsed| Err(elapsed.into()));
        if let Err(error) = &opened {
            tracing::warn!("cannot connect to the leader at {address}: {error:#}");
            wire::put_fatal(
                &mut greeting,
                CONNECTION_FAILURE,
                &format!("the pooler cannot connect to the leader: {error:#}"),
            );
        }
        pooler.write_all(&greeting).await?;
        drop(logging_in);
        let Some((mut server, responses)) = opened? else { return Ok(()) };
        if startup.parameter("replication").is_some() {
            // PgBouncer gives such a connection to one client for life.
            pooler.write_all(&responses.buffer).await?;
            return Ok(tokio::io::copy_bidirectional(pooler, &mut server).await.map(drop)?);
        }
        relay(pooler, server, responses, || self.route.borrow().mode).await
    }
}

/// Each direction goes on while the other is blocked, as a client may send a long pipeline before it reads any result.
async fn relay(
    pooler: impl AsyncRead + AsyncWrite,
    server: impl AsyncRead + AsyncWrite,
    mut responses: Frames,
    mode: impl Fn() -> PoolMode,
) -> Result<()> {
    let ((mut from_pooler, mut to_pooler), (mut from_server, mut to_server)) =
        (tokio::io::split(pooler), tokio::io::split(server));
    let (mut session, mut requests, mut is_flushed) = (Session::default(), Frames::default(), true);
    'open: loop {
        let mode = mode();
        while let Some(piece) = responses.next_piece()? {
            if session.respond(&piece, mode).is_err() {
                break 'open;
            }
        }
        while session.accepts_requests()
            && let Some(piece) = requests.next_piece()?
        {
            if session.request(&piece).is_err() {
                break 'open;
            }
        }
        is_flushed &= session.to_server.is_empty();
        let takes_requests = session.to_server.len() < PIECE && requests.buffer.len() < PIECE;
        let takes_responses = session.to_pooler.len() < PIECE;
        let is_open = tokio::select! {
            biased;
            _ = flush(&mut to_server, &mut session.to_server), if !is_flushed => {
                // After a failure, the server's last words are still read, and then the end of the connection.
                session.to_server.clear();
                is_flushed = true;
                true
            }
            sent = flush(&mut to_pooler, &mut session.to_pooler), if !session.to_pooler.is_empty() => sent.is_ok(),
            is_open = fill(&mut from_server, &mut responses), if takes_responses => is_open,
            is_open = fill(&mut from_pooler, &mut requests), if takes_requests => is_open,
        };
        if !is_open {
            break;
        }
    }
    let last_words = async {
        tokio::join!(flush(&mut to_pooler, &mut session.to_pooler), flush(&mut to_server, &mut session.to_server))
    };
    let _ = timeout(PATIENCE, last_words).await;
    Ok(())
}

async fn flush(to: &mut (impl AsyncWrite + Unpin), queue: &mut BytesMut) -> std::io::Result<()> {
    to.write_all_buf(queue).await?;
    to.flush().await
}

/// Returns whether the connection is still open.
async fn fill(from: &mut (impl AsyncRead + Unpin), frames: &mut Frames) -> bool {
    frames.buffer.reserve(PIECE / 8);
    matches!(from.read_buf(&mut frames.buffer).await, Ok(1..))
}
