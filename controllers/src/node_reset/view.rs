//! What Shoal's pods and EndpointSlices say about each pod that clients connect to.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use k8s_openapi::api::{
    core::v1::{Pod, PodSpec, PodStatus},
    discovery::v1::EndpointSlice,
};
use shoal_api::names;

use crate::{meta::Meta, routing::SERVICE_LABEL};

/// One address of a member or of a pooler's pod.
#[derive(Clone, Copy, Debug)]
pub(super) struct Backend {
    pub(super) address: SocketAddr,
    pub(super) node: IpAddr,
    pub(super) is_ready: bool,
    /// Whether any of its database's Services leads to it.
    pub(super) is_routed: bool,
    /// Whether `-rw` does.
    pub(super) is_leader: bool,
}

#[derive(Default)]
struct Routes {
    port: Option<u16>,
    routed: BTreeSet<IpAddr>,
    leaders: BTreeSet<IpAddr>,
}

pub(super) fn backends(pods: &[Arc<Pod>], slices: &[Arc<EndpointSlice>]) -> Vec<Backend> {
    let mut databases = BTreeMap::<_, Routes>::new();
    for slice in slices {
        let Some((database, service)) = slice.label(names::DATABASE_LABEL).zip(slice.label(SERVICE_LABEL)) else {
            continue;
        };
        // This one lists every member, to give it a DNS name.
        if service == names::members_service(database) {
            continue;
        }
        let routes = databases.entry((slice.space(), database)).or_default();
        let ready = slice.endpoints.iter().filter(|one| one.conditions.as_ref().and_then(|it| it.ready) != Some(false));
        let addresses = ready.flat_map(|one| &one.addresses).filter_map(|address| address.parse::<IpAddr>().ok());
        routes.routed.extend(addresses.clone());
        if service == names::read_write_service(database) {
            routes.port = slice.ports.iter().flatten().find_map(|port| port.port?.try_into().ok());
            routes.leaders.extend(addresses);
        }
    }
    let of_pod = |pod: &Arc<Pod>| {
        // A pod on the host's network has the node's address, and one that has ended has given its own up.
        pod.spec.as_ref().filter(|spec| spec.host_network != Some(true))?;
        let status = pod.status.as_ref().filter(|it| !matches!(it.phase.as_deref(), Some("Succeeded" | "Failed")))?;
        let routes = databases.get(&(pod.space(), pod.label(names::DATABASE_LABEL)?))?;
        let (node, port) = (status.host_ip.as_ref()?.parse().ok()?, routes.port?);
        let is_ready = status.conditions.iter().flatten().any(|one| one.type_ == "Ready" && one.status == "True");
        let addresses = Vec::from_iter(status.pod_ips.iter().flatten().filter_map(|one| one.ip.parse::<IpAddr>().ok()));
        let is_in = |set: &BTreeSet<IpAddr>| addresses.iter().any(|address| set.contains(address));
        let (is_routed, is_leader) = (is_in(&routes.routed), is_in(&routes.leaders));
        let backend = |ip: &IpAddr| Backend { address: (*ip, port).into(), node, is_ready, is_routed, is_leader };
        Some(Vec::from_iter(addresses.iter().map(backend)))
    };
    pods.iter().filter_map(of_pod).flatten().collect()
}

/// Every node keeps every database pod of the cluster, so each is cut down to what [`backends`] reads.
pub(super) fn trim_pod(pod: &mut Pod) {
    pod.metadata.labels.iter_mut().for_each(|labels| labels.retain(|key, _| key == names::DATABASE_LABEL));
    pod.spec = pod.spec.take().map(|PodSpec { host_network, .. }| PodSpec { host_network, ..Default::default() });
    pod.status = pod.status.take().map(|PodStatus { phase, host_ip, pod_ips, conditions, .. }| {
        let conditions = conditions.map(|all| all.into_iter().filter(|one| one.type_ == "Ready").collect());
        PodStatus { phase, host_ip, pod_ips, conditions, ..Default::default() }
    });
}
