//! What it means for the database to have reached its spec, judged from the model and not from statuses alone.

use std::collections::BTreeSet;

use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Pod},
    discovery::v1::EndpointSlice,
};
use shoal_api::{Conditioned, Database, Durability, Formation, Member, Operation, READY, names};
use shoal_controllers::meta::Meta;

use crate::{
    api::{describe, stamp},
    cluster::{is_cordoned, node_name},
    network::NODES,
    schedule::Simulation,
    site::{Site, continues},
    tenant::DATABASE,
};

macro_rules! require {
    ($holds:expr, $($otherwise:tt)+) => {
        if !$holds {
            return Err(format!($($otherwise)+));
        }
    };
}

impl Simulation {
    /// Says what is amiss, if anything is.
    pub(crate) fn reached_spec(&self) -> Result<(), String> {
        let (api, wanted) = (&self.api, usize::from(self.tenant.members));
        let database = api.get::<Database>(DATABASE).ok_or("there is no Database")?;
        let members: Vec<&Site> =
            self.sites.iter().filter(|site| site.sandbox.is_some() && !self.net.is_lost(site.node)).collect();
        let nodes: BTreeSet<usize> = members.iter().map(|site| site.node).collect();
        let is_free = |node: usize| {
            !nodes.contains(&node)
                && !self.net.is_lost(node)
                && api.get(node_name(node)).is_some_and(|node| !is_cordoned(node))
        };
        let must_share = nodes.len() < wanted && !(0..NODES).any(is_free);
        let reason = if must_share { "SharedNode" } else { "Healthy" };
        let healthy = database.holding(READY).is_some_and(|ready| ready.reason == reason);
        let ready = database.condition(READY).map(|ready| format!("{}: {}", ready.reason, ready.message));
        require!(healthy, "the Database is {}", ready.unwrap_or_default());

        let register = api.register().ok_or("there is no register")?;
        let holder = |copy| self.sites.iter().find(|site| site.holding(copy).is_some());
        let voters: Vec<&Site> = register.quorum.voters.iter().filter_map(holder).collect();
        let least = usize::from(self.tenant.durability() == Durability::Strict && wanted > 1);
        let acks = least.max(voters.len() / 2).min(if self.env.model.is_asynchronous() { 1 } else { wanted });
        // No node has so many voters that a commit could be on it alone.
        let has_its_votes = |node: &usize| {
            let count = |sites: &[&Site]| sites.iter().filter(|site| site.node == *node).count();
            count(&voters) == if nodes.len() > 1 { count(&members).min(acks) } else { wanted }
        };
        let quorum = (register.quorum.voters.len(), usize::from(register.quorum.acks));
        let at_rest = register.next.is_none() && register.hand_over_to.is_none();
        let is_right = quorum == (voters.len(), acks) && nodes.iter().all(has_its_votes);
        require!(at_rest && is_right, "the register is at {}", describe(register));

        let leader = register.leader.as_ref().and_then(holder).filter(|site| site.leads() == Some(register.term));
        let leader = leader.ok_or("the named leader does not lead")?;
        let serving = |site: &&&Site| {
            site.engine
                .as_ref()
                .is_some_and(|engine| engine.open && (engine.stream.is_some() || site.leads().is_some()))
        };
        require!(members.iter().filter(serving).count() == wanted, "not every member serves");
        let holds_all = leader.data.as_ref().is_some_and(|data| continues(&data.log, &self.ledger.acknowledged));
        require!(holds_all, "the leader lacks an acknowledged commit");
        require!(self.env.now < self.ledger.acknowledged_at + 2000, "no commit is acknowledged");

        let claims = || api.all::<PersistentVolumeClaim>().filter(|claim| !claim.is_deleting());
        let counts =
            [api.all::<Member>().count(), api.all::<Pod>().filter(|pod| !pod.is_deleting()).count(), claims().count()];
        require!(counts == [wanted; 3], "members, pods and claims number {counts:?}");
        let size = |claim: &PersistentVolumeClaim| {
            claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?.0.parse().ok()
        };
        require!(claims().all(|claim| size(claim) == Some(self.tenant.storage)), "a claim has the wrong size");

        let is_of_class = |claim: &PersistentVolumeClaim| {
            claim.spec.as_ref().is_some_and(|spec| spec.storage_class_name.as_deref() == self.tenant.class)
        };
        require!(claims().all(is_of_class), "a claim has the wrong class");
        require!(
            members.iter().all(|site| site.started.value == self.tenant.setting),
            "an engine has the wrong setting"
        );
        // The model keeps no pod's containers.
        let memory = format!("memory={};", self.tenant.memory);
        let has_memory = |pod: &Pod| pod.annotation("shoal.dev/made-from").is_some_and(|mark| mark.contains(&memory));
        require!(api.all::<Pod>().filter(|pod| !pod.is_deleting()).all(has_memory), "a pod has the wrong memory");

        let replicas: Vec<&Site> = members.into_iter().filter(|site| site.leads().is_none() || wanted == 1).collect();
        self.routes(&names::read_write_service(DATABASE), &[leader], register.term.0)?;
        self.routes(&names::read_only_service(DATABASE), &replicas, register.term.0)?;

        let finished = |operation: &Operation| operation.status.as_ref().is_some_and(|it| it.finished_at.is_some());
        require!(api.all().all(|operation| finished(operation) && !operation.is_deleting()), "an Operation goes on");
        let slot = api.get::<Formation>(DATABASE).and_then(|formation| formation.status.as_ref()?.operation.as_ref());
        let holder = slot.filter(|slot| api.all::<Operation>().any(|operation| operation.id() == slot.uid));
        require!(holder.is_none(), "the slot is still held: {holder:?}");
        crate::sre::check(api)
    }

    fn routes(&self, service: &str, sites: &[&Site], term: u32) -> Result<(), String> {
        let slice = self.api.get::<EndpointSlice>(service).ok_or(format!("{service} has no slice"))?;
        let mut listed: Vec<String> = slice.endpoints.iter().flat_map(|endpoint| endpoint.addresses.clone()).collect();
        let mut wanted: Vec<String> =
            sites.iter().flat_map(|site| &site.sandbox).map(|sandbox| sandbox.address.to_string()).collect();
        listed.sort();
        wanted.sort();
        require!(listed == wanted && stamp(slice) == Some(term), "{service} leads to {listed:?}, not {wanted:?}");
        Ok(())
    }
}
