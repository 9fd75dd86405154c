//! Runs many schedules, on every processor.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use crate::{Fault, Schedule, Violation};

/// What a search came to.
#[derive(Debug, Default)]
pub struct Findings {
    /// How many schedules ran.
    pub schedules: u64,
    /// The seeds that broke a promise.
    pub failures: BTreeMap<u64, Violation>,
    /// How often each fault struck.
    pub faults: BTreeMap<Fault, u64>,
    /// How many elections there were.
    pub elections: u64,
    /// How many commits were acknowledged.
    pub commits: u64,
    /// How many schedules took a `recover` Operation to settle.
    pub recoveries: u64,
}

/// Runs `pattern` with each of the seeds, until `enough` have failed in a way that counts for it.
pub fn search(pattern: Schedule, seeds: Range<u64>, enough: usize) -> Findings {
    let (next, findings) = (AtomicU64::new(seeds.start), Mutex::new(Findings::default()));
    let counts =
        |violation: &Violation| pattern.sabotage.is_none_or(|rule| rule.breaches().contains(&violation.breach));
    let work = || {
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end {
                return;
            }
            let run = std::panic::catch_unwind(|| Schedule { seed, ..pattern }.run(false));
            let run = run.unwrap_or_else(|_| panic!("seed {seed} panicked"));
            let mut findings = findings.lock().unwrap_or_else(PoisonError::into_inner);
            findings.schedules += 1;
            findings.elections += u64::from(run.terms.saturating_sub(1));
            findings.commits += run.commits as u64;
            findings.recoveries += u64::from(run.recovered);
            run.faults.into_iter().for_each(|fault| *findings.faults.entry(fault).or_default() += 1);
            findings.failures.extend(run.violation.filter(counts).map(|violation| (seed, violation)));
            if findings.failures.len() >= enough {
                return;
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    findings.into_inner().unwrap_or_else(PoisonError::into_inner)
}
