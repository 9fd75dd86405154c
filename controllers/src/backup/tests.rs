use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use shoal_api::{Attempt, Backup, Conditioned, JobReport, Member, READY, STALLED};

use crate::{fixture::*, meta::Meta};

/// A database of so many members, and a Backup `now` whose first attempt has been ordered.
fn begun(members: u32) -> Cluster {
    let mut cluster = Cluster::backed_up(json!({"members": members, "backups": {"schedule": "never"}}), json!({}));
    cluster.wait(1);
    cluster.ask_backup("now");
    cluster.settle();
    cluster
}

fn attempt(cluster: &Cluster) -> Attempt {
    cluster.get::<Backup>("now").status.clone().unwrap().attempt.unwrap()
}

fn copying(cluster: &Cluster) -> Vec<&str> {
    cluster.world.all::<Member>().filter(|member| member.spec.copy.is_some()).map(|member| member.name()).collect()
}

fn report(cluster: &mut Cluster, report: JobReport) {
    let Attempt { member, id, .. } = attempt(cluster);
    cluster.tell(&member, |own| own.copy = Some(JobReport { id, ..report }));
    cluster.settle();
}

#[test]
fn a_replica_copies_where_there_is_one_and_its_progress_is_shown() {
    for (members, source) in [(1, "orders-1"), (3, "orders-2")] {
        let mut cluster = begun(members);
        assert_eq!(copying(&cluster), [source]);
        report(&mut cluster, JobReport { done: 40, total: 100, ..Default::default() });
        assert_eq!(cluster.get::<Backup>("now").status.as_ref().unwrap().progress.as_deref(), Some("40%"));
        cluster.archive();
        assert!(cluster.get::<Backup>("now").holding(READY).is_some());
        assert_eq!((copying(&cluster).len(), cluster.settle().len()), (0, 0));
    }
}

#[test]
fn a_backup_avoids_a_damaged_member_and_has_every_member_verify_its_data() {
    let mut cluster = Cluster::backed_up(json!({"members": 3, "backups": {"schedule": "never"}}), json!({}));
    cluster.ask(json!({"suspend": true}));
    cluster.damage(2);
    cluster.wait(1);
    cluster.ask_backup("now");
    cluster.settle();
    assert_eq!(copying(&cluster), ["orders-3"]);
    cluster.archive();
    let id = Some(attempt(&cluster).id);
    assert!(cluster.world.all::<Member>().all(|member| member.spec.verify == id));
}

#[test]
fn a_backup_with_no_sound_member_fails_at_once_and_names_the_page() {
    let mut cluster = begun(1);
    cluster.damage(1);
    report(&mut cluster, JobReport { failure: Some("block 7 fails its checksum".into()), ..Default::default() });
    assert!(cluster.get::<Backup>("now").holding(STALLED).unwrap().message.contains("block 7"));
    assert_eq!(cluster.names::<Member>(), ["orders-1"]);
    assert_eq!(cluster.ready::<shoal_api::Database>(NAME).reason, "DataDamaged");
}

#[test]
fn an_agents_word_does_not_complete_a_backup_that_the_store_lacks() {
    let mut cluster = begun(1);
    cluster.store.is_lacking = true;
    cluster.archive();
    assert_eq!(cluster.ready::<Backup>("now").message, "waiting, as the store lacks some");
    cluster.wait(61);
    cluster.settle();
    assert_eq!(attempt(&cluster).number, 2);
}

#[test]
fn attempts_go_round_the_replicas_to_the_leader_and_then_it_fails() {
    let mut cluster = begun(3);
    for member in [2, 3, 2, 3, 1].map(member) {
        assert_eq!(copying(&cluster), [member]);
        report(&mut cluster, JobReport { failure: Some("the disk is bad".into()), ..Default::default() });
        cluster.wait(40);
        cluster.settle();
    }
    assert!(cluster.get::<Backup>("now").holding(STALLED).unwrap().message.contains("the disk is bad"));
    assert_eq!(copying(&cluster), NOTHING);
}

#[test]
fn a_new_pod_never_carries_on_the_attempt_of_an_old_one() {
    let mut cluster = begun(3);
    let first = attempt(&cluster);
    cluster.remove::<Pod>(&first.member);
    cluster.converge();
    cluster.wait(5);
    cluster.settle();
    assert_ne!(attempt(&cluster).id, first.id);
    assert_eq!(attempt(&cluster).after.unwrap(), "the pod of orders-2 went away");
}

#[test]
fn only_a_backup_that_stands_still_meets_its_deadline_and_those_behind_it_wait() {
    let mut cluster = begun(1);
    cluster.wait(1);
    cluster.ask_backup("next");
    for done in 1..5 {
        cluster.wait(600);
        report(&mut cluster, JobReport { done, total: 10, ..Default::default() });
    }
    assert_eq!(["now", "next"].map(|name| &*cluster.ready::<Backup>(name).reason), ["Copying", "Queued"]);
    cluster.wait(901);
    cluster.settle();
    assert_eq!(cluster.ready::<Backup>("now").reason, "DeadlineExceeded");
}

#[test]
fn a_database_without_a_store_says_so() {
    let mut cluster = Cluster::healthy(1);
    cluster.ask_backup("now");
    assert_eq!(cluster.settle(), ["apply Backup now"]);
    assert_eq!(cluster.get::<Backup>("now").holding(STALLED).unwrap().reason, "NoObjectStore");
}

#[test]
fn past_retention_shoals_own_backups_go_and_those_of_people_say_so() {
    let mut cluster = begun(1);
    cluster.archive();
    cluster.wait(31 * 86_400);
    cluster.settle();
    assert_eq!(cluster.names::<Backup>().len(), 2, "the archive still begins with them");
    cluster.wait(3600);
    cluster.store.windows[0].from = cluster.now;
    cluster.settle();
    assert_eq!((cluster.names::<Backup>(), &*cluster.ready::<Backup>("now").reason), (vec!["now"], "Expired"));
}
