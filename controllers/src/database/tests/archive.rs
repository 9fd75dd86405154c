//! What a database with an ObjectStore starts from, says and leaves behind.

use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim};
use kube::ResourceExt;
use serde_json::{Value, json};
use shoal_api::{
    ARCHIVING, Backup, Bucket, Conditioned, Database, Engine, Formation, FoundSource, Member, ObjectStore, Plan,
    Predecessor, Purpose, Truth,
};

use super::{assert_stalled, on_volume};
use crate::fixture::*;

/// A new Database, where the store has an archive `earlier` of its name, of version 18 and 20 GiB.
fn reapplied(spec: Value, plan: Value) -> Cluster {
    let mut cluster = Cluster::with_store(spec, plan);
    let (uid, version) = ("earlier".to_owned(), "18.0".parse().unwrap());
    cluster.store.lookup.predecessor =
        Some(Predecessor { uid: uid.clone(), origin: None, window: None, rival: None, inherited: false });
    cluster.store.lookup.source =
        Some(FoundSource { uid, engine: Engine::PostgreSQL, version, size: 20 << 30, memory: None });
    cluster
}

/// How its first member begins, if it has one.
fn beginning(cluster: &mut Cluster) -> &'static str {
    cluster.settle();
    match cluster.find::<Member>("orders-1").map(|first| (first.spec.founder, first.spec.restore.as_ref())) {
        None => "not at all",
        Some((true, None)) => "empty",
        Some((false, Some(order))) if order.purpose == Purpose::Found => "restored",
        Some(other) => panic!("{other:?}"),
    }
}

#[test]
fn a_name_with_an_archive_starts_empty_only_when_told_to() {
    for (policy, ignored, wanted) in [
        (None, None, "not at all"),
        (None, Some("another"), "not at all"),
        (None, Some("earlier"), "empty"),
        (Some("Restore"), None, "restored"),
        (Some("Ignore"), None, "empty"),
    ] {
        let mut cluster = reapplied(json!({}), json!({"onExistingArchive": policy}));
        cluster.patch::<Database>(NAME, json!({"metadata": {"annotations": {}}}));
        cluster.patch::<Database>(NAME, json!({"metadata": {"annotations": {"shoal.dev/ignore-archive": ignored}}}));
        assert_eq!(beginning(&mut cluster), wanted, "{policy:?} {ignored:?}");
    }
}

#[test]
fn an_archive_inherited_from_a_lost_cluster_is_restored_unless_the_plan_says_otherwise() {
    for (policy, wanted) in [(None, "restored"), (Some("Stall"), "not at all"), (Some("Ignore"), "empty")] {
        let mut cluster = reapplied(json!({}), json!({"onExistingArchive": policy}));
        cluster.store.lookup.predecessor.as_mut().unwrap().inherited = true;
        assert_eq!(beginning(&mut cluster), wanted, "{policy:?}");
    }
}

#[test]
fn the_bucket_of_an_earlier_namespace_is_neither_listed_nor_offered_until_it_is_granted() {
    for is_recorded in [true, false] {
        let mut cluster = Cluster::with_store(json!({"members": 1}), json!({}));
        cluster.store.owner = cluster.get::<Namespace>(SPACE).uid().filter(|_| is_recorded);
        let mut cluster = cluster.founded();
        cluster.archive();
        let archive = cluster.get::<Database>(NAME).uid().unwrap();
        cluster.collect();
        cluster.remove::<PersistentVolumeClaim>("orders-1");
        cluster.wait(60);
        cluster.remove::<Namespace>(SPACE);
        cluster.add::<Namespace>(json!({"metadata": {"name": SPACE}}));
        cluster.patch::<Plan>("ha", json!({"spec": {"objectStore": null}}));
        cluster.add::<Database>(json!({"metadata": {"name": NAME, "namespace": SPACE}, "spec": {"plan": "ha"}}));
        let status = |cluster: &mut Cluster| {
            (0..2).for_each(|_| drop(cluster.step("database")));
            json!(cluster.get::<Database>(NAME).status).to_string()
        };
        let shown = status(&mut cluster);
        assert!(!shown.contains(&archive) && !shown.contains("ArchiveExists"), "{shown}");

        let grants = json!([{"archive": archive, "namespaceUid": cluster.get::<Namespace>(SPACE).uid()}]);
        cluster.patch::<ObjectStore>("s3", json!({"spec": {"grants": grants}}));
        assert!(status(&mut cluster).contains(&archive));
    }
}

