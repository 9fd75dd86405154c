//! Plan: a service on offer.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Bytes, Cpu, MAX_MEMBERS, Shape, Span, word::words};

/// A service on offer.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "shoal.dev", version = "v1alpha1", kind = "Plan", category = "shoal", shortname = "shplan")]
#[kube(derive = "PartialEq", doc = "A service that a platform engineer offers: Releases, defaults and limits.")]
#[kube(printcolumn(name = "Members", type_ = "integer", json_path = ".spec.defaults.members"))]
#[kube(printcolumn(name = "Releases", type_ = "string", json_path = ".spec.releases"))]
#[kube(printcolumn(name = "Description", type_ = "string", json_path = ".spec.description"))]
#[serde(rename_all = "camelCase")]
pub struct PlanSpec {
    /// What tenants read in `kubectl get plans`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub description: Option<String>,
    /// Names of the Releases on offer. A new database gets the first that matches its `version`.
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)))]
    pub releases: Vec<String>,
    /// Strict makes commits wait while too few replicas confirm them. Preferred goes on without the missing replicas.
    /// Left out: Strict from three members, Preferred below. A database of one member never waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub durability: Option<Durability>,
    /// How long the leader may stay silent before its replicas ask for an election: 500ms to 5m, and 2s when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_timeout: Option<Span>,
    /// How far a replica may fall behind before `<name>-ro` drops it: 1s to 1h, and 10s when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_replica_lag: Option<Span>,
    /// How long a member's node may stay dead before the member is built again elsewhere: 1s to 365d, and 10m when left
    /// out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replace_after: Option<Span>,
    /// The user and group that pods run as; 999 when left out. It need not exist in the image. A database keeps the one
    /// that it was made with, since that user owns its files.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 2147483647))]
    pub run_as_user: Option<u32>,
    /// Values for what a Database leaves out: `version`, `members`, `resources`, `storage` and `deletionPolicy`, as in its
    /// spec. A database keeps the defaults that the Plan had when it joined the Plan.
    #[serde(default)]
    pub defaults: Shape,
    /// Bounds on what a Database may ask for. Tightening them leaves running databases as they are.
    #[serde(default)]
    pub limits: Limits,
}

/// Bounds on what a Database may ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// Bounds on `members`.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.min) || !has(self.max) || self.min <= self.max",
        "message": "min must not be above max",
    }, {
        "rule": format!("(!has(self.min) || self.min <= {MAX_MEMBERS}) && (!has(self.max) || self.max >= 1)"),
        "message": format!("a database has 1 to {MAX_MEMBERS} members"),
    }]))]
    pub members: Bounds<u8>,
    /// Bounds on each member's processors: its limit, or else its request.
    #[serde(default)]
    pub cpu: Bounds<Cpu>,
    /// Bounds on each member's memory: its limit, or else its request.
    #[serde(default)]
    pub memory: Bounds<Bytes>,
    /// Bounds on `storage.size`.
    #[serde(default)]
    pub storage: Bounds<Bytes>,
}

/// A range, open where an end is left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bounds<T> {
    /// The least.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<T>,
    /// The most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<T>,
}

impl<T> Default for Bounds<T> {
    fn default() -> Self {
        Self { min: None, max: None }
    }
}

words! {
    /// What a commit does while replicas are missing.
    pub enum Durability {
        /// It waits for them.
        Strict,
        /// It goes on with those that are there.
        Preferred,
    }
}
