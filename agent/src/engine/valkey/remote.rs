//! What a member asks of its leader's server.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result, anyhow};
use redis::{InfoDict, aio::MultiplexedConnection};
use shoal_api::{CopyId, Term, Timing};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    busy, client,
    position::{Epoch, VOTER_USER},
};
use crate::{engine::Probe, protocol::Upstream};

const PROMOTION_POLL: Duration = Duration::from_millis(15);

/// What a leader says of its stream.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) epoch: Epoch,
    /// The offset at which it was promoted.
    pub(super) start: u64,
    pub(super) offset: u64,
    users: Vec<String>,
}

impl Source {
    /// The user as which a copy may connect directly. `None` if it has no vote.
    pub(super) fn user_for(&self, copy: &CopyId) -> Option<String> {
        // During a Rollout the leader's agent may be of an earlier release, which needs the offset of every replica.
        if !self.users.iter().any(|name| name.starts_with(VOTER_USER)) {
            return Some(self.epoch.user());
        }
        Some(self.epoch.voter_user(copy)).filter(|name| self.users.contains(name))
    }
}

/// A kept connection.
#[derive(Default)]
pub(super) struct Line(Option<(IpAddr, MultiplexedConnection)>);

impl Line {
    /// The stream that the server at the upstream's address leads in its term.
    pub(super) async fn source(&mut self, Upstream { term, address }: Upstream) -> Result<Source> {
        let mut server = match self.0.take() {
            Some((kept, server)) if kept == address => server,
            _ => client::remote(address).await?,
        };
        let mut both = redis::pipe();
        both.cmd("ACL").arg("USERS").cmd("INFO").arg("replication");
        let (users, info): (Vec<String>, InfoDict) = both.query_async(&mut server).await?;
        self.0 = Some((address, server));
        let epoch = users.iter().filter_map(|name| Epoch::of_user(name)).find(|epoch| epoch.term == term);
        Ok(Source {
            epoch: epoch.with_context(|| format!("the member at {address} does not lead term {term} yet"))?,
            // It is -1 where no replica can continue an earlier stream.
            start: info.get::<u64>("second_repl_offset").unwrap_or(0).saturating_sub(1),
            offset: info.get("master_repl_offset").context("INFO gives no offset")?,
            users,
        })
    }
}

/// Takes a leader for alive if its server answers, or if its agent says that the server is busy.
pub(super) struct LeaderProbe(pub(super) Line, pub(super) watch::Receiver<Timing>);

impl Probe for LeaderProbe {
    async fn ask(&mut self, address: IpAddr, term: Term) -> bool {
        let pause = self.1.borrow().failure_timeout.0 / 8;
        let vouched = async {
            sleep(pause).await;
            loop {
                sleep(pause).await;
                if busy::is_vouched_for(address, term).await {
                    break;
                }
            }
        };
        tokio::select! {
            // A server that is in a long script answers with an error.
            source = self.0.source(Upstream { term, address }) => source.is_ok() || busy::is_vouched_for(address, term).await,
            () = vouched => true,
        }
    }

    fn hang_up(&mut self) {
        self.0 = Line::default();
    }
}

/// Waits so long for the leader to have been promoted.
pub(super) async fn source_of(upstream: Upstream, patience: Duration) -> Result<Source> {
    let (mut line, mut last) = (Line::default(), anyhow!("the leader at {} does not answer", upstream.address));
    let ask = async {
        loop {
            match line.source(upstream).await {
                Ok(source) => return source,
                Err(error) => last = error,
            }
            sleep(PROMOTION_POLL).await;
        }
    };
    timeout(patience, ask).await.map_err(|_| last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_voter_connects_directly() {
        let (epoch, [voter, other]) =
            (Epoch { term: Term(3), run: 0 }, ["a-1", "a-2"].map(|name| CopyId::new(name, 1)));
        let source = |users| Source { epoch, start: 0, offset: 0, users };
        let present = source(vec![epoch.user(), epoch.voter_user(&voter)]);
        assert_eq!([&voter, &other].map(|copy| present.user_for(copy)), [Some(epoch.voter_user(&voter)), None]);
        assert_eq!(source(vec![epoch.user()]).user_for(&other), Some(epoch.user()));
    }
}
