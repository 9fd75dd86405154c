//! Reads every key of every numbered database, and every function library.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use redis::{FromRedisValue, ToRedisArgs, Value, aio::MultiplexedConnection};

use crate::{
    command,
    oracle::{Description, Way},
};

/// A longer text is described by its beginning and a digest.
const SHOWN: usize = 400;
/// The fields of `XINFO STREAM` that are no data: the layout in memory, and when a server last heard from a consumer.
const INCIDENTAL: [&str; 4] = ["radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time"];

/// The sessions share the keys, and end up in the last numbered database.
pub async fn describe(sessions: &[MultiplexedConnection], way: Way) -> Result<Description> {
    let session = sessions.first().context("there is no session")?;
    let mut description = Description::new();
    for number in 0..16 {
        let select = format!("SELECT {number}");
        try_join_all(sessions.iter().map(|session| command::<()>(session, &select))).await?;
        let keys: Vec<Vec<u8>> = command(session, "KEYS *").await?;
        // The replies that are under way at once must fit in a third of maxmemory.
        let (large, small): (Vec<_>, Vec<_>) = keys.into_iter().partition(|name| name.ends_with(b":large"));
        let shares = sessions.iter().zip(small.chunks(small.len().div_ceil(sessions.len()).max(1)));
        let read = try_join_all(shares.map(|(session, keys)| describe_keys(session, number, keys))).await?;
        description.extend(read.into_iter().flatten().chain(describe_keys(session, number, &large).await?));
    }
    for library in command::<Vec<Value>>(session, "FUNCTION LIST WITHCODE").await? {
        let fields: Vec<(String, Value)> = redis::from_redis_value(library)?;
        let name = show(&fields.first().context("a library has no name")?.1);
        // The docs say that an import leaves this library.
        if way != Way::Import || name != "\"shoal_import\"" {
            description
                .extend(fields.iter().map(|(field, value)| (format!("library {name}: {field}"), shorten(show(value)))));
        }
    }
    Ok(description)
}

/// Sends one command at a time. Redis 8 can close a TLS connection on which a reply is added to one that waits to be sent.
async fn describe_keys(session: &MultiplexedConnection, number: u32, keys: &[Vec<u8>]) -> Result<Description> {
    let mut description = Description::new();
    for name in keys {
        let place = format!("database {number}, key {}", name.escape_ascii());
        let parts = Key { session, name }.parts().await.context(place.clone())?;
        description.extend(parts.into_iter().map(|(part, text)| (format!("{place}: {part}"), shorten(text))));
    }
    Ok(description)
}

fn shorten(text: String) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    if text.len() > SHOWN {
        format!("{}... ({} bytes, {:016x})", &text[..SHOWN], text.len(), hasher.finish())
    } else {
        text
    }
}

/// The text is ASCII.
fn show(value: &Value) -> String {
    match value {
        Value::BulkString(bytes) => format!("\"{}\"", bytes.escape_ascii()),
        Value::Int(number) => number.to_string(),
        Value::Array(values) => format!("[{}]", Vec::from_iter(values.iter().map(show)).join(" ")),
        other => format!("{other:?}").escape_default().to_string(),
    }
}

fn sorted(rows: impl IntoIterator<Item = String>) -> String {
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    rows.join(" ")
}

/// Each field of a stream, of its groups and of their consumers, by its path.
fn flatten(path: &str, fields: Value, into: &mut Vec<(String, String)>) -> Result<()> {
    for (field, value) in redis::from_redis_value::<Vec<(String, Value)>>(fields)? {
        match (field.as_str(), value) {
            (field, _) if INCIDENTAL.contains(&field) => {}
            ("groups" | "consumers", Value::Array(each)) => {
                for one in each {
                    let name = one.as_sequence().and_then(|fields| fields.get(1)).context("it has no name")?;
                    flatten(&format!("{path}{}/", show(name)), one, into)?;
                }
            }
            (field, value) => into.push((format!("{path}{field}"), show(&value))),
        }
    }
    Ok(())
}

struct Key<'a> {
    session: &'a MultiplexedConnection,
    name: &'a [u8],
}

impl Key<'_> {
    async fn ask<T: FromRedisValue>(&self, words: &str, arguments: impl ToRedisArgs) -> Result<T> {
        let mut command = redis::Cmd::new();
        command.arg(Vec::from_iter(words.split(' '))).arg(self.name).arg(arguments);
        command.query_async(&mut self.session.clone()).await.context(words.to_owned())
    }

    async fn read<T: FromRedisValue>(&self, words: &str) -> Result<T> {
        self.ask(words, None::<u8>).await
    }

    async fn parts(&self) -> Result<Vec<(String, String)>> {
        let kind: String = self.read("TYPE").await?;
        let mut parts = vec![("expiry".to_owned(), show(&self.read("PEXPIRETIME").await?))];
        let value = match kind.as_str() {
            "string" => show(&self.read("GET").await?),
            "list" => show(&self.ask("LRANGE", (0, -1)).await?),
            "set" => sorted(self.read::<Vec<Value>>("SMEMBERS").await?.iter().map(show)),
            "zset" => {
                let scored: Vec<(Value, f64)> = self.ask("ZRANGE", (0, -1, "WITHSCORES")).await?;
                scored.iter().map(|(member, score)| format!("{}={score:e} ", show(member))).collect()
            }
            "hash" => self.hash().await?,
            "stream" => {
                flatten("", self.ask("XINFO STREAM", ("FULL", "COUNT", 0)).await?, &mut parts)?;
                show(&self.ask("XRANGE", ("-", "+")).await?)
            }
            "array" => {
                parts.push(("next index".into(), show(&self.read("ARNEXT").await?)));
                show(&self.ask("ARSCAN", (0, self.read::<u64>("ARLEN").await?)).await?)
            }
            "vectorset" => self.vector_set().await?,
            other => bail!("the oracle cannot read a {other}"),
        };
        parts.push((kind, value));
        Ok(parts)
    }

    async fn hash(&self) -> Result<String> {
        let pairs: Vec<(Vec<u8>, Value)> = self.read("HGETALL").await?;
        if pairs.is_empty() {
            return Ok(String::new());
        }
        let fields = Vec::from_iter(pairs.iter().map(|(field, _)| field));
        let expiries: Vec<i64> = self.ask("HPEXPIRETIME", ("FIELDS", fields.len(), fields)).await?;
        let row = |((field, value), expiry): (&(Vec<u8>, Value), i64)| {
            format!("{}={}@{expiry}", field.escape_ascii(), show(value))
        };
        Ok(sorted(pairs.iter().zip(expiries).map(row)))
    }

    async fn vector_set(&self) -> Result<String> {
        let mut rows = Vec::new();
        for member in self.ask::<Vec<String>>("VRANGE", ("-", "+", -1)).await? {
            let (vector, attribute) = (self.ask("VEMB", (&member, "RAW")).await?, self.ask("VGETATTR", &member).await?);
            rows.push(format!("{member}={} {}", show(&vector), show(&attribute)));
        }
        Ok(sorted(rows))
    }
}
