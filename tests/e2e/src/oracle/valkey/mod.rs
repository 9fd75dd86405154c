//! The oracle for Valkey and Redis. It reads each value with its type's own commands, and never with `DUMP`.

mod describe;
mod generate;
mod streams;
mod values;

use std::{ops::RangeInclusive, time::Duration};

use anyhow::{Context, Result};
pub use describe::describe;
use futures::future::try_join_all;
pub use generate::{LARGE_KINDS, large_key};
use redis::{Cmd, aio::MultiplexedConnection};
use serde_json::{Value, json};
use shoal_lab::Engine;
use shoal_testkit::Route;

use super::{Description, Oracle, Way, compare};
use crate::{Db, PATIENCE, command, until, with_memory};

/// The most commands in one pipeline.
const PIPELINE: usize = 200;
/// How many sessions read the keys side by side.
const READERS: usize = 8;

pub struct KeyValue {
    pub engine: Engine,
    pub seeds: RangeInclusive<u64>,
}

/// Runs the commands in order, and fails at the first that the server refuses.
pub async fn run(session: &MultiplexedConnection, commands: &[Cmd]) -> Result<()> {
    let mut session = session.clone();
    session.set_response_timeout(PATIENCE);
    for chunk in commands.chunks(PIPELINE) {
        let mut pipeline = redis::pipe();
        chunk.iter().for_each(|command| _ = pipeline.add_command(command.clone()));
        pipeline.exec_async(&mut session).await.map_err(|error| {
            let first = error.clone().into_server_errors().and_then(|errors| chunk.get(errors.first()?.0));
            let packed = first.map(Cmd::get_packed_command).unwrap_or_default();
            anyhow::anyhow!("{error}, from {}", packed[..packed.len().min(200)].escape_ascii())
        })?;
    }
    Ok(())
}

async fn leader_session(db: &Db) -> Result<MultiplexedConnection> {
    until("the leader takes a write", || async {
        let mut session = db.binding().await?.redis(Route::ReadWrite).await?;
        session.set_response_timeout(Duration::from_secs(60));
        command::<()>(&session, "DEL absent").await.map(|()| session)
    })
    .await
}

impl Oracle for KeyValue {
    fn engine(&self) -> Engine {
        self.engine
    }

    async fn plan(&self, _: &crate::Tenant) -> Result<Value> {
        Ok(json!({}))
    }

    /// Backups are then taken from a replica.
    fn spec(&self) -> Value {
        json!({"members": 2, "resources": with_memory(320)})
    }

    async fn generate(&self, db: &Db, round: u32) -> Result<()> {
        let session = leader_session(db).await?;
        for seed in self.seeds.clone() {
            let commands = generate::round(self.engine, seed, round);
            run(&session, &commands).await.with_context(|| format!("with seed {seed}"))?;
        }
        // Each is several mebibytes, so only the first seeds have one.
        for seed in self.seeds.clone().take(LARGE_KINDS).filter(|_| round == 1) {
            run(&session, &large_key(seed, true)).await?;
        }
        Ok(())
    }

    async fn describe(&self, db: &Db, way: Way) -> Result<Description> {
        describe(&try_join_all((0..READERS).map(|_| leader_session(db))).await?, way).await
    }

    /// The Database is its own outside server: its Secret has all that an import needs.
    async fn check_import(&self, db: &Db, plan: &str) -> Result<()> {
        let mut spec = self.spec();
        spec["source"] = json!({"external": {"secretRef": db.status().await?["binding"]}});
        (spec["members"], spec["deletionPolicy"]) = (json!(1), json!("Delete"));
        let copy = db.tenant.start("imported", plan, spec).await?;
        compare(&self.describe(db, Way::Import).await?, &self.describe(&copy, Way::Import).await?)?;
        copy.delete().await
    }

    /// Shoal runs one major version of each engine.
    async fn prepare_upgrade(&self, _: &Db) -> Result<Option<String>> {
        Ok(None)
    }
}
