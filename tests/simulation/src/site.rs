//! One volume on one node, with the log on it and whatever runs there.

use std::net::IpAddr;

use shoal_agent::protocol::{Disk, Upstream};
use shoal_api::{CopyId, Position, Term};

use crate::{
    asynchronous,
    engine::{Engine, Source},
    env::{Env, Millis},
    network::Network,
    process::Process,
    settings::Started,
};

/// One record of a log. No two have the same serial, so two logs that share a record share all that precedes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Record {
    pub(crate) timeline: Term,
    pub(crate) serial: u32,
}

/// An engine's files. An offset is a count of records.
#[derive(Clone, Default)]
pub(crate) struct Data {
    pub(crate) log: Vec<Record>,
    /// How much of the log outlives a loss of power.
    pub(crate) flushed: usize,
    pub(crate) replayed: usize,
    /// How far it must replay before it answers.
    pub(crate) consistent_at: usize,
    /// Replicas that have less than this can no longer be served.
    pub(crate) oldest: usize,
    pub(crate) slots: Vec<(Term, CopyId)>,
    /// Left by an initialisation, clone or rewind that did not finish.
    pub(crate) torn: bool,
    /// For an asynchronous engine: how much of the log is sure to outlive the server.
    pub(crate) saved: usize,
    /// Its server has lost its memory, and has neither led nor taken a leader's data since.
    pub(crate) crashed: bool,
    /// That was no fault's doing.
    pub(crate) is_loss_needless: bool,
    /// Whom it last received from. Only sabotage reads this.
    pub(crate) last_source: Option<Source>,
}

impl Data {
    pub(crate) fn position(&self, offset: usize) -> Position {
        let term = self.log[..offset].last().map_or(Term::FIRST, |record| record.timeline);
        Position { term, offset: offset as u64 }
    }

    pub(crate) fn end(&self) -> Position {
        self.position(self.log.len())
    }

    pub(crate) fn append(&mut self, timeline: Term, env: &mut Env) {
        self.log.push(Record { timeline, serial: env.serial() });
    }

    pub(crate) fn sync(&mut self) {
        self.flushed = self.log.len();
    }

    fn truncate(&mut self, length: usize) {
        self.log.truncate(length);
        self.replayed = self.replayed.min(length);
    }
}

/// Whether `log` begins with all of `prefix`.
pub(crate) fn continues(log: &[Record], prefix: &[Record]) -> bool {
    prefix.last().is_none_or(|last| log.get(prefix.len() - 1) == Some(last))
}

/// A pod that a kubelet has taken up.
pub(crate) struct Sandbox {
    pub(crate) uid: String,
    pub(crate) address: IpAddr,
    /// When its container next starts, if none runs.
    pub(crate) start_at: Millis,
    /// When its grace period ends, once it has been told to stop.
    pub(crate) kill_at: Option<Millis>,
}

#[derive(Default)]
pub(crate) struct Site {
    pub(crate) member: String,
    /// The UID of its claim.
    pub(crate) claim: String,
    pub(crate) node: usize,
    pub(crate) disk: Disk,
    pub(crate) data: Option<Data>,
    /// A copy that its agent has been told to rebuild, and that therefore cannot be counted on.
    pub(crate) condemned: Option<CopyId>,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) process: Option<Box<Process>>,
    pub(crate) engine: Option<Engine>,
    pub(crate) started: Started,
    pub(crate) slow_until: Millis,
    pub(crate) unsynced_until: Millis,
}

impl Site {
    /// Ends the engine. What it had not flushed may or may not have reached the kernel.
    pub(crate) fn kill_engine(&mut self, env: &mut Env) {
        if let (Some(_), Some(data)) = (self.engine.take(), &mut self.data) {
            if env.model.is_asynchronous() {
                data.is_loss_needless = false;
                return asynchronous::crash(data, env);
            }
            data.truncate(env.index(data.flushed, data.log.len()));
            data.replayed = env.index(data.replayed.saturating_sub(8), data.replayed);
        }
    }

    /// Ends the container.
    pub(crate) fn kill(&mut self, env: &mut Env) {
        self.kill_engine(env);
        self.process = None;
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.start_at = env.after(600);
        }
    }

    pub(crate) fn lose_power(&mut self, env: &mut Env) {
        self.kill(env);
        self.sandbox = None;
        if let Some(data) = &mut self.data {
            data.truncate(data.flushed);
        }
    }

    /// The log of `copy`, if that is here and fit to vote.
    pub(crate) fn holding(&self, copy: &CopyId) -> Option<&Data> {
        self.data.as_ref().filter(|data| !data.torn && self.disk.whole() == Some(copy))
    }

    /// The term that its engine writes in.
    pub(crate) fn leads(&self) -> Option<Term> {
        self.engine.as_ref()?.leading.as_ref().filter(|leading| leading.promoted).map(|leading| leading.term)
    }
}

/// The site that answers `node` at the upstream's address, as leader of the upstream's term.
pub(crate) fn leader_at(sites: &[Site], node: usize, upstream: Upstream, net: &Network, now: Millis) -> Option<usize> {
    sites.iter().position(|site| {
        site.leads() == Some(upstream.term)
            && site.sandbox.as_ref().is_some_and(|sandbox| sandbox.address == upstream.address)
            && site.engine.as_ref().is_some_and(|engine| engine.runs(now))
            && net.connects(node, site.node, now)
    })
}
