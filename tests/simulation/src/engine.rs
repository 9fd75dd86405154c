//! A model of PostgreSQL: it writes, streams, flushes, replays, and acknowledges by the quorum that is in force.
//! The [model of Valkey](asynchronous) shares its connections.

use shoal_agent::protocol::{Leader, Link, Mode, Replica, Upstream, View};
use shoal_api::{CopyId, Quorum, Term};

use crate::{
    Sabotage, asynchronous,
    env::{Env, Millis, note},
    ledger::Ledger,
    network::Network,
    site::{Data, Site, continues, leader_at},
};

/// How many failure timeouts of silence end a connection, or show an engine to be hung.
const PATIENCE: Millis = 3;

#[derive(Clone, PartialEq)]
pub(crate) struct Source {
    pub(crate) upstream: Upstream,
    pub(crate) copy: CopyId,
}

/// A replica's end of a connection.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    serial: u32,
    leader: usize,
    heard_at: Millis,
}

/// A leader's end of a connection.
pub(crate) struct Sender {
    serial: u32,
    replica: usize,
    heard_at: Millis,
    pub(crate) link: Link,
}

#[derive(Default)]
pub(crate) struct Leading {
    pub(crate) term: Term,
    pub(crate) promoted: bool,
    pub(crate) told: Quorum,
    /// What commits wait for. It follows `told` after a while.
    pub(crate) in_force: Quorum,
    pub(crate) barrier: Option<u64>,
    /// When it takes its next step towards being promoted and having a barrier.
    pub(crate) due: Millis,
    pub(crate) senders: Vec<Sender>,
    /// Removed voters whose senders have not heard of that. Only sabotage leaves any.
    pub(crate) lingering: Vec<CopyId>,
    /// How much of the log a client can read: all that it started with, and what it has acknowledged since.
    pub(crate) visible: usize,
}

#[derive(Default)]
pub(crate) struct Engine {
    pub(crate) up_at: Millis,
    /// From when and until when it is frozen.
    pub(crate) frozen: (Millis, Millis),
    pub(crate) open: bool,
    /// It is shutting down, and takes no more writes.
    pub(crate) closing: bool,
    /// Whom its agent has told it to receive from.
    pub(crate) told: Option<Upstream>,
    /// Whom it does receive from, and until when. Only sabotage makes that differ from `told`.
    pub(crate) source: Option<(Source, Millis)>,
    pub(crate) stream: Option<Stream>,
    pub(crate) replay_blocked_until: Millis,
    pub(crate) leading: Option<Leading>,
}

impl Engine {
    pub(crate) fn runs(&self, now: Millis) -> bool {
        now >= self.up_at && now >= self.frozen.1
    }

    pub(crate) fn answers(&self, data: &Data, now: Millis) -> bool {
        now >= self.up_at && data.replayed >= data.consistent_at
    }
}

impl Leading {
    /// Whether this copy's word counts towards a commit.
    pub(crate) fn counts(&self, copy: &CopyId, env: &Env) -> bool {
        self.in_force.voters.contains(copy) || self.lingering.contains(copy) || env.without(Sabotage::EngineToldFirst)
    }

    /// How much of the log enough replicas have confirmed.
    fn confirmed(&self, flushed: usize, env: &Env) -> usize {
        let offsets = || {
            let voters = self.senders.iter().filter(|sender| self.counts(&sender.link.copy, env));
            voters.map(|sender| sender.link.flushed as usize)
        };
        match usize::from(self.in_force.acks) {
            0 => flushed,
            acks => offsets().filter(|at| offsets().filter(|other| other >= at).count() >= acks).max().unwrap_or(0),
        }
    }
}

/// What the agent sees of the engine.
pub(crate) fn observe(site: &Site, env: &Env) -> View {
    let (Some(engine), Some(data)) = (&site.engine, &site.data) else {
        return View { has_data: site.data.is_some(), is_full: false, mode: Mode::Stopped };
    };
    let mode = match &engine.leading {
        _ if (engine.frozen.0 + env.failure_timeout * PATIENCE..engine.frozen.1).contains(&env.now) => Mode::Hung,
        None => Mode::Replica(Replica {
            answering: engine.answers(data, env.now),
            upstream: engine.told,
            receiving: engine.told.is_some() && engine.stream.is_some() && engine.answers(data, env.now),
            open: engine.open,
        }),
        Some(leading) => Mode::Leader(Leader {
            term: leading.term,
            answering: leading.promoted && env.now >= engine.up_at,
            open: engine.open,
            quorum: leading.told.clone(),
            barrier: leading.barrier,
            offset: data.flushed as u64,
            links: leading.senders.iter().map(|sender| sender.link.clone()).collect(),
        }),
    };
    View { has_data: true, is_full: false, mode }
}

