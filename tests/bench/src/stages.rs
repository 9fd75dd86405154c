//! Where the time of Shoal's failovers goes, by the managers' own metrics.

use std::fmt;

use anyhow::Result;
use shoal_lab::{Lab, eventually};

use crate::arena::PATIENCE;
use crate::table::median;

const NAMES: [&str; 5] = ["detect", "fence", "elect", "promote", "route"];

/// For each stage, its seconds in each trial.
#[derive(Default)]
pub struct Stages([Vec<f64>; NAMES.len()]);

impl Stages {
    /// Runs a trial, and notes how long each stage took in it.
    pub async fn time<T>(&mut self, lab: &Lab, trial: impl Future<Output = Result<T>>) -> Result<T> {
        let read = || eventually("every manager answers", PATIENCE, || lab.manager_metrics());
        let before = read().await?;
        let result = trial.await?;
        let after = read().await?;
        for (name, samples) in NAMES.iter().zip(&mut self.0) {
            samples.push(after.rise_since(&before, &format!("shoal_failover_stage_seconds_sum{{stage=\"{name}\"")));
        }
        Ok(result)
    }
}

impl fmt::Display for Stages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let medians = self.0.iter().map(|samples| median(samples).unwrap_or_default());
        let cells: Vec<_> = NAMES.iter().zip(medians).map(|(name, seconds)| format!("{name} {seconds:.2} s")).collect();
        f.write_str(&cells.join(", "))
    }
}
