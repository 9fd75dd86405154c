//! What a new database starts from: its volumes, its `source`, the archive of its name, or nothing.
//!
//! This is settled before there is a Formation, and so before any member could start it empty.

use std::time::Duration;

use shoal_api::{
    Bucket, Conditioned, Database, FormationSpec, FoundSource, Goal, OnExistingArchive, Predecessor, READY, Source,
    SourceRequest, Time, names,
};

use super::{Observed, archive, resolve};
use crate::{
    backups::{self, Outcome},
    claims::ORIGIN_ANNOTATION,
    engines::{self, Feature},
    meta::{self, ESTABLISHED_ANNOTATION, Meta},
    runtime::{Actions, Verdict},
    times,
};

/// Another database's objects change without waking this one.
const POLL: Duration = Duration::from_millis(250);
const SLOW_POLL: Duration = Duration::from_secs(5);

/// Each step gives a verdict if the database cannot start yet.
type Step<T> = Result<T, Verdict>;

pub(super) fn digest(database: &Database) -> Option<String> {
    let mut source = database.spec.source.clone()?;
    source.external.iter_mut().for_each(|external| external.follow = false);
    Some(meta::digest(serde_json::to_string(&source).unwrap_or_default()))
}

/// The first Formation of a Database that has none. Until there is one, this keeps the Bucket that looks things up.
pub(super) fn settle(
    seen: &Observed,
    spec: FormationSpec,
    now: Time,
    actions: &mut Actions<Database>,
) -> Step<FormationSpec> {
    let database = seen.database;
    if let Some(other) =
        database.spec.source.as_ref().and_then(Source::namespace).filter(|other| *other != database.space())
    {
        return Err(Verdict::stalled(
            "OtherNamespace",
            format!("source is in namespace {other}; it must be in this one"),
        ));
    }
    if actions.status.established_at.is_some() {
        return Ok(spec);
    }
    if let Some(claim) = seen.volumes().find(|claim| claim.annotation(ESTABLISHED_ANNOTATION).is_some()) {
        let message = format!(
            "volumes of this name exist, and hold other data than its source. To restore, delete them with `kubectl delete pvc -l \
             {}={}`. To take them back, delete this Database, which keeps them, and apply it without source",
            shoal_api::names::DATABASE_LABEL,
            seen.database.name(),
        );
        let fits = spec.origin.is_none() || claim.annotation(ORIGIN_ANNOTATION) == spec.origin.as_deref();
        // Established, so that losing those volumes now does not start it empty.
        return if fits {
            Ok(FormationSpec { established: true, ..spec })
        } else {
            Err(Verdict::stalled("VolumesExist", message))
        };
    }

    let request = choose(seen, &spec, now, actions);
    let wanted = archive::bucket(database, &spec, request.as_ref().ok().and_then(Option::as_ref));
    let found = wanted.as_ref().and_then(|wanted| seen.bucket(wanted.name()));
    let Some(request) = request.transpose() else { return Ok(spec) };
    wanted.into_iter().for_each(|wanted| actions.ensure(found, wanted));
    let request = request?;
    let source = resolved(found, &request)?;
    let spec = resolve::resolve(seen, Some(source)).map_err(Verdict::Stalled)?;
    Ok(FormationSpec { restore: Some(SourceRequest { uid: Some(source.uid.clone()), ..request }), ..spec })
}

/// What to restore, if anything.
fn choose(
    seen: &Observed,
    spec: &FormationSpec,
    now: Time,
    actions: &mut Actions<Database>,
) -> Step<Option<SourceRequest>> {
    let (database, source) = (seen.database, seen.database.spec.source.as_ref());
    let policy = seen.plan.and_then(|plan| plan.spec.on_existing_archive);
    let restores =
        |earlier: &Predecessor| policy.map_or(earlier.inherited, |policy| policy == OnExistingArchive::Restore);
    let is_own_latest = source.is_some_and(|source| {
        source.time.is_none()
            && source.archive.as_ref().is_some_and(|named| named.name == database.name() && named.uid.is_none())
    });
    let earlier =
        if policy == Some(OnExistingArchive::Ignore) || is_own_latest { None } else { predecessor(seen, spec)? };
    // With the source that its predecessor had, this is the same manifest applied again, and that source is out of date.
    let earlier = earlier.filter(|(_, earlier)| spec.origin.is_none() || earlier.origin == spec.origin);
    match (earlier.filter(|(_, earlier)| !is_ignored(database, earlier)), source) {
        (Some((store, earlier)), _) if restores(&earlier) && earlier.rival.is_none() => Ok(Some(SourceRequest {
            object_store: store,
            database: database.name().to_owned(),
            uid: Some(earlier.uid),
            goal: Goal::default(),
        })),
        (Some((store, earlier)), _) => Err(Verdict::stalled("ArchiveExists", choices(database, &earlier, &store))),
        // It starts empty, and its leader then copies the server.
        (None, Some(source)) if source.external.is_some() => Ok(None),
        (None, Some(source)) => {
            let request = request(seen, source, spec, now, actions);
            if let Err(verdict) = &request {
                actions.reached(now + if matches!(verdict, Verdict::Waiting(_)) { POLL } else { SLOW_POLL }, now);
            }
            request.map(Some)
        }
        (None, None) => Ok(None),
    }
}

