mod restore;
mod upgrade;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use shoal_api::{Complaint, CopyId, Formation, Member, Operation, StandbyState, Term};

use crate::fixture::*;

fn order(cluster: &mut Cluster, name: &str, mut spec: Value) {
    spec["databaseRef"] = json!({"name": NAME});
    cluster.add::<Operation>(json!({"metadata": {"name": name, "namespace": SPACE}, "spec": spec}));
    cluster.wait(1);
}

fn holder(cluster: &Cluster) -> Option<&str> {
    Some(&cluster.get::<Formation>(NAME).status.as_ref()?.operation.as_ref()?.name)
}

fn reason<'a>(cluster: &'a Cluster, name: &str) -> &'a str {
    &cluster.ready::<Operation>(name).reason
}

fn deletions(cluster: &mut Cluster) -> Vec<String> {
    cluster.settle().into_iter().filter(|write| write.starts_with("delete")).collect()
}

#[test]
fn operations_take_the_slot_one_at_a_time_oldest_first() {
    let mut cluster = Cluster::healthy(3);
    for name in ["c", "a", "b"] {
        order(&mut cluster, name, json!({"restart": {"member": "orders-2"}}));
    }
    for name in ["c", "a", "b"] {
        cluster.settle();
        assert_eq!((holder(&cluster), reason(&cluster, name)), (Some(name), "Running"));
        cluster.obey();
    }
    cluster.settle();
    assert_eq!((holder(&cluster), reason(&cluster, "b")), (None, "Succeeded"));
}

#[test]
fn a_restart_takes_one_pod_at_a_time_and_the_leader_last() {
    let mut cluster = Cluster::healthy(3);
    order(&mut cluster, "job", json!({"restart": {}}));
    for ordinal in [2, 3] {
        assert_eq!(deletions(&mut cluster), [format!("delete Pod orders-{ordinal}")]);
        cluster.obey();
    }
    assert_eq!(cluster.work(), ["hand over to orders-2", "delete Pod orders-1"]);
    assert_eq!(cluster.get::<Operation>("job").status.as_ref().unwrap().progress.as_deref(), Some("3/3"));
}

#[test]
fn a_needed_member_is_not_disturbed_but_a_broken_one_is() {
    for (spec, outcome) in [
        (json!({"restart": {"member": "orders-2"}}), "Blocked"),
        (json!({"switchover": {"to": "orders-3"}}), "Blocked"),
        (json!({"restart": {"member": "orders-3"}}), "Running"),
    ] {
        let mut cluster = Cluster::healthy(3);
        cluster.sees(3, StandbyState::Gone);
        order(&mut cluster, "job", spec);
        assert_eq!(deletions(&mut cluster).is_empty(), outcome == "Blocked");
        assert_eq!(reason(&cluster, "job"), outcome);
    }
}

#[test]
fn a_job_that_makes_no_sense_ends_without_touching_the_database() {
    let mut cluster = Cluster::healthy(1);
    for (name, spec, outcome) in [
        ("a", json!({"switchover": {}}), "NoReplica"),
        ("b", json!({"switchover": {"to": "orders-9"}}), "UnknownMember"),
        ("c", json!({"switchover": {"to": "orders-1"}}), "Succeeded"),
        ("d", json!({"restart": {"member": "orders-9"}}), "UnknownMember"),
        ("e", json!({"resync": {"member": "orders-1"}}), "IsLeader"),
        ("f", json!({"recover": {"acceptDataLoss": true}}), "NothingToRecover"),
        ("g", json!({"restart": {}, "cancel": true}), "Cancelled"),
    ] {
        order(&mut cluster, name, spec);
        // Its finalizer, and then the annotation that says that it has run.
        assert_eq!(cluster.settle(), vec![format!("apply Operation {name}"); 2]);
        assert_eq!(reason(&cluster, name), outcome);
    }
}

