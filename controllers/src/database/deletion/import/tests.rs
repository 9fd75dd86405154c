use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim};
use serde_json::json;
use shoal_api::{Database, Formation, ImportReport, ImportStage, Member};

use crate::fixture::*;

fn following() -> Cluster {
    let source = json!({"external": {"secretRef": {"name": "old"}, "follow": true}});
    let mut cluster = Cluster::new(json!({"members": 1, "deletionPolicy": "Delete", "source": source})).founded();
    report(&mut cluster, ImportStage::Following);
    cluster
}

fn report(cluster: &mut Cluster, stage: ImportStage) {
    cluster.load(1);
    cluster.patch::<Member>(
        "orders-1",
        json!({"status": {"setup": {"import": ImportReport { stage, ..Default::default() }}}}),
    );
    cluster.step("database");
}

fn is_told(cluster: &Cluster) -> bool {
    cluster.get::<Member>("orders-1").spec.setup.import.as_ref().is_some_and(|order| order.abandon)
}

#[test]
fn the_volumes_go_only_once_the_slot_is_removed_or_the_source_has_been_silent_for_a_minute() {
    for answers in [true, false] {
        let mut cluster = following();
        cluster.terminate::<Database>(NAME);
        cluster.wait(59);
        cluster.settle();
        assert!(is_told(&cluster) && cluster.find::<PersistentVolumeClaim>("orders-1").is_some());
        assert_eq!(cluster.ready::<Database>(NAME).reason, "RemovingSlot");
        if answers {
            report(&mut cluster, ImportStage::Abandoned);
        } else {
            cluster.wait(1);
            assert_eq!(cluster.plan("database", NAME).events[0].reason, "SlotLeftAtSource");
            cluster.step("database");
        }
        assert_eq!(cluster.get::<Formation>(NAME).spec.setup.import, None);
        assert_eq!(cluster.step("database"), ["delete PersistentVolumeClaim orders-1"]);
    }
}

#[test]
fn the_slot_is_removed_as_soon_as_the_namespace_is_deleted() {
    let mut cluster = following();
    cluster.add::<Namespace>(json!({"metadata": {"name": SPACE}}));
    cluster.settle();
    assert!(!is_told(&cluster));
    cluster.terminate::<Namespace>(SPACE);
    cluster.settle();
    assert!(is_told(&cluster));
}

#[test]
fn a_database_that_follows_stays_awake() {
    let mut cluster = following();
    cluster.ask(json!({"hibernate": true}));
    cluster.settle();
    assert!(!cluster.get::<Formation>(NAME).spec.hibernate);
    assert!(cluster.ready::<Database>(NAME).message.contains("set follow to false"));
}
