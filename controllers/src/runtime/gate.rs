//! Lets few routine writes out at once. An API server shares its cores among all that it has admitted, whatever their
//! priority level, so a flood of them would slow each step of an election, and bring no more of them done.

use std::{pin::pin, time::Duration};

use tokio::{
    sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};

use super::rush::Rush;

/// At 20 ms for a write, that is 600 a second.
const PLACES: usize = 12;
/// Work that takes longer goes on without its place, so that a webhook that hangs for one namespace holds up no other.
const STAY: Duration = Duration::from_millis(500);

/// Admits in order of arrival, and in a rush one at a time.
pub(super) struct Gate {
    places: Semaphore,
    single_file: Mutex<()>,
    rush: Rush,
}

/// Leave to write.
pub(super) struct Place<'a> {
    _permit: Option<SemaphorePermit<'a>>,
    _alone: Option<MutexGuard<'a, ()>>,
}

impl Gate {
    pub(super) fn new(rush: Rush) -> Self {
        Self { places: Semaphore::new(PLACES), single_file: Mutex::new(()), rush }
    }

    pub(super) async fn enter(&self) -> Place<'_> {
        let _permit = self.places.acquire().await.ok();
        let _alone = if self.rush.is_on(Instant::now()) { Some(self.single_file.lock().await) } else { None };
        Place { _permit, _alone }
    }
}

impl Place<'_> {
    pub(super) async fn hold_for<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let early = timeout(STAY, &mut work).await;
        drop(self);
        match early {
            Ok(done) => done,
            Err(_) => work.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::{super::rush::STEPS, *};

    #[tokio::test(start_paused = true)]
    async fn few_write_at_once_and_a_hung_write_makes_way() {
        for (writers, in_rush, each, all) in
            [(12, false, 100, 100), (13, false, 100, 200), (3, true, 100, 300), (13, false, 5000, 5500)]
        {
            let (rush, began) = (Rush::default(), Instant::now());
            (0..if in_rush { STEPS } else { 0 }).for_each(|_| rush.count_step(began));
            let gate = Gate::new(rush);
            join_all((0..writers).map(|_| async {
                let place = gate.enter().await;
                place.hold_for(sleep(Duration::from_millis(each))).await;
            }))
            .await;
            assert_eq!(began.elapsed().as_millis(), all, "{writers} writes of {each} ms, in a rush: {in_rush}");
        }
    }
}
