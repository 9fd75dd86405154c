//! What clients were told, and the safety checks against it.

use shoal_api::{CopyId, LeadershipSpec, Term};

use crate::{
    Breach,
    api::describe,
    engine::Engine,
    env::{Env, Millis},
    site::{Record, Site, continues},
};

#[derive(Default)]
pub(crate) struct Ledger {
    /// The log up to the last acknowledged commit.
    pub(crate) acknowledged: Vec<Record>,
    /// The highest term in which a commit was acknowledged.
    term: Term,
    pub(crate) acknowledged_at: Millis,
    /// The log up to the last commit that a client could read from a leader.
    read: Vec<Record>,
}

/// Extends `promised` to `log`, unless the two have branched.
fn extend(promised: &mut Vec<Record>, log: &[Record]) -> bool {
    let fits = continues(log, promised) || continues(promised, log);
    promised.extend(log.get(promised.len()..).filter(|_| fits).unwrap_or_default());
    fits
}

impl Ledger {
    pub(crate) fn acknowledged(&mut self, member: &str, term: Term, log: &[Record], env: &mut Env) {
        if !extend(&mut self.acknowledged, log) {
            self.lost(member, term, env);
        }
        (self.term, self.acknowledged_at) = (self.term.max(term), env.now);
    }

    pub(crate) fn read(&mut self, member: &str, log: &[Record], env: &mut Env) {
        if !extend(&mut self.read, log) {
            let breach = if continues(log, &self.acknowledged) { Breach::ReadVanished } else { Breach::CommitLost };
            env.violate(breach, format!("{member} is open, on a branch that lacks offset {}", self.read.len()));
        }
    }

    /// A leader that is promoted late, after its term has passed, answers for nothing.
    pub(crate) fn promoted(&self, member: &str, term: Term, log: &[Record], env: &mut Env) {
        if term >= self.term && !continues(log, &self.acknowledged) {
            self.lost(member, term, env);
        }
    }

    fn lost(&self, member: &str, term: Term, env: &mut Env) {
        let (offset, promised_in) = (self.acknowledged.len(), self.term);
        let detail = format!("{member} leads term {term} without offset {offset}, acknowledged in term {promised_in}");
        env.violate(Breach::CommitLost, detail);
    }

    /// The protocol's invariant: any voters that can finish an election include one with every acknowledged commit.
    pub(crate) fn check_spread(&self, sites: &[Site], register: &LeadershipSpec, env: &mut Env) {
        let lacks = |voter: &&CopyId| {
            let data = sites.iter().find_map(|site| site.holding(voter));
            data.is_some_and(|data| !continues(&data.log[..data.flushed], &self.acknowledged))
        };
        if register.quorum.voters.iter().filter(lacks).count() >= register.quorum.reports_needed() {
            let lacking: Vec<_> = register.quorum.voters.iter().filter(lacks).map(CopyId::as_str).collect();
            let detail = format!("{lacking:?} lack offset {} under {}", self.acknowledged.len(), describe(register));
            env.violate(Breach::ThinlyHeld, detail);
        }
    }
}

/// At most one open leader has enough replicas that would confirm a commit, were every partition to heal.
pub(crate) fn check_one_leader(sites: &[Site], env: &mut Env) {
    let can_acknowledge = |site: &&Site| {
        let Some(Engine { open: true, closing: false, leading: Some(leading), .. }) = &site.engine else {
            return false;
        };
        let sources = sites.iter().filter_map(|other| other.engine.as_ref()?.source.as_ref());
        let loyal =
            sources.filter(|(source, _)| source.upstream.term == leading.term && leading.counts(&source.copy, env));
        loyal.count() >= leading.in_force.acks.into()
    };
    let leaders = || sites.iter().filter(|site| site.leads().is_some());
    if leaders().count() > 1 && leaders().filter(can_acknowledge).count() > 1 {
        let names: Vec<&str> = leaders().filter(can_acknowledge).map(|site| site.member.as_str()).collect();
        env.violate(Breach::TwoLeaders, format!("{} can both acknowledge", names.join(" and ")));
    }
}
