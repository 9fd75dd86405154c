//! Watches the local server from a task of its own, so that a slow server never holds up the agent's loop.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::Result;
use mongodb::{
    Client,
    bson::{Timestamp, doc},
};
use serde::Deserialize;
use shoal_api::{Position, Term};
use tokio::{
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    PORT, archive,
    client::{self, Refusal},
    roll::{self, Config},
};
use crate::protocol::Link;

const QUICK: Duration = Duration::from_millis(50);
const CALM: Duration = Duration::from_millis(500);
/// For so long after a change, the next is looked for closely.
const HURRY: Duration = Duration::from_secs(2);
const PRIMARY: i32 = 1;
const SECONDARY: i32 = 2;
/// The server's codes for having no place in its configuration, and for having none.
const REMOVED: i32 = 93;
pub(super) const NOT_INITIALISED: i32 = 94;

/// What the server said of itself.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Sample {
    pub(super) term: Term,
    pub(super) is_secondary: bool,
    /// Whether it hears from a primary, or is one.
    pub(super) has_primary: bool,
    /// Whether no member has the log that it lacks.
    pub(super) is_stale: bool,
    pub(super) end: Position,
    pub(super) primary: Option<Primary>,
}

/// What only a primary says.
#[derive(Debug, PartialEq)]
pub(super) struct Primary {
    /// Absent until it takes writes.
    pub(super) config: Option<Config>,
    pub(super) links: Vec<Link>,
    /// The numbers of the members that answer, in whatever state.
    pub(super) heard: Vec<i64>,
}

#[derive(Clone, Default)]
pub(super) struct Pulse {
    /// How many questions in a row it has left unanswered for a failure timeout, with its port open.
    pub(super) unanswered: u32,
    pub(super) sample: Option<Arc<Sample>>,
}

impl Pulse {
    /// Whether the server is a primary or a secondary, and so is past its initial sync.
    pub(super) fn has_data(&self) -> bool {
        self.sample.as_ref().is_some_and(|sample| sample.is_secondary || sample.primary.is_some())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    my_state: i32,
    term: i64,
    #[serde(default)]
    too_stale: bool,
    members: Vec<Member>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    #[serde(rename = "_id")]
    number: i64,
    state: i32,
    health: f64,
    #[serde(default, rename = "self")]
    is_self: bool,
    optime: Option<OpTime>,
    optime_durable: Option<OpTime>,
}

#[derive(Clone, Copy, Deserialize)]
struct OpTime {
    ts: Timestamp,
    t: i64,
}

fn term(number: i64) -> Term {
    Term(number.try_into().unwrap_or_default())
}

fn position(time: Option<OpTime>) -> Position {
    time.map(|time| Position { term: term(time.t), offset: archive::offset(time.ts) }).unwrap_or_default()
}

pub(super) async fn sample(server: &Client) -> Result<Sample> {
    let status: Status = match client::ask(server, doc! {"replSetGetStatus": 1, "initialSync": 0}).await {
        Err(error)
            if error.downcast_ref().is_some_and(|Refusal { code, .. }| [REMOVED, NOT_INITIALISED].contains(code)) =>
        {
            return Ok(Sample::default());
        }
        other => other?,
    };
    let heard = || status.members.iter().filter(|member| member.health > 0.0);
    let mut primary = None;
    if status.my_state == PRIMARY {
        let takes_writes = client::run(server, doc! {"hello": 1}).await?.get_bool("isWritablePrimary")?;
        let config = if takes_writes { Some(Config::read(server, true).await?) } else { None };
        let link = |entry: &roll::Entry| {
            let member =
                heard().find(|member| member.number == roll::number(&entry.copy) && member.state == SECONDARY)?;
            let (flushed, applied) = (position(member.optime_durable).offset, position(member.optime).offset);
            Some(Link { copy: entry.copy.clone(), flushed, applied })
        };
        let links = config.iter().flat_map(|config| &config.roll.entries).filter_map(link).collect();
        primary = Some(Primary { config, links, heard: heard().map(|member| member.number).collect() });
    }
    Ok(Sample {
        term: term(status.term),
        is_secondary: status.my_state == SECONDARY,
        has_primary: heard().any(|member| member.state == PRIMARY),
        is_stale: status.too_stale,
        end: position(status.members.iter().find(|member| member.is_self).and_then(|member| member.optime)),
        primary,
    })
}

/// Samples the server for ever: quickly while its part in the set is changing, and otherwise at leisure.
pub(super) async fn run(
    server: Client,
    pulse: watch::Sender<Pulse>,
    mut hurry: watch::Receiver<Instant>,
    patience: Duration,
) {
    let (mut part, mut changed_at) = (None, Instant::now());
    loop {
        match timeout(patience, sample(&server)).await {
            Ok(Ok(sample)) => {
                let config = sample.primary.as_ref().map(|primary| (primary.config.clone(), primary.links.len()));
                let now = Some((sample.term, sample.is_secondary, sample.has_primary, config));
                // With no primary, it may be elected at any moment.
                if part != now || (sample.is_secondary && !sample.has_primary) {
                    (part, changed_at) = (now, Instant::now());
                }
                pulse.send_replace(Pulse { unanswered: 0, sample: Some(Arc::new(sample)) });
            }
            Ok(Err(error)) => {
                tracing::warn!("the server does not say how it stands: {error:#}");
                pulse.send_replace(Pulse::default());
            }
            Err(_) => {
                let unanswered = if is_listening().await { pulse.borrow().unanswered + 1 } else { 0 };
                pulse.send_replace(Pulse { unanswered, sample: None });
            }
        }
        let since = changed_at.max(*hurry.borrow_and_update());
        tokio::select! {
            () = sleep(if since.elapsed() < HURRY { QUICK } else { CALM }) => {}
            Ok(()) = hurry.changed() => {}
        }
    }
}

/// It opens its port only once it has recovered, which may take long. A frozen one lets its backlog fill.
pub(super) async fn is_listening() -> bool {
    !matches!(timeout(CALM, TcpStream::connect((Ipv4Addr::LOCALHOST, PORT))).await, Ok(Err(_)))
}
