//! The Secret that applications connect with, in the form of the Service Binding specification.

use k8s_openapi::api::core::v1::Secret;
use shoal_api::names::{self, keys};

use super::Observed;
use crate::{
    engines::{self, Login},
    meta::{self, Meta, secret_text},
};

/// `None` until the credentials and the authority exist.
pub(super) fn secret(seen: &Observed) -> Option<Secret> {
    let database = seen.database;
    let engine = engines::traits(seen.roster.as_ref()?.formation.spec.template.engine);
    let host = names::service_host(&names::read_write_service(database.name()), database.space());
    let login = Login {
        host: &host,
        database: secret_text(seen.credentials?, keys::DATABASE)?,
        username: secret_text(seen.credentials?, keys::USERNAME)?,
        password: secret_text(seen.credentials?, keys::PASSWORD)?,
    };
    let mut data = vec![
        ("type", engine.slug.to_owned()),
        ("provider", names::MANAGED_BY.to_owned()),
        ("host", host.clone()),
        ("port", engine.port.to_string()),
        (keys::DATABASE, login.database.to_owned()),
        (keys::USERNAME, login.username.to_owned()),
        (keys::PASSWORD, login.password.to_owned()),
        (keys::AUTHORITY, secret_text(seen.tls?, keys::AUTHORITY)?.to_owned()),
    ];
    data.extend((engine.connection_strings)(&login));
    let metadata = meta::child(database, names::binding_secret(database.name()));
    Some(meta::secret(metadata, &format!("servicebinding.io/{}", engine.slug), data))
}
