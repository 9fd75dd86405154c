//! The roles that a leader keeps as its credentials say, before it admits anyone.

use anyhow::Result;
use postgres_protocol::{
    escape::{escape_identifier, escape_literal},
    password::scram_sha_256,
};
use shoal_api::names::{APPLICATION, keys};

use super::{REPLICATOR, session::Session};
use crate::secrets;

/// The comment on each role that has been the one of the Database's Secret. They all share its password, so that putting
/// another database first locks no client out, and a new password ends the old one everywhere.
pub(super) const OWNER: &str = "shoal owner";

/// A clause that sets a password. The server is sent verifiers, never passwords.
pub(super) fn password(text: &str) -> String {
    format!("password {}", escape_literal(&scram_sha_256(text.as_bytes())))
}

/// Safe to repeat. It makes the usual database too if the Database `is_plain`, as nothing can go wrong with that one.
pub(super) async fn ensure(session: &Session, is_plain: bool) -> Result<()> {
    let (database, owner) = (secrets::read(keys::DATABASE)?, secrets::read(keys::USERNAME)?);
    let (own, replication) =
        (password(&secrets::read(keys::PASSWORD)?), password(&secrets::read(keys::REPLICATION_PASSWORD)?));
    let query =
        "select exists (select from pg_roles where rolname = $1), exists (select from pg_roles where rolname = $2),
                        exists (select from pg_database where datname = $3),
                        array(select rolname::text from pg_roles
                              where coalesce(shobj_description(oid, 'pg_authid') = $4, rolname = $5 and rolcanlogin))";
    let found = session.query_one(query, &[&REPLICATOR, &owner, &database, &OWNER, &APPLICATION]).await?;
    let role = escape_identifier(&owner);

    if !found.try_get::<_, bool>(1)? {
        session.batch_execute(&format!("create role {role}")).await?;
    }
    if !found.try_get::<_, bool>(2)? && is_plain && database == APPLICATION {
        session.batch_execute(&format!("create database {APPLICATION} owner {role}")).await?;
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
    let mut statements = format!("alter role {REPLICATOR} {replication};");
    let earlier = found.try_get::<_, Vec<&str>>(3)?.into_iter().filter(|name| *name != owner).map(escape_identifier);
    for role in earlier.chain([role]) {
        statements +=
            &format!("alter role {role} login {own} valid until 'infinity'; comment on role {role} is '{OWNER}';");
    }
    Ok(session.batch_execute(&statements).await?)
}
