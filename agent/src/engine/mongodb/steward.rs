//! Logical databases, Users and the feature compatibility version, in MongoDB's terms.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use mongodb::{Client, bson::doc};
use serde::Deserialize;
use shoal_api::{Account, Applied, Bytes, ImportReport, Parameters, Version, bounded_message};

use super::{
    Shared,
    accounts::{Accounts, Login, OWNER, by_majority},
    client, damage, parameters,
};
use crate::{
    engine::{self, Done, Import, Setting, Usage},
    setup::Arrangement,
};

pub(super) struct Steward(pub(super) Shared);

impl engine::Steward for Steward {
    async fn vet(&self, asked: &Parameters, _: Bytes) -> BTreeMap<String, Result<Setting, String>> {
        asked.0.iter().map(|(name, value)| (name.clone(), parameters::vet(name, value))).collect()
    }

    /// A logical database comes into being with its first collection, so there is none to make.
    async fn apply(&self, arrangement: &Arrangement) -> Result<Done> {
        let (setup, mut done) = (&arrangement.setup, Done::default());
        let Some(users) = &arrangement.users else { return Ok(done) };
        let server = client::local().await?;
        let (accounts, hosts) = (Accounts::read(&server).await?, setup.hosts.as_deref());

        let owner = Login::of_owner(setup)?;
        let mut outcomes = vec![accounts.ensure(&owner, hosts).await];
        let mut wanted = vec![owner.name];
        for (uid, account) in users.iter().filter_map(|(uid, account)| Some((uid, account.as_ref()?))) {
            let mut problem = None;
            for login in Login::of_user(uid, account) {
                let failure = accounts.ensure(&login, hosts).await.err();
                problem = problem.or(failure.map(|error| bounded_message(format!("{error:#}"))));
                wanted.push(login.name);
            }
            done.users.push(Applied { revision: account.revision.clone(), problem });
        }
        for (name, mark) in accounts.found.iter().filter_map(|(name, mark)| Some((name, mark.as_ref()?))) {
            // A User whose account has yet to be fetched keeps what it has.
            let is_awaited = mark.holder != OWNER && users.get(&mark.holder).is_some_and(Option::is_none);
            if !wanted.contains(name) && !is_awaited {
                outcomes.push(accounts.remove(name).await);
            }
        }
        for gone in setup.databases.iter().filter(|database| database.drop) {
            let dropped = client::run_in(&server, &gone.name, doc! {"dropDatabase": 1, "writeConcern": by_majority()});
            outcomes.push(dropped.await.map(drop).with_context(|| format!("dropping database {:?}", gone.name)));
        }
        if let Some(wanted) = &setup.compatibility {
            outcomes
                .push(raise_compatibility(&server, wanted).await.context("raising the feature compatibility version"));
        }
        done.problems.extend(outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));

        // A later arrangement may overtake this one, and is then applied in its turn.
        let is_due =
            |tended: &Arrangement| tended.settings == arrangement.settings || *tended == **self.0.arrangement.borrow();
        let mut tended = self.0.tended.subscribe();
        let tended =
            tended.wait_for(|tended| tended.as_ref().is_some_and(|tended| is_due(&tended.arrangement))).await?;
        done.problems.extend(tended.iter().flat_map(|tended| tended.problems.clone()));
        Ok(done)
    }

    /// The server checks each command against the rights of that moment.
    async fn sweep(&self, _: &BTreeMap<String, Option<Account>>) -> Result<bool> {
        Ok(true)
    }

    async fn flush(&self) -> Result<()> {
        client::run(&client::local().await?, doc! {"fsync": 1}).await.map(drop)
    }

    async fn verify(&self) -> Result<()> {
        damage::check(damage::Server::Running).await.map(drop)
    }

    async fn usage(&self) -> Result<Usage> {
        #[derive(Deserialize)]
        struct Status {
            connections: Connections,
            opcounters: Counters,
        }
        #[derive(Deserialize)]
        struct Connections {
            current: u64,
            available: u64,
        }
        #[derive(Deserialize)]
        struct Counters {
            insert: u64,
            query: u64,
            update: u64,
            delete: u64,
            command: u64,
        }
        let brief = doc! {"serverStatus": 1, "metrics": 0, "wiredTiger": 0, "locks": 0, "repl": 0};
        let Status { connections, opcounters: done } = client::ask(&client::local().await?, brief).await?;
        Ok(Usage {
            connections: connections.current,
            connections_limit: connections.current + connections.available,
            transactions: done.insert + done.query + done.update + done.delete + done.command,
        })
    }

    async fn import(&self, _: Import<'_>) -> Result<ImportReport> {
        bail!("Shoal does not import MongoDB")
    }
}

/// It is never lowered. One that was cut short is still at the earlier version, and is taken up again.
async fn raise_compatibility(server: &Client, wanted: &str) -> Result<()> {
    if client::compatibility(server).await?.numbers().lt(wanted.parse::<Version>()?.numbers()) {
        client::run(server, doc! {"setFeatureCompatibilityVersion": wanted, "confirm": true}).await?;
    }
    Ok(())
}
