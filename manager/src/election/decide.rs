//! Whether to claim the Lease. No wall clock has a say: only how long this process has seen the record stand still.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;

/// How long a record must stand still before another process may take it.
pub(super) const LEASE_SECONDS: u16 = 10;

/// The Lease as this process last read it.
#[derive(Debug)]
pub(super) struct Sighting {
    /// None while there is no Lease.
    version: Option<String>,
    holder: Option<String>,
    duration: Duration,
    /// When this version was first read.
    since: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Renew,
    Take,
    Wait,
}

impl Sighting {
    /// Takes in the answer to a read that ended at `now`.
    pub(super) fn after(earlier: Option<Self>, lease: Option<&Lease>, now: Instant) -> Self {
        let version = lease.and_then(|lease| lease.metadata.resource_version.clone());
        let spec = lease.and_then(|lease| lease.spec.as_ref());
        match earlier {
            Some(earlier) if earlier.version == version => earlier,
            // The holder of a deleted Lease goes on working until it finds out.
            Some(earlier) if lease.is_none() => Self { version, since: now, ..earlier },
            _ => {
                let stated = spec.and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
                let duration = Duration::from_secs(stated.unwrap_or_default().max(LEASE_SECONDS.into()));
                let holder = spec.and_then(|spec| spec.holder_identity.clone()).filter(|holder| !holder.is_empty());
                Self { version, holder, duration, since: now }
            }
        }
    }
}

pub(super) fn decide(seen: &Sighting, identity: &str, now: Instant) -> Step {
    match &seen.holder {
        Some(holder) if holder == identity => Step::Renew,
        Some(_) if now.duration_since(seen.since) < seen.duration => Step::Wait,
        _ => Step::Take,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::coordination::v1::LeaseSpec;
    use kube::api::ObjectMeta;

    use super::{Step::*, *};

    fn lease(version: u32, holder: &str, seconds: i32) -> Option<Lease> {
        Some(Lease {
            metadata: ObjectMeta { resource_version: Some(version.to_string()), ..Default::default() },
            spec: Some(LeaseSpec {
                holder_identity: Some(holder.into()),
                lease_duration_seconds: Some(seconds),
                ..Default::default()
            }),
        })
    }

    #[test]
    fn a_lease_is_taken_only_when_free_or_seen_to_stand_still() {
        let theirs = |version| lease(version, "other", 10);
        let cases = [
            ("never made", vec![(0, None)], Take),
            ("released", vec![(0, theirs(1)), (1, lease(2, "", 10))], Take),
            ("ours, however old", vec![(0, lease(1, "me", 10)), (60, lease(1, "me", 10))], Renew),
            ("taken from us", vec![(0, lease(1, "me", 10)), (60, theirs(2))], Wait),
            ("first sight", vec![(60, theirs(1))], Wait),
            ("nearly expired", vec![(0, theirs(1)), (9, theirs(1))], Wait),
            ("expired", vec![(0, theirs(1)), (9, theirs(1)), (10, theirs(1))], Take),
            ("renewed", vec![(0, theirs(1)), (9, theirs(2)), (18, theirs(2))], Wait),
            ("a longer duration", vec![(0, lease(1, "other", 30)), (29, lease(1, "other", 30))], Wait),
            ("a senseless duration", vec![(0, lease(1, "other", -1)), (9, lease(1, "other", -1))], Wait),
            ("deleted under its holder", vec![(0, theirs(1)), (9, None), (18, None)], Wait),
            ("deleted and not made again", vec![(0, theirs(1)), (1, None), (11, None)], Take),
            ("deleted under us", vec![(0, lease(1, "me", 10)), (3, None)], Renew),
        ];
        let start = Instant::now();
        for (case, reads, expected) in cases {
            let (mut seen, mut now) = (None, start);
            for (second, lease) in reads {
                now = start + Duration::from_secs(second);
                seen = Some(Sighting::after(seen, lease.as_ref(), now));
            }
            assert_eq!(decide(&seen.unwrap(), "me", now), expected, "{case}");
        }
    }
}
