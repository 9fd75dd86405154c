//! Tells a table's page that has been overwritten with zeros from one that was never used.
//!
//! PostgreSQL takes both for empty, so the rows would be missing without an error. A page had rows if the visibility map
//! or an index refers to it. If that reference is older than the last checkpoint, the checkpoint has written the page
//! too, and only a truncation since then could have emptied it.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use shoal_api::Term;
use shoal_checksum::{PAGE, is_sound};
use tokio_postgres::types::PgLsn;

use super::{
    reader::{BadPage, RelationFile, SEGMENT_PAGES, lsn},
    recent,
};
use crate::engine::postgresql::{Installation, session::Session, timeline, wal::field};

const HEADER: usize = 24;
/// A page of the visibility map has two bits for each block.
const BLOCKS_PER_MAP_PAGE: u32 = (PAGE - HEADER) as u32 * 4;
/// The filenode of a table's smallest B-tree index that has every row.
const INDEX: &str = "select index.relfilenode from pg_class as heap join pg_index on indrelid = heap.oid
    join pg_class as index on index.oid = indexrelid
    where heap.oid = pg_filenode_relation(0, $1) and heap.relfilenode = $1 and heap.relam = 2
      and index.relam = 403 and index.relfilenode <> 0 and indisvalid and indisready and indpred is null
    order by index.relpages limit 1";

/// The session in the database that was asked for last. Thousands of relations may have pages that are not written yet, and
/// a session for each would take minutes.
#[derive(Default)]
pub(super) struct LastSession(Option<(u32, Option<Session>)>);

impl LastSession {
    /// `None` if the database is gone or takes no connections.
    async fn inside(&mut self, database: u32) -> Result<Option<&Session>> {
        if self.0.as_ref().is_none_or(|(last, _)| *last != database) {
            let query = "select datname::text from pg_database where oid = $1 and datallowconn";
            let session = match Session::local().await?.texts(query, &[&database]).await?.pop() {
                Some(name) => Some(Session::inside(&name).await?),
                None => None,
            };
            self.0 = Some((database, session));
        }
        Ok(self.0.as_ref().and_then(|(_, session)| session.as_ref()))
    }
}

/// The first of a relation's zeroed `blocks` that had rows. `first` is the path of the relation's first file.
pub(super) async fn first_lost(
    installation: &Installation,
    last: &mut LastSession,
    first: &Path,
    blocks: BTreeSet<u32>,
) -> Result<Option<BadPage>> {
    let Some(RelationFile { database: Some(database), filenode, .. }) = RelationFile::parse(first) else {
        return Ok(None);
    };
    let Some(session) = last.inside(database).await? else { return Ok(None) };
    let (redo, data) = (recent(session).await?.start() - 1, &installation.data);
    let index = session.query_opt(INDEX, &[&filenode]).await?;
    let index: Option<u32> = index.map(|row| row.try_get(0)).transpose()?;
    let beside = |name: String| data.join(first).with_file_name(name);
    let (map, index) = (beside(format!("{filenode}_vm")), index.map(|index| beside(index.to_string())));
    let find = move || {
        let in_map = checkpointed_pages(map, redo).find_map(|(number, page)| {
            let covered = blocks.range(number.checked_mul(BLOCKS_PER_MAP_PAGE)?..);
            covered
                .take_while(|block| *block / BLOCKS_PER_MAP_PAGE == number)
                .copied()
                .find(|block| is_marked(&page, *block))
        });
        let in_leaf = |(_, page): (u32, [u8; PAGE])| indexed_blocks(&page).find(|block| blocks.contains(block));
        in_map.or_else(|| checkpointed_pages(index?, redo).find_map(in_leaf))
    };
    let Some(block) = tokio::task::spawn_blocking(find).await? else { return Ok(None) };
    let page = BadPage { file: segment(first, block / SEGMENT_PAGES), block, is_zeroed: true };
    Ok((page.persists(data) && !was_truncated(installation, session, first, redo).await?).then_some(page))
}

