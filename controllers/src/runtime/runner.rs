//! Runs one controller's errands. Dropping it ends them.

use std::{any::TypeId, collections::HashMap, panic::AssertUnwindSafe, sync::Arc};

use chrono::Utc;
use futures::FutureExt;
use tokio::{sync::Semaphore, task::JoinSet};

use super::{Answer, Key, Outside, Pending};

/// How many errands of one topic and lane run at once.
const LANE_WIDTH: usize = 8;

/// An errand that has ended.
pub(super) struct Ended {
    pub(super) key: Key,
    /// The UID of the object that asked.
    pub(super) uid: String,
    pub(super) topic: TypeId,
    pub(super) answer: Answer,
}

pub(super) struct Runner {
    outside: Outside,
    running: HashMap<(String, TypeId), Key>,
    lanes: HashMap<(TypeId, String), Arc<Semaphore>>,
    tasks: JoinSet<Ended>,
}

impl Runner {
    pub(super) fn new(outside: Outside) -> Self {
        Self { outside, running: HashMap::new(), lanes: HashMap::new(), tasks: JoinSet::new() }
    }

    /// Does nothing while the object has one of this topic under way. It asks again when that has ended.
    pub(super) fn start(&mut self, key: &Key, uid: &str, Pending { topic, question, lane, start, .. }: Pending) {
        if self.running.insert((uid.to_owned(), topic), key.clone()).is_some() {
            return;
        }
        let lane = self.lanes.entry((topic, lane)).or_insert_with(|| Arc::new(Semaphore::new(LANE_WIDTH))).clone();
        let (key, uid, outside) = (key.clone(), uid.to_owned(), self.outside.clone());
        self.tasks.spawn(async move {
            let _turn = lane.acquire().await;
            let found = AssertUnwindSafe(start(outside)).catch_unwind().await;
            let found = found.unwrap_or_else(|_| Err("the manager panicked; see its log".into()));
            Ended { key, uid, topic, answer: Answer { question, at: Utc::now(), found } }
        });
    }

    /// Ends them all, and says who had asked.
    pub(super) fn abandon(&mut self) -> impl Iterator<Item = Key> {
        std::mem::replace(self, Self::new(self.outside.clone())).running.into_values()
    }

    pub(super) async fn next(&mut self) -> Option<Ended> {
        let ended = self.tasks.join_next().await?.ok()?;
        self.running.remove(&(ended.uid.clone(), ended.topic));
        Some(ended)
    }
}
