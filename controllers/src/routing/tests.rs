use k8s_openapi::api::{
    core::v1::{Pod, Service},
    discovery::v1::EndpointSlice,
};
use serde_json::json;
use shoal_api::{Activity, Complaint, Leadership, Member, StandbyState};

use crate::fixture::*;

fn addresses<'a>(cluster: &'a Cluster, service: &str) -> Vec<&'a str> {
    let endpoints = &cluster.get::<EndpointSlice>(service).endpoints;
    endpoints.iter().flat_map(|endpoint| &endpoint.addresses).map(String::as_str).collect()
}

#[test]
fn a_handover_is_one_write_to_rw_made_when_the_new_leader_serves() {
    let mut cluster = Cluster::healthy(3);
    cluster.say(2, |report| report.complaint = Some(Complaint::LeaderSilent));
    assert_eq!(cluster.step("routing"), NOTHING);
    cluster.terminate::<Pod>("orders-1");
    assert_eq!(cluster.step("routing"), NOTHING);
    cluster.elect(2);
    assert_eq!(cluster.step("routing"), NOTHING);
    cluster.say(2, |report| report.activity = Activity::Promoting);
    assert_eq!(cluster.step("routing"), NOTHING);
    cluster.say(2, |report| report.activity = Activity::Leading);
    assert_eq!(cluster.step("routing"), ["replace EndpointSlice orders-rw", "replace EndpointSlice orders-ro"]);
    assert_eq!(addresses(&cluster, "orders-rw"), ["10.0.0.2"]);
    cluster.obey();
    assert_eq!(cluster.step("routing"), ["replace EndpointSlice orders-ro"]);
}

#[test]
fn a_manager_that_still_sees_an_earlier_term_does_not_route_back() {
    let mut cluster = Cluster::healthy(3);
    let stale = (cluster.get::<Leadership>(NAME).clone(), cluster.get::<Member>("orders-1").clone());
    cluster.elect(2);
    cluster.converge();
    cluster.world.put(stale.0.into());
    cluster.world.put(stale.1.into());
    assert_eq!(cluster.step("routing"), NOTHING);
}

#[test]
fn ro_drops_replicas_that_fall_behind_and_falls_back_to_the_leader() {
    let mut cluster = Cluster::healthy(3);
    assert_eq!(addresses(&cluster, "orders-ro"), ["10.0.0.2", "10.0.0.3"]);
    for (replica, state, left) in [
        (2, StandbyState::Lagging, "10.0.0.3"),
        (3, StandbyState::Gone, "10.0.0.1"),
        (2, StandbyState::Current, "10.0.0.2"),
    ] {
        cluster.sees(replica, state);
        assert_eq!(cluster.step("routing"), ["replace EndpointSlice orders-ro"]);
        assert_eq!(addresses(&cluster, "orders-ro"), [left]);
    }
}

#[test]
fn the_address_of_a_pod_that_is_gone_is_withdrawn() {
    let mut cluster = Cluster::healthy(1);
    cluster.remove::<Pod>("orders-1");
    cluster.step("routing");
    assert_eq!([addresses(&cluster, "orders-rw"), addresses(&cluster, "orders-ro")], [NOTHING; 2]);
}

#[test]
fn an_edited_service_is_put_right_and_keeps_its_address() {
    let mut cluster = Cluster::healthy(1);
    cluster.patch::<Service>("orders-rw", json!({"spec": {"clusterIP": "10.96.0.9"}}));
    let right = cluster.get::<Service>("orders-rw").spec.clone();
    cluster.patch::<Service>("orders-rw", json!({"spec": {"selector": {"a": "b"}, "ports": [{"port": 1}]}}));
    assert_eq!(cluster.settle(), ["replace Service orders-rw"]);
    assert_eq!(cluster.get::<Service>("orders-rw").spec, right);
}

#[test]
fn someone_elses_service_gets_no_endpoints() {
    let mut cluster = Cluster::healthy(1);
    cluster.patch::<Service>("orders-rw", json!({"metadata": {"ownerReferences": null}}));
    cluster.remove::<EndpointSlice>("orders-rw");
    assert_eq!(describe(&cluster.plan("routing", NAME).writes), ["create Service orders-rw"]);
}

#[test]
fn the_slices_of_a_selector_go_once_it_has() {
    let mut cluster = Cluster::healthy(1);
    cluster.patch::<Service>("orders-rw", json!({"spec": {"selector": {"a": "b"}}}));
    let labels = &cluster.get::<EndpointSlice>("orders-rw").metadata.labels;
    let metadata = json!({"name": "orders-rw-x7k2p", "namespace": SPACE, "labels": labels});
    cluster.add::<EndpointSlice>(json!({"metadata": metadata, "addressType": "IPv4", "endpoints": []}));
    assert_eq!(cluster.step("routing"), ["replace Service orders-rw"]);
    assert_eq!(cluster.step("routing"), ["delete EndpointSlice orders-rw-x7k2p"]);
}
