//! A running server's part in replication. The steps and the beat take turns at it, so neither acts on a stale sample.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::aio::MultiplexedConnection;
use shoal_api::{CopyId, Position, Quorum, names::keys};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    PORT, accounts, client,
    lease::Lease,
    position::{self, Epoch},
    sample::Sample,
};
use crate::{
    api::update,
    protocol::{Leader, Mode, Replica, Upstream},
    secrets,
};

/// More replicas than there can be. A leader that needs so many takes no writes, and a `WAIT` for them asks them all.
pub(super) const TOO_MANY: u8 = 99;
/// Where a server that follows nobody is pointed. Nothing can listen there.
pub(super) const NOBODY: [&str; 2] = ["127.0.0.1", "0"];
/// How long a leader waits for enough replicas to hold its last write: in a handover, and before a stop.
pub(super) const CATCH_UP: Duration = Duration::from_secs(10);
const LAST_WORD: Duration = Duration::from_secs(2);
const CATCH_UP_POLL: Duration = Duration::from_millis(2);
const WAKE_AFTER: [u64; 5] = [2, 4, 8, 16, 32];

enum Part {
    Apart,
    Following {
        upstream: Upstream,
        epoch: Epoch,
        /// The server's name for its stream when it was told to follow.
        before: String,
    },
    Leading(Leader, Lease),
}

pub(super) struct Role {
    connection: Option<MultiplexedConnection>,
    failure_timeout: Duration,
    part: Part,
    /// The stream that its offset counts in. `None` while it holds only what it loaded.
    epoch: Option<Epoch>,
    loaded: Position,
    /// Whether its data is worth anything before a first synchronisation.
    is_whole: bool,
    /// As a replica.
    is_open: bool,
    /// How many replicas the server was last told that a write needs, if it is known to have heard.
    needs: Option<u8>,
    sample: Sample,
    mode: watch::Sender<Mode>,
}

impl Role {
    pub(super) fn new(is_whole: bool, failure_timeout: Duration, mode: watch::Sender<Mode>) -> Self {
        Self {
            connection: None,
            failure_timeout,
            part: Part::Apart,
            epoch: None,
            loaded: position::stored(),
            is_whole,
            is_open: false,
            needs: Some(TOO_MANY),
            sample: Sample::default(),
            mode,
        }
    }

    async fn server(&mut self) -> Result<MultiplexedConnection> {
        match &self.connection {
            Some(connection) => Ok(connection.clone()),
            None => Ok(self.connection.insert(client::local().await?).clone()),
        }
    }

    async fn run(&mut self, words: &[&str]) -> Result<()> {
        client::run(&mut self.server().await?, words).await
    }

    async fn set(&mut self, name: &str, value: &str) -> Result<()> {
        client::set(&mut self.server().await?, name, value).await
    }

    fn publish(&self) {
        let Sample { is_loaded, is_linked, offset, links, .. } = self.sample.clone();
        let replica = |upstream: Option<Upstream>| Replica {
            answering: is_loaded && (self.is_whole || self.epoch.is_some()),
            upstream,
            receiving: upstream.is_some() && is_linked,
            open: self.is_open,
        };
        let mode = match &self.part {
            Part::Apart => Mode::Replica(replica(None)),
            Part::Following { upstream, .. } => Mode::Replica(replica(Some(*upstream))),
            Part::Leading(leader, _) => Mode::Leader(Leader { offset, links, ..leader.clone() }),
        };
        update(&self.mode, mode);
    }

    pub(super) async fn look(&mut self) -> Result<()> {
        let taken = Sample::take(&mut self.server().await?, self.failure_timeout).await;
        if taken.as_ref().is_err_and(client::is_lost) {
            self.connection = None;
        }
        self.sample = taken?;
        // A link may come and go between two samples, and then only the stream's name shows it.
        if let Part::Following { epoch, before, .. } = &self.part
            && (self.sample.is_linked
                || self.sample.is_loaded && self.sample.stream != *before && self.sample.offset > 0)
        {
            self.epoch = Some(*epoch);
        }
        self.publish();
        Ok(())
    }

