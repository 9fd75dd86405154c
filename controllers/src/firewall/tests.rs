use k8s_openapi::api::{
    core::v1::{Pod, Service},
    networking::v1::NetworkPolicy,
};
use serde_json::{json, to_value};
use shoal_api::{Conditioned, Database, FIREWALL_ENFORCED, Formation, Member};

use crate::fixture::*;

fn enforced(cluster: &Cluster) -> &str {
    &cluster.get::<Database>(NAME).condition(FIREWALL_ENFORCED).unwrap().reason
}

#[test]
fn allow_reaches_the_policy_the_engine_and_the_load_balancer() {
    let mut cluster = Cluster::healthy(1);
    let members = json!({"podSelector": {"matchLabels": {"shoal.dev/database": NAME}}});
    let probe = json!({"podSelector": {"matchLabels": {"shoal.dev/probes": NAME}}});
    for (allow, peers, ranges, hosts) in [
        (json!(null), json!([members, {"podSelector": {}}]), json!(["192.0.2.0/32"]), json!(null)),
        (json!([]), json!([members]), json!(["192.0.2.0/32"]), json!([])),
        (
            json!([{"cidr": "2001:DB8::1"}]),
            json!([members, {"ipBlock": {"cidr": "2001:db8::1/128"}}]),
            json!(["2001:db8::1/128", "192.0.2.0/32"]),
            json!(["2001:db8::1/128"]),
        ),
        (
            json!([{"cidr": "10.1.2.3/8"}, {"namespaceSelector": {}}]),
            json!([members, {"ipBlock": {"cidr": "10.0.0.0/8"}}, {"namespaceSelector": {}}]),
            json!(["10.0.0.0/8"]),
            json!(null),
        ),
    ] {
        cluster.ask(json!({"allow": allow, "service": {"type": "loadbalancer"}}));
        cluster.settle();
        let rules = to_value(cluster.get::<NetworkPolicy>("orders-firewall")).unwrap()["spec"]["ingress"].take();
        assert_eq!(rules[0]["from"], peers);
        assert_eq!(rules[1], json!({"from": [members, probe], "ports": [{"port": 8009, "protocol": "TCP"}]}));
        assert_eq!(to_value(cluster.get::<Service>("orders-rw")).unwrap()["spec"]["loadBalancerSourceRanges"], ranges);
        assert_eq!(json!(cluster.get::<Member>("orders-1").spec.setup.hosts), hosts);
    }
}

#[test]
fn enforced_is_only_ever_what_a_probe_found() {
    for (message, reason) in [
        (r#"{"node1":"Closed"}"#, "Closed"),
        (r#"{"node1":"Closed","node2":"Open"}"#, "Open"),
        ("killed", "Inconclusive"),
    ] {
        let mut cluster = Cluster::healthy(1);
        cluster.wait(15);
        cluster.apply_setup();
        assert_eq!(enforced(&cluster), "NotProbed");
        let container = json!({"name": "probe", "image": "", "imageID": "", "ready": false, "restartCount": 0,
            "state": {"terminated": {"exitCode": 0, "message": message}}});
        cluster.patch::<Pod>("orders-probe", json!({"status": {"containerStatuses": [container]}}));
        assert_eq!(cluster.settle(), ["delete Pod orders-probe"]);
        assert_eq!(enforced(&cluster), reason);
        cluster.wait(15);
        assert_eq!(cluster.settle().is_empty(), reason == "Closed");
    }
}

#[test]
fn a_database_from_before_firewalls_keeps_its_clients() {
    let mut cluster = Cluster::healthy(1);
    cluster.edit::<Formation>(NAME, |formation| formation.spec.firewalled = false);
    cluster.remove::<shoal_api::Firewall>(NAME);
    assert_eq!(cluster.settle(), NOTHING);
    assert_eq!(enforced(&cluster), "NoFirewall");
}
