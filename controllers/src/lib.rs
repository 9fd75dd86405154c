//! Shoal's controllers, and the runtime that they share.
//!
//! A controller is a folder with `mod.rs` (what it watches and gathers) and `decide.rs` (a pure function from that to
//! [`runtime::Actions`]), and one line in [`all`]. None imports another.

pub mod certificate;
mod claims;
pub mod database;
pub mod engines;
#[cfg(test)]
mod fixture;
pub mod formation;
pub mod leadership;
pub mod member;
pub mod meta;
pub mod operation;
pub mod roster;
pub mod routing;
pub mod runtime;

use std::sync::Arc;

use runtime::Hosted;

/// Every controller. New databases get `agent_image` unless their Release names one.
pub fn all(agent_image: &str) -> Vec<Arc<dyn Hosted>> {
    vec![
        Arc::new(database::DatabaseController { agent_image: agent_image.to_owned() }),
        Arc::new(formation::FormationController),
        Arc::new(member::MemberController),
        Arc::new(leadership::LeadershipController),
        Arc::new(routing::RoutingController),
        Arc::new(certificate::CertificateController),
        Arc::new(operation::OperationController),
    ]
}
