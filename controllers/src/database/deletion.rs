//! What happens before a Database goes: its import's slot, the final backup, and then the volumes. The garbage collector does the rest.

mod import;

pub(super) use import::is_namespace_deleted;
use shoal_api::{ARCHIVING, Bucket, BucketSpec, Conditioned, Database, DeletionPolicy, Time};

use super::Observed;
use crate::{
    backups::{self, Outcome},
    engines::{self, Feature},
    meta::{ESTABLISHED_ANNOTATION, Meta, from_kubernetes_time},
    roster::Seat,
    runtime::{Actions, Verdict},
};

/// A leader that can archive has said so by then.
const FIRST_WORD: std::time::Duration = std::time::Duration::from_secs(60);

pub(super) fn finalize(seen: &Observed, now: Time) -> Actions<Database> {
    let mut actions = Actions::default();
    let (database, status) = (seen.database, seen.database.status.as_ref());
    if let Err(waiting) = import::abandon(seen, now, &mut actions) {
        return actions.conclude(waiting);
    }
    // Foreground deletion takes the Formation first, so the status remembers the policy that the Plan gave.
    let policy = database.spec.shape.deletion_policy.or(status.and_then(|status| status.default_deletion_policy));
    match final_backup(seen, now, &mut actions) {
        Ok(()) if policy == Some(DeletionPolicy::Delete) => {}
        Ok(()) => return actions,
        Err(Verdict::Waiting(note)) => return actions.conclude(Verdict::Waiting(note)),
        Err(failed) => {
            actions.event("FinalBackupFailed", format!("its volumes are kept, as {}", failed.note().message));
            return actions;
        }
    }

    // One that never had a leader has no say over an earlier one's volumes or archive.
    let has_led = has_led(database);
    let own = seen.volumes().filter(|claim| has_led || claim.annotation(ESTABLISHED_ANNOTATION).is_none());
    own.for_each(|claim| actions.delete(claim));
    if has_led {
        for bucket in seen.buckets.iter().filter(|bucket| bucket.spec.uid == database.id()) {
            let spec = BucketSpec { released: true, ..bucket.spec.clone() };
            actions.ensure(Some(bucket.as_ref()), Bucket { spec, ..Bucket::clone(bucket) });
        }
    }
    if actions.writes.is_empty() {
        return actions;
    }
    actions.conclude(Verdict::waiting("Deleting", "deleting the volumes"))
}

fn has_led(database: &Database) -> bool {
    database.status.as_ref().is_some_and(|status| status.established_at.is_some())
}

/// Foreground and namespace deletion end the pods at once, and no backup can be taken. The leader then archives its log
/// to the last commit as it stops, if it has one.
fn final_backup(seen: &Observed, now: Time, actions: &mut Actions<Database>) -> Result<(), Verdict> {
    let (database, name) = (seen.database, seen.database.name());
    let Some(roster) = seen.roster.as_ref().filter(|roster| !roster.formation.is_deleting()) else {
        let is_wanted = seen.plan.is_none_or(|plan| plan.spec.final_backup != Some(false));
        let engine = database.status.as_ref().and_then(|status| status.engine);
        let is_archived = has_led(database) && seen.buckets.iter().any(|bucket| bucket.spec.uid == database.id());
        if is_wanted && is_archived && engine.is_some_and(|engine| !engines::traits(engine).has(Feature::Log)) {
            return Err(Verdict::stalled("Failed", "foreground deletion left no time for a last snapshot"));
        }
        let stuck = database.condition(ARCHIVING).filter(|archiving| is_wanted && archiving.reason == "NotAdvancing");
        return stuck.map_or(Ok(()), |stuck| Err(Verdict::Stalled(stuck.into())));
    };
    let spec = &roster.formation.spec;
    let timeout = spec.archive.as_ref().and_then(|policy| policy.final_backup).filter(|_| has_led(database));
    let Some((timeout, bucket)) = timeout.zip(spec.bucket.as_deref().and_then(|name| seen.bucket(name))) else {
        return Ok(());
    };
    if roster.is_asleep() && bucket.status.as_ref().is_some_and(|status| status.covered.is_some()) {
        return Ok(());
    }
    // An import that never finished has admitted no client, and no snapshot can be taken of it.
    let is_unbacked = bucket.status.as_ref().is_none_or(|status| status.windows.is_empty());
    if is_unbacked && roster.import_blocks_backups() {
        return Ok(());
    }
    // Nor can one be taken by an agent from before backups, which shows by saying nothing about the archive.
    let is_able = roster.seats.iter().any(|seat| seat.archive_report().is_some());
    let ready = roster.serving_leader().filter(Seat::has_ready_pod).and_then(|leader| leader.pod_condition("Ready"));
    let ready_since =
        ready.map(|ready| ready.last_transition_time.as_ref().map(from_kubernetes_time).unwrap_or_default());
    if !is_able
        && is_unbacked
        && ready_since.is_some_and(|since| actions.reached(since.max(bucket.created()) + FIRST_WORD, now))
    {
        return Ok(());
    }

    let mut wanted = backups::request(bucket, name, &format!("{name}-final"), "", false);
    wanted.spec.timeout = Some(timeout);
    let backup = seen.backups.iter().find(|backup| backup.name() == wanted.name());
    let doing = match backup.map(|backup| backups::outcome(backup)) {
        Some(Outcome::Done(_)) => return Ok(()),
        Some(Outcome::Failed(why)) => {
            return Err(Verdict::stalled("Failed", format!("Backup {} failed: {why}", wanted.name())));
        }
        Some(Outcome::Running(doing)) => doing,
        None => "starting",
    };
    // The Backup has a deadline of its own. This one holds where it cannot be made, or no controller takes it up.
    let deleted_at = database.metadata.deletion_timestamp.as_ref().map(from_kubernetes_time);
    let is_taken_up = backup.is_some_and(|backup| backups::bucket_of(backup).is_some());
    if !is_taken_up && deleted_at.is_some_and(|at| actions.reached(at + timeout.0, now)) {
        return Err(Verdict::stalled("Failed", format!("Backup {} did not begin within {timeout}", wanted.name())));
    }
    let verdict =
        Verdict::waiting("FinalBackup", format!("taking Backup {} before it is deleted: {doing}", wanted.name()));
    if backup.is_none() {
        actions.create(wanted);
    }
    Err(verdict)
}
