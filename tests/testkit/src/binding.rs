//! A connection Secret, which is all that the lab's clients know of a database.

use std::net::IpAddr;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use shoal_lab::Engine;

/// Which of a database's Services to go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    ReadWrite,
    ReadOnly,
}

/// The contents of a connection Secret.
#[derive(Clone)]
pub struct Binding {
    /// Its `type`. PostgreSQL if it has none.
    pub engine: Engine,
    /// The read-write Service's DNS name.
    pub host: String,
    pub port: u16,
    pub database: String,
    pub username: String,
    pub password: String,
    /// What every client but PostgreSQL's connects by.
    pub uri: String,
    /// The authority of the server's certificate, as PEM.
    pub authority: String,
}

impl Binding {
    pub async fn read(client: &kube::Client, namespace: &str, secret: &str) -> Result<Self> {
        let data = Api::<Secret>::namespaced(client.clone(), namespace).get(secret).await?.data.unwrap_or_default();
        let value = |key: &str| -> Result<String> {
            let bytes = data.get(key).with_context(|| format!("Secret {secret} has no key {key}"))?;
            Ok(String::from_utf8(bytes.0.clone())?)
        };
        Ok(Self {
            engine: value("type").map_or(Ok(Engine::PostgreSQL), |name| Engine::of_type(&name))?,
            host: value("host")?,
            port: value("port")?.parse().context("the Secret's port is no number")?,
            database: value("database")?,
            username: value("username")?,
            password: value("password")?,
            uri: value("uri").unwrap_or_default(),
            authority: value("ca.crt")?,
        })
    }

    /// The same login, through the pooler.
    pub fn pooled(&self) -> Self {
        Self { host: self.host.replacen("-rw.", "-pooled.", 1), ..self.clone() }
    }

    /// The same user with another password, which must need no escaping in a URI.
    pub fn with_password(&self, password: &str) -> Self {
        let parts = self.uri.rsplit_once('@').and_then(|(login, place)| Some((login.rsplit_once(':')?.0, place)));
        let uri = parts.map(|(user, place)| format!("{user}:{password}@{place}")).unwrap_or_default();
        Self { password: password.into(), uri, ..self.clone() }
    }

    pub fn host(&self, route: Route) -> String {
        match route {
            Route::ReadWrite => self.host.clone(),
            Route::ReadOnly => self.host.replacen("-rw.", "-ro.", 1),
        }
    }

    pub(crate) async fn resolve(&self, route: Route) -> Result<IpAddr> {
        let host = self.host(route);
        let found = tokio::net::lookup_host((host.as_str(), self.port)).await.ok().and_then(|mut all| all.next());
        Ok(found.with_context(|| format!("{host} does not resolve"))?.ip())
    }
}
