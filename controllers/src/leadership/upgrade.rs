//! Hands a database to a later major version, and takes it back.
//!
//! The old leader is fenced by an election that stays open, and the upgraded copy takes over only if what it was made
//! from would win that election. It begins as the only voter, and needs one replica's word, so it can acknowledge
//! nothing until the quorum next changes. Until then the old voters still hold every commit, and can elect again.

use shoal_api::{Election, Fallback, Leadership, LeadershipSpec, Time, Upgraded};

use super::{election, takeover};
use crate::{roster::Roster, runtime::Actions};

/// The member that the leader is to stop for.
pub(super) fn successor<'a>(roster: &Roster<'a>, register: &LeadershipSpec) -> Option<&'a str> {
    roster.fence().filter(|order| order.term == register.term)?;
    Some(roster.restoring(&roster.slot()?.uid)?.name())
}

/// The register after the upgraded copy has taken over, or has been given up.
pub(super) fn step(
    roster: &Roster,
    old: &LeadershipSpec,
    now: Time,
    actions: &mut Actions<Leadership>,
) -> Option<LeadershipSpec> {
    let order = roster.fence();
    let election =
        |previous| Some(Election { previous, favourite: None, called_at: now, named_at: None, position: None });
    let LeadershipSpec { replaced, revision, retired, .. } = old.clone();
    if let Some(Fallback { lineage, quorum, previous }) = old.fallback().cloned() {
        if order.is_some() {
            return None;
        }
        actions.event("UpgradeGivenUp", "the earlier version elects a leader again");
        let (lineage, term, election) = (Some(lineage), old.term.next(), election(previous));
        return Some(LeadershipSpec {
            lineage,
            term,
            quorum,
            election,
            replaced,
            revision,
            retired,
            ..Default::default()
        });
    }

    let (order, seat) = (order.filter(|_| roster.is_fenced())?, roster.restoring(&roster.slot()?.uid)?);
    let report = seat.restore_report()?;
    let upgraded = report.result.as_ref().filter(|upgraded| upgraded.line.member() == seat.name())?;
    if seat.is_leaving()
        || retired.iter().any(|name| name == seat.name())
        || !election::is_safe(roster, old, report.source?)
    {
        return None;
    }
    let previous = old.election.as_ref()?.previous.clone();
    let fallback = Some(Fallback { lineage: old.lineage.clone()?, quorum: old.quorum.clone(), previous });
    let mut new = takeover::led_by(roster, upgraded, old.term);
    new.quorum.acks = 1;
    actions.event("Upgraded", format!("{} leads term {} with version {}", seat.name(), new.term, order.build.version));
    let upgrade = Some(Box::new(Upgraded { build: order.build.clone(), fallback }));
    Some(LeadershipSpec { upgrade, election: election(None), replaced, revision, retired, ..new })
}

/// Closes the way back, in the same write as lets the new version acknowledge commits.
pub(super) fn commit(old: &LeadershipSpec, new: &mut LeadershipSpec) {
    let has_opened = new.lineage == old.lineage && (new.quorum != old.quorum || new.next.is_some());
    if let Some(upgrade) = new.upgrade.as_mut().filter(|_| has_opened) {
        upgrade.fallback = None;
    }
}
