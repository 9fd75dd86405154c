//! Hands PostgreSQL the segments of a plan, fetching a few ahead. Its `restore_command` asks over a socket.
//!
//! Only the plan says that a file does not exist. PostgreSQL takes that for the end of the log, so no failure may look
//! like it. For a restore to a time, the WAL that PostgreSQL gets ends at the [target](super::target).

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{BufReader, ErrorKind, Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::{Path, PathBuf},
    process::ExitCode,
    thread::{Scope, ScopedJoinHandle},
};

use anyhow::{Context, Result, anyhow, ensure};
use shoal_api::names;
use shoal_archive::catalog::Plan;
use tokio_postgres::types::PgLsn;

use super::{restore::write_file, ship::BUFFER, target::Scanner};
use crate::{
    archive::worker::{Bench, patiently},
    engine::postgresql::timeline::{self, SEGMENT},
    volume,
};

const FOUND: &str = "found";
const ABSENT: &str = "absent";

fn socket() -> PathBuf {
    Path::new(names::RUN_DIR).join("feed.sock")
}

/// `restore_command`. PostgreSQL reads 1 as "no such file", and stops at any status above 125.
pub fn fetch(name: &str, destination: &str) -> ExitCode {
    let ask = || {
        let mut stream = UnixStream::connect(socket())?;
        write!(stream, "{name} {destination}")?;
        stream.shutdown(Shutdown::Write)?;
        std::io::read_to_string(stream)
    };
    ExitCode::from(match ask().as_deref() {
        Ok(FOUND) => 0,
        Ok(ABSENT) => 1,
        _ => 255,
    })
}

pub(super) struct Feed<'scope, 'env> {
    bench: &'env Bench<'env>,
    plan: &'env Plan,
    data: &'env Path,
    scope: &'scope Scope<'scope, 'env>,
    listener: UnixListener,
    spool: PathBuf,
    fetching: BTreeMap<usize, ScopedJoinHandle<'scope, Result<()>>>,
    /// The plan's segments that are in the spool.
    spooled: BTreeSet<usize>,
    /// Which of the plan's segments were handed over.
    served: Vec<bool>,
    scanner: Scanner,
    /// The next segment to scan.
    unscanned: usize,
}

impl<'scope, 'env> Feed<'scope, 'env> {
    pub(super) fn open(
        bench: &'env Bench<'env>,
        plan: &'env Plan,
        data: &'env Path,
        scope: &'scope Scope<'scope, 'env>,
    ) -> Result<Self> {
        volume::remove(&socket())?;
        let listener = UnixListener::bind(socket())?;
        listener.set_nonblocking(true)?;
        let (spool, served) = (data.join("pg_wal/spool"), vec![false; plan.segments.len()]);
        let (fetching, spooled) = (BTreeMap::new(), BTreeSet::new());
        let scanner = Scanner::new(plan.time, plan.manifest.stop.offset);
        // With no time, only the last segment has to be read to know where the last transaction ends.
        let unscanned = if plan.time.is_some() { 0 } else { plan.segments.len().saturating_sub(1) };
        Ok(Self { bench, plan, data, scope, listener, spool, fetching, spooled, served, scanner, unscanned })
    }

    /// Fails unless a replay that ended at `reached` has every transaction that was asked for. PostgreSQL takes a record
    /// that it cannot read for the end of the WAL.
    pub(super) fn check_reached(&self, reached: u64) -> Result<()> {
        let is_final = match self.plan.time {
            Some(_) => self.scanner.is_past || self.unscanned == self.served.len(),
            None => !self.served.contains(&false),
        };
        ensure!(
            is_final && reached >= self.scanner.needed,
            "replay stopped at {}, where the archived WAL has a record that PostgreSQL cannot read",
            PgLsn::from(reached)
        );
        Ok(())
    }

