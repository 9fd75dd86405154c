//! Stays in step with the source by logical replication.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use backon::{ConstantBuilder, Retryable};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::Deserialize;
use shoal_api::{ImportReport, ImportStage};
use tokio::time::Instant;

use super::{BATCH, Mark, RESTART, listed, schema, source::Source};
use crate::engine::postgresql::{session::Session, unprivileged};

/// The source's schema is read at most once in so many times the duration of the last reading.
const SCHEMA_PACE: u32 = 10;

/// The tables or sequences of a database that are no extension's, by name. It runs on either side.
pub(super) fn relations(kind: char) -> String {
    format!(
        "select format('%I.%I', nspname, relname) as name from pg_class as class join pg_namespace as schema on schema.oid = relnamespace
         where nspname !~ '^pg_' and nspname <> 'information_schema' and relkind = '{kind}'
           and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = class.oid and deptype = 'e')"
    )
}

/// The triggers that a subscription fires too, although the rows that it gets already have their effects.
pub(super) const REFIRING: &str = "select format('%I on %s', tgname, tgrelid::regclass) from pg_trigger
    where tgenabled in ('A', 'R') and not tgisinternal order by 1";
pub(super) const REFIRING_ADVICE: &str = "follow would fire these ALWAYS or REPLICA triggers again here, so run ALTER TABLE ... ENABLE TRIGGER for them at the source";

/// Publishes, makes the slot and subscribes. The last is one transaction with the `mark`.
pub(super) async fn subscribe(inside: &Session, source: &Source<'_>, mark: &Mark) -> Result<()> {
    let name = mark.name();
    let tables = inside.texts(&relations('r'), &[]).await?;
    // The source locks each table until the statement that adds it ends.
    let additions =
        tables.chunks(BATCH).map(|some| format!("alter publication {name} add table only {};", some.join(", only ")));
    // A slot must be younger than its publication, so one from an earlier attempt goes first.
    clean(inside, source, mark).await?;
    source.run(&format!("create publication {name}; {}", additions.collect::<String>())).await?;
    schema::record_storage(source, mark).await?;
    source.run(&format!("select 1 from pg_create_logical_replication_slot('{name}', 'pgoutput');")).await?;
    // The source forgets a change once it is confirmed, so by then the replicas must have it.
    let statement = format!(
        "create subscription {name} connection {} publication {name} with (create_slot = false, synchronous_commit = on)",
        escape_literal(&source.conninfo(&[]))
    );
    inside.run(&format!("{statement}; {}", mark.statement()?)).await
}

/// What is remembered from one look to the next.
#[derive(Default)]
pub(super) struct Watch {
    errors: Option<i64>,
    /// The end of the source's log when `follow` was found to be off.
    fence: Option<String>,
    /// When the schema is next compared, and the changes that the last comparison left unresolved.
    schema_due: Option<Instant>,
    unresolved: Vec<String>,
}

#[derive(Deserialize)]
struct Slot {
    lag: u64,
    is_past_fence: Option<bool>,
    is_lost: bool,
    unpublished: Vec<String>,
    published: Vec<String>,
    refiring: Vec<String>,
}

