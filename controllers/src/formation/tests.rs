use std::time::Duration;

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolumeClaim, Pod, Secret},
    rbac::v1::Role,
};
use serde_json::json;
use shoal_api::{Database, Leadership, Member, StandbyState};

use crate::{
    fixture::*,
    meta::{self, ESTABLISHED_ANNOTATION, Meta, secret_text},
};

fn members(cluster: &Cluster, such_that: fn(&Member) -> bool) -> Vec<&str> {
    cluster.world.all::<Member>().filter(|member| such_that(member)).map(|member| member.name()).collect()
}

fn founders(cluster: &Cluster) -> Vec<&str> {
    members(cluster, |member| member.spec.founder)
}

fn retiring(cluster: &Cluster) -> Vec<&str> {
    members(cluster, |member| member.spec.retiring)
}

/// A new Database that finds the volumes of members 2 and 5, whose agents then look and find nothing.
fn on_old_volumes(marked: bool) -> Cluster {
    let mut cluster = Cluster::new(json!({"members": 2}));
    for ordinal in [2, 5] {
        let annotations = marked.then(|| json!({ESTABLISHED_ANNOTATION: "17.10"}));
        cluster.add::<PersistentVolumeClaim>(json!({"metadata": {
            "name": member(ordinal), "namespace": SPACE, "labels": meta::labels(NAME), "annotations": annotations,
        }}));
    }
    cluster.settle();
    assert_eq!(cluster.names::<Member>(), ["orders-2", "orders-5"]);
    for ordinal in [2, 5] {
        assert_eq!(founders(&cluster), NOTHING);
        cluster.say(ordinal, |_| {});
        cluster.settle();
    }
    cluster
}

fn kill_node(cluster: &mut Cluster, ordinal: u32) {
    let conditions = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": cluster.now}]);
    cluster.patch::<Node>(&format!("node{ordinal}"), json!({"status": {"conditions": conditions}}));
}

#[test]
fn a_new_database_has_one_founder_until_it_has_a_leader() {
    let mut cluster = Cluster::new(json!({}));
    let writes = cluster.settle();
    let place = |write: &str| writes.iter().position(|other| other == write).unwrap();
    assert!(place("create Secret orders-tls") < place("create Member orders-1"));
    assert_eq!((founders(&cluster), cluster.names::<Member>().len()), (vec!["orders-1"], 3));
    assert_eq!(founders(&Cluster::healthy(3)), NOTHING);
}

#[test]
fn volumes_that_never_had_a_leader_get_a_founder_once_every_agent_has_looked() {
    assert_eq!(founders(&on_old_volumes(false)), ["orders-2"]);
}

#[test]
fn volumes_that_had_a_leader_are_never_started_empty() {
    let cluster = on_old_volumes(true);
    assert_eq!(founders(&cluster), NOTHING);
    assert_eq!(cluster.ready::<Database>(NAME).reason, "VolumesEmpty");
}

#[test]
fn losing_every_member_and_the_register_is_no_permission_to_found() {
    let mut cluster = Cluster::healthy(1);
    cluster.remove::<Leadership>(NAME);
    cluster.remove::<Member>("orders-1");
    cluster.remove::<PersistentVolumeClaim>("orders-1");
    cluster.settle();
    assert_eq!((cluster.names::<Member>(), founders(&cluster)), (vec!["orders-2"], vec![]));
}

#[test]
fn a_member_leaves_the_voters_then_loses_its_claim_and_goes_last() {
    let mut cluster = Cluster::healthy(3);
    cluster.ask(json!({"members": 2}));
    assert!(cluster.settle().iter().all(|write| !write.starts_with("delete")));
    assert_eq!(retiring(&cluster), ["orders-3"]);
    assert!(cluster.register().quorum.includes_member("orders-3"));
    cluster.obey();
    cluster.step("leadership");
    assert!(!cluster.register().quorum.includes_member("orders-3"));
    assert_eq!(cluster.step("formation"), ["delete PersistentVolumeClaim orders-3"]);
    assert_eq!(cluster.step("member"), NOTHING);
    assert_eq!(cluster.step("formation"), ["delete Member orders-3"]);
}

