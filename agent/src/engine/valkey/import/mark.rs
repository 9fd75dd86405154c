//! How far an import has come.
//!
//! The mark is a function library. That reaches replicas and disks in order with the keys, so any leader knows where its
//! own data stands, and unlike a key it is never evicted, flushed with the keys or seen by a scan.

use anyhow::{Context, Result, ensure};
use redis::aio::MultiplexedConnection;

use crate::engine::valkey::{client, inventory, sample};

pub(super) const LIBRARY: &str = "shoal_import";
/// How long the replicas and the disk are given to confirm a mark.
const WAIT_MILLISECONDS: u32 = 30_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Begun,
    Done,
}

impl Mark {
    fn code(self) -> String {
        let name = if self == Self::Done { "done" } else { "begun" };
        format!("#!lua name={LIBRARY}\nredis.register_function('{LIBRARY}_{name}', function() return 1 end)")
    }

    pub(super) async fn read(local: &mut MultiplexedConnection) -> Result<Option<Self>> {
        let mut list = inventory::list_libraries();
        list.arg(&["LIBRARYNAME", LIBRARY]);
        let listed =
            inventory::libraries(list.query_async(local).await.context("reading how far the import has come")?)?;
        let is_loaded = |mark: &Self| listed.iter().any(|(_, code)| code == mark.code().as_bytes());
        Ok([Self::Begun, Self::Done].into_iter().find(is_loaded))
    }

    pub(super) async fn write(self, local: &mut MultiplexedConnection) -> Result<()> {
        let loaded = redis::cmd("FUNCTION").arg(&["LOAD", "REPLACE"]).arg(self.code()).exec_async(local).await;
        loaded.context("recording how far the import has come")
    }

    /// Returns once the mark, and so every key before it, is on the disk and on every connected voter. An import that
    /// is reported as done is never repeated, so a crash must not take its end back.
    pub(super) async fn write_durably(self, local: &mut MultiplexedConnection) -> Result<()> {
        self.write(local).await?;
        let info = client::info(local, "default").await?;
        let replicas = sample::direct_replicas(&info);
        let confirmed: usize = redis::cmd("WAIT").arg(replicas).arg(WAIT_MILLISECONDS).query_async(local).await?;
        ensure!(confirmed >= replicas, "only {confirmed} of {replicas} replicas have confirmed the imported keys");
        if info.get("aof_enabled") == Some(1u8) {
            let (flushed, _): (u32, u32) =
                redis::cmd("WAITAOF").arg(&[1, 0, WAIT_MILLISECONDS]).query_async(local).await?;
            ensure!(flushed > 0, "the imported keys have not reached the disk");
        }
        Ok(())
    }
}
