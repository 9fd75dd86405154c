//! From pods, namespaces and Firewalls to one node's rules. Only parsed addresses and numbers reach the script.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ipnet::IpNet;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{ResourceExt, core::SelectorExt};
use shoal_api::{Firewall, MetricsClients, Peer, Selector, names};

use crate::meta::Meta;

/// Removes the rules, whether or not there are any.
pub const REMOVAL: &str = "add table inet shoal\ndelete table inet shoal\n";

/// What node-firewall decides from.
pub struct Seen<'a> {
    /// Its own node.
    pub node: &'a str,
    /// The addresses that may connect to a database that has no `allow`.
    pub default_allow: &'a [IpNet],
    /// Who may read the members' metrics.
    pub metrics_clients: &'a MetricsClients,
    /// Every pod of the cluster.
    pub pods: &'a [Arc<Pod>],
    /// Every namespace.
    pub namespaces: &'a [Arc<Namespace>],
    /// Every Firewall.
    pub firewalls: &'a [Arc<Firewall>],
}

/// The addresses that are a pod's own. One on the host's network has the node's, and one that has ended has given its up.
fn addresses(pod: &Pod) -> impl Iterator<Item = IpNet> {
    let has_own = pod.spec.as_ref().is_some_and(|spec| spec.host_network != Some(true));
    let status = pod
        .status
        .iter()
        .filter(move |status| has_own && !matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")));
    status
        .flat_map(|status| &status.pod_ips)
        .flatten()
        .filter_map(|address| address.ip.parse::<IpAddr>().ok())
        .map(IpNet::from)
}

/// A script that replaces the table `shoal`.
pub fn ruleset(seen: &Seen) -> String {
    let mut pods = BTreeMap::<&str, Vec<&Pod>>::new();
    seen.pods.iter().for_each(|pod| pods.entry(pod.space()).or_default().push(pod));
    let within = |namespace: &str| pods.get(namespace).into_iter().flatten().copied();

    // Sorted, so that the same facts give the same text.
    let mut rules = BTreeSet::new();
    for firewall in seen.firewalls {
        let members =
            || within(firewall.space()).filter(|pod| pod.label(names::DATABASE_LABEL) == Some(firewall.name()));
        let is_here = |pod: &&Pod| pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()) == Some(seen.node);
        let guarded: Vec<IpNet> = members().filter(is_here).flat_map(addresses).collect();
        if guarded.is_empty() {
            continue;
        }
        let admitted = |peers: Vec<Peer>| {
            let mut allowed: Vec<IpNet> = members().flat_map(addresses).collect();
            for peer in peers {
                if peer.cidr.is_some() {
                    allowed.extend(peer.range());
                    continue;
                }
                let spaces: Vec<&str> = match peer.namespace_selector.as_ref().map(Selector::to_kube) {
                    Some(selector) => seen
                        .namespaces
                        .iter()
                        .filter(|one| selector.matches(one.labels()))
                        .map(|one| one.name())
                        .collect(),
                    None => vec![firewall.space()],
                };
                let selector = peer.pod_selector.unwrap_or_default().to_kube();
                allowed.extend(
                    spaces
                        .into_iter()
                        .flat_map(within)
                        .filter(|pod| selector.matches(pod.labels()))
                        .flat_map(addresses),
                );
            }
            allowed
        };
        let (clients, scrapers) =
            (admitted(firewall.spec.peers(seen.default_allow)), admitted(seen.metrics_clients.peers(firewall.name())));
        rules.extend(guard(&guarded, &clients, &scrapers, firewall.spec.port));
    }
    format!(
        "{REMOVAL}table inet shoal {{\n chain forward {{\n  type filter hook forward priority filter - 1; policy accept;\n  \
         ct state established,related accept\n{} }}\n}}\n",
        String::from_iter(rules)
    )
}

/// The rules of one database, for each address family that it has here. The kubelet's probes are not forwarded, so they pass.
fn guard(
    guarded: &Vec<IpNet>,
    clients: &Vec<IpNet>,
    scrapers: &Vec<IpNet>,
    port: u16,
) -> impl Iterator<Item = String> + use<> {
    let [guarded, clients, scrapers] = [guarded, clients, scrapers].map(IpNet::aggregate);
    [("ip", false), ("ip6", true)].into_iter().filter_map(move |(family, is_v6)| {
        let set = |ranges: &[IpNet]| {
            let own: Vec<String> =
                ranges.iter().filter(|range| range.addr().is_ipv6() == is_v6).map(ToString::to_string).collect();
            (!own.is_empty()).then(|| format!("{{ {} }}", own.join(", ")))
        };
        // The members themselves are admitted, so no set is empty without the others.
        let to_port = format!("  {family} daddr {} tcp dport", set(&guarded)?);
        let only = |port: u16, from| Some(format!("{to_port} {port} {family} saddr != {} drop\n", set(from)?));
        let closed = format!("{to_port} {} drop\n", names::CLOSED_PORT);
        Some([only(port, &clients)?, only(names::AGENT_PORT, &scrapers)?, closed].concat())
    })
}
