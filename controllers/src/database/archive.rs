//! How a database is backed up, and what its tenant is told about that.

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use shoal_api::{
    ARCHIVING, ArchivePolicy, Bucket, BucketSpec, Conditioned, Database, EarlierArchive, FormationSpec, MAX_WINDOWS,
    ObjectStore, PlanSpec, READY, RESTORE_PROVEN, Shape, SourceRequest, Span, Truth, Window,
};

use super::{Observed, origin, resolve};
use crate::{
    backups::{self, Outcome},
    engines::Feature,
    meta::{self, Meta},
    roster::Roster,
    runtime::{Actions, Note},
    timetable::{self, Timetable},
};

const DAY: u64 = 86_400;
const RETENTION: Span = Span::seconds(30 * DAY);

/// `None` if the Plan names no ObjectStore, or one that has yet to exist.
pub(super) fn policy(
    seen: &Observed,
    plan: &PlanSpec,
    defaults: &Shape,
    running: Option<&FormationSpec>,
) -> Result<Option<ArchivePolicy>, Note> {
    let (asked, plan_name) = (&seen.database.spec.shape, &seen.database.spec.plan);
    let backups = [asked, defaults].map(|shape| shape.backups.clone().unwrap_or_default());
    let drills = plan.drills.clone().unwrap_or_default();
    let time_zone = resolve::time_zone(asked, defaults);
    timetable::zone(&time_zone).map_err(|why| Note::new("InvalidTimeZone", why))?;

    let of_plan = |field: &str| ("InvalidPlan", format!("plan {plan_name}'s {field}"));
    let own = |reason, field: &str| (reason, field.to_owned());
    let span = |(reason, field): (&str, String), set: Option<Span>, usual, most| {
        let (value, most) = (set.unwrap_or(usual), Span::seconds(most));
        let refusal = || Note::new(reason, format!("{field} is {value}; it must be between 1s and {most}"));
        (Span::seconds(1)..=most).contains(&value).then_some(value).ok_or_else(refusal)
    };
    let schedule = |(reason, field): (&str, String), set: Option<String>, usual: &str| {
        let text = set.unwrap_or(usual.into());
        Timetable::parse(&text, &time_zone, "").map(|_| text).map_err(|why| Note::new(reason, format!("{field} {why}")))
    };
    let chosen = backups.iter().find_map(|backups| Some(backups.schedule.clone()?.0));
    let final_backup = span(of_plan("finalBackupTimeout"), plan.final_backup_timeout, Span::seconds(300), DAY)?;
    let policy = ArchivePolicy {
        object_store: plan.object_store.clone().unwrap_or_default(),
        delay: span(of_plan("archiveDelay"), plan.archive_delay, Span::seconds(60), 3600)?,
        retention: span(
            own("OutOfBounds", "backups.retention"),
            backups.iter().find_map(|backups| backups.retention),
            RETENTION,
            3650 * DAY,
        )?,
        schedule: schedule(own("InvalidSchedule", "backups.schedule"), chosen, "@daily")?,
        drill_schedule: schedule(of_plan("drills.schedule"), drills.schedule.map(|schedule| schedule.0), "@weekly")?,
        drill_timeout: span(of_plan("drills.timeout"), drills.timeout, Span::seconds(6 * 3600), 7 * DAY)?,
        final_backup: (plan.final_backup != Some(false)).then_some(final_backup),
        time_zone,
    };
    // Deleting an ObjectStore by mistake must not start the retention of its archives running out.
    let had = running.and_then(|running| running.archive.as_ref()).map(|had| &had.object_store);
    Ok(match (&plan.object_store, had) {
        (Some(_), _) if seen.has_store => Some(policy),
        (Some(_), Some(had)) => Some(ArchivePolicy { object_store: had.clone(), ..policy }),
        _ => None,
    })
}

