//! The resources of `shoal.dev/v1alpha1`: types, schemas and validation, with no client and no I/O.
//!
//! A doc comment on a field is what `kubectl explain` shows and what `docs/reference.md` prints.

// Each printer column is one `#[kube]` attribute, and clippy takes two that share a `type_` for duplicates.
#![allow(clippy::duplicated_attributes)]

mod archive;
mod backup;
mod bucket;
mod cause;
mod certificate;
mod chart_service;
mod condition;
mod crds;
mod database;
mod finding;
mod firewall;
mod formation;
mod import;
mod instance;
mod leadership;
mod member;
mod metrics_clients;
mod migration;
pub mod names;
mod object_store;
mod operation;
mod plan;
mod pods;
mod pooler;
mod release;
mod rollout;
mod selector;
mod service;
mod setup;
mod shape;
mod slot;
mod source;
mod units;
mod upkeep;
mod user;
mod word;

pub use archive::*;
pub use backup::*;
pub use bucket::*;
pub use cause::Cause;
pub use certificate::*;
pub use chart_service::*;
pub use condition::*;
pub use crds::crds;
pub use database::*;
pub use finding::*;
pub use firewall::*;
pub use formation::*;
pub use import::*;
pub use instance::{Dependency, InstanceSpec, InstanceStatus, ReleaseFailure, instance_pattern};
pub use leadership::*;
pub use member::*;
pub use metrics_clients::*;
pub use migration::*;
pub use object_store::*;
pub use operation::*;
pub use plan::*;
pub use pods::*;
pub use pooler::*;
pub use release::*;
pub use rollout::*;
pub use selector::*;
pub use service::*;
pub use setup::*;
pub use shape::*;
pub use slot::*;
pub use source::*;
pub use units::*;
pub use upkeep::*;
pub use user::*;

/// A moment, as resources record it.
pub type Time = chrono::DateTime<chrono::Utc>;

/// Sixteen hexadecimal digits that stand for a text, the same in every release.
pub fn digest(text: impl AsRef<[u8]>) -> String {
    <sha2::Sha256 as sha2::Digest>::digest(text).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