#[test]
fn a_resync_removes_the_old_copy_only_once_the_new_one_is_up() {
    let mut cluster = Cluster::healthy(2);
    order(&mut cluster, "job", json!({"resync": {"member": "orders-2"}}));
    cluster.settle();
    let old = &cluster.get::<Member>("orders-2").spec;
    assert!(old.discard.is_none() && !old.retiring);
    assert_eq!((cluster.names::<Member>().len(), reason(&cluster, "job")), (3, "Running"));
    cluster.converge();
    assert_eq!((cluster.names::<Member>(), reason(&cluster, "job")), (vec!["orders-1", "orders-3"], "Succeeded"));
}

#[test]
fn a_damaged_replica_is_replaced_and_a_damaged_leader_hands_over_first() {
    let mut cluster = Cluster::healthy(3);
    cluster.damage(3);
    cluster.converge();
    assert_eq!(cluster.names::<Member>(), ["orders-1", "orders-2", "orders-4"]);
    assert_eq!(cluster.ready::<shoal_api::Database>(NAME).reason, "Healthy");

    cluster.damage(1);
    cluster.damage(2);
    cluster.settle();
    assert_eq!(cluster.register().hand_over_to.as_deref(), Some("orders-4"));
    assert!(cluster.world.all::<Member>().all(|member| !member.spec.retiring));
}

#[test]
fn no_member_is_replaced_while_none_is_sound() {
    let mut cluster = Cluster::healthy(2);
    cluster.damage(1);
    cluster.damage(2);
    cluster.settle();
    assert_eq!((cluster.names::<Operation>().len(), cluster.names::<Member>().len()), (0, 2));
    assert!(cluster.ready::<shoal_api::Database>(NAME).message.contains("No member is sound"));
}

#[test]
fn a_switchover_names_the_chosen_member_and_happens_once() {
    let mut cluster = Cluster::healthy(3);
    order(&mut cluster, "job", json!({"switchover": {"to": "orders-2"}}));
    cluster.settle();
    assert_eq!(cluster.register().hand_over_to.as_deref(), Some("orders-2"));
    cluster.say(1, |report| report.complaint = Some(Complaint::SteppedDown));
    for ordinal in [1, 3, 2] {
        cluster.settle();
        cluster.vote(ordinal, 1, 100);
    }
    cluster.converge();
    let register = cluster.register();
    assert_eq!((register.term, &register.leader, &register.hand_over_to), (Term(2), &Some(copy(2)), &None));
    assert_eq!((holder(&cluster), reason(&cluster, "job")), (None, "Succeeded"));
}

#[test]
fn a_switchover_chooses_again_if_its_successor_drops_out_before_the_leader_is_asked() {
    let mut cluster = Cluster::healthy(3);
    order(&mut cluster, "job", json!({"switchover": {}}));
    for _ in 0..3 {
        cluster.step("operation");
    }
    assert_eq!(cluster.slot().handover.map(|order| order.member).as_deref(), Some("orders-2"));
    cluster.sees(2, shoal_api::StandbyState::Gone);
    cluster.settle();
    assert_eq!(cluster.register().hand_over_to.as_deref(), Some("orders-3"));
}

#[test]
fn a_resync_erases_a_foreign_volume_and_ends_when_the_new_copy_votes() {
    let mut cluster = Cluster::healthy(3);
    cluster.say(3, |report| report.activity = shoal_api::Activity::Blocked);
    order(&mut cluster, "job", json!({"resync": {"member": "orders-3"}}));
    cluster.settle();
    let discards = [1, 2, 3].map(|ordinal| cluster.get::<Member>(&member(ordinal)).spec.discard.clone());
    assert_eq!((discards, reason(&cluster, "job")), ([None, None, Some(copy(3))], "Running"));
    let fresh = CopyId::new("orders-3", 2);
    cluster.say(3, |report| (report.copy, report.activity) = (Some(fresh.clone()), shoal_api::Activity::Following));
    cluster.say(1, |report| report.standbys[1].copy = fresh);
    cluster.settle();
    let revision = cluster.register().revision;
    cluster.say(1, |report| report.confirmed = Some(revision));
    cluster.settle();
    assert_eq!(reason(&cluster, "job"), "Succeeded");
}

