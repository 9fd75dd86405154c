//! Backups, and every way back from one.

use anyhow::Result;
use serde_json::{Value, json};
use shoal_e2e::{Db, check_mentions, ensure_eq, until};
use shoal_testkit::Route;

use super::changes::NOTE;

const BACKUP: &str = "before-release";
const IN_THE_BACKUP: [&str; 2] = [NOTE, "kept"];

/// Leaves a note that the Backup lacks.
pub async fn back_up(db: &Db) -> Result<()> {
    db.await_condition("Archiving=True").await?;
    db.write("kept").await?;
    ensure_eq!(db.back_up(BACKUP).await?["progress"], "100%");
    db.write("later").await
}

/// A new Database from this source has exactly these notes, and takes more.
async fn check_copy(db: &Db, plan: &str, name: &str, source: Value, notes: &[&str]) -> Result<()> {
    let copy = db.tenant.start(name, plan, json!({"source": source, "deletionPolicy": "Delete"})).await?;
    let session = copy.session(Route::ReadWrite).await?;
    ensure_eq!(session.notes().await?, notes);
    session.add_note("of-the-copy").await?;
    copy.delete().await
}

pub async fn restore(db: &Db, plan: &str) -> Result<()> {
    check_copy(db, plan, "restored", json!({"backupRef": {"name": BACKUP}}), &IN_THE_BACKUP).await
}

pub async fn clone(db: &Db, plan: &str) -> Result<()> {
    check_copy(db, plan, "clone", json!({"databaseRef": {"name": db.name}}), &[NOTE, "kept", "later"]).await
}

pub async fn drill(db: &Db) -> Result<()> {
    let members = db.members().await?;
    db.annotate("shoal.dev/drill", "now").await?;
    check_mentions(&db.await_condition("RestoreProven=True").await?, &["restored backup"])?;
    until("the scratch member is gone", || async {
        ensure_eq!(db.members().await?, members);
        Ok(())
    })
    .await
}

pub async fn restore_in_place(db: &Db, members: usize) -> Result<()> {
    let binding = db.binding().await?;
    db.operate(json!({"restore": {"backupRef": {"name": BACKUP}}})).await?;
    db.await_whole(members).await?;
    let session = binding.session(Route::ReadWrite).await?;
    ensure_eq!(session.notes().await?, IN_THE_BACKUP);
    session.add_note("afterwards").await
}
