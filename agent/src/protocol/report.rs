//! What the agent says in its Member's status.

use shoal_api::{Activity, Complaint, LeadershipSpec, Report, Span, bounded_message};

use super::{Agent, Manner, Mode, Published, Seen, Step, decide::Misfit};

impl Agent {
    /// The report that holds while `step`, just decided from `seen`, is carried out. `pod` is this pod's UID.
    pub fn report(&self, seen: &Seen, step: &Step, pod: &str) -> Report {
        let disk = seen.disk;
        let mut report = Report {
            pod: pod.to_owned(),
            activity: self.activity(seen, step),
            problem: self.problem(seen).map(bounded_message),
            ..Report::default()
        };
        // A rewind keeps the copy's name, and with it its place among the voters.
        let rewinding = self.work.is_some()
            && disk
                .register
                .as_ref()
                .zip(disk.copy.as_ref())
                .is_some_and(|(register, copy)| register.quorum.voters.contains(&copy.id));
        let held = if rewinding { disk.copy.as_ref() } else { disk.built().filter(|_| seen.engine.has_data) };
        report.copy = held.map(|copy| copy.id.clone());
        let Some(register) = disk.register.as_ref().filter(|_| seen.misfit().is_none()) else { return report };

        report.term = register.term;
        let is_needed = matches!(seen.published, Published::Blank) || seen.is_ahead();
        report.remembered = is_needed.then(|| Box::new(register.clone()));
        let is_fenced = match &seen.engine.mode {
            Mode::Stopped => true,
            Mode::Replica(replica) => replica.upstream.is_none(),
            Mode::Hung | Mode::Leader(_) => false,
        };
        if register.leader.is_none() {
            report.position = self.position.filter(|_| is_fenced && disk.whole().is_some() && seen.engine.has_data);
            report.crashed = self.crashed && report.position.is_some();
        } else if self.drowsy_since.is_some() {
        } else if self.is_named(register) {
            report.complaint = self.resignation(seen, register);
        } else if let Some((_, silence)) =
            seen.silence.filter(|(term, _)| *term == register.term && disk.whole().is_some())
        {
            (report.complaint, report.silence) = (Some(Complaint::LeaderSilent), Some(Span(silence)));
        }
        if let Mode::Leader(leader) = &seen.engine.mode {
            report.elected = (self.mirrors && leader.answering && self.drowsy_since.is_none()).then_some(leader.term);
        }
        if let Mode::Leader(leader) = &seen.engine.mode
            && leader.term == register.term
        {
            report.standbys = self.standbys.report();
            report.confirmed =
                (register.next.as_ref() == Some(&leader.quorum) && leader.is_backed()).then_some(register.revision);
        }
        report
    }

    fn resignation(&self, seen: &Seen, register: &LeadershipSpec) -> Option<Complaint> {
        let is_unfit = seen.disk.led != Some(register.term) && self.needs_another_election(register);
        if seen.disk.whole() != register.leader.as_ref() || is_unfit {
            Some(Complaint::CannotLead)
        } else if seen.terminating || register.hand_over_to.is_some() {
            (!matches!(seen.engine.mode, Mode::Leader(_))).then_some(Complaint::SteppedDown)
        } else {
            self.interrupted_at.filter(|_| self.restarting != Some(register.term)).map(|_| Complaint::EngineDown)
        }
    }

    fn activity(&self, seen: &Seen, step: &Step) -> Activity {
        let register = seen.disk.register.as_ref();
        match (step, &seen.engine.mode) {
            (_, Mode::Stopped) if self.drowsy_since.is_some() => Activity::Asleep,
            _ if seen.misfit().is_some() => Activity::Blocked,
            // It serves until the last moment of a handover.
            (Step::Stop(Manner::Handover), Mode::Leader(leader)) if leader.open => Activity::Leading,
            _ if seen.terminating => Activity::Stopping,
            (Step::Initialise, _) => Activity::Initialising,
            (Step::Clone { .. }, _) => Activity::Cloning,
            (Step::Rewind { .. } | Step::Drain, _) => Activity::Rewinding,
            (Step::Stop(_), _) => Activity::Stopping,
            _ if seen.disk.built().is_none() || register.is_none() => Activity::Waiting,
            _ if register.is_some_and(|register| register.leader.is_none()) => Activity::Voting,
            (_, Mode::Leader(leader)) if leader.open => Activity::Leading,
            (Step::Promote { .. }, _) | (_, Mode::Leader(_)) => Activity::Promoting,
            (_, Mode::Replica(replica))
                if replica.open
                    && replica.upstream.map(|upstream| upstream.term) == register.map(|register| register.term) =>
            {
                Activity::Following
            }
            _ => Activity::Starting,
        }
    }

    fn problem(&self, seen: &Seen) -> Option<String> {
        let text = match seen.misfit() {
            Some(Misfit::Unrecorded) => {
                "its volume holds data that Shoal has no record of, and is left as it is; delete the claim and the pod \
                 to start this member afresh"
            }
            Some(Misfit::Foreign) => {
                "its volume belongs to another database, and is left as it is; a resync Operation erases it"
            }
            None if seen.is_ahead() => {
                "its volume has seen a later Leadership than the present one; delete the Leadership to have it rebuilt \
                 from the volumes, or replace this member with a resync Operation"
            }
            None if seen.engine.is_full => "its volume is full; raise storage.size or storage.maxSize",
            // One failure is usual, as when the leader is not ready yet.
            None if self.setbacks.count > 1 => return self.setbacks.last.clone(),
            None if self.setbacks.starts > 2 => "the engine keeps stopping; its reason is in the pod's log",
            None => return None,
        };
        Some(text.to_owned())
    }
}