    /// As of the last look.
    pub(super) fn position(&self) -> Position {
        self.epoch.map_or(self.loaded, |epoch| epoch.at(self.sample.offset))
    }

    pub(super) fn is_settled(&self) -> bool {
        self.sample.is_settled
    }

    pub(super) fn is_linked(&self) -> bool {
        self.sample.is_linked
    }

    /// A number that differs after any write, while it leads.
    pub(super) fn changes_as_leader(&self) -> Option<u64> {
        matches!(self.part, Part::Leading(..)).then_some(self.sample.changes)
    }

    /// Whether it leads, and no other member has its data.
    pub(super) fn is_alone(&self) -> bool {
        matches!(&self.part, Part::Leading(leader, _) if leader.quorum.voters.len() == 1)
    }

    /// Whether the protocol is waiting to see a change.
    pub(super) fn is_on_its_way(&self) -> bool {
        match &self.part {
            Part::Apart => !self.sample.is_loaded,
            Part::Following { .. } => !self.sample.is_linked,
            Part::Leading(leader, _) => !leader.open,
        }
    }

    /// Takes a sample. A leader goes on to renew its lease, and to ask for the next word from its replicas.
    pub(super) async fn beat(&mut self, failure_timeout: Duration) -> Result<()> {
        self.failure_timeout = failure_timeout;
        self.look().await?;
        let Part::Leading(leader, lease) = &mut self.part else { return Ok(()) };
        let may_write = lease.renew(&self.sample, &leader.quorum, Instant::now(), failure_timeout) && leader.open;
        if leader.open && !may_write && self.needs != Some(TOO_MANY) {
            tracing::warn!("too few replicas confirm what it sends, so it takes no writes until they do");
        }
        self.allow_writes(may_write).await?;
        // A replica's answer stops short of the question itself, so it takes a second one to get past the mark.
        self.ask_replicas().await?;
        self.ask_replicas().await
    }

