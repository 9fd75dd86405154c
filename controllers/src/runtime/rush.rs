//! Tells when many databases fail over at once. What only informs people then leaves the API server to them.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// So many steps of failovers within [`SPAN`] are a rush. One database takes five.
const STEPS: usize = 24;
const SPAN: Duration = Duration::from_secs(3);
/// The longest that a status or an Event gives way.
const PATIENCE: Duration = Duration::from_secs(30);

/// The times of the latest steps.
#[derive(Clone, Default)]
pub(super) struct Rush(Arc<Mutex<VecDeque<Instant>>>);

impl Rush {
    pub(super) fn count_step(&self, now: Instant) {
        let mut steps = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        steps.push_front(now);
        steps.truncate(STEPS);
    }

    pub(super) fn is_on(&self, now: Instant) -> bool {
        let steps = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        steps.get(STEPS - 1).is_some_and(|oldest| now < *oldest + SPAN)
    }

    /// Whether a write that was due at `due` waits on.
    pub(super) fn holds(&self, due: Instant, now: Instant) -> bool {
        now < due + PATIENCE && self.is_on(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_waits_only_for_many_recent_steps_and_not_for_ever() {
        let due = Instant::now();
        let at = |second| due + Duration::from_secs(second);
        for (steps, taken, now, holds) in [(23, 0, 1, false), (24, 0, 1, true), (99, 0, 3, false), (99, 29, 30, false)]
        {
            let rush = Rush::default();
            (0..steps).for_each(|_| rush.count_step(at(taken)));
            assert_eq!(rush.holds(due, at(now)), holds, "{steps} steps at {taken} s, asked at {now} s");
        }
    }
}
