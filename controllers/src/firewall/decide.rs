//! The firewall controller's decisions.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use chrono::{SubsecRound, TimeDelta};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use shoal_api::{ENFORCED, Finding, Firewall, METRICS_CLIENTS_ANNOTATION, Probed, Time, bounded_message, names};

use super::{Observed, objects};
use crate::{
    meta::{self, Meta},
    roster::Roster,
    runtime::{Actions, Note, Verdict},
};

/// The first probe stays out of the way of a new database's members.
const FIRST_PROBE: Duration = Duration::from_secs(15);
/// How long a probe may take, with pulling its image.
const PROBE_DEADLINE: Duration = Duration::from_secs(300);
const SHORTEST_PAUSE: TimeDelta = TimeDelta::seconds(15);
const LONGEST_PAUSE: TimeDelta = TimeDelta::days(1);

pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Firewall> {
    let mut actions = Actions::<Firewall>::default();
    let firewall = seen.firewall;
    actions.status.probe = firewall.status.as_ref().and_then(|status| status.probe.clone());
    if seen.roster.is_some() {
        let (clients, scrapers) =
            (firewall.spec.peers(seen.default_allow), seen.metrics_clients.peers(firewall.name()));
        actions.ensure(seen.policy, objects::policy(firewall, &clients, &scrapers));
    }
    let verdict = match actions.writes.is_empty() {
        true => Verdict::ready("Written", format!("NetworkPolicy {} has its rules", objects::policy_name(firewall))),
        false => Verdict::waiting("Writing", "writing the NetworkPolicy"),
    };
    if let Some(roster) = &seen.roster {
        name_metrics_clients(seen, roster, &mut actions);
    }
    if let Some((roster, database)) = seen.roster.as_ref().zip(seen.database.filter(|_| seen.policy.is_some())) {
        probe(seen, roster, database.annotation(names::PROBE_ANNOTATION).map(meta::digest), now, &mut actions);
    }
    actions.conditions.extend(actions.status.probe.iter().map(|last| {
        (ENFORCED, last.finding == Finding::Closed, Note::new(&format!("{:?}", last.finding), &last.message))
    }));
    actions.conclude(verdict)
}

/// Tells each agent who may read its metrics, since the cluster may enforce no firewall.
fn name_metrics_clients(seen: &Observed, roster: &Roster, actions: &mut Actions<Firewall>) {
    const NOBODY: &str = "[]";
    let wanted = seen.metrics_clients.annotation().unwrap_or(NOBODY.into());
    for member in roster.seats.iter().map(|seat| seat.member).filter(|member| !member.is_deleting()) {
        if member.annotation(METRICS_CLIENTS_ANNOTATION).unwrap_or(NOBODY) != wanted {
            actions.apply(member, json!({"metadata": {"annotations": {METRICS_CLIENTS_ANNOTATION: wanted}}}));
        }
    }
}

/// Probes when members reach a new node, when asked, and daily. A bad finding is checked again ever more seldom.
fn probe(seen: &Observed, roster: &Roster, asked: Option<String>, now: Time, actions: &mut Actions<Firewall>) {
    let last = actions.status.probe.clone();
    if let Some(pod) = seen.probe {
        if last.as_ref().is_some_and(|last| last.at >= pod.created()) {
            return actions.delete(pod);
        }
        if let Some((finding, message)) = outcome(pod, now, actions) {
            let nodes =
                pod.annotation(objects::NODES).unwrap_or_default().split(',').take(32).map(Into::into).collect();
            let at = now.trunc_subsecs(0).max(pod.created());
            let since = last.filter(|last| last.finding == finding).map_or(at, |last| last.since);
            let asked = pod.annotation(names::PROBE_ANNOTATION).map(Into::into);
            actions.status.probe = Some(Probed { at, since, nodes, asked, finding, message: bounded_message(message) });
        }
        return;
    }

    // Only an agent that reports its setup listens on the closed port.
    let able = roster.seats.iter().filter(|seat| seat.has_ready_pod() && seat.setup_report().is_some());
    let targets: BTreeMap<&str, IpAddr> = able.filter_map(|seat| seat.node().zip(seat.address())).collect();
    let due = match &last {
        _ if asked.is_some() && last.as_ref().is_none_or(|last| last.asked != asked) => {
            last.as_ref().map_or(now, |last| last.at + TimeDelta::seconds(2))
        }
        None => seen.firewall.created() + FIRST_PROBE,
        Some(last) if targets.keys().any(|node| !last.nodes.iter().any(|tried| tried == node)) => {
            last.at + SHORTEST_PAUSE
        }
        Some(last) if last.finding == Finding::Closed => last.at + LONGEST_PAUSE,
        Some(last) => last.at + (last.at - last.since).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
    };
    if !targets.is_empty() && actions.reached(due, now) {
        let mut pod = objects::probe(seen.firewall, &roster.formation.spec.template, &Vec::from_iter(targets));
        pod.metadata
            .annotations
            .get_or_insert_default()
            .extend(asked.map(|asked| (names::PROBE_ANNOTATION.into(), asked)));
        actions.create(pod);
    }
}

/// What the probe found, once it has ended.
fn outcome(pod: &Pod, now: Time, actions: &mut Actions<Firewall>) -> Option<(Finding, String)> {
    let container = pod.status.as_ref().and_then(|status| status.container_statuses.as_ref()?.first());
    let ended = container.and_then(|container| container.state.as_ref()?.terminated.as_ref());
    if ended.is_none() && !actions.reached(pod.created() + PROBE_DEADLINE, now) {
        return None;
    }
    let found: Option<BTreeMap<String, Finding>> =
        ended.and_then(|ended| serde_json::from_str(ended.message.as_ref()?).ok());
    let Some(found) = found.filter(|found| !found.is_empty()) else {
        return Some((Finding::Inconclusive, format!("pod {} did not run to its end; its Events say why", pod.name())));
    };
    let nodes = |finding| {
        let nodes: Vec<&str> =
            found.iter().filter(|(_, one)| **one == finding).map(|(node, _)| node.as_str()).collect();
        (!nodes.is_empty()).then(|| nodes.join(", "))
    };
    Some(match (nodes(Finding::Open), nodes(Finding::Inconclusive)) {
        (Some(open), _) => (
            Finding::Open,
            format!(
                "a port that should be closed is open on {open}, so any pod may connect. The cluster ignores NetworkPolicy, or \
                 another policy admits more; the chart's nodeFirewall.enabled enforces it without the cluster"
            ),
        ),
        (None, Some(silent)) => {
            (Finding::Inconclusive, format!("the probe did not even reach the open port on {silent}"))
        }
        (None, None) => (Finding::Closed, format!("a probe was kept out on {}", nodes(Finding::Closed)?)),
    })
}
