//! Format 1: the keys of an archive's objects, and the documents among them.

use serde::{Deserialize, Serialize};
use shoal_api::{CopyId, Engine, Position, Term, Time, Version};

/// The version of this layout.
pub const FORMAT: u32 = 1;
/// The bytes of log in one object.
pub const SEGMENT: u64 = 16 << 20;
/// In a store: the public half of its recovery key.
pub const RECOVERY_KEY: &str = "recovery-key.txt";
/// In a store: the folder that has a copy of each [`Descriptor`].
pub const INDEX: &str = "index/";
/// In a store: the folder that has an object for each cluster that has used it, named by the cluster's ID.
pub const CLUSTERS: &str = "clusters/";
/// Stands in for the ID of the cluster that wrote archives with no recorded owner.
pub const UNRECORDED: &str = "unrecorded";
/// In an archive: its [`Descriptor`].
pub const DESCRIPTOR: &str = "archive.json";
/// Ends the name of a base backup that a leader takes unasked, as it stops.
pub const FINAL: &str = "-final";
/// Ends the name of a snapshot that was taken between scheduled backups.
pub const HOURLY: &str = "-hourly";
const SEALED: &str = ".zst.age";
const STRETCH: &str = "oplog-";

/// In a store: the folder of one archive.
pub fn archive_folder(uid: &str) -> String {
    format!("archives/{uid}/")
}

/// In a store: the folder that has a [`Descriptor`] for each archive of one namespace and name.
pub fn index_folder(namespace: &str, name: &str) -> String {
    format!("{INDEX}{namespace}/{name}/")
}

/// In a store: the folder that has a [`NamespaceRecord`] for each namespace that has had this name.
pub fn namespace_folder(namespace: &str) -> String {
    format!("namespaces/{namespace}/")
}

/// A namespace that has used the store. It outlives the namespace's archives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceRecord {
    /// Its UID.
    pub uid: String,
    /// The ID of its cluster.
    pub cluster: String,
    /// When it was created.
    pub created_at: Time,
}

/// Whose an archive is. The manager writes it, and no pod can.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    /// See [`FORMAT`].
    pub format: u32,
    /// The Database's namespace.
    pub namespace: String,
    /// The UID of that namespace, which owns the archive. An earlier release recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_uid: Option<String>,
    /// Shows that a manager recorded that owner. See [`crate::keys::RecoveryKeys::owner_of`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_tag: Option<String>,
    /// The Database's name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// When the archive was begun.
    pub created_at: Time,
    /// The public half of the recovery key that opens it.
    pub recovery_key: String,
    /// A digest of the Database's `source`.
    pub origin: Option<String>,
    /// The Database was deleted with its volumes, so its name may start empty.
    pub released: bool,
    /// The Database was restored from an archive of its own name.
    #[serde(default)]
    pub continues: bool,
    /// The Bucket that looks after it. Two ObjectStores can name one folder, and only one of their Buckets may prune it.
    pub keeper: String,
    /// That Bucket's UID, which a copy of it does not share. An earlier release recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keeper_uid: Option<String>,
}

impl Descriptor {
    /// In a store: its entry in the index.
    pub fn index_key(&self) -> String {
        format!("{}{}.json", index_folder(&self.namespace, &self.name), self.uid)
    }
}

/// Describes a base backup. It is written after the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// See [`FORMAT`].
    pub format: u32,
    /// The engine that wrote the data.
    pub engine: Engine,
    /// Its version.
    pub version: Version,
    /// When copying ended. The backup restores to no earlier time.
    pub finished_at: Time,
    /// The first byte of the log that it needs.
    pub start: u64,
    /// Where the log makes it consistent.
    pub stop: Position,
    /// The bytes of data.
    pub size: u64,
    /// The stored size of each of its objects, from number 1.
    pub objects: Vec<u64>,
    /// The bytes of memory that the data took, for an engine that holds all of it in memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    /// Whether it has an [`Item::Contents`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_contents: bool,
}

impl Manifest {
    /// Whether it is the data at one instant, and so restores without any log.
    pub fn stands_alone(&self) -> bool {
        self.engine != Engine::PostgreSQL && self.start == self.stop.offset
    }
}

