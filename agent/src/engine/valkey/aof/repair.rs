//! What the agent does about a torn or damaged AOF.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use shoal_api::{
    Engine,
    FindingReason::{DataDamaged, LogTruncated},
};
use tokio::{sync::Mutex, task::spawn_blocking, time::sleep};

use super::{Verdict, Writer, check, checksums, hpersist, manifest::Manifest};
use crate::{
    engine::valkey::{client, installation},
    findings, volume,
};

/// How long a member that has no leader to copy from reports a cut.
const CUT_REPORTED_FOR: Duration = Duration::from_secs(86_400);
const REWRITE_POLL: Duration = Duration::from_millis(100);

/// Runs the agent's changes to the AOF folder one at a time, off its event loop.
#[derive(Clone, Default)]
pub(in crate::engine::valkey) struct Editor(Arc<Mutex<()>>);

impl Editor {
    /// A change that has begun holds up the next even if this future is dropped.
    pub(in crate::engine::valkey) async fn run<T: Send + 'static>(
        &self,
        change: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.0.clone().lock_owned().await;
        spawn_blocking(move || (change(), turn).0).await?
    }
}

/// Holds the bytes that were last cut off. The finding lasts as long as this file does.
fn cut_file() -> PathBuf {
    installation::data().join("cut-off.aof")
}

/// Readies a stopped server's AOF for loading, by cutting off a torn end. Returns the damage, if it must not be loaded.
pub(in crate::engine::valkey) fn prepare(engine: Engine) -> Result<Option<String>> {
    match check(&installation::aof(), Writer::Stopped)? {
        Verdict::Sound => {}
        Verdict::Torn { file, keep } => cut(&file, keep).with_context(|| format!("cutting the torn end off {file}"))?,
        Verdict::Damaged(damage) => {
            let message = format!(
                "the append-only file is damaged: {damage}. The server does not start on it. The member copies the leader \
                 if there is one; otherwise restore a Backup, or see Damaged files in docs/valkey.md"
            );
            return findings::record(DataDamaged, message.clone()).map(|()| Some(message));
        }
    }
    if engine == Engine::Redis {
        hpersist::protect(&installation::aof())?;
    }
    findings::clear(DataDamaged).map(|()| None)
}

/// A full volume may take neither the copy nor the finding, and the server should start all the same.
fn cut(name: &str, keep: u64) -> Result<()> {
    let mut file = File::options().read(true).write(true).open(installation::aof().join(name))?;
    let lost = file.metadata()?.len().saturating_sub(keep);
    file.seek(SeekFrom::Start(keep))?;
    let kept = File::create(cut_file()).and_then(|mut copy| io::copy(&mut file, &mut copy));
    let copy = if kept.is_ok() { format!("They are kept in {}", cut_file().display()) } else { "They are lost".into() };
    let message = format!(
        "{name} had a torn end, so its last {lost} bytes were cut off. The server has every write before byte {keep}. {copy}"
    );
    if let Err(error) = findings::record(LogTruncated, message) {
        tracing::warn!("{error:#}");
    }
    if super::Checksums::load(&installation::aof()).is_some_and(|known| known.of(name).length > keep) {
        checksums::forget(&installation::aof(), name)?;
    }
    file.set_len(keep)?;
    Ok(file.sync_all()?)
}

/// Gives up the damaged AOF of a cache, which can start without its keys.
pub(in crate::engine::valkey) fn discard() -> Result<()> {
    File::create(cut_file())?;
    findings::record(LogTruncated, "the snapshot of the last stop was damaged, so the cache started empty".into())?;
    installation::drop_aof()?;
    findings::clear(DataDamaged)
}

/// Ends the report of a cut after a day, or once the member has its leader's data.
pub(in crate::engine::valkey) fn expire_cut(is_synchronised: bool) -> Result<()> {
    let age = cut_file().metadata().and_then(|file| file.modified()).map(|cut_at| cut_at.elapsed().unwrap_or_default());
    if is_synchronised || !age.is_ok_and(|age| age < CUT_REPORTED_FOR) {
        findings::clear(LogTruncated)?;
        volume::remove(&cut_file())?;
    }
    Ok(())
}

/// The damage in the files of a running server. A rewrite replaces files, so a verdict counts only if none ended meanwhile.
pub(in crate::engine::valkey) async fn find_damage(writer: Writer) -> Result<Option<String>> {
    let find = move || loop {
        let folder = installation::aof();
        let manifest = Manifest::load(&folder)?;
        match check(&folder, writer)? {
            Verdict::Damaged(damage) if Manifest::load(&folder)? == manifest => return Ok(Some(damage)),
            Verdict::Damaged(_) => {}
            Verdict::Sound | Verdict::Torn { .. } => return Ok(None),
        }
    };
    spawn_blocking(find).await?
}

/// Checks a running server's files. The server holds all the data in memory, so a rewrite replaces any that are damaged.
pub(in crate::engine::valkey) async fn verify() -> Result<()> {
    let Some(damage) = find_damage(Writer::Running).await? else { return findings::clear(DataDamaged) };
    tracing::warn!("the append-only file is damaged, and is being rewritten from memory: {damage}");
    rewrite().await.context("rewriting the damaged append-only file")?;
    match find_damage(Writer::Running).await? {
        None => findings::clear(DataDamaged),
        Some(damage) => findings::record(
            DataDamaged,
            format!("the append-only file is damaged, and rewriting it from memory did not help: {damage}"),
        ),
    }
}

/// Returns once a rewrite has succeeded or failed.
async fn rewrite() -> Result<()> {
    let mut server = client::local().await?;
    match redis::cmd("BGREWRITEAOF").exec_async(&mut server).await {
        // One is under way already, or none can begin.
        Err(refusal) if refusal.code() == Some("ERR") => tracing::warn!("{refusal}"),
        other => other?,
    }
    loop {
        let info = client::info(&mut server, "persistence").await?;
        if ["aof_rewrite_in_progress", "aof_rewrite_scheduled"].iter().all(|field| info.get(field) == Some(0u8)) {
            return Ok(());
        }
        sleep(REWRITE_POLL).await;
    }
}
