//! Makes unlogged tables and sequences logged, and unlogged again.
//!
//! Each is first recorded in a table in the database `postgres`, which tenants cannot reach. The record precedes the change
//! in the WAL and outlasts a major upgrade, so whichever member leads next can undo whatever was done.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use postgres_protocol::escape::escape_identifier;
use shoal_api::{Bytes, NoticeReason};
use tokio_postgres::error::SqlState;

use super::groups;
use crate::{
    engine::postgresql::{
        search_paths,
        session::{Session, sqlstate_only, without_detail},
    },
    setup::notices,
    space, volume,
};

const RECORD: &str = "public.shoal_unlogged";
/// So much is written even to a volume that counts as full, which has a reserve.
const NEGLIGIBLE: u64 = 8 << 20;
const ATTEMPTS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Persistence {
    Logged,
    Unlogged,
}

/// Makes the unlogged relations of the databases with these OIDs logged. One that fails holds up no other.
pub(super) async fn make_logged(databases: &[u32]) -> Result<()> {
    let (record, mut outcome) = (lock_record().await?, Ok(()));
    for database in databases {
        let converted = async {
            let Some(inside) = Inside::enter(&record, *database).await? else { return Ok(()) };
            let query = "select array(select oid from pg_class where relpersistence = 'u' and relkind in ('r', 'S'))";
            let relations: Vec<u32> = inside.session.query_one(query, &[]).await?.try_get(0)?;
            let columns = "database oid, relation oid, primary key (database, relation)";
            record.run(&format!("create table if not exists {RECORD} ({columns})")).await?;
            let insert = format!("insert into {RECORD} select $1, unnest($2::oid[]) on conflict do nothing");
            record.execute(&insert, &[database, &relations]).await.map_err(without_detail)?;
            let mut outcome = Ok(());
            for group in inside.groups(&relations).await? {
                outcome = outcome.and(inside.alter(&group, Persistence::Logged).await);
            }
            outcome
        };
        outcome = outcome.and(converted.await);
    }
    outcome
}

/// Makes every recorded relation unlogged again, and then removes the record.
pub(super) async fn restore() -> Result<()> {
    let (record, mut outcome) = (lock_record().await?, Ok(()));
    if record.query(&format!("select where to_regclass('{RECORD}') is not null"), &[]).await?.is_empty() {
        return Ok(());
    }
    for row in record.query(&format!("select database, array_agg(relation) from {RECORD} group by 1"), &[]).await? {
        let (database, relations): (u32, Vec<u32>) = (row.try_get(0)?, row.try_get(1)?);
        outcome = outcome.and(restore_database(&record, database, &relations).await);
    }
    outcome?;
    record.run(&format!("drop table {RECORD}")).await
}

async fn restore_database(record: &Session, database: u32, relations: &[u32]) -> Result<()> {
    let Some(inside) = Inside::enter(record, database).await? else { return Ok(()) };
    let mut outcome = Ok(());
    for group in inside.groups(relations).await? {
        match inside.alter(&group, Persistence::Unlogged).await {
            Ok(()) => {}
            Err(error) if error.is::<NeededLogged>() => {
                let message = format!("{error:#}. It stays logged, and keeps its rows");
                notices::raise(NoticeReason::UnloggedTablesChanged, message);
            }
            Err(error) => {
                outcome = outcome.and(Err(error));
                continue;
            }
        }
        let delete = format!("delete from {RECORD} where database = $1 and relation = any ($2)");
        record.execute(&delete, &[&database, &group]).await?;
    }
    outcome
}

/// A session that has the record to itself. The last statement of a task that was cancelled may still be running.
async fn lock_record() -> Result<Session> {
    let session = Session::local().await.map_err(without_detail)?;
    session.run(&format!("select pg_advisory_lock(hashtext('{RECORD}'))")).await?;
    Ok(session)
}

/// A foreign key or a publication that was added while the table was logged keeps it so.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NeededLogged(String);

/// The room that rewriting relations of this size takes. The rewrite and the freeze each write the rows to the WAL, and a
/// slot's limit and `max_wal_size` bound the WAL that is kept.
fn room_needed(size: u64, volume: u64, persistence: Persistence) -> u64 {
    size + if persistence == Persistence::Logged { (size * 2).min(volume / 8 * 3) } else { 0 }
}

struct Inside {
    name: String,
    session: Session,
}

impl Inside {
    /// `None` if the database has been dropped.
    async fn enter(outside: &Session, database: u32) -> Result<Option<Self>> {
        let query = "select datname::text, datallowconn from pg_database where oid = $1 and datconnlimit <> -2";
        let Some(row) = outside.query_opt(query, &[&database]).await? else { return Ok(None) };
        let (name, is_closed): (String, bool) = (row.try_get(0)?, !row.try_get::<_, bool>(1)?);
        let allow = |is_allowed| format!("alter database {} allow_connections {is_allowed}", escape_identifier(&name));
        if is_closed {
            outside.run(&allow(true)).await?;
        }
        let session = Session::inside(&name).await;
        if is_closed {
            outside.run(&allow(false)).await?;
        }
        let session = session.with_context(|| format!("cannot connect to database {name:?}"))?;
        session.interpret_as_clients().await?;
        session.run("set lock_timeout = '2s'; set session_replication_role = replica").await?;
        Ok(Some(Self { name, session }))
    }

