//! The life of a Migration: cordons, turns, deadline and deletion.

use std::collections::BTreeSet;

use chrono::SubsecRound;
use k8s_openapi::api::core::v1::Node;
use serde_json::json;
use shoal_api::{
    Conditioned, Formation, MAX_LISTED, Migrant, MigrantState, Migration, MigrationStatus, Operation, READY, Span,
    Time, names::CORDONED_ANNOTATION,
};

use super::{
    MigrationController,
    survey::{self, Case},
};
use crate::{
    meta::Meta,
    operations, placement,
    runtime::{Actions, Controller, Verdict, World},
    turns,
};

const UNCORDONING: &str = "Uncordoning";
/// Two turns of a weekly window.
const DEADLINE: Span = Span::seconds(14 * 86_400);

pub(super) fn decide(migration: &Migration, world: &World, now: Time) -> Actions<Migration> {
    let (spec, old) =
        (&migration.spec, migration.status.as_ref().map(MigrationController::own_status).unwrap_or_default());
    let mut actions = Actions::<Migration> { status: old.clone(), ..Actions::default() };
    if let Some(result) = migration.condition(READY).filter(|_| old.finished_at.is_some()) {
        return actions.conclude(Verdict::of_result(result));
    }
    if let Err(why) = spec.node_selector.check() {
        return actions.conclude(Verdict::stalled("InvalidSelector", format!("in nodeSelector, {why}")));
    }
    let nodes: Vec<&Node> =
        world.all::<Node>().map(AsRef::as_ref).filter(|node| spec.node_selector.picks(*node)).collect();
    // Nodes that it has emptied may be removed before it has ended.
    if nodes.is_empty() && old.started_at.is_none() {
        actions.status = MigrationStatus::default();
        let message = "nodeSelector matches no node; compare it with `kubectl get nodes --show-labels`";
        return actions.conclude(Verdict::stalled("NoNodes", message));
    }
    let names: BTreeSet<&str> = nodes.iter().map(|node| node.name()).collect();
    let formations = world.all::<Formation>().filter(|formation| !formation.is_deleting());
    let mut cases: Vec<Case> = formations
        .filter_map(|formation| survey::case(migration, formation, &names, world, now, &mut actions))
        .collect();
    cases.sort_by_key(|case| case.record.setback().map(|(_, at)| at));
    actions.status.nodes = names.iter().take(MAX_LISTED).map(ToString::to_string).collect();
    let summary = tally(&cases, &old, &mut actions.status);
    if spec.dry_run {
        return actions
            .conclude(Verdict::waiting("DryRun", format!("nothing is done until dryRun is unset; {summary}")));
    }

    if !spec.suspend {
        actions.status.started_at.get_or_insert(now.trunc_subsecs(0));
    }
    let open: Vec<&&Node> = nodes.iter().filter(|node| !placement::is_cordoned(node)).collect();
    if cases.is_empty() && open.is_empty() {
        (actions.status.finished_at, actions.status.active) = (Some(now.trunc_subsecs(0)), Vec::new());
        let message = format!(
            "no member is left on {}; delete this Migration to lift its cordons",
            actions.status.nodes.join(", ")
        );
        return actions.conclude(Verdict::ready("Emptied", message));
    }
    let deadline = spec.deadline.unwrap_or(DEADLINE);
    if old.started_at.is_some_and(|start| actions.outlasts(start, deadline, now)) {
        cases.iter().filter_map(|case| case.record.open).for_each(|operation| actions.delete(operation));
        actions.status.active.clear();
        let message = format!("not done within {deadline}; raise deadline, or delete it; {summary}");
        return actions.conclude(Verdict::stalled("DeadlineExceeded", message));
    }
    for node in open.iter().filter(|_| !spec.suspend) {
        let cordon =
            json!({"metadata": {"annotations": {CORDONED_ANNOTATION: "true"}}, "spec": {"unschedulable": true}});
        actions.apply(**node, cordon);
    }

    cases.iter().filter_map(|case| case.record.parked()).for_each(|parked| actions.delete(parked));

    // Until every node is cordoned, a member might move from one of them to another.
    let (running, mut due): (Vec<&Case>, Vec<&Case>) =
        cases.iter().partition(|case| case.record.open.is_some() || case.is_stranded);
    due.retain(|case| case.due.is_some() && open.is_empty() && !spec.suspend);
    let [running, waiting] =
        [&running, &due].map(|cases| cases.iter().map(|case| case.key.as_str()).collect::<Vec<_>>());
    actions.status.active =
        turns::deal(&old.active, &running, &waiting, spec.max_concurrent.map_or(1, |count| count.0.into()));
    actions.is_prompt = actions.status.active != old.active;
    let granted = due.iter().filter(|case| old.active.contains(&case.key));
    granted.filter_map(|case| case.due.clone()).for_each(|operation| actions.create(operation));

    let MigrationStatus { moving, waiting, blocked, .. } = actions.status;
    let reason = match () {
        _ if spec.suspend => "Suspended",
        _ if blocked > 0 && moving + waiting == 0 => "Blocked",
        _ if moving == 0 && actions.status.active.is_empty() => "Waiting",
        _ => "Moving",
    };
    actions.conclude(Verdict::waiting(reason, summary))
}

