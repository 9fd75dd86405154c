//! Each engine's standard client, behind the few things that tests ask of every engine.

mod keyvalue;
mod mongo;
mod postgres;
mod slow;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use shoal_lab::Engine;

use crate::{Binding, Outcome, Route};

const PATIENCE: Duration = Duration::from_secs(10);
/// How many rows [`Session::newest_rows`] gives.
const NEWEST: u8 = 32;

/// A logged-in client of any engine. It keeps notes, which are a set of texts, and the rows of [`crate::Ledger`]s.
pub trait Session: Send + Sync {
    /// Adding one twice changes nothing.
    fn add_note<'a>(&'a self, note: &'a str) -> BoxFuture<'a, Result<()>>;

    /// In alphabetical order.
    fn notes(&self) -> BoxFuture<'_, Result<Vec<String>>>;

    /// How many members follow the server, by its own account. Fails unless it leads.
    fn followers(&self) -> BoxFuture<'_, Result<usize>>;

    /// Makes whatever rows need before the first is added.
    fn prepare_rows(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn add_row(&self, run: i64, row: i64) -> BoxFuture<'_, Outcome>;

    /// Whether a replica has this session's writes. Only an engine that answers before it replicates has to ask.
    fn confirm(&self) -> BoxFuture<'_, bool> {
        Box::pin(async { true })
    }

    fn rows(&self, run: i64) -> BoxFuture<'_, Result<BTreeSet<i64>>>;

    /// The newest rows are the ones that a failover could take back.
    fn newest_rows(&self, run: i64) -> BoxFuture<'_, Result<Vec<i64>>>;
}

/// Everything needed to connect again and again.
pub(crate) trait Dialer: Send + Sync {
    fn dial(&self) -> BoxFuture<'_, Result<Box<dyn Session>>>;
}

impl Binding {
    /// Logs in with the client of the Secret's `type`, which verifies the server's certificate against `ca.crt`.
    pub async fn session(&self, route: Route) -> Result<Box<dyn Session>> {
        self.dialer(route, PATIENCE).await?.dial().await
    }

    /// `patience` bounds both connecting and how long a silent peer is believed to be there.
    pub(crate) async fn dialer(&self, route: Route, patience: Duration) -> Result<Arc<dyn Dialer>> {
        // Resolved once: a Service keeps its address, and DNS is not what is being measured.
        Ok(match self.engine {
            Engine::PostgreSQL => Arc::new(postgres::Server::new(self, route, self.resolve(route).await?, patience)?),
            Engine::Valkey | Engine::Redis => {
                Arc::new(keyvalue::Server::new(self, route, self.resolve(route).await?, patience)?)
            }
            Engine::MongoDB => Arc::new(mongo::ReplicaSet::new(self, route, patience).await?),
        })
    }
}

/// The clients of Valkey and MongoDB take the process's provider, which rustls does not pick where it was built with two.
fn choose_cryptography() {
    // It fails only if one is chosen already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}
