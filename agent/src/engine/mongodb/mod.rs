//! MongoDB 7.0 and 8.0, as a replica set that elects for itself. The register's term is the set's own, and each member
//! of the set bears the name of its copy as a tag.

mod accounts;
mod archive;
mod client;
mod damage;
mod id_index;
mod installation;
mod monitor;
mod oplog_size;
mod parameters;
mod read_concern;
mod roll;
mod server;
mod steps;
mod steward;
mod tend;
mod views;
mod wiredtiger;

use std::{collections::BTreeSet, net::IpAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use shoal_api::{Bytes, EngineReport, Quorum, Term, names::keys};
use tokio::{sync::watch, task::JoinHandle};

pub(crate) use self::archive::work;
use self::{
    monitor::{Primary, Pulse, Sample},
    roll::{Set, Wish},
    server::Server,
    tend::Tended,
};
use super::{Engine, Log, Probe, Steward};
use crate::{
    Settings,
    api::update,
    children::Children,
    protocol::{Disk, Leader, Manner, Mode, Outcome, Replica, Step, Upstream, View},
    setup::Arrangement,
    volume,
};

const PORT: u16 = 27017;
/// How many failure timeouts the server may leave its own agent unanswered. The set has long moved on by then.
const HANG_LIMIT: u32 = 4;
/// With less room, the volume counts as full.
const LEAST_ROOM: u64 = 32 << 20;

/// What the agent's loop and the tasks beside it tell each other.
#[derive(Clone)]
struct Shared {
    set: Set,
    pulse: watch::Sender<Pulse>,
    arrangement: watch::Sender<Arc<Arrangement>>,
    tended: watch::Sender<Option<Tended>>,
    /// Whether the running server has passed the check of its [`views`].
    opens_views: watch::Sender<bool>,
    /// While the register names this copy: its term and what it asks for. An older one may lack voters.
    wish: watch::Sender<Option<(Term, Wish)>>,
}

pub(crate) struct Mongo {
    children: Children,
    shared: Shared,
    /// What the pod was made with.
    memory: Bytes,
    disk: Disk,
    /// Every member that a register has retired. The register forgets one within seconds, perhaps while no leader can act.
    retired: BTreeSet<String>,
    failure_timeout: Duration,
    server: Option<Server>,
    /// Tells the last start from every other.
    run: String,
    /// The term in which it has made sure of the owner's login.
    opened: Option<Term>,
    /// Whether another member took over as this one stopped.
    has_successor: bool,
    pace: archive::Pace,
    /// The search for damage that followed the last crash.
    crash_check: Option<JoinHandle<()>>,
}

impl Mongo {
    pub(crate) fn new(settings: &Settings, children: Children) -> Self {
        Self {
            children,
            shared: Shared {
                set: Set { name: settings.database.clone(), namespace: settings.namespace.clone() },
                pulse: watch::Sender::default(),
                arrangement: watch::Sender::default(),
                tended: watch::Sender::default(),
                opens_views: watch::Sender::default(),
                wish: watch::Sender::default(),
            },
            memory: settings.memory,
            disk: Disk::default(),
            retired: BTreeSet::new(),
            failure_timeout: Duration::ZERO,
            server: None,
            run: String::new(),
            opened: None,
            has_successor: false,
            pace: archive::Pace::default(),
            crash_check: None,
        }
    }

    fn server(&self) -> Result<&Server> {
        self.server.as_ref().context("the server is not running")
    }

    fn sample(&self) -> Option<Arc<Sample>> {
        self.server.as_ref()?.sample()
    }

    fn memory_of(&self, arrangement: &Arrangement) -> Bytes {
        arrangement.size.map_or(self.memory, |(memory, _)| memory)
    }

    async fn start(&mut self) -> Result<()> {
        let memory = self.memory_of(&self.shared.arrangement.borrow());
        installation::set_committed(None)?;
        let child = self.children.spawn(&mut installation::member(&self.shared.set.name, memory)?)?;
        (self.run, self.has_successor) = (format!("{:016x}", rand::random::<u64>()), false);
        self.server = Some(Server::new(child, client::local().await?, &self.shared, self.failure_timeout));
        Ok(())
    }

    async fn stop(&mut self, manner: Manner) -> Result<()> {
        if let Some(successor) = self.best_successor().filter(|_| manner == Manner::Handover) {
            self.has_successor =
                self.hand_over(&successor).await.inspect_err(|error| tracing::warn!("{error:#}")).is_ok();
        }
        if manner != Manner::Abrupt
            && !self.has_successor
            && self.disk.register.as_ref().is_some_and(|register| self.disk.led == Some(register.term))
            && let Err(error) = self.close_log().await
        {
            tracing::warn!("{error:#}");
        }
        if let Some(server) = &mut self.server {
            server.stop(manner).await?;
        }
        (self.server, self.opened) = (None, None);
        self.shared.pulse.send_replace(Pulse::default());
        self.shared.tended.send_replace(None);
        self.shared.opens_views.send_replace(false);
        Ok(())
    }

    /// mongod aborts when it reads a bad block, and may do so again at every start.
    fn check_after_crash(&mut self) {
        if self.crash_check.as_ref().is_none_or(JoinHandle::is_finished) && !damage::is_known() {
            self.crash_check = Some(tokio::spawn(async {
                if let Err(error) = damage::check_after_crash().await {
                    tracing::warn!("cannot verify the data after the crash: {error:#}");
                }
            }));
        }
    }

    fn as_leader(&self, sample: &Sample, primary: &Primary) -> Leader {
        let asked = self.disk.register.as_ref().map(|register| register.enforced().clone()).unwrap_or_default();
        let wish = self.shared.wish.borrow().clone().filter(|(term, _)| *term == sample.term);
        let is_settled = (primary.config.as_ref().zip(wish))
            .is_some_and(|(config, (_, wish))| config.is_committed && config.roll.towards(&wish, &[]).is_none());
        let voters = primary.config.as_ref().map(|config| config.roll.voters()).unwrap_or_default();
        Leader {
            term: sample.term,
            answering: primary.config.is_some(),
            open: self.opened == Some(sample.term),
            quorum: if is_settled { asked } else { Quorum { voters, ..asked } },
            // A committed configuration proves that its voters hold every earlier commit.
            barrier: is_settled.then_some(0),
            offset: sample.end.offset,
            links: primary.links.clone(),
        }
    }

    fn as_replica(&self, sample: &Sample) -> Replica {
        let register = self.disk.register.as_ref().filter(|register| register.leader.as_ref() != self.disk.whole());
        let address = register.and_then(|register| register.leader.as_ref().and(register.address));
        Replica {
            answering: sample.is_secondary,
            upstream: address.filter(|_| sample.is_secondary).map(|address| Upstream { term: sample.term, address }),
            receiving: sample.is_secondary && sample.has_primary,
            open: sample.is_secondary && *self.shared.opens_views.borrow(),
        }
    }
}

impl Engine for Mongo {
    const ELECTS: bool = true;

    fn heed(&mut self, disk: &Disk) {
        self.disk.clone_from(disk);
        self.retired.extend(disk.register.iter().flat_map(|register| register.retired.iter().cloned()));
        let wish = disk.register.as_ref().and_then(|register| {
            let own = disk.whole().filter(|own| register.leader.as_ref() == Some(own))?.clone();
            let (voters, retired) = (register.enforced().voters.clone(), self.retired.clone());
            Some((register.term, Wish { own, voters, retired, election_timeout: register.timing.failure_timeout.0 }))
        });
        update(&self.shared.wish, wish);
    }

    fn owes_log(&self) -> bool {
        !self.has_successor
    }

    async fn observe(&mut self, failure_timeout: Duration) -> View {
        self.failure_timeout = failure_timeout;
        let mut tidied = Ok(());
        if self.server.as_ref().is_some_and(Server::has_exited) {
            tracing::warn!("the server has exited");
            if self.server.as_ref().is_some_and(Server::has_crashed) {
                self.check_after_crash();
            }
            tidied = self.stop(Manner::Abrupt).await;
        } else if self.sample().is_some() {
            tidied = installation::drop_seed();
        }
        if let Err(error) = tidied {
            tracing::warn!("{error:#}");
        }
        let sample = self.sample().unwrap_or_default();
        let mode = match &sample.primary {
            _ if self.server.is_none() => Mode::Stopped,
            _ if self.shared.pulse.borrow().unanswered >= HANG_LIMIT => Mode::Hung,
            Some(primary) => Mode::Leader(self.as_leader(&sample, primary)),
            None => Mode::Replica(self.as_replica(&sample)),
        };
        View { has_data: installation::has_data(), is_full: volume::room().is_ok_and(|room| room < LEAST_ROOM), mode }
    }

    async fn changed(&mut self) {
        match &mut self.server {
            Some(server) => server.changed().await,
            None => std::future::pending().await,
        }
    }

    async fn perform(&mut self, step: &Step) -> Result<Outcome> {
        match step {
            Step::Measure => return Ok(Outcome::Measured(self.sample().context("the server does not answer")?.end)),
            Step::Survey { upstream, copy } => return self.survey(*upstream, copy.as_ref()).await,
            Step::Promote { .. } => return self.stand_alone().await,
            Step::Initialise => steps::erase().await?,
            Step::Clone { upstream, copy } => self.enlist(*upstream, copy).await?,
            Step::StartReplica => self.start().await?,
            Step::HandOver(member) => self.hand_over(member).await?,
            Step::Outdate(term) => self.outdate(*term).await?,
            Step::Open => self.open().await?,
            Step::Stop(manner) => self.stop(*manner).await?,
            _ => bail!("{step} is not a step of an engine that elects for itself"),
        }
        Ok(Outcome::Done)
    }

    fn archive_within(&mut self, delay: Option<Duration>) -> Option<u64> {
        let is_leading =
            self.sample().is_some_and(|sample| sample.primary.is_some() && self.opened == Some(sample.term));
        self.pace.finished(delay, is_leading)
    }

    fn arrange(&mut self, arrangement: Arc<Arrangement>) -> Result<()> {
        self.shared.arrangement.send_replace(arrangement);
        Ok(())
    }

    fn run(&self) -> &str {
        &self.run
    }

    fn standing(&self) -> EngineReport {
        let tended = self.shared.tended.borrow().as_ref().map(|tended| tended.arrangement.clone());
        let arrangement = tended.unwrap_or_else(|| self.shared.arrangement.borrow().clone());
        let memory = Some(self.memory_of(&arrangement));
        let has_old_key =
            installation::key().ok().zip(installation::running_key().ok()).is_some_and(|(new, old)| new != old);
        EngineReport {
            run: self.run.clone(),
            revision: arrangement.setup.revision.clone(),
            sized_for: memory,
            pending: Vec::from_iter(has_old_key.then(|| keys::REPLICATION_PASSWORD.into())),
            memory,
            ..Default::default()
        }
    }

    fn steward(&self) -> impl Steward + use<> {
        steward::Steward(self.shared.clone())
    }

    fn log(&self) -> impl Log + use<> {
        archive::Oplog
    }

    fn probe(&self) -> impl Probe + use<> {
        Heartbeats(self.shared.pulse.subscribe())
    }
}

/// The server checks on its primary by itself, so the agent only passes its word on.
struct Heartbeats(watch::Receiver<Pulse>);

impl Probe for Heartbeats {
    async fn ask(&mut self, _: IpAddr, _: Term) -> bool {
        self.0.borrow().sample.as_ref().is_none_or(|sample| sample.has_primary || !sample.is_secondary)
    }

    fn hang_up(&mut self) {}
}