/// The Bucket that a database needs, if it keeps an archive or starts from one. Each ObjectStore that it uses has its own.
pub(super) fn bucket(database: &Database, spec: &FormationSpec, source: Option<&SourceRequest>) -> Option<Bucket> {
    let object_store = spec.archive.as_ref().map(|policy| policy.object_store.clone());
    if object_store.is_none() && source.is_none() {
        return None;
    }
    let digest = meta::digest(format!("{} {}", database.id(), object_store.as_deref().unwrap_or_default()));
    let name = format!("{}.{}.{}", database.space(), database.name(), &digest[..10]);
    let spec = BucketSpec {
        namespace: database.space().to_owned(),
        database: database.name().to_owned(),
        uid: database.id().to_owned(),
        object_store,
        retention: spec.archive.as_ref().map_or(RETENTION, |policy| policy.retention),
        origin: spec.origin.clone(),
        source: source.cloned(),
        released: false,
    };
    Some(Bucket { metadata: ObjectMeta { namespace: None, ..meta::unowned(database, name) }, spec, status: None })
}

/// Adds the windows, the schedule, the last drill and their conditions.
pub(super) fn report(seen: &Observed, actions: &mut Actions<Database>) {
    actions.status.earlier_archives = earlier_archives(seen);
    let Some(roster) = seen.roster.as_ref().filter(|roster| roster.formation.spec.archive.is_some()) else {
        let plan = &seen.database.spec.plan;
        let note = match seen.plan.map(|plan| &plan.spec.object_store) {
            Some(None) => Note::new("NoObjectStore", format!("it has no backups, as plan {plan} names no ObjectStore")),
            Some(Some(store)) if !seen.has_store => Note::new(
                "NoObjectStore",
                format!("it has no backups, as ObjectStore {store} of plan {plan} does not exist"),
            ),
            _ => Note::new("Starting", "it has no backups yet"),
        };
        return actions.conditions.push((ARCHIVING, false, note));
    };
    let formation = roster.formation;
    let bucket = formation.spec.bucket.as_deref().and_then(|name| seen.bucket(name));
    let surveyed = bucket.and_then(|bucket| bucket.status.clone()).unwrap_or_default();
    let is_covered =
        surveyed.covered.is_some() && roster.register().is_some_and(|register| register.lineage == surveyed.covered);

    let mut windows = surveyed.windows.iter().copied();
    actions.status.recoverable = windows.next().map(|mut window| {
        // The store is read seldom. The leader's word extends a window that is known to reach it.
        let log = roster.log_report().filter(|log| log.gap_at.is_none() || log.gap_at == surveyed.gap_seen);
        let shown = seen.database.status.as_ref().and_then(|status| status.recoverable).map(|shown| shown.until);
        let later = log.and_then(|log| log.until).max(shown).filter(|_| is_covered);
        window.until = window.until.max(later.unwrap_or_default());
        window
    });
    actions.status.also_recoverable = windows.collect();
    let state = formation.status.as_ref();
    actions.status.next_backup_at = state.and_then(|state| Some(state.schedule.as_ref()?.next));
    actions.status.last_drill = state.and_then(|state| state.drill.as_ref()?.last.clone());
    if let Some(proven) = formation.condition(RESTORE_PROVEN).filter(|_| actions.status.last_drill.is_some()) {
        actions.conditions.push((RESTORE_PROVEN, proven.status == Truth::True, proven.into()));
    }
    let earlier = surveyed.lookup.and_then(|lookup| lookup.predecessor);
    if let Some(earlier) = earlier.filter(|earlier| !origin::is_ignored(seen.database, earlier)) {
        let (name, uid) = (seen.database.name(), earlier.uid);
        let message = format!(
            "it started before it had an ObjectStore, and that store has an archive of an earlier {name}. To restore that, apply a \
             Database with `source: {{archive: {{name: {name}, uid: {uid}}}}}`. To dismiss this, annotate it with {}={uid}",
            shoal_api::names::IGNORE_ARCHIVE_ANNOTATION
        );
        actions.conditions.push((shoal_api::ARCHIVE_EXISTS, true, Note::new("StartedWithoutIt", message)));
    }
    let archiving = archiving(seen, roster, bucket, is_covered);
    actions.conditions.push((ARCHIVING, archiving.is_ok(), archiving.unwrap_or_else(|why| why)));
}

