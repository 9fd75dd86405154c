//! What `INFO` says of a server.

use std::time::Duration;

use anyhow::{Context, Result};
use redis::{InfoDict, aio::MultiplexedConnection, cmd};
use shoal_api::{CopyId, Quorum};

use super::relay;
use crate::protocol::Link;

#[derive(Clone, Debug, Default)]
pub(super) struct Sample {
    pub(super) is_loaded: bool,
    /// It has synchronised with its leader, and is connected.
    pub(super) is_linked: bool,
    /// Its append-only file holds all but the last moments.
    pub(super) is_settled: bool,
    /// The server's name for the stream that its data comes from.
    pub(super) stream: String,
    pub(super) offset: u64,
    /// The replicas that acknowledge their offsets.
    pub(super) links: Vec<Link>,
    /// The replicas that are connected through a relay, and keep up.
    pub(super) relayed: Vec<CopyId>,
    /// The server's count of writes.
    pub(super) changes: u64,
}

impl Sample {
    pub(super) async fn take(server: &mut MultiplexedConnection, failure_timeout: Duration) -> Result<Self> {
        Self::read(&cmd("INFO").arg("replication").arg("persistence").query_async(server).await?, failure_timeout)
    }

    fn read(info: &InfoDict, failure_timeout: Duration) -> Result<Self> {
        let is = |key, value| info.get::<String>(key).is_some_and(|found| found == value);
        let (relayed, direct): (Vec<_>, Vec<_>) = replicas(info).partition(|line| is_relayed(line));
        let links = |lines: Vec<String>| lines.into_iter().filter_map(|line| link(&line, failure_timeout));
        Ok(Self {
            is_loaded: is("loading", "0"),
            is_linked: is("master_link_status", "up"),
            is_settled: is("aof_enabled", "1")
                && ["loading", "aof_rewrite_in_progress", "aof_rewrite_scheduled"].iter().all(|key| is(key, "0"))
                && ["aof_last_write_status", "aof_last_bgrewrite_status"].iter().all(|key| is(key, "ok")),
            stream: info.get("master_replid").context("INFO names no stream")?,
            offset: info.get("master_repl_offset").context("INFO gives no offset")?,
            links: links(direct).collect(),
            relayed: links(relayed).map(|link| link.copy).collect(),
            changes: info.get("rdb_changes_since_last_save").unwrap_or(0),
        })
    }

    /// How many voters are connected and hold the stream up to `offset`.
    pub(super) fn holders(&self, quorum: &Quorum, offset: u64) -> usize {
        let holds = |voter: &&CopyId| self.links.iter().any(|link| link.copy == **voter && link.flushed >= offset);
        quorum.voters.iter().filter(holds).count()
    }
}

fn replicas(info: &InfoDict) -> impl Iterator<Item = String> {
    (0..info.get("connected_slaves").unwrap_or(0u32)).filter_map(|at| info.get(&format!("slave{at}")))
}

fn is_relayed(line: &str) -> bool {
    line.split(',')
        .any(|field| field.strip_prefix("port=").and_then(|port| port.parse().ok()) == Some(relay::ANNOUNCED_PORT))
}

/// How many connected replicas `WAIT` can count.
pub(super) fn direct_replicas(info: &InfoDict) -> usize {
    replicas(info).filter(|line| !is_relayed(line)).count()
}

/// A replica announces its copy in place of its address. One that has fallen silent stays listed for a minute.
fn link(line: &str, failure_timeout: Duration) -> Option<Link> {
    let field = |name| line.split(',').find_map(|field| field.strip_prefix(name));
    let (offset, silence) = (field("offset=")?.parse().ok()?, field("lag=")?.parse::<u64>().ok()?);
    let is_heard = field("state=")? == "online" && silence <= failure_timeout.as_secs() + 1;
    is_heard.then_some(Link { copy: CopyId::parse(field("ip=")?)?, flushed: offset, applied: offset })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_copy_that_is_heard_from_is_a_link() {
        for (line, offset) in [
            ("ip=a-2.0000002a,port=6379,state=online,offset=70,lag=0,type=replica", Some(70)),
            ("ip=a-2.0000002a,port=6379,state=online,offset=70,lag=9", None),
            ("ip=a-2.0000002a,port=6379,state=wait_bgsave,offset=0,lag=0", None),
            ("ip=10.0.0.7,port=6379,state=online,offset=70,lag=0", None),
            ("", None),
        ] {
            assert_eq!(link(line, Duration::from_secs(2)).map(|link| link.flushed), offset, "{line}");
        }
    }
}
