//! Looks for bad blocks in this member's files, and keeps the finding `DataDamaged` up to date.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use mongodb::{bson::doc, options::ReadConcern};
use shoal_api::FindingReason;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{
    client, installation,
    wiredtiger::{Damage, Files},
};
use crate::findings;

const CHECKPOINT_PATIENCE: Duration = Duration::from_secs(300);
const START_POLL: Duration = Duration::from_secs(5);

/// Whether mongod can be asked for a checkpoint.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Server {
    Running,
    Crashed,
}

pub(super) fn is_known() -> bool {
    findings::all().iter().any(|finding| finding.reason == FindingReason::DataDamaged)
}

/// Reads every file, records or clears the finding, and returns its message.
pub(super) async fn check(server: Server) -> Result<Option<String>> {
    let files = || Files(installation::data());
    let mut found = spawn_blocking(move || files().scan()).await??;
    // The metadata on disk learns only at a full checkpoint that a file was dropped, or was closed and written again.
    if server == Server::Crashed {
        found.retain(|damage| damage.offset.is_some());
    } else if !found.is_empty() {
        let checkpoint = async { client::run(&client::local().await?, doc! {"fsync": 1}).await };
        timeout(CHECKPOINT_PATIENCE, checkpoint).await.context("mongod does not finish a checkpoint")??;
        forget_dropped(&mut found).await?;
    }
    // A scan may take long, and the member may have been rebuilt meanwhile.
    let rescan = move || found.iter().filter_map(|damage| files().rescan(damage).transpose()).collect();
    let found: Result<Vec<Damage>> = spawn_blocking(rescan).await?;
    let message = describe(&found?);
    match &message {
        Some(message) => findings::record(FindingReason::DataDamaged, message.clone())?,
        None => findings::clear(FindingReason::DataDamaged)?,
    }
    Ok(message)
}

/// The metadata keeps the entry of a dropped collection or index for as long as an older transaction could have seen it,
/// and then until its page next changes. So such a file is missing only if mongod's catalog has it.
async fn forget_dropped(found: &mut Vec<Damage>) -> Result<()> {
    let may_be_dropped = |damage: &Damage| {
        damage.offset.is_none()
            && ["collection-", "index-", "internal-"].iter().any(|stem| damage.file.starts_with(stem))
    };
    if !found.iter().any(may_be_dropped) {
        return Ok(());
    }
    let admin = client::local().await?.database("admin");
    let pipeline = [doc! {"$listCatalog": {}}, doc! {"$project": {"ident": 1, "idxIdent": 1}}];
    let mut entries = admin.aggregate(pipeline).read_concern(ReadConcern::local()).await?;
    let mut files = BTreeSet::new();
    while let Some(entry) = entries.try_next().await? {
        let indexes = entry.get_document("idxIdent").into_iter().flat_map(|indexes| indexes.values());
        files.extend(indexes.chain(entry.get("ident")).filter_map(|ident| Some(format!("{}.wt", ident.as_str()?))));
    }
    found.retain(|damage| !may_be_dropped(damage) || files.contains(&damage.file));
    Ok(())
}

/// A crash can leave a file's metadata behind its blocks, so what is found then is checked again once mongod runs.
pub(super) async fn check_after_crash() -> Result<()> {
    if check(Server::Crashed).await?.is_some() {
        let ping = async || client::run(&client::local().await?, doc! {"ping": 1}).await;
        while ping().await.is_err() {
            sleep(START_POLL).await;
        }
        check(Server::Running).await?;
    }
    Ok(())
}

fn describe(found: &[Damage]) -> Option<String> {
    let (first, others) = found.split_first()?;
    let others = if others.is_empty() { String::new() } else { format!(" ({} files are damaged)", found.len()) };
    Some(format!(
        "WiredTiger {first}{others}. The member must be rebuilt from a sound one. If there is none, restore the \
         database from its archive"
    ))
}
