use k8s_openapi::api::core::v1::Pod;
use proptest::{prelude::*, sample::select};
use serde_json::json;
use shoal_api::{Complaint, CopyId, Durability, Formation, Leadership, Member, Quorum, StandbyState, Term};

use crate::fixture::*;

fn complain(cluster: &mut Cluster, ordinal: u32, complaint: Complaint) {
    cluster.say(ordinal, |report| report.complaint = Some(complaint));
    cluster.step("leadership");
}

/// The second term is open, and no one has voted.
fn electing(members: u32) -> Cluster {
    let mut cluster = Cluster::healthy(members);
    complain(&mut cluster, 1, Complaint::EngineDown);
    assert_eq!((cluster.register().term, &cluster.register().leader), (Term(2), &None));
    cluster
}

fn named(cluster: &mut Cluster) -> Option<&str> {
    cluster.step("leadership");
    cluster.register().leading_member()
}

#[test]
fn a_strict_database_waits_for_a_replica_from_its_first_commit() {
    let mut cluster = Cluster::new(json!({}));
    cluster.settle();
    cluster.say(2, |report| report.copy = Some(copy(2)));
    assert_eq!(named(&mut cluster), None);
    cluster.say(1, |report| report.copy = Some(copy(1)));
    assert_eq!(named(&mut cluster), Some("orders-1"));
    assert_eq!(cluster.register().quorum, Quorum { voters: vec![copy(1)], acks: 1 });
}

#[test]
fn an_election_is_called_only_by_enough_voters_to_finish_it() {
    for (members, needed) in [(2, 1), (3, 2), (4, 2), (5, 3), (7, 4)] {
        let mut cluster = Cluster::healthy(members);
        for ordinal in 2..2 + needed {
            assert_eq!(cluster.register().term, Term(1), "{members}");
            complain(&mut cluster, ordinal, Complaint::LeaderSilent);
        }
        assert_eq!(cluster.register().term, Term(2), "{members}");
        assert_eq!(cluster.step("leadership"), NOTHING);
    }
}

#[test]
fn a_lone_leader_restarts_in_its_own_term() {
    let mut cluster = Cluster::healthy(1);
    complain(&mut cluster, 1, Complaint::EngineDown);
    assert_eq!(cluster.register().term, Term(1));
}

#[test]
fn a_wiped_disk_or_an_earlier_terms_vote_does_not_count_however_long_it_takes() {
    let mut cluster = electing(3);
    cluster.wait(86_400);
    cluster.vote(2, 1, 100);
    cluster.vote(3, 1, 100);
    cluster.say(3, |report| report.term = Term(1));
    assert_eq!(named(&mut cluster), None);
    cluster.say(3, |report| (report.term, report.copy) = (Term(2), Some(CopyId::new("orders-3", 2))));
    assert_eq!(named(&mut cluster), None);
    let ready = cluster.ready::<Leadership>(NAME);
    assert!(ready.reason == "TooFewVoters" && ready.message.contains("recover Operation"), "{ready:?}");
}

#[test]
fn the_old_leaders_vote_is_enough_once_no_one_better_comes() {
    let mut cluster = electing(3);
    cluster.vote(1, 1, 100);
    assert_eq!(named(&mut cluster), None);
    cluster.wait(2);
    assert_eq!(named(&mut cluster), Some("orders-1"));
}

#[test]
fn a_new_term_clears_next() {
    let mut cluster = Cluster::healthy(3);
    cluster.ask(json!({"members": 2}));
    cluster.settle();
    assert!(cluster.register().next.is_some());
    complain(&mut cluster, 1, Complaint::SteppedDown);
    assert_eq!((&cluster.register().next, cluster.register().quorum.voters.len()), (&None, 3));
}

#[test]
fn preferred_goes_on_without_its_replica_and_waits_for_it_again_only_through_next() {
    let mut cluster = Cluster::healthy(2);
    cluster.sees(2, StandbyState::Gone);
    cluster.settle();
    assert_eq!(cluster.register().quorum.acks, 0);
    cluster.sees(2, StandbyState::Current);
    cluster.settle();
    assert_eq!((cluster.register().quorum.acks, cluster.register().enforced().acks), (0, 1));
    cluster.converge();
    assert_eq!(cluster.register().quorum.acks, 1);
}

