//! Operation: one disruptive job on one database.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LocalRef, Moment, Span, Standing, Time, word::words};

/// The job: exactly one of `switchover`, `restart`, `update`, `move`, `upgrade`, `resync`, `restore` and `recover`.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shoal.dev",
    version = "v1alpha1",
    kind = "Operation",
    namespaced,
    category = "shoal",
    shortname = "shop"
)]
#[kube(status = "OperationStatus", derive = "PartialEq")]
#[kube(
    doc = "One disruptive job on one database. They run one at a time, oldest first. A finished one is Ready and a \
              failed one Stalled; the last 10 of a database are kept."
)]
#[kube(printcolumn(name = "Database", type_ = "string", json_path = ".spec.databaseRef.name"))]
#[kube(printcolumn(name = "Failed", type_ = "string", json_path = ".status.conditions[?(@.type=='Stalled')].status"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"))]
#[kube(printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"))]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.switchover), has(self.restart), has(self.update), has(self.move), has(self.upgrade), \
                 has(self.resync), has(self.restore), has(self.recover)]\
                 .exists_one(set, set)",
        "message": "set exactly one of switchover, restart, update, move, upgrade, resync, restore and recover, as in `switchover: {}`",
    },
    {"rule": same_job(), "message": "the job of an Operation never changes; make another Operation"},
]))]
#[serde(rename_all = "camelCase")]
pub struct OperationSpec {
    /// The Database to work on.
    pub database_ref: LocalRef,
    /// Hands leadership to another member, losing nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switchover: Option<Switchover>,
    /// Makes the members' pods again, one at a time: the replicas, and then the leader, which hands over first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
    /// Carries out now what waits for the maintenance window, on one member at a time and by the least that it takes: a
    /// restart of its engine, a new pod, or a new member. Shoal makes these itself too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update: Option<Update>,
    /// Takes one member off its node: with its volume where that can travel, and otherwise by a new member that is up before
    /// the old one goes.
    #[serde(rename = "move", skip_serializing_if = "Option::is_none")]
    pub relocate: Option<Move>,
    /// Carries out now the upgrade that a raised `version` calls for. Shoal makes these itself too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Upgrade>,
    /// Replaces one replica by a new member that clones the leader. The old one goes once the new one is up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resync: Option<Resync>,
    /// Takes the database back to an earlier state, keeping its addresses, passwords and authority. It serves until the
    /// restored copy is ready, and the state before stays in the archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
    /// Brings back a database that has too few members left to elect a leader safely. It goes ahead of every other
    /// Operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recover: Option<Recover>,
    /// How long it may take from its creation, waiting included, before it fails; 1h when left out, and 1d for an
    /// `update`, a `move`, an `upgrade`, a `resync`, a `restore`, or a `recover` of a database that has backups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// Stops it after the step under way, as deleting it does. Finished steps stay done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancel: bool,
}

words! {
    /// The jobs of an Operation.
    pub enum Job {
        /// `switchover`.
        Switchover,
        /// `restart`.
        Restart,
        /// `update`.
        Update,
        /// `move`.
        Move,
        /// `upgrade`.
        Upgrade,
        /// `resync`.
        Resync,
        /// `restore`.
        Restore,
        /// `recover`.
        Recover,
    }
}

impl OperationSpec {
    /// The job that it asks for.
    pub fn job(&self) -> Option<Job> {
        let jobs = [
            (Job::Switchover, self.switchover.is_some()),
            (Job::Restart, self.restart.is_some()),
            (Job::Update, self.update.is_some()),
            (Job::Move, self.relocate.is_some()),
            (Job::Upgrade, self.upgrade.is_some()),
            (Job::Resync, self.resync.is_some()),
            (Job::Restore, self.restore.is_some()),
            (Job::Recover, self.recover.is_some()),
        ];
        jobs.into_iter().find_map(|(job, is_asked)| is_asked.then_some(job))
    }
}

/// Only the fields of `recover`, `timeout` and `cancel` may change.
fn same_job() -> String {
    let same =
        |job| format!(" && has(self.{job}) == has(oldSelf.{job}) && (!has(self.{job}) || self.{job} == oldSelf.{job})");
    format!(
        "self.databaseRef == oldSelf.databaseRef{}",
        ["switchover", "restart", "update", "move", "upgrade", "resync", "restore"].map(same).concat()
    )
}

/// A planned change of leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Switchover {
    /// The member to lead; one that keeps up with the leader when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub to: Option<String>,
}

/// New pods on the same volumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restart {
    /// The one member to restart; all of them when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub member: Option<String>,
}

/// The members, brought to their spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Update {
    /// The one member to update; all of them when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub member: Option<String>,
    /// A Rollout sets this to its name, and all members then get the Release that it has recorded for this database.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub rollout: Option<String>,
}

/// Another node for one member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Move {
    /// The member.
    #[schemars(length(min = 1, max = 63))]
    pub member: String,
    /// The node to leave. If the member is no longer there when its turn comes, nothing is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub from: Option<String>,
}

/// A later major version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upgrade {}

/// A fresh clone for one replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resync {
    /// The replica.
    #[schemars(length(min = 1, max = 63))]
    pub member: String,
}

/// The state to go back to: exactly one of `time` and `backupRef`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.time) != has(self.backupRef)", "message": "set exactly one of time and backupRef"},
]))]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    /// The last moment whose commits are kept, with its offset, such as "2026-12-24T14:02:00+01:00".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Moment>,
    /// A Backup of this database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_ref: Option<LocalRef>,
}

/// Promotion of the best surviving member or, where none survives, a restore of all that the archive holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recover {
    /// Until this is true, the Operation only says what would be lost. It can be set afterwards.
    #[serde(default)]
    pub accept_data_loss: bool,
    /// Restores from the archive although members survive, as when they are further behind than it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_archive: bool,
}

/// How far the job has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// Steps done, of all steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub progress: Option<String>,
    /// When its turn came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it succeeded, failed or was cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}
