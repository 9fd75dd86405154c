//! Copies every key and function of a server from elsewhere, once.
//!
//! Keys are read one after another, so the copy is exact only if nothing writes to either side meanwhile. Tenants cannot
//! log in here until it is done, and a write at the source fails it. A copy that is broken off begins again from nothing.

mod copy;
mod mark;
mod payload;
mod pieces;
mod source;
mod writes;

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use redis::{InfoDict, aio::MultiplexedConnection};
use shoal_api::{Bytes, Engine, ImportReport, ImportStage};
use tokio::time::sleep;

use self::{
    copy::{Copier, Limits},
    mark::Mark,
    source::Source,
    writes::Writes,
};
use super::{
    client,
    inventory::{self, Counts, keyspace},
};
use crate::engine::Import;

/// The longest that either server may take over one answer.
const PATIENCE: Duration = Duration::from_secs(60);
/// The source must take no write for so long before a copy begins. A busy one is then refused without being read.
const QUIET: Duration = Duration::from_secs(1);
const FLUSH_POLL: Duration = Duration::from_millis(50);

/// Whether an import that is ordered has yet to fill this server. One that has keys of its own is never imported into.
pub(super) async fn is_unfinished(local: &mut MultiplexedConnection) -> Result<bool> {
    // In this order, since an import may begin between the two.
    let is_empty = is_empty(local).await?;
    Ok(Mark::read(local).await?.map_or(is_empty, |mark| mark == Mark::Begun))
}

/// Takes an import to its end, unless it has been there.
pub(super) async fn advance(engine: Engine, failure_timeout: Duration, import: Import<'_>) -> Result<ImportReport> {
    let mut local = client::local().await?;
    local.set_response_timeout(PATIENCE);
    let mut not_imported = Vec::new();
    if Mark::read(&mut local).await? != Some(Mark::Done) {
        not_imported = fill(engine, failure_timeout, import, &mut local).await?;
    }
    Mark::Done.write_durably(&mut local).await?;
    Ok(ImportReport {
        stage: ImportStage::Done,
        doing: "the import is complete".into(),
        not_imported,
        ..Default::default()
    })
}

/// Returns what it could not import.
async fn fill(
    engine: Engine,
    failure_timeout: Duration,
    import: Import<'_>,
    local: &mut MultiplexedConnection,
) -> Result<Vec<String>> {
    (import.doing)(ImportStage::Checking, "checking the source");
    ensure!(!import.order.follow, "{engine} is copied once, and cannot follow its source; turn follow off");
    let mut source = Source::connect(&import.source?).await?;
    let max_memory = client::info(local, "memory").await?.get("maxmemory").filter(|limit| *limit > 0);
    let info: String = source.ask(&redis::cmd("INFO")).await?;
    let databases = check(&info, max_memory)?;
    if let Some(last) = databases.keys().last() {
        let selected = redis::cmd("SELECT").arg(last).exec_async(local).await;
        selected
            .with_context(|| format!("the source has keys in database {last}, and this server has fewer databases"))?;
    }
    ensure!(
        is_unfinished(local).await?,
        "this database holds keys already, which an import would erase; remove them, or import into a new Database"
    );
    let mut writes = Writes::since(&info);
    let mut not_imported = Vec::from_iter(writes.caveat());
    sleep(QUIET).await;
    writes.check(&mut source).await?;

    (import.doing)(ImportStage::Copying, "copying the keys");
    Mark::Begun.write(local).await?;
    clear(local).await.context("removing an unfinished copy")?;
    let evicted = evicted_keys(local).await?;
    let total = databases.values().fold(0, |sum: u64, counts| sum.saturating_add(counts.keys));
    let progress = |copied| (import.doing)(ImportStage::Copying, &format!("copied {copied} of about {total} keys"));
    let limits = Limits { max_memory, failure_timeout };
    let mut copier = Copier::new(engine, &mut source, local, limits, &mut writes, &progress).await?;
    for number in databases.keys() {
        copier.database(*number).await?;
    }
    if !copier.functions().await? {
        not_imported.push("function libraries, if there are any: the source refuses FUNCTION LIST".into());
    }
    writes.check(&mut source).await?;
    ensure!(evicted_keys(local).await? == evicted, copy::NO_ROOM);
    Ok(not_imported)
}

