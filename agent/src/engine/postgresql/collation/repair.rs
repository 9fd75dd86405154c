//! Makes the data fit this image's libraries, on a server that can write and admits no client yet.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use shoal_api::FindingReason;

use super::{
    ICU, LIBC, Libraries, Record, TEXT_SEARCH,
    catalog::{self, Database},
    faults::{self, Fault, Subject},
};
use crate::{
    engine::postgresql::{
        session::{Session, without_detail},
        steward::databases::language_tag,
    },
    findings,
};

/// The `application_name` of the session that rebuilds.
const REBUILDER: &str = "shoal-reindex";
/// Classes of SQLSTATE that say nothing about the index: connection, resources, an operator's intervention, and I/O.
const TRANSIENT: [&str; 4] = ["08", "53", "57", "58"];
/// `ALTER COLLATION ... REFRESH VERSION` refuses a change to or from no version, as between glibc and musl.
const REFRESH: &str = "
    update pg_collation set collversion = pg_collation_actual_version(oid)
    where collprovider in ('c', 'i') and collversion is distinct from pg_collation_actual_version(oid);
    update pg_database set datcollversion = pg_database_collation_actual_version(oid)
    where datname = current_database() and datcollversion is distinct from pg_database_collation_actual_version(oid)";

#[derive(Clone, Copy, PartialEq)]
pub(in crate::engine::postgresql) enum Occasion {
    /// The promotion of a replica that has found every locale that it needs. If the record matches, nothing else is read.
    Failover,
    /// Any other start as a leader, and the end of a restore.
    Start,
    /// The end of `pg_upgrade`. What cannot be repaired fails the upgrade, as the earlier version can still serve.
    Upgrade,
}

/// [`repair`], in a session of its own.
pub(in crate::engine::postgresql) async fn repair_alone(occasion: Occasion) -> Result<()> {
    repair(&Session::local().await?, occasion).await
}

/// Rebuilds the indexes that other libraries have built. `session` is in the database `postgres`. It is safe to repeat.
pub(in crate::engine::postgresql) async fn repair(session: &Session, occasion: Occasion) -> Result<()> {
    let (own, stored) = tokio::try_join!(Libraries::of(session), Record::load(session))?;
    if occasion == Occasion::Failover && stored.libraries == own {
        return Ok(());
    }
    let mut record = stored.clone();
    if occasion == Occasion::Upgrade && stored.libraries == Libraries::default() {
        record.begin_rebuilding([ICU, LIBC, TEXT_SEARCH]);
    }
    let databases = catalog::databases(session).await?;
    for database in databases.iter().filter(|database| database.allows_connections) {
        // A database that cannot be read must not keep the others down.
        if let Err(error) = inspect(session, database, &mut record).await {
            session.run("select").await?;
            tracing::warn!(database = database.name, "cannot check its collations: {error:#}");
        }
    }

    let changed = record.libraries.changed_in(&own);
    if !changed.is_empty() {
        record.begin_rebuilding(changed.iter().map(String::as_str));
        record.save(session).await?;
        // A statement of an attempt that was cancelled may still be running, and holds locks.
        let earlier = "select pg_terminate_backend(pid, 10000)::text from pg_stat_activity where application_name = $1";
        session.texts(earlier, &[&REBUILDER]).await?;
        for database in &databases {
            rebuild_database(session, database, &changed, &mut record).await?;
        }
    }
    record.libraries = own;
    let new_faults = record.faults.get(stored.faults.len()..).unwrap_or_default();
    ensure!(
        occasion != Occasion::Upgrade || new_faults.is_empty(),
        "the new image sorts text differently, and {}",
        faults::describe(new_faults)
    );
    if record != stored || !changed.is_empty() {
        record.save(session).await?;
    }
    faults::report(&record.faults)
}

/// Replaces the locales that this image lacks, and marks the libraries that PostgreSQL's own versions show to have changed.
async fn inspect(session: &Session, database: &Database, record: &mut Record) -> Result<()> {
    let column = if session.texts("show server_version_num", &[]).await?.concat().as_str() < "17" {
        "iculocale"
    } else {
        "locale"
    };
    let name = escape_literal(&database.name);
    for locale in catalog::missing(session, &database.locales).await? {
        let (locale, tag) = announce_replacement(session, database, &locale, record).await?;
        let plain = "case encoding when pg_char_to_encoding('UTF8') then 'C.UTF-8' else 'C' end";
        let statements = format!(
            "update pg_database set datlocprovider = 'i', dat{column} = {tag} where datname = {name} and datlocprovider = 'c' and datcollate = {locale};
             update pg_database set datcollate = {plain} where datname = {name} and datcollate = {locale};
             update pg_database set datctype = {plain} where datname = {name} and datctype = {locale}"
        );
        session.run(&statements).await?;
    }
    let inside = catalog::enter(&database.name).await?;
    for locale in catalog::missing_for_collations(&inside).await? {
        let (locale, tag) = announce_replacement(session, database, &locale, record).await?;
        let statement = format!(
            "update pg_collation set collprovider = 'i', coll{column} = {tag}, collcollate = null, collctype = null
             where collprovider = 'c' and {locale} in (collcollate, collctype)"
        );
        inside.run(&statement).await?;
    }
    record.begin_rebuilding(catalog::outdated_libraries(&inside).await?.iter().map(String::as_str));
    Ok(())
}

