//! The logins of the owner and of Users. All are in the database `admin`, and none can make another.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use mongodb::{
    Client,
    bson::{Bson, Document, doc},
};
use serde::Deserialize;
use shoal_api::{Access, Account, Setup, names::keys};

use super::{client, installation};
use crate::{secrets, space};

/// Lets an owner read the server's parameters.
const OBSERVER: &str = "shoal_observer";
/// While the volume is full, this takes the place of a login's right to write. MongoDB's own block on writes would stop
/// drops too. In `admin` it covers every database.
const REMOVER: &str = "shoal_remover";
/// Stands where a User's login has the User's UID.
pub(super) const OWNER: &str = "owner";

/// It has no `Debug`, so that it cannot reach a log.
pub(super) struct Login {
    pub(super) name: String,
    password: String,
    holder: String,
    roles: Vec<Document>,
}

fn roles<'a>(access: Access, databases: impl Iterator<Item = &'a String>) -> Vec<Document> {
    let databases: Vec<&String> = databases.collect();
    let is_restricted = space::is_full() && access != Access::ReadOnly;
    let (each, overall): (&[&str], &[&str]) = match access {
        Access::Admin if is_restricted => (&[], &["readAnyDatabase", "clusterMonitor", REMOVER]),
        Access::Owner if is_restricted => (&["read", REMOVER], &[OBSERVER]),
        Access::ReadWrite if is_restricted => (&["read", REMOVER], &[]),
        Access::ReadOnly => (&["read"], &[]),
        Access::ReadWrite => (&["readWrite"], &[]),
        Access::Owner => (&["readWrite", "dbAdmin"], &[OBSERVER]),
        Access::Admin => (&[], &["readWriteAnyDatabase", "dbAdminAnyDatabase", "clusterMonitor"]),
    };
    let within = databases
        .iter()
        .flat_map(|database| each.iter().map(move |role| doc! {"role": *role, "db": database.as_str()}));
    within.chain(overall.iter().map(|role| doc! {"role": *role, "db": "admin"})).collect()
}

impl Login {
    pub(super) fn of_owner(setup: &Setup) -> Result<Self> {
        let (name, first) = (secrets::read(keys::USERNAME)?, secrets::read(keys::DATABASE)?);
        let owned = setup.kept_databases().into_iter().filter(|one| one.owner() == name && one.name != first);
        let databases: Vec<String> = owned.map(|one| one.name).chain([first.clone()]).collect();
        let roles = roles(Access::Owner, databases.iter());
        Ok(Self { name, password: secrets::read(keys::PASSWORD)?, holder: OWNER.into(), roles })
    }

    /// The newest credential, and the one before while that still works.
    pub(super) fn of_user(uid: &str, account: &Account) -> Vec<Self> {
        let roles = roles(account.access, account.databases.iter().map(|(name, _)| name));
        let login = |one: &shoal_api::Credential| Self {
            name: one.username.clone(),
            password: one.password.clone(),
            holder: uid.to_owned(),
            roles: roles.clone(),
        };
        [&account.current].into_iter().chain(&account.previous).map(login).collect()
    }
}

/// What Shoal keeps with each login that it made.
#[derive(Deserialize)]
pub(super) struct Mark {
    pub(super) holder: String,
    /// Stands for the password, the roles and the hosts. A user can read it, so the members' key goes into it too.
    print: String,
}

/// The logins that a leader has.
pub(super) struct Accounts<'a> {
    server: &'a Client,
    pub(super) found: BTreeMap<String, Option<Mark>>,
}

pub(super) fn by_majority() -> Document {
    doc! {"w": "majority", "wtimeout": 5000}
}

impl<'a> Accounts<'a> {
    pub(super) async fn read(server: &'a Client) -> Result<Self> {
        #[derive(Deserialize)]
        struct Answer {
            users: Vec<User>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct User {
            user: String,
            custom_data: Option<Data>,
        }
        #[derive(Deserialize)]
        struct Data {
            shoal: Option<Mark>,
        }
        let Answer { users } = client::ask(server, doc! {"usersInfo": 1}).await?;
        let found = users.into_iter().map(|user| (user.user, user.custom_data.and_then(|data| data.shoal))).collect();
        Ok(Self { server, found })
    }

    /// Makes a login or puts it right. It writes nothing if that is as it should be.
    pub(super) async fn ensure(&self, login: &Login, hosts: Option<&[String]>) -> Result<()> {
        let sources: Vec<Bson> = hosts.iter().map(|hosts| doc! {"clientSource": hosts.to_vec()}.into()).collect();
        let described = (installation::key()?, &login.holder, &login.password, &login.roles, &sources);
        let print = secrets::fingerprint(&serde_json::to_string(&described)?);
        let found = self.found.get(&login.name);
        if found.and_then(Option::as_ref).is_some_and(|mark| mark.print == print) {
            return Ok(());
        }
        self.ensure_role("admin", OBSERVER, doc! {"resource": {"cluster": true}, "actions": ["getParameter"]}).await?;
        for role in login.roles.iter().filter(|role| role.get_str("role").is_ok_and(|name| name == REMOVER)) {
            let database = role.get_str("db")?;
            let resource = doc! {"db": if database == "admin" { "" } else { database }, "collection": ""};
            let privilege = doc! {"resource": resource, "actions": ["remove", "dropCollection", "dropIndex"]};
            self.ensure_role(database, REMOVER, privilege).await?;
        }
        let verb = if found.is_some() { "updateUser" } else { "createUser" };
        let command = doc! {
            verb: login.name.as_str(),
            "pwd": login.password.as_str(),
            "roles": login.roles.clone(),
            "mechanisms": ["SCRAM-SHA-256"],
            "authenticationRestrictions": sources,
            "customData": {"shoal": {"holder": login.holder.as_str(), "print": print}},
            "writeConcern": by_majority(),
        };
        client::run(self.server, command).await.map(drop).with_context(|| format!("making the login {:?}", login.name))
    }

    async fn ensure_role(&self, database: &str, name: &str, privilege: Document) -> Result<()> {
        if client::run_in(self.server, database, doc! {"rolesInfo": name}).await?.get_array("roles")?.is_empty() {
            let role = doc! {"createRole": name, "privileges": [privilege], "roles": [], "writeConcern": by_majority()};
            client::run_in(self.server, database, role).await?;
        }
        Ok(())
    }

    /// Its sessions lose their rights at once.
    pub(super) async fn remove(&self, name: &str) -> Result<()> {
        let command = doc! {"dropUser": name, "writeConcern": by_majority()};
        client::run(self.server, command).await.map(drop).with_context(|| format!("removing the login {name:?}"))
    }
}
