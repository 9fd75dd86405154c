//! Brings along what `ALTER DATABASE ... SET` and `ALTER ROLE ... SET` stored at the source, which a dump leaves out,
//! and the server-wide settings that its data was computed with. The owner applies each setting, so PostgreSQL refuses any that the owner could not set.

use std::collections::BTreeMap;

use anyhow::Result;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::{Deserialize, Serialize};
use tokio_postgres::error::SqlState;

use super::{listed, parameters, source::Source};
use crate::engine::postgresql::session::{INTERPRETING, Session, without_detail};

/// Beginnings of the settings that an owner could set, but that failover, logins or storage depend on.
const MANAGED: &str = "synchronous_commit default_transaction_read_only transaction_read_only role session_authorization \
    password_encryption default_tablespace temp_tablespaces local_preload_libraries wal_sender_timeout tcp_ \
    client_connection_check_interval exit_on_error debug_";
const TEXT_SEARCH: &str = "default_text_search_config";
const USER_SCHEMA: &str = r#""$user""#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Setting {
    name: String,
    value: String,
    /// Whether it was set on the source's user, and so goes to the owner. Otherwise it was set on the database.
    is_of_role: bool,
}

impl Setting {
    fn scope(&self, database: &str, owner: &str) -> String {
        let database = format!("database {}", escape_identifier(database));
        if self.is_of_role { format!("role {} in {database}", escape_identifier(owner)) } else { database }
    }

    fn statement(&self, database: &str, owner: &str) -> String {
        let (scope, value) = (self.scope(database, owner), escape_literal(&self.value));
        match self.name.as_str() {
            // A literal would be read as the name of one schema, and not as a list.
            "search_path" => {
                format!("select set_config('search_path', {value}, true); alter {scope} set search_path from current")
            }
            name => format!("alter {scope} set {} = {value}", escape_identifier(name)),
        }
    }

    /// The form in which it is applied while the import follows, if it is. Others could change how the subscription reads
    /// the source's rows. The subscription does not log in as the owner, so it computes with the database's settings.
    fn early(&self) -> Option<Self> {
        let is_of_role = self.is_of_role && !self.is_interpreting();
        (self.name == "search_path" || self.is_interpreting()).then(|| Self { is_of_role, ..self.clone() })
    }

    fn is_interpreting(&self) -> bool {
        INTERPRETING.contains(&self.name.as_str())
    }

    fn is_managed(&self) -> bool {
        !self.name.contains('.') && MANAGED.split_whitespace().any(|stem| self.name.starts_with(stem))
    }
}

pub(super) async fn read(source: &Source<'_>, owner: &str) -> Result<Vec<Setting>> {
    let of_server = parameters::differing(source).await?.interpreting.into_iter();
    let mut settings: Vec<_> = of_server.map(|(name, value)| Setting { name, value, is_of_role: false }).collect();
    settings.extend(source.json::<Vec<Setting>>(include_str!("settings.sql")).await?);
    let query = format!(
        "select coalesce((select to_json(quote_ident(nspname)) from pg_namespace where nspname = session_user and nspname <> {}), 'null');",
        escape_literal(owner)
    );
    let user_schema: Option<String> = source.json(&query).await?;
    Ok(with_user_schema(settings, user_schema.as_deref()))
}

/// `"$user"` in a search path stands for the schema named after the role. The owner has another name than the source's
/// user, so the owner's search path must name that schema.
fn with_user_schema(mut settings: Vec<Setting>, schema: Option<&str>) -> Vec<Setting> {
    let path = settings.iter().rfind(|setting| setting.name == "search_path");
    let path = path.map_or(format!("{USER_SCHEMA}, public"), |setting| setting.value.clone());
    if let Some(schema) = schema.filter(|_| path.contains(USER_SCHEMA)) {
        let value = path.replace(USER_SCHEMA, schema);
        settings.push(Setting { name: "search_path".into(), value, is_of_role: true });
    }
    settings
}

/// The settings that the source's clients computed indexes and generated columns with, as `pg_restore` must get them.
fn interpreting(settings: &[Setting]) -> impl Iterator<Item = (&str, &str)> {
    let relevant = settings.iter().filter(|setting| setting.is_interpreting());
    let latest: BTreeMap<_, _> = relevant.map(|setting| (setting.name.as_str(), setting.value.as_str())).collect();
    // The server would refuse a session that names a text search configuration before the dump has made it.
    latest.into_iter().map(|(name, value)| match name == TEXT_SEARCH && !value.starts_with("pg_catalog.") {
        true => ("shoal.text_search", value),
        false => (name, value),
    })
}