#[test]
fn of_two_archives_that_overlap_none_is_restored_unasked() {
    let mut cluster = reapplied(json!({}), json!({"onExistingArchive": "Restore"}));
    cluster.store.lookup.predecessor.as_mut().unwrap().rival = Some("production".into());
    assert_eq!(beginning(&mut cluster), "not at all");
    assert_stalled(&cluster, "ArchiveExists", &["earlier", "production", "uid: UID"]);
}

#[test]
fn an_archive_in_another_store_or_in_one_that_comes_late_is_not_passed_over_in_silence() {
    let mut cluster = Cluster::backed_up(json!({"members": 1}), json!({}));
    cluster.collect();
    cluster.remove::<PersistentVolumeClaim>("orders-1");
    cluster.patch::<Plan>("ha", json!({"spec": {"objectStore": null}}));
    cluster.add::<Database>(json!({"metadata": {"name": NAME, "namespace": SPACE}, "spec": {"plan": "ha"}}));
    cluster.step("database");
    cluster.step("database");
    assert_stalled(&cluster, "ArchiveExists", &["ObjectStore s3"]);

    let mut cluster = reapplied(json!({}), json!({"objectStore": null}));
    assert_eq!(beginning(&mut cluster), "empty");
    cluster.wait(5);
    cluster.patch::<Plan>("ha", json!({"spec": {"objectStore": "s3", "defaults": {"backups": {"retention": "90d"}}}}));
    cluster.settle();
    assert!(cluster.get::<Database>(NAME).holding("ArchiveExists").unwrap().message.contains("uid: earlier"));
    assert_eq!(cluster.get::<Bucket>(&cluster.bucket()).spec.retention.0.as_secs(), 90 * 86_400);
}

#[test]
fn volumes_that_were_never_taken_up_are_neither_deleted_nor_replaced_by_empty_ones() {
    let mut cluster = on_volume(json!({"source": {"archive": {"name": "other"}}, "deletionPolicy": "Delete"}));
    assert_stalled(&cluster, "VolumesExist", &["keeps them"]);
    cluster.terminate::<Database>(NAME);
    assert_eq!(cluster.settle(), ["replace Database orders"]);

    let mut cluster = on_volume(json!({"members": 1}));
    cluster.remove::<PersistentVolumeClaim>("orders-1");
    cluster.settle();
    cluster.start(1);
    cluster.say(1, |_| {});
    cluster.settle();
    assert_stalled(&cluster, "VolumesEmpty", &[]);
}

#[test]
fn foreground_deletion_keeps_volumes_whose_log_is_not_archived() {
    for (problem, volumes) in [(None, 0), (Some("AccessDenied".to_owned()), 1)] {
        let mut cluster = Cluster::backed_up(json!({"members": 1, "deletionPolicy": "Delete"}), json!({}));
        cluster.tell("orders-1", |report| report.log.as_mut().unwrap().problem = problem);
        cluster.settle();
        cluster.terminate::<Database>(NAME);
        cluster.remove::<Formation>(NAME);
        cluster.settle();
        assert_eq!(cluster.names::<PersistentVolumeClaim>().len(), volumes);
    }
}

#[test]
fn a_store_that_cannot_be_asked_is_not_an_empty_one() {
    let mut cluster = reapplied(json!({}), json!({}));
    cluster.store.is_down = true;
    assert_eq!(beginning(&mut cluster), "not at all");
    assert!(cluster.ready::<Database>(NAME).message.contains("connection refused"));

    for (optional, wanted) in [(false, "not at all"), (true, "empty")] {
        let mut cluster = reapplied(json!({}), json!({"objectStoreOptional": optional}));
        cluster.remove::<ObjectStore>("s3");
        assert_eq!(beginning(&mut cluster), wanted);
        assert_eq!(cluster.get::<Database>(NAME).condition(ARCHIVING).unwrap().reason, "NoObjectStore");
    }
}

