//! Makes and reads certificates.

use std::time::SystemTime;

use chrono::TimeDelta;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use shoal_api::Time;
use x509_parser::{
    extensions::{GeneralName, ParsedExtension},
    pem::parse_x509_pem,
};

const AUTHORITY_LIFE: TimeDelta = TimeDelta::days(3650);
const SERVER_LIFE: TimeDelta = TimeDelta::days(365);
/// A certificate is dated back by this much, for clients whose clocks are behind.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);

/// A certificate and its private key, as PEM.
pub(super) struct Pair {
    pub(super) certificate: String,
    pub(super) key: String,
}

/// What a certificate says.
#[derive(Default)]
pub(super) struct Facts {
    pub(super) names: Vec<String>,
    pub(super) not_before: Time,
    pub(super) not_after: Time,
    /// Identifies its own key.
    pub(super) own_key: Vec<u8>,
    /// Identifies the key that signed it.
    pub(super) issuer_key: Vec<u8>,
}

fn parameters(subject: &str, names: &[String], now: Time, life: TimeDelta) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, subject);
    parameters.not_before = SystemTime::from(now - CLOCK_SKEW).into();
    parameters.not_after = SystemTime::from(now + life).into();
    Ok(parameters)
}

pub(super) fn authority(subject: &str, now: Time) -> Result<Pair, rcgen::Error> {
    let mut parameters = parameters(subject, &[], now, AUTHORITY_LIFE)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = KeyPair::generate()?;
    Ok(Pair { certificate: parameters.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

pub(super) fn server(authority: &Pair, names: &[String], now: Time) -> Result<Pair, rcgen::Error> {
    let issuer = Issuer::from_ca_cert_pem(&authority.certificate, KeyPair::from_pem(&authority.key)?)?;
    let mut parameters = parameters("Shoal database", names, now, SERVER_LIFE)?;
    parameters.is_ca = IsCa::ExplicitNoCa;
    parameters.use_authority_key_identifier_extension = true;
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate()?;
    Ok(Pair { certificate: parameters.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

/// `None` unless both parts can be read and belong together.
pub(super) fn inspect(pair: &Pair) -> Option<Facts> {
    let (_, pem) = parse_x509_pem(pair.certificate.as_bytes()).ok()?;
    let certificate = pem.parse_x509().ok()?;
    if KeyPair::from_pem(&pair.key).ok()?.public_key_raw() != certificate.public_key().subject_public_key.as_ref() {
        return None;
    }
    let mut facts = Facts {
        not_before: Time::from_timestamp_secs(certificate.validity().not_before.timestamp())?,
        not_after: Time::from_timestamp_secs(certificate.validity().not_after.timestamp())?,
        ..Facts::default()
    };
    for extension in certificate.extensions() {
        match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(key) => facts.own_key = key.0.to_vec(),
            ParsedExtension::AuthorityKeyIdentifier(issuer) => {
                facts.issuer_key = issuer.key_identifier.as_ref()?.0.to_vec()
            }
            ParsedExtension::SubjectAlternativeName(alternatives) => {
                let dns = |name: &GeneralName| {
                    if let GeneralName::DNSName(name) = name { Some((*name).to_owned()) } else { None }
                };
                facts.names = alternatives.general_names.iter().filter_map(dns).collect();
            }
            _ => {}
        }
    }
    Some(facts)
}
