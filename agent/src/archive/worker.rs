//! One transfer, as a process: the agent starts itself with a [`Job`], and reads [`Message`]s from its output.

use std::{
    io::{self, ErrorKind},
    num::NonZero,
    process::Command,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use backon::{BlockingRetryable, ExponentialBuilder};
use serde::{Deserialize, Serialize};
use shoal_api::{CopyId, Position, RestoreOrder, Term, Time};
use shoal_archive::{Archive, LANE_MEMORY, StoreError};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    runtime::Handle,
    time::sleep,
};

use super::{Archivist, access};
use crate::{
    Settings,
    engine::{mongodb, postgresql, valkey},
};

/// The least time between two messages about the same stage.
const PROGRESS_PERIOD: Duration = Duration::from_secs(2);
/// With more, a backup and the log's uploads together could pass 64 MiB.
const MOST_LANES: usize = 3;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    Ship(Shipment),
    /// Archive all the log of a stopped engine, which last led in `led`.
    Drain {
        line: CopyId,
        led: Option<Term>,
    },
    /// Take the base backup `name`.
    Copy {
        line: CopyId,
        term: Term,
        name: String,
    },
    Restore(RestoreOrder),
}

/// Archive the finished segments that the store lacks.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Shipment {
    pub(crate) line: CopyId,
    pub(crate) term: Term,
    /// From the oldest that the engine holds when absent.
    pub(crate) from: Option<u64>,
    pub(crate) to: u64,
    /// From a replica: stop at a missing segment that is younger than this, which is the leader's to upload.
    pub(crate) grace: Option<Duration>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) doing: String,
    pub(crate) done: u64,
    pub(crate) total: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Finished {
    /// Where the log that was archived, needed or restored ends.
    pub(crate) end: Position,
    /// Every commit before this moment is archived.
    pub(crate) until: Option<Time>,
    /// The archive may lack log from before `end`.
    pub(crate) gap: bool,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Progress(Progress),
    Finished(Finished),
    Failed { why: String, cause: Cause },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Cause {
    Store,
    /// See [`Inconclusive`].
    Circumstances,
    Data,
}

impl Cause {
    fn of(error: &anyhow::Error) -> Self {
        let lacks_room = |error: &io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::OutOfMemory);
        if error.is::<StoreError>() {
            Self::Store
        } else if error.is::<Inconclusive>() || error.chain().filter_map(|cause| cause.downcast_ref()).any(lacks_room) {
            Self::Circumstances
        } else {
            Self::Data
        }
    }
}

/// An error, or the context of one, that says nothing about the backup: a check could not run. A drill takes any other
/// failure for damage.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Inconclusive(pub(crate) String);

/// A failure that is not the store's, so that trying again is no use.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub(super) struct Lasting {
    why: String,
    pub(super) is_inconclusive: bool,
}

impl Archivist {
    /// Runs a job with the credentials under `key`. Dropping the future ends it.
    pub(super) async fn run(&self, key: &str, job: &Job, mut on_progress: impl FnMut(Progress)) -> Result<Finished> {
        let work = async {
            let bucket = self.order(|spec| Some(spec.archive.as_ref()?.bucket.clone()));
            self.access.ensure(key, bucket.as_deref()).await?;
            let mut command = Command::new(std::env::current_exe()?);
            command
                .args(["work", "--access", key, "--job", &serde_json::to_string(job)?])
                .args(std::env::args_os().skip(2));
            let (_worker, output) = self.children.spawn_with_output(&mut command)?;
            let mut lines = BufReader::new(output).lines();
            while let Some(line) = lines.next_line().await? {
                match serde_json::from_str(&line)? {
                    Message::Progress(progress) => on_progress(progress),
                    Message::Finished(finished) => return Ok(finished),
                    Message::Failed { why, cause: Cause::Store } => bail!(why),
                    Message::Failed { why, cause } => {
                        bail!(Lasting { why, is_inconclusive: cause == Cause::Circumstances })
                    }
                }
            }
            bail!("the transfer was killed, as when the pod runs out of memory")
        };
        let renew = async {
            loop {
                sleep(access::REFRESH / 2).await;
                self.access.refresh().await;
            }
        };
        let result = tokio::select! {
            result = work => result,
            never = renew => never,
        };
        if let Err(error) = &result {
            tracing::warn!(job = ?job, "{error:#}");
            self.access.doubt().await;
        }
        result
    }
}