pub(super) fn is_ignored(database: &Database, earlier: &Predecessor) -> bool {
    database.annotation(names::IGNORE_ARCHIVE_ANNOTATION).map(str::trim) == Some(&earlier.uid)
}

/// The archive of an earlier Database of this name, and its ObjectStore.
fn predecessor(seen: &Observed, spec: &FormationSpec) -> Step<Option<(String, Predecessor)>> {
    let own_store = spec.archive.as_ref().map(|policy| &policy.object_store);
    let last = archive::restorable_buckets(seen, seen.database.name()).into_iter().next();
    // Its Plan had another store than this one's.
    if let Some((bucket, window)) = last.filter(|(bucket, _)| !bucket.spec.released)
        && let Some(store) = bucket.spec.object_store.as_ref().filter(|store| Some(*store) != own_store)
    {
        let (uid, origin) = (bucket.spec.uid.clone(), bucket.spec.origin.clone());
        return Ok(Some((
            store.clone(),
            Predecessor { uid, origin, window: Some(window), rival: None, inherited: false },
        )));
    }
    let Some(wanted) = archive::bucket(seen.database, spec, None) else {
        let plan = seen.plan.filter(|plan| !plan.spec.object_store_optional);
        let Some((plan, store)) = plan.and_then(|plan| Some((plan.name(), plan.spec.object_store.as_ref()?))) else {
            return Ok(None);
        };
        let message = format!(
            "plan {plan} names ObjectStore {store}, which does not exist and may hold this database's data; have it published, \
             or have the Plan set objectStoreOptional"
        );
        return Err(Verdict::stalled("UnknownObjectStore", message));
    };
    let bucket = seen.bucket(wanted.name());
    let lookup = bucket.and_then(|bucket| bucket.status.as_ref()?.lookup.as_ref());
    let found = lookup.map(|lookup| own_store.cloned().zip(lookup.predecessor.clone()));
    found.ok_or_else(|| searching("an earlier archive of this name", bucket))
}

fn searching(what: &str, bucket: Option<&Bucket>) -> Verdict {
    let trouble = bucket.and_then(|bucket| bucket.condition(READY)).filter(|ready| ready.reason.contains("Store"));
    let trouble = trouble.map(|trouble| format!(": {}", trouble.message)).unwrap_or_default();
    Verdict::waiting("Searching", format!("looking for {what}{trouble}"))
}

fn choices(database: &Database, earlier: &Predecessor, store: &str) -> String {
    let (name, uid) = (database.name(), &earlier.uid);
    let reach =
        earlier.window.map_or("with no complete backup".into(), |window| format!("up to {}", meta::show(window.until)));
    let (restore, otherwise) = match database.spec.source {
        Some(_) => ("delete this Database and apply it with", "go by its present source"),
        None => ("add", "start empty"),
    };
    if let Some(rival) = &earlier.rival {
        return format!(
            "ObjectStore {store} has archives of two earlier {name} that ran at the same time: {uid}, {reach}, and the older \
             {rival}. To restore one, {restore} `source: {{archive: {{name: {name}, uid: UID}}}}`. To {otherwise}, annotate this \
             Database with {}={uid}",
            names::IGNORE_ARCHIVE_ANNOTATION
        );
    }
    format!(
        "ObjectStore {store} has an archive of an earlier {name} of this namespace, {reach}. To restore it, {restore} \
         `source: {{archive: {{name: {name}}}}}`. To {otherwise} and leave the archive alone, annotate this Database with \
         {}={uid}. A Plan's onExistingArchive, Restore or Ignore, chooses for all its databases",
        names::IGNORE_ARCHIVE_ANNOTATION
    )
}

/// What the Bucket found for this very request.
fn resolved<'a>(bucket: Option<&'a Bucket>, request: &SourceRequest) -> Step<&'a FoundSource> {
    let current =
        bucket.filter(|bucket| bucket.spec.source.as_ref() == Some(request) && Verdict::as_before(*bucket).is_some());
    match current
        .and_then(|bucket| bucket.status.as_ref()?.lookup.as_ref())
        .map(|lookup| (&lookup.source, &lookup.refusal))
    {
        Some((Some(source), _)) => Ok(source),
        Some((_, Some(why))) => {
            Err(Verdict::stalled("SourceUnusable", format!("cannot restore {}: {why}", request.database)))
        }
        _ => Err(searching(&format!("the archive of {}", request.database), bucket)),
    }
}

