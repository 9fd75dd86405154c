//! What Valkey and Redis confirm, and how they stand overload.

mod confirmed;
mod overload;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use shoal_e2e::{Db, PATIENCE};

/// A session with one member that outlasts a slow command.
async fn session(db: &Db, member: &str) -> Result<MultiplexedConnection> {
    let mut session = db.binding().await?.redis_at(db.address(member).await?).await?;
    session.set_response_timeout(PATIENCE);
    Ok(session)
}

async fn leader_session(db: &Db) -> Result<MultiplexedConnection> {
    session(db, &db.leader().await?).await
}
