//! Faults found in this member's data. They are files on the volume, so any of the agent's processes can record one, and
//! they outlast the pod. Each names the copy that it was found in, and does not apply to a later copy.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shoal_api::{CopyId, DataFinding, FindingReason, bounded_message, names};

use crate::{store, volume};

#[derive(Serialize, Deserialize)]
struct Record {
    copy: Option<CopyId>,
    message: String,
}

fn file(reason: FindingReason) -> PathBuf {
    Path::new(names::VOLUME_DIR).join(format!("shoal-finding-{reason:?}.json"))
}

fn present_copy() -> Option<CopyId> {
    Some(store::load(Path::new(names::VOLUME_DIR)).ok()?.copy?.id)
}

/// Reports a fault until it is [cleared](clear), or the member has a new copy. The message must quote no data.
pub(crate) fn record(reason: FindingReason, message: String) -> Result<()> {
    let message = bounded_message(message);
    if all().iter().any(|known| known.reason == reason && known.message == message) {
        return Ok(());
    }
    tracing::warn!(?reason, "{message}");
    let record = Record { copy: present_copy(), message };
    Ok(store::replace_durably(&file(reason), &serde_json::to_vec(&record)?)?)
}

pub(crate) fn clear(reason: FindingReason) -> Result<()> {
    volume::remove(&file(reason))
}

/// The findings that apply to the present copy, the most serious first.
pub(crate) fn all() -> Vec<DataFinding> {
    let read = |reason| {
        let record: Record = serde_json::from_slice(&fs::read(file(reason)).ok()?).ok()?;
        (record.copy == present_copy()).then_some(DataFinding { reason, message: record.message })
    };
    FindingReason::ALL.into_iter().filter_map(read).collect()
}

fn verified_file() -> PathBuf {
    Path::new(names::VOLUME_DIR).join("shoal-verified")
}

/// Records that all of the data has been read for the base backup of this name.
pub(crate) fn set_verified(backup: &str) -> Result<()> {
    Ok(store::replace_durably(&verified_file(), backup.as_bytes())?)
}

pub(crate) fn is_verified(backup: &str) -> bool {
    fs::read(verified_file()).is_ok_and(|name| name == backup.as_bytes())
}
