//! Checks the append-only file (AOF): a folder with a manifest, a base RDB file, and incremental files of commands.
//!
//! The server loads a changed value without complaint, and takes a damaged length for the end of the file. So the agent
//! checks the files before each start and with each backup.

pub(super) mod checksums;
mod commands;
mod hpersist;
mod manifest;
pub(super) mod repair;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    io::{self, BufReader, ErrorKind, Read, Seek},
    path::Path,
};

use anyhow::{Context, Result};
use crc_fast::{CrcAlgorithm, Digest};
use nix::{
    errno::Errno,
    fcntl::{PosixFadviseAdvice, posix_fadvise},
};

use self::{checksums::Checksums, manifest::Manifest};

const BUFFER: usize = 256 << 10;
/// An RDB file ends with this opcode and a CRC-64.
const RDB_END: u8 = 0xff;

/// Whether the server may be writing to the files.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writer {
    Running,
    Stopped,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Sound,
    /// The last file ends in a write that never fully reached the disk. Its first `keep` bytes are sound.
    Torn {
        file: String,
        keep: u64,
    },
    /// Data that had reached the disk is changed or missing. The text says where.
    Damaged(String),
}

/// Reads every file in `folder`. A folder without an AOF is sound.
pub(super) fn check(folder: &Path, writer: Writer) -> Result<Verdict> {
    let checksums = Checksums::load(folder);
    let manifest = match Manifest::load(folder)? {
        None if checksums.is_none() => return Ok(Verdict::Sound),
        Some(manifest) if manifest.is_complete() && checksums.as_ref().is_none_or(|known| known.fit(&manifest)) => {
            manifest
        }
        _ => return Ok(Verdict::Damaged("its manifest is missing, unreadable or incomplete".into())),
    };
    for name in manifest.base.iter().chain(&manifest.increments) {
        let checked = File::open(folder.join(name)).and_then(|file| {
            if writer == Writer::Running {
                // The page cache would hide what is on the disk.
                let _ = posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
            }
            let file = BufReader::with_capacity(BUFFER, file);
            if manifest.base.as_ref() == Some(name) {
                return check_base(file, name);
            }
            check_increment(
                file,
                name,
                checksums.as_ref(),
                (manifest.increments.last() == Some(name)).then_some(writer),
            )
        });
        match checked {
            Ok(Verdict::Sound) => {}
            Ok(verdict) => return Ok(verdict),
            Err(error) if error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(Errno::EIO as i32) => {
                return Ok(Verdict::Damaged(format!("{name} cannot be read: {error}")));
            }
            Err(error) => return Err(error).with_context(|| format!("reading {name}")),
        }
    }
    Ok(Verdict::Sound)
}

fn check_base(mut file: BufReader<File>, name: &str) -> io::Result<Verdict> {
    let (mut digest, mut end) = (Digest::new(CrcAlgorithm::Crc64Redis), [0; 9]);
    let Some(body) = file.get_ref().metadata()?.len().checked_sub(end.len() as u64) else {
        return Ok(Verdict::Damaged(format!("{name} is cut short")));
    };
    io::copy(&mut file.by_ref().take(body), &mut digest)?;
    file.read_exact(&mut end)?;
    let [opcode, stored @ ..] = end;
    digest.update(&[opcode]);
    // Zero stands for a file that was written without a checksum.
    let is_sound = opcode == RDB_END && [0, digest.finalize()].contains(&u64::from_le_bytes(stored));
    Ok(if is_sound { Verdict::Sound } else { Verdict::Damaged(format!("{name} fails its checksum")) })
}

/// `writer` is given for the last file, which alone may end in the middle of a command.
fn check_increment(
    mut file: BufReader<File>,
    name: &str,
    checksums: Option<&Checksums>,
    writer: Option<Writer>,
) -> io::Result<Verdict> {
    let flushed = checksums.map(|checksums| checksums.of(name));
    if let Some(flushed) = flushed.filter(|flushed| flushed.length > 0)
        && !flushed.matches(&mut file)?
    {
        return Ok(Verdict::Damaged(format!("the first {} bytes of {name} fail their checksum", flushed.length)));
    }
    file.rewind()?;
    let Some(flaw) = commands::walk(&mut file, |_| Ok(()))? else { return Ok(Verdict::Sound) };
    // A disk that loses power may keep later blocks and drop earlier ones, but only among those that were not flushed.
    let is_unflushed = flushed.is_some_and(|flushed| flaw.is_short || flaw.at >= flushed.length);
    let is_at_end = is_unflushed || !commands::has_command_after(&mut file, flaw.at)?;
    Ok(match writer {
        Some(Writer::Running) if is_at_end && flaw.is_short => Verdict::Sound,
        Some(Writer::Stopped) if is_at_end => Verdict::Torn { file: name.into(), keep: flaw.sound },
        _ => Verdict::Damaged(format!("{name} has no valid command at byte {}", flaw.at)),
    })
}
