//! The agent's one loop: observe, decide, report, act.

use std::{net::IpAddr, path::Path, time::Duration};

use anyhow::{Result, ensure};
use shoal_api::{Activity, Bytes, Cpu, Obstacle, Report, Term, Version, bounded_message, names};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::spawn_blocking,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{
    api::{self, Heard, update},
    archive::{Archivist, restore_due},
    children::Children,
    connection,
    duty::Duty,
    engine::{Engine, Probe, mongodb::Mongo, postgresql::Postgres, valkey::Valkey},
    health,
    listener::{self, Subject},
    metrics::Meter,
    protocol::{Agent, Disk, Manner, Mode, Order, Outcome, Published, Seen, Step},
    setup::Keeper,
    space, store,
};

/// The longest that the loop rests when nothing wakes it.
const TICK: Duration = Duration::from_millis(250);
/// How long a leader that is told to stop tries to archive its last commits.
const LAST_WORDS: Duration = Duration::from_secs(10);
/// How long after it is told to stop a leader gives up on a last snapshot. The pod's grace period is a minute.
const LAST_SNAPSHOT: Duration = Duration::from_secs(55);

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
    /// The memory that the pod was made with.
    #[arg(long)]
    pub memory: Bytes,
    /// The processors that the pod was made with.
    #[arg(long)]
    pub cpu: Cpu,
    /// A library that the engine loads at each start.
    #[arg(long)]
    pub preload: Vec<String>,
    /// This pod's UID.
    #[arg(long, env = "SHOAL_POD_UID")]
    pub pod_uid: String,
}

/// Runs one member until its pod is told to stop.
pub async fn run(settings: Settings) -> Result<()> {
    let children = Children::start()?;
    match settings.engine {
        shoal_api::Engine::PostgreSQL => {
            supervise(Postgres::new(&settings, children.clone())?, &settings, children).await
        }
        shoal_api::Engine::Valkey | shoal_api::Engine::Redis => {
            supervise(Valkey::new(&settings, children.clone())?, &settings, children).await
        }
        shoal_api::Engine::MongoDB => supervise(Mongo::new(&settings, children.clone()), &settings, children).await,
    }
}

