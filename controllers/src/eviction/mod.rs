//! Lets a plain drain finish: it keeps each database's disruption budget, and moves what that budget holds back.
//! It also separates members that share a node.

mod decide;
#[cfg(test)]
mod tests;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use shoal_api::{Formation, Migration, PLACED, Time};

use crate::{
    meta::Meta,
    placement,
    roster::Roster,
    runtime::{Actions, Controller, Watches, World},
};

/// The eviction controller.
pub struct EvictionController;

impl Controller for EvictionController {
    const NAME: &'static str = "eviction";
    const CONDITION: Option<&'static str> = Some(PLACED);
    const SUSPENDABLE: bool = true;
    type Primary = Formation;
    type Observed<'a> = (Roster<'a>, &'a World);

    fn watches(watches: Watches) -> Watches {
        placement::watches(Roster::watches(watches)).and::<PodDisruptionBudget>().and::<Migration>()
    }

    fn concerns(formation: &Formation) -> bool {
        formation.spec.established && !formation.is_deleting()
    }

    fn gather<'a>(&'a self, formation: &'a Formation, world: &'a World) -> Self::Observed<'a> {
        (Roster::gather(formation, world), world)
    }

    fn decide((roster, world): &Self::Observed<'_>, now: Time) -> Actions<Formation> {
        decide::decide(roster, world, now)
    }
}
