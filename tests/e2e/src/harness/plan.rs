//! Which tests a selection picks, and in what order they start.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use shoal_lab::Selection;

use super::{Scope, Test, Tier};

/// One test, or all that share an outage or the demo's cluster. A shard has the whole of a batch or none of it.
pub struct Batch<'a> {
    pub scope: Scope,
    pub tests: Vec<&'a Test>,
}

impl Batch<'_> {
    pub fn is_long(&self) -> bool {
        self.tests.iter().any(|test| test.tier == Tier::Long)
    }

    /// Roughly how many seconds it adds to a run. Only the balance between shards depends on this.
    fn cost(&self) -> u32 {
        let of = |test: &&Test| match (test.scope, test.tier) {
            (Scope::ApiServer, _) => 2,
            (Scope::Namespace, Tier::Long) => 40,
            (Scope::Namespace, _) if test.engine.is_some() => 30,
            (Scope::Namespace, _) => 15,
            (Scope::Outage(_), _) => 35,
            (Scope::Cluster, Tier::Long) => 150,
            (Scope::Cluster, _) => 50,
            (Scope::Demo, _) => 100,
            (Scope::EarlierRelease, _) => 100,
            (Scope::Artifacts, _) => 400,
        };
        self.tests.iter().map(of).sum()
    }
}

/// Roughly how many seconds format, Clippy and `cargo test` add to the first shard.
const COST_OF_CHECKS: u32 = 40;
/// The same for the 10,000 schedules, in the last shard of `--all`.
const COST_OF_SCHEDULES: u32 = 140;

/// Refuses a selection that is probably mistyped: it could run a test that destroys the lab's data, or pass with no test.
pub fn check_selection(tests: &[&Test], selection: &Selection) -> Result<()> {
    for text in selection.filters.iter().chain(&selection.skip) {
        ensure!(!text.trim().is_empty(), "a filter or --skip is empty, and so would match every test");
        ensure!(
            tests.iter().any(|test| test.matches(text)),
            "no end-to-end test has `{text}` in its name; `cargo lab test --all --list` prints the names"
        );
    }
    ensure!(tests.iter().any(|test| is_selected(test, selection)), "--skip leaves out every selected end-to-end test");
    Ok(())
}

fn is_selected(test: &Test, selection: &Selection) -> bool {
    let matches = |texts: &[String]| texts.iter().any(|text| test.matches(text));
    let is_wanted = if selection.filters.is_empty() {
        selection.all || test.tier == Tier::Core
    } else {
        matches(&selection.filters)
    };
    is_wanted && !matches(&selection.skip)
}

