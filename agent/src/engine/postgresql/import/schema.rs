//! Finds the changes to the source's schema while an import follows it. Logical replication carries no DDL, and none of
//! the values that DDL writes.
//!
//! The source is compared with its own earlier state, because two versions of PostgreSQL may print one definition
//! differently. Only an object that has changed there is compared with its counterpart here.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Mark, baseline::Baseline, follow, source::Source};
use crate::engine::postgresql::session::Session;

const QUERY: &str = include_str!("schema.sql");
/// The settings that decide how a definition is printed.
const FORMATS: &str = "set timezone = 0; set datestyle = 'ISO'; set intervalstyle = 'postgres'; set lc_monetary = 'C';
    set extra_float_digits = 0; set bytea_output = 'hex'; set quote_all_identifiers = off; set jit = off;";
/// How the name of a table begins in a [`Schema`].
const TABLE: &str = "table ";

/// A fingerprint of a database's objects, by names such as `index public.orders_item`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Schema {
    definitions: BTreeMap<String, String>,
    /// The tables that the source publishes for this import.
    storage: BTreeMap<String, Storage>,
}

/// The catalog entries that show whether a table's values may have changed outside logical replication.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Storage {
    /// Changes when the table is created again, or leaves the publication and returns.
    membership: String,
    /// Changes at each rewrite.
    file: String,
    /// A digest of each column's number, name and type, and of attributes dropped from composite types.
    /// It ends in `!` if older rows were given a default value.
    columns: Vec<String>,
    /// Changes whenever a column is altered, even to the type that it had.
    edits: String,
}

impl Storage {
    /// Whether rows that were copied in the state `self`, and followed since, may differ from the source's `now`.
    fn is_outdated(&self, now: &Self) -> bool {
        // VACUUM FULL, CLUSTER and TRUNCATE replace the file too, but alter no column.
        let is_rewritten = self.file != now.file && self.edits != now.edits;
        let is_kept = |(old, new): (&String, &String)| old.trim_end_matches('!') == new.trim_end_matches('!');
        let has_old_columns =
            self.columns.len() <= now.columns.len() && self.columns.iter().zip(&now.columns).all(is_kept);
        let has_new_values = now.columns.iter().skip(self.columns.len()).any(|column| column.ends_with('!'));
        self.membership != now.membership || is_rewritten || !has_old_columns || has_new_values
    }
}

impl Schema {
    pub(super) async fn of_source(source: &Source<'_>, publication: &str) -> Result<Self> {
        let rows = source.run(&format!("{FORMATS} set shoal.publication = '{publication}'; {QUERY};")).await?;
        Self::parse(rows.lines()).context("the description of the source's schema is unreadable")
    }

    async fn of_target(database: &str) -> Result<Self> {
        let session = Session::durable(database).await?;
        session.run(&format!("{FORMATS} set shoal.publication = ''")).await?;
        Self::parse(session.texts(QUERY, &[]).await?.iter().map(String::as_str))
    }

    fn parse<'a>(rows: impl Iterator<Item = &'a str>) -> Result<Self> {
        let mut schema = Self::default();
        for row in rows {
            let (name, definition, storage): (String, String, Option<Storage>) = serde_json::from_str(row)?;
            schema.storage.extend(storage.map(|storage| (name.clone(), storage)));
            schema.definitions.insert(name, definition);
        }
        Ok(schema)
    }

    /// Takes on each change of the `source` that has been made `here` too, and describes the others.
    fn reconcile(&mut self, source: &Self, here: &Self) -> Vec<String> {
        let names: BTreeSet<String> = self.definitions.keys().chain(source.definitions.keys()).cloned().collect();
        let mut unresolved = Vec::new();
        for name in names {
            match (self.definitions.get(&name), source.definitions.get(&name)) {
                (old, new) if old == new => {}
                (_, Some(new)) if here.definitions.get(&name) == Some(new) => {
                    self.definitions.insert(name, new.clone());
                }
                (_, None) if !here.definitions.contains_key(&name) => _ = self.definitions.remove(&name),
                (None, _) => unresolved.push(format!("{name} was created")),
                (_, None) => unresolved.push(format!("{name} was dropped")),
                _ => unresolved.push(format!("{name} was altered")),
            }
        }
        unresolved
    }

    /// The starting point for an import that has no record of the source's schema. A table that differs counts as changed.
    fn assumed(source: &Self, here: &Self) -> Self {
        let mut assumed = source.clone();
        assumed.definitions.retain(|name, definition| {
            here.definitions.get(name).is_some_and(|own| own == definition || !source.storage.contains_key(name))
        });
        assumed.storage.retain(|name, _| assumed.definitions.contains_key(name));
        assumed
    }
}

/// The result of comparing the source with the baseline.
#[derive(Default)]
pub(super) struct Drift {
    /// The changes that have not been made here.
    pub(super) unresolved: Vec<String>,
    /// How many tables had outdated rows. Their copy has begun again, or will at the next check.
    pub(super) outdated: usize,
}

