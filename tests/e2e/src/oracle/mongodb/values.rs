//! Values of every BSON type, and the documents that hold them.

use anyhow::{Context, Result};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, DateTime, Document, JavaScriptCodeWithScope, Regex, Timestamp, bson, doc};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Generator;

const WORDS: [&str; 10] = ["reef", "Reef", "côte", "cote", "Straße", "strasse", "10", "9", "魚", "two words"];

/// A deprecated type that the driver can only read.
fn database_pointer() -> Result<Bson> {
    let bytes = [&[26, 0, 0, 0, 0x0c, b'p', 0, 2, 0, 0, 0, b'c', 0][..], &[7; 12], &[0]].concat();
    Document::from_reader(bytes.as_slice())?.remove("p").context("the pointer is missing")
}

fn binary(subtype: u8, bytes: Vec<u8>) -> Bson {
    Binary { subtype: BinarySubtype::from(subtype), bytes }.into()
}

fn decimal(text: &str) -> Result<Bson> {
    Ok(Bson::Decimal128(text.parse()?))
}

/// One value of each type that an `_id` can have. No two are equal under any collation.
pub(super) fn ids() -> Result<Vec<Bson>> {
    Ok(vec![
        Bson::MinKey,
        Bson::MaxKey,
        Bson::Null,
        true.into(),
        f64::NAN.into(),
        f64::NEG_INFINITY.into(),
        (-0.0).into(),
        (-2.5).into(),
        i32::MIN.into(),
        i64::MAX.into(),
        decimal("-1.10")?,
        decimal("9.999999999999999999999999999999999E+6144")?,
        "Bob".into(),
        "".into(),
        "zero\0byte".into(),
        bson!({"region": "North", "number": decimal("1.0")?, "list": [1, {"a": null}]}),
        bson!({}),
        binary(0, Vec::new()),
        binary(4, vec![9; 16]),
        ObjectId::from_bytes([0xff; 12]).into(),
        DateTime::from_millis(-1).into(),
        Timestamp { time: 0, increment: 0 }.into(),
        Timestamp { time: u32::MAX, increment: 1 }.into(),
        Bson::JavaScriptCode("return 1".into()),
        JavaScriptCodeWithScope { code: "return x".into(), scope: doc! {"x": 1} }.into(),
        database_pointer()?,
    ])
}

/// Those, and the types and shapes that only other fields can have.
pub(super) fn all() -> Result<Vec<Bson>> {
    let deep =
        (0..90).fold(bson!(1), |inner, level| if level % 2 == 0 { bson!({"in": inner}) } else { bson!([inner]) });
    let others = [
        Bson::Undefined,
        Bson::Symbol("symbol".into()),
        Regex { pattern: "^a.*$".try_into()?, options: "im".try_into()? }.into(),
        bson!([]),
        bson!([1, [2, [null]], {"a": "b"}]),
        bson!({"dotted.name": 1, "$dollar": 2, "": 3}),
        bson!({"$ref": "other", "$id": 5}),
        decimal("NaN")?,
        decimal("-0E-6176")?,
        f64::from_bits(1).into(),
        DateTime::MAX.into(),
        DateTime::MIN.into(),
        deep,
    ];
    let binaries = [1, 2, 3, 5, 0x80].map(|subtype| binary(subtype, vec![subtype; 16]));
    Ok(ids()?.into_iter().chain(others).chain(binaries).collect())
}

impl Generator {
    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())].clone()
    }

    pub(super) fn value(&mut self) -> Result<Bson> {
        Ok(self.pick(&all()?))
    }

    pub(super) fn word(&mut self) -> &'static str {
        self.pick(&WORDS)
    }

    /// A new document that every kind of index takes. `serial` is unique. `code` is unique only byte by byte, since two
    /// neighbours differ in case alone. `at` is long past, so every TTL index finds the document expired.
    pub(super) fn document(&mut self) -> Result<Document> {
        self.serial += 1;
        let code = format!("{}{}", if self.serial % 2 == 0 { "Key" } else { "key" }, self.serial / 2);
        let (x, y) = (self.random.random_range(-80.0..80.0), self.random.random_range(-80.0..80.0));
        let mut document = doc! {
            "_id": format!("Id{}", self.serial),
            "serial": self.serial,
            "code": code,
            "word": self.word(),
            "tags": WORDS.sample(&mut self.random, 3).copied().collect::<Vec<_>>(),
            "nested": {"word": self.word(), "amount": self.random.random_range(0..100)},
            "place": {"type": "Point", "coordinates": [x, y]},
            "flat": [x, y],
            "at": DateTime::from_millis(self.random.random_range(0..1_000_000_000_000)),
            "any": self.value()?,
        };
        if self.random.random_bool(0.5) {
            document.insert("rare", self.random.random_range(0..5));
        }
        Ok(document)
    }

    pub(super) fn documents(&mut self, count: usize) -> Result<Vec<Document>> {
        (0..count).map(|_| self.document()).collect()
    }

    /// Documents that have every value between them, in `_id` too.
    pub(super) fn documents_of_every_type(&mut self) -> Result<Vec<Document>> {
        let mut ids = ids()?.into_iter();
        let with = |value: Bson| {
            let mut document = self.document()?;
            document.insert("any", value);
            document.extend(ids.next().map(|id| ("_id".to_owned(), id)));
            Ok(document)
        };
        all()?.into_iter().map(with).collect()
    }

    /// A measurement for a time series. Some are outside the years that a bucket's `_id` can hold.
    pub(super) fn measurement(&mut self) -> Document {
        self.serial += 1;
        let start =
            self.pick(&[1_700_000_000_000, 1_700_000_000_000, 1_700_000_000_000, -86_400_000, 5_000_000_000_000]);
        doc! {
            "_id": self.serial,
            "at": DateTime::from_millis(start + self.random.random_range(0..600_000)),
            "sensor": {"word": self.pick(&WORDS[..3])},
            "reading": self.pick(&[bson!(1), bson!(2.5), bson!(7_i64), bson!("off"), bson!({"a": [1, 2]})]),
            "serial": self.serial,
        }
    }
}
