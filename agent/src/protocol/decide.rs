//! The order of the agent's concerns: the fence, the volume, termination, and then its part in the term.

use std::time::Duration;

use shoal_api::LeadershipSpec;

use super::{Agent, CopyState, Disk, Manner, Mode, Order, Published, Seen, Setbacks, Step, Upstream};

/// How long a Service may still lead to a former leader. Until then it admits no client, since one that connected
/// would be left with a read-only session, and it keeps its address, so that connections are refused and not dropped.
pub(super) const ROUTING_LAG: Duration = Duration::from_secs(2);

/// How long a replica that is told to sleep goes on receiving, so as to get the leader's last record. PostgreSQL's
/// leader first sends the rows of its unlogged tables.
const LAST_RECORDS: Duration = Duration::from_secs(600);

/// Why a volume can have no part in the published Leadership.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Misfit {
    /// It holds an engine's files, and no record of them.
    Unrecorded,
    /// It belongs to another database.
    Foreign,
}

impl Seen<'_> {
    pub(super) fn misfit(&self) -> Option<Misfit> {
        match (&self.disk.copy, &self.disk.register, self.published) {
            (None, _, _) if self.engine.has_data => Some(Misfit::Unrecorded),
            (Some(_), Some(stored), Published::Register(published)) if stored.lineage != published.lineage => {
                Some(Misfit::Foreign)
            }
            _ => None,
        }
    }

    /// Whether the volume has seen a later register than the API server has.
    pub(super) fn is_ahead(&self) -> bool {
        matches!((&self.disk.register, self.published), (Some(stored), Published::Register(published)) if stored.version() > published.version())
    }

    /// A published register that is newer than the stored one.
    fn news(&self) -> Option<&LeadershipSpec> {
        let Published::Register(published) = self.published else { return None };
        let stored = self.disk.register.as_ref().filter(|stored| stored.lineage == published.lineage);
        stored.is_none_or(|stored| published.version() > stored.version()).then_some(published)
    }

    pub(super) fn is_discarded(&self) -> bool {
        self.disk.copy.as_ref().is_some_and(|copy| self.discard == Some(&copy.id))
    }

    /// `step`, once the engine has stopped.
    pub(super) fn stopped(&self, manner: Manner, step: impl FnOnce() -> Step) -> Step {
        if self.engine.mode == Mode::Stopped { step() } else { Step::Stop(manner) }
    }
}

pub(super) fn save(disk: Disk) -> Step {
    Step::Save(Box::new(disk))
}

impl Agent {
    /// The next step.
    pub fn decide(&mut self, seen: &Seen) -> Step {
        self.take_note(seen);
        let step = self.choose(seen);
        if matches!(step, Step::StartReplica | Step::Survey { .. }) && self.stands_aside(seen) {
            return Step::Wait;
        }
        let urgent = matches!(step, Step::Stop(_) | Step::Detach | Step::Exit) || seen.news().is_some();
        if urgent || seen.now >= self.setbacks.pause_until { step } else { Step::Wait }
    }

    /// A leader that has just stopped, and is not needed for a quorum, leaves the next one a moment to itself. Its
    /// clients are then refused at once, and not after a handshake.
    fn stands_aside(&self, seen: &Seen) -> bool {
        let spare = |register: &LeadershipSpec| {
            !self.is_named(register) && register.quorum.voters.len() > usize::from(register.quorum.acks) + 1
        };
        seen.now + ROUTING_LAG / 2 < self.closed_until && seen.disk.register.as_ref().is_some_and(spare)
    }

    fn take_note(&mut self, seen: &Seen) {
        let register = seen.disk.register.as_ref();
        let is_running = seen.engine.mode != Mode::Stopped;
        if std::mem::replace(&mut self.was_running, is_running) && !is_running && self.is_asynchronous {
            // What was measured has gone with the server's memory.
            self.position = None;
        }
        let (mut dry, mut well) = (false, false);
        match &seen.engine.mode {
            Mode::Leader(leader) => {
                self.closed_until = seen.now + ROUTING_LAG;
                well = leader.open;
                if let Some(register) = register.filter(|_| leader.answering) {
                    self.standbys.observe(leader, register, seen.now);
                }
            }
            Mode::Replica(replica) => {
                dry = if self.mirrors { !replica.answering } else { replica.upstream.is_some() && !replica.receiving };
                well = replica.receiving && replica.open;
            }
            Mode::Stopped | Mode::Hung => {}
        }
        self.dry_since = dry.then(|| self.dry_since.unwrap_or(seen.now));
        self.drowsy_since = (seen.order == Some(Order::Sleep)).then(|| self.drowsy_since.unwrap_or(seen.now));
        if !matches!(seen.engine.mode, Mode::Leader(_)) {
            self.standbys = Default::default();
        }
        let has_led = register.is_some_and(|register| seen.disk.led == Some(register.term));
        let interrupted = has_led && !matches!(seen.engine.mode, Mode::Leader(_));
        self.interrupted_at = interrupted.then(|| self.interrupted_at.unwrap_or(seen.now));
        if well {
            self.setbacks = Setbacks::default();
        } else if seen
            .news()
            .is_some_and(|news| register.is_none_or(|old| (old.term, old.address) != (news.term, news.address)))
        {
            self.setbacks = Setbacks { starts: self.setbacks.starts, ..Setbacks::default() };
        }
    }

