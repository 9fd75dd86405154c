//! Joining the set, founding it, and changing its leader.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mongodb::{
    Client,
    bson::{Timestamp, doc},
};
use shoal_api::{CopyId, LeadershipSpec, Term};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};

use super::{
    Mongo,
    accounts::{Accounts, Login},
    archive,
    client::{self, Refusal},
    installation,
    monitor::{self, NOT_INITIALISED},
    read_concern,
    roll::{Config, Roll},
};
use crate::{
    protocol::{Outcome, Relation, Upstream},
    volume,
};

/// The longest that the agent's loop waits for the server to come round.
const GLANCE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Leaves a directory from which mongod starts empty.
pub(super) async fn erase() -> Result<()> {
    spawn_blocking(|| volume::remove(&installation::data()).and_then(|()| installation::seed())).await?
}

impl Mongo {
    async fn patiently<T>(&self, whom: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(self.failure_timeout * 3, work).await.ok().with_context(|| format!("{whom} does not answer"))?
    }

    /// The leader of this term, and its configuration.
    async fn leader(&self, upstream: Upstream) -> Result<(Client, Config)> {
        let name =
            self.disk.register.as_ref().and_then(LeadershipSpec::leading_member).context("there is no leader")?;
        let host = self.shared.set.host(name);
        let leader = client::member(&host)?;
        let sample = self.patiently(&format!("the leader, {host},"), monitor::sample(&leader)).await?;
        let config = sample.primary.and_then(|primary| primary.config).filter(|_| sample.term == upstream.term);
        Ok((leader, config.with_context(|| format!("{name} does not lead term {}", upstream.term))?))
    }

    /// The engine rolls a copy back by itself. Only one that the set has no place or no log for is replaced.
    pub(super) async fn survey(&self, upstream: Upstream, copy: Option<&CopyId>) -> Result<Outcome> {
        let has_come_round = async {
            match self.server.as_ref().filter(|_| copy.is_some()) {
                Some(server) => server.reaches(|sample| sample.is_secondary || sample.primary.is_some()).await,
                None => std::future::pending().await,
            }
        };
        let (_, config) = tokio::select! {
            leader = self.leader(upstream) => leader?,
            () = has_come_round => return Ok(Outcome::Interrupted),
        };
        let is_stale = self.sample().is_some_and(|sample| sample.is_stale);
        let has_place = config.roll.entries.iter().any(|entry| Some(&entry.copy) == copy);
        Ok(Outcome::Surveyed(if has_place && !is_stale { Relation::Follow } else { Relation::Clone }))
    }

    /// Gets an empty copy a place without a vote. The engine fills it once it starts.
    pub(super) async fn enlist(&self, upstream: Upstream, copy: &CopyId) -> Result<()> {
        let (leader, config) = self.leader(upstream).await?;
        let roll = config.roll.enlisting(copy);
        self.patiently("the leader", self.shared.set.change(&leader, &config, &roll)).await?;
        erase().await
    }

    /// Makes this copy the set's only voter, where it is not that already.
    pub(super) async fn stand_alone(&self) -> Result<Outcome> {
        let (server, own) = (self.server()?, self.disk.whole().context("the copy is not whole")?);
        if timeout(GLANCE, server.reaches(|_| true)).await.is_err() {
            return Ok(Outcome::Interrupted);
        }
        let (set, alone) = (&self.shared.set, Roll::alone(own, self.failure_timeout));
        let command = match self.patiently("the server", Config::read(&server.client, false)).await {
            Ok(config) if config.roll.voters() == alone.voters() => None,
            Ok(config) => Some(doc! {"replSetReconfig": set.document(&alone, Some(&config)), "force": true}),
            Err(error) if error.downcast_ref().is_some_and(|Refusal { code, .. }| *code == NOT_INITIALISED) => {
                // A server that has a configuration says the same until it has loaded that.
                let stored = doc! {"count": "system.replset", "readConcern": read_concern::local()};
                let stored = self.patiently("the server", client::run_in(&server.client, "local", stored)).await?;
                (stored.get_i32("n")? == 0).then(|| doc! {"replSetInitiate": set.document(&alone, None)})
            }
            Err(error) => return Err(error),
        };
        if let Some(command) = command {
            self.patiently("the server", client::run(&server.client, command)).await?;
        }
        let elected = timeout(GLANCE, server.reaches(|sample| sample.primary.is_some())).await;
        Ok(elected.map_or(Outcome::Interrupted, |()| Outcome::Done))
    }

