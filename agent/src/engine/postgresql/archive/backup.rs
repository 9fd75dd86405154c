//! A base backup: the data directory's files, copied between `pg_backup_start` and `pg_backup_stop`.
//!
//! pg_basebackup would give one stream, which one core compresses and a failed request ends. Here each object is a tar
//! file of its own, made beside others and tried again alone. Each page's checksum is verified as it is read.

use std::{
    cmp::Reverse,
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use chrono::{SubsecRound, TimeDelta, Utc};
use shoal_api::{CopyId, Position, Term};
use shoal_archive::layout::{self, Item};
use tar::{Builder, EntryType};
use tokio_postgres::types::PgLsn;
use walkdir::WalkDir;

use super::contents::{Reading, Stamp, record, stamp};
use crate::{
    archive::{
        bundle::{self, Written, header},
        worker::{Bench, Finished, patiently},
    },
    engine::postgresql::{
        Installation,
        pages::{self, BadPage, Pass, Verified},
        session::Session,
        timeline,
    },
    findings,
};

/// Small files share an object until it has so many bytes. PostgreSQL's own are at most 1 GiB.
const BUNDLE: u64 = 64 << 20;
const TAR_BLOCK: u64 = 512;
const CONTROL: &str = "global/pg_control";
/// Folders whose contents a restored server makes anew.
const EMPTIED: [&str; 8] =
    ["pg_wal", "pg_replslot", "pg_dynshmem", "pg_notify", "pg_serial", "pg_snapshots", "pg_stat_tmp", "pg_subtrans"];
/// Beginnings of the names that belong to the running server alone.
const LEFT_OUT: [&str; 7] =
    ["postmaster.", "standby.signal", "promote", "backup_label", "backup_manifest", "pg_internal.init", "pgsql_tmp"];

#[derive(Default)]
struct Inventory {
    folders: Vec<PathBuf>,
    /// The largest first, so that the lanes end together.
    bundles: Vec<Vec<PathBuf>>,
    size: u64,
    stamps: HashMap<PathBuf, Stamp>,
}

pub(super) fn take(
    bench: &Bench,
    installation: &Installation,
    line: &CopyId,
    term: Term,
    name: &str,
) -> Result<Finished> {
    let (archive, data) = (&bench.archive, installation.data.as_path());
    let earlier = bench.block_on(archive.store.list(&layout::base_folder(line, name)))?;
    ensure!(earlier.is_empty(), "the agent was restarted during the backup");

    bench.progress(|progress| progress.doing = "waiting for a checkpoint".into());
    // The backup lasts as long as this session, so it fails if the server stops or is promoted meanwhile.
    let session = bench.block_on(Session::local())?;
    bench.block_on(session.execute("select pg_backup_start($1, true)", &[&name])).context("starting the backup")?;
    let pass = bench.block_on(Pass::begin(&session))?;
    let Inventory { folders, bundles, size, stamps } = inventory(data)?;
    bench.progress(|progress| (progress.doing, progress.total) = ("copying the data".into(), size));

    let seal = |number: usize, fill: &dyn Fn(&mut Builder<&mut dyn Write>) -> Result<()>| {
        patiently(|| {
            archive.seal(&Item::Data(name.to_owned(), number as u32 + 1).key(line), |out| {
                let mut tar = Builder::new(out);
                fill(&mut tar)?;
                Ok(tar.finish()?)
            })
        })
    };
    let numbered: Vec<_> = bundles.iter().enumerate().collect();
    let copied = bench.in_lanes(&numbered, |(number, files)| {
        seal(*number, &|tar| files.iter().try_for_each(|file| append_file(bench, tar, data, file, &pass)))
    });
    if let Some(page) = copied.as_ref().err().and_then(BadPage::behind) {
        bail!(bench.block_on(pages::report(page))?);
    }
    let mut objects = copied?;
    match bench.block_on(pass.first_lost(installation)) {
        Ok(Some(page)) => bail!(bench.block_on(pages::report(&page))?),
        Ok(None) => {}
        // A drill judges them again.
        Err(error) => tracing::warn!("{error:#}"),
    }
    pages::report_sound().and_then(|()| findings::set_verified(name))?;

    // Last, since on a replica it says how far the other files may have come.
    let control = read_steadily(&data.join(CONTROL))?;
    let before = bench.block_on(Reading::take(&session, |error| tracing::info!("{error:#}")))?;
    let stopped = session.query_one("select lsn, labelfile from pg_backup_stop(false)", &[]);
    let stopped = bench.block_on(stopped).context("ending the backup")?;
    let (stop, label): (PgLsn, String) = (stopped.try_get(0)?, stopped.try_get(1)?);
    // A replica gives a position that may be older than what its sessions see, and so older than the first reading.
    let replayed = session.query_one("select case when pg_is_in_recovery() then pg_last_wal_replay_lsn() end", &[]);
    let stop = bench.block_on(replayed)?.try_get::<_, Option<PgLsn>>(0)?.map_or(stop, |replayed| replayed.max(stop));
    let finished_at = Utc::now().trunc_subsecs(3) + TimeDelta::milliseconds(1);
    let contents = bench.block_on(record(&session, data, before, &stamps))?;
    objects.push(seal(objects.len(), &|tar| {
        for folder in &folders {
            tar.append_data(&mut header(EntryType::Directory, 0), folder, io::empty())?;
        }
        for (path, bytes) in [(CONTROL, control.as_slice()), ("backup_label", label.as_bytes())] {
            tar.append_data(&mut header(EntryType::Regular, bytes.len() as u64), path, bytes)?;
        }
        Ok(())
    })?);

    let start = timeline::start_of(&label).context("the backup's label has no start")?;
    let stop = Position { term, offset: stop.into() };
    bundle::conclude(bench, line, name, Written { objects, size, memory: None, contents }, start, stop, finished_at)?;
    Ok(Finished { end: stop, ..Default::default() })
}

fn inventory(data: &Path) -> Result<Inventory> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let (name, path) = (entry.file_name().to_string_lossy(), entry.path().strip_prefix(data).unwrap_or(data));
        let is_emptied = entry.depth() > 1 && EMPTIED.iter().any(|folder| path.starts_with(folder));
        !is_emptied && path != Path::new(CONTROL) && !LEFT_OUT.iter().any(|stem| name.starts_with(stem))
    };
    let (mut inventory, mut files) = (Inventory::default(), Vec::new());
    for entry in WalkDir::new(data).min_depth(1).into_iter().filter_entry(is_wanted) {
        let (path, metadata) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok((metadata, entry)) => (entry.path().strip_prefix(data)?.to_owned(), metadata),
            // Replay removes it too.
            Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => continue,
            Err(error) => return Err(error.into()),
        };
        match metadata.file_type() {
            kind if kind.is_dir() => inventory.folders.push(path),
            kind if kind.is_file() => {
                inventory.stamps.insert(path.clone(), stamp(&metadata)?);
                files.push((Reverse(metadata.len()), path));
            }
            _ => bail!("{} is a link, as a tablespace is, and what it leads to would not be backed up", path.display()),
        }
    }
    files.sort();
    let mut filled = BUNDLE;
    for (Reverse(size), path) in files {
        if filled >= BUNDLE {
            inventory.bundles.push(Vec::new());
            filled = 0;
        }
        (filled, inventory.size) = (filled + size, inventory.size + size);
        inventory.bundles.last_mut().into_iter().for_each(|bundle| bundle.push(path.clone()));
    }
    Ok(inventory)
}