/// The restorable archives of other Databases called `name` that the namespace owns or was granted, newest first, each
/// with its latest window.
pub(super) fn restorable_buckets<'a>(seen: &Observed<'a>, name: &str) -> Vec<(&'a Bucket, Window)> {
    let namespace = seen.world.within::<Namespace>(seen.database.space()).next();
    let is_visible = |bucket: &Bucket| {
        let store = bucket.spec.object_store.as_ref().and_then(|name| seen.world.global::<ObjectStore>(name));
        namespace.is_some_and(|namespace| {
            bucket.belongs_to(&namespace.metadata)
                || store.is_some_and(|store| store.spec.is_granted(&bucket.spec.uid, namespace.id()))
        })
    };
    let mut others: Vec<&Bucket> = seen.world.group(seen.database.space(), name).iter().map(Arc::as_ref).collect();
    others.retain(|bucket| bucket.spec.uid != seen.database.id() && is_visible(bucket));
    others.sort_by_key(|bucket| bucket.created());
    others.into_iter().rev().filter_map(|bucket| Some((bucket, *bucket.status.as_ref()?.windows.first()?))).collect()
}

fn earlier_archives(seen: &Observed) -> Vec<EarlierArchive> {
    let describe = |(bucket, recoverable): (&Bucket, _)| EarlierArchive { uid: bucket.spec.uid.clone(), recoverable };
    restorable_buckets(seen, seen.database.name()).into_iter().map(describe).take(MAX_WINDOWS).collect()
}

fn archiving(seen: &Observed, roster: &Roster, bucket: Option<&Bucket>, is_covered: bool) -> Result<Note, Note> {
    let ready = bucket.and_then(|bucket| bucket.condition(READY));
    let log = roster.log_report();
    if let Some(problem) = log.and_then(|log| log.problem.as_ref()) {
        return Err(Note::new("NotAdvancing", format!("its log does not reach the archive: {problem}")));
    }
    if let Some(unready) = ready.filter(|ready| ready.status != Truth::True) {
        return Err(Note::from(unready));
    }
    if roster.is_asleep() && is_covered {
        return Ok(Note::new("Hibernated", "the archive has every commit"));
    }
    let Some(leader) = roster.serving_leader().filter(|leader| leader.has_ready_pod()) else {
        return Err(Note::new("NoLeader", "no leader serves"));
    };
    if log.is_none() {
        let message = format!(
            "{} has not begun to archive. An agent from before backups never does, until a Rollout replaces it",
            leader.name()
        );
        return Err(Note::new("Starting", if leader.archive_report().is_some() { "starting".into() } else { message }));
    }
    let own = seen
        .backups
        .iter()
        .filter(|backup| !backup.spec.log_only && backups::bucket_of(backup) == bucket.map(Meta::name));
    let last = own.max_by_key(|backup| backup.created()).map(|backup| (backup.name(), backups::outcome(backup)));
    let failure = match last {
        Some((name, Outcome::Failed(why))) => format!("; Backup {name} failed: {why}"),
        _ => String::new(),
    };
    let policy = roster.formation.spec.archive.as_ref().filter(|_| is_covered);
    let awaited =
        if roster.traits().has(Feature::Log) { "a base backup that unbroken log follows" } else { "a snapshot" };
    let unbacked = || Note::new("NoBaseBackup", format!("waiting for {awaited}{failure}"));
    let message = |policy: &ArchivePolicy| match roster.traits().has(Feature::Log) {
        true => format!("commits reach ObjectStore {} within {}{failure}", policy.object_store, policy.delay),
        false => {
            format!("snapshots reach ObjectStore {} on schedule {}{failure}", policy.object_store, policy.schedule)
        }
    };
    policy.map(|policy| Note::new("Archiving", message(policy))).ok_or_else(unbacked)
}
