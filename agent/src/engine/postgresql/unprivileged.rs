//! Runs a statement on a tenant's table with its owner's rights.
//!
//! Even planning a query evaluates the functions in a table's indexes and constraints, which must not run as the superuser.
//! `SET ROLE` would not do, as such a function could reset it. Inside a `SECURITY DEFINER` function it cannot.

use postgres_protocol::escape::{escape_identifier, escape_literal};

/// Runs the statement last defined, and gives whether it found or changed a row.
pub(super) const CALL: &str = "select pg_temp.unprivileged()";

/// The statements that prepare [`CALL`] to run a PL/pgSQL statement as `role`. The tenant's functions can change the
/// session's settings, so the session must be closed afterwards.
pub(super) fn define(role: &str, statement: &str) -> String {
    let body = escape_literal(&format!("begin {statement}; set constraints all immediate; return found; end"));
    format!(
        "create or replace function pg_temp.unprivileged() returns boolean language plpgsql security definer
             set search_path = pg_catalog, pg_temp set row_security = off as {body};
         alter function pg_temp.unprivileged() owner to {};",
        escape_identifier(role)
    )
}