/// The selected tests of the selected shard, the costliest first. The order in which `tests` come does not matter.
pub fn plan<'a>(tests: impl IntoIterator<Item = &'a Test>, selection: &Selection) -> Vec<Batch<'a>> {
    let mut tests: Vec<_> = tests.into_iter().filter(|test| is_selected(test, selection)).collect();
    tests.sort_by_cached_key(|test| test.name());
    let mut batches: Vec<Batch> = Vec::new();
    for test in tests {
        match batches
            .iter_mut()
            .find(|batch| batch.scope == test.scope && matches!(test.scope, Scope::Outage(_) | Scope::Demo))
        {
            Some(shared) => shared.tests.push(test),
            None => batches.push(Batch { scope: test.scope, tests: vec![test] }),
        }
    }
    batches.sort_by_key(|batch| Reverse(batch.cost()));

    let shard = selection.shard.unwrap_or_default();
    let mut loads = vec![0; shard.count];
    if selection.filters.is_empty() {
        loads[0] += COST_OF_CHECKS;
        loads[shard.count - 1] += if selection.all { COST_OF_SCHEDULES } else { 0 };
    }
    batches.retain(|batch| {
        let lightest = (0..shard.count).min_by_key(|index| loads[*index]).unwrap_or_default();
        loads[lightest] += batch.cost();
        lightest + 1 == shard.number
    });
    batches
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::harness::Fault;

    fn test(function: &str, tier: Tier, scope: Scope) -> Test {
        let function = function.to_owned().leak();
        Test { module: "e2e::file", function, engine: None, tier, scope, body: |_, _| Box::pin(async { Ok(()) }) }
    }

    fn batches<'a>(tests: impl IntoIterator<Item = &'a Test>, arguments: &str) -> Vec<Batch<'a>> {
        plan(tests, &Selection::parse_from(format!("test {arguments}").split_whitespace()))
    }

    fn names<'a>(tests: impl IntoIterator<Item = &'a Test>, arguments: &str) -> Vec<&'static str> {
        batches(tests, arguments).into_iter().flat_map(|batch| batch.tests).map(|test| test.function).collect()
    }

    fn many() -> Vec<Test> {
        let scopes = [Scope::Namespace, Scope::Cluster, Scope::Namespace, Scope::ApiServer];
        let tiers = [Tier::Core, Tier::Full, Tier::Long];
        let shared = (0..3).map(|number| test(&format!("shared{number}"), Tier::Full, Scope::Outage(Fault::NodeOff)));
        (0..150)
            .map(|number| test(&format!("t{number}"), tiers[number % 3], scopes[number % 4]))
            .chain(shared)
            .collect()
    }

    #[test]
    fn a_tier_picks_the_tests_unless_a_filter_does() {
        let tests = [("a", Tier::Core), ("b", Tier::Full), ("c", Tier::Long)]
            .map(|(name, tier)| test(name, tier, Scope::Namespace));
        for (arguments, wanted) in [
            ("", &["a"][..]),
            ("--all", &["c", "a", "b"]),
            ("--all --skip ::b", &["c", "a"]),
            ("file::b", &["b"]),
            ("File::B", &["b"]),
            ("long", &[]),
            ("[long] ::a", &["c", "a"]),
            ("nothing", &[]),
        ] {
            assert_eq!(names(&tests, arguments), wanted, "{arguments}");
        }
    }

    #[test]
    fn a_mistyped_selection_is_refused() {
        let only = test("only", Tier::Core, Scope::Namespace);
        let check = |words: &[&str]| check_selection(&[&only], &Selection::parse_from([&["test"], words].concat()));
        check(&["only", "[core]"]).unwrap();
        for (words, cause) in [
            (&["only", "other"][..], "`other`"),
            (&["--skip", "other"], "`other`"),
            (&[" "], "empty"),
            (&["--skip", "only"], "leaves out every"),
        ] {
            assert!(check(words).unwrap_err().to_string().contains(cause), "{words:?}");
        }
    }

    #[test]
    fn every_test_is_in_exactly_one_shard_whatever_order_the_linker_gave_them() {
        let tests = many();
        let mut wanted: Vec<_> = tests.iter().map(|test| test.function).collect();
        wanted.sort();
        for count in [1, 2, 3, 7, 100] {
            let shard = |number: usize| match format!("--all --shard {number}/{count}") {
                arguments if number.is_multiple_of(2) => names(&tests, &arguments),
                arguments => names(tests.iter().rev(), &arguments),
            };
            let mut found: Vec<_> = (1..=count).flat_map(shard).collect();
            found.sort();
            assert_eq!(found, wanted, "{count} shards");
        }
    }

    #[test]
    fn shards_cost_about_the_same_and_an_outage_strikes_in_only_one() {
        let tests = many();
        let shards = [1, 2, 3, 4].map(|number| batches(&tests, &format!("--all --shard {number}/4")));
        let mut costs = shards.each_ref().map(|shard| shard.iter().map(Batch::cost).sum::<u32>());
        costs[0] += COST_OF_CHECKS;
        costs[3] += COST_OF_SCHEDULES;
        assert!(costs.iter().all(|cost| cost.abs_diff(costs[0]) <= 15), "{costs:?}");
        let shared = shards.iter().flatten().filter(|batch| matches!(batch.scope, Scope::Outage(_)));
        assert_eq!(Vec::from_iter(shared.map(|batch| batch.tests.len())), [3]);
    }
}
