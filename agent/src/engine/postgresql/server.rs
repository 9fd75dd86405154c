//! The running postmaster and its processes.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    sync::watch,
    task::AbortHandle,
    time::{Instant, sleep, timeout},
};

use super::{
    monitor::{self, Pulse, Sample},
    session::Session,
};
use crate::{children::Child, protocol::Manner};

/// How often a wait for the server looks again.
pub(super) const POLL: Duration = Duration::from_millis(2);
/// How long the server is watched closely after it was told something.
const HURRY: Duration = Duration::from_secs(1);
/// Within the pod's grace period of a minute.
const CLEAN_STOP: Duration = Duration::from_secs(45);
const IMMEDIATE_STOP: Duration = Duration::from_millis(500);
const KILL: Duration = Duration::from_secs(5);

pub(super) struct Server {
    child: Child,
    data: PathBuf,
    pulse: watch::Receiver<Pulse>,
    hurry: watch::Sender<Instant>,
    monitor: AbortHandle,
}

impl Server {
    pub(super) fn new(child: Child, data: &Path, failure_timeout: Duration) -> Self {
        let (sender, pulse) = watch::channel(Pulse::default());
        let hurry = watch::Sender::new(Instant::now() + HURRY * 3);
        let monitor = tokio::spawn(monitor::run(sender, hurry.subscribe(), failure_timeout)).abort_handle();
        Self { child, data: data.to_owned(), pulse, hurry, monitor }
    }

    /// Waits until the postmaster gives a state. By then it has loaded its libraries and taken its memory, and a signal
    /// to reload no longer kills it.
    pub(super) async fn started(&self) -> Result<()> {
        let deadline = Instant::now() + CLEAN_STOP;
        while monitor::state().is_none() {
            ensure!(
                !self.has_exited() && Instant::now() < deadline,
                "PostgreSQL does not start; its reason is in the pod's log"
            );
            sleep(POLL).await;
        }
        Ok(())
    }

    pub(super) fn has_exited(&self) -> bool {
        self.child.has_exited()
    }

    pub(super) fn sample(&self) -> Option<Arc<Sample>> {
        self.pulse.borrow().answer.as_ref().map(|(_, sample)| sample.clone())
    }

    pub(super) fn session(&self) -> Result<Arc<Session>> {
        self.pulse.borrow().answer.as_ref().map(|(session, _)| session.clone()).context("PostgreSQL does not answer")
    }

    /// For how long it has given no sign of life.
    pub(super) fn silence(&self) -> Duration {
        self.pulse.borrow().silence
    }

    pub(super) async fn changed(&mut self) {
        tokio::select! {
            _ = self.child.exit() => {}
            Ok(()) = self.pulse.changed() => {}
        }
    }

    /// Watches it closely for a while.
    pub(super) fn hurry(&self) {
        self.hurry.send_replace(Instant::now() + HURRY);
    }

    pub(super) fn reload(&self) {
        self.child.signal(Signal::SIGHUP);
        self.hurry();
    }

    /// Returns once no process of the server is left. Each way of stopping gives way to a harsher one at its deadline.
    pub(super) async fn stop(&mut self, manner: Manner, failure_timeout: Duration) -> Result<()> {
        let fast = match manner {
            Manner::Abrupt => None,
            Manner::Clean => Some((Signal::SIGINT, CLEAN_STOP)),
            // It waits for every connected replica, one that has just been cut off too.
            Manner::Handover => Some((Signal::SIGINT, failure_timeout)),
        };
        for (signal, deadline) in fast.into_iter().chain([(Signal::SIGQUIT, IMMEDIATE_STOP)]) {
            self.child.signal(signal);
            if timeout(deadline, self.child.exit()).await.is_ok() {
                break;
            }
        }
        // The children of a killed postmaster live on, and could still receive, send and acknowledge.
        let deadline = Instant::now() + KILL;
        loop {
            let left = processes(&self.data);
            if left.is_empty() && self.has_exited() {
                return Ok(());
            }
            ensure!(
                Instant::now() < deadline,
                "PostgreSQL's processes do not end, as when a disk has stopped answering"
            );
            self.child.signal(Signal::SIGKILL);
            left.into_iter().for_each(|pid| _ = kill(pid, Signal::SIGKILL));
            sleep(POLL).await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.monitor.abort();
    }
}

/// The server's processes: each starts a session of its own, but all work in the data directory, even a deleted one.
fn processes(data: &Path) -> Vec<Pid> {
    let is_ours = |process: &Path| {
        let works_there = |folder: PathBuf| folder.to_string_lossy().starts_with(&*data.to_string_lossy());
        fs::read_link(process.join("cwd")).is_ok_and(works_there)
            && fs::read_to_string(process.join("comm")).is_ok_and(|name| name.trim() == "postgres")
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())));
    pids.filter(|(_, path)| is_ours(path)).map(|(pid, _)| Pid::from_raw(pid)).collect()
}
