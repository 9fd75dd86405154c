//! Stores a snapshot of the running server, or of the data that a stopped one left.

use std::{
    iter::{from_fn, once},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::{SubsecRound, Utc};
use redis::aio::MultiplexedConnection;
use shoal_api::{CopyId, Engine, LeadershipSpec, Position, Term, Time, names};
use shoal_archive::layout::{self, Head, Item};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{sleep, timeout},
};

use super::{census::Census, entry_name, rdb::Header, scratch::Scratch, snapshot::Snapshot};
use crate::{
    archive::{
        bundle::{self, Written},
        worker::{Bench, Finished, patiently},
    },
    engine::valkey::{aof::repair, client, installation, position},
    store,
};

const CATCH_UP: Duration = Duration::from_secs(60);
/// A store that is away must not hold up a restart. Those who need the snapshot ask again.
const STORE_PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

/// The snapshot holds every write that was acknowledged before this began.
pub(super) fn take(bench: &Bench, line: &CopyId, term: Term, name: &str) -> Result<Finished> {
    ensure!(
        !installation::import_flag().exists(),
        "the import is not done, so a snapshot would have only a part of it"
    );
    bench.progress(|progress| progress.doing = "catching up with the leader".into());
    let caught_up = bench.block_on(async { timeout(CATCH_UP, catch_up()).await });
    caught_up.context("this member has not caught up with the leader in a minute")??;
    let connections = bench.block_on(async { tokio::try_join!(client::local_stream(), client::local()) })?;
    keep(bench, connections, line, term, name, None)
}

/// Stores what the leader of `term` left on this volume, unless the archive has a snapshot of a later term.
pub(super) fn drain(bench: &Bench, line: &CopyId, term: Term) -> Result<Finished> {
    let disk = store::load(Path::new(names::VOLUME_DIR))?;
    let led_last = |register: &LeadershipSpec| match &register.leader {
        Some(_) => register.term == term,
        None => register.election.as_ref().and_then(|election| election.previous.as_ref()) == disk.whole(),
    };
    // After a handover this copy may lag behind the next leader's. Its snapshot bears the time at which it stopped, so
    // that it cannot pass for the newer one.
    let as_of = match (disk.register.as_ref().is_some_and(led_last), position::stopped_after_leading(term)) {
        (true, _) => None,
        (false, Some(stopped_at)) => Some(stopped_at),
        (false, None) => return Ok(Finished::default()),
    };
    // An empty, partial or damaged snapshot would take the place of the last true one.
    if !installation::has_aof()
        || installation::import_flag().exists()
        || repair::prepare(bench.settings.engine)?.is_some()
    {
        return Ok(Finished::default());
    }
    let list = async { timeout(STORE_PATIENCE, bench.archive.store.list(&layout::log_folder(line))).await };
    let heads = bench.block_on(list).context("the store does not answer")??;
    if heads.iter().any(|entry| matches!(Item::parse(&entry.key), Some((_, Item::Head(other))) if other > term)) {
        return Ok(Finished::default());
    }
    let server = Scratch::of_volume(bench)?;
    let name = format!("{}-{:08x}{}", Utc::now().format("%Y%m%dT%H%M%SZ"), rand::random::<u32>(), layout::FINAL);
    let connections = bench.block_on(async { tokio::try_join!(server.stream(), server.session()) })?;
    keep(bench, connections, line, term, &name, as_of)
}

/// The snapshot bears the time of its fork, unless `as_of` gives another.
fn keep(
    bench: &Bench,
    (stream, mut session): (impl AsyncRead + AsyncWrite + Unpin, MultiplexedConnection),
    line: &CopyId,
    term: Term,
    name: &str,
    as_of: Option<Time>,
) -> Result<Finished> {
    bench.progress(|progress| progress.doing = "waiting for the server to fork".into());
    let version = (bench.settings.engine == Engine::Valkey).then_some(&bench.settings.engine_version);
    let before = bench.block_on(Census::take(&mut session))?;
    let mut snapshot = bench.block_on(Snapshot::begin(stream, version))?;
    let at = as_of.unwrap_or_else(Utc::now).trunc_subsecs(3);
    let end = Position { term, offset: at.timestamp_millis().unsigned_abs() };
    let after = bench.block_on(Census::take(&mut session))?;

    bench.progress(|progress| progress.doing = "copying the data".into());
    let first = bench.block_on(snapshot.piece())?.context("the server sent an empty snapshot")?;
    let contents = Some(before.at_fork(&after, &Header::parse(&first)));
    let pieces = once(Ok(first)).chain(from_fn(|| bench.block_on(snapshot.piece()).transpose()));
    let entries = (1..).zip(pieces).map(|(number, piece)| Ok((entry_name(number), piece?)));
    let written =
        Written { memory: before.memory.max(after.memory), contents, ..bundle::write(bench, line, name, entries)? };
    bundle::conclude(bench, line, name, written, end.offset, end, at)?;

    let (key, head) = (Item::Head(term).key(line), Head { offset: end.offset, at });
    patiently(|| bench.block_on(bench.archive.store.write_json(&key, &head)))?;
    Ok(Finished { end, until: Some(at), gap: false })
}

fn register() -> Result<Option<LeadershipSpec>> {
    Ok(store::load(Path::new(names::VOLUME_DIR))?.register)
}

/// How far a server has come in which replication stream.
struct Standing {
    leads: bool,
    stream: String,
    offset: u64,
}

impl Standing {
    async fn of(connection: &mut MultiplexedConnection) -> Result<Self> {
        let info = client::info(connection, "replication").await?;
        let leads = info.get::<String>("role").is_some_and(|role| role == "master");
        let offset = info.get(if leads { "master_repl_offset" } else { "slave_repl_offset" });
        let (stream, offset) =
            info.get("master_replid").zip(offset).context("the server gives no replication offset")?;
        Ok(Self { leads, stream, offset })
    }
}

/// Waits until a replica has applied all that its leader has now.
async fn catch_up() -> Result<()> {
    let mut local = client::local().await?;
    if Standing::of(&mut local).await?.leads {
        return Ok(());
    }
    let address = register()?.and_then(|register| register.address);
    let ask = async { Standing::of(&mut client::remote(address.context("there is none")?).await?).await };
    let leader = ask.await.context("asking the leader how far it has come")?;
    ensure!(leader.leads, "the leader has stepped down");
    loop {
        let own = Standing::of(&mut local).await?;
        if own.stream == leader.stream && own.offset >= leader.offset {
            return Ok(());
        }
        sleep(POLL).await;
    }
}
