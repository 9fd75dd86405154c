//! The bucket controller's decisions.

use std::time::Duration;

use chrono::SubsecRound;
use shoal_api::{Bucket, BucketSpec, Formation, MAX_WINDOWS, Time, names};
use shoal_archive::{Access, LISTING_LIMIT};

use super::{
    BucketController, Observed,
    grant::Grant,
    index::Owner,
    lookup::Search,
    purge::{Purge, Purged},
    survey::{Survey, Surveyed},
};
use crate::{
    backups,
    meta::{self, Meta},
    runtime::{Actions, Controller, Verdict},
    stores::Address,
};

/// Secret annotation: a digest of what its credentials were issued for.
const ISSUED_FOR: &str = "shoal.dev/issued-for";
/// Secret annotation: when they are half-way through their life.
const RENEW_AT: &str = "shoal.dev/renew-at";
/// Secret annotation: the Bucket that wrote it.
const BUCKET: &str = "shoal.dev/bucket";
/// Another database's restore ends without waking this one.
const HOLD_POLL: Duration = Duration::from_secs(60);

/// Each step gives a verdict if it is not done.
type Step<T = ()> = Result<T, Verdict>;

pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Bucket> {
    let status = seen.bucket.status.as_ref().map(BucketController::own_status).unwrap_or_default();
    let mut actions = Actions::<Bucket> { status, ..Actions::default() };
    let formation = seen.roster.as_ref().map(|roster| roster.formation);
    let is_open = seen.database.is_some()
        && formation.is_none_or(|formation| formation.spec.bucket.as_deref() == Some(seen.bucket.name()));
    actions.status.closed_at = (!is_open).then(|| actions.status.closed_at.unwrap_or(now.trunc_subsecs(0)));
    actions.status.last_written_at.take_if(|_| is_open);
    // A database that started before it had a store could not look for an earlier archive. It is told of one now.
    let is_late = formation.is_some_and(|formation| formation.created() < seen.bucket.created());
    if !is_open || (formation.is_some() && !is_late) {
        actions.status.lookup = None;
    } else if is_late && actions.status.lookup.is_none() {
        let _ = look_up(seen, now, &mut actions);
    }
    let verdict = match (actions.status.closed_at, formation) {
        (Some(closed_at), _) => expire(seen, closed_at, now, &mut actions),
        (None, None) => look_up(seen, now, &mut actions),
        (None, Some(formation)) => serve(seen, formation, now, &mut actions),
    };
    actions.conclude(verdict.unwrap_or_else(|unfinished| unfinished))
}

impl Observed<'_> {
    fn store(&self) -> Step<Option<Address>> {
        self.store.clone().transpose().map_err(Verdict::Waiting)
    }

    fn source_store(&self) -> Step<Option<Address>> {
        self.source_store.clone().transpose().map_err(Verdict::Waiting)
    }

    /// An errand's output. While there is none, as just after the manager has started, the status stays as it is.
    fn answered<T>(&self, answer: Option<Result<T, &str>>) -> Step<T> {
        let before = || Verdict::as_before(self.bucket).unwrap_or(Verdict::waiting("Reading", "reading the store"));
        answer.ok_or_else(before)?.map_err(|why| Verdict::waiting("StoreFailing", why))
    }

    /// The other Buckets whose spec is `wanted`, as evidence of who owns their archives.
    fn evidence(&self, wanted: impl Fn(&BucketSpec) -> bool) -> Vec<Owner> {
        let others = self.neighbours.iter().filter(|other| other.spec.uid != self.bucket.spec.uid);
        others.filter(|other| wanted(&other.spec)).map(|other| Owner::from(*other)).collect()
    }

    /// Whether something is being restored from the archive, or a drill found its newest backup damaged.
    fn is_held(&self) -> bool {
        let spec = &self.bucket.spec;
        let is_reader = |other: &&Bucket| {
            other.spec.source.as_ref().is_some_and(|source| source.uid.as_ref() == Some(&spec.uid))
                && other.status.as_ref().is_none_or(|status| status.closed_at.is_none())
        };
        let own =
            self.roster.as_ref().filter(|roster| roster.formation.spec.bucket.as_deref() == Some(self.bucket.name()));
        let drill = own.and_then(|roster| roster.formation.status.as_ref()?.drill.as_ref());
        self.neighbours.iter().any(is_reader)
            || own.is_some_and(|roster| !roster.asides.is_empty())
            || drill.is_some_and(shoal_api::DrillState::has_damage)
    }
}