/// Frees the keys in the background. A synchronous flush would hold the server, and its replicas, for seconds.
async fn clear(local: &mut MultiplexedConnection) -> Result<()> {
    client::run(local, &["FLUSHALL", "ASYNC"]).await?;
    let libraries = inventory::libraries(inventory::list_libraries().query_async(local).await?)?;
    for (name, _) in libraries.iter().filter(|(name, _)| name != mark::LIBRARY) {
        client::run(local, &["FUNCTION", "DELETE", name]).await?;
    }
    // Until they are freed, they count against maxmemory.
    while client::info(local, "memory").await?.get("lazyfree_pending_objects").unwrap_or(0u64) > 0 {
        sleep(FLUSH_POLL).await;
    }
    Ok(())
}

/// A cache makes room for new keys, where a persistent server refuses them.
async fn evicted_keys(local: &mut MultiplexedConnection) -> Result<Option<u64>> {
    Ok(client::info(local, "stats").await?.get("evicted_keys"))
}

async fn is_empty(local: &mut MultiplexedConnection) -> Result<bool> {
    Ok(keyspace(&redis::cmd("INFO").arg("keyspace").query_async::<String>(local).await?).is_empty())
}

/// The source's [`keyspace`], unless its `INFO` shows that it cannot be copied into `limit` bytes.
fn check(text: &str, limit: Option<u64>) -> Result<BTreeMap<u32, Counts>> {
    let info = InfoDict::new(text);
    let says = |name: &str, value: &str| info.get::<String>(name).is_some_and(|said| said == value);
    let is_in = |mode| says("redis_mode", mode) || says("server_mode", mode);
    ensure!(
        !is_in("cluster") && !says("cluster_enabled", "1"),
        "the source is a node of a cluster, and has only some of its keys; only a server that is no cluster can be imported"
    );
    ensure!(!is_in("sentinel"), "the source is a Sentinel; name the server that holds the data");
    ensure!(!says("loading", "1"), "the source is still loading its data");
    ensure!(
        !says("master_link_status", "down"),
        "the source is a replica that has lost its leader, and may be out of date; name the leader"
    );
    ensure!(text.contains("# Keyspace"), "the source does not say which of its databases have keys");
    if let Some((size, limit)) = info.get::<u64>("used_memory_dataset").zip(limit) {
        ensure!(
            size <= limit,
            "the source holds {} of data, and this database's maxmemory is {}; ask for more memory",
            rounded(size),
            rounded(limit)
        );
    }
    Ok(keyspace(text))
}

fn rounded(bytes: u64) -> Bytes {
    Bytes::mebi(bytes >> 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_that_cannot_be_copied_whole_is_refused() {
        let keys = "# Keyspace\r\ndb0:keys=3,expires=0\r\ndb12:keys=1,expires=1\r\n";
        let counts = [(0, Counts { keys: 3, expires: 0 }), (12, Counts { keys: 1, expires: 1 })];
        assert_eq!(check(keys, Some(1 << 20)).unwrap(), counts.into());
        assert!(check("", None).is_err());
        for (line, expected) in [
            ("cluster_enabled:1", "cluster"),
            ("server_mode:sentinel", "Sentinel"),
            ("loading:1", "loading"),
            ("master_link_status:down", "lost its leader"),
            ("used_memory_dataset:3145728", "holds 3Mi of data, and this database's maxmemory is 1Mi"),
        ] {
            let error = check(&format!("{line}\r\n{keys}"), Some(1 << 20)).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
