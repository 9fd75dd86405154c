//! What the configuration says about room on the volumes.

use shoal_api::Quorum;

use crate::space::Level;

const MEBI: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    /// How full this member's volume is.
    pub(crate) level: Level,
    /// Whether it leads, and too few of its replicas have room to confirm a commit.
    pub(crate) are_replicas_full: bool,
    /// The room that the data has left for WAL, once that is less than half of the volume.
    pub(crate) wal_room: Option<u64>,
}

impl Limits {
    pub(crate) fn refuses_writes(self) -> bool {
        self.level.is_full() || self.are_replicas_full
    }

    /// These override a tenant's parameters.
    pub(crate) fn settings(self) -> Vec<(&'static str, String)> {
        let read_only = self.refuses_writes().then(|| ("default_transaction_read_only", "on".into()));
        read_only.into_iter().chain(self.level.is_full().then(|| ("temp_file_limit", "16MB".into()))).collect()
    }

    /// The volume size that the WAL settings go by. It shrinks as the data grows, so that WAL which the server merely keeps
    /// does not fill the volume, and no replica fills long before its leader.
    pub(crate) fn wal_basis(self, volume: u64) -> u64 {
        self.wal_room.map_or(volume, |room| volume.min(room * 2))
    }
}

/// The room that is free or holds WAL, rounded down to a power of two so that the server is seldom reloaded for it.
pub(super) fn wal_room(volume: u64, free: u64, wal: impl FnOnce() -> u64) -> Option<u64> {
    let room = (free < volume / 2).then(|| free + wal()).filter(|room| *room < volume / 2)?;
    Some(1 << room.max(MEBI).ilog2())
}

/// Whether so many of the voters are `full` that commits would stop if those did.
pub(super) fn are_replicas_full(quorum: &Quorum, full: &[String]) -> bool {
    let count = quorum.voters.iter().filter(|voter| full.iter().any(|name| name == voter.as_str())).count();
    count > 0 && quorum.voters.len().saturating_sub(1 + count) < quorum.acks.into()
}

#[cfg(test)]
mod tests {
    use shoal_api::CopyId;

    use super::*;

    #[test]
    fn wal_gets_less_as_the_data_grows_whatever_it_takes_itself() {
        for (free, wal, basis) in
            [(1500, 300, 2048), (800, 300, 2048), (700, 300, 1024), (100, 900, 1024), (100, 96, 256)]
        {
            let limits = Limits { wal_room: wal_room(2048 * MEBI, free * MEBI, || wal * MEBI), ..Limits::default() };
            assert_eq!(limits.wal_basis(2048 * MEBI) / MEBI, basis, "{free} {wal}");
        }
    }

    #[test]
    fn a_leader_refuses_writes_only_for_replicas_that_it_needs() {
        let copy = |number| CopyId::new(&format!("a-{number}"), 1);
        for (members, acks, full, refuses) in [
            (3, 1, &[2][..], false),
            (3, 1, &[2, 3], true),
            (3, 1, &[2, 9], false),
            (2, 1, &[2], true),
            (2, 0, &[2], false),
            (1, 1, &[], false),
            (5, 2, &[2, 3], false),
            (5, 2, &[2, 3, 4], true),
        ] {
            let quorum = Quorum { voters: (1..=members).map(copy).collect(), acks };
            let names: Vec<String> = full.iter().map(|number| copy(*number).to_string()).collect();
            assert_eq!(are_replicas_full(&quorum, &names), refuses, "{members} {acks} {full:?}");
        }
    }
}
