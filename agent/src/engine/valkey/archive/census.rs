//! What a server holds, for a backup to record and a drill to compare: key counts, and the function libraries.

use std::collections::BTreeMap;

use anyhow::Result;
use redis::{InfoDict, aio::MultiplexedConnection, cmd};
use sha2::{Digest, Sha256};

use super::rdb::Header;
use crate::{
    archive::contents::Contents,
    engine::valkey::inventory::{self, Counts},
};

#[derive(Clone, Default)]
pub(super) struct Census {
    /// The server's count of writes. Keys that expire or are evicted do not add to it.
    changes: Option<u64>,
    databases: BTreeMap<u32, Counts>,
    /// A digest of each library's code, by its name.
    libraries: BTreeMap<String, String>,
    /// The bytes of memory in use, without the buffers that a restored server does not begin with.
    pub(super) memory: Option<u64>,
}

impl Census {
    pub(super) async fn take(server: &mut MultiplexedConnection) -> Result<Self> {
        let text: String = cmd("INFO").arg(&["memory", "persistence", "keyspace"]).query_async(server).await?;
        let (info, listed) = (InfoDict::new(&text), inventory::list_libraries().query_async(server).await?);
        let digest = |code| Sha256::digest(code)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let buffers = ["mem_total_replication_buffers", "mem_aof_buffer"].map(|name| info.get(name).unwrap_or(0u64));
        Ok(Self {
            changes: info.get("rdb_changes_since_last_save"),
            databases: inventory::keyspace(&text),
            libraries: inventory::libraries(listed)?.into_iter().map(|(name, code)| (name, digest(code))).collect(),
            memory: info.get("used_memory").map(|used: u64| used.saturating_sub(buffers.iter().sum())),
        })
    }

    pub(super) fn keys(&self) -> u64 {
        self.databases.values().map(|counts| counts.keys).sum()
    }

    pub(super) fn contents(&self) -> Contents {
        Contents(self.key_entries().chain(self.library_entries()).collect())
    }

    /// What is certain about a snapshot that was forked between this census and `later`. If keys changed in between,
    /// only the snapshot's header has exact counts, and only for its first database.
    pub(super) fn at_fork(&self, later: &Self, header: &Header) -> Contents {
        let mut entries = BTreeMap::new();
        if self.changes.is_some() && (self.changes, &self.databases) == (later.changes, &later.databases) {
            entries.extend(self.key_entries());
        } else if let Some([number, keys, expires]) = header.first_database {
            entries.extend([database_entry(number, Counts { keys, expires })]);
        }
        if self.libraries == later.libraries {
            entries.extend(self.library_entries());
        }
        Contents(entries)
    }

    fn key_entries(&self) -> impl Iterator<Item = (String, String)> {
        let each = self.databases.iter().map(|(number, counts)| database_entry((*number).into(), *counts));
        each.chain([("the number of keys".into(), self.keys().to_string())])
    }

    fn library_entries(&self) -> impl Iterator<Item = (String, String)> {
        let each = self.libraries.iter().map(|(name, digest)| (format!("function library {name}"), digest.clone()));
        each.chain([("the number of function libraries".into(), self.libraries.len().to_string())])
    }
}

fn database_entry(number: u64, Counts { keys, expires }: Counts) -> (String, String) {
    (format!("database {number}"), format!("{keys} keys ({expires} with an expiry)"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn census(changes: u64, first: u64, second: u64, code: &str) -> Census {
        let databases = [(0, Counts { keys: first, expires: 1 }), (7, Counts { keys: second, expires: 0 })].into();
        Census { changes: Some(changes), databases, libraries: [("lib".into(), code.into())].into(), memory: None }
    }

    #[test]
    fn a_drill_notices_any_difference_from_a_quiet_server() {
        let source = census(5, 10, 20, "a");
        let recorded = source.at_fork(&source, &Header::default());
        assert!(recorded.check(&census(0, 10, 20, "a").contents()).is_ok());
        for restored in [census(0, 9, 20, "a"), census(0, 10, 21, "a"), census(0, 10, 20, "b"), Census::default()] {
            assert!(recorded.check(&restored.contents()).is_err());
        }
    }

    #[test]
    fn counts_that_may_have_changed_before_the_fork_are_not_recorded() {
        let header = Header { first_database: Some([0, 11, 1]), ..Header::default() };
        for later in [census(9, 10, 20, "a"), census(5, 10, 18, "a")] {
            let recorded = census(5, 10, 20, "a").at_fork(&later, &header);
            assert!(recorded.check(&census(0, 11, 19, "a").contents()).is_ok());
            assert!(recorded.check(&census(0, 10, 19, "a").contents()).is_err());
        }
    }
}
