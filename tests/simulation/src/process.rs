//! One run of the agent: the loop of the real one's `run.rs` and its listener, around the real [`Agent`].

use std::{net::IpAddr, time::Duration};

use shoal_agent::protocol::{Agent, CopyState, Disk, Order, Outcome, Published, Seen, Step, Upstream};
use shoal_api::{Activity, Term};

use crate::{
    Fault, Sabotage,
    api::Api,
    engine,
    env::{Env, Millis, note},
    network::{API, Network},
    site::{Site, leader_at},
    steps::Task,
    uplink::{Straggler, Uplink},
};

/// The longest that the loop rests when nothing wakes it.
const TICK: Millis = 250;
/// The most steps in one turn, so that an agent that spins cannot stop the clock.
const STRIDE: usize = 8;

#[derive(Default)]
struct Listener {
    subject: Option<(Term, Option<IpAddr>)>,
    asked_at: Millis,
    /// Whether the subject has yet to answer, or to be overdue, for the first time.
    first: bool,
    unheard: u32,
    silence: Option<(Term, Duration)>,
}

impl Listener {
    fn attend(&mut self, subject: Option<(Term, Option<IpAddr>)>, env: &Env) {
        if self.subject != subject {
            *self = Self { subject, asked_at: env.now, first: true, unheard: self.unheard, silence: None };
        }
    }

    /// Returns whether the silence began or ended.
    fn listen(&mut self, answers: impl Fn(Upstream) -> bool, env: &Env) -> bool {
        let Some((term, address)) = self.subject.filter(|_| env.now >= self.asked_at) else { return false };
        let limit = env.failure_timeout * if self.first { 3 << self.unheard.min(3) } else { 1 };
        let was_silent = self.silence.is_some();
        if address.is_some_and(|address| answers(Upstream { term, address })) {
            (self.unheard, self.silence) = (0, None);
        } else if env.now >= self.asked_at + limit {
            self.unheard += u32::from(self.first);
            self.silence.get_or_insert((term, Duration::from_millis(limit)));
        } else {
            return false;
        }
        (self.first, self.asked_at) = (false, env.now + env.failure_timeout / 8);
        was_silent != self.silence.is_some()
    }
}

pub(crate) struct Process {
    agent: Agent,
    /// What it believes to be on the volume.
    disk: Disk,
    pub(crate) uplink: Uplink,
    listener: Listener,
    task: Option<Task>,
    uneasy: bool,
    wake_at: Millis,
    pub(crate) frozen_until: Millis,
}