impl Watch {
    /// How it stands, or `None` once `follow` is off and there is nothing more to wait for.
    pub(super) async fn look(
        &mut self,
        inside: &Session,
        source: &Source<'_>,
        mark: &Mark,
        follow: bool,
    ) -> Result<Option<ImportReport>> {
        let name = mark.name();
        let query = "select subconninfo, (select count(*) from pg_subscription_rel where srsubid = oid and srsubstate <> 'r'),
                            (select apply_error_count + sync_error_count from pg_stat_subscription_stats where subid = oid),
                            subenabled
                     from pg_subscription where subname = $1";
        let Some(row) = inside.query_opt(query, &[&name]).await? else {
            ensure!(
                !follow,
                "it no longer follows the source, as it was restored; turn follow off to keep this data and clean the source up"
            );
            return Ok(None);
        };
        if row.try_get::<_, &str>(0)? != source.conninfo(&[]) {
            inside
                .run(&format!("alter subscription {name} connection {}", escape_literal(&source.conninfo(&[]))))
                .await?;
        }
        // A crash or a failover has cut `copy_again` short.
        if !row.try_get::<_, bool>(3)? {
            inside.run(&format!("alter subscription {name} enable")).await?;
        }
        let (copying, errors): (i64, i64) = (row.try_get(1)?, row.try_get(2)?);
        let is_failing = self.errors.replace(errors).is_some_and(|before| errors > before);
        if !follow && copying == 0 && self.fence.is_none() {
            // A commit of its own makes every earlier one durable, and so part of what the source sends.
            let script = format!(
                "set synchronous_commit = local; comment on publication {name} is 'draining'; select pg_current_wal_flush_lsn();"
            );
            self.fence = Some(source.run(&script).await?);
        }

        let script = format!(
            "select json_build_object(
                 'lag', greatest(pg_current_wal_flush_lsn() - confirmed_flush_lsn, 0)::bigint,
                 'is_past_fence', confirmed_flush_lsn >= {}::pg_lsn,
                 'is_lost', coalesce(to_jsonb(slot) ->> 'wal_status' = 'lost', false),
                 'refiring', array({REFIRING}),
                 'published', array(select format('%I.%I', schemaname, tablename) from pg_publication_tables where pubname = '{name}'),
                 'unpublished', array(
                     {} except select format('%I.%I', schemaname, tablename) from pg_publication_tables where pubname = '{name}'
                     order by 1 limit 5))
             from pg_replication_slots as slot where slot_name = '{name}';",
            self.fence.as_deref().map_or("null".into(), escape_literal),
            relations('r'),
        );
        let slot = serde_json::from_str::<Slot>(&source.run(&script).await?).ok().filter(|slot| !slot.is_lost);
        let slot = slot.with_context(|| {
            format!("the source has lost the slot {name}, and changes with it. To import again, {}", restart_advice())
        })?;
        if let Some(triggers) = listed(REFIRING_ADVICE, &slot.refiring, 5) {
            self.fence = None;
            bail!(triggers);
        }
        let unheard = "select name from unnest($1::text[]) as name
                       where not exists (select from pg_subscription_rel where srrelid = to_regclass(name))";
        let added = inside.texts(unheard, &[&slot.published]).await?.len();
        let is_drained = slot.is_past_fence == Some(true) && copying == 0;
        let is_urgent = self.unresolved.is_empty() && (is_drained || added > 0 || !slot.unpublished.is_empty());
        let outdated = self.check_schema(inside, source, mark, is_urgent).await?;
        if !self.unresolved.is_empty() || !slot.unpublished.is_empty() || added + outdated > 0 {
            self.fence = None;
        }
        if let Some(changes) = listed("the source's schema has changed", &self.unresolved, 8) {
            bail!(
                "{changes}. Logical replication carries no DDL. Make the same change here, and Shoal copies the affected \
                 tables again; add a new table to the publication {name} too. Or {} to import everything again",
                restart_advice()
            );
        }
        if !slot.unpublished.is_empty() {
            bail!(
                "these tables of the source are not followed: {}. Add them to the publication {name}, or drop them there",
                slot.unpublished.join(", ")
            );
        }
        if added > 0 {
            inside
                .run(&format!("alter subscription {name} refresh publication"))
                .await
                .context("cannot follow a new table")?;
        }
        let copying = copying.max(added.max(outdated) as i64);
        if is_drained && copying == 0 && self.fence.is_some() {
            return Ok(None);
        }
        let (stage, doing) = match (copying, follow) {
            (1.., _) => (ImportStage::Copying, format!("copying the rows of {copying} more tables")),
            (_, true) => (ImportStage::Following, format!("following the source by its slot and publication {name}")),
            (_, false) => (ImportStage::Draining, "taking over the source's last changes".into()),
        };
        let problem = if is_failing { Some(describe_failure(inside).await?) } else { None };
        Ok(Some(ImportReport { stage, doing, lag_bytes: Some(slot.lag), problem, ..Default::default() }))
    }

    /// Compares the schema if that is due or urgent, and returns how many tables are being copied again.
    async fn check_schema(
        &mut self,
        inside: &Session,
        source: &Source<'_>,
        mark: &Mark,
        is_urgent: bool,
    ) -> Result<usize> {
        let began = Instant::now();
        if !is_urgent && self.schema_due.is_some_and(|due| began < due) {
            return Ok(0);
        }
        let drift = schema::check(inside, source, mark).await?;
        self.schema_due =
            (drift.outdated == 0 || !drift.unresolved.is_empty()).then(|| began + began.elapsed() * SCHEMA_PACE);
        self.unresolved = drift.unresolved;
        Ok(drift.outdated)
    }
}

/// PostgreSQL's own message is left out, as it can quote a row.
async fn describe_failure(inside: &Session) -> Result<String> {
    let query = "select srrelid::regclass::text from pg_subscription_rel where srsubstate = 'd' order by 1";
    let copying = "these tables are not copied, as when old rows violate a NOT VALID constraint";
    let what = listed(copying, &inside.texts(query, &[]).await?, 5);
    Ok(format!(
        "{}; the leader's log has the reason. Fix that, or {} to import everything again",
        what.as_deref().unwrap_or("the source's changes cannot be applied"),
        restart_advice()
    ))
}

