//! Undoes changes in the server that would break a connection Secret. PostgreSQL lets every role change its own password and
//! every owner close its database, and it has no trigger for either. So the leader reads the catalogs once a second.

mod drift;
mod scram;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use shoal_api::{NoticeReason, names::keys};
use tokio::{task::JoinSet, time::sleep};

use self::drift::{Holder, Login, Repair, Role};
use super::{Postgres, session::Session};
use crate::{
    secrets,
    setup::{Arrangement, notices},
};

const PERIOD: Duration = Duration::from_secs(1);

/// The task, and the arrangement that it enforces. Dropping it cancels it.
pub(super) struct Watch(Arc<Arrangement>, JoinSet<Result<Infallible>>);

impl Postgres {
    /// Keeps the task running while this member leads and the owner's password is in force.
    pub(super) fn watch_logins(&mut self) {
        let session = self.server().and_then(|server| server.session()).ok();
        let Some(session) = session.filter(|_| self.config.open && self.leading.barrier().is_some()) else {
            return self.leading.logins = None;
        };
        let arrangement = &self.config.arrangement;
        if let Some(Watch(enforced, task)) = &mut self.leading.logins {
            match task.try_join_next() {
                None if Arc::ptr_eq(enforced, arrangement) => return,
                Some(Ok(Err(error))) => tracing::warn!("cannot check the logins: {error:#}"),
                _ => {}
            }
        }
        let task = JoinSet::from_iter([enforce(session, arrangement.clone())]);
        self.leading.logins = Some(Watch(arrangement.clone(), task));
    }
}

fn expected(arrangement: &Arrangement) -> Result<Vec<Login>> {
    let (name, password) = (secrets::read(keys::USERNAME)?, secrets::read(keys::PASSWORD)?);
    let mut logins = vec![Login { name, password, valid_until: None, holder: Holder::Owner }];
    for account in arrangement.users.iter().flat_map(BTreeMap::values).flatten() {
        let previous = account.previous.iter().map(|credential| (credential, account.previous_until));
        logins.extend([(&account.current, None)].into_iter().chain(previous).map(|(credential, valid_until)| Login {
            name: credential.username.clone(),
            password: credential.password.clone(),
            valid_until,
            holder: Holder::User { revision: account.revision.clone(), is_second: credential.username != account.name },
        }));
    }
    Ok(logins)
}

/// It reads through the monitor's `session`, and so takes no connection of its own until there is something to repair.
async fn enforce(session: Arc<Session>, arrangement: Arc<Arrangement>) -> Result<Infallible> {
    let (logins, database) = (expected(&arrangement), secrets::read(keys::DATABASE));
    sleep(PERIOD).await;
    let (logins, database) = (logins?, database?);
    let databases: Vec<String> = arrangement.setup.kept_databases().into_iter().map(|kept| kept.name).collect();
    let (read_roles, read_closures) =
        (session.prepare(include_str!("roles.sql")).await?, session.prepare(include_str!("closures.sql")).await?);
    // The verifier that each login's password was last found to match. Checking one takes milliseconds.
    let mut verified = BTreeMap::<&str, String>::new();
    loop {
        let rows = session.query(&read_roles, &[&database]).await?;
        let roles: Vec<Role> = rows.iter().map(Role::read).collect::<Result<_>>()?;
        let mut repairs = Vec::new();
        for login in &logins {
            let Some(role) = login.find(&roles) else {
                // The notice has the steward run, which creates the role again.
                if !roles.iter().any(|role| role.name == login.name) && verified.remove(&*login.name).is_some() {
                    let message = format!("Role {:?} was dropped, and is created again for its Secret.", login.name);
                    notices::raise(NoticeReason::LoginRestored, message);
                }
                continue;
            };
            let mut has_password = verified.get(&*login.name) == Some(&role.verifier);
            if !has_password && scram::matches(&role.verifier, &login.password) {
                verified.insert(&login.name, role.verifier.clone());
                has_password = true;
                tokio::task::yield_now().await;
            }
            repairs.extend(login.repair(role, has_password));
        }
        for row in session.query(&read_closures, &[&databases]).await? {
            let (name, undone): (&str, &str) = (row.try_get(0)?, row.try_get(1)?);
            let message = format!("Undid {undone} on database {name:?}, because connection Secrets lead to it.");
            repairs.push(Repair { statements: row.try_get(2)?, message });
        }
        for Repair { statements, message } in repairs {
            match Session::durable("postgres").await?.run(&statements).await {
                Ok(()) => notices::raise(NoticeReason::LoginRestored, message),
                Err(error) => tracing::warn!("cannot restore a login: {error:#}"),
            }
        }
        sleep(PERIOD).await;
    }
}
