//! Sums up a database's state for its tenant.

mod obstacles;

use shoal_api::{Cause, Conditioned, ROUTED, STALLED, Truth};

use super::{Observed, storage};
use crate::{
    roster::{Roster, Seat},
    runtime::{Note, Verdict},
};

pub(super) struct Health {
    pub(super) verdict: Verdict,
    pub(super) degraded: (bool, Note),
}

pub(super) fn assess(seen: &Observed) -> Health {
    let Some(roster) = &seen.roster else {
        let note = Note::new("Provisioning", "it has no members yet");
        return Health { verdict: Verdict::Waiting(note.clone()), degraded: (false, note) };
    };
    let formation = roster.formation;
    let wanted = formation.spec.members;
    let reached = formation.status.as_ref().and_then(|status| status.reached_members);
    let (outage, absent) = (obstacles::outage(roster), absent(roster));
    let up = roster.seats.iter().filter(|seat| roster.is_up(seat)).count();
    let count = format!("{up} of {wanted} members are up");
    let detail =
        |text: &str| [text].into_iter().chain(absent.iter().map(String::as_str)).collect::<Vec<_>>().join("; ");

    let degraded = match &outage {
        Some(_) if reached.is_none() && roster.register().is_none() => (false, Note::new("Provisioning", "")),
        Some(_) if formation.spec.hibernate => (false, Note::new("Hibernated", "")),
        Some(outage) => (false, Note::new("Down", format!("it takes no writes: {}", outage.message))),
        None if let Some(note) = obstacles::of_replicas(roster) => (true, note),
        None if up < usize::from(wanted.min(reached.unwrap_or(0))) => {
            (true, Note::new(Cause::MembersMissing.reason(), detail(&count)))
        }
        None if let Some(note) = obstacles::of_new_clients(roster) => (true, note),
        None => (false, Note::new("Healthy", "")),
    };
    let stalled = formation.holding(STALLED).or_else(|| roster.leadership?.holding(STALLED));
    let unrouted = formation.condition(ROUTED).filter(|routed| routed.status != Truth::True);
    let verdict = if let Some(stalled) = stalled {
        Verdict::Stalled(storage::refused_growth(seen, &formation.spec, stalled).unwrap_or(stalled.into()))
    } else if let Some(taken) = unrouted.filter(|routed| ["NameTaken", "Refused"].contains(&routed.reason.as_str())) {
        Verdict::Stalled(taken.into())
    } else if let Some(outage) = outage {
        match (reached, roster.register()) {
            (None, None) => Verdict::waiting("Provisioning", detail(&count)),
            (None, Some(register)) if register.election.is_none() => Verdict::waiting("Provisioning", detail(&count)),
            _ => Verdict::waiting(&outage.reason, detail(&outage.message)),
        }
    } else if reached != Some(wanted) {
        Verdict::waiting(if reached.is_none() { "Provisioning" } else { "Scaling" }, detail(&count))
    } else if formation.condition(ROUTED).is_none() || unrouted.is_some() || seen.binding.is_none() {
        Verdict::waiting("Publishing", "waiting for the Services and the Secret")
    } else if degraded.0 {
        Verdict::ready("Degraded", &degraded.1.message)
    } else {
        Verdict::ready("Healthy", count)
    };
    Health { verdict, degraded }
}

/// Each member that is not up, with its reason.
fn absent(roster: &Roster) -> Vec<String> {
    roster.seats.iter().filter(|seat| !roster.is_up(seat)).filter_map(Seat::trouble).collect()
}
