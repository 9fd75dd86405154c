//! What a base backup saw in the database, and the comparison of a drill's restored copy with it.

use std::{collections::BTreeMap, io::Read};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use shoal_api::CopyId;
use shoal_archive::{catalog::Plan, layout::Item};

use super::worker::{Bench, patiently};

/// How many differences a message names.
const NAMED: usize = 4;
/// The most characters of a definition that a message quotes.
const QUOTED: usize = 160;

/// Each object's name as a message gives it, such as `index orders.by_name`, and its definition, count or digest. Messages
/// quote both, so neither may hold a user's rows, documents or keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contents(pub(crate) BTreeMap<String, String>);

impl Contents {
    /// Fails unless `restored` has each of these objects unchanged. It may have others, which the backup could not
    /// record exactly.
    pub(crate) fn check(&self, restored: &Self) -> Result<()> {
        let quote = |text: &str| text.chars().take(QUOTED).collect::<String>();
        let difference = |(name, recorded): (&String, &String)| match restored.0.get(name) {
            None => Some(format!("{name} is missing")),
            Some(found) if found != recorded => Some(format!("{name} is {}, not {}", quote(found), quote(recorded))),
            Some(_) => None,
        };
        let differences: Vec<String> = self.0.iter().filter_map(difference).collect();
        if differences.is_empty() {
            return Ok(());
        }
        let more = differences.len().checked_sub(NAMED).filter(|more| *more > 0);
        bail!(
            "the restored data differs from what the backup recorded: {}{}",
            differences[..differences.len().min(NAMED)].join("; "),
            more.map(|more| format!("; and {more} more")).unwrap_or_default()
        )
    }
}

/// Stores what the base backup `name` saw. It is encrypted, since it has the names of a user's objects.
pub(super) fn store(bench: &Bench, line: &CopyId, name: &str, contents: &Contents) -> Result<()> {
    let (key, bytes) = (Item::Contents(name.to_owned()).key(line), serde_json::to_vec(contents)?);
    patiently(|| bench.archive.seal(&key, |out| Ok(out.write_all(&bytes)?))).map(drop)
}

/// What a plan's base backup saw. `None` if its manifest says that it recorded nothing.
pub(crate) fn load(bench: &Bench, plan: &Plan) -> Result<Option<Contents>> {
    let (key, mut contents) = (Item::Contents(plan.base.clone()).key(&plan.line), None);
    if plan.manifest.has_contents {
        let mut read = |from: &mut dyn Read| Ok(serde_json::from_reader(from).map(|read| contents = Some(read))?);
        patiently(|| bench.archive.unseal(&key, &mut read))?;
    }
    Ok(contents)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_changed_object_is_named_and_a_further_one_is_not() {
        let of = |pairs: &[(&str, &str)]| Contents(pairs.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect());
        let recorded = of(&[("index a", "v2"), ("table b", "7 rows")]);
        assert!(recorded.check(&of(&[("index a", "v2"), ("table b", "7 rows"), ("table c", "")])).is_ok());
        let said = recorded.check(&of(&[("index a", "v1")])).unwrap_err().to_string();
        assert!(said.ends_with("index a is v1, not v2; table b is missing"), "{said}");
    }
}
