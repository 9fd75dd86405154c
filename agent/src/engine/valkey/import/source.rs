//! The server elsewhere. Its address is built here from known parts, so that a Secret cannot name this pod's own socket.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ErrorKind, FromRedisValue, IntoConnectionInfo, Pipeline,
    RedisConnectionInfo, RedisError, TlsCertificates, Value, aio::MultiplexedConnection,
};
use shoal_api::names::keys;

use super::PATIENCE;
use crate::{
    engine::external::{External, field},
    secrets::Texts,
};

const PORT: u16 = 6379;
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct Source(MultiplexedConnection);

/// The source keeps a command from the import's user.
#[derive(Debug, thiserror::Error)]
#[error("at the source: {0}")]
pub(super) struct Denied(String);

/// What the Secret says.
#[derive(PartialEq)]
struct Address {
    host: String,
    port: u16,
    username: Option<String>,
    password: Option<String>,
    is_encrypted: bool,
    /// The image's own authorities are trusted without it.
    authority: Option<String>,
}

impl Address {
    fn parse(texts: &Texts) -> Result<Self> {
        let form = "redis://USER:PASSWORD@HOST:PORT, or rediss:// for TLS";
        let secret = External::read(texts, &["redis", "rediss", "valkey", "valkeys"], form)?;
        let host = secret.host()?;
        let tls = secret.part("tls", |uri| ["rediss", "valkeys"].contains(&uri.scheme()).then(|| "true".into()));
        let by_mode = field(texts, "sslmode").map(|mode| (!mode.trim().eq_ignore_ascii_case("disable")).to_string());
        let number = secret.part(keys::DATABASE, |uri| Some(uri.path().trim_matches('/').into()));
        ensure!(
            number.is_none_or(|number| number.trim() == "0"),
            "it names a database, but each is copied under its own number; leave that out"
        );
        let tls = tls.or(by_mode).map(|said| said.trim().to_lowercase().parse()).transpose().ok();
        let authority = field(texts, keys::AUTHORITY).map(str::to_owned);
        Ok(Self {
            host,
            port: secret.port(PORT)?,
            username: secret.part(keys::USERNAME, |uri| Some(uri.username().into())),
            password: secret.part(keys::PASSWORD, |uri| uri.password().map(Into::into)),
            is_encrypted: tls.context("its tls must be true or false")?.unwrap_or(authority.is_some()),
            authority,
        })
    }

    fn client(self) -> Result<Client> {
        let Self { host, port, username, password, is_encrypted, authority } = self;
        let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
        if let Some(username) = username {
            login = login.set_username(username).set_password("");
        }
        if let Some(password) = password {
            login = login.set_password(password);
        }
        if !is_encrypted {
            return Ok(Client::open(
                ConnectionAddr::Tcp(host, port).into_connection_info()?.set_redis_settings(login),
            )?);
        }
        // The client takes the process's provider, and panics if that is in doubt.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let address = ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None };
        let certificates = TlsCertificates { client_tls: None, root_cert: authority.map(String::into_bytes) };
        Client::build_with_tls(address.into_connection_info()?.set_redis_settings(login), certificates)
            .with_context(|| format!("its {} must hold certificates in PEM", keys::AUTHORITY))
    }
}

/// An error's first complaint, without the arguments that a server quotes of a command that it does not know.
pub(super) fn words(error: &RedisError) -> String {
    let first = error.clone().into_server_errors().and_then(|errors| {
        errors.first().map(|(_, error)| format!("{} {}", error.code(), error.details().unwrap_or_default()))
    });
    let said = first.unwrap_or_else(|| error.to_string());
    said.split(", with args").next().unwrap_or_default().to_owned()
}

fn failure(error: RedisError) -> anyhow::Error {
    match error.kind() {
        ErrorKind::AuthenticationFailed => anyhow!("the source refuses the username and password in its Secret"),
        // The client's own words would quote the answer.
        ErrorKind::Parse | ErrorKind::UnexpectedReturnType => {
            anyhow!("the source does not answer as Valkey or Redis does; check its port, and whether it needs TLS")
        }
        _ if words(&error).starts_with("NOPERM") => Denied(words(&error)).into(),
        _ => anyhow!("at the source: {}", words(&error)),
    }
}

impl Source {
    pub(super) async fn connect(texts: &Texts) -> Result<Self> {
        let client = Address::parse(texts).and_then(Address::client);
        let client = client.context("the Secret of source.external is unusable")?;
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_DEADLINE))
            .set_response_timeout(Some(PATIENCE));
        client.get_multiplexed_async_connection_with_config(&config).await.map(Self).map_err(failure)
    }

    pub(super) async fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        command.query_async(&mut self.0).await.map_err(failure)
    }

    pub(super) async fn ask_all<T: FromRedisValue>(&mut self, commands: &Pipeline) -> Result<Vec<T>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        commands.query_async(&mut self.0).await.map_err(failure)
    }

    /// `None` if the source does not have the command, or keeps it from this user.
    pub(super) async fn ask_if_allowed(&mut self, command: &Cmd) -> Result<Option<Value>> {
        match command.query_async(&mut self.0).await {
            Err(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => Ok(None),
            answer => answer.map(Some).map_err(failure),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(pairs: &[(&str, &str)]) -> Result<Address> {
        Address::parse(&pairs.iter().map(|(key, text)| (key.to_string(), text.to_string())).collect())
    }

    #[test]
    fn a_uri_and_single_keys_give_the_same() {
        let keyed =
            [("host", "2001:db8::1\n"), ("port", "6380"), ("username", "u"), ("password", "p@/\n"), ("tls", "True")];
        assert!(of(&keyed).unwrap() == of(&[("uri", "rediss://u:p%40%2F@[2001:db8::1]:6380/0\n")]).unwrap());
    }

    #[test]
    fn an_authority_means_tls() {
        assert!(!of(&[("uri", "redis://db")]).unwrap().is_encrypted);
        assert!(of(&[("uri", "redis://db"), ("ca.crt", "pem")]).unwrap().is_encrypted);
    }

    #[test]
    fn nothing_leads_to_a_socket_and_no_error_quotes_the_password() {
        for uri in ["unix:///run/a.sock?pass=hunter2", "redis://:hunter2@%2Frun%2Fa.sock", "redis://:hunter2@db:x"] {
            let error = of(&[("uri", uri)]).err().unwrap();
            assert!(!format!("{error:#}").contains("hunter2"));
        }
    }
}
