//! One decision at a time. Whole histories are the simulation's part.

use std::{net::IpAddr, time::Duration};

use shoal_api::{Activity, Complaint, CopyId, LeadershipSpec, Position, Quorum, Report, Term};

use super::*;

const END: Position = Position { term: Term(1), offset: 100 };
const LEADER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(10, 0, 0, 1));

fn copy(ordinal: u32) -> CopyId {
    CopyId::new(&format!("db-{ordinal}"), 1)
}

/// Three voters, of which `leader` leads.
fn register(term: u32, leader: Option<u32>) -> LeadershipSpec {
    LeadershipSpec {
        lineage: Some(copy(1)),
        term: Term(term),
        revision: u64::from(term) * 2 + u64::from(leader.is_some()),
        leader: leader.map(copy),
        address: leader.map(|_| LEADER),
        quorum: Quorum { voters: (1..=3).map(copy).collect(), acks: 1 },
        ..Default::default()
    }
}

fn upstream(term: u32) -> Upstream {
    Upstream { term: Term(term), address: LEADER }
}

fn replica(upstream: Option<Upstream>) -> Mode {
    Mode::Replica(Replica { answering: true, upstream, receiving: upstream.is_some(), open: true })
}

/// A leader whose one replica holds this much of a log that ends at 100.
fn leader(open: bool, held: Option<u64>) -> Mode {
    let links = held.map(|flushed| Link { copy: copy(2), flushed, applied: flushed }).into_iter().collect();
    let quorum = register(1, None).quorum;
    Mode::Leader(Leader { term: Term(1), answering: true, open, quorum, barrier: Some(100), offset: 100, links })
}

struct Pod {
    agent: Agent,
    now: Duration,
    disk: Disk,
    view: View,
    published: Option<LeadershipSpec>,
    founder: bool,
    api_lost: bool,
    terminating: bool,
}

impl Pod {
    /// A whole copy in the first term, which `db-1` leads.
    fn new(ordinal: u32, mode: Mode) -> Self {
        let (copy, register) = (Copy { id: copy(ordinal), state: CopyState::Whole }, register(1, Some(1)));
        Self {
            agent: Agent::new(&format!("db-{ordinal}"), 7),
            now: Duration::from_secs(100),
            disk: Disk { copy: Some(copy), register: Some(register.clone()), led: (ordinal == 1).then_some(Term(1)) },
            view: View { has_data: true, is_full: false, mode },
            published: Some(register),
            founder: false,
            api_lost: false,
            terminating: false,
        }
    }

    fn empty(ordinal: u32) -> Self {
        let view = View { has_data: false, is_full: false, mode: Mode::Stopped };
        Self { disk: Disk::default(), view, ..Self::new(ordinal, Mode::Stopped) }
    }

    fn decide(&mut self) -> (Step, Report) {
        let seen = Seen {
            now: self.now,
            disk: &self.disk,
            engine: &self.view,
            published: self.published.as_ref().map_or(Published::Blank, Published::Register),
            founder: self.founder,
            discard: None,
            silence: None,
            api_lost: self.api_lost,
            terminating: self.terminating,
            order: None,
        };
        let step = self.agent.decide(&seen);
        let report = self.agent.report(&seen, &step, "uid");
        (step, report)
    }

    /// The next step that is not a save, with the saves before it carried out.
    fn next(&mut self) -> (Step, Report) {
        loop {
            match self.decide() {
                (Step::Save(disk), _) => self.disk = *disk,
                decided => return decided,
            }
        }
    }

    #[track_caller]
    fn does(&mut self, wanted: Step, outcome: Outcome) -> Report {
        let (step, report) = self.next();
        assert_eq!(step, wanted);
        self.agent.finished(&step, outcome, self.now);
        report
    }
}

#[test]
fn a_replica_votes_only_once_the_term_is_on_disk_and_its_receiver_is_gone() {
    let mut pod = Pod::new(2, replica(Some(upstream(1))));
    pod.published = Some(register(2, None));
    let (step, report) = pod.decide();
    assert!(matches!(step, Step::Save(_)) && report.term == Term(1));
    assert_eq!(pod.does(Step::Detach, Outcome::Done).position, None);
    pod.view.mode = replica(None);
    assert_eq!(pod.does(Step::Measure, Outcome::Measured(END)).position, None);
    let report = pod.does(Step::Wait, Outcome::Done);
    assert_eq!((report.term, report.position), (Term(2), Some(END)));
}

