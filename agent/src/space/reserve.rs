//! Keeps room in reserve. An engine that finds its volume full crashes, and cannot start again to delete anything.
//!
//! The volume counts as full while two reserves' worth is still free. One of them is an allocated file, so that it is still
//! there if a writer outruns the agent.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use shoal_api::{Engine, names};
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

use crate::{api::update, volume};

const MEBI: u64 = 1 << 20;
/// The volume is checked often enough for a writer of this speed.
const BYTES_PER_MILLISECOND: u64 = MEBI;
const RETRY_PAUSE: Duration = Duration::from_secs(5);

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

    /// The level after this one. `room` includes the reserve's file. Each level takes more room to leave than to enter.
    fn next(self, room: u64, reserve: u64) -> Self {
        let is_below = |level, enter: u64, leave: u64| room < if self >= level { leave } else { enter };
        if is_below(Self::Exhausted, reserve / 3 * 2, reserve) {
            Self::Exhausted
        } else if is_below(Self::Full, reserve * 2, reserve / 2 * 5) {
            Self::Full
        } else {
            Self::Ample
        }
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
    let check = async || -> Result<Duration> {
        let reserve = size(engine, volume::size()?.min(requested().unwrap_or(0)));
        let held = fs::metadata(file()).map_or(0, |file| file.blocks() * 512);
        let room = volume::room()? + held;
        let new = level.borrow().next(room, reserve);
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
    loop {
        sleep(check().await.inspect_err(|error| tracing::warn!("{error:#}")).unwrap_or(RETRY_PAUSE)).await;
    }
}

fn allocate(bytes: u64) -> Result<()> {
    nix::fcntl::posix_fallocate(File::create(file())?, 0, bytes.try_into()?).context("allocating the volume's reserve")
}

#[cfg(test)]
mod tests {
    use super::{Level::*, *};

    #[test]
    fn a_level_takes_more_room_to_leave_than_to_enter() {
        let mut level = Ample;
        for (room, wanted) in [
            (120, Ample),
            (119, Full),
            (149, Full),
            (150, Ample),
            (0, Exhausted),
            (59, Exhausted),
            (60, Full),
            (40, Full),
            (39, Exhausted),
            (150, Ample),
        ] {
            level = level.next(room, 60);
            assert_eq!(level, wanted, "{room}");
        }
    }

    #[test]
    fn the_reserve_grows_with_the_volume_within_bounds() {
        for (gibibytes, mebibytes) in [(0, 48), (2, 51), (20, 512), (2000, 1024)] {
            assert_eq!(size(Engine::PostgreSQL, gibibytes << 30) / MEBI, mebibytes);
        }
    }
}
