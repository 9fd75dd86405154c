//! A member's pod. It meets the `restricted` Pod Security Standard.

use k8s_openapi::{
    api::core::v1 as core,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use shoal_api::{Build, Member, Spread, Template, names};

use crate::{
    engines,
    meta::{self, Meta},
    pods::{self, NODE, ZONE},
    runtime::Kind,
};

/// Time for a leader to hand over, and for an engine to write its last checkpoint.
const GRACE_SECONDS: i64 = 60;

/// Pod annotation: the [`Steer::mark`] that it was made with.
pub(super) const STEERED: &str = "shoal.dev/steered";
const CORDON: &str = "node.kubernetes.io/unschedulable";

/// Where a pod is to go.
pub(super) enum Steer<'a> {
    /// On the node of a member that it replaces, if it can be.
    Near(&'a str),
    /// On none of these nodes, if it can be.
    Apart(Vec<&'a str>),
    /// On none of these nodes.
    Away(Vec<&'a str>),
    /// To its volume's node, in spite of a cordon.
    Back,
}

impl Steer<'_> {
    /// Stands for what decides whether the pod can be placed.
    pub(super) fn mark(&self) -> Option<String> {
        match self {
            Self::Near(_) | Self::Apart(_) => None,
            Self::Away(nodes) => Some(format!("away from {}", nodes.join(", "))),
            Self::Back => Some("back".into()),
        }
    }
}

/// `spread_over` is how many members to keep apart: none once its volume exists, and may be tied to a node.
pub(super) fn pod(member: &Member, role: &str, spread_over: u8, steer: Option<&Steer>) -> core::Pod {
    let (database, template) = (member.group(), &member.spec.template);
    let mut metadata = meta::child(member, member.name());
    metadata.labels.get_or_insert_default().extend([
        (names::ROLE_LABEL.into(), role.into()),
        ("app.kubernetes.io/version".into(), template.version.to_string()),
    ]);
    let marks = [(pods::MADE_FROM.into(), pods::made_from(template)), (pods::BUILD.into(), pods::build(template))];
    let steered = steer.and_then(Steer::mark).map(|mark| (STEERED.into(), mark));
    metadata.annotations = Some(marks.into_iter().chain(steered).collect());
    let claim = core::PersistentVolumeClaimVolumeSource { claim_name: member.name().into(), read_only: None };
    let mut spec = core::PodSpec {
        termination_grace_period_seconds: Some(GRACE_SECONDS),
        topology_spread_constraints: demanded_spread(database, template, spread_over)
            .filter(|_| spread_over > 1)
            .map(|one| vec![one]),
        affinity: Some(core::Affinity { node_affinity: steer.map(affinity), ..pods::apart(siblings(database)) }),
        ..pods::supervised(template, member, engine(member), template.resources)
    };
    if engines::traits(template.engine).elects {
        // The engine must find itself under its name, also before DNS has it or while DNS has its last address.
        let hostnames = Some(vec![names::member_host(member.name(), database, member.space())]);
        spec.host_aliases = Some(vec![core::HostAlias { ip: "127.0.0.1".into(), hostnames }]);
        (spec.hostname, spec.subdomain) = (Some(member.name().into()), Some(names::members_service(database)));
    }
    let data = core::Volume { name: "data".into(), persistent_volume_claim: Some(claim), ..Default::default() };
    spec.volumes.get_or_insert_default().extend([data, pods::scratch("shm", Some("Memory"))]);
    let earlier = member.spec.restore.as_ref().and_then(|order| order.earlier.as_deref());
    spec.init_containers.get_or_insert_default().extend(earlier.map(|earlier| lender(earlier, template)));
    let mut pod = pods::of(template, metadata, spec);
    if matches!(steer, Some(Steer::Back)) {
        tolerate_cordon(&mut pod);
    }
    pod
}

pub(super) fn tolerate_cordon(pod: &mut core::Pod) {
    let toleration =
        core::Toleration { key: Some(CORDON.into()), operator: Some("Exists".into()), ..Default::default() };
    pod.spec.get_or_insert_default().tolerations.get_or_insert_default().push(toleration);
}

/// An upgrade needs both versions' programs, and no stock image has both.
fn lender(earlier: &Build, template: &Template) -> core::Container {
    let command = [
        format!("{}/shoal-agent", names::INSTALL_DIR),
        "lend".into(),
        format!("--engine={}", earlier.engine),
        format!("--engine-version={}", earlier.version),
    ];
    core::Container {
        command: Some(command.into()),
        volume_mounts: Some(vec![pods::mount("agent", names::INSTALL_DIR, false)]),
        ..pods::container("lend-programs", &earlier.image, template.resources)
    }
}

fn engine(member: &Member) -> core::Container {
    let template = &member.spec.template;
    let traits = engines::traits(template.engine);
    let mut command = vec![
        "run".into(),
        format!("--engine={}", template.engine),
        format!("--engine-version={}", template.version),
        format!("--member={}", member.name()),
        format!("--memory={}", template.resources.memory().unwrap_or(traits.least_memory)),
        format!("--cpu={}", template.resources.cpu().unwrap_or(shoal_api::Cpu(1000))),
    ];
    command.extend(template.preload.iter().map(|library| format!("--preload={library}")));
    core::Container {
        command: Some(command),
        volume_mounts: Some(vec![pods::mount("data", names::VOLUME_DIR, false), pods::mount("shm", "/dev/shm", false)]),
        ..pods::container("engine", &template.image, template.resources)
    }
}

fn siblings(database: &str) -> LabelSelector {
    LabelSelector {
        match_labels: Some([(names::DATABASE_LABEL.into(), database.into())].into()),
        match_expressions: Some(vec![LabelSelectorRequirement {
            key: names::ROLE_LABEL.into(),
            operator: "NotIn".into(),
            values: Some(vec![names::POOLER.into(), super::placeholder::ROLE.into()]),
        }]),
    }
}

/// Evenly, and not one to each: a restore or a drill needs a further pod.
fn demanded_spread(database: &str, template: &Template, members: u8) -> Option<core::TopologySpreadConstraint> {
    let topology = match template.pods.spread? {
        Spread::Preferred => return None,
        Spread::Nodes => NODE,
        Spread::Zones => ZONE,
    };
    Some(core::TopologySpreadConstraint {
        label_selector: Some(siblings(database)),
        topology_key: topology.into(),
        max_skew: 1,
        when_unsatisfiable: "DoNotSchedule".into(),
        // Otherwise a node that can never take a member, such as the control plane's, would count as an empty one.
        node_taints_policy: Some("Honor".into()),
        min_domains: Some(members.min(3).into()),
        ..Default::default()
    })
}

/// Selects nodes by name. A requirement on a field takes one value.
pub(super) fn by_name(operator: &str, nodes: &[&str]) -> core::NodeSelectorTerm {
    let named = |node: &&str| core::NodeSelectorRequirement {
        key: "metadata.name".into(),
        operator: operator.into(),
        values: Some(vec![(*node).into()]),
    };
    core::NodeSelectorTerm { match_fields: Some(nodes.iter().map(named).collect()), match_expressions: None }
}

/// Where every node has a member, staying near keeps the others apart once the one that is replaced has gone.
fn affinity(steer: &Steer) -> core::NodeAffinity {
    let preferred = |preference| Some(vec![core::PreferredSchedulingTerm { weight: 100, preference }]);
    let mut affinity = core::NodeAffinity::default();
    match steer {
        Steer::Near(node) => {
            affinity.preferred_during_scheduling_ignored_during_execution = preferred(by_name("In", &[node]))
        }
        Steer::Apart(nodes) => {
            affinity.preferred_during_scheduling_ignored_during_execution = preferred(by_name("NotIn", nodes))
        }
        Steer::Back => {}
        Steer::Away(nodes) => {
            let required = core::NodeSelector { node_selector_terms: vec![by_name("NotIn", nodes)] };
            affinity.required_during_scheduling_ignored_during_execution = Some(required);
        }
    }
    affinity
}
