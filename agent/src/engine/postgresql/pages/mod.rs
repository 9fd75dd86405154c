//! Finds pages that fail their checksums or have been zeroed, and reports them as a finding.

mod reader;
mod zeroed;

use std::{
    fs::File,
    io::{self, BufRead, ErrorKind},
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use shoal_api::FindingReason::DataDamaged;
use tokio::{
    sync::oneshot,
    task::JoinSet,
    time::{Instant, timeout},
};
use tokio_postgres::types::PgLsn;
use walkdir::WalkDir;

use self::reader::RelationFile;
pub(super) use self::reader::{BadPage, Pass, Verified};
use super::{Installation, session::Session};
use crate::{findings, secrets, store, volume};

/// In the pod's scratch folder: the bad page that was found last.
const LAST_FOUND: &str = "bad-page.json";
/// A member whose clone has met a bad page creates this replication slot on the leader, to have it verify its pages. The
/// server itself counts no failure where a clone finds only one in a file.
pub(super) const REQUEST_SLOT: &str = "verify_pages";
/// How often a known bad page is read again. It goes when its table is dropped or rewritten, or the page is overwritten.
const RECHECK: Duration = Duration::from_secs(30);
const NAMING: Duration = Duration::from_secs(10);

/// Names a bad page and its relation.
pub(super) async fn describe(page: &BadPage) -> String {
    let owner = timeout(NAMING, owner(page)).await.ok().and_then(Result::ok);
    format!("{page}{}", owner.map(|owner| format!(", in {owner}")).unwrap_or_default())
}

/// Records a bad page as a finding, and returns its description.
pub(super) async fn report(page: &BadPage) -> Result<String> {
    let message = describe(page).await;
    store::replace_private(&secrets::file(LAST_FOUND), &serde_json::to_vec(page)?)?;
    findings::record(DataDamaged, message.clone()).map(|()| message)
}

/// Clears the finding.
pub(super) fn report_sound() -> Result<()> {
    volume::remove(&secrets::file(LAST_FOUND)).and_then(|()| findings::clear(DataDamaged))
}

/// The page that was reported last, if it is still bad.
fn known(data: &Path) -> Option<BadPage> {
    serde_json::from_str::<BadPage>(&secrets::read(LAST_FOUND).ok()?).ok().filter(|known| known.persists(data))
}

/// The relation that a page belongs to.
async fn owner(page: &BadPage) -> Result<String> {
    let file = RelationFile::parse(&page.file).context("it is no relation's")?;
    let query = "select datname::text from pg_database where oid = $1";
    let database = Session::local().await?.texts(query, &[&file.database]).await?.pop();
    let session = Session::inside(database.as_deref().unwrap_or("postgres")).await?;
    let query = "select (pg_identify_object('pg_class'::regclass, id, 0)).type || ' ' || id
                 from pg_filenode_relation(case when $2 then 0 else 1664 end::oid, $1) as id";
    let relation = session.texts(query, &[&file.filenode, &database.is_some()]).await?.concat();
    Ok(database.map_or(relation.clone(), |database| format!("{relation} of database {database}")))
}

/// The first bad page in a data directory. It ends early, with an error, once `is_cancelled`.
fn scan(data: &Path, pass: &Pass, is_cancelled: impl Fn() -> bool) -> Result<Option<BadPage>> {
    if let Some(known) = known(data) {
        return Ok(Some(known));
    }
    let read = |entry: walkdir::Result<walkdir::DirEntry>| -> io::Result<()> {
        let entry = entry?;
        let path = entry.path().strip_prefix(data).ok().filter(|path| RelationFile::parse(path).is_some());
        let Some(path) = path else { return Ok(()) };
        let mut file = Verified::new(File::open(entry.path())?, path, pass);
        while let count @ 1.. = file.fill_buf()?.len() {
            if is_cancelled() {
                return Err(ErrorKind::Interrupted.into());
            }
            file.consume(count);
        }
        Ok(())
    };
    for entry in ["global", "base"].into_iter().flat_map(|folder| WalkDir::new(data.join(folder))) {
        match read(entry) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                let error = error.into();
                return BadPage::behind(&error).cloned().map(Some).ok_or(error);
            }
            _ => {}
        }
    }
    Ok(None)
}

