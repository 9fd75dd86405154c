//! The server elsewhere. It is reached with libpq's tools, by a connection string that is built here from known parts, so
//! that a Secret cannot point them at a file or at this pod's own socket.

use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use shoal_api::names::keys;

use crate::{
    children::Children,
    engine::{
        external::{External, field},
        postgresql::{Installation, PORT, config},
    },
    secrets::{self, Texts},
    store,
};

const PASSWORD_FILE: &str = "import.pgpass";
const AUTHORITY_FILE: &str = "import.crt";
const SCRIPT_FILE: &str = "import.sql";
/// Undoes what the source's own settings may do to these sessions.
const PRELUDE: &str = "set statement_timeout = 0; set lock_timeout = '60s'; set search_path = pg_catalog;
    set standard_conforming_strings = on; set quote_all_identifiers = off; set array_nulls = on;
    set default_transaction_isolation = 'read committed'; set default_transaction_read_only = off;";

pub(super) struct Source<'a> {
    children: &'a Children,
    installation: &'a Installation,
    /// It names the file that holds the password.
    pub(super) conninfo: String,
}

/// The connection string and the password.
fn parse(texts: &Texts) -> Result<(String, String)> {
    let secret = External::read(texts, &["postgres", "postgresql"], "postgresql://USER:PASSWORD@HOST:PORT/DATABASE")?;
    let (host, port) = (secret.host()?, secret.port(PORT)?);
    let user = secret.needed(keys::USERNAME, |uri| Some(uri.username().into()))?;
    let database = secret.needed(keys::DATABASE, |uri| Some(uri.path().strip_prefix('/')?.into()))?;
    let password = secret.part(keys::PASSWORD, |uri| uri.password().map(Into::into)).unwrap_or_default();
    ensure!(!password.contains(['\r', '\n']), "its password must be one line");

    let has_authority = field(texts, keys::AUTHORITY).is_some();
    let mode = secret.part("sslmode", |uri| Some(uri.query_pairs().find(|(name, _)| name == "sslmode")?.1.into()));
    let mode =
        mode.map_or(if has_authority { "verify-full" } else { "prefer" }.into(), |mode| mode.trim().to_lowercase());
    let modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
    ensure!(modes.contains(&mode.as_str()), "its sslmode must be one of {}", modes.join(", "));
    let authority =
        if !has_authority && mode == "verify-full" { "system".into() } else { secrets::file(AUTHORITY_FILE) };

    let [user, database] = [user, database].map(|text| text.replace('\\', r"\\").replace('\'', r"\'"));
    let conninfo = format!(
        "host={host} port={port} user='{user}' dbname='{database}' passfile={} sslmode={mode} sslrootcert={} \
         application_name=shoal-import gssencmode=disable connect_timeout=10 keepalives_idle=10 keepalives_interval=5 \
         keepalives_count=4 tcp_user_timeout=30000",
        secrets::file(PASSWORD_FILE).display(),
        authority.display(),
    );
    Ok((conninfo, password))
}

/// Keeps a subscription from its source until the import goes on. A leader that has just started would confirm changes
/// that no replica has.
pub(in crate::engine::postgresql) fn withhold_password() {
    let _ = std::fs::remove_file(secrets::file(PASSWORD_FILE));
}

impl<'a> Source<'a> {
    /// Also writes the files that a subscription needs, which a new leader does not have yet.
    pub(super) fn new(children: &'a Children, installation: &'a Installation, texts: &Texts) -> Result<Self> {
        let (conninfo, password) = parse(texts).context("the Secret of source.external is unusable")?;
        config::write_password(&secrets::file(PASSWORD_FILE), &password)?;
        match field(texts, keys::AUTHORITY) {
            Some(authority) => {
                store::replace_private(&secrets::file(AUTHORITY_FILE), format!("{authority}\n").as_bytes())?
            }
            None => _ = std::fs::remove_file(secrets::file(AUTHORITY_FILE)),
        }
        Ok(Self { children, installation, conninfo })
    }

    /// One of PostgreSQL's programs, aimed at the source.
    pub(super) fn tool(&self, program: &str, options: &str) -> Command {
        let mut command = self.installation.command(program);
        command.args(["--no-password", "--dbname", &format!("{} {options}", self.conninfo)]);
        command
    }

    /// Runs a script for psql, each statement by itself, and returns its rows.
    pub(super) async fn run(&self, script: &str) -> Result<String> {
        self.psql("client_encoding=UTF8", &format!("{PRELUDE}\n{script}")).await
    }

    /// Runs a query that gives one JSON value.
    pub(super) async fn json<T: DeserializeOwned>(&self, query: &str) -> Result<T> {
        serde_json::from_str(&self.run(query).await?).ok().context("the source's answer is unreadable")
    }

    /// Fails unless it may open a replication connection.
    pub(super) async fn try_replication(&self) -> Result<()> {
        self.psql("replication=database", "IDENTIFY_SYSTEM;").await.map(drop)
    }

    async fn psql(&self, options: &str, script: &str) -> Result<String> {
        store::replace_private(&secrets::file(SCRIPT_FILE), script.as_bytes())?;
        let mut command = self.tool("psql", options);
        command.args([
            "--no-psqlrc",
            "--quiet",
            "--no-align",
            "--tuples-only",
            "--set=ON_ERROR_STOP=1",
            "--file",
            SCRIPT_FILE,
        ]);
        let said = |error: anyhow::Error| {
            let said = error.to_string();
            let why = ["ERROR:", "error:"].iter().find_map(|word| Some(said.split_once(word)?.1)).unwrap_or(&said);
            anyhow!("at the source: {}", why.trim())
        };
        Ok(self.children.output(command).await.map_err(said)?.trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(pairs: &[(&str, &str)]) -> Result<(String, String)> {
        parse(&pairs.iter().map(|(key, text)| (key.to_string(), text.to_string())).collect())
    }

    #[test]
    fn a_uri_and_single_keys_give_the_same() {
        let keyed = [
            ("host", "2001:db8::1\n"),
            ("port", "5433"),
            ("username", "o'b"),
            ("password", "p@ /é\n"),
            ("database", "a b"),
        ];
        let (conninfo, password) = of(&keyed).unwrap();
        assert!(conninfo.starts_with(r"host=2001:db8::1 port=5433 user='o\'b' dbname='a b' passfile="), "{conninfo}");
        assert_eq!(password, "p@ /é");
        assert_eq!(
            of(&[("uri", "postgres://o'b:p%40%20%2F%C3%A9@[2001:db8::1]:5433/a%20b\n")]).unwrap(),
            (conninfo, password)
        );
    }

    #[test]
    fn nothing_leads_to_a_socket_or_a_file_and_no_error_quotes_the_password() {
        for host in ["%2Frun%2Fshoal", "%40socket", "a,b", "a%20sslkey=x"] {
            let error = of(&[("uri", &format!("postgresql://postgres:hunter2@{host}/app"))]).unwrap_err();
            assert!(!format!("{error:#}").contains("hunter2"));
        }
        let (conninfo, _) =
            of(&[("uri", "postgresql://u@db/app?host=/run/shoal&sslkey=/etc/x&sslmode=REQUIRE")]).unwrap();
        assert!(
            conninfo.starts_with("host=db ") && conninfo.contains("sslmode=require") && !conninfo.contains("sslkey")
        );
    }

    #[test]
    fn an_authority_is_checked_against() {
        assert!(of(&[("uri", "postgresql://u@db/app"), ("ca.crt", "pem")]).unwrap().0.contains("sslmode=verify-full"));
    }
}
