//! The running mongod, and the tasks that last as long as it does.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use mongodb::Client;
use nix::sys::{signal::Signal, wait::WaitStatus};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    Shared, id_index,
    monitor::{self, Sample},
    oplog_size, tend, views,
};
use crate::{children::Child, protocol::Manner};

/// Within the pod's grace period of a minute.
const CLEAN_STOP: Duration = Duration::from_secs(40);
const KILL: Duration = Duration::from_secs(5);
const START_POLL: Duration = Duration::from_millis(50);

pub(super) struct Server {
    child: Child,
    pub(super) client: Client,
    pulse: watch::Receiver<monitor::Pulse>,
    hurry: watch::Sender<Instant>,
    /// Dropping them ends them.
    _tasks: JoinSet<()>,
}

impl Server {
    pub(super) fn new(child: Child, client: Client, shared: &Shared, failure_timeout: Duration) -> Self {
        let (hurry, mut tasks) = (watch::Sender::new(Instant::now()), JoinSet::new());
        let (server, hurried, own) = (client.clone(), hurry.subscribe(), shared.clone());
        tasks.spawn(async move {
            while !monitor::is_listening().await {
                sleep(START_POLL).await;
            }
            tokio::join!(
                monitor::run(server.clone(), own.pulse.clone(), hurried, failure_timeout),
                tend::settings(&server, &own),
                tend::members(&server, &own),
                async {
                    views::await_usable(&server, &own).await;
                    id_index::watch(&server, &own).await;
                },
                oplog_size::follow_volume(&server, &own),
            );
        });
        Self { child, client, pulse: shared.pulse.subscribe(), hurry, _tasks: tasks }
    }

    pub(super) fn has_exited(&self) -> bool {
        self.child.has_exited()
    }

    /// Whether it has ended by a failure of its own, and was not killed or told to stop.
    pub(super) fn has_crashed(&self) -> bool {
        use WaitStatus::{Exited, Signaled};
        self.child.status().is_some_and(|status| !matches!(status, Exited(_, 0) | Signaled(_, Signal::SIGKILL, _)))
    }

    pub(super) fn sample(&self) -> Option<Arc<Sample>> {
        self.pulse.borrow().sample.clone()
    }

    /// Waits for a sample that `fits`.
    pub(super) async fn reaches(&self, fits: impl Fn(&Sample) -> bool) {
        self.hurry.send_replace(Instant::now());
        let _ = self.pulse.clone().wait_for(|pulse| pulse.sample.as_deref().is_some_and(&fits)).await;
    }

    pub(super) async fn changed(&mut self) {
        tokio::select! {
            _ = self.child.exit() => {}
            Ok(()) = self.pulse.changed() => {}
        }
    }

    /// Returns once the process is gone.
    pub(super) async fn stop(&mut self, manner: Manner) -> Result<()> {
        if manner != Manner::Abrupt {
            self.child.signal(Signal::SIGTERM);
            let _ = timeout(CLEAN_STOP, self.child.exit()).await;
        }
        self.child.signal(Signal::SIGKILL);
        timeout(KILL, self.child.exit())
            .await
            .map(drop)
            .context("mongod does not end, as when a disk has stopped answering")
    }
}