/// The WAL since the last checkpoint or restartpoint. It has a full image of each page that it changes, so such a page is
/// no damage if a clone or a crash has torn it: replay has mended it in memory, and the next checkpoint writes that.
async fn recent(session: &Session) -> Result<RangeInclusive<u64>> {
    let query = "select redo_lsn, case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_insert_lsn() end
                 from pg_control_checkpoint()";
    let row = session.query_one(query, &[]).await?;
    Ok(u64::from(row.try_get::<_, PgLsn>(0)?) + 1..=row.try_get::<_, PgLsn>(1)?.into())
}

impl Pass {
    pub(super) async fn begin(session: &Session) -> Result<Self> {
        Ok(Self::new(recent(session).await?))
    }

    /// The first of the zeroed pages that had rows. It fails if there is none, and some could not be judged.
    pub(super) async fn first_lost(self, installation: &Installation) -> Result<Option<BadPage>> {
        // The pages that refer to it may have changed since, and would then be no evidence.
        let mut found = Ok(known(&installation.data).filter(|known| known.is_zeroed));
        let mut last = zeroed::LastSession::default();
        for (first, blocks) in self.into_zeroed() {
            if matches!(found, Ok(Some(_))) {
                break;
            }
            match zeroed::first_lost(installation, &mut last, &first, blocks).await {
                Ok(None) => {}
                other => found = other.with_context(|| Unjudged(first)),
            }
        }
        found
    }
}

/// A relation's zeroed pages could not be judged, as when its database is dropped meanwhile.
#[derive(Debug, thiserror::Error)]
#[error("cannot judge the zeroed pages of {}", .0.display())]
struct Unjudged(PathBuf);

/// Reads every page, and returns the first bad one. Dropping the future ends the scan.
pub(super) async fn first_bad(installation: &Installation) -> Result<Option<BadPage>> {
    let (pass, data) = (Pass::begin(&Session::local().await?).await?, installation.data.clone());
    let (sender, found) = oneshot::channel();
    // Not `spawn_blocking`, whose tasks the agent would wait for as it exits.
    std::thread::spawn(move || {
        let found = scan(&data, &pass, || sender.is_closed());
        let _ = sender.send((found, pass));
    });
    match found.await? {
        (Ok(None), pass) => pass.first_lost(installation).await,
        (found, _) => found,
    }
}

/// Reads every page, and records or clears the finding.
pub(super) async fn verify(installation: Installation) -> Result<()> {
    match first_bad(&installation).await {
        Ok(Some(page)) => report(&page).await.map(drop),
        Ok(None) => report_sound(),
        Err(error) if error.is::<Unjudged>() => {
            tracing::warn!("{error:#}");
            report_sound()
        }
        Err(error) => Err(error),
    }
}

/// Verifies the pages between backups: when the server has met a bad one, in a query or as it sent a clone, and while
/// one is known.
#[derive(Default)]
pub(super) struct Watch {
    /// The server's count of checksum failures when the last scan began.
    failures: i64,
    began: Option<Instant>,
    scan: JoinSet<()>,
}

impl Watch {
    pub(super) async fn check(&mut self, session: &Session, installation: &Installation) -> Result<()> {
        while self.scan.try_join_next().is_some() {}
        let query = "select coalesce(sum(checksum_failures), 0)::int8 from pg_stat_database";
        let failures: i64 = session.query_one(query, &[]).await?.try_get(0)?;
        self.failures = self.failures.min(failures);
        let is_known = findings::all().iter().any(|finding| finding.reason == DataDamaged);
        let is_due = self.began.is_none_or(|began| began.elapsed() >= RECHECK);
        if !self.scan.is_empty() || !is_due {
            return Ok(());
        }
        let take_request = "select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = $1";
        if session.execute(take_request, &[&REQUEST_SLOT]).await? > 0 || failures > self.failures || is_known {
            (self.failures, self.began) = (failures, Some(Instant::now()));
            let scan = verify(installation.clone());
            self.scan.spawn(async {
                scan.await.unwrap_or_else(|error| tracing::warn!("cannot verify the data: {error:#}"))
            });
        }
        Ok(())
    }
}
