//! Tells a frozen volume from a busy one. An engine on a frozen volume goes on answering queries from memory, so nothing
//! else notices that its commits never end.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        signal::{Signal, kill},
        stat::{major, minor},
    },
    unistd::Pid,
};
use shoal_api::{Obstacle, names};
use tokio::{runtime::Handle, sync::watch};

use crate::api::update;

const SECOND: Duration = Duration::from_secs(1);
const PROBE_PERIOD: Duration = Duration::from_secs(2);
/// For how many seconds the volume's device must complete no write at all while the probe waits.
const IDLE_LIMIT: u32 = 6;
/// For how many seconds the probe must wait where the volume has no block device that counts its writes.
const BLIND_LIMIT: u32 = 60;
/// For how many seconds the probe may wait on a disk that is not known to be frozen, before that is reported.
const SLOW_LIMIT: u32 = 9;
/// So many probes in a row must fail.
const ERROR_LIMIT: u32 = 3;

/// What the probes have shown since one last succeeded. Seconds are counted, so that an agent that was itself stalled does
/// not blame the disk.
#[derive(Default)]
struct Stall {
    /// The device's count of completed writes.
    completed: Option<u64>,
    /// For how many seconds that count has been the same.
    idle: u32,
    /// For how many seconds the present probe has waited.
    waited: u32,
    errors: u32,
}

impl Stall {
    /// Counts another second in which the probe has not returned.
    fn tick(&mut self, completed: Option<u64>) {
        let has_moved = self.completed.is_some_and(|before| Some(before) != completed);
        (self.completed, self.idle) = (completed, if has_moved { 0 } else { self.idle + 1 });
        self.waited += 1;
    }

    /// A volume that fails, or has been remounted read-only, completes no write either. A full one is not at fault.
    fn answer(&mut self, result: &io::Result<()>) {
        let errno = result.as_ref().err().and_then(io::Error::raw_os_error).map(Errno::from_raw);
        let has_failed = matches!(errno, Some(Errno::EIO | Errno::EROFS | Errno::ESTALE | Errno::EUCLEAN));
        *self = Self { errors: if has_failed { self.errors + 1 } else { 0 }, ..Self::default() };
    }

    fn obstacle(&self) -> Option<Obstacle> {
        let limit = if self.completed.is_some() { IDLE_LIMIT } else { BLIND_LIMIT };
        let is_frozen = self.idle >= limit || self.errors >= ERROR_LIMIT;
        is_frozen.then_some(Obstacle::DiskFrozen).or((self.waited >= SLOW_LIMIT).then_some(Obstacle::DiskSlow))
    }
}

/// Publishes, for ever, whether the volume is frozen or slow. It needs a thread of its own, because the thread of the
/// agent's `runtime` may block on the volume too.
pub(super) fn detect(found: &watch::Sender<Option<Obstacle>>, runtime: &Handle) {
    let volume = Path::new(names::VOLUME_DIR);
    let device = fs::metadata(volume).map_or(0, |volume| volume.dev());
    let (sender, probes) = mpsc::channel();
    thread::spawn(move || {
        while sender.send(write_probe(volume)).is_ok() {
            thread::sleep(PROBE_PERIOD);
        }
    });
    let mut patience = PROBE_PERIOD + SECOND;
    let mut stall = Stall::default();
    loop {
        match probes.recv_timeout(std::mem::replace(&mut patience, SECOND)) {
            Ok(result) => {
                stall.answer(&result);
                patience = PROBE_PERIOD + SECOND;
            }
            Err(_) => stall.tick(completed_writes(device)),
        }
        let obstacle = stall.obstacle();
        if obstacle.is_some() && obstacle != *found.borrow() {
            tracing::warn!(?obstacle, stall.waited, stall.errors, "a write to the volume does not complete");
        }
        update(found, obstacle);
        if obstacle == Some(Obstacle::DiskFrozen) {
            end_unsupervised_engine(runtime);
        }
    }
}

/// An engine whose agent is stuck would go on answering its replicas, which then call no election. Not even the kubelet
/// can end it, as long as the agent's process cannot exit.
fn end_unsupervised_engine(runtime: &Handle) {
    let (sender, sign_of_life) = mpsc::channel();
    runtime.spawn(async move { sender.send(()) });
    if sign_of_life.recv_timeout(SECOND * 3) == Err(RecvTimeoutError::Timeout) && std::process::id() == 1 {
        // Every other process of the container.
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
    }
}

fn write_probe(volume: &Path) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(false).open(volume.join("shoal-probe"))?;
    file.write_all_at(&[0], 0)?;
    file.sync_data()
}

fn completed_writes(device: u64) -> Option<u64> {
    let statistics = fs::read_to_string(format!("/sys/dev/block/{}:{}/stat", major(device), minor(device))).ok()?;
    statistics.split_whitespace().nth(4)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_second_of(wanted: Obstacle, completed: fn(u64) -> Option<u64>) -> Option<u64> {
        let mut stall = Stall::default();
        (1..=600).find(|second| {
            stall.tick(completed(*second));
            stall.obstacle() == Some(wanted)
        })
    }

    #[test]
    fn a_volume_is_frozen_only_once_its_device_completes_nothing() {
        let frozen_after = |completed| first_second_of(Obstacle::DiskFrozen, completed);
        assert_eq!(frozen_after(|_| Some(7)), Some(6));
        assert_eq!(frozen_after(|second| Some(second.min(30))), Some(36));
        assert_eq!(frozen_after(|second| Some(second / 5)), None, "one write in five seconds is a busy disk");
        assert_eq!(frozen_after(|_| None), Some(60));
    }

    #[test]
    fn a_long_wait_is_reported_whatever_its_cause() {
        assert_eq!(first_second_of(Obstacle::DiskSlow, Some), Some(9));
        assert_eq!(first_second_of(Obstacle::DiskSlow, |_| None), Some(9));
    }

    #[test]
    fn a_volume_that_keeps_failing_counts_as_frozen_and_a_full_one_does_not() {
        for (errno, wanted) in [
            (Errno::EIO, Some(Obstacle::DiskFrozen)),
            (Errno::EROFS, Some(Obstacle::DiskFrozen)),
            (Errno::ENOSPC, None),
            (Errno::EMFILE, None),
        ] {
            let mut stall = Stall::default();
            for _ in 0..ERROR_LIMIT {
                assert_eq!(stall.obstacle(), None, "{errno}");
                stall.answer(&Err(errno.into()));
            }
            assert_eq!(stall.obstacle(), wanted, "{errno}");
            stall.answer(&Ok(()));
            assert_eq!(stall.obstacle(), None, "{errno}");
        }
    }
}
