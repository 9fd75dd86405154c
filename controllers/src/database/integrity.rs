//! What a tenant is told about the faults that members have found in their data.

use shoal_api::{DATA_INTACT, Database};

use super::Observed;
use crate::runtime::{Actions, Note};

/// Adds the condition `DataIntact`, with the most serious finding.
pub(super) fn report(seen: &Observed, actions: &mut Actions<Database>) {
    let Some(roster) = &seen.roster else { return };
    let findings = roster.seats.iter().flat_map(|seat| seat.findings().iter().map(move |finding| (seat, finding)));
    actions.conditions.push(match findings.min_by_key(|(_, finding)| finding.reason) {
        Some((seat, finding)) => (
            DATA_INTACT,
            false,
            Note::new(&format!("{:?}", finding.reason), format!("{}: {}", seat.name(), finding.message)),
        ),
        None => (DATA_INTACT, true, Note::new("NoFindings", "")),
    });
}