/// Those settings as options. They need [`INTERPRETER`] in the database.
pub(super) fn options(settings: &[Setting]) -> String {
    let option = |(name, value): (&str, &str)| format!(" -c {name}={}", value.replace('\\', r"\\").replace(' ', r"\ "));
    interpreting(settings).map(option).collect()
}

/// Names those whose values this server does not know, such as a time zone `localtime`.
pub(super) async fn obstacle(session: &Session, settings: &[Setting]) -> Option<String> {
    let mut unknown = Vec::new();
    for (name, value) in interpreting(settings) {
        let trial = session.execute("select set_config($1, $2, true)", &[&name, &value]).await;
        unknown.extend(trial.is_err_and(|error| error.code().is_some()).then(|| name.to_owned()));
    }
    let what = "this server does not know the source's value of these settings, so set another on the source's user";
    listed(what, &unknown, INTERPRETING.len())
}

/// Statements that install and remove an event trigger, which adopts `shoal.text_search` as soon as it exists.
pub(super) const INTERPRETER: (&str, &str) =
    (include_str!("text_search.sql"), "drop function shoal_adopt_text_search cascade");

/// Applies the settings, and returns entries of `notImported` for those that were refused. While the import
/// `is_following`, most are only tried out.
pub(super) async fn apply(
    settings: &[Setting],
    database: &str,
    owner: &str,
    is_following: bool,
) -> Result<Vec<String>> {
    let (session, mut refused) = (Session::durable(database).await?, BTreeMap::<&str, Vec<String>>::new());
    for setting in settings {
        let reason = if setting.is_managed() {
            "Settings that Shoal manages"
        } else {
            let early = setting.early().filter(|_| is_following);
            let end = if is_following && early.is_none() { "rollback" } else { "commit" };
            let (role, statement) =
                (escape_identifier(owner), early.as_ref().unwrap_or(setting).statement(database, owner));
            let Err(error) = session.batch_execute(&format!("begin; set local role {role}; {statement}; {end}")).await
            else {
                continue;
            };
            session.run("rollback").await?;
            // PostgreSQL's own message may quote the value, which can be a secret.
            match error.code() {
                Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                    "Settings that only a superuser may store; add them to spec.parameters if the Plan allows them"
                }
                Some(code) if ["22", "42", "55P02", "0A"].iter().any(|class| code.code().starts_with(class)) => {
                    "Settings whose name or value this server does not accept"
                }
                _ => return Err(without_detail(error).context(format!("cannot apply the setting {}", setting.name))),
            }
        };
        refused.entry(reason).or_default().push(setting.name.clone());
    }
    Ok(refused.iter().filter_map(|(reason, names)| listed(reason, names, 40)).collect())
}

/// Takes back the settings that were applied at the start of `follow`, as the source may no longer have them.
pub(super) async fn reset_early(settings: &[Setting], database: &str, owner: &str) -> Result<()> {
    let early = settings.iter().filter_map(Setting::early);
    let resets = early.map(|setting| format!("alter {} reset {};", setting.scope(database, owner), setting.name));
    Session::durable("postgres").await?.run(&resets.collect::<String>()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(name: &str, value: &str) -> Setting {
        Setting { name: name.into(), value: value.into(), is_of_role: false }
    }

    #[test]
    fn the_owner_finds_the_schema_of_the_sources_user() {
        for (stored, schema, wanted) in [
            (None, Some("shop"), Some("shop, public")),
            (Some(r#"tools, "$user""#), Some("shop"), Some("tools, shop")),
            (Some("tools"), Some("shop"), None),
            (None, None, None),
        ] {
            let all = with_user_schema(Vec::from_iter(stored.map(|path| setting("search_path", path))), schema);
            assert_eq!(all.iter().find(|one| one.is_of_role).map(|one| one.value.as_str()), wanted);
        }
    }

    #[test]
    fn durability_and_identity_stay_with_shoal() {
        for (name, is_managed) in
            [("synchronous_commit", true), ("role", true), ("row_security", false), ("role.default", false)]
        {
            assert_eq!(setting(name, "").is_managed(), is_managed, "{name}");
        }
    }
}
