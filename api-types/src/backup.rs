//! Backup: one backup, asked for or scheduled.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LocalRef, MESSAGE_LIMIT, Point, Span, Standing, Time};

/// The backup to take.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shoal.dev",
    version = "v1alpha1",
    kind = "Backup",
    namespaced,
    category = "shoal",
    shortname = "shbackup"
)]
#[kube(status = "BackupStatus", derive = "PartialEq")]
#[kube(
    doc = "One backup. It is Ready once the store holds all that restoring it takes, with every commit from before its \
           creation; a failed one is Stalled. Its data lasts for the Database's retention, whether or not this object does."
)]
#[kube(printcolumn(name = "Database", type_ = "string", json_path = ".spec.databaseRef.name"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"))]
#[kube(printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"))]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.databaseRef == oldSelf.databaseRef && self.?logOnly.orValue(false) == oldSelf.?logOnly.orValue(false)",
    "message": "only the timeout of a Backup can change; make another Backup",
}]))]
#[serde(rename_all = "camelCase")]
pub struct BackupSpec {
    /// The Database to back up.
    pub database_ref: LocalRef,
    /// Copies no data, and only has the log archived up to now. That takes seconds at any size, and restores just the
    /// same, from an earlier base backup.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub log_only: bool,
    /// How long it may go without progress before it fails; 15m when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
}

/// How far the backup has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// The Bucket that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub bucket: Option<String>,
    /// The UID of the archive that holds it, for `source.archive.uid`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub archive: Option<String>,
    /// How much of the data is copied, such as 40%.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub progress: Option<String>,
    /// When it last came any further.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progressed_at: Option<Time>,
    /// The latest try at copying the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Attempt>,
    /// Where in the archive's log it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub point: Option<Point>,
    /// When it succeeded or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}

/// One try at copying the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// Counts from 1.
    pub number: u8,
    /// The base backup's folder in the archive.
    #[schemars(length(max = 64))]
    pub id: String,
    /// The member that it is taken from.
    #[schemars(length(max = 63))]
    pub member: String,
    /// The UID of that member's pod.
    #[schemars(length(max = 64))]
    pub pod: String,
    /// The bytes of data copied so far.
    #[serde(default)]
    pub size: u64,
    /// Whether that is all of them.
    #[serde(default)]
    pub copied: bool,
    /// Why the try before it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub after: Option<String>,
}