    fn choose(&mut self, seen: &Seen) -> Step {
        let disk = seen.disk;
        // A deposed leader stops before anything else, and even if its disk takes no more writes.
        let newest_term = seen.news().or(disk.register.as_ref()).map(|register| register.term);
        match &seen.engine.mode {
            Mode::Hung => return Step::Stop(Manner::Abrupt),
            Mode::Leader(leader) if !self.mirrors && Some(leader.term) != newest_term => return self.stop_leading(),
            _ => {}
        }

        if disk.built().is_some() && !seen.engine.has_data {
            return seen.stopped(Manner::Abrupt, || self.write_off(seen));
        }
        if (seen.misfit().is_some() || seen.is_ahead()) && seen.is_discarded() && disk.built().is_some() {
            return seen.stopped(Manner::Abrupt, || {
                self.work = None;
                save(Disk { register: None, ..disk.with_copy(self.new_copy(), CopyState::Building) })
            });
        }
        if seen.misfit().is_some() && (disk.copy.is_none() || disk.built().is_some()) {
            return seen.stopped(Manner::Clean, || if seen.terminating { Step::Exit } else { Step::Wait });
        }
        if let Some(step) = self.conclude_work(seen) {
            return step;
        }
        if let Some(news) = seen.news() {
            // A database that was initialised here, but founded elsewhere, never had a client.
            if disk.register.is_none() && disk.built().is_some_and(|copy| news.lineage.as_ref() != Some(&copy.id)) {
                return self.write_off(seen);
            }
            return save(Disk { register: Some(news.clone()), ..disk.clone() });
        }

        if let Some(since) = self.drowsy_since {
            return match &seen.engine.mode {
                Mode::Replica(replica) if replica.receiving && !seen.terminating && seen.now < since + LAST_RECORDS => {
                    Step::Wait
                }
                _ => seen.stopped(Manner::Clean, || if seen.terminating { Step::Exit } else { Step::Wait }),
            };
        }
        if seen.terminating {
            return self.leave(seen);
        }
        let Some(register) = &disk.register else { return self.found(seen) };
        if self.mirrors {
            return self.mirror(seen, register);
        }
        if let Mode::Replica(replica) = &seen.engine.mode {
            let wanted = register.address.filter(|_| register.leader.is_some() && !self.is_named(register));
            if replica.upstream.is_some_and(|upstream| {
                Some(upstream) != wanted.map(|address| Upstream { term: register.term, address })
            }) {
                return Step::Detach;
            }
            if seen.order == Some(Order::Restart) && replica.open && wanted.is_some() {
                return Step::Stop(Manner::Clean);
            }
            if let Some(copy) = disk.built().filter(|copy| replica.answering && copy.state != CopyState::Whole) {
                return save(disk.with_copy(copy.id.clone(), CopyState::Whole));
            }
        }
        match (&register.leader, register.address) {
            (None, _) => self.vote(seen),
            (Some(leader), _) if disk.whole() == Some(leader) => self.lead(seen, register),
            (Some(_), Some(address)) if !self.is_named(register) => {
                self.follow(seen, register, Upstream { term: register.term, address })
            }
            (Some(_), _) => Step::Wait,
        }
    }

    /// Ends its term as leader at once. An asynchronous engine may hold the only copy of a confirmed write in memory.
    pub(super) fn stop_leading(&self) -> Step {
        if self.is_asynchronous { Step::Detach } else { Step::Stop(Manner::Abrupt) }
    }

    /// Gives up the copy. The next one has a new name, so that nothing said about this one is taken to be about it.
    fn write_off(&mut self, seen: &Seen) -> Step {
        (self.position, self.relation, self.work) = (None, None, None);
        save(seen.disk.with_copy(self.new_copy(), CopyState::Building))
    }

    /// Measures the log, which is the vote, and has the engine ready for whichever part comes next.
    fn vote(&mut self, seen: &Seen) -> Step {
        if seen.disk.whole().is_some() && self.position.is_none() {
            return Step::Measure;
        }
        if seen.disk.built().is_some() && seen.engine.mode == Mode::Stopped { Step::StartReplica } else { Step::Wait }
    }

    /// A leader steps down and stays for the election, in which its vote may be needed.
    fn leave(&mut self, seen: &Seen) -> Step {
        let contested = |register: &&LeadershipSpec| {
            register.quorum.voters.len() > 1 && !matches!(seen.published, Published::Blank)
        };
        let register = seen.disk.register.as_ref().filter(contested);
        match (&seen.engine.mode, register) {
            (Mode::Stopped, _) => {}
            (Mode::Leader(_), Some(_)) => return Step::Stop(Manner::Handover),
            _ => return Step::Stop(Manner::Clean),
        }
        let Some(register) = register.filter(|_| !self.mirrors) else { return Step::Exit };
        if self.is_named(register) {
            self.leave_at.get_or_insert(seen.now + register.timing.failure_timeout.0 * 2);
        } else if register.leader.is_some() {
            self.leave_at = self.leave_at.map(|at| at.min(seen.now + ROUTING_LAG / 2));
        }
        match self.leave_at {
            Some(at)
                if seen.now < at
                    && register.leader.is_none()
                    && seen.disk.whole().is_some()
                    && self.position.is_none() =>
            {
                Step::Measure
            }
            Some(at) if seen.now < at => Step::Wait,
            _ => Step::Exit,
        }
    }

    /// Whether the agent should ask the API server and not trust its watch, which may be dead without knowing it.
    pub fn is_uneasy(&self, seen: &Seen) -> bool {
        match &seen.engine.mode {
            Mode::Leader(leader) => !leader.open || !leader.has_quorum(),
            Mode::Replica(replica) => !replica.receiving || seen.silence.is_some(),
            Mode::Stopped | Mode::Hung => seen.disk.register.is_some() && seen.misfit().is_none(),
        }
    }
}
