use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::json;
use shoal_api::Bucket;

use crate::{
    fixture::*,
    meta::{self, INSTANCE_LABEL, Meta},
};

#[test]
fn only_objects_with_an_owner_are_made_with_the_instance_label() {
    let mut cluster = Cluster::with_store(json!({}), json!({}));
    let writes = cluster.settle();
    assert!(!writes.iter().any(|write| write.starts_with("replace PersistentVolumeClaim")), "{writes:?}");
    assert_eq!(cluster.get::<PersistentVolumeClaim>("orders-1").label(INSTANCE_LABEL), None);
    assert_eq!(cluster.get::<Bucket>(&cluster.bucket()).label(INSTANCE_LABEL), None);
    assert_eq!(cluster.get::<Pod>("orders-1").label(INSTANCE_LABEL), Some(NAME));
}

#[test]
fn the_label_is_removed_from_what_a_deleted_database_left_unless_someone_else_set_it() {
    let mut cluster = Cluster::healthy(1);
    let labels = meta::labels("gone");
    cluster.add::<PersistentVolumeClaim>(json!({"metadata": {"name": "gone-1", "namespace": SPACE, "labels": labels}}));
    let spec = json!({"namespace": SPACE, "database": "gone", "uid": "1", "retention": "7d"});
    cluster.add::<Bucket>(json!({"metadata": {"name": "shop.gone.1", "labels": labels}, "spec": spec}));
    cluster.patch::<PersistentVolumeClaim>("orders-1", json!({"metadata": {"labels": {INSTANCE_LABEL: "theirs"}}}));
    assert_eq!(cluster.step("label"), ["replace PersistentVolumeClaim gone-1", "replace Bucket shop.gone.1"]);
    assert_eq!(cluster.get::<PersistentVolumeClaim>("gone-1").label(INSTANCE_LABEL), None);
    assert_eq!(cluster.step("label"), NOTHING);
}
