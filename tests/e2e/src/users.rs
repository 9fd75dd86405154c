//! Users, and what a session may do.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_testkit::{Binding, Route};
use tokio_postgres::{Client, SimpleQueryMessage};

use crate::{Db, Tenant, check_mentions, until};

impl Db {
    /// Makes a User with this spec, less its `databaseRef`, and does not wait for it.
    pub async fn ask_user(&self, name: &str, mut spec: Value) -> Result<()> {
        spec["databaseRef"] = json!({"name": self.name});
        self.tenant.create("User", json!({"metadata": {"name": name}, "spec": spec})).await.map(drop)
    }

    pub async fn add_user(&self, name: &str, spec: Value) -> Result<Binding> {
        self.ask_user(name, spec).await?;
        self.tenant.await_user(name).await
    }
}

impl Tenant {
    /// Waits until a User is ready, and returns what its Secret says.
    pub async fn await_user(&self, name: &str) -> Result<Binding> {
        self.await_condition("User", name, "Ready=True").await?;
        Binding::read(&self.client, &self.namespace, &format!("{name}-user")).await
    }
}

/// A session through the read-write Service, once that takes one.
pub async fn log_in(binding: &Binding) -> Result<Client> {
    until(&format!("{} can log in", binding.username), || binding.connect(Route::ReadWrite)).await
}

/// The first value of the first row, as text.
pub async fn answer(session: &Client, query: &str) -> Result<String> {
    let messages = session.simple_query(query).await.with_context(|| format!("`{query}` failed"))?;
    let first =
        messages.iter().find_map(|message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None });
    Ok(first.and_then(|row| row.get(0)).unwrap_or_default().to_owned())
}

/// Fails unless each statement is refused for lack of rights.
pub async fn check_denied(session: &Client, statements: &[&str]) -> Result<()> {
    for statement in statements {
        let refusal =
            session.batch_execute(statement).await.err().with_context(|| format!("`{statement}` was allowed"))?;
        check_mentions(&format!("{refusal:?}"), &["E42501"])?;
    }
    Ok(())
}

pub async fn await_ended(session: &Client) -> Result<()> {
    until("the session is ended", || async {
        ensure!(session.is_closed(), "it is open");
        Ok(())
    })
    .await
}
