//! Parameters, logical databases and Users, in PostgreSQL's terms.

pub(super) mod databases;
mod parameters;
mod sessions;
pub(super) mod users;

use std::collections::BTreeMap;

use anyhow::Result;
use shoal_api::{Account, Applied, Bytes, ImportReport, Parameters, bounded_message};
use tokio::sync::Mutex;

use super::{Installation, import::Importer, pages, session::Session, unlogged};
use crate::{
    children::Children,
    engine::{self, Done, Import, Setting},
    setup::Arrangement,
};

pub(super) struct Steward {
    children: Children,
    installation: Installation,
    /// How often each User's rights had been narrowed at the last sweep.
    narrowed: Mutex<BTreeMap<String, u32>>,
    importer: Mutex<Importer>,
}

impl Steward {
    pub(super) fn new(children: Children, installation: Installation) -> Self {
        let importer = Mutex::new(Importer::new(children.clone(), installation.clone()));
        Self { children, installation, narrowed: Mutex::default(), importer }
    }
}

impl engine::Steward for Steward {
    async fn vet(&self, parameters: &Parameters, memory: Bytes) -> BTreeMap<String, Result<Setting, String>> {
        parameters::vet(&self.children, &self.installation, parameters, memory).await
    }

    /// Logins come before the work inside each database, where a tenant's locks can hold it up.
    async fn apply(&self, Arrangement { setup, users, .. }: &Arrangement) -> Result<Done> {
        let (session, mut done) = (Session::durable("postgres").await?, Done::default());
        let Some(users) = users else { return Ok(done) };
        done.problems = users::remove_others(&session, users).await?;
        if setup.databases.is_empty() && users.is_empty() {
            return Ok(done);
        }

        let mut problems = BTreeMap::new();
        for gone in setup.databases.iter().filter(|database| database.drop) {
            problems.extend(databases::drop(&session, &gone.name).await.err().map(|error| (gone.name.clone(), error)));
        }
        let (kept, mut groups, mut awaited) = (setup.kept_databases(), BTreeMap::new(), None);
        for (index, database) in kept.iter().enumerate() {
            match databases::ensure(&session, database, index > 0 || setup.import.is_none()).await {
                Ok(Some(found)) => {
                    done.problems.extend(found.difference.map(|how| format!("database {:?} {how}", database.name)));
                    groups.insert(database.name.as_str(), found.groups);
                }
                Ok(None) => awaited = Some(&database.name),
                Err(error) => _ = problems.insert(database.name.clone(), error),
            }
        }

        let (catalog, mut outcomes) = (users::Catalog::read(&session).await?, Vec::new());
        for (uid, account) in users.iter().filter_map(|(uid, account)| Some((uid, account.as_ref()?))) {
            if account.databases.iter().all(|(name, _)| Some(name) != awaited) {
                let applied = async { session.run(&users::statements(uid, account, &groups, &catalog)?).await };
                outcomes.push((account, applied.await.err()));
            }
        }
        let mut unshared = BTreeMap::new();
        for database in kept.iter().filter(|database| groups.contains_key(database.name.as_str())) {
            let name = &database.name;
            problems.extend(databases::extend(database).await.err().map(|error| (name.clone(), error)));
            if outcomes.iter().any(|(account, _)| account.databases.iter().any(|(used, _)| used == name)) {
                unshared.extend(
                    databases::share(name).await.err().map(|error| (name, format!("in database {name:?}: {error:#}"))),
                );
            }
        }

        done.problems.extend(problems.iter().map(|(name, error)| format!("database {name:?}: {error:#}")));
        for (account, error) in outcomes {
            let unshared = || account.databases.iter().find_map(|(name, _)| unshared.get(name).cloned());
            let problem = error.map(|error| format!("{error:#}")).or_else(unshared).map(bounded_message);
            done.users.push(Applied { revision: account.revision.clone(), problem });
        }
        Ok(done)
    }

    async fn sweep(&self, users: &BTreeMap<String, Option<Account>>) -> Result<bool> {
        sessions::sweep(users, &mut *self.narrowed.lock().await).await
    }

    async fn flush(&self) -> Result<()> {
        let converted = unlogged::convert_ahead(&self.installation.data).await;
        Session::local().await?.run("checkpoint").await.and(converted)
    }

    async fn verify(&self) -> Result<()> {
        pages::verify(self.installation.clone()).await
    }

    async fn usage(&self) -> Result<engine::Usage> {
        let query = "select (select count(*) from pg_stat_activity where backend_type = 'client backend'),
                            current_setting('max_connections')::int8,
                            (select sum(xact_commit + xact_rollback)::int8 from pg_stat_database)";
        let row = Session::local().await?.query_one(query, &[]).await?;
        let count = |column: usize| anyhow::Ok(row.try_get::<_, i64>(column)?.try_into()?);
        Ok(engine::Usage { connections: count(0)?, connections_limit: count(1)?, transactions: count(2)? })
    }

    async fn import(&self, import: Import<'_>) -> Result<ImportReport> {
        self.importer.lock().await.advance(import).await
    }
}
