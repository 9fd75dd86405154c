//! Watches how much memory the data takes, and whether the server refuses writes for lack of it.

use std::time::Duration;

use anyhow::{Context, Result};
use redis::{InfoDict, aio::MultiplexedConnection, cmd};
use tokio::time::{Instant, sleep};

use super::{Shared, client, parameters, tend};
use crate::{api::update, space};

const POLL: Duration = Duration::from_secs(1);
/// A large write is refused while small ones still fit, so each refusal is reported for this long.
const REFUSAL_LASTS: Duration = Duration::from_secs(10);
/// Less is not worth a write to the API server, since the smallest pod holds more.
const LEAST_REPORTED: u64 = 16 << 20;

/// What `INFO` says.
pub(super) struct Reading {
    /// The bytes that count towards `maxmemory`.
    used: u64,
    /// The same without the buffers of clients and replicas.
    pub(super) data: u64,
    limit: u64,
    policy: String,
    /// How many commands it has refused for lack of memory.
    refusals: u64,
}

impl Reading {
    pub(super) async fn take(server: &mut MultiplexedConnection) -> Result<Self> {
        Self::read(&cmd("INFO").arg("memory").arg("errorstats").query_async(server).await?)
    }

    fn read(info: &InfoDict) -> Result<Self> {
        let count = |name| info.get::<u64>(name).with_context(|| format!("INFO has no {name}"));
        let used = count("used_memory")?.saturating_sub(count("mem_not_counted_for_evict")?);
        let refusals = info.get::<String>("errorstat_OOM").and_then(|stat| stat.strip_prefix("count=")?.parse().ok());
        Ok(Self {
            used,
            data: used.saturating_sub(count("mem_clients_normal")? + count("mem_replication_backlog")?),
            limit: count("maxmemory")?,
            policy: info.get("maxmemory_policy").context("INFO has no maxmemory_policy")?,
            refusals: refusals.unwrap_or(0),
        })
    }
}

/// What the rest of the agent is told.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Memory {
    pub(super) is_full: bool,
    /// The bytes in use and `maxmemory`, unless the server makes room by evicting.
    pub(super) usage: Option<(u64, u64)>,
    /// The size of the data in coarse steps, unless any of it may be evicted.
    pub(super) data: Option<u64>,
}

impl Memory {
    fn after(self, reading: &Reading, has_refused: bool) -> Self {
        let usage = Some((reading.used, reading.limit)).filter(|_| reading.policy == parameters::NO_EVICTION);
        Self {
            is_full: has_refused || usage.is_some_and(|(used, limit)| used > limit),
            usage,
            data: (!parameters::evicts_any_key(&reading.policy)).then(|| rounded(reading.data, self.data)),
        }
    }
}

/// Rounds up by an eighth at most. The figure falls only once the data has shrunk by a quarter, so that it does not flap.
fn rounded(data: u64, reported: Option<u64>) -> u64 {
    let data = data.max(LEAST_REPORTED);
    let kept = reported.filter(|reported| (reported / 4 * 3..=*reported).contains(&data));
    kept.unwrap_or(data.next_multiple_of(data.next_power_of_two() / 16))
}

pub(super) async fn watch(shared: Shared) {
    let (mut kept, mut refusals, mut refused_at) = (None, 0, None);
    loop {
        let mut server = tend::loaded(&mut kept).await;
        // The limit says nothing before it is set, or while it stands in for a full disk.
        if let Ok(reading) = Reading::take(&mut server).await {
            let has_refused = std::mem::replace(&mut refusals, reading.refusals) < reading.refusals;
            if reading.limit > parameters::NO_ROOM {
                refused_at = if has_refused { Some(Instant::now()) } else { refused_at };
                let has_refused = refused_at.is_some_and(|at| at.elapsed() < REFUSAL_LASTS);
                let memory = shared.usage.borrow().after(&reading, has_refused);
                update(&shared.usage, memory);
            }
            if space::is_full()
                && let Err(error) = compact(&mut server, reading.data).await
            {
                tracing::warn!("{error:#}");
            }
        }
        sleep(POLL).await;
    }
}

/// Frees a full volume by rewriting the append-only file, if that has grown and a snapshot fits beside it.
async fn compact(server: &mut MultiplexedConnection, data: u64) -> Result<()> {
    let info = client::info(server, "persistence").await?;
    let has_grown = info.get::<u64>("aof_current_size") > info.get("aof_base_size");
    let is_idle = ["aof_rewrite_in_progress", "aof_rewrite_scheduled"].iter().all(|field| info.get(field) == Some(0u8));
    if has_grown && is_idle && data < crate::volume::room()? {
        client::run(server, &["BGREWRITEAOF"]).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_full_when_it_refuses_writes_and_not_when_it_evicts() {
        for (policy, used, has_refused, is_full, keeps_data) in [
            ("noeviction", 99, false, false, true),
            ("noeviction", 101, false, true, true),
            ("noeviction", 90, true, true, true),
            ("volatile-lru", 101, false, false, true),
            ("volatile-lru", 101, true, true, true),
            ("allkeys-lru", 101, false, false, false),
        ] {
            let reading = Reading { used, data: used, limit: 100, policy: policy.into(), refusals: 0 };
            let memory = Memory::default().after(&reading, has_refused);
            assert_eq!((memory.is_full, memory.data.is_some()), (is_full, keeps_data), "{policy} {used}");
        }
    }

    #[test]
    fn the_reported_size_covers_the_data_and_seldom_changes() {
        let mut reported = None;
        for (data, wanted) in [(1, 16), (65, 72), (71, 72), (60, 72), (73, 80), (41, 44)] {
            reported = Some(rounded(data << 20, reported));
            assert_eq!(reported, Some(wanted << 20), "{data}");
        }
    }
}
