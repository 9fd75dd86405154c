//! Calls elections and names their winners.

use shoal_api::{Complaint, CopyId, Election, Leadership, LeadershipSpec, Position, Quorum, Report, Term, Time};

use super::voters;
use crate::{
    roster::{Roster, Seat},
    runtime::{Actions, Stage, Timing},
};

/// How long a leader that is told to restart in place has for its checkpoint, its stop and its start.
const RESTART_PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
/// Members that elect for themselves may go on doing so after a recovery gave them up. The survivor's term must stay ahead.
const RECOVERY_LEAD: u32 = 10_000;

/// What a copy said in this term. It stays true after the pod that said it has gone.
struct Voice<'a> {
    seat: &'a Seat<'a>,
    copy: &'a CopyId,
    report: &'a Report,
}

fn voices<'a>(roster: &'a Roster, register: &LeadershipSpec) -> Vec<Voice<'a>> {
    let voice = |seat: &'a Seat| {
        let report = seat.member.report().filter(|report| report.term == register.term)?;
        Some(Voice { seat, copy: report.copy.as_ref()?, report })
    };
    roster.seats.iter().filter_map(voice).collect()
}

/// Raises the term if the leader gives up, or if enough voters have lost it to finish an election without it.
pub(super) fn call(
    roster: &Roster,
    register: &mut LeadershipSpec,
    now: Time,
    actions: &mut Actions<Leadership>,
) -> bool {
    let recovering = roster.slot().and_then(|slot| slot.recovery) == Some(register.term.next());
    let why = if recovering {
        Some(("a recover Operation asks for it".to_owned(), now))
    } else if roster.traits().elects {
        None
    } else {
        grievance(roster, register, now, actions)
    };
    let Some((why, since)) = why else { return false };

    register.term = register.term.next();
    register.next = None;
    register.election = Some(Election {
        previous: register.leader.take().or_else(|| register.election.take()?.previous),
        favourite: register.hand_over_to.take(),
        called_at: now,
        named_at: None,
        position: None,
    });
    actions.event("ElectionCalled", format!("term {}: {why}", register.term));
    actions.timings.push(Timing { stage: Stage::Detect, since, with_writes: true });
    true
}

/// Why the leader must go, and since when that has been so.
fn grievance(
    roster: &Roster,
    register: &LeadershipSpec,
    now: Time,
    actions: &mut Actions<Leadership>,
) -> Option<(String, Time)> {
    let leader = register.leading_member()?;
    let own = roster.seat(leader).and_then(|seat| seat.member.report()).filter(|report| report.term == register.term);
    // A leader that is the only voter just starts again, in the same term, unless it makes way for an upgrade.
    let has_rivals = register.quorum.voters.len() > 1 || register.hand_over_to.is_some();
    match own.and_then(|report| report.complaint) {
        Some(Complaint::CannotLead) => return Some((format!("{leader} cannot lead"), now)),
        Some(Complaint::EngineDown) if has_rivals => return Some((format!("the engine of {leader} is down"), now)),
        Some(Complaint::SteppedDown) if has_rivals => return Some((format!("{leader} has stepped down"), now)),
        _ => {}
    }
    // Its silence is then expected, and an election would undo what the restart is for.
    let restart =
        roster.slot().filter(|slot| slot.restarting.as_deref() == Some(leader)).and_then(|slot| slot.run_asked_at);
    if restart.is_some_and(|asked_at| !actions.reached(asked_at + RESTART_PATIENCE, now)) {
        return None;
    }
    let mut deaf = voices(roster, register);
    deaf.retain(|voice| {
        voice.report.complaint == Some(Complaint::LeaderSilent)
            && register.quorum.voters.contains(voice.copy)
            && voice.seat.report().is_some()
    });
    (deaf.len() >= register.quorum.reports_needed()).then(|| {
        let names: Vec<&str> = deaf.iter().map(|voice| voice.seat.name()).collect();
        let silence = deaf.iter().filter_map(|voice| voice.report.silence).max().map(|span| span.0).unwrap_or_default();
        let since = chrono::TimeDelta::from_std(silence).ok().and_then(|silence| now.checked_sub_signed(silence));
        (format!("{leader} does not answer {}", names.join(", ")), since.unwrap_or(now))
    })
}

