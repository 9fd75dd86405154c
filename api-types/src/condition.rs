//! Conditions, in the form that kstatus reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// The object is what its spec asks for.
pub const READY: &str = "Ready";
/// A controller is working towards the spec.
pub const RECONCILING: &str = "Reconciling";
/// A person has to act; the message says how.
pub const STALLED: &str = "Stalled";
/// On a Database: it takes writes, but a member, a volume, its data or its backups are at risk.
pub const DEGRADED: &str = "Degraded";
/// On a Database: a change waits for a restart or for new members. On a Member: its pod differs from a new one.
pub const RESTART_PENDING: &str = "RestartPending";
/// On a Database: `spec.suspend` is set.
pub const SUSPENDED: &str = "Suspended";
/// On a Formation: the Services exist and lead to the right members.
pub const ROUTED: &str = "Routed";
/// On a Formation: no member needs a restart or a replacement for its spec.
pub const UP_TO_DATE: &str = "UpToDate";
/// On a Formation: none of its members is on a node that is being emptied.
pub const PLACED: &str = "Placed";
/// On a Member: its pod has the processors and memory of its spec.
pub const ALLOCATED: &str = "Allocated";
/// On a Database: a base backup exists, and its log reaches the archive.
pub const ARCHIVING: &str = "Archiving";
/// On a Database and its Formation: the last drill restored a backup and found it sound.
pub const RESTORE_PROVEN: &str = "RestoreProven";
/// On a Database that started before it had an ObjectStore: that store has an archive of an earlier one of its name.
pub const ARCHIVE_EXISTS: &str = "ArchiveExists";
/// On a Database: no member has found a fault in its data.
pub const DATA_INTACT: &str = "DataIntact";
/// On a Firewall: a probe found closed a port that should be.
pub const ENFORCED: &str = "Enforced";
/// On a Database: its Firewall's [`ENFORCED`].
pub const FIREWALL_ENFORCED: &str = "FirewallEnforced";
/// On a Formation: backups are taken on a schedule.
pub const SCHEDULED: &str = "Scheduled";

/// The most characters in a message.
pub const MESSAGE_LIMIT: usize = 2048;

/// Cuts a message to what a status holds.
pub fn bounded_message(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
    message
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect, such as Ready.
    #[serde(rename = "type")]
    #[schemars(length(max = 64))]
    pub kind: String,
    /// Whether it holds.
    pub status: Truth,
    /// The cause, in one word for programs.
    #[schemars(length(max = 64))]
    pub reason: String,
    /// The cause and the way out, for people.
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub message: String,
    /// The generation of the spec that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// When `status` last changed.
    pub last_transition_time: Time,
}

/// The conditions of an object. Each has one writer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"], "maxItems" = 16))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    /// The condition of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// The condition of this type, if it is true.
    pub fn holding(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|condition| condition.status == Truth::True)
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The part of a status that every kind has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled as kstatus reads them, and those particular to the kind.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

/// A resource whose status has a [`Standing`].
pub trait Conditioned: kube::Resource<DynamicType = ()> {
    /// The type of `status`.
    type Status: Clone + Default + PartialEq + Serialize + Send + Sync + 'static;

    /// The status, once one was written.
    fn status(&self) -> Option<&Self::Status>;

    /// The common part of a status.
    fn standing(status: &Self::Status) -> &Standing;

    /// The common part of a status, to change.
    fn standing_mut(status: &mut Self::Status) -> &mut Standing;

    /// The condition of this type.
    fn condition(&self, kind: &str) -> Option<&Condition> {
        Self::standing(self.status()?).conditions.get(kind)
    }

    /// The condition of this type, if it is true of the present spec.
    fn holding(&self, kind: &str) -> Option<&Condition> {
        let condition = Self::standing(self.status()?).conditions.holding(kind)?;
        (Some(condition.observed_generation) == self.meta().generation).then_some(condition)
    }
}

macro_rules! conditioned {
    ($($kind:ident: $status:ident),+) => {$(
        impl Conditioned for crate::$kind {
            type Status = crate::$status;

            fn status(&self) -> Option<&Self::Status> {
                self.status.as_ref()
            }

            fn standing(status: &Self::Status) -> &Standing {
                &status.standing
            }

            fn standing_mut(status: &mut Self::Status) -> &mut Standing {
                &mut status.standing
            }
        }
    )+};
}

conditioned!(
    Backup: BackupStatus,
    Bucket: BucketStatus,
    Certificate: CertificateStatus,
    ChartService: ChartServiceStatus,
    Database: DatabaseStatus,
    Firewall: FirewallStatus,
    Formation: FormationStatus,
    Leadership: LeadershipStatus,
    Member: MemberStatus,
    Migration: MigrationStatus,
    ObjectStore: ObjectStoreStatus,
    Operation: OperationStatus,
    Pooler: PoolerStatus,
    Rollout: RolloutStatus,
    User: UserStatus
);
