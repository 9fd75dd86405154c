//! Records the choice of an engine that elects for itself. The register's term is then the engine's own.

use shoal_api::{Election, Leadership, LeadershipSpec, Time};

use crate::{
    roster::{Roster, Seat},
    runtime::Actions,
};

/// Names the voter that was elected last. One that no longer votes may lead members that a recovery gave up.
pub(super) fn record(
    roster: &Roster,
    register: &mut LeadershipSpec,
    now: Time,
    actions: &mut Actions<Leadership>,
) -> bool {
    let claim = |seat: &Seat| Some((seat.report()?.elected?, seat.copy()?.clone()));
    let newest = roster.seats.iter().filter_map(claim).filter(|(_, copy)| register.quorum.voters.contains(copy)).max();
    let is_news = |term| term > register.term || (term == register.term && register.leader.is_none());
    let Some((term, copy)) = newest.filter(|(term, _)| roster.traits().elects && is_news(*term)) else { return false };

    actions.event("LeaderNamed", format!("{} was elected for term {term}", copy.member()));
    register.election = Some(Election {
        previous: register.leader.replace(copy).or_else(|| register.election.take()?.previous),
        favourite: register.hand_over_to.take(),
        called_at: now,
        named_at: Some(now),
        position: None,
    });
    (register.term, register.next) = (term, None);
    true
}