/// How far a leader has archived. Written after the segments, so log that is missing below it was lost and is not late.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The end of the archived log.
    pub offset: u64,
    /// Every commit before this moment is below `offset`.
    pub at: Time,
}

/// An object of one line of an archive.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    /// The [`Manifest`] of the base backup of this name.
    Manifest(String),
    /// What that backup saw in the database, for a drill to compare with. A restore does not need it.
    Contents(String),
    /// One of that backup's tar files.
    Data(String, u32),
    /// The log from `start`, for a whole segment or, where an engine stopped, for fewer bytes.
    Segment {
        /// The timeline that it is named for, and its first byte.
        start: Position,
        /// Its valid bytes.
        length: u64,
    },
    /// Part of a log that never branches. Stretches may overlap.
    Stretch {
        /// It has the entries after this offset.
        from: u64,
        /// And up to this one, which is included.
        to: u64,
    },
    /// Where a timeline left each earlier one.
    History(Term),
    /// The [`Head`] of a timeline.
    Head(Term),
}

/// The name that PostgreSQL gives the segment that holds `offset`.
pub fn segment_name(timeline: Term, offset: u64) -> String {
    format!("{:08X}{:08X}{:08X}", timeline.0, offset >> 32, (offset & 0xffff_ffff) / SEGMENT)
}

/// The first byte of the segment that the last 16 digits of such a name stand for.
pub fn segment_start(digits: &str) -> Option<u64> {
    let number = u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 16)?;
    (number & !0xffff_ffff).checked_add((number & 0xffff_ffff) * SEGMENT)
}

/// The name of a stretch.
pub fn stretch_name(from: u64, to: u64) -> String {
    format!("{STRETCH}{from:016X}-{to:016X}")
}

/// The folder of a line's log.
pub fn log_folder(line: &CopyId) -> String {
    format!("{line}/log/")
}

/// The folder of a base backup.
pub fn base_folder(line: &CopyId, name: &str) -> String {
    format!("{line}/base/{name}/")
}

impl Item {
    /// The name of the base backup that it is part of.
    pub fn base(&self) -> Option<&str> {
        match self {
            Self::Manifest(name) | Self::Contents(name) | Self::Data(name, _) => Some(name),
            Self::Segment { .. } | Self::Stretch { .. } | Self::History(_) | Self::Head(_) => None,
        }
    }

    /// Its key in the archive.
    pub fn key(&self, line: &CopyId) -> String {
        let log = log_folder(line);
        match self {
            // It sorts ahead of the data, so no part of a listing shows the data alone.
            Self::Manifest(name) => format!("{}backup.json", base_folder(line, name)),
            Self::Contents(name) => format!("{}contents.json{SEALED}", base_folder(line, name)),
            Self::Data(name, number) => format!("{}data-{number:05}.tar{SEALED}", base_folder(line, name)),
            Self::Segment { start, length } => {
                let part = if *length < SEGMENT { format!("-{length:06X}") } else { String::new() };
                format!("{log}{}{part}{SEALED}", segment_name(start.term, start.offset))
            }
            Self::Stretch { from, to } => format!("{log}{}{SEALED}", stretch_name(*from, *to)),
            Self::History(term) => format!("{log}{:08X}.history", term.0),
            Self::Head(term) => format!("{log}{:08X}.head", term.0),
        }
    }

