//! What a base backup sees in each database, and a drill's comparison with it.
//!
//! A backup is not one instant, so it reads the catalogs just before and just after the WAL position at which it ends,
//! and records the objects that are the same in both readings. A drill pauses its replay at that position.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use tokio::time::sleep;

use crate::{
    archive::{contents::Contents, worker::Inconclusive},
    engine::postgresql::{
        session::{Session, lossy, without_detail},
        wal::PAGE,
    },
};

/// A catalog row must print the same on the source, whatever its parameters are, as on the restored copy.
const SETTINGS: &str =
    "set extra_float_digits = 1; set bytea_output = hex; set quote_all_identifiers = off; set jit = off;
                        set lock_timeout = '2s'";
/// How many times, and how often, the statements that may be committing are looked at.
const LOOKS: (u32, Duration) = (20, Duration::from_millis(50));

/// A file's size, and when it was last written.
pub(super) type Stamp = (u64, SystemTime);

/// Each object's definition, and the first file of a relation's data.
pub(super) struct Reading(BTreeMap<String, (String, Option<PathBuf>)>);

pub(super) fn stamp(metadata: &fs::Metadata) -> Result<Stamp> {
    Ok((metadata.len(), metadata.modified()?))
}

impl Reading {
    /// Reads every database that it can. One may be dropped or renamed meanwhile, and is then among the `problems`.
    pub(super) async fn take(session: &Session, mut problems: impl FnMut(anyhow::Error)) -> Result<Self> {
        let mut objects = BTreeMap::new();
        for database in session.databases().await? {
            let read = async {
                let inside = Session::inside(&database).await?;
                inside.run(SETTINGS).await?;
                let rows = inside.query(include_str!("contents.sql"), &[]).await.map_err(without_detail)?;
                for row in rows {
                    let (name, file) = (lossy(row.try_get(0)?), row.try_get::<_, Option<&str>>(2)?.map(PathBuf::from));
                    objects.insert(format!("{name} of database {database}"), (row.try_get(1)?, file));
                }
                anyhow::Ok(())
            };
            read.await.with_context(|| format!("reading database {database}")).unwrap_or_else(&mut problems);
        }
        Ok(Self(objects))
    }

    /// The definitions, and the page count of each relation all of whose files are `known`.
    fn contents(self, data: &Path, is_known: impl Fn(&Path, Stamp) -> bool) -> Contents {
        let pages = |first: &Path| {
            let files = (0..)
                .map(|number| if number == 0 { first.to_owned() } else { first.with_extension(number.to_string()) });
            let stamps = files.map_while(|file| Some((stamp(&fs::metadata(data.join(&file)).ok()?).ok()?, file)));
            let sizes = stamps.map(|(stamp, file)| is_known(&file, stamp).then_some(stamp.0 / PAGE));
            sizes.sum::<Option<u64>>().filter(|pages| *pages > 0)
        };
        let mut contents = Contents::default();
        for (name, (definition, file)) in self.0 {
            let size = file.as_deref().and_then(pages);
            contents.0.extend(size.map(|pages| (format!("the data of {name}"), format!("{pages} pages"))));
            contents.0.insert(name, definition);
        }
        contents
    }
}

/// What a backup that has ended is to record. `copied` has each file as it was before it was copied. There is no record
/// if a commit is in the WAL that this server does not show yet.
pub(super) async fn record(
    session: &Session,
    data: &Path,
    before: Reading,
    copied: &HashMap<PathBuf, Stamp>,
) -> Result<Option<Contents>> {
    if !commits_are_visible(session).await? {
        return Ok(None);
    }
    let mut after = Reading::take(session, |error| tracing::info!("{error:#}")).await?;
    after.0.retain(|name, object| before.0.get(name) == Some(object));
    // Only a file that has not been written since is sure to have had the same size at the backup's end.
    Ok(Some(after.contents(data, |file, stamp| copied.get(file) == Some(&stamp))))
}

/// Compares a server that is paused at the end of a backup with that backup's record.
pub(super) async fn check(recorded: &Contents, data: &Path) -> Result<()> {
    let mut problem = None;
    let restored = Reading::take(&Session::local().await?, |error| problem = Some(error)).await?;
    match problem {
        Some(error) => Err(error.context(Inconclusive("the restored catalogs could not be read".into()))),
        None => recorded.check(&restored.contents(data, |_, _| true)),
    }
}

/// A leader writes a commit to the WAL before other sessions see it. This waits for the statements that may be between
/// the two. One that is still running after that is not committing, unless it waits for a replica.
async fn commits_are_visible(session: &Session) -> Result<bool> {
    let query = "select backend_xid::text, coalesce(wait_event = 'SyncRep', false) from pg_stat_activity
                 where backend_xid is not null and state !~ '^idle' and coalesce(backend_xid::text = any ($1), true)";
    let (mut running, mut is_waiting) = (None::<Vec<String>>, false);
    for _ in 0..LOOKS.0 {
        let rows = session.query(query, &[&running]).await?;
        if rows.is_empty() {
            return Ok(true);
        }
        is_waiting = rows.iter().any(|row| row.try_get(1).unwrap_or(true));
        running = Some(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?);
        sleep(LOOKS.1).await;
    }
    Ok(!is_waiting)
}
