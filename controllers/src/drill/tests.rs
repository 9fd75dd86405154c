use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::json;
use shoal_api::{
    Conditioned, DEGRADED, Database, DrillOutcome, DrillResult, Formation, Member, READY, RESTORE_PROVEN, Truth,
};

use crate::{fixture::*, meta::Meta};

const SCRATCH: &str = "orders-drill";

fn planned(schedule: &str) -> Cluster {
    let spec = json!({"members": 1, "backups": {"schedule": "never"}});
    Cluster::backed_up(spec, json!({"drills": {"schedule": schedule, "timeout": "10m"}}))
}

fn runs_in(cluster: &mut Cluster, seconds: i64) -> bool {
    cluster.wait(seconds);
    cluster.settle();
    cluster.find::<Member>(SCRATCH).is_some()
}

/// Removes what the scratch member owned.
fn collect(cluster: &mut Cluster) {
    cluster.remove::<PersistentVolumeClaim>(SCRATCH);
    cluster.remove::<Pod>(SCRATCH);
}

fn end(cluster: &mut Cluster, failure: Option<&str>) {
    cluster.wait(1);
    cluster.restored(SCRATCH, failure);
    cluster.settle();
    collect(cluster);
    cluster.settle();
}

/// Its first drill has passed, and its scheduled one is due.
fn due() -> Cluster {
    let mut cluster = planned("0 9 * * *");
    assert!(!runs_in(&mut cluster, 29) && runs_in(&mut cluster, 1));
    end(&mut cluster, None);
    assert!(!runs_in(&mut cluster, 3568));
    cluster.wait(1);
    cluster
}

fn last(cluster: &Cluster) -> DrillResult {
    cluster.get::<Database>(NAME).status.clone().unwrap().last_drill.unwrap()
}

#[test]
fn a_drill_records_its_result_and_its_time_and_leaves_the_database_alone() {
    for (failure, truth) in [(None, Truth::True), (Some("object 7 is damaged"), Truth::False)] {
        let mut cluster = due();
        let register = cluster.register().clone();
        cluster.settle();
        cluster.wait(42);
        cluster.restored(SCRATCH, failure);
        cluster.settle();

        let (database, result) = (cluster.get::<Database>(NAME), last(&cluster));
        assert_eq!(database.condition(RESTORE_PROVEN).unwrap().status, truth);
        assert_eq!((result.passed, result.took.0.as_secs()), (failure.is_none(), 42));
        assert!(result.message.contains(failure.unwrap_or_default()));
        assert!(database.holding(READY).is_some() && *cluster.register() == register);
        assert_eq!(cluster.names::<Member>(), ["orders-1"]);
    }
}

#[test]
fn a_plan_without_drills_has_no_first_drill_either() {
    assert!(!runs_in(&mut planned("never"), 86_400));
}

#[test]
fn damage_degrades_the_database_once_and_the_next_backup_is_tested_at_once() {
    let mut cluster = due();
    cluster.settle();
    cluster.wait(1);
    cluster.restored(SCRATCH, Some("object 7 is damaged"));
    cluster.step("drill");
    let warned =
        |cluster: &Cluster| Vec::from_iter(cluster.plan("database", NAME).warnings.into_iter().map(|one| one.reason));
    assert_eq!(warned(&cluster), ["DrillFailed"]);
    cluster.settle();
    collect(&mut cluster);
    assert!(!runs_in(&mut cluster, 60) && warned(&cluster).is_empty());
    assert_eq!(cluster.ready::<Database>(NAME).reason, "DrillFailed");
    assert!(cluster.get::<Database>(NAME).holding(DEGRADED).is_some());

    cluster.ask_backup("new");
    cluster.archive();
    assert!(runs_in(&mut cluster, 30));
    let holds = |cluster: &Cluster| cluster.get::<Formation>(NAME).status.clone().unwrap().drill.unwrap().has_damage();
    runs_in(&mut cluster, 600);
    assert!(last(&cluster).outcome == Some(DrillOutcome::Inconclusive) && holds(&cluster));
    collect(&mut cluster);
    assert!(runs_in(&mut cluster, 86_400));
    end(&mut cluster, None);
    assert!(!holds(&cluster));
    assert_eq!(cluster.ready::<Database>(NAME).reason, "Healthy");
}

#[test]
fn a_scratch_volume_goes_with_its_member() {
    let mut cluster = due();
    cluster.settle();
    assert!(cluster.get::<PersistentVolumeClaim>(SCRATCH).is_child_of(cluster.get::<Member>(SCRATCH)));
}

#[test]
fn a_drill_that_never_ends_is_inconclusive_at_its_timeout() {
    let mut cluster = due();
    cluster.settle();
    cluster.wait(600);
    cluster.settle();
    assert!(!last(&cluster).passed && last(&cluster).message.contains("not done within 10m"));
    assert_eq!((last(&cluster).outcome, last(&cluster).found_damage()), (Some(DrillOutcome::Inconclusive), false));
    assert_eq!(cluster.get::<Database>(NAME).condition(RESTORE_PROVEN).unwrap().reason, "DrillInconclusive");
}

/// Two other databases begin drills, for which they queued at this time.
fn crowd(cluster: &mut Cluster, queued_at: &str) {
    for name in ["first", "second"] {
        let mut other = serde_json::to_value(cluster.get::<Formation>(NAME)).unwrap();
        other["metadata"] = json!({"name": name, "namespace": "elsewhere"});
        other["status"] = json!({"drill": {"queuedAt": queued_at, "startedAt": queued_at}});
        cluster.add::<Formation>(other);
    }
}

/// Whether it has a scratch member after so many passes.
fn runs_after(cluster: &mut Cluster, passes: usize) -> bool {
    for _ in 0..passes {
        let pass = cluster.plan("drill", NAME);
        pass.status.into_iter().chain(pass.writes).for_each(|write| cluster.write("drill", write));
    }
    cluster.find::<Member>(SCRATCH).is_some()
}

/// Its first pass queues it, and its second records its start.
#[test]
fn a_drill_waits_while_the_fleet_runs_its_share_whenever_it_learns_of_that() {
    for passes in 0..=2 {
        for queued_at in ["2027-01-15T08:59:00Z", "2027-01-15T09:00:01Z"] {
            let mut cluster = due();
            assert!(!runs_after(&mut cluster, passes));
            crowd(&mut cluster, queued_at);
            assert!(!runs_after(&mut cluster, 4), "{passes} {queued_at}");
            cluster.remove::<Formation>("second");
            assert!(runs_after(&mut cluster, 4));
        }
    }
}
