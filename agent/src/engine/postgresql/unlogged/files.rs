//! Finds unlogged relations by their initialisation forks, which no other relation has. Listing files takes no connection to
//! each database, and also shows what is not committed yet.

use std::{
    fs,
    path::{Path, PathBuf},
};

fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn database_folders(data: &Path) -> impl Iterator<Item = PathBuf> {
    let tablespaces = list(&data.join("pg_tblspc")).flat_map(|link| list(&link));
    tablespaces.chain([data.join("base")]).flat_map(|parent| list(&parent))
}

/// The first file of each unlogged relation in a database's folder.
fn relations(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    list(folder).filter_map(|file| Some(file.to_str()?.strip_suffix("_init")?.into()))
}

/// The OIDs of the databases that have unlogged relations.
pub(super) fn databases(data: &Path) -> Vec<u32> {
    let folders = database_folders(data).filter(|folder| relations(folder).next().is_some());
    folders.filter_map(|folder| folder.file_name()?.to_str()?.parse().ok()).collect()
}

/// The size of all unlogged relations, counting at most the first gigabyte of each.
pub(super) fn size(data: &Path) -> u64 {
    let files = database_folders(data).flat_map(|folder| relations(&folder));
    files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_relations_with_an_initialisation_fork_count() {
        let data = tempfile::tempdir().unwrap();
        for file in
            ["base/5/1259", "base/7/1259", "base/7/16400", "base/7/16400_init", "pg_tblspc/9/PG_17_1/8/16500_init"]
        {
            let path = data.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "abc").unwrap();
        }
        assert_eq!((databases(data.path()), size(data.path())), (vec![8, 7], 3));
    }
}
