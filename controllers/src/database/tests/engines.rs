//! What comes of an engine's traits, across the controllers.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use serde_json::json;
use shoal_api::{Backup, Complaint, Conditioned, CopyId, Database, Engine, Formation, FoundSource, Plan, READY, Term};

use crate::fixture::*;

const VALKEY: (&str, &[&str]) = ("Valkey", &["9.1.0"]);
const MONGODB: (&str, &[&str]) = ("MongoDB", &["7.0.34", "8.0.23"]);

fn replica_set() -> Cluster {
    Cluster::new(json!({})).of(MONGODB.0, MONGODB.1).founded()
}

#[test]
fn a_field_that_the_engine_cannot_honour_is_refused_by_name() {
    for ((engine, versions), spec, plan, field) in [
        (VALKEY, json!({"pooler": {}}), json!({}), "pooler"),
        (VALKEY, json!({"databases": [{"name": "a"}]}), json!({}), "databases"),
        (VALKEY, json!({}), json!({"archiveDelay": "10s"}), "plan ha's archiveDelay"),
        (MONGODB, json!({}), json!({"defaults": {"pooler": {}}}), "plan ha's pooler"),
        (MONGODB, json!({"databases": [{"name": "a", "locale": "C"}]}), json!({}), "locale in databases"),
        (MONGODB, json!({}), json!({"allowPlaintext": true}), "plan ha's allowPlaintext"),
        (MONGODB, json!({}), json!({"durability": "Preferred"}), "plan ha's durability: Preferred"),
        (MONGODB, json!({"members": 6}), json!({}), "members: 6"),
    ] {
        let mut cluster = Cluster::new(spec).of(engine, versions);
        cluster.patch::<Plan>("ha", json!({"spec": plan}));
        cluster.settle();
        let ready = cluster.ready::<Database>(NAME);
        assert!(ready.message.starts_with(&format!("{field} cannot be had for {engine}, ")), "{ready:?}");
        assert_eq!(cluster.names::<Pod>(), NOTHING);
    }
}

#[test]
fn only_members_that_elect_get_names_of_their_own() {
    assert!(replica_set().find::<Service>("orders-members").is_some());
    assert!(Cluster::healthy(3).find::<Service>("orders-members").is_none());
}

#[test]
fn the_register_follows_an_engine_that_elects_and_never_goes_back() {
    let mut cluster = replica_set();
    for ordinal in [2, 3] {
        cluster.say(ordinal, |report| report.complaint = Some(Complaint::LeaderSilent));
    }
    cluster.step("leadership");
    assert_eq!((cluster.register().term, cluster.register().leading_member()), (Term(1), Some("orders-1")));

    for (ordinal, term, leader) in [(3, 4, "orders-3"), (2, 3, "orders-3"), (2, 5, "orders-2")] {
        cluster.say(ordinal, |report| report.elected = Some(Term(term)));
        cluster.step("leadership");
        assert_eq!(cluster.register().leading_member(), Some(leader));
    }
    cluster.say(1, |report| (report.copy, report.elected) = (Some(CopyId::new("orders-1", 2)), Some(Term(9))));
    cluster.step("leadership");
    assert_eq!(cluster.register().term, Term(5), "a copy without a vote was taken at its word");
}

#[test]
fn a_new_versions_features_wait_until_every_member_runs_it() {
    let mut cluster = replica_set();
    let compatibility = |cluster: &Cluster| cluster.get::<Formation>(NAME).spec.setup.compatibility.clone().unwrap();
    let upgraded = |cluster: &Cluster| {
        let pods = cluster.world.all::<Pod>();
        pods.filter(|pod| pod.spec.as_ref().unwrap().containers[0].image.as_deref() == Some("other:8.0.23")).count()
    };
    cluster.load(1);
    cluster.ask(json!({"version": 8}));
    for _ in 0..16 {
        cluster.settle();
        assert!(compatibility(&cluster) == "7.0" || upgraded(&cluster) == 3);
        if let Some(successor) = cluster.register().hand_over_to.as_deref().and_then(shoal_api::names::ordinal) {
            cluster.say(successor, |report| report.elected = Some(Term(2)));
            cluster.step("leadership");
        }
        cluster.obey();
    }
    assert_eq!(
        (compatibility(&cluster).as_str(), cluster.names::<Pod>()),
        ("8.0", vec!["orders-1", "orders-2", "orders-3"])
    );
}

