use k8s_openapi::api::core::v1::Secret;
use serde_json::json;
use shoal_api::{ARCHIVING, Bucket, Conditioned, Database, ObjectStore, Plan, READY};

use crate::{fixture::*, meta::secret_text};

const DAY: i64 = 86_400;

fn kept_for_a_week() -> Cluster {
    let spec = json!({"members": 1, "backups": {"retention": "7d", "schedule": "never"}});
    Cluster::backed_up(spec, json!({"drills": {"schedule": "never"}}))
}

fn credentials(cluster: &Cluster) -> String {
    secret_text(cluster.get::<Secret>("orders-archive"), "archive.json").unwrap().to_owned()
}

#[test]
fn credentials_are_renewed_half_way_and_kept_while_the_store_is_down() {
    let mut cluster = kept_for_a_week();
    let first = credentials(&cluster);
    cluster.wait(1700);
    assert_eq!(cluster.settle(), NOTHING);

    cluster.store.is_down = true;
    cluster.wait(200);
    assert_eq!(cluster.settle(), NOTHING);
    assert!(cluster.get::<Database>(NAME).holding(READY).is_some());
    assert!(cluster.get::<Database>(NAME).condition(ARCHIVING).unwrap().message.contains("connection refused"));

    cluster.store.is_down = false;
    cluster.wait(10);
    assert_eq!(cluster.settle(), ["replace Secret orders-archive"]);
    assert_ne!(credentials(&cluster), first);
    assert!(cluster.get::<Database>(NAME).holding(ARCHIVING).is_some());
}

#[test]
fn an_archive_outlives_its_database_by_the_retention() {
    let mut cluster = kept_for_a_week();
    cluster.wait(30 * DAY);
    cluster.collect();
    for (wait, purges, buckets) in [(0, 0, 1), (7 * DAY - 1, 0, 1), (1, 1, 0)] {
        cluster.wait(wait);
        cluster.settle();
        assert_eq!((cluster.store.purges, cluster.names::<Bucket>().len()), (purges, buckets));
    }
}

#[test]
fn an_archive_stays_while_a_pod_may_write_to_it() {
    let mut cluster = kept_for_a_week();
    let pod = cluster.get::<k8s_openapi::api::core::v1::Pod>("orders-1").clone();
    cluster.wait(1);
    cluster.collect();
    cluster.world.put(pod.into());
    for wait in [0, 8 * DAY] {
        cluster.wait(wait);
        cluster.settle();
    }
    assert_eq!((cluster.store.purges, &*cluster.ready::<Bucket>(&cluster.bucket()).reason), (0, "Closing"));
}

#[test]
fn an_archive_stays_while_a_database_is_restored_from_it() {
    let mut cluster = kept_for_a_week();
    let (bucket, uid) = (cluster.bucket(), cluster.get::<Bucket>(&cluster.bucket()).spec.uid.clone());
    cluster.collect();
    cluster.settle();
    let spec = json!({"plan": "ha", "source": {"archive": {"name": NAME, "uid": uid}}});
    cluster.add::<Database>(json!({"metadata": {"name": "late", "namespace": SPACE}, "spec": spec}));
    cluster.settle();
    cluster.wait(8 * DAY);
    cluster.settle();
    assert_eq!((cluster.store.purges, &*cluster.ready::<Bucket>(&bucket).reason), (0, "Retained"));
}

#[test]
fn a_deleted_plan_or_store_does_not_start_the_retention_running_out() {
    let removals: [fn(&mut Cluster); 2] =
        [|cluster| cluster.remove::<Plan>("ha"), |cluster| cluster.remove::<ObjectStore>("s3")];
    for remove in removals {
        let mut cluster = kept_for_a_week();
        remove(&mut cluster);
        cluster.settle();
        assert_eq!(cluster.get::<Bucket>(&cluster.bucket()).status.as_ref().unwrap().closed_at, None);
    }
}

#[test]
fn a_write_after_the_bucket_was_closed_starts_the_retention_again() {
    let mut cluster = kept_for_a_week();
    cluster.collect();
    cluster.settle();
    cluster.wait(7 * DAY);
    cluster.store.written_at = Some(cluster.now);
    for (wait, buckets) in [(0, 1), (7 * DAY - 1, 1), (1, 0)] {
        cluster.wait(wait);
        cluster.settle();
        assert_eq!(cluster.names::<Bucket>().len(), buckets);
        cluster.store.written_at = None;
    }
}
