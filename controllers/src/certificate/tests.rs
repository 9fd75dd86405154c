use chrono::TimeDelta;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::json;
use shoal_api::{Certificate, Database};

use super::pki;
use crate::{fixture::*, meta::secret_text};

const YEAR: std::time::Duration = std::time::Duration::from_secs(365 * 86_400);
const REISSUE: [&str; 1] = ["replace Secret orders-tls"];

fn facts(cluster: &Cluster, secret: &str) -> pki::Facts {
    let text = |key| secret_text(cluster.get(secret), key).unwrap().to_owned();
    pki::inspect(&pki::Pair { certificate: text("tls.crt"), key: text("tls.key") }).unwrap()
}

fn served(cluster: &Cluster) -> pki::Bundle {
    pki::Bundle::of_secret(cluster.get("orders-tls")).unwrap()
}

fn vouches(cluster: &Cluster, anchors: &str, bundle: &pki::Bundle) -> bool {
    bundle.check(anchors, "orders-rw.shop.svc", cluster.now).is_ok()
}

fn set(cluster: &mut Cluster, key: &str, text: &str) {
    cluster.edit::<Secret>("orders-tls", |secret| {
        secret.data.get_or_insert_default().insert(key.into(), ByteString(text.into()));
    });
}

#[test]
fn the_certificate_names_both_services_and_comes_from_the_databases_authority() {
    let cluster = Cluster::healthy(1);
    let issued = facts(&cluster, "orders-tls");
    for name in ["orders-rw", "orders-rw.shop.svc", "orders-ro.shop.svc.cluster.local"] {
        assert!(issued.names.iter().any(|other| other == name), "{name}");
    }
    assert!(vouches(&cluster, &cluster.text("orders-authority", "tls.crt"), &served(&cluster)));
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
    let foreign = pki::server(&stranger, &names, cluster.now, YEAR).unwrap();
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

proptest::proptest! {
    #![proptest_config(seeded(12))]

    /// The controller keeps nothing between passes, so each pass is also one after a crash.
    #[test]
    fn members_always_trust_each_other_during_a_rotation(turns in proptest::collection::vec(0..6_u32, 0..40)) {
        let mut cluster = Cluster::healthy(3);
        (1..=3).for_each(|ordinal| cluster.load(ordinal));
        let (old, mut loaded) = (served(&cluster), [(); 3].map(|()| served(&cluster)));
        cluster.patch::<Database>(NAME, json!({"metadata": {"annotations": {"shoal.dev/rotate-authority": "1"}}}));
        for turn in turns.into_iter().chain((0..6).cycle().take(36)) {
            match turn {
                0 | 4 => drop(cluster.step("certificate")),
                5 => cluster.wait(400),
                ordinal => {
                    cluster.load(ordinal);
                    loaded[ordinal as usize - 1] = served(&cluster);
                }
            }
            assert!(loaded.iter().all(|client| loaded.iter().all(|server| vouches(&cluster, &client.trusted, server))));
        }
        let new = served(&cluster);
        assert!(!vouches(&cluster, &old.trusted, &new) && !vouches(&cluster, &new.trusted, &old));
    }
}

#[test]
fn clients_get_the_new_authority_well_before_it_is_used() {
    let mut cluster = Cluster::healthy(1);
    let old = served(&cluster);
    cluster.remove::<Secret>("orders-authority");
    cluster.apply_setup();
    let told = cluster.text("orders-app", "ca.crt");
    cluster.wait(599);
    cluster.apply_setup();
    assert!(served(&cluster).pair == old.pair);
    cluster.wait(1);
    cluster.apply_setup();
    assert!(served(&cluster).pair != old.pair && vouches(&cluster, &told, &served(&cluster)));
}

#[test]
fn a_supplied_certificate_that_members_would_refuse_is_never_served() {
    let mut cluster = Cluster::healthy(1);
    let (old, authority) = (served(&cluster), pki::authority("Theirs", cluster.now).unwrap());
    let [right, misnamed] = ["orders-rw.shop.svc", "db.example"]
        .map(|name| pki::server(&authority, &[name.into()], cluster.now, YEAR).unwrap());
    cluster.ask(json!({"tls": {"secretRef": {"name": "own"}}}));
    for (certificate, key, trusted, words) in [
        (&misnamed.certificate, &misnamed.key, &authority.certificate, "orders-rw.shop.svc"),
        (&right.certificate, &misnamed.key, &authority.certificate, "not the key"),
        (&right.certificate, &right.key, &old.trusted, "must vouch"),
        (&right.certificate, &right.key, &String::new(), "no key ca.crt"),
    ] {
        cluster.supply("own", &[("tls.crt", certificate), ("tls.key", key), ("ca.crt", trusted)]);
        cluster.settle();
        let said = &cluster.ready::<Database>(NAME).message;
        assert!(said.contains(words) && served(&cluster).pair == old.pair, "{said}");
    }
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
    assert!(vouches(&cluster, &cluster.text("orders-app", "ca.crt"), &served(&cluster)));
}

#[test]
fn an_authority_on_another_curve_goes_on_issuing() {
    let (now, key) = (chrono::Utc::now(), rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap());
    let mut parameters = rcgen::CertificateParams::default();
    parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Constrained(0));
    let authority = pki::Pair { certificate: parameters.self_signed(&key).unwrap().pem(), key: key.serialize_pem() };
    let pair = pki::server(&authority, &["db.example".into()], now, YEAR).unwrap();
    let bundle = pki::Bundle { pair, trusted: authority.certificate };
    assert_eq!(bundle.check(&bundle.trusted, "db.example", now).err(), None);
}