impl Process {
    pub(crate) fn start(site: &Site, api: &Api, env: &mut Env) -> Self {
        let entropy = if env.without(Sabotage::WipedDiskKeepsItsName) { 0 } else { env.serial() << 12 };
        let (uplink, mut disk) = (Uplink::connect(api, env), site.disk.clone());
        if let (true, Published::Register(served)) = (env.without(Sabotage::RegisterForgotten), uplink.published()) {
            disk.register = disk.register.map(|_| served.clone());
        }
        note!(env, "{}: the agent starts", site.member);
        let agent = if env.model.is_asynchronous() { Agent::asynchronous } else { Agent::new }(&site.member, entropy);
        Self {
            agent,
            disk,
            uplink,
            listener: Listener::default(),
            task: None,
            uneasy: false,
            wake_at: 0,
            frozen_until: 0,
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        let activity = self.uplink.wanted.as_ref().map(|report| report.activity);
        matches!(activity, Some(Activity::Leading | Activity::Following))
    }

    pub(crate) fn wake(&mut self) {
        self.wake_at = 0;
    }

    fn decide(&mut self, site: &Site, env: &Env) -> Step {
        let Some(sandbox) = &site.sandbox else { return Step::Exit };
        let member = self.uplink.member.as_ref().map(|member| &member.spec);
        let seen = Seen {
            now: env.uptime(),
            disk: &self.disk,
            engine: &engine::observe(site, env),
            published: self.uplink.published(),
            founder: member.is_some_and(|member| member.founder),
            discard: member.and_then(|member| member.discard.as_ref()),
            silence: self.listener.silence,
            api_lost: self.uplink.lost,
            terminating: sandbox.kill_at.is_some(),
            order: member.and_then(|member| Order::of(member, &site.started.run)),
        };
        let step = self.agent.decide(&seen);
        self.uneasy = self.agent.is_uneasy(&seen);
        if !step.is_brief() {
            self.uplink.wanted = Some(self.agent.report(&seen, &step, &sandbox.uid));
        }
        if let Some(member) = member.filter(|_| site.engine.as_ref().is_some_and(|engine| engine.open)) {
            self.uplink.setup = Some(site.started.report(member, &sandbox.uid));
        }
        self.listener.attend(self.agent.leader_to_hear(&self.disk), env);
        step
    }

    fn is_interrupted(&self, step: &Step, site: &Site) -> bool {
        let leader_changed = matches!((self.uplink.published(), &self.disk.register), (Published::Register(new), Some(old))
            if new.version() > old.version() && (new.term, new.address) != (old.term, old.address));
        let terminating = site.sandbox.as_ref().is_some_and(|sandbox| sandbox.kill_at.is_some());
        step.yields_to_elections() && (leader_changed || terminating)
    }

    /// Goes round the loop until it has to wait. Returns whether the process lives on.
    fn work(&mut self, sites: &mut [Site], me: usize, mut silence_changed: bool, net: &Network, env: &mut Env) -> bool {
        for _ in 0..STRIDE {
            let mut task = match self.task.take() {
                Some(task) => task,
                None if env.now < self.wake_at => break,
                None => match self.decide(&sites[me], env) {
                    Step::Exit => return false,
                    Step::Wait => {
                        // The real one samples its engine closely for as long as something is amiss.
                        self.wake_at = env.now + if self.uneasy { 1 } else { TICK };
                        break;
                    }
                    mut step => {
                        if let Step::Save(disk) = &mut step
                            && let Some(copy) =
                                disk.copy.as_mut().filter(|_| env.without(Sabotage::RewoundCopyVotesAtOnce))
                            && matches!(copy.state, CopyState::Settling(_))
                        {
                            copy.state = CopyState::Whole;
                        }
                        silence_changed = false;
                        Task::new(step, env)
                    }
                },
            };
            let distracted = silence_changed && matches!(task.step, Step::Survey { .. });
            let outcome = match distracted || self.is_interrupted(&task.step, &sites[me]) {
                true => Some(Outcome::Interrupted),
                false => task.advance(sites, me, net, env),
            };
            if env.risk(Fault::CrashInStep, if outcome.is_some() { 30 } else { 60 }) {
                note!(env, "{}: the agent dies at {} ({outcome:?})", sites[me].member, task.step);
                return false;
            }
            let Some(outcome) = outcome else {
                (self.task, env.busy) = (Some(task), true);
                break;
            };
            note!(env, "{}: {} -> {outcome:?}", sites[me].member, task.step);
            match (&task.step, &outcome) {
                (Step::Save(disk), Outcome::Done) => self.disk = (**disk).clone(),
                (Step::StartReplica | Step::StartLeader { .. }, Outcome::Done) => {
                    let leader =
                        sites.iter().find(|site| site.leads().is_some()).filter(|_| task.step == Step::StartReplica);
                    let floor = leader.map_or(0, |leader| leader.started.value);
                    sites[me].started.start(self.uplink.member.as_ref().map(|member| &member.spec), floor, env);
                }
                (Step::Measure | Step::Promote { .. } | Step::Enforce(_) | Step::Follow { .. }, _) => {
                    env.cue = Some(me)
                }
                _ => {}
            }
            self.agent.finished(&task.step, outcome, env.uptime());
            self.wake();
        }
        true
    }
}

pub(crate) fn turn(sites: &mut [Site], me: usize, net: &Network, api: &mut Api, env: &mut Env) -> Option<Straggler> {
    let mut process = sites[me].process.take_if(|process| env.now >= process.frozen_until)?;
    let node = sites[me].node;
    let news = process.uplink.hear(&sites[me].member, net.connects(node, API, env.now), process.uneasy, api, env);
    let silence_changed =
        process.listener.listen(|upstream| leader_at(sites, node, upstream, net, env.now).is_some(), env);
    if news || silence_changed {
        process.wake();
    }
    if !process.work(sites, me, silence_changed, net, env) {
        note!(env, "{}: the container ends", sites[me].member);
        sites[me].kill(env);
        return None;
    }
    let straggler = process.uplink.publish((&sites[me].member, node), net, api, env);
    sites[me].process = Some(process);
    straggler
}
