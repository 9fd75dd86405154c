//! Runs PostgreSQL on an unpacked backup, out of every client's reach, until it has replayed the plan's WAL.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    process::{Child, Stdio},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use shoal_archive::catalog::Plan;
use tokio::time::timeout;
use tokio_postgres::types::PgLsn;

use super::feed::Feed;
use crate::{
    archive::worker::{Bench, Inconclusive},
    engine::postgresql::{
        Installation, config, datadir, monitor,
        server::POLL,
        session::{self, INTERPRETING, Session, TIMELINE},
        starting, timeline,
    },
    setup::Arrangement,
};

/// What PostgreSQL logs when the pod or its volume is too small, which says nothing about the backup.
const LACK_OF_ROOM: [&str; 4] = ["No space left on device", "out of memory", "Cannot allocate memory", "by signal 9"];

const ANSWER: Duration = Duration::from_secs(2);

type Settings = Vec<(&'static str, String)>;

/// A postmaster, which is ended if this is dropped.
pub(super) struct Server {
    child: Child,
    /// Gives the lines of its log that explain an exit.
    log: Option<JoinHandle<Vec<String>>>,
    /// Whether it has higher limits than Shoal's defaults.
    is_raised: bool,
}

/// The replay of one plan.
pub(super) struct Replay<'scope, 'env> {
    bench: &'env Bench<'env>,
    installation: &'env Installation,
    plan: &'env Plan,
    feed: Feed<'scope, 'env>,
}

/// Runs `work`, and then ends the downloads that it began.
pub(super) fn with<T>(
    bench: &Bench,
    installation: &Installation,
    plan: &Plan,
    work: impl FnOnce(&mut Replay) -> Result<T>,
) -> Result<T> {
    let total = plan.segments.len() as u64;
    bench.progress(|progress| (progress.doing, progress.done, progress.total) = ("replaying the log".into(), 0, total));
    File::create(installation.data.join("postgresql.auto.conf"))?;
    thread::scope(|scope| {
        let feed = Feed::open(bench, plan, &installation.data, scope)?;
        work(&mut Replay { bench, installation, plan, feed })
    })
}

/// The output of pg_controldata.
pub(super) fn control(installation: &Installation) -> Result<String> {
    let output = installation.control().output().context("cannot run pg_controldata")?;
    ensure!(output.status.success(), "pg_controldata says: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Replay<'_, '_> {
    /// Replays up to a position and pauses there, with a server that takes queries.
    pub(super) fn pause_at(&mut self, position: u64) -> Result<Server> {
        let settings = [
            ("hot_standby", "on".into()),
            ("recovery_target_lsn", PgLsn::from(position).to_string()),
            ("recovery_target_inclusive", "off".into()),
            ("recovery_target_action", "pause".into()),
        ];
        let (bench, mut session) = (self.bench, None);
        let query = "select case when pg_is_in_recovery() then pg_get_wal_replay_pause_state() = 'paused' end,
                            pg_last_wal_replay_lsn()";
        let has_paused = || {
            let ask = async {
                let kept = match session.take() {
                    Some(kept) => kept,
                    None => Session::local().await?,
                };
                session.insert(kept).query_one(query, &[]).await
            };
            let Ok(Ok(row)) = bench.block_on(async { timeout(ANSWER, ask).await }) else {
                // The server is ending, or the replay holds a lock on a catalog and needs more WAL to let go of it.
                session = None;
                return Ok(false);
            };
            match (row.try_get(0)?, u64::from(row.try_get::<_, PgLsn>(1)?) >= position) {
                (Some(false), _) => Ok(false),
                (Some(true), true) => Ok(true),
                _ => bail!(Inconclusive("PostgreSQL did not pause at the end of the backup".into())),
            }
        };
        // A standby that takes queries needs every limit that the source had.
        self.run(&settings, |_| true, has_paused)
    }

    /// Replays all that the plan asks for, and promotes.
    pub(super) fn finish(&mut self) -> Result<Server> {
        let settings = [("hot_standby", "off".into()), no_workers()];
        let server = self.run(&settings, |name| [starting::PREPARED, starting::LOCKS].contains(&name), || Ok(true))?;
        let session = self.bench.block_on(Session::local())?;
        let row = self.bench.block_on(session.query_one(&format!("select {TIMELINE}"), &[]))?;
        let term = session::timeline(row.try_get(0)?).context("PostgreSQL is still in recovery")?;
        let history = fs::read_to_string(self.installation.data.join("pg_wal").join(timeline::history_file(term)))?;
        self.feed.check_reached(timeline::branches(&history).last().map_or(0, |branch| branch.offset))?;
        Ok(server)
    }

    /// Feeds a server until it takes connections and `is_done`. It has those of the source's limits that it `needs`. The
    /// WAL may raise one, which ends the server and is recorded in the control file, and it then starts again with that.
    fn run(
        &mut self,
        settings: &[(&'static str, String)],
        needs: impl Fn(&str) -> bool,
        mut is_done: impl FnMut() -> Result<bool>,
    ) -> Result<Server> {
        let recovery = [
            ("restore_command", format!("{} fetch %f %p", std::env::current_exe()?.display())),
            ("recovery_target_timeline", self.plan.timeline.to_string()),
        ];
        let mut limits = Settings::new();
        let mut said = None::<Vec<String>>;
        loop {
            let mut raised = starting::raised_limits(&control(self.installation)?);
            raised.retain(|(name, _)| needs(name));
            if let Some(said) = said.filter(|_| raised == limits).map(|said| said.join("; ")) {
                let why = format!("PostgreSQL could not replay the log: {said}");
                return Err(match LACK_OF_ROOM.iter().any(|words| said.contains(words)) {
                    true => Inconclusive(why).into(),
                    false => anyhow::anyhow!(why),
                });
            }
            limits = raised;
            File::create(self.installation.data.join("recovery.signal"))?;
            let mut server = Server::start(self.installation, [&recovery, settings, &limits].concat())?;
            server.is_raised = !limits.is_empty();
            while server.child.try_wait()?.is_none() {
                if !self.feed.serve()? {
                    if monitor::says("ready") && is_done()? {
                        return Ok(server);
                    }
                    thread::sleep(POLL);
                }
            }
            said = Some(server.last_words());
        }
    }
}

impl Server {
    fn start(installation: &Installation, further: Settings) -> Result<Self> {
        let settings = vec![
            ("listen_addresses", String::new()),
            ("autovacuum", "off".into()),
            // A subscription would take changes from its source that the original has yet to get.
            ("max_logical_replication_workers", "0".into()),
            // The volume is synced once, at the end. Until then a crash means starting again.
            ("fsync", "off".into()),
        ];
        config::write_for_replay(installation.sizing, [settings, interpreting_parameters()?, further].concat())?;
        datadir::clear_locks(&installation.data)?;

        let mut command = installation.server();
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().context("cannot run postgres")?;
        let lines = BufReader::new(child.stderr.take().context("no pipe")?).split(b'\n').map_while(Result::ok);
        let log = thread::spawn(move || {
            let lines =
                lines.map(|line| String::from_utf8_lossy(&line).into_owned()).inspect(|line| eprintln!("{line}"));
            lines.filter(|line| ["FATAL", "PANIC", "by signal"].iter().any(|word| line.contains(word))).collect()
        });
        Ok(Self { child, log: Some(log), is_raised: false })
    }

    fn last_words(&mut self) -> Vec<String> {
        self.log.take().and_then(|log| log.join().ok()).unwrap_or_default()
    }

    fn end(&mut self, signal: Signal) -> Result<bool> {
        if self.child.try_wait()?.is_none() {
            kill(Pid::from_raw(self.child.id().cast_signed()), signal)?;
        }
        Ok(self.child.wait()?.success())
    }

    pub(super) fn stop(mut self) -> Result<()> {
        ensure!(self.end(Signal::SIGINT)?, "PostgreSQL did not stop cleanly after the replay");
        Ok(())
    }

    /// Stops a promoted server, and takes the source's limits out of the control file unless prepared transactions need
    /// them. The member would otherwise start with those, and need a restart to get its own.
    pub(super) fn stop_for_good(self, installation: &Installation) -> Result<()> {
        let is_raised = self.is_raised;
        self.stop()?;
        if !is_raised || starting::has_prepared(&installation.data)? {
            return Ok(());
        }
        let mut server = Self::start(installation, vec![no_workers()])?;
        while !monitor::says("ready") {
            ensure!(
                server.child.try_wait()?.is_none(),
                "PostgreSQL does not start: {}",
                server.last_words().join("; ")
            );
            thread::sleep(POLL);
        }
        server.stop()
    }
}

/// The tenant's [`INTERPRETING`] parameters, so that an index is checked and rebuilt as clients compute it.
fn interpreting_parameters() -> Result<Settings> {
    let mut parameters =
        Arrangement::stored().context(Inconclusive("the database's parameters are not known".into()))?.settings;
    Ok(INTERPRETING.into_iter().filter_map(|name| Some((name, parameters.remove(name)?.value))).collect())
}

/// A preloaded scheduler, such as pg_cron, runs its jobs in background workers as soon as recovery ends.
fn no_workers() -> (&'static str, String) {
    ("max_worker_processes", "0".into())
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.end(Signal::SIGQUIT);
    }
}
