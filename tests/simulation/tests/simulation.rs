//! The promises hold in every schedule, and fail without any one of the protocol's rules.
//!
//! `SHOAL_SEED=N` replays one schedule and prints its trace. `SHOAL_SEEDS=FROM..TO` runs other seeds than the usual.

use std::{env, ops::Range};

use shoal_simulation::{Fault, Fault::*, Findings, Model, Sabotage, Schedule, search};

const QUICK_SEEDS: Range<u64> = 0..500;
const ALL_SEEDS: Range<u64> = 0..10_000;
/// For each of its two modes.
const QUICK_VALKEY_SEEDS: Range<u64> = 0..100;
const ALL_VALKEY_SEEDS: Range<u64> = 0..1500;

fn number(text: &str) -> u64 {
    text.parse().unwrap_or_else(|_| panic!("{text} is not a number"))
}

#[test]
fn every_schedule_keeps_the_promises() {
    run_chosen_seeds(Model::Synchronous, QUICK_SEEDS);
}

#[test]
fn persistent_valkey_keeps_what_wait_confirmed() {
    run_chosen_seeds(Model::Persistent, QUICK_VALKEY_SEEDS);
}

#[test]
fn a_valkey_cache_keeps_what_wait_confirmed() {
    run_chosen_seeds(Model::Cache, QUICK_VALKEY_SEEDS);
}

fn run_chosen_seeds(model: Model, usual: Range<u64>) {
    if let Ok(seed) = env::var("SHOAL_SEED") {
        let run = Schedule { seed: number(&seed), model, ..Schedule::default() }.run(true);
        println!("{}", run.trace.join("\n"));
        return assert_eq!(run.violation, None);
    }
    match env::var("SHOAL_SEEDS") {
        Ok(range) => {
            let (from, to) = range.split_once("..").expect("SHOAL_SEEDS is FROM..TO");
            keep_the_promises(model, number(from)..number(to));
        }
        Err(_) => assert_eventful(&keep_the_promises(model, usual)),
    }
}

#[test]
#[ignore = "cargo lab test --all runs it"]
fn ten_thousand_schedules_keep_the_promises() {
    assert_eventful(&keep_the_promises(Model::Synchronous, ALL_SEEDS));
    for model in [Model::Persistent, Model::Cache] {
        assert_eventful(&keep_the_promises(model, ALL_VALKEY_SEEDS));
    }
}

fn keep_the_promises(model: Model, seeds: Range<u64>) -> Findings {
    let pattern = Schedule { model, ..Schedule::default() };
    let found = search(pattern, seeds, 20);
    println!(
        "{} schedules: {} faults, {} elections, {} commits, {} recoveries",
        found.schedules,
        found.faults.values().sum::<u64>(),
        found.elections,
        found.commits,
        found.recoveries,
    );
    if let Some((&seed, _)) = found.failures.first_key_value() {
        let trace = Schedule { seed, ..pattern }.run(true).trace;
        println!("The end of seed {seed}:\n{}", trace[trace.len().saturating_sub(60)..].join("\n"));
        found.failures.iter().for_each(|(seed, violation)| println!("seed {seed}: {violation}"));
        let test = match model {
            Model::Synchronous => "every_schedule",
            Model::Persistent => "persistent_valkey",
            Model::Cache => "a_valkey_cache",
        };
        panic!("replay with: SHOAL_SEED={seed} cargo test --test simulation {test} -- --nocapture");
    }
    found
}

fn assert_eventful(found: &Findings) {
    let rare = |fault: &&Fault| found.faults.get(fault).is_none_or(|count| *count * 100 < found.schedules);
    assert_eq!(Fault::EVENTS.iter().find(rare), None, "a fault hardly ever strikes: {:?}", found.faults);
    assert!(found.elections > found.schedules / 2 && found.commits > found.schedules * 10, "too little happens");
}

#[test]
fn migrations_rollouts_edits_and_faults_go_together() {
    go_together(0..50);
}

#[test]
#[ignore = "cargo lab test --all runs it"]
fn migrations_rollouts_edits_and_faults_go_together_in_a_thousand_schedules() {
    go_together(0..1000);
}