    /// Answers one request, if there is one.
    pub(super) fn serve(&mut self) -> Result<bool> {
        let mut stream = match self.listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            other => other?.0,
        };
        let mut request = String::new();
        stream.read_to_string(&mut request)?;
        let (name, destination) = request.split_once(' ').context("restore_command asked for nothing")?;
        let index = self.plan.segments.iter().position(|(planned, _)| planned == name);
        let is_found = index.map(|index| self.hand_over(index, &self.data.join(destination))).transpose()?;
        stream.write_all(if is_found == Some(true) { FOUND } else { ABSENT }.as_bytes())?;
        Ok(true)
    }

    /// Moves a segment to `destination`, blank from the target on. False if all of it lies after the target.
    fn hand_over(&mut self, index: usize, destination: &Path) -> Result<bool> {
        let start = self.start_of(index)?;
        self.scan_past(index)?;
        let length = self.plan.time.map_or(SEGMENT, |_| self.scanner.needed.saturating_sub(start).min(SEGMENT));
        if length == 0 {
            return Ok(false);
        }
        fs::rename(self.spool(index)?, destination)?;
        self.spooled.remove(&index);
        if length < SEGMENT {
            let file = File::options().write(true).open(destination)?;
            file.set_len(length).and_then(|()| file.set_len(SEGMENT))?;
        }
        if !std::mem::replace(&mut self.served[index], true) {
            self.bench.progress(|progress| progress.done += 1);
        }
        Ok(true)
    }

    /// Scans until it is known how much of a segment lies before the target.
    fn scan_past(&mut self, index: usize) -> Result<()> {
        let (end, count) = (self.start_of(index)? + SEGMENT, self.served.len());
        if self.plan.time.is_none() && index < self.unscanned {
            return Ok(());
        }
        while !self.scanner.is_past && self.scanner.needed < end && self.unscanned < count {
            let (next, path) = (self.unscanned, self.spool(self.unscanned)?);
            self.scanner.scan(self.start_of(next)?, BufReader::with_capacity(BUFFER, File::open(&path)?))?;
            self.unscanned += 1;
            // One long transaction may fill more segments than the volume has room for. Those are fetched again.
            if next.abs_diff(index) > self.bench.lanes {
                fs::remove_file(path)?;
                self.spooled.remove(&next);
            }
        }
        ensure!(
            self.plan.time.is_none() || self.plan.is_complete || self.scanner.is_past || self.scanner.needed >= end,
            "the archive holds no commit after that time, so it may lack some before it ({}); give an earlier time, or none",
            self.scanner
                .last_time()
                .map_or("it holds none after the backup".into(), |time| format!("its last is of {time}"))
        );
        Ok(())
    }

    fn start_of(&self, index: usize) -> Result<u64> {
        let name = &self.plan.segments.get(index).context("no such segment")?.0;
        name.get(8..).and_then(timeline::segment_start).with_context(|| format!("{name} is no WAL segment"))
    }

    /// Waits until a segment is in the spool, and begins to fetch the next few.
    fn spool(&mut self, index: usize) -> Result<PathBuf> {
        let (bench, plan) = (self.bench, self.plan);
        for (ahead, (name, key)) in plan.segments.iter().enumerate().skip(index).take(bench.lanes) {
            let is_there = self.fetching.contains_key(&ahead) || self.spooled.contains(&ahead);
            if !is_there && (ahead == index || !self.served[ahead]) {
                let path = self.spool.join(name);
                let fetch = move || patiently(|| bench.archive.unseal(key, |from| Ok(write_file(&path, from)?)));
                self.fetching.insert(ahead, self.scope.spawn(fetch));
            }
        }
        if let Some(fetching) = self.fetching.remove(&index) {
            fetching.join().map_err(|_| anyhow!("a download panicked"))??;
            self.spooled.insert(index);
        }
        Ok(self.spool.join(&plan.segments.get(index).context("no such segment")?.0))
    }
}

impl Drop for Feed<'_, '_> {
    fn drop(&mut self) {
        std::mem::take(&mut self.fetching).into_values().for_each(|fetching| _ = fetching.join());
        let _ = volume::remove(&self.spool);
    }
}