fn segment(first: &Path, number: u32) -> PathBuf {
    if number == 0 { first.to_owned() } else { first.with_extension(number.to_string()) }
}

/// The sound pages of a relation that were last changed by `redo`, with their numbers. Unlogged pages are left out.
fn checkpointed_pages(first: PathBuf, redo: u64) -> impl Iterator<Item = (u32, [u8; PAGE])> {
    let files = (0..).map_while(move |number| Some((number, File::open(segment(&first, number)).ok()?)));
    let pages = files.flat_map(|(number, mut file)| {
        (number * SEGMENT_PAGES..).map_while(move |block| {
            let mut page = [0; PAGE];
            file.read_exact(&mut page).ok().map(|()| (block, page))
        })
    });
    pages.filter(move |(block, page)| (1..=redo).contains(&lsn(page)) && is_sound(page, *block))
}

fn is_marked(map: &[u8; PAGE], block: u32) -> bool {
    let slot = (block % BLOCKS_PER_MAP_PAGE) as usize;
    map[HEADER + slot / 4] >> (slot % 4 * 2) & 3 != 0
}

/// The table's blocks that a page of a B-tree points to. Only a live leaf points to any.
fn indexed_blocks(page: &[u8; PAGE]) -> impl Iterator<Item = u32> {
    let short =
        move |at: usize| page.get(at..at + 2).map_or(0, |bytes| usize::from(u16::from_ne_bytes(field(bytes, 0))));
    let block = move |at: usize| (short(at) << 16 | short(at + 2)) as u32;
    let (leaf, deleted, half_dead) = (0x01, 0x04, 0x10);
    let (lower, special) = (short(12), short(16));
    let is_live_leaf = short(special + 12) & (leaf | deleted | half_dead) == leaf;
    // A page with a right sibling begins with its high key, which points to no row.
    let start = if block(special + 4) == 0 { HEADER } else { HEADER + 4 };
    let pointers = page.get(start..lower).filter(|_| is_live_leaf).unwrap_or_default().as_chunks().0;
    let live = pointers.iter().map(|pointer| u32::from_ne_bytes(*pointer)).filter(|pointer| pointer >> 15 & 3 == 1);
    live.flat_map(move |pointer| {
        let tuple = (pointer & 0x7fff) as usize;
        // A deduplicated tuple has the place and the length of its list where another has its one pointer.
        let has_list = short(tuple + 6) & 0x2000 != 0;
        let (at, count) =
            if has_list { (tuple + block(tuple) as usize, short(tuple + 4) & 0x0fff) } else { (tuple, 1) };
        (0..count).map(move |number| block(at + number * 6))
    })
}

/// Whether the WAL since `redo` truncates a relation. It fails if that WAL is gone, or spans a promotion.
async fn was_truncated(installation: &Installation, session: &Session, first: &Path, redo: u64) -> Result<bool> {
    let query = "select timeline_id::oid, case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_flush_lsn() end
                 from pg_control_checkpoint()";
    let (row, log) = (session.query_one(query, &[]).await?, installation.data.join("pg_wal"));
    let (term, end): (_, PgLsn) = (Term(row.try_get(0)?), row.try_get(1)?);
    ensure!(!timeline::knows_beyond(&log, term)?, "there has been no checkpoint since the last promotion");
    let mut command = installation.command("pg_waldump");
    command.args(["--rmgr=Storage".into(), format!("--start={}", PgLsn::from(redo)), format!("--end={end}")]);
    // Unless it is told the segments, it reads their size from any file, which may be a preallocated one.
    command.args([redo, u64::from(end).saturating_sub(1)].map(|offset| log.join(timeline::segment_file(term, offset))));
    let output = tokio::task::spawn_blocking(move || command.output()).await??;
    ensure!(output.status.success(), "pg_waldump says: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).contains(&format!("TRUNCATE {} ", first.display())))
}
