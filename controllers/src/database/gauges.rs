//! A Database's conditions, as metrics.

use shoal_api::{ARCHIVING, Cause, Conditioned, DATA_INTACT, DEGRADED, Database, STALLED, Truth};

use crate::runtime::Gauge;

pub(super) fn of(database: &Database) -> Vec<Gauge> {
    let holds = |kind| database.condition(kind).is_some_and(|condition| condition.status == Truth::True);
    let gauge = |name, help, value: bool| Gauge { name, help, value: value.into() };
    let has_reason = |kind, reason| database.condition(kind).is_some_and(|condition| condition.reason == reason);
    let is_down = has_reason(DEGRADED, "Down");
    let is_damaged = has_reason(DATA_INTACT, "DataDamaged") || has_reason(DATA_INTACT, "IndexMismatch");
    let lacks_member =
        [Cause::MembersMissing, Cause::DiskFull, Cause::DiskFrozen, Cause::VolumeDeleted, Cause::VolumeLost];
    let mut gauges = vec![
        gauge("shoal_database_down", "1 if a database takes no writes, and should.", is_down),
        gauge(
            "shoal_database_degraded",
            "1 if it takes writes, but a member is missing or its volume is full, frozen or deleted.",
            lacks_member.iter().any(|cause| has_reason(DEGRADED, cause.reason())),
        ),
        gauge("shoal_database_damaged", "1 if a member has found damaged data or a wrong index.", is_damaged),
        gauge("shoal_database_stalled", "1 if it needs a person.", holds(STALLED)),
    ];
    if database.condition(ARCHIVING).is_some_and(|archiving| archiving.reason != "NoObjectStore") {
        gauges.push(gauge(
            "shoal_database_archiving",
            "1 if it has a base backup, and its log reaches the store.",
            holds(ARCHIVING),
        ));
    }
    gauges
}
