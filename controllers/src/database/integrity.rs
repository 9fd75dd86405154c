//! What puts a serving database's data at risk: faults that members have found, deleted volumes, failed drills, failing
//! backups and shared nodes.

use std::time::Duration;

use shoal_api::{
    ARCHIVING, Cause, Conditioned, DATA_INTACT, DEGRADED, Database, DrillOutcome, FindingReason, READY, Time,
};

use super::Observed;
use crate::{
    backups, claims,
    meta::Meta,
    placement::sharing,
    roster::{Roster, Seat},
    runtime::{Actions, Note, Verdict},
};

/// How long the manager may fail to reach the store before that counts.
const STORE_PATIENCE: Duration = Duration::from_secs(60);
const BACKUPS_FAILING: &str = Cause::BackupsFailing.reason();

/// Adds the condition `DataIntact`, a Warning Event for each new risk, and the worst risk to `Degraded`. Returns the verdict,
/// given how the rest stands. It needs the `Archiving` condition and the last drill in `actions`.
pub(super) fn report(seen: &Observed, verdict: Verdict, now: Time, actions: &mut Actions<Database>) -> Verdict {
    let Some(roster) = &seen.roster else { return verdict };
    let (database, finding) = (seen.database, worst_finding(roster));
    let is_new = |kind, note: &Note| database.condition(kind).is_none_or(|old| old.reason != note.reason);
    let intact = finding.as_ref().map_or(Note::new("NoFindings", ""), |(_, note)| note.clone());
    actions.warnings.extend(finding.iter().map(|(_, note)| note.clone()).filter(|note| is_new(DATA_INTACT, note)));
    actions.conditions.push((DATA_INTACT, finding.is_none(), intact));

    let failed = actions.status.last_drill.clone().filter(|drill| !drill.passed);
    let drill = failed.as_ref().map(|drill| match drill.outcome {
        Some(DrillOutcome::Inconclusive) => {
            Note::new("DrillInconclusive", format!("a drill could not check the newest backup: {}", drill.message))
        }
        _ => Note::new(
            Cause::DrillFailed.reason(),
            format!("a drill found the newest backup damaged: {}", drill.message),
        ),
    });
    let shown = database.status.as_ref().and_then(|status| status.last_drill.as_ref());
    actions.warnings.extend(drill.clone().filter(|_| shown != failed.as_ref()));

    // The data that a torn log lacked is gone, so nothing is left to repair.
    let finding = finding.filter(|(reason, _)| *reason != FindingReason::LogTruncated).map(|(_, note)| note);
    let drill = drill.filter(|_| failed.is_some_and(|drill| drill.found_damage()));
    // This one outranks a missing member, since deleting a pod would be the usual remedy for that.
    if let Some(deleted) = claims::describe_doomed(roster, seen.world).or_else(|| emptied_asleep(seen, roster)) {
        actions.warnings.extend(Some(deleted.clone()).filter(|note| is_new(DEGRADED, note)));
        let degraded =
            actions.conditions.iter_mut().filter(|(kind, _, note)| *kind == DEGRADED && note.reason != "Down");
        degraded.for_each(|condition| *condition = (DEGRADED, true, deleted.clone()));
        return if matches!(verdict, Verdict::Ready(_)) { Verdict::Ready(deleted) } else { verdict };
    }
    let risk = finding.or(failing_backups(seen, roster, now, actions)).or(drill).or_else(|| sharing::describe(roster));
    let Some(risk) = risk else { return verdict };
    let Some(degraded) =
        actions.conditions.iter_mut().find(|(kind, _, note)| *kind == DEGRADED && note.reason == "Healthy")
    else {
        return verdict;
    };
    *degraded = (DEGRADED, true, risk.clone());
    actions.warnings.extend(Some(risk.clone()).filter(|risk| risk.reason == BACKUPS_FAILING && is_new(DEGRADED, risk)));
    match verdict {
        Verdict::Ready(note) if note.reason == "Healthy" => Verdict::Ready(risk),
        other => other,
    }
}

