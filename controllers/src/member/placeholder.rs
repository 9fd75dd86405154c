//! The pod that keeps autoscalers from removing the node of a hibernated member, whose local disk has the only copy.
//!
//! Annotations on the Node would not do: Karpenter ignores them when a node expires, but waits for a pod that may not be
//! disrupted. It does not wait for one that tolerates its taint, so this pod tolerates only what the member's does.

use k8s_openapi::api::core::v1::{self as core, Pod};
use shoal_api::{Amounts, Bucket, Bytes, Cpu, Member, Resources, names};

use super::{Observed, pod};
use crate::{
    meta::{self, Meta},
    placement, pods,
    roster::{Roster, Seat},
    runtime::Actions,
};

/// Its value of [`names::ROLE_LABEL`].
pub(super) const ROLE: &str = "placeholder";
const HOLDS: [(&str, &str); 2] =
    [("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), ("karpenter.sh/do-not-disrupt", "true")];

/// Makes or removes the placeholder. Returns whether the node is held, or needs no holding, once the member's pod goes.
pub(super) fn ensure(seen: &Observed, roster: &Roster, seat: &Seat, actions: &mut Actions<Member>) -> bool {
    let (member, name) = (seat.member, format!("{}-{ROLE}", seat.name()));
    let found = seen.world.child::<Pod>(member, &name);
    // On waking, it stays until the member's own pod holds the node.
    let is_absent = member.spec.hibernate || (found.is_some() && seat.node().is_none());
    // The members that an upgrade leaves behind are told to hibernate too, but the database has a newer copy.
    let has_the_data = !member.spec.retiring && roster.seat(seat.name()).is_some();
    let is_needed = is_absent && has_the_data && !is_archived(seen, roster);
    let node = is_needed.then(|| placement::node_of_local_volume(seat, seen.world)).flatten();
    match (node, found) {
        (Some(node), None) => actions.create(placeholder(member, name, node.name())),
        (Some(_), Some(found)) if !super::decide::has_ended(found) => {}
        (_, Some(found)) => actions.delete(found),
        (None, None) => {}
    }
    node.is_none() || found.is_some()
}

/// Whether the archive can restore the database.
fn is_archived(seen: &Observed, roster: &Roster) -> bool {
    let spec = &roster.formation.spec;
    let bucket = spec.bucket.as_ref().and_then(|name| seen.world.named::<Bucket>(roster.formation, name));
    spec.archive.is_some() && bucket.and_then(|bucket| bucket.status.as_ref()?.covered.as_ref()).is_some()
}

/// It runs the engine's image, which the node already has, and mounts nothing.
fn placeholder(member: &Member, name: String, node: &str) -> Pod {
    let template = &member.spec.template;
    let mut metadata = meta::child(member, name);
    metadata.labels.get_or_insert_default().insert(names::ROLE_LABEL.into(), ROLE.into());
    metadata.annotations = Some(HOLDS.into_iter().map(|(key, value)| (key.into(), value.into())).collect());
    let amounts = Some(Amounts { cpu: Some(Cpu(10)), memory: Some(Bytes::mebi(32)) });
    let container = core::Container {
        command: Some(vec!["sleep".into(), i32::MAX.to_string()]),
        ..pods::container(ROLE, &template.image, Resources { requests: amounts, limits: amounts })
    };
    let required = core::NodeSelector { node_selector_terms: vec![pod::by_name("In", &[node])] };
    let node_affinity = core::NodeAffinity {
        required_during_scheduling_ignored_during_execution: Some(required),
        ..Default::default()
    };
    let spec = core::PodSpec {
        containers: vec![container],
        affinity: Some(core::Affinity { node_affinity: Some(node_affinity), ..Default::default() }),
        automount_service_account_token: Some(false),
        // As process 1, `sleep` ignores SIGTERM.
        termination_grace_period_seconds: Some(1),
        ..Default::default()
    };
    let mut placeholder = pods::of(template, metadata, spec);
    pod::tolerate_cordon(&mut placeholder);
    placeholder
}
