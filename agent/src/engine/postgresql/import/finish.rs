//! Ends `follow`: brings over what logical replication leaves out, and removes the subscription.

use std::path::Path;

use anyhow::{Context, Result};
use postgres_protocol::escape::escape_literal;
use shoal_api::names;

use super::{
    Importer, Mark, Reached, baseline::Baseline, follow, listed, omissions, run_in_batches, settings, source::Source,
};
use crate::{
    engine::postgresql::{session::Session, statistics, unprivileged},
    volume,
};

impl Importer {
    /// `source` is `None` if it is lost. The subscription ends in one transaction with the mark that this returns.
    pub(super) async fn finish(&self, source: Option<&Source<'_>>, mark: &Mark, owner: &str) -> Result<Mark> {
        let (database, baseline) = (&mark.database, Baseline::load().await?.unwrap_or_default());
        let inside = Session::durable(database).await?;
        let mut unpopulated = Vec::new();
        let sequences = match source {
            Some(source) => {
                self.copy_configuration_tables(source, database).await?;
                let query = "select to_json(array(select oid::regclass::text from pg_class where relkind = 'm' and not relispopulated));";
                unpopulated = source.json::<Vec<String>>(query).await?;
                sequences_of(source).await?
            }
            None => {
                let as_owner =
                    |statement: &String| format!("{} {}", unprivileged::define(owner, statement), unprivileged::CALL);
                inside.texts(include_str!("sequences.sql"), &[]).await?.iter().map(as_owner).collect()
            }
        };
        run_in_batches(database, &sequences).await?;
        inside.interpret_as_clients().await?;
        for view in inside.texts(include_str!("views.sql"), &[&unpopulated]).await? {
            let statement = format!("refresh materialized view {view}");
            inside
                .run(&statement)
                .await
                .map_err(super::with_search_path_advice)
                .with_context(|| format!("cannot {statement}"))?;
        }
        statistics::gather_in(database, 1).await;

        let not_imported = match source {
            Some(source) => {
                let (latest, omitted) =
                    (settings::read(source, owner).await?, omissions::survey(source, database).await?);
                settings::reset_early(&baseline.settings, database, owner).await?;
                [baseline.locale_notes, settings::apply(&latest, database, owner, false).await?, omitted].concat()
            }
            None => {
                settings::reset_early(&baseline.settings, database, owner).await?;
                settings::apply(&baseline.settings, database, owner, false).await?;
                let lost = ["Changes that had not arrived when the source was lost".to_owned()];
                let unresolved =
                    listed("Schema changes at the source, and the values they wrote", &baseline.unresolved, 10);
                let query =
                    "select srrelid::regclass::text from pg_subscription_rel where srsubstate in ('i', 'd') order by 1";
                let uncopied = listed(
                    "The rows of these tables, whose copy had not finished",
                    &inside.texts(query, &[]).await?,
                    10,
                );
                lost.into_iter().chain(uncopied).chain(unresolved).chain(mark.not_imported.clone()).collect()
            }
        };
        let mark = Mark { not_imported, ..mark.at(Reached::Unsubscribed) };
        inside.run(&format!("{} {}", follow::unsubscription(&inside, &mark).await?, mark.statement()?)).await?;
        Ok(mark)
    }

    /// Replaces the rows that users have put into extensions' configuration tables, such as `spatial_ref_sys`. A dump of
    /// the schema leaves them out, and only a superuser could publish those tables.
    pub(super) async fn copy_configuration_tables(&self, source: &Source<'_>, database: &str) -> Result<()> {
        let inside = Session::durable(database).await?;
        let shared: Vec<String> =
            source.json("select to_json(array(select unnest(extconfig)::regclass::text from pg_extension));").await?;
        // Each condition comes from the extension's own script, and selects the rows that a dump includes.
        let query = "select name, case relkind when 'r' then format('delete from only %s %s;', name, condition) else '' end
                     from pg_extension, unnest(extconfig, extcondition) as listed (id, condition) join pg_class on oid = id,
                          cast(id::regclass as text) as name
                     where name = any ($1)";
        let (mut tables, mut deletions) = (Vec::new(), String::new());
        for row in inside.query(query, &[&shared]).await? {
            tables.push(format!("--table={}", row.try_get::<_, &str>(0)?));
            deletions += row.try_get::<_, &str>(1)?;
        }
        if tables.is_empty() {
            return Ok(());
        }
        // Nothing is deleted until the source has delivered all of the new rows.
        let file = Path::new(names::VOLUME_DIR).join("shoal-import.dump");
        let mut dump = source.pg_dump(&inside.texts("show server_encoding", &[]).await?.concat(), &[]);
        dump.args(tables).args(["--data-only", "--file"]).arg(&file);
        let copied = async {
            self.children.output(dump).await?;
            inside.run(&format!("set local session_replication_role = replica; {deletions}")).await?;
            let mut restore = self.pg_restore(database, "-c session_replication_role=replica");
            restore.arg("--single-transaction").arg(&file);
            self.children.output(restore).await
        };
        let copied = copied.await.context("cannot copy the configuration tables of extensions");
        volume::remove(&file).and(copied.map(drop))
    }
}

/// The statements that give each sequence the source's value.
async fn sequences_of(source: &Source<'_>) -> Result<Vec<String>> {
    let each = "'select json_build_array(%L::text, last_value, is_called) from %1$s'";
    let script = format!("select format({each}, name) from ({}) as sequences \\gexec", follow::relations('S'));
    let statement = |row: &str| {
        let (name, value, is_called): (String, i64, bool) = serde_json::from_str(row)?;
        Ok(format!("select setval(to_regclass({}), {value}, {is_called})", escape_literal(&name)))
    };
    source.run(&script).await?.lines().map(statement).collect()
}
