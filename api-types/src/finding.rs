//! Faults that an agent has found in its member.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MESSAGE_LIMIT;

/// A fault in one member's data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DataFinding {
    /// The kind of fault.
    pub reason: FindingReason,
    /// Where the fault is, and what to do about it.
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub message: String,
}

/// The kinds of fault, the most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum FindingReason {
    // Data on the volume fails its checksum. Shoal replaces the member if another one is sound.
    DataDamaged,
    // An index does not match its definition, or the collation that it was built with.
    IndexMismatch,
    // The engine's log had a torn end, which was cut off.
    LogTruncated,
}

impl FindingReason {
    /// Every reason.
    pub const ALL: [Self; 3] = [Self::DataDamaged, Self::IndexMismatch, Self::LogTruncated];
}

/// Why a member cannot take writes, although its engine may be running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Obstacle {
    // Its volume has completed no write for several seconds.
    DiskFrozen,
    // One write to its volume has waited for several seconds, while others may complete.
    DiskSlow,
    // Its volume has only the reserve left.
    DiskFull,
    // It leads, and too few replicas have room on their volumes to confirm a commit.
    ReplicasFull,
    // Its data has reached the engine's memory limit.
    MemoryFull,
    // Slow commands or scripts have kept the engine from all other clients for several seconds.
    Busy,
    // It assigns no more transaction IDs, since they would wrap around.
    Wraparound,
    // It has as many clients as it admits. Those that are connected can still write.
    ConnectionsFull,
}
