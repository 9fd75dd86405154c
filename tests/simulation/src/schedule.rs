//! One schedule from start to end: the database comes up, goes through a storm, and must then settle.

use shoal_api::{Conditioned, CopyId, Database, READY};

use crate::{
    Breach, Fault, Sabotage, Violation,
    api::Api,
    asynchronous::excuses::Excuses,
    cluster::Cluster,
    engine,
    env::{Env, Millis, note},
    ledger::{self, Ledger},
    manager::Manager,
    network::{API, Network},
    process,
    site::Site,
    sre,
    tenant::{self, DATABASE, REPLACE_AFTER, Tenant},
    uplink::{self, Straggler},
    weather::Weather,
};

/// How far the clock moves after a tick in which something happened, and after one in which nothing did.
const BUSY_TICK: Millis = 50;
const IDLE_TICK: Millis = 200;
/// How long nothing may be written before writes count as having ceased: longer than any timer of the Plan's.
const QUIET: Millis = REPLACE_AFTER + 1000;
/// How long the database has to settle.
const CALM: Millis = 180_000;

/// The engine that is simulated.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Model {
    /// PostgreSQL.
    #[default]
    Synchronous,
    /// Valkey with an append-only file. A crash loses the latest writes.
    Persistent,
    /// Valkey as a cache. A crash loses everything.
    Cache,
}

impl Model {
    pub(crate) fn is_asynchronous(self) -> bool {
        self != Self::Synchronous
    }
}

/// Everything that fixes a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// The source of every choice.
    pub seed: u64,
    /// The engine.
    pub model: Model,
    /// The rule to take out.
    pub sabotage: Option<Sabotage>,
    /// The only faults to inject. Left empty, the seed chooses.
    pub focus: &'static [Fault],
    /// How many members to begin with. Left out, the seed chooses.
    pub members: Option<u8>,
}

/// How a run went.
#[derive(Debug, PartialEq)]
pub struct Run {
    /// The first broken promise.
    pub violation: Option<Violation>,
    /// The faults that struck.
    pub faults: Vec<Fault>,
    /// How many terms there were.
    pub terms: u32,
    /// How long the acknowledged log grew.
    pub commits: usize,
    /// Whether it took a `recover` Operation to settle.
    pub recovered: bool,
    /// What happened, if that was asked for.
    pub trace: Vec<String>,
}

pub(crate) struct Simulation {
    pub(crate) env: Env,
    pub(crate) api: Api,
    pub(crate) net: Network,
    pub(crate) managers: Vec<Manager>,
    pub(crate) sites: Vec<Site>,
    pub(crate) tenant: Tenant,
    pub(crate) ledger: Ledger,
    /// The copies that faults have erased.
    pub(crate) destroyed: Vec<CopyId>,
    excuses: Excuses,
    cluster: Cluster,
    stragglers: Vec<Straggler>,
    /// The manager that holds the lease.
    elected: usize,
    struck: Vec<Fault>,
    recovered: bool,
}

impl Schedule {
    /// Runs it. A trace costs time and changes nothing else.
    pub fn run(&self, traced: bool) -> Run {
        let mut simulation = Simulation::new(self, traced);
        simulation.come_up();
        simulation.storm();
        simulation.calm();
        let Simulation { env, api, ledger, struck, recovered, .. } = simulation;
        Run {
            violation: env.violation,
            faults: struck,
            terms: api.register().map_or(0, |register| register.term.0),
            commits: ledger.acknowledged.len(),
            recovered,
            trace: env.trace.unwrap_or_default(),
        }
    }
}

impl Simulation {
    fn new(schedule: &Schedule, traced: bool) -> Self {
        let (mut env, mut api) = (Env::new(schedule.seed, schedule.model, schedule.sabotage, traced), Api::new());
        env.weather = Weather::draw(schedule.focus, &mut env);
        env.failure_timeout = env.pick(&[500, 500, 1000, 2000]).unwrap_or_default();
        let two_managers = env.weather.events.contains(&Fault::TwoManagers) || env.one_in(3);
        Self {
            cluster: Cluster::new(&mut api, &mut env),
            tenant: Tenant::arrive(schedule.members, &mut api, &mut env),
            managers: (0..=two_managers.into()).map(Manager::new).collect(),
            net: Network::default(),
            sites: Vec::new(),
            ledger: Ledger::default(),
            destroyed: Vec::new(),
            excuses: Excuses::default(),
            stragglers: Vec::new(),
            elected: 0,
            struck: Vec::new(),
            recovered: false,
            env,
            api,
        }
    }

    fn goes_on(&self, until: Millis) -> bool {
        self.env.violation.is_none() && self.env.now < until
    }

    /// Most storms wait for the database to be ready. Some break while it is being founded.
    fn come_up(&mut self) {
        let until = if self.env.one_in(6) { self.env.between(0, 5000) } else { CALM };
        while self.goes_on(until) && self.api.get::<Database>(DATABASE).is_some_and(|it| it.holding(READY).is_none()) {
            self.tick();
        }
    }

