//! The agent's work on the archive. It runs beside the agent's loop and never holds it up: tasks here decide when, and
//! each transfer is a [`worker`] process, so that its memory goes when it ends and a kill is all that cancels it.

mod access;
pub(crate) mod bundle;
pub(crate) mod contents;
mod copying;
mod restoring;
mod shipping;
mod upgrading;
pub(crate) mod worker;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use kube::Client;
pub(crate) use restoring::restore_due;
use shoal_api::{ArchiveReport, MemberSpec, names::keys};
use tokio::sync::watch;

use self::{access::Access, worker::Job};
use crate::{
    Settings,
    api::{Heard, amend, publish_part, update},
    children::Children,
    duty::Duty,
    engine::Log,
    protocol::{Disk, View},
};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What the tasks share.
pub(crate) struct Archivist {
    children: Children,
    access: Access,
    heard: watch::Receiver<Heard>,
    duty: watch::Sender<Option<Duty>>,
    /// The end of the last segment that the engine has finished.
    finished: watch::Sender<u64>,
    /// Since when the store has lacked a segment that is finished.
    behind_since: watch::Sender<Option<tokio::time::Instant>>,
    report: watch::Sender<ArchiveReport>,
}

impl Archivist {
    pub(crate) fn start(
        settings: &Settings,
        client: Client,
        children: Children,
        heard: watch::Receiver<Heard>,
        log: impl Log,
    ) -> Arc<Self> {
        let archivist = Arc::new(Self {
            children,
            access: Access::new(client.clone(), settings),
            heard,
            duty: watch::Sender::new(None),
            finished: watch::Sender::new(0),
            behind_since: watch::Sender::new(None),
            report: watch::Sender::new(ArchiveReport { pod: settings.pod_uid.clone(), ..Default::default() }),
        });
        publish_part(client, settings, "archive", archivist.report.subscribe());
        tokio::spawn(archivist.clone().ship(log));
        tokio::spawn(archivist.clone().copy());
        archivist
    }

    /// Tells the tasks how the engine stands.
    pub(crate) fn observe(&self, disk: &Disk, view: &View, finished: Option<u64>) {
        update(&self.finished, finished.unwrap_or(0));
        update(&self.duty, Duty::of(disk, view));
    }

    /// For how long the store has lacked a segment that is finished.
    pub(crate) fn backlog_age(&self) -> Duration {
        self.behind_since.borrow().map(|since| since.elapsed()).unwrap_or_default()
    }

    fn order<T>(&self, pick: impl FnOnce(&MemberSpec) -> Option<T>) -> Option<T> {
        pick(&self.heard.borrow().member.as_ref()?.spec)
    }

    /// Waits until `state` gives something other than `old`.
    async fn change_of<T: PartialEq>(&self, old: &T, state: impl Fn() -> T) {
        let (mut heard, mut duty) = (self.heard.clone(), self.duty.subscribe());
        while state() == *old {
            tokio::select! {
                Ok(()) = heard.changed() => {}
                _ = duty.changed() => {}
            }
        }
    }

    fn say(&self, change: impl FnOnce(&mut ArchiveReport)) {
        amend(&self.report, change);
    }

    /// Archives what a stopped engine left, to its last record.
    pub(crate) async fn drain(&self, disk: &Disk) -> Result<()> {
        let Some(line) = disk.whole().and(disk.register.as_ref()).and_then(|register| register.lineage.clone()) else {
            return Ok(());
        };
        self.run(keys::ARCHIVE, &Job::Drain { line, led: disk.led }, |_| {}).await.map(drop)
    }
}