async fn supervise<E: Engine>(mut engine: E, settings: &Settings, children: Children) -> Result<()> {
    let new_agent = match (E::ELECTS, E::IS_ASYNCHRONOUS) {
        (true, _) => Agent::mirroring,
        (false, true) => Agent::asynchronous,
        (false, false) => Agent::new,
    };
    let mut agent = new_agent(&settings.member, rand::random());
    let started = Instant::now();

    let mut terminating = termination()?;
    let (reports, uneasy, subject) = (watch::Sender::new(None), watch::Sender::new(false), watch::Sender::new(None));
    let (silence_sender, mut silence) = watch::channel(None);
    let meter = Meter::new(&settings.database, engine.steward(), reports.subscribe());
    let metrics_access = health::serve_member(reports.subscribe(), meter.clone()).await?;

    let volume = Path::new(names::VOLUME_DIR);
    let _lock = tokio::select! {
        lock = store::lock(volume) => lock?,
        _ = terminating.wait_for(|terminating| *terminating) => return Ok(()),
    };
    let mut disk = store::load(volume)?;
    tokio::spawn(listener::listen(engine.probe(), subject.subscribe(), silence_sender));
    let client = connection::client()?;
    let mut api = api::connect(client.clone(), settings, reports.subscribe(), uneasy.subscribe());
    space::start(settings.engine, api.clone(), reports.subscribe());
    let (mut level, mut stall) = (space::level(), space::stall());
    metrics_access.follow(api.clone());
    let mut keeper = Keeper::start(settings, client.clone(), api.clone(), &engine)?;
    let is_informed = async {
        keeper.known().await;
        // Only its Member says whether a new volume is to join the Leadership or to be restored beside it.
        let _ = api.wait_for(|heard| heard.member.is_some() || disk.register.is_some()).await;
    };
    tokio::select! {
        () = is_informed => {}
        _ = terminating.wait_for(|terminating| *terminating) => return Ok(()),
    }
    let archivist = Archivist::start(settings, client, children, api.clone(), engine.log());
    let busy = |activity, disk: &Disk, problem| {
        let copy = disk.built().map(|copy| copy.id.clone());
        update(&reports, Some(Report { pod: settings.pod_uid.clone(), activity, copy, problem, ..Report::default() }));
    };
    // The copy that is no longer needed, being replaced and archived.
    let mut spent = None;
    let (mut was_leading, mut stayed_until) = (false, Instant::now());
    // Whether the archive has all that it wrote before it was told to sleep.
    let mut is_drained = false;
    // It outlasts the Member, which may be deleted before this pod has archived its last commits.
    let mut delay = None;

    loop {
        let timing = disk.register.as_ref().map(|register| register.timing).unwrap_or_default();
        let failure_timeout = timing.failure_timeout.0;
        engine.heed(&disk);
        let is_frozen = *stall.borrow_and_update() == Some(Obstacle::DiskFrozen);
        let view = engine.observe(failure_timeout).await;
        let view = if is_frozen { view.on_frozen_volume(&disk) } else { view };
        let heard = api.borrow_and_update().clone();
        let member = heard.member.as_ref().map(|member| &member.spec);
        delay = member.map_or(delay, |member| Some(member.archive.as_ref()?.delay.0));
        engine.archive_is_behind(delay.is_some_and(|delay| archivist.backlog_age() > delay));
        archivist.observe(&disk, &view, engine.archive_within(delay));
        meter.observe(&view, delay.map(|_| archivist.backlog_age()));
        keeper.observe(&mut engine, Duty::of(&disk, &view));
        let discard = spent.as_ref().filter(|spent| disk.built().is_some_and(|copy| copy.id == **spent));
        let discard = discard.or(member.and_then(|member| member.discard.as_ref()));
        let is_staying = !*terminating.borrow();
        if is_staying {
            (was_leading, stayed_until) = (false, Instant::now());
        }
        was_leading |= matches!(view.mode, Mode::Leader(_)) && (is_staying || E::ARCHIVES_SNAPSHOTS);

        let restore = |heard: &Heard, disk: &Disk| {
            restore_due(heard.member.as_ref()?, heard.published(), disk, view.has_data).cloned()
        };
        if let Some(order) = restore(&heard, &disk) {
            busy(Activity::Initialising, &Disk::default(), None);
            let is_over =
                |heard: &Heard| store::load(volume).is_ok_and(|disk| restore(heard, &disk).as_ref() != Some(&order));
            tokio::select! {
                Err(error) = archivist.restore(&order, &settings.member, volume, &mut engine) => return Err(error),
                _ = api.wait_for(|heard| heard.member.is_some() && is_over(heard)) => disk = store::load(volume)?,
                _ = terminating.wait_for(|terminating| *terminating) => return Ok(()),
            }
            ensure!(order.earlier.is_none() || disk.whole().is_some(), "the upgrade was called off");
            continue;
        }
        if is_replaced(&heard, &disk) && view.has_data && discard != disk.built().map(|copy| &copy.id) && is_staying {
            if view.mode != Mode::Stopped {
                busy(Activity::Stopping, &disk, None);
            }
            let drain = async {
                engine.perform(&Step::Stop(Manner::Abrupt)).await?;
                archivist.drain(&disk).await
            };
            let drained = tokio::select! {
                drained = drain => drained,
                _ = terminating.wait_for(|terminating| *terminating) => continue,
            };
            match drained {
                Ok(()) => spent = disk.built().map(|copy| copy.id.clone()),
                Err(error) => {
                    let problem =
                        format!("it keeps the data from before the restore until that is archived: {error:#}");
                    busy(Activity::Stopping, &disk, Some(bounded_message(problem)));
                    sleep(TICK * 4).await;
                }
            }
            continue;
        }

        let seen = Seen {
            now: started.elapsed(),
            disk: &disk,
            engine: &view,
            published: heard.published(),
            founder: member.is_some_and(|member| member.founder),
            discard,
            silence: *silence.borrow_and_update(),
            api_lost: heard.lost,
            terminating: *terminating.borrow_and_update(),
            order: member.and_then(|member| Order::of(member, engine.run())),
        };
        let step = Some(agent.decide(&seen)).filter(|step| !is_frozen || !step.needs_volume()).unwrap_or(Step::Wait);
        let mut report = agent.report(&seen, &step, &settings.pod_uid);
        is_drained &= report.activity == Activity::Asleep;
        if report.activity == Activity::Asleep
            && step == Step::Wait
            && !is_drained
            && delay.is_some()
            && disk.led == Some(report.term)
        {
            let drained = tokio::select! {
                drained = archivist.drain(&disk) => drained,
                _ = api.wait_for(|heard| heard.member.as_ref().is_none_or(|member| !member.spec.hibernate)) => continue,
                _ = terminating.wait_for(|terminating| *terminating) => continue,
            };
            is_drained = drained.is_ok();
            if let Err(error) = drained {
                report.activity = Activity::Stopping;
                report.problem =
                    Some(bounded_message(format!("it sleeps once the rest of its log is archived: {error:#}")));
                sleep(TICK * 4).await;
            }
        }
        // A step that takes a moment is followed by another at once, and only the outcome of the run is worth a write.
        if !step.is_brief() {
            update(&reports, Some(report));
        }
        update(&uneasy, agent.is_uneasy(&seen));
        update(&subject, agent.leader_to_hear(&disk).map(|(term, address)| Subject { term, address, failure_timeout }));

        let began = Instant::now();
        let result = match &step {
            Step::Exit => {
                if was_leading && delay.is_some() && engine.owes_log() {
                    if !E::ARCHIVES_SNAPSHOTS {
                        let _ = timeout(LAST_WORDS, archivist.drain(&disk)).await;
                    } else if !has_successor(engine.probe(), agent.leader_to_hear(&disk), failure_timeout).await {
                        let _ = timeout_at(stayed_until + LAST_SNAPSHOT, archivist.drain(&disk)).await;
                    }
                }
                return Ok(());
            }
            Step::Wait => {
                tokio::select! {
                    () = sleep(TICK) => {}
                    () = engine.changed() => {}
                    true = keeper.changed() => {}
                    Ok(()) = api.changed() => {}
                    Ok(()) = silence.changed() => {}
                    Ok(()) = level.changed() => {}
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
                _ = stall.wait_for(|stall| *stall == Some(Obstacle::DiskFrozen)), if step == &Step::Stop(Manner::Handover) && !is_frozen => Ok(Outcome::Interrupted),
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

/// Whether another member has taken over, and so answers for the last snapshot. When a namespace is deleted, the one
/// that is elected may be stopping too.
async fn has_successor(mut probe: impl Probe, leader: Option<(Term, Option<IpAddr>)>, patience: Duration) -> bool {
    let Some((term, Some(address))) = leader else { return false };
    timeout(patience.min(LAST_WORDS), probe.ask(address, term)).await.unwrap_or(false)
}

/// Whether a restore in place has put an end to the lineage on this volume.
fn is_replaced(heard: &Heard, disk: &Disk) -> bool {
    let own = disk.built().and(disk.register.as_ref()).and_then(|register| register.lineage.as_ref());
    matches!(heard.published(), Published::Register(new) if new.replaced.as_ref().is_some_and(|old| Some(&old.lineage) == own))
}

fn leader_changed(heard: &Heard, disk: &Disk) -> bool {
    matches!((heard.published(), &disk.register), (Published::Register(new), Some(old))
        if new.version() > old.version() && (new.term, new.address) != (old.term, old.address))
}

/// The stock PostgreSQL image names SIGINT as its stop signal.
pub(crate) fn termination() -> Result<watch::Receiver<bool>> {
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
