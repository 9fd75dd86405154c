//! Turns a Firewall into a NetworkPolicy, and finds out with a real probe whether anything enforces it.

mod decide;
mod objects;
#[cfg(test)]
mod tests;

use ipnet::IpNet;
use k8s_openapi::api::{core::v1::Pod, networking::v1::NetworkPolicy};
use shoal_api::{Database, Firewall, FirewallStatus, MetricsClients, Time};

use crate::{
    meta::Meta,
    roster::Roster,
    runtime::{Actions, Controller, Watches, World},
};

/// The firewall controller.
pub struct FirewallController {
    /// The addresses that may connect, beside the pods of its namespace, to a database that has no `allow`.
    pub default_allow: Vec<IpNet>,
    /// Who may read the members' metrics.
    pub metrics_clients: MetricsClients,
}

/// What the firewall controller decides from.
pub struct Observed<'a> {
    firewall: &'a Firewall,
    default_allow: &'a [IpNet],
    metrics_clients: &'a MetricsClients,
    /// `None` once the database is being deleted.
    roster: Option<Roster<'a>>,
    database: Option<&'a Database>,
    policy: Option<&'a NetworkPolicy>,
    probe: Option<&'a Pod>,
}

impl Controller for FirewallController {
    const NAME: &'static str = "firewall";
    type Primary = Firewall;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        Roster::watches(watches).and::<Database>().and::<NetworkPolicy>()
    }

    fn gather<'a>(&'a self, firewall: &'a Firewall, world: &'a World) -> Observed<'a> {
        Observed {
            firewall,
            default_allow: &self.default_allow,
            metrics_clients: &self.metrics_clients,
            roster: Roster::around(firewall, world),
            database: world.named::<Database>(firewall, firewall.name()).filter(|database| !database.is_deleting()),
            policy: world.child(firewall, &objects::policy_name(firewall)),
            probe: world.child(firewall, &objects::probe_name(firewall)),
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Firewall> {
        decide::decide(seen, now)
    }

    fn own_status(status: &FirewallStatus) -> FirewallStatus {
        FirewallStatus { probe: status.probe.clone(), ..Default::default() }
    }
}
