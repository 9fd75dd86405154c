//! A base backup: every collection, read as it was at one entry of the oplog.

use std::{
    collections::{BTreeSet, VecDeque},
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::{
    FutureExt,
    future::{Fuse, FusedFuture},
};
use mongodb::{Client, bson::doc};
use shoal_api::{CopyId, Position, Term};
use tokio::task::JoinHandle;

use super::{
    capped::{self, Changes},
    contents::Digest,
    instant,
    inventory::{self, Collection},
    oplog::{Stamp, timestamp},
    wire::{self, Found},
};
use crate::{
    archive::{
        bundle::{self, Written},
        contents::Contents,
        worker::{Bench, Finished},
    },
    engine::mongodb::{client, damage},
};

/// The ending of an entry that defines a collection.
pub(super) const DEFINITION: &str = "collection.bson";
/// The ending of an entry that holds [changes to capped collections](capped).
pub(super) const CHANGES: &str = "changes.bson";
const DOCUMENTS: &str = "documents.bson";
/// An entry ends with the document that takes it past so many bytes.
const ENTRY: usize = 4 << 20;
/// How often writers may overtake the copy of one capped collection.
const OVERTAKES: u32 = 100;
/// For how long the server keeps earlier versions of documents, left to itself.
const USUAL_HISTORY: Duration = Duration::from_secs(300);
/// How far that is kept ahead of a backup's age. It grows with the backup, as one that is killed cannot set it back.
const HISTORY_LEAD: Duration = Duration::from_secs(900);
const HISTORY_PERIOD: Duration = Duration::from_secs(60);

pub(super) fn take(bench: &Bench, line: &CopyId, term: Term, name: &str) -> Result<Finished> {
    // The files are verified beside the copy. Known damage is looked at first, since mongod aborts when it reads that.
    let mut verifying = tokio::spawn(damage::check(damage::Server::Running)).fuse();
    if damage::is_known() {
        bench.block_on(verified(&mut verifying))?;
    }
    let server = bench.block_on(client::local())?;
    bench.progress(|progress| progress.doing = "choosing an instant".into());
    let mut snapshot = bench.block_on(Snapshot::begin(&server, bench.settings.engine_version.numbers().next()))?;
    let size = bench.block_on(inventory::size(&server))?;
    bench.progress(|progress| (progress.doing, progress.total) = ("copying the data".into(), size));

    let mut next = || {
        verified(&mut verifying).now_or_never().transpose()?;
        bench.block_on(snapshot.next())
    };
    let written = bundle::write(bench, line, name, std::iter::from_fn(|| next().transpose()));
    if let Err(error) = bench.block_on(keep_history(&server, USUAL_HISTORY)) {
        eprintln!("the server keeps more history than it needs: {error:#}");
    }
    let Snapshot { at, contents, .. } = snapshot;
    let written = Written { contents: Some(contents), ..written? };
    bench.block_on(verified(&mut verifying))?;
    let stop = Position { term, offset: at.offset };
    bundle::conclude(bench, line, name, written, at.offset, stop, at.wall)?;
    Ok(Finished { end: stop, ..Default::default() })
}

/// Waits for the check of the files, unless its result was taken earlier, and fails if it found damage. A check that
/// cannot run does not fail the backup, since mongod verifies every block that it reads for the copy.
async fn verified(check: &mut Fuse<JoinHandle<Result<Option<String>>>>) -> Result<()> {
    if check.is_terminated() {
        return Ok(());
    }
    match check.await.map_err(anyhow::Error::from).flatten() {
        Ok(Some(damage)) => bail!(damage),
        Ok(None) => {}
        Err(error) => tracing::warn!("cannot verify the member's files: {error:#}"),
    }
    Ok(())
}

async fn keep_history(server: &Client, span: Duration) -> Result<()> {
    let seconds = i32::try_from(span.as_secs())?;
    client::run(server, doc! {"setParameter": 1, "minSnapshotHistoryWindowInSeconds": seconds}).await.map(drop)
}

/// One part of a backup that is still to be read.
enum Part {
    Definition(Rc<Collection>),
    /// A collection's documents, as of the instant or, for [`capped`], as they are now.
    Documents {
        collection: Rc<Collection>,
        is_live: bool,
    },
    /// Chooses the instant anew, after these capped collections have been copied.
    CatchUp(Vec<Collection>),
    Changes(Box<Changes>),
}

/// Gives the entries of a backup, and records what they hold.
struct Snapshot<'a> {
    server: &'a Client,
    at: Stamp,
    contents: Contents,
    left: VecDeque<Part>,
    /// The cursor of the first part, what it has given, and how often it had to begin again.
    open: Option<(Found, Digest, u32)>,
    /// The digests of the live copies. One counts only if its collection is in no change.
    live: Vec<(String, Digest)>,
    changed: BTreeSet<String>,
    entries: u64,
    began: Instant,
    extended_at: Option<Instant>,
}

