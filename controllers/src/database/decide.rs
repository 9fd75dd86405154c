//! The database controller's decisions.

use chrono::SubsecRound;
use shoal_api::{
    DEGRADED, Database, DatabaseStatus, Formation, LocalRef, SUSPENDED, Time,
    names::{self, keys},
};

use super::{
    Observed, admission, archive, changes, health, integrity, origin, progress, reach, resolve, setup, storage, version,
};
use crate::{
    bindings,
    meta::{self, Meta, secret_text},
    runtime::{Actions, Note, Verdict},
};

/// Keeps the Formation and the binding Secret as the Database and its Plan say. A wrong Database changes neither.
pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Database> {
    let mut actions = Actions::<Database>::default();
    let database = seen.database;
    let formation = seen.roster.as_ref().map(|roster| roster.formation);
    actions.status = status(seen, now);

    // A place in the quota is held from when it is granted until the Formation shows it, whatever else goes wrong.
    let is_running = formation.is_some_and(|formation| formation.spec.plan == database.spec.plan);
    let claim = database.status.as_ref().and_then(|status| status.quota.clone());
    actions.status.quota = claim.filter(|claim| claim.granted && claim.plan == database.spec.plan && !is_running);
    let resolved = resolve::resolve(seen, None).map_err(Verdict::Stalled);
    let mut resolved = resolved.and_then(|spec| admission::check(seen, now, &mut actions).map(|()| spec));
    if formation.is_none() {
        resolved = resolved.and_then(|spec| origin::settle(seen, spec, now, &mut actions));
    }
    let wanted = resolved.as_ref().ok().or(formation.map(|formation| &formation.spec));
    let mut changing = false;
    if let Some(mut spec) = wanted.cloned() {
        spec.established |=
            actions.status.established_at.is_some() || formation.is_some_and(|old| old.spec.established);
        spec.hibernate = changes::hibernates(seen);
        storage::grow(seen, &mut spec);
        version::adopt(seen, &mut spec);
        // A tenant cannot keep rights that the Plan has withdrawn by making the Database wrong.
        if let Some(plan) = seen.world.global::<shoal_api::Plan>(&spec.plan) {
            (spec.tenant_operations, spec.allow_admin_users) =
                (plan.spec.tenant_operations.clone(), plan.spec.allow_admin_users);
            spec.template.throttle = plan.spec.disk.map(|disk| disk.on(spec.template.storage_size));
        }
        reach::secure(seen, &mut spec);
        spec.restore = spec.restore.filter(|_| !spec.established);
        let bucket = archive::bucket(database, &spec, spec.restore.as_ref());
        spec.bucket = bucket.as_ref().map(|bucket| bucket.name().to_owned());
        // Until there is a Formation, a Bucket that looks for a source is asked for just that.
        if let Some(bucket) = bucket.filter(|_| formation.is_some() || spec.restore.is_none()) {
            actions.ensure(seen.bucket(bucket.name()), bucket);
        }
        changing = formation.is_none_or(|formation| formation.spec != spec);
        actions.ensure(formation, Formation { metadata: meta::child(database, database.name()), spec, status: None });
    }
    if let Some(secret) = formation.and_then(|formation| binding(seen, formation)) {
        actions.ensure(seen.binding, secret);
    }

    let health = health::assess(seen);
    let suspended = match database.spec.suspend {
        true => Note::new("Suspended", "only failover, routing, backups and certificates are looked after"),
        false => Note::new("Active", ""),
    };
    actions.conditions =
        vec![(DEGRADED, health.degraded.0, health.degraded.1), (SUSPENDED, database.spec.suspend, suspended)];
    archive::report(seen, &mut actions);
    let verdict = progress::report(seen, health.verdict, &mut actions);
    let verdict = changes::report(seen, verdict, now, &mut actions);
    let verdict = integrity::report(seen, verdict, now, &mut actions);
    actions.status.dropped_databases = setup::dropped(seen);
    actions.conclude(match resolved {
        Err(verdict) => verdict,
        Ok(_) if changing => Verdict::waiting("Applying", "passing the spec on to the members"),
        Ok(_) => verdict,
    })
}

/// `None` until the credentials and the authority exist.
fn binding(seen: &Observed, formation: &Formation) -> Option<k8s_openapi::api::core::v1::Secret> {
    let [database, username, password] =
        [keys::DATABASE, keys::USERNAME, keys::PASSWORD].map(|key| secret_text(seen.credentials?, key));
    let metadata = meta::child(seen.database, names::binding_secret(formation.name()));
    bindings::secret(metadata, formation, seen.tls, [database?, username?, password?])
}

fn status(seen: &Observed, now: Time) -> DatabaseStatus {
    let established_at = seen.database.status.as_ref().and_then(|status| status.established_at);
    let binding = seen.binding.map(|secret| LocalRef { name: secret.name().into() });
    let Some(roster) = &seen.roster else { return DatabaseStatus { established_at, binding, ..Default::default() } };
    let spec = &roster.formation.spec;
    DatabaseStatus {
        binding,
        leader: roster.named_leader().map(|seat| seat.name().into()),
        members: roster.seats.len() as u32,
        ready_members: roster.seats.iter().filter(|seat| roster.is_up(seat)).count() as u32,
        release: Some(spec.release.clone()),
        engine: Some(spec.template.engine),
        version: Some(spec.template.version.to_string()),
        default_deletion_policy: spec.defaults.deletion_policy,
        default_deletion_protection: spec.defaults.deletion_protection,
        established_at: established_at.or(roster.register().map(|_| now.trunc_subsecs(0))),
        ..Default::default()
    }
}
