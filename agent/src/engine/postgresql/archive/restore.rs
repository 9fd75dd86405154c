//! Unpacks a base backup, replays the log, and for a drill checks the result.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path},
};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use shoal_api::{Purpose, RestoreOrder, Term};
use shoal_archive::{catalog::Plan, layout::Item};

use super::{drops, replay, ship::BUFFER, soundness};
use crate::{
    archive::{
        bundle, contents,
        worker::{Bench, Finished, Inconclusive, patiently},
    },
    engine::postgresql::{
        Installation,
        collation::{self, Occasion},
        import, timeline, wal,
    },
    volume,
};

/// The disk is set to work after so many bytes of a file, so that it writes while the next are unpacked.
const STRIDE: u64 = 4 << 20;
/// And waited for after so many strides. Dirty pages count towards the pod's memory.
const STRIDES_AHEAD: u32 = 16;

/// Leaves a data directory that was stopped cleanly, on a timeline of its own.
pub(super) fn restore(bench: &Bench, installation: &Installation, order: &RestoreOrder) -> Result<Finished> {
    let (data, store) = (&installation.data, &bench.archive.store);
    let plan = bundle::choose(bench, order)?;
    let version = &plan.manifest.version;
    if version.numbers().next() != Some(installation.major) {
        bail!(Inconclusive(format!(
            "backup {} is of version {version}, and this database runs {}; restore it into a new Database, with source",
            plan.base, installation.major
        )));
    }

    unpack(bench, data, &plan)?;
    if plan.timeline != Term::FIRST {
        let history = bench.block_on(store.read(&Item::History(plan.timeline).key(&plan.line)))?;
        fs::write(data.join("pg_wal").join(timeline::history_file(plan.timeline)), history)?;
    }
    let checked = if order.purpose == Purpose::Drill {
        drill(bench, installation, &plan)?
    } else {
        let next_xid = drops::next_xid(&replay::control(installation)?)?;
        let server = replay::with(bench, installation, &plan, |replay| replay.finish())?;
        bench.block_on(drops::take_back(data, &next_xid, plan.time.is_some()))?;
        bench.block_on(collation::repair_alone(Occasion::Start))?;
        bench.block_on(import::unsubscribe_all())?;
        server.stop_for_good(installation)?;
        volume::sync(data)?;
        String::new()
    };
    let summary = format!("restored backup {} and replayed its log{checked}", plan.base);
    bench.progress(|progress| (progress.doing, progress.done) = (summary, progress.total));
    Ok(Finished { end: wal::end(&data.join("pg_wal"), None)?, ..Default::default() })
}

/// Compares an unpacked backup with what it recorded, replays the rest and checks the result. Returns what it checked.
fn drill(bench: &Bench, installation: &Installation, plan: &Plan) -> Result<String> {
    // The replay can pause only ahead of a later record.
    let record = contents::load(bench, plan)?.filter(|_| plan.manifest.stop.offset < plan.end);
    let server = replay::with(bench, installation, plan, |replay| {
        if let Some(record) = &record {
            let paused = replay.pause_at(plan.manifest.stop.offset)?;
            bench.block_on(super::contents::check(record, &installation.data))?;
            paused.stop()?;
        }
        replay.finish()
    })?;
    let unrepaired = || Inconclusive("the indexes could not be rebuilt for this image's ICU and libc".into());
    bench.block_on(collation::repair_alone(Occasion::Start)).with_context(unrepaired)?;
    bench.progress(|progress| progress.doing = "checking every table and index".into());
    bench.block_on(soundness::check_zeroed_pages(installation))?;
    let unchecked = bench.block_on(soundness::check_relations())?;
    // A user's function that crashed the server has left it to recover, which no check of the pages can follow.
    match (server.stop(), unchecked) {
        (Ok(()), None) => soundness::check_pages(installation)?,
        (Ok(()), Some(why)) => bail!(soundness::check_pages(installation).map(|()| why)?),
        (Err(error), why) => bail!(why.unwrap_or(Inconclusive(error.to_string()))),
    }
    let compared = if record.is_some() { "; the data matches what the backup recorded" } else { "" };
    Ok(format!("{compared}; amcheck and pg_checksums found nothing wrong"))
}

fn unpack(bench: &Bench, data: &Path, plan: &Plan) -> Result<()> {
    volume::remove(data)?;
    fs::create_dir(data)?;
    fs::set_permissions(data, Permissions::from_mode(0o700))?;
    bench.progress(|progress| (progress.doing, progress.total) = ("copying the data".into(), plan.manifest.size));
    let extract = |from: &mut dyn Read| {
        for entry in tar::Archive::new(from).entries()? {
            let entry = entry?;
            let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            let is_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(
                is_inside && (kind.is_dir() || kind.is_file()),
                "the backup holds {}, which is no data",
                name.display()
            );
            let path = data.join(&name);
            let written = match kind.is_dir() {
                true => fs::create_dir_all(&path),
                false => write_file(&path, Counted { bench, inner: entry }),
            };
            written.with_context(|| format!("writing {}", name.display()))?;
        }
        Ok(())
    };
    bench.in_lanes(&plan.data().collect::<Vec<_>>(), |key| patiently(|| bench.archive.unseal(key, extract))).map(drop)
}

/// Adds what is read to the progress.
struct Counted<'a, R> {
    bench: &'a Bench<'a>,
    inner: R,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.inner.read(into).inspect(|count| self.bench.progress(|progress| progress.done += *count as u64))
    }
}

pub(super) fn write_file(path: &Path, mut contents: impl Read) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = BufWriter::with_capacity(BUFFER * 2, File::create(path)?);
    let mut strides = 0;
    while io::copy(&mut (&mut contents).take(STRIDE), &mut file)? == STRIDE {
        strides += 1;
        if strides % STRIDES_AHEAD == 0 {
            file.get_ref().sync_data()?;
        }
        // This also hands back the pages that are written, for the next stride to use.
        posix_fadvise(file.get_ref(), 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    }
    file.flush()
}
