//! The server's list of the files that make up its AOF.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result};

use crate::engine::valkey::installation::MANIFEST;

/// Empty if the file cannot be parsed.
#[derive(Default, PartialEq)]
pub(super) struct Manifest {
    pub(super) base: Option<String>,
    /// In the order in which the server loads them.
    pub(super) increments: Vec<String>,
}

impl Manifest {
    pub(super) fn load(folder: &Path) -> Result<Option<Self>> {
        match fs::read(folder.join(MANIFEST)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => {
                let bytes = bytes.context("reading the manifest of the append-only file")?;
                Ok(Some(Self::parse(&String::from_utf8_lossy(&bytes)).unwrap_or_default()))
            }
        }
    }

    /// Each line is pairs of words, such as `file appendonly.aof.1.base.rdb seq 1 type b`.
    fn parse(text: &str) -> Option<Self> {
        let mut manifest = Self::default();
        for line in text.strip_suffix('\n')?.lines().filter(|line| !line.starts_with('#')) {
            let words: Vec<&str> = line.split(' ').collect();
            let field = |key| words.chunks(2).find(|pair| pair[0] == key)?.get(1).copied();
            let name = field("file")?.to_owned();
            match field("type")? {
                "b" => manifest.base = Some(name),
                "i" => manifest.increments.push(name),
                // A rewrite has replaced this file, and the server is about to delete it.
                "h" => {}
                _ => return None,
            }
        }
        Some(manifest)
    }

    /// A server whose AOF is on from its start, as Shoal's are, always has a base file.
    pub(super) fn is_complete(&self) -> bool {
        self.base.is_some()
    }
}
