//! What the agent needs of an engine. Each engine is one folder here.

mod external;
pub(crate) mod mongodb;
pub(crate) mod postgresql;
pub(crate) mod tls;
pub(crate) mod valkey;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use shoal_api::{
    Account, Applied, Build, Bytes, CopyId, EngineReport, ImportOrder, ImportReport, ImportStage, JobReport,
    LogicalDatabase, Obstacle, Parameters, Position, Term,
};
use tokio::sync::watch;

use crate::{
    protocol::{Disk, Outcome, Step, Upstream, View},
    secrets::Texts,
    setup::Arrangement,
};

/// One database server, on this pod's volume.
pub(crate) trait Engine {
    /// Whether its members choose their leader among themselves, so that the register only mirrors them.
    const ELECTS: bool = false;

    /// Whether it confirms writes that it has only in memory.
    const IS_ASYNCHRONOUS: bool = false;

    /// Whether its archive has only snapshots. One of those takes longer than the rest of a log, and covers all writes.
    const ARCHIVES_SNAPSHOTS: bool = false;

    /// Learns what the volume has on record, ahead of each `observe`.
    fn heed(&mut self, _disk: &Disk) {}

    /// Whether a leader whose pod ends is to archive the rest of its log first.
    fn owes_log(&self) -> bool {
        true
    }

    /// How it stands. This does not wait for the server.
    async fn observe(&mut self, failure_timeout: Duration) -> View;

    /// Whether the server refuses writes on a full volume.
    fn needs_room(&self) -> bool {
        true
    }

    /// Why the server refuses writes, for a cause that only the engine can see. It is asked after each `observe`.
    fn obstacle(&self) -> Option<Obstacle> {
        None
    }

    /// Resolves when `observe` may have something new to say.
    async fn changed(&mut self);

    /// Carries out a step. The future may be dropped if the step [yields](Step::yields_to_elections).
    async fn perform(&mut self, step: &Step) -> Result<Outcome>;

    /// Fills the volume with the leader's data, as this version has it, and gives the end of its log. The future is dropped
    /// only if the agent then ends.
    async fn upgrade(&mut self, _job: Upgrade<'_>) -> Result<Position> {
        bail!("this engine is upgraded member by member, on the volumes that it has")
    }

    /// Has it finish a segment of its log in time for each commit to be archived within `delay`. Returns the end of the
    /// last one that it has finished.
    fn archive_within(&mut self, delay: Option<Duration>) -> Option<u64>;

    /// Learns whether the store has been behind for longer than that delay.
    fn archive_is_behind(&mut self, _is_behind: bool) {}

    /// Puts parameters, host rules, a certificate and passwords in force, as far as that needs no restart.
    fn arrange(&mut self, arrangement: Arc<Arrangement>) -> Result<()>;

    /// Tells its last start from every other.
    fn run(&self) -> &str;

    /// How it stands towards the arrangement.
    fn standing(&self) -> EngineReport;

    /// The means to set things up inside it.
    fn steward(&self) -> impl Steward + use<Self>;

    /// The means to keep its log for the archive.
    fn log(&self) -> impl Log + use<Self>;

    /// The means to check on another member's server.
    fn probe(&self) -> impl Probe + use<Self>;
}

/// Asks a leader for a sign of life, over a kept connection.
pub(crate) trait Probe: Send + 'static {
    /// Whether the server at `address` leads this term, or is getting on with becoming its leader.
    fn ask(&mut self, address: IpAddr, term: Term) -> impl Future<Output = bool> + Send;

    /// Drops the connection.
    fn hang_up(&mut self);
}

/// The log of this pod's server, as the archive needs it.
pub(crate) trait Log: Send + Sync + 'static {
    /// Has the server keep its log, as far as its volume allows. What lies before `from` may go.
    fn hold(&self, from: Option<u64>) -> impl Future<Output = Result<()>> + Send;

    /// Ends that.
    fn let_go(&self) -> impl Future<Output = Result<()>> + Send;

    /// Has a leader finish a segment after every commit so far, and returns its end.
    fn mark(&self) -> impl Future<Output = Result<u64>> + Send;
}

/// Sets things up inside this pod's server. Each of its futures may be dropped, and each call is safe to repeat.
pub(crate) trait Steward: Send + Sync + 'static {
    /// Says how a server with so much memory takes each of these, or why it does not.
    fn vet(
        &self,
        parameters: &Parameters,
        memory: Bytes,
    ) -> impl Future<Output = BTreeMap<String, Result<Setting, String>>> + Send;

    /// Has a leader hold the logical databases and the Users. It writes nothing if it does already.
    fn apply(&self, arrangement: &Arrangement) -> impl Future<Output = Result<Done>> + Send;

    /// Ends the sessions that have lost rights. Says whether the server's logins are those of these Users yet.
    fn sweep(&self, users: &BTreeMap<String, Option<Account>>) -> impl Future<Output = Result<bool>> + Send;

    /// Has the server write out what it holds in memory, so that a stop is short.
    fn flush(&self) -> impl Future<Output = Result<()>> + Send;

    /// Reads all of the data on the volume, and records a `DataDamaged` [finding](crate::findings) or clears it. An error
    /// means that the check could not run.
    fn verify(&self) -> impl Future<Output = Result<()>> + Send;

    /// How busy the server is.
    fn usage(&self) -> impl Future<Output = Result<Usage>> + Send;

    /// The bytes of memory in use, and how many it may use, if the server refuses writes at that limit.
    fn memory(&self) -> Option<(u64, u64)> {
        None
    }

    /// Takes an import as far as it can go for now.
    fn import(&self, import: Import<'_>) -> impl Future<Output = Result<ImportReport>> + Send;
}

/// How busy a server is.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) connections: u64,
    pub(crate) connections_limit: u64,
    /// Or commands, where the engine does not count those.
    pub(crate) transactions: u64,
}

/// A parameter that the engine takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setting {
    pub(crate) value: String,
    /// Whether it is read only as the engine starts.
    pub(crate) at_start: bool,
}

/// How a setup fared. One thing that fails holds up no other.
#[derive(Default)]
pub(crate) struct Done {
    pub(crate) problems: Vec<String>,
    /// Without those that wait for an import.
    pub(crate) users: Vec<Applied>,
}

/// What an import goes by.
pub(crate) struct Import<'a> {
    pub(crate) order: &'a ImportOrder,
    pub(crate) target: &'a LogicalDatabase,
    /// The Secret that leads to the source. An import that is done needs none.
    pub(crate) source: Result<Texts>,
    /// Announces a step that may take long.
    pub(crate) doing: &'a (dyn Fn(ImportStage, &str) + Sync),
}

/// What an upgrade goes by.
pub(crate) struct Upgrade<'a> {
    /// What the leader runs.
    pub(crate) earlier: &'a Build,
    pub(crate) upstream: Upstream,
    pub(crate) copy: &'a CopyId,
    /// Whether that leader's term is over.
    pub(crate) is_fenced: &'a dyn Fn() -> bool,
    pub(crate) progress: &'a watch::Sender<JobReport>,
}

impl Upgrade<'_> {
    fn report(&self, change: impl FnOnce(&mut JobReport)) {
        self.progress.send_modify(change);
    }

    fn say(&self, doing: &str) {
        self.report(|report| report.doing = Some(doing.into()));
    }
}