#[test]
fn a_restored_database_gets_the_version_and_the_room_of_its_source() {
    let source = json!({"archive": {"name": NAME}});
    let mut cluster = reapplied(json!({"source": source}), json!({}));
    assert_eq!(beginning(&mut cluster), "restored");
    let template = &cluster.get::<Formation>(NAME).spec.template;
    assert_eq!((template.version.to_string(), template.storage_size.to_string()), ("18.1".into(), "25856Mi".into()));

    let mut cluster = reapplied(json!({"source": source, "storage": {"size": "10Gi"}}), json!({}));
    assert_eq!(beginning(&mut cluster), "not at all");
    assert_stalled(&cluster, "OutOfBounds", &["its source needs 25856Mi"]);
}

#[test]
fn a_drop_is_not_repeated_on_a_databases_own_archive_but_applies_to_a_clone() {
    for (source, is_dropped) in [(NAME, false), ("other", true)] {
        let databases = json!([{"name": "app"}, {"name": "audit", "drop": true}]);
        let spec = json!({"source": {"archive": {"name": source}}, "databases": databases, "members": 1});
        let mut cluster = reapplied(spec, json!({"onExistingArchive": "Ignore"}));
        assert_eq!(beginning(&mut cluster), "restored");
        let setup = &cluster.get::<Member>("orders-1").spec.setup;
        assert_eq!(setup.databases.iter().any(|one| one.drop), is_dropped, "{source}");
        let remembered = &cluster.get::<Database>(NAME).status.as_ref().unwrap().dropped_databases;
        assert_eq!(remembered.is_empty(), is_dropped, "{source}");
    }
}

#[test]
fn a_copy_that_was_just_restored_is_not_taken_for_an_empty_volume() {
    let mut cluster = reapplied(json!({"source": {"archive": {"name": NAME}}, "members": 1}), json!({}));
    assert_eq!(beginning(&mut cluster), "restored");
    cluster.start(1);
    cluster.say(1, |report| report.copy = None);
    cluster.restored("orders-1", None);
    cluster.settle();
    assert_eq!(cluster.ready::<shoal_api::Leadership>(NAME).reason, "LeaderDown");
}

#[test]
fn archiving_is_true_only_with_a_base_backup_and_a_log_that_advances() {
    let archiving = |cluster: &mut Cluster| {
        cluster.settle();
        let condition = cluster.get::<Database>(NAME).condition(ARCHIVING).unwrap();
        (condition.status == Truth::True, condition.reason.clone())
    };
    let mut cluster = Cluster::unarchived(json!({"members": 1}), json!({}));
    assert_eq!(archiving(&mut cluster), (false, "Starting".into()));
    cluster.ship();
    assert_eq!(archiving(&mut cluster), (false, "NoBaseBackup".into()));
    cluster.archive();
    assert_eq!(archiving(&mut cluster), (true, "Archiving".into()));
    cluster.tell("orders-1", |report| report.log.as_mut().unwrap().problem = Some("AccessDenied".into()));
    assert_eq!(archiving(&mut cluster), (false, "NotAdvancing".into()));
}

#[test]
fn volumes_go_only_after_the_final_backup_and_one_that_fails_wedges_nothing() {
    for (plan, succeeds, backups, volumes) in
        [(json!({}), true, 2, 0), (json!({}), false, 2, 1), (json!({"finalBackup": false}), false, 1, 0)]
    {
        let mut cluster = Cluster::backed_up(json!({"members": 1, "deletionPolicy": "Delete"}), plan.clone());
        cluster.terminate::<Database>(NAME);
        cluster.settle();
        assert_eq!(cluster.get::<Database>(NAME).finalizers().len(), backups - 1, "{plan}");
        if succeeds {
            assert_eq!(cluster.names::<PersistentVolumeClaim>().len(), 1);
            cluster.archive();
        }
        cluster.wait(301);
        cluster.settle();
        assert_eq!(cluster.get::<Database>(NAME).finalizers(), NOTHING);
        assert_eq!(
            (cluster.names::<Backup>().len(), cluster.names::<PersistentVolumeClaim>().len()),
            (backups, volumes)
        );
        assert_eq!(cluster.get::<Bucket>(&cluster.bucket()).spec.released, volumes == 0);
    }
}
