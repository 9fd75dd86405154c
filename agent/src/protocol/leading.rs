//! What the member that the register names does.

use shoal_api::{CopyId, LeadershipSpec};

use super::{Agent, Disk, Leader, Manner, Mode, Order, Seen, Step, decide::save};

impl Leader {
    fn voters_holding(&self, offset: u64) -> usize {
        let holds = |voter: &CopyId| self.links.iter().any(|link| link.copy == *voter && link.flushed >= offset);
        self.quorum.voters.iter().filter(|voter| holds(voter)).count()
    }

    /// Whether enough voters are connected for a commit to be acknowledged.
    pub(super) fn has_quorum(&self) -> bool {
        self.voters_holding(0) >= self.quorum.acks.into()
    }

    /// Whether the quorum is in force, and holds everything that was written before it was.
    pub(super) fn is_backed(&self) -> bool {
        self.barrier.is_some_and(|barrier| self.voters_holding(barrier) >= self.quorum.acks.into())
    }
}

impl Agent {
    /// Whether the named copy, which has yet to lead this term, must not be promoted in it. Either its server has crashed
    /// and holds less than it voted with, or a promotion was cut short and another would not be on this term's timeline.
    pub(super) fn needs_another_election(&self, register: &LeadershipSpec) -> bool {
        let voted = register.election.as_ref().and_then(|election| election.position);
        self.position.is_some_and(|end| Some(end) < voted || end.term >= register.term)
    }

    pub(super) fn lead(&mut self, seen: &Seen, register: &LeadershipSpec) -> Step {
        let (term, quorum) = (register.term, register.enforced());
        let has_led = seen.disk.led == Some(term);
        let leader = match &seen.engine.mode {
            Mode::Leader(_) if register.hand_over_to.is_some() => return Step::Stop(Manner::Handover),
            // A promoted replica would keep the settings that it needed as a replica.
            Mode::Leader(leader) if leader.open && seen.order == Some(Order::Restart) => {
                self.restarting = Some(term);
                return Step::Stop(Manner::Handover);
            }
            Mode::Leader(leader) => leader,
            _ if register.hand_over_to.is_some() => return Step::Wait,
            // A replica takes over faster than this engine recovers, so the election gets its chance first.
            _ if has_led => {
                let patience = register.timing.failure_timeout.0;
                let waited = self.interrupted_at.is_some_and(|since| seen.now >= since + patience);
                // A server that has lost its memory leads on only as the sole voter. Until it has confirmed a quorum without
                // the others, they still vote, and may hold what it has lost.
                let quorum = if self.is_asynchronous && quorum.voters.len() == 1 { &register.quorum } else { quorum };
                return match register.quorum.voters.len() == 1 || waited || self.restarting == Some(term) {
                    true => seen.stopped(Manner::Clean, || Step::StartLeader { term, quorum: quorum.clone() }),
                    false => Step::Wait,
                };
            }
            mode => {
                return match (self.position, mode) {
                    (None, _) => Step::Measure,
                    _ if self.needs_another_election(register) => Step::Wait,
                    (_, Mode::Stopped) => Step::StartReplica,
                    (_, Mode::Replica(replica)) if replica.answering => Step::Promote { term, quorum: quorum.clone() },
                    _ => Step::Wait,
                };
            }
        };

        if !leader.answering {
            Step::Wait
        } else if !has_led {
            save(Disk { led: Some(term), ..seen.disk.clone() })
        } else if leader.quorum != *quorum {
            Step::Enforce(quorum.clone())
        } else if !leader.open && leader.is_backed() {
            // Only now, so that no client reads a commit that a later election could take back.
            Step::Open
        } else if leader.open && !leader.has_quorum() && seen.api_lost {
            // It can acknowledge nothing and may have been deposed. Its clients are better off elsewhere.
            self.stop_leading()
        } else {
            Step::Wait
        }
    }
}
