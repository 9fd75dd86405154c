//! Tells when many databases fail over at once. What only informs people then leaves the API server to them.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::StreamExt;
use shoal_api::{Complaint, Member};
use tokio::time::Instant;

use super::{Watches, cache::Caches};
use crate::meta::Meta;

/// So many steps of failovers within [`SPAN`] are a rush. One database takes five, and one for each change to a Member that complains.
pub(super) const STEPS: usize = 32;
const SPAN: Duration = Duration::from_secs(5);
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

    /// Runs for ever. Complaints come first, and each would set off writes that keep the next one waiting.
    pub(super) async fn count_complaints(self, caches: Arc<Caches>) {
        let mut changes = caches.listen(Watches::default().and::<Member>());
        while let Some(key) = changes.next().await {
            let world = caches.world();
            let member = world.group::<Member>(&key.namespace, &key.group).iter().find(|one| one.name() == key.name);
            if member.and_then(|member| member.report()?.complaint) == Some(Complaint::LeaderSilent) {
                self.count_step(Instant::now());
            }
        }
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
    use crate::fixture::Cluster;

    #[test]
    fn a_write_waits_only_for_many_recent_steps_and_not_for_ever() {
        let due = Instant::now();
        let at = |second| due + Duration::from_secs(second);
        for (steps, taken, now, holds) in [(31, 0, 1, false), (32, 0, 1, true), (99, 0, 5, false), (99, 29, 30, false)]
        {
            let rush = Rush::default();
            (0..steps).for_each(|_| rush.count_step(at(taken)));
            assert_eq!(rush.holds(due, at(now)), holds, "{steps} steps at {taken} s, asked at {now} s");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn complaints_begin_a_rush_before_any_election_is_written() {
        for (complaint, is_rush) in [(None, false), (Some(Complaint::LeaderSilent), true)] {
            let (rush, caches) = (Rush::default(), Arc::<Caches>::default());
            tokio::spawn(rush.clone().count_complaints(caches.clone()));
            tokio::task::yield_now().await;
            let mut member = Cluster::healthy(3).get::<Member>("orders-2").clone();
            member.status.as_mut().unwrap().agent.as_mut().unwrap().complaint = complaint;
            for tenant in 0..STEPS {
                member.metadata.namespace = Some(format!("team-{tenant}"));
                caches.change(member.space(), member.name(), Some(Arc::new(member.clone())));
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
            assert_eq!(rush.is_on(Instant::now()), is_rush);
        }
    }
}
