//! The Secrets that applications connect with, in the form of the Service Binding specification.

use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use shoal_api::{
    Formation,
    names::{self, keys},
};

use crate::{
    engines::{self, Login},
    meta::{self, Meta, secret_text},
};

/// The Secret for one database, username and password. `None` until the certificate exists.
pub(crate) fn secret(
    metadata: ObjectMeta,
    formation: &Formation,
    tls: Option<&Secret>,
    [database, username, password]: [&str; 3],
) -> Option<Secret> {
    let engine = engines::traits(formation.spec.template.engine);
    let host = names::service_host(&names::read_write_service(formation.name()), formation.space());
    let (name, namespace, database) = (formation.name(), formation.space(), engine.fixed_database.unwrap_or(database));
    let strings =
        |host: &str| (engine.connection_strings)(&Login { name, namespace, host, database, username, password });
    let mut data = vec![
        ("type", engine.slug.to_owned()),
        ("provider", names::MANAGED_BY.to_owned()),
        ("host", host.clone()),
        ("port", engine.port.to_string()),
        (keys::DATABASE, database.to_owned()),
        (keys::USERNAME, username.to_owned()),
        (keys::PASSWORD, password.to_owned()),
        (keys::AUTHORITY, secret_text(tls?, keys::AUTHORITY)?.to_owned()),
    ];
    data.extend(strings(&host));
    if formation.spec.pool.is_some() {
        let host = names::service_host(&names::pooled_service(formation.name()), formation.space());
        let pooled = |(key, text)| match key {
            "uri" => Some(("pooled-uri", text)),
            "jdbc-url" => Some(("pooled-jdbc-url", text)),
            _ => None,
        };
        data.extend(strings(&host).into_iter().filter_map(pooled).chain([("pooled-host", host)]));
    }
    Some(meta::secret(metadata, &format!("servicebinding.io/{}", engine.slug), data))
}
