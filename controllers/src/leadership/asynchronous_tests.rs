//! Elections and voters on an engine that confirms writes from memory.

use serde_json::json;
use shoal_api::{Complaint, Leadership, Position, StandbyState, Term};

use crate::fixture::*;

fn valkey(members: u32) -> Cluster {
    Cluster::new(json!({"members": members})).of("Valkey", &["9.1.0"]).founded()
}

#[test]
fn an_election_needs_the_leader_or_every_replica_at_any_size() {
    for members in 2..=7 {
        let mut cluster = valkey(members);
        assert_eq!(cluster.register().quorum.acks, 1, "{members}");
        for ordinal in 2..=members {
            assert_eq!(cluster.register().term, Term(1), "{members}");
            cluster.say(ordinal, |report| report.complaint = Some(Complaint::LeaderSilent));
            cluster.step("leadership");
        }
        assert_eq!(cluster.register().term, Term(2), "{members}");
    }
}

#[test]
fn the_majority_of_an_earlier_release_is_lowered_at_once() {
    let mut cluster = valkey(5);
    cluster.edit::<Leadership>(NAME, |leadership| leadership.spec.quorum.acks = 2);
    cluster.step("leadership");
    assert_eq!((cluster.register().quorum.acks, &cluster.register().next), (1, &None));
}

#[derive(Clone, Copy, Debug)]
enum Answer {
    Silent,
    Intact(u64),
    Crashed(u64),
    Erased,
}

#[test]
fn a_crashed_server_does_not_vouch_for_the_others() {
    use Answer::*;
    // The first member was the leader.
    for (answers, winner) in [
        ([Crashed(0), Silent, Silent], None),
        ([Crashed(50), Intact(90), Silent], None),
        ([Crashed(50), Intact(90), Intact(100)], Some((3, 100))),
        ([Silent, Crashed(50), Intact(90)], None),
        ([Intact(100), Crashed(50), Silent], Some((1, 100))),
        ([Crashed(50), Intact(90), Erased], Some((2, 90))),
        ([Crashed(50), Crashed(60), Intact(90)], Some((3, 90))),
        ([Crashed(0), Crashed(0), Crashed(0)], Some((1, 0))),
        ([Erased, Erased, Intact(90)], None),
    ] {
        let mut cluster = valkey(3);
        cluster.say(1, |report| report.complaint = Some(Complaint::EngineDown));
        cluster.step("leadership");
        cluster.wait(86_400);
        for (ordinal, answer) in (1..).zip(answers) {
            match answer {
                Silent => {}
                Intact(offset) | Crashed(offset) => cluster.vote(ordinal, 1, offset),
                Erased => cluster.say(ordinal, |report| (report.term, report.copy) = (Term(2), None)),
            }
            cluster.say(ordinal, |report| report.crashed = matches!(answer, Crashed(_)));
        }
        cluster.step("leadership");
        let register = cluster.register();
        let named = register.leader.clone().zip(register.election.as_ref().unwrap().position);
        let wanted = winner.map(|(ordinal, offset)| (copy(ordinal), Position { term: Term(1), offset }));
        assert_eq!(named, wanted, "{answers:?}");
    }
}

#[test]
fn a_leader_that_no_replica_has_followed_in_its_term_is_passed_over() {
    for (terms, winner) in [([1, 1], 1), ([1, 0], 1), ([0, 0], 3)] {
        let mut cluster = valkey(3);
        (2..=3).for_each(|ordinal| cluster.say(ordinal, |report| report.complaint = Some(Complaint::LeaderSilent)));
        cluster.step("leadership");
        cluster.vote(1, 1, 100);
        cluster.vote(2, terms[0], 80);
        cluster.vote(3, terms[1], 90);
        cluster.step("leadership");
        assert_eq!(cluster.register().leader, Some(copy(winner)), "{terms:?}");
    }
}

#[test]
fn a_voter_that_stays_away_is_removed_and_joins_again() {
    let mut cluster = valkey(4);
    cluster.wait(3600);
    cluster.sees(4, StandbyState::Gone);
    cluster.step("leadership");
    cluster.settle();
    assert_eq!(cluster.register().next, None);
    cluster.wait(11);
    cluster.settle();
    assert_eq!(cluster.register().enforced().voters, [1, 2, 3].map(copy));
    let revision = cluster.register().revision;
    cluster.say(1, |report| report.confirmed = Some(revision));
    cluster.settle();
    assert_eq!(cluster.register().quorum.voters, [1, 2, 3].map(copy));
    cluster.converge();
    assert_eq!(cluster.register().quorum.voters, [1, 2, 3, 4].map(copy));
}
