//! The member's volume, as every engine uses it.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::Path,
};

use anyhow::{Context, Result};
use nix::sys::statvfs::statvfs;
use shoal_api::names;

/// Removes a file or a folder, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    // On a frozen volume, even the removal of a file that is not there would block.
    let removed = path.symlink_metadata().and_then(|found| match found.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    });
    match removed {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("removing {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// One call for the whole volume, where the tools would sync each file in turn.
pub(crate) fn sync(data: &Path) -> Result<()> {
    Ok(nix::unistd::syncfs(File::open(data)?)?)
}

pub(crate) fn size() -> Result<u64> {
    let volume = statvfs(names::VOLUME_DIR).context("reading the volume's size")?;
    Ok(volume.blocks() * volume.fragment_size())
}

/// How much of it is free.
pub(crate) fn room() -> Result<u64> {
    let volume = statvfs(names::VOLUME_DIR).context("reading the volume's size")?;
    Ok(volume.blocks_available() * volume.fragment_size())
}
