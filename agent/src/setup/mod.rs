//! What is set up inside the engine: parameters, logical databases, Users and an import. Like the work on the archive, it
//! runs beside the agent's loop and never holds it up.

mod arrangement;
pub(crate) mod notices;
mod reporter;
mod tasks;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
pub(crate) use arrangement::Arrangement;
use kube::{Api, Client};
use shoal_api::{Bytes, Obstacle, SetupReport, names};
use tokio::{sync::watch, time::Instant};

use crate::{
    Settings,
    api::{Heard, amend, update},
    connection,
    duty::Duty,
    engine::Engine,
    findings, secrets, space,
};

/// Clients come and go at the connection limit, and each change in the report is a write to the API server.
const CONNECTIONS_STAY_FULL: Duration = Duration::from_secs(5);

/// The loop's end of the tasks.
pub(crate) struct Keeper {
    wanted: watch::Receiver<Option<Arc<Arrangement>>>,
    /// What the engine has been told.
    told: Option<Arc<Arrangement>>,
    current: watch::Sender<tasks::Current>,
    report: watch::Sender<SetupReport>,
    connections_full_at: Option<Instant>,
}

impl Keeper {
    pub(crate) fn start(
        settings: &Settings,
        client: Client,
        heard: watch::Receiver<Heard>,
        engine: &impl Engine,
    ) -> Result<Self> {
        let api = Api::namespaced(client, &settings.namespace);
        let held = secrets::follow(api.clone(), &settings.database, heard.clone(), |heard| {
            Some(heard.member.as_ref()?.spec.secrets.clone())
        })?;
        let report = watch::Sender::new(SetupReport { pod: settings.pod_uid.clone(), ..Default::default() });
        reporter::start(connection::client, settings, report.subscribe(), space::stall())?;
        let ((sender, wanted), current) = (watch::channel(None), watch::Sender::new(None));
        let tasks = tasks::Tasks {
            steward: engine.steward(),
            secrets: api,
            current: current.subscribe(),
            report: report.clone(),
            imported: Default::default(),
        };
        tokio::spawn(report_notices(report.clone()));
        let settings = settings.clone();
        tokio::spawn(async move {
            tokio::join!(
                tasks.flush(heard.clone()),
                tasks.verify(heard.clone()),
                arrangement::follow(&tasks.steward, &settings, heard, held, sender),
                tasks.apply(),
                tasks.sweep(),
                tasks.import()
            );
        });
        Ok(Self { wanted, told: None, current, report, connections_full_at: None })
    }

    /// Resolves once it is known whom the engine may admit.
    pub(crate) async fn known(&mut self) {
        let _ = self.wanted.wait_for(Option::is_some).await;
    }

    pub(crate) async fn changed(&mut self) -> bool {
        self.wanted.changed().await.is_ok()
    }

    /// Passes any change on to the engine, and tells the tasks how that stands.
    pub(crate) fn observe(&mut self, engine: &mut impl Engine, duty: Option<Duty>) {
        let wanted = self.wanted.borrow_and_update().clone();
        if let Some(new) = wanted.filter(|new| self.told.as_ref() != Some(new)) {
            match engine.arrange(new.clone()) {
                Ok(()) => self.told = Some(new),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        let full = (space::is_full() && engine.needs_room()).then_some(Obstacle::DiskFull);
        let obstacle = full.or(engine.obstacle());
        if obstacle == Some(Obstacle::ConnectionsFull) {
            self.connections_full_at = Some(Instant::now());
        }
        let stays_full = self.connections_full_at.is_some_and(|at| at.elapsed() < CONNECTIONS_STAY_FULL);
        if let Some(prints) = self.told.as_ref().map(|told| &told.prints) {
            amend(&self.report, |report| {
                (report.trusts, report.serves) = (prints.trusts.clone(), prints.serves.clone());
                report.crowded = crowded(report.crowded.is_some());
                report.obstacle = obstacle.or(stays_full.then_some(Obstacle::ConnectionsFull));
                report.findings = findings::all();
                // So a new run is reported only once it serves, and an Operation that waits for one can go on at once.
                if duty.is_some() {
                    report.engine = Some(engine.standing());
                }
            });
        }
        update(&self.current, duty.zip(self.told.clone().filter(|told| told.users.is_some())));
    }
}

async fn report_notices(report: watch::Sender<SetupReport>) {
    let mut latest = notices::latest();
    latest.mark_changed();
    while latest.changed().await.is_ok() {
        amend(&report, |report| report.notices.clone_from(&latest.borrow()));
    }
}

/// The volume's size, if it is time for that to grow. It takes a little more to end that than to begin it.
fn crowded(was_crowded: bool) -> Option<Bytes> {
    let volume = nix::sys::statvfs::statvfs(names::VOLUME_DIR).ok()?;
    let is_crowded = volume.blocks_available() < volume.blocks() / if was_crowded { 4 } else { 5 };
    (is_crowded || space::is_full()).then(|| Bytes(volume.blocks() * volume.fragment_size()))
}
