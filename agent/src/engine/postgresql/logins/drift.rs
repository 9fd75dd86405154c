//! How a role differs from what its Secret needs, and what repairs that.

use anyhow::Result;
use postgres_protocol::escape::escape_identifier;
use shoal_api::Time;
use tokio_postgres::Row;

use crate::engine::postgresql::{
    accounts::{OWNER, password},
    steward::users::{Mark, SECOND},
};

/// What a Secret promises. It has no `Debug`, so that it cannot reach a log.
pub(super) struct Login {
    pub(super) name: String,
    pub(super) password: String,
    pub(super) valid_until: Option<Time>,
    pub(super) holder: Holder,
}

pub(super) enum Holder {
    Owner,
    /// The revision identifies both the User and its credentials.
    User {
        revision: String,
        is_second: bool,
    },
}

/// A row of `roles.sql`.
#[derive(Clone, Default)]
pub(super) struct Role {
    pub(super) name: String,
    comment: String,
    /// The revision of the User that it belongs to.
    revision: Option<String>,
    owns_database: bool,
    pub(super) verifier: String,
    can_log_in: bool,
    admits_no_connection: bool,
    /// In seconds since the epoch.
    valid_until: Option<f64>,
}

pub(super) struct Repair {
    pub(super) statements: String,
    /// For the Event.
    pub(super) message: String,
}

impl Role {
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            name: row.try_get(0)?,
            comment: row.try_get(1)?,
            revision: row.try_get::<_, Option<&str>>(2)?.and_then(Mark::parse).map(|mark| mark.revision),
            owns_database: row.try_get(3)?,
            verifier: row.try_get(4)?,
            can_log_in: row.try_get(5)?,
            admits_no_connection: row.try_get(6)?,
            valid_until: row.try_get(7)?,
        })
    }
}

impl Login {
    /// Its role, under whatever name. A User has none while the steward has yet to apply its revision.
    pub(super) fn find<'a>(&self, roles: &'a [Role]) -> Option<&'a Role> {
        let is_own = |role: &&Role| match &self.holder {
            Holder::Owner => role.comment == OWNER && (role.name == self.name || role.owns_database),
            Holder::User { revision, is_second } => {
                role.revision.as_ref() == Some(revision) && (role.comment == SECOND) == *is_second
            }
        };
        match roles.iter().find(|role| role.name == self.name) {
            Some(named) => Some(named).filter(is_own),
            None => roles.iter().find(is_own),
        }
    }

    /// A connection limit above 0 leaves the Secret working, and so stays.
    pub(super) fn repair(&self, role: &Role, has_password: bool) -> Option<Repair> {
        let (name, until) = (escape_identifier(&self.name), self.valid_until);
        let has_expiry = match (role.valid_until, until) {
            (Some(found), Some(wanted)) => (found - wanted.timestamp() as f64).abs() <= 1.0,
            (found, wanted) => found.is_none() && wanted.is_none(),
        };
        let mut changes = Vec::new();
        if role.name != self.name {
            changes.push(("RENAME", format!("alter role {} rename to {name};", escape_identifier(&role.name))));
        }
        let mut alter = |undone, clause: &str| changes.push((undone, format!("alter role {name} {clause};")));
        if !has_password {
            alter("PASSWORD", &password(&self.password));
        }
        if !role.can_log_in {
            alter("NOLOGIN", "login");
        }
        if !has_expiry {
            let until = until.map_or("infinity".into(), |until| until.to_rfc3339());
            alter("VALID UNTIL", &format!("valid until '{until}'"));
        }
        if role.admits_no_connection {
            alter("CONNECTION LIMIT 0", "connection limit -1");
        }
        let (undone, statements): (Vec<&str>, String) = changes.into_iter().unzip();
        let advice = match self.holder {
            _ if has_password => "",
            Holder::Owner => " To change the password, use the Database's passwordSecretRef.",
            Holder::User { .. } => " To change the password, use the User's passwordSecretRef or shoal.dev/rotate.",
        };
        let message = format!(
            "Undid ALTER ROLE ... {} on role {:?}, so that its Secret keeps working.{advice}",
            undone.join(", "),
            self.name
        );
        (!undone.is_empty()).then_some(Repair { statements, message })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login(name: &str, holder: Holder) -> Login {
        Login { name: name.into(), password: "hunter2".into(), valid_until: None, holder }
    }

    fn role(name: &str, comment: &str, revision: Option<&str>) -> Role {
        let revision = revision.map(Into::into);
        Role { name: name.into(), comment: comment.into(), revision, can_log_in: true, ..Role::default() }
    }

    #[test]
    fn each_change_that_breaks_a_secret_is_undone_and_named() {
        let (owner, sound) = (login("app", Holder::Owner), role("app", OWNER, None));
        assert!(owner.repair(&sound, true).is_none());
        for (changed, has_password, named, statement) in [
            (sound.clone(), false, "PASSWORD", r#"alter role "app" password 'SCRAM"#),
            (Role { can_log_in: false, ..sound.clone() }, true, "NOLOGIN", r#""app" login;"#),
            (Role { valid_until: Some(f64::NEG_INFINITY), ..sound.clone() }, true, "VALID UNTIL", "'infinity'"),
            (Role { admits_no_connection: true, ..sound.clone() }, true, "CONNECTION LIMIT 0", "limit -1"),
            (Role { name: "a\"b".into(), ..sound.clone() }, true, "RENAME", r#""a""b" rename to "app""#),
        ] {
            let Repair { statements, message } = owner.repair(&changed, has_password).unwrap();
            assert!(statements.contains(statement) && statements.matches(';').count() == 1, "{statements}");
            assert!(message.contains(named) && !(statements + &message).contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_previous_password_keeps_its_expiry() {
        let previous = Login { valid_until: Time::from_timestamp(100, 500_000_000), ..login("app", Holder::Owner) };
        let expiring = |valid_until| Role { valid_until, ..role("app", OWNER, None) };
        assert!(previous.repair(&expiring(Some(100.5)), true).is_none());
        assert!(previous.repair(&expiring(None), true).unwrap().statements.contains("1970-01-01T00:01:40"));
    }

    #[test]
    fn a_login_is_matched_only_with_the_role_that_was_made_for_it() {
        let roles = [
            role("earlier", OWNER, None),
            Role { owns_database: true, ..role("renamed", OWNER, None) },
            role("other", SECOND, Some("r1")),
            role("shop", "shoal user", Some("r1")),
        ];
        let user = |revision: &str, is_second| Holder::User { revision: revision.into(), is_second };
        for (login, found) in [
            (login("app", Holder::Owner), Some("renamed")),
            (login("shop", user("r1", false)), Some("shop")),
            (login("shop~2", user("r1", true)), Some("other")),
            (login("shop", user("r2", false)), None),
        ] {
            assert_eq!(login.find(&roles).map(|role| role.name.as_str()), found, "{}", login.name);
        }
    }
}
