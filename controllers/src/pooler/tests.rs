use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use serde_json::json;
use shoal_api::{Operation, Pooler};

use crate::{fixture::*, meta::Meta};

fn switching() -> Cluster {
    let mut cluster = Cluster::new(json!({"pooler": {}}));
    cluster.settle();
    assert_eq!(cluster.names::<Deployment>(), NOTHING);
    let mut cluster = cluster.founded();
    let metadata =
        json!({"name": "pool", "namespace": SPACE, "labels": {"shoal.dev/database": NAME, "shoal.dev/role": "pooler"}});
    cluster.add::<Pod>(json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    let spec = json!({"databaseRef": {"name": NAME}, "switchover": {}});
    cluster.add::<Operation>(json!({"metadata": {"name": "switch", "namespace": SPACE}, "spec": spec}));
    cluster.settle();
    assert_eq!(cluster.register().hand_over_to, None);
    cluster
}

#[test]
fn a_leader_stops_once_the_pooler_has_paused_or_has_had_its_time() {
    let mut cluster = switching();
    let (pod, pause) = (cluster.get::<Pod>("pool").id().to_owned(), cluster.get::<Pooler>(NAME).spec.pause.unwrap());
    cluster.patch::<Pooler>(NAME, json!({"status": {"paused": {pod: pause.since}}}));
    cluster.settle();
    assert!(cluster.register().hand_over_to.is_some());

    for (seconds, goes_on) in [(5, true), (20, false)] {
        let mut cluster = switching();
        cluster.wait(seconds);
        cluster.settle();
        assert_eq!(cluster.register().hand_over_to.is_some(), goes_on, "after {seconds} s");
    }
}

#[test]
fn clients_are_not_held_while_the_leader_writes_out_its_memory() {
    let mut cluster = Cluster::new(json!({"pooler": {}})).founded();
    cluster.load(1);
    let spec = json!({"databaseRef": {"name": NAME}, "switchover": {}});
    cluster.add::<Operation>(json!({"metadata": {"name": "switch", "namespace": SPACE}, "spec": spec}));
    cluster.settle();
    assert_eq!(cluster.get::<Pooler>(NAME).spec.pause, None);
    let flush = cluster.get::<shoal_api::Member>("orders-1").spec.flush.unwrap();
    cluster.patch::<shoal_api::Member>("orders-1", json!({"status": {"setup": {"flushed": flush}}}));
    cluster.settle();
    assert!(cluster.get::<Pooler>(NAME).spec.pause.is_some());
}

#[test]
fn a_change_of_its_settings_brings_no_new_pods() {
    let mut cluster = Cluster::new(json!({"pooler": {}})).founded();
    cluster.ask(json!({"pooler": {"mode": "session", "poolSize": 5}}));
    assert_eq!(cluster.settle(), ["replace Formation orders", "replace Pooler orders"]);
}

fn add_ended_pod(cluster: &mut Cluster, image: &str, message: &str) {
    let labels = json!({"shoal.dev/database": NAME, "shoal.dev/role": "pooler"});
    let annotations = json!({"shoal.dev/made-from": format!("image {image}; agent agent:1")});
    let ended = json!({"terminated": {"exitCode": 1, "message": message}});
    let container =
        json!({"name": "pooler", "image": image, "imageID": "", "ready": false, "restartCount": 1, "lastState": ended});
    let metadata = json!({"name": "pool", "namespace": SPACE, "labels": labels, "annotations": annotations});
    cluster.add::<Pod>(json!({"metadata": metadata, "status": {"containerStatuses": [container]}}));
}

#[test]
fn a_pod_that_refuses_the_poolers_image_stalls_it() {
    for (image, reason) in [("pooler:1", Pooler::UNSAFE_IMAGE), ("replaced:1", "Starting")] {
        let mut cluster = Cluster::new(json!({"pooler": {}})).founded();
        add_ended_pod(&mut cluster, image, "UnsafePoolerImage: it is too old");
        cluster.settle();
        assert_eq!(cluster.ready::<Pooler>(NAME).reason, reason);
    }
}

#[test]
fn only_a_pooler_that_refuses_its_image_takes_the_managers_without_a_rollout() {
    for (message, wanted) in [("UnsafePoolerImage: it is too old", "pooler:1"), ("another failure", "old:1")] {
        let mut cluster = Cluster::new(json!({"pooler": {}})).founded();
        cluster.patch::<shoal_api::Formation>(NAME, json!({"spec": {"pool": {"image": "old:1"}}}));
        add_ended_pod(&mut cluster, "old:1", message);
        cluster.settle();
        assert_eq!(cluster.get::<Pooler>(NAME).spec.pool.image, wanted);
    }
}
