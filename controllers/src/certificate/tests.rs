use chrono::TimeDelta;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use shoal_api::Certificate;

use super::pki;
use crate::{fixture::*, meta::secret_text};

const REISSUE: [&str; 1] = ["replace Secret orders-tls"];

fn facts(cluster: &Cluster, secret: &str) -> pki::Facts {
    let text = |key| secret_text(cluster.get(secret), key).unwrap().to_owned();
    pki::inspect(&pki::Pair { certificate: text("tls.crt"), key: text("tls.key") }).unwrap()
}

fn set(cluster: &mut Cluster, key: &str, text: &str) {
    cluster.edit::<Secret>("orders-tls", |secret| {
        secret.data.get_or_insert_default().insert(key.into(), ByteString(text.into()));
    });
}

#[test]
fn the_certificate_names_both_services_and_comes_from_the_databases_authority() {
    let cluster = Cluster::healthy(1);
    let (issued, authority) = (facts(&cluster, "orders-tls"), facts(&cluster, "orders-authority"));
    for name in ["orders-rw", "orders-rw.shop.svc", "orders-ro.shop.svc.cluster.local"] {
        assert!(issued.names.iter().any(|other| other == name), "{name}");
    }
    assert!(!issued.issuer_key.is_empty() && issued.issuer_key == authority.own_key);
    assert!(issued.not_before < cluster.now);
    assert_eq!(cluster.get::<Certificate>(NAME).status.as_ref().unwrap().not_after, Some(issued.not_after));
}

#[test]
fn other_names_bring_a_new_certificate_from_the_same_authority() {
    let mut cluster = Cluster::healthy(1);
    cluster.edit::<Certificate>(NAME, |certificate| certificate.spec.dns_names = vec!["db.example".into()]);
    assert_eq!(cluster.step("certificate"), REISSUE);
    assert_eq!(cluster.step("certificate"), NOTHING);
    assert_eq!(facts(&cluster, "orders-tls").names, ["db.example"]);
}

#[test]
fn a_damaged_or_foreign_secret_is_issued_again() {
    let mut cluster = Cluster::healthy(1);
    let names = cluster.get::<Certificate>(NAME).spec.dns_names.clone();
    let stranger = pki::authority("Shoal authority for orders", cluster.now).unwrap();
    let foreign = pki::server(&stranger, &names, cluster.now).unwrap();
    for edits in [
        vec![("tls.crt", "garbage")],
        vec![("tls.key", foreign.key.as_str())],
        vec![("ca.crt", stranger.certificate.as_str())],
        vec![("tls.crt", foreign.certificate.as_str()), ("tls.key", foreign.key.as_str())],
    ] {
        edits.iter().for_each(|(key, text)| set(&mut cluster, key, text));
        assert_eq!(cluster.step("certificate"), REISSUE);
        assert_eq!(cluster.step("certificate"), NOTHING);
    }
}

#[test]
fn a_new_authority_reaches_the_server_and_then_the_application() {
    let mut cluster = Cluster::healthy(1);
    cluster.remove::<Secret>("orders-authority");
    assert_eq!(cluster.settle(), ["create Secret orders-authority", REISSUE[0], "replace Secret orders-app"]);
}

#[test]
fn a_certificate_is_renewed_two_thirds_through_its_life() {
    let mut cluster = Cluster::healthy(1);
    let old = facts(&cluster, "orders-tls");
    cluster.now += TimeDelta::from_std(cluster.plan("certificate", NAME).wake_after.unwrap()).unwrap();
    assert_eq!(cluster.now - old.not_before, (old.not_after - cluster.now) * 2);
    cluster.wait(-1);
    assert_eq!(cluster.settle(), NOTHING);
    cluster.wait(1);
    assert_eq!(cluster.settle(), REISSUE);
    assert!(facts(&cluster, "orders-tls").not_after > old.not_after);
}

#[test]
fn an_expired_authority_is_replaced_and_its_certificate_with_it() {
    let mut cluster = Cluster::healthy(1);
    cluster.now = facts(&cluster, "orders-authority").not_after;
    cluster.settle();
    let (issued, authority) = (facts(&cluster, "orders-tls"), facts(&cluster, "orders-authority"));
    assert!(authority.not_after > cluster.now && issued.issuer_key == authority.own_key);
}
