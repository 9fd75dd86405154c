//! Which faults come, drawn from a seed and an engine, and from nothing else.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use shoal_lab::Engine;

/// What befalls one member, or one database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum MemberFault {
    KillEngine,
    FreezeEngine,
    KillBackend,
    DeletePod,
    ForceDeletePod,
    Switchover,
    Restart,
    Resync,
    WipeDisk,
    Scale,
    FillDisk,
    FreezeDisk,
    DamagePage,
    OutOfMemory,
    DeletePvc,
    SlowReaders,
}

/// What befalls every database at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeFault {
    PowerOff,
    CutCable,
    DropOutgoing,
    DropIncoming,
    KillManager,
    FreezeApiServer,
    StoreAway,
}

/// Quick faults weigh more, so that a run gets through many.
const MEMBER_FAULTS: [(MemberFault, u32); 16] = [
    (MemberFault::KillEngine, 28),
    (MemberFault::Switchover, 22),
    (MemberFault::KillBackend, 14),
    (MemberFault::DeletePod, 9),
    (MemberFault::FreezeEngine, 7),
    (MemberFault::ForceDeletePod, 5),
    (MemberFault::Restart, 4),
    (MemberFault::Resync, 4),
    (MemberFault::Scale, 4),
    (MemberFault::WipeDisk, 3),
    (MemberFault::OutOfMemory, 5),
    (MemberFault::SlowReaders, 4),
    (MemberFault::FillDisk, 2),
    (MemberFault::FreezeDisk, 2),
    (MemberFault::DamagePage, 2),
    (MemberFault::DeletePvc, 2),
];
const NODE_FAULTS: [(NodeFault, u32); 7] = [
    (NodeFault::PowerOff, 2),
    (NodeFault::CutCable, 3),
    (NodeFault::DropOutgoing, 2),
    (NodeFault::DropIncoming, 2),
    (NodeFault::KillManager, 2),
    (NodeFault::FreezeApiServer, 2),
    (NodeFault::StoreAway, 2),
];
/// None of these destroys a copy, so a Strict database must survive them on top of any other fault.
const SECOND_FAULTS: [(MemberFault, u32); 2] = [(MemberFault::KillEngine, 3), (MemberFault::DeletePod, 1)];

/// Who is hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aim {
    pub at_leader: bool,
    /// Chooses among the replicas, or among whatever else there are several of.
    pub index: usize,
}

/// A fault that comes before the database has recovered from the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Second {
    pub fault: MemberFault,
    pub aim: Aim,
    pub after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blow<F> {
    pub fault: F,
    pub aim: Aim,
    pub second: Option<Second>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Round {
    /// One blow for each database, side by side.
    Members(Vec<Blow<MemberFault>>),
    Nodes(Blow<NodeFault>),
}

pub struct Schedule {
    random: StdRng,
    /// That of each database.
    engines: Vec<Engine>,
    /// If it names any, rounds begin with these faults in turn and with no other.
    only: Vec<MemberFault>,
}

impl Schedule {
    pub fn new(seed: u64, engines: &[Engine], only: &[MemberFault]) -> Self {
        Self { random: StdRng::seed_from_u64(seed), engines: engines.into(), only: only.into() }
    }

    pub fn next_round(&mut self) -> Round {
        if let Some(&fault) = self.only.first() {
            self.only.rotate_left(1);
            return Round::Members((0..self.engines.len()).map(|_| self.blow(&[(fault, 1)])).collect());
        }
        if self.random.random_bool(0.18) {
            return Round::Nodes(self.blow(&NODE_FAULTS));
        }
        let fitting = |engine| {
            let mut faults = MEMBER_FAULTS.to_vec();
            // Only PostgreSQL has a process for each client.
            faults.retain(|(fault, _)| engine == Engine::PostgreSQL || *fault != MemberFault::KillBackend);
            faults
        };
        Round::Members(self.engines.clone().into_iter().map(|engine| self.blow(&fitting(engine))).collect())
    }

    pub fn second(&mut self) -> Second {
        Second {
            fault: self.choose(&SECOND_FAULTS),
            aim: self.aim(),
            after: Duration::from_millis(self.random.random_range(0..1500)),
        }
    }

    fn blow<F: Copy>(&mut self, faults: &[(F, u32)]) -> Blow<F> {
        let second = self.random.random_bool(0.25).then(|| self.second());
        Blow { fault: self.choose(faults), aim: self.aim(), second }
    }

    fn aim(&mut self) -> Aim {
        Aim { at_leader: self.random.random_bool(0.7), index: self.random.random_range(0..60) }
    }

    fn choose<F: Copy>(&mut self, faults: &[(F, u32)]) -> F {
        let tickets: Vec<F> = faults.iter().flat_map(|&(fault, weight)| (0..weight).map(move |_| fault)).collect();
        tickets[self.random.random_range(0..tickets.len())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds(seed: u64, engine: Engine) -> Vec<Round> {
        let mut schedule = Schedule::new(seed, &[engine; 2], &[]);
        (0..100).map(|_| schedule.next_round()).collect()
    }

    #[test]
    fn a_seed_replays_its_own_faults() {
        assert_eq!(rounds(1, Engine::PostgreSQL), rounds(1, Engine::PostgreSQL));
        assert_ne!(rounds(1, Engine::PostgreSQL), rounds(2, Engine::PostgreSQL));
    }

    #[test]
    fn only_postgresql_has_backends_killed() {
        for engine in Engine::ALL {
            let kills_one =
                |round: &Round| matches!(round, Round::Members(blows) if blows[0].fault == MemberFault::KillBackend);
            assert_eq!(rounds(1, engine).iter().any(kills_one), engine == Engine::PostgreSQL);
        }
    }
}