/// Finds what a database that has yet to start needs to know.
fn look_up(seen: &Observed, now: Time, actions: &mut Actions<Bucket>) -> Step<Verdict> {
    let spec = &seen.bucket.spec;
    if seen.database.is_some_and(Meta::is_deleting) {
        return Ok(Verdict::waiting("Closing", "its Database is being deleted"));
    }
    if let Some(lookup) = actions.status.lookup.as_mut().filter(|_| Verdict::as_before(seen.bucket).is_none()) {
        (lookup.source, lookup.refusal) = (None, None);
    }
    let released = seen.neighbours.iter().filter(|other| other.spec.database == spec.database && other.spec.released);
    let released = released.map(|other| other.spec.uid.clone()).collect();
    let source = spec.source.as_ref().map(|source| &source.database);
    let buckets = seen.evidence(|other| other.database == spec.database || Some(&other.database) == source);
    let search = Search {
        spec: spec.clone(),
        owner: seen.bucket.into(),
        buckets,
        store: seen.store()?,
        source_store: seen.source_store()?,
        released,
    };
    actions.status.lookup = Some(seen.answered(actions.ask(seen.answers, search, now))?.clone());
    Ok(Verdict::waiting("Unused", "its database has not started"))
}

fn serve(seen: &Observed, formation: &Formation, now: Time, actions: &mut Actions<Bucket>) -> Step<Verdict> {
    let granted = grant(seen, formation, now, actions);
    let surveyed = seen.store()?.map(|store| survey(seen, store, now, actions));
    granted?;
    if let Some(objects) =
        surveyed.transpose()?.map(|found| found.objects).filter(|count| *count > LISTING_LIMIT / 4 * 3)
    {
        let message = format!(
            "its archive has {objects} objects, and cannot be read past {LISTING_LIMIT}; shorten backups.retention, or lengthen \
             the Plan's archiveDelay"
        );
        return Err(Verdict::stalled("TooManyObjects", message));
    }
    Ok(Verdict::ready("Open", "its database has credentials for it"))
}

/// Keeps credentials in the database's Secret.
fn grant(seen: &Observed, formation: &Formation, now: Time, actions: &mut Actions<Bucket>) -> Step {
    let (name, spec) = (seen.bucket.name(), &seen.bucket.spec);
    let source = spec.source.as_ref().and_then(|source| Some((source.database.clone(), source.uid.clone()?)));
    let source_buckets = seen.evidence(|other| source.as_ref().is_some_and(|(_, uid)| *uid == other.uid));
    let source = seen.source_store()?.zip(source);
    let grant = Grant { owner: seen.bucket.into(), store: seen.store()?, source, source_buckets };
    let issued_for = meta::digest(format!("{grant:?} {}", formation.id()));
    let is_good = seen.secret.is_some_and(|secret| {
        let renew_at = secret.annotation(RENEW_AT).and_then(|time| time.parse().ok());
        secret.annotation(ISSUED_FOR) == Some(&issued_for) && renew_at.is_some_and(|at| !actions.reached(at, now))
    });
    if is_good {
        return Ok(());
    }
    let answer =
        actions.ask(seen.answers, grant, now).filter(|found| !found.is_ok_and(|granted| granted.renew_at <= now));
    let granted = seen.answered(answer)?;
    let mut metadata = meta::child(formation, names::archive_secret(&spec.database));
    let annotations = [
        (ISSUED_FOR, issued_for),
        (RENEW_AT, granted.renew_at.to_rfc3339()),
        (BUCKET, name.to_owned()),
        (Access::ISSUED_TO, formation.id().to_owned()),
    ];
    metadata.annotations = Some(annotations.into_iter().map(|(key, value)| (key.to_owned(), value)).collect());
    actions.ensure(seen.secret, meta::secret(metadata, "Opaque", granted.data.clone()));
    Ok(())
}

