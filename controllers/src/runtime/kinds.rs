//! How each kind is cached, and which part of it its maker answers for.

use std::fmt::Debug;

use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{
            Namespace, Node, NodeCondition, NodeSpec, NodeStatus, ObjectReference, PersistentVolume,
            PersistentVolumeClaim, PersistentVolumeSpec, Pod, PodSpec, Secret, Service, ServiceAccount,
        },
        discovery::v1::EndpointSlice,
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
        rbac::v1::{Role, RoleBinding},
        storage::v1::StorageClass,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::Resource;
use serde::{Serialize, de::DeserializeOwned};
use shoal_api::{
    Backup, Bucket, Certificate, ChartService, Database, Firewall, Formation, Leadership, Member, Migration,
    ObjectStore, Operation, Plan, Pooler, Release, Rollout, User, names,
};

use crate::meta::Meta;

/// A kind that controllers can watch and write.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// Whether only objects with Shoal's label are cached. Memory then does not grow with the rest of the cluster.
    const LABELLED: bool = true;

    /// Whether its objects are kept compressed between uses. That suits a kind of which each database has some, unless
    /// it changes with every election or a pass over the whole fleet reads it.
    const PACKED: bool = false;

    /// The Database that it belongs to; for a cluster-wide object, its own name.
    fn group(&self) -> &str {
        self.label(names::DATABASE_LABEL).unwrap_or_default()
    }

    /// The namespace of the database that it belongs to. A cluster-wide object that has one wakes only that database.
    fn home(&self) -> &str {
        self.space()
    }

    /// Drops what no controller reads. A trimmed kind is never written back whole.
    fn trim(&mut self) {}
}

impl Kind for Certificate {}
impl Kind for Formation {}
impl Kind for Leadership {}
impl Kind for Member {}

macro_rules! packed {
    ($($kind:ty),+) => {$(
        impl Kind for $kind {
            const PACKED: bool = true;
        }
    )+};
}

packed!(Deployment, EndpointSlice, Firewall, NetworkPolicy, PersistentVolumeClaim, PodDisruptionBudget, Pooler);
packed!(Role, RoleBinding, Secret, Service, ServiceAccount);

macro_rules! grouped_by_name {
    ($($kind:ty),+) => {$(
        impl Kind for $kind {
            const LABELLED: bool = false;

            fn group(&self) -> &str {
                self.name()
            }
        }
    )+};
}

grouped_by_name!(ChartService, Database, Migration, ObjectStore, Plan, Release, Rollout, StorageClass);

macro_rules! grouped_by_reference {
    ($($kind:ty: $packed:literal),+) => {$(
        impl Kind for $kind {
            const LABELLED: bool = false;
            const PACKED: bool = $packed;

            fn group(&self) -> &str {
                &self.spec.database_ref.name
            }
        }
    )+};
}

grouped_by_reference!(Backup: false, Operation: false, User: true);

impl Kind for Namespace {
    const LABELLED: bool = false;

    fn group(&self) -> &str {
        ""
    }

    /// Filed within itself, so that it wakes no controller.
    fn home(&self) -> &str {
        self.name()
    }

    fn trim(&mut self) {
        let ObjectMeta { name, uid, creation_timestamp, deletion_timestamp, labels, .. } =
            std::mem::take(&mut self.metadata);
        let metadata = ObjectMeta { name, uid, creation_timestamp, deletion_timestamp, labels, ..Default::default() };
        *self = Namespace { metadata, spec: None, status: None };
    }
}

impl Kind for Bucket {
    const LABELLED: bool = false;

    fn group(&self) -> &str {
        &self.spec.database
    }

    fn home(&self) -> &str {
        &self.spec.namespace
    }
}

impl Kind for Pod {
    fn group(&self) -> &str {
        self.label(names::DATABASE_LABEL).or(self.label(names::PROBES_LABEL)).unwrap_or_default()
    }

    fn trim(&mut self) {
        self.spec = self.spec.take().map(|spec| PodSpec { node_name: spec.node_name, ..Default::default() });
        let Some(status) = &mut self.status else { return };
        status.init_container_statuses.take_if(|all| {
            all.iter()
                .all(|one| one.state.as_ref().and_then(|state| Some(state.terminated.as_ref()?.exit_code)) == Some(0))
        });
        for container in status.container_statuses.iter_mut().flatten() {
            (container.volume_mounts, container.allocated_resources) = (None, None);
        }
    }
}

impl Kind for Node {
    const LABELLED: bool = false;

    fn group(&self) -> &str {
        self.name()
    }