/// No pod holds the PVC of a hibernated member, so one that is deleted goes at once, and an empty one takes its place.
fn emptied_asleep(seen: &Observed, roster: &Roster) -> Option<Note> {
    let is_emptied = |seat: &&Seat| {
        let claim = seen.claims.iter().find(|claim| claim.name() == seat.name());
        let is_original = claim.is_some_and(|claim| claims::is_bound(claim) && claim.created() <= seat.changed_at());
        seat.member.report().is_some_and(|report| report.copy.is_some()) && !is_original
    };
    let names: Vec<&str> =
        roster.seats.iter().filter(|_| roster.is_asleep()).filter(is_emptied).map(Seat::name).collect();
    let outcome = match (names.len() < roster.seats.len(), roster.formation.spec.archive.is_some()) {
        (true, _) => "Unset hibernate to have it cloned from the other members",
        (false, true) => "No copy is left; unset hibernate and apply a recover Operation to restore the archive",
        (false, false) => "No copy is left, unless its PersistentVolume was retained",
    };
    let message = format!("the PVC of {} was deleted during hibernation. {outcome}", names.join(", "));
    (!names.is_empty()).then(|| Note::new(Cause::VolumeLost.reason(), message))
}

fn worst_finding(roster: &Roster) -> Option<(FindingReason, Note)> {
    let findings = roster.seats.iter().flat_map(|seat| seat.findings().iter().map(move |finding| (seat, finding)));
    let (seat, finding) = findings.min_by_key(|(_, finding)| finding.reason)?;
    let way_out = match (finding.reason, roster.has_sound_member(), roster.formation.spec.archive.is_some()) {
        (FindingReason::DataDamaged, true, _) => ". Shoal replaces that member by a copy of a sound one",
        (FindingReason::DataDamaged, false, true) => &format!(
            ". No member is sound. Rebuild or drop what is damaged, or stop the writers and restore from the archive, \
                 as with `kubectl shoal restore {} --time TIME` or `--backup NAME`",
            roster.formation.name()
        ),
        (FindingReason::DataDamaged, false, false) => {
            ". No member is sound, and there is no backup. Rebuild or drop what is damaged"
        }
        _ => "",
    };
    let message = format!("{}: {}{way_out}", seat.name(), finding.message);
    Some((finding.reason, Note::new(&format!("{:?}", finding.reason), message)))
}

/// Why backups fail, if they do. A database that is only starting, or has none by choice, is not failing.
fn failing_backups(seen: &Observed, roster: &Roster, now: Time, actions: &mut Actions<Database>) -> Option<Note> {
    let (_, is_archiving, note) = actions.conditions.iter().find(|(kind, ..)| *kind == ARCHIVING)?.clone();
    let since =
        seen.database.condition(ARCHIVING).filter(|old| old.reason == note.reason).map(|old| old.last_transition_time);
    let is_stopped = match note.reason.as_str() {
        "NotAdvancing" => true,
        "NoObjectStore" | "NoLeader" | "Starting" | "NoBaseBackup" => false,
        _ => !is_archiving && since.is_some_and(|since| actions.reached(since + STORE_PATIENCE, now)),
    };
    if is_stopped {
        return Some(Note::new(BACKUPS_FAILING, note.message));
    }
    let bucket = roster.formation.spec.bucket.as_deref()?;
    let own = seen.backups.iter().filter(|backup| !backup.spec.log_only && backups::bucket_of(backup) == Some(bucket));
    let last =
        own.max_by_key(|backup| backups::finished_at(backup)).filter(|last| backups::finished_at(last).is_some())?;
    let failed =
        last.condition(READY).filter(|ready| ["Failed", "DeadlineExceeded"].contains(&ready.reason.as_str()))?;
    Some(Note::new(BACKUPS_FAILING, format!("the latest Backup, {}, failed: {}", last.name(), failed.message)))
}
