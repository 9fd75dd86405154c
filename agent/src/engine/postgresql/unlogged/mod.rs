//! Keeps the rows of unlogged tables through a planned change of leader. Replicas do not have them, and a server that
//! starts as a replica discards them. So the leader makes those tables logged before it stops, and the next one undoes that.

mod files;
mod groups;
mod persistence;

use std::{
    path::Path,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use shoal_api::{NoticeReason, Quorum};
use tokio::{
    sync::watch,
    task::{JoinSet, spawn_blocking},
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_postgres::types::PgLsn;

use super::{Postgres, config::Role, session::Session};
use crate::{protocol::Manner, setup::notices};

/// The longest that a leader works off its dirty pages, while still serving, ahead of a handover.
const CHECKPOINT_AHEAD: Duration = Duration::from_secs(20);
/// How long the agent's loop waits for the conversion at a time.
const GLANCE: Duration = Duration::from_secs(1);
/// How long a leader whose pod is being deleted goes on converting. The pod's grace period is a minute.
const TERMINATION_BUDGET: Duration = Duration::from_secs(45);
/// How long clients stay shut out while the tables that they made during the conversion are converted too.
const LAST_ROUND: Duration = Duration::from_secs(10);
/// How long replicas may make no progress, the pause before another attempt, and the time after which a stop that is no
/// longer asked for counts as cancelled.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);
/// How long the tables stay logged for a handover that was announced and has not begun.
const ANNOUNCEMENT: Duration = Duration::from_secs(90);
/// With more unlogged data, a conversion on a slow disk may outlast [`TERMINATION_BUDGET`].
const LARGE: u64 = 128 << 20;
const MEASURING_PERIOD: Duration = Duration::from_secs(10);

/// When [`convert_ahead`] last began or ended, if the tables may still be logged because of it.
static CONVERTED_AHEAD: LazyLock<watch::Sender<Option<Instant>>> = LazyLock::new(Default::default);

/// What a running leader knows and does about unlogged tables.
#[derive(Default)]
pub(super) struct State {
    work: Work,
    is_slow: Arc<AtomicBool>,
}

impl State {
    /// Whether the tables, before any conversion, had more than [`LARGE`] or lacked the room to be rewritten. A pod's
    /// grace period is then not enough for a handover.
    pub(super) fn is_slow(&self) -> bool {
        self.is_slow.load(Relaxed)
    }
}

/// Dropping a task cancels it.
#[derive(Default)]
enum Work {
    #[default]
    NotBegun,
    /// It undoes earlier conversions, and then keeps measuring the tables.
    Restoring { _task: JoinSet<()> },
    Converting {
        task: JoinSet<Result<()>>,
        asked_at: Instant,
        /// Why the last attempt failed.
        failure: Option<String>,
    },
}

impl Postgres {
    /// Stops the server, unless it leads and its unlogged tables are not on the replicas yet. It then goes on serving, and
    /// the step is repeated for as long as the stop is wanted.
    pub(super) async fn stop_when_safe(&mut self, manner: Manner) -> Result<()> {
        let quorum = match &self.config.role {
            Role::Leader { quorum, .. } if manner != Manner::Abrupt && self.server.is_some() => quorum.clone(),
            _ => return self.stop(manner).await,
        };
        // Before a hibernation the replicas are stopping too.
        let required = if manner == Manner::Handover { quorum } else { Quorum::default() };
        if *self.terminating.borrow() {
            self.stop_by.get_or_insert(Instant::now() + TERMINATION_BUDGET);
        }
        if !matches!(self.leading.unlogged.work, Work::Converting { .. }) {
            self.leading.unlogged.work = Work::NotBegun;
            if manner == Manner::Handover
                && let Ok(session) = self.server()?.session()
            {
                let _ = timeout(CHECKPOINT_AHEAD, session.batch_execute("checkpoint")).await;
            }
            if CONVERTED_AHEAD.send_replace(None).is_none() && !self.has_unlogged().await? {
                return self.stop(manner).await;
            }
            if !self.may_be_succeeded {
                // The same copy leads again, and keeps the rows if its shutdown is not cut short.
                return self.stop(Manner::Clean).await;
            }
            tracing::info!("making the unlogged tables logged, so that the replicas get their rows");
            self.begin_conversion(&required, None);
        }

        let Work::Converting { task, asked_at, failure } = &mut self.leading.unlogged.work else { return Ok(()) };
        *asked_at = Instant::now();
        let earlier_failure = failure.clone();
        let outcome = match timeout(GLANCE, task.join_next()).await {
            Ok(Some(Ok(Ok(())))) => self.convert_the_rest(&required).await,
            Ok(Some(Ok(Err(error)))) => Err(error),
            Ok(_) => Err(anyhow::anyhow!("the conversion was interrupted")),
            Err(_) if self.stop_by.is_none_or(|deadline| Instant::now() < deadline) => return Ok(()),
            Err(_) => Err(anyhow::anyhow!("the pod's grace period was too short to copy them to the replicas")),
        };
        match outcome.map_err(|error| format!("{error:#}")) {
            Ok(()) => {}
            Err(why) if self.stop_by.is_some() => {
                let message =
                    format!("The leader's pod was deleted, and unlogged tables may have lost their rows: {why}");
                notices::raise(NoticeReason::UnloggedTablesChanged, message);
            }
            Err(why) => {
                // The numbers in a message change from one attempt to the next.
                if earlier_failure.is_none_or(|earlier| !without_digits(&earlier).eq(without_digits(&why))) {
                    let message =
                        format!("The leader keeps serving, because stopping would empty unlogged tables: {why}");
                    notices::raise(NoticeReason::HandoverBlocked, message);
                }
                self.begin_conversion(&required, Some(why));
                return Ok(());
            }
        }
        self.stop(manner).await
    }

    /// Has a leader that serves, and is not about to stop, make the recorded tables unlogged again.
    pub(super) fn restore_unlogged(&mut self) {
        let is_due = match &self.leading.unlogged.work {
            Work::NotBegun => true,
            Work::Restoring { .. } => CONVERTED_AHEAD.borrow().is_some_and(|at| at.elapsed() > ANNOUNCEMENT),
            Work::Converting { asked_at, .. } => asked_at.elapsed() > PATIENCE,
        };
        if is_due && self.config.open && matches!(self.config.role, Role::Leader { .. }) && self.server.is_some() {
            CONVERTED_AHEAD.send_replace(None);
            let (data, is_slow) = (self.installation.data.clone(), self.leading.unlogged.is_slow.clone());
            let restore = async move {
                // The clients that waited for this leader go first.
                sleep(GLANCE / 2).await;
                while let Err(error) = persistence::restore().await {
                    tracing::warn!("{error:#}");
                    sleep(PATIENCE).await;
                }
                loop {
                    let data = data.clone();
                    let size = spawn_blocking(move || files::size(&data)).await.unwrap_or_default();
                    if CONVERTED_AHEAD.borrow().is_none() {
                        is_slow.store(size > LARGE || !persistence::has_room_to_log(size), Relaxed);
                    }
                    sleep(MEASURING_PERIOD).await;
                }
            };
            self.leading.unlogged.work = Work::Restoring { _task: JoinSet::from_iter([restore]) };
        }
    }

    fn begin_conversion(&mut self, required: &Quorum, failure: Option<String>) {
        let (data, required) = (self.installation.data.clone(), required.clone());
        let pause = if failure.is_some() { PATIENCE } else { Duration::ZERO };
        let task = JoinSet::from_iter([async move {
            sleep(pause).await;
            convert(&data, &required).await
        }]);
        self.leading.unlogged.work = Work::Converting { task, asked_at: Instant::now(), failure };
    }

    /// Clients could go on making unlogged tables for ever, so they are shut out before the last of those are converted.
    async fn convert_the_rest(&mut self, required: &Quorum) -> Result<()> {
        if !self.has_unlogged().await? {
            return Ok(());
        }
        let was_open = std::mem::replace(&mut self.config.open, false);
        let last_round = async {
            self.reconfigure()?;
            // A new session proves that the postmaster has the new host rules.
            Session::local().await?;
            self.end_client_sessions().await?;
            convert(&self.installation.data, required).await
        };
        let outcome = timeout_at(Instant::now() + LAST_ROUND, last_round).await;
        let outcome = outcome.ok().context("clients keep making large unlogged tables").and_then(|outcome| outcome);
        if outcome.is_err() {
            self.config.open = was_open;
            self.reconfigure()?;
        }
        outcome
    }

    async fn has_unlogged(&self) -> Result<bool> {
        self.on_disk(|data| Ok(!files::databases(data).is_empty())).await
    }
}

fn without_digits(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|one| !one.is_ascii_digit())
}

/// Begins the conversion before an Operation pauses the pooler, so that its clients do not wait for that. A leader without
/// replicas is only restarted.
pub(super) async fn convert_ahead(data: &Path) -> Result<()> {
    let folder = data.to_owned();
    if spawn_blocking(move || files::databases(&folder)).await?.is_empty()
        || Session::local().await?.query("select from pg_stat_replication", &[]).await?.is_empty()
    {
        return Ok(());
    }
    CONVERTED_AHEAD.send_replace(Some(Instant::now()));
    let converted = convert(data, &Quorum::default()).await;
    CONVERTED_AHEAD.send_replace(Some(Instant::now()));
    converted
}

/// Makes every unlogged relation logged, and waits until the replicas have replayed that.
async fn convert(data: &Path, required: &Quorum) -> Result<()> {
    let data = data.to_owned();
    let databases = spawn_blocking(move || files::databases(&data)).await?;
    let converted = persistence::make_logged(&databases).await;
    converted.and(await_replicas(required).await)
}

/// Waits for every replica that is connected and makes progress. An upgrade's copy is one, although it has no vote.
async fn await_replicas(required: &Quorum) -> Result<()> {
    let session = Session::local().await?;
    session.run("checkpoint").await?;
    let end: PgLsn = session.query_one("select redo_lsn from pg_control_checkpoint()", &[]).await?.try_get(0)?;
    let voters: Vec<&str> = required.voters.iter().map(|voter| voter.as_str()).collect();
    let query = "select coalesce(sum(greatest($1::pg_lsn - flush_lsn, 0) + greatest($1 - replay_lsn, 0)), 0)::int8,
                        count(*) filter (where flush_lsn >= $1 and application_name = any ($2))
                 from pg_stat_replication where replay_lsn is not null";
    let (mut last_lag, mut moved_at) = (0, Instant::now());
    loop {
        let row = session.query_one(query, &[&end, &voters]).await?;
        let (lag, is_durable) = (row.try_get::<_, i64>(0)?, row.try_get::<_, i64>(1)? >= required.acks.into());
        if std::mem::replace(&mut last_lag, lag) != lag {
            moved_at = Instant::now();
        }
        if (lag == 0 && is_durable) || moved_at.elapsed() > PATIENCE {
            ensure!(is_durable, "too few replicas are receiving their rows");
            return Ok(());
        }
        sleep(POLL).await;
    }
}
