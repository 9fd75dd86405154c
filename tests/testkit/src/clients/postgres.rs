//! PostgreSQL's client. Notes and rows are tables.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::Severity;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Dialer, NEWEST, PATIENCE, Session};
use crate::{Binding, Outcome, Route};

impl Binding {
    /// Connects to PostgreSQL through a Service as `sslmode=verify-full` does.
    pub async fn connect(&self, route: Route) -> Result<Client> {
        Server::new(self, route, self.resolve(route).await?, PATIENCE)?.connect().await
    }

    /// Connects to one pod's address, and expects the read-write Service's name in its certificate.
    pub async fn connect_to(&self, address: IpAddr) -> Result<Client> {
        Server::new(self, Route::ReadWrite, address, PATIENCE)?.connect().await
    }

    /// Asks PostgreSQL to cancel what a session of this binding is running, as a driver does at its timeout.
    pub async fn cancel(&self, session: &Client) -> Result<()> {
        let server = Server::new(self, Route::ReadWrite, self.resolve(Route::ReadWrite).await?, PATIENCE)?;
        Ok(session.cancel_token().cancel_query(server.tls).await?)
    }
}

pub(super) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    patience: Duration,
}

impl Server {
    pub fn new(binding: &Binding, route: Route, address: IpAddr, patience: Duration) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(binding.authority.as_bytes()) {
            roots.add(certificate.context("ca.crt is not PEM")?)?;
        }
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut config = Config::new();
        config.host(binding.host(route)).hostaddr(address).port(binding.port).ssl_mode(SslMode::Require);
        config.dbname(&binding.database).user(&binding.username).password(&binding.password);
        config.tcp_user_timeout(patience).keepalives_idle(patience).keepalives_interval(Duration::from_secs(1));
        Ok(Self { config, tls: MakeRustlsConnect::new(tls), patience })
    }

    async fn connect(&self) -> Result<Client> {
        let attempt = tokio::time::timeout(self.patience, self.config.connect(self.tls.clone()));
        let (client, connection) = attempt.await.context("connecting timed out")??;
        // The client's calls report the connection's failure.
        tokio::spawn(connection);
        Ok(client)
    }
}

impl Dialer for Server {
    fn dial(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
        Box::pin(async { Ok(Box::new(Tables(self.connect().await?)) as Box<dyn Session>) })
    }
}

struct Tables(Client);

impl Session for Tables {
    fn add_note<'a>(&'a self, note: &'a str) -> BoxFuture<'a, Result<()>> {
        let statements = format!(
            "create table if not exists notes (note text primary key);
             insert into notes values ('{note}') on conflict do nothing"
        );
        Box::pin(async move { Ok(self.0.batch_execute(&statements).await?) })
    }

    fn notes(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async {
            Ok(self.0.query("select note from notes order by 1", &[]).await?.iter().map(|row| row.get(0)).collect())
        })
    }

    fn followers(&self) -> BoxFuture<'_, Result<usize>> {
        Box::pin(async {
            let query = "select count(*) from pg_stat_replication having not pg_is_in_recovery()";
            let row = self.0.query_opt(query, &[]).await?.context("the server does not lead")?;
            Ok(row.get::<_, i64>(0).try_into()?)
        })
    }

    fn prepare_rows(&self) -> BoxFuture<'_, Result<()>> {
        let table = "create table if not exists ledger (run bigint, n bigint, primary key (run, n))";
        Box::pin(async move { Ok(self.0.batch_execute(table).await?) })
    }

    fn add_row(&self, run: i64, row: i64) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            match self.0.batch_execute(&format!("insert into ledger values ({run}, {row})")).await {
                Ok(()) => Outcome::Acknowledged,
                // A FATAL error can follow a local commit; only a plain ERROR promises a rollback.
                Err(error) => match error.as_db_error().and_then(|error| error.parsed_severity()) {
                    Some(Severity::Error) => Outcome::Failed,
                    _ => Outcome::Unknown,
                },
            }
        })
    }

    fn rows(&self, run: i64) -> BoxFuture<'_, Result<BTreeSet<i64>>> {
        Box::pin(async move {
            let rows = self.0.query("select n from ledger where run = $1", &[&run]).await?;
            rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
        })
    }

    fn newest_rows(&self, run: i64) -> BoxFuture<'_, Result<Vec<i64>>> {
        let query = format!("select n from ledger where run = $1 order by n desc limit {NEWEST}");
        Box::pin(async move { Ok(self.0.query(&query, &[&run]).await?.iter().map(|row| row.get(0)).collect()) })
    }
}
