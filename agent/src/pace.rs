//! How hard the agent presses the API server. A lost node sets hundreds of agents asking at once, and if they all gave up on a
//! slow answer and asked again, none would get one.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::time::{Instant, timeout};

use crate::api::CALL_DEADLINE;

const LONGEST_DEADLINE: Duration = Duration::from_secs(10);
pub(crate) const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A slow call says nothing of the API server after so long.
const MEMORY: Duration = Duration::from_secs(20);
const SHORTEST_HUSH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Last {
    Answered(Duration),
    /// It was given so long.
    Missed(Duration),
}

/// How the last call went, and when.
#[derive(Clone, Default)]
pub(crate) struct Pace(Arc<Mutex<Option<(Instant, Last)>>>);

impl Pace {
    fn last(&self) -> Last {
        let last = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.filter(|(at, _)| at.elapsed() < MEMORY).map_or(Last::Answered(Duration::ZERO), |(_, last)| last)
    }

    /// Gives up soon at first, since the connection may be dead, and later while the API server is slow.
    pub(crate) async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let deadline = match self.last() {
            Last::Answered(took) => took * 4,
            Last::Missed(given) => given * 2,
        };
        let (began, deadline) = (Instant::now(), deadline.clamp(CALL_DEADLINE, LONGEST_DEADLINE));
        let answer = timeout(deadline, request).await;
        let last = if answer.is_ok() { Last::Answered(began.elapsed()) } else { Last::Missed(deadline) };
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), last));
        Ok(answer.context("no answer in time")??)
    }

    /// Whether the API server has time to spare.
    pub(crate) fn is_quick(&self) -> bool {
        matches!(self.last(), Last::Answered(took) if took < SHORTEST_PAUSE)
    }

    /// For so long after a new term, only reports that move an election on are written. Where the API server is slow, the
    /// others would delay those of other databases.
    pub(crate) fn hush(&self) -> Duration {
        (self.latency() * 8).clamp(SHORTEST_HUSH, MEMORY)
    }

    /// A call that was missed tells nothing of it, as the fault may have been the network's.
    fn latency(&self) -> Duration {
        if let Last::Answered(took) = self.last() { took } else { Duration::ZERO }
    }

    /// The wait before the next question, after so many answers in a row that were no news.
    pub(crate) fn pause(&self, idle: u32) -> Duration {
        SHORTEST_PAUSE.saturating_mul(2_u32.saturating_pow(idle)).max(self.latency() * 4).min(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    async fn is_answered(pace: &Pace, seconds: u64) -> bool {
        let answer = async {
            sleep(Duration::from_secs(seconds)).await;
            Ok(())
        };
        pace.call(answer).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_gets_more_time_until_it_is_quick_or_forgotten() {
        let pace = Pace::default();
        for (seconds, answered) in [(3, false), (3, true), (9, true), (11, false), (0, true), (3, false)] {
            assert_eq!(is_answered(&pace, seconds).await, answered, "an answer after {seconds} s");
        }
        assert_eq!((pace.pause(0), pace.is_quick()), (SHORTEST_PAUSE, false));
        assert!(is_answered(&pace, 1).await);
        assert_eq!((pace.pause(0), pace.is_quick()), (LONGEST_PAUSE, false));
        sleep(MEMORY).await;
        assert_eq!([0, 1, 2, u32::MAX].map(|idle| pace.pause(idle).as_millis()), [500, 1000, 2000, 4000]);
        assert!(!is_answered(&pace, 3).await);
    }

    #[tokio::test(start_paused = true)]
    async fn the_hush_is_longer_the_slower_the_server() {
        let pace = Pace::default();
        for (seconds, hush) in [(0, 1), (1, 8), (3, 20), (0, 1), (5, 1)] {
            is_answered(&pace, seconds).await;
            assert_eq!(pace.hush().as_secs(), hush, "after a call of {seconds} s");
        }
    }
}
