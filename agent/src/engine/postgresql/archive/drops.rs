//! Databases whose DROP had begun, and had not committed, where a replay ended.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::engine::postgresql::session::Session;

/// The first XID that was assigned after a base backup began, from the pg_controldata output for that backup.
pub(super) fn next_xid(control: &str) -> Result<String> {
    let line = control.lines().find_map(|line| line.strip_prefix("Latest checkpoint's NextXID:"));
    Ok(line.and_then(|value| value.split_once(':')).context("the control file has no NextXID")?.1.to_owned())
}

/// DROP DATABASE marks the database invalid, waits for a checkpoint, removes the files and only then commits. Other commits
/// can come between those steps, so a restore may have to stop there. The drop has not happened, so the mark is taken
/// back. If the files are gone, a restore to a time fails.
///
/// A drop from before the base backup stays as it is, because it may have discarded pages that the backup then lacked.
pub(super) async fn take_back(data: &Path, next_xid: &str, has_time: bool) -> Result<()> {
    let session = Session::local().await?;
    let query = "select oid, datname::text from pg_database
                 where datconnlimit = -2 and xmax <> '0' and age(xmax) <= age($1::text::xid)";
    for row in session.query(query, &[&next_xid]).await? {
        let (oid, name): (u32, &str) = (row.try_get(0)?, row.try_get(1)?);
        let has_files = data.join(format!("base/{oid}/PG_VERSION")).try_exists()?;
        ensure!(
            has_files || !has_time,
            "database {name} was being dropped at that time; give a time before the DROP DATABASE began"
        );
        if has_files {
            session.execute("update pg_database set datconnlimit = -1 where oid = $1", &[&oid]).await?;
        }
    }
    Ok(())
}
