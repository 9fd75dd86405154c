//! A model of Valkey, as far as it differs from that of PostgreSQL. It confirms writes from memory, and a crash takes back
//! all that was not saved. Its clients send `WAIT 1`.
//!
//! Here a log's `flushed` part is what the server has taken in, and [`Data::saved`] is what outlives the server.

pub(crate) mod excuses;
pub(crate) mod steps;

use shoal_api::Position;

use crate::{
    Model, Sabotage,
    engine::Leading,
    env::{Env, note},
    ledger::Ledger,
    site::{Data, Site},
};

/// What a vote says. Serials rise with time, as offsets do across the restarts of a leader.
fn position(data: &Data) -> Position {
    let last = data.log[..if data.crashed { data.saved } else { data.log.len() }].last();
    last.map_or_else(Position::default, |record| Position { term: record.timeline, offset: record.serial.into() })
}

pub(crate) fn crash(data: &mut Data, env: &mut Env) {
    if env.model == Model::Cache {
        data.saved = 0;
    }
    data.log.truncate(if env.model == Model::Cache { 0 } else { env.index(data.saved, data.log.len()) });
    (data.flushed, data.replayed, data.crashed) = (data.log.len(), data.log.len(), true);
    data.oldest = 0;
}

/// The append-only file trails the memory.
pub(crate) fn save_now_and_then(data: &mut Data, env: &mut Env) {
    if env.model == Model::Persistent && !data.crashed && env.one_in(20) {
        data.saved = data.log.len();
    }
}

/// A replica that cannot go on from where it is takes all of its leader's data.
pub(crate) fn synchronise(data: &mut Data, theirs: &Data) {
    let (log, length) = (theirs.log.clone(), theirs.log.len());
    *data = Data { log, flushed: length, replayed: length, saved: length, ..Data::default() };
}

/// A replica without a vote is behind a relay, which hides its offset.
pub(crate) fn is_relayed(leading: &Leading, copy: &shoal_api::CopyId, env: &Env) -> bool {
    env.model.is_asynchronous() && !leading.in_force.voters.contains(copy) && !env.without(Sabotage::NonVoterConfirms)
}

pub(crate) fn lead(site: &mut Site, ledger: &mut Ledger, env: &mut Env) {
    let Site { engine: Some(engine), data: Some(data), member, .. } = site else { return };
    let Some(leading) = &mut engine.leading else { return };
    if !leading.promoted && env.now >= leading.due {
        data.append(leading.term, env);
        (leading.promoted, leading.barrier, data.crashed) = (true, Some(data.log.len() as u64), false);
        note!(env, "{member}: promoted in term {} at offset {}", leading.term, data.log.len());
        ledger.promoted(member, leading.term, &data.log, env);
    }
    if engine.open && !engine.closing {
        let is_alone = leading.in_force.voters.len() == 1 && leading.in_force.acks == 0;
        let furthest = leading.senders.iter().map(|sender| sender.link.flushed as usize).max().unwrap_or(0);
        let confirmed = if is_alone { data.log.len() } else { furthest };
        if confirmed > leading.visible {
            leading.visible = confirmed;
            ledger.acknowledged(member, leading.term, &data.log[..confirmed], env);
        }
        if env.one_in(2) {
            data.append(leading.term, env);
        }
    }
    (data.flushed, data.replayed) = (data.log.len(), data.log.len());
}
