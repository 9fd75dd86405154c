//! Who may read the metrics of members and managers.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

use crate::{Labels, Peer, Selector, names, parse_range};

/// Member annotation: the [`MetricsClients`] that its agent answers, as JSON.
pub const METRICS_CLIENTS_ANNOTATION: &str = "shoal.dev/metrics-clients";

/// The monitoring systems that the platform names. Its text form is a JSON list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MetricsClients(Vec<Client>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, rename_all_fields = "camelCase")]
enum Client {
    Range {
        cidr: String,
    },
    /// `service` is a headless Service that selects these pods, so that an agent can find their addresses in DNS.
    Pods {
        namespace: String,
        pod_labels: Labels,
        service: String,
    },
}

impl FromStr for MetricsClients {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected a JSON list whose entries have either cidr, or namespace, podLabels and service";
        let clients: Self = serde_json::from_str(text).map_err(|_| expected)?;
        for client in &clients.0 {
            match client {
                Client::Range { cidr } => parse_range(cidr).map(drop)?,
                Client::Pods { pod_labels, .. } => pod_labels.check()?,
            }
        }
        Ok(clients)
    }
}

impl MetricsClients {
    /// The value of [`METRICS_CLIENTS_ANNOTATION`]; none if there is no client.
    pub fn annotation(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| !self.0.is_empty())
    }

    /// Who may reach the agent's port of a database's pods: these clients, and the pod that probes its firewall.
    pub fn peers(&self, database: &str) -> Vec<Peer> {
        let selector = |match_labels| Some(Selector { match_labels, ..Selector::default() });
        let label = |key: &str, value: &str| selector(Labels(BTreeMap::from([(key.into(), value.into())])));
        let peer = |client: &Client| match client {
            Client::Range { cidr } => Peer { cidr: Some(cidr.clone()), ..Peer::default() },
            Client::Pods { namespace, pod_labels, .. } => Peer {
                namespace_selector: label("kubernetes.io/metadata.name", namespace),
                pod_selector: selector(pod_labels.clone()),
                cidr: None,
            },
        };
        let probe = Peer { pod_selector: label(names::PROBES_LABEL, database), ..Peer::default() };
        [probe].into_iter().chain(self.0.iter().map(peer)).collect()
    }

    /// The DNS names that resolve to the clients that are pods.
    pub fn hosts(&self) -> Vec<String> {
        let host = |client: &Client| match client {
            Client::Range { .. } => None,
            Client::Pods { namespace, service, .. } => Some(names::service_host(service, namespace)),
        };
        self.0.iter().filter_map(host).collect()
    }

    /// Whether `caller` may read metrics, where `resolved` are the addresses of [`hosts`](Self::hosts).
    ///
    /// Localhost always may, since that is where `kubectl port-forward` connects from. The rest of 127.0.0.0/8 may not: a
    /// service mesh's sidecar uses it for traffic from other pods.
    pub fn admits(&self, caller: IpAddr, resolved: &[IpAddr]) -> bool {
        let caller = caller.to_canonical();
        let is_in_range = |client: &Client| match client {
            Client::Range { cidr } => parse_range(cidr).is_ok_and(|range| range.contains(&caller)),
            Client::Pods { .. } => false,
        };
        caller == Ipv4Addr::LOCALHOST
            || caller == Ipv6Addr::LOCALHOST
            || resolved.contains(&caller)
            || self.0.iter().any(is_in_range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLIENTS: &str = r#"[{"cidr": "192.0.2.0/24"}, {"namespace": "watch", "podLabels": {"app": "prometheus"}, "service": "scrapers"}]"#;

    #[test]
    fn only_localhost_and_the_named_clients_read_metrics() {
        let (clients, resolved) = (CLIENTS.parse::<MetricsClients>().unwrap(), ["10.0.0.7".parse().unwrap()]);
        assert_eq!(clients.hosts(), ["scrapers.watch.svc"]);
        assert_eq!(clients.annotation().unwrap().parse(), Ok(clients.clone()));
        for (caller, is_named, is_local) in [
            ("127.0.0.1", true, true),
            ("::1", true, true),
            ("::ffff:127.0.0.1", true, true),
            ("127.0.0.6", false, false),
            ("::ffff:192.0.2.9", true, false),
            ("::ffff:10.0.0.7", true, false),
            ("10.0.0.8", false, false),
        ] {
            let address = caller.parse().unwrap();
            assert_eq!(clients.admits(address, &resolved), is_named, "{caller}");
            assert_eq!(MetricsClients::default().admits(address, &[]), is_local, "{caller}");
        }
    }

    #[test]
    fn a_client_that_is_unclear_is_refused() {
        for (text, complaint) in [
            (r#"[{"cidr": "everyone"}]"#, "address range"),
            (r#"[{"namespace": "watch"}]"#, "podLabels"),
            (r#"[{"cidr": "192.0.2.0/24", "namespace": "watch"}]"#, "either"),
            (r#"[{"namespace": "watch", "podLabels": {"a b": "c"}, "service": "s"}]"#, "label"),
        ] {
            assert!(text.parse::<MetricsClients>().unwrap_err().contains(complaint), "{text}");
        }
    }
}
