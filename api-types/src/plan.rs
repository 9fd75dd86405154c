//! Plan: a service on offer.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Bytes, Cpu, DiskLimits, Issuance, Job, MAX_MEMBERS, Pods, Schedule, Selector, ServiceType, Shape, Span, word::words,
};

/// A service on offer.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "shoal.dev", version = "v1alpha1", kind = "Plan", category = "shoal", shortname = "shplan")]
#[kube(derive = "PartialEq", doc = "A service that a platform engineer offers: Releases, defaults and limits.")]
#[kube(printcolumn(name = "Members", type_ = "integer", json_path = ".spec.defaults.members"))]
#[kube(printcolumn(name = "Releases", type_ = "string", json_path = ".spec.releases"))]
#[kube(printcolumn(name = "Description", type_ = "string", json_path = ".spec.description"))]
#[serde(rename_all = "camelCase")]
pub struct PlanSpec {
    /// What tenants read in `kubectl get plans`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub description: Option<String>,
    /// Names of the Releases on offer. A new database gets the first that matches its `version`.
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)))]
    pub releases: Vec<String>,
    /// The namespaces that may use it; all when left out. Databases that run on it stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    /// Strict makes commits wait while too few replicas confirm them. Preferred goes on without the missing replicas.
    /// Left out: Strict from three members, Preferred below. A database of one member never waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub durability: Option<Durability>,
    /// How long the leader may stay silent before its replicas ask for an election: 500ms to 5m, and 2s when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_timeout: Option<Span>,
    /// How far a replica may fall behind before `<name>-ro` drops it: 1s to 1h, and 10s when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_replica_lag: Option<Span>,
    /// How long a member's node may stay dead, or drained, before the member is built again elsewhere: 1s to 365d, and 10m
    /// when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replace_after: Option<Span>,
    /// What cordoning or draining a node does to a database that cannot spare its member there, as one of one member cannot.
    /// Move, the default, builds a member elsewhere first. Stop lets it be down until the node is back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_drain: Option<DrainPolicy>,
    /// The user and group that pods run as; 999 when left out. It need not exist in the image. A database keeps the one
    /// that it was made with, since that user owns its files.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 2147483647))]
    pub run_as_user: Option<u32>,
    /// The ObjectStore that its databases are backed up to. Without one they have no backups.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub object_store: Option<String>,
    /// Lets databases start, with no backups, while that ObjectStore does not exist. Otherwise new ones wait for it, since
    /// it may hold their data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub object_store_optional: bool,
    /// How long a commit may wait to be archived: 1s to 1h, and 60s when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive_delay: Option<Span>,
    /// What a new Database does where the store has an archive of its namespace and name: Stall waits for a person;
    /// Restore starts from that archive; Ignore starts empty and leaves it alone. The default is Stall, or Restore for an
    /// archive that the ObjectStore's `recoverFrom` passes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_existing_archive: Option<OnExistingArchive>,
    /// Whether deleting a Database takes a backup first; true when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_backup: Option<bool>,
    /// How long that backup may go without progress: 1s to 1d, and 5m when left out. If it fails, the Database goes all
    /// the same and its volumes stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_backup_timeout: Option<Span>,
    /// Tests that restore the newest backup onto a scratch volume and check the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drills: Option<Drills>,
    /// Placement, priority, pull secrets and metadata. A change reaches a pod when it is next made.
    #[serde(default, skip_serializing_if = "Pods::is_empty")]
    pub pods: Pods,
    /// Limits on each member's disk. They hold where the chart's `nodeCgroup` is enabled, and a change holds at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<DiskLimits>,
    /// Where certificates come from, and how they are replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates: Option<Issuance>,
    /// Admits clients without TLS. A database that has admitted them goes on doing so until it sets `tls.required`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_plaintext: bool,
    /// Allows Users with `access: Admin`. Those that have it keep it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_admin_users: bool,
    /// The jobs that tenants may ask for in an Operation; all when left out. The verb `override` on Operations opens the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub tenant_operations: Option<Vec<Job>>,
    /// Values for what a Database leaves out, under the same names as in its spec. A database keeps the defaults that the Plan had when it joined the Plan.
    #[serde(default)]
    pub defaults: Shape,
    /// Bounds on what a Database may ask for. Tightening them leaves running databases as they are.
    #[serde(default)]
    pub limits: Limits,
}

/// Tests of the backups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drills {
    /// When they run, in the form of `backups.schedule` and in each Database's time zone; @weekly when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// How long one may take before it counts as failed: 1s to 7d, and 6h when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
}

/// Bounds on what a Database may ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// Bounds on `members`.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.min) || !has(self.max) || self.min <= self.max",
        "message": "min must not be above max",
    }, {
        "rule": format!("(!has(self.min) || self.min <= {MAX_MEMBERS}) && (!has(self.max) || self.max >= 1)"),
        "message": format!("a database has 1 to {MAX_MEMBERS} members"),
    }]))]
    pub members: Bounds<u8>,
    /// Bounds on each member's processors: its limit, or else its request.
    #[serde(default)]
    pub cpu: Bounds<Cpu>,
    /// Bounds on each member's memory: its limit, or else its request.
    #[serde(default)]
    pub memory: Bounds<Bytes>,
    /// Bounds on `storage.size` and `storage.maxSize`.
    #[serde(default)]
    pub storage: Bounds<Bytes>,
    /// How many Databases each namespace may have on this Plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub databases_per_namespace: Option<u32>,
    /// The StorageClasses to choose from; any when left out. The first is for those that name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)))]
    pub storage_classes: Option<Vec<String>>,
    /// The `parameters` that tenants may set; when left out, all but those that Shoal's promises rest on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), inner(length(min = 1, max = 128)))]
    pub parameters: Option<Vec<String>>,
    /// The extensions that Shoal installs for tenants; when left out, all that the Release carries.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 63)))]
    pub extensions: Option<Vec<String>>,
    /// The types of Service to choose from beside ClusterIP; any when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 3))]
    pub service_types: Option<Vec<ServiceType>>,
}

/// A range, open where an end is left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bounds<T> {
    /// The least.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<T>,
    /// The most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<T>,
}

impl<T> Default for Bounds<T> {
    fn default() -> Self {
        Self { min: None, max: None }
    }
}

words! {
    /// What a commit does while replicas are missing.
    pub enum Durability {
        /// It waits for them.
        Strict,
        /// It goes on with those that are there.
        Preferred,
    }
}

words! {
    /// What a new Database does where an archive of its namespace and name exists.
    pub enum OnExistingArchive {
        /// It waits for a person.
        Stall,
        /// It starts from that archive.
        Restore,
        /// It starts empty.
        Ignore,
    }
}

words! {
    /// What a drain does to a database that cannot spare a member.
    pub enum DrainPolicy {
        /// It waits for a new member.
        Move,
        /// It takes the database down.
        Stop,
    }
}
