use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{Node, PersistentVolumeClaim, Pod, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::ResourceExt;
use proptest::prelude::*;
use serde_json::{from_value, json};
use shoal_api::{Conditioned, Database, Formation, Operation, Pooler, READY, RECONCILING, STALLED};

use super::{
    Kind, Verdict, World,
    execute::{Claim, claim},
    worker::is_under_operation,
};
use crate::{
    fixture::*,
    meta::{self, Meta},
};

#[test]
fn a_settled_database_plans_no_write_in_any_controller() {
    for members in 1..=7 {
        let mut cluster = Cluster::healthy(members);
        assert!(cluster.get::<Database>(NAME).holding(READY).is_some(), "{:?}", cluster.ready::<Database>(NAME));
        cluster.wait(86_400);
        for controller in crate::all("agent:2") {
            for key in controller.keys(&cluster.world, None) {
                let pass = controller.plan(&cluster.world, &key, cluster.now, None);
                assert_eq!(describe(&pass.writes), NOTHING);
                assert!(pass.status.is_none() && pass.news.is_none() && pass.events.is_empty(), "{key:?}");
            }
        }
    }
}

#[test]
fn the_finalizer_comes_before_any_work() {
    let mut cluster = Cluster::new(json!({}));
    assert_eq!(cluster.step("database"), ["apply Database orders"]);
    assert_eq!(cluster.get::<Database>(NAME).finalizers(), ["shoal.dev/volumes"]);
    assert_eq!(cluster.step("database"), ["create Formation orders"]);
}

#[test]
fn a_deleted_object_gains_no_finalizer() {
    let mut cluster = Cluster::new(json!({}));
    cluster.terminate::<Database>(NAME);
    assert_eq!(cluster.step("database"), NOTHING);
}

#[test]
fn deletion_overrides_suspension_and_releases_only_its_own_finalizer_last() {
    let mut cluster = Cluster::healthy(1);
    cluster.ask(json!({"suspend": true, "deletionPolicy": "Delete"}));
    cluster.edit::<Database>(NAME, |database| database.finalizers_mut().push("example.com/other".into()));
    cluster.terminate::<Database>(NAME);
    assert_eq!(cluster.step("database"), ["delete PersistentVolumeClaim orders-1"]);
    assert_eq!(cluster.settle(), ["replace Database orders"]);
    assert_eq!(cluster.get::<Database>(NAME).finalizers(), ["example.com/other"]);
    assert_eq!(cluster.names::<PersistentVolumeClaim>(), NOTHING);
}

#[test]
fn suspension_holds_changes_and_repairs_but_not_failover() {
    let mut cluster = Cluster::healthy(3);
    cluster.ask(json!({"suspend": true, "members": 5}));
    cluster.remove::<Pod>("orders-3");
    assert_eq!(cluster.settle(), ["replace EndpointSlice orders-ro"]);
    assert_eq!(cluster.ready::<Database>(NAME).reason, "Suspended");
    cluster.ask(json!({"suspend": false}));
    cluster.converge();
    assert_eq!(cluster.get::<Formation>(NAME).spec.members, 5);
    cluster.ask(json!({"suspend": true}));
    cluster.elect(2);
}

#[test]
fn a_failure_replaces_the_verdict_and_exactly_one_condition_holds() {
    let mut cluster = Cluster::healthy(1);
    for (failure, holds, reason) in [
        (Some(Verdict::waiting("Retrying", "no answer")), RECONCILING, "Retrying"),
        (Some(Verdict::stalled("Refused", "over quota")), STALLED, "Refused"),
        (None, READY, "Healthy"),
    ] {
        let pass = cluster.plan_after("database", NAME, failure);
        assert_eq!(pass.news.unwrap().note().reason, reason);
        cluster.write("database", pass.status.unwrap());
        let mut holding = vec![READY, RECONCILING, STALLED];
        holding.retain(|kind| cluster.get::<Database>(NAME).holding(kind).is_some());
        assert_eq!(holding, [holds]);
        assert_eq!(cluster.ready::<Database>(NAME).reason, reason);
    }
}

#[test]
fn a_refused_finalizer_shows_in_the_status() {
    let mut cluster = Cluster::new(json!({}));
    let pass = cluster.plan_after("database", NAME, Some(Verdict::stalled("Refused", "forbidden")));
    cluster.write("database", pass.status.unwrap());
    assert_eq!(cluster.ready::<Database>(NAME).message, "forbidden");
}

#[test]
fn a_transition_time_moves_only_with_the_truth() {
    let mut cluster = Cluster::healthy(1);
    let since = cluster.now;
    cluster.wait(60);
    cluster.ask(json!({"deletionPolicy": "Retain"}));
    cluster.settle();
    let ready = cluster.ready::<Database>(NAME);
    assert_eq!((ready.observed_generation, ready.last_transition_time), (2, since));
    cluster.ask(json!({"plan": "none"}));
    cluster.settle();
    assert_eq!(cluster.ready::<Database>(NAME).last_transition_time, cluster.now);
}

#[test]
fn an_object_is_taken_back_only_if_it_is_ours() {
    let object = |database: Option<&str>, owner: Option<&str>| -> ObjectMeta {
        let owners =
            owner.map(|uid| json!([{"apiVersion": "v1", "kind": "K", "name": NAME, "uid": uid, "controller": true}]));
        from_value(json!({"labels": database.map(meta::labels), "ownerReferences": owners})).unwrap()
    };
    for (labels, owner, wanted_owner, whose) in [
        (Some(NAME), Some("a"), Some("a"), Claim::Ours),
        (Some(NAME), None, None, Claim::Ours),
        (None, Some("a"), Some("a"), Claim::Strayed),
        (Some(NAME), None, Some("a"), Claim::Strayed),
        (Some(NAME), Some("b"), Some("a"), Claim::Leftover),
        (None, None, Some("a"), Claim::Foreign),
        (None, None, None, Claim::Foreign),
        (None, Some("b"), Some("a"), Claim::Foreign),
        (Some("other"), None, None, Claim::Foreign),
    ] {
        assert_eq!(claim(&object(labels, owner), &object(Some(NAME), wanted_owner)), whose, "{labels:?} {owner:?}");
    }
}

#[test]
fn a_heartbeat_does_not_change_a_cached_node() {
    let trimmed = |status: &str, beat: &str| {
        let conditions = json!([{"type": "Ready", "status": status, "lastHeartbeatTime": beat}]);
        let node = json!({"metadata": {"name": "n", "resourceVersion": beat}, "status": {"conditions": conditions}});
        let mut node: Node = from_value(node).unwrap();
        node.trim();
        node
    };
    assert_eq!(trimmed("True", "2027-01-01T00:00:00Z"), trimmed("True", "2027-01-01T00:00:10Z"));
    assert_ne!(trimmed("True", "2027-01-01T00:00:00Z"), trimmed("Unknown", "2027-01-01T00:00:00Z"));
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn an_object_is_filed_under_its_latest_label_alone(
        events in prop::collection::vec(("[st]", "[a-d]", prop::option::of("[xy]")), 0..30),
    ) {
        let (mut world, mut model) = (World::default(), std::collections::BTreeMap::new());
        for (space, name, group) in events {
            let key = (space.clone(), name.clone());
            let (old, expected) = match group {
                Some(group) => {
                    let metadata = json!({"name": name, "namespace": space, "labels": meta::labels(&group)});
                    let secret: Secret = from_value(json!({"metadata": metadata})).unwrap();
                    (world.put(Arc::new(secret)), model.insert(key, group))
                }
                None => (world.remove::<Secret>(&space, &name), model.remove(&key)),
            };
            prop_assert_eq!(old.map(|old| old.group().to_owned()), expected);
        }
        for (space, group) in [("s", "x"), ("s", "y"), ("t", "x"), ("t", "y")] {
            let filed: Vec<&str> = world.group::<Secret>(space, group).iter().map(|secret| secret.name()).collect();
            let expected = model.iter().filter(|(key, home)| key.0 == space && *home == group);
            prop_assert_eq!(filed, expected.map(|(key, _)| key.1.as_str()).collect::<Vec<_>>());
        }
    }
}

#[test]
fn packed_objects_read_and_change_as_open_ones_do() {
    let mut cluster = Cluster::healthy(3);
    let claims = |world: &World| Vec::from_iter(world.all::<PersistentVolumeClaim>().cloned());
    let (before, secret) = (claims(&cluster.world), Arc::downgrade(cluster.world.all::<Secret>().next().unwrap()));
    cluster.world.pack(0);
    assert!(secret.upgrade().is_none(), "it is still held parsed");
    assert_eq!(cluster.world.names::<PersistentVolumeClaim>().count(), 3);
    assert_eq!(cluster.world.open_shelves(), 0);
    for controller in crate::all("agent:2") {
        for key in controller.keys(&cluster.world, None) {
            assert_eq!(describe(&controller.plan(&cluster.world, &key, cluster.now, None).writes), NOTHING);
            cluster.world.pack(0);
        }
    }

    assert_eq!(cluster.world.remove(before[0].space(), before[0].name()), Some(before[0].clone()));
    cluster.world.pack(0);
    assert_eq!(claims(&cluster.world), before[1..]);
    cluster.world.pack(0);
    cluster.world.put(before[0].clone());
    cluster.world.pack(0);
    assert_eq!(claims(&cluster.world), before);
}

#[test]
fn a_database_is_urgent_while_it_has_an_operation_or_a_paused_pooler() {
    let mut cluster = Cluster::new(json!({"pooler": {}})).founded();
    let key = super::Key::of(cluster.get::<Formation>(NAME));
    assert!(!is_under_operation(&cluster.world, &key));
    cluster.patch::<Pooler>(NAME, json!({"spec": {"pause": {"term": 1, "since": cluster.now}}}));
    assert!(is_under_operation(&cluster.world, &key));

    let mut cluster = Cluster::healthy(3);
    let spec = json!({"databaseRef": {"name": NAME}, "switchover": {}});
    cluster.add::<Operation>(json!({"metadata": {"name": "switch", "namespace": SPACE}, "spec": spec}));
    cluster.settle();
    assert!(is_under_operation(&cluster.world, &key));
}
