//! Users as roles. A role's comment records what Shoal gave it, in the same transaction, so that the record is right
//! after any failover or restore. A role without that comment is someone else's, and is never touched.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::{Deserialize, Serialize};
use shoal_api::{Access, Account};

use super::databases::Groups;
use crate::engine::postgresql::{accounts::password, session::Session};

const PREFIX: &str = "shoal user ";
/// The comment on a User's second login.
pub(in crate::engine::postgresql) const SECOND: &str = "shoal login";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::engine::postgresql) struct Mark {
    /// The User's UID. None once it is deleted, while the role still owns something.
    pub(super) uid: Option<String>,
    pub(in crate::engine::postgresql) revision: String,
    is_admin: bool,
    /// The roles that it was made a member of, and whether it has their rights without `set role`.
    roles: BTreeMap<String, bool>,
    /// The databases in which its sessions act as the owner.
    acts: BTreeMap<String, String>,
    /// How often it has lost a right. A session could keep that, so each time they are ended.
    pub(super) narrowed: u32,
}

impl Mark {
    pub(in crate::engine::postgresql) fn parse(comment: &str) -> Option<Self> {
        serde_json::from_str(comment.strip_prefix(PREFIX)?).ok()
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    /// Every role, with its comment.
    roles: BTreeMap<String, String>,
    databases: BTreeSet<String>,
}

impl Catalog {
    pub(super) async fn read(session: &Session) -> Result<Self> {
        let rows = session
            .query("select rolname::text, coalesce(shobj_description(oid, 'pg_authid'), '') from pg_roles", &[])
            .await?;
        Ok(Self {
            roles: rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect::<Result<_>>()?,
            databases: session.texts("select datname::text from pg_database", &[]).await?.into_iter().collect(),
        })
    }

    fn mark(&self, role: &str) -> Option<Mark> {
        Mark::parse(self.roles.get(role)?)
    }

    pub(super) fn marks(&self) -> impl Iterator<Item = (&String, Mark)> {
        self.roles.keys().filter_map(|role| Some((role, self.mark(role)?)))
    }

    /// The logins of a marked role that exist.
    pub(super) fn logins(&self, role: &str) -> Vec<String> {
        let [first, second] = Account::logins(role);
        [first]
            .into_iter()
            .chain(Some(second).filter(|second| self.roles.get(second).is_some_and(|said| said == SECOND)))
            .collect()
    }
}

/// What brings a User's role to its account: nothing, if it is there.
pub(super) fn statements(
    uid: &str,
    account: &Account,
    groups: &BTreeMap<&str, Groups>,
    catalog: &Catalog,
) -> Result<String> {
    let mut new = Mark {
        uid: Some(uid.into()),
        revision: account.revision.clone(),
        is_admin: account.access == Access::Admin,
        ..Mark::default()
    };
    for (database, owner) in &account.databases {
        // One that has left the Database's list, or was never made.
        let found = groups
            .get(database.as_str())
            .with_context(|| format!("database {database:?} is not there; the Database says why"))?;
        new.roles
            .insert(if account.access == Access::ReadOnly { &found.readers } else { &found.writers }.clone(), true);
        if matches!(account.access, Access::Owner | Access::Admin) {
            new.roles.insert(owner.clone(), new.is_admin);
        }
        if account.access == Access::Owner {
            new.acts.insert(database.clone(), owner.clone());
        }
    }
    let (name, old) = (&account.name, catalog.mark(&account.name));
    let has_logins =
        account.previous.iter().chain([&account.current]).all(|one| catalog.roles.contains_key(&one.username));
    if has_logins && old.as_ref().is_some_and(|old| *old == Mark { narrowed: old.narrowed, ..new.clone() }) {
        return Ok(String::new());
    }

    let ([_, second], mut logins, role) = (Account::logins(name), catalog.logins(name), escape_identifier(name));
    let foreign =
        |name: &str| format!("a role {name:?} exists that Shoal did not make; drop it, or use another username");
    ensure!(old.is_some() || !catalog.roles.contains_key(name), foreign(name));
    let mut all = if old.is_none() { format!("create role {role};") } else { String::new() };
    let credentials = || {
        [(&account.current, None)].into_iter().chain(account.previous.iter().map(|one| (one, account.previous_until)))
    };
    if credentials().any(|(one, _)| one.username == second) && !logins.contains(&second) {
        ensure!(!catalog.roles.contains_key(&second), foreign(&second));
        all += &format!("create role {0}; comment on role {0} is '{SECOND}';", escape_identifier(&second));
        logins.push(second.clone());
    }
    for login in &logins {
        let quoted = escape_identifier(login);
        if *login == second {
            all += &format!("grant {role} to {quoted}; alter role {quoted} set role = {};", escape_literal(name));
        }
        all += &match credentials().find(|(one, _)| one.username == *login) {
            Some((one, until)) => {
                let until = until.map_or("infinity".into(), |until| until.to_rfc3339());
                format!("alter role {quoted} login {} valid until '{until}';", password(&one.password))
            }
            None => format!("alter role {quoted} nologin password null;"),
        };
    }
    change_rights(all, name, &logins, old.unwrap_or_default(), new, catalog)
}

/// Adds to `all`, the statements so far.
fn change_rights(
    mut all: String,
    name: &str,
    logins: &[String],
    old: Mark,
    mut new: Mark,
    catalog: &Catalog,
) -> Result<String> {
    let role = escape_identifier(name);
    all +=
        &format!("alter role {role} {};", if new.is_admin { "createrole createdb" } else { "nocreaterole nocreatedb" });
    let lost: Vec<_> =
        old.roles.keys().filter(|had| !new.roles.contains_key(*had) && catalog.roles.contains_key(*had)).collect();
    all.extend(lost.iter().map(|had| format!("revoke {} from {role};", escape_identifier(had))));
    all.extend(
        new.roles
            .iter()
            .map(|(group, inherit)| format!("grant {} to {role} with inherit {inherit};", escape_identifier(group))),
    );
    for login in logins.iter().map(|login| escape_identifier(login)) {
        let within = |database: &str| format!("alter role {login} in database {}", escape_identifier(database));
        all.extend(
            old.acts
                .keys()
                .filter(|had| catalog.databases.contains(*had))
                .map(|had| format!("{} reset role;", within(had))),
        );
        all.extend(
            new.acts
                .iter()
                .map(|(database, owner)| format!("{} set role = {};", within(database), escape_literal(owner))),
        );
    }
    // A reader that becomes a writer loses nothing.
    let has_lost = lost.iter().any(|had| !new.roles.contains_key(&had.replacen("shoal_read_", "shoal_write_", 1)));
    new.narrowed = old.narrowed.wrapping_add(
        (has_lost || (old.is_admin && !new.is_admin) || (old.uid.is_some() && old.uid != new.uid)).into(),
    );
    if new.narrowed != old.narrowed {
        // A session could hold a lock on its own role, and so put this off for ever.
        let names: Vec<String> = logins.iter().map(|login| escape_literal(login)).collect();
        all.insert_str(
            0,
            &format!("select pg_terminate_backend(pid) from pg_stat_activity where usename in ({});", names.join(", ")),
        );
    }
    Ok(all
        + &format!(
            "comment on role {role} is {};",
            escape_literal(&format!("{PREFIX}{}", serde_json::to_string(&new)?))
        ))
}

/// Takes every right from the roles of Users that are gone, and drops those that own nothing. Returns what went wrong.
pub(super) async fn remove_others(session: &Session, users: &BTreeMap<String, Option<Account>>) -> Result<Vec<String>> {
    let (catalog, mut problems) = (Catalog::read(session).await?, Vec::new());
    let gone: Vec<_> =
        catalog.marks().filter(|(_, mark)| mark.uid.as_ref().is_some_and(|uid| !users.contains_key(uid))).collect();
    for (name, mark) in gone {
        let logins = catalog.logins(name);
        let quoted: Vec<String> = logins.iter().map(|login| escape_identifier(login)).collect();
        let closed: String = quoted.iter().map(|login| format!("alter role {login} nologin password null;")).collect();
        if let Err(error) = session.run(&change_rights(closed, name, &logins, mark, Mark::default(), &catalog)?).await {
            problems.push(format!("the role {name:?} of a deleted User can still log in: {error:#}"));
            continue;
        }
        if let Err(error) = session.run(&format!("drop role {}", quoted.join(", "))).await {
            tracing::info!(role = name, "it stays, with no login and no rights: {error:#}");
        }
    }
    Ok(problems)
}

#[cfg(test)]
mod tests {
    use shoal_api::Credential;

