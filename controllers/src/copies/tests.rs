use serde_json::{Value, json};
use shoal_api::{Backup, Migration, Operation, Rollout};

use super::{COPIED, RunsOnce};
use crate::{fixture::*, meta::Meta};

/// Replaces an object by what Velero would restore, and returns what the controllers then write to other objects.
fn restore<K: RunsOnce>(cluster: &mut Cluster, name: &str) -> Vec<String> {
    let mut copy = json!(cluster.get::<K>(name));
    (copy["status"], copy["metadata"]["ownerReferences"]) = (Value::Null, Value::Null);
    cluster.remove::<K>(name);
    cluster.add::<K>(copy);
    cluster.settle().into_iter().filter(|write| !write.ends_with(&format!(" {name}"))).collect()
}

#[track_caller]
fn assert_not_repeated<K: RunsOnce>(cluster: &mut Cluster, name: &str) {
    // A copy of a copy is a copy too.
    for _ in 0..2 {
        assert_eq!(restore::<K>(cluster, name), NOTHING);
        assert_eq!(cluster.ready::<K>(name).reason, COPIED);
        assert!(cluster.get::<K>(name).holding("Stalled").is_some());
    }
}

fn order(cluster: &mut Cluster, labels: Value, mut spec: Value) {
    spec["databaseRef"] = json!({"name": NAME});
    cluster.add::<Operation>(json!({"metadata": {"name": "job", "namespace": SPACE, "labels": labels}, "spec": spec}));
}

#[test]
fn a_copy_of_a_finished_operation_or_backup_does_not_run() {
    let mut cluster = Cluster::backed_up(json!({"members": 3}), json!({}));
    order(&mut cluster, json!({}), json!({"restart": {"member": "orders-2"}}));
    cluster.converge();
    assert_eq!(cluster.ready::<Operation>("job").reason, "Succeeded");
    assert_not_repeated::<Operation>(&mut cluster, "job");

    cluster.ask_backup("manual");
    cluster.archive();
    assert_eq!(cluster.ready::<Backup>("manual").reason, "Completed");
    assert_not_repeated::<Backup>(&mut cluster, "manual");
    assert_eq!(cluster.ready::<shoal_api::Database>(NAME).reason, "Healthy");
}

#[test]
fn a_copy_of_a_scheduled_backup_is_removed() {
    let mut cluster = Cluster::backed_up(json!({"members": 1}), json!({}));
    let name = cluster.names::<Backup>()[0].to_owned();
    assert_eq!(restore::<Backup>(&mut cluster, &name), NOTHING);
    assert_eq!(cluster.names::<Backup>(), NOTHING);
}

#[test]
fn a_copy_of_a_restore_that_has_started_does_not_run() {
    let mut cluster = Cluster::backed_up(json!({"members": 1}), json!({}));
    let backup = cluster.names::<Backup>()[0].to_owned();
    order(&mut cluster, json!({}), json!({"restore": {"backupRef": {"name": backup}}}));
    cluster.archive();
    let running = cluster.get::<Operation>("job");
    assert!(running.status.as_ref().unwrap().finished_at.is_none());
    assert_eq!(running.annotation(super::RAN_AS), Some(running.id()));
    restore::<Operation>(&mut cluster, "job");
    assert_eq!(cluster.ready::<Operation>("job").reason, COPIED);
}

#[test]
fn an_operation_that_velero_saved_before_it_was_annotated_does_not_run() {
    let mut cluster = Cluster::healthy(3);
    order(&mut cluster, json!({"velero.io/restore-name": "monday"}), json!({"restart": {}}));
    assert_not_repeated::<Operation>(&mut cluster, "job");
}

#[test]
fn a_copy_of_a_finished_migration_or_rollout_does_not_run() {
    let mut cluster = Cluster::healthy(3);
    let spec = json!({"nodeSelector": {"matchLabels": {"name": "node3"}}});
    cluster.add::<Migration>(json!({"metadata": {"name": "drain"}, "spec": spec}));
    cluster.work();
    assert_eq!(cluster.ready::<Migration>("drain").reason, "Emptied");
    cluster.cordon("node3", false);
    cluster.settle();
    assert_not_repeated::<Migration>(&mut cluster, "drain");

    cluster.add::<Rollout>(json!({"metadata": {"name": "patch"}, "spec": {"release": "pg-17.10"}}));
    cluster.settle();
    assert_eq!(cluster.ready::<Rollout>("patch").reason, "RolledOut");
    assert_not_repeated::<Rollout>(&mut cluster, "patch");
}
