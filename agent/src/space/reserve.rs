//! Keeps room in reserve. An engine that finds its volume full crashes, and cannot start again to delete anything.
//!
//! The volume counts as full while two reserves' worth is still free. One of them is an allocated file, so that it is still
//! there if a writer outruns the agent.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use shoal_api::{Engine, names};
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

use crate::{api::update, volume};

const MEBI: u64 = 1 << 20;
/// The volume is checked often enough for a writer of this speed.
const BYTES_PER_MILLISECOND: u64 = MEBI;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// How long an engine may take to end the writes that were under way as the volume filled.
const WRITES_END_WITHIN: Duration = Duration::from_secs(5);

/// How full a volume is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    #[default]
    Ample,
    /// The engine must refuse writes that add data.
    Full,
    /// Most of the reserve has gone too.
    Exhausted,
}

impl Level {
    pub(crate) fn is_full(self) -> bool {
        self >= Self::Full
    }
}

/// A volume's level, with what decides the next one.
#[derive(Clone, Copy, Default)]
struct Fullness {
    level: Level,
    full_since: Option<Instant>,
    /// The most room that it has had while full, once the writes that filled it had time to end.
    most_room: Option<u64>,
}

impl Fullness {
    /// `room` includes the reserve's file. Each level takes more room to leave than to enter.
    ///
    /// A fast load can take most of the reserve before it is ended. So once the running writes have ended, the
    /// threshold for `Exhausted` drops to half of the room that they left, down to a sixth of the reserve.
    fn next(self, room: u64, reserve: u64, now: Instant) -> Self {
        let have_writes_ended = self.full_since.is_some_and(|since| now >= since + WRITES_END_WITHIN);
        let most_room = self.most_room.max(have_writes_ended.then_some(room));
        let least = most_room.map_or(u64::MAX, |most| most / 2).clamp(reserve / 6, reserve / 3 * 2);
        let is_below = |level, enter: u64, leave: u64| room < if self.level >= level { leave } else { enter };
        let level = if is_below(Level::Exhausted, least, least / 2 * 3) {
            Level::Exhausted
        } else if is_below(Level::Full, reserve * 2, reserve / 2 * 5) {
            Level::Full
        } else {
            return Self::default();
        };
        Self { level, full_since: self.full_since.or(Some(now)), most_room }
    }
}

/// The reserve for a volume of this size. Its minimum is what the engine allocates at once, with some to spare: WAL segments
/// of 16 MiB, or a journal file of 100 MB.
fn size(engine: Engine, volume: u64) -> u64 {
    let least = match engine {
        Engine::PostgreSQL => 48,
        Engine::Valkey | Engine::Redis => 16,
        Engine::MongoDB => 128,
    };
    (volume / MEBI / 40).clamp(least, 1024) * MEBI
}

fn file() -> PathBuf {
    Path::new(names::VOLUME_DIR).join("shoal-reserve")
}

/// Publishes the level for ever. The reserve goes by the `requested` size where the file system is larger, as when it is the
/// node's own. It is allocated only once the member serves, so that a restore or a clone has the whole volume.
pub(super) async fn keep(
    level: &watch::Sender<Level>,
    engine: Engine,
    requested: impl Fn() -> Option<u64>,
    is_serving: impl Fn() -> bool,
) {
    let check = async |fullness: &mut Fullness| -> Result<Duration> {
        let reserve = size(engine, volume::size()?.min(requested().unwrap_or(0)));
        let held = fs::metadata(file()).map_or(0, |file| file.blocks() * 512);
        let room = volume::room()? + held;
        *fullness = fullness.next(room, reserve, Instant::now());
        let new = fullness.level;
        update(level, new);
        if new.is_full() && held > 0 {
            tracing::warn!(room, "the volume is full; releasing its reserve");
            spawn_blocking(|| volume::remove(&file())).await??;
        } else if !new.is_full() && held < reserve / 2 && is_serving() {
            spawn_blocking(move || allocate(reserve)).await??;
        }
        let margin = if new.is_full() { room } else { room.saturating_sub(reserve * 2) };
        Ok(Duration::from_millis((margin / BYTES_PER_MILLISECOND).clamp(20, 1000)))
    };
    let mut fullness = Fullness::default();
    loop {
        sleep(check(&mut fullness).await.inspect_err(|error| tracing::warn!("{error:#}")).unwrap_or(RETRY_PAUSE)).await;
    }
}

fn allocate(bytes: u64) -> Result<()> {
    nix::fcntl::posix_fallocate(File::create(file())?, 0, bytes.try_into()?).context("allocating the volume's reserve")
}

#[cfg(test)]
mod tests {
    use super::{Level::*, *};

    /// Each step has the second, the room with a reserve of 60, and the level.
    fn check(steps: &[(u64, u64, Level)]) {
        let (mut fullness, start) = (Fullness::default(), Instant::now());
        for (second, room, wanted) in steps {
            fullness = fullness.next(*room, 60, start + Duration::from_secs(*second));
            assert_eq!(fullness.level, *wanted, "{room} at {second} s in {steps:?}");
        }
    }

    #[test]
    fn a_level_takes_more_room_to_leave_than_to_enter() {
        check(&[(0, 120, Ample), (0, 119, Full), (0, 149, Full), (0, 150, Ample)]);
        check(&[
            (0, 0, Exhausted),
            (0, 59, Exhausted),
            (0, 60, Full),
            (0, 40, Full),
            (0, 39, Exhausted),
            (0, 150, Ample),
        ]);
    }

    #[test]
    fn a_load_that_overshoots_does_not_leave_the_volume_exhausted() {
        check(&[(0, 70, Full), (1, 30, Exhausted), (4, 30, Exhausted), (5, 30, Full), (99, 15, Full)]);
        check(&[(0, 14, Exhausted), (99, 14, Exhausted), (99, 15, Full)]);
        // Each time that the volume fills is judged by itself.
        check(&[(0, 100, Full), (5, 100, Full), (6, 150, Ample), (7, 30, Exhausted), (12, 30, Full)]);
    }

    #[test]
    fn writes_that_go_on_exhaust_it_for_good() {
        check(&[(0, 100, Full), (5, 100, Full), (6, 39, Exhausted), (99, 39, Exhausted)]);
        check(&[(0, 30, Exhausted), (5, 30, Full), (6, 14, Exhausted), (99, 14, Exhausted)]);
    }

    #[test]
    fn the_reserve_grows_with_the_volume_within_bounds() {
        for (gibibytes, mebibytes) in [(0, 48), (2, 51), (20, 512), (2000, 1024)] {
            assert_eq!(size(Engine::PostgreSQL, gibibytes << 30) / MEBI, mebibytes);
        }
    }
}