/// A file may grow, shrink or go while it is read. Replay puts each of those right.
fn append_file(bench: &Bench, tar: &mut Builder<&mut dyn Write>, data: &Path, path: &Path, pass: &Pass) -> Result<()> {
    let file = match File::open(data.join(path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        other => other?,
    };
    let size = file.metadata()?.len();
    let mut contents = Verified::new(file, path, pass).take(size);
    let mut append = || {
        // The header alone. `tar` would copy the contents once more, in small pieces.
        tar.append_data(&mut header(EntryType::Regular, size), path, io::empty())?;
        while let bytes @ [_, ..] = contents.fill_buf()? {
            let count = bytes.len();
            tar.get_mut().write_all(bytes)?;
            contents.consume(count);
            bench.progress(|progress| progress.done += count as u64);
        }
        let missing = contents.limit() + size.next_multiple_of(TAR_BLOCK) - size;
        io::copy(&mut io::repeat(0).take(missing), tar.get_mut()).map(drop)
    };
    append().with_context(|| format!("copying {}", path.display()))
}

/// The server writes the control file in place, so one read may be half old and half new.
fn read_steadily(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = fs::read(path)?;
    while std::mem::replace(&mut bytes, fs::read(path)?) != bytes {}
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_has_the_data_and_nothing_of_the_running_server() {
        let data = tempfile::tempdir().unwrap();
        let files = ["base/5/1259", "base/5/pg_internal.init", "base/pgsql_tmp/x", "pg_wal/0001", "pg_xact/0000"];
        for file in files.into_iter().chain([CONTROL, "postmaster.pid", "standby.signal"]) {
            let path = data.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, "x")).unwrap();
        }
        let found = inventory(data.path()).unwrap();
        assert_eq!(found.bundles, [["base/5/1259", "pg_xact/0000"].map(PathBuf::from)]);
        assert!(found.folders.contains(&"pg_wal".into()));

        std::os::unix::fs::symlink("/elsewhere", data.path().join("base/space")).unwrap();
        assert!(inventory(data.path()).err().unwrap().to_string().contains("tablespace"));
    }
}
