//! What a new Database starts from.

use chrono::DateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{External, Time};

const NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

/// Exactly one of `backupRef`, `databaseRef`, `archive` and `external`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.backupRef), has(self.databaseRef), has(self.archive), has(self.external)].exists_one(set, set)",
        "message": "set exactly one of backupRef, databaseRef, archive and external",
    },
    {
        "rule": "!has(self.backupRef) || !has(self.time)",
        "message": "a Backup restores to its own end; use time with databaseRef or archive",
    },
    {"rule": "!has(self.external) || !has(self.time)", "message": "a server elsewhere is copied as it is now, and takes no time"},
]))]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// A Backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_ref: Option<SourceRef>,
    /// A Database that exists, with every commit up to now or up to `time`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database_ref: Option<SourceRef>,
    /// The archive of a Database that is gone or down, to its end or up to `time`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<ArchiveRef>,
    /// A server elsewhere, of the same or an older major version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<External>,
    /// The last moment whose commits are restored, with its offset, such as "2026-12-24T12:00:00+01:00".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Moment>,
}

impl Source {
    /// The namespace that it names, if it names one.
    pub fn namespace(&self) -> Option<&str> {
        let named = self.backup_ref.as_ref().or(self.database_ref.as_ref()).map(|named| &named.namespace);
        named.or(self.archive.as_ref().map(|archive| &archive.namespace))?.as_deref()
    }
}

/// Names what to restore.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceRef {
    /// Its name.
    #[schemars(length(max = 253), regex(pattern = NAME))]
    pub name: String,
    /// Its namespace. Any but this Database's own is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub namespace: Option<String>,
}

/// Names an archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArchiveRef {
    /// The name of the Database that wrote it.
    #[schemars(length(max = 253), regex(pattern = NAME))]
    pub name: String,
    /// That Database's UID, from `kubectl shoal archives`. It defaults to the last of its name, and is required if that
    /// one did not start from the data of the one before.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = r"^[-a-zA-Z0-9]+$"))]
    pub uid: Option<String>,
    /// That Database's namespace. Any but this Database's own is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub namespace: Option<String>,
}

/// A time as it was typed: in RFC 3339, or as psql or `date` prints one. It stays text, so that an object with a day
/// that does not exist can still be read, and told so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 48, "x-kubernetes-validations" = [{
    "rule": r"self.matches(r'(?i)^\d{4}-(0\d|1[0-2])-[0-3]\d[t ][0-2]\d:[0-5]\d(:[0-6]\d(\.\d{1,9})?)? ?(z|utc|[-+]\d\d(:?\d\d)?)$')",
    "message": "must be a time with its offset, such as 2026-12-24T12:00:00+01:00 or 2026-12-24T11:00:00Z",
}]))]
pub struct Moment(pub String);

impl Moment {
    /// The moment that it names.
    pub fn parse(&self) -> Result<Time, String> {
        let text = self.0.to_uppercase().replace("UTC", "Z").replace('T', " ");
        let parsed =
            DateTime::parse_from_str(&text, "%F %T%.f %#z").or_else(|_| DateTime::parse_from_str(&text, "%F %R %#z"));
        parsed.map(|time| time.to_utc()).map_err(|error| format!("time {} is no moment: {error}", self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_reads_as_people_type_it() {
        let read = |text: &str| Moment(text.into()).parse().map(|time| time.to_rfc3339());
        for typed in [
            "2026-12-24T12:00:00+01:00",
            "2026-12-24t11:00:00z",
            "2026-12-24 12:00:00.000000+01",
            "2026-12-24 06:30:00 -0430",
            "2026-12-24 11:00 UTC",
        ] {
            assert_eq!(read(typed).as_deref(), Ok("2026-12-24T11:00:00+00:00"), "{typed}");
        }
        assert!(read("2026-02-30T12:00:00Z").unwrap_err().contains("2026-02-30"));
        assert!(read("2026-12-24T12:00:00").is_err());
    }
}
