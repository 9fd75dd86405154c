//! A running server's part in replication. The steps and the beat take turns at it, so neither acts on a stale sample.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use nix::unistd::Pid;
use redis::aio::MultiplexedConnection;
use shoal_api::{CopyId, Position, Quorum};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    PORT, accounts, busy, client,
    lease::Lease,
    link::LeaderLink,
    position::{self, Epoch},
    remote::Source,
    sample::Sample,
};
use crate::{
    api::update,
    protocol::{Leader, Link, Mode, Replica, Upstream},
};

/// More replicas than there can be. A leader that needs so many takes no writes, and a `WAIT` for them asks them all.
pub(super) const TOO_MANY: u8 = 99;
/// Where a server that follows nobody is pointed. Nothing can listen there.
pub(super) const NOBODY: [&str; 2] = ["127.0.0.1", "0"];
/// How long a leader waits for enough replicas to hold its last write: in a handover, and before a stop.
pub(super) const CATCH_UP: Duration = Duration::from_secs(10);
const MAX_LAG: &str = "min-replicas-max-lag";
const LAST_WORD: Duration = Duration::from_secs(2);
const CATCH_UP_POLL: Duration = Duration::from_millis(2);
const WAKE_AFTER: [u64; 5] = [2, 4, 8, 16, 32];

enum Part {
    Apart,
    Following(LeaderLink),
    Leading(Leader, Lease),
}

pub(super) struct Role {
    pid: Pid,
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
    /// When it last finished a beat as leader.
    last_beat: Instant,
    /// When each replica was last seen connected through a relay.
    relayed: BTreeMap<CopyId, Instant>,
    mode: watch::Sender<Mode>,
}

