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

/// The timeouts that the source may have stored for its database or user, in the order in which versions added them. They
/// are turned off as a session starts, since a short one would end it before its first statement.
const TIMEOUTS: [&str; 5] = [
    "statement_timeout",
    "lock_timeout",
    "idle_in_transaction_session_timeout",
    "idle_session_timeout",
    "transaction_timeout",
];
/// How many of those PostgreSQL 17, 14 and 10 know, and how many a pooler in front of the source may accept.
const KNOWN_TIMEOUTS: [usize; 4] = [5, 4, 3, 0];

pub(super) struct Source<'a> {
    children: &'a Children,
    installation: &'a Installation,
    /// It names the file that holds the password.
    address: String,
    /// How many of [`TIMEOUTS`] it turns off.
    timeouts: usize,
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
        Ok(Self { children, installation, address: conninfo, timeouts: TIMEOUTS.len() })
    }

    /// Finds out which options the source accepts, unless that is `known`. Fails if the source does not answer.
    pub(super) async fn negotiate(&mut self, known: &mut Option<usize>) -> Result<()> {
        for timeouts in KNOWN_TIMEOUTS.into_iter().filter(|_| known.is_none()) {
            self.timeouts = timeouts;
            match self.run("select;").await {
                // An error's words depend on the source's language, but they name what it has refused.
                Err(error)
                    if timeouts > 0 && ["_timeout", "options"].iter().any(|word| error.to_string().contains(word)) => {}
                Err(error) => return Err(error),
                Ok(_) => break,
            }
        }
        self.timeouts = *known.get_or_insert(self.timeouts);
        Ok(())
    }

    /// The connection string, with further `settings` for the session.
    pub(super) fn conninfo(&self, settings: &[&str]) -> String {
        let timeouts = TIMEOUTS.iter().take(self.timeouts).map(|name| format!("-c{name}=0"));
        let options: Vec<String> = timeouts.chain(settings.iter().map(|setting| format!("-c{setting}"))).collect();
        format!("{} options='{}'", self.address, options.join(" "))
    }

    /// `pg_dump`, aimed at the source. The source's own `client_encoding` might not hold all of its text.
    pub(super) fn pg_dump(&self, encoding: &str, settings: &[&str]) -> Command {
        let mut dump = self.tool("pg_dump", &self.conninfo(settings));
        dump.args(["--format=custom", "--compress=0", "--lock-wait-timeout=60s", "--encoding", encoding]);
        dump
    }

    fn tool(&self, program: &str, conninfo: &str) -> Command {
        let mut command = self.installation.command(program);
        command.args(["--no-password", "--dbname", conninfo]);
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
        let mut command = self.tool("psql", &format!("{} {options}", self.conninfo(&[])));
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