pub(crate) fn turn(sites: &mut [Site], me: usize, net: &Network, ledger: &mut Ledger, env: &mut Env) {
    let Some(engine) = sites[me].engine.as_mut().filter(|engine| engine.runs(env.now)) else { return };
    let is_leading = engine.leading.is_some();
    if engine.source.take_if(|(_, until)| env.now >= *until).is_some() {
        engine.stream = None;
    }
    let is_connected = engine.stream.is_some();
    sites[me].data.iter_mut().for_each(|data| asynchronous::save_now_and_then(data, env));
    if is_leading {
        hang_up_on_the_dead(sites, me, net, env);
        return if env.model.is_asynchronous() { asynchronous::lead } else { lead }(&mut sites[me], ledger, env);
    }
    if !is_connected {
        connect(sites, me, net, env);
    }
    receive(sites, me, net, env);
    if let Site { engine: Some(engine), data: Some(data), .. } = &mut sites[me]
        && env.now >= engine.replay_blocked_until
        && !env.dawdles()
    {
        data.replayed = data.flushed;
    }
}

fn lead(site: &mut Site, ledger: &mut Ledger, env: &mut Env) {
    let Site { engine: Some(engine), data: Some(data), member, .. } = site else { return };
    let Some(leading) = &mut engine.leading else { return };
    if !env.dawdles() {
        data.sync();
        data.replayed = data.flushed;
    }
    if leading.barrier.is_none() && env.now >= leading.due {
        (leading.due, env.busy) = (env.after(40), true);
        if !leading.promoted {
            let timeline = if env.without(Sabotage::TimelineIsNotTerm) { data.end().term.next() } else { leading.term };
            data.append(timeline, env);
            data.sync();
            (leading.promoted, leading.visible) = (true, data.log.len());
            note!(env, "{member}: promoted in term {} at offset {}", leading.term, data.log.len());
            ledger.promoted(member, leading.term, &data.log, env);
        } else if leading.in_force != leading.told {
            let (old, new) = (std::mem::replace(&mut leading.in_force, leading.told.clone()), &leading.told);
            let is_removed = |copy: &CopyId| old.voters.contains(copy) && !new.voters.contains(copy);
            if env.without(Sabotage::RemovedSenderLivesOn) {
                leading.lingering.extend(old.voters.iter().filter(|copy| is_removed(copy)).cloned());
            } else {
                leading.senders.retain(|sender| !is_removed(&sender.link.copy));
            }
        } else {
            let hasty = engine.open && env.without(Sabotage::NoWaitForNextVoters);
            leading.barrier = Some(if hasty { 0 } else { data.flushed as u64 });
        }
    }
    if !engine.open {
        return;
    }
    // Clients reach every open leader, through sessions that were open before any partition.
    ledger.read(member, &data.log[..leading.visible], env);
    let confirmed = leading.confirmed(data.flushed, env);
    if confirmed > leading.visible && !engine.closing {
        leading.visible = confirmed;
        ledger.acknowledged(member, leading.term, &data.log[..confirmed], env);
    }
    if !engine.closing && env.one_in(2) {
        data.append(data.end().term, env);
    }
}

fn hang_up_on_the_dead(sites: &mut [Site], me: usize, net: &Network, env: &mut Env) {
    let Some(mut engine) = sites[me].engine.take() else { return };
    if let Some(leading) = &mut engine.leading {
        leading.senders.retain(|sender| {
            let replica = &sites[sender.replica];
            let stream = replica.engine.as_ref().and_then(|engine| engine.stream);
            let closed = stream.is_none_or(|stream| stream.serial != sender.serial);
            let known_closed = closed && net.carries(replica.node, sites[me].node, env.now);
            !known_closed && env.now < sender.heard_at + env.failure_timeout * PATIENCE
        });
    }
    sites[me].engine = Some(engine);
}

