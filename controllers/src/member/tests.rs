use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use serde_json::{json, to_value};
use shoal_api::{Activity, Conditioned, Database, Member, STALLED, names};

use crate::{
    fixture::*,
    meta::{ESTABLISHED_ANNOTATION, Meta},
};

#[test]
fn the_pod_meets_the_restricted_standard() {
    let cluster = Cluster::healthy(1);
    let spec = to_value(&cluster.get::<Pod>("orders-1").spec).unwrap();
    let context = &spec["securityContext"];
    assert_eq!((&context["runAsNonRoot"], &context["runAsUser"]), (&json!(true), &json!(999)));
    assert_eq!(context["seccompProfile"]["type"], "RuntimeDefault");
    assert!(["hostNetwork", "hostPID", "hostIPC"].iter().all(|field| spec[field].is_null()));
    for container in ["initContainers", "containers"].iter().flat_map(|list| spec[list].as_array().unwrap()) {
        let context = &container["securityContext"];
        assert_eq!(context["allowPrivilegeEscalation"], false);
        assert_eq!(context["capabilities"], json!({"drop": ["ALL"]}));
        assert!(context["privileged"].is_null() && context["runAsUser"].is_null());
        assert!(container["ports"].as_array().into_iter().flatten().all(|port| port["hostPort"].is_null()));
    }
    for volume in spec["volumes"].as_array().unwrap() {
        assert!(["emptyDir", "secret", "persistentVolumeClaim"].iter().any(|kind| !volume[kind].is_null()), "{volume}");
        assert_ne!(volume["secret"]["secretName"], names::authority_secret(NAME));
    }
}

#[test]
fn the_member_owns_its_pod_and_nothing_owns_its_claim() {
    let cluster = Cluster::healthy(1);
    assert!(cluster.get::<Pod>("orders-1").is_child_of(cluster.get::<Member>("orders-1")));
    let claim = cluster.get::<PersistentVolumeClaim>("orders-1");
    assert_eq!(claim.metadata.owner_references, None);
    assert!(claim.annotation(ESTABLISHED_ANNOTATION).is_some());
}

#[test]
fn a_pod_is_made_only_on_a_claim_that_stays() {
    let mut cluster = Cluster::healthy(1);
    cluster.remove::<Pod>("orders-1");
    cluster.terminate::<PersistentVolumeClaim>("orders-1");
    assert_eq!(cluster.step("member"), NOTHING);
    cluster.remove::<PersistentVolumeClaim>("orders-1");
    assert_eq!(cluster.step("member"), ["create PersistentVolumeClaim orders-1"]);
    assert_eq!(cluster.step("member"), ["create Pod orders-1"]);
}

#[test]
fn only_a_pod_that_has_ended_is_deleted() {
    for (phase, deleted) in [("Pending", false), ("Unknown", false), ("Failed", true), ("Succeeded", true)] {
        let mut cluster = Cluster::healthy(1);
        cluster.patch::<Pod>("orders-1", json!({"status": {"phase": phase}}));
        assert_eq!(cluster.step("member") == ["delete Pod orders-1"], deleted, "{phase}");
    }
}

#[test]
fn nothing_is_made_for_a_database_that_is_being_deleted() {
    let mut cluster = Cluster::healthy(1);
    cluster.terminate::<Database>(NAME);
    cluster.remove::<PersistentVolumeClaim>("orders-1");
    assert_eq!(cluster.step("member"), NOTHING);
}

#[test]
fn a_claim_grows_while_its_member_is_down_and_never_shrinks() {
    let mut cluster = Cluster::healthy(1);
    cluster.say(1, |report| report.activity = Activity::Blocked);
    cluster.ask(json!({"storage": {"size": "20Gi"}}));
    cluster.settle();
    let claim = to_value(cluster.get::<PersistentVolumeClaim>("orders-1")).unwrap();
    assert_eq!(claim["spec"]["resources"]["requests"]["storage"], "20Gi");
    cluster.patch::<Member>("orders-1", json!({"spec": {"template": {"storageSize": "1Gi"}}}));
    assert_eq!(cluster.step("member"), NOTHING);
}

#[test]
fn a_claim_that_someone_gave_a_fractional_size_still_grows() {
    let mut cluster = Cluster::healthy(1);
    // The API server's spelling of 10.2Gi.
    let resized = json!({"spec": {"resources": {"requests": {"storage": "10952166604800m"}}}});
    cluster.patch::<PersistentVolumeClaim>("orders-1", resized);
    cluster.ask(json!({"storage": {"size": "20Gi"}}));
    cluster.settle();
    let claim = to_value(cluster.get::<PersistentVolumeClaim>("orders-1")).unwrap();
    assert_eq!(claim["spec"]["resources"]["requests"]["storage"], "20Gi");
}

#[test]
fn role_labels_move_only_once_the_new_leader_serves() {
    let mut cluster = Cluster::healthy(3);
    cluster.elect(2);
    assert_eq!(cluster.step("member"), NOTHING);
    cluster.converge();
    let roles = [1, 2, 3].map(|ordinal| cluster.get::<Pod>(&member(ordinal)).label(names::ROLE_LABEL).unwrap());
    assert_eq!(roles, ["replica", "leader", "replica"]);
}

#[test]
fn a_blocked_agents_words_reach_the_tenant_until_its_pod_is_gone() {
    let mut cluster = Cluster::healthy(3);
    cluster.say(2, |report| (report.activity, report.problem) = (Activity::Blocked, Some("the disk is full".into())));
    cluster.settle();
    assert_eq!(cluster.get::<Database>(NAME).holding(STALLED).unwrap().message, "orders-2: the disk is full");
    cluster.remove::<Pod>("orders-2");
    cluster.settle();
    assert_eq!(cluster.ready::<Member>("orders-2").reason, "Starting");
}

#[test]
fn a_pod_that_no_node_has_taken_follows_new_resources_at_once() {
    let mut cluster = Cluster::new(json!({"members": 2}));
    cluster.settle();
    cluster.start(1);
    cluster.ask(json!({"resources": {"limits": {"memory": "256Mi"}}}));
    let writes = cluster.settle();
    assert_eq!(
        writes.iter().filter(|write| write.contains(" Pod ")).collect::<Vec<_>>(),
        ["delete Pod orders-2", "create Pod orders-2"]
    );
}

#[test]
fn a_placeholder_holds_the_node_of_a_hibernated_member_whose_local_disk_has_the_only_copy() {
    for (key, is_archived, is_held) in
        [("name", false, true), ("name", true, false), ("topology.kubernetes.io/zone", false, false)]
    {
        let spec = json!({"members": 1});
        let mut cluster = if is_archived { Cluster::backed_up(spec, json!({})) } else { Cluster::new(spec).founded() };
        cluster.patch::<Node>("node1", json!({"metadata": {"labels": {key: "node1"}}}));
        cluster.bind(1, &["node1"]);
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": ["node1"]}]});
        cluster.patch::<PersistentVolume>(
            "orders-1",
            json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}),
        );
        cluster.ask(json!({"hibernate": true}));
        let pods: Vec<String> = cluster.settle().into_iter().filter(|write| write.contains(" Pod ")).collect();
        let all = ["create Pod orders-1-placeholder", "delete Pod orders-1"];
        assert_eq!(pods, all[usize::from(!is_held)..], "{key} {is_archived}");

        cluster.ask(json!({"hibernate": false}));
        cluster.settle();
        assert_eq!(cluster.find::<Pod>("orders-1-placeholder").is_some(), is_held);
        cluster.converge();
        assert!(cluster.find::<Pod>("orders-1-placeholder").is_none());
    }
}
