//! Every kind of index and every option, crossed with collations.

use anyhow::Result;
use mongodb::bson::{Document, doc};
use rand::RngExt;

use super::{Generator, describe};

/// Whether a kind of index can compare by a collation.
#[derive(Clone, Copy, PartialEq)]
enum Compares {
    ByAny,
    /// It takes no collation, or its keys are unique only without one.
    Bytes,
}

fn kinds() -> Vec<(Document, Compares)> {
    use Compares::{ByAny, Bytes};
    vec![
        (doc! {"key": {"code": 1}, "unique": true}, Bytes),
        (doc! {"key": {"word": "text", "tags": "text"}, "weights": {"word": 5}, "default_language": "french"}, Bytes),
        (doc! {"key": {"word": 1}}, ByAny),
        (doc! {"key": {"serial": -1, "word": 1.0}, "unique": true}, ByAny),
        (doc! {"key": {"tags": 1, "nested.amount": -1_i64}}, ByAny),
        (doc! {"key": {"rare": 1}, "sparse": true}, ByAny),
        (doc! {"key": {"word": -1}, "partialFilterExpression": {"nested.word": {"$gt": "d"}}}, ByAny),
        (doc! {"key": {"at": 1}, "expireAfterSeconds": 60}, ByAny),
        (doc! {"key": {"nested.word": "hashed"}}, ByAny),
        (doc! {"key": {"word": 1, "serial": "hashed"}}, ByAny),
        (doc! {"key": {"place": "2dsphere", "word": 1}}, ByAny),
        (doc! {"key": {"place": "2dsphere"}, "2dsphereIndexVersion": 2}, ByAny),
        (doc! {"key": {"flat": "2d"}, "bits": 20, "min": -90.0, "max": 90.0}, Bytes),
        (doc! {"key": {"nested.$**": 1}}, ByAny),
        (doc! {"key": {"$**": 1}, "wildcardProjection": {"nested": 1, "tags": 1}}, ByAny),
        (doc! {"key": {"serial": 1, "nested.$**": 1}}, ByAny),
        (doc! {"key": {"rare": 1, "$**": "text"}, "language_override": "tongue", "textIndexVersion": 2}, Bytes),
        (
            doc! {"key": {"nested.amount": 1}, "storageEngine": {"wiredTiger": {"configString": "prefix_compression=false"}}},
            ByAny,
        ),
        (doc! {"key": {"nested.word": 1}, "background": true}, ByAny),
        (doc! {"key": {"code": -1, "serial": 1}, "v": 1}, Bytes),
    ]
}

impl Generator {
    pub(super) fn collation(&mut self) -> Document {
        self.pick(&[
            doc! {"locale": "en", "strength": 2},
            doc! {"locale": "fr_CA", "strength": 2, "caseLevel": true},
            doc! {"locale": "de@collation=phonebook", "strength": 1, "numericOrdering": true},
            doc! {"locale": "da", "caseFirst": "upper", "normalization": true},
            doc! {"locale": "zh", "strength": 2, "alternate": "shifted", "maxVariable": "space"},
        ])
    }

    /// Builds one index of each of so many kinds that the collection lacks.
    pub(super) async fn add_indexes(&mut self, collection: &str, count: usize) -> Result<()> {
        let present = describe::indexes(&self.database, collection).await?;
        let mut names: Vec<String> =
            present.iter().filter_map(|index| Some(index.get_str("name").ok()?.into())).collect();
        let (kinds, mut indexes) = (kinds(), Vec::new());
        for _ in 0..count {
            // A third are of the two kinds that most often need the simple collation.
            let among = if self.random.random_bool(0.33) { 2 } else { kinds.len() };
            let number = self.random.random_range(0..among);
            let (mut index, compares) = kinds[number].clone();
            // A collection can have only one text index.
            let name = if index.to_string().contains("\"text\"") { "text".to_owned() } else { format!("kind{number}") };
            // MongoDB 7 refuses a TTL index on a capped collection.
            let is_refused = index.contains_key("expireAfterSeconds") && collection.starts_with("capped");
            if names.contains(&name) || is_refused {
                continue;
            }
            names.push(name.clone());
            index.insert("name", name);
            match (compares, self.random.random_range(0..3)) {
                _ if index.contains_key("v") => None,
                (Compares::Bytes, _) | (_, 0) => index.insert("collation", doc! {"locale": "simple"}),
                (_, 1) => index.insert("collation", self.collation()),
                _ => None,
            };
            if self.random.random_bool(0.15) {
                index.insert("hidden", true);
            }
            indexes.push(index);
        }
        if !indexes.is_empty() {
            self.run(doc! {"createIndexes": collection, "indexes": indexes}).await?;
        }
        Ok(())
    }

    pub(super) async fn add_series_index(&mut self, series: &str) -> Result<()> {
        let mut index = self.pick(&[
            doc! {"key": {"sensor.word": 1, "at": -1}},
            doc! {"key": {"serial": 1}},
            doc! {"key": {"at": 1}, "partialFilterExpression": {"serial": {"$gt": 5}}},
            doc! {"key": {"sensor.word": "hashed"}},
        ]);
        index.insert("name", "chosen");
        if !index.contains_key("partialFilterExpression") && self.random.random_bool(0.5) {
            index.insert("collation", doc! {"locale": "simple"});
        }
        self.run(doc! {"createIndexes": series, "indexes": [index]}).await.map(drop)
    }
}
