//! Works around a fault of Redis 8. When it replays `HPERSIST` after the field's former expiry has passed, it skips the
//! command, and the field is lost. It does replay `HPEXPIREAT` then, so the agent puts one ahead of each `HPERSIST`.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
};

use anyhow::{Context, Result};

use super::{BUFFER, checksums, commands, manifest::Manifest};
use crate::volume;

/// The year 3000, in milliseconds.
const FAR_OFF: &str = "32503680000000";
/// Where a file is put together. The server ignores it.
const FRESH: &str = "shoal-amended";

/// Amends the sound AOF of a stopped server. Doing so again changes nothing.
pub(super) fn protect(folder: &Path) -> Result<()> {
    let fresh = folder.join(FRESH);
    for name in Manifest::load(folder)?.unwrap_or_default().increments {
        let amended = amend(&folder.join(&name), &fresh).inspect_err(|_| _ = volume::remove(&fresh));
        if amended.with_context(|| format!("making a copy of {name} in which Redis replays HPERSIST"))? {
            checksums::forget(folder, &name)?;
            fs::rename(&fresh, folder.join(&name))?;
            File::open(folder)?.sync_all()?;
            checksums::extend(folder)?;
        }
    }
    Ok(())
}

/// Writes `fresh` only if the file needs a change, and says whether it did.
fn amend(path: &Path, fresh: &Path) -> io::Result<bool> {
    let (mut source, mut out, mut copied, mut is_protected) = (File::open(path)?, None, 0, false);
    let length = source.metadata()?.len();
    let mut copy = |range: Range<u64>, out: &mut BufWriter<File>| {
        source.seek(SeekFrom::Start(range.start))?;
        io::copy(&mut (&source).take(range.end - range.start), out).map(drop)
    };
    commands::walk(BufReader::with_capacity(BUFFER, File::open(path)?), |command| {
        if command.is("hpersist") && !is_protected {
            let out = match &mut out {
                Some(out) => out,
                none => none.insert(BufWriter::with_capacity(BUFFER, File::create(fresh)?)),
            };
            copy(copied..command.bytes.start, out)?;
            write!(out, "*{}\r\n$10\r\nHPEXPIREAT\r\n", u64::from(command.words) + 1)?;
            copy(command.key.clone(), out)?;
            write!(out, "${}\r\n{FAR_OFF}\r\n", FAR_OFF.len())?;
            copy(command.key.end..command.bytes.end, out)?;
            copied = command.bytes.start;
        }
        is_protected = command.is("hpexpireat") && command.after_key == FAR_OFF.as_bytes();
        Ok(())
    })?;
    let Some(mut out) = out else { return Ok(false) };
    copy(copied..length, &mut out)?;
    out.into_inner()?.sync_all().map(|()| true)
}
