//! What every part of the model shares: the clock, the dice, the trace and the first violation.

use std::{fmt, time::Duration};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use shoal_api::Time;

use crate::{Fault, Model, Sabotage, weather::Weather};

/// A moment since the schedule began, or a length of time.
pub(crate) type Millis = u64;

const EPOCH: i64 = 1_800_000_000_000;

/// The promise that was broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// A leader lacks a commit that was acknowledged.
    CommitLost,
    /// A leader lacks a commit that a client read from an earlier one.
    ReadVanished,
    /// Two members could acknowledge a commit at the same moment.
    TwoLeaders,
    /// Enough voters to finish an election lack an acknowledged commit.
    ThinlyHeld,
    /// The term on the `-rw` slice went back.
    RouteWentBack,
    /// The API server refused a write as invalid, or the model cannot serve it.
    BadWrite,
    /// The faults stopped, and the spec was not reached or the writes went on.
    NeverSettled,
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// Which one.
    pub breach: Breach,
    /// What was seen.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.breach, self.detail)
    }
}

pub(crate) struct Env {
    pub(crate) now: Millis,
    dice: Xoshiro256PlusPlus,
    pub(crate) weather: Weather,
    /// Whether faults are being injected.
    pub(crate) stormy: bool,
    pub(crate) model: Model,
    pub(crate) sabotage: Option<Sabotage>,
    pub(crate) failure_timeout: Millis,
    /// Whether anything has happened in this tick. Time passes in longer strides while nothing does.
    pub(crate) busy: bool,
    /// The site that has just passed a delicate point, which is the best moment for a fault.
    pub(crate) cue: Option<usize>,
    pub(crate) trace: Option<Vec<String>>,
    pub(crate) violation: Option<Violation>,
    serial: u32,
}

/// Adds a line to the trace. Its arguments are evaluated only in a replay.
macro_rules! note {
    ($env:expr, $($text:tt)+) => {{
        $env.busy = true;
        if $env.trace.is_some() {
            let line = format!("{:7.3} {}", $env.now as f64 / 1000.0, format_args!($($text)+));
            $env.trace.get_or_insert_default().push(line);
        }
    }};
}
pub(crate) use note;

impl Env {
    pub(crate) fn new(seed: u64, model: Model, sabotage: Option<Sabotage>, traced: bool) -> Self {
        Self {
            now: 0,
            dice: Xoshiro256PlusPlus::seed_from_u64(seed),
            weather: Weather::default(),
            stormy: false,
            model,
            sabotage,
            failure_timeout: 1000,
            busy: false,
            cue: None,
            trace: traced.then(Vec::new),
            violation: None,
            serial: 0,
        }
    }

    pub(crate) fn time(&self) -> Time {
        Time::from_timestamp_millis(EPOCH + self.now as i64).unwrap_or_default()
    }

    pub(crate) fn uptime(&self) -> Duration {
        Duration::from_millis(self.now)
    }

    /// A number that this schedule has not had before.
    pub(crate) fn serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub(crate) fn between(&mut self, least: u64, most: u64) -> u64 {
        self.dice.random_range(least..=most)
    }

    /// A place in a list or a log, both ends included.
    pub(crate) fn index(&mut self, least: usize, most: usize) -> usize {
        self.between(least as u64, most as u64) as usize
    }

    pub(crate) fn one_in(&mut self, odds: u64) -> bool {
        self.between(1, odds) == 1
    }

    pub(crate) fn pick<T: Clone>(&mut self, among: &[T]) -> Option<T> {
        let last = among.len().checked_sub(1)?;
        Some(among[self.index(0, last)].clone())
    }

    /// Whether a fault of this schedule's weather strikes here.
    pub(crate) fn risk(&mut self, fault: Fault, odds: u64) -> bool {
        self.stormy && self.weather.has(fault) && self.one_in(odds)
    }

    /// Whether something that is ready waits for another tick, so that a storm tries other orders.
    pub(crate) fn dawdles(&mut self) -> bool {
        self.stormy && self.one_in(4)
    }

    /// When something ends that usually takes up to `usual`.
    pub(crate) fn after(&mut self, usual: Millis) -> Millis {
        let stall = if self.risk(Fault::Slowness, 12) { self.between(0, self.failure_timeout * 3) } else { 0 };
        self.now + self.between(0, usual) + stall
    }

    pub(crate) fn without(&self, rule: Sabotage) -> bool {
        self.sabotage == Some(rule)
    }

    pub(crate) fn violate(&mut self, breach: Breach, detail: String) {
        note!(self, "VIOLATION {breach:?}: {detail}");
        self.violation.get_or_insert(Violation { breach, detail });
    }
}
