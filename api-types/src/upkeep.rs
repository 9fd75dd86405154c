//! Changing a database that runs: when that may disturb it, and how its members stand.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Bytes, MESSAGE_LIMIT, Resources, Schedule, Span, Time};

/// When restarts and new members that a change calls for may begin. Repairs and Operations do not wait for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MaintenanceWindow {
    /// When it opens, in `timeZone`: five cron fields such as "0 2 * * SUN", or a word as for backups.
    pub start: Schedule,
    /// For how long it stays open: 1m to 7d. Work that has begun goes on after that.
    pub duration: Span,
}

/// A maintenance window in its time zone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Maintenance {
    #[serde(flatten)]
    pub window: MaintenanceWindow,
    /// The zone of `start`.
    #[schemars(length(max = 64))]
    pub time_zone: String,
}

/// Limits on each member's disk, for reading and for writing alike. A fixed part and a part per GiB add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiskLimits {
    /// Operations per second.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub iops: Option<u32>,
    /// Operations per second for each GiB of the volume.
    #[serde(rename = "iopsPerGiB", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub iops_per_gib: Option<u32>,
    /// Bytes per second, such as 100Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<Bytes>,
    /// Bytes per second for each GiB of the volume.
    #[serde(rename = "bandwidthPerGiB", skip_serializing_if = "Option::is_none")]
    pub bandwidth_per_gib: Option<Bytes>,
}

/// The limits on one member's disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Throttle {
    /// Operations per second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iops: Option<u32>,
    /// Bytes per second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<Bytes>,
}

impl DiskLimits {
    /// What they come to on a volume of this size. A part of a GiB counts as a whole one.
    pub fn on(self, volume: Bytes) -> Throttle {
        let sum = |fixed: Option<u64>, each: Option<u64>| {
            let scaled = each.map(|each| each.saturating_mul(volume.0.div_ceil(1 << 30)));
            fixed.into_iter().chain(scaled).reduce(u64::saturating_add)
        };
        Throttle {
            iops: sum(self.iops.map(Into::into), self.iops_per_gib.map(Into::into))
                .map(|iops| iops.min(i32::MAX as u64) as u32),
            bandwidth: sum(self.bandwidth.map(|bytes| bytes.0), self.bandwidth_per_gib.map(|bytes| bytes.0))
                .map(|bytes| Bytes(bytes.min(1 << 50))),
        }
    }
}

/// How a member's engine stands towards its settings, as of when it last served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EngineReport {
    /// Tells this start of the engine from every other.
    #[schemars(length(max = 64))]
    pub run: String,
    /// The revision of the setup that this speaks of.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub revision: Option<String>,
    /// The memory that its settings are reckoned for.
    #[serde(rename = "sizedFor", skip_serializing_if = "Option::is_none")]
    pub sized_for: Option<Bytes>,
    /// The settings that wait for its next start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 260), inner(length(max = 128)))]
    pub pending: Vec<String>,
    /// Whether a replica must have one of them before its leader does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub raises: bool,
    /// Whether a leader must have one of them before its replicas can.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lowers: bool,
    /// Why it did not start with them. It runs on those that it had.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub failure: Option<String>,
    /// Whether a handover may take longer than a pod's grace period, because the leader has unlogged tables that are
    /// large, or that lack the room to be rewritten.
    #[serde(rename = "slowHandover", skip_serializing_if = "std::ops::Not::not")]
    pub slow_handover: bool,
    /// From an asynchronous engine: whether `WAIT` leaves out a replica that has no vote.
    #[serde(rename = "hidesNonVoters", skip_serializing_if = "std::ops::Not::not")]
    pub hides_non_voters: bool,
    /// The memory that its present settings need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Bytes>,
    /// From an engine that holds all of its data in memory and evicts none: how much the data takes, rounded up.
    #[serde(rename = "dataInMemory", skip_serializing_if = "Option::is_none")]
    pub data_in_memory: Option<Bytes>,
    /// From a leader that keeps its data and has no log to archive: every change so far was made before this time, which
    /// may be some minutes ahead. A snapshot that begins later has them all.
    #[serde(rename = "changesUntil", skip_serializing_if = "Option::is_none")]
    pub changes_until: Option<Time>,
}

/// How a pod's processors and memory stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Allocation {
    /// The pod's UID.
    #[schemars(length(max = 64))]
    pub pod: String,
    /// What it was last resized to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has: Option<Resources>,
    /// The resize under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resize: Option<Resize>,
}

/// A change of one pod's processors and memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resize {
    /// What it is to have.
    pub to: Resources,
    /// Since when that is tried.
    pub since: Time,
    /// Why it cannot be done in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub refusal: Option<String>,
    /// Whether that is since its node or its quota has no room, so that a new pod on the same volume might find none either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_room: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn disk_limits_grow_with_the_volume() {
        let limits = DiskLimits {
            iops: Some(100),
            iops_per_gib: Some(3),
            bandwidth_per_gib: Some(Bytes::mebi(1)),
            bandwidth: None,
        };
        assert_eq!(limits.on(Bytes::mebi(1536)), Throttle { iops: Some(106), bandwidth: Some(Bytes::mebi(2)) });
        assert_eq!(DiskLimits::default().on(Bytes(u64::MAX)), Throttle::default());
    }
}