#[test]
fn an_older_register_never_undoes_the_fence() {
    let mut pod = Pod::new(2, Mode::Stopped);
    pod.disk.register = Some(register(2, None));
    pod.does(Step::Measure, Outcome::Measured(END));
    pod.does(Step::StartReplica, Outcome::Done);
    pod.view.mode = replica(None);
    assert_eq!(pod.does(Step::Wait, Outcome::Done).term, Term(2));
}

#[test]
fn a_copy_that_is_not_yet_consistent_does_not_vote() {
    let mut pod = Pod::new(2, Mode::Replica(Replica::default()));
    pod.disk.copy = Some(Copy { id: copy(2), state: CopyState::Settling(Term(1)) });
    pod.published = Some(register(2, None));
    assert_eq!(pod.does(Step::Wait, Outcome::Done).position, None);
}

#[test]
fn a_leader_stops_only_when_it_must() {
    type Change = fn(&mut Pod);
    let (stop, hand_over) = (Step::Stop(Manner::Abrupt), Step::Stop(Manner::Handover));
    let cases: [(&str, Change, Step); 7] = [
        ("deposed", |pod| pod.published = Some(register(2, None)), stop.clone()),
        ("hung", |pod| pod.view.mode = Mode::Hung, stop.clone()),
        ("isolated", |pod| (pod.view.mode, pod.api_lost) = (leader(true, None), true), stop),
        ("terminating", |pod| pod.terminating = true, hand_over),
        ("without the API server", |pod| pod.api_lost = true, Step::Wait),
        ("without replicas", |pod| pod.view.mode = leader(true, None), Step::Wait),
        ("without a Leadership", |pod| pod.published = None, Step::Wait),
    ];
    for (case, change, wanted) in cases {
        let mut pod = Pod::new(1, leader(true, Some(100)));
        change(&mut pod);
        assert_eq!(pod.decide().0, wanted, "{case}");
    }
}

#[test]
fn a_leader_admits_clients_only_once_a_voter_holds_its_whole_log() {
    for (held, wanted) in [(None, Step::Wait), (Some(99), Step::Wait), (Some(100), Step::Open)] {
        assert_eq!(Pod::new(1, leader(false, held)).decide().0, wanted, "{held:?}");
    }
}

#[test]
fn a_leader_whose_engine_died_says_so_and_lets_the_election_go_first() {
    let mut pod = Pod::new(1, Mode::Stopped);
    assert_eq!(pod.does(Step::Wait, Outcome::Done).complaint, Some(Complaint::EngineDown));
    pod.now += Duration::from_secs(2);
    pod.does(Step::StartLeader { term: Term(1), quorum: register(1, None).quorum }, Outcome::Done);
}

#[test]
fn a_promotion_that_was_cut_short_asks_for_a_new_term() {
    let mut pod = Pod::new(2, Mode::Stopped);
    pod.published = Some(register(2, Some(2)));
    pod.does(Step::Measure, Outcome::Measured(Position { term: Term(2), offset: 120 }));
    assert_eq!(pod.does(Step::Wait, Outcome::Done).complaint, Some(Complaint::CannotLead));
}

#[test]
fn only_a_founder_with_a_blank_register_and_an_unused_volume_initialises() {
    type Change = fn(&mut Pod);
    let cases: [(&str, Change, bool); 5] = [
        ("the founder", |_| {}, true),
        ("another member", |pod| pod.founder = false, false),
        ("a database that has a leader", |pod| pod.published = Some(register(1, Some(1))), false),
        ("a volume that remembers one", |pod| pod.disk.register = Some(register(1, Some(1))), false),
        ("files of unknown origin", |pod| pod.view.has_data = true, false),
    ];
    for (case, change, initialises) in cases {
        let mut pod = Pod { founder: true, published: None, ..Pod::empty(1) };
        change(&mut pod);
        assert_eq!(pod.next().0 == Step::Initialise, initialises, "{case}");
    }
}