    /// The inverse of [`key`](Self::key). `None` for anything that Shoal does not write.
    pub fn parse(key: &str) -> Option<(CopyId, Self)> {
        let term = |digits: &str| u32::from_str_radix(digits, 16).ok().map(Term);
        let (line, item) = match key.split('/').collect::<Vec<_>>()[..] {
            [line, "base", name, "backup.json"] => (line, Self::Manifest(name.into())),
            [line, "base", name, "contents.json.zst.age"] => (line, Self::Contents(name.into())),
            [line, "base", name, file] => {
                (line, Self::Data(name.into(), file.strip_prefix("data-")?.split('.').next()?.parse().ok()?))
            }
            [line, "log", file] => match file.split_once('.')? {
                (digits, "history") => (line, Self::History(term(digits)?)),
                (digits, "head") => (line, Self::Head(term(digits)?)),
                (stem, _) if stem.starts_with(STRETCH) => {
                    let (from, to) = stem.strip_prefix(STRETCH)?.split_once('-')?;
                    let (from, to) = (u64::from_str_radix(from, 16).ok()?, u64::from_str_radix(to, 16).ok()?);
                    (line, (from < to).then_some(Self::Stretch { from, to })?)
                }
                (stem, _) => {
                    let (name, length) = stem.split_once('-').unwrap_or((stem, "1000000"));
                    let (timeline, number) = name.split_at_checked(8)?;
                    let offset = segment_start(number).filter(|offset| *offset < 1 << 62)?;
                    let length = u64::from_str_radix(length, 16).ok()?;
                    (line, Self::Segment { start: Position { term: term(timeline)?, offset }, length })
                }
            },
            _ => return None,
        };
        let line = CopyId::parse(line)?;
        (item.key(&line) == key).then_some((line, item))
    }
}

/// A timeline and its ancestors.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    /// The timeline.
    pub term: Term,
    /// Where it left each earlier one.
    pub branches: Vec<Position>,
}

impl History {
    /// Reads a history file of PostgreSQL's. The first timeline has none, which is the same as an empty one.
    pub fn parse(term: Term, text: &str) -> Self {
        let entry = |line: &str| {
            let mut words = line.split_whitespace();
            let term = Term(words.next()?.parse().ok()?);
            let (high, low) = words.next()?.split_once('/')?;
            let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
            Some(Position { term, offset: half(high)? << 32 | half(low)? })
        };
        Self { term, branches: text.lines().filter_map(entry).collect() }
    }

    /// The timeline whose file has the segment that begins at `start`. Where one branched off, that is the child's.
    pub fn timeline_of(&self, start: u64) -> Term {
        let mut term = self.term;
        for branch in self.branches.iter().rev().take_while(|branch| branch.offset / SEGMENT > start / SEGMENT) {
            term = branch.term;
        }
        term
    }

    /// Whether a log that ends at `end` is the beginning of this one.
    pub fn includes(&self, end: Position) -> bool {
        end.term == self.term
            || self.branches.iter().any(|branch| branch.term == end.term && end.offset <= branch.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_shoals_own_keys_parse() {
        for key in [
            "a-1.0000002a/base/20261224T110000Z-1/backup.json",
            "a-1.0000002a/base/20261224T110000Z-1/contents.json.zst.age",
            "a-1.0000002a/base/20261224T110000Z-1/data-00012.tar.zst.age",
            "a-1.0000002a/log/0000001A00000002000000FF.zst.age",
            "a-1.0000002a/log/0000001A00000002000000FF-0012F8.zst.age",
            "a-1.0000002a/log/oplog-006B49D200000001-006B49D21E00000C.zst.age",
            "a-1.0000002a/log/0000001A.history",
            "a-1.0000002a/log/0000001A.head",
        ] {
            let (line, item) = Item::parse(key).expect(key);
            assert_eq!(item.key(&line), key);
            assert_eq!(Item::parse(&format!("{key}.bak")), None);
        }
        for key in ["notes.txt", "a-1.0000002a/log/README", "mine/log/0000001A.head", "a-1.0000002a/base/x/data-1.tar"]
        {
            assert_eq!(Item::parse(key), None, "{key}");
        }
    }

    #[test]
    fn the_segment_of_a_branch_is_the_childs() {
        let history = History::parse(Term(5), "1\t0/3000100\treason\n\n# a comment\n3\t0/5000000\treason\n");
        let timelines = [2, 3, 4, 5, 6].map(|number| history.timeline_of(number * SEGMENT).0);
        assert_eq!(timelines, [1, 3, 3, 5, 5]);
        assert!(history.includes(Position { term: Term(1), offset: 0x300_0100 }));
        assert!(!history.includes(Position { term: Term(1), offset: 0x300_0108 }));
        assert!(!history.includes(Position { term: Term(2), offset: 0 }));
    }
}
