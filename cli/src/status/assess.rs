//! Whether a database is well, and if not, why and what now.

use chrono::{TimeDelta, Utc};
use kube::ResourceExt;
use serde::Serialize;
use shoal_api::{
    ARCHIVING, Cause, Condition, Conditioned, DATA_INTACT, DEGRADED, Database, DrillResult, FIREWALL_ENFORCED, READY,
    RESTART_PENDING, STALLED, SUSPENDED, Truth,
};

use super::advice::{next_step, severity};

/// How long a database may take to have its first backup.
const FIRST_BACKUP: TimeDelta = TimeDelta::hours(1);

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Down,
    Stalled,
    Degraded,
    /// It serves, but its data is less safe than it should be.
    AtRisk,
    Changing,
    Suspended,
    Hibernated,
    Healthy,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub why: String,
    pub what_now: String,
}

#[derive(Serialize)]
pub struct Assessment {
    pub state: State,
    /// Worst first.
    pub problems: Vec<Problem>,
}

pub fn assess(database: &Database) -> Assessment {
    let target = format!("{} -n {}", database.name_any(), database.namespace().unwrap_or_default());
    let advice = |cause| next_step(cause, &target);
    let cause_in = |kind| Cause::of(&database.condition(kind)?.reason);
    let mut found: Vec<(State, Problem)> = Vec::new();
    let mut note = |state, why: Option<&String>, what_now: &str| {
        found.extend(why.map(|why| (state, Problem { why: why.clone(), what_now: what_now.into() })));
    };
    let says =
        |kind, test: fn(&Condition) -> bool| database.condition(kind).filter(|one| test(one)).map(|one| &one.message);
    let holds = |one: &Condition| one.status == Truth::True;

    let down = says(DEGRADED, |degraded| degraded.reason == "Down");
    note(State::Down, down, &advice(cause_in(READY).unwrap_or(Cause::LeaderDown)));
    let stalled = says(STALLED, holds);
    note(State::Stalled, stalled, "Fix what the message names. Running pods are not affected.");
    // The risks to data and backups have conditions of their own, which say more.
    let cause = cause_in(DEGRADED).filter(|cause| severity(*cause) == State::Degraded);
    let degraded = cause.and(says(DEGRADED, holds));
    note(State::Degraded, degraded, &cause.map(advice).unwrap_or_default());
    note(State::AtRisk, says(DATA_INTACT, |one| one.status == Truth::False), &advice(Cause::DataDamaged));
    let drill = database.status.as_ref().and_then(|status| status.last_drill.as_ref()).filter(|drill| !drill.passed);
    let (outcome, what_now) = match drill.is_some_and(DrillResult::found_damage) {
        true => ("found the backup damaged", advice(Cause::DrillFailed)),
        false => (
            "could not check the backup",
            "Remove the cause, and give the annotation shoal.dev/drill a new value.".into(),
        ),
    };
    note(State::AtRisk, drill.map(|drill| format!("its last drill {outcome}: {}", drill.message)).as_ref(), &what_now);
    let failing = says(ARCHIVING, |one| match &*one.reason {
        "NoObjectStore" | "NoLeader" => false,
        "Starting" | "NoBaseBackup" => Utc::now() - one.last_transition_time > FIRST_BACKUP,
        _ => one.status == Truth::False,
    });
    let failing = failing.or(says(DEGRADED, |one| one.reason == "BackupsFailing"));
    note(State::AtRisk, failing, &advice(Cause::BackupsFailing));
    let open = says(FIREWALL_ENFORCED, |one| one.reason == "Open");
    note(State::AtRisk, open, "Have a platform engineer enforce NetworkPolicy, or turn on Shoal's nodeFirewall.");

    let is_ready = database.holding(READY).is_some();
    if !is_ready && down.or(stalled).or(degraded).is_none() {
        let unseen = "the manager has yet to see its spec".to_owned();
        let why = says(READY, |ready| ready.status != Truth::True).unwrap_or(&unseen);
        note(State::Changing, Some(why), "Wait. If nothing moves, check that Shoal's manager runs.");
    }
    note(State::Suspended, says(SUSPENDED, holds), "Unset spec.suspend, so that Shoal repairs it again.");
    note(
        State::Hibernated,
        says(READY, |ready| ready.reason == "Hibernated"),
        "Set spec.hibernate to false to wake it.",
    );
    let hasten = match says(RESTART_PENDING, |pending| pending.reason == "AwaitingWindow") {
        Some(_) => "Wait for its maintenance window, or apply an `update` Operation.",
        None => "Do as the message says, when it suits you.",
    };
    note(State::Healthy, says(RESTART_PENDING, holds).filter(|_| is_ready), hasten);

    let state = found.first().map_or(State::Healthy, |(state, _)| *state);
    Assessment { state, problems: found.into_iter().map(|(_, problem)| problem).collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assess_of(conditions: &str) -> Assessment {
        let condition = |text: &str| {
            let [kind, status, reason] = text.split(['=', '/']).collect::<Vec<_>>()[..] else { panic!("{text}") };
            json!({"type": kind, "status": status, "reason": reason, "message": text.replace('_', " "), "observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z"})
        };
        let (drill, conditions): (Vec<_>, Vec<_>) = conditions.split_whitespace().partition(|word| *word == "drill");
        let drill = drill.first().map(|_| json!({"passed": false, "outcome": "Damaged", "message": "", "took": "1s", "finishedAt": "2026-01-01T00:00:00Z"}));
        let status = json!({"conditions": Vec::from_iter(conditions.into_iter().map(condition)), "lastDrill": drill});
        let database = json!({"apiVersion": "shoal.dev/v1alpha1", "kind": "Database", "metadata": {"generation": 1}, "spec": {"plan": "p"}, "status": status});
        assess(&serde_json::from_value(database).unwrap())
    }

    /// The conditions of a database that has this cause and no other, and what its advice must hold.
    fn case(cause: Cause) -> (String, &'static str) {
        let reason = cause.reason();
        let (down, degraded) = (
            format!("Ready=False/{reason} Degraded=False/Down"),
            format!("Ready=True/{reason} Degraded=True/{reason}"),
        );
        match cause {
            Cause::NoLeader | Cause::Electing | Cause::Promoting | Cause::Upgrading => (down, "Wait"),
            Cause::LeaderDown => (down, "Shoal restarts"),
            Cause::LeaderSilent | Cause::TooFewVoters | Cause::WritesWaiting => (down, "Bring back"),
            Cause::OutOfMemory | Cause::MemoryFull => (down, "Raise the memory"),
            Cause::Busy => (down, "SCRIPT KILL"),
            Cause::Wraparound => (down, "End the oldest"),
            Cause::ConnectionsFull => (degraded, "Close idle connections"),
            Cause::DiskFull => (down, "Raise spec.storage.size"),
            Cause::DiskFrozen | Cause::DiskSlow => (down, "check the storage"),
            Cause::MembersMissing => (degraded, "kubectl shoal logs"),
            Cause::SharedNode => (degraded, "uncordon a node"),
            Cause::VolumeDeleted => (degraded, "Delete no pod"),
            Cause::VolumeLost => (degraded, "rebuild the member"),
            Cause::DataDamaged | Cause::IndexMismatch => (format!("{degraded} DataIntact=False/{reason}"), "may fail"),
            Cause::DrillFailed => (format!("{degraded} drill"), "Take a new backup"),
            Cause::BackupsFailing => (degraded, "objectstores"),
        }
    }

    fn advice_for(conditions: &str) -> String {
        let said = Vec::from_iter(assess_of(conditions).problems.into_iter().map(|problem| problem.what_now));
        assert_eq!(said.len(), 1, "{conditions}: {said:?}");
        said.concat()
    }

    #[test]
    fn each_cause_has_its_next_step_and_data_is_given_up_only_last() {
        for &cause in Cause::ALL {
            let (conditions, wanted) = case(cause);
            let advice = advice_for(&conditions);
            let (safe, last_resort) = advice.split_once("Only if their volumes are lost").unwrap_or((&advice, ""));
            assert!(safe.contains(wanted) && !safe.contains("recover"), "{cause:?}: {advice}");
            assert_eq!(
                !last_resort.is_empty(),
                matches!(cause, Cause::LeaderSilent | Cause::TooFewVoters),
                "{cause:?}"
            );
        }
    }

    #[test]
    fn one_cause_gets_one_piece_of_advice() {
        for (conditions, advice) in [
            ("Ready=True/Degraded Degraded=True/DiskFull", "Raise spec.storage.size"),
            ("Ready=True/Degraded Degraded=True/DiskFrozen", "check the storage"),
            ("Ready=False/Applying Degraded=False/Down", "kubectl shoal logs"),
            ("Ready=False/Updating Degraded=True/MembersMissing RestartPending=True/Updating", "kubectl shoal logs"),
            ("Ready=True/Healthy RestartPending=True/AwaitingWindow", "maintenance window"),
            ("Ready=True/Healthy RestartPending=True/ResourcesChanged", "as the message says"),
        ] {
            assert!(advice_for(conditions).contains(advice), "{conditions}");
        }
    }

    #[test]
    fn the_worst_condition_names_the_state() {
        for (conditions, state) in [
            ("", State::Changing),
            ("Ready=True/Healthy Archiving=False/NoObjectStore", State::Healthy),
            ("Ready=True/Hibernated", State::Hibernated),
            ("Ready=False/Scaling", State::Changing),
            ("Ready=True/Healthy Archiving=False/NotAdvancing", State::AtRisk),
            ("Ready=True/Healthy Archiving=False/NoBaseBackup", State::AtRisk),
            ("Ready=True/BackupsFailing Archiving=True/Archiving Degraded=True/BackupsFailing", State::AtRisk),
            ("Ready=True/DataDamaged DataIntact=False/DataDamaged Degraded=True/DataDamaged", State::AtRisk),
            ("Ready=True/Degraded Archiving=False/NotAdvancing Degraded=True/MembersMissing", State::Degraded),
            ("Ready=False/UnknownPlan Stalled=True/UnknownPlan Degraded=True/MembersMissing", State::Stalled),
            ("Ready=False/UnknownPlan Stalled=True/UnknownPlan Degraded=False/Down", State::Down),
        ] {
            let found = assess_of(conditions);
            assert_eq!((found.state, found.problems.is_empty()), (state, state == State::Healthy), "{conditions}");
        }
    }
}
