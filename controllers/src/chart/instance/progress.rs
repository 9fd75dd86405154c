//! When a release's rollout last made progress. The ChartService's `timeout` counts from then, so that a workload which
//! replaces its pods one at a time is not rolled back half-way.

use anyhow::Result;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{Api, api::ListParams, core::Selector};
use serde::Deserialize;
use serde_json::Value;
use shoal_api::{Span, Time};

use super::access::Access;
use crate::meta::Meta;

pub(super) async fn pods_of(access: &Access<'_>, workload: &Value) -> Result<Vec<Pod>> {
    let selector = Selector::try_from(LabelSelector::deserialize(&workload["spec"]["selector"])?)?;
    let pods = Api::<Pod>::namespaced(access.client.clone(), access.namespace);
    match pods.list(&ListParams::default().labels_from(&selector)).await {
        // A narrow clusterRole need not include pods.
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(Vec::new()),
        listed => Ok(listed?.items),
    }
}

/// `applied` is when Helm was done.
pub(super) async fn last(access: &Access<'_>, workloads: &[Value], applied: Time, timeout: Span) -> Result<Time> {
    let mut last = applied;
    for workload in workloads {
        last = last.max(of_workload(workload, &pods_of(access, workload).await?, applied, timeout));
    }
    Ok(last)
}

/// A rollout starts or stops a pod only once the one before it is ready, so either counts as progress. Pods that are
/// evicted and replaced for ever would look the same, so each pod that the workload wants adds at most one `timeout`.
fn of_workload(workload: &Value, pods: &[Pod], applied: Time, timeout: Span) -> Time {
    let wanted = workload["spec"]["replicas"].as_u64().or(workload["status"]["desiredNumberScheduled"].as_u64());
    let allowance = Span(timeout.0.saturating_mul(wanted.unwrap_or(1).try_into().unwrap_or(u32::MAX)));
    // A deletion timestamp is the end of the pod's grace period.
    let stopped = |pod: &Pod| Time::from_timestamp(pod.metadata.deletion_timestamp.as_ref()?.0.as_second(), 0);
    let latest = pods.iter().map(|pod| stopped(pod).unwrap_or(pod.created())).fold(applied, Time::max);
    allowance.after(applied).map_or(latest, |limit| latest.min(limit))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_pod_that_is_replaced_restarts_the_timeout_but_not_for_ever() {
        let at = |seconds| Time::from_timestamp(seconds, 0).unwrap();
        for (pods, wanted) in [
            (vec![], 1000),
            (vec![(5, None)], 1000),
            (vec![(5, None), (1050, None), (1110, None)], 1110),
            (vec![(5, Some(1140)), (1050, None)], 1140),
            (vec![(9000, None)], 1180),
        ] {
            let pod = |(created, deleted): &(i64, Option<i64>)| {
                let metadata = json!({"creationTimestamp": at(*created), "deletionTimestamp": deleted.map(at)});
                serde_json::from_value(json!({"metadata": metadata})).unwrap()
            };
            let (workload, found) = (json!({"spec": {"replicas": 3}}), Vec::from_iter(pods.iter().map(pod)));
            assert_eq!(of_workload(&workload, &found, at(1000), Span::seconds(60)), at(wanted), "{pods:?}");
        }
    }
}