#[test]
fn scaling_down_gives_up_the_broken_then_the_crowded_then_the_newest_and_never_the_leader() {
    type Harm = fn(&mut Cluster);
    let cases: [(Harm, &str); 4] = [
        (|_| {}, "orders-4"),
        (|cluster| cluster.sees(2, StandbyState::Gone), "orders-2"),
        (|cluster| cluster.patch::<Pod>("orders-3", json!({"spec": {"nodeName": "node1"}})), "orders-3"),
        (
            |cluster| {
                cluster.elect(4);
                cluster.converge();
            },
            "orders-3",
        ),
    ];
    for (harm, surplus) in cases {
        let mut cluster = Cluster::healthy(4);
        harm(&mut cluster);
        cluster.ask(json!({"members": 3}));
        cluster.settle();
        assert_eq!(retiring(&cluster), [surplus]);
    }
}

#[test]
fn scaling_reaches_each_size_and_uses_no_number_twice() {
    let mut cluster = Cluster::healthy(1);
    for (members, acks) in [(3, 1), (5, 2), (2, 1), (1, 0), (2, 1)] {
        cluster.ask(json!({"members": members}));
        cluster.converge();
        assert_eq!((cluster.register().quorum.voters.len(), cluster.register().quorum.acks), (members, acks));
        assert_eq!(cluster.ready::<Database>(NAME).reason, "Healthy");
    }
    assert_eq!(cluster.names::<PersistentVolumeClaim>(), ["orders-1", "orders-6"]);
}

#[test]
fn a_member_on_a_dead_node_is_replaced_only_past_the_limit_and_goes_once_the_new_one_is_up() {
    let mut cluster = Cluster::healthy(3);
    kill_node(&mut cluster, 3);
    cluster.sees(3, StandbyState::Gone);
    cluster.wait(599);
    assert_eq!(cluster.plan("formation", NAME).wake_after, Some(Duration::from_secs(1)));
    assert_eq!(cluster.step("formation"), NOTHING);
    cluster.wait(1);
    assert_eq!(cluster.step("formation"), ["create Member orders-4"]);
    cluster.settle();
    assert_eq!(retiring(&cluster), NOTHING);
    let dead = cluster.get::<Node>("node3").clone();
    cluster.obey();
    cluster.world.put(dead.into());
    cluster.sees(3, StandbyState::Gone);
    cluster.settle();
    assert_eq!(retiring(&cluster), ["orders-3"]);
}

#[test]
fn a_founder_whose_node_dies_before_the_founding_is_replaced() {
    for members in [1, 3] {
        let mut cluster = Cluster::new(json!({"members": members}));
        cluster.settle();
        cluster.start(1);
        kill_node(&mut cluster, 1);
        cluster.settle();
        assert_eq!(founders(&cluster), ["orders-1"]);
        cluster.wait(600);
        cluster.settle();
        assert_eq!((founders(&cluster), cluster.names::<Member>().len()), (vec!["orders-2"], members + 1));
    }
}

#[test]
fn no_member_is_replaced_or_retired_without_a_leader() {
    let mut cluster = Cluster::healthy(3);
    cluster.patch::<Leadership>(NAME, json!({"spec": {"term": 2, "leader": null}}));
    kill_node(&mut cluster, 3);
    cluster.wait(86_400);
    assert_eq!(cluster.step("formation"), NOTHING);
    cluster.ask(json!({"members": 1}));
    cluster.settle();
    assert_eq!(retiring(&cluster), NOTHING);
}

#[test]
fn lost_credentials_keep_the_applications_password() {
    let mut cluster = Cluster::healthy(1);
    let password = secret_text(cluster.get("orders-app"), "password").unwrap().to_owned();
    cluster.remove::<Secret>("orders-credentials");
    assert_eq!(cluster.settle(), ["create Secret orders-credentials"]);
    assert_eq!(secret_text(cluster.get("orders-credentials"), "password"), Some(password.as_str()));
}

#[test]
fn an_agents_rights_always_name_their_objects() {
    let mut early = Cluster::new(json!({}));
    for controller in ["database", "database", "formation"] {
        early.step(controller);
    }
    for cluster in [early, Cluster::healthy(2)] {
        let rules = cluster.get::<Role>("orders-agent").rules.clone().unwrap();
        assert!(rules.iter().all(|rule| rule.resource_names.as_ref().is_some_and(|names| !names.is_empty())));
    }
}