#[test]
fn a_snapshot_is_a_whole_backup_without_any_log() {
    let mut cluster = Cluster::with_store(json!({}), json!({})).of(VALKEY.0, VALKEY.1).founded();
    cluster.archive();
    cluster.ask_backup("whole");
    cluster.ask_backup("log");
    cluster.patch::<Backup>("log", json!({"spec": {"logOnly": true}}));
    cluster.archive();
    assert!(cluster.get::<Backup>("whole").holding(READY).is_some());
    assert_eq!(cluster.ready::<Backup>("log").reason, "Unsupported");
}

#[test]
fn no_replica_is_named_over_an_asynchronous_leader_that_still_has_more() {
    for ((engine, versions), winner) in [(VALKEY, "orders-1"), (("PostgreSQL", &["17.10"]), "orders-3")] {
        let mut cluster = Cluster::new(json!({})).of(engine, versions).founded();
        cluster.say(1, |report| report.complaint = Some(Complaint::SteppedDown));
        cluster.step("leadership");
        for (ordinal, offset) in [(1, 300), (2, 100), (3, 200)] {
            cluster.vote(ordinal, 1, offset);
        }
        cluster.step("leadership");
        assert_eq!(cluster.register().leading_member(), Some(winner));
    }
}

#[test]
fn volumes_outlast_a_deletion_that_left_no_time_for_a_snapshot() {
    let spec = json!({"deletionPolicy": "Delete"});
    let mut cluster = Cluster::with_store(spec, json!({})).of(VALKEY.0, VALKEY.1).founded();
    cluster.archive();
    cluster.terminate::<Database>(NAME);
    cluster.terminate::<Formation>(NAME);
    cluster.step("database");
    assert_eq!(cluster.names::<PersistentVolumeClaim>().len(), 3);
}

#[test]
fn a_database_in_memory_is_sized_from_its_sources_backup_and_stays_so() {
    let small = json!({"limits": {"memory": "256Mi"}});
    for (resources, size, memory, expected) in [
        (json!({}), 10, Some(20), Ok("512Mi")),
        (json!({}), 10, Some(400), Ok("1Gi")),
        (json!({}), 100, None, Ok("1Gi")),
        (json!({}), 10, Some(1950), Ok("4Gi")),
        (json!({}), 10, Some(3000), Err("plan ha allows at most 4Gi")),
        (small.clone(), 10, Some(100), Ok("256Mi")),
        (small, 10, Some(400), Err("is 256Mi, and its source needs 776Mi")),
    ] {
        let spec = json!({"resources": resources, "source": {"archive": {"name": "other"}}});
        let mut cluster = Cluster::with_store(spec, json!({})).of(VALKEY.0, VALKEY.1);
        let (engine, version, memory) =
            (Engine::Valkey, "9.1.0".parse().unwrap(), memory.map(|memory: u64| memory << 20));
        cluster.store.lookup.source =
            Some(FoundSource { uid: "other".into(), engine, version, size: size << 20, memory });
        cluster.settle();
        let found = cluster.find::<Formation>(NAME).and_then(|formation| formation.spec.template.resources.memory());
        match expected {
            Ok(expected) => assert_eq!(found.map(|found| found.to_string()).as_deref(), Some(expected)),
            Err(words) => {
                assert!(found.is_none() && cluster.ready::<Database>(NAME).message.contains(words), "{words}")
            }
        }
    }
}

