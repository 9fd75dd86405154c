//! Carries keys and functions over, a few mebibytes at a time.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use redis::{Pipeline, RedisError, aio::MultiplexedConnection};
use shoal_api::{Engine, Span};

use super::{
    mark::LIBRARY,
    payload,
    pieces::Pieces,
    rounded,
    source::{Denied, Source, words},
    writes::Writes,
};
use crate::engine::valkey::{client, inventory};

pub(super) const NO_ROOM: &str = "the source's data does not fit in this database's maxmemory; ask for more memory";
const KEYS_AT_ONCE: u32 = 512;
/// Keys travel together up to so many bytes, and a larger one in pieces of this size.
const BATCH: u64 = 2 << 20;
/// The agent holds a whole value several times over, in the server's pod, so one may have only this part of `maxmemory`.
const LARGEST_SHARE: u64 = 8;
/// The longest argument that a server takes.
const LARGEST: u64 = 512 << 20;
/// The most bytes in one `RESTORE` for each second of `failureTimeout`. A server restores over 400 MB in a second.
const LARGEST_PER_SECOND: f64 = (64 << 20) as f64;
/// Each report is a write to the API server.
const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

/// What bounds a value that is copied in one piece.
pub(super) struct Limits {
    pub(super) max_memory: Option<u64>,
    pub(super) failure_timeout: Duration,
}

impl Limits {
    fn check_whole(&self, size: u64) -> Result<()> {
        let by_memory = self.max_memory.map_or(LARGEST, |limit| (limit / LARGEST_SHARE).min(LARGEST));
        let by_time = (self.failure_timeout.as_secs_f64() * LARGEST_PER_SECOND) as u64;
        let key = format!("one key has {} and cannot be copied in pieces", rounded(size));
        ensure!(
            size <= by_memory,
            "{key}. Such a key may have {}, an eighth of maxmemory up to {}; split it, or ask for more memory",
            rounded(by_memory),
            rounded(LARGEST)
        );
        ensure!(
            size <= by_time,
            "{key}. Storing more than {} at once could outlast failureTimeout, {}; split it, or use a Plan with a longer one",
            rounded(by_time),
            Span(self.failure_timeout)
        );
        Ok(())
    }
}

pub(super) struct Copier<'a> {
    engine: Engine,
    source: &'a mut Source,
    local: &'a mut MultiplexedConnection,
    limits: Limits,
    writes: &'a mut Writes,
    /// Whether the source gives the time at which a key expires. What is left of its life grows by the time in transit.
    has_expire_time: bool,
    copied: u64,
    progress: &'a (dyn Fn(u64) + Sync),
    told_at: Instant,
}

impl<'a> Copier<'a> {
    pub(super) async fn new(
        engine: Engine,
        source: &'a mut Source,
        local: &'a mut MultiplexedConnection,
        limits: Limits,
        writes: &'a mut Writes,
        progress: &'a (dyn Fn(u64) + Sync),
    ) -> Result<Self> {
        let has_expire_time = source.ask_if_allowed(redis::cmd("PEXPIRETIME").arg("")).await?.is_some();
        Ok(Self {
            engine,
            source,
            local,
            limits,
            writes,
            has_expire_time,
            copied: 0,
            progress,
            told_at: Instant::now(),
        })
    }

    /// Copies one numbered database into that of the same number.
    pub(super) async fn database(&mut self, number: u32) -> Result<()> {
        let mut select = redis::cmd("SELECT");
        self.source.ask::<()>(select.arg(number)).await?;
        select.exec_async(self.local).await?;
        let mut cursor = 0;
        loop {
            let (next, keys): (u64, Vec<Vec<u8>>) =
                self.source.ask(redis::cmd("SCAN").arg(cursor).arg("COUNT").arg(KEYS_AT_ONCE)).await?;
            self.keys(&keys).await.with_context(|| format!("copying database {number}"))?;
            if next == 0 {
                return Ok(());
            }
            cursor = next;
        }
    }

    /// Asks for their sizes first, so that no answer is larger than was bargained for.
    async fn keys(&mut self, keys: &[Vec<u8>]) -> Result<()> {
        let mut measure = redis::pipe();
        for key in keys {
            measure.cmd("MEMORY").arg("USAGE").arg(key).arg(&["SAMPLES", "0"]);
        }
        let sizes: Vec<Option<u64>> = self.source.ask_all(&measure).await?;
        let (mut batch, mut filled) = (Vec::new(), 0);
        for (key, size) in keys.iter().zip(sizes) {
            let size = size.unwrap_or(0);
            if size > BATCH {
                match self.carry_in_pieces(key, size).await {
                    Ok(true) => continue,
                    Err(error) if !error.is::<Denied>() => return Err(error),
                    _ => self.limits.check_whole(size)?,
                }
            }
            if filled + size > BATCH {
                self.carry(&std::mem::take(&mut batch)).await?;
                filled = 0;
            }
            batch.push(key.as_slice());
            filled += size;
        }
        self.carry(&batch).await
    }

