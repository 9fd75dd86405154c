//! Changes the voters and the acknowledgements, one safe step at a time.
//!
//! Adding a voter or lowering `acks` makes elections ask for more, so it is recorded first and the engine follows.
//! Removing a voter or raising `acks` lets them ask for less, so it goes through `next` and is recorded only once the
//! leader confirms that the engine enforces it and that its voters hold the whole log.
//!
//! On an asynchronous engine the client chooses how many replicas confirm a write, and `WAIT 1` must be enough. So `acks`
//! is at most 1, and an election needs all voters but one. To let such a database survive one failure after another, a
//! voter that stays away is removed, and joins again when it has caught up.

use shoal_api::{
    CopyId, Durability, FormationSpec, Leadership, LeadershipSpec, MAX_VOTERS, Quorum, StandbyState, Time,
};

use crate::{roster::Roster, runtime::Actions};

/// For how many failure timeouts a voter of an asynchronous engine may be down before it is removed.
const ABSENCE_LIMIT: u32 = 5;

/// The fewest acknowledgements that a database accepts. One member has no one to wait for.
pub(super) fn least_acks(formation: &FormationSpec) -> u8 {
    u8::from(formation.durability == Durability::Strict && formation.members > 1)
}

pub(super) fn adjust(roster: &Roster, register: &mut LeadershipSpec, now: Time, actions: &mut Actions<Leadership>) {
    let Some(report) = roster.leader_report() else { return };
    if report.confirmed == Some(register.revision)
        && let Some(next) = register.next.take()
    {
        return record(register, next, actions);
    }

    let formation = &roster.formation.spec;
    let Quorum { voters, acks } = register.quorum.clone();
    let count =
        |copies: &[CopyId], state| copies.iter().filter(|copy| report.standby(copy) == Some(state)).count() as u8;
    let is_wanted = |copy: &CopyId| {
        let seat = roster.seat(copy.member()).filter(|seat| !seat.member.spec.retiring && !roster.is_denied_vote(seat));
        // Until a new pod's agent has spoken, its volume is taken to hold what it did.
        let holds_it = seat.is_some_and(|seat| seat.report().is_none_or(|report| report.copy.as_ref() == Some(copy)));
        holds_it && !register.retired.iter().any(|retired| retired == copy.member())
    };
    let is_asynchronous = roster.traits().is_asynchronous;
    let mut is_absent = |copy: &CopyId| {
        let is_gone = report.standby(copy) == Some(StandbyState::Gone);
        let down = roster.seat(copy.member()).filter(|seat| is_gone && seat.trouble().is_some());
        let limit = register.timing.failure_timeout.0 * ABSENCE_LIMIT;
        is_asynchronous && down.is_some_and(|seat| actions.reached(seat.changed_at() + limit, now))
    };
    let stays = |copy: &&CopyId| register.leader.as_ref() == Some(copy) || (is_wanted(copy) && !is_absent(copy));
    let staying: Vec<CopyId> = voters.iter().filter(stays).cloned().collect();
    let connected = count(&staying, StandbyState::Current) + count(&staying, StandbyState::Lagging);
    let caught_up = roster.seats.iter().filter(|seat| roster.keeps_up(seat)).filter_map(|seat| seat.copy());
    let joining: Vec<CopyId> = caught_up.filter(|copy| !voters.contains(copy) && is_wanted(copy)).cloned().collect();

    // A commit on a majority: writes and elections then survive the same number of failures.
    let size = staying.len() as u8;
    let majority = (size.min(formation.members) / 2).min(if is_asynchronous { 1 } else { u8::MAX });
    let due = match formation.durability {
        Durability::Strict => majority.max(least_acks(formation).min(acks)),
        Durability::Preferred => majority.min(size.saturating_sub(1 + count(&staying, StandbyState::Gone))),
    };

    register.next = None;
    if is_asynchronous && acks > 1 {
        // An earlier release asked for a majority, which `WAIT 1` does not give.
        record(register, Quorum { voters, acks: 1 }, actions);
    } else if staying.len() < voters.len() && connected >= acks {
        // Removal comes before lowering, so that an election never needs a vote from a copy that is gone.
        register.next = Some(Quorum { voters: staying, acks });
    } else if !joining.is_empty() && voters.len() < MAX_VOTERS {
        let voters = voters.into_iter().chain(joining).take(MAX_VOTERS).collect();
        record(register, Quorum { voters, acks }, actions);
    } else if due < acks {
        record(register, Quorum { voters, acks: due }, actions);
    } else if due.min(connected) > acks {
        register.next = Some(Quorum { voters, acks: due.min(connected) });
    }
}

fn record(register: &mut LeadershipSpec, quorum: Quorum, actions: &mut Actions<Leadership>) {
    let members: Vec<&str> = quorum.voters.iter().map(CopyId::member).collect();
    actions.event("VotersChanged", format!("a commit is on {} of: {}", quorum.acks + 1, members.join(", ")));
    register.quorum = quorum;
}
