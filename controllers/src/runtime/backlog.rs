//! The objects that wait for one controller. When all do, as at the start or after a change to a Node, they enter its queue
//! by degrees: that takes little memory, and a failover waits behind few of them.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
};

use prometheus::IntGauge;

use super::Key;

/// So many objects of a sweep are in the queue at once.
const WINDOW: usize = 64;

/// `all` lists the controller's objects.
pub(super) struct Backlog<F> {
    all: F,
    waiting: Mutex<Waiting>,
    gauge: IntGauge,
}

#[derive(Default)]
struct Waiting {
    queued: HashSet<Key>,
    /// Those of the queued that a sweep brought.
    swept: HashSet<Key>,
    /// The rest of that sweep.
    unseen: Vec<Key>,
    /// Whether another follows. If it took this one's place, frequent changes would keep the last objects from their turn.
    is_wanted: bool,
}

impl<F: Fn() -> Vec<Key>> Backlog<F> {
    /// `gauge` counts what waits, until this is dropped.
    pub(super) fn new(all: F, gauge: IntGauge) -> Self {
        Self { all, waiting: Mutex::default(), gauge }
    }

    /// These may have changed. Like the others, it returns what is to enter the queue now.
    pub(super) fn add(&self, keys: Vec<Key>) -> Vec<Key> {
        self.update(keys, |_| {})
    }

    /// Any object may have changed.
    pub(super) fn sweep(&self) -> Vec<Key> {
        self.update(Vec::new(), |waiting| waiting.is_wanted = true)
    }

    /// Its pass begins.
    pub(super) fn take(&self, key: &Key) -> Vec<Key> {
        self.update(Vec::new(), |waiting| {
            waiting.queued.remove(key);
            waiting.swept.remove(key);
        })
    }

    fn update(&self, mut entering: Vec<Key>, change: impl FnOnce(&mut Waiting)) -> Vec<Key> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut waiting);
        while waiting.swept.len() < WINDOW {
            if let Some(key) = waiting.unseen.pop() {
                waiting.swept.insert(key.clone());
                entering.push(key);
            } else if std::mem::take(&mut waiting.is_wanted) {
                waiting.unseen = (self.all)();
            } else {
                waiting.unseen.shrink_to_fit();
                break;
            }
        }
        waiting.queued.extend(entering.iter().cloned());
        self.gauge.set((waiting.queued.len() + waiting.unseen.len()).try_into().unwrap_or(i64::MAX));
        entering
    }
}

impl<F> Drop for Backlog<F> {
    fn drop(&mut self) {
        self.gauge.set(0);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::fixture::seeded;

    fn keys(count: usize) -> Vec<Key> {
        let key = |index: usize| Key { namespace: "shop".into(), group: String::new(), name: index.to_string() };
        (0..count).map(key).collect()
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn every_object_is_passed_over_after_a_change_however_many_follow(count in 0..300_usize, gap in 1..400_usize) {
            let gauge = IntGauge::new("depth", "depth").unwrap();
            let backlog = Backlog::new(|| keys(count), gauge.clone());
            let (mut queue, mut owed) = (backlog.sweep(), BTreeSet::from_iter(keys(count)));
            prop_assert_eq!(gauge.get(), count as i64);
            for pass in 1.. {
                prop_assert!(queue.len() <= WINDOW);
                prop_assert_eq!(queue.is_empty(), gauge.get() == 0);
                if queue.is_empty() {
                    break;
                }
                let key = queue.remove(0);
                owed.remove(&key);
                let mut entering = backlog.take(&key);
                if pass == count {
                    prop_assert!(owed.is_empty(), "{} are left of the first sweep", owed.len());
                }
                if pass % gap == 0 && pass <= 2 * count {
                    entering.extend(backlog.sweep());
                    owed.extend(keys(if pass < count { 0 } else { count }));
                }
                for key in entering {
                    if !queue.contains(&key) {
                        queue.push(key);
                    }
                }
            }
            prop_assert!(owed.is_empty(), "{} were not seen after the last change", owed.len());
        }
    }
}
