mod archive;
mod engines;
mod health;
mod tenancy;

use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Secret},
    storage::v1::StorageClass,
};
use serde_json::{Value, json, to_value};
use shoal_api::{Conditioned, DEGRADED, Database, Formation, Plan, READY, STALLED, StandbyState};

use crate::{fixture::*, meta::secret_text};

#[track_caller]
fn assert_stalled(cluster: &Cluster, reason: &str, parts: &[&str]) {
    let stalled = cluster.get::<Database>(NAME).holding(STALLED).expect(reason);
    assert_eq!(stalled.reason, reason);
    assert!(parts.iter().all(|part| stalled.message.contains(part)), "{}", stalled.message);
}

fn limits(limits: Value) -> Value {
    json!({"resources": {"limits": limits}})
}

#[test]
fn a_wrong_database_makes_nothing_and_is_told_the_field_and_the_way_out() {
    let inverted = json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}});
    for (spec, reason, parts) in [
        (json!({"plan": "gold"}), "UnknownPlan", ["plan gold", "set plan to one of: ha"]),
        (json!({"version": "17.1"}), "UnknownVersion", ["version 17.1 ", "one of: \"17.10\", \"18.1\""]),
        (json!({"version": "15"}), "UnsupportedVersion", ["version 15.14", "choose another version"]),
        (limits(json!({"memory": "64Gi"})), "OutOfBounds", ["memory in resources is 64Gi", "4Gi; ask for less"]),
        (limits(json!({"memory": "64Mi"})), "OutOfBounds", ["memory in resources is 64Mi", "128Mi; ask for at least"]),
        (limits(json!({"cpu": "10m"})), "OutOfBounds", ["cpu in resources is 10m", "50m; ask for more"]),
        (json!({"storage": {"size": "1Ti"}}), "OutOfBounds", ["storage.size is 1Ti", "100Gi; ask for less"]),
        (inverted, "OutOfBounds", ["resources.requests.cpu 2", "lower one or raise the other"]),
    ] {
        let mut cluster = Cluster::new(spec);
        assert_eq!(cluster.settle(), ["apply Database orders"]);
        assert_stalled(&cluster, reason, &parts);
    }
}

#[test]
fn a_wrong_plan_sends_the_tenant_to_its_author() {
    for (spec, reason, part) in [
        (json!({"releases": ["pg-19", "pg-18.1"]}), "UnknownRelease", "release pg-19"),
        (json!({"failureTimeout": "100ms"}), "InvalidPlan", "failureTimeout is 100ms"),
    ] {
        let mut cluster = Cluster::new(json!({}));
        cluster.patch::<Plan>("ha", json!({"spec": spec}));
        assert_eq!(cluster.settle(), ["apply Database orders"]);
        assert_stalled(&cluster, reason, &[part, "its author"]);
    }
}

#[test]
fn a_database_starts_once_its_plan_appears() {
    let mut cluster = Cluster::new(json!({"plan": "late", "version": 18}));
    cluster.settle();
    cluster.add::<Plan>(json!({"metadata": {"name": "late"}, "spec": {"releases": ["pg-17.10", "pg-18.1"]}}));
    cluster.settle();
    assert_eq!(cluster.get::<Formation>(NAME).spec.release, "pg-18.1");
    assert_eq!(cluster.ready::<Database>(NAME).reason, "Provisioning");
}

#[test]
fn an_edit_that_the_data_cannot_follow_changes_nothing() {
    for (mut spec, reason, parts) in [
        (json!({"version": "16"}), "VersionChanged", ["no downgrade", "set version back to \"17\""]),
        (json!({"version": "17.11"}), "VersionChanged", ["only a Rollout", "set version back to \"17\""]),
        (json!({"version": "19"}), "UnknownVersion", ["not in plan ha", "set version back to \"17\""]),
        (json!({"plan": "newer"}), "EngineChanged", ["PostgreSQL 17", "set plan back to ha"]),
        (json!({"storage": {"size": "5Gi"}}), "StorageShrunk", ["storage.size 5Gi", "10Gi or more"]),
    ] {
        let mut cluster = Cluster::healthy(1);
        cluster.add::<Plan>(json!({"metadata": {"name": "newer"}, "spec": {"releases": ["pg-18.1"]}}));
        spec["members"] = json!(3);
        cluster.ask(spec);
        assert_eq!(cluster.settle(), NOTHING);
        assert_stalled(&cluster, reason, &parts);
    }
}

#[test]
fn new_releases_defaults_and_limits_leave_a_running_database_alone() {
    let mut cluster = Cluster::healthy(3);
    let plan = json!({
        "releases": ["pg-17.11"], "runAsUser": 26,
        "defaults": {"storage": {"size": "20Gi"}, "resources": {"limits": {"memory": "256Mi"}}},
        "limits": {"members": {"max": 1}, "memory": {"max": "256Mi"}, "storage": {"max": "1Gi"}},
    });
    cluster.patch::<Plan>("ha", json!({"spec": plan}));
    assert_eq!(cluster.settle(), NOTHING);
    assert!(cluster.get::<Database>(NAME).holding(READY).is_some());
    cluster.ask(json!({"members": 4}));
    assert_eq!(cluster.settle(), NOTHING);
    assert_stalled(&cluster, "OutOfBounds", &["members is 4", "limit of 1"]);
}

#[test]
fn a_deleted_plan_leaves_the_formation_alone_and_repairs_go_on() {
    let mut cluster = Cluster::healthy(1);
    let binding = cluster.get::<Secret>("orders-app").data.clone();
    cluster.remove::<Plan>("ha");
    cluster.edit::<Secret>("orders-app", |secret| secret.data = None);
    assert_eq!(cluster.settle(), ["replace Secret orders-app"]);
    assert_eq!(cluster.get::<Secret>("orders-app").data, binding);
    assert_stalled(&cluster, "UnknownPlan", &["plan ha"]);
}

