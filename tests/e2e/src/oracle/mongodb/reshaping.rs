//! Every way to alter, rename, replace and drop collections and indexes.

use anyhow::{Result, ensure};
use mongodb::bson::{Bson, Document, doc};

use super::{Generator, describe, run};

#[derive(Clone, Copy)]
enum Step {
    AddIndexes,
    HideAndDropIndexes,
    MakeIndexUnique,
    AbortIndexBuild,
    TightenValidator,
    Rename,
    RenameAcrossDatabases,
    ConvertToCapped,
    ResizeCapped,
    ReplaceByAggregation,
    AlterSeries,
    AlterView,
    DropAndCreateAgain,
    DropDatabase,
    StoreFunction,
}

use Step::*;

const STEPS: [Step; 15] = [
    AddIndexes,
    ResizeCapped,
    Rename,
    MakeIndexUnique,
    AlterSeries,
    RenameAcrossDatabases,
    HideAndDropIndexes,
    ConvertToCapped,
    AlterView,
    TightenValidator,
    ReplaceByAggregation,
    DropDatabase,
    AbortIndexBuild,
    DropAndCreateAgain,
    StoreFunction,
];
/// Three rounds of the oplog take every step once, and three seeds do before the base backup.
const STEPS_PER_ROUND: usize = 5;

impl Generator {
    pub(super) async fn reshape(&mut self) -> Result<()> {
        let first = (self.seed % 3) as usize + self.round as usize;
        for step in STEPS.into_iter().cycle().skip(first * STEPS_PER_ROUND).take(STEPS_PER_ROUND) {
            self.take(step).await?;
        }
        Ok(())
    }

    async fn one_of(&mut self, kinds: &[&str]) -> Result<String> {
        let names = self.named(kinds).await?;
        Ok(self.pick(&names))
    }

    async fn rename(&self, from: String, to: String) -> Result<()> {
        let command = doc! {"renameCollection": from, "to": to, "dropTarget": true};
        run(&self.database.client().database("admin"), command).await.map(drop)
    }

    /// A new collection with a collation, documents and indexes.
    async fn scratch(&mut self, stem: &str) -> Result<String> {
        let (name, collation) = (format!("{stem}{}", self.round), self.collation());
        self.run(doc! {"create": &name, "collation": collation}).await?;
        self.add_documents(&name, 6).await?;
        self.add_indexes(&name, 1).await.map(|()| name)
    }

    async fn take(&mut self, step: Step) -> Result<()> {
        let (name, own) = (self.one_of(&["plain", "collated", "clustered"]).await?, self.database.name().to_owned());
        let other = self.database.client().database(&format!("{own}-other"));
        let commands = match step {
            AddIndexes => return self.add_indexes(&name, 3).await,
            HideAndDropIndexes => self.hide_and_drop(&name).await?,
            MakeIndexUnique => {
                let index = doc! {"key": {"code": 1, "rare": 1}, "name": "later", "collation": {"locale": "simple"}};
                let expiring = doc! {"key": {"touched": 1}, "name": "expiring", "expireAfterSeconds": 5};
                let name = self.scratch("converted").await?;
                vec![
                    doc! {"createIndexes": &name, "indexes": [index, expiring]},
                    doc! {"collMod": &name, "index": {"name": "later", "prepareUnique": true}},
                    doc! {"collMod": &name, "index": {"name": "later", "unique": true}},
                    doc! {"collMod": &name, "index": {"name": "expiring", "expireAfterSeconds": 77}},
                    doc! {"collMod": &name, "index": {"name": "expiring", "prepareUnique": true}},
                ]
            }
            AbortIndexBuild => {
                let index = doc! {"key": {"absent": 1}, "name": "aborted", "unique": true};
                let refused = self.run(doc! {"createIndexes": &name, "indexes": [index]}).await;
                ensure!(refused.is_err(), "a unique index was built on duplicates");
                Vec::new()
            }
            // The documents that it has already do not pass.
            TightenValidator => {
                vec![doc! {"collMod": self.scratch("validated").await?, "validator": {"absent": {"$exists": true}}}]
            }
            Rename => return self.rename(format!("{own}.{name}"), format!("{own}.{name}-renamed")).await,
            RenameAcrossDatabases => {
                let name = self.scratch("moving").await?;
                return self.rename(format!("{own}.{name}"), format!("{}.moved", other.name())).await;
            }
            ConvertToCapped => vec![doc! {"convertToCapped": self.scratch("bounded").await?, "size": 2000}],
            // It stays over its new limits until the next insert.
            ResizeCapped => vec![doc! {"collMod": self.one_of(&["capped"]).await?, "cappedSize": 6000, "cappedMax": 4}],
            ReplaceByAggregation => {
                let (target, small) = (self.scratch("derived").await?, doc! {"$unset": "filling"});
                let series = doc! {"db": &own, "coll": "derived-series", "timeseries": {"timeField": "at"}};
                let aggregate =
                    |pipeline: Vec<Document>| doc! {"aggregate": "source", "pipeline": pipeline, "cursor": {}};
                vec![
                    aggregate(vec![small.clone(), doc! {"$out": &target}]),
                    aggregate(vec![small, doc! {"$set": {"merged": true}}, doc! {"$merge": &target}]),
                    aggregate(vec![doc! {"$project": {"at": 1, "word": 1}}, doc! {"$out": series}]),
                ]
            }
            AlterSeries => {
                let name = self.one_of(&["series"]).await?;
                let span =
                    doc! {"bucketMaxSpanSeconds": 100_000 + self.round, "bucketRoundingSeconds": 100_000 + self.round};
                vec![doc! {"collMod": &name, "timeseries": span}, doc! {"collMod": &name, "expireAfterSeconds": 500}]
            }
            AlterView => vec![
                doc! {"collMod": self.one_of(&["view"]).await?, "viewOn": "source", "pipeline": [{"$project": {"word": 1}}]},
                doc! {"create": "passing", "viewOn": "source", "pipeline": []},
                doc! {"drop": "passing"},
            ],
            DropAndCreateAgain => {
                self.run(doc! {"drop": &name}).await?;
                vec![doc! {"insert": &name, "documents": self.documents(12)?}]
            }
            DropDatabase => {
                run(&other, doc! {"insert": "doomed", "documents": [{"_id": 1}]}).await?;
                run(&other, doc! {"dropDatabase": 1}).await?;
                return run(&other, doc! {"insert": "reborn", "documents": [{"_id": 2}]}).await.map(drop);
            }
            StoreFunction => {
                let function =
                    doc! {"_id": format!("f{}", self.round), "value": Bson::JavaScriptCode("() => 1".into())};
                vec![doc! {"insert": "system.js", "documents": [function]}]
            }
        };
        for command in commands {
            self.run(command).await?;
        }
        Ok(())
    }

    async fn hide_and_drop(&self, collection: &str) -> Result<Vec<Document>> {
        let indexes = describe::indexes(&self.database, collection).await?;
        let names = indexes.iter().filter_map(|index| index.get_str("name").ok());
        let mut names = names.filter(|name| name.starts_with("kind"));
        let hide = names.next().map(|name| doc! {"collMod": collection, "index": {"name": name, "hidden": true}});
        let drop = names.next().map(|name| doc! {"dropIndexes": collection, "index": name});
        Ok(hide.into_iter().chain(drop).collect())
    }
}
