//! Whether a leader may take writes. The server acknowledges them by itself, so one that is cut off has to be stopped.

use std::time::Duration;

use shoal_api::Quorum;
use tokio::time::Instant;

use super::sample::Sample;

#[derive(Default)]
pub(super) struct Lease {
    mark: Option<Mark>,
}

/// An offset that the replicas are yet to confirm.
#[derive(Clone, Copy)]
struct Mark {
    offset: u64,
    /// When the stream ended there.
    since: Instant,
    /// How many samples have found it unconfirmed.
    misses: u32,
}

impl Lease {
    /// The mark is one byte past the stream's end, so that even on an idle server only a fresh word confirms it. The first
    /// miss never ends the lease: during a long command, the server can neither ask its replicas nor hear them.
    pub(super) fn renew(&mut self, sample: &Sample, quorum: &Quorum, now: Instant, failure_timeout: Duration) -> bool {
        let missed = self.mark.filter(|mark| sample.holders(quorum, mark.offset) < quorum.acks.into());
        let missed = missed.map(|mark| Mark { misses: mark.misses.saturating_add(1), ..mark });
        let mark = self.mark.insert(missed.unwrap_or(Mark { offset: sample.offset + 1, since: now, misses: 0 }));
        mark.misses <= 1 || now < mark.since + failure_timeout / 2
    }
}

#[cfg(test)]
mod tests {
    use shoal_api::CopyId;

    use super::*;
    use crate::protocol::Link;

    #[test]
    fn an_isolated_leader_takes_no_writes_until_it_is_confirmed() {
        let (copy, start) = (CopyId::new("a-2", 1), Instant::now());
        for acks in [0, 1] {
            let (mut lease, quorum) = (Lease::default(), Quorum { voters: vec![copy.clone()], acks });
            for (millis, offset, confirmed, holds) in [
                (0, 10, 10, true),
                (250, 20, 11, true),
                (1000, 30, 20, true),
                (1250, 40, 20, false),
                (9000, 50, 40, true),
                // After a long command.
                (13_000, 60, 50, true),
                (13_250, 70, 50, false),
                (13_500, 70, 70, true),
            ] {
                let links = vec![Link { copy: copy.clone(), flushed: confirmed, applied: confirmed }];
                let (sample, now) =
                    (Sample { offset, links, ..Sample::default() }, start + Duration::from_millis(millis));
                assert_eq!(lease.renew(&sample, &quorum, now, Duration::from_secs(2)), holds || acks == 0, "{millis}");
            }
        }
    }
}
