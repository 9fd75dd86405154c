//! Judges restores independently of Shoal. An [`Oracle`] fills a database from seeds and describes it with the engine's own
//! tools, and [`check`] sends that data down every path that copies it.

mod journey;
pub mod mongodb;
pub mod postgresql;
pub mod valkey;

use std::{collections::BTreeMap, ops::RangeInclusive};

use anyhow::{Context, Result, bail};
pub use journey::{Recorded, check};
use serde_json::Value;
use shoal_lab::Engine;

use crate::{Db, Tenant};

/// Overrides the seeds of every oracle test, as `FIRST-LAST` or as one number.
pub const SEEDS_VARIABLE: &str = "SHOAL_SEEDS";
/// How many differences a failure shows.
const SHOWN: usize = 12;

/// All that can be said about a database: each object's name, and its definition or a digest of its data.
pub type Description = BTreeMap<String, String>;

/// How a copy was made. The docs say what each way does not carry over, and a description leaves that out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Restore,
    Import,
    Upgrade,
}

/// One engine's generator and comparison. All of its seeds share one Database.
#[expect(async_fn_in_trait, reason = "tests run on one thread")]
pub trait Oracle {
    fn engine(&self) -> Engine;

    /// Publishes the Releases, and returns the Plan's fields. The first Release is the one to start on.
    async fn plan(&self, tenant: &Tenant) -> Result<Value>;

    /// The spec of the Database and of its copies, without `plan` and `source`.
    fn spec(&self) -> Value;

    /// Makes one round of changes. Round 0 comes before the base backup, and later rounds are only in the log.
    async fn generate(&self, db: &Db, round: u32) -> Result<()>;

    /// Two databases are the same if their descriptions for the same `way` are.
    async fn describe(&self, db: &Db, way: Way) -> Result<Description>;

    /// Imports the data into new Databases on `plan` and compares them, if the engine has an import.
    async fn check_import(&self, db: &Db, plan: &str) -> Result<()>;

    /// Readies the data for a major upgrade, and returns the `version` to go to. `None` if the lab has no later one.
    async fn prepare_upgrade(&self, db: &Db) -> Result<Option<String>>;
}

/// These seeds, unless [`SEEDS_VARIABLE`] names others.
pub fn seeds(usual: RangeInclusive<u64>) -> Result<RangeInclusive<u64>> {
    let Ok(text) = std::env::var(SEEDS_VARIABLE) else { return Ok(usual) };
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    let seeds = first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| first..=last);
    seeds.filter(|seeds| !seeds.is_empty()).with_context(|| format!("{SEEDS_VARIABLE} must be such as 7 or 1-10"))
}

/// Fails, naming the objects, unless a copy has exactly what its source had.
pub fn compare(source: &Description, copy: &Description) -> Result<()> {
    anyhow::ensure!(!source.is_empty(), "the source's description is empty");
    let names = source.keys().chain(copy.keys().filter(|name| !source.contains_key(*name)));
    let differing: Vec<&String> = names.filter(|name| source.get(*name) != copy.get(*name)).collect();
    if differing.is_empty() {
        return Ok(());
    }
    let show = |name: &&String| format!("\n{name}\n  source: {:?}\n  copy:   {:?}", source.get(*name), copy.get(*name));
    bail!("{} objects differ:{}", differing.len(), differing.iter().take(SHOWN).map(show).collect::<String>())
}
