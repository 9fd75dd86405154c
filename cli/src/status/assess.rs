//! Whether a database is well, and if not, why and what now.

use chrono::{TimeDelta, Utc};
use kube::ResourceExt;
use serde::Serialize;
use shoal_api::{
    ARCHIVING, Condition, Conditioned, DATA_INTACT, DEGRADED, Database, DrillResult, FIREWALL_ENFORCED, READY,
    RESTART_PENDING, STALLED, SUSPENDED, Truth,
};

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
    let logs = format!("`kubectl shoal logs {} -n {}`", database.name_any(), database.namespace().unwrap_or_default());
    let mut found: Vec<(State, Problem)> = Vec::new();
    let mut note = |state, why: Option<&String>, what_now: &str| {
        found.extend(why.map(|why| (state, Problem { why: why.clone(), what_now: what_now.into() })));
    };
    let says =
        |kind, test: fn(&Condition) -> bool| database.condition(kind).filter(|one| test(one)).map(|one| &one.message);
    let holds = |one: &Condition| one.status == Truth::True;

    let down = says(DEGRADED, |degraded| degraded.reason == "Down");
    let way_out = match says(READY, |ready| ["TooFewVoters", "LeaderSilent"].contains(&&*ready.reason)) {
        Some(_) => {
            format!("Bring its nodes back, and see {logs}. If they are lost for good, apply a `recover` Operation.")
        }
        None => format!("Shoal restores its leader, or the replicas that it needs. If that lasts, see {logs}."),
    };
    note(State::Down, down, &way_out);
    let stalled = says(STALLED, holds);
    note(State::Stalled, stalled, "Put right what the message names. Any pods that it has run on as they were.");
    let degraded = says(DEGRADED, |one| one.reason == "MembersMissing");
    note(
        State::Degraded,
        degraded,
        &format!("Shoal brings the member back or replaces it. If that lasts, see {logs}."),
    );
    let found_in_data = says(DATA_INTACT, |one| one.status == Truth::False);
    note(
        State::AtRisk,
        found_in_data,
        "Follow the message. Until then, queries that read that data may fail or be wrong.",
    );
    let drill = database.status.as_ref().and_then(|status| status.last_drill.as_ref()).filter(|drill| !drill.passed);
    let (outcome, what_now) = match drill.is_some_and(DrillResult::found_damage) {
        true => ("found the backup damaged", "Take a new backup. Shoal then tests that one."),
        false => {
            ("could not check the backup", "Remove the cause, and give the annotation shoal.dev/drill a new value.")
        }
    };
    note(State::AtRisk, drill.map(|drill| format!("its last drill {outcome}: {}", drill.message)).as_ref(), what_now);
    let failing = says(ARCHIVING, |one| match &*one.reason {
        "NoObjectStore" | "NoLeader" => false,
        "Starting" | "NoBaseBackup" => Utc::now() - one.last_transition_time > FIRST_BACKUP,
        _ => one.status == Truth::False,
    });
    let failing = failing.or(says(DEGRADED, |one| one.reason == "BackupsFailing"));
    note(State::AtRisk, failing, "Have a platform engineer look at `kubectl get objectstores`.");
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
    let crowded = says(READY, |ready| ready.message.contains(" share node "));
    note(State::Healthy, crowded, "Once another node has room, apply a `move` Operation for one of them.");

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
        let status = json!({"conditions": conditions.split_whitespace().map(condition).collect::<Vec<_>>()});
        let database = json!({"apiVersion": "shoal.dev/v1alpha1", "kind": "Database", "metadata": {"generation": 1}, "spec": {"plan": "p"}, "status": status});
        assess(&serde_json::from_value(database).unwrap())
    }

    #[test]
    fn one_cause_gets_one_piece_of_advice() {
        for (conditions, advice) in [
            ("Ready=False/TooFewVoters Degraded=False/Down", "`recover`"),
            ("Ready=False/Electing Degraded=False/Down", "Shoal restores"),
            ("Ready=False/Updating Degraded=True/MembersMissing RestartPending=True/Updating", "kubectl shoal logs"),
            ("Ready=True/two_share_node_one", "`move`"),
            ("Ready=True/Healthy RestartPending=True/AwaitingWindow", "maintenance window"),
            ("Ready=True/Healthy RestartPending=True/ResourcesChanged", "as the message says"),
        ] {
            let said = Vec::from_iter(assess_of(conditions).problems.into_iter().map(|problem| problem.what_now));
            assert!(said.len() == 1 && said[0].contains(advice), "{conditions}: {said:?}");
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
