//! Objects that need more than one statement to make sense, from templates.
//!
//! In a template, a line `-- feature: NAME` begins a feature, with ` (since MAJOR)` if older versions lack it, or
//! ` (always)` if every seed has it. Each line `-- then` begins a later step. A seed picks its features, the round of
//! each step, and one of each `<<this | that>>`.

use super::{Dice, LAST_ROUND};

pub(super) const OWNER: &str = concat!(include_str!("relations.sql"), include_str!("routines.sql"));
pub(super) const SUPERUSER: &str = include_str!("superuser.sql");

/// The steps that fall into this round.
pub(super) fn statements(template: &str, seed: u64, major: u32, round: u32) -> String {
    let mut script = String::new();
    for (title, steps) in template.split("-- feature: ").skip(1).filter_map(|feature| feature.split_once('\n')) {
        let mut dice = Dice::new(seed, title);
        let since = title.split_once("(since ").and_then(|(_, rest)| rest.trim_end_matches(')').parse().ok());
        if since > Some(major) || !(title.ends_with("(always)") || dice.chance(50)) {
            continue;
        }
        // Half of them begin before the base backup, and the others exist only in the WAL.
        let mut due = if dice.chance(50) { 0 } else { dice.number(1..=LAST_ROUND) };
        for step in steps.split("-- then\n") {
            let step = dice.expand(step);
            if due == round {
                script += &step;
            }
            due += dice.number(0..=1);
        }
    }
    script
}
