//! Who may connect to the pooler, and how the pooler then logs in to the server.

use std::collections::BTreeMap;

use shoal_api::{Account, Credential, Time};

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq)]
pub(super) struct Login {
    pub(super) username: String,
    pub(super) password: String,
}

/// The pooler knows the passwords, so it needs no account of its own in the database.
#[derive(Clone, PartialEq)]
pub(super) struct Logins {
    /// For each name that a client may have connected with, the valid logins of the same User. Its own comes first.
    by_name: BTreeMap<String, Vec<Login>>,
    /// The UID of the User that each name belongs to. The owner has none.
    users: BTreeMap<String, String>,
}

impl Logins {
    /// `existing` has the UIDs of the Users that have not been deleted.
    pub(super) fn new(owner: Login, accounts: &BTreeMap<String, Account>, existing: &[String], now: Time) -> Self {
        let (mut by_name, mut users) = (BTreeMap::new(), BTreeMap::new());
        for (uid, account) in accounts.iter().filter(|(uid, _)| existing.contains(uid)) {
            let previous = account.previous.iter().filter(|_| account.previous_until.is_none_or(|until| now < until));
            let login = |one: &Credential| Login { username: one.username.clone(), password: one.password.clone() };
            let mut valid = Vec::from_iter(previous.chain([&account.current]).map(login));
            for name in Account::logins(&account.name) {
                valid.sort_by_key(|login| login.username != name);
                by_name.insert(name.clone(), valid.clone());
                users.insert(name, uid.clone());
            }
        }
        by_name.insert(owner.username.clone(), vec![owner]);
        Self { by_name, users }
    }

    /// PgBouncer's `auth_file`, which admits new clients.
    pub(super) fn auth_file(&self) -> String {
        let own = self.by_name.iter().filter_map(|(name, valid)| valid.first().filter(|login| login.username == *name));
        let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
        own.map(|login| format!("{} {}\n", quoted(&login.username), quoted(&login.password))).collect()
    }

    /// What to try at the server for a client that PgBouncer has admitted under this name, perhaps several rotations ago.
    pub(super) fn for_server(&self, name: &str) -> &[Login] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The names whose User has been deleted since `earlier`. Their clients must not inherit a later User of the same name.
    pub(super) fn revoked_since<'a>(&self, earlier: &'a Self) -> Vec<&'a str> {
        let revoked = earlier.users.iter().filter(|(name, uid)| self.users.get(*name) != Some(uid));
        revoked.map(|(name, _)| name.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// A User in the grace period of a rotation, which ends at second 10.
    fn logins(uid: &str, second: i64) -> Logins {
        let at = |second| Time::from_timestamp(second, 0).unwrap();
        let credential = |username, password| json!({"username": username, "password": password, "since": at(0)});
        let account = json!({
            "revision": "", "name": "bi", "access": "ReadOnly", "databases": [],
            "previous": credential("bi", "old"), "current": credential("bi~2", "n\"ew"), "previousUntil": at(10),
        });
        let owner = Login { username: "app".into(), password: "own".into() };
        Logins::new(owner, &[(uid.into(), from_value(account).unwrap())].into(), &["a".into(), "b".into()], at(second))
    }

    #[test]
    fn after_the_grace_period_only_open_sessions_go_on() {
        let tried = |logins: &Logins| Vec::from_iter(logins.for_server("bi").iter().map(|one| one.username.clone()));
        let (during, after) = (logins("a", 9), logins("a", 10));
        assert_eq!(during.auth_file(), "\"app\" \"own\"\n\"bi\" \"old\"\n\"bi~2\" \"n\"\"ew\"\n");
        assert_eq!(tried(&during), ["bi", "bi~2"]);
        assert_eq!(after.auth_file(), "\"app\" \"own\"\n\"bi~2\" \"n\"\"ew\"\n");
        assert_eq!(tried(&after), ["bi~2"]);
        assert!(after.revoked_since(&during).is_empty());
    }

    #[test]
    fn the_sessions_of_a_deleted_user_end_even_if_another_takes_its_name() {
        let before = logins("a", 0);
        assert_eq!(logins("b", 0).revoked_since(&before), ["bi", "bi~2"]);
        assert_eq!(logins("deleted", 0).revoked_since(&before), ["bi", "bi~2"]);
        assert!(logins("deleted", 0).for_server("bi").is_empty());
    }
}
