//! Points `<name>-rw` at the leader and `<name>-ro` at the replicas that keep up with it.

mod decide;
mod objects;
#[cfg(test)]
mod tests;

use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use shoal_api::{Formation, ROUTED, Time, names};

pub(crate) use self::objects::SERVICE_LABEL;
use crate::{
    meta::Meta,
    roster::Roster,
    runtime::{Actions, Controller, Watches, World},
};

/// The routing controller.
pub struct RoutingController;

/// A Service and its EndpointSlice, which have one name.
struct Route<'a> {
    name: String,
    service: Option<&'a Service>,
    slice: Option<&'a EndpointSlice>,
    /// Other slices that lead from the Service: Kubernetes makes them for a selector, and leaves them when it goes.
    strays: Vec<&'a EndpointSlice>,
}

/// What the routing controller decides from.
pub struct Observed<'a> {
    roster: Roster<'a>,
    read_write: Route<'a>,
    read_only: Route<'a>,
    /// The Service that names each member.
    members: Option<&'a Service>,
}

impl Controller for RoutingController {
    const NAME: &'static str = "routing";
    const EVERY_REPLICA: bool = true;
    const CONDITION: Option<&'static str> = Some(ROUTED);
    type Primary = Formation;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        Roster::watches(watches).and::<Service>().and::<EndpointSlice>()
    }

    fn gather<'a>(&'a self, formation: &'a Formation, world: &'a World) -> Observed<'a> {
        let route = |name: String| {
            let slices = world.beside::<EndpointSlice>(formation).iter().map(AsRef::as_ref);
            let is_stray = |slice: &&EndpointSlice| {
                slice.label(objects::SERVICE_LABEL) == Some(name.as_str()) && slice.name() != name
            };
            let strays = slices.filter(is_stray).collect();
            Route { service: world.child(formation, &name), slice: world.child(formation, &name), strays, name }
        };
        Observed {
            roster: Roster::gather(formation, world),
            read_write: route(names::read_write_service(formation.name())),
            read_only: route(names::read_only_service(formation.name())),
            members: world.child(formation, &names::members_service(formation.name())),
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Formation> {
        decide::decide(seen, now)
    }
}
