//! The MongoDB oracle. Each seed fills logical databases of its own, and a description has `dbHash`, every collection's
//! options and every index's whole definition.

mod changes;
mod collections;
mod describe;
mod indexes;
mod reshaping;
mod values;

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
pub use describe::describe;
use mongodb::bson::{Document, doc};
use mongodb::{Client, Database};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use shoal_lab::Engine::{self, MongoDB};

use super::{Description, Oracle, Way};
use crate::{Db, Tenant, until, with_memory};

pub struct MongoOracle {
    pub seeds: RangeInclusive<u64>,
    /// The major version to start on. 7 is upgraded to 8 in the end.
    pub version: u32,
    /// With more than one, backups are read from a secondary.
    pub members: u32,
}

impl Oracle for MongoOracle {
    fn engine(&self) -> Engine {
        MongoDB
    }

    async fn plan(&self, tenant: &Tenant) -> Result<Value> {
        let old = tenant.publish_image("old", MongoDB, MongoDB.earlier_image()).await?;
        let new = tenant.publish_image("new", MongoDB, MongoDB.image()).await?;
        let releases = if self.version == 7 { vec![old, new] } else { vec![new] };
        Ok(json!({"releases": releases, "allowAdminUsers": true}))
    }

    /// The data has expired documents, which no server that is being described may delete.
    fn spec(&self) -> Value {
        let (parameters, resources) = (json!({"ttlMonitorEnabled": "false"}), with_memory(1024));
        json!({"version": self.version, "members": self.members, "parameters": parameters, "resources": resources})
    }

    async fn generate(&self, db: &Db, round: u32) -> Result<()> {
        generate(&administer(db).await?, self, round).await
    }

    async fn describe(&self, db: &Db, _: Way) -> Result<Description> {
        describe(&administer(db).await?).await
    }

    /// Shoal does not import MongoDB.
    async fn check_import(&self, _: &Db, _: &str) -> Result<()> {
        Ok(())
    }

    async fn prepare_upgrade(&self, db: &Db) -> Result<Option<String>> {
        if self.version != 7 {
            return Ok(None);
        }
        drop_collations(&administer(db).await?).await.map(|()| Some("8".into()))
    }
}

/// A client of a User with `access: Admin`, once it can write. The Plan must have `allowAdminUsers`.
pub async fn administer(db: &Db) -> Result<Client> {
    let name = format!("{}-admin", db.name);
    if db.tenant.find("User", &name).await?.is_none() {
        db.ask_user(&name, json!({"access": "Admin"})).await?;
    }
    let binding = db.tenant.await_user(&name).await?;
    until("the admin User logs in at the primary", || async {
        let client = binding.mongo().await?.client().clone();
        client.list_database_names().await?;
        Ok(client)
    })
    .await
}

/// Makes one round of changes for each seed.
async fn generate(client: &Client, oracle: &MongoOracle, round: u32) -> Result<()> {
    let (seeds, has_secondaries) = (&oracle.seeds, oracle.members > 1);
    for seed in seeds.clone() {
        let random = StdRng::seed_from_u64(seed << 8 | u64::from(round));
        let database = client.database(&format!("seed{seed}"));
        let mut generator =
            Generator { database, seed, round, has_secondaries, random, serial: i64::from(round) * 100_000 };
        let work = async {
            generator.create_collections().await?;
            generator.change_documents().await?;
            generator.reshape().await?;
            generator.transact(seed == *seeds.start() && round <= 1).await
        };
        work.await.with_context(|| format!("generating seed {seed}"))?;
    }
    Ok(())
}

/// One round of one seed.
struct Generator {
    database: Database,
    seed: u64,
    round: u32,
    has_secondaries: bool,
    random: StdRng,
    /// The number of the last document. No two documents of a seed have the same.
    serial: i64,
}

impl Generator {
    async fn run(&self, command: Document) -> Result<Document> {
        run(&self.database, command).await
    }
}

/// Runs a command, and fails too if the server refuses one of its writes.
pub async fn run(database: &Database, command: Document) -> Result<Document> {
    let brief: String = command.to_string().chars().take(600).collect();
    let answer = database.run_command(command).await.with_context(|| format!("running {brief}"))?;
    ensure!(!answer.contains_key("writeErrors"), "{brief} was answered with {answer}");
    Ok(answer)
}

/// The lab's 7.0 and 8.0 are built with different versions of ICU, so neither opens the other's collations. The official
/// images have the same one.
async fn drop_collations(client: &Client) -> Result<()> {
    for database in describe::databases(client).await? {
        for collection in describe::collections(&database).await? {
            let name = collection.get_str("name")?;
            if name.starts_with("system.") {
                continue;
            }
            if collection.get_document("options")?.contains_key("collation") {
                run(&database, doc! {"drop": name}).await?;
            } else if collection.get_str("type")? != "view" {
                for index in describe::indexes(&database, name).await? {
                    if index.contains_key("collation") {
                        run(&database, doc! {"dropIndexes": name, "index": index.get_str("name")?}).await?;
                    }
                }
            }
        }
    }
    Ok(())
}