    fn storm(&mut self) {
        self.env.stormy = true;
        let mut cued = None;
        for _ in 0..self.env.between(2, 10) {
            if self.env.violation.is_none()
                && let Some(fault) = self.env.pick(&self.env.weather.events.clone())
                && self.strike(fault, cued).is_some()
            {
                self.struck.push(fault);
            }
            // The next one comes after a while, or just as some member has passed a delicate point.
            let until = self.env.now + self.env.between(0, self.env.failure_timeout * 3);
            cued = None;
            while self.goes_on(until) && cued.is_none() {
                self.env.cue = None;
                self.tick();
                cued = self.env.cue.filter(|_| self.env.one_in(4));
            }
        }
        let until = self.env.now + self.env.between(0, self.env.failure_timeout * 4);
        while self.goes_on(until) {
            self.tick();
        }
    }

    fn heal(&mut self) {
        note!(self.env, "CALM");
        self.env.stormy = false;
        self.net.heal();
        self.managers.iter_mut().for_each(Manager::heal);
        for site in &mut self.sites {
            (site.slow_until, site.unsynced_until) = (0, 0);
            if let Some(engine) = &mut site.engine {
                (engine.frozen, engine.replay_blocked_until) = ((0, 0), 0);
            }
            if let Some(process) = &mut site.process {
                (process.frozen_until, process.uplink.deaf_until, process.uplink.misled_until) = (0, 0, 0);
            }
        }
        self.tenant.relent(&mut self.api, &mut self.env);
        sre::relent(&mut self.api, &mut self.env);
    }

    fn calm(&mut self) {
        if self.env.violation.is_some() {
            return;
        }
        self.heal();
        let (began, mut look_at) = (self.env.now, 0);
        while self.goes_on(began + CALM) {
            self.tick();
            if self.env.now >= look_at.max(self.api.last_request.max(began) + QUIET) && self.stragglers.is_empty() {
                if self.reached_spec().is_ok() {
                    return;
                }
                look_at = self.env.now + 1000;
                if !self.recovered && self.is_beyond_the_promise() {
                    self.recovered = true;
                    tenant::recover(&mut self.api, &mut self.env);
                }
            }
        }
        if self.env.violation.is_none() {
            let amiss = self.reached_spec().err().unwrap_or("the writes go on".into());
            self.env.violate(Breach::NeverSettled, amiss);
        }
    }

    /// Whether faults have erased more voters than the register now allows for. Each was covered when it struck, but a
    /// controller that had yet to hear of it can lower `acks` or add the erased copy. Only a person can then go on.
    /// So it is when the register was deleted, and a member that might remember a later one is on a lost node,
    /// or so many were cloned again meanwhile that none can vouch for the last leader.
    /// On an asynchronous engine, a voter that has crashed is as good as erased while another is on a lost node.
    fn is_beyond_the_promise(&self) -> bool {
        let has_crashed =
            |voter: &CopyId| self.sites.iter().any(|site| site.holding(voter).is_some_and(|data| data.crashed));
        let is_lost = |voter: &CopyId| self.destroyed.contains(voter) || has_crashed(voter);
        let one_is_mute = self.sites.iter().any(|site| !site.claim.is_empty() && self.net.is_lost(site.node));
        self.api.register().map_or(one_is_mute, |register| {
            let last = register.leader.as_ref().or_else(|| register.election.as_ref()?.previous.as_ref());
            let is_recloned = |voter| last.is_none() && self.sites.iter().all(|site| site.holding(voter).is_none());
            let voters = register.quorum.voters.iter();
            let erased = voters.filter(|voter| is_lost(voter) || is_recloned(*voter)).count();
            let is_gone = |voter| self.sites.iter().all(|site| site.holding(voter).is_none());
            erased > register.quorum.acks.into()
                && last.is_none_or(is_lost)
                && register.quorum.voters.iter().any(is_gone)
        })
    }

    /// Gives everything a turn, checks the promises, and moves the clock on.
    fn tick(&mut self) {
        let Self { env, api, net, managers, sites, ledger, stragglers, elected, excuses, .. } = self;
        self.cluster.turn(sites, net, api, env);
        let first = env.index(0, sites.len());
        for index in (first..sites.len()).chain(0..first) {
            if env.model.is_asynchronous() {
                excuses.apply(&mut ledger.acknowledged, sites, api.register(), env);
            }
            engine::turn(sites, index, net, ledger, env);
            stragglers.extend(process::turn(sites, index, net, api, env));
            ledger::check_one_leader(sites, env);
        }
        if net.is_on(API, env.now) {
            let now = env.now;
            for late in stragglers.extract_if(.., |late| now >= late.lands_at) {
                note!(env, "a report lands late");
                uplink::land(&late.member, late.report, api, env);
            }
            if env.now < managers[*elected].down_until && env.one_in(8) {
                *elected = (*elected + 1) % managers.len();
            }
            let first = env.index(0, managers.len());
            for index in (first..managers.len()).chain(0..first) {
                managers[index].turn(index == *elected, api, env);
            }
        }
        // A run that is to show harm does not end at the mere risk of it.
        let ends_at_risk = env.sabotage.is_none_or(|rule| rule.breaches().contains(&Breach::ThinlyHeld));
        if let Some(register) = api.register().filter(|_| ends_at_risk && !env.model.is_asynchronous()) {
            ledger.check_spread(sites, register, env);
        }
        env.now += if std::mem::take(&mut env.busy) { BUSY_TICK } else { IDLE_TICK };
    }
}
