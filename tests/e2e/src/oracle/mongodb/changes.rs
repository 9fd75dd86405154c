//! Every way to change documents.

use anyhow::Result;
use mongodb::bson::{Bson, Document, bson, doc};
use rand::RngExt;

use super::{Generator, describe, values};

/// A transaction that is larger takes several entries of the oplog.
const LARGEST_ENTRY: usize = 16 << 20;

impl Generator {
    /// The collections whose names begin with one of these kinds.
    pub(super) async fn named(&self, kinds: &[&str]) -> Result<Vec<String>> {
        let all = describe::collections(&self.database).await?;
        let names = all.iter().filter_map(|collection| collection.get_str("name").ok());
        Ok(names.filter(|name| kinds.iter().any(|kind| name.starts_with(kind))).map(str::to_owned).collect())
    }

    pub(super) async fn change_documents(&mut self) -> Result<()> {
        self.add_documents("source", 8).await?;
        for name in self.named(&["plain", "collated", "clustered", "capped"]).await? {
            self.add_documents(&name, 6).await?;
            let updates = (0..5).map(|_| self.update()).collect::<Result<Vec<_>>>()?;
            self.run(doc! {"update": &name, "updates": updates}).await?;
            let deletes = [doc! {"q": self.some(11), "limit": 0}, doc! {"q": self.one()?, "limit": 1}];
            self.run(doc! {"delete": &name, "deletes": deletes.to_vec()}).await?;
            self.write_retryably(&name).await?;
        }
        for name in self.named(&["series"]).await? {
            self.add_measurements(&name).await?;
            let change =
                doc! {"q": {"sensor.word": "reef"}, "u": {"$set": {"sensor.round": self.round}}, "multi": true};
            self.run(doc! {"update": &name, "updates": [change]}).await?;
            let filter = if self.random.random_bool(0.5) {
                self.some(7)
            } else {
                doc! {"sensor.word": "côte"}
            };
            self.run(doc! {"delete": &name, "deletes": [{"q": filter, "limit": 0}]}).await?;
        }
        Ok(())
    }

    /// Selects one in so many documents.
    fn some(&mut self, every: i32) -> Document {
        doc! {"serial": {"$mod": [every, self.random.random_range(0..every)]}}
    }

    /// Selects a document by an `_id` of any type.
    fn one(&mut self) -> Result<Document> {
        Ok(doc! {"_id": {"$eq": self.pick(&values::ids()?)}})
    }

    fn update(&mut self) -> Result<Document> {
        let changes: [Bson; 8] = [
            bson!({"$set": {"any": self.value()?, "nested.word": self.word()}}),
            bson!({"$set": {"added": self.value()?}, "$unset": {"any": 1}}),
            bson!({"$inc": {"nested.amount": 1}, "$rename": {"added": "renamed"}}),
            bson!({"$push": {"tags": {"$each": [self.word()], "$position": 1, "$slice": 4}}}),
            bson!({"$pop": {"tags": 1}, "$currentDate": {"touched": {"$type": "timestamp"}}}),
            bson!({"$set": {"list.3": self.word()}}),
            bson!([{"$set": {"tags": {"$slice": ["$tags", 1]}, "copy": "$nested"}}]),
            bson!([{"$replaceWith": {"$mergeObjects": [{"_id": "$_id", "word": "$word"}, "$$ROOT"]}}]),
        ];
        Ok(match self.random.random_range(0..5) {
            0 => {
                let replacement = self.document()?;
                doc! {"q": {"_id": replacement.get("_id")}, "u": replacement, "upsert": true}
            }
            1 => {
                let mut replacement = self.document()?;
                replacement.remove("_id");
                doc! {"q": self.one()?, "u": replacement}
            }
            2 => doc! {"q": self.one()?, "u": self.pick(&changes)},
            _ => doc! {"q": self.some(3), "u": self.pick(&changes), "multi": true},
        })
    }

    /// The driver's own methods carry a session and a transaction number, which changes their entries in the oplog.
    async fn write_retryably(&mut self, name: &str) -> Result<()> {
        let collection = self.database.collection::<Document>(name);
        let documents = self.documents(3)?;
        collection.insert_many(&documents).await?;
        let id = |number: usize| doc! {"_id": documents[number].get("_id")};
        collection.find_one_and_update(id(0), doc! {"$set": {"word": self.word()}}).await?;
        collection.find_one_and_delete(id(1)).await?;
        collection.insert_one(&documents[1]).await?;
        Ok(())
    }

    /// One transaction that is aborted, and one that creates a collection and is committed.
    pub(super) async fn transact(&mut self, is_large: bool) -> Result<()> {
        let mut session = self.database.client().start_session().await?;
        let source = self.database.collection::<Document>("source");
        session.start_transaction().await?;
        source.insert_many(self.documents(2)?).session(&mut session).await?;
        session.abort_transaction().await?;

        let name = format!("transacted{}", self.round);
        session.start_transaction().await?;
        if is_large || self.random.random_bool(0.3) {
            let index = doc! {"key": {"code": 1}, "name": "code", "unique": true, "collation": {"locale": "simple"}};
            for command in [
                doc! {"create": &name, "collation": self.collation()},
                doc! {"createIndexes": &name, "indexes": [index]},
                doc! {"insert": &name, "documents": self.documents(4)?},
            ] {
                self.database.run_command(command).session(&mut session).await?;
            }
        }
        for _ in 0..if is_large { 17 } else { 1 } {
            let mut document = self.document()?;
            document.insert("filling", "x".repeat(if is_large { LARGEST_ENTRY / 16 } else { 10 }));
            source.insert_one(document).session(&mut session).await?;
        }
        source.update_many(self.some(2), doc! {"$inc": {"nested.amount": 1}}).session(&mut session).await?;
        source.delete_one(self.some(2)).session(&mut session).await?;
        session.commit_transaction().await?;
        if is_large {
            self.add_largest_document().await?;
        }
        Ok(())
    }

    async fn add_largest_document(&self) -> Result<()> {
        let mut document = doc! {"_id": self.round, "filling": ""};
        document.insert("filling", "y".repeat(LARGEST_ENTRY - document.to_vec()?.len()));
        self.database.collection::<Document>("largest").insert_one(document).await?;
        Ok(())
    }
}
