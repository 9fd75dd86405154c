//! Begins the register anew with a restored copy.

use shoal_api::{Election, Leadership, LeadershipSpec, Point, Quorum, Replaced, Term, Time};

use super::voters;
use crate::{roster::Roster, runtime::Actions};

/// A register that a restored copy leads alone. Its term is above that copy's log and above `after`.
pub(super) fn led_by(roster: &Roster, restored: &Point, after: Term) -> LeadershipSpec {
    let copy = &restored.line;
    LeadershipSpec {
        lineage: Some(copy.clone()),
        term: restored.position.term.max(after).next(),
        leader: Some(copy.clone()),
        quorum: Quorum { voters: vec![copy.clone()], acks: voters::least_acks(&roster.formation.spec) },
        ..Default::default()
    }
}

/// The register that an Operation's restore asks for, once its copy is ready. A member that the register has retired is
/// losing its volume, and never takes over.
pub(super) fn ordered(
    roster: &Roster,
    old: &LeadershipSpec,
    now: Time,
    actions: &mut Actions<Leadership>,
) -> Option<LeadershipSpec> {
    let slot = roster.slot()?;
    let (copy, seat) = (slot.restore.as_ref()?.takes_over.as_ref()?, roster.restoring(&slot.uid)?);
    let restored = seat
        .restore_report()?
        .result
        .as_ref()
        .filter(|restored| restored.line == *copy && copy.member() == seat.name())?;
    if seat.member.spec.retiring || seat.is_leaving() || old.retired.iter().any(|retired| retired == seat.name()) {
        return None;
    }
    let last = roster.last_register().unwrap_or(old);
    let new = led_by(roster, restored, last.term);
    actions.event("Restored", format!("{} leads term {} with the restored data", seat.name(), new.term));
    Some(LeadershipSpec {
        replaced: last.lineage.clone().map(|lineage| Replaced { lineage, term: new.term }),
        revision: last.revision,
        election: Some(Election { previous: None, favourite: None, called_at: now, named_at: None, position: None }),
        retired: old.retired.clone(),
        ..new
    })
}