    /// A server takes its term from a request for its vote, also from a rehearsal.
    pub(super) async fn outdate(&self, term: Term) -> Result<()> {
        let server = self.server()?;
        let outdate = async {
            let config = Config::read(&server.client, false).await?;
            let never = doc! {"ts": Timestamp { time: 0, increment: 0 }, "t": -1_i64};
            let request = doc! {
                "replSetRequestVotes": 1,
                "setName": self.shared.set.name.as_str(),
                "dryRun": true,
                "term": i64::from(term.0),
                "candidateIndex": 0_i64,
                "configVersion": config.version,
                "configTerm": config.term,
                "lastAppliedOpTime": never.clone(),
                "lastWrittenOpTime": never,
            };
            client::run(&server.client, request).await?;
            server.reaches(|sample| sample.term >= term).await;
            Ok(())
        };
        self.patiently("the server", outdate).await?;
        if self.disk.register.as_ref().is_some_and(|register| register.leader.is_none()) {
            // The others would wait for their timeout.
            let _ = timeout(GLANCE, client::run(&server.client, doc! {"replSetStepUp": 1})).await;
        }
        Ok(())
    }

    /// The server stops taking writes, and steps down once a majority has them all.
    pub(super) async fn hand_over(&self, member: &str) -> Result<()> {
        let (server, successor) = (self.server()?, client::member(&self.shared.set.host(member))?);
        let config = self.patiently("the server", Config::read(&server.client, false)).await?;
        ensure!(config.roll.voters().iter().any(|voter| voter.member() == member), "{member} has no vote yet");
        let reached = timeout(self.failure_timeout, monitor::sample(&successor)).await;
        ensure!(matches!(reached, Ok(Ok(sample)) if sample.is_secondary), "{member} is not ready to take over");

        let seconds = self.failure_timeout.as_secs().max(1) as i64;
        let step_down = doc! {"replSetStepDown": seconds + 1, "secondaryCatchUpPeriodSecs": seconds};
        self.patiently("the server", client::run(&server.client, step_down)).await.context("stepping down")?;
        // It is refused until it has the last of the log.
        let deadline = Instant::now() + self.failure_timeout;
        let elected = loop {
            match self.patiently(member, client::run(&successor, doc! {"replSetStepUp": 1})).await {
                Err(_) if Instant::now() < deadline => sleep(RETRY_PAUSE).await,
                other => break other,
            }
        };
        let _ = timeout(GLANCE, client::run(&server.client, doc! {"replSetFreeze": 0})).await;
        let _ = timeout(GLANCE, server.reaches(|sample| sample.primary.is_none())).await;
        elected.map(drop).with_context(|| format!("{member} was not elected"))
    }

    /// Ends the writes of a primary that has other voters, and notes how far a majority has them. The rest of its log
    /// may yet be rolled back, and so must stay out of the archive.
    pub(super) async fn close_log(&self) -> Result<()> {
        let server = self.server()?;
        let close = async {
            if Config::read(&server.client, false).await?.roll.voters().len() == 1 {
                return installation::set_committed(None);
            }
            let step_down = doc! {"replSetStepDown": 60, "secondaryCatchUpPeriodSecs": 1, "force": true};
            // One that is no primary refuses.
            let _ = client::run(&server.client, step_down).await;
            let status = client::run(&server.client, doc! {"replSetGetStatus": 1}).await?;
            let committed = status.get_document("optimes")?.get_document("lastCommittedOpTime")?.get_timestamp("ts")?;
            installation::set_committed(Some(archive::offset(committed)))
        };
        self.patiently("the server", close).await
    }

    /// The voter that has most of the log, if this server leads.
    pub(super) fn best_successor(&self) -> Option<String> {
        let sample = self.sample()?;
        let primary = sample.primary.as_ref()?;
        let voters = primary.config.as_ref()?.roll.voters();
        let best = primary.links.iter().filter(|link| voters.contains(&link.copy)).max_by_key(|link| link.applied);
        Some(best?.copy.member().to_owned())
    }

    /// Nothing else keeps clients out of a new database until it has the replicas that it needs.
    pub(super) async fn open(&mut self) -> Result<()> {
        let (server, arrangement) = (self.server()?, self.shared.arrangement.borrow().clone());
        let term = server.sample().context("the server does not answer")?.term;
        let admit = async {
            read_concern::default_to_majority(&server.client).await?;
            let owner = Login::of_owner(&arrangement.setup)?;
            Accounts::read(&server.client).await?.ensure(&owner, arrangement.setup.hosts.as_deref()).await
        };
        self.patiently("the server", admit).await?;
        self.opened = Some(term);
        Ok(())
    }
}
