//! Commands that carry a tenant's documents. These stay the bytes that they are, and no error quotes them.

use std::io::{BufRead, Read};

use anyhow::{Result, anyhow, ensure};
use mongodb::{
    Client, Cursor,
    bson::{Document, RawArrayBuf, RawDocument, RawDocumentBuf, rawdoc},
    error::{Error, ErrorKind},
};

use crate::archive::worker::Inconclusive;

/// The most bytes in a document, with the server's allowance for an oplog entry's own fields.
const DOCUMENT_LIMIT: u32 = (16 << 20) + (64 << 10);
const BATCH_BYTES: usize = 4 << 20;
const BATCH_LENGTH: u32 = 2000;
pub(super) const CAPPED_POSITION_LOST: i32 = 136;
pub(super) const DUPLICATE_KEY: i32 = 11000;
/// The codes that blame the server's memory or disk, or its shutdown, and not what it was given.
const CIRCUMSTANCES: [i32; 6] = [91, 146, 292, 365, 11600, 14031];

/// The server's refusal, without its message.
#[derive(Debug, thiserror::Error)]
#[error("the server answers {name} ({code})")]
struct Refused {
    name: String,
    code: i32,
}

pub(super) fn has_code(error: &anyhow::Error, code: i32) -> bool {
    error.downcast_ref().is_some_and(|refused: &Refused| refused.code == code)
}

fn refusal(name: String, code: i32) -> anyhow::Error {
    let refused = Refused { name, code };
    if CIRCUMSTANCES.contains(&code) { Inconclusive(refused.to_string()).into() } else { refused.into() }
}

fn discreetly(error: Error) -> anyhow::Error {
    match *error.kind {
        ErrorKind::Command(refused) => refusal(refused.code_name, refused.code),
        lost @ (ErrorKind::Io(_) | ErrorKind::ServerSelection { .. } | ErrorKind::ConnectionPoolCleared { .. }) => {
            Inconclusive(format!("mongod has stopped answering, as when its memory or disk runs out: {lost}")).into()
        }
        other => anyhow!("{other}"),
    }
}

pub(super) async fn send(server: &Client, database: &str, command: RawDocumentBuf) -> Result<()> {
    let answer = server.database(database).run_raw_command(command).as_raw().await.map_err(discreetly)?;
    match answer.get_array("writeErrors") {
        Ok(errors) => Err(refusal("with a write error".into(), errors.get_document(0)?.get_i32("code")?)),
        Err(_) => Ok(()),
    }
}

/// Has the server make changes that are written as the oplog has them.
pub(super) async fn apply(server: &Client, changes: RawArrayBuf) -> Result<()> {
    send(server, "admin", rawdoc! {"applyOps": changes, "bypassDocumentValidation": true}).await
}

/// What a command finds.
pub(super) struct Found(Cursor<Document>);

impl Found {
    pub(super) async fn by(server: &Client, database: &str, command: Document) -> Result<Self> {
        let database = server.database(database);
        Ok(Self(database.run_cursor_command(command).batch_size(BATCH_LENGTH).await.map_err(discreetly)?))
    }

    pub(super) async fn next(&mut self) -> Result<Option<&RawDocument>> {
        Ok(self.0.advance().await.map_err(discreetly)?.then(|| self.0.current()))
    }

    pub(super) async fn all(mut self) -> Result<Vec<Document>> {
        let mut all = Vec::new();
        while let Some(document) = self.next().await? {
            all.push(document.try_into()?);
        }
        Ok(all)
    }
}

/// As many documents as one command takes.
#[derive(Default)]
pub(super) struct Batch {
    documents: RawArrayBuf,
    length: u32,
}

impl Batch {
    /// Returns the earlier ones, if this has no room beside them.
    pub(super) fn add(&mut self, document: &RawDocument) -> Option<RawArrayBuf> {
        let size = self.documents.as_bytes().len() + document.as_bytes().len();
        let full = if self.length >= BATCH_LENGTH || size > BATCH_BYTES { self.take() } else { None };
        self.documents.push(document);
        self.length += 1;
        full
    }

    pub(super) fn take(&mut self) -> Option<RawArrayBuf> {
        let Self { documents, length } = std::mem::take(self);
        (length > 0).then_some(documents)
    }
}

/// The next of documents that lie end to end.
pub(super) fn read(from: &mut impl BufRead) -> Result<Option<RawDocumentBuf>> {
    if from.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut prefix = [0; 4];
    from.read_exact(&mut prefix)?;
    let size = u32::from_le_bytes(prefix);
    ensure!((5..=DOCUMENT_LIMIT).contains(&size), "the archive holds a document of {size} bytes, which cannot be");
    let mut bytes = vec![0; size as usize];
    prefix.as_slice().chain(from).read_exact(&mut bytes)?;
    Ok(Some(RawDocumentBuf::from_bytes(bytes)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_documents_of_a_possible_size_are_read() {
        let one = rawdoc! {"a": 1};
        let two = one.as_bytes().repeat(2);
        let mut from = two.as_slice();
        assert_eq!([(); 3].map(|()| read(&mut from).unwrap()), [Some(one.clone()), Some(one), None]);
        for mut bad in [&two[..2], &two[..7], &[0xff; 8], &[0; 8]] {
            assert!(read(&mut bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_large_document_travels_alone() {
        let (small, large) = (rawdoc! {"a": 1}, rawdoc! {"a": "x".repeat(BATCH_BYTES)});
        let mut batch = Batch::default();
        let sent = [&large, &small, &small, &large].map(|one| batch.add(one).map(|full| full.into_iter().count()));
        assert_eq!(sent, [None, Some(1), None, Some(2)]);
    }
}
