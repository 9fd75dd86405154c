//! The next step for each cause of an outage or a risk.

use shoal_api::Cause;

use super::assess::State;

/// The state of a database that has this cause and still takes writes.
pub fn severity(cause: Cause) -> State {
    match cause {
        Cause::DataDamaged | Cause::IndexMismatch | Cause::DrillFailed | Cause::BackupsFailing => State::AtRisk,
        _ => State::Degraded,
    }
}

/// What to do. `target` is the database as the plugin's arguments name it.
pub fn next_step(cause: Cause, target: &str) -> String {
    let logs = format!("`kubectl shoal logs {target}`");
    match cause {
        Cause::NoLeader | Cause::Electing | Cause::Promoting => {
            format!("Wait: Shoal is choosing a leader. If that takes more than a minute, see {logs}.")
        }
        Cause::Upgrading => "Wait for the upgrade, or cancel its Operation to go back to the old version.".into(),
        Cause::LeaderDown => format!("Shoal restarts or replaces the leader. If that lasts, see {logs}."),
        Cause::LeaderSilent | Cause::TooFewVoters => format!(
            "Bring back the members that are not up: start their nodes, or fix what the message and {logs} name. That \
             loses nothing. Only if their volumes are lost for good, apply a `recover` Operation."
        ),
        Cause::WritesWaiting => format!("Bring back a replica: start its node, or fix what {logs} names."),
        Cause::OutOfMemory => "Raise the memory in spec.resources.".into(),
        Cause::MemoryFull => "Raise the memory in spec.resources, or delete keys that you no longer need.".into(),
        Cause::Busy => {
            "Stop the client that sends the slow commands, or end a script with SCRIPT KILL or FUNCTION KILL.".into()
        }
        Cause::Wraparound => {
            "End the oldest open or prepared transaction. Autovacuum then freezes old rows, and writes resume.".into()
        }
        Cause::ConnectionsFull => {
            "Close idle connections, or raise the limit in spec.parameters. For PostgreSQL, add spec.pooler.".into()
        }
        Cause::DiskFull => "Raise spec.storage.size, and spec.storage.maxSize if that is lower.".into(),
        Cause::DiskFrozen => "Have a platform engineer check the storage of that member's node.".into(),
        Cause::DiskSlow => "Lower the load on the disk, or have a platform engineer check the storage.".into(),
        Cause::MembersMissing => format!("Shoal brings the member back or replaces it. If that lasts, see {logs}."),
        Cause::SharedNode => {
            "Add or uncordon a node, or lower spec.members. Shoal then moves a member by itself.".into()
        }
        Cause::VolumeDeleted => {
            "Delete no pod. Shoal copies the data to a new volume, and needs room for one more member.".into()
        }
        Cause::VolumeLost => "Follow the message, which says what is left to rebuild the member from.".into(),
        Cause::DataDamaged | Cause::IndexMismatch => {
            "Follow the message. Until then, queries that read that data may fail or be wrong.".into()
        }
        Cause::DrillFailed => "Take a new backup. Shoal then tests that one.".into(),
        Cause::BackupsFailing => "Have a platform engineer look at `kubectl get objectstores`.".into(),
    }
}
