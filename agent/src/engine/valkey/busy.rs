//! Tells a busy leader from a dead one.
//!
//! The server runs one command at a time, so it answers no one during a long command or script. A replica that gets no
//! answer asks the leader's agent, which vouches for its server while the kernel shows that to be running.

use std::{
    collections::VecDeque,
    net::IpAddr,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use axum::{
    Router,
    http::{StatusCode, Uri},
    routing::get,
};
use nix::unistd::Pid;
use shoal_api::{Term, names, names::keys};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep},
};

use crate::{api::update, secrets};

/// How many failure timeouts the server may leave its own agent unanswered. It is then ended, busy or not.
pub(super) const HANG_LIMIT: u32 = 10;
/// The server itself begins to answer BUSY after as long.
const REPORTED_AFTER: Duration = Duration::from_secs(5);
const SAMPLE_PERIOD: Duration = Duration::from_millis(250);
/// A server that was working in 18 of its last 28 samples, which span 7 s, counts as busy.
const BUSY_SAMPLES: (usize, usize) = (18, 28);
const PATH: &str = "/working";

/// The last answer of this pod's server.
#[derive(Clone, Copy)]
pub(super) struct Answer {
    pub(super) pid: Pid,
    /// The term that it leads.
    pub(super) leads: Option<Term>,
    pub(super) at: Instant,
    pub(super) failure_timeout: Duration,
}

static LAST: Mutex<Option<Answer>> = Mutex::new(None);

/// `None` once the server is gone.
pub(super) fn record(answer: Option<Answer>) {
    *LAST.lock().unwrap_or_else(PoisonError::into_inner) = answer;
}

pub(super) fn last() -> Option<Answer> {
    *LAST.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Answer {
    /// Whether the server has since been too busy to answer, and is within its time for that.
    pub(super) fn is_working(&self) -> bool {
        let stat = || std::fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        is_excusable(self.at.elapsed(), self.failure_timeout) && is_running(&stat())
    }
}

/// Whether the server was working, in each of the latest samples.
#[derive(Default)]
struct Samples(VecDeque<bool>);

impl Samples {
    /// Says whether the server holds up its clients. A series of slow commands does so as much as one long command, although
    /// the server answers its agent between them.
    fn add(&mut self, is_working: bool, silence: Duration) -> bool {
        self.0.push_front(is_working);
        self.0.truncate(BUSY_SAMPLES.1);
        (is_working && silence >= REPORTED_AFTER) || self.0.iter().filter(|was| **was).count() >= BUSY_SAMPLES.0
    }
}

/// Publishes whether the server leads and holds up its clients, for the Database's status.
pub(super) async fn watch(is_busy: watch::Sender<bool>) {
    let mut samples = Samples::default();
    loop {
        let leader = last().filter(|last| last.leads.is_some());
        update(&is_busy, leader.is_some_and(|last| samples.add(last.is_working(), last.at.elapsed())));
        sleep(SAMPLE_PERIOD).await;
    }
}

/// A server that answers its own agent has no excuse for not answering a replica.
fn is_excusable(silence: Duration, failure_timeout: Duration) -> bool {
    (failure_timeout / 4..failure_timeout * HANG_LIMIT).contains(&silence)
}

/// Whether the main thread is on a CPU or waiting for one. A stopped, deadlocked or disk-bound one is not.
fn is_running(stat: &str) -> bool {
    stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('R'))
}

/// Only this database's members can work it out, so no one else learns of its load.
fn token(term: Term) -> Result<String> {
    Ok(secrets::fingerprint(&format!("working {term} {}", secrets::read(keys::REPLICATION_PASSWORD)?)))
}

/// For the agent's port.
pub(crate) fn routes() -> Router {
    let answer = async |uri: Uri| {
        let is_meant =
            |last: &Answer| last.leads.is_some_and(|term| token(term).is_ok_and(|token| uri.query() == Some(&token)));
        if last().filter(is_meant).is_some_and(|last| last.is_working()) {
            StatusCode::OK
        } else {
            StatusCode::NOT_FOUND
        }
    };
    Router::new().route(PATH, get(answer))
}

/// Whether the agent at `address` says that its server leads `term` and is working.
pub(super) async fn is_vouched_for(address: IpAddr, term: Term) -> bool {
    let ask = async {
        let mut agent = TcpStream::connect((address, names::AGENT_PORT)).await?;
        agent.write_all(format!("GET {PATH}?{} HTTP/1.0\r\n\r\n", token(term)?).as_bytes()).await?;
        let mut status = [0; 12];
        agent.read_exact(&mut status).await?;
        anyhow::Ok(status.ends_with(b" 200"))
    };
    ask.await.unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_busy_while_slow_commands_take_most_of_its_time() {
        // Milliseconds: each command, the pause after it, and when the server first counts as busy.
        for (command, pause, wanted) in [
            (60_000, 0, Some(4750)),
            (4000, 250, Some(5500)),
            (2000, 250, Some(6250)),
            (4000, 10_000, None),
            (1000, 2000, None),
            (250, 0, None),
        ] {
            let mut samples = Samples::default();
            let first = (0..19_000).step_by(250).find(|now| {
                let silence = Some(now % (command + pause)).filter(|since| *since < command).unwrap_or_default();
                let silence = Duration::from_millis(silence);
                samples.add(is_excusable(silence, Duration::from_secs(2)), silence)
            });
            assert_eq!(first, wanted, "{command} ms, then {pause} ms");
        }
        let mut samples = Samples(VecDeque::from([true; BUSY_SAMPLES.1]));
        assert_eq!((1..).find(|_| !samples.add(false, Duration::ZERO)), Some(11), "it is free again within 3 s");
    }

    #[test]
    fn only_a_running_server_is_excused_and_only_for_a_while() {
        for (millis, wanted) in [(100, false), (600, true), (19_000, true), (20_000, false)] {
            assert_eq!(is_excusable(Duration::from_millis(millis), Duration::from_secs(2)), wanted, "{millis}");
        }
        for (stat, wanted) in
            [("7 (server) R 1", true), ("7 (a) R b) T 1", false), ("7 (server) D 1", false), ("", false)]
        {
            assert_eq!(is_running(stat), wanted, "{stat}");
        }
    }
}