/// Puts a `source` in terms of an archive.
fn request(
    seen: &Observed,
    source: &Source,
    spec: &FormationSpec,
    now: Time,
    actions: &mut Actions<Database>,
) -> Step<SourceRequest> {
    let (database, world) = (seen.database, seen.world);
    let unknown = |message: String| Verdict::stalled("UnknownSource", message);
    let time = source
        .time
        .as_ref()
        .map(|moment| times::past(moment, database.created().max(now), now, actions))
        .transpose()?;
    let buckets = |name: &str| {
        world.group::<Bucket>(database.space(), name).iter().filter(|bucket| bucket.spec.object_store.is_some())
    };
    let from = |bucket: &Bucket, goal| SourceRequest {
        object_store: bucket.spec.object_store.clone().unwrap_or_default(),
        database: bucket.spec.database.clone(),
        uid: Some(bucket.spec.uid.clone()),
        goal,
    };

    if let Some(named) = &source.archive {
        let uid = named.uid.as_ref().map(|uid| uid.to_lowercase());
        // Only where to look. The Bucket's search decides what the namespace may restore.
        let known = archive::restorable_buckets(seen, &named.name).into_iter().map(|(bucket, _)| bucket);
        let mut known = known.filter(|bucket| uid.as_ref().is_none_or(|uid| *uid == bucket.spec.uid));
        let store = known.find_map(|bucket| bucket.spec.object_store.clone());
        let none =
            || unknown(format!("plan {} has no ObjectStore to find the archive of {} in", spec.plan, named.name));
        let object_store =
            store.or(spec.archive.as_ref().map(|policy| policy.object_store.clone())).ok_or_else(none)?;
        return Ok(SourceRequest { object_store, database: named.name.clone(), uid, goal: Goal { time, point: None } });
    }
    if let Some(name) = source.backup_ref.as_ref().map(|named| &named.name) {
        let backup = world.within::<shoal_api::Backup>(database.space()).find(|backup| backup.name() == name);
        let backup = backup.ok_or_else(|| unknown(format!("Backup {name} does not exist in this namespace")))?;
        let bucket =
            buckets(&backup.spec.database_ref.name).find(|bucket| backups::bucket_of(backup) == Some(bucket.name()));
        return match (backups::outcome(backup), bucket) {
            (Outcome::Done(point), Some(bucket)) => Ok(from(bucket, Goal { point: Some(point.clone()), time: None })),
            (Outcome::Failed(why), _) => {
                Err(Verdict::stalled("SourceUnusable", format!("cannot restore Backup {name}: {why}")))
            }
            _ => Err(Verdict::waiting("AwaitingSource", format!("waiting for Backup {name} to be complete"))),
        };
    }

    let name = source.database_ref.as_ref().map_or("", |named| &named.name);
    let other = world.group::<shoal_api::Formation>(database.space(), name).first().filter(|_| name != database.name());
    let other = other.ok_or_else(|| {
        unknown(format!("no other Database {name} runs in this namespace; for one that is gone, use source.archive"))
    })?;
    let bucket = buckets(name).find(|bucket| other.spec.bucket.as_deref() == Some(bucket.name()));
    let bucket = bucket.ok_or_else(|| unknown(format!("{name} has no backups to be cloned from")))?;
    if crate::roster::Roster::gather(other, world).is_asleep() {
        return Ok(from(bucket, Goal { time, point: None }));
    }
    // The source archives its log up to now, or a snapshot, so that the clone misses no commit.
    let has_log = engines::traits(other.spec.template.engine).has(Feature::Log);
    let mark = backups::request(database, name, &format!("{}-origin", database.name()), "", has_log);
    let marked =
        world.group::<shoal_api::Backup>(database.space(), name).iter().find(|backup| backup.name() == mark.name());
    match marked.map(|backup| backups::outcome(backup)) {
        Some(Outcome::Done(point)) => {
            Ok(from(bucket, Goal { point: Some(point.clone()).filter(|_| time.is_none()), time }))
        }
        Some(_) if time.is_some() && crate::roster::Roster::gather(other, world).outage().is_some() => {
            Ok(from(bucket, Goal { time, point: None }))
        }
        Some(Outcome::Failed(why)) => Err(Verdict::stalled(
            "SourceUnusable",
            format!(
                "{name} did not archive its latest commits: {why}. Delete Backup {} to try again, or use source.archive",
                mark.name()
            ),
        )),
        Some(Outcome::Running(doing)) => Err(Verdict::waiting(
            "AwaitingSource",
            format!("waiting for {name} to archive its latest commits: Backup {}: {doing}", mark.name()),
        )),
        None => {
            actions.create(mark);
            Err(Verdict::waiting("AwaitingSource", format!("waiting for {name} to archive its latest commits")))
        }
    }
}