fn go_together(seeds: Range<u64>) {
    let focus = &[
        Migration,
        Migration,
        Drain,
        Rollout,
        Rollout,
        Reconfigure,
        Scale,
        EngineCrash,
        PowerCut,
        StaleCache,
        CrashAfterWrite,
    ];
    let pattern = Schedule { focus, ..Schedule::default() };
    if let Some((&seed, violation)) = search(pattern, seeds, 1).failures.first_key_value() {
        panic!("{}\nseed {seed}: {violation}", Schedule { seed, ..pattern }.run(true).trace.join("\n"));
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        let schedule = Schedule { seed, ..Schedule::default() };
        let (mut traced, plain) = (schedule.run(true), schedule.run(false));
        assert_eq!(traced, schedule.run(true));
        traced.trace.clear();
        assert_eq!(traced, plain);
    }
}

/// The schedule of this seed fails without the rule, and is sound with it. `focus` makes such seeds easier to find.
///
/// A change to the protocol or the model can change what a seed does. The test then fails, and names another seed.
fn is_needed(model: Model, sabotage: Sabotage, seed: u64, members: u8, focus: &'static [Fault]) {
    let pattern = Schedule { seed, model, sabotage: Some(sabotage), focus, members: Some(members) };
    let Some(violation) = search(pattern, seed..seed + 1, 1).failures.remove(&seed) else {
        let other =
            search(pattern, ALL_SEEDS, 1).failures.into_keys().next().expect("no schedule fails without the rule");
        panic!("seed {seed} no longer fails with {sabotage:?}; pin seed {other} in its place");
    };
    println!("{sabotage:?}, seed {seed}: {violation}");
    assert_eq!(Schedule { sabotage: None, ..pattern }.run(false).violation, None, "seed {seed}, with the rule");
}

macro_rules! rules {
    ($model:ident: $($test:ident: $sabotage:ident, seed $seed:literal, members $members:literal, $focus:expr;)+) => {$(
        #[test]
        fn $test() {
            is_needed(Model::$model, Sabotage::$sabotage, $seed, $members, &$focus);
        }
    )+};
}

mod rule {
    use super::*;

    rules! {
        Cache:
        wait_1_needs_an_election_of_all_replicas: MajorityIsAssumed, seed 7, members 4, [Partition];
        wait_counts_only_voters: NonVoterConfirms, seed 222, members 2, [Scale, Isolation, SlowLink, StaleCache];
        a_crashed_servers_vote_proves_nothing: CrashedVoteCounts, seed 1, members 3, [EngineCrash, AgentFreeze];
        a_server_that_crashes_after_voting_does_not_lead: LeadsWithLessThanItsVote, seed 1, members 3, [EngineCrash];
        a_deposed_leader_keeps_its_memory: DeposedLeaderIsKilled, seed 14, members 2, [Partition, EngineCrash];
    }

    rules! {
        Synchronous:
        a_wiped_disk_is_a_new_copy: WipedDiskKeepsItsName, seed 346, members 3, [Isolation, Wipe, StaleRead];
        a_rewound_copy_votes_only_once_consistent: RewoundCopyVotesAtOnce, seed 1, members 3, [EngineCrash, Isolation, PowerCut];
        the_register_outlives_a_restart: RegisterForgotten, seed 6, members 3, [Isolation, AgentCrash, StaleRead];
        an_engine_starts_with_no_upstream: StartsWithOldUpstream, seed 0, members 3, [Isolation, EngineCrash];
        a_vote_waits_for_the_receiver_to_be_gone: ReceiverOutlivesDetach, seed 37, members 3, [Isolation];
        the_position_is_the_last_record_held: PositionIsReplayed, seed 6, members 3, [BlockedReplay, SlowLink, PowerCut];
        the_position_is_durable: PositionNotSynced, seed 310, members 3, [SlowDisk, PowerCut];
        the_log_term_is_that_of_the_last_record: TermOfLastUpstream, seed 112, members 3, [SlowLink, EngineCrash, Isolation];
        the_timeline_is_the_term: TimelineIsNotTerm, seed 236, members 3, [EngineCrash, SlowLink];
        a_voter_is_recorded_before_the_engine_counts_it: EngineToldFirst, seed 95, members 3, [Scale, Isolation, SlowLink];
        a_stricter_quorum_goes_through_next: NextRecordedAtOnce, seed 106, members 3, [Scale, Isolation, SlowLink];
        the_next_voters_hold_the_log_before_they_are_recorded: NoWaitForNextVoters, seed 959, members 3, [Scale, PowerCut, SlowLink];
        a_removed_sender_is_ended: RemovedSenderLivesOn, seed 638, members 5, [Scale, SlowLink, PowerCut, Slowness];
        a_confirmation_names_its_revision: ConfirmationNamesNoRevision, seed 4229, members 2, [Partition, Isolation, LateReport];
    }
}
