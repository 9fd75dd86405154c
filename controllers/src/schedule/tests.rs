use serde_json::json;
use shoal_api::{Backup, Database, ImportReport, ImportStage, Member, Time};

use crate::fixture::*;

const HOUR: i64 = 3600;

/// It is 08:00 UTC on 15 January 2027.
fn daily() -> Cluster {
    let spec = json!({"members": 1, "timeZone": "Europe/Berlin", "backups": {"schedule": "0 10 * * *"}});
    Cluster::backed_up(spec, json!({"drills": {"schedule": "never"}}))
}

fn scheduled(cluster: &Cluster) -> Vec<&str> {
    cluster.names::<Backup>().into_iter().filter_map(|name| name.strip_prefix("orders-2027")?.get(..9)).collect()
}

fn next(cluster: &Cluster) -> Time {
    cluster.get::<Database>(NAME).status.as_ref().unwrap().next_backup_at.unwrap()
}

#[test]
fn a_slot_has_one_backup_wherever_the_manager_crashes() {
    for (keeps_backup, keeps_status) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut cluster = daily();
        cluster.wait(HOUR);
        let pass = cluster.plan("schedule", NAME);
        assert_eq!(pass.writes.len(), 1);
        let writes = pass.writes.into_iter().filter(|_| keeps_backup).chain(pass.status.filter(|_| keeps_status));
        writes.for_each(|write| cluster.write("schedule", write));
        cluster.wait(90);
        cluster.archive();
        assert_eq!(scheduled(&cluster), ["0115-0900"]);
        assert_eq!(next(&cluster).to_string(), "2027-01-16 09:00:00 UTC");
    }
}

#[test]
fn days_without_a_manager_are_made_up_for_with_one_backup() {
    let mut cluster = daily();
    cluster.wait(5 * 24 * HOUR);
    cluster.archive();
    assert_eq!(scheduled(&cluster), ["0115-0900"]);
    cluster.wait(HOUR);
    cluster.archive();
    assert_eq!(scheduled(&cluster), ["0115-0900", "0120-0900"]);
}

#[test]
fn they_are_made_up_for_also_if_the_manager_died_just_as_it_asked_for_a_backup() {
    let mut cluster = daily();
    cluster.wait(HOUR);
    cluster.plan("schedule", NAME).writes.into_iter().for_each(|write| cluster.write("schedule", write));
    cluster.wait(5 * 24 * HOUR);
    cluster.archive();
    assert_eq!(scheduled(&cluster).last(), Some(&"0116-0900"));
    assert_eq!(next(&cluster).to_string(), "2027-01-21 09:00:00 UTC");
}

#[test]
fn a_changed_schedule_or_zone_counts_from_now() {
    let mut cluster = daily();
    cluster.ask(json!({"timeZone": "Asia/Tokyo"}));
    cluster.archive();
    assert_eq!((scheduled(&cluster).len(), next(&cluster).to_string()), (0, "2027-01-16 01:00:00 UTC".into()));
}

#[test]
fn backups_do_not_pile_up_behind_one_that_runs() {
    let mut cluster = Cluster::backed_up(json!({"members": 1, "backups": {"schedule": "* * * * *"}}), json!({}));
    for _ in 0..5 {
        cluster.wait(60);
        cluster.settle();
    }
    assert_eq!(scheduled(&cluster), ["0115-0801"]);
}

#[test]
fn a_gap_in_the_log_brings_a_backup_whatever_the_schedule() {
    let mut cluster = Cluster::backed_up(json!({"members": 1, "backups": {"schedule": "never"}}), json!({}));
    cluster.wait(120);
    cluster.store.covered = None;
    let now = cluster.now;
    cluster.tell("orders-1", |report| report.log.as_mut().unwrap().gap_at = Some(now));
    let created: Vec<_> = cluster.settle().into_iter().filter(|write| write.starts_with("create")).collect();
    assert!(matches!(&created[..], [one] if one.starts_with("create Backup orders-base-")), "{created:?}");
}

fn valkey(spec: serde_json::Value) -> Cluster {
    let mut cluster =
        Cluster::with_store(spec, json!({"drills": {"schedule": "never"}})).of("Valkey", &["9.1.0"]).founded();
    cluster.archive();
    cluster
}

fn count(cluster: &Cluster, stem: &str) -> usize {
    cluster.names::<Backup>().iter().filter(|name| name.starts_with(stem)).count()
}

#[test]
fn a_database_without_a_log_is_backed_up_hourly_while_it_changes() {
    for (schedule, expected) in [("0 7 1 1 *", [0, 1, 1, 2, 2, 2, 2, 2]), ("never", [0; 8])] {
        let mut cluster = valkey(json!({"members": 1, "backups": {"schedule": schedule}}));
        for (half_hour, expected) in expected.into_iter().enumerate() {
            cluster.wait(HOUR / 2);
            let now = cluster.now;
            if half_hour < 3 {
                cluster.engine(1, |engine| engine.changes_until = Some(now));
            }
            cluster.archive();
            assert_eq!(count(&cluster, "orders-hourly-"), expected, "{schedule}, after {half_hour}");
        }
    }
}

#[test]
fn hourly_backups_go_after_a_day_except_the_latest() {
    let mut cluster = valkey(json!({"members": 1, "backups": {"schedule": "0 7 1 1 *"}}));
    for _ in 0..30 {
        cluster.wait(HOUR);
        let now = cluster.now;
        cluster.engine(1, |engine| engine.changes_until = Some(now));
        cluster.archive();
    }
    assert_eq!((count(&cluster, "orders-hourly-"), count(&cluster, "orders-base-")), (24, 1));
    cluster.wait(48 * HOUR);
    cluster.archive();
    assert_eq!((count(&cluster, "orders-hourly-"), count(&cluster, "orders-base-")), (1, 1));
    let last = cluster.names::<Backup>().into_iter().find(|name| name.contains("hourly")).unwrap();
    let attempt = cluster.get::<Backup>(last).status.clone().unwrap().attempt.unwrap();
    assert!(attempt.id.ends_with(shoal_archive::layout::HOURLY), "{}", attempt.id);
}

fn finish_import(cluster: &mut Cluster) {
    let report = ImportReport { stage: ImportStage::Done, finished_at: Some(cluster.now), ..Default::default() };
    cluster.load(1);
    cluster.edit::<Member>("orders-1", |member| {
        member.status.as_mut().unwrap().setup.as_mut().unwrap().import = Some(report);
    });
    cluster.archive();
}

#[test]
fn one_backup_follows_an_import_and_no_snapshot_is_of_a_part_of_it() {
    let spec =
        json!({"members": 1, "backups": {"schedule": "never"}, "source": {"external": {"secretRef": {"name": "old"}}}});
    for (mut cluster, before) in [(Cluster::backed_up(spec.clone(), json!({})), 1), (valkey(spec), 0)] {
        cluster.wait(10);
        cluster.archive();
        assert_eq!(count(&cluster, "orders-"), before);
        finish_import(&mut cluster);
        assert_eq!(count(&cluster, "orders-"), before + 1);
        cluster.wait(HOUR);
        cluster.archive();
        assert_eq!(count(&cluster, "orders-"), before + 1);
    }
}
