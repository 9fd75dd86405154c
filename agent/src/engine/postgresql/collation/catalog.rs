//! What one logical database's catalogs say about collations.

use std::collections::BTreeSet;

use anyhow::Result;
use tokio_postgres::error::SqlState;

use super::TEXT_SEARCH;
use crate::engine::postgresql::{
    search_paths,
    session::{Session, without_detail},
    unprivileged,
};

const COLLATIONS: &str = include_str!("collations.sql");

pub(super) struct Database {
    pub(super) name: String,
    pub(super) allows_connections: bool,
    /// `LC_COLLATE` and `LC_CTYPE`. No session can start in it unless libc has both.
    pub(super) locales: Vec<String>,
}

/// An index, or a partition of a table that is partitioned by range.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Dependent {
    pub(super) oid: u32,
    pub(super) is_index: bool,
}

pub(super) async fn databases(session: &Session) -> Result<Vec<Database>> {
    // The limit -2 marks a database whose drop has begun.
    let query = "select datname::text, datallowconn, array[datcollate, datctype] from pg_database where datconnlimit <> -2 order by oid";
    let rows = session.query(query, &[]).await.map_err(without_detail)?;
    let read = |row: &tokio_postgres::Row| {
        Ok(Database { name: row.try_get(0)?, allows_connections: row.try_get(1)?, locales: row.try_get(2)? })
    };
    rows.iter().map(read).collect()
}

/// A session whose commits wait for no replica, as a leader has not opened yet when it needs one. The catalogs may have
/// no statistics, and nested loops over thousands of tables would then take minutes.
pub(super) async fn enter(database: &str) -> Result<Session> {
    let inside = Session::durable(database).await?;
    inside.run("set synchronous_commit = local; set jit = off; set enable_nestloop = off").await?;
    Ok(inside)
}

/// Those of these locales that this image's libc cannot load.
pub(super) async fn missing(session: &Session, locales: &[String]) -> Result<Vec<String>> {
    let mut missing = Vec::new();
    for locale in BTreeSet::from_iter(locales) {
        match session.execute("select set_config('lc_time', $1, true)", &[locale]).await {
            Err(error) if error.code() == Some(&SqlState::INVALID_PARAMETER_VALUE) => missing.push(locale.clone()),
            outcome => _ = outcome.map_err(without_detail)?,
        }
    }
    Ok(missing)
}

/// The locales that this image lacks, and that a column, an index or an expression of the database uses.
pub(super) async fn missing_for_collations(inside: &Session) -> Result<Vec<String>> {
    let used = "select distinct unnest(array[collcollate, collctype]) from pg_collation where collprovider = 'c'
                and oid in (select refobjid from pg_depend where refclassid = 'pg_collation'::regclass)";
    missing(inside, &inside.texts(used, &[]).await?).await
}

/// The libraries of the collations for which PostgreSQL itself has recorded another version.
pub(super) async fn outdated_libraries(inside: &Session) -> Result<Vec<String>> {
    let query =
        format!("select distinct library from ({COLLATIONS}) as collations where is_outdated and library is not null");
    inside.texts(&query, &[]).await
}

/// What rests on the order of one of these libraries.
pub(super) async fn dependents(inside: &Session, libraries: &BTreeSet<String>) -> Result<BTreeSet<Dependent>> {
    let query = format!("select array(select id from ({COLLATIONS}) as collations where library = any ($1))");
    let found = inside.query_one(&query, &[&Vec::from_iter(libraries)]).await.map_err(without_detail)?;
    let mut rows = inside
        .query(include_str!("dependents.sql"), &[&found.try_get::<_, Vec<u32>>(0)?])
        .await
        .map_err(without_detail)?;
    if libraries.contains(TEXT_SEARCH) {
        rows.extend(inside.query(include_str!("text_search.sql"), &[]).await.map_err(without_detail)?);
    }
    rows.iter().map(|row| Ok(Dependent { oid: row.try_get(0)?, is_index: row.try_get(1)? })).collect()
}

pub(super) async fn name_of(inside: &Session, relation: u32) -> Result<String> {
    Ok(inside.texts("select $1::oid::regclass::text", &[&relation]).await?.concat())
}

/// Rebuilds an index. The inner error is PostgreSQL's refusal.
pub(super) async fn reindex(inside: &Session, name: &str) -> Result<Result<(), tokio_postgres::Error>> {
    let (statement, not_found) = (
        format!("reindex index {name};"),
        [SqlState::UNDEFINED_FUNCTION, SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_OBJECT],
    );
    match inside.batch_execute(&statement).await {
        Err(error) if error.code().is_some_and(|code| not_found.contains(code)) => {
            let (pin, unpin) = search_paths::pin(inside).await?;
            Ok(inside.batch_execute(&[pin, statement, unpin].concat()).await)
        }
        outcome => Ok(outcome),
    }
}

/// Whether a prepared transaction has a lock on an index's table, which only a client can release.
pub(super) async fn is_held_by_prepared(inside: &Session, index: u32) -> Result<bool> {
    let query =
        "select '' from pg_locks join pg_index on relation = indrelid join pg_database on pg_database.oid = database
                 where indexrelid = $1 and pid is null and datname = current_database()";
    Ok(!inside.texts(query, &[&index]).await?.is_empty())
}

/// Whether a partition holds rows outside its bounds.
pub(super) async fn has_misplaced_rows(database: &str, partition: u32) -> Result<bool> {
    let inside = enter(database).await?;
    let query = "select pg_get_userbyid(relowner)::text, format('perform from only %s where (%s) is false limit 1', oid::regclass, bounds)
                 from pg_class, pg_get_partition_constraintdef(oid) as bounds where oid = $1 and relkind = 'r' and bounds is not null";
    let Some(row) = inside.query_opt(query, &[&partition]).await.map_err(without_detail)? else { return Ok(false) };
    inside.interpret_as_clients().await?;
    // The transaction is never committed, so the tenant's functions leave nothing behind.
    inside.run(&format!("begin; {}", unprivileged::define(row.try_get(0)?, row.try_get(1)?))).await?;
    Ok(inside.query_one(unprivileged::CALL, &[]).await?.try_get(0)?)
}
