use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use shoal_api::{Activity, Database, Formation, Member, Release, Rollout, StandbyState};

use crate::fixture::*;

fn roll(cluster: &mut Cluster, name: &str, mut spec: Value) {
    if spec["release"].is_null() {
        spec["release"] = json!("pg-17.11");
    }
    cluster.add::<Rollout>(json!({"metadata": {"name": name}, "spec": spec}));
    cluster.wait(1);
}

fn reason<'a>(cluster: &'a Cluster, name: &str) -> &'a str {
    &cluster.ready::<Rollout>(name).reason
}

fn images(cluster: &Cluster) -> Vec<&str> {
    cluster.world.all::<Member>().map(|member| member.spec.template.image.trim_start_matches("postgres:")).collect()
}

fn soaking(spec: Value) -> Cluster {
    let mut cluster = Cluster::healthy(3);
    roll(&mut cluster, "r", spec);
    assert_eq!(
        cluster.work(),
        ["delete Pod orders-2", "delete Pod orders-3", "hand over to orders-2", "delete Pod orders-1"]
    );
    assert_eq!(reason(&cluster, "r"), "Soaking");
    cluster
}

#[test]
fn it_takes_the_replicas_one_switchover_and_the_old_leader_and_then_soaks() {
    let mut cluster = soaking(json!({}));
    for (seconds, wanted) in [(599, "Soaking"), (1, "RolledOut")] {
        cluster.wait(seconds);
        cluster.settle();
        assert_eq!(reason(&cluster, "r"), wanted);
    }
    assert_eq!(
        (cluster.get::<Formation>(NAME).spec.release.as_str(), images(&cluster)),
        ("pg-17.11", vec!["17.11"; 3])
    );
}

#[test]
fn a_release_that_does_not_start_reaches_one_replica_and_no_leader() {
    for (members, reached) in [(3, &["17.10", "17.11", "17.10"][..]), (1, &["17.10", "17.11"])] {
        let mut cluster = Cluster::healthy(members);
        roll(&mut cluster, "r", json!({}));
        cluster.settle();
        cluster.patch::<Pod>("orders-2", json!({"spec": {"nodeName": "node2"}}));
        cluster.wait(599);
        cluster.settle();
        assert_eq!(images(&cluster), reached);
        cluster.wait(1);
        cluster.settle();
        assert_eq!((reason(&cluster, "r"), images(&cluster)), ("Halted", vec!["17.10"; members as usize]));
        assert_eq!(cluster.register().term.0, 1);
    }
}

#[test]
fn each_gate_halts_it_and_roll_back_returns_the_database() {
    type Fault = fn(&mut Cluster);
    let faults: [(Fault, &str); 3] = [
        (|cluster| cluster.elect(3), "election"),
        (|cluster| cluster.remove::<Pod>("orders-3"), "orders-3 has restarted"),
        (|cluster| cluster.sees(3, StandbyState::Lagging), "behind the leader"),
    ];
    for (fault, words) in faults {
        let mut cluster = soaking(json!({}));
        fault(&mut cluster);
        for _ in 0..2 {
            cluster.settle();
            cluster.wait(30);
        }
        let ready = cluster.ready::<Rollout>("r");
        assert!(ready.reason == "Halted" && ready.message.contains(words), "{ready:?}");
        assert_eq!(images(&cluster), ["17.11"; 3]);
        cluster.patch::<Rollout>("r", json!({"spec": {"onFailure": "rollback"}}));
        cluster.work();
        assert_eq!((reason(&cluster, "r"), images(&cluster)), ("RolledBack", vec!["17.10"; 3]));
    }
}

#[test]
fn redis_returns_to_an_earlier_patch_and_to_no_earlier_minor_version() {
    for (from, wanted, kept) in [("8.8.0", "RolledBack", "other:8.8.0"), ("8.6.2", "RollBackFailed", "other:8.8.1")] {
        let mut cluster = Cluster::new(json!({})).of("Redis", &[from, "8.8.1"]).founded();
        roll(&mut cluster, "r", json!({"release": "8.8.1", "onFailure": "RollBack"}));
        cluster.work();
        cluster.remove::<Pod>("orders-3");
        for _ in 0..2 {
            cluster.settle();
            cluster.wait(30);
        }
        cluster.work();
        assert_eq!((reason(&cluster, "r"), images(&cluster)), (wanted, vec![kept; 3]));
    }
}

