//! Copies the source into a database of another name, which gets the real one only once it is whole.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use postgres_protocol::escape::escape_identifier;
use shoal_api::{ImportStage, LogicalDatabase, names};

use super::{
    Importer, Mark, ROLE, Reached,
    baseline::Baseline,
    follow::{REFIRING, REFIRING_ADVICE},
    listed, locale, omissions,
    preflight::{self, Facts, Here},
    run_in_batches,
    schema::Schema,
    settings,
    source::Source,
};
use crate::engine::{
    Import,
    postgresql::{
        SUPERUSER, extensions,
        session::{Session, UNDISTURBED},
        statistics,
        steward::databases,
    },
};
use crate::volume;

const STAGING: &str = "shoal_import";

impl Importer {
    /// To follow, it copies the schema alone, as the subscription brings the rows.
    pub(super) async fn copy(&self, session: &Session, source: &Source<'_>, import: &Import<'_>) -> Result<Mark> {
        let (order, target) = (import.order, import.target);
        let is_taken =
            !session.texts("select '' from pg_database where datname = $1", &[&target.name]).await?.is_empty();
        ensure!(
            !is_taken,
            "database {:?} exists, and an import replaces nothing; list another first in databases",
            target.name
        );
        session.run(&format!("drop database if exists {STAGING} with (force)")).await?;

        let facts: Facts = source.json(preflight::QUERY).await?;
        let encoding = databases::encoding(session, target.encoding.as_ref().unwrap_or(&facts.encoding)).await?;
        let mut obstacles = preflight::obstacles(&facts, &self.capacity(session, &facts).await?, order);
        if order.follow {
            let refiring: Vec<String> = source.json(&format!("select to_json(array({REFIRING}));")).await?;
            obstacles.extend(listed(REFIRING_ADVICE, &refiring, 5));
            if let Err(error) = source.try_replication().await {
                obstacles.push(format!("follow needs a replication connection; {error:#}"));
            }
        }
        let locale = match locale::choose(session, source, target.locale.as_deref(), (&facts.encoding, &encoding)).await
        {
            Ok(locale) => locale,
            // Another obstacle may be the cause, such as a source of a later version.
            Err(_) if !obstacles.is_empty() => locale::Choice::default(),
            Err(error) => return Err(error),
        };
        obstacles.extend(locale.obstacles);
        let (owner, stored) = (target.owner(), settings::read(source, target.owner()).await?);
        obstacles.extend(settings::obstacle(session, &stored).await);
        ensure!(obstacles.is_empty(), "nothing is copied yet, as {}", obstacles.join("; "));

        (import.doing)(
            ImportStage::Copying,
            if order.follow { "copying the source's schema" } else { "copying the source" },
        );
        if order.follow {
            // This precedes the dump, so that a change during the dump is noticed too.
            let (schema, settings) = (Schema::of_source(source, "").await?, stored.clone());
            Baseline { schema, settings, locale_notes: locale.notes.clone(), ..Default::default() }.save().await?;
        }
        // The owner gets the database only once it is whole. Otherwise it could add objects that the scripts of extensions,
        // and the rest of the dump, would run as the superuser.
        databases::ensure_role(session, owner).await?;
        databases::create_with(session, STAGING, ROLE, &encoding, &locale.options).await.with_context(|| {
            format!("cannot create a database with encoding {encoding} and this locale; set both in databases")
        })?;
        prepare(session, &facts).await?;
        self.transfer(source, &facts, &settings::options(&stored), order.follow).await?;
        hand_over(target).await?;

        let omitted = omissions::survey(source, STAGING).await?;
        let refused = settings::apply(&stored, STAGING, owner, order.follow).await?;
        let mark = Mark {
            id: order.id.clone(),
            database: target.name.clone(),
            reached: if order.follow { Reached::Schema } else { Reached::End },
            not_imported: [locale.notes, refused, omitted].concat(),
            restart: super::restart_token(import),
        };
        let name = escape_identifier(&target.name);
        session
            .run(&format!(
                "alter database {STAGING} rename to {name}; alter role {ROLE} nosuperuser; {}",
                mark.statement()?
            ))
            .await?;
        Ok(mark)
    }

