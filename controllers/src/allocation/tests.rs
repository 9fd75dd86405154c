use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use shoal_api::{Bytes, Database, Member, Operation};

use crate::fixture::*;

fn asking(memory: &str, members: u32) -> Cluster {
    let mut cluster = Cluster::healthy(members);
    cluster.engine(1, |_| {});
    cluster.ask(json!({"resources": {"requests": {"memory": memory}}}));
    cluster
}

fn kubelet_applies(cluster: &mut Cluster, memory: &str) {
    let resources = json!({"requests": {"cpu": "100m", "memory": memory}});
    let container =
        json!({"name": "engine", "image": "", "imageID": "", "ready": true, "restartCount": 0, "resources": resources});
    cluster.patch::<Pod>("orders-1", json!({"status": {"containerStatuses": [container]}}));
    cluster.engine(1, |engine| engine.memory = memory.parse().ok());
    cluster.settle();
}

#[test]
fn memory_goes_only_once_the_engine_can_do_without() {
    let mut cluster = asking("256Mi", 1);
    cluster.settle();
    assert_eq!(cluster.resizes, 0);
    cluster.engine(1, |engine| engine.memory = Some(Bytes::mebi(256)));
    cluster.settle();
    assert_eq!((cluster.resizes, cluster.ready::<Database>(NAME).reason.as_str()), (1, "Resizing"));
    kubelet_applies(&mut cluster, "256Mi");
    assert!(cluster.names::<Operation>().is_empty() && cluster.ready::<Database>(NAME).reason == "Healthy");
}

#[test]
fn suspend_holds_a_resize_back_and_it_is_done_in_place_afterwards() {
    let mut cluster = asking("256Mi", 1);
    cluster.settle();
    cluster.ask(json!({"suspend": true}));
    cluster.engine(1, |engine| engine.memory = Some(Bytes::mebi(256)));
    cluster.settle();
    cluster.wait(600);
    cluster.settle();
    assert_eq!(cluster.resizes, 0);

    cluster.ask(json!({"suspend": false}));
    cluster.settle();
    assert_eq!((cluster.resizes, cluster.names::<Operation>().len()), (1, 0));
    kubelet_applies(&mut cluster, "256Mi");
    assert_eq!(cluster.ready::<Database>(NAME).reason, "Healthy");
}

#[test]
fn a_resize_that_is_taken_back_half_way_is_undone() {
    let mut cluster = asking("1Gi", 1);
    cluster.settle();
    cluster.ask(json!({"resources": null}));
    cluster.settle();
    kubelet_applies(&mut cluster, "512Mi");
    assert_eq!(cluster.resizes, 2);
    assert_eq!(cluster.get::<Member>("orders-1").status.clone().unwrap().allocation.unwrap().resize, None);
}

#[test]
fn a_refusal_brings_a_new_pod_and_a_full_node_a_new_member() {
    for (members, is_quota, step) in [(2, false, "hand over"), (2, true, "replace"), (1, false, "replace")] {
        let mut cluster = asking("1Gi", members);
        cluster.resize_refusal = Some(("refused".into(), is_quota));
        cluster.settle();
        assert_eq!(if cluster.slot().handover.is_some() { "hand over" } else { "replace" }, step);
        assert_eq!(cluster.names::<Member>().len() > members as usize, step == "replace");
    }

    let mut cluster = asking("1Gi", 1);
    let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "PodResizePending", "status": "True", "message": "no room"}]);
    cluster.patch::<Pod>("orders-1", json!({"status": {"conditions": conditions}}));
    cluster.settle();
    cluster.wait(30);
    let written = cluster.settle();
    assert!(
        written.contains(&"create Member orders-2".into()) && !written.contains(&"delete Pod orders-1".into()),
        "{written:?}"
    );
}