    /// The commands that read a key's expiry and set it.
    fn expiry_commands(&self) -> (&'static str, &'static str) {
        if self.has_expire_time { ("PEXPIRETIME", "PEXPIREAT") } else { ("PTTL", "PEXPIRE") }
    }

    async fn carry(&mut self, keys: &[&[u8]]) -> Result<()> {
        let (mut dump, mut restore) = (redis::pipe(), redis::pipe());
        for key in keys {
            dump.cmd("DUMP").arg(key).cmd(self.expiry_commands().0).arg(key);
        }
        let dumped: Vec<(Option<Vec<u8>>, i64)> = self.source.ask_all(&dump).await?;
        for (key, (value, answer)) in keys.iter().zip(dumped) {
            let Some((mut value, expiry)) = value.zip(expiry(answer)) else { continue };
            payload::make_portable(&mut value)?;
            // A scan may give a key twice.
            restore.cmd("RESTORE").arg(key).arg(expiry).arg(value).arg("REPLACE");
            restore.arg(self.has_expire_time.then_some("ABSTTL"));
        }
        self.copied += restore.len() as u64;
        self.store(&restore).await
    }

    /// False if its type has no pieces.
    async fn carry_in_pieces(&mut self, key: &[u8], size: u64) -> Result<bool> {
        let Some(mut pieces) = Pieces::of(self.source, key, size, BATCH).await? else { return Ok(false) };
        self.store(redis::pipe().cmd("UNLINK").arg(key)).await?;
        while let Some(piece) = pieces.next(self.source).await? {
            self.store(&piece).await?;
        }
        let (read, set) = self.expiry_commands();
        match expiry(self.source.ask(redis::cmd(read).arg(key)).await?) {
            None => self.store(redis::pipe().cmd("UNLINK").arg(key)).await?,
            Some(0) => {}
            Some(expiry) => self.store(redis::pipe().cmd(set).arg(key).arg(expiry)).await?,
        }
        self.copied += 1;
        Ok(true)
    }

    /// Runs commands here, unless the source has changed. It then waits for half of the replicas, since a leader that
    /// gets far ahead of them refuses writes.
    async fn store(&mut self, commands: &Pipeline) -> Result<()> {
        self.writes.check(self.source).await?;
        if !commands.is_empty() {
            commands.exec_async(self.local).await.map_err(|error| self.explain(&error))?;
            let replicas = client::info(self.local, "replication").await?.get("connected_slaves").unwrap_or(0u32);
            let patience = self.limits.failure_timeout.as_millis().max(1) as u64;
            redis::cmd("WAIT").arg(replicas.div_ceil(2)).arg(patience).exec_async(self.local).await?;
        }
        if self.told_at.elapsed() >= PROGRESS_PERIOD {
            self.told_at = Instant::now();
            (self.progress)(self.copied);
        }
        Ok(())
    }

    fn explain(&self, error: &RedisError) -> anyhow::Error {
        let (said, engine) = (words(error), self.engine);
        if said.contains("payload version") || said.contains("Bad data format") {
            anyhow!(
                "the source has a value in a format that this {engine} cannot read, as a module's type, a hash with \
                 expiring fields or a stream may be; import into the source's own engine, at its version or later"
            )
        } else if said.contains("OOM") {
            anyhow!(NO_ROOM)
        } else {
            anyhow!("storing keys: {said}")
        }
    }

    /// False if the source does not list its functions, as before Redis 7.
    pub(super) async fn functions(&mut self) -> Result<bool> {
        let Some(listed) = self.source.ask_if_allowed(&inventory::list_libraries()).await? else {
            return Ok(false);
        };
        for (name, code) in inventory::libraries(listed)?.into_iter().filter(|(name, _)| name != LIBRARY) {
            let loaded = redis::cmd("FUNCTION").arg(&["LOAD", "REPLACE"]).arg(code).exec_async(self.local).await;
            loaded.with_context(|| format!("loading the source's function library {name}"))?;
        }
        Ok(true)
    }
}

/// What `RESTORE` takes for what `PEXPIRETIME` or `PTTL` gave, unless the key has gone.
fn expiry(answer: i64) -> Option<i64> {
    match answer {
        -1 => Some(0),
        1.. => Some(answer),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_is_expiring_does_not_become_permanent() {
        assert_eq!([-2, -1, 0, 5].map(expiry), [None, Some(0), None, Some(5)]);
    }

    #[test]
    fn a_whole_value_is_bounded_by_memory_and_by_the_failure_timeout() {
        let limits =
            |mebibytes: u64| Limits { max_memory: Some(mebibytes << 20), failure_timeout: Duration::from_secs(2) };
        assert!(limits(1024).check_whole(128 << 20).is_ok());
        assert!(limits(512).check_whole(65 << 20).unwrap_err().to_string().contains("more memory"));
        assert!(limits(4096).check_whole(129 << 20).unwrap_err().to_string().contains("failureTimeout"));
    }
}
