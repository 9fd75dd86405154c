//! Fills a blank register: with a new database's first leader, or from what the members' disks remember.

use shoal_api::{Election, Leadership, LeadershipSpec, Quorum, Term, Time, Upgraded};

use super::{Observed, takeover, voters};
use crate::{
    meta::Meta,
    roster::{Roster, Seat},
    runtime::{Actions, Verdict},
};

/// Whether it has no leader and is behind a member's disk, as after a rebuild from a stale cache. That member would never
/// vote in its election, so it has to be rebuilt again.
pub(super) fn is_outdated(roster: &Roster, register: &LeadershipSpec) -> bool {
    let mut memories = roster.seats.iter().filter_map(|seat| seat.report()?.remembered.as_deref());
    !register.is_blank()
        && register.leader.is_none()
        && memories.any(|memory| memory.lineage == register.lineage && memory.version() > register.version())
}

pub(super) fn fill(
    seen: &Observed,
    roster: &Roster,
    now: Time,
    actions: &mut Actions<Leadership>,
) -> Result<LeadershipSpec, Verdict> {
    // An upgraded copy may have taken over a moment before the register was lost.
    let upgraded =
        || roster.asides.iter().filter(|seat| roster.compare_major(seat).is_gt() && !seat.member.spec.retiring);
    let memories: Vec<_> =
        roster.seats.iter().chain(upgraded()).filter_map(|seat| seat.report()?.remembered.as_deref()).collect();
    let Some(newest) = memories.iter().max_by_key(|register| register.version()) else { return found(roster, actions) };
    if memories.iter().any(|register| register.lineage != newest.lineage) {
        let message =
            "the members' volumes come from different databases; delete the claims of those that do not belong";
        return Err(Verdict::stalled("MixedVolumes", message));
    }

    // A register that had any effect is on the disk of a leader, and so each newer one is known to a voter of the last.
    let has_volume = |name: &str| seen.claims.iter().any(|claim| claim.name() == name && !claim.is_deleting());
    let has_spoken = |name: &str| {
        roster
            .seat(name)
            .and_then(|seat| seat.report())
            .is_some_and(|report| report.remembered.is_some() || report.copy.is_none() || report.term == Term(0))
    };
    let voters = newest.quorum.members().into_iter();
    let silent: Vec<&str> =
        voters.filter(|name| (has_volume(name) || roster.seat(name).is_some()) && !has_spoken(name)).collect();
    if !silent.is_empty() && roster.slot().is_none_or(|slot| slot.recovery.is_none()) {
        let message = format!(
            "waiting to hear what the volumes of {} hold; if they are lost for good, apply a recover Operation",
            silent.join(", ")
        );
        return Err(Verdict::waiting("Rebuilding", message));
    }

    // With too few memories there may have been a later election, and the last leader known here proves nothing.
    let remembers = |seat: &&Seat| seat.report().is_some_and(|report| report.remembered.is_some());
    let witnesses = roster.seats.iter().filter(remembers).filter_map(Seat::copy);
    let witnesses = witnesses.filter(|copy| newest.quorum.voters.contains(copy)).count();
    let conclusive = witnesses >= newest.quorum.voters.len().min(usize::from(newest.quorum.acks) + 1);
    let previous = newest.leader.clone().or_else(|| newest.election.as_ref()?.previous.clone()).filter(|_| conclusive);
    actions.event("Rebuilt", format!("taken up from the members' volumes, after term {}", newest.term));
    Ok(LeadershipSpec {
        lineage: newest.lineage.clone(),
        replaced: newest.replaced.clone(),
        upgrade: newest.upgrade.clone().map(|upgrade| Box::new(Upgraded { fallback: None, ..*upgrade })),
        term: newest.term.next(),
        revision: newest.revision,
        quorum: newest.quorum.clone(),
        election: Some(Election { previous, favourite: None, called_at: now, named_at: None, position: None }),
        ..Default::default()
    })
}

fn found(roster: &Roster, actions: &mut Actions<Leadership>) -> Result<LeadershipSpec, Verdict> {
    let spec = &roster.formation.spec;
    let founder = roster.seats.iter().find(|seat| seat.founds() && !spec.established);
    if let Some(restored) = founder.and_then(|seat| seat.restore_report()?.result.as_ref()) {
        actions.event("Founded", format!("{} is the first leader, with the restored data", restored.line.member()));
        return Ok(takeover::led_by(roster, restored, Term(0)));
    }
    if let Some(copy) = founder.filter(|seat| seat.member.spec.founder).and_then(Seat::copy) {
        actions.event("Founded", format!("{} is the first leader", copy.member()));
        return Ok(LeadershipSpec {
            lineage: Some(copy.clone()),
            term: Term::FIRST,
            leader: Some(copy.clone()),
            quorum: Quorum { voters: vec![copy.clone()], acks: voters::least_acks(spec) },
            ..Default::default()
        });
    }
    let waiting = || Verdict::waiting("Founding", "waiting for a member that holds the database");
    Err(emptied(roster).filter(|_| founder.is_none()).unwrap_or_else(waiting))
}

/// What to say if every member has found its volume empty.
pub(super) fn emptied(roster: &Roster) -> Option<Verdict> {
    // An agent tells of a finished restore before it tells of the copy that came of it.
    let is_restored = |seat: &Seat| seat.restore_report().is_some_and(|report| report.result.is_some());
    let is_empty = |seat: &Seat| seat.report().is_some_and(|report| report.copy.is_none()) && !is_restored(seat);
    let (way, earlier) = match roster.formation.spec.archive {
        Some(_) => ("apply a recover Operation to restore its archive", " or from an earlier archive"),
        None => ("restore a volume", ""),
    };
    let message = format!(
        "every volume is empty, though the database has held data; {way}, or delete the Database and its claims to start afresh{earlier}"
    );
    (!roster.seats.is_empty() && roster.seats.iter().all(is_empty)).then(|| Verdict::stalled("VolumesEmpty", message))
}
