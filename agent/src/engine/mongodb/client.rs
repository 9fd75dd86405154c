//! The agent's connections, each to one server and as one of the set's own members.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use mongodb::{
    Client,
    bson::{Document, deserialize_from_document, doc},
    error::{Error, ErrorKind},
    options::{
        AuthMechanism, ClientOptions, Credential, ReadPreference, SelectionCriteria, ServerAddress, Tls, TlsOptions,
    },
};
use serde::de::DeserializeOwned;
use shoal_api::{Version, names::keys};

use super::{PORT, installation};
use crate::secrets;

/// This pod's server. Nothing can stand between the two, so its certificate is not checked and may be in rotation.
pub(super) async fn local() -> Result<Client> {
    connect("127.0.0.1", installation::running_key()?, TlsOptions::builder().allow_invalid_certificates(true).build())
}

/// Another member's server, by its name.
pub(super) fn member(host: &str) -> Result<Client> {
    connect(host, installation::key()?, TlsOptions::builder().ca_file_path(secrets::file(keys::AUTHORITY)).build())
}

fn connect(host: &str, key: String, tls: TlsOptions) -> Result<Client> {
    let login = Credential::builder().username("__system".to_owned()).source("local".to_owned()).password(key);
    let options = ClientOptions::builder()
        .hosts(vec![ServerAddress::Tcp { host: host.to_owned(), port: Some(PORT) }])
        .direct_connection(true)
        .app_name("shoal-agent".to_owned())
        .credential(login.mechanism(AuthMechanism::ScramSha256).build())
        .tls(Tls::Enabled(tls))
        .selection_criteria(SelectionCriteria::ReadPreference(ReadPreference::SecondaryPreferred { options: None }))
        .max_idle_time(Duration::from_secs(60));
    Ok(Client::with_options(options.build())?)
}

/// Why the server refused a command.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) code: i32,
    message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

/// The driver's own text for an error has the server's whole answer in it.
fn without_response(error: Error) -> anyhow::Error {
    match *error.kind {
        ErrorKind::Command(refused) => anyhow!(Refusal { code: refused.code, message: refused.message }),
        other => anyhow!("{other}"),
    }
}

/// Runs a command in a logical database, and fails too if its write did not reach the members that it asked for.
pub(super) async fn run_in(client: &Client, database: &str, command: Document) -> Result<Document> {
    let answer = client.database(database).run_command(command).await.map_err(without_response)?;
    if let Ok(unmet) = answer.get_document("writeConcernError") {
        bail!("too few members have confirmed it: {}", unmet.get_str("errmsg").unwrap_or_default());
    }
    Ok(answer)
}

/// The server's feature compatibility version.
pub(super) async fn compatibility(server: &Client) -> Result<Version> {
    let answer = run(server, doc! {"getParameter": 1, "featureCompatibilityVersion": 1}).await?;
    Ok(answer.get_document("featureCompatibilityVersion")?.get_str("version")?.parse()?)
}

pub(super) async fn run(client: &Client, command: Document) -> Result<Document> {
    run_in(client, "admin", command).await
}

pub(super) async fn ask<T: DeserializeOwned>(client: &Client, command: Document) -> Result<T> {
    Ok(deserialize_from_document(run(client, command).await?)?)
}
