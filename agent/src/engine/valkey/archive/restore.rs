//! Puts a snapshot on the volume, once it is known to load in this pod. A drill also compares it with what the backup saw.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use shoal_api::{Bytes, Position, Purpose, RestoreOrder, names};
use shoal_archive::catalog::Plan;

use super::{
    census::Census,
    entry_name,
    rdb::Header,
    scratch::{Scratch, TooLarge},
};
use crate::{
    archive::{
        bundle,
        contents::{self, Contents},
        worker::{Bench, Finished, Inconclusive},
    },
    engine::valkey::installation,
    volume,
};

/// Beside the data's folder, until it is whole.
const FILE: &str = "restoring.rdb";
/// The disk is waited for after so many pieces. Dirty pages count towards the pod's memory.
const PIECES_AHEAD: u64 = 16;
/// The memory in use is among the first fields of an RDB file.
const HEADER: u64 = 1024;

pub(super) fn restore(bench: &Bench, order: &RestoreOrder) -> Result<Finished> {
    let plan = bundle::plan(bench, order)?;
    let path = Path::new(names::VOLUME_DIR).join(FILE);
    volume::remove(&path)?;
    volume::remove(&installation::data())?;
    let size = Bytes::mebi(plan.manifest.size.div_ceil(1 << 20));
    ensure!(
        plan.manifest.size <= volume::room()?,
        Inconclusive(format!(
            "backup {} has {size}, for which the volume has no room; ask for more storage",
            plan.base
        ))
    );
    download(bench, &plan, &path)?;

    let mut summary = format!("restored backup {}", plan.base);
    let snapshot = Downloaded::open(bench, &plan, &path)?;
    match order.purpose {
        Purpose::Drill => summary += &snapshot.drill()?,
        // A new database has no data to lose, and loads the file next in any case.
        Purpose::Found if snapshot.is_sure_to_load() => {}
        _ => snapshot.check_fit()?,
    }
    installation::adopt(&path)?;
    volume::sync(Path::new(names::VOLUME_DIR))?;
    bench.progress(|progress| (progress.doing, progress.done) = (summary, progress.total));
    // A snapshot's offset is a time. The copy begins a replication stream of its own.
    Ok(Finished { end: Position { term: plan.timeline, offset: 0 }, ..Default::default() })
}

struct Downloaded<'a> {
    bench: &'a Bench<'a>,
    plan: &'a Plan,
    path: &'a Path,
    /// The bytes of memory that the data took at its source.
    memory: Option<u64>,
}

impl<'a> Downloaded<'a> {
    fn open(bench: &'a Bench, plan: &'a Plan, path: &'a Path) -> Result<Self> {
        let mut start = Vec::new();
        File::open(path)?.take(HEADER).read_to_end(&mut start)?;
        Ok(Self { bench, plan, path, memory: plan.manifest.memory.or(Header::parse(&start).used_memory) })
    }

    /// A full server is a little above its `maxmemory`, and its backup must fit a pod of the same size.
    fn fits(&self, memory: u64) -> bool {
        memory <= installation::max_memory(self.bench.settings.memory).0 / 8 * 9
    }

    fn is_of_later_version(&self) -> bool {
        self.plan.manifest.version.numbers().gt(self.bench.settings.engine_version.numbers())
    }

    fn is_sure_to_load(&self) -> bool {
        self.memory.is_some_and(|memory| self.fits(memory)) && !self.is_of_later_version()
    }

    /// `measured` is what the data took here, as far as it was loaded.
    fn too_large(&self, measured: u64) -> Inconclusive {
        let needed = installation::memory_for(self.memory.unwrap_or(0).max(measured));
        let (name, has) = (&self.plan.base, self.bench.settings.memory);
        Inconclusive(format!(
            "backup {name} needs a member with {needed} of memory, and this one has {has}; ask for at least that in resources"
        ))
    }

    fn load(&self) -> Result<Census> {
        self.bench.progress(|progress| progress.doing = "loading and checking every key".into());
        let server = Scratch::of_file(self.bench, self.path).map_err(|error| match error.downcast_ref() {
            Some(TooLarge(measured)) => self.too_large(*measured).into(),
            None if self.is_of_later_version() => error.context(Inconclusive(format!(
                "backup {} is of version {}, and this database runs the earlier {}",
                self.plan.base, self.plan.manifest.version, self.bench.settings.engine_version
            ))),
            None => error,
        })?;
        let census = self.bench.block_on(async { Census::take(&mut server.session().await?).await });
        census.context(Inconclusive("cannot count the restored keys".into()))
    }

    /// Above `maxmemory`, a persistent server would refuse every write, and a cache would evict what was just restored.
    fn check_fit(&self) -> Result<()> {
        let memory = self.load()?.memory.context("the server does not say how much memory it uses")?;
        ensure!(self.fits(memory), self.too_large(memory));
        Ok(())
    }

    /// Returns what it found, as the end of a sentence.
    fn drill(&self) -> Result<String> {
        let restored = self.load()?;
        let sound = format!("; a server found its checksum and every value sound (keys: {})", restored.keys());
        match contents::load(self.bench, self.plan)?.filter(|recorded: &Contents| !recorded.0.is_empty()) {
            Some(recorded) => {
                recorded.check(&restored.contents()).map(|()| sound + "; the data matches what the backup recorded")
            }
            None => Ok(sound),
        }
    }
}

fn download(bench: &Bench, plan: &Plan, path: &Path) -> Result<()> {
    let mut file = File::create(path).context("writing the snapshot")?;
    let (mut number, mut size) = (0, 0);
    bundle::read(bench, plan, |name, piece| {
        (number, size) = (number + 1, size + piece.len() as u64);
        ensure!(name == entry_name(number), "backup {} holds {name} where {} belongs", plan.base, entry_name(number));
        file.write_all(&piece).context("writing the snapshot")?;
        if number % PIECES_AHEAD == 0 {
            file.sync_data()?;
            let _ = posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
        }
        Ok(())
    })?;
    let expected = plan.manifest.size;
    ensure!(size > 0 && size == expected, "backup {} has {size} bytes of its {expected}", plan.base);
    Ok(file.sync_all()?)
}
