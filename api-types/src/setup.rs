//! What an agent sets up inside its engine, and what it says about that.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Bytes, DataFinding, EngineReport, ImportOrder, ImportReport, MAX_PEERS, MAX_USERS, MESSAGE_LIMIT, names};

/// The most logical databases of a Database.
pub const MAX_DATABASES: usize = 128;

/// Settings of the engine's, by name. YAML gives a number or a boolean where the quotes were left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Parameters(pub BTreeMap<String, String>);

impl Parameters {
    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de> Deserialize<'de> for Parameters {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = |(name, value): (String, Value)| match value {
            Value::Null => None,
            Value::String(text) => Some((name, text)),
            Value::Bool(on) => Some((name, if on { "on" } else { "off" }.to_owned())),
            other => Some((name, other.to_string())),
        };
        Ok(Self(BTreeMap::deserialize(from)?.into_iter().filter_map(text).collect()))
    }
}

impl JsonSchema for Parameters {
    fn schema_name() -> Cow<'static, str> {
        "Parameters".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let value = json_schema!({"x-kubernetes-preserve-unknown-fields": true, "maxLength": 1024});
        json_schema!({"type": "object", "maxProperties": 256, "additionalProperties": value})
    }
}

/// One logical database.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogicalDatabase {
    /// Its name, of at most 63 bytes. Letter case counts.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The role that owns it; one of its own name when left out. Only the first database's owner can log in, and the
    /// others act through Users. Fixed once it exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub owner: Option<String>,
    /// Extensions to install. Taking one off the list leaves it installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 63)))]
    pub extensions: Vec<String>,
    /// The order of its text, such as de-DE or en_US.UTF-8; by code point when left out. Fixed once it exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128), regex(pattern = r"^[a-zA-Z][-_.a-zA-Z0-9]*$"))]
    pub locale: Option<String>,
    /// Its encoding; UTF8 when left out. Fixed once it exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub encoding: Option<String>,
    /// Destroys it with all its data, once. Only taking it off the list does not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drop: bool,
}

impl LogicalDatabase {
    /// The one that a Database has where it lists none.
    pub fn usual() -> Self {
        Self { name: names::APPLICATION.into(), ..Self::default() }
    }

    /// The role that owns it.
    pub fn owner(&self) -> &str {
        self.owner.as_deref().unwrap_or(&self.name)
    }
}

/// What every member sets up inside its engine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Setup {
    /// A digest of `parameters`, `databases` and `compatibility`, where there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub revision: Option<String>,
    /// The engine's settings.
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
    /// The logical databases; only `app` when empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_DATABASES))]
    pub databases: Vec<LogicalDatabase>,
    /// The address ranges that the engine itself admits clients from; any when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MAX_PEERS), inner(length(max = 49)))]
    pub hosts: Option<Vec<String>>,
    /// Whether it admits clients without TLS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plaintext: bool,
    /// The version whose features the engine may use. It rises only once every member runs that version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub compatibility: Option<String>,
    /// The server to copy, until that is finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import: Option<ImportOrder>,
}

impl Setup {
    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The logical databases that are to exist. The first is that of the Database's own Secret.
    pub fn kept_databases(&self) -> Vec<LogicalDatabase> {
        let kept: Vec<_> = self.databases.iter().filter(|database| !database.drop).cloned().collect();
        if kept.is_empty() { vec![LogicalDatabase::usual()] } else { kept }
    }
}

/// What an agent says about its certificate and, as leader, about the setup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct SetupReport {
    /// The UID of the pod that says this.
    #[schemars(length(max = 64))]
    pub pod: String,
    /// A digest of the authorities that it trusts.
    #[schemars(length(max = 64))]
    pub trusts: String,
    /// A digest of the certificate that it serves.
    #[schemars(length(max = 64))]
    pub serves: String,
    /// How its engine stands towards its settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<EngineReport>,
    /// The size of its file system, while four fifths of that are in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crowded: Option<Bytes>,
    /// Why the member cannot take writes, although its engine may be running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<crate::Obstacle>,
    /// The last `flush` that it has carried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flushed: Option<crate::Time>,
    /// How the setup's present revision fared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    /// How each User's fared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_USERS))]
    pub users: Vec<Applied>,
    /// How the import fares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import: Option<ImportReport>,
    /// The faults that the agent has found in the member's data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub findings: Vec<DataFinding>,
    /// The agent's latest notices, oldest first. The manager publishes each as a Warning Event.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_NOTICES))]
    pub notices: Vec<Notice>,
}

/// The most notices in an agent's report.
pub const MAX_NOTICES: usize = 8;

/// Something that a tenant should know and that has no condition, such as a change that the agent has undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    /// When the agent raised it.
    pub at: crate::Time,
    /// The Event's reason.
    pub reason: NoticeReason,
    /// The Event's message.
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub message: String,
}

/// What a notice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NoticeReason {
    /// A change in the engine that would have broken a connection Secret was undone.
    LoginRestored,
    /// A leader does not stop, because that would empty unlogged tables.
    HandoverBlocked,
    /// Unlogged tables may have been emptied by a planned stop, or stay logged after one.
    UnloggedTablesChanged,
    /// PostgreSQL runs without the module that keeps a cancelled commit from being reported as successful.
    CommitGuardMissing,
}

/// How one revision of something fared in the engine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// The revision.
    #[schemars(length(max = 64))]
    pub revision: String,
    /// Why it is not wholly in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub problem: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_reads_the_same_with_and_without_quotes() {
        let read = |yaml| serde_saphyr::from_str::<Parameters>(yaml).unwrap();
        assert_eq!(
            read("{work_mem: 16MB, geqo_effort: 7, jit: false, random_page_cost: 1.1, unset: null}"),
            read(r#"{work_mem: "16MB", geqo_effort: "7", jit: "off", random_page_cost: "1.1"}"#)
        );
    }
}