#[test]
fn a_planned_switchover_is_not_held_against_the_release() {
    let mut cluster = soaking(json!({}));
    let spec = json!({"databaseRef": {"name": NAME}, "switchover": {}});
    cluster.add::<shoal_api::Operation>(json!({"metadata": {"name": "own", "namespace": SPACE}, "spec": spec}));
    assert_eq!(cluster.work().len(), 1);
    cluster.wait(600);
    cluster.settle();
    assert_eq!(reason(&cluster, "r"), "RolledOut");
}

#[test]
fn a_database_that_fails_a_check_is_skipped_with_the_reason() {
    type Make = fn() -> Cluster;
    let cases: [(Make, &str, &str); 7] = [
        (|| Cluster::new(json!({})).of("Redis", &["8.8.0", "8.6.2"]).founded(), "8.6.2", "8.6.2 cannot read"),
        (|| Cluster::healthy(1), "pg-18.1", "major version"),
        (|| Cluster::new(json!({"version": "17.10"})).founded(), "pg-17.11", "exactly version 17.10"),
        (
            || {
                let mut cluster = Cluster::new(json!({"databases": [{"name": "app", "extensions": ["vector"]}]}));
                cluster.patch::<Release>("pg-17.10", json!({"spec": {"extensions": ["vector"]}}));
                cluster.founded()
            },
            "pg-17.11",
            "extension vector",
        ),
        (
            || {
                let mut cluster = Cluster::healthy(3);
                cluster.sees(2, StandbyState::Gone);
                cluster
            },
            "pg-17.11",
            "not healthy",
        ),
        (
            || {
                let mut cluster = Cluster::unarchived(json!({}), json!({}));
                cluster.ship();
                cluster
            },
            "pg-17.11",
            "not archiving",
        ),
        (
            || {
                let mut cluster = Cluster::backed_up(
                    json!({"backups": {"schedule": "never"}}),
                    json!({"drills": {"schedule": "never"}}),
                );
                cluster.wait(9 * 86_400);
                cluster
            },
            "pg-17.11",
            "older than 8d",
        ),
    ];
    for (make, release, words) in cases {
        let mut cluster = make();
        roll(&mut cluster, "r", json!({"release": release}));
        cluster.settle();
        cluster.wait(30);
        cluster.settle();
        let said = cluster.get::<Rollout>("r").status.clone().unwrap().databases.remove(0).message;
        assert!(reason(&cluster, "r") == "AllSkipped" && said.contains(words), "{words}: {said}");
    }
}

#[test]
fn a_database_whose_member_is_down_for_a_moment_is_waited_for() {
    let mut cluster = Cluster::healthy(3);
    cluster.wait(3600);
    cluster.sees(2, StandbyState::Gone);
    roll(&mut cluster, "r", json!({}));
    cluster.settle();
    cluster.wait(25);
    cluster.settle();
    assert_eq!((reason(&cluster, "r"), cluster.jobs().len()), ("Waiting", 0));

    cluster.sees(2, StandbyState::Current);
    cluster.work();
    assert_eq!((reason(&cluster, "r"), images(&cluster)), ("Soaking", vec!["17.11"; 3]));
}

#[test]
fn the_wait_for_a_member_counts_from_when_it_went_down() {
    // A Rollout can see the leader's report before any condition reflects it.
    for (is_degraded, order) in [(true, ["member", "database", "rollout"]), (false, ["rollout"; 3])] {
        let mut cluster = Cluster::healthy(3);
        if is_degraded {
            cluster.crowd(&["node1"; 3]);
        }
        roll(&mut cluster, "r", json!({"suspend": true}));
        cluster.settle();
        assert_eq!(cluster.ready::<Database>(NAME).reason == "SharedNode", is_degraded);
        cluster.wait(3600);

        cluster.sees(2, StandbyState::Gone);
        for controller in order {
            cluster.step(controller);
        }
        cluster.settle();
        for (seconds, wanted) in [(29, "Suspended"), (1, "AllSkipped")] {
            cluster.wait(seconds);
            cluster.settle();
            assert_eq!(reason(&cluster, "r"), wanted, "{order:?}");
        }
    }
}

