//! MongoDB's driver. Notes and rows are collections, and are found by `_id` alone, which needs no other index.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use futures::future::BoxFuture;
use mongodb::action::Action;
use mongodb::bson::{Document, doc};
use mongodb::options::{ClientOptions, ReadConcern, ServerAddress, Tls, TlsOptions};
use mongodb::{Client, Collection, Database};
use tokio::time::timeout;

use super::{Dialer, NEWEST, PATIENCE, Session};
use crate::{Binding, Outcome, Route};

/// A row's `_id` is its run times this, plus its number.
const ROWS_PER_RUN: i64 = 1 << 30;

impl Binding {
    /// The database of the Secret's `uri`. The driver discovers the members, and connects when it is first used.
    pub async fn mongo(&self) -> Result<Database> {
        open(self, None, PATIENCE).await
    }

    /// The same on the one server that a Service's or a member's name leads to.
    pub async fn mongo_at(&self, host: &str) -> Result<Database> {
        open(self, Some(host), PATIENCE).await
    }
}

async fn open(binding: &Binding, only: Option<&str>, patience: Duration) -> Result<Database> {
    super::choose_cryptography();
    let mut options = ClientOptions::parse(&binding.uri).await?;
    ensure!(matches!(options.tls, Some(Tls::Enabled(_))), "the Secret's uri does not ask for TLS");
    // The driver takes an authority only as a file, which it reads as the client is made.
    let mut authority = tempfile::NamedTempFile::new()?;
    authority.write_all(binding.authority.as_bytes())?;
    options.tls = Some(Tls::Enabled(TlsOptions::builder().ca_file_path(authority.path().to_owned()).build()));
    (options.connect_timeout, options.server_selection_timeout) = (Some(patience), Some(patience));
    if let Some(host) = only {
        options.hosts = vec![ServerAddress::parse(format!("{host}:{}", binding.port))?];
        options.direct_connection = Some(true);
    }
    Client::with_options(options)?.default_database().context("the Secret's uri names no database")
}

/// One driver for all sessions, since it follows the primary and reconnects by itself.
#[derive(Clone)]
pub(super) struct ReplicaSet {
    database: Database,
    patience: Duration,
}

impl ReplicaSet {
    pub async fn new(binding: &Binding, route: Route, patience: Duration) -> Result<Self> {
        let only = (route == Route::ReadOnly).then(|| binding.host(route));
        Ok(Self { database: open(binding, only.as_deref(), patience).await?, patience })
    }

    fn collection(&self, name: &str) -> Collection<Document> {
        self.database.collection(name)
    }

    /// A run's rows, newest first. A `limit` of 0 is none.
    async fn find_rows(&self, run: i64, limit: u8, concern: Option<ReadConcern>) -> Result<Vec<i64>> {
        let (ledger, first) = (self.collection("ledger"), run * ROWS_PER_RUN);
        let find = ledger.find(doc! {"_id": {"$gte": first, "$lt": first + ROWS_PER_RUN}});
        let find = find.sort(doc! {"_id": -1}).limit(limit.into());
        let cursor = find.optional(concern, |find, concern| find.read_concern(concern)).await?;
        let rows: Vec<Document> = cursor.try_collect().await?;
        rows.iter().map(|row| Ok(row.get_i64("_id")? - first)).collect()
    }
}

/// The driver would wait for ever on a silent server.
async fn within<T>(patience: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(patience, work).await.context("the server did not answer")?
}

impl Dialer for ReplicaSet {
    fn dial(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
        // The driver's own account of why it found no server says more than a timeout does.
        Box::pin(within(self.patience * 2, async {
            self.database.run_command(doc! {"ping": 1}).await?;
            Ok(Box::new(self.clone()) as Box<dyn Session>)
        }))
    }
}

impl Session for ReplicaSet {
    fn add_note<'a>(&'a self, note: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(within(self.patience, async move {
            self.collection("notes").replace_one(doc! {"_id": note}, doc! {"_id": note}).upsert(true).await?;
            Ok(())
        }))
    }

    fn notes(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(within(self.patience, async {
            let cursor = self.collection("notes").find(doc! {}).sort(doc! {"_id": 1}).await?;
            let notes: Vec<Document> = cursor.try_collect().await?;
            notes.iter().map(|note| Ok(note.get_str("_id")?.to_owned())).collect()
        }))
    }

    fn followers(&self) -> BoxFuture<'_, Result<usize>> {
        Box::pin(within(self.patience, async {
            let hello = self.database.run_command(doc! {"hello": 1}).await?;
            ensure!(hello.get_bool("isWritablePrimary")?, "the server does not lead");
            Ok(hello.get_array("hosts")?.len() - 1)
        }))
    }

    fn add_row(&self, run: i64, row: i64) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            let ledger = self.collection("ledger");
            match timeout(self.patience, ledger.insert_one(doc! {"_id": run * ROWS_PER_RUN + row})).await {
                Ok(Ok(_)) => Outcome::Acknowledged,
                // The driver retries, so no error promises that the row was not written.
                _ => Outcome::Unknown,
            }
        })
    }

    fn rows(&self, run: i64) -> BoxFuture<'_, Result<BTreeSet<i64>>> {
        // A new primary knows what a majority has only after its own first write.
        let rows = within(PATIENCE, self.find_rows(run, 0, Some(ReadConcern::local())));
        Box::pin(async { Ok(rows.await?.into_iter().collect()) })
    }

    fn newest_rows(&self, run: i64) -> BoxFuture<'_, Result<Vec<i64>>> {
        // What a read with the default read concern shows must never be taken back.
        Box::pin(within(self.patience, self.find_rows(run, NEWEST, None)))
    }
}
