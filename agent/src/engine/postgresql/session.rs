//! One SQL connection.

use std::{ops::Deref, time::Duration};

use anyhow::Result;
use shoal_api::{Term, names};
use tokio::{sync::oneshot, time::sleep};
use tokio_postgres::{Client, Config, NoTls, Socket, tls::MakeTlsConnect, types::ToSql};

use super::{PORT, SUPERUSER};

/// The timeline that a server writes on, as text for [`timeline`], or null while it is in recovery.
pub(super) const TIMELINE: &str =
    "case when not pg_is_in_recovery() then left(pg_walfile_name(pg_current_wal_lsn()), 8) end";

pub(super) fn timeline(hex: Option<&str>) -> Option<Term> {
    u32::from_str_radix(hex?, 16).ok().map(Term)
}

/// Options that shield Shoal's sessions from a tenant's parameters.
pub(super) const UNDISTURBED: &str = "-c statement_timeout=0 -c lock_timeout=0 -c idle_session_timeout=0 \
    -c idle_in_transaction_session_timeout=0 -c default_transaction_read_only=off \
    -c default_transaction_isolation=read\\ committed -c standard_conforming_strings=on -c search_path=pg_catalog";
/// And those that keep a superuser's statements, which may hold password verifiers, out of every log and view.
const UNRECORDED: &str = "-c log_min_error_statement=panic -c log_statement=none -c log_min_duration_statement=-1 \
    -c log_min_duration_sample=-1 -c log_transaction_sample_rate=0 -c log_duration=off -c pg_stat_statements.track=none \
    -c role=none";

/// The settings that change what an expression gives. Functions that read them are often declared immutable all the same,
/// so that they can be indexed.
pub(super) const INTERPRETING: [&str; 6] =
    ["timezone", "datestyle", "intervalstyle", "bytea_output", "default_text_search_config", "extra_float_digits"];

/// How long a dropped session has to say goodbye.
const FAREWELL: Duration = Duration::from_secs(1);

/// Closes its socket when dropped, even if the server has stopped answering.
pub(super) struct Session {
    client: Client,
    _alive: oneshot::Sender<()>,
}

impl Session {
    pub(super) async fn open<T>(config: &Config, tls: T) -> Result<Self, tokio_postgres::Error>
    where
        T: MakeTlsConnect<Socket, Stream: Send + 'static>,
    {
        let (client, connection) = config.connect(tls).await?;
        let (_alive, dropped) = oneshot::channel();
        tokio::spawn(async move {
            let farewell_is_overdue = async {
                let _ = dropped.await;
                sleep(FAREWELL).await;
            };
            tokio::select! {
                _ = connection => {}
                () = farewell_is_overdue => {}
            }
        });
        Ok(Self { client, _alive })
    }

    /// As the superuser, over the pod's own socket. Its commits wait for no replica.
    pub(super) async fn local() -> Result<Self, tokio_postgres::Error> {
        Self::connect("postgres", &format!("{UNDISTURBED} {UNRECORDED} -c synchronous_commit=local")).await
    }

    /// The same in any database, for changes that are reported as made and so must outlast a failover.
    pub(super) async fn durable(database: &str) -> Result<Self> {
        Self::shielded(database, "-c synchronous_commit=on -c lock_timeout=10s").await
    }

    /// Like [`local`](Self::local), in any database.
    pub(super) async fn inside(database: &str) -> Result<Self> {
        Self::shielded(database, "-c synchronous_commit=local").await
    }

    async fn shielded(database: &str, options: &str) -> Result<Self> {
        let overrides = match database {
            "postgres" => String::new(),
            _ => Self::local().await.map_err(without_detail)?.overrides(Some(database)).await?,
        };
        Self::connect(database, &format!("{overrides} {UNDISTURBED} {UNRECORDED} {options}"))
            .await
            .map_err(without_detail)
    }

    /// Options that undo every `ALTER DATABASE ... SET` of one database, or of all. They give each such setting the value
    /// that it has in this session, which must be in `postgres`. No fixed list would do, as each version adds settings.
    pub(super) async fn overrides(&self, database: Option<&str>) -> Result<String> {
        // PL/pgSQL's settings exist only once it is loaded.
        self.run("load 'plpgsql'").await?;
        let query = r"select distinct '-c ' || name || '=' || regexp_replace(value, '[\s\\]', '\\\&', 'g')
                      from pg_db_role_setting join pg_database on pg_database.oid = setdatabase, unnest(setconfig) as entry,
                           split_part(entry, '=', 1) as name, current_setting(name, true) as value
                      where setrole = 0 and datname = coalesce($1, datname) and value is not null and lower(name) <> 'seed'";
        Ok(self.texts(query, &[&database]).await?.join(" "))
    }

    /// Adopts the [`INTERPRETING`] settings of the database and of its owner in it, so that an index's expression gives what
    /// it gives for clients.
    pub(super) async fn interpret_as_clients(&self) -> Result<()> {
        let query = "select entry from pg_db_role_setting join pg_database on pg_database.oid = setdatabase, unnest(setconfig) as entry
                     where setrole in (0, datdba) and datname = current_database() and lower(split_part(entry, '=', 1)) = any ($1)
                     order by setrole";
        let entries = self.texts(query, &[&INTERPRETING.as_slice()]).await?;
        for (name, value) in entries.iter().filter_map(|entry| entry.split_once('=')) {
            // A stored value can be invalid by now, and clients then have the default too.
            let _ = self.execute("select set_config($1, $2, false)", &[&name, &value]).await;
        }
        Ok(())
    }

    /// The databases that take connections.
    pub(super) async fn databases(&self) -> Result<Vec<String>> {
        // The limit -2 marks a database whose drop has begun.
        self.texts("select datname::text from pg_database where datallowconn and datconnlimit <> -2 order by oid", &[])
            .await
    }

    async fn connect(database: &str, options: &str) -> Result<Self, tokio_postgres::Error> {
        let mut config = Config::new();
        config.host_path(names::RUN_DIR).port(PORT).user(SUPERUSER).dbname(database).application_name("shoal-agent");
        Self::open(config.options(options), NoTls).await
    }

    /// Runs statements as one transaction.
    pub(super) async fn run(&self, statements: &str) -> Result<()> {
        self.batch_execute(statements).await.map_err(without_detail)
    }

    /// The first column of a query, which gives text.
    pub(super) async fn texts(&self, query: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<String>> {
        self.query(query, parameters).await.map_err(without_detail)?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }
}

impl Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// A name that a query gave as bytes, since one in an SQL_ASCII database need not be UTF-8.
pub(super) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Only the code of an error from a user's function, whose message can quote a row's values.
pub(super) fn sqlstate_only(error: tokio_postgres::Error) -> anyhow::Error {
    error.code().map(|code| anyhow::anyhow!("SQLSTATE {}", code.code())).unwrap_or_else(|| error.into())
}

/// The server's message alone: its details may quote rows or statements.
pub(super) fn without_detail(error: tokio_postgres::Error) -> anyhow::Error {
    error.as_db_error().map(|said| anyhow::anyhow!("{}", said.message())).unwrap_or_else(|| error.into())
}
