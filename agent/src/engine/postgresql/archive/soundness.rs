//! A drill's checks of a restored copy, which is thrown away afterwards. They tell damage from a check that could not run.

use anyhow::{Context, Result, anyhow, bail};
use postgres_protocol::escape::escape_literal;
use tokio_postgres::error::SqlState;

use crate::{
    archive::worker::Inconclusive,
    engine::postgresql::{
        Installation, pages, search_paths,
        session::{Session, lossy, sqlstate_only, without_detail},
    },
};

/// Each table and B-tree index that has data, and whether it calls a function that is not built in. Unlogged ones come back
/// empty.
const RELATIONS: &str =
    "select pg_class.oid, relkind = 'i', convert_to(pg_class.oid::regclass::text, getdatabaseencoding()),
            exists (select from pg_depend where classid = 'pg_class'::regclass and objid = pg_class.oid
                                            and refclassid = 'pg_proc'::regclass)
    from pg_class left join pg_index on indexrelid = pg_class.oid
    where relpersistence = 'p' and (relkind in ('r', 'm', 't') and relam = 2
                                    or relkind = 'i' and relam = 403 and indisvalid and indisready)
    order by relkind = 'i', pg_class.oid";
const CHECK_TABLE: &str =
    "select 'block ' || blkno || ': ' || msg from verify_heapam($1::oid, check_toast => true) limit 1";
/// With `$2`, it also looks for each of the table's rows in the index.
const CHECK_INDEX: &str = "select '' from bt_index_check($1::oid, $2::bool) as checked where checked is null";

/// The first check that could not run, and how many could not.
#[derive(Default)]
struct Unchecked(Option<String>, usize);

impl Unchecked {
    fn add(&mut self, what: &str, error: &anyhow::Error) {
        self.0.get_or_insert_with(|| format!("{what}: {error:#}"));
        self.1 += 1;
    }
}

/// Whether an error shows damage, as opposed to a failure of the check itself or of a user's function.
fn is_damage(error: &tokio_postgres::Error) -> bool {
    let codes = [SqlState::DATA_CORRUPTED, SqlState::INDEX_CORRUPTED, SqlState::UNDEFINED_FILE];
    // A user's function can raise any code too, and its error then says where.
    error
        .as_db_error()
        .is_some_and(|said| codes.contains(said.code()) && !said.routine().is_some_and(|name| name.contains("raise")))
}

/// Checks every table and index with amcheck. It fails on the first damage, and otherwise returns why it could not check
/// everything, if it could not.
pub(super) async fn check_relations() -> Result<Option<Inconclusive>> {
    let mut unchecked = Unchecked::default();
    for database in Session::local().await?.databases().await? {
        let session = match prepare(&database).await {
            Ok(session) => session,
            Err(error) => {
                unchecked.add(&format!("database {database}"), &error);
                continue;
            }
        };
        for row in session.query(RELATIONS, &[]).await.map_err(without_detail)? {
            let (oid, is_index, has_function): (u32, bool, bool) = (row.try_get(0)?, row.try_get(1)?, row.try_get(3)?);
            let name = format!("{} of database {database}", lossy(row.try_get(2)?));
            let mut checked = match is_index {
                true => session.query(CHECK_INDEX, &[&oid, &true]).await,
                false => session.query(CHECK_TABLE, &[&oid]).await,
            };
            // A function that is only declared immutable gives other values now than the index has.
            if has_function && checked.as_ref().is_err_and(is_damage) {
                checked = session.query(CHECK_INDEX, &[&oid, &false]).await;
                unchecked
                    .add(&name, &anyhow!("its function gives other values than it holds, so it may not be immutable"));
            }
            match checked.map(|found| found.into_iter().next()) {
                Ok(None) => {}
                Ok(Some(found)) => bail!("amcheck finds {name} damaged, in {}", found.try_get::<_, &str>(0)?),
                Err(error) if is_damage(&error) => bail!("amcheck finds {name} damaged: {:#}", without_detail(error)),
                Err(error) => unchecked.add(&name, &sqlstate_only(error)),
            }
        }
    }
    let others = if unchecked.1 > 1 { format!(", nor {} more", unchecked.1 - 1) } else { String::new() };
    Ok(unchecked
        .0
        .map(|first| Inconclusive(format!("no damage was found, but amcheck could not check {first}{others}"))))
}

/// Readies one database for amcheck, and returns a session in it.
async fn prepare(database: &str) -> Result<Session> {
    let session = Session::inside(database).await?;
    // They hold their locks.
    for name in session.texts("select gid from pg_prepared_xacts where database = current_database()", &[]).await? {
        session.run(&format!("rollback prepared {}", escape_literal(&name))).await?;
    }
    // In a tenant's schema, a function of the tenant's could take the place of amcheck's.
    let install = "drop extension if exists amcheck cascade; create extension amcheck schema pg_catalog";
    session.run(&format!("set session_replication_role = replica; {install}")).await?;
    session.run(&search_paths::pin(&session).await?.0).await?;
    session.interpret_as_clients().await.map(|()| session)
}

/// Fails if a page that had rows is all zeros, which neither amcheck nor pg_checksums notices.
pub(super) async fn check_zeroed_pages(installation: &Installation) -> Result<()> {
    let found = async {
        Session::local().await?.run("checkpoint").await?;
        pages::first_bad(installation).await
    };
    match found.await.context(Inconclusive("the restored pages could not be read".into()))? {
        Some(page) if page.is_zeroed => bail!("the restored data is damaged: {}", pages::describe(&page).await),
        _ => Ok(()),
    }
}

/// Verifies the checksum of every page of a stopped server.
pub(super) fn check_pages(installation: &Installation) -> Result<()> {
    let could_not = || Inconclusive("pg_checksums could not run".into());
    let output =
        installation.command("pg_checksums").arg("--check").arg(&installation.data).output().with_context(could_not)?;
    let said = String::from_utf8_lossy(&output.stderr);
    let first = said.lines().map(str::trim).take(4).collect::<Vec<_>>().join(" ");
    match (
        output.status.success(),
        said.contains("checksum verification failed") || said.contains("could not read block"),
    ) {
        (true, _) => Ok(()),
        (false, true) => bail!("pg_checksums finds the restored data damaged: {first}"),
        (false, false) => Err(anyhow!(first).context(could_not())),
    }
}
