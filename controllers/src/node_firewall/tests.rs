use std::sync::Arc;

use serde_json::{Value, from_value, json};

use super::{Seen, ruleset};

/// The clients that reach a port of the one member, 10.0.0.1.
fn admitted(allow: Value, node: &str, port: u16) -> Option<String> {
    let pod = |namespace: &str, labels: Value, last: u8, phase: &str, on_host: bool| {
        let status = json!({"phase": phase, "podIPs": [{"ip": format!("10.0.0.{last}")}]});
        let spec = json!({"containers": [], "nodeName": format!("node{last}"), "hostNetwork": on_host});
        Arc::new(
            from_value(json!({"metadata": {"namespace": namespace, "labels": labels}, "spec": spec, "status": status}))
                .unwrap(),
        )
    };
    let (member, web) = (json!({"shoal.dev/database": "orders"}), json!({"app": "web"}));
    let pods = [
        pod("shop", member.clone(), 1, "Running", false),
        pod("shop", web.clone(), 3, "Running", false),
        pod("shop", json!({}), 5, "Running", false),
        pod("shop", web.clone(), 7, "Succeeded", false),
        pod("shop", web.clone(), 9, "Running", true),
        pod("bi", web, 11, "Running", false),
        pod("bi", member, 13, "Running", false),
        pod("shop", json!({"shoal.dev/probes": "orders"}), 15, "Running", false),
        pod("bi", json!({"shoal.dev/probes": "orders"}), 17, "Running", false),
    ];
    let namespaces = ["shop", "bi"].map(|name| {
        Arc::new(
            from_value(
                json!({"metadata": {"name": name, "labels": {"team": name, "kubernetes.io/metadata.name": name}}}),
            )
            .unwrap(),
        )
    });
    let firewall = json!({"metadata": {"name": "orders", "namespace": "shop"}, "spec": {"port": 5432, "allow": allow}});
    let (firewalls, default_allow) = ([Arc::new(from_value(firewall).unwrap())], ["192.0.2.0/24".parse().unwrap()]);
    let scrapers =
        json!([{"namespace": "bi", "podLabels": {"app": "web"}, "service": "any"}, {"cidr": "198.51.100.0/24"}]);
    let script = ruleset(&Seen {
        node,
        default_allow: &default_allow,
        metrics_clients: &from_value(scrapers).unwrap(),
        pods: &pods,
        namespaces: &namespaces,
        firewalls: &firewalls,
    });
    let rest = script.split_once(&format!("ip daddr {{ 10.0.0.1/32 }} tcp dport {port} ip saddr != {{ "))?.1;
    Some(rest.split_once(" } drop")?.0.replace("10.0.0.", "").replace("/32", ""))
}

#[test]
fn rules_admit_what_a_network_policy_would() {
    let (web, bi) = (json!({"matchLabels": {"app": "web"}}), json!({"matchLabels": {"team": "bi"}}));
    for (allow, wanted) in [
        (json!(null), "1, 3, 5, 15, 192.0.2.0/24"),
        (json!([]), "1"),
        (json!([{"podSelector": web}]), "1, 3"),
        (json!([{"namespaceSelector": bi}]), "1, 11, 13, 17"),
        (json!([{"namespaceSelector": bi, "podSelector": web}]), "1, 11"),
        (json!([{"cidr": "10.0.0.0/8"}, {"cidr": "::/0"}]), "0/8"),
        (json!([{"cidr": "} accept; flush ruleset"}]), "1"),
    ] {
        assert_eq!(admitted(allow.clone(), "node1", 5432).unwrap(), wanted, "{allow}");
        assert_eq!(admitted(allow.clone(), "node1", 8009).unwrap(), "1, 11, 15, 198.51.100.0/24", "{allow}");
    }
    assert_eq!(admitted(json!([]), "node3", 5432), None);
}
