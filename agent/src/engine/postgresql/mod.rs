//! PostgreSQL 16, 17 and 18. A term is a timeline, and a copy's name is its `application_name`.

mod accounts;
mod archive;
mod collation;
mod commit_guard;
mod config;
mod datadir;
mod extensions;
mod full;
mod import;
mod installation;
mod leader;
mod logins;
mod monitor;
mod pages;
pub(crate) mod pool;
mod remote;
mod replica;
mod search_paths;
mod server;
mod session;
mod starting;
mod statistics;
mod steward;
mod timeline;
mod tls;
mod unlogged;
mod unprivileged;
mod upgrade;
mod wal;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use shoal_api::{EngineReport, Obstacle, Position, names};
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{Instant, timeout},
};

pub use self::{archive::fetch, upgrade::lend};
pub(crate) use self::{
    archive::work,
    commit_guard::{FILE as COMMIT_GUARD_FILE, MODULE as COMMIT_GUARD},
};
use self::{
    config::{Config, Role},
    installation::Installation,
    remote::Remote,
    server::Server,
};
use super::{Engine, Log, Probe, Steward, Upgrade};
use crate::{
    Settings,
    children::Children,
    protocol::{Disk, Leader, Manner, Mode, Outcome, Replica, Step, View},
    setup::Arrangement,
    volume,
};

const PORT: u16 = 5432;
const SUPERUSER: &str = "postgres";
/// The role that members use with each other.
const REPLICATOR: &str = "shoal_replication";
/// How many failure timeouts the server may leave its own agent unanswered.
const HANG_LIMIT: u32 = 3;
const CHORE_PERIOD: Duration = Duration::from_secs(5);
const CHORE_PATIENCE: Duration = Duration::from_millis(200);
/// With less room, the volume counts as full.
const LEAST_ROOM: u64 = 2 * timeline::SEGMENT;

pub(crate) struct Postgres {
    children: Children,
    installation: Installation,
    remote: Remote,
    /// What the configuration files say.
    config: Config,
    server: Option<Server>,
    collation: collation::Guard,
    /// Tells the last start from every other.
    run: String,
    starts: starting::Record,
    leading: leader::Leading,
    pages: pages::Watch,
    full: full::Guard,
    is_archive_behind: bool,
    chores_due: Instant,
    /// Whether the server has been seen to load the commit guard.
    is_guard_loadable: bool,
    /// Whether another copy may lead once this one has stopped.
    may_be_succeeded: bool,
    terminating: watch::Receiver<bool>,
    /// When a leader whose pod is being deleted must stop.
    stop_by: Option<Instant>,
}

impl Postgres {
    pub(crate) fn new(settings: &Settings, children: Children) -> Result<Self> {
        let installation = Installation::of(settings)?;
        let host = names::service_host(&names::read_write_service(&settings.database), &settings.namespace);
        Ok(Self {
            children,
            remote: Remote { host },
            config: Config::new(installation.sizing),
            installation,
            server: None,
            collation: collation::Guard::default(),
            run: String::new(),
            starts: starting::Record::load(),
            leading: leader::Leading::default(),
            pages: pages::Watch::default(),
            full: full::Guard::default(),
            is_archive_behind: false,
            chores_due: Instant::now(),
            is_guard_loadable: false,
            may_be_succeeded: false,
            terminating: crate::run::termination()?,
            stop_by: None,
        })
    }

    fn server(&self) -> Result<&Server> {
        self.server.as_ref().context("the server is not running")
    }

