//! What to do about a release, with no I/O.

use shoal_api::{InstanceStatus, ReleaseFailure, Span, Time, bounded_message, names};

use super::{
    release::{Release, State},
    values::{Wanted, differences, impose},
};
use crate::{
    chart::Values,
    runtime::{Note, Verdict},
};

/// What a pass has found.
pub(super) struct Seen<'a> {
    /// The name of the ChartService.
    pub(super) service: &'a str,
    pub(super) timeout: Span,
    pub(super) release: Option<&'a Release>,
    /// What the release should be, or why that is not known.
    pub(super) wanted: &'a Result<Wanted, Note>,
    /// Why it may not change yet.
    pub(super) waits: Option<&'a str>,
    pub(super) may_adopt: bool,
    pub(super) status: &'a InstanceStatus,
}

#[derive(Debug)]
pub(super) enum Step<'a> {
    /// Install or upgrade.
    Release(&'a Wanted),
    /// Install again, after installs that have all failed.
    Reinstall(&'a Wanted),
    Adopt(&'a Release, &'a Wanted),
    /// Remove the record of a revision whose Helm was cut short.
    Forget(&'a Release),
    /// Record a failure.
    Fail(ReleaseFailure),
    /// Return from a failed revision to the one of this number.
    RollBack(&'a Release, u32),
    /// Leave the release as it is, and look after its objects. With a verdict, it is not what the object asks for.
    Keep(Option<Verdict>),
    /// Touch nothing.
    Leave(Verdict),
}

pub(super) fn decide<'a>(seen: &Seen<'a>) -> Step<'a> {
    let never_installed =
        seen.release.is_some_and(|release| release.has_only_failed) && seen.status.ready_revision.is_none();
    let change = || match (seen.wanted, seen.waits) {
        (Err(why), _) => Step::Keep(Some(Verdict::Waiting(why.clone()))),
        (_, Some(why)) => Step::Keep(Some(Verdict::waiting("Dependency", why))),
        (Ok(wanted), None) if never_installed => Step::Reinstall(wanted),
        (Ok(wanted), None) => Step::Release(wanted),
    };
    let Some(release) = seen.release.filter(|release| release.info.status != State::Uninstalled) else {
        return change();
    };
    if release.service.as_deref() != Some(seen.service) {
        return adoption(seen, release).map_or_else(Step::Leave, |wanted| Step::Adopt(release, wanted));
    }

    let (state, recorded) = (release.info.status, seen.status.failure.as_ref());
    let is_our_rollback = recorded.is_some_and(|failure| failure.revision.checked_add(1) == Some(release.revision));
    match state {
        State::PendingInstall | State::PendingUpgrade if release.made_from.is_some() => return Step::Forget(release),
        State::PendingRollback if is_our_rollback => return Step::Forget(release),
        State::Deployed | State::Failed => {}
        _ => {
            let message = "someone else's Helm is at work on the release; if it was cut short, run `helm rollback`";
            return Step::Leave(Verdict::waiting("Busy", message));
        }
    }
    if let Some(failure) = standing_failure(seen) {
        return match seen.status.ready_revision {
            Some(good) if release.revision == failure.revision => Step::RollBack(release, good),
            _ => Step::Keep(Some(after_failure(failure, release))),
        };
    }
    let Ok(wanted) = seen.wanted else { return change() };
    match state {
        _ if release.made_from.as_ref() != Some(&wanted.digest) => change(),
        State::Deployed => Step::Keep(None),
        // It has been recorded, and someone has asked for another try.
        _ if recorded.is_some_and(|failure| failure.revision == release.revision) => change(),
        _ => Step::Fail(failure(wanted, release, release.info.description.clone())),
    }
}

/// The recorded failure, while it is that of the present wish and nothing but its rollback has happened since.
pub(super) fn standing_failure<'a>(seen: &Seen<'a>) -> Option<&'a ReleaseFailure> {
    let (failure, release) = (seen.status.failure.as_ref()?, seen.release?);
    let is_last = match release.revision.checked_sub(failure.revision)? {
        0 => true,
        1 => release.made_from.is_none(),
        _ => false,
    };
    (is_last && seen.wanted.as_ref().ok().is_none_or(|wanted| wanted.attempt == failure.attempt)).then_some(failure)
}

