//! Copying a server from elsewhere, and staying in step with it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LocalRef, MESSAGE_LIMIT, Time};

/// The most entries in [`ImportReport::not_imported`].
pub const MAX_NOT_IMPORTED: usize = 32;

/// A server elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct External {
    /// A Secret of this namespace with `uri`, or with `host`, `port`, `database`, `username` and `password`. It may add
    /// `sslmode` and `ca.crt`. Valkey and Redis take no `database`, and use TLS for any `sslmode` but `disable`.
    pub secret_ref: LocalRef,
    /// Stays in step with the server after the copy. Setting it to false takes over the last changes and the sequences,
    /// and removes what Shoal made there. It cannot be turned on later.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follow: bool,
}

/// Has the leader's agent copy a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImportOrder {
    /// Tells what it makes at the source from what other imports do.
    #[schemars(length(max = 16), regex(pattern = r"^[0-9a-f]+$"))]
    pub id: String,
    /// The Secret that leads to the server.
    #[schemars(length(max = 253))]
    pub secret: String,
    /// Whether to stay in step.
    pub follow: bool,
    /// The Database is being deleted. Tells the agent to stop following, and to remove its slots and its publication from
    /// the server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub abandon: bool,
    /// The extensions that the Plan allows; any when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), inner(length(max = 63)))]
    pub extensions: Option<Vec<String>>,
}

/// How an import fares.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
#[serde(rename_all = "camelCase")]
pub struct ImportReport {
    /// How far it has come.
    pub stage: ImportStage,
    /// While it follows: how many bytes of the source's log it has yet to confirm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag_bytes: Option<u64>,
    /// What it is doing.
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub doing: String,
    /// What stands in its way. It keeps trying.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MESSAGE_LIMIT))]
    pub problem: Option<String>,
    /// The settings and objects of the source that were not imported, each with the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_NOT_IMPORTED), inner(length(max = MESSAGE_LIMIT)))]
    pub not_imported: Vec<String>,
    /// When the import reached the stage `Done`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}

/// The stages of an import, in order. One whose Database is deleted before `Done` ends as `Abandoned`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ImportStage {
    #[default]
    Checking,
    Copying,
    Following,
    Draining,
    Done,
    Abandoned,
}
