//! Reads an object from a list or a watch, without its `managedFields`.

use std::borrow::Cow;

use kube::{Resource, api::ObjectMeta};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::Kind;

/// An object, or why it cannot be read. One that cannot must not fail the list that it is in.
///
/// kube's `DeserializeGuard` does that too, but builds `managedFields` three times over, and they are half of what is sent.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Sent", bound = "K: Kind")]
pub(super) struct Decoded<K>(pub(super) Result<K, Unreadable>);

#[derive(Clone, Debug)]
pub(super) struct Unreadable {
    pub(super) metadata: Box<ObjectMeta>,
    pub(super) error: String,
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
        body.insert("metadata".into(), json!({}));
        Self(match serde_json::from_value::<K>(body.into()) {
            Ok(mut object) => {
                *object.meta_mut() = metadata;
                Ok(object)
            }
            Err(error) => Err(Unreadable { metadata: metadata.into(), error: error.to_string() }),
        })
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
        self.0.as_ref().map_or_else(|unreadable| &*unreadable.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|unreadable| &mut *unreadable.metadata, K::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use shoal_api::Member;

    use super::*;
    use crate::fixture::Cluster;

    fn sent(object: &impl Kind) -> Value {
        let mut sent = json!(object);
        sent["metadata"]["managedFields"] = json!([{"manager": "shoal-member", "fieldsV1": {"f:spec": {}}}]);
        sent
    }

    fn decode<K: Kind>(sent: &Value) -> Result<K, Unreadable> {
        serde_json::from_str::<Decoded<K>>(&sent.to_string()).unwrap().0
    }

    #[test]
    fn an_object_comes_whole_but_for_its_managed_fields() {
        let cluster = Cluster::healthy(1);
        let (member, pod) = (cluster.get::<Member>("orders-1"), cluster.get::<Pod>("orders-1"));
        assert_eq!(&decode::<Member>(&sent(member)).unwrap(), member);
        assert_eq!(&decode::<Pod>(&sent(pod)).unwrap(), pod);
    }

    #[test]
    fn an_unreadable_object_is_named_and_fails_no_list() {
        let mut member = sent(Cluster::healthy(1).get::<Member>("orders-1"));
        member["spec"]["template"]["engine"] = json!("Oracle");
        let unreadable = decode::<Member>(&member).unwrap_err();
        assert_eq!(unreadable.metadata.name.as_deref(), Some("orders-1"));
        assert!(unreadable.error.contains("Oracle"), "{}", unreadable.error);
    }
}