    async fn capacity(&self, session: &Session, facts: &Facts) -> Result<Here> {
        let extensions = session.texts("select name::text from pg_available_extensions", &[]).await?;
        let locks = "select (current_setting('max_locks_per_transaction')::int8
                             * (current_setting('max_connections')::int + current_setting('max_worker_processes')::int))::text";
        let locks = session.texts(locks, &[]).await?.concat().parse()?;
        let mut unknown_options = Vec::new();
        for name in &facts.column_options {
            let option = escape_identifier(name);
            let trial =
                format!("begin; create temp table probe (one int); alter table probe alter one set ({option} = 1)");
            if session.run(&trial).await.is_err_and(|error| error.to_string().starts_with("unrecognized parameter")) {
                unknown_options.push(name.clone());
            }
            session.run("rollback").await?;
        }
        Ok(Here { major: self.installation.major, room: volume::room()?, locks, extensions, unknown_options })
    }

    async fn transfer(&self, source: &Source<'_>, facts: &Facts, options: &str, is_schema_only: bool) -> Result<()> {
        let mut dump = source.pg_dump(&facts.encoding, if facts.has_local_money { &["lc_monetary=C"] } else { &[] });
        dump.arg("--no-subscriptions");
        dump.args(is_schema_only.then_some("--schema-only"));
        let mut restore = self.pg_restore(STAGING, options);
        restore.args(["--role", ROLE, "--no-owner", "--no-privileges", "--no-tablespaces", "--no-security-labels"]);
        Session::durable(STAGING).await?.run(settings::INTERPRETER.0).await?;
        self.children.pipe(dump, restore).await.map_err(super::with_search_path_advice)?;
        Session::durable(STAGING).await?.run(settings::INTERPRETER.1).await?;
        if is_schema_only {
            self.copy_configuration_tables(source, STAGING).await?;
        }
        Ok(())
    }

    /// `pg_restore` into a database of this server, with further settings for its session.
    pub(super) fn pg_restore(&self, database: &str, options: &str) -> Command {
        let mut restore = self.installation.command("pg_restore");
        let database = format!("dbname='{}'", database.replace('\\', r"\\").replace('\'', r"\'"));
        restore.args(["--host", names::RUN_DIR, "--username", SUPERUSER, "--dbname", &database, "--exit-on-error"]);
        restore.env("PGOPTIONS", format!("{UNDISTURBED} -c synchronous_commit=local -c lc_monetary=C {options}"));
        restore
    }
}

/// Gives the copy to its owner. Changing a relation's owner locks it, so relations go in batches before the rest.
async fn hand_over(target: &LogicalDatabase) -> Result<()> {
    let inside = Session::durable(STAGING).await?;
    inside.run(include_str!("withhold.sql")).await?;
    // A sequence that a column owns moves with its table.
    for kinds in ["rpvmf", "S"] {
        let query = format!(
            "select format('alter table %s owner to %I', oid::regclass, $1::text) from pg_class
             where relowner = '{ROLE}'::regrole and strpos($2, relkind::text) > 0"
        );
        run_in_batches(STAGING, &inside.texts(&query, &[&target.owner(), &kinds]).await?).await?;
    }
    inside.run(&format!("reassign owned by {ROLE} to {}", escape_identifier(target.owner()))).await?;
    statistics::gather_in(STAGING, 1).await;
    Ok(())
}

/// Creates what a dump takes for granted.
async fn prepare(session: &Session, facts: &Facts) -> Result<()> {
    // These roles are marked as those of deleted Users are, so that a User of that name takes the role on.
    let missing = format!(
        "select format('create role %1$I; comment on role %1$I is %2$L;', name, case name when '{ROLE}' then '' else 'shoal user {{}}' end)
         from unnest($1::text[]) as name where name not in (select rolname from pg_roles)"
    );
    let roles: Vec<&str> =
        facts.named_roles.iter().map(String::as_str).filter(|name| *name != ROLE).chain([ROLE]).collect();
    let roles = session.texts(&missing, &[&roles]).await?.concat();
    session
        .run(&format!("{roles} alter role {ROLE} superuser nologin; revoke connect on database {STAGING} from public"))
        .await?;

    // Those that are made here stay the superuser's, as if `databases` had asked for them.
    let inside = Session::durable(STAGING).await?;
    let early =
        facts.extensions.iter().flatten().filter(|(_, schema)| ["public", "pg_catalog"].contains(&schema.as_str()));
    for (name, schema) in early {
        let has_needs = "select '' from pg_available_extension_versions, unnest(requires) as needed where name = $1 and needed <> all ($2::text[])";
        let alike: Vec<&String> = facts
            .extensions
            .iter()
            .flatten()
            .filter(|(_, other)| *other == schema || *other == "pg_catalog")
            .map(|(name, _)| name)
            .collect();
        if inside.texts(has_needs, &[name, &alike]).await?.is_empty() {
            extensions::install(&inside, name, schema).await?;
        }
    }
    Ok(())
}