    use super::*;

    fn plan(catalog: &Catalog, access: Access) -> Result<String> {
        let current = Credential { username: "o'b\"x".into(), password: "hunter2".into(), since: Default::default() };
        let account = Account {
            revision: access.to_string(),
            name: current.username.clone(),
            access,
            databases: vec![("app".into(), "boss".into())],
            current,
            previous: None,
            replaced_at: None,
            previous_until: None,
            asked: None,
        };
        let groups = [("app", Groups { readers: "shoal_read_1".into(), writers: "shoal_write_1".into() })];
        statements("uid", &account, &groups.into(), catalog)
    }

    fn after(statements: &str) -> Catalog {
        let comment = statements[statements.find(PREFIX).unwrap()..].trim_end_matches("';");
        let roles = [("o'b\"x", comment), ("shoal_read_1", ""), ("shoal_write_1", ""), ("boss", "")];
        Catalog { roles: roles.map(|(role, said)| (role.into(), said.into())).into(), databases: ["app".into()].into() }
    }

    #[test]
    fn a_role_is_made_once_and_no_statement_holds_its_password() {
        let made = plan(&Catalog::default(), Access::ReadOnly).unwrap();
        assert!(made.starts_with(r#"create role "o'b""x";"#) && !made.contains("hunter2"), "{made}");
        assert_eq!(plan(&after(&made), Access::ReadOnly).unwrap(), "");
    }

    #[test]
    fn sessions_end_only_when_a_right_is_lost() {
        use Access::*;
        for (from, to, narrowed) in [
            (ReadOnly, ReadWrite, 0),
            (ReadWrite, Owner, 0),
            (Owner, Admin, 0),
            (Admin, Owner, 1),
            (Owner, ReadWrite, 1),
            (ReadWrite, ReadOnly, 1),
        ] {
            let changed = plan(&after(&plan(&Catalog::default(), from).unwrap()), to).unwrap();
            assert_eq!(after(&changed).marks().next().unwrap().1.narrowed, narrowed, "{from} to {to}");
        }
    }

    #[test]
    fn a_role_that_someone_else_made_is_not_taken_over() {
        let catalog = Catalog { roles: [("o'b\"x".into(), String::new())].into(), ..Catalog::default() };
        assert!(plan(&catalog, Access::Owner).unwrap_err().to_string().contains("Shoal did not make"));
    }
}
