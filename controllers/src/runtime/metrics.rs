//! What the runtime counts.

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, exponential_buckets};

use super::Stage;

pub(super) struct Metrics {
    pub(super) passes: IntCounterVec,
    pub(super) writes: IntCounterVec,
    pub(super) latency: HistogramVec,
    stages: HistogramVec,
}

impl Metrics {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name: &str, help: &str, labels: &[&str]| {
            let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(counter.clone())).map(|()| counter)
        };
        let histogram = |name: &str, help: &str, label: &str| {
            let options = HistogramOpts::new(name, help).buckets(exponential_buckets(0.005, 2.0, 13)?);
            let histogram = HistogramVec::new(options, &[label])?;
            registry.register(Box::new(histogram.clone())).map(|()| histogram)
        };
        Ok(Self {
            passes: counter(
                "shoal_reconciles_total",
                "Passes, by result: ok, stale or error.",
                &["controller", "result"],
            )?,
            writes: counter("shoal_api_writes_total", "Writes that a controller sent.", &["controller"])?,
            latency: histogram("shoal_reconcile_seconds", "How long a pass took, with its writes.", "controller")?,
            stages: histogram(
                "shoal_failover_stage_seconds",
                "How long each stage of a change of leader took.",
                "stage",
            )?,
        })
    }

    pub(super) fn stage(&self, stage: Stage, took: chrono::TimeDelta) {
        let name = format!("{stage:?}").to_lowercase();
        self.stages.with_label_values(&[name]).observe(took.as_seconds_f64().max(0.0));
    }
}