fn failure(wanted: &Wanted, release: &Release, message: String) -> ReleaseFailure {
    ReleaseFailure { attempt: wanted.attempt.clone(), revision: release.revision, message: bounded_message(message) }
}

fn after_failure(failure: &ReleaseFailure, release: &Release) -> Verdict {
    let (reason, outcome) = match release.info.status {
        _ if release.revision == failure.revision => ("Failed", "and there is no good one to return to"),
        State::Deployed => ("RolledBack", "and was rolled back"),
        _ => ("RollbackFailed", "and so did its rollback"),
    };
    let (ReleaseFailure { revision, message, .. }, retry) = (failure, names::RETRY_ANNOTATION);
    let way_out = format!("change the spec, or give the annotation {retry} a new value");
    let of_rollback = match reason {
        "RollbackFailed" => format!(" The rollback's cause: {}.", release.info.description),
        _ => String::new(),
    };
    Verdict::stalled(
        reason,
        format!("revision {revision} failed, {outcome}; {way_out}.{of_rollback} The cause: {message}"),
    )
}

/// A release is taken over only as it is, so that taking it over restarts nothing.
fn adoption<'a>(seen: &Seen<'a>, release: &Release) -> Result<&'a Wanted, Verdict> {
    if let Some(other) = &release.service {
        let message = format!("ChartService {other} has a release of this name here; name the object otherwise");
        return Err(Verdict::stalled("NameTaken", message));
    }
    if !seen.may_adopt {
        let way_out = format!("to take it over, annotate this object {}=true", names::ADOPT_ANNOTATION);
        return Err(Verdict::stalled("NameTaken", format!("a Helm release of this name exists; {way_out}")));
    }
    let wanted = seen.wanted.as_ref().map_err(|why| Verdict::Waiting(why.clone()))?;
    let in_effect = |given: Option<&Values>| {
        let mut values = release.chart.values.clone().unwrap_or_default();
        impose(&mut values, given.unwrap_or(&Values::new()));
        values
    };
    let differing = differences(&in_effect(release.config.as_ref()), &in_effect(Some(&wanted.values)), |_| true);
    let (has, offered) = (&release.chart.metadata, &wanted.chart);
    let why = if (&has.name, &has.version) != (&offered.name, &offered.version) {
        format!("is of {} {}, and the chart on offer is {} {}", has.name, has.version, offered.name, offered.version)
    } else if release.info.status != State::Deployed {
        "is not deployed; see `helm history`".to_owned()
    } else if !differing.is_empty() {
        format!("has other values than this spec and the overrides; see `helm get values` for {}", differing.join(", "))
    } else {
        return Ok(wanted);
    };
    Err(Verdict::stalled("NotAdopted", format!("the release {why}")))
}

/// What a release's workloads say of it.
#[derive(Debug, PartialEq)]
pub(super) enum Judgement {
    /// They are ready for the first time.
    Proven(Verdict),
    Failed(ReleaseFailure),
    Stands(Verdict),
}

/// Judges a deployed release that [`Step::Keep`] left with `verdict`, and whose rollout last `progressed` at that time.
pub(super) fn judge(
    seen: &Seen,
    release: &Release,
    verdict: Option<Verdict>,
    unready: Option<String>,
    progressed: Time,
    now: Time,
) -> Judgement {
    let (revision, good) = (release.revision, seen.status.ready_revision);
    let is_proven = good == Some(revision);
    let is_overdue = !is_proven && seen.timeout.after(progressed).is_some_and(|end| end <= now);
    let Some(why) = unready else {
        let verdict = verdict.unwrap_or_else(|| Verdict::ready("Ready", format!("revision {revision} is ready")));
        return if is_proven { Judgement::Stands(verdict) } else { Judgement::Proven(verdict) };
    };
    let late = || format!("after {} without progress, {why}", seen.timeout);
    Judgement::Stands(match (verdict, seen.wanted) {
        (Some(verdict), _) => verdict,
        (None, Ok(wanted)) if is_overdue && good.is_some() => {
            return Judgement::Failed(failure(wanted, release, late()));
        }
        // There is nothing to return to, and it may yet come up.
        _ if is_overdue => Verdict::stalled("NotReady", late()),
        _ => Verdict::waiting("NotReady", &why),
    })
}
