//! Reads an object from a list or a watch, without its `managedFields` and what its kind trims.

use std::{borrow::Cow, sync::Arc};

use kube::{Resource, api::ObjectMeta};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::Kind;

/// An object as it is cached, or why it cannot be read. One that cannot must not fail the list that it is in.
///
/// kube's `DeserializeGuard` does that too, but builds `managedFields` three times over, and they are half of what is sent.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Sent", bound = "K: Kind")]
pub(super) struct Decoded<K> {
    /// What a watch needs, whatever the kind trims.
    address: ObjectMeta,
    pub(super) object: Result<Arc<K>, String>,
}

#[derive(Deserialize)]
struct Sent {
    metadata: Metadata,
    #[serde(flatten)]
    body: Map<String, Value>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default, rename = "managedFields")]
    _skipped: IgnoredAny,
    #[serde(flatten)]
    kept: ObjectMeta,
}

impl<K: Kind> From<Sent> for Decoded<K> {
    fn from(Sent { metadata: Metadata { kept: metadata, .. }, mut body }: Sent) -> Self {
        let address = ObjectMeta {
            name: metadata.name.clone(),
            namespace: metadata.namespace.clone(),
            resource_version: metadata.resource_version.clone(),
            ..Default::default()
        };
        body.insert("metadata".into(), json!({}));
        let object = serde_json::from_value::<K>(body.into()).map(|mut object| {
            *object.meta_mut() = metadata;
            object.trim();
            // A parsed list has room to grow, and a copy of it has none.
            Arc::new(object.clone())
        });
        Self { address, object: object.map_err(|error| error.to_string()) }
    }
}

impl<K: Kind> Resource for Decoded<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        <K as Resource>::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.address
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.address
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{Node, Pod};
    use shoal_api::Member;

    use super::*;
    use crate::fixture::Cluster;

    fn sent(object: &impl Kind) -> Value {
        let mut sent = json!(object);
        sent["metadata"]["managedFields"] = json!([{"manager": "shoal-member", "fieldsV1": {"f:spec": {}}}]);
        sent
    }

    fn decode<K: Kind>(sent: &Value) -> Decoded<K> {
        serde_json::from_str(&sent.to_string()).unwrap()
    }

    #[test]
    fn an_object_comes_whole_but_for_its_managed_fields_and_what_is_trimmed() {
        let cluster = Cluster::healthy(1);
        let (member, mut pod) = (cluster.get::<Member>("orders-1"), cluster.get::<Pod>("orders-1").clone());
        assert_eq!(&*decode::<Member>(&sent(member)).object.unwrap(), member);
        let decoded = decode::<Pod>(&sent(&pod));
        pod.trim();
        assert_eq!(*decoded.object.unwrap(), pod);
    }

    #[test]
    fn a_watch_can_go_on_from_a_version_that_is_trimmed() {
        let node = decode::<Node>(&json!({"metadata": {"name": "node-1", "resourceVersion": "7"}}));
        assert_eq!(node.meta().resource_version.as_deref(), Some("7"));
        assert_eq!(node.object.unwrap().metadata.resource_version, None);
    }

    #[test]
    fn an_unreadable_object_is_named_and_fails_no_list() {
        let mut member = sent(Cluster::healthy(1).get::<Member>("orders-1"));
        member["spec"]["template"]["engine"] = json!("Oracle");
        let unreadable = decode::<Member>(&member);
        assert_eq!(unreadable.meta().name.as_deref(), Some("orders-1"));
        let error = unreadable.object.unwrap_err();
        assert!(error.contains("Oracle"), "{error}");
    }
}
