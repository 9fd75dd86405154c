//! What the installed managers export.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::Lab;

/// Every sample, by the replica's pod and the series with its labels.
#[derive(Default)]
pub struct Metrics(BTreeMap<(String, String), f64>);

impl Metrics {
    /// Takes in what one replica's endpoint has answered.
    pub fn add(&mut self, replica: &str, text: &str) -> Result<()> {
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').with_context(|| format!("this is no sample: {line}"))?;
            self.0.insert((replica.to_owned(), series.to_owned()), value.parse()?);
        }
        Ok(())
    }

    /// The sum, over all replicas, of the series that start with `series`.
    pub fn sum(&self, series: &str) -> f64 {
        self.rise_since(&Self::default(), series)
    }

    /// How much that sum has grown. A replica that has started again since takes nothing away.
    pub fn rise_since(&self, earlier: &Self, series: &str) -> f64 {
        let samples = self.0.iter().filter(|((_, name), _)| name.starts_with(series));
        samples.map(|(key, value)| (value - earlier.0.get(key).unwrap_or(&0.0)).max(0.0)).sum()
    }
}

impl Lab {
    /// Reads `/metrics` of every replica.
    pub async fn manager_metrics(&self) -> Result<Metrics> {
        let managers = "--selector=app.kubernetes.io/name=shoal-manager";
        let names = "--output=jsonpath={.items[*].metadata.name}";
        let mut metrics = Metrics::default();
        for pod in self.kubectl(&["get", "pods", "--namespace=shoal-system", managers, names]).await?.split_whitespace()
        {
            metrics
                .add(pod, &self.proxied(&format!("namespaces/shoal-system/pods/{pod}:8080/proxy/metrics")).await?)?;
        }
        Ok(metrics)
    }
}