#[test]
fn a_default_bends_to_what_was_asked_for() {
    for (asked, requests, limits) in [
        (json!({}), ("500m", "1Gi"), ("1", "1Gi")),
        (json!({"limits": {"cpu": "200m", "memory": "2Gi"}}), ("200m", "2Gi"), ("200m", "2Gi")),
        (json!({"requests": {"cpu": 2, "memory": "2Gi"}}), ("2", "2Gi"), ("2", "2Gi")),
    ] {
        let mut cluster = Cluster::new(json!({"resources": asked}));
        let usual = json!({"requests": {"cpu": "500m"}, "limits": {"cpu": 1, "memory": "1Gi"}});
        cluster.patch::<Plan>("ha", json!({"spec": {"defaults": {"resources": usual}}}));
        cluster.settle();
        let side = |(cpu, memory)| json!({"cpu": cpu, "memory": memory});
        let resolved = to_value(cluster.get::<Formation>(NAME).spec.template.resources).unwrap();
        assert_eq!(resolved, json!({"requests": side(requests), "limits": side(limits)}));
    }
}

#[test]
fn the_binding_secret_has_the_public_keys() {
    let cluster = Cluster::healthy(1);
    let secret = cluster.get::<Secret>("orders-app");
    let keys: Vec<&str> = secret.data.iter().flatten().map(|(key, _)| key.as_str()).collect();
    assert_eq!(keys.join(" "), "ca.crt database host jdbc-url password port provider type uri username");
    assert_eq!(secret.type_.as_deref(), Some("servicebinding.io/postgresql"));
    assert_eq!(secret_text(secret, "host"), Some("orders-rw.shop.svc"));
    assert_eq!(secret_text(secret, "ca.crt"), secret_text(cluster.get("orders-authority"), "tls.crt"));
}

#[test]
fn volumes_go_only_under_the_delete_policy() {
    for (own, plans, left) in
        [(None, None, 1), (Some("Delete"), None, 0), (None, Some("Delete"), 0), (Some("Retain"), Some("Delete"), 1)]
    {
        let mut cluster = Cluster::new(json!({"members": 1, "deletionPolicy": own}));
        cluster.patch::<Plan>("ha", json!({"spec": {"defaults": {"deletionPolicy": plans}}}));
        cluster.settle();
        cluster.terminate::<Database>(NAME);
        cluster.remove::<Formation>(NAME);
        cluster.settle();
        assert_eq!(cluster.names::<PersistentVolumeClaim>().len(), left, "{own:?} {plans:?}");
    }
}

#[test]
fn degraded_tells_serving_with_less_from_down() {
    let mut cluster = Cluster::healthy(3);
    for (gone, serving, reason) in [(3, true, "Degraded"), (2, false, "WritesWaiting")] {
        cluster.sees(gone, StandbyState::Gone);
        cluster.settle();
        let holds = |kind| cluster.get::<Database>(NAME).holding(kind).is_some();
        assert_eq!((holds(READY), holds(DEGRADED)), (serving, serving));
        assert_eq!(cluster.ready::<Database>(NAME).reason, reason);
    }
}

/// A new Database on a volume of 50Gi and class `fast`, which user 26 wrote with version 18.0.
fn on_volume(spec: Value) -> Cluster {
    let mut cluster = Cluster::new(spec);
    let annotations = json!({crate::meta::ESTABLISHED_ANNOTATION: "18.0", crate::claims::USER_ANNOTATION: "26"});
    cluster.add::<PersistentVolumeClaim>(json!({
        "metadata": {"name": member(1), "namespace": SPACE, "labels": crate::meta::labels(NAME), "annotations": annotations},
        "spec": {"storageClassName": "fast", "resources": {"requests": {"storage": "50Gi"}}},
    }));
    cluster.settle();
    cluster
}

#[test]
fn volumes_are_taken_back_with_their_version_size_class_and_user() {
    let cluster = on_volume(json!({}));
    let template = to_value(&cluster.get::<Formation>(NAME).spec.template).unwrap();
    let kept = ["version", "storageSize", "storageClassName", "runAsUser"].map(|field| template[field].clone());
    assert_eq!(kept, [json!("18.1"), json!("50Gi"), json!("fast"), json!(26)]);
    for (spec, reason, part) in [
        (json!({"version": "17"}), "VersionChanged", "written by PostgreSQL 18.0"),
        (json!({"storage": {"size": "20Gi"}}), "StorageShrunk", "50Gi or more"),
    ] {
        assert_stalled(&on_volume(spec), reason, &[part]);
    }
}

#[test]
fn a_growth_that_no_claim_has_made_can_be_taken_back() {
    let mut cluster = Cluster::healthy(1);
    for size in ["20Gi", "10Gi"] {
        cluster.ask(json!({"storage": {"size": size}}));
        assert_eq!(cluster.step("database"), ["replace Formation orders"]);
    }
}

#[test]
fn nothing_is_made_on_a_storage_class_that_does_not_exist() {
    for (asked, part) in [(json!("fats"), "class fats does not exist"), (Value::Null, "no default storage class")] {
        let mut cluster = Cluster::new(json!({"storage": {"className": asked}}));
        cluster.add::<StorageClass>(json!({"metadata": {"name": "fast"}, "provisioner": "disks"}));
        assert_eq!(cluster.settle(), ["apply Database orders"]);
        assert_stalled(&cluster, "UnknownStorageClass", &[part, "set storage.className to one of: fast"]);
        cluster.ask(json!({"storage": {"className": "fast"}}));
        cluster.settle();
        assert_eq!(crate::claims::class_of(cluster.get("orders-1")), Some("fast"));
    }
}