fn parts(collections: impl IntoIterator<Item = Collection>, is_live: bool) -> impl Iterator<Item = Part> {
    let both = move |collection: Rc<Collection>| {
        [Part::Definition(collection.clone()), Part::Documents { collection, is_live }]
    };
    collections.into_iter().map(Rc::new).flat_map(both)
}

impl<'a> Snapshot<'a> {
    async fn begin(server: &'a Client, major: Option<u32>) -> Result<Self> {
        let instant::Instant { at, mut collections, contents } = instant::choose(server).await?;
        let left = if major < Some(8) && collections.iter().any(Collection::is_capped) {
            collections.retain(Collection::is_capped);
            parts(collections.clone(), true).chain([Part::CatchUp(collections)]).collect()
        } else {
            parts(collections, false).collect()
        };
        let (live, changed, began) = (Vec::new(), BTreeSet::new(), Instant::now());
        Ok(Self { server, at, contents, left, open: None, live, changed, entries: 0, began, extended_at: None })
    }

    async fn next(&mut self) -> Result<Option<(String, Vec<u8>)>> {
        if self.extended_at.is_none_or(|at| at.elapsed() >= HISTORY_PERIOD) {
            keep_history(self.server, self.began.elapsed() + HISTORY_LEAD).await?;
            self.extended_at = Some(Instant::now());
        }
        while let Some(mut part) = self.left.pop_front() {
            let (ending, bytes) = match &mut part {
                Part::Definition(collection) => (DEFINITION, collection.describe()?),
                Part::Documents { collection, is_live } => (
                    DOCUMENTS,
                    self.documents(collection, *is_live).await.with_context(|| format!("reading {collection}"))?,
                ),
                Part::CatchUp(copied) => (CHANGES, self.catch_up(copied).await.map(|()| Vec::new())?),
                Part::Changes(changes) => (CHANGES, self.changes(changes).await?),
            };
            if bytes.is_empty() {
                continue;
            }
            if ending != DEFINITION {
                self.left.push_front(part);
            }
            self.entries += 1;
            return Ok(Some((format!("{:09}-{ending}", self.entries), bytes)));
        }
        Ok(None)
    }

    /// The next documents of a collection. There are none once it has been read to its end.
    async fn documents(&mut self, collection: &Collection, is_live: bool) -> Result<Vec<u8>> {
        let concern = match is_live {
            true => doc! {"level": "majority"},
            false => doc! {"level": "snapshot", "atClusterTime": timestamp(self.at.offset)},
        };
        let command = doc! {"find": collection.name.as_str(), "hint": {"$natural": 1}, "readConcern": concern};
        let find = || Found::by(self.server, &collection.database, command.clone());
        let (mut documents, mut digest, mut overtakes) = match self.open.take() {
            Some(open) => open,
            None => (find().await?, Digest::default(), 0),
        };
        let mut bytes = Vec::new();
        while bytes.len() < ENTRY {
            match documents.next().await {
                Ok(Some(document)) => {
                    digest.add(document);
                    bytes.extend_from_slice(document.as_bytes());
                }
                Ok(None) => break,
                // The last document that was read is gone. A restore takes the later copy of any that is read twice.
                Err(error)
                    if is_live && overtakes < OVERTAKES && wire::has_code(&error, wire::CAPPED_POSITION_LOST) =>
                {
                    (documents, overtakes) = (find().await?, overtakes + 1);
                }
                Err(error) => return Err(error),
            }
        }
        match (bytes.is_empty(), is_live) {
            (false, _) => self.open = Some((documents, digest, overtakes)),
            (true, true) => self.live.push((collection.to_string(), digest)),
            (true, false) => digest.record(&collection.to_string(), &mut self.contents),
        }
        Ok(bytes)
    }

    async fn catch_up(&mut self, copied: &[Collection]) -> Result<()> {
        let instant::Instant { at, collections, contents } = instant::choose(self.server).await?;
        let added = capped::added(copied, &collections)?;
        let changes = Changes::read(self.server, [copied, &added].concat(), self.at.offset, at.offset).await?;
        (self.at, self.contents) = (at, contents);
        self.left
            .extend(added.into_iter().map(Rc::new).map(Part::Definition).chain([Part::Changes(Box::new(changes))]));
        self.left.extend(parts(collections.into_iter().filter(|collection| !collection.is_capped()), false));
        Ok(())
    }

    /// The next changes to the capped collections. There are none after the last.
    async fn changes(&mut self, changes: &mut Changes) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < ENTRY
            && let Some(more) = changes.next().await?
        {
            for (collection, change) in more {
                self.changed.insert(collection.to_string());
                bytes.extend_from_slice(change.as_bytes());
            }
        }
        if bytes.is_empty() {
            for (namespace, digest) in self.live.iter().filter(|(namespace, _)| !self.changed.contains(namespace)) {
                digest.record(namespace, &mut self.contents);
            }
        }
        Ok(bytes)
    }
}
