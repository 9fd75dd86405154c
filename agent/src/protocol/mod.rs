//! The agent's half of the failover protocol, as decisions with no I/O. `docs/failover.md` explains the protocol.
//!
//! The caller repeats: observe, [`Agent::decide`], publish [`Agent::report`], carry the step out, [`Agent::finished`].

mod copying;
mod decide;
mod disk;
mod frozen;
mod leading;
mod mirror;
mod report;
mod standbys;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::time::Duration;

pub use disk::{Copy, CopyState, Disk};
use shoal_api::{CopyId, LeadershipSpec, Position, Term};
pub use vocabulary::*;

/// What one run of the agent remembers. A restart forgets all of it, and safety rests on none of it.
#[derive(Default)]
pub struct Agent {
    member: String,
    /// Whether its engine elects for itself.
    mirrors: bool,
    /// Whether its engine confirms writes that it has only in memory.
    is_asynchronous: bool,
    next_tag: u32,
    /// Where the log ends. Known only while nothing can add to it.
    position: Option<Position>,
    /// Whether `position` may fall short of what the copy has confirmed.
    crashed: bool,
    /// Whether the engine was running at the last decision.
    was_running: bool,
    /// How the copy stands towards an upstream.
    relation: Option<(Upstream, Relation)>,
    /// The copy that this run has marked as being built.
    work: Option<Work>,
    /// The engine has replayed all that it holds and stopped cleanly.
    drained: bool,
    /// It led this term, and its engine went away.
    interrupted_at: Option<Duration>,
    /// Since when a replica with an upstream has not been receiving.
    dry_since: Option<Duration>,
    /// Until when a former leader keeps clients out.
    closed_until: Duration,
    /// When a terminating leader stops waiting for its successor.
    leave_at: Option<Duration>,
    /// The term in which it has stopped its engine only to start it again as leader.
    restarting: Option<Term>,
    /// Since when it is told to sleep.
    drowsy_since: Option<Duration>,
    standbys: standbys::Standbys,
    setbacks: Setbacks,
}

/// The long job that a copy was marked as [`CopyState::Building`] for.
#[derive(Clone, Debug, PartialEq)]
enum Work {
    Pending(Step),
    Done(CopyState),
    /// A rewind that never touched the copy.
    Dropped,
}

/// Failures since things last went well.
#[derive(Default)]
struct Setbacks {
    count: u32,
    starts: u32,
    last: Option<String>,
    pause_until: Duration,
}

impl Setbacks {
    fn pause(&mut self, count: u32, now: Duration) {
        self.pause_until = now + Duration::from_millis(50) * 2u32.pow(count.min(6));
    }
}

impl Agent {
    /// `entropy` makes the names of the copies that it builds unlike those of any other run.
    pub fn new(member: &str, entropy: u32) -> Self {
        Self { member: member.to_owned(), next_tag: entropy, ..Self::default() }
    }

    /// For an engine whose members choose their leader among themselves.
    pub fn mirroring(member: &str, entropy: u32) -> Self {
        Self { mirrors: true, ..Self::new(member, entropy) }
    }

    /// For an engine that confirms writes before they are on its disk.
    pub fn asynchronous(member: &str, entropy: u32) -> Self {
        Self { is_asynchronous: true, ..Self::new(member, entropy) }
    }

    /// Learns how a step ended.
    pub fn finished(&mut self, step: &Step, outcome: Outcome, now: Duration) {
        let succeeded = !matches!(outcome, Outcome::Failed(_) | Outcome::NotBegun(_) | Outcome::Interrupted);
        // A cache drops its files once it has loaded them, so its position is measured again in the running server.
        let keeps_position = matches!(step, Step::Wait | Step::Save(_) | Step::Measure | Step::Survey { .. })
            || (*step == Step::StartReplica && !self.is_asynchronous);
        if !keeps_position {
            self.position = None;
        }
        match step {
            Step::Initialise => self.work = succeeded.then_some(Work::Done(CopyState::Whole)),
            Step::Rewind { .. } if matches!(outcome, Outcome::NotBegun(_)) => {
                (self.work, self.relation) = (Some(Work::Dropped), None);
            }
            Step::Clone { upstream, .. } | Step::Rewind { upstream, .. } => {
                self.work = succeeded.then_some(Work::Done(CopyState::Settling(upstream.term)));
                (self.relation, self.drained, self.setbacks.starts) = (None, false, 0);
            }
            Step::Drain => self.drained = succeeded,
            Step::StartReplica | Step::StartLeader { .. } => {
                (self.drained, self.restarting) = (false, None);
                self.setbacks.starts += 1;
                if self.setbacks.starts > 1 {
                    self.setbacks.pause(self.setbacks.starts, now);
                }
            }
            Step::Follow { .. } => self.dry_since = None,
            _ => {}
        }
        match (outcome, step) {
            (Outcome::Measured(position), _) => (self.position, self.crashed) = (Some(position), false),
            (Outcome::MeasuredAfterCrash(position), _) => (self.position, self.crashed) = (Some(position), true),
            (Outcome::Surveyed(relation), Step::Survey { upstream, .. }) => {
                (self.relation, self.dry_since) = (Some((*upstream, relation)), None);
            }
            (Outcome::Failed(error) | Outcome::NotBegun(error), _) => {
                self.setbacks.count += 1;
                self.setbacks.last = Some(error);
                self.setbacks.pause(self.setbacks.count, now);
            }
            _ => {}
        }
    }

    fn new_copy(&mut self) -> CopyId {
        self.next_tag = self.next_tag.wrapping_add(1);
        CopyId::new(&self.member, self.next_tag)
    }

    /// Whether the register names this member, whichever copy it means.
    fn is_named(&self, register: &LeadershipSpec) -> bool {
        register.leading_member() == Some(&self.member)
    }

    /// The term and the leader's address, if another member leads. That is whom to listen to.
    pub fn leader_to_hear(&self, disk: &Disk) -> Option<(Term, Option<std::net::IpAddr>)> {
        let register =
            disk.register.as_ref().filter(|register| register.leader.is_some() && !self.is_named(register))?;
        Some((register.term, register.address))
    }
}