#[test]
fn strict_keeps_waiting_when_every_replica_has_lost_its_disk() {
    let mut cluster = Cluster::healthy(5);
    for ordinal in 2..=5 {
        cluster.say(ordinal, |report| report.copy = None);
        cluster.sees(ordinal, StandbyState::Gone);
    }
    cluster.settle();
    assert_eq!(cluster.register().quorum.acks, 1);
    assert_eq!(cluster.ready::<Leadership>(NAME).reason, "WritesWaiting");
}

#[test]
fn a_lost_register_is_rebuilt_only_once_every_voter_has_spoken() {
    let mut cluster = Cluster::healthy(3);
    let older = cluster.register().clone();
    cluster.elect(2);
    let newer = cluster.register().clone();
    cluster.remove::<Leadership>(NAME);
    for (ordinal, memory) in [(1, &older), (3, &older), (2, &newer)] {
        cluster.settle();
        assert!(cluster.register().is_blank());
        cluster.say(ordinal, |report| report.remembered = Some(Box::new(memory.clone())));
    }
    cluster.settle();
    let rebuilt = cluster.register();
    assert_eq!((rebuilt.term, &rebuilt.leader, &rebuilt.quorum), (Term(3), &None, &newer.quorum));
}

#[test]
fn a_register_that_was_rebuilt_from_outdated_memories_is_rebuilt_again() {
    let mut cluster = Cluster::healthy(3);
    let older = cluster.register().clone();
    cluster.elect(2);
    let newer = cluster.register().clone();
    cluster.remove::<Leadership>(NAME);
    for (memory, term) in [(older, Term(2)), (newer, Term(3))] {
        for ordinal in 1..=3 {
            cluster.say(ordinal, |report| (report.remembered, report.position) = (Some(memory.clone().into()), None));
        }
        cluster.settle();
        assert_eq!((cluster.register().term, &cluster.register().leader), (term, &None));
    }
}

#[test]
fn one_memory_of_three_does_not_vouch_for_the_last_leader() {
    let mut cluster = Cluster::healthy(3);
    let memory = cluster.register().clone();
    cluster.remove::<Leadership>(NAME);
    cluster.say(1, |report| report.remembered = Some(Box::new(memory)));
    for ordinal in [2, 3] {
        cluster.say(ordinal, |report| report.copy = None);
    }
    cluster.settle();
    cluster.vote(1, 1, 100);
    cluster.wait(86_400);
    assert_eq!((cluster.register().term, named(&mut cluster)), (Term(2), None));
}

#[test]
fn a_database_whose_volumes_all_came_up_empty_says_so() {
    let mut cluster = Cluster::healthy(2);
    for ordinal in [1, 2] {
        cluster.say(ordinal, |report| report.copy = None);
    }
    cluster.settle();
    assert_eq!(cluster.ready::<Leadership>(NAME).reason, "VolumesEmpty");
}

#[test]
fn volumes_of_two_databases_are_never_joined() {
    let mut cluster = Cluster::healthy(2);
    let mut memory = cluster.register().clone();
    cluster.remove::<Leadership>(NAME);
    for ordinal in [1, 2] {
        memory.lineage = Some(copy(ordinal));
        cluster.say(ordinal, |report| report.remembered = Some(Box::new(memory.clone())));
    }
    cluster.settle();
    assert_eq!(cluster.ready::<Leadership>(NAME).reason, "MixedVolumes");
}

fn reset(cluster: &mut Cluster, saved: &(Leadership, Vec<Member>, Vec<Pod>)) {
    cluster.world.put(saved.0.clone().into());
    saved.1.iter().for_each(|member| drop(cluster.world.put(member.clone().into())));
    saved.2.iter().for_each(|pod| drop(cluster.world.put(pod.clone().into())));
}

/// Starts each case from the same cluster of seven, since building one takes longer than deciding.
fn for_any<S: Strategy>(cluster: Cluster, cases: S, check: impl Fn(&mut Cluster, S::Value)) {
    let saved = (
        cluster.get::<Leadership>(NAME).clone(),
        (1..=7).map(|ordinal| cluster.get::<Member>(&member(ordinal)).clone()).collect(),
        (1..=7).map(|ordinal| cluster.get::<Pod>(&member(ordinal)).clone()).collect(),
    );
    let cluster = std::cell::RefCell::new(cluster);
    proptest!(seeded(600), |(case in cases)| {
        let mut cluster = cluster.borrow_mut();
        reset(&mut cluster, &saved);
        check(&mut cluster, case);
    });
}

