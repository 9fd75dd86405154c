//! Makes, reads and checks certificates.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SignatureAlgorithm,
};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};
use shoal_api::{Time, names::keys};
use x509_parser::extensions::GeneralName;

use crate::meta::{self, secret_text};

pub(super) const SECRET_TYPE: &str = "kubernetes.io/tls";
/// Each pass and each client's handshake checks a signature, which takes several times as long on P-384.
const KEY_TYPE: &SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;
const AUTHORITY_LIFE: Duration = Duration::from_secs(3650 * 86_400);

/// A certificate, with any intermediates, and its private key, as PEM.
#[derive(Clone, PartialEq)]
pub(super) struct Pair {
    pub(super) certificate: String,
    pub(super) key: String,
}

/// What a server needs: that, and the authorities to trust.
pub(super) struct Bundle {
    pub(super) pair: Pair,
    pub(super) trusted: String,
}

/// What a certificate says.
pub(super) struct Facts {
    pub(super) names: Vec<String>,
    /// Tells its issuer from any other.
    pub(super) issuer: Vec<u8>,
    pub(super) not_before: Time,
    pub(super) not_after: Time,
}

/// How far a certificate is dated back, for clients whose clocks are behind.
fn skew(life: Duration) -> Duration {
    (life / 10).min(Duration::from_secs(300))
}

impl Facts {
    /// When so many of so many parts of its life have passed.
    pub(super) fn aged(&self, parts: i32, of: i32) -> Time {
        self.not_before + (self.not_after - self.not_before) / of * parts
    }

    /// Whether it was made to last longer than this.
    pub(super) fn outlasts(&self, life: Duration) -> bool {
        self.not_after > self.not_before + life + skew(life) + Duration::from_secs(2)
    }
}

fn parameters(subject: &str, names: &[String], now: Time, life: Duration) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, subject);
    parameters.not_before = SystemTime::from(now - skew(life)).into();
    parameters.not_after = SystemTime::from(now + life).into();
    Ok(parameters)
}

pub(super) fn authority(subject: &str, now: Time) -> Result<Pair, rcgen::Error> {
    let mut parameters = parameters(subject, &[], now, AUTHORITY_LIFE)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = KeyPair::generate_for(KEY_TYPE)?;
    Ok(Pair { certificate: parameters.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

pub(super) fn server(authority: &Pair, names: &[String], now: Time, life: Duration) -> Result<Pair, rcgen::Error> {
    let issuer = Issuer::from_ca_cert_pem(&authority.certificate, KeyPair::from_pem(&authority.key)?)?;
    let mut parameters = parameters("Shoal database", names, now, life)?;
    parameters.is_ca = IsCa::ExplicitNoCa;
    parameters.use_authority_key_identifier_extension = true;
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate_for(KEY_TYPE)?;
    Ok(Pair { certificate: parameters.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty())
}

/// Fails unless both parts can be read and belong together. No error quotes the key.
pub(super) fn inspect(pair: &Pair) -> Result<Facts, String> {
    let unreadable = || "tls.crt is no certificate in PEM".to_owned();
    let chain = certificates(&pair.certificate).ok_or_else(unreadable)?;
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).map_err(|_| "tls.key is no unencrypted key in PEM")?;
    let paired =
        CertifiedKey::from_der(chain, key, &default_provider()).map_err(|_| "tls.key is not the key of tls.crt")?;
    let leaf = paired.end_entity_cert().ok().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
    let (_, leaf) = leaf.ok_or_else(unreadable)?;
    let dns = |name: &GeneralName| if let GeneralName::DNSName(name) = name { Some((*name).to_owned()) } else { None };
    let alternatives = leaf.subject_alternative_name().ok().flatten();
    let time = |time: x509_parser::time::ASN1Time| Time::from_timestamp_secs(time.timestamp()).ok_or_else(unreadable);
    let key_id = leaf
        .extensions()
        .iter()
        .find(|found| found.oid == x509_parser::oid_registry::OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER);
    Ok(Facts {
        names: alternatives.iter().flat_map(|found| &found.value.general_names).filter_map(dns).collect(),
        issuer: [leaf.issuer().as_raw(), key_id.map_or(&[], |found| found.value)].concat(),
        not_before: time(leaf.validity().not_before)?,
        not_after: time(leaf.validity().not_after)?,
    })
}

impl Bundle {
    /// From a Secret's keys. The error is the one that is missing.
    pub(super) fn of<'a>(text: impl Fn(&str) -> Option<&'a str>) -> Result<Self, &'static str> {
        let read = |key| text(key).filter(|text| !text.is_empty()).map(str::to_owned).ok_or(key);
        Ok(Self {
            pair: Pair { certificate: read(keys::CERTIFICATE)?, key: read(keys::PRIVATE_KEY)? },
            trusted: read(keys::AUTHORITY)?,
        })
    }

    pub(super) fn of_secret(secret: &Secret) -> Option<Self> {
        Self::of(|key| secret_text(secret, key)).ok()
    }

    pub(super) fn into_secret(self, metadata: ObjectMeta) -> Secret {
        let Self { pair: Pair { certificate, key }, trusted } = self;
        meta::secret(
            metadata,
            SECRET_TYPE,
            [(keys::CERTIFICATE, certificate), (keys::PRIVATE_KEY, key), (keys::AUTHORITY, trusted)],
        )
    }

    /// Its authorities, and these too.
    pub(super) fn also_trusting(&self, anchors: &str) -> String {
        let own = certificates(&self.trusted).unwrap_or_default();
        match certificates(anchors).is_some_and(|anchors| anchors.iter().all(|anchor| own.contains(anchor))) {
            true => self.trusted.clone(),
            false => format!("{}\n{anchors}", self.trusted.trim_end()),
        }
    }

    /// Checks its certificate as a member would that trusts `anchors` and asks for `name`.
    pub(super) fn check(&self, anchors: &str, name: &str, now: Time) -> Result<Facts, String> {
        let (facts, chain) = (inspect(&self.pair)?, certificates(&self.pair.certificate).unwrap_or_default());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(anchors).unwrap_or_default());
        let verifier =
            WebPkiServerVerifier::builder_with_provider(Arc::new(roots), Arc::new(default_provider())).build();
        let verifier = verifier.map_err(|_| "ca.crt is no certificate in PEM")?;
        let (leaf, intermediates) = chain.split_first().ok_or("tls.crt is empty")?;
        let server = ServerName::try_from(name).map_err(|error| error.to_string())?;
        let at = UnixTime::since_unix_epoch(Duration::from_secs(now.timestamp().unsigned_abs()));
        let verified = verifier.verify_server_cert(leaf, intermediates, &server, &[], at);
        verified
            .map(|_| facts)
            .map_err(|error| format!("ca.crt must vouch for tls.crt as {name}, and does not ({error})"))
    }
}