    /// Runs blocking work on the data directory off the loop's thread.
    async fn on_disk<T: Send + 'static>(&self, work: impl FnOnce(&Path) -> Result<T> + Send + 'static) -> Result<T> {
        let data = self.installation.data.clone();
        spawn_blocking(move || work(&data)).await?
    }

    /// Has the server read its configuration again.
    fn reconfigure(&mut self) -> Result<()> {
        self.config.write()?;
        self.server()?.reload();
        Ok(())
    }

    /// The last valid record in `pg_wal`. The server's own positions fall short after a restart and while replay lags.
    async fn measure(&self) -> Result<Position> {
        let replayed = self
            .server
            .as_ref()
            .and_then(Server::sample)
            .filter(|sample| sample.in_recovery)
            .map(|sample| sample.offset);
        self.on_disk(move |data| wal::end(&data.join("pg_wal"), replayed)).await
    }

    async fn start(&mut self, role: Role) -> Result<()> {
        let (standby, major) = (matches!(role, Role::Replica { .. }), self.installation.major);
        self.on_disk(move |data| datadir::prepare(data, major, standby)).await?;
        import::withhold_password();
        self.config.reset(role, volume::size()?);
        self.choose_settings(standby).await?;
        self.run = format!("{:016x}", rand::random::<u64>());
        self.leading = leader::Leading::default();
        let installation = self.guarded_installation().await;
        let child = self.children.spawn(&mut installation.server())?;
        let server = self.server.insert(Server::new(child, &self.installation.data, self.config.failure_timeout));
        let Err(error) = server.started().await else { return Ok(()) };
        let has_exited = server.has_exited();
        self.is_guard_loadable = false;
        match self.rehearse(&installation).await {
            Err(why) if has_exited => bail!("PostgreSQL does not start: {}", starting::own_words(why)),
            _ => Err(error),
        }
    }

    async fn stop(&mut self, manner: Manner) -> Result<()> {
        if let Some(server) = &mut self.server {
            server.stop(manner, self.config.failure_timeout).await?;
        }
        self.forget_server();
        Ok(())
    }

    fn forget_server(&mut self) {
        self.server = None;
        self.collation.forget_run();
        self.leading = leader::Leading::default();
    }

    async fn chores(&mut self, failure_timeout: Duration) -> Result<()> {
        let volume = volume::size()?;
        if (failure_timeout, volume) != (self.config.failure_timeout, self.config.sizing.volume) {
            (self.config.failure_timeout, self.config.sizing.volume) = (failure_timeout, volume);
            self.reconfigure()?;
        }
        if self.is_outgrown().await? {
            tracing::info!("starting again, with as much as the leader has");
            return self.stop(Manner::Clean).await;
        }
        if let Ok(session) = self.server()?.session() {
            let checks = async {
                self.pages.check(&session, &self.installation).await?;
                self.follow_prepared(&session).await
            };
            // A server that is too busy for these now is asked again later.
            timeout(CHORE_PATIENCE, checks).await.unwrap_or(Ok(()))?;
        }
        self.leave_crowded_segment().await?;
        self.leading.check_assumed_accounts();
        self.drop_unused_slots().await
    }
}

impl Engine for Postgres {
    fn heed(&mut self, disk: &Disk) {
        self.full.heed(disk);
        self.may_be_succeeded = disk
            .register
            .as_ref()
            .is_some_and(|register| register.quorum.voters.len() > 1 || register.hand_over_to.is_some());
    }

    async fn observe(&mut self, failure_timeout: Duration) -> View {
        if self.server.as_ref().is_some_and(Server::has_exited) {
            tracing::warn!("the server has exited");
            if let Err(error) = self.stop(Manner::Abrupt).await {
                tracing::warn!("{error:#}");
            }
        }
        if self.server.is_none() {
            self.config.failure_timeout = failure_timeout;
        } else if Instant::now() >= self.chores_due {
            self.chores_due = Instant::now() + CHORE_PERIOD;
            if let Err(error) = self.chores(failure_timeout).await {
                tracing::warn!("{error:#}");
            }
        }
        if self.server.as_ref().is_some_and(|server| server.sample().is_some()) {
            self.prove_settings();
        }
        if let Err(error) = self.guard_space() {
            tracing::warn!("{error:#}");
        }
        self.keep_barrier().await;
        self.watch_logins();
        self.restore_unlogged();
        self.guard_collations().await;

        let has_data = datadir::exists(&self.installation.data);
        let is_full = volume::room().is_ok_and(|room| room < LEAST_ROOM);
        let Some(server) = &self.server else { return View { has_data, is_full, mode: Mode::Stopped } };
        let (sample, open) = (server.sample(), self.config.open);
        let mode = match &self.config.role {
            _ if server.has_exited() || server.silence() >= failure_timeout * HANG_LIMIT => Mode::Hung,
            Role::Replica { source } => Mode::Replica(Replica {
                answering: sample.is_some(),
                upstream: source.as_ref().map(|source| source.upstream),
                receiving: source.is_some() && sample.is_some_and(|sample| sample.receiving),
                open,
            }),
            Role::Leader { term, quorum } => {
                let sample = sample.filter(|sample| sample.timeline == Some(*term));
                Mode::Leader(Leader {
                    term: *term,
                    answering: sample.is_some(),
                    open,
                    quorum: quorum.clone(),
                    barrier: self.leading.barrier(),
                    offset: sample.as_ref().map_or(0, |sample| sample.offset),
                    links: sample.map(|sample| sample.links.clone()).unwrap_or_default(),
                })
            }
        };
        View { has_data, is_full, mode }
    }

