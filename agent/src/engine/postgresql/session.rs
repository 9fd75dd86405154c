//! One SQL connection.

use std::{ops::Deref, time::Duration};

use anyhow::Result;
use shoal_api::{Term, names};
use tokio::{sync::oneshot, time::sleep};
use tokio_postgres::{Client, Config, NoTls, Socket, tls::MakeTlsConnect};

use super::{PORT, SUPERUSER};

/// The timeline that a server writes on, as text for [`timeline`], or null while it is in recovery.
pub(super) const TIMELINE: &str =
    "case when not pg_is_in_recovery() then left(pg_walfile_name(pg_current_wal_lsn()), 8) end";

pub(super) fn timeline(hex: Option<&str>) -> Option<Term> {
    u32::from_str_radix(hex?, 16).ok().map(Term)
}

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

    /// As the superuser, over the pod's own socket. Its commits wait for no replica, and its statements, which may
    /// hold password verifiers, are never logged.
    pub(super) async fn local() -> Result<Self, tokio_postgres::Error> {
        let mut config = Config::new();
        config.host_path(names::RUN_DIR).port(PORT).user(SUPERUSER).dbname("postgres").application_name("shoal-agent");
        config.options("-c synchronous_commit=local -c log_min_error_statement=panic -c log_statement=none -c search_path=pg_catalog");
        Self::open(&config, NoTls).await
    }
}

impl Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
