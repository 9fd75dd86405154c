//! Whether a Rollout may take a database in hand.

use k8s_openapi::api::core::v1::Namespace;
use shoal_api::{ARCHIVING, Backup, Build, Conditioned, Database, READY, Rollout, Span, Time, Truth};

use crate::{
    backups::{self, Outcome},
    builds,
    meta::{self, Meta},
    roster::Roster,
    runtime::World,
};

/// A weekly backup, with a day to spare.
const BACKUP_AGE: Span = Span::seconds(8 * 86_400);

pub(super) fn selects(rollout: &Rollout, database: &Database, world: &World) -> bool {
    let namespace = world.group::<Namespace>(database.space(), "").first();
    let spec = &rollout.spec;
    spec.database_selector.as_ref().is_none_or(|selector| selector.picks(database))
        && spec
            .namespace_selector
            .as_ref()
            .is_none_or(|selector| namespace.is_some_and(|one| selector.picks(one.as_ref())))
        && !database.is_deleting()
}

/// Says why a database can never run the build as it is specified.
pub(super) fn fits(build: &Build, database: &Database, roster: &Roster) -> Result<(), String> {
    let spec = &roster.formation.spec;
    if !builds::is_same_major(build, spec) {
        let (engine, version) = (spec.template.engine, &spec.template.version);
        return Err(format!("it runs {engine} {version}, and a Rollout stays within one engine and major version"));
    }
    if let Some(version) = database.spec.shape.version.as_ref().filter(|version| {
        spec.template.version != build.version
            && version.covers(&spec.template.version)
            && !version.covers(&build.version)
    }) {
        return Err(format!("its spec asks for exactly version {version}"));
    }
    builds::check_reads(build.engine, &build.version, &spec.template.version)?;
    builds::check_extensions(build, spec)?;
    (!database.spec.suspend).then_some(()).ok_or_else(|| "it is suspended".into())
}

/// Says why the database is not well: it is down, lacks a member, or is not archiving.
pub(super) fn is_well(database: &Database, roster: &Roster) -> Result<(), String> {
    let up = roster.seats.iter().filter(|seat| roster.is_up(seat)).count();
    let is_short = up < roster.seats.len().max(roster.formation.spec.members.into());
    let down = || roster.seats.iter().find_map(|seat| seat.trouble()).unwrap_or(format!("{up} members are up"));
    if let Some(why) = roster.outage().map(|outage| outage.message).or(is_short.then(down)) {
        return Err(format!("it is not healthy: {why}"));
    }
    not_archiving(database).filter(|_| can_archive(roster)).map_or(Ok(()), Err)
}

/// When a condition of the database or of a member first said that it is not well. `Degraded` is left out, since its
/// `lastTransitionTime` stays the same when only its reason changes.
pub(super) fn unwell_since(database: &Database, roster: &Roster) -> Option<Time> {
    let archiving = database.condition(ARCHIVING).filter(|_| can_archive(roster));
    let members = roster.seats.iter().filter_map(|seat| seat.member.condition(READY));
    let unmet = members.chain(database.condition(READY)).chain(archiving).filter(|one| one.status != Truth::True);
    unmet.map(|one| one.last_transition_time).min()
}

/// An agent from before backups archives nothing until it is replaced, which is what a Rollout is for.
fn can_archive(roster: &Roster) -> bool {
    roster.formation.spec.archive.is_some() && roster.seats.iter().any(|seat| seat.archive_report().is_some())
}

/// Says why the database's last Backup is not recent enough to fall back on.
pub(super) fn is_backed_up(rollout: &Rollout, roster: &Roster, world: &World, now: Time) -> Result<(), String> {
    if !can_archive(roster) {
        return Ok(());
    }
    let formation = roster.formation;
    let whole = world.beside::<Backup>(formation).iter().filter(|backup| {
        !backup.spec.log_only
            && backups::bucket_of(backup) == formation.spec.bucket.as_deref()
            && matches!(backups::outcome(backup), Outcome::Done(_))
    });
    let most = rollout.spec.max_backup_age.unwrap_or(BACKUP_AGE);
    match whole.filter_map(|backup| backups::finished_at(backup)).max() {
        None => Err("it has no complete Backup; take one".into()),
        Some(at) if most.after(at).is_some_and(|stale_at| stale_at < now) => {
            Err(format!("its last Backup, of {}, is older than {most}; take one", meta::show(at)))
        }
        Some(_) => Ok(()),
    }
}

pub(super) fn not_archiving(database: &Database) -> Option<String> {
    let archiving = database.condition(ARCHIVING);
    let why = || format!("it is not archiving: {}", archiving.map_or("starting", |condition| &condition.message));
    archiving.is_none_or(|condition| condition.status != Truth::True).then(why)
}