    /// The relations that must change together: a crash would otherwise empty one end of a foreign key and not the other.
    async fn groups(&self, relations: &[u32]) -> Result<Vec<Vec<u32>>> {
        let query = "with eligible as (select unnest($1::oid[]) union all select partrelid from pg_partitioned_table)
                     select * from (
                         select conrelid, confrelid from pg_constraint where contype = 'f'
                         union all select inhrelid, inhparent from pg_inherits
                                   where inhparent in (select unnest(array[conrelid, confrelid]) from pg_constraint where contype = 'f')
                         union all select objid, refobjid from pg_depend join pg_sequence on seqrelid = objid
                                   where classid = 'pg_class'::regclass and refclassid = classid
                     ) as ties (one, other)
                     where one in (table eligible) and other in (table eligible)";
        let rows = self.session.query(query, &[&relations]).await.map_err(without_detail)?;
        let ties: Vec<_> = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect::<Result<_>>()?;
        Ok(groups::connected(&BTreeSet::from_iter(relations.iter().copied()), &ties))
    }

    async fn alter(&self, group: &[u32], persistence: Persistence) -> Result<()> {
        let Err(error) = self.rewrite(group, persistence).await else { return Ok(()) };
        let query = "select oid::regclass::text from pg_class where oid = any ($1) order by relkind = 'S', oid limit 1";
        let relation = self.session.texts(query, &[&group]).await.unwrap_or_default().concat();
        let wanted = if persistence == Persistence::Logged { "logged" } else { "unlogged again" };
        Err(error.context(format!("{relation} in database {:?} cannot be made {wanted}", self.name)))
    }

    async fn rewrite(&self, group: &[u32], persistence: Persistence) -> Result<()> {
        let (letter, keyword) = if persistence == Persistence::Logged { ("u", "logged") } else { ("p", "unlogged") };
        let query = "select coalesce(sum(pg_total_relation_size(oid)), 0)::int8 from pg_class
                     where oid = any ($1) and relpersistence::text = $2";
        let ids = group.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let (mut evict, mut pins, mut attempt) = (String::new(), None, 0);
        loop {
            attempt += 1;
            let (pin, unpin): (String, String) = pins.clone().unwrap_or_default();
            let rewritten = async {
                self.session.batch_execute(&evict).await?;
                let size = self.session.query_one(query, &[&group, &letter]).await?.try_get::<_, i64>(0)?;
                if let Err(lack) = check_room(size.unsigned_abs(), persistence) {
                    return Ok(Err(lack));
                }
                let statements = format!(
                    "begin; set local shoal.relations = '{{{ids}}}'; set local shoal.persistence = {keyword};
                     {pin} {}; {}; {unpin}",
                    include_str!("alter.sql"),
                    include_str!("freeze.sql")
                );
                self.session.batch_execute(&statements).await?;
                // It is sent separately, so that a rewrite whose task was cancelled is rolled back.
                self.session.batch_execute("commit").await.map(Ok)
            };
            let error: tokio_postgres::Error = match rewritten.await {
                Ok(outcome) => return outcome,
                Err(error) => error,
            };
            self.session.run("rollback").await?;
            match error.code().cloned() {
                // The handover is about to end these sessions anyway.
                Some(SqlState::LOCK_NOT_AVAILABLE | SqlState::T_R_DEADLOCK_DETECTED)
                    if persistence == Persistence::Logged && attempt < ATTEMPTS =>
                {
                    evict = format!(
                        "select pg_terminate_backend(pid) from pg_locks join pg_database on pg_database.oid = database
                         where datname = current_database() and relation in ({ids}) and pid <> pg_backend_pid()"
                    );
                }
                Some(SqlState::LOCK_NOT_AVAILABLE | SqlState::T_R_DEADLOCK_DETECTED) => {
                    return Err(anyhow!(
                        "another transaction holds a lock on it; look in pg_locks and pg_prepared_xacts"
                    ));
                }
                Some(SqlState::INVALID_TABLE_DEFINITION | SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE) => {
                    return Err(NeededLogged(without_detail(error).to_string()).into());
                }
                Some(code) if code.code().starts_with("42") && pins.is_none() => {
                    pins = Some(search_paths::pin(&self.session).await?);
                }
                _ => return Err(sqlstate_only(error)),
            }
        }
    }
}

pub(super) fn has_room_to_log(size: u64) -> bool {
    check_room(size, Persistence::Logged).is_ok()
}

fn check_room(size: u64, persistence: Persistence) -> Result<()> {
    let (needed, free) = (room_needed(size, volume::size()?, persistence), space::usable()?);
    ensure!(
        needed <= free.max(NEGLIGIBLE),
        "that takes {} and the volume has {} free; raise storage.size, or truncate the table",
        Bytes::mebi(needed.div_ceil(1 << 20)),
        Bytes::mebi(free >> 20)
    );
    Ok(())
}