/// Records that ICU's locale of the same name takes the place of one of libc's, without which the data cannot be read at
/// all. Returns both names as literals.
async fn announce_replacement(
    session: &Session,
    database: &Database,
    locale: &str,
    record: &mut Record,
) -> Result<(String, String)> {
    let tag = language_tag(locale).context("the image lacks the locale C.UTF-8")?;
    let message = format!(
        "the image lacks the locale {locale}, so ICU's {tag} has replaced it and text may sort differently. To keep the \
         order, restore a backup from before onto an image that has the locale"
    );
    record.begin_rebuilding([ICU]);
    record.faults.push(Fault::new(&database.name, Subject::Event(Utc::now()), &message));
    record.save(session).await?;
    Ok((escape_literal(locale), escape_literal(&tag)))
}

async fn rebuild_database(
    session: &Session,
    database: &Database,
    libraries: &BTreeSet<String>,
    record: &mut Record,
) -> Result<()> {
    let allow =
        |is_allowed| format!("alter database {} allow_connections {is_allowed}", escape_identifier(&database.name));
    let is_closed = !database.allows_connections || database.name == "template0";
    if is_closed {
        session.run(&allow(true)).await?;
    }
    let inside = catalog::enter(&database.name).await;
    if is_closed {
        session.run(&allow(false)).await?;
    }
    match inside {
        Ok(inside) => rebuild(session, &inside, &database.name, libraries, record).await,
        Err(error) => {
            let message = format!(
                "the indexes could not be checked against the image's ICU and libc ({error:#}); run REINDEX DATABASE"
            );
            record.faults.push(Fault::new(&database.name, Subject::Event(Utc::now()), &message));
            Ok(())
        }
    }
}

async fn rebuild(
    session: &Session,
    inside: &Session,
    database: &str,
    libraries: &BTreeSet<String>,
    record: &mut Record,
) -> Result<()> {
    inside.run(&format!("set application_name = '{REBUILDER}'")).await?;
    inside.interpret_as_clients().await?;
    let dependents = catalog::dependents(inside, libraries).await?;
    if !dependents.is_empty() {
        let message = format!(
            "the image has another version of {} than the indexes of database {database} were built with. Clients are \
             admitted once {} indexes and partitions have been rebuilt or checked",
            Vec::from_iter(libraries.iter().cloned()).join(" and "),
            dependents.len()
        );
        findings::record(FindingReason::IndexMismatch, message)?;
    }
    for catalog::Dependent { oid, is_index } in dependents {
        let name = catalog::name_of(inside, oid).await?;
        if !is_index {
            let fault = match catalog::has_misplaced_rows(database, oid).await {
                Ok(false) => continue,
                Ok(true) => (
                    Subject::MisplacedRows(oid),
                    "holds rows that now sort outside its bounds; delete them and insert them again",
                ),
                Err(_) => (
                    Subject::Event(Utc::now()),
                    "could not be read by its owner; check that its rows still sort within its bounds",
                ),
            };
            record.faults.push(Fault::new(database, fault.0, &format!("partition {name} {}", fault.1)));
            continue;
        }
        let (subject, cause) = if catalog::is_held_by_prepared(inside, oid).await? {
            let cause =
                "is locked by a prepared transaction, so queries do not use it. It is rebuilt once that has ended";
            (Subject::LockedIndex(oid), cause.to_owned())
        } else {
            let Err(error) = catalog::reindex(inside, &name).await? else { continue };
            let code = error.code().map(|code| code.code());
            let Some(code) = code.filter(|code| !TRANSIENT.iter().any(|class| code.starts_with(class))) else {
                return Err(
                    without_detail(error).context(format!("cannot rebuild the index {name} of database {database}"))
                );
            };
            // PostgreSQL's message is left out, as an index's expression can put a row's values into it.
            let cause = format!(
                "could not be rebuilt (SQLSTATE {code}), so queries no longer use it; run REINDEX INDEX on it to see why, fix \
                 that, and run it again"
            );
            (Subject::InvalidIndex(oid), cause)
        };
        record.faults.push(Fault::new(database, subject, &format!("index {name} {cause}")));
        record.save(session).await?;
        inside.run(&format!("update pg_index set indisvalid = false where indexrelid = {oid}")).await?;
    }
    inside.run(REFRESH).await
}
