//! What a rebuild could not put right. The leader reports it as a finding until the tenant has.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use shoal_api::{FindingReason, Time};

use super::{Record, catalog};
use crate::{engine::postgresql::session::Session, findings};

/// How long a fault is reported if no check can tell that it has been dealt with.
const NOTICE: TimeDelta = TimeDelta::days(7);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Fault {
    database: String,
    subject: Subject,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Subject {
    InvalidIndex(u32),
    /// An index that is invalid until a prepared transaction lets it be rebuilt.
    LockedIndex(u32),
    MisplacedRows(u32),
    /// Something that happened to the database at this time.
    Event(Time),
}

impl Fault {
    pub(super) fn new(database: &str, subject: Subject, message: &str) -> Self {
        Self { database: database.into(), subject, message: format!("in database {database}, {message}") }
    }

    async fn persists(&self) -> Result<bool> {
        match self.subject {
            Subject::Event(at) => Ok(Utc::now() < at + NOTICE),
            Subject::InvalidIndex(oid) | Subject::LockedIndex(oid) => {
                let (inside, query) = (
                    catalog::enter(&self.database).await?,
                    "select '' from pg_index where indexrelid = $1 and not indisvalid",
                );
                let is_invalid = !inside.texts(query, &[&oid]).await?.is_empty();
                if !is_invalid
                    || self.subject != Subject::LockedIndex(oid)
                    || catalog::is_held_by_prepared(&inside, oid).await?
                {
                    return Ok(is_invalid);
                }
                inside.interpret_as_clients().await?;
                Ok(catalog::reindex(&inside, &catalog::name_of(&inside, oid).await?).await?.is_err())
            }
            Subject::MisplacedRows(oid) => catalog::has_misplaced_rows(&self.database, oid).await,
        }
    }
}

pub(super) fn describe(faults: &[Fault]) -> String {
    let mut messages: Vec<&str> = faults.iter().map(|fault| fault.message.as_str()).collect();
    messages.dedup();
    messages.join("; ")
}

pub(super) fn report(faults: &[Fault]) -> Result<()> {
    set_finding((!faults.is_empty()).then(|| describe(faults)))
}

pub(super) fn set_finding(message: Option<String>) -> Result<()> {
    match message {
        None => findings::clear(FindingReason::IndexMismatch),
        Some(message) if findings::all().iter().any(|known| message.starts_with(&known.message)) => Ok(()),
        Some(message) => findings::record(FindingReason::IndexMismatch, message),
    }
}

/// Has a leader forget the faults that are over and report the rest. Returns whether any are left.
pub(super) async fn review() -> Result<bool> {
    let session = Session::local().await?;
    let (record, databases) = (Record::load(&session).await?, catalog::databases(&session).await?);
    let mut faults = Vec::new();
    for fault in &record.faults {
        if databases.iter().any(|database| database.name == fault.database) && fault.persists().await.unwrap_or(true) {
            faults.push(fault.clone());
        }
    }
    report(&faults)?;
    let is_faulty = !faults.is_empty();
    if faults != record.faults {
        Record { faults, ..record }.save(&session).await?;
    }
    Ok(is_faulty)
}
