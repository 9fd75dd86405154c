//! Database: what a tenant asks for.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Bytes, DeletionPolicy, DrillResult, Engine, ImportReport, LocalRef, MAX_WINDOWS, Shape, Source, Standing, Time,
    Tls, Window,
};

/// What the tenant wants. Everything but `plan` defaults from the Plan.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shoal.dev",
    version = "v1alpha1",
    kind = "Database",
    namespaced,
    category = "shoal",
    shortname = "shdb"
)]
#[kube(status = "DatabaseStatus", derive = "PartialEq")]
#[kube(doc = "A replicated database. Its name has at most 40 characters: lower-case letters, digits and dashes.")]
#[kube(scale(spec_replicas_path = ".spec.members", status_replicas_path = ".status.members"))]
#[kube(validation = Rule::new("size(self.metadata.name) <= 40")
    .message("metadata.name must have at most 40 characters, since Services, pods and copies are named after it"))]
#[kube(validation = Rule::new("self.metadata.name.matches('^[a-z][-a-z0-9]*$')")
    .message("metadata.name must start with a letter and hold no dot, since Services are named after it"))]
#[kube(validation = Rule::new("has(oldSelf.spec.source) ? has(self.spec.source) && (self.spec.source == oldSelf.spec.source \
                               || has(self.spec.source.external) && has(oldSelf.spec.source.external) \
                               && self.spec.source.external.secretRef == oldSelf.spec.source.external.secretRef \
                               && !self.spec.source.external.?follow.orValue(false)) \
                               : !has(self.spec.source) || !oldSelf.?status.release.hasValue()")
    .message("spec.source never changes, except to turn follow off; restore into another Database, or in place with a restore Operation"))]
#[kube(printcolumn(name = "Plan", type_ = "string", json_path = ".spec.plan"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.version"))]
#[kube(printcolumn(name = "Members", type_ = "integer", json_path = ".status.members"))]
#[kube(printcolumn(name = "Up", type_ = "integer", json_path = ".status.readyMembers"))]
#[kube(printcolumn(name = "Leader", type_ = "string", json_path = ".status.leader"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"))]
#[kube(printcolumn(
    name = "Archiving",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Archiving')].status"
))]
#[kube(printcolumn(name = "Drill", type_ = "string", json_path = ".status.lastDrill.outcome"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].message",
    priority = 1
))]
#[serde(rename_all = "camelCase")]
pub struct DatabaseSpec {
    /// The Plan to use; `kubectl get plans` lists them. It can change to another Plan that offers the same engine and
    /// major version.
    #[schemars(length(min = 1, max = 253))]
    pub plan: String,
    #[serde(flatten)]
    pub shape: Shape,
    /// What it starts from; an empty database when left out. It cannot change, and can be added only while the Database
    /// has no members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// A Secret of this namespace whose key `password` holds the password of the first database's owner. A change replaces the
    /// old one at once. Left out, one is generated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<LocalRef>,
    /// A certificate of one's own, and whether TLS is required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Stops Shoal from changing or repairing this database, and holds its Operations and drills. Failover, routing,
    /// backups and certificate renewal go on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// Stops every member cleanly, archives the rest of the log and removes the pods. The volumes stay, and false wakes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hibernate: bool,
}

/// All that a tenant needs to read. Beside Ready, Reconciling and Stalled, its conditions are Degraded (it takes writes,
/// but with fewer members than asked for, with damaged data or with failing backups), Archiving, ArchiveExists, RestoreProven, DataIntact, FirewallEnforced,
/// RestartPending and Suspended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// The Secret to connect with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<LocalRef>,
    /// The leader's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub leader: Option<String>,
    /// How many members exist.
    #[serde(default)]
    pub members: u32,
    /// How many of them serve clients.
    #[serde(default)]
    pub ready_members: u32,
    /// The Release that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub release: Option<String>,
    /// The engine that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    /// The engine's exact version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub version: Option<String>,
    /// The Plan's `deletionPolicy`, which holds where the spec has none. Without either, volumes are retained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_deletion_policy: Option<DeletionPolicy>,
    /// When it first had a leader. From then on, Shoal never starts it empty, whatever else is lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub established_at: Option<Time>,
    /// The Plan's `deletionProtection`, which holds where the spec has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_deletion_protection: Option<bool>,
    /// The times that it can be restored to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recoverable: Option<Window>,
    /// Further such times, latest first: from before a restore in place, or before a gap in the archived log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_WINDOWS))]
    pub also_recoverable: Vec<Window>,
    /// The archives of earlier Databases of this name that can still be restored, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_WINDOWS))]
    pub earlier_archives: Vec<EarlierArchive>,
    /// The logical databases with `drop: true` that have been dropped. Shoal does not drop these again, as after a restore.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = crate::MAX_DATABASES), inner(length(max = 63)))]
    pub dropped_databases: Vec<String>,
    /// When an agent raised the newest notice that has been published as an Event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_notice_at: Option<Time>,
    /// When the next scheduled backup is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_backup_at: Option<Time>,
    /// How the last test of its backups ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_drill: Option<DrillResult>,
    /// The certificate that it serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Served>,
    /// How the import of `source.external` fares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import: Option<ImportReport>,
    /// Stands for the `parameters` and `databases` that the engine last confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub revision: Option<String>,
    /// The size that its volumes have, or are growing to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_size: Option<Bytes>,
    /// What waits for a restart or for new members: settings by name, `resources`, `storage` and `damaged data`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 272), inner(length(max = 128)))]
    pub pending_restart: Vec<String>,
    /// When the maintenance window that this waits for opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_maintenance_at: Option<Time>,
    /// Its place in a Plan's quota, until it runs on that Plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<QuotaClaim>,
}

/// The archive of an earlier Database of the same namespace and name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EarlierArchive {
    /// That Database's UID, for `source.archive.uid`.
    #[schemars(length(max = 64))]
    pub uid: String,
    /// The latest times that the archive can be restored to.
    pub recoverable: Window,
}

/// A server certificate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Served {
    /// When it expires.
    pub not_after: Time,
    /// What comes next, such as a step of the authority's rotation.
    #[schemars(length(max = crate::MESSAGE_LIMIT))]
    pub message: String,
}

/// A claim on one of the places that a Plan has in a namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct QuotaClaim {
    /// The Plan.
    #[schemars(length(max = 253))]
    pub plan: String,
    /// Whether it has the place.
    pub granted: bool,
}
