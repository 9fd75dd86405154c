//! How a replica is connected to its leader: directly if it has a vote, and otherwise through the [relay](super::relay).
//!
//! The leader decides which. It has an ACL user for each voter, and deleting that user ends the direct link.

use std::time::Duration;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use shoal_api::{CopyId, names::keys};
use tokio::time::Instant;

use super::{
    PORT, client,
    position::Epoch,
    relay::{self, Relay},
    remote::Source,
    sample::Sample,
};
use crate::{protocol::Upstream, secrets};

pub(super) struct LeaderLink {
    pub(super) upstream: Upstream,
    pub(super) epoch: Epoch,
    /// The offset at which the leader was promoted.
    start: u64,
    copy: CopyId,
    /// The server's name for its stream when it was told to follow.
    before: String,
    /// The user of a direct link, or `None` for a relayed one. It is unset until the server has been told.
    user: Option<Option<String>>,
    relay: Option<Relay>,
    /// An offset of the leader's that a relayed replica has yet to reach, and when the leader was there.
    mark: Option<(u64, Instant)>,
}

impl LeaderLink {
    pub(super) fn new(upstream: Upstream, source: &Source, copy: &CopyId, sample: &Sample) -> Self {
        let (epoch, start, copy, before) = (source.epoch, source.start, copy.clone(), sample.stream.clone());
        Self { upstream, epoch, start, copy, before, user: None, relay: None, mark: None }
    }

    /// Whether the server holds all that the leader had when it was promoted. Only then may its position bear the leader's
    /// term, which outranks every copy of an earlier one.
    pub(super) fn has_reached_epoch(&self, sample: &Sample) -> bool {
        // A link may come and go between two samples, and then only the stream's name shows it.
        let was_linked = sample.is_loaded && sample.stream != self.before && sample.offset > 0;
        (sample.is_linked || was_linked) && sample.offset >= self.start
    }

    /// Whether it works as a voter's does, so that there is nothing to ask the leader.
    pub(super) fn is_settled(&self, sample: &Sample) -> bool {
        sample.is_linked && matches!(self.user, Some(Some(_)))
    }

    /// Points the server at the leader or at the relay, unless it is already. It continues from its offset.
    pub(super) async fn route(&mut self, server: &mut MultiplexedConnection, source: &Source) -> Result<()> {
        let user = source.user_for(&self.copy);
        if self.user.as_ref() == Some(&user) {
            return Ok(());
        }
        (self.user, self.mark) = (None, None);
        let relay = if user.is_none() { Some(Relay::start(self.upstream.address).await?) } else { None };
        let (host, port, announced, tls) = match &relay {
            Some(relay) => ("127.0.0.1".to_owned(), relay.port, relay::ANNOUNCED_PORT, "no"),
            None => (self.upstream.address.to_string(), PORT, PORT, "yes"),
        };
        // In one command: the leader speaks only TLS, so the relay's user never reaches it directly.
        let settings = [
            ["masteruser", &user.clone().unwrap_or_else(|| self.epoch.user())],
            ["masterauth", &secrets::read(keys::REPLICATION_PASSWORD)?],
            ["tls-replication", tls],
            ["replica-announce-ip", self.copy.as_str()],
            ["replica-announce-port", &announced.to_string()],
        ];
        client::run(server, &[&["CONFIG", "SET"], settings.as_flattened()].concat()).await?;
        client::run(server, &["REPLICAOF", &host, &port.to_string()]).await?;
        (self.user, self.relay) = (Some(user), relay);
        Ok(())
    }

    /// The leader does not see a relayed replica's offset, so the replica compares it with the leader's.
    pub(super) fn check_lag(&mut self, sample: &Sample, source: &Source, limit: Duration) {
        let Some(relay) = &self.relay else { return };
        let waiting = self.mark.filter(|(offset, _)| sample.is_linked && sample.offset < *offset);
        let (_, since) = *self.mark.insert(waiting.unwrap_or((source.offset, Instant::now())));
        relay.is_behind.send_replace(since.elapsed() > limit / 2);
    }
}