#[test]
fn the_named_copy_holds_every_acknowledged_commit() {
    const ACKNOWLEDGED: u64 = 100;
    let order = Just((2..=7).collect::<Vec<u32>>()).prop_shuffle();
    let fates = prop::array::uniform7((prop::bool::weighted(0.6), 0..4u64, prop::bool::weighted(0.2)));
    let cases = (1..=7u32, 0..7usize, order, fates, prop::option::of(1..=7u32), any::<bool>());
    for_any(electing(7), cases, |cluster, (size, acks, order, fates, favourite, patient)| {
        let acks = acks % size as usize;
        let holders: Vec<u32> = order.into_iter().filter(|ordinal| *ordinal <= size).take(acks).chain([1]).collect();
        cluster.edit::<Leadership>(NAME, |leadership| {
            leadership.spec.term = Term(3);
            leadership.spec.quorum = Quorum { voters: (1..=size).map(copy).collect(), acks: acks as u8 };
            let election = leadership.spec.election.as_mut().unwrap();
            election.favourite = favourite.map(member);
            election.called_at -= chrono::TimeDelta::seconds(if patient { 0 } else { 60 });
        });
        let mut voted = Vec::new();
        for (ordinal, (votes, distance, leaving)) in (1..).zip(fates).filter(|(_, fate)| fate.0) {
            // A copy without the commit is behind it, or further along a log that an earlier term abandoned.
            let (term, offset) = match (holders.contains(&ordinal), distance) {
                (true, _) => (2, ACKNOWLEDGED + if ordinal == 1 { 3 } else { distance }),
                (false, 0) => (1, ACKNOWLEDGED * 9),
                (false, _) => (2, ACKNOWLEDGED - distance),
            };
            cluster.vote(ordinal, term, offset);
            voted.extend((votes && ordinal <= size).then_some(ordinal));
            if leaving {
                cluster.terminate::<Pod>(&member(ordinal));
            }
        }
        let fenced = voted.len() >= size as usize - acks || voted.contains(&1);
        match named(cluster).and_then(shoal_api::names::ordinal) {
            Some(winner) => assert!(fenced && holders.contains(&winner) && voted.contains(&winner), "{winner}"),
            None => assert!(patient || !fenced, "a safe election went unfinished"),
        }
    });
}

#[test]
fn voters_leave_and_acks_rise_only_through_a_confirmed_next_and_strict_never_reaches_zero() {
    let state = select(vec![StandbyState::Current, StandbyState::Current, StandbyState::Lagging, StandbyState::Gone]);
    let event = (2..=7u32, state, prop::bool::weighted(0.3), prop::option::of(0..2u64));
    let cases = (1..=7u32, 0..3u8, 1..=7u8, any::<bool>(), prop::collection::vec(event, 1..8));
    for_any(Cluster::healthy(7), cases, |cluster, (size, acks, members, strict, events)| {
        cluster.edit::<Formation>(NAME, |formation| {
            formation.spec.members = members;
            formation.spec.durability = if strict { Durability::Strict } else { Durability::Preferred };
        });
        let quorum = Quorum { voters: (1..=size).map(copy).collect(), acks: (acks + 1).min(size.max(2) as u8 - 1) };
        cluster.edit::<Leadership>(NAME, |leadership| leadership.spec.quorum = quorum);
        for (ordinal, state, retires, behind) in events {
            let old = cluster.register().clone();
            let confirmed = behind.map(|behind| old.revision - behind);
            cluster.sees(ordinal, state);
            cluster.say(1, |report| report.confirmed = confirmed);
            cluster.edit::<Member>(&member(ordinal), |member| member.spec.retiring |= retires);
            cluster.step("leadership");
            let new = cluster.register();
            let removed = old.quorum.voters.iter().any(|voter| !new.quorum.voters.contains(voter));
            if removed || new.quorum.acks > old.quorum.acks {
                assert_eq!((Some(&new.quorum), confirmed), (old.next.as_ref(), Some(old.revision)));
            }
            let next = new.enforced();
            assert!(next.acks >= new.quorum.acks && next.voters.iter().all(|voter| new.quorum.voters.contains(voter)));
            assert!(next.voters.contains(&copy(1)));
            assert!(new.quorum.acks > 0 || !strict || members == 1);
            assert!(new.retired.iter().all(|retired| !new.quorum.includes_member(retired)));
            assert!(*new == old || new.revision == old.revision + 1);
        }
    });
}
