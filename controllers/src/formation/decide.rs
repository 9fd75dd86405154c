//! The formation controller's decisions.

use shoal_api::{Conditioned, Formation, FormationStatus, READY, STALLED, Time, names};

use super::{Observed, members, shared};
use crate::{
    meta::Meta,
    runtime::{Actions, Verdict},
};

/// Makes what the members share, and then as many members as the Formation asks for.
pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Formation> {
    let roster = &seen.roster;
    let old = roster.formation.status.as_ref();
    let ordinals = roster
        .seats
        .iter()
        .chain(&roster.asides)
        .map(|seat| seat.name())
        .chain(seen.claims.iter().map(|claim| claim.name()));
    let last_ordinal = ordinals.filter_map(names::ordinal).chain(old.and_then(|old| old.last_ordinal)).max();
    let wanted = roster.formation.spec.members;
    let up = roster.seats.iter().filter(|seat| roster.is_up(seat) && !seat.member.spec.retiring).count();
    let settled = up == usize::from(wanted)
        && roster.seats.len() == up
        && roster.leadership.is_some_and(|leadership| leadership.holding(READY).is_some());
    let reached_members = if settled { Some(wanted) } else { old.and_then(|old| old.reached_members) };
    let mut actions = Actions {
        status: FormationStatus { last_ordinal, reached_members, ..Default::default() },
        ..Actions::default()
    };
    if seen.abandoned {
        members::abandon_import(seen, &mut actions);
        return actions.conclude(Verdict::waiting("Deleting", "its Database is being deleted"));
    }

    let trouble = shared::ensure(seen, now, &mut actions);
    // A pod that starts before its Secrets exist is tried again only after a growing pause.
    let prepared = seen.credentials.is_some()
        && seen.role_binding.is_some()
        && seen.account.is_some()
        && seen
            .certificate
            .is_some_and(|certificate| certificate.status.as_ref().is_some_and(|status| status.not_after.is_some()));
    if prepared || !roster.seats.is_empty() {
        members::ensure(seen, last_ordinal.unwrap_or(0), now, &mut actions);
    }

    let stalled_member = roster.seats.iter().find_map(|seat| Some((seat.name(), seat.member.holding(STALLED)?)));
    let count = format!("{up} of {wanted} members are up");
    actions.conclude(if let Some(stalled) = seen.certificate.and_then(|certificate| certificate.holding(STALLED)) {
        Verdict::Stalled(stalled.into())
    } else if let Some(trouble) = trouble {
        trouble
    } else if let Some((member, stalled)) = stalled_member {
        Verdict::stalled(&stalled.reason, format!("{member}: {}", stalled.message))
    } else if settled {
        Verdict::ready("Formed", count)
    } else {
        Verdict::waiting("Forming", count)
    })
}
