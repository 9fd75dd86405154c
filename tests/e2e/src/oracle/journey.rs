//! The paths that an oracle's data takes: Backup, clone, point-in-time recovery, drill, import, restore in place and upgrade.

use anyhow::{Context, Result};
use chrono::{SecondsFormat, Utc};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use shoal_lab::Engine;

use super::{Description, Oracle, Way, compare};
use crate::{Db, Tenant, check_mentions, ensure_eq, step, text, until};

/// The rounds of changes after the base backup.
const ROUNDS: u32 = 3;

/// A database that an oracle has filled, and its state after each round.
pub struct Recorded {
    pub db: Db,
    plan: String,
    /// A restore's target, and what it must give. The first is the base backup.
    states: Vec<(Value, Description)>,
}

/// Sends an oracle's data down every path. `seed` picks the states to return to.
pub async fn check(tenant: &Tenant, oracle: &impl Oracle, seed: u64) -> Result<()> {
    let recorded = Recorded::generate(tenant, oracle).await?;
    recorded.check_restores(oracle, seed).await?;
    step("drill", recorded.check_drill(&["matches"])).await?;
    step("import", oracle.check_import(&recorded.db, &recorded.plan)).await?;
    step("restore in place", recorded.check_restore_in_place(oracle, seed)).await?;
    step("upgrade", recorded.check_upgrade(oracle)).await
}

impl Recorded {
    /// Makes the Database `source`, with a base backup after round 0.
    pub async fn generate(tenant: &Tenant, oracle: &impl Oracle) -> Result<Self> {
        let plan = tenant.offer_backed(oracle.engine(), oracle.plan(tenant).await?).await?;
        let mut spec = oracle.spec();
        spec["backups"] = json!({"schedule": "never"});
        let db = tenant.start("source", &plan, spec).await?;
        db.await_condition("Archiving=True").await?;
        let (has_log, mut states) = (matches!(oracle.engine(), Engine::PostgreSQL | Engine::MongoDB), Vec::new());
        for round in 0..=ROUNDS {
            step(&format!("generate round {round}"), oracle.generate(&db, round)).await?;
            let target = if round == 0 || !has_log {
                let name = format!("round-{round}");
                db.back_up(&name).await?;
                json!({"backupRef": {"name": name}})
            } else {
                json!({"time": Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true)})
            };
            states.push((target, step("describe", oracle.describe(&db, Way::Restore)).await?));
        }
        Ok(Self { db, plan, states })
    }

    /// Restores the Backup, a state in between and the present into new Databases.
    pub async fn check_restores(&self, oracle: &impl Oracle, seed: u64) -> Result<()> {
        let round = StdRng::seed_from_u64(seed).random_range(1..ROUNDS as usize);
        let (backup, between, last) = (&self.states[0], &self.states[round], &self.states[ROUNDS as usize]);
        let of_source = json!({"databaseRef": {"name": self.db.name}});
        let mut earlier = between.0.clone();
        if earlier["time"].is_string() {
            earlier["databaseRef"] = of_source["databaseRef"].clone();
        }
        tokio::try_join!(
            step("restore the Backup", self.check_copy(oracle, "backup", backup.0.clone(), &backup.1)),
            step("restore an earlier round", self.check_copy(oracle, "earlier", earlier, &between.1)),
            step("clone", self.check_copy(oracle, "clone", of_source, &last.1)),
        )
        .map(drop)
        .with_context(|| format!("the earlier round is {round}"))
    }

    async fn check_copy(&self, oracle: &impl Oracle, name: &str, source: Value, wanted: &Description) -> Result<()> {
        let mut spec = oracle.spec();
        (spec["source"], spec["members"], spec["deletionPolicy"]) = (source, json!(1), json!("Delete"));
        let copy = self.db.tenant.start(name, &self.plan, spec).await?;
        compare(wanted, &oracle.describe(&copy, Way::Restore).await?)?;
        copy.delete().await
    }

    /// Fails unless a drill finds the newest backup sound, in a message with these parts.
    pub async fn check_drill(&self, parts: &[&str]) -> Result<()> {
        let result = self.db.drill().await?;
        ensure_eq!((text(&result["outcome"]).as_str(), &result["message"]), ("Sound", &result["message"]));
        check_mentions(&text(&result["message"]), parts)
    }

    pub async fn check_restore_in_place(&self, oracle: &impl Oracle, seed: u64) -> Result<()> {
        let round = StdRng::seed_from_u64(!seed).random_range(1..=ROUNDS as usize);
        let (target, wanted) = &self.states[round];
        self.db.operate(json!({"restore": target})).await?;
        self.await_whole(oracle).await?;
        compare(wanted, &oracle.describe(&self.db, Way::Restore).await?).with_context(|| format!("of round {round}"))
    }

    async fn check_upgrade(&self, oracle: &impl Oracle) -> Result<()> {
        let Some(version) = oracle.prepare_upgrade(&self.db).await? else { return Ok(()) };
        let before = oracle.describe(&self.db, Way::Upgrade).await?;
        self.db.edit(json!({"version": version})).await?;
        until(&format!("it runs version {version}"), || async {
            let status = self.db.status().await?;
            anyhow::ensure!(text(&status["version"]).starts_with(&version), "{}", status["conditions"]);
            Ok(())
        })
        .await?;
        self.await_whole(oracle).await?;
        compare(&before, &oracle.describe(&self.db, Way::Upgrade).await?)
    }

    async fn await_whole(&self, oracle: &impl Oracle) -> Result<()> {
        self.db.await_whole(oracle.spec()["members"].as_u64().unwrap_or(1) as usize).await
    }
}
