//! Moves the databases that a Rollout selects to its Release, in waves, by one `update` Operation for each.

mod back;
mod checks;
mod decide;
mod gates;
mod survey;
#[cfg(test)]
mod tests;
mod waves;

use k8s_openapi::api::core::v1::Namespace;
use shoal_api::{Backup, Database, Release, Rollout, RolloutStatus, Standing, Time};

use crate::{
    copies,
    roster::Roster,
    runtime::{Actions, Controller, Watches, World},
};

/// The rollout controller.
pub struct RolloutController {
    /// The agent that a Rollout brings, unless its Release names one.
    pub agent_image: String,
}

/// What the rollout controller decides from.
pub struct Observed<'a> {
    rollout: &'a Rollout,
    agent_image: &'a str,
    world: &'a World,
}

impl Controller for RolloutController {
    const NAME: &'static str = "rollout";
    const FLEET_WIDE: bool = true;
    type Primary = Rollout;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        Roster::watches(watches).and::<Database>().and::<Release>().and::<Namespace>().and::<Backup>()
    }

    fn gather<'a>(&'a self, rollout: &'a Rollout, world: &'a World) -> Observed<'a> {
        Observed { rollout, agent_image: &self.agent_image, world }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Rollout> {
        copies::run_once::<Self>(seen.rollout, now, || decide::decide(seen, now))
    }

    fn own_status(status: &RolloutStatus) -> RolloutStatus {
        RolloutStatus { standing: Standing::default(), ..status.clone() }
    }
}