/// Records how the published tables are stored. This must precede the copy of their rows.
pub(super) async fn record_storage(source: &Source<'_>, mark: &Mark) -> Result<()> {
    let Some(mut baseline) = Baseline::load().await? else { return Ok(()) };
    baseline.schema.storage = Schema::of_source(source, &mark.name()).await?.storage;
    baseline.save().await
}

/// Compares the source with the baseline. Once both sides have the same definitions, it has outdated tables copied again.
pub(super) async fn check(inside: &Session, source: &Source<'_>, mark: &Mark) -> Result<Drift> {
    let (now, stored) = (Schema::of_source(source, &mark.name()).await?, Baseline::load().await?);
    let mut baseline = match stored.clone() {
        Some(baseline) => baseline,
        None => {
            Baseline { schema: Schema::assumed(&now, &Schema::of_target(&mark.database).await?), ..Baseline::default() }
        }
    };
    let mut drift = Drift::default();
    if baseline.schema.definitions != now.definitions {
        drift.unresolved = baseline.schema.reconcile(&now, &Schema::of_target(&mark.database).await?);
    }
    let is_outdated =
        |name: &String, storage| baseline.schema.storage.get(name).is_none_or(|old| old.is_outdated(storage));
    let outdated = now.storage.iter().filter(|(name, storage)| is_outdated(name, storage));
    let outdated: Vec<&str> = outdated.filter_map(|(name, _)| name.strip_prefix(TABLE)).collect();
    drift.outdated = outdated.len();
    baseline.unresolved.clone_from(&drift.unresolved);
    if drift.unresolved.is_empty() && !outdated.is_empty() {
        for table in follow::copy_again(inside, mark, &outdated).await? {
            baseline.schema.storage.extend(
                now.storage.get_key_value(&format!("{TABLE}{table}")).map(|(name, new)| (name.clone(), new.clone())),
            );
        }
    }
    if stored.as_ref() != Some(&baseline) {
        baseline.save().await?;
    }
    Ok(drift)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn storage(membership: &str, file: &str, columns: &str, edits: &str) -> Storage {
        let columns = columns.split(' ').map(Into::into).collect();
        Storage { membership: membership.into(), file: file.into(), columns, edits: edits.into() }
    }

    fn schema(objects: &[(&str, &str)]) -> Schema {
        let definitions = objects.iter().map(|(name, digest)| (name.to_string(), digest.to_string())).collect();
        Schema { definitions, ..Schema::default() }
    }

    #[test]
    fn a_table_is_copied_again_only_if_ddl_may_have_changed_its_values() {
        for (change, now, is_outdated) in [
            ("VACUUM FULL", storage("1", "2", "a b", "1"), false),
            ("SET NOT NULL", storage("1", "1", "a b!", "2"), false),
            ("ADD COLUMN", storage("1", "1", "a b! c", "2"), false),
            ("ADD COLUMN with a default", storage("1", "1", "a b! c!", "2"), true),
            ("ALTER TYPE to the same type", storage("1", "2", "a b", "2"), true),
            ("DROP COLUMN and ADD COLUMN", storage("1", "1", "a c", "2"), true),
            ("DROP TABLE and CREATE TABLE", storage("2", "1", "a b!", "1"), true),
        ] {
            assert_eq!(storage("1", "1", "a b!", "1").is_outdated(&now), is_outdated, "{change}");
        }
    }

    #[test]
    fn a_change_is_named_until_it_is_made_here_too() {
        let mut baseline = schema(&[("table t", "1"), ("index old", "1"), ("view v", "as 16 prints it")]);
        let source = schema(&[("table t", "2"), ("index new", "1"), ("view v", "as 16 prints it")]);
        let here = schema(&[("table t", "1"), ("index old", "1"), ("view v", "as 17 prints it"), ("index own", "1")]);
        assert_eq!(
            baseline.reconcile(&source, &here),
            ["index new was created", "index old was dropped", "table t was altered"]
        );
        let original = baseline.clone();
        let here = schema(&[("table t", "2"), ("index new", "1"), ("view v", "as 17 prints it")]);
        assert!(baseline.reconcile(&source, &here).is_empty());
        assert_eq!(baseline.reconcile(&original, &here).len(), 3, "undoing it at the source is a change too");
    }

    #[test]
    fn without_a_record_a_table_that_differs_counts_as_changed() {
        let mut source = schema(&[("table t", "2"), ("view v", "as 16 prints it")]);
        source.storage.insert("table t".into(), storage("1", "1", "a", "1"));
        let here = schema(&[("table t", "1"), ("view v", "as 17 prints it")]);
        let mut assumed = Schema::assumed(&source, &here);
        assert!(assumed.storage.is_empty());
        assert_eq!(assumed.reconcile(&source, &here).len(), 1);
    }
}
