//! Valkey 9 and Redis 8, under Shoal's own election. A server always starts as a closed replica of nobody, and changes
//! its part while it runs. Replication is asynchronous, so a crash can lose what had not reached a replica.

mod accounts;
mod aof;
mod archive;
mod background;
pub(crate) mod busy;
mod client;
mod connections;
mod import;
mod installation;
mod inventory;
mod lease;
mod link;
mod memory;
mod parameters;
mod position;
mod relay;
mod remote;
mod role;
mod sample;
mod server;
mod steps;
mod steward;
mod tend;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use shoal_api::{Bytes, EngineReport, Obstacle, Time, Timing, names};
use tokio::sync::watch;

pub(crate) use self::archive::work;
use self::{aof::repair::Editor, memory::Memory, remote::Source, server::Server, steps::Files, tend::Tended};
use super::{Engine, Log, Probe, Steward};
use crate::{
    Settings,
    api::update,
    children::Children,
    protocol::{Disk, Manner, Mode, Outcome, Step, Upstream, View},
    setup::Arrangement,
    volume,
};

const PORT: u16 = 6379;
/// With less room, the volume counts as full.
const LEAST_ROOM: u64 = 8 << 20;
/// A larger append-only file cannot be loaded and uploaded within a pod's grace period, so trying would only delay a restart.
const LARGEST_LAST_SNAPSHOT: u64 = 2 << 30;

/// What the agent's loop and the tasks beside it tell each other.
#[derive(Clone)]
struct Shared {
    /// What the pod was made with.
    memory: Bytes,
    timing: watch::Sender<Timing>,
    /// Whether the quorum needs no replica, so that a write may be on this member alone.
    is_sole_copy: watch::Sender<bool>,
    usage: watch::Sender<Memory>,
    is_busy: watch::Sender<bool>,
    /// Whether the server has reached `maxclients`.
    refuses_clients: watch::Sender<bool>,
    arrangement: watch::Sender<Arc<Arrangement>>,
    tended: watch::Sender<Option<Tended>>,
    /// See [`EngineReport::changes_until`].
    changes_until: watch::Sender<Option<Time>>,
    editor: Editor,
}

impl Shared {
    fn failure_timeout(&self) -> Duration {
        self.timing.borrow().failure_timeout.0
    }

    fn memory_of(&self, arrangement: &Arrangement) -> Bytes {
        arrangement.size.map_or(self.memory, |(memory, _)| memory)
    }
}

pub(crate) struct Valkey {
    engine: shoal_api::Engine,
    children: Children,
    shared: Shared,
    disk: Disk,
    server: Option<Server>,
    files: Files,
    /// Tells the last start from every other.
    run: String,
    /// The stream that the last survey found.
    surveyed: Option<(Upstream, Source)>,
    /// Whether it is known to hold all that it has written or confirmed. So does a server that has taken a leader's data.
    is_intact: bool,
}

impl Valkey {
    pub(crate) fn new(settings: &Settings, children: Children) -> Result<Self> {
        client::prepare(&names::service_host(&names::read_write_service(&settings.database), &settings.namespace))?;
        Ok(Self {
            engine: settings.engine,
            children,
            shared: Shared {
                memory: settings.memory,
                timing: watch::Sender::default(),
                is_sole_copy: watch::Sender::default(),
                usage: watch::Sender::default(),
                is_busy: watch::Sender::default(),
                refuses_clients: watch::Sender::default(),
                arrangement: watch::Sender::default(),
                tended: watch::Sender::default(),
                changes_until: watch::Sender::default(),
                editor: Editor::default(),
            },
            disk: Disk::default(),
            server: None,
            files: Files::Unchecked,
            run: String::new(),
            surveyed: None,
            is_intact: position::is_intact(),
        })
    }
}

impl Engine for Valkey {
    const IS_ASYNCHRONOUS: bool = true;
    const ARCHIVES_SNAPSHOTS: bool = true;

    fn heed(&mut self, disk: &Disk) {
        self.disk.clone_from(disk);
        let register = disk.register.as_ref();
        update(&self.shared.timing, register.map(|register| register.timing).unwrap_or_default());
        update(&self.shared.is_sole_copy, register.is_some_and(|register| register.quorum.acks == 0));
    }

    fn owes_log(&self) -> bool {
        installation::aof_size() <= LARGEST_LAST_SNAPSHOT
    }

    async fn observe(&mut self, _: Duration) -> View {
        if self.server.as_ref().is_some_and(Server::has_exited) {
            tracing::warn!("the server has exited");
            if let Err(error) = self.stop(Manner::Abrupt).await {
                tracing::warn!("{error:#}");
            }
        }
        View {
            has_data: installation::has_data(),
            is_full: volume::room().is_ok_and(|room| room < LEAST_ROOM),
            mode: self.server.as_ref().map_or(Mode::Stopped, Server::mode),
        }
    }

    fn needs_room(&self) -> bool {
        !parameters::is_cache(&self.shared.arrangement.borrow().settings)
    }

    fn obstacle(&self) -> Option<Obstacle> {
        busy::last()?.leads?;
        let found = [
            (*self.shared.is_busy.borrow(), Obstacle::Busy),
            (self.shared.usage.borrow().is_full, Obstacle::MemoryFull),
            (*self.shared.refuses_clients.borrow(), Obstacle::ConnectionsFull),
        ];
        found.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }

    async fn changed(&mut self) {
        match &mut self.server {
            Some(server) => server.changed().await,
            None => std::future::pending().await,
        }
    }

    async fn perform(&mut self, step: &Step) -> Result<Outcome> {
        match step {
            Step::Measure => return self.measure().await,
            Step::Survey { upstream, copy } => return self.survey(*upstream, copy.is_some()).await,
            // A replica fills itself as it begins to follow.
            Step::Initialise | Step::Clone { .. } => {
                // A new copy has confirmed nothing, so it has lost nothing.
                (self.files, self.is_intact) = (Files::Unchecked, true);
                self.shared.editor.run(installation::erase).await?;
            }
            Step::StartReplica => self.start().await?,
            Step::StartLeader { term, quorum } => self.start_leader(*term, quorum).await?,
            Step::Follow { upstream, copy } => self.follow(*upstream, copy).await?,
            Step::Detach => self.detach().await?,
            Step::Promote { term, quorum } => self.take_over(*term, quorum).await?,
            Step::Enforce(quorum) => self.act(async |role| role.enforce(quorum).await).await?,
            Step::Open => self.open().await?,
            Step::Stop(manner) => self.stop(*manner).await?,
            _ => bail!("{step} is not a step of this engine"),
        }
        Ok(Outcome::Done)
    }

    fn archive_within(&mut self, _: Option<Duration>) -> Option<u64> {
        None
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
        let memory = Some(self.shared.memory_of(&arrangement));
        EngineReport {
            run: self.run.clone(),
            revision: arrangement.setup.revision.clone(),
            sized_for: memory,
            memory,
            data_in_memory: self.shared.usage.borrow().data.map(Bytes),
            changes_until: self.shared.changes_until.borrow().filter(|_| !parameters::is_cache(&arrangement.settings)),
            hides_non_voters: true,
            ..Default::default()
        }
    }

    fn steward(&self) -> impl Steward + use<> {
        steward::Steward(self.engine, self.shared.clone())
    }

    fn log(&self) -> impl Log + use<> {
        archive::NoLog
    }

    fn probe(&self) -> impl Probe + use<> {
        remote::LeaderProbe(remote::Line::default(), self.shared.timing.subscribe())
    }
}