#[test]
fn a_wiped_disk_is_a_new_copy_and_is_cloned_only_from_a_leader_that_answers() {
    let mut pod = Pod::new(2, Mode::Stopped);
    pod.view.has_data = false;
    let survey = Step::Survey { upstream: upstream(1), copy: None };
    assert_eq!(pod.does(survey.clone(), Outcome::Failed("silent".into())).copy, None);
    pod.now += Duration::from_secs(1);
    pod.does(survey, Outcome::Surveyed(Relation::Clone));
    assert!(matches!(pod.next().0, Step::Clone { copy: new, .. } if new != copy(2)));
}

#[test]
fn a_branched_copy_is_drained_and_rewound_and_cloned_if_that_fails() {
    let mut pod = branched();
    pod.does(Step::Drain, Outcome::Done);
    pod.view.mode = Mode::Stopped;
    pod.does(Step::Rewind { upstream: upstream(2), copy: copy(2) }, Outcome::Failed("no log".into()));
    pod.now += Duration::from_secs(1);
    assert_eq!(pod.disk.whole(), None);
    pod.does(Step::Survey { upstream: upstream(2), copy: None }, Outcome::Surveyed(Relation::Clone));
}

/// A former leader that has learnt that its log has branched.
fn branched() -> Pod {
    let mut pod = Pod::new(2, replica(None));
    pod.published = Some(register(2, Some(3)));
    pod.does(Step::Survey { upstream: upstream(2), copy: Some(copy(2)) }, Outcome::Surveyed(Relation::Rewind));
    pod
}

#[test]
fn a_branched_copy_that_keeps_stopping_is_cloned() {
    let mut pod = branched();
    pod.view.mode = Mode::Stopped;
    for _ in 0..4 {
        pod.does(Step::StartReplica, Outcome::Done);
        pod.now += Duration::from_secs(5);
    }
    pod.does(Step::Survey { upstream: upstream(2), copy: None }, Outcome::Surveyed(Relation::Clone));
    assert!(matches!(pod.next().0, Step::Clone { .. }));
}

#[test]
fn a_copy_still_votes_if_the_leader_dies_before_its_rewind_has_begun() {
    for attempted in [false, true] {
        let mut pod = branched();
        pod.does(Step::Drain, Outcome::Done);
        pod.view.mode = Mode::Stopped;
        let rewind = pod.next().0;
        assert_eq!(pod.disk.whole(), None);
        if attempted {
            pod.agent.finished(&rewind, Outcome::NotBegun("silent".into()), pod.now);
        }
        pod.published = Some(register(3, None));
        pod.does(Step::Measure, Outcome::Measured(END));
        assert_eq!(pod.next().1.position, Some(END));
    }
}

#[test]
fn a_leader_counts_as_serving_until_its_handover_has_stopped_it() {
    let mut pod = Pod { terminating: true, ..Pod::new(1, leader(true, Some(100))) };
    assert_eq!(pod.does(Step::Stop(Manner::Handover), Outcome::Done).activity, Activity::Leading);
    pod.view.mode = Mode::Stopped;
    assert_eq!(pod.next().1.complaint, Some(Complaint::SteppedDown));
}

#[test]
fn another_databases_volume_is_left_as_it_is() {
    let mut pod = Pod::new(2, Mode::Stopped);
    pod.published = Some(LeadershipSpec { lineage: Some(copy(9)), ..register(5, Some(1)) });
    let (step, report) = pod.decide();
    assert_eq!((step, report.activity, report.term), (Step::Wait, Activity::Blocked, Term(0)));
}

mod mirroring {
    use super::*;

    fn mirrored(pod: Pod) -> Pod {
        Pod { agent: Agent::mirroring(&pod.agent.member, 7), ..pod }
    }

    fn elected(term: u32) -> Mode {
        let Mode::Leader(leader) = leader(true, Some(100)) else { unreachable!() };
        Mode::Leader(Leader { term: Term(term), ..leader })
    }