/// Fills in the counts and the list, and sums them up.
fn tally(cases: &[Case], old: &MigrationStatus, status: &mut MigrationStatus) -> String {
    let mut members: Vec<Migrant> = cases.iter().flat_map(|case| case.migrants.clone()).collect();
    let count = |state| members.iter().filter(|one| one.state == state).count() as u32;
    [status.moving, status.waiting, status.blocked] =
        [MigrantState::Moving, MigrantState::Waiting, MigrantState::Blocked].map(count);
    if old.started_at.is_some() {
        status.done =
            (old.done + old.moving + old.waiting + old.blocked).saturating_sub(members.len() as u32).max(old.done);
        let gone = old.members.iter().filter(|had| members.iter().all(|one| one.name != had.name));
        let done = |had: &Migrant| Migrant { state: MigrantState::Done, message: String::new(), ..had.clone() };
        members.extend(gone.map(done).collect::<Vec<_>>());
    }
    members.sort_by(|one, other| (one.state, &one.name).cmp(&(other.state, &other.name)));
    members.truncate(MAX_LISTED);
    let MigrationStatus { done, moving, waiting, blocked, .. } = status;
    let first = members.first().filter(|first| first.state == MigrantState::Blocked || (*moving == 0 && *waiting > 0));
    let example = first.map(|first| format!("; {}: {}", first.name, first.message)).unwrap_or_default();
    let summary = format!("{done} done, {moving} moving, {waiting} waiting, {blocked} blocked{example}");
    status.members = members;
    summary
}

/// Calls its moves off, and lifts the cordons of Shoal's that no other Migration needs. Applying nothing takes back just the
/// fields that this controller set, so a cordon that a person has set since stays.
pub(super) fn finalize(migration: &Migration, world: &World) -> Actions<Migration> {
    let mut actions = Actions::default();
    let own =
        world.all::<Operation>().filter(|one| one.is_child_of(migration) && operations::finished_at(one).is_none());
    own.for_each(|operation| actions.delete(operation.as_ref()));
    let is_needed = |node: &Node| {
        world.all::<Migration>().any(|other| !other.is_deleting() && placement::is_emptied_by(node, other))
    };
    // The cache may have yet to show a cordon, so each selected node is written to once.
    let has_begun = migration.condition(READY).is_some_and(|ready| ready.reason == UNCORDONING);
    let may_be_cordoned = |node: &Node| {
        node.annotation(CORDONED_ANNOTATION).is_some() || (!has_begun && placement::is_emptied_by(node, migration))
    };
    let cordoned = world.all::<Node>().filter(|node| may_be_cordoned(node) && !is_needed(node));
    cordoned.for_each(|node| actions.apply(node.as_ref(), json!({})));
    if !actions.writes.is_empty() {
        (actions.verdict, actions.is_prompt) = (Verdict::waiting(UNCORDONING, "it is being deleted"), true);
    }
    actions
}
