//! Brings the members' Secret to what its source gives. Where that changes the authority, it takes three steps: trust both,
//! reissue, drop the old. The Secret's contents alone say which is next, so a crash loses nothing.

use std::time::Duration;

use shoal_api::{Certificate, SetupReport, Time};

use super::{
    Observed,
    pki::{self, Bundle, Facts},
    source::{self, Source},
};
use crate::{
    meta::{self, Meta},
    runtime::{Actions, Verdict},
};

/// Secret annotation: when it was last written.
const WRITTEN_AT: &str = "shoal.dev/written-at";
const TRUST_DELAY: Duration = Duration::from_secs(600);
/// An agent that does not report its certificate has read its mounted Secret by then.
const MOUNT_LAG: Duration = Duration::from_secs(180);

pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Certificate> {
    let mut actions = Actions::<Certificate>::default();
    let present = seen.issued.and_then(Bundle::of_secret);
    let present = present.and_then(|bundle| Some((bundle.check(&bundle.trusted, seen.identity(), now).ok()?, bundle)));
    actions.status.not_after = present.as_ref().map(|(facts, _)| facts.not_after);
    if let Some((facts, _)) = &present {
        actions.reached(facts.not_after, now);
    }
    let verdict = match (source::find(seen, now, &mut actions), present) {
        (Err(verdict), present) => {
            // A source that has never delivered does not end the renewals from the database's own authority.
            let due = present.filter(|(facts, _)| actions.reached(facts.aged(2, 3), now)).zip(source::standing(seen));
            if let Some(((_, bundle), own)) =
                due.filter(|((_, bundle), own)| bundle.check(own.anchors(), seen.identity(), now).is_ok())
            {
                issue(seen, bundle.trusted, own, now, &mut actions);
            }
            verdict
        }
        (Ok(source), None) => {
            issue(seen, source.anchors().to_owned(), source, now, &mut actions);
            Verdict::waiting("Issuing", "issuing the certificate")
        }
        (Ok(source), Some((facts, bundle))) => converge(seen, source, &facts, bundle, now, &mut actions),
    };
    actions.conclude(verdict)
}

fn converge(
    seen: &Observed,
    source: Source,
    facts: &Facts,
    present: Bundle,
    now: Time,
    actions: &mut Actions<Certificate>,
) -> Verdict {
    let written_at: Option<Time> = seen.issued.and_then(|secret| secret.annotation(WRITTEN_AT)?.parse().ok());
    let written_at = written_at.unwrap_or_default().min(now);
    let both = present.also_trusting(source.anchors());
    // A supplied `ca.crt` may list the old authority beside the new.
    let has_new_issuer =
        matches!(&source, Source::Supplied(new) if pki::inspect(&new.pair).is_ok_and(|new| new.issuer != facts.issuer));
    // It has been checked against what it trusts.
    let is_vouched =
        || present.trusted == source.anchors() || present.check(source.anchors(), seen.identity(), now).is_ok();
    if has_new_issuer || !is_vouched() {
        if both != present.trusted {
            write(seen, Bundle { trusted: both, ..present }, now, actions);
            return Verdict::waiting("Trusting", "rotating the authority, step 1 of 3: adding the new one");
        }
        // The old authority may sign no more, so the wait ends well before its last certificate does.
        if !actions.reached(facts.aged(5, 6), now) {
            let delay = seen.certificate.spec.issuance.as_ref().and_then(|issuance| issuance.trust_delay);
            let switch_at = (written_at + delay.map_or(TRUST_DELAY, |delay| delay.0)).min(facts.aged(5, 6));
            let trusts = meta::digest(&present.trusted);
            let waiting = match laggards(seen, |report| report.trusts == trusts, written_at, now, actions) {
                Some(members) => Some(format!("waiting for {members} to trust the new one")),
                None if seen.database.is_some_and(|database| database.spec.suspend) => {
                    Some("clients do not get the new one while the Database is suspended".into())
                }
                None => (!actions.reached(switch_at, now))
                    .then(|| format!("clients have until {} to load ca.crt", meta::show(switch_at))),
            };
            if let Some(waiting) = waiting {
                return Verdict::waiting("Trusting", format!("rotating the authority, step 1 of 3: {waiting}"));
            }
        }
        issue(seen, both, source, now, actions);
        return Verdict::waiting("Reissuing", "rotating the authority, step 2 of 3: issuing from the new one");
    }

    let renew_at = facts.aged(2, 3);
    let is_outdated = match &source {
        Source::Own { lifetime, .. } => {
            facts.names != seen.certificate.spec.dns_names
                || facts.outlasts(*lifetime)
                || actions.reached(renew_at, now)
        }
        Source::Supplied(supplied) => supplied.pair != present.pair,
    };
    if is_outdated {
        issue(seen, both, source, now, actions);
        return Verdict::waiting("Issuing", "issuing the certificate");
    }
    if present.trusted != source.anchors() {
        let serves = meta::digest(&present.pair.certificate);
        if let Some(members) = laggards(seen, |report| report.serves == serves, written_at, now, actions) {
            return Verdict::waiting(
                "Reissuing",
                format!("rotating the authority, step 2 of 3: waiting for {members} to serve the new certificate"),
            );
        }
        write(seen, Bundle { trusted: source.anchors().to_owned(), ..present }, now, actions);
        return Verdict::waiting("Dropping", "rotating the authority, step 3 of 3: dropping the old one");
    }
    let next = match source {
        Source::Own { .. } => format!("it is renewed at {}", meta::show(renew_at)),
        Source::Supplied(_) => "it is replaced when its Secret changes".to_owned(),
    };
    Verdict::ready("Issued", format!("valid until {}; {next}", meta::show(facts.not_after)))
}

/// The serving members that have yet to load the Secret. One that is down loads it as it starts, and is not waited for.
fn laggards(
    seen: &Observed,
    has_loaded: impl Fn(&SetupReport) -> bool,
    written_at: Time,
    now: Time,
    actions: &mut Actions<Certificate>,
) -> Option<String> {
    let serving = seen.roster.iter().flat_map(|roster| &roster.seats).filter(|seat| seat.has_ready_pod());
    let behind = serving
        .filter(|seat| !seat.setup_report().map_or_else(|| actions.reached(written_at + MOUNT_LAG, now), &has_loaded));
    let names: Vec<&str> = behind.map(|seat| seat.name()).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn metadata(seen: &Observed, now: Time) -> kube::api::ObjectMeta {
    let annotations = Some([(WRITTEN_AT.into(), meta::show(chrono::SubsecRound::trunc_subsecs(now, 0)))].into());
    kube::api::ObjectMeta { annotations, ..meta::child(seen.certificate, &seen.certificate.spec.secret_name) }
}

fn write(seen: &Observed, bundle: Bundle, now: Time, actions: &mut Actions<Certificate>) {
    actions.ensure(seen.issued, bundle.into_secret(metadata(seen, now)));
}

/// Writes the source's certificate, beside these authorities.
fn issue(seen: &Observed, trusted: String, source: Source, now: Time, actions: &mut Actions<Certificate>) {
    let (metadata, names) = (metadata(seen, now), seen.certificate.spec.dns_names.clone());
    actions.generate(seen.issued, move || {
        Ok(Bundle { pair: source.certificate(&names, now)?, trusted: trusted.clone() }.into_secret(metadata.clone()))
    });
}
