//! Shoal's controllers, and the runtime that they share.
//!
//! A controller is a folder with `mod.rs` (what it watches and gathers) and `decide.rs` (a pure function from that to
//! [`runtime::Actions`]), and one line in [`all`]. None imports another.

pub mod allocation;
pub mod backup;
mod backups;
mod bindings;
pub mod bucket;
mod builds;
pub mod certificate;
pub mod chart;
mod claims;
mod copies;
pub mod database;
pub mod drill;
pub mod engines;
pub mod eviction;
pub mod firewall;
#[cfg(test)]
mod fixture;
pub mod formation;
pub mod label;
pub mod leadership;
pub mod member;
pub mod meta;
pub mod migration;
mod node;
pub mod node_cgroup;
pub mod node_firewall;
pub mod node_reset;
pub mod operation;
mod operations;
mod placement;
mod pods;
pub mod pooler;
pub mod reconfiguration;
pub mod rollout;
pub mod roster;
pub mod routing;
pub mod runtime;
pub mod schedule;
mod services;
pub mod store;
mod stores;
mod supplied;
mod times;
mod timetable;
mod turns;
mod upkeep;
pub mod user;
mod users;

use std::sync::Arc;

use runtime::Hosted;

/// How many drills run at once in a fleet, unless the manager is told otherwise.
pub const DRILLS_AT_ONCE: usize = 2;

/// What the controllers can be told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The agent that new databases and Rollouts get, unless their Release names one.
    pub agent_image: String,
    /// How many drills run at once in the whole fleet.
    pub drills_at_once: usize,
    /// The addresses that may connect, beside the pods of its namespace, to a database that has no `allow`.
    pub default_allow: Vec<ipnet::IpNet>,
    /// Who may read the metrics of members.
    pub metrics_clients: shoal_api::MetricsClients,
    /// The image that new poolers get. Without one, a Database cannot have a pooler.
    pub pooler_image: Option<String>,
    /// What the chart controller calls for the objects of each ChartService.
    pub hooks: chart::Hooks,
}

impl Settings {
    /// The usual ones.
    pub fn new(agent_image: &str) -> Self {
        Self {
            agent_image: agent_image.to_owned(),
            drills_at_once: DRILLS_AT_ONCE,
            default_allow: Vec::new(),
            metrics_clients: Default::default(),
            pooler_image: None,
            hooks: chart::Hooks::default(),
        }
    }
}

/// Every controller. New databases get `agent_image` unless their Release names one.
pub fn all(agent_image: &str) -> Vec<Arc<dyn Hosted>> {
    all_with(Settings::new(agent_image))
}

/// Like [`all`], with other settings.
pub fn all_with(
    Settings { agent_image, drills_at_once, default_allow, metrics_clients, pooler_image, hooks }: Settings,
) -> Vec<Arc<dyn Hosted>> {
    vec![
        Arc::new(database::DatabaseController { agent_image: agent_image.clone(), pooler_image }),
        Arc::new(formation::FormationController),
        Arc::new(member::MemberController),
        Arc::new(leadership::LeadershipController),
        Arc::new(routing::RoutingController),
        Arc::new(certificate::CertificateController),
        Arc::new(operation::OperationController),
        Arc::new(store::StoreController),
        Arc::new(bucket::BucketController),
        Arc::new(backup::BackupController),
        Arc::new(schedule::ScheduleController),
        Arc::new(drill::DrillController { at_once: drills_at_once }),
        Arc::new(firewall::FirewallController { default_allow, metrics_clients }),
        Arc::new(user::UserController),
        Arc::new(reconfiguration::ReconfigurationController),
        Arc::new(allocation::AllocationController),
        Arc::new(pooler::PoolerController),
        Arc::new(eviction::EvictionController),
        Arc::new(label::LabelController),
        Arc::new(migration::MigrationController),
        Arc::new(rollout::RolloutController { agent_image }),
        Arc::new(chart::ChartController::new(hooks)),
    ]
}