/// What an engine's jobs work with.
pub(crate) struct Bench<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) archive: Archive,
    /// How many objects are in flight at once.
    pub(crate) lanes: usize,
    progress: Mutex<(Progress, Instant)>,
}

fn send(message: &Message) {
    println!("{}", serde_json::to_string(message).unwrap_or_default());
}

/// The worker process. It blocks, while `runtime` drives its requests from another thread.
pub fn work(settings: &Settings, key: String, job: &str, runtime: Handle) {
    let result = (|| {
        let archive = Archive::open(&access::read(&key)?, move || Ok(access::read(&key)?.credentials), runtime)?;
        // One more than the cores, as each waits for the store in turn, and together a tenth of the pod's memory.
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let lanes = (cores + 1).min((settings.memory.0 / 10 / LANE_MEMORY) as usize).clamp(1, MOST_LANES);
        let bench = Bench { settings, archive, lanes, progress: Mutex::new((Progress::default(), Instant::now())) };
        let job = serde_json::from_str(job)?;
        match settings.engine {
            shoal_api::Engine::PostgreSQL => postgresql::work(&bench, job),
            shoal_api::Engine::Valkey | shoal_api::Engine::Redis => valkey::work(&bench, job),
            shoal_api::Engine::MongoDB => mongodb::work(&bench, job),
        }
    })();
    send(&result.map_or_else(
        |error: anyhow::Error| Message::Failed { why: format!("{error:#}"), cause: Cause::of(&error) },
        Message::Finished,
    ));
}

impl Bench<'_> {
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.archive.runtime.block_on(future)
    }

    /// Changes the progress, and passes it on if the stage is new or it is time to.
    pub(crate) fn progress(&self, change: impl FnOnce(&mut Progress)) {
        let (progress, sent) = &mut *self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let before = (progress.doing.clone(), progress.done < progress.total);
        change(progress);
        progress.done = progress.done.min(progress.total);
        if before != (progress.doing.clone(), progress.done < progress.total) || sent.elapsed() >= PROGRESS_PERIOD {
            *sent = Instant::now();
            send(&Message::Progress(progress.clone()));
        }
    }

    /// Works through `items` in order, several at once, and begins none after a failure.
    pub(crate) fn in_lanes<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let lane = || {
            let mut done = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(index).filter(|_| !failed.load(Ordering::Relaxed)) else { return Ok(done) };
                done.push((index, work(item).inspect_err(|_| failed.store(true, Ordering::Relaxed))?));
            }
        };
        let mut done: Vec<(usize, T)> = std::thread::scope(|scope| {
            let lanes: Vec<_> = (0..self.lanes.min(items.len())).map(|_| scope.spawn(lane)).collect();
            let joined = lanes.into_iter().map(|lane| lane.join().map_err(|_| anyhow!("a lane panicked"))?);
            joined.collect::<Result<Vec<_>>>().map(|lanes| lanes.into_iter().flatten().collect())
        })?;
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }
}

/// Repeats one object's transfer for half a minute while the store fails, so that a hiccup does not undo hours of work.
pub(crate) fn patiently<T>(transfer: impl FnMut() -> Result<T>) -> Result<T> {
    let retry = transfer.retry(ExponentialBuilder::new().with_max_times(5)).sleep(std::thread::sleep);
    retry.when(anyhow::Error::is::<StoreError>).call()
}
