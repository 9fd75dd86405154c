//! Compares the source server's configuration with this server's.

use std::collections::BTreeMap;

use anyhow::Result;

use super::source::Source;
use crate::engine::postgresql::session::{INTERPRETING, Session};

/// The source's server-wide settings that change a query's result, and that differ here.
#[derive(Default)]
pub(super) struct Differing {
    /// Those that indexes, generated columns and materialized views are computed with. They must come along.
    pub(super) interpreting: BTreeMap<String, String>,
    pub(super) others: Vec<String>,
}

/// Whether two values of a server's setting have the same effect.
fn is_equivalent(name: &str, one: &str, other: &str) -> bool {
    let spelled = |value: &str| match (name, value.to_lowercase().as_str()) {
        ("timezone", "etc/utc" | "gmt") => "utc".into(),
        ("lc_monetary" | "lc_numeric" | "lc_time", "c.utf-8" | "c.utf8" | "posix") => "c".into(),
        (_, value) => value.to_owned(),
    };
    spelled(one) == spelled(other)
}

pub(super) async fn differing(source: &Source<'_>) -> Result<Differing> {
    let found: BTreeMap<String, String> = source.json(include_str!("parameters.sql")).await?;
    // Shoal's own session overrides some settings, so this reads what the configuration file gives a client.
    let own = "select coalesce(
                   (select setting from pg_file_settings where lower(name) = $1 and applied order by seqno desc limit 1),
                   case when source in ('default', 'configuration file') then reset_val else boot_val end)
               from pg_settings where lower(name) = $1";
    let (session, mut differing) = (Session::local().await?, Differing::default());
    for (name, value) in found {
        if is_equivalent(&name, &value, &session.texts(own, &[&name]).await?.concat()) {
            continue;
        }
        // Before version 12 the default of `extra_float_digits` rounded floats, which nobody asked for.
        if INTERPRETING.contains(&name.as_str()) && name != "extra_float_digits" {
            differing.interpreting.insert(name, value);
        } else {
            differing.others.push(name);
        }
    }
    Ok(differing)
}
