//! Bucket: a request to the bucket controller.

use kube::{CustomResource, core::ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CopyId, Engine, Goal, MESSAGE_LIMIT, Span, Standing, Time, Version, Window};

/// The most windows that a status lists.
pub const MAX_WINDOWS: usize = 16;

/// The archive to keep, and the one to start from.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "shoal.dev", version = "v1alpha1", kind = "Bucket", category = "shoal", shortname = "shbucket")]
#[kube(status = "BucketStatus", derive = "PartialEq")]
#[kube(
    doc = "One database's archive in one ObjectStore. It outlives the Database and its namespace until the retention has \
           run out. Deleting it leaves the archive in the store. Written by controllers."
)]
#[kube(printcolumn(name = "Namespace", type_ = "string", json_path = ".spec.namespace"))]
#[kube(printcolumn(name = "Database", type_ = "string", json_path = ".spec.database"))]
#[kube(printcolumn(name = "Store", type_ = "string", json_path = ".spec.objectStore"))]
#[kube(printcolumn(name = "From", type_ = "string", json_path = ".status.windows[-1:].from"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"))]
#[kube(printcolumn(name = "UID", type_ = "string", json_path = ".spec.uid", priority = 1))]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.__namespace__ == oldSelf.__namespace__ && self.database == oldSelf.database && self.uid == oldSelf.uid",
    "message": "a Bucket never changes hands",
}]))]
#[serde(rename_all = "camelCase")]
pub struct BucketSpec {
    /// The Database's namespace.
    #[schemars(length(max = 63), regex(pattern = r"^[-a-z0-9]+$"))]
    pub namespace: String,
    /// Its name.
    #[schemars(length(max = 63), regex(pattern = r"^[-a-z0-9]+$"))]
    pub database: String,
    /// Its UID, which names the archive.
    #[schemars(length(max = 64), regex(pattern = r"^[-a-z0-9]+$"))]
    pub uid: String,
    /// The ObjectStore; absent for a database that only starts from an archive, and keeps none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub object_store: Option<String>,
    /// How far back the database can be restored, and how long the archive outlives it.
    pub retention: Span,
    /// A digest of the Database's `source`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub origin: Option<String>,
    /// The archive that the database starts from, until it has started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceRequest>,
    /// The Database was deleted with its volumes, so another of its name may start empty.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub released: bool,
}

/// An archive of the same namespace, and how much of it is wanted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceRequest {
    /// The ObjectStore that has it.
    #[schemars(length(max = 253))]
    pub object_store: String,
    /// The name of the Database that wrote it.
    #[schemars(length(max = 253), regex(pattern = r"^[-.a-z0-9]+$"))]
    pub database: String,
    /// That Database's UID; the last of its name when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub uid: Option<String>,
    /// How far to restore.
    pub goal: Goal,
}

/// What the store holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BucketStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// What a database that has yet to start needs to know.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lookup: Option<Lookup>,
    /// What can be restored, latest first, as last read from the store.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_WINDOWS))]
    pub windows: Vec<Window>,
    /// The latest line, if a base backup and unbroken log lead to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub covered: Option<CopyId>,
    /// The leader's last report of a gap that `windows` takes into account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap_seen: Option<Time>,
    /// Since when no Database has written to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Time>,
    /// When the archive was last written to, if that was after `closedAt`. The retention then counts from this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_written_at: Option<Time>,
    /// The UID of the namespace that owns the archive, as recorded in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub namespace_uid: Option<String>,
}

impl Bucket {
    /// Whether its archive belongs to the namespace with this metadata, and not to an earlier one of the same name. Until
    /// the store has been read, the creation times decide.
    pub fn belongs_to(&self, namespace: &ObjectMeta) -> bool {
        match self.status.as_ref().and_then(|status| status.namespace_uid.as_ref()) {
            Some(owner) => namespace.uid.as_ref() == Some(owner),
            None => {
                namespace.creation_timestamp.is_some()
                    && namespace.creation_timestamp <= self.metadata.creation_timestamp
            }
        }
    }
}

/// What the store holds for a database that has yet to start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lookup {
    /// The archive of an earlier Database of the same namespace and name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predecessor: Option<Predecessor>,
    /// What `spec.source` leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<FoundSource>,
    /// Why it leads to nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub refusal: Option<String>,
}

/// The archive of an earlier Database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Predecessor {
    /// That Database's UID.
    #[schemars(length(max = 64))]
    pub uid: String,
    /// A digest of its `source`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub origin: Option<String>,
    /// The latest that can be restored of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// The UID of another of the same name, which ran at the same time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub rival: Option<String>,
    /// It comes from a cluster in the ObjectStore's `recoverFrom`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
}

/// An archive that reaches the goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FoundSource {
    /// The UID of the Database that wrote it.
    #[schemars(length(max = 64))]
    pub uid: String,
    /// The engine that wrote it.
    pub engine: Engine,
    /// That engine's version.
    pub version: Version,
    /// The bytes of data in its base backup.
    pub size: u64,
    /// The bytes of memory that the data took, for an engine that holds all of it in memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
}
