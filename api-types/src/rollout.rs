//! Rollout: move these databases to this Release, in waves.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Build, Count, Formation, MAX_CONCURRENT, MAX_LISTED, MAX_VOTERS, MESSAGE_LIMIT, Selector, Share, Span, Standing,
    Term, Time, word::words,
};

/// Which databases, to which Release, and how carefully.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "shoal.dev", version = "v1alpha1", kind = "Rollout", category = "shoal", shortname = "shroll")]
#[kube(status = "RolloutStatus", derive = "PartialEq")]
#[kube(
    doc = "Moves databases to a Release of the same major version, engine and agent alike, in waves. A finished one is \
           Ready, and one that failed is Stalled. Deleting it stops it, and the databases that it has updated stay so."
)]
#[kube(printcolumn(name = "Release", type_ = "string", json_path = ".spec.release"))]
#[kube(printcolumn(name = "Updated", type_ = "integer", json_path = ".status.updated"))]
#[kube(printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waiting"))]
#[kube(printcolumn(name = "Skipped", type_ = "integer", json_path = ".status.skipped"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"))]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.release == oldSelf.release", "message": "the release of a Rollout never changes; make another Rollout"},
]))]
#[serde(rename_all = "camelCase")]
pub struct RolloutSpec {
    /// The Release. Unless that names an agent, the databases get the one that the manager has when this begins.
    #[schemars(length(min = 1, max = 253))]
    pub release: String,
    /// The Databases, by their labels; all when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database_selector: Option<Selector>,
    /// Their namespaces; all when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    /// Those of the Databases that go before all others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_selector: Option<Selector>,
    /// How many databases have the Release after each wave, as a number or a whole percentage; [1, 25%, 100%] when
    /// left out. Unless the last is 100%, a further wave takes the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub waves: Vec<Share>,
    /// How many databases are updated at once: 1 to 100, and 1 when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrent: Option<Count>,
    /// For how long each wave's databases must stay well before the next wave; 10m when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<Span>,
    /// Halt, the default, leaves the updated databases as they are. RollBack returns them, and can be set after a halt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// How long a member may take to be up on the Release, cloning aside, before that counts as a failure; 10m when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member_timeout: Option<Span>,
    /// A database that has backups is skipped if its last one is older than this; 8d when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_backup_age: Option<Span>,
    /// Goes ahead outside the databases' maintenance windows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent: bool,
    /// How long it may take from its creation; 30d when left out. It then ends, and the databases that are left are skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Span>,
    /// Begins on no further database, nor on returning one. Those under way go on to their end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
}

words! {
    /// What a Rollout does when a database fares badly.
    pub enum OnFailure {
        /// It stops.
        Halt,
        /// It returns every database that it has touched.
        RollBack,
    }
}

/// How far it has come. The numbers count databases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// What the databases get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    /// Those that it has moved to the Release.
    pub updated: u32,
    /// Those that it has yet to finish with.
    pub waiting: u32,
    /// Those that it leaves out. One that comes to pass the checks before the last wave ends is taken after all.
    pub skipped: u32,
    /// Each wave.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 17))]
    pub waves: Vec<Wave>,
    /// The databases that are skipped, held up, under way or returned, each with its reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_LISTED))]
    pub databases: Vec<Remark>,
    /// The databases whose turn it is, as `namespace/name`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_CONCURRENT), inner(length(max = 128)))]
    pub active: Vec<String>,
    /// What halted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub failure: Option<String>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}

/// One wave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// How many databases are to have the Release by its end.
    pub target: u32,
    /// How many it has updated itself.
    pub updated: u32,
    /// Pending, Rolling, Soaking, Done or Failed.
    pub state: WaveState,
    /// When its soak ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak_until: Option<Time>,
}

/// How far a wave has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WaveState {
    #[default]
    Pending,
    Rolling,
    Soaking,
    Done,
    Failed,
}

/// What a Rollout says of one database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Remark {
    /// The database, as `namespace/name`.
    #[schemars(length(max = 128))]
    pub name: String,
    /// Failed, Updating, Returned, Skipped or Waiting.
    pub state: RemarkState,
    /// Why.
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub message: String,
}

/// Why a Rollout speaks of a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum RemarkState {
    Failed,
    Updating,
    Returned,
    Skipped,
    Waiting,
}

/// A Rollout's hold on a database, taken by compare-and-swap. It binds other Rollouts until that one ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Enrolment {
    /// The Rollout's name.
    #[schemars(length(max = 253))]
    pub name: String,
    /// Its UID.
    #[schemars(length(max = 64))]
    pub uid: String,
    /// The wave, from 0.
    pub wave: u8,
    /// What the database ran before.
    pub from: Build,
    /// What it is to run.
    pub to: Build,
    /// How long a member may take to be up on that.
    pub patience: Span,
    /// Whether it is to go back.
    #[serde(default)]
    pub reverting: bool,
    /// Whether the database was already hibernated, and so gets a Release that another database has run.
    #[serde(default)]
    pub hibernated: bool,
    /// How it stood when its update was over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
}

impl Formation {
    /// The hold of the last Rollout that took the database.
    pub fn enrolment(&self) -> Option<&Enrolment> {
        self.status.as_ref()?.rollout.as_ref()
    }
}

impl Enrolment {
    /// What the database is to run now.
    pub fn wanted(&self) -> &Build {
        if self.reverting { &self.from } else { &self.to }
    }
}

/// What an election or a restart would change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Baseline {
    /// When it was taken.
    pub at: Time,
    /// The term.
    pub term: Term,
    /// The members.
    #[schemars(length(max = MAX_VOTERS))]
    pub members: Vec<Incarnation>,
}

/// One start of a member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Incarnation {
    /// The member.
    #[schemars(length(max = 63))]
    pub name: String,
    /// Its pod's UID, and how often that pod's container has started again.
    #[schemars(length(max = 96))]
    pub pod: String,
    /// Its engine's run.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub run: Option<String>,
}
