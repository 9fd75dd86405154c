//! Reads a server's answers about its numbered databases and its function libraries.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use redis::{Cmd, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Counts {
    pub(super) keys: u64,
    /// How many of the keys have an expiry.
    pub(super) expires: u64,
}

/// The counts of each numbered database that has keys, from the text of `INFO`.
pub(super) fn keyspace(info: &str) -> BTreeMap<u32, Counts> {
    let entry = |line: &str| {
        let (number, fields) = line.strip_prefix("db")?.split_once(':')?;
        let field = |name| fields.split(',').find_map(|field| field.strip_prefix(name)?.trim().parse().ok());
        Some((number.parse().ok()?, Counts { keys: field("keys=")?, expires: field("expires=").unwrap_or(0) }))
    };
    info.lines().filter_map(entry).filter(|(_, counts)| counts.keys > 0).collect()
}

pub(super) fn list_libraries() -> Cmd {
    let mut command = redis::cmd("FUNCTION");
    command.arg(&["LIST", "WITHCODE"]);
    command
}

/// The name and the code of each library in an answer to [`list_libraries`].
pub(super) fn libraries(listed: Value) -> Result<Vec<(String, Vec<u8>)>> {
    let library = |mut fields: HashMap<String, Value>| {
        let name = redis::from_redis_value(fields.remove("library_name")?).ok()?;
        Some((name, redis::from_redis_value(fields.remove("library_code")?).ok()?))
    };
    let listed = listed.into_sequence().ok();
    let read = |one| library(redis::from_redis_value(one).ok()?);
    listed.and_then(|listed| listed.into_iter().map(read).collect()).context("the list of functions is unreadable")
}
