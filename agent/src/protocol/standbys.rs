//! How a leader judges its replicas. Only changes of state reach the API server, never positions.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use shoal_api::{CopyId, LeadershipSpec, MAX_STANDBYS, Standby, StandbyState};

use super::Leader;

/// How many points of the log's recent past are kept.
const SAMPLES: u32 = 32;

#[derive(Default)]
pub(super) struct Standbys {
    /// Where the log ended, and when, over the last `maxReplicaLag`.
    history: VecDeque<(Duration, u64)>,
    missing_since: BTreeMap<CopyId, Duration>,
    states: BTreeMap<CopyId, StandbyState>,
}

impl Standbys {
    pub(super) fn observe(&mut self, leader: &Leader, register: &LeadershipSpec, now: Duration) {
        let limit = register.timing.max_replica_lag.0;
        if self.history.back().is_none_or(|(at, _)| now >= *at + limit / SAMPLES) {
            self.history.push_back((now, leader.offset));
        }
        while self.history.get(1).is_some_and(|(at, _)| *at + limit <= now) {
            self.history.pop_front();
        }
        let offset_before = |age: Duration| {
            let then = self.history.iter().rev().find(|(at, _)| *at + age <= now);
            then.or(self.history.front()).map_or(0, |(_, offset)| *offset)
        };

        let mut states = BTreeMap::new();
        for link in &leader.links {
            // Dropped at the limit and taken back at half of it, so that a replica near the limit does not flap.
            let allowed = if self.states.get(&link.copy) == Some(&StandbyState::Current) { limit } else { limit / 2 };
            let current = link.applied >= offset_before(allowed);
            states.insert(link.copy.clone(), if current { StandbyState::Current } else { StandbyState::Lagging });
        }
        let voters = &register.quorum.voters;
        self.missing_since.retain(|copy, _| voters.contains(copy) && !states.contains_key(copy));
        for voter in voters.iter().filter(|voter| register.leader.as_ref() != Some(voter)) {
            if !states.contains_key(voter) {
                // A moment's grace covers the replicas that are still finding a new leader.
                let since = *self.missing_since.entry(voter.clone()).or_insert(now);
                if now >= since + register.timing.failure_timeout.0 / 2 {
                    states.insert(voter.clone(), StandbyState::Gone);
                }
            }
        }
        self.states = states;
    }

    pub(super) fn report(&self) -> Vec<Standby> {
        self.states
            .iter()
            .take(MAX_STANDBYS)
            .map(|(copy, state)| Standby { copy: copy.clone(), state: *state })
            .collect()
    }
}
