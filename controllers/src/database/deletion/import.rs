//! An import that follows its source has a replication slot there, which would keep WAL until the source's disk is full.

#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use shoal_api::{Database, ImportReport, ImportStage, Time};

use crate::{
    database::Observed,
    meta::{self, Meta, from_kubernetes_time},
    runtime::{Actions, Verdict},
};

/// How long a deletion waits for the leader to reach the source.
const PATIENCE: Duration = Duration::from_secs(60);

/// Kubernetes deletes a namespace's pods before its Databases, so the slot must go as soon as this is seen.
pub(in crate::database) fn is_namespace_deleted(seen: &Observed) -> bool {
    seen.world.group::<Namespace>(seen.database.space(), "").iter().any(|namespace| namespace.is_deleting())
}

/// Has the leader remove the slot. Succeeds once that is done or given up, which is recorded by taking the import out of
/// the Formation.
pub(super) fn abandon(seen: &Observed, now: Time, actions: &mut Actions<Database>) -> Result<(), Verdict> {
    let shown = seen.database.status.as_ref().and_then(|status| status.import.as_ref());
    let Some(roster) = seen.roster.as_ref().filter(|roster| !roster.formation.is_deleting()) else { return Ok(()) };
    let Some(order) = &roster.formation.spec.setup.import else { return Ok(()) };
    // The slot outlasts `follow` until the last changes have arrived.
    let is_draining = shown.is_some_and(|shown| shown.stage == ImportStage::Draining || shown.lag_bytes.is_some());
    if !(order.follow || order.abandon || is_draining) || !super::has_led(seen.database) {
        return Ok(());
    }

    let mut reports =
        roster.seats.iter().filter_map(|seat| seat.member.status.as_ref()?.setup.as_ref()?.import.as_ref());
    let is_over = reports.any(|report| report.stage >= ImportStage::Done);
    let deleted_at = seen.database.metadata.deletion_timestamp.as_ref().map(from_kubernetes_time).unwrap_or(now);
    let problem = roster.setup_report().and_then(|report| report.import.as_ref()?.problem.clone());
    let failure = if is_over {
        None
    } else if roster.is_asleep() || (is_namespace_deleted(seen) && roster.seats.iter().all(|seat| seat.is_leaving())) {
        Some("it has no pods".to_owned())
    } else {
        let overdue = || problem.clone().unwrap_or("the leader has not confirmed that it is removed".into());
        actions.reached(deleted_at + PATIENCE, now).then(overdue)
    };

    let mut formation = roster.formation.clone();
    let import = &mut formation.spec.setup.import;
    import.take_if(|_| is_over || failure.is_some());
    import.iter_mut().for_each(|order| order.abandon = true);
    actions.ensure(Some(roster.formation), formation);
    if let Some(why) = failure {
        let name = slot_name(seen.database, shown);
        let message = format!(
            "the replication slot {name} may still hold WAL at the source. If that server exists, drop the slot and the \
             publication of that name there. Shoal could not: {why}"
        );
        actions.event("SlotLeftAtSource", message);
    }
    let problem = problem.map(|why| format!(": {why}")).unwrap_or_default();
    Err(Verdict::waiting("RemovingSlot", format!("removing the import's replication slot from its source{problem}")))
}

/// The agent's word comes first, since an import on retained volumes keeps the name that an earlier Database gave it.
fn slot_name(database: &Database, shown: Option<&ImportReport>) -> String {
    let said = shown.and_then(|shown| shown.doing.split(' ').find(|word| word.starts_with("shoal_")));
    said.map_or_else(|| format!("shoal_{}", meta::digest(database.id())), str::to_owned)
}
