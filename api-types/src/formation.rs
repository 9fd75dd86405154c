//! Formation: a Database, its Plan and its Release, resolved.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ArchivePolicy, Build, Bytes, DrainPolicy, DrillResult, Durability, Engine, Enrolment, Issuance, Job, MAX_MEMBERS,
    MAX_PEERS, Maintenance, Peer, Pods, Pool, Resources, Services, Setup, Shape, Slot, SourceRequest, Span, Standing,
    Throttle, Time, Timing, Version,
};

/// Everything that the other controllers need to know about one database.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shoal.dev",
    version = "v1alpha1",
    kind = "Formation",
    namespaced,
    category = "shoal",
    shortname = "shform"
)]
#[kube(status = "FormationStatus", derive = "PartialEq")]
#[kube(doc = "A Database, its Plan and its Release, resolved. Written by controllers.")]
#[kube(printcolumn(name = "Release", type_ = "string", json_path = ".spec.release"))]
#[kube(printcolumn(name = "Members", type_ = "integer", json_path = ".spec.members"))]
#[kube(printcolumn(name = "Durability", type_ = "string", json_path = ".spec.durability"))]
#[kube(printcolumn(name = "Operation", type_ = "string", json_path = ".status.operation.name"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"))]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.template.engine == oldSelf.template.engine", "message": "the engine of a database never changes"},
    {"rule": "!oldSelf.established || self.established", "message": "an established database stays established"},
]))]
#[serde(rename_all = "camelCase")]
pub struct FormationSpec {
    /// The Plan that this was resolved against.
    #[schemars(length(max = 253))]
    pub plan: String,
    /// That Plan's defaults when the database joined it.
    pub defaults: Shape,
    /// The Release that the database runs.
    #[schemars(length(max = 253))]
    pub release: String,
    /// How many members there are to be.
    #[schemars(range(min = 1, max = MAX_MEMBERS))]
    pub members: u8,
    /// Strict or Preferred: whether commits wait for missing replicas.
    pub durability: Durability,
    /// The limits that agents go by.
    pub timing: Timing,
    /// How long a member's node may stay dead before the member is replaced.
    pub replace_after: Span,
    /// Whether the database has ever had a leader. If so, no member may start it empty.
    pub established: bool,
    /// What each member is made of.
    pub template: Template,
    /// The Bucket that it is archived to, or starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub bucket: Option<String>,
    /// How it is backed up; absent if it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<ArchivePolicy>,
    /// Until it is established: the archive that it starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<SourceRequest>,
    /// A digest of the Database's `source`, which its claims carry.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub origin: Option<String>,
    /// What its agents set up inside the engine.
    #[serde(default, skip_serializing_if = "Setup::is_empty")]
    pub setup: Setup,
    /// Whether it has a Firewall. One from before firewalls has none until it is given an `allow`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub firewalled: bool,
    /// Who may connect.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MAX_PEERS))]
    pub allow: Option<Vec<Peer>>,
    /// How its Services are offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Services>,
    /// Where its certificate comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates: Option<Issuance>,
    /// The Secret with the tenant's own certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub tls_secret: Option<String>,
    /// The Secret with the tenant's own password.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub password_secret: Option<String>,
    /// Whether a User may get `access: Admin`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_admin_users: bool,
    /// The jobs that are open to tenants; all when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub tenant_operations: Option<Vec<Job>>,
    /// When changes may disturb it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance: Option<Maintenance>,
    /// The size that its volumes may grow to by themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_storage_size: Option<Bytes>,
    /// Its pooler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<Pool>,
    /// Whether it is to have no pods.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hibernate: bool,
    /// What a drain does if it cannot spare a member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_drain: Option<DrainPolicy>,
    /// The later major version that it is to be upgraded to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Build>,
}

impl FormationSpec {
    /// What it runs.
    pub fn build(&self) -> Build {
        let Template { engine, version, image, agent_image, extensions, preload, .. } = self.template.clone();
        Build { release: self.release.clone(), engine, version, image, agent_image, extensions, preload }
    }

    /// Whether it takes writes while one of its members is down.
    pub fn can_spare_one(&self) -> bool {
        self.members > if self.durability == Durability::Strict { 2 } else { 1 }
    }
}

/// What a member's pod and claim are made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Template {
    /// The engine.
    pub engine: Engine,
    /// Its exact version.
    pub version: Version,
    /// Its image.
    #[schemars(length(max = 512))]
    pub image: String,
    /// The image that the agent is copied from.
    #[schemars(length(max = 512))]
    pub agent_image: String,
    /// The user and group that the pod runs as.
    #[schemars(range(min = 1, max = 2147483647))]
    pub run_as_user: u32,
    /// Processors and memory.
    pub resources: Resources,
    /// The size of the volume.
    pub storage_size: Bytes,
    /// Its StorageClass; the cluster's default when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
    /// The further extensions that the image carries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 63)))]
    pub extensions: Vec<String>,
    /// The libraries to load at each start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 63), regex(pattern = r"^[a-zA-Z0-9][-_.a-zA-Z0-9]*$")))]
    pub preload: Vec<String>,
    /// What the Plan adds to the pod.
    #[serde(default, skip_serializing_if = "Pods::is_empty")]
    pub pods: Pods,
    /// The limits on its disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttle: Option<Throttle>,
}

/// How far the members have come. Other controllers add the conditions Routed, Scheduled, RestoreProven, UpToDate and Placed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FormationStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// The highest number that a member has had. Numbers are not used twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_ordinal: Option<u32>,
    /// The `members` that were last all up at once. While it equals the spec's, a missing member is a fault and not
    /// work in progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached_members: Option<u8>,
    /// The one Operation that may disturb the database now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Slot>,
    /// Where the schedule of backups stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<ScheduleState>,
    /// Where the drills stand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drill: Option<DrillState>,
    /// The last Rollout that took it in hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Enrolment>,
}

/// Where a schedule stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ScheduleState {
    /// The schedule and time zone that `next` follows from.
    #[schemars(length(max = 256))]
    pub of: String,
    /// When it is next due.
    pub next: Time,
}

/// Where the drills stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
#[serde(rename_all = "camelCase")]
pub struct DrillState {
    /// When the next is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<ScheduleState>,
    /// A digest of the Database's annotation `shoal.dev/drill` when one last began.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub asked: Option<String>,
    /// Its place in the fleet's queue, held until its scratch member is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_at: Option<Time>,
    /// When the turn of the drill under way came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// How the last one ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<DrillResult>,
    /// Whether a drill before the last one found damage, and none has passed since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_damage: bool,
}

impl DrillState {
    /// Whether a drill has found damage, and none has passed since. No backup expires meanwhile.
    pub fn has_damage(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.found_damage() || (self.had_damage && !last.passed))
    }
}
