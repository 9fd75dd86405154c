//! Keeps a member from serving text indexes that another ICU or libc has built, as those can give wrong answers.
//!
//! The data carries a [`Record`] of the libraries that its indexes are in order for. A leader with other libraries rebuilds
//! the affected indexes before it admits clients. A replica cannot, so it goes on replicating but admits no client.
//! PostgreSQL's own collation versions would not be enough: `pg_upgrade` resets most of them, and `C.UTF-8` has none.

mod catalog;
mod faults;
mod guard;
mod repair;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use postgres_protocol::escape::escape_literal;
use serde::{Deserialize, Serialize};

use self::faults::Fault;
pub(super) use self::{
    guard::Guard,
    repair::{Occasion, repair, repair_alone},
};
use super::{REPLICATOR, session::Session};

const ICU: &str = "ICU";
const LIBC: &str = "libc";
/// The server's own code for full-text search counts as a library too.
const TEXT_SEARCH: &str = "text search";
/// Stands in for a library's version while its indexes are rebuilt. It matches no image, so an interrupted rebuild is
/// repeated by the next leader, whichever image that has.
const REBUILDING: &str = "rebuilding";

/// The version of each library that orders text on a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Libraries(BTreeMap<String, String>);

impl Libraries {
    /// `session` must be in the database `postgres`. This takes about two milliseconds.
    pub(super) async fn of(session: &Session) -> Result<Self> {
        let rows = session.query_typed(include_str!("libraries.sql"), &[]).await?;
        Ok(rows.first().map(|row| anyhow::Ok(serde_json::from_str(row.try_get(0)?)?)).transpose()?.unwrap_or_default())
    }

    /// The libraries named here that `other` has in another version, or not at all.
    fn changed_in(&self, other: &Self) -> BTreeSet<String> {
        self.0
            .iter()
            .filter(|(name, version)| other.0.get(*name) != Some(version))
            .map(|(name, _)| name.clone())
            .collect()
    }
}

/// It is the comment on a role, so that it is part of every replica, backup and upgraded copy. Data from before there
/// were records has an empty one.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    libraries: Libraries,
    /// What the last rebuild could not put right.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    faults: Vec<Fault>,
}

impl Record {
    async fn load(session: &Session) -> Result<Self> {
        let query = format!("select coalesce(shobj_description(to_regrole('{REPLICATOR}'), 'pg_authid'), '')");
        let rows = session.query_typed(&query, &[]).await?;
        Ok(rows.first().and_then(|row| serde_json::from_str(row.try_get(0).ok()?).ok()).unwrap_or_default())
    }

    async fn save(&self, session: &Session) -> Result<()> {
        session.run(&format!("comment on role {REPLICATOR} is {}", escape_literal(&serde_json::to_string(self)?))).await
    }

    fn begin_rebuilding<'a>(&mut self, libraries: impl IntoIterator<Item = &'a str>) {
        self.libraries.0.extend(libraries.into_iter().map(|name| (name.to_owned(), REBUILDING.to_owned())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_library_that_is_on_record_and_differs_counts_as_changed() {
        let of =
            |pairs: &[(&str, &str)]| Libraries(pairs.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect());
        let image = of(&[(ICU, "153.136"), (LIBC, "2.41")]);
        for (recorded, changed) in [
            (of(&[]), vec![]),
            (image.clone(), vec![]),
            (of(&[(ICU, "153.128"), (LIBC, "2.41")]), vec![ICU]),
            (of(&[(ICU, "153.136"), (LIBC, REBUILDING)]), vec![LIBC]),
        ] {
            assert_eq!(Vec::from_iter(recorded.changed_in(&image)), changed);
        }
        assert_eq!(Vec::from_iter(image.changed_in(&of(&[(ICU, "153.136")]))), [LIBC], "musl has no version");
    }
}
