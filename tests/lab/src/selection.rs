//! What `cargo lab test` and the program with the end-to-end tests tell each other.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use anyhow::{Context, Result};

/// Which end-to-end tests to run.
#[derive(Clone, Debug, Default, PartialEq, clap::Parser)]
pub struct Selection {
    /// Also run every other end-to-end test, and 10,000 simulated schedules
    #[arg(long)]
    pub all: bool,
    /// Run only part K of N. Format, Clippy and `cargo test` are in part 1, and the 10,000 schedules in part N
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// Leave out the end-to-end tests whose names contain this text
    #[arg(long, value_name = "TEXT")]
    pub skip: Vec<String>,
    /// How many end-to-end tests run at once. Defaults to 3
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Run only the end-to-end tests, of any tier, whose names contain one of these. `[long]` picks a tier
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
}

impl Selection {
    /// The command line that parses to this.
    pub fn arguments(&self) -> Vec<String> {
        let Self { all, shard, skip, jobs, filters } = self;
        let mut words = Vec::from_iter(all.then(|| "--all".to_owned()));
        words.extend(shard.map(|shard| format!("--shard={shard}")));
        words.extend(skip.iter().map(|text| format!("--skip={text}")));
        words.extend(jobs.map(|jobs| format!("--jobs={jobs}")));
        [&words, &["--".to_owned()][..], filters].concat()
    }
}

/// One of several parts of a test run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 1 to `count`.
    pub number: usize,
    pub count: usize,
}

impl Shard {
    const MOST: usize = 100;
}

impl Default for Shard {
    fn default() -> Self {
        Self { number: 1, count: 1 }
    }
}

impl FromStr for Shard {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        let parse = |(number, count): (&str, &str)| {
            Some(Self { number: number.trim().parse().ok()?, count: count.trim().parse().ok()? })
        };
        let is_valid = |shard: &Self| (1..=shard.count).contains(&shard.number) && shard.count <= Self::MOST;
        let shard = typed.split_once('/').and_then(parse).filter(is_valid);
        shard.with_context(|| format!("give K/N, such as 2/4, with K from 1 to N and N at most {}", Self::MOST))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.count)
    }
}

/// What the lab starts for an end-to-end test, in the order in which it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Environment {
    /// An API server with the chart's CRDs, roles, policies and catalog. It has no nodes, and so no manager.
    ApiServer,
    /// A new cluster as `cargo lab demo` starts it.
    Demo,
    /// A new cluster without Shoal, and a release built from this checkout.
    Artifacts,
    /// A new cluster without Shoal, and a build of the last release.
    EarlierRelease,
    /// The cluster, with this checkout installed.
    Cluster,
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn a_selection_survives_the_command_line() {
        for line in ["test", "test --all --shard 2/4 --skip a --skip=-b --jobs 2 [long] -- -c"] {
            let selection = Selection::parse_from(line.split(' '));
            assert_eq!(Selection::parse_from([vec!["test".into()], selection.arguments()].concat()), selection);
        }
    }

    #[test]
    fn a_shard_is_one_of_its_count() {
        for typed in ["2/4", " 2 / 4 ", "02/04"] {
            assert_eq!(typed.parse::<Shard>().unwrap(), Shard { number: 2, count: 4 });
        }
        for typed in ["", "2", "0/4", "5/4", "1/0", "-1/4", "1/2/3", "1/1000000000000"] {
            assert!(typed.parse::<Shard>().is_err(), "{typed}");
        }
    }
}
