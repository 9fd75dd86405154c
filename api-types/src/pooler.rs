//! Pooler: a request to the pooler controller, and what its pods and an Operation say to each other.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Standing, Term, Time, word::words};

/// A connection pooler, behind the Service `<name>-pooled`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pooling {
    /// Transaction, the default, carries clients and their settings across planned changes of leader. Session cannot, but
    /// supports LISTEN, session-level advisory locks, and temporary tables that outlast a transaction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<PoolMode>,
    /// How many pods it has; two when left out, or one beside a single member.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 8))]
    pub instances: Option<u8>,
    /// The server connections that each pod keeps for each user and logical database; 20 when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub pool_size: Option<u16>,
    /// The clients that each pod takes; 1000 when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10000))]
    pub max_clients: Option<u16>,
}

words! {
    /// For how long a client keeps a server connection.
    pub enum PoolMode {
        /// For one transaction.
        Transaction,
        /// Until it disconnects.
        Session,
    }
}

/// A pooler, resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    /// The pooler's image, which it keeps until a Rollout brings a new agent.
    #[schemars(length(max = 512))]
    pub image: String,
    /// The same for the image that its agent is copied from.
    #[schemars(length(max = 512))]
    pub agent_image: String,
    /// Transaction or Session.
    pub mode: PoolMode,
    /// How many pods it has.
    pub instances: u8,
    /// The server connections of each, for each user and logical database.
    pub pool_size: u16,
    /// The clients of each.
    pub max_clients: u16,
}

/// The pooler of one database.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shoal.dev",
    version = "v1alpha1",
    kind = "Pooler",
    namespaced,
    category = "shoal",
    shortname = "shpool"
)]
#[kube(status = "PoolerStatus", derive = "PartialEq")]
#[kube(
    doc = "The connection pooler of one database. Controllers write the spec, and its pods say in the status when they have paused."
)]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"))]
pub struct PoolerSpec {
    #[serde(flatten)]
    pub pool: Pool,
    /// Whether it admits clients without TLS.
    pub plaintext: bool,
    /// The UIDs of the Users that exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = crate::MAX_USERS), inner(length(max = 64)))]
    pub users: Vec<String>,
    /// Changes with the database's Secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub secrets: Option<String>,
    /// Asks its pods to hold their clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
}

impl Pooler {
    /// The reason of a Pooler whose image has a PgBouncer with known vulnerabilities. The termination message of a pod that
    /// refuses to start for that reason begins with it.
    pub const UNSAFE_IMAGE: &str = "UnsafePoolerImage";
}

/// Asks for clients to be held until a term is over, or until it is withdrawn. A pod ends it by itself after 15 seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    /// The term whose leader is about to stop.
    pub term: Term,
    /// When it was asked for, which tells it from every other.
    pub since: Time,
}

/// How the pooler stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PoolerStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// The pods that hold their clients and have no transaction open, each with the `since` of that pause.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub paused: BTreeMap<String, Time>,
}
