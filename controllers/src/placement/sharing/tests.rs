use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use serde_json::json;
use shoal_api::{Conditioned, CopyId, DEGRADED, Database, Formation, Member, Rollout, StandbyState};

use super::votes_per_node;
use crate::{fixture::*, roster::Roster};

/// Lets the leader confirm each change of voters, and returns the voters.
fn voters(cluster: &mut Cluster) -> Vec<String> {
    for _ in 0..8 {
        cluster.settle();
        let confirmed = cluster.register().next.as_ref().map(|_| cluster.register().revision);
        cluster.say(1, |report| report.confirmed = confirmed);
    }
    cluster.register().quorum.voters.iter().map(CopyId::member).map(Into::into).collect()
}

#[test]
fn no_node_has_enough_votes_for_a_commit_unless_it_has_every_member() {
    for (members, limit) in [
        (&[3][..], 3),
        (&[1, 1, 1], 1),
        (&[2, 1], 1),
        (&[2, 1, 1], 1),
        (&[2, 2, 1], 2),
        (&[3, 2, 1], 2),
        (&[2, 2], 2),
        (&[3, 1], 1),
        (&[3, 2], 2),
        (&[4, 1], 1),
        (&[3, 2, 2], 3),
    ] {
        assert_eq!(votes_per_node(members, |voters| voters / 2), limit, "{members:?}");
        assert_eq!(votes_per_node(members, |_| 1), if members.len() > 1 { 1 } else { 3 }, "{members:?}");
    }
}

#[test]
fn commits_and_elections_survive_any_one_of_three_or_more_nodes() {
    let layouts = (0..5usize.pow(4)).map(|code| [1, 5, 25, 125].map(|place| code / place % 5));
    let layouts = layouts.map(|counts| Vec::from_iter(counts.into_iter().filter(|&count| count > 0)));
    for members in layouts.filter(|members| members.len() > 2 && members.iter().sum::<usize>() <= 7) {
        let limit = votes_per_node(&members, |voters| voters / 2);
        let votes = Vec::from_iter(members.iter().map(|&count| count.min(limit)));
        let voters: usize = votes.iter().sum();
        assert!(votes.iter().all(|lost| voters - lost > voters / 2), "{members:?} have the votes {votes:?}");
    }
}

#[test]
fn a_replica_beside_the_leader_has_no_vote_while_another_node_has_a_replica() {
    let mut cluster = Cluster::healthy(3);
    cluster.crowd(&["node1", "node1", "node3"]);
    assert_eq!(voters(&mut cluster), ["orders-1", "orders-3"]);
    assert_eq!(cluster.register().quorum.acks, 1);
    assert_eq!(json!(cluster.get::<PodDisruptionBudget>(NAME).spec)["minAvailable"], 3);

    cluster.sees(3, StandbyState::Gone);
    assert_eq!(voters(&mut cluster), ["orders-1", "orders-3"]);
    assert_eq!(cluster.ready::<Database>(NAME).reason, "WritesWaiting");
}

#[test]
fn a_rollout_takes_no_voter_down_that_commits_need() {
    let mut cluster = Cluster::healthy(3);
    cluster.crowd(&["node1", "node1", "node3"]);
    voters(&mut cluster);
    cluster.add::<Rollout>(json!({"metadata": {"name": "r"}, "spec": {"release": "pg-17.11"}}));
    cluster.wait(1);
    cluster.settle();
    assert_eq!((cluster.names::<Member>().len(), cluster.names::<Pod>().len()), (4, 4));
    assert!((1..=3).all(|ordinal| cluster.get::<Member>(&member(ordinal)).spec.template.image.ends_with("17.10")));
}

#[test]
fn a_valkey_replica_keeps_its_vote_while_wait_would_count_it() {
    let mut cluster = Cluster::new(json!({"members": 3})).of("Valkey", &["9.1.0"]).founded();
    cluster.engine(2, |engine| engine.hides_non_voters = false);
    cluster.crowd(&["node1", "node1", "node3"]);
    assert_eq!(voters(&mut cluster).len(), 3);
    cluster.engine(2, |engine| engine.hides_non_voters = true);
    assert_eq!(voters(&mut cluster), ["orders-1", "orders-3"]);
}

#[test]
fn of_two_replicas_on_a_node_the_one_that_is_up_votes() {
    let mut cluster = Cluster::healthy(3);
    cluster.crowd(&["node1", "node2", "node2"]);
    assert_eq!(voters(&mut cluster), ["orders-1", "orders-2"]);
    cluster.sees(2, StandbyState::Gone);
    assert_eq!(voters(&mut cluster), ["orders-1", "orders-3"]);
    cluster.sees(2, StandbyState::Current);
    assert_eq!(voters(&mut cluster), ["orders-1", "orders-3"]);
}

#[test]
fn on_a_single_node_every_member_votes_also_while_one_is_between_pods() {
    let mut cluster = Cluster::healthy(3);
    cluster.crowd(&["node1"; 3]);
    assert_eq!(voters(&mut cluster).len(), 3);
    assert_eq!((cluster.ready::<Database>(NAME).reason.as_str(), cluster.jobs().len()), ("SharedNode", 0));
    cluster.remove::<Pod>("orders-3");
    cluster.settle();
    let roster = Roster::gather(cluster.get::<Formation>(NAME), &cluster.world);
    assert!(!roster.seats.iter().any(|seat| roster.is_denied_vote(seat)));
}

#[test]
fn members_that_share_a_node_are_degraded_until_another_node_opens() {
    let mut cluster = Cluster::healthy(3);
    cluster.crowd(&["node1", "node1", "node3"]);
    voters(&mut cluster);
    let degraded = cluster.get::<Database>(NAME).holding(DEGRADED).unwrap();
    assert!(degraded.message.starts_with("orders-1, orders-2 share node node1"), "{}", degraded.message);
    assert_eq!(cluster.jobs(), [json!(null); 0]);

    cluster.cordon("node2", false);
    cluster.settle();
    assert_eq!(cluster.jobs(), [json!({"move": {"member": "orders-2"}})]);
    let affinity = json!(cluster.get::<Pod>("orders-4").spec)["affinity"]["nodeAffinity"].to_string();
    assert!(["required", "node1", "node3"].iter().all(|part| affinity.contains(part)), "{affinity}");
    assert_eq!(cluster.ready::<Database>(NAME).reason, "SharedNode");
    cluster.work();
    assert_eq!(cluster.names::<Member>(), ["orders-1", "orders-3", "orders-4"]);
    assert_eq!(cluster.ready::<Database>(NAME).reason, "Healthy");
}