/// A receiver needs its term's slot, free, on a leader whose log continues its own.
fn connect(sites: &mut [Site], me: usize, net: &Network, env: &mut Env) -> Option<()> {
    let (source, _) = sites[me].engine.as_ref()?.source.as_ref()?;
    let leader = leader_at(sites, sites[me].node, source.upstream, net, env.now)?;
    let [replica, upstream] = sites.get_disjoint_mut([me, leader]).ok()?;
    let (engine, data, theirs) = (replica.engine.as_mut()?, replica.data.as_mut()?, upstream.data.as_ref()?);
    let (leading, (source, _)) = (upstream.engine.as_mut()?.leading.as_mut()?, engine.source.as_ref()?);
    let has_slot = theirs.slots.iter().any(|(term, copy)| *term == leading.term && *copy == source.copy)
        && leading.senders.iter().all(|sender| sender.link.copy != source.copy);
    let fits = continues(&theirs.log, &data.log) && data.log.len() >= theirs.oldest;
    let is_asynchronous = env.model.is_asynchronous();
    if !has_slot || !(is_asynchronous || fits) || data.replayed < data.log.len() || env.dawdles() {
        return None;
    }
    if is_asynchronous && (!fits || data.crashed || data.log.is_empty()) {
        asynchronous::synchronise(data, theirs);
    }
    let (serial, heard_at) = (env.serial(), env.now);
    let flushed = if asynchronous::is_relayed(leading, &source.copy, env) { 0 } else { data.flushed as u64 };
    let link = Link { copy: source.copy.clone(), flushed, applied: data.replayed as u64 };
    leading.senders.push(Sender { serial, replica: me, heard_at, link });
    engine.stream = Some(Stream { serial, leader, heard_at });
    data.last_source = Some(source.clone());
    note!(env, "{}: streams from {} at offset {}", replica.member, upstream.member, data.log.len());
    Some(())
}

/// The log goes one way and confirmations the other, and a partition may stop either.
fn receive(sites: &mut [Site], me: usize, net: &Network, env: &mut Env) -> Option<()> {
    if !env.dawdles() && env.now >= sites[me].unsynced_until {
        sites[me].data.as_mut()?.sync();
    }
    let stream = sites[me].engine.as_ref()?.stream?;
    let [replica, upstream] = sites.get_disjoint_mut([me, stream.leader]).ok()?;
    let (engine, data, now) = (replica.engine.as_mut()?, replica.data.as_mut()?, env.now);
    let awake = upstream.engine.as_ref().is_none_or(|engine| engine.runs(now));
    let hears = awake && net.carries(upstream.node, replica.node, now);
    let leading = upstream.engine.as_mut().and_then(|engine| engine.leading.as_mut());
    let own = engine.source.as_ref().map(|(source, _)| &source.copy);
    let is_relayed =
        leading.as_deref().zip(own).is_some_and(|(leading, own)| asynchronous::is_relayed(leading, own, env));
    let sender = leading.and_then(|leading| leading.senders.iter_mut().find(|sender| sender.serial == stream.serial));
    let theirs = upstream.data.as_ref().filter(|theirs| data.log.len() >= theirs.oldest);
    let ends = sender.zip(theirs);
    if if hears { ends.is_none() } else { now >= stream.heard_at + env.failure_timeout * PATIENCE } {
        engine.stream = None;
        note!(env, "{}: loses its stream at offset {}", replica.member, data.log.len());
        return None;
    }
    let (sender, theirs) = ends?;
    if awake && net.carries(replica.node, upstream.node, now) {
        let flushed = if is_relayed { 0 } else { data.flushed as u64 };
        (sender.link.flushed, sender.link.applied, sender.heard_at) = (flushed, data.replayed as u64, now);
    }
    if hears {
        engine.stream = Some(Stream { heard_at: now, ..stream });
        let most = if now < replica.slow_until { usize::from(env.one_in(12)) } else { usize::MAX };
        data.log.extend(theirs.log.get(data.log.len()..theirs.flushed)?.iter().take(most));
    }
    Some(())
}