    fn obstacle(&self) -> Option<Obstacle> {
        let sample = self.server.as_ref().and_then(Server::sample).filter(|sample| !sample.in_recovery);
        let of_server = sample.and_then(|sample| {
            let wraparound = sample.nears_wraparound.then_some(Obstacle::Wraparound);
            wraparound.or(sample.refuses_clients.then_some(Obstacle::ConnectionsFull))
        });
        self.config.limits.are_replicas_full.then_some(Obstacle::ReplicasFull).or(of_server)
    }

    async fn changed(&mut self) {
        match &mut self.server {
            Some(server) => server.changed().await,
            None => std::future::pending().await,
        }
    }

    async fn perform(&mut self, step: &Step) -> Result<Outcome> {
        match step {
            Step::Measure => return self.measure().await.map(Outcome::Measured),
            Step::Survey { upstream, copy } => {
                return self.survey(*upstream, copy.as_ref()).await.map(Outcome::Surveyed);
            }
            Step::Initialise => self.initialise().await?,
            Step::Clone { upstream, copy } => self.clone_from(*upstream, copy).await?,
            Step::Rewind { upstream, copy } => return self.rewind(*upstream, copy).await,
            Step::StartReplica => self.start(Role::Replica { source: None }).await?,
            Step::StartLeader { term, quorum } => {
                self.start(Role::Leader { term: *term, quorum: quorum.clone() }).await?
            }
            Step::Follow { upstream, copy } => self.follow(*upstream, copy).await?,
            Step::Detach => self.detach().await?,
            Step::Drain => self.drain().await?,
            Step::Promote { term, quorum } => self.promote(*term, quorum).await?,
            Step::Enforce(quorum) => self.enforce(quorum)?,
            Step::Open => {
                self.check_collations().await?;
                self.config.open = true;
                self.reconfigure().inspect_err(|_| self.config.open = false)?;
            }
            Step::Stop(manner) => self.stop_when_safe(*manner).await?,
            Step::Wait | Step::Exit | Step::Save(_) | Step::HandOver(_) | Step::Outdate(_) => {
                bail!("{step} is not a step of the engine's")
            }
        }
        Ok(Outcome::Done)
    }

    async fn upgrade(&mut self, job: Upgrade<'_>) -> Result<Position> {
        let upgraded = self.upgrade_copy(job).await;
        self.stop(Manner::Abrupt).await.and(upgraded)
    }

    fn archive_within(&mut self, delay: Option<Duration>) -> Option<u64> {
        // A segment that is finished early takes as much room as a full one, and would only wait for the store.
        let delay = delay.filter(|_| !self.is_archive_behind);
        if std::mem::replace(&mut self.config.archive_delay, delay) != delay
            && self.server.is_some()
            && let Err(error) = self.reconfigure()
        {
            tracing::warn!("{error:#}");
        }
        Some(self.server.as_ref()?.sample()?.durable / timeline::SEGMENT * timeline::SEGMENT)
    }

    fn archive_is_behind(&mut self, is_behind: bool) {
        self.is_archive_behind = is_behind;
    }

    fn arrange(&mut self, new: Arc<Arrangement>) -> Result<()> {
        let old = std::mem::replace(&mut self.config.arrangement, new.clone());
        if let Some((memory, cpu)) = new.size {
            (self.config.sizing.memory, self.config.sizing.millicores) = (memory.0, cpu.0);
        }
        if self.server.is_some() && config::depends_on(&old) != config::depends_on(&new) {
            self.reconfigure().inspect_err(|_| self.config.arrangement = old.clone())?;
        }
        if old.prints.credentials != new.prints.credentials {
            self.leading.accounts_changed();
        }
        Ok(())
    }

    fn run(&self) -> &str {
        &self.run
    }

    fn standing(&self) -> EngineReport {
        self.settings_report()
    }

    fn steward(&self) -> impl Steward + use<> {
        steward::Steward::new(self.children.clone(), self.installation.clone())
    }

    fn log(&self) -> impl Log + use<> {
        archive::Slot
    }

    fn probe(&self) -> impl Probe + use<> {
        remote::LeaderProbe::new(self.remote.clone())
    }
}
