//! Talking to another member's server: always over TLS, checked against the database's own authority.

use std::{net::IpAddr, path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use shoal_api::{CopyId, Term, names};
use tokio::time::sleep;
use tokio_postgres::{Config, config::SslMode, error::SqlState, types::PgLsn};

use super::{
    PORT, REPLICATOR,
    collation::Libraries,
    config, pages,
    session::{self, Session, TIMELINE},
    timeline::{self, Log},
    tls,
};
use crate::{engine::Probe, protocol::Upstream, secrets};

/// How often a replica looks whether the named leader has been promoted.
const PROMOTION_POLL: Duration = Duration::from_millis(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

/// The way to the database's other members.
#[derive(Clone)]
pub(super) struct Remote {
    /// A name that every member's certificate has.
    pub(super) host: String,
}

/// A server that was seen to lead its term.
pub(super) struct Leader {
    session: Session,
    term: Term,
}

fn authority_file() -> std::path::PathBuf {
    secrets::file(names::keys::AUTHORITY)
}

impl Remote {
    /// For the engine's own programs. The password stays in its file.
    pub(super) fn conninfo(&self, address: IpAddr, application: &str, password_file: &Path) -> String {
        format!(
            "host={} hostaddr={address} port={PORT} user={REPLICATOR} dbname=postgres passfile={} application_name={application} \
             sslmode=verify-full sslrootcert={} gssencmode=disable require_auth=scram-sha-256 connect_timeout=5 \
             keepalives_idle=5 keepalives_interval=1 keepalives_count=5 tcp_user_timeout=10000",
            self.host,
            password_file.display(),
            authority_file().display(),
        )
    }

    pub(super) async fn connect(&self, address: IpAddr) -> Result<Session> {
        let mut config = Config::new();
        config.host(&self.host).hostaddr(address).port(PORT).ssl_mode(SslMode::Require).application_name("shoal-agent");
        config.user(REPLICATOR).password(secrets::read(names::keys::REPLICATION_PASSWORD)?).dbname("postgres");
        config.options(session::UNDISTURBED);
        Ok(Session::open(&config, tls::connector()?).await?)
    }

    /// Waits until the server at the upstream's address leads the upstream's term.
    pub(super) async fn leader(&self, upstream: Upstream) -> Result<Leader> {
        let Upstream { term, address } = upstream;
        let mut attempts = 0;
        let session = loop {
            match self.connect(address).await {
                Ok(session) => break session,
                Err(error) if attempts >= 10 => {
                    return Err(error.context(format!("connecting to the leader at {address}")));
                }
                Err(_) => attempts += 1,
            }
            sleep(RECONNECT_PAUSE).await;
        };
        let statement = session.prepare(&format!("select {TIMELINE}")).await?;
        loop {
            match session::timeline(session.query_one(&statement, &[]).await?.try_get(0)?) {
                Some(timeline) if timeline == term => return Ok(Leader { session, term }),
                Some(other) => bail!("the server at {address} leads term {other}, not term {term}"),
                None => sleep(PROMOTION_POLL).await,
            }
        }
    }
}

impl Leader {
    pub(super) async fn libraries(&self) -> Result<Libraries> {
        Libraries::of(&self.session).await
    }

    /// Has the leader keep its log for a copy, from now on.
    pub(super) async fn reserve(&self, copy: &CopyId) -> Result<()> {
        let slot = config::slot(self.term, copy);
        let statements = format!(
            "select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = '{slot}' and wal_status = 'lost';
             select pg_create_physical_replication_slot('{slot}', true)
             where not exists (select from pg_replication_slots where slot_name = '{slot}')"
        );
        Ok(self.session.batch_execute(&statements).await?)
    }

    pub(super) async fn offset(&self) -> Result<u64> {
        Ok(self.session.query_one("select pg_current_wal_flush_lsn()", &[]).await?.try_get::<_, PgLsn>(0)?.into())
    }

    pub(super) async fn ask_to_verify_pages(&self) -> Result<()> {
        let statement = "select pg_create_physical_replication_slot($1)
                         where not exists (select from pg_replication_slots where slot_name = $1)";
        Ok(self.session.execute(statement, &[&pages::REQUEST_SLOT]).await.map(drop)?)
    }

    /// How many transactions have been prepared for longer than any transaction manager takes, if any have.
    pub(super) async fn forgotten_transactions(&self) -> Result<Option<i64>> {
        let query = "select nullif(count(*), 0) from pg_prepared_xacts where prepared < now() - interval '1 minute'";
        Ok(self.session.query_one(query, &[]).await?.try_get(0)?)
    }

    pub(super) async fn log(&self) -> Result<Log> {
        let query = "select pg_read_binary_file('pg_wal/' || $1, 0, 1 << 24, true),
                            (select min(right(name, 16)) from pg_ls_dir('pg_wal', true, false) as name where name ~ '^[0-9A-F]{24}$')";
        let row = self.session.query_one(query, &[&timeline::history_file(self.term)]).await?;
        let history = String::from_utf8_lossy(row.try_get::<_, Option<&[u8]>>(0)?.unwrap_or_default()).into_owned();
        let oldest = timeline::segment_start(row.try_get(1)?).context("the leader has no log")?;
        Ok(Log { history: shoal_archive::layout::History::parse(self.term, &history), oldest })
    }
}

/// Asks the leader's engine itself, since that is what clients need.
pub(super) struct LeaderProbe {
    remote: Remote,
    session: Option<(Session, tokio_postgres::Statement)>,
    replayed: Option<PgLsn>,
}

impl LeaderProbe {
    pub(super) fn new(remote: Remote) -> Self {
        Self { remote, session: None, replayed: None }
    }

    async fn query(&mut self, address: IpAddr, term: Term) -> Result<bool> {
        let (session, statement) = match self.session.take() {
            Some(kept) => kept,
            None => {
                let session = self.remote.connect(address).await?;
                let statement = session.prepare(&format!("select {TIMELINE}, pg_last_wal_replay_lsn()")).await?;
                (session, statement)
            }
        };
        let row = session.query_one(&statement, &[]).await?;
        self.session = Some((session, statement));
        let replayed = row.try_get(1)?;
        let advancing = std::mem::replace(&mut self.replayed, replayed).is_some_and(|before| Some(before) != replayed);
        Ok(session::timeline(row.try_get(0)?).map_or(advancing, |timeline| timeline == term))
    }
}

impl Probe for LeaderProbe {
    async fn ask(&mut self, address: IpAddr, term: Term) -> bool {
        self.query(address, term).await.unwrap_or_else(|error| {
            // A server that is full is alive, and so is one whose password changed ahead of ours.
            let error = error.downcast_ref::<tokio_postgres::Error>();
            let code = error.and_then(tokio_postgres::Error::code);
            code == Some(&SqlState::TOO_MANY_CONNECTIONS) || code == Some(&SqlState::INVALID_PASSWORD)
        })
    }

    fn hang_up(&mut self) {
        (self.session, self.replayed) = (None, None);
    }
}
