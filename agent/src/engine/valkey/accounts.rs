//! The server's ACL users. They are not replicated, so every member makes its own.

use std::collections::BTreeMap;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use shoal_api::{Access, Account, CopyId, names::keys};

use super::{
    client,
    position::{Epoch, VOTER_USER},
};
use crate::secrets;

const MEMBER_RIGHTS: &str = "+ping +info +acl|users";
const STREAM_RIGHTS: &str = "+ping +psync +replconf";
/// A script that is being debugged holds up the whole server.
const NEVER: &str = "-@admin -@dangerous -script|debug";
const OWNER_RIGHTS: &str = "+info +keys +sort +sort_ro +flushall +flushdb +swapdb";

/// What is taken away comes after what is given: `@connection`, for one, has commands that pause or end other clients.
fn rights(access: Access) -> String {
    match access {
        Access::ReadOnly => format!(
            "+@read +@connection +@transaction +@pubsub +@scripting -@write -publish -spublish -script|flush \
             -script|kill -function|kill {NEVER}"
        ),
        Access::ReadWrite => format!("+@all {NEVER}"),
        Access::Owner => format!("+@all {NEVER} {OWNER_RIGHTS}"),
        Access::Admin => format!("+@all {NEVER} {OWNER_RIGHTS} +restore +client|list +slowlog|get +slowlog|len"),
    }
}

/// The rules that say all about a user. Without a password it admits no one new. Only a digest reaches the server.
fn rules(password: Option<&str>, rights: &str) -> String {
    let login = password.map_or("off".into(), |password| format!("on #{}", secrets::fingerprint(password)));
    format!("reset {login} ~* &* {rights}")
}

fn is_tenants(name: &str) -> bool {
    name != "default" && !name.starts_with("shoal-")
}

fn members_rules(rights: &str) -> Result<String> {
    Ok(rules(Some(&secrets::read(keys::REPLICATION_PASSWORD)?), rights))
}

/// Lines of the configuration. Nobody can be the default user, but the append-only file may be replayed with its rights.
pub(super) fn at_start() -> Result<String> {
    let users = [
        ("default", rules(None, "+@all")),
        (client::AGENT, rules(Some(&client::password()?), "+@all")),
        (client::MEMBER, members_rules(MEMBER_RIGHTS)?),
    ];
    Ok(users.map(|(name, rules)| format!("user {name} {rules}\n")).concat())
}

async fn put(server: &mut MultiplexedConnection, name: &str, rules: &str) -> Result<()> {
    client::run(server, &Vec::from_iter(["ACL", "SETUSER", name].into_iter().chain(rules.split(' ')))).await
}

/// Has a leader take replicas, and direct links from these voters only. With `None` it takes no replica. Deleting a user
/// ends its link.
pub(super) async fn admit_replicas(server: &mut MultiplexedConnection, led: Option<(Epoch, &[CopyId])>) -> Result<()> {
    // The stream's own user comes last, since replicas take it as the sign that the promotion is complete.
    let names = |(epoch, voters): (Epoch, &[CopyId])| {
        voters.iter().map(|voter| epoch.voter_user(voter)).chain([epoch.user()]).collect::<Vec<_>>()
    };
    let (wanted, rules) = (led.map(names).unwrap_or_default(), members_rules(STREAM_RIGHTS)?);
    for name in client::users(server).await? {
        if (name.starts_with(VOTER_USER) || Epoch::of_user(&name).is_some()) && !wanted.contains(&name) {
            client::run(server, &["ACL", "DELUSER", &name]).await?;
        }
    }
    for name in wanted {
        put(server, &name, &rules).await?;
    }
    Ok(())
}

/// Ends every tenant's sessions.
pub(super) async fn end_sessions(server: &mut MultiplexedConnection) -> Result<()> {
    for name in client::users(server).await?.iter().filter(|name| is_tenants(name)) {
        client::run(server, &["CLIENT", "KILL", "USER", name]).await?;
    }
    Ok(())
}

/// The rules of a User's logins, by name. Sessions outlast the credential that they began with, though not the User.
fn logins(account: &Account) -> BTreeMap<String, String> {
    let rights = rights(account.access);
    let retired = Account::logins(&account.name).map(|name| (name, rules(None, &rights)));
    let valid = account.previous.iter().chain([&account.current]);
    retired.into_iter().chain(valid.map(|one| (one.username.clone(), rules(Some(&one.password), &rights)))).collect()
}

/// Keeps the users of one run of the server.
#[derive(Default)]
pub(super) struct Accounts {
    /// Each User's logins, by its UID.
    users: BTreeMap<String, BTreeMap<String, String>>,
}

impl Accounts {
    /// Unless it `admits_tenants`, the server has neither the owner nor any User.
    pub(super) async fn apply(
        &mut self,
        server: &mut MultiplexedConnection,
        users: Option<&BTreeMap<String, Option<Account>>>,
        admits_tenants: bool,
    ) -> Result<()> {
        if let Some(users) = users {
            // A User whose account has yet to be fetched keeps what it has.
            self.users.retain(|uid, _| users.contains_key(uid));
            self.users.extend(users.iter().filter_map(|(uid, account)| Some((uid.clone(), logins(account.as_ref()?)))));
        }
        let mut wanted: BTreeMap<String, String> = self.users.values().flat_map(BTreeMap::clone).collect();
        let owner = rules(Some(&secrets::read(keys::PASSWORD)?), &rights(Access::Owner));
        wanted.insert(secrets::read(keys::USERNAME)?, owner);
        wanted.retain(|_, _| admits_tenants);

        for name in client::users(server).await? {
            if is_tenants(&name) && !wanted.contains_key(&name) {
                // Its sessions end with it.
                client::run(server, &["ACL", "DELUSER", &name]).await?;
            }
        }
        put(server, client::MEMBER, &members_rules(MEMBER_RIGHTS)?).await?;
        for (name, rules) in wanted.iter().filter(|(name, _)| is_tenants(name) && is_name(name)) {
            put(server, name, rules).await?;
        }
        Ok(())
    }
}

/// The server would refuse any other, and so hold up the rest.
fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|next: char| next.is_whitespace() || next.is_control())
}

/// Why a User has no login.
pub(super) fn problem(account: &Account) -> Option<String> {
    let name = &account.name;
    (!is_tenants(name) || !is_name(name))
        .then(|| format!("the server cannot have a user {name:?}; choose another name"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_access_gives_a_category_back_and_no_password_becomes_a_rule() {
        for access in [Access::ReadOnly, Access::ReadWrite, Access::Owner, Access::Admin] {
            let rules = rules(Some("x +@all nopass"), &rights(access));
            assert!(rules.split_once("-@admin").is_some_and(|(_, rest)| !rest.contains("+@")), "{rules}");
            assert!(!rules.contains("nopass"), "{rules}");
        }
    }
}
