//! Names the leader and keeps the voters. `docs/failover.md` explains the protocol.

#[cfg(test)]
mod asynchronous_tests;
mod decide;
mod election;
mod founding;
mod mirror;
mod takeover;
#[cfg(test)]
mod tests;
mod upgrade;
mod voters;

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use shoal_api::{Leadership, LeadershipStatus, Time};

use crate::{
    roster::Roster,
    runtime::{Actions, Controller, Watches, World},
};

/// The leadership controller.
pub struct LeadershipController;

/// What the leadership controller decides from.
pub struct Observed<'a> {
    leadership: &'a Leadership,
    /// `None` once the database is being deleted.
    roster: Option<Roster<'a>>,
    claims: &'a [Arc<PersistentVolumeClaim>],
}

impl Controller for LeadershipController {
    const NAME: &'static str = "leadership";
    const EVERY_REPLICA: bool = true;
    type Primary = Leadership;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        Roster::watches(watches).and::<PersistentVolumeClaim>()
    }

    fn gather<'a>(&'a self, leadership: &'a Leadership, world: &'a World) -> Observed<'a> {
        Observed { leadership, roster: Roster::around(leadership, world), claims: world.beside(leadership) }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Leadership> {
        decide::decide(seen, now)
    }

    fn own_status(status: &LeadershipStatus) -> LeadershipStatus {
        LeadershipStatus { served_term: status.served_term, ..Default::default() }
    }
}
