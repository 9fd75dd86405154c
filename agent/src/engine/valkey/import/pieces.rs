//! Reads a large string, list, set, sorted set or hash in pieces. One `RESTORE` of it would hold the leader and then its
//! replicas for long enough to cause a failover, and the agent would need the whole value in memory.

use anyhow::{Context, Result};
use redis::{Pipeline, Value, cmd};

use super::source::{Denied, Source};

/// The most elements in a piece, in case a few of them are far larger than the rest.
const MOST_ELEMENTS: u64 = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    String,
    List,
    Set,
    SortedSet,
    Hash,
}

pub(super) struct Pieces<'a> {
    key: &'a [u8],
    kind: Kind,
    /// The bytes of a string, or the elements of any other value.
    length: u64,
    per_piece: u64,
    /// The next offset or scan cursor. `None` after the last piece.
    next: Option<u64>,
    has_field_expiry: bool,
}

impl<'a> Pieces<'a> {
    /// For a key that takes `size` bytes, in pieces of about `piece` bytes. `None` for the other types, which have state
    /// that only `DUMP` gives.
    pub(super) async fn of(source: &mut Source, key: &'a [u8], size: u64, piece: u64) -> Result<Option<Self>> {
        let (kind, measure) = match source.ask::<String>(cmd("TYPE").arg(key)).await?.as_str() {
            "string" => (Kind::String, "STRLEN"),
            "list" => (Kind::List, "LLEN"),
            "set" => (Kind::Set, "SCARD"),
            "zset" => (Kind::SortedSet, "ZCARD"),
            "hash" => (Kind::Hash, "HLEN"),
            _ => return Ok(None),
        };
        let length: u64 = source.ask(cmd(measure).arg(key)).await?;
        let per_piece = match kind {
            Kind::String => piece,
            _ => (length.saturating_mul(piece) / size.max(1)).clamp(1, MOST_ELEMENTS),
        };
        let has_field_expiry = kind == Kind::Hash && expires_fields(source, key).await?;
        Ok(Some(Self { key, kind, length, per_piece, next: Some(0), has_field_expiry }))
    }

    /// The commands that add the next piece to the key.
    pub(super) async fn next(&mut self, source: &mut Source) -> Result<Option<Pipeline>> {
        let Some(at) = self.next else { return Ok(None) };
        let (read, write) = match self.kind {
            Kind::String => ("GETRANGE", "SETRANGE"),
            Kind::List => ("LRANGE", "RPUSH"),
            Kind::Set => ("SSCAN", "SADD"),
            Kind::SortedSet => ("ZSCAN", "ZADD"),
            Kind::Hash => ("HSCAN", "HSET"),
        };
        let (mut read, mut writes, end) = (cmd(read), redis::pipe(), at.saturating_add(self.per_piece));
        read.arg(self.key).arg(at);
        let mut elements: Vec<Vec<u8>> = Vec::new();
        if self.kind == Kind::String {
            // The last byte is set first, so that the server allocates the string once.
            let bytes: Vec<u8> = source.ask(read.arg(end - 1)).await?;
            if at == 0 && self.length > 0 && !bytes.is_empty() {
                writes.cmd(write).arg(self.key).arg(self.length - 1).arg("\0");
            }
            writes.cmd(write).arg(self.key).arg(at).arg(bytes);
            self.next = Some(end).filter(|end| *end < self.length);
        } else if self.kind == Kind::List {
            elements = source.ask(read.arg(end - 1)).await?;
            self.next = Some(end).filter(|end| *end < self.length);
        } else {
            let cursor;
            (cursor, elements) = source.ask(read.arg("COUNT").arg(self.per_piece)).await?;
            self.next = Some(cursor).filter(|cursor| *cursor != 0);
        }
        if self.kind == Kind::SortedSet {
            elements.chunks_exact_mut(2).for_each(|member_and_score| member_and_score.swap(0, 1));
        }
        if !elements.is_empty() {
            writes.cmd(write).arg(self.key).arg(&elements);
            if self.has_field_expiry {
                self.add_field_expiries(source, &elements, &mut writes).await?;
            }
        }
        Ok(Some(writes))
    }

    async fn add_field_expiries(&self, source: &mut Source, pairs: &[Vec<u8>], writes: &mut Pipeline) -> Result<()> {
        let fields: Vec<&Vec<u8>> = pairs.iter().step_by(2).collect();
        let times: Vec<i64> =
            source.ask(cmd("HPEXPIRETIME").arg(self.key).arg("FIELDS").arg(fields.len()).arg(&fields)).await?;
        for (field, time) in fields.into_iter().zip(times) {
            match time {
                -1 => {}
                // It has expired since it was read.
                ..0 => _ = writes.cmd("HDEL").arg(self.key).arg(field),
                _ => _ = writes.cmd("HPEXPIREAT").arg(self.key).arg(time).arg("FIELDS").arg(1).arg(field),
            }
        }
        Ok(())
    }
}

/// Whether the source's hashes can have fields that expire, as from Valkey 9 and Redis 7.4.
async fn expires_fields(source: &mut Source, key: &[u8]) -> Result<bool> {
    match source.ask::<Value>(cmd("HPEXPIRETIME").arg(key).arg(&["FIELDS", "1", ""])).await {
        Err(error) if !error.is::<Denied>() && error.to_string().contains("unknown command") => Ok(false),
        answer => answer.map(|_| true).context("reading the expiry of a hash's fields"),
    }
}
