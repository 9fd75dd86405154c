//! Keeps PostgreSQL up and readable on a full volume. It turns read-only, and the owner can still drop and truncate.

mod limits;
mod orphans;

use std::{
    convert::Infallible,
    fs,
    net::IpAddr,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use shoal_api::{CopyId, Term};
use tokio::{task::JoinSet, time::sleep};

pub(super) use self::limits::Limits;
use super::{CHORE_PERIOD, Postgres, config::Role, remote::Remote, session::Session, timeline::SEGMENT};
use crate::{
    protocol::Disk,
    space::{self, Level},
    volume,
};

/// A replica whose volume is full keeps a session on the leader, with this and its copy as the `application_name`.
pub(super) const FULL_REPLICA: &str = "full ";
const WRITER_POLL: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A background task that runs for as long as its key stays the same.
struct TaskByKey<K>(Option<(K, JoinSet<()>)>);

impl<K> Default for TaskByKey<K> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K: Clone + PartialEq> TaskByKey<K> {
    fn keep<F: Future<Output = ()> + Send + 'static>(&mut self, key: Option<K>, task: impl FnOnce(K) -> F) {
        if self.0.as_ref().map(|(running, _)| running) != key.as_ref() {
            self.0 = key.map(|key| (key.clone(), JoinSet::from_iter([task(key)])));
        }
    }
}

#[derive(Default)]
pub(super) struct Guard {
    /// The leader's address and this member's copy, while another member leads.
    upstream: Option<(IpAddr, CopyId)>,
    announcing: TaskByKey<(IpAddr, CopyId)>,
    ending_writers: TaskByKey<Level>,
    sweeping: TaskByKey<Term>,
}

impl Guard {
    pub(super) fn heed(&mut self, disk: &Disk) {
        let register = disk.register.as_ref().filter(|register| register.leader.as_ref() != disk.whole());
        self.upstream = register.and_then(|register| register.address).zip(disk.whole().cloned());
    }
}

impl Postgres {
    /// Brings the configuration and the background tasks in line with the room on the volumes.
    pub(super) fn guard_space(&mut self) -> Result<()> {
        let sample = self.server.as_ref().and_then(|server| server.sample());
        let (term, are_replicas_full) = match (&self.config.role, &sample) {
            (Role::Leader { term, quorum }, Some(sample)) => {
                (Some(*term), limits::are_replicas_full(quorum, &sample.full_replicas))
            }
            _ => (None, false),
        };
        let wal =
            || fs::read_dir(self.installation.data.join("pg_wal")).map_or(0, |files| files.count() as u64 * SEGMENT);
        let wal_room = limits::wal_room(self.config.sizing.volume, volume::room()?, wal);
        let new = Limits { level: *space::level().borrow(), are_replicas_full, wal_room };

        let (guard, remote) = (&mut self.full, &self.remote);
        let upstream = guard.upstream.clone().filter(|_| new.level.is_full());
        guard.announcing.keep(upstream, |(address, copy)| announce(remote.clone(), address, copy));
        // No client of a replica can write to its volume, apart from temporary files.
        let level = if term.is_some() { new.level } else { new.level.min(Level::Full) };
        guard.ending_writers.keep((new.refuses_writes() && sample.is_some()).then_some(level), end_writers);
        guard.sweeping.keep(term.filter(|_| self.config.open), |_| async {
            // A failover has the CPUs to itself first.
            sleep(CHORE_PERIOD).await;
            orphans::sweep().await.unwrap_or_else(|error| tracing::warn!("cannot look for orphaned files: {error:#}"));
        });

        let old = std::mem::replace(&mut self.config.limits, new);
        if old != new && self.server.is_some() {
            self.reconfigure().inspect_err(|_| self.config.limits = old)?;
        }
        Ok(())
    }
}

/// Runs `work` again whenever it fails.
async fn persist<F: Future<Output = Result<Infallible>>>(work: impl Fn() -> F) {
    loop {
        let Err(error) = work().await;
        tracing::debug!("{error:#}");
        sleep(RETRY_PAUSE).await;
    }
}

/// Tells the leader that this replica's volume is full, for as long as the future lives.
async fn announce(remote: Remote, address: IpAddr, copy: CopyId) {
    let name = format!("{FULL_REPLICA}{copy}");
    persist(|| async {
        let session = remote.connect(address).await?;
        loop {
            session.execute("select set_config('application_name', $1, false)", &[&name]).await?;
            sleep(RETRY_PAUSE).await;
        }
    })
    .await
}

/// Ends the sessions that go on writing, and has a checkpoint recycle what WAL it can.
async fn end_writers(level: Level) {
    let (since, is_exhausted) = (SystemTime::now(), level == Level::Exhausted);
    // DELETE writes WAL, and VACUUM FULL a new file, before either frees anything.
    let freeing = if is_exhausted { "drop|truncate" } else { "drop|truncate|delete|vacuum" };
    let spared = format!(r"\m({freeing})\M|^\s*(commit|end|rollback)\M");
    let end_sessions = persist(|| async {
        let session = Session::local().await?;
        let statement = session.prepare(include_str!("writers.sql")).await?;
        loop {
            session.execute(&statement, &[&since, &spared, &is_exhausted]).await?;
            sleep(WRITER_POLL).await;
        }
    });
    let checkpoint = async {
        let done = async { Session::local().await?.run("checkpoint").await };
        done.await.unwrap_or_else(|error| tracing::warn!("cannot checkpoint on the full volume: {error:#}"));
    };
    tokio::join!(end_sessions, checkpoint);
}
