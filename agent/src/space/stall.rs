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
    sys::{
        signal::{Signal, kill},
        stat::{major, minor},
    },
    unistd::Pid,
};
use shoal_api::names;
use tokio::{runtime::Handle, sync::watch};

use crate::api::update;

const SECOND: Duration = Duration::from_secs(1);
const PROBE_PERIOD: Duration = Duration::from_secs(2);
/// For how many seconds the volume's device must complete no write at all while the probe waits.
const IDLE_LIMIT: u32 = 6;
/// For how many seconds the probe must wait where the volume has no block device that counts its writes.
const BLIND_LIMIT: u32 = 60;

/// One probe that has not returned. Seconds are counted, so that an agent that was itself stalled does not blame the disk.
#[derive(Default)]
struct Stall {
    /// The device's count of completed writes.
    completed: Option<u64>,
    /// For how many seconds that count has been the same.
    idle: u32,
}

impl Stall {
    /// Counts another second, and says whether the volume is frozen.
    fn tick(&mut self, completed: Option<u64>) -> bool {
        let has_moved = self.completed.is_some_and(|before| Some(before) != completed);
        (self.completed, self.idle) = (completed, if has_moved { 0 } else { self.idle + 1 });
        self.idle >= if completed.is_some() { IDLE_LIMIT } else { BLIND_LIMIT }
    }
}

/// Publishes, for ever, whether the volume is frozen. It needs a thread of its own, because the thread of the agent's
/// `runtime` may block on the volume too.
pub(super) fn detect(frozen: &watch::Sender<bool>, runtime: &Handle) {
    let volume = Path::new(names::VOLUME_DIR);
    let device = fs::metadata(volume).map_or(0, |volume| volume.dev());
    let (sender, probes) = mpsc::channel();
    // A probe that fails has been answered, and the engine meets the same error itself.
    thread::spawn(move || {
        while sender.send(write_probe(volume)).is_ok() {
            thread::sleep(PROBE_PERIOD);
        }
    });
    let mut patience = PROBE_PERIOD + SECOND;
    let mut stall = Stall::default();
    loop {
        if probes.recv_timeout(std::mem::replace(&mut patience, SECOND)).is_ok() {
            (stall, patience) = (Stall::default(), PROBE_PERIOD + SECOND);
            update(frozen, false);
        } else if stall.tick(completed_writes(device)) {
            if !frozen.send_replace(true) {
                tracing::warn!("the volume is frozen: it has completed no write for {} s", stall.idle);
            }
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

    #[test]
    fn a_volume_is_frozen_only_once_its_device_completes_nothing() {
        let frozen_after = |completed: fn(u64) -> Option<u64>| {
            let mut stall = Stall::default();
            (1..=600).find(|second| stall.tick(completed(*second)))
        };
        assert_eq!(frozen_after(|_| Some(7)), Some(6));
        assert_eq!(frozen_after(|second| Some(second.min(30))), Some(36));
        assert_eq!(frozen_after(|second| Some(second / 5)), None, "one write in five seconds is a busy disk");
        assert_eq!(frozen_after(|_| None), Some(60));
    }
}