fn restart_advice() -> String {
    format!("set the key {RESTART} in the source's Secret to a new value")
}

/// Empties some of these tables and has the subscription copy them again, and returns which. A table whose copy is under
/// way must finish that first.
pub(super) async fn copy_again(inside: &Session, mark: &Mark, tables: &[&str]) -> Result<Vec<String>> {
    let name = mark.name();
    let idle = format!(
        "select name from unnest($1::text[]) as name where to_regclass(name) is not null
         and not exists (select from pg_subscription_rel where srrelid = to_regclass(name) and srsubstate <> 'r') limit {BATCH}"
    );
    let tables = inside.texts(&idle, &[&tables]).await?;
    if tables.is_empty() {
        return Ok(tables);
    }
    // PostgreSQL has no command for this, so the tables' state is reset while no worker has it cached.
    let query = "select oid, pg_get_userbyid(relowner)::text, format(
                     case when exists (select from pg_constraint where confrelid = class.oid) then 'delete from only %s' else 'truncate only %s' end, name)
                 from unnest($1::text[]) as name join pg_class as class on oid = to_regclass(name)";
    let (mut oids, mut deletions) = (Vec::new(), String::new());
    for row in inside.query(query, &[&tables]).await? {
        oids.push(row.try_get::<_, u32>(0)?.to_string());
        deletions += &format!("{} {};", unprivileged::define(row.try_get(1)?, row.try_get(2)?), unprivileged::CALL);
    }
    let reset = async {
        disable(inside, mark).await?;
        let statements = format!(
            "update pg_subscription_rel set srsubstate = 'i', srsublsn = null where srrelid in ({});
             set local session_replication_role = replica; {deletions}",
            oids.join(", ")
        );
        Session::durable(&mark.database).await?.run(&statements).await
    };
    let reset = reset.await.context("cannot copy a changed table again");
    inside.run(&format!("alter subscription {name} enable")).await?;
    reset.map(|()| tables)
}

/// Disables this import's subscription, if it has one, and waits for its workers to stop.
pub(super) async fn disable(inside: &Session, mark: &Mark) -> Result<()> {
    let name = mark.name();
    if !inside.texts("select '' from pg_subscription where subname = $1 and subenabled", &[&name]).await?.is_empty() {
        inside.run(&format!("alter subscription {name} disable")).await?;
    }
    let stopped = async || {
        let workers = "select '' from pg_stat_subscription where subname = $1 and pid is not null";
        ensure!(inside.texts(workers, &[&name]).await?.is_empty(), "the subscription's workers do not stop");
        Ok(())
    };
    stopped.retry(ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(600)).await
}

/// The statements that end this import's subscription, if it has one.
pub(super) async fn unsubscription(inside: &Session, mark: &Mark) -> Result<String> {
    let found = inside.texts("select subname::text from pg_subscription where subname = $1", &[&mark.name()]).await?;
    Ok(found.iter().map(|name| unsubscribe(name)).collect())
}

/// Removes what Shoal made at the source. The slot stays in use for a moment after its subscription has gone.
pub(super) async fn clean(inside: &Session, source: &Source<'_>, mark: &Mark) -> Result<()> {
    let (name, slots) = (mark.name(), slots(inside, mark).await?);
    let script = format!(
        "select pg_drop_replication_slot(slot_name) from {slots} and (slot_name = '{name}' or not active);
         drop publication if exists {name};"
    );
    (|| source.run(&script)).retry(ConstantBuilder::new()).await.map(drop)
}

/// The end of a query, after `from`, for this import's slots at the source.
pub(super) async fn slots(inside: &Session, mark: &Mark) -> Result<String> {
    // Each table is copied by a slot that is named after this server.
    let server = inside.texts("select system_identifier::text from pg_control_system()", &[]).await?.concat();
    Ok(format!("pg_replication_slots where slot_name ~ '^({}|pg_[0-9]+_sync_[0-9]+_{server})$'", mark.name()))
}

/// Statements that end a subscription without a word to its source.
fn unsubscribe(name: &str) -> String {
    let name = escape_identifier(name);
    format!(
        "alter subscription {name} disable; alter subscription {name} connection 'host=/nowhere';
         alter subscription {name} set (slot_name = none); drop subscription {name};"
    )
}

/// For a restored copy. It lacks changes that the source has since forgotten, and would take others from the original.
pub(in crate::engine::postgresql) async fn unsubscribe_all() -> Result<()> {
    let query = "select datname::text, subname::text from pg_subscription join pg_database on pg_database.oid = subdbid where subname ~ '^shoal_'";
    for row in Session::local().await?.query(query, &[]).await? {
        Session::durable(row.try_get(0)?).await?.run(&unsubscribe(row.try_get(1)?)).await?;
    }
    Ok(())
}
