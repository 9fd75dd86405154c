//! The certificate controller's decisions.

use k8s_openapi::api::core::v1::Secret;
use shoal_api::{Certificate, Time, names::keys};

use super::{Observed, pki};
use crate::{
    meta::{self, Meta, secret_text},
    runtime::{Actions, Verdict},
};

const SECRET_TYPE: &str = "kubernetes.io/tls";

/// Makes the authority, and then a certificate from it: again whenever that is wrong or two thirds through its life.
pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Certificate> {
    let mut actions = Actions::<Certificate>::default();
    let spec = &seen.certificate.spec;

    let Some((authority, authority_facts)) = read(seen.authority).filter(|(_, facts)| now < facts.not_after) else {
        let metadata = meta::child(seen.certificate, &spec.authority_secret_name);
        let subject = format!("Shoal authority for {}", seen.certificate.name());
        actions.generate(seen.authority, move || {
            let pair = pki::authority(&subject, now).map_err(|error| error.to_string())?;
            Ok(meta::secret(
                metadata.clone(),
                SECRET_TYPE,
                [(keys::CERTIFICATE, pair.certificate), (keys::PRIVATE_KEY, pair.key)],
            ))
        });
        return actions.conclude(Verdict::waiting("Issuing", "making the authority"));
    };

    let trusted = seen.issued.and_then(|secret| secret_text(secret, keys::AUTHORITY)) == Some(&authority.certificate);
    let fitting = read(seen.issued)
        .map(|(_, facts)| facts)
        .filter(|facts| trusted && facts.names == spec.dns_names && facts.issuer_key == authority_facts.own_key);
    actions.status.not_after = fitting.as_ref().map(|facts| facts.not_after);
    if let Some(facts) = fitting
        && !actions.reached(facts.not_before + (facts.not_after - facts.not_before) / 3 * 2, now)
    {
        return actions.conclude(Verdict::ready("Issued", format!("valid until {}", facts.not_after.date_naive())));
    }

    let (metadata, names) = (meta::child(seen.certificate, &spec.secret_name), spec.dns_names.clone());
    actions.generate(seen.issued, move || {
        let pair = pki::server(&authority, &names, now).map_err(|error| error.to_string())?;
        let data = [
            (keys::CERTIFICATE, pair.certificate),
            (keys::PRIVATE_KEY, pair.key),
            (keys::AUTHORITY, authority.certificate.clone()),
        ];
        Ok(meta::secret(metadata.clone(), SECRET_TYPE, data))
    });
    actions.conclude(Verdict::waiting("Issuing", "issuing the certificate"))
}

fn read(secret: Option<&Secret>) -> Option<(pki::Pair, pki::Facts)> {
    let text = |key| secret_text(secret?, key).map(str::to_owned);
    let pair = pki::Pair { certificate: text(keys::CERTIFICATE)?, key: text(keys::PRIVATE_KEY)? };
    pki::inspect(&pair).map(|facts| (pair, facts))
}
