//! Member: one pod and its volume.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Allocation, ArchiveOrder, ArchiveReport, CopyId, LeadershipSpec, MAX_USERS, MESSAGE_LIMIT, Position, RestoreOrder,
    Setup, SetupReport, Span, Standing, Template, Term, Time,
};

/// The most replicas that a leader reports on.
pub const MAX_STANDBYS: usize = 32;

/// What controllers ask of one member.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "shoal.dev", version = "v1alpha1", kind = "Member", namespaced, category = "shoal", shortname = "shmem")]
#[kube(status = "MemberStatus", derive = "PartialEq")]
#[kube(doc = "One pod and its volume. Controllers write the spec, and the member's agent reports in the status.")]
#[kube(printcolumn(name = "Activity", type_ = "string", json_path = ".status.agent.activity"))]
#[kube(printcolumn(name = "Term", type_ = "integer", json_path = ".status.agent.term"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"))]
#[kube(printcolumn(name = "Copy", type_ = "string", json_path = ".status.agent.copy", priority = 1))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].message",
    priority = 1
))]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!oldSelf.retiring || self.retiring", "message": "a retiring member never comes back"},
]))]
#[serde(rename_all = "camelCase")]
pub struct MemberSpec {
    /// What its pod and claim are made from.
    pub template: Template,
    /// Permits it to initialise a new, empty database. One member has this, until the database has had a leader.
    pub founder: bool,
    /// It is on its way out: first from the voters, then with its volume.
    pub retiring: bool,
    /// Tells the agent to erase this copy and clone the leader again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discard: Option<CopyId>,
    /// Tells the agent to archive the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<ArchiveOrder>,
    /// Tells the agent to fill its empty volume from an archive, and to join nothing but a database that begins with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<RestoreOrder>,
    /// Tells the agent to take a base backup of this name. The backup controller writes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = r"^[-a-zA-Z0-9]+$"))]
    pub copy: Option<String>,
    /// Tells the leader's agent to archive every commit so far, once for each value. The backup controller writes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub mark: Option<String>,
    /// Tells the agent to read all of the member's data and verify its checksums, once for each value. The backup
    /// controller writes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub verify: Option<String>,
    /// What the agent sets up inside the engine.
    #[serde(default, skip_serializing_if = "Setup::is_empty")]
    pub setup: Setup,
    /// The UIDs of the Users that exist. The agent removes the logins of all others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_USERS), inner(length(max = 64)))]
    pub users: Vec<String>,
    /// Changes with the database's Secrets, so that the agent fetches them sooner than a mount would show them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub secrets: Option<String>,
    /// Tells the agent to restart the engine inside the pod, if it is still in this run.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub restart: Option<String>,
    /// Tells the agent to have the engine write out what it holds in memory, once for each value, as it is about to stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flush: Option<Time>,
    /// Tells the agent to stop the engine and archive the rest of its log. The pod is then removed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hibernate: bool,
}

impl MemberSpec {
    /// A member that only follows the Leadership.
    pub fn of(template: Template) -> Self {
        Self {
            template,
            founder: false,
            retiring: false,
            discard: None,
            archive: None,
            restore: None,
            copy: None,
            mark: None,
            verify: None,
            setup: Setup::default(),
            users: Vec::new(),
            secrets: None,
            restart: None,
            flush: None,
            hibernate: false,
        }
    }
}

/// The member controller's conditions, and the agent's report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemberStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// What the agent last said. It changes on events only, so a dead agent's report stays as it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Report>,
    /// What it last said about the archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<ArchiveReport>,
    /// What it last said about its certificate and the setup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<SetupReport>,
    /// How its pod's processors and memory stand, once they have been changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocation: Option<Allocation>,
}

impl Member {
    /// What its agent last said.
    pub fn report(&self) -> Option<&Report> {
        self.status.as_ref()?.agent.as_ref()
    }
}

/// What an agent says about its member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Report {
    /// The UID of the pod that says this.
    #[schemars(length(max = 64))]
    pub pod: String,
    /// What it is doing.
    pub activity: Activity,
    /// What stands in its way.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub problem: Option<String>,
    /// The copy on its volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyId>,
    /// The term on its disk. The rest of the report speaks of this term.
    pub term: Term,
    /// Its vote: it has stopped receiving and serving writes, and its log ends here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// With a vote from an asynchronous engine: its server has crashed, and may have lost writes that it confirmed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub crashed: bool,
    /// From an engine that elects for itself: the term that it leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elected: Option<Term>,
    /// Why it wants an election.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complaint: Option<Complaint>,
    /// For how long the leader had been silent when it complained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silence: Option<Span>,
    /// From the leader: how its replicas fare.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_STANDBYS))]
    pub standbys: Vec<Standby>,
    /// From the leader: the revision whose `next` quorum is enforced and holds its whole log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<u64>,
    /// While the Leadership is missing, blank or outdated: the register on its disk, to rebuild it from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remembered: Option<Box<LeadershipSpec>>,
}

/// What an agent is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Activity {
    #[default]
    Waiting,
    Initialising,
    Cloning,
    Rewinding,
    Starting,
    Voting,
    Following,
    Promoting,
    Leading,
    Stopping,
    Asleep,
    Blocked,
}

/// Why an agent wants an election.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Complaint {
    LeaderSilent,
    EngineDown,
    SteppedDown,
    CannotLead,
}

/// A replica, as its leader sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Standby {
    /// The replica's copy.
    pub copy: CopyId,
    /// Whether it receives the log and keeps up with it.
    pub state: StandbyState,
}

/// How a replica fares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StandbyState {
    Current,
    Lagging,
    Gone,
}

impl Report {
    /// How this leader sees a copy. `None` if it has yet to connect and is not overdue.
    pub fn standby(&self, copy: &CopyId) -> Option<StandbyState> {
        self.standbys.iter().find(|standby| standby.copy == *copy).map(|standby| standby.state)
    }
}
