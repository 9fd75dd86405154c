//! Frees the files that a transaction had created when the server crashed. PostgreSQL forgets them, so a load that was killed
//! would take up its room for ever, on every member.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;

use crate::{engine::postgresql::session::Session, findings};

const POLL: Duration = Duration::from_secs(1);

/// Sweeps each database of a leader once.
pub(super) async fn sweep() -> Result<()> {
    for database in Session::local().await?.databases().await? {
        let swept = sweep_database(&database).await.with_context(|| format!("freeing orphaned files of {database:?}"));
        swept.unwrap_or_else(|error| tracing::warn!("{error:#}"));
    }
    Ok(())
}

async fn sweep_database(database: &str) -> Result<()> {
    let session = Session::inside(database).await?;
    let suspects = unlisted(&session).await?;
    if suspects.is_empty() {
        return Ok(());
    }
    // A transaction has an ID before it writes to a new file, so every possible owner is older than this one.
    let horizon = session.texts("select pg_current_xact_id()::text", &[]).await?.concat();
    let is_past = "select pg_snapshot_xmin(pg_current_snapshot()) > $1::text::xid8";
    while !session.query_one(is_past, &[&horizon]).await?.try_get::<_, bool>(0)? {
        sleep(POLL).await;
    }
    for filenode in unlisted(&session).await?.into_iter().filter(|filenode| suspects.contains(filenode)) {
        if !findings::all().is_empty() {
            break;
        }
        // Dropping a table that has adopted the file discards its buffers too, and reaches the replicas through the WAL.
        // The replica role keeps event triggers from firing.
        let statements = format!(
            "set local session_replication_role = replica;
             set local allow_system_table_mods = on;
             create table pg_catalog.shoal_orphan () using heap;
             update pg_class set relfilenode = {filenode} where oid = 'pg_catalog.shoal_orphan'::regclass;
             drop table pg_catalog.shoal_orphan"
        );
        session.run(&statements).await?;
        tracing::info!(database, filenode, "freed a file that a crashed transaction had left");
    }
    Ok(())
}

async fn unlisted(session: &Session) -> Result<Vec<u32>> {
    session.query(include_str!("orphans.sql"), &[]).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
}
