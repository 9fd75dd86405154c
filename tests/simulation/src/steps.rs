//! What each of the agent's steps does to the model engine, in the stages at which a crash can find it.

use shoal_agent::protocol::{Manner, Outcome, Relation, Step, Upstream};
use shoal_api::{CopyId, Position, Quorum, Term};

use crate::{
    Sabotage, asynchronous,
    engine::{Engine, Leading, Source},
    env::{Env, Millis},
    network::Network,
    site::{Data, Site, leader_at},
};

/// A step under way.
pub(crate) struct Task {
    pub(crate) step: Step,
    began: Millis,
    due: Millis,
    /// Whether its first stage is behind it.
    midway: bool,
}

/// `None` while the step goes on.
pub(crate) type Progress = Result<Option<Outcome>, &'static str>;

pub(crate) const DONE: Progress = Ok(Some(Outcome::Done));
pub(crate) const NOT_RUNNING: &str = "the server is not running";

impl Task {
    pub(crate) fn new(step: Step, env: &mut Env) -> Self {
        let due = if env.dawdles() { env.after(60) } else { env.now };
        Self { step, began: env.now, due, midway: false }
    }

    pub(crate) fn advance(&mut self, sites: &mut [Site], me: usize, net: &Network, env: &mut Env) -> Option<Outcome> {
        if env.now < self.due {
            return None;
        }
        let midway = self.midway;
        let progress = match &self.step {
            Step::Survey { upstream, copy } => self.survey(sites, me, *upstream, copy.as_ref(), net, env),
            step if env.model.is_asynchronous() => asynchronous::steps::perform(step, self.began, &mut sites[me], env),
            Step::Clone { upstream, copy } | Step::Rewind { upstream, copy } => {
                let (upstream, copy) = (*upstream, copy.clone());
                self.copy(sites, me, upstream, &copy, net, env)
            }
            _ => self.local(&mut sites[me], env),
        };
        if self.midway && !midway {
            self.due = env.after(300);
        }
        progress.unwrap_or_else(|why| Some(Outcome::Failed(why.to_owned())))
    }

    fn local(&mut self, site: &mut Site, env: &mut Env) -> Progress {
        match &self.step {
            Step::Save(disk) => site.disk = (**disk).clone(),
            Step::Initialise if !self.midway => {
                (site.data, self.midway) = (torn(env), true);
                return Ok(None);
            }
            Step::Initialise => {
                let data = site.data.insert(Data::default());
                data.append(Term::FIRST, env);
                data.sync();
            }
            Step::Measure => return measure(site, env).map(|end| Some(Outcome::Measured(end))),
            Step::StartReplica => start(site, None, env)?,
            Step::StartLeader { term, quorum } => start(site, Some(leading(*term, quorum, env)), env)?,
            Step::Stop(manner) => return self.stop(site, *manner, env),
            _ => return self.tell(site, env),
        }
        DONE
    }

    /// The steps that need a running engine.
    fn tell(&mut self, site: &mut Site, env: &mut Env) -> Progress {
        let Site { engine: Some(engine), data: Some(data), .. } = site else {
            return if self.step == Step::Detach { DONE } else { Err(NOT_RUNNING) };
        };
        let responds = engine.runs(env.now) && engine.answers(data, env.now);
        match &self.step {
            Step::Open => engine.open = true,
            Step::Enforce(quorum) => {
                let leading = engine.leading.as_mut().ok_or("a replica has no quorum")?;
                (leading.told, leading.barrier, leading.due) = (quorum.clone(), None, env.after(100));
            }
            Step::Follow { upstream, copy } => {
                data.sync();
                let source = Source { upstream: *upstream, copy: copy.clone() };
                (engine.told, engine.source, engine.stream) = (Some(*upstream), Some((source, Millis::MAX)), None);
                engine.replay_blocked_until = 0;
            }
            Step::Detach if env.without(Sabotage::ReceiverOutlivesDetach) => {
                engine.told = None;
                engine.source.iter_mut().for_each(|(_, until)| *until = env.now + 3000);
            }
            Step::Detach if responds => (engine.told, engine.source, engine.stream) = (None, None, None),
            Step::Detach => site.kill_engine(env),
            // A query to a frozen server waits, for as long as the agent lets it.
            Step::Drain | Step::Promote { .. } if !engine.runs(env.now) => return Ok(None),
            Step::Drain | Step::Promote { .. } if !responds => return Err("the server does not answer"),
            Step::Drain => {
                data.sync();
                (data.replayed, site.engine) = (data.flushed, None);
            }
            Step::Promote { term, quorum } if engine.leading.is_none() => {
                data.sync();
                (data.replayed, engine.open) = (data.flushed, false);
                (engine.told, engine.source, engine.stream) = (None, None, None);
                engine.leading = Some(leading(*term, quorum, env));
                return Ok(None);
            }
            Step::Promote { .. } if site.leads().is_none() => return Ok(None),
            Step::Promote { .. } => {}
            _ => return Err("the model engine has yet to learn this step"),
        }
        DONE
    }

    /// A leader that stops cleanly writes a last record, and gives its replicas a while to fetch it.
    fn stop(&mut self, site: &mut Site, manner: Manner, env: &mut Env) -> Progress {
        if let Site { engine: Some(engine), data: Some(data), .. } = site
            && manner != Manner::Abrupt
            && engine.runs(env.now)
        {
            if let Some(leading) = engine.leading.as_ref().filter(|leading| leading.promoted) {
                if !std::mem::replace(&mut engine.closing, true) {
                    data.append(data.end().term, env);
                }
                let behind = leading.senders.iter().any(|sender| sender.link.flushed < data.log.len() as u64);
                if behind && env.now < self.began + env.failure_timeout {
                    return Ok(None);
                }
            }
            data.sync();
        }
        site.kill_engine(env);
        DONE
    }

