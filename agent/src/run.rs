//! The agent's one loop: observe, decide, report, act.

use std::{path::Path, time::Duration};

use anyhow::Result;
use shoal_api::{Bytes, Cpu, Version, names};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::spawn_blocking,
    time::{Instant, sleep},
};

use crate::{
    api::{self, Heard},
    children::Children,
    engine::{Engine, postgresql::Postgres},
    health,
    listener::{self, Subject},
    protocol::{Agent, Disk, Outcome, Published, Seen, Step},
    store,
};

/// The longest that the loop rests when nothing wakes it.
const TICK: Duration = Duration::from_millis(250);

/// What the member controller tells an agent. All else comes from the Member and the Leadership.
#[derive(Clone, clap::Args)]
pub struct Settings {
    /// The engine to run.
    #[arg(long)]
    pub engine: shoal_api::Engine,
    /// The version that its Release declares.
    #[arg(long)]
    pub engine_version: Version,
    /// The database's namespace.
    #[arg(long)]
    pub namespace: String,
    /// The database's name.
    #[arg(long)]
    pub database: String,
    /// This member's name.
    #[arg(long)]
    pub member: String,
    /// The memory to configure the engine for.
    #[arg(long)]
    pub memory: Bytes,
    /// The processors to configure the engine for.
    #[arg(long)]
    pub cpu: Cpu,
    /// This pod's UID.
    #[arg(long, env = "SHOAL_POD_UID")]
    pub pod_uid: String,
}

/// Runs one member until its pod is told to stop.
pub async fn run(settings: Settings) -> Result<()> {
    let children = Children::start()?;
    match settings.engine {
        shoal_api::Engine::PostgreSQL => supervise(Postgres::new(&settings, children).await?, &settings).await,
    }
}

async fn supervise(mut engine: impl Engine, settings: &Settings) -> Result<()> {
    let mut agent = Agent::new(&settings.member, rand::random());
    let started = Instant::now();

    let mut terminating = termination()?;
    let (reports, uneasy, subject) = (watch::Sender::new(None), watch::Sender::new(false), watch::Sender::new(None));
    let (silence_sender, mut silence) = watch::channel(None);
    health::serve(reports.subscribe()).await?;

    let volume = Path::new(names::VOLUME_DIR);
    let _lock = tokio::select! {
        lock = store::lock(volume) => lock?,
        _ = terminating.wait_for(|terminating| *terminating) => return Ok(()),
    };
    let mut disk = store::load(volume)?;
    tokio::spawn(listener::listen(engine.probe(), subject.subscribe(), silence_sender));
    let mut api = api::connect(settings, reports.subscribe(), uneasy.subscribe())?;

    loop {
        let timing = disk.register.as_ref().map(|register| register.timing).unwrap_or_default();
        let failure_timeout = timing.failure_timeout.0;
        let view = engine.observe(failure_timeout).await;
        let heard = api.borrow_and_update().clone();
        let member = heard.member.as_ref().map(|member| &member.spec);
        let seen = Seen {
            now: started.elapsed(),
            disk: &disk,
            engine: &view,
            published: heard.published(),
            founder: member.is_some_and(|member| member.founder),
            discard: member.and_then(|member| member.discard.as_ref()),
            silence: *silence.borrow_and_update(),
            api_lost: heard.lost,
            terminating: *terminating.borrow_and_update(),
        };
        let step = agent.decide(&seen);
        // A step that takes a moment is followed by another at once, and only the outcome of the run is worth a write.
        if !step.is_brief() {
            update(&reports, Some(agent.report(&seen, &step, &settings.pod_uid)));
        }
        update(&uneasy, agent.is_uneasy(&seen));
        update(&subject, agent.leader_to_hear(&disk).map(|(term, address)| Subject { term, address, failure_timeout }));

        let began = Instant::now();
        let result = match &step {
            Step::Exit => return Ok(()),
            Step::Wait => {
                tokio::select! {
                    () = sleep(TICK) => {}
                    () = engine.changed() => {}
                    Ok(()) = api.changed() => {}
                    Ok(()) = silence.changed() => {}
                    Ok(()) = terminating.changed() => {}
                }
                continue;
            }
            Step::Save(new) => {
                let copy = Disk::clone(new);
                let saved = spawn_blocking(move || store::save(volume, &copy).map(|()| copy)).await?;
                saved.map(|saved| disk = saved).map(|()| Outcome::Done)
            }
            step => tokio::select! {
                result = engine.perform(step) => result,
                _ = api.wait_for(|heard| leader_changed(heard, &disk)), if step.yields_to_elections() => Ok(Outcome::Interrupted),
                _ = terminating.wait_for(|terminating| *terminating), if step.yields_to_elections() => Ok(Outcome::Interrupted),
                _ = silence.changed(), if matches!(step, Step::Survey { .. }) => Ok(Outcome::Interrupted),
            },
        };
        let outcome = result.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")));
        let (name, millis) = (step.to_string(), began.elapsed().as_millis() as u64);
        match &outcome {
            Outcome::Failed(error) | Outcome::NotBegun(error) => {
                tracing::warn!(step = name, millis, "{error}");
                sleep(TICK / 25).await;
            }
            outcome => tracing::info!(step = name, millis, "{outcome:?}"),
        }
        agent.finished(&step, outcome, started.elapsed());
    }
}

fn update<T: PartialEq>(sender: &watch::Sender<T>, new: T) {
    sender.send_if_modified(|old| {
        let differs = *old != new;
        *old = new;
        differs
    });
}

fn leader_changed(heard: &Heard, disk: &Disk) -> bool {
    matches!((heard.published(), &disk.register), (Published::Register(new), Some(old))
        if new.version() > old.version() && (new.term, new.address) != (old.term, old.address))
}

/// The stock PostgreSQL image names SIGINT as its stop signal.
fn termination() -> Result<watch::Receiver<bool>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (sender, receiver) = watch::channel(false);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        sender.send_replace(true);
        sender.closed().await;
    });
    Ok(receiver)
}
