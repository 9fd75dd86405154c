//! The words that all kinds use for archives, and what agents are asked to do with them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Build, CopyId, MESSAGE_LIMIT, Position, Span, Term, Time};

/// A stretch of time to any moment of which a database can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    /// The earliest such moment.
    pub from: Time,
    /// Every commit before this moment is archived. It stands still while nothing is written.
    pub until: Time,
}

/// A place in an archive's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    /// The line of the archive. Each restore in place begins another.
    pub line: CopyId,
    /// The end of the log in that line.
    pub position: Position,
}

/// How far a restore goes: to a time, to a point, or with neither to the archive's end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Goal {
    /// The last moment whose commits are restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// Where a Backup ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub point: Option<Point>,
}

/// How a database is backed up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArchivePolicy {
    /// The ObjectStore.
    #[schemars(length(max = 253))]
    pub object_store: String,
    /// How long a commit may wait to be archived.
    pub delay: Span,
    /// How far back it can be restored.
    pub retention: Span,
    /// When backups are taken.
    #[schemars(length(max = 128))]
    pub schedule: String,
    /// When they are tested.
    #[schemars(length(max = 128))]
    pub drill_schedule: String,
    /// How long a test may take.
    pub drill_timeout: Span,
    /// The time zone of both schedules.
    #[schemars(length(max = 64))]
    pub time_zone: String,
    /// How long a deletion waits for a final backup that makes no progress; absent where none is taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_backup: Option<Span>,
}

/// Has an agent archive the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArchiveOrder {
    /// The Bucket whose credentials it must use.
    #[schemars(length(max = 253))]
    pub bucket: String,
    /// How long a commit may wait to be archived.
    pub delay: Span,
}

/// Has an agent fill an empty volume from an archive or, for an upgrade, from the leader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreOrder {
    /// Tells this order from all others.
    #[schemars(length(max = 64))]
    pub id: String,
    /// What the restored copy is for.
    pub purpose: Purpose,
    /// How far to go.
    pub goal: Goal,
    /// For an upgrade: what the leader runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Box<Build>>,
}

/// What a restored copy is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Purpose {
    // A new database begins with it. It comes from the archive of that database's source.
    Found,
    // It takes the place of the database's present data.
    Replace,
    // It is checked and thrown away.
    Drill,
    // It is taken from the leader, upgraded, and takes the place of the present data.
    Upgrade,
}

/// What an agent says about its work on the archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ArchiveReport {
    /// The UID of the pod that says this.
    #[schemars(length(max = 64))]
    pub pod: String,
    /// From the leader: how archiving the log fares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogReport>,
    /// The base backup that `spec.copy` asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<JobReport>,
    /// The end of the log that `spec.mark` asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark: Option<JobReport>,
    /// The restore that `spec.restore` asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<JobReport>,
}

/// How archiving the log fares. It is written at most twice in each `delay`, and never while the database is idle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LogReport {
    /// The term that it speaks of.
    pub term: Term,
    /// Every commit before this moment is archived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// When it last had to pass over log that it no longer held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap_at: Option<Time>,
    /// Why it has stopped advancing.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub problem: Option<String>,
}

/// How far one job has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobReport {
    /// The order that it answers.
    #[schemars(length(max = 64))]
    pub id: String,
    /// What it is doing, or what stands in its way.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub doing: Option<String>,
    /// How many bytes of data it has moved.
    #[serde(default)]
    pub done: u64,
    /// How many it has to move in all.
    #[serde(default)]
    pub total: u64,
    /// Once it has succeeded: where the log that it made, or needs, ends. After a restore, `line` is the new copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Point>,
    /// In an upgrade: its copy has passed the checks and keeps up, so that the leader can stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ready: bool,
    /// In an upgrade: where its copy of the earlier version's log ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Position>,
    /// Why it was given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub failure: Option<String>,
    /// In a drill: `failure` describes a check that could not run, and does not show that the backup is damaged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inconclusive: bool,
}

impl JobReport {
    /// How much of the data it has moved, from 0 to 100.
    pub fn percent(&self) -> u8 {
        let of_nothing = if self.result.is_some() { 100 } else { 0 };
        (u128::from(self.done) * 100).checked_div(self.total.into()).map_or(of_nothing, |share| share.min(100) as u8)
    }

    /// What it is doing and how far it has come, for people.
    pub fn summary(&self) -> String {
        let doing = self.doing.as_deref().unwrap_or("starting");
        if self.done < self.total { format!("{doing} ({}%)", self.percent()) } else { doing.to_owned() }
    }
}

/// How a drill ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DrillResult {
    /// Whether the backup restored, and the engine found the data sound.
    pub passed: bool,
    /// `Sound`, `Damaged`, or `Inconclusive` if a check could not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<DrillOutcome>,
    /// When it ended.
    pub finished_at: Time,
    /// How long it took, from making the scratch member to the end of the check.
    pub took: Span,
    /// What was checked, or what went wrong.
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub message: String,
}

/// What a drill showed about the backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DrillOutcome {
    Sound,
    Damaged,
    Inconclusive,
}

impl DrillResult {
    /// Whether the drill found damage. A stored result that has no `outcome` counts as damage if it failed.
    pub fn found_damage(&self) -> bool {
        !self.passed && self.outcome != Some(DrillOutcome::Inconclusive)
    }
}
