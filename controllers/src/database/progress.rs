//! What a tenant is told about the firewall, the certificate, the setup, an import and the agents' notices.

use shoal_api::{
    Certificate, Conditioned, Database, ENFORCED, FIREWALL_ENFORCED, Firewall, ImportStage, READY, STALLED, Served,
    Truth,
};

use super::Observed;
use crate::{
    meta::Meta,
    roster::Roster,
    runtime::{Actions, Note, Verdict},
};

/// Fills in the status, and returns the verdict, given that of the members' `health`.
pub(super) fn report(seen: &Observed, health: Verdict, actions: &mut Actions<Database>) -> Verdict {
    let before = seen.database.status.clone().unwrap_or_default();
    (actions.status.revision, actions.status.import) = (before.revision, before.import);
    actions.status.last_notice_at = before.last_notice_at;
    let Some(roster) = &seen.roster else { return health };
    publish_notices(roster, actions);
    let (formation, setup) = (roster.formation, &roster.formation.spec.setup);

    let firewall = seen.world.child::<Firewall>(formation, formation.name());
    let (is_enforced, note) = match firewall.and_then(|firewall| firewall.condition(ENFORCED)) {
        Some(enforced) => (enforced.status == Truth::True, enforced.into()),
        None if formation.spec.firewalled => (false, Note::new("NotProbed", "it has not been probed yet")),
        None => {
            (false, Note::new("NoFirewall", "it is older than firewalls, so anyone may connect until allow is set"))
        }
    };
    actions.conditions.push((FIREWALL_ENFORCED, is_enforced, note));

    let certificate = seen.world.child::<Certificate>(formation, formation.name());
    let issued = certificate.and_then(|certificate| certificate.condition(READY));
    let not_after = certificate.and_then(|certificate| certificate.status.as_ref()?.not_after);
    actions.status.certificate =
        not_after.zip(issued).map(|(not_after, issued)| Served { not_after, message: issued.message.clone() });

    let report = roster.setup_report();
    let applied = report
        .and_then(|report| report.applied.as_ref())
        .filter(|applied| Some(&applied.revision) == setup.revision.as_ref());
    let problem = applied.and_then(|applied| applied.problem.as_ref());
    if (applied.is_some() && problem.is_none()) || setup.revision.is_none() {
        actions.status.revision.clone_from(&setup.revision);
    }
    if let Some(import) = report.and_then(|report| report.import.as_ref()).filter(|_| setup.import.is_some()) {
        let mut import = import.clone();
        // A leader that is in the middle of a step does not repeat the list.
        if let Some(before) =
            actions.status.import.take().filter(|_| import.stage != ImportStage::Done && import.not_imported.is_empty())
        {
            import.not_imported = before.not_imported;
        }
        actions.status.import = Some(import);
    }

    if let Some(awaited) = issued.filter(|issued| not_after.is_none() && issued.reason == "AwaitingIssuer") {
        return Verdict::Waiting(awaited.into());
    }
    if !matches!(health, Verdict::Ready(_)) {
        return health;
    }
    let import = setup.import.as_ref().map(|order| (order.follow, actions.status.import.clone().unwrap_or_default()));
    // A probe that is refused leaves the rules as they are.
    let unwritten = firewall
        .and_then(|firewall| firewall.holding(STALLED))
        .filter(|stalled| stalled.message.contains("NetworkPolicy"));
    match (import, problem, unwritten) {
        (Some((_, import)), ..) if import.problem.is_some() => {
            Verdict::stalled("ImportBlocked", import.problem.unwrap_or_default())
        }
        (Some((follow, import)), ..)
            if import.stage != if follow { ImportStage::Following } else { ImportStage::Done } =>
        {
            Verdict::waiting("Importing", if import.doing.is_empty() { roster.awaiting_setup() } else { import.doing })
        }
        (_, Some(why), _) => Verdict::stalled("NotApplied", why),
        (.., Some(stalled)) => Verdict::stalled(&stalled.reason, format!("allow is not in force: {}", stalled.message)),
        _ if actions.status.revision != setup.revision => Verdict::waiting("Applying", roster.awaiting_setup()),
        _ => health,
    }
}

/// Publishes the notices that are newer than the status says, and records that.
fn publish_notices(roster: &Roster, actions: &mut Actions<Database>) {
    let published = actions.status.last_notice_at;
    for seat in &roster.seats {
        let notices = seat.setup_report().into_iter().flat_map(|report| &report.notices);
        for notice in notices.filter(|notice| Some(notice.at) > published) {
            let message = format!("{}: {}", seat.name(), notice.message);
            actions.warnings.push(Note::new(&format!("{:?}", notice.reason), message));
            actions.status.last_notice_at = actions.status.last_notice_at.max(Some(notice.at));
        }
    }
}

#[cfg(test)]
mod tests {
    use shoal_api::{Member, Notice, NoticeReason};

    use crate::fixture::*;

    #[test]
    fn each_notice_is_published_once() {
        let mut cluster = Cluster::healthy(3);
        for (second, message) in [(1, "first"), (2, "second")] {
            let at = cluster.now + chrono::TimeDelta::seconds(second);
            cluster.load(1);
            cluster.edit::<Member>(&member(1), |member| {
                let report = member.status.as_mut().unwrap().setup.as_mut().unwrap();
                report.notices.push(Notice { at, reason: NoticeReason::LoginRestored, message: message.into() });
            });
            let warnings = cluster.plan("database", NAME).warnings;
            let published: Vec<_> = warnings.iter().map(|note| format!("{} {}", note.reason, note.message)).collect();
            assert_eq!(published, [format!("LoginRestored orders-1: {message}")]);
            cluster.settle();
            assert!(cluster.plan("database", NAME).warnings.is_empty());
        }
    }
}
