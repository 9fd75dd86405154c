//! The NetworkPolicy, and the pod that probes it.

use std::net::IpAddr;

use k8s_openapi::{
    api::{
        core::v1::{Container, Pod, PodSpec},
        networking::v1::{
            IPBlock, NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
        },
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use shoal_api::{Amounts, Bytes, Cpu, Firewall, Peer, Resources, Selector, Template, names};

use crate::{
    meta::{self, Meta},
    pods,
};

/// Probe pod annotation: the nodes that it tries, separated by commas.
pub(super) const NODES: &str = "shoal.dev/nodes";

pub(super) fn policy_name(firewall: &Firewall) -> String {
    format!("{}-firewall", firewall.name())
}

pub(super) fn probe_name(firewall: &Firewall) -> String {
    format!("{}-probe", firewall.name())
}

/// Admits `clients` to the engine's port, `scrapers` to the agent's, and the members to both. The kubelet needs no rule, since
/// a NetworkPolicy never blocks a pod's own node.
pub(super) fn policy(firewall: &Firewall, clients: &[Peer], scrapers: &[Peer]) -> NetworkPolicy {
    let members = LabelSelector {
        match_labels: Some([(names::DATABASE_LABEL.into(), firewall.name().into())].into()),
        match_expressions: None,
    };
    let selector = |selector: &Selector| {
        let LabelSelector { match_labels, match_expressions } = selector.to_kube().into();
        // The API server stores an empty one as absent.
        LabelSelector {
            match_labels: match_labels.filter(|labels| !labels.is_empty()),
            match_expressions: match_expressions.filter(|demands| !demands.is_empty()),
        }
    };
    let peer = |peer: &Peer| NetworkPolicyPeer {
        ip_block: peer.range().map(|range| IPBlock { cidr: range.to_string(), except: None }),
        namespace_selector: peer.namespace_selector.as_ref().map(selector),
        pod_selector: peer.pod_selector.as_ref().map(selector),
    };
    let each_other = NetworkPolicyPeer { pod_selector: Some(members.clone()), ..Default::default() };
    let rule = |port: u16, peers: &[Peer]| NetworkPolicyIngressRule {
        from: Some([each_other.clone()].into_iter().chain(peers.iter().map(peer)).collect()),
        ports: Some(vec![NetworkPolicyPort {
            port: Some(IntOrString::Int(port.into())),
            protocol: Some("TCP".into()),
            end_port: None,
        }]),
    };
    let spec = NetworkPolicySpec {
        pod_selector: Some(members),
        policy_types: Some(vec!["Ingress".into()]),
        ingress: Some(vec![rule(firewall.spec.port, clients), rule(names::AGENT_PORT, scrapers)]),
        egress: None,
    };
    NetworkPolicy { metadata: meta::child(firewall, policy_name(firewall)), spec: Some(spec) }
}

/// A pod that tries the closed port at each address, and says in its termination message what it found.
pub(super) fn probe(firewall: &Firewall, template: &Template, targets: &[(&str, IpAddr)]) -> Pod {
    let mut metadata = meta::child(firewall, probe_name(firewall));
    let own = [(names::MANAGED_BY_LABEL, names::MANAGED_BY), (names::PROBES_LABEL, firewall.name())];
    metadata.labels = Some(own.into_iter().map(|(key, value)| (key.into(), value.into())).collect());
    let nodes: Vec<&str> = targets.iter().map(|(node, _)| *node).collect();
    metadata.annotations = Some([(NODES.into(), nodes.join(","))].into());
    let amounts = |cpu| Some(Amounts { cpu: Some(Cpu(cpu)), memory: Some(Bytes::mebi(64)) });
    let resources = Resources { requests: amounts(10), limits: amounts(500) };
    let arguments = targets.iter().map(|(node, address)| format!("{node}={address}"));
    let container = Container {
        args: Some(["probe".to_owned()].into_iter().chain(arguments).collect()),
        ..pods::container("probe", &template.agent_image, resources)
    };
    let spec = PodSpec {
        containers: vec![container],
        restart_policy: Some("Never".into()),
        service_account_name: Some(names::agent_account(firewall.name())),
        automount_service_account_token: Some(false),
        termination_grace_period_seconds: Some(1),
        ..Default::default()
    };
    pods::of(template, metadata, spec)
}
