//! Logical databases. Each has a group of readers and one of writers, named by its OID, which its Users belong to.

use anyhow::{Result, ensure};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use shoal_api::LogicalDatabase;

use crate::engine::postgresql::{
    extensions,
    session::{Session, without_detail},
};

pub(super) struct Groups {
    pub(super) readers: String,
    /// They are readers too.
    pub(super) writers: String,
}

pub(super) struct Found {
    pub(super) groups: Groups,
    /// How it differs from what is asked for, in what cannot change.
    pub(super) difference: Option<String>,
}

/// A locale as ICU names it, which orders text alike whatever the image's C library has. `None` is by code point.
pub(in crate::engine::postgresql) fn language_tag(locale: &str) -> Option<String> {
    let name = locale.split('.').next().unwrap_or_default().replace('_', "-");
    (!["", "c", "posix"].contains(&name.to_lowercase().as_str())).then_some(name)
}

/// The options of `CREATE DATABASE` for the locale that `databases` asks for.
pub(in crate::engine::postgresql) fn locale_options(locale: Option<&str>, encoding: &str) -> String {
    let libc = match locale.map(str::to_lowercase).as_deref() {
        _ if encoding != "UTF8" => "locale 'C'",
        // The order is that of the default, C.UTF-8, but only under this name does `LIKE 'abc%'` use a plain index.
        Some("c" | "posix") => "lc_collate 'C'",
        _ => "",
    };
    let icu =
        locale.and_then(language_tag).map(|tag| format!(" locale_provider icu icu_locale {}", escape_literal(&tag)));
    format!("{libc}{}", icu.unwrap_or_default())
}

/// PostgreSQL's own spelling of an encoding.
pub(in crate::engine::postgresql) async fn encoding(session: &Session, asked: &str) -> Result<String> {
    let encoding =
        session.texts("select pg_encoding_to_char(pg_char_to_encoding($1))::text", &[&asked]).await?.concat();
    ensure!(!encoding.is_empty(), "{asked} is no encoding of PostgreSQL's");
    Ok(encoding)
}

async fn create(session: &Session, wanted: &LogicalDatabase) -> Result<()> {
    let encoding = encoding(session, wanted.encoding.as_deref().unwrap_or("UTF8")).await?;
    let options = locale_options(wanted.locale.as_deref(), &encoding);
    create_with(session, &wanted.name, wanted.owner(), &encoding, &options).await
}

pub(in crate::engine::postgresql) async fn ensure_role(session: &Session, name: &str) -> Result<()> {
    if session.texts("select '' from pg_roles where rolname = $1", &[&name]).await?.is_empty() {
        session.run(&format!("create role {}", escape_identifier(name))).await?;
    }
    Ok(())
}

/// Creates a database with these locale options, and its owner if need be.
pub(in crate::engine::postgresql) async fn create_with(
    session: &Session,
    name: &str,
    owner: &str,
    encoding: &str,
    options: &str,
) -> Result<()> {
    ensure_role(session, owner).await?;
    let (name, role, encoding) = (escape_identifier(name), escape_identifier(owner), escape_literal(encoding));
    session.run("set icu_validation_level = error").await?;
    session.run(&format!("create database {name} template template0 owner {role} encoding {encoding} {options}")).await
}

/// `None` if it is missing and may not be created.
pub(super) async fn ensure(session: &Session, wanted: &LogicalDatabase, may_create: bool) -> Result<Option<Found>> {
    // The column of the ICU locale has another name from version 17 on.
    let query = "select oid, pg_get_userbyid(datdba)::text, pg_encoding_to_char(encoding)::text,
                        coalesce(encoding = pg_char_to_encoding($2), true),
                        coalesce(to_jsonb(found) ->> 'datlocale', to_jsonb(found) ->> 'daticulocale', datcollate),
                        to_regrole('shoal_read_' || oid) is not null, datacl is null
                 from pg_database as found where datname = $1";
    let mut is_new = false;
    let row = loop {
        match session.query_opt(query, &[&wanted.name, &wanted.encoding]).await.map_err(without_detail)? {
            Some(row) => break row,
            None if may_create => is_new = create(session, wanted).await.map(|()| true)?,
            None => return Ok(None),
        }
    };
    let (oid, owner, encoding, locale): (u32, &str, &str, &str) =
        (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(4)?);
    let groups = Groups { readers: format!("shoal_read_{oid}"), writers: format!("shoal_write_{oid}") };
    if !row.try_get::<_, bool>(5)? {
        // Roles that were made by hand had their way in as part of the public.
        let by_hand =
            "select quote_ident(rolname) from pg_roles where $1 and rolcanlogin and not rolsuper and rolname !~ '^shoal_'
                       and coalesce(shobj_description(oid, 'pg_authid'), '') !~ '^shoal '";
        let was_open = !is_new && row.try_get::<_, bool>(6)?;
        let Groups { readers, writers } = &groups;
        let admitted = [session.texts(by_hand, &[&was_open]).await?, vec![readers.clone()]].concat().join(", ");
        let (name, owner) = (escape_identifier(&wanted.name), escape_identifier(owner));
        let statements = format!(
            "create role {readers}; create role {writers} in role {readers}; grant {writers} to {owner};
             grant connect on database {name} to {admitted}; revoke connect on database {name} from public"
        );
        session.run(&statements).await?;
    }

    let order = |locale: &str| language_tag(locale).map(|tag| tag.to_lowercase());
    let differences = [
        (owner != wanted.owner(), "owner", owner),
        (!row.try_get::<_, bool>(3)?, "encoding", encoding),
        (wanted.locale.as_deref().is_some_and(|asked| order(asked) != order(locale)), "locale", locale),
    ];
    let difference = differences.into_iter().find(|(differs, ..)| *differs);
    let difference = difference.map(|(_, field, has)| {
        format!("exists with {field} {has:?}, which cannot change; ask for that, or for another name")
    });
    Ok(Some(Found { groups, difference }))
}

/// Also drops the groups of every database that is gone.
pub(super) async fn drop(session: &Session, name: &str) -> Result<()> {
    if !session.texts("select '' from pg_database where datname = $1", &[&name]).await?.is_empty() {
        tracing::info!(database = name, "dropping, as the Database says");
        session.run(&format!("drop database {} with (force)", escape_identifier(name))).await?;
    }
    let orphans = r"select format('drop role %I;', rolname) from pg_roles
                    where substring(rolname from '^shoal_(?:read|write)_(\d+)$') not in (select oid::text from pg_database)";
    session.run(&session.texts(orphans, &[]).await?.concat()).await
}

/// Installs the extensions that it lacks.
pub(super) async fn extend(database: &LogicalDatabase) -> Result<()> {
    if database.extensions.is_empty() {
        return Ok(());
    }
    let session = Session::durable(&database.name).await?;
    let missing = "select name from unnest($1::text[]) as name where name not in (select extname from pg_extension)";
    for extension in session.texts(missing, &[&database.extensions]).await? {
        extensions::install(&session, &extension, "public").await?;
    }
    Ok(())
}

/// Gives its groups their rights.
pub(super) async fn share(name: &str) -> Result<()> {
    Session::durable(name).await?.run(include_str!("share.sql")).await
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_locale_means_the_same_in_either_spelling() {
        for (typed, tag) in
            [("de_DE.UTF-8", Some("de-DE")), ("de-DE", Some("de-DE")), ("C.utf8", None), ("posix", None)]
        {
            assert_eq!(super::language_tag(typed).as_deref(), tag, "{typed}");
        }
    }
}