    /// Keeps whether it is ready and since when, and which pods it takes, so that a heartbeat wakes no controller.
    fn trim(&mut self) {
        let conditions = self.status.take().and_then(|status| status.conditions).unwrap_or_default();
        let ready = conditions.into_iter().filter(|condition| condition.type_ == "Ready");
        let ready = ready.map(|condition| NodeCondition { last_heartbeat_time: None, ..condition }).collect();
        let ObjectMeta { name, uid, labels, mut annotations, .. } = std::mem::take(&mut self.metadata);
        annotations.iter_mut().for_each(|all| all.retain(|key, _| key == names::CORDONED_ANNOTATION));
        let NodeSpec { unschedulable, taints, .. } = self.spec.take().unwrap_or_default();
        *self = Node {
            metadata: ObjectMeta { name, uid, labels, annotations, ..Default::default() },
            spec: Some(NodeSpec { unschedulable, taints, ..Default::default() }),
            status: Some(NodeStatus { conditions: Some(ready), ..Default::default() }),
        };
    }
}

/// Filed with its claim, which is named after its member.
impl Kind for PersistentVolume {
    const LABELLED: bool = false;
    const PACKED: bool = true;

    fn group(&self) -> &str {
        let claim = self.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref()?.name.as_deref());
        claim.and_then(|name| name.rsplit_once('-')).map_or("", |(database, _)| database)
    }

    fn home(&self) -> &str {
        self.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref()?.namespace.as_deref()).unwrap_or(self.name())
    }

    /// Keeps where it can be used.
    fn trim(&mut self) {
        let PersistentVolumeSpec { claim_ref, node_affinity, host_path, .. } = self.spec.take().unwrap_or_default();
        let claim_ref = claim_ref.map(|claim| ObjectReference {
            name: claim.name,
            namespace: claim.namespace,
            ..Default::default()
        });
        let ObjectMeta { name, deletion_timestamp, .. } = std::mem::take(&mut self.metadata);
        *self = PersistentVolume {
            metadata: ObjectMeta { name, deletion_timestamp, ..Default::default() },
            spec: Some(PersistentVolumeSpec { claim_ref, node_affinity, host_path, ..Default::default() }),
            status: None,
        };
    }
}

/// A kind that is put right when it drifts from what its maker wants.
pub trait Conform: Kind {
    /// Takes from `wanted` the part that the maker answers for, and keeps what others have filled in.
    fn conform(&mut self, wanted: Self);
}

macro_rules! conform_fields {
    ($($kind:ty: [$($field:ident),*]),+) => {$(
        impl Conform for $kind {
            fn conform(&mut self, wanted: Self) {
                $(self.$field = wanted.$field;)*
            }
        }
    )+};
}

conform_fields!(
    Bucket: [spec],
    Certificate: [spec],
    EndpointSlice: [endpoints, ports],
    Firewall: [spec],
    Formation: [spec],
    NetworkPolicy: [spec],
    PodDisruptionBudget: [spec],
    Pooler: [spec],
    Role: [rules],
    RoleBinding: [subjects],
    Secret: [data],
    ServiceAccount: [automount_service_account_token]
);

impl Conform for Member {
    /// `copy`, `mark` and `verify` are the backup controller's.
    fn conform(&mut self, wanted: Self) {
        let (copy, mark, verify) = (self.spec.copy.take(), self.spec.mark.take(), self.spec.verify.take());
        self.spec = shoal_api::MemberSpec { copy, mark, verify, ..wanted.spec };
    }
}

/// The API server fills a template in, so it is compared by its annotations, one of which stands for the rest.
impl Conform for Deployment {
    fn conform(&mut self, wanted: Self) {
        let (spec, wanted) = (self.spec.get_or_insert_default(), wanted.spec.unwrap_or_default());
        let marks = |metadata: &Option<ObjectMeta>| {
            metadata.as_ref()?.annotations.as_ref()?.get(crate::pods::MADE_FROM).cloned()
        };
        spec.replicas = wanted.replicas;
        if marks(&spec.template.metadata) != marks(&wanted.template.metadata) {
            (spec.template, spec.strategy) = (wanted.template, wanted.strategy);
        }
    }
}

impl Conform for Service {
    fn conform(&mut self, wanted: Self) {
        let (spec, wanted) = (self.spec.get_or_insert_default(), wanted.spec.unwrap_or_default());
        let is_exposed = wanted.external_traffic_policy.is_some();
        let node_port = spec.ports.iter().flatten().find_map(|port| port.node_port).filter(|_| is_exposed);
        spec.type_ = wanted.type_;
        spec.ports = wanted.ports;
        spec.ports.iter_mut().flatten().for_each(|port| port.node_port = node_port);
        spec.external_traffic_policy = wanted.external_traffic_policy;
        spec.load_balancer_source_ranges = wanted.load_balancer_source_ranges;
        spec.selector = wanted.selector;
        spec.publish_not_ready_addresses = wanted.publish_not_ready_addresses.or(spec.publish_not_ready_addresses);
        spec.external_ips = wanted.external_ips;
        spec.external_name = wanted.external_name;
        spec.internal_traffic_policy = wanted.internal_traffic_policy;
    }
}
