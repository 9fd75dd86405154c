//! A base backup that is one stream of named entries, for engines whose data is not copied file by file. The
//! tar headers, the manifest and the choice of what to restore are those of every engine.

use std::io::{Read, Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use shoal_api::{CopyId, Engine, Position, Purpose, RestoreOrder, Time, Version};
use shoal_archive::{
    catalog::{Catalog, Plan},
    layout::{self, FORMAT, Item, Manifest},
};
use tar::{Builder, EntryType, Header};

use super::{
    contents::{self, Contents},
    worker::{Bench, Inconclusive, patiently},
};

/// An object ends with the entry that takes it past so many bytes.
const OBJECT: u64 = 1 << 30;
/// The most bytes in an entry. Each is held in memory whole.
const ENTRY_LIMIT: u64 = 64 << 20;

/// The data objects of a base backup.
pub(crate) struct Written {
    /// The stored size of each.
    pub(crate) objects: Vec<u64>,
    /// The bytes of all entries.
    pub(crate) size: u64,
    /// See [`Manifest::memory`].
    pub(crate) memory: Option<u64>,
    /// What the backup saw, for drills.
    pub(crate) contents: Option<Contents>,
}

/// Stores entries of at most 64 MiB each. They cannot be had twice, so an object that fails is not tried again.
pub(crate) fn write(
    bench: &Bench,
    line: &CopyId,
    name: &str,
    entries: impl Iterator<Item = Result<(String, Vec<u8>)>>,
) -> Result<Written> {
    let earlier = patiently(|| Ok(bench.block_on(bench.archive.store.list(&layout::base_folder(line, name)))?))?;
    ensure!(earlier.is_empty(), "the agent was restarted during the backup");

    let count = |size: u64| {
        bench.progress(|progress| {
            progress.done += size;
            progress.total = progress.total.max(progress.done);
        });
    };
    let mut entries =
        entries.inspect(|entry| count(entry.as_ref().map_or(0, |(_, bytes)| bytes.len() as u64))).peekable();
    let mut written = Written { objects: Vec::new(), size: 0, memory: None, contents: None };
    while written.objects.is_empty() || entries.peek().is_some() {
        let key = Item::Data(name.to_owned(), written.objects.len() as u32 + 1).key(line);
        let stored =
            bench.archive.seal(&key, |out| pack(out, &mut entries, OBJECT).map(|size| written.size += size))?;
        written.objects.push(stored);
    }
    Ok(written)
}

/// Writes the manifest, which makes the backup count.
pub(crate) fn conclude(
    bench: &Bench,
    line: &CopyId,
    name: &str,
    written: Written,
    start: u64,
    stop: Position,
    finished_at: Time,
) -> Result<()> {
    let (engine, version) = (bench.settings.engine, bench.settings.engine_version.clone());
    let Written { objects, size, memory, contents } = written;
    let has_contents = contents.map(|contents| contents::store(bench, line, name, &contents)).transpose()?.is_some();
    let manifest =
        Manifest { format: FORMAT, engine, version, finished_at, start, stop, size, objects, memory, has_contents };
    let key = Item::Manifest(name.to_owned()).key(line);
    patiently(|| bench.block_on(bench.archive.store.write_json(&key, &manifest)))?;
    bench.progress(|progress| (progress.doing, progress.done, progress.total) = ("copied".into(), size, size));
    Ok(())
}

/// Hands over each entry once, in the order of writing, even where a download has to begin again.
pub(crate) fn read(bench: &Bench, plan: &Plan, mut each: impl FnMut(&str, Vec<u8>) -> Result<()>) -> Result<()> {
    bench.progress(|progress| {
        (progress.doing, progress.done, progress.total) = ("copying the data".into(), 0, plan.manifest.size);
    });
    let mut counted = |name: &str, bytes: Vec<u8>| {
        let size = bytes.len() as u64;
        each(name, bytes).map(|()| bench.progress(|progress| progress.done += size))
    };
    for key in plan.data() {
        let mut handed = 0;
        patiently(|| bench.archive.unseal(&key, |from| unpack(from, &mut handed, &mut counted)))?;
    }
    Ok(())
}

/// What an order has to read. A drill does not pass over a damaged backup.
pub(crate) fn choose(bench: &Bench, order: &RestoreOrder) -> Result<Plan> {
    let catalog = bench.block_on(Catalog::read(&bench.archive.store, &order.goal))?;
    if let Some(name) = catalog.damaged().filter(|_| order.purpose == Purpose::Drill) {
        bail!("backup {name} is damaged: an object of it is missing, unreadable or of the wrong size");
    }
    catalog.plan(&order.goal).map_err(|why| anyhow!(why))
}

/// The same, unless this server cannot take it.
pub(crate) fn plan(bench: &Bench, order: &RestoreOrder) -> Result<Plan> {
    let plan = choose(bench, order)?;
    let own = (bench.settings.engine, &bench.settings.engine_version);
    match misfit((plan.manifest.engine, &plan.manifest.version), own) {
        Some(why) => bail!(Inconclusive(format!("backup {} {why}", plan.base))),
        None => Ok(plan),
    }
}

/// Why one server cannot read what another wrote.
fn misfit((engine, version): (Engine, &Version), (own_engine, own_version): (Engine, &Version)) -> Option<String> {
    if engine != own_engine {
        return Some(format!("is of {engine:?}, and this database runs {own_engine:?}"));
    }
    let is_later = version.numbers().next() > own_version.numbers().next();
    is_later.then(|| format!("is of version {version}, and this database runs the earlier {own_version}"))
}

pub(crate) fn header(kind: EntryType, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(if kind.is_dir() { 0o700 } else { 0o600 });
    header.set_mtime(chrono::Utc::now().timestamp().unsigned_abs());
    header
}

/// Writes one tar file of about `most` bytes, and returns those of its entries.
fn pack(out: &mut dyn Write, entries: &mut impl Iterator<Item = Result<(String, Vec<u8>)>>, most: u64) -> Result<u64> {
    let (mut tar, mut filled) = (Builder::new(out), 0);
    while filled < most
        && let Some((name, bytes)) = entries.next().transpose()?
    {
        let size = bytes.len() as u64;
        ensure!(size <= ENTRY_LIMIT, "{name} has {size} bytes, and a backup's entry may have {ENTRY_LIMIT}");
        let mut header = header(EntryType::Regular, size);
        tar.append_data(&mut header, &name, bytes.as_slice()).with_context(|| format!("storing {name}"))?;
        filled += size;
    }
    tar.finish()?;
    Ok(filled)
}

/// Hands over the entries of one tar file that come after the first `handed`, and counts them there.
fn unpack(from: &mut dyn Read, handed: &mut usize, each: &mut impl FnMut(&str, Vec<u8>) -> Result<()>) -> Result<()> {
    for (index, entry) in tar::Archive::new(from).entries()?.enumerate() {
        let mut entry = entry?;
        if index < *handed {
            continue;
        }
        let (name, size) = (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.size());
        ensure!(entry.header().entry_type().is_file(), "the backup holds {name}, which is no data");
        ensure!(size <= ENTRY_LIMIT, "{name} has {size} bytes, and a backup's entry may have {ENTRY_LIMIT}");
        let mut bytes = vec![0; size as usize];
        entry.read_exact(&mut bytes).with_context(|| format!("reading {name} from the backup"))?;
        each(&name, bytes)?;
        *handed += 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_that_begins_again_hands_over_each_entry_once() {
        let mut entries = (0..5u8).map(|number| Ok((format!("part/{number}"), vec![number; 600])));
        let mut object = Vec::new();
        assert_eq!(pack(&mut object, &mut entries, 1500).unwrap(), 1800);
        assert_eq!(entries.count(), 2);

        let (mut seen, mut handed) = (Vec::new(), 0);
        let mut each = |name: &str, bytes: Vec<u8>| {
            seen.push(format!("{name}:{}", bytes.len()));
            Ok(())
        };
        assert!(unpack(&mut &object[..2200], &mut handed, &mut each).is_err());
        unpack(&mut &object[..], &mut handed, &mut each).unwrap();
        assert_eq!(seen, ["part/0:600", "part/1:600", "part/2:600"]);
    }

    #[test]
    fn a_backup_fits_its_own_engine_from_its_own_major_version_on() {
        let own: Version = "8.0.23".parse().unwrap();
        for (engine, version, fits) in [
            (Engine::MongoDB, "7.0.34", true),
            (Engine::MongoDB, "8.0.30", true),
            (Engine::MongoDB, "10.0.1", false),
            (Engine::Redis, "8.0.23", false),
        ] {
            let found = misfit((engine, &version.parse().unwrap()), (Engine::MongoDB, &own));
            assert_eq!(found.is_none(), fits, "{engine:?} {version}");
        }
    }
}
