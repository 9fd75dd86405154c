//! Parameters, Users and an import, in Valkey's terms. Every member sets itself up, so a leader only waits for that.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use shoal_api::{Account, Applied, Bytes, Engine, ImportReport, Parameters, bounded_message};

use super::{Shared, accounts, aof::repair, client, import, parameters};
use crate::{
    engine::{self, Done, Import, Setting, Usage},
    setup::Arrangement,
};

pub(super) struct Steward(pub(super) Engine, pub(super) Shared);

impl engine::Steward for Steward {
    async fn vet(&self, asked: &Parameters, memory: Bytes) -> BTreeMap<String, Result<Setting, String>> {
        parameters::vet_all(asked, memory)
    }

    async fn apply(&self, arrangement: &Arrangement) -> Result<Done> {
        // A later arrangement may overtake this one, and is then applied in its turn.
        let is_due = |tended: &Arrangement| tended == arrangement || *tended == **self.1.arrangement.borrow();
        let mut tended = self.1.tended.subscribe();
        let tended = tended.wait_for(|tended| tended.as_ref().is_some_and(|one| is_due(&one.arrangement))).await?;
        let applied = |account: &Account| Applied {
            revision: account.revision.clone(),
            problem: accounts::problem(account).map(bounded_message),
        };
        let accounts = arrangement.users.iter().filter(|_| tended.as_ref().is_some_and(|tended| !tended.is_importing));
        Ok(Done {
            problems: tended.iter().flat_map(|tended| tended.problems.clone()).collect(),
            users: accounts.flat_map(BTreeMap::values).flatten().map(applied).collect(),
        })
    }

    /// The server checks each command against the rights of that moment, and ends the sessions of a user that is removed.
    async fn sweep(&self, users: &BTreeMap<String, Option<Account>>) -> Result<bool> {
        Ok(self.1.tended.borrow().as_ref().is_some_and(|tended| tended.arrangement.users.as_ref() == Some(users)))
    }

    /// The append-only file is never more than moments behind.
    async fn flush(&self) -> Result<()> {
        Ok(())
    }

    async fn verify(&self) -> Result<()> {
        repair::verify().await
    }

    async fn usage(&self) -> Result<Usage> {
        let info = client::info(&mut client::local().await?, "default").await?;
        let count = |name| info.get(name).with_context(|| format!("INFO has no {name}"));
        Ok(Usage {
            connections: count("connected_clients")?,
            connections_limit: count("maxclients")?,
            transactions: count("total_commands_processed")?,
        })
    }

    fn memory(&self) -> Option<(u64, u64)> {
        self.1.usage.borrow().usage
    }

    async fn import(&self, import: Import<'_>) -> Result<ImportReport> {
        let failure_timeout = self.1.failure_timeout();
        let report = import::advance(self.0, failure_timeout, import).await?;
        // A client that sees the stage Done can log in.
        self.1.tended.subscribe().wait_for(|tended| tended.as_ref().is_some_and(|one| !one.is_importing)).await?;
        Ok(report)
    }
}
