//! The roles and the database that a leader keeps as the mounted credentials say.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use postgres_protocol::{
    escape::{escape_identifier, escape_literal},
    password::scram_sha_256,
};
use shoal_api::names::{self, keys};

use super::{REPLICATOR, session::Session};

pub(super) fn credential(key: &str) -> Result<String> {
    fs::read_to_string(Path::new(names::CREDENTIALS_DIR).join(key))
        .with_context(|| format!("reading the credential {key}"))
}

/// Safe to repeat. The server is sent verifiers, never passwords.
pub(super) async fn ensure(session: &Session) -> Result<()> {
    let (database, owner) = (credential(keys::DATABASE)?, credential(keys::USERNAME)?);
    let query =
        "select exists (select from pg_roles where rolname = $1), exists (select from pg_roles where rolname = $2),
                        exists (select from pg_database where datname = $3)";
    let found = session.query_one(query, &[&REPLICATOR, &owner, &database]).await?;
    let (database, owner) = (escape_identifier(&database), escape_identifier(&owner));

    if !found.try_get::<_, bool>(1)? {
        session.batch_execute(&format!("create role {owner} login")).await?;
    }
    if !found.try_get::<_, bool>(2)? {
        session.batch_execute(&format!("create database {database} owner {owner}")).await?;
    }
    if !found.try_get::<_, bool>(0)? {
        // It reads files as pg_rewind does, and gets in when clients have taken every connection.
        let statements = format!(
            "create role {REPLICATOR} login replication in role pg_use_reserved_connections;
             grant execute on function pg_ls_dir(text, boolean, boolean), pg_stat_file(text, boolean),
                 pg_read_binary_file(text), pg_read_binary_file(text, bigint, bigint, boolean) to {REPLICATOR};
             revoke connect on database postgres from public;
             grant connect on database postgres to {REPLICATOR}"
        );
        session.batch_execute(&statements).await?;
    }
    let password = |role: &str, key| {
        let verifier = escape_literal(&scram_sha_256(credential(key)?.as_bytes()));
        Ok::<_, anyhow::Error>(format!("alter role {role} password {verifier};"))
    };
    let statements = password(&owner, keys::PASSWORD)? + &password(REPLICATOR, keys::REPLICATION_PASSWORD)?;
    Ok(session.batch_execute(&statements).await?)
}