    /// An idle server notices that the wait is over only at its next tick, unless something wakes it.
    async fn ask_replicas(&mut self) -> Result<()> {
        let (mut server, all) = (self.server().await?, TOO_MANY.to_string());
        let wait = ["WAIT", &all, "1"];
        let wake = async {
            for pause in WAKE_AFTER.map(Duration::from_millis) {
                let _ = tokio::join!(sleep(pause), timeout(pause, client::run(&mut server, &["PING"])));
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            asked = self.run(&wait) => asked,
            never = wake => never,
        }
    }

    /// The server's own count of its replicas is coarse. It stands behind the lease, for when this agent stalls.
    async fn allow_writes(&mut self, allowed: bool) -> Result<()> {
        let needs = match &self.part {
            Part::Leading(leader, _) if allowed => leader.quorum.acks,
            _ => TOO_MANY,
        };
        if self.needs.take() != Some(needs) {
            self.set("min-replicas-max-lag", &(self.failure_timeout.as_secs() + 1).to_string()).await?;
            self.set("min-replicas-to-write", &needs.to_string()).await?;
        }
        self.needs = Some(needs);
        Ok(())
    }

    pub(super) async fn follow(&mut self, upstream: Upstream, epoch: Epoch, copy: &CopyId) -> Result<()> {
        self.look().await?;
        self.set("masteruser", &epoch.user()).await?;
        self.set("masterauth", &secrets::read(keys::REPLICATION_PASSWORD)?).await?;
        self.set("replica-announce-ip", copy.as_str()).await?;
        self.part = Part::Following { upstream, epoch, before: self.sample.stream.clone() };
        self.run(&["REPLICAOF", &upstream.address.to_string(), &PORT.to_string()]).await?;
        self.look().await
    }

    /// Whether it is to receive from any stream but this one.
    pub(super) fn follows_other_than(&self, stream: Epoch) -> bool {
        matches!(self.part, Part::Following { epoch, .. } if epoch != stream)
    }

    /// The server refuses this while it loads its leader's snapshot.
    pub(super) async fn detach(&mut self) -> Result<()> {
        self.look().await?;
        self.run(&["REPLICAOF", NOBODY[0], NOBODY[1]]).await?;
        self.look().await?;
        self.part = Part::Apart;
        self.publish();
        Ok(())
    }

    /// It takes no writes until it is opened. It counts as a leader from the first, in case this is cut short.
    pub(super) async fn promote(&mut self, epoch: Epoch, quorum: &Quorum) -> Result<()> {
        let leader = Leader { term: epoch.term, quorum: quorum.clone(), ..Leader::default() };
        self.part = Part::Leading(leader.clone(), Lease::default());
        self.publish();
        let mut server = self.server().await?;
        accounts::end_sessions(&mut server).await?;
        self.run(&["REPLICAOF", "NO", "ONE"]).await?;
        self.epoch = Some(epoch);
        accounts::admit_replicas(&mut server, epoch).await?;
        self.listen(true).await?;
        self.part = Part::Leading(Leader { answering: true, ..leader }, Lease::default());
        self.enforce(quorum).await
    }

    pub(super) async fn enforce(&mut self, quorum: &Quorum) -> Result<()> {
        self.look().await?;
        if let Part::Leading(leader, _) = &mut self.part {
            (leader.quorum, leader.barrier) = (quorum.clone(), Some(self.sample.offset));
        }
        self.publish();
        Ok(())
    }

    async fn listen(&mut self, is_wanted: bool) -> Result<()> {
        self.set("tls-port", &if is_wanted { PORT } else { 0 }.to_string()).await?;
        self.is_open = is_wanted;
        Ok(())
    }

    pub(super) async fn open(&mut self) -> Result<()> {
        self.listen(true).await?;
        if let Part::Leading(leader, lease) = &mut self.part {
            (leader.open, *lease) = (true, Lease::default());
            self.allow_writes(true).await?;
        }
        self.publish();
        Ok(())
    }

    /// Makes a leader a closed replica of nobody, once its replicas hold all that it has acknowledged.
    pub(super) async fn demote(&mut self, longest: Duration) -> Result<()> {
        let Part::Leading(leader, _) = &self.part else { return Ok(()) };
        let (quorum, epoch) = (leader.quorum.clone(), self.epoch.context("it was never promoted")?);
        // A paused server asks its replicas nothing, and they speak up only once a second. So writes end first.
        self.allow_writes(false).await?;
        self.look().await?;
        let (end, began) = (self.sample.offset, Instant::now());
        self.ask_replicas().await?;
        let pause = (CATCH_UP * 2).as_millis().to_string();
        self.run(&["CLIENT", "PAUSE", &pause, "WRITE"]).await?;
        loop {
            self.look().await?;
            let (holders, connected) = (self.sample.holders(&quorum, end), self.sample.holders(&quorum, 0));
            // With so many, every election hears of the last write.
            let is_safe = holders >= usize::from(quorum.acks).max(connected.min(1));
            let patience = if is_safe { self.failure_timeout / 4 } else { longest };
            if (is_safe && holders == connected) || began.elapsed() >= patience {
                break;
            }
            sleep(CATCH_UP_POLL).await;
        }
        let mut server = self.server().await?;
        self.listen(false).await?;
        accounts::end_sessions(&mut server).await?;
        self.run(&["REPLICAOF", NOBODY[0], NOBODY[1]]).await?;
        self.run(&["ACL", "DELUSER", &epoch.user()]).await?;
        self.run(&["CLIENT", "UNPAUSE"]).await?;
        self.part = Part::Apart;
        self.look().await
    }

    /// Has the server write all that it holds to the volume, and exit. Returns the position of that, and whether it is
    /// in a snapshot because the append-only file is behind or damaged.
    pub(super) async fn shut_down(&mut self, is_damaged: bool) -> Result<(Position, bool)> {
        self.listen(false).await?;
        match self.part {
            Part::Leading(..) => self.demote(LAST_WORD).await?,
            _ => self.detach().await?,
        }
        ensure!(self.sample.is_loaded, "it is still loading");
        let saves = is_damaged || !self.is_settled();
        let manner = if saves { "SAVE" } else { "NOSAVE" };
        // The only answer is the connection's end.
        let _ = timeout(Duration::from_secs(1), self.run(&["SHUTDOWN", manner, "NOW", "FORCE"])).await;
        Ok((self.position(), saves))
    }
}
