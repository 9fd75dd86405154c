//! Every kind of collection. A collection's name begins with its kind.

use anyhow::Result;
use mongodb::bson::{Document, doc};
use rand::RngExt;

use super::Generator;

const KINDS: [&str; 6] = ["plain", "collated", "clustered", "capped", "series", "view"];

impl Generator {
    /// Round 0 makes one of each kind, and so do the next three rounds together.
    pub(super) async fn create_collections(&mut self) -> Result<()> {
        for (number, kind) in (0..).zip(KINDS) {
            if self.round == 0 || (self.seed + number) % 3 == u64::from(self.round % 3) {
                let ending = self.pick(&["", ".dotted", " é"]);
                let name = format!("{kind}{}{ending}", self.round);
                self.create(kind, &name).await?;
            }
        }
        Ok(())
    }

    async fn create(&mut self, kind: &str, name: &str) -> Result<()> {
        let mut command = doc! {"create": name};
        command.extend(self.options(kind));
        if kind == "collated" || (kind != "plain" && kind != "view" && self.random.random_bool(0.4)) {
            command.insert("collation", self.collation());
        }
        // MongoDB's own initial sync aborts on this combination, as the manual's limits say.
        if self.has_secondaries && kind == "clustered" && command.contains_key("collation") {
            command.remove("expireAfterSeconds");
        }
        self.run(command).await?;
        match kind {
            "view" => Ok(()),
            "series" => {
                self.add_measurements(name).await?;
                self.add_series_index(name).await
            }
            _ => {
                // The oplog records an index on an empty collection in another way than one that has to be built.
                self.add_indexes(name, 1).await?;
                let documents = self.documents_of_every_type()?;
                self.insert(name, documents).await?;
                self.add_indexes(name, 2).await
            }
        }
    }

    fn options(&mut self, kind: &str) -> Document {
        let compressor = self.pick(&["block_compressor=zstd", "block_compressor=none", "block_compressor=zlib"]);
        let choices = match kind {
            "clustered" => vec![
                doc! {"clusteredIndex": {"key": {"_id": 1}, "unique": true}},
                doc! {"clusteredIndex": {"key": {"_id": 1}, "unique": true, "name": "by_id"}, "expireAfterSeconds": 3600},
            ],
            "capped" => vec![
                doc! {"capped": true, "size": 9001},
                doc! {"capped": true, "size": 1 << 20, "max": self.random.random_range(5..60)},
            ],
            "series" => vec![
                doc! {"timeseries": {"timeField": "at", "metaField": "sensor"}},
                doc! {"timeseries": {"timeField": "at", "metaField": "sensor", "granularity": "minutes"}, "expireAfterSeconds": 60},
                doc! {"timeseries": {"timeField": "at", "metaField": "sensor", "bucketMaxSpanSeconds": 90, "bucketRoundingSeconds": 90}},
            ],
            "view" => vec![
                doc! {"viewOn": "source", "pipeline": [{"$match": {"word": {"$gte": "reef"}}}], "collation": self.collation()},
                doc! {"viewOn": "source", "pipeline": [{"$group": {"_id": "$word", "total": {"$sum": "$serial"}}}]},
            ],
            _ => vec![
                doc! {},
                doc! {"validator": {"$jsonSchema": {"required": ["rare"]}}, "validationAction": "warn"},
                doc! {"validator": {"serial": {"$gt": 0}, "code": {"$regex": "^k", "$options": "i"}}, "validationLevel": "moderate"},
                doc! {"changeStreamPreAndPostImages": {"enabled": true}},
                doc! {"storageEngine": {"wiredTiger": {"configString": compressor}}},
                doc! {"indexOptionDefaults": {"storageEngine": {"wiredTiger": {"configString": "prefix_compression=false"}}}},
            ],
        };
        self.pick(&choices)
    }

    pub(super) async fn insert(&self, collection: &str, documents: Vec<Document>) -> Result<()> {
        self.run(doc! {"insert": collection, "documents": documents}).await.map(drop)
    }

    pub(super) async fn add_documents(&mut self, collection: &str, count: usize) -> Result<()> {
        let documents = self.documents(count)?;
        self.insert(collection, documents).await
    }

    /// In several writes, so that buckets are changed as well as made.
    pub(super) async fn add_measurements(&mut self, series: &str) -> Result<()> {
        for _ in 0..3 {
            let measurements = (0..12).map(|_| self.measurement()).collect();
            self.insert(series, measurements).await?;
        }
        Ok(())
    }
}
