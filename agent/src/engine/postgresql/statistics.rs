//! Gathers the planner's statistics after an upgrade or an import. They only make queries faster, so no failure here
//! fails anything.

use anyhow::Result;
use futures::future::try_join_all;

use super::session::{Session, sqlstate_only};

/// Clients are waiting, and ANALYZE runs the owner's functions for each index on an expression.
const TABLE_TIMEOUT: &str = "set statement_timeout = '2min'";

/// Analyses every table of every database, so many at once.
pub(super) async fn gather(jobs: u32) {
    let databases = async { Session::local().await?.databases().await };
    for database in databases.await.inspect_err(|error| tracing::warn!("no statistics: {error:#}")).unwrap_or_default()
    {
        gather_in(&database, jobs).await;
    }
}

/// Analyses every table of one database, so many at once.
pub(super) async fn gather_in(database: &str, jobs: u32) {
    if let Err(error) = try_join_all((0..jobs).map(|share| analyse(database, share, jobs))).await {
        tracing::warn!(database, "no statistics: {error:#}");
    }
}

async fn analyse(database: &str, share: u32, shares: u32) -> Result<()> {
    let session = Session::inside(database).await?;
    session.run(TABLE_TIMEOUT).await?;
    let query =
        "select oid from pg_class where relkind in ('r', 'm', 'p') and oid::int8 % $2::oid::int8 = $1::oid::int8";
    for row in session.query(query, &[&share, &shares]).await? {
        let table: u32 = row.try_get(0)?;
        let statement = format!("do $$ begin execute 'analyze ' || {table}::regclass; end $$");
        if let Err(error) = session.batch_execute(&statement).await.map_err(sqlstate_only) {
            tracing::warn!(database, table, "a table has no statistics: {error:#}");
        }
    }
    Ok(())
}
