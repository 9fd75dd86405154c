//! A PVC or a PersistentVolume that is deleted under a running member, through all the controllers that it concerns.

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    policy::v1::PodDisruptionBudget,
};
use serde_json::{Value, json};
use shoal_api::{Conditioned, DEGRADED, Database, Member, Operation, Plan, STALLED};

use crate::fixture::*;

fn order(cluster: &mut Cluster, mut spec: Value) {
    spec["databaseRef"] = json!({"name": NAME});
    cluster.add::<Operation>(json!({"metadata": {"name": "job", "namespace": SPACE}, "spec": spec}));
}

fn degraded(cluster: &Cluster) -> Option<&str> {
    cluster.get::<Database>(NAME).holding(DEGRADED).map(|degraded| degraded.reason.as_str())
}

#[test]
fn a_sole_member_keeps_its_pod_until_a_new_one_leads_whatever_else_is_asked() {
    let asks: [fn(&mut Cluster); 7] = [
        |_| {},
        |cluster| order(cluster, json!({"restart": {}})),
        |cluster| order(cluster, json!({"move": {"member": "orders-1"}})),
        |cluster| cluster.ask(json!({"hibernate": true})),
        |cluster| cluster.ask(json!({"version": "18"})),
        |cluster| cluster.ask(json!({"storage": {"className": "other"}})),
        |cluster| {
            cluster.patch::<Plan>("ha", json!({"spec": {"onDrain": "stop"}}));
            cluster.cordon("node1", true);
        },
    ];
    for (index, ask) in asks.iter().enumerate() {
        let mut cluster = Cluster::healthy(1);
        cluster.terminate::<PersistentVolumeClaim>("orders-1");
        ask(&mut cluster);
        let writes = cluster.settle();
        assert!(
            !writes.iter().any(|write| write.starts_with("delete") && write.ends_with("orders-1")),
            "{index}: {writes:?}"
        );
        assert_eq!(degraded(&cluster), Some("VolumeDeleted"), "{index}");
        assert_eq!(json!(cluster.get::<PodDisruptionBudget>(NAME).spec)["minAvailable"], 2, "{index}");
        assert_eq!(cluster.work()[..2], ["hand over to orders-2", "delete Member orders-1"], "{index}");
    }
}

#[test]
fn a_restart_that_has_chosen_its_pod_stops_when_the_pvc_is_deleted() {
    let mut cluster = Cluster::healthy(1);
    order(&mut cluster, json!({"restart": {}}));
    for _ in 0..3 {
        cluster.step("operation");
    }
    assert_eq!(cluster.slot().restarting.as_deref(), Some("orders-1"));
    cluster.terminate::<PersistentVolumeClaim>("orders-1");
    assert_eq!(cluster.step("operation"), NOTHING);
    assert_eq!(cluster.ready::<Operation>("job").reason, "Blocked");
}

#[test]
fn all_three_are_replaced_with_one_handover_also_while_scaling_down() {
    for (members, left) in [(3, &["orders-4", "orders-5", "orders-6"][..]), (1, &["orders-4"])] {
        let mut cluster = Cluster::healthy(3);
        (1..=3).for_each(|ordinal| cluster.terminate::<PersistentVolumeClaim>(&member(ordinal)));
        cluster.ask(json!({"members": members}));
        cluster.settle();
        assert!(cluster.world.all::<Member>().all(|member| !member.spec.retiring));
        let steps = cluster.work();
        assert_eq!(steps.iter().filter(|step| step.starts_with("hand over")).count(), 1, "{steps:?}");
        assert_eq!((cluster.names::<Member>().as_slice(), degraded(&cluster)), (left, None));
    }
}

#[test]
fn a_replica_whose_persistent_volume_is_deleted_is_replaced_beside_no_other() {
    let mut cluster = Cluster::healthy(3);
    cluster.bind(2, &["node2"]);
    cluster.terminate::<PersistentVolume>("orders-2");
    cluster.settle();
    assert_eq!(degraded(&cluster), Some("VolumeDeleted"));
    let affinity = json!(cluster.get::<Pod>("orders-4").spec)["affinity"]["nodeAffinity"].to_string();
    assert_eq!(["node1", "node2", "node3"].map(|node| affinity.contains(node)), [true, false, true]);
    assert_eq!(cluster.work(), ["delete Member orders-2"]);
}

#[test]
fn a_pod_that_has_ended_stays_while_its_deleted_volume_has_the_only_copy() {
    for (members, ordinal, stays) in [(1, 1, true), (3, 2, false)] {
        let (mut cluster, name) = (Cluster::healthy(members), member(ordinal));
        cluster.terminate::<PersistentVolumeClaim>(&name);
        cluster.patch::<Pod>(&name, json!({"status": {"phase": "Failed"}}));
        cluster.step("member");
        assert_eq!(cluster.find::<Pod>(&name).is_some(), stays);
        assert_eq!(cluster.get::<Member>(&name).holding(STALLED).is_some(), stays);
    }
}

#[test]
fn a_pvc_that_is_deleted_during_hibernation_is_reported() {
    let mut cluster = Cluster::healthy(1);
    cluster.ask(json!({"hibernate": true}));
    cluster.settle();
    assert_eq!((cluster.ready::<Database>(NAME).reason.as_str(), degraded(&cluster)), ("Hibernated", None));
    cluster.remove::<PersistentVolumeClaim>("orders-1");
    cluster.settle();
    assert_eq!(degraded(&cluster), Some("VolumeLost"));
}