/// Whether a log that ends here is certain to hold every acknowledged commit.
///
/// With enough votes the old leader can acknowledge nothing more, and the highest of any such set holds all that it did
/// acknowledge. The old leader's own vote proves both on its own.
///
/// A server that has crashed may have lost what it confirmed, so its vote proves nothing about the others. It counts only
/// once every voter has answered, when waiting cannot turn up a longer log.
pub(super) fn is_safe(roster: &Roster, register: &LeadershipSpec, position: Position) -> bool {
    let mut outranked = voices(roster, register);
    if !outranks_everyone(roster, register, position) {
        outranked.retain(|voice| !voice.report.crashed);
    }
    outranked.retain(|voice| {
        register.quorum.voters.contains(voice.copy) && voice.report.position.is_some_and(|other| other <= position)
    });
    let previous = register.election.as_ref().and_then(|election| election.previous.as_ref());
    outranked.len() >= register.quorum.reports_needed() || outranked.iter().any(|voice| Some(voice.copy) == previous)
}

/// Whether every voter has voted with no more than `position`, or has said that its copy is erased or damaged.
fn outranks_everyone(roster: &Roster, register: &LeadershipSpec, position: Position) -> bool {
    register.quorum.voters.iter().all(|voter| {
        let Some(seat) = roster.seat(voter.member()) else { return false };
        let Some(report) = seat.member.report().filter(|report| report.term == register.term) else { return false };
        let is_erased = report.copy.as_ref() != Some(voter);
        is_erased || report.position.map_or(seat.is_damaged(), |other| other <= position)
    })
}

/// Names a copy that is certain to hold every acknowledged commit. The clock only chooses among such copies.
pub(super) fn name(roster: &Roster, register: &mut LeadershipSpec, now: Time, actions: &mut Actions<Leadership>) {
    let Some(election) = register.election.clone() else { return };
    let voices = voices(roster, register);
    let all: Vec<(&Voice, Position)> =
        voices.iter().filter_map(|voice| Some((voice, voice.report.position?))).collect();
    let votes: Vec<_> = all.iter().filter(|(voice, _)| register.quorum.voters.contains(voice.copy)).collect();
    let was_leader = |voice: &Voice| election.previous.as_ref() == Some(voice.copy);

    let merits = |voice: &Voice| {
        let favoured = election.favourite.as_deref().is_none_or(|name| name == voice.seat.name());
        [
            !voice.seat.is_leaving() && voice.seat.report().is_some(),
            !voice.seat.member.spec.retiring,
            favoured,
            !was_leader(voice),
        ]
    };
    // An asynchronous leader has answered every write that it holds, so no copy with less replaces it. The exception is a
    // leader that no replica has followed in its term: they cannot reach it, and it would win for ever without serving.
    let is_unreachable = |voice: &Voice, position: Position| {
        let mut others = votes.iter().filter(|(other, _)| !was_leader(other));
        !voice.seat.is_leaving() && others.all(|(_, other)| other.term < position.term)
    };
    let former = votes.iter().find(|(voice, _)| roster.traits().is_asynchronous && was_leader(voice));
    let least = former.filter(|(voice, position)| !is_unreachable(voice, *position)).map(|vote| vote.1);
    let best = votes
        .iter()
        .filter(|(_, position)| Some(*position) >= least)
        // An engine that elects for itself is overruled only by a recovery.
        .filter(|(_, position)| !roster.traits().elects && is_safe(roster, register, *position))
        .max_by_key(|(voice, position)| {
            // After a crash a position is only a lower bound. Of the copies that tie, the leader's got each write first.
            let may_hold_more =
                voice.report.crashed && was_leader(voice) && votes.iter().all(|vote| vote.0.report.crashed);
            (may_hold_more, merits(voice), *position)
        });
    let mut out_of_patience = || actions.reached(election.called_at + register.timing.failure_timeout.0, now);

    let (winner, position) = match best {
        Some((voice, position)) => {
            let everyone_voted = votes.len() == register.quorum.voters.len();
            if !(merits(voice) == [true; 4] || everyone_voted || out_of_patience()) {
                return;
            }
            (voice.copy, *position)
        }
        None if roster.slot().and_then(|slot| slot.recovery) == Some(register.term) && out_of_patience() => {
            let Some((survivor, position)) = all.iter().max_by_key(|(_, position)| *position) else { return };
            register.quorum =
                Quorum { voters: vec![survivor.copy.clone()], acks: voters::least_acks(&roster.formation.spec) };
            if roster.traits().elects {
                register.term = Term(register.term.0.saturating_add(RECOVERY_LEAD));
            }
            actions.event("DataLossAccepted", format!("{} leads without a safe election", survivor.seat.name()));
            (survivor.copy, *position)
        }
        None => return,
    };
    actions.event("LeaderNamed", format!("{} leads term {}", winner.member(), register.term));
    actions.timings.push(Timing { stage: Stage::Fence, since: election.called_at, with_writes: false });
    actions.timings.push(Timing { stage: Stage::Elect, since: now, with_writes: true });
    register.leader = Some(winner.clone());
    let position = roster.traits().is_asynchronous.then_some(position);
    register.election = Some(Election { named_at: Some(now), position, ..election });
}
