//! Why a Database is down or degraded, as the reasons of its conditions `Ready` and `Degraded` say it.

macro_rules! causes {
    ($($(#[$meta:meta])* $name:ident,)+) => {
        /// Why a Database takes no writes, or is at risk.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Cause { $($(#[$meta])* $name),+ }

        impl Cause {
            /// Every cause.
            pub const ALL: &[Self] = &[$(Self::$name),+];

            /// The reason that a condition gives for it.
            pub const fn reason(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),+ }
            }
        }
    };
}

causes! {
    /// The Leadership is missing or blank.
    NoLeader,
    /// Enough members have voted, and a leader is about to be named.
    Electing,
    /// The new leader does not admit clients yet.
    Promoting,
    /// A major upgrade has stopped the leader.
    Upgrading,
    /// The leader's pod or engine is not serving.
    LeaderDown,
    /// The leader does not answer, and too few replicas are left to replace it.
    LeaderSilent,
    /// Too few members have voted for an election to be safe.
    TooFewVoters,
    /// The leader has too few replicas to confirm a commit.
    WritesWaiting,
    /// The kernel keeps killing a member's container at its memory limit.
    OutOfMemory,
    /// The data has reached the engine's own memory limit.
    MemoryFull,
    /// Slow commands or scripts hold up the engine.
    Busy,
    /// PostgreSQL assigns no more transaction IDs, since they would wrap around.
    Wraparound,
    /// The leader admits no further client.
    ConnectionsFull,
    /// A member's volume has only its reserve left.
    DiskFull,
    /// A member's volume completes no write.
    DiskFrozen,
    /// A write to the leader's volume has waited for several seconds.
    DiskSlow,
    /// Fewer members are up than the spec asks for.
    MembersMissing,
    /// Two members are on one node.
    SharedNode,
    /// A running member's PVC or PersistentVolume has been deleted.
    VolumeDeleted,
    /// A hibernated member's PVC has been deleted.
    VolumeLost,
    /// A member's data fails its checksum.
    DataDamaged,
    /// An index gives wrong answers.
    IndexMismatch,
    /// A drill found the newest backup damaged.
    DrillFailed,
    /// Archiving has stopped, or the latest Backup failed.
    BackupsFailing,
}

impl Cause {
    /// The cause that a condition's reason names.
    pub fn of(reason: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|cause| cause.reason() == reason)
    }
}