/// Reads the archive, and prunes it, whenever something has happened to it and otherwise once an hour.
fn survey<'a>(seen: &Observed<'a>, store: Address, now: Time, actions: &mut Actions<Bucket>) -> Step<&'a Surveyed> {
    let (spec, is_open) = (&seen.bucket.spec, actions.status.closed_at.is_none());
    let own = || seen.backups.iter().filter(|backup| backups::bucket_of(backup) == Some(seen.bucket.name()));
    let unfinished = own().filter(|backup| backups::finished_at(backup).is_none());
    let roster = seen.roster.as_ref().filter(|_| is_open);
    let gap_at = roster.and_then(|roster| roster.log_report()?.gap_at).or(actions.status.gap_seen);
    let survey = Survey {
        store,
        owner: seen.bucket.into(),
        closed_at: actions.status.closed_at,
        released: spec.released,
        retention: (!seen.is_held()).then_some(spec.retention.0),
        running: unfinished.filter_map(|backup| Some(backup.status.as_ref()?.attempt.as_ref()?.id.clone())).collect(),
        news: format!("{:?}", (own().filter_map(|backup| backups::finished_at(backup)).max(), gap_at)),
    };
    let surveyed = seen.answered(actions.ask(seen.answers, survey, now))?;
    actions.status.windows = surveyed.windows.iter().take(MAX_WINDOWS).copied().collect();
    (actions.status.covered, actions.status.gap_seen) = (surveyed.covered.clone(), gap_at);
    actions.status.namespace_uid.clone_from(&surveyed.namespace_uid);
    actions.status.last_written_at = actions.status.last_written_at.max(surveyed.late_write);
    Ok(surveyed)
}

/// Keeps the archive of a database that is gone for its retention, and then removes it and the Bucket.
fn expire(seen: &Observed, closed_at: Time, now: Time, actions: &mut Actions<Bucket>) -> Step<Verdict> {
    let bucket = seen.bucket;
    if let Some(secret) = seen.secret.filter(|secret| secret.annotation(BUCKET) == Some(bucket.name())) {
        actions.delete(secret);
    }
    let removing = Verdict::waiting("Removing", "its retention has run out");
    let Some(store) = seen.store()? else {
        actions.delete(bucket);
        return Ok(removing);
    };
    let unused_since = actions.status.last_written_at.unwrap_or(closed_at);
    let ends = unused_since + bucket.spec.retention.0;
    let is_over = actions.reached(ends, now);
    if !is_over && survey(seen, store.clone(), now, actions)?.objects > 0 {
        return Ok(Verdict::ready(
            "Retained",
            format!("no database writes to it; it is removed at {}", meta::show(ends)),
        ));
    }
    if seen.is_held() {
        actions.reached(now + HOLD_POLL, now);
        return Ok(Verdict::ready("Retained", "it is removed once no database is being restored from it"));
    }
    // A leader archives the rest of its log as its pod ends, and that would be left behind.
    if seen.database.is_none() && seen.pods.iter().any(|pod| pod.created() < closed_at) {
        return Err(Verdict::waiting("Closing", "it is removed once the pods of its database have ended"));
    }
    let purge = Purge { store, owner: bucket.into(), unused_since };
    match actions.ask(seen.answers, purge, now) {
        Some(Ok(Purged::Done)) => actions.delete(bucket),
        Some(Ok(Purged::WrittenAt(at))) => {
            actions.status.last_written_at = Some(*at);
            let message = format!("it was written to at {}, so its retention counts from then", meta::show(*at));
            return Ok(Verdict::ready("Retained", message));
        }
        Some(Err(why)) => return Err(Verdict::waiting("StoreFailing", why)),
        None => {}
    }
    Ok(removing)
}
