//! What the agent's steps do to the model of Valkey.

use shoal_agent::protocol::{Manner, Outcome, Step};
use shoal_api::{Quorum, Term};

use super::position;
use crate::{
    Sabotage,
    engine::{Engine, Leading, Source},
    env::{Env, Millis},
    site::{Data, Site},
    steps::{DONE, NOT_RUNNING, Progress, leading},
};

/// `began` is when the step did.
pub(crate) fn perform(step: &Step, began: Millis, site: &mut Site, env: &mut Env) -> Progress {
    match step {
        Step::Save(disk) => site.disk = (**disk).clone(),
        Step::Initialise => site.data = Some(Data::default()),
        // A replica fills itself as it begins to follow.
        Step::Clone { .. } => {
            (site.data, site.condemned) = (Some(Data { consistent_at: usize::MAX, ..Data::default() }), None);
        }
        Step::StartReplica => start(site, None, env)?,
        Step::StartLeader { term, quorum } => start(site, Some((*term, quorum)), env)?,
        Step::Measure => return measure(site, env),
        Step::Stop(_) if site.engine.is_none() => {}
        Step::Stop(Manner::Abrupt) => end(site, env),
        Step::Detach if site.leads().is_some() && env.without(Sabotage::DeposedLeaderIsKilled) => end(site, env),
        _ => return tell(step, began, site, env),
    }
    DONE
}

/// Ending a leader that works is the agent's own doing, and no fault.
fn end(site: &mut Site, env: &mut Env) {
    let is_needless = site.leads().is_some() && site.engine.as_ref().is_some_and(|engine| engine.runs(env.now));
    site.kill_engine(env);
    site.data.iter_mut().for_each(|data| data.is_loss_needless = is_needless);
}

fn start(site: &mut Site, led: Option<(Term, &Quorum)>, env: &mut Env) -> Result<(), &'static str> {
    let data = site.data.as_ref().ok_or("the server does not start")?;
    if data.crashed && led.is_some_and(|(_, quorum)| quorum.voters.len() > 1) {
        return Err("it leads again only if it is elected");
    }
    let leading = led.map(|(term, quorum)| leading(term, quorum, env));
    site.engine = Some(Engine { up_at: env.after(200), leading, ..Engine::default() });
    Ok(())
}

fn measure(site: &Site, env: &Env) -> Progress {
    let data = site.data.as_ref().ok_or("there is no log")?;
    if site.engine.as_ref().is_some_and(|engine| env.now < engine.frozen.1) {
        return Err("the server does not answer");
    }
    let admits_crash = data.crashed && !env.without(Sabotage::CrashedVoteCounts);
    Ok(Some(if admits_crash { Outcome::MeasuredAfterCrash } else { Outcome::Measured }(position(data))))
}

/// The steps that need a running server. One that stays frozen is ended.
fn tell(step: &Step, began: Millis, site: &mut Site, env: &mut Env) -> Progress {
    let Site { engine: Some(engine), data: Some(data), .. } = site else { return Err(NOT_RUNNING) };
    if env.now < engine.frozen.1 && env.now >= began + env.failure_timeout * 2 {
        site.kill_engine(env);
        return Err("the server does not answer");
    } else if !engine.runs(env.now) {
        return Ok(None);
    }
    match step {
        Step::Open => engine.open = true,
        Step::Follow { upstream, copy } => {
            let source = Source { upstream: *upstream, copy: copy.clone() };
            (engine.told, engine.source, engine.stream) = (Some(*upstream), Some((source, Millis::MAX)), None);
        }
        Step::Detach => detach(engine, data),
        Step::Promote { term, quorum } if engine.leading.is_none() => {
            detach(engine, data);
            (engine.open, engine.leading) = (false, Some(leading(*term, quorum, env)));
            return Ok(None);
        }
        Step::Promote { .. } if engine.leading.as_ref().is_some_and(|leading| !leading.promoted) => return Ok(None),
        Step::Promote { .. } => {}
        Step::Enforce(quorum) => enforce(engine.leading.as_mut().ok_or("a replica has no quorum")?, quorum, data),
        Step::Stop(manner) => {
            engine.closing = true;
            let senders = engine.leading.iter().flat_map(|leading| &leading.senders);
            let is_behind = senders.map(|sender| sender.link.applied).any(|at| at < data.log.len() as u64);
            if is_behind && env.now < began + env.failure_timeout {
                return Ok(None);
            }
            detach(engine, data);
            if *manner == Manner::Clean {
                data.saved = if data.crashed { data.saved } else { data.log.len() };
                site.engine = None;
            }
        }
        _ => return Err("it is not a step of this engine"),
    }
    DONE
}

fn detach(engine: &mut Engine, data: &mut Data) {
    engine.open &= engine.leading.take().is_none();
    (engine.told, engine.source, engine.stream, engine.closing) = (None, None, None, false);
    (data.flushed, data.replayed) = (data.log.len(), data.log.len());
}

/// A removed voter's link ends at once.
fn enforce(leading: &mut Leading, quorum: &Quorum, data: &Data) {
    let old = std::mem::replace(&mut leading.in_force, quorum.clone());
    leading
        .senders
        .retain(|sender| quorum.voters.contains(&sender.link.copy) || !old.voters.contains(&sender.link.copy));
    (leading.told, leading.barrier) = (quorum.clone(), Some(data.log.len() as u64));
}
