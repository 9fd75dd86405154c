//! What the runtime counts.

use std::{collections::BTreeMap, sync::Arc};

use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry,
    core::{Collector, Desc},
    exponential_buckets,
    proto::MetricFamily,
};

use super::{Hosted, Stage, cache::Caches};

/// One figure about one database.
pub struct Gauge {
    /// The metric's name.
    pub name: &'static str,
    /// What it means.
    pub help: &'static str,
    /// Its value.
    pub value: f64,
}

/// Reads gauges from the caches at each scrape, so that they outlast a restart and go with their objects.
pub(super) struct Readings {
    pub(super) caches: Arc<Caches>,
    pub(super) controllers: Vec<Arc<dyn Hosted>>,
}

impl Collector for Readings {
    fn desc(&self) -> Vec<&Desc> {
        Vec::new()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let mut families = BTreeMap::new();
        for (key, gauge) in self.controllers.iter().flat_map(|controller| controller.measure(&self.caches.world())) {
            let new = || GaugeVec::new(Opts::new(gauge.name, gauge.help), &["namespace", "database"]).ok();
            if let Some(family) = families.entry(gauge.name).or_insert_with(new) {
                family.with_label_values(&[key.namespace, key.group]).set(gauge.value);
            }
        }
        families.values().flatten().flat_map(Collector::collect).collect()
    }
}

#[derive(Clone)]
pub(crate) struct Metrics {
    pub(crate) passes: IntCounterVec,
    pub(crate) writes: IntCounterVec,
    pub(crate) latency: HistogramVec,
    pub(super) queued: IntGaugeVec,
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
        let queued = Opts::new("shoal_queue_depth", "Objects that have changed, and wait for a pass.");
        let queued = IntGaugeVec::new(queued, &["controller"])?;
        registry.register(Box::new(queued.clone()))?;
        Ok(Self {
            queued,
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