#[test]
fn it_waits_for_the_window_while_suspended_and_for_an_earlier_rollout() {
    let mut cluster = Cluster::new(json!({"maintenanceWindow": {"start": "0 2 * * SUN", "duration": "1h"}})).founded();
    roll(&mut cluster, "z", json!({}));
    roll(&mut cluster, "a", json!({"release": "pg-17.10", "urgent": true}));
    for (spec, wanted, image) in [
        (json!({}), "Waiting", "17.10"),
        (json!({"urgent": true, "suspend": true}), "Suspended", "17.10"),
        (json!({"suspend": false}), "Soaking", "17.11"),
    ] {
        cluster.patch::<Rollout>("z", json!({"spec": spec}));
        cluster.work();
        assert_eq!((reason(&cluster, "z"), images(&cluster)), (wanted, vec![image; 3]));
        assert!(cluster.ready::<Rollout>("a").message.contains("waiting for Rollout z"));
    }
    cluster.wait(600);
    cluster.work();
    assert_eq!((reason(&cluster, "z"), images(&cluster)), ("RolledOut", vec!["17.10"; 3]));
}

#[test]
fn neither_a_mistyped_rollout_nor_a_suspended_database_holds_a_turn() {
    let mut cluster = Cluster::healthy(3);
    roll(&mut cluster, "typo", json!({"release": "pg-17.1l"}));
    roll(&mut cluster, "r", json!({}));
    cluster.settle();
    assert_eq!((reason(&cluster, "typo"), cluster.jobs().len()), ("UnknownRelease", 1));
    cluster.ask(json!({"suspend": true}));
    cluster.settle();
    assert_eq!((reason(&cluster, "r"), cluster.jobs().len()), ("AllSkipped", 0));
}

#[test]
fn no_database_goes_ahead_of_canaries_that_cannot() {
    let mut cluster = Cluster::healthy(1);
    roll(&mut cluster, "r", json!({"canarySelector": {"matchLabels": {"stage": "test"}}}));
    cluster.settle();
    assert_eq!((reason(&cluster, "r"), cluster.jobs().len()), ("NoCanary", 0));
}

#[test]
fn a_hibernated_database_gets_no_release_that_has_not_run() {
    let mut cluster = Cluster::healthy(1);
    cluster.ask(json!({"hibernate": true}));
    cluster.say(1, |report| report.activity = Activity::Asleep);
    cluster.settle();
    roll(&mut cluster, "r", json!({}));
    cluster.settle();
    assert_eq!((reason(&cluster, "r"), images(&cluster)), ("AllSkipped", vec!["17.10"]));
}

#[test]
fn a_database_that_is_hibernated_as_its_turn_begins_gets_no_untried_release() {
    for has_operation in [false, true] {
        let mut cluster = Cluster::healthy(1);
        roll(&mut cluster, "r", json!({}));
        let is_enrolled = |cluster: &Cluster| {
            cluster.get::<Formation>(NAME).status.as_ref().is_some_and(|status| status.rollout.is_some())
        };
        let has_begun = (0..9).any(|_| {
            cluster.step("rollout");
            is_enrolled(&cluster) && cluster.jobs().len() == usize::from(has_operation)
        });
        assert!(has_begun);
        cluster.ask(json!({"hibernate": true}));
        cluster.say(1, |report| report.activity = Activity::Asleep);
        for controller in ["database", "formation", "member"].repeat(3) {
            cluster.step(controller);
        }
        assert!(cluster.find::<Pod>("orders-1").is_none());
        cluster.settle();
        assert_eq!((reason(&cluster, "r"), images(&cluster)), ("AllSkipped", vec!["17.10"]));
    }
}

#[test]
fn another_managers_agent_arrives_only_by_a_rollout() {
    let mut cluster = Cluster::healthy(3);
    cluster.patch::<Formation>(NAME, json!({"spec": {"template": {"agentImage": "agent:0"}}}));
    cluster.work();
    assert_eq!(
        (cluster.work().len(), cluster.get::<Member>("orders-1").spec.template.agent_image.as_str()),
        (0, "agent:0")
    );
    roll(&mut cluster, "r", json!({"release": "pg-17.10"}));
    assert_eq!(
        (cluster.work().len(), cluster.get::<Member>("orders-1").spec.template.agent_image.as_str()),
        (4, "agent:1")
    );
}