impl Role {
    pub(super) fn new(pid: Pid, is_whole: bool, failure_timeout: Duration, mode: watch::Sender<Mode>) -> Self {
        Self {
            pid,
            connection: None,
            failure_timeout,
            part: Part::Apart,
            epoch: None,
            loaded: position::stored(),
            is_whole,
            is_open: false,
            needs: Some(TOO_MANY),
            sample: Sample::default(),
            last_beat: Instant::now(),
            relayed: BTreeMap::new(),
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
        let Sample { is_loaded, is_linked, offset, mut links, .. } = self.sample.clone();
        for copy in self.relayed.keys() {
            if !links.iter().any(|link| link.copy == *copy && link.flushed > 0) {
                links.retain(|link| link.copy != *copy);
                links.push(Link { copy: copy.clone(), flushed: 0, applied: offset });
            }
        }
        let replica = |upstream: Option<Upstream>| Replica {
            answering: is_loaded && (self.is_whole || self.epoch.is_some()),
            upstream,
            receiving: upstream.is_some() && is_linked,
            open: self.is_open,
        };
        let mode = match &self.part {
            Part::Apart => Mode::Replica(replica(None)),
            Part::Following(link) => Mode::Replica(replica(Some(link.upstream))),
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
        let (now, failure_timeout) = (Instant::now(), self.failure_timeout);
        let leads = if let Part::Leading(leader, _) = &self.part { Some(leader.term) } else { None };
        busy::record(Some(busy::Answer { pid: self.pid, leads, at: now, failure_timeout }));
        // A new voter stays listed while it moves from the relay to a direct link.
        self.relayed.extend(self.sample.relayed.iter().map(|copy| (copy.clone(), now)));
        self.relayed.retain(|_, seen_at| now < *seen_at + failure_timeout / 2);
        if let Part::Following(link) = &self.part
            && link.has_reached_epoch(&self.sample)
        {
            self.epoch = Some(link.epoch);
        }
        self.publish();
        Ok(())
    }

    /// As of the last look.
    pub(super) fn position(&self) -> Position {
        self.epoch.map_or(self.loaded, |epoch| epoch.at(self.sample.offset))
    }

    /// Whether it has led, or taken all of a leader's data, since it started.
    pub(super) fn has_stream(&self) -> bool {
        self.epoch.is_some()
    }

    pub(super) fn is_loading(&self) -> bool {
        !self.sample.is_loaded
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
            Part::Following(_) => !self.sample.is_linked,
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
        self.ask_replicas().await?;
        if std::mem::replace(&mut self.last_beat, Instant::now()).elapsed() > failure_timeout {
            // After a long command, the server may have counted its replicas before it read their answers. It counts
            // again only a second later, or when this setting changes.
            self.needs = None;
            self.set(MAX_LAG, &(failure_timeout.as_secs() + 2).to_string()).await?;
            self.allow_writes(may_write).await?;
        }
        Ok(())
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
            self.set(MAX_LAG, &(self.failure_timeout.as_secs() + 1).to_string()).await?;
            self.set("min-replicas-to-write", &needs.to_string()).await?;
        }
        self.needs = Some(needs);
        Ok(())
    }

    pub(super) async fn follow(&mut self, upstream: Upstream, source: &Source, copy: &CopyId) -> Result<()> {
        self.look().await?;
        self.part = Part::Following(LeaderLink::new(upstream, source, copy, &self.sample));
        self.reroute(source, Duration::MAX).await?;
        self.look().await
    }

    /// Its leader, if that may have given it a vote or taken one away.
    pub(super) fn leader_to_ask(&self) -> Option<Upstream> {
        let Part::Following(link) = &self.part else { return None };
        (self.sample.is_loaded && !link.is_settled(&self.sample)).then_some(link.upstream)
    }

    pub(super) async fn reroute(&mut self, source: &Source, max_lag: Duration) -> Result<()> {
        let mut server = self.server().await?;
        match &mut self.part {
            Part::Following(link) if link.epoch == source.epoch => {
                link.check_lag(&self.sample, source, max_lag);
                link.route(&mut server, source).await
            }
            _ => Ok(()),
        }
    }

    /// Whether it is to receive from any stream but this one.
    pub(super) fn follows_other_than(&self, stream: Epoch) -> bool {
        matches!(&self.part, Part::Following(link) if link.epoch != stream)
    }

    /// Makes it a replica of nobody, and closes a leader. The server refuses this while it loads its leader's snapshot.
    pub(super) async fn detach(&mut self) -> Result<()> {
        let (was_leading, mut server) = (matches!(self.part, Part::Leading(..)), self.server().await?);
        if was_leading {
            self.allow_writes(false).await?;
            self.listen(false).await?;
            accounts::end_sessions(&mut server).await?;
        }
        self.look().await?;
        self.run(&["REPLICAOF", NOBODY[0], NOBODY[1]]).await?;
        if was_leading {
            accounts::admit_replicas(&mut server, None).await?;
            self.run(&["CLIENT", "UNPAUSE"]).await?;
        }
        self.look().await?;
        self.part = Part::Apart;
        self.publish();
        Ok(())
    }

    /// Ends a script that has not written. One that has cannot be ended without the server.
    pub(super) async fn end_script(&mut self) {
        for kind in ["SCRIPT", "FUNCTION"] {
            if self.run(&[kind, "KILL"]).await.is_ok() {
                tracing::warn!("a script has held the server for too long, and was ended");
            }
        }
    }

    /// It takes no writes until it is opened. It counts as a leader from the first, in case this is cut short.
    pub(super) async fn promote(&mut self, epoch: Epoch, quorum: &Quorum) -> Result<()> {
        let leader = Leader { term: epoch.term, quorum: quorum.clone(), ..Leader::default() };
        self.part = Part::Leading(leader, Lease::default());
        self.publish();
        let mut server = self.server().await?;
        accounts::end_sessions(&mut server).await?;
        self.run(&["REPLICAOF", "NO", "ONE"]).await?;
        self.epoch = Some(epoch);
        self.enforce(quorum).await?;
        if let Part::Leading(leader, _) = &mut self.part {
            leader.answering = true;
        }
        self.publish();
        Ok(())
    }

    /// The barrier is taken once no other replica can confirm a write.
    pub(super) async fn enforce(&mut self, quorum: &Quorum) -> Result<()> {
        let Part::Leading(leader, _) = &mut self.part else { return Ok(()) };
        // If this fails half-way, the leader shows no quorum and is told again.
        (leader.quorum.voters, leader.barrier) = (Vec::new(), None);
        self.publish();
        self.admit(&quorum.voters).await?;
        // A leader that waits for no replica listens only once it takes writes, so that no client is refused one.
        if quorum.acks > 0 && !self.is_open {
            self.listen(true).await?;
        }
        self.look().await?;
        if let Part::Leading(leader, _) = &mut self.part {
            (leader.quorum, leader.barrier) = (quorum.clone(), Some(self.sample.offset));
        }
        self.publish();
        Ok(())
    }

    async fn admit(&mut self, voters: &[CopyId]) -> Result<()> {
        accounts::admit_replicas(&mut self.server().await?, self.epoch.map(|epoch| (epoch, voters))).await
    }

    /// Gives a leader's replication users the present password.
    pub(super) async fn renew_users(&mut self) -> Result<()> {
        match &self.part {
            Part::Leading(leader, _) if leader.barrier.is_some() => self.admit(&leader.quorum.voters.clone()).await,
            _ => Ok(()),
        }
    }

    async fn listen(&mut self, is_wanted: bool) -> Result<()> {
        self.set("tls-port", &if is_wanted { PORT } else { 0 }.to_string()).await?;
        self.is_open = is_wanted;
        Ok(())
    }

    pub(super) async fn open(&mut self) -> Result<()> {
        self.allow_writes(true).await?;
        self.listen(true).await?;
        if let Part::Leading(leader, lease) = &mut self.part {
            (leader.open, *lease) = (true, Lease::default());
        }
        self.publish();
        Ok(())
    }

    /// Makes a leader a closed replica of nobody, once its replicas hold all that it has acknowledged.
    pub(super) async fn demote(&mut self, longest: Duration) -> Result<()> {
        let Part::Leading(leader, _) = &self.part else { return Ok(()) };
        let quorum = leader.quorum.clone();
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
        self.detach().await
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