    #[test]
    fn an_elected_member_serves_and_says_so_before_the_register_knows() {
        let (step, report) = mirrored(Pod::new(2, elected(2))).next();
        assert_eq!((step, report.elected), (Step::Wait, Some(Term(2))));
    }

    #[test]
    fn a_leader_gives_way_to_a_later_term_and_stops_without_a_vote() {
        let mut pod = mirrored(Pod::new(1, elected(1)));
        pod.published = Some(register(3, Some(2)));
        assert_eq!(pod.next().0, Step::Outdate(Term(3)));
        pod.view.mode = elected(9);
        pod.published =
            Some(LeadershipSpec { quorum: Quorum { voters: vec![copy(2)], acks: 1 }, ..register(4, Some(2)) });
        assert_eq!(pod.next().0, Step::Stop(Manner::Abrupt));
    }

    #[test]
    fn only_a_sole_voter_overrules_the_set() {
        let mut pod = mirrored(Pod::new(1, replica(None)));
        assert_eq!(pod.next().0, Step::Wait);
        let quorum = Quorum { voters: vec![copy(1)], acks: 1 };
        pod.published = Some(LeadershipSpec { quorum: quorum.clone(), ..register(2, Some(1)) });
        assert_eq!(pod.next().0, Step::Promote { term: Term(2), quorum });
    }

    #[test]
    fn an_empty_member_does_not_start_before_the_leader_has_taken_its_vote_away() {
        let mut pod = mirrored(Pod::empty(2));
        pod.published = Some(register(2, None));
        assert_eq!(pod.next().0, Step::Wait);
        pod.published = Some(register(2, Some(1)));
        pod.does(Step::Survey { upstream: upstream(2), copy: None }, Outcome::Surveyed(Relation::Clone));
        pod.does(Step::Clone { upstream: upstream(2), copy: CopyId::new("db-2", 8) }, Outcome::Done);
        pod.view.has_data = true;
        assert_eq!(pod.next().0, Step::StartReplica);
    }
}

fn asynchronous(ordinal: u32, mode: Mode) -> Pod {
    Pod { agent: Agent::asynchronous(&format!("db-{ordinal}"), 7), ..Pod::new(ordinal, mode) }
}

#[test]
fn a_server_that_crashes_after_its_vote_does_not_lead_with_less() {
    let mut pod = asynchronous(2, replica(None));
    pod.published = Some(register(2, None));
    pod.does(Step::Measure, Outcome::Measured(END));
    assert_eq!(pod.next().1.position, Some(END));

    pod.view.mode = Mode::Stopped;
    let (called_at, position) = (Default::default(), Some(END));
    let election = shoal_api::Election { previous: None, favourite: None, called_at, named_at: None, position };
    pod.published = Some(LeadershipSpec { election: Some(election), ..register(2, Some(2)) });
    pod.does(Step::Measure, Outcome::MeasuredAfterCrash(Position { offset: 99, ..END }));
    let (step, report) = pod.next();
    assert_eq!((step, report.complaint), (Step::Wait, Some(Complaint::CannotLead)));

    pod.published = Some(register(3, None));
    assert!(pod.next().1.crashed);
}

#[test]
fn a_deposed_asynchronous_leader_keeps_its_memory() {
    let mut pod = asynchronous(1, leader(true, Some(100)));
    pod.published = Some(register(2, None));
    assert_eq!(pod.decide().0, Step::Detach);
}

#[test]
fn a_crashed_asynchronous_leader_is_not_the_sole_voter_before_it_has_confirmed_that() {
    let mut pod = asynchronous(1, Mode::Stopped);
    let (old, next) = (register(1, Some(1)), Some(Quorum { voters: vec![copy(1)], acks: 0 }));
    pod.published = Some(LeadershipSpec { revision: old.revision + 1, next, ..old.clone() });
    pod.disk.register.clone_from(&pod.published);
    pod.does(Step::Wait, Outcome::Done);
    pod.now += Duration::from_secs(2);
    pod.does(Step::StartLeader { term: Term(1), quorum: old.quorum }, Outcome::Done);
}