#[test]
fn a_deadline_or_a_cancel_is_recorded_before_the_slot_is_let_go_and_stops_the_job() {
    for (spec, outcome) in [(json!({"timeout": "1s"}), "DeadlineExceeded"), (json!({"cancel": true}), "Cancelled")] {
        let mut cluster = Cluster::healthy(3);
        order(&mut cluster, "job", json!({"restart": {}}));
        cluster.settle();
        cluster.obey();
        cluster.patch::<Operation>("job", json!({"spec": spec}));
        assert_eq!(cluster.step("operation"), NOTHING);
        assert_eq!((holder(&cluster), reason(&cluster, "job")), (Some("job"), outcome));
        assert_eq!(deletions(&mut cluster), NOTHING);
        assert_eq!((holder(&cluster), reason(&cluster, "job")), (None, outcome));
    }
}

#[test]
fn a_deleted_operation_lets_go_of_the_slot_before_its_finalizer() {
    let mut cluster = Cluster::healthy(3);
    order(&mut cluster, "job", json!({"switchover": {}}));
    cluster.settle();
    cluster.terminate::<Operation>("job");
    assert_eq!(cluster.step("operation"), ["status Formation orders"]);
    assert_eq!(cluster.step("operation"), ["replace Operation job"]);
    assert!(holder(&cluster).is_none() && cluster.get::<Operation>("job").finalizers().is_empty());
}

#[test]
fn a_recover_needs_consent_and_then_supersedes_the_running_operation() {
    let mut cluster = Cluster::healthy(3);
    order(&mut cluster, "stuck", json!({"switchover": {}}));
    cluster.settle();
    cluster.terminate::<Pod>("orders-1");
    cluster.terminate::<Pod>("orders-2");
    cluster.say(3, |report| report.complaint = Some(Complaint::LeaderSilent));
    order(&mut cluster, "rescue", json!({"recover": {}}));
    cluster.settle();
    assert!(cluster.ready::<Operation>("rescue").message.contains("only orders-1, orders-2 is then lost"));
    assert_eq!((holder(&cluster), cluster.register().term), (Some("stuck"), Term(1)));

    cluster.patch::<Operation>("rescue", json!({"spec": {"recover": {"acceptDataLoss": true}}}));
    cluster.settle();
    assert_eq!((holder(&cluster), reason(&cluster, "stuck")), (Some("rescue"), "Superseded"));
    cluster.vote(3, 1, 100);
    cluster.wait(2);
    cluster.settle();
    assert_eq!((cluster.register().term, &cluster.register().leader), (Term(2), &Some(copy(3))));
}

#[test]
fn only_the_last_ten_finished_operations_are_kept() {
    let mut cluster = Cluster::healthy(1);
    order(&mut cluster, "waiting", json!({"restart": {}}));
    for number in (10..22).rev() {
        order(&mut cluster, &format!("job-{number}"), json!({"restart": {}, "cancel": true}));
        cluster.settle();
    }
    let kept: Vec<String> = (10..20).map(|number| format!("job-{number}")).chain(["waiting".into()]).collect();
    assert_eq!(cluster.names::<Operation>(), kept);
}

#[test]
fn an_operation_that_discards_writes_is_never_cleared_away() {
    for job in
        [json!({"recover": {}, "cancel": true}), json!({"restore": {"time": "2026-01-01T00:00:00Z"}, "cancel": true})]
    {
        let mut cluster = Cluster::healthy(1);
        order(&mut cluster, "first", job);
        for number in 10..22 {
            cluster.settle();
            order(&mut cluster, &format!("job-{number}"), json!({"restart": {}, "cancel": true}));
        }
        cluster.settle();
        assert_eq!(cluster.names::<Operation>()[..2], ["first", "job-12"]);
    }
}

#[test]
fn a_failed_write_does_not_change_a_finished_operations_result() {
    let mut cluster = Cluster::healthy(1);
    order(&mut cluster, "job", json!({"switchover": {"to": "orders-1"}}));
    cluster.settle();
    let failure = crate::runtime::Verdict::waiting("Retrying", "the API server did not answer in time");
    assert_eq!(reason(&cluster, "job"), "Succeeded");
    assert!(cluster.plan_after("operation", "job", Some(failure)).status.is_none());
}