    /// Finds the leader, and has it keep its log for a copy.
    fn reserve(
        &self,
        (sites, me): (&mut [Site], usize),
        upstream: Upstream,
        copy: Option<&CopyId>,
        net: &Network,
        env: &Env,
    ) -> Result<Option<usize>, &'static str> {
        let Some(leader) = leader_at(sites, sites[me].node, upstream, net, env.now) else {
            let late = self.midway || env.now >= self.began + env.failure_timeout * 2;
            return if late { Err("the leader does not answer") } else { Ok(None) };
        };
        let slots = &mut sites[leader].data.as_mut().ok_or(NOT_RUNNING)?.slots;
        let slot = copy.map(|copy| (upstream.term, copy.clone())).filter(|slot| !slots.contains(slot));
        slots.extend(slot);
        Ok(Some(leader))
    }

    fn survey(
        &self,
        sites: &mut [Site],
        me: usize,
        upstream: Upstream,
        copy: Option<&CopyId>,
        net: &Network,
        env: &Env,
    ) -> Progress {
        let Some(leader) = self.reserve((sites, me), upstream, copy, net, env)? else { return Ok(None) };
        let theirs = sites[leader].data.as_ref().ok_or(NOT_RUNNING)?;
        let relation = match copy.and(sites[me].data.as_ref()).map(Data::end) {
            None => Relation::Clone,
            Some(_) if env.model.is_asynchronous() => Relation::Follow,
            Some(end) => {
                // Like the real one, it goes by timelines and offsets, and never compares records.
                let at = end.offset as usize;
                let is_prefix = end.term == theirs.end().term || (at <= theirs.log.len() && theirs.position(at) == end);
                match is_prefix {
                    true if at >= theirs.oldest => Relation::Follow,
                    true => Relation::Clone,
                    false => Relation::Rewind,
                }
            }
        };
        if relation != Relation::Follow {
            sites[me].condemned = sites[me].disk.copy.as_ref().map(|copy| copy.id.clone());
        }
        Ok(Some(Outcome::Surveyed(relation)))
    }

    /// Clones or rewinds. A rewound copy may need more log than it was given before it is consistent.
    fn copy(
        &mut self,
        sites: &mut [Site],
        me: usize,
        upstream: Upstream,
        copy: &CopyId,
        net: &Network,
        env: &mut Env,
    ) -> Progress {
        let leader = match self.reserve((sites, me), upstream, Some(copy), net, env) {
            Ok(Some(leader)) => leader,
            Ok(None) => return Ok(None),
            Err(why) if !self.midway && matches!(self.step, Step::Rewind { .. }) => {
                return Ok(Some(Outcome::NotBegun(why.into())));
            }
            Err(why) => return Err(why),
        };
        if !self.midway {
            (sites[me].data, self.midway) = (torn(env), true);
            return Ok(None);
        }
        let theirs = sites[leader].data.as_ref().ok_or(NOT_RUNNING)?;
        let branch = theirs.log.iter().position(|record| record.timeline == theirs.end().term).unwrap_or(0) + 1;
        let length = env.index(branch.max(theirs.flushed.saturating_sub(3)).min(theirs.flushed), theirs.flushed);
        let consistent_at = if matches!(self.step, Step::Rewind { .. }) { theirs.flushed } else { length };
        let log = theirs.log[..length].to_vec();
        sites[me].data = Some(Data { log, flushed: length, consistent_at, ..Data::default() });
        sites[me].condemned = None;
        DONE
    }
}

/// Half-written files may or may not look like an engine's.
fn torn(env: &mut Env) -> Option<Data> {
    env.one_in(2).then(|| Data { torn: true, ..Data::default() })
}

pub(crate) fn leading(term: Term, quorum: &Quorum, env: &mut Env) -> Leading {
    Leading { term, told: quorum.clone(), in_force: quorum.clone(), due: env.after(80), ..Leading::default() }
}

fn start(site: &mut Site, mut leading: Option<Leading>, env: &mut Env) -> Result<(), &'static str> {
    let data = site.data.as_mut().filter(|data| !data.torn).ok_or("the server does not start")?;
    data.sync();
    let mut source = None;
    match &mut leading {
        Some(leading) => (leading.promoted, leading.visible) = (true, data.log.len()),
        None => {
            data.slots.clear();
            source = data.last_source.clone().filter(|_| env.without(Sabotage::StartsWithOldUpstream));
        }
    }
    let source = source.map(|source| (source, Millis::MAX));
    site.engine = Some(Engine { up_at: env.after(200), leading, source, ..Engine::default() });
    Ok(())
}

fn measure(site: &mut Site, env: &Env) -> Result<Position, &'static str> {
    let data = site.data.as_mut().filter(|data| !data.torn).ok_or("there is no log")?;
    if !env.without(Sabotage::PositionNotSynced) {
        data.sync();
    }
    let end = data.end();
    Ok(match (env.sabotage, &data.last_source) {
        (Some(Sabotage::PositionIsReplayed), _) => data.position(data.replayed),
        (Some(Sabotage::TermOfLastUpstream), Some(source)) => {
            Position { term: end.term.max(source.upstream.term), ..end }
        }
        _ => end,
    })
}
