use k8s_openapi::{
    api::{
        core::v1::{Node, Pod},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::json;
use shoal_api::{Member, Plan};

use crate::fixture::*;

fn least(cluster: &Cluster) -> IntOrString {
    cluster.get::<PodDisruptionBudget>(NAME).spec.clone().unwrap().min_available.unwrap()
}

#[test]
fn the_budget_lets_one_member_go_where_writes_go_on() {
    for (members, durability, wanted) in
        [(1, "Preferred", 1), (2, "Preferred", 1), (2, "Strict", 2), (3, "Strict", 2), (5, "Strict", 4)]
    {
        let mut cluster = Cluster::new(json!({"members": members}));
        cluster.patch::<Plan>("ha", json!({"spec": {"durability": durability}}));
        assert_eq!(least(&cluster.founded()), IntOrString::Int(wanted), "{members} {durability}");
    }
}

#[test]
fn a_leader_that_is_slow_to_hand_over_is_not_evicted_before_it_has() {
    let mut cluster = Cluster::healthy(3);
    (1..=3).for_each(|ordinal| cluster.engine(ordinal, |engine| engine.slow_handover = true));
    cluster.settle();
    assert_eq!(least(&cluster), IntOrString::Int(3));
    cluster.cordon("node1", true);
    cluster.settle();
    assert_eq!(least(&cluster), IntOrString::Int(3));
    assert_eq!(cluster.work(), ["hand over to orders-2"]);
    assert_eq!(least(&cluster), IntOrString::Int(2));
}

#[test]
fn an_evicted_replica_waits_for_its_node_as_long_as_the_plan_says() {
    let mut cluster = Cluster::healthy(3);
    cluster.bind(1, &["node1"]);
    cluster.cordon("node1", true);
    assert_eq!(cluster.work(), ["hand over to orders-2"]);
    cluster.remove::<Pod>("orders-1");
    cluster.settle();
    cluster.wait(599);
    cluster.settle();
    assert_eq!(cluster.jobs(), [json!(null); 0]);
    cluster.wait(1);
    cluster.settle();
    assert_eq!(cluster.jobs(), [json!({"move": {"member": "orders-1", "from": "node1"}})]);
}

#[test]
fn a_sole_member_cannot_be_evicted_until_another_has_taken_over() {
    let mut cluster = Cluster::healthy(1);
    cluster.cordon("node1", true);
    cluster.settle();
    assert_eq!((cluster.names::<Member>().len(), least(&cluster)), (2, IntOrString::Int(2)));
    assert_eq!(cluster.work(), ["hand over to orders-2", "delete Member orders-1"]);
    assert_eq!(least(&cluster), IntOrString::Int(1));
}

#[test]
fn a_move_is_taken_back_with_its_cordon() {
    let mut cluster = Cluster::healthy(1);
    for is_cordoned in [true, false] {
        cluster.cordon("node1", is_cordoned);
        cluster.settle();
        assert_eq!(cluster.names::<Member>().len(), 1 + usize::from(is_cordoned));
    }
    assert_eq!(cluster.names::<Member>(), ["orders-1"]);
}

#[test]
fn a_plan_may_let_a_drain_stop_a_database_but_never_an_autoscaler() {
    let mut cluster = Cluster::healthy(1);
    cluster.patch::<Plan>("ha", json!({"spec": {"onDrain": "stop"}}));
    cluster.settle();
    assert_eq!(least(&cluster), IntOrString::Int(1));
    cluster.cordon("node1", true);
    cluster.settle();
    assert_eq!((least(&cluster), cluster.jobs().len()), (IntOrString::Int(0), 0));
    cluster.patch::<Node>(
        "node1",
        json!({"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}}),
    );
    cluster.settle();
    assert_eq!((least(&cluster), cluster.jobs().len()), (IntOrString::Int(2), 1));
}
