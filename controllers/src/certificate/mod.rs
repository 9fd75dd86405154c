//! Issues a server certificate from a database's own authority.

mod decide;
mod pki;
#[cfg(test)]
mod tests;

use k8s_openapi::api::core::v1::Secret;
use shoal_api::{Certificate, CertificateStatus, Time};

use crate::runtime::{Actions, Controller, Watches, World};

/// The certificate controller.
pub struct CertificateController;

/// What the certificate controller decides from.
pub struct Observed<'a> {
    certificate: &'a Certificate,
    authority: Option<&'a Secret>,
    issued: Option<&'a Secret>,
}

impl Controller for CertificateController {
    const NAME: &'static str = "certificate";
    type Primary = Certificate;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        watches.and::<Secret>()
    }

    fn gather<'a>(&'a self, certificate: &'a Certificate, world: &'a World) -> Observed<'a> {
        let spec = &certificate.spec;
        Observed {
            certificate,
            authority: world.child(certificate, &spec.authority_secret_name),
            issued: world.child(certificate, &spec.secret_name),
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Certificate> {
        decide::decide(seen, now)
    }

    fn own_status(status: &CertificateStatus) -> CertificateStatus {
        CertificateStatus { not_after: status.not_after, ..Default::default() }
    }
}