#[test]
fn an_unfinished_import_is_deleted_without_a_final_snapshot() {
    let spec = json!({"deletionPolicy": "Delete", "source": {"external": {"secretRef": {"name": "old"}}}});
    let mut cluster = Cluster::with_store(spec, json!({})).of(VALKEY.0, VALKEY.1).founded();
    cluster.archive();
    cluster.terminate::<Database>(NAME);
    cluster.step("database");
    assert_eq!((cluster.names::<Backup>(), cluster.names::<PersistentVolumeClaim>()), (vec![], vec![]));
}

#[test]
fn a_release_that_cannot_read_retained_volumes_leaves_them_alone() {
    for (engine, version, words) in [
        ("MongoDB", "8.0.23", "written by MongoDB 8.0.23; plan ha is for another engine"),
        ("Redis", "8.8.0", "written by Redis 8.8.0; set version and plan"),
    ] {
        let mut cluster = Cluster::new(json!({})).of(engine, &[version]).founded();
        cluster.collect();
        let mut cluster = cluster.of("Redis", &["8.6.2"]);
        cluster.add::<Database>(json!({"metadata": {"name": NAME, "namespace": SPACE}, "spec": {"plan": "ha"}}));
        cluster.settle();
        let ready = cluster.ready::<Database>(NAME);
        assert!(ready.message.contains(words), "{ready:?}");
        assert_eq!(cluster.names::<Formation>(), NOTHING);
    }
}

fn memory(mebibytes: u64) -> serde_json::Value {
    json!({"requests": {"memory": format!("{mebibytes}Mi")}})
}

#[test]
fn no_edit_leaves_data_in_memory_without_room() {
    let (cache, small) = (json!({"mode": "cache"}), json!({"size": "1Gi"}));
    for (edit, wanted) in [
        (json!({"resources": memory(263)}), Err("the data takes up to 100Mi, which needs 264Mi")),
        (json!({"resources": memory(264)}), Ok("1Gi")),
        (json!({"resources": memory(1088)}), Ok("1536Mi")),
        (json!({"resources": memory(1088), "storage": small}), Err("storage.size is 1Gi")),
        (json!({"resources": memory(1088), "storage": {"maxSize": "1Gi"}}), Err("storage.maxSize is 1Gi")),
        (json!({"resources": memory(1088), "storage": {"size": "1Gi", "maxSize": "2Gi"}}), Ok("1536Mi")),
        (json!({"resources": memory(1088), "storage": small, "parameters": cache}), Ok("1Gi")),
    ] {
        let mut cluster = Cluster::new(json!({})).of(VALKEY.0, VALKEY.1);
        cluster.patch::<Plan>("ha", json!({"spec": {"defaults": {"storage": small}}}));
        let mut cluster = cluster.founded();
        cluster.engine(1, |engine| engine.data_in_memory = Some(shoal_api::Bytes::mebi(100)));
        cluster.ask(edit.clone());
        cluster.settle();
        let (ready, template) = (cluster.ready::<Database>(NAME), &cluster.get::<Formation>(NAME).spec.template);
        assert_eq!(ready.reason == "OutOfBounds", wanted.is_err(), "{edit}: {ready:?}");
        assert_eq!(template.storage_size.to_string(), wanted.unwrap_or("1Gi"), "{edit}");
        assert!(wanted.err().is_none_or(|part| ready.message.contains(part)), "{edit}: {ready:?}");
    }
}

#[test]
fn a_volume_that_was_already_too_small_is_left_alone_until_an_edit_needs_more() {
    let spec = json!({"resources": memory(1088), "storage": {"size": "1Gi"}, "parameters": {"mode": "cache"}});
    let mut cluster = Cluster::new(spec).of(VALKEY.0, VALKEY.1).founded();
    cluster.ask(json!({"parameters": null}));
    cluster.settle();
    assert_eq!(cluster.ready::<Database>(NAME).reason, "OutOfBounds");
    cluster.edit::<Formation>(NAME, |formation| formation.spec.setup.parameters.0.clear());
    cluster.settle();
    assert_ne!(cluster.ready::<Database>(NAME).reason, "OutOfBounds");
}
