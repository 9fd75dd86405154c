//! Turns seeds into psql scripts, without any I/O.
//!
//! A seed has two schemas. The one in its [`Locale`]'s database holds what an ordinary owner can make, and is imported
//! too. The one in the database `privileged` holds what takes a superuser, or what an import refuses.

mod cluster;
mod columns;
mod features;
mod tables;

use std::ops::RangeInclusive;

use cluster::PRIVILEGED;
pub use cluster::{Locale, decide_prepared};
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// Owns the databases of the locales, and is no superuser.
pub const OWNER: &str = "oracle_owner";
/// Objects are made and changed in rounds 0 to this one.
const LAST_ROUND: u32 = 3;

/// The statements of one round, for a superuser's psql on this major version.
pub fn script(seeds: &RangeInclusive<u64>, major: u32, round: u32) -> String {
    let locales = Locale::of_seeds(seeds, major);
    let mut script = cluster::begin_round(&locales, *seeds.start(), major, round);
    for seed in seeds.clone() {
        let (schema, database) = (schema_name(seed), Locale::of(seed, major).database);
        let enter = |database: &str, role: &str| {
            let create = if round == 0 { format!("create schema {schema};") } else { String::new() };
            format!("\\connect {database}\nset role {role}; {create} set search_path = {schema}, public;\n")
        };
        let parts = [
            format!("\\warn seed {seed}, round {round}\n"),
            enter(database, OWNER),
            tables::statements(seed, round),
            features::statements(features::OWNER, seed, major, round),
            enter(PRIVILEGED, "postgres"),
            features::statements(features::SUPERUSER, seed, major, round),
        ];
        script += &parts.concat().replace("$SCHEMA", &schema).replace("$SEED", &seed.to_string());
    }
    // The lab's 16 is built without LZ4.
    script.replace("$LZ4", if major < 17 { "pglz" } else { "lz4" }) + &cluster::end_round(&locales, round)
}

/// As SQL. Three in four need their quotes.
fn schema_name(seed: u64) -> String {
    match seed % 4 {
        0 => format!("seed_{seed}"),
        1 => format!("\"Seed {seed}\""),
        2 => format!("\"séed.{seed}\""),
        _ => format!("\"seed's \"\"{seed}\"\"\""),
    }
}

/// Random choices that a seed and a purpose fix.
struct Dice(StdRng);

impl Dice {
    fn new(seed: u64, purpose: &str) -> Self {
        let mixed = purpose.bytes().fold(seed, |mixed, byte| mixed.wrapping_mul(1_000_003).wrapping_add(byte.into()));
        Self(StdRng::seed_from_u64(mixed))
    }

    fn number(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.random_range(range)
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.number(1..=100) <= percent
    }

    fn index(&mut self, length: usize) -> usize {
        self.0.random_range(0..length)
    }

    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.index(choices.len())]
    }

    /// Replaces each `<<one | another>>` with one of its choices, innermost first. A choice may be empty.
    fn expand(&mut self, template: &str) -> String {
        let mut text = template.to_owned();
        while let Some(start) = text.rfind("<<") {
            let length = text[start..].find(">>").expect("a template's choice is not closed");
            let choices: Vec<&str> = text[start + 2..start + length].split(" | ").collect();
            let choice = self.pick(&choices).trim().to_owned();
            text.replace_range(start..start + length + 2, &choice);
        }
        text
    }
}
