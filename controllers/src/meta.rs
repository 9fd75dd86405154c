//! Metadata that every controller reads and writes in the same way.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::Secret,
    apimachinery::pkg::apis::meta::v1::{self as metav1, ObjectMeta, OwnerReference},
    jiff,
};
use kube::Resource;
pub use shoal_api::digest;
use shoal_api::{Time, names};

use crate::runtime::Kind;

/// Claim annotation: the volume belongs to a database that has had a leader, so finding it empty is a loss. The value
/// is the engine's version.
pub const ESTABLISHED_ANNOTATION: &str = "shoal.dev/established";

/// Label with the name of an object's Database. Only an object that has an owner carries it: Argo CD's label tracking
/// takes an ownerless one for a part of the Application of that name, and prunes it.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

/// Short ways to read an object's metadata.
pub trait Meta: Resource {
    /// Its name.
    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// Its namespace; empty for a cluster-wide object.
    fn space(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    /// Its UID.
    fn id(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    /// Whether it is being deleted.
    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// When it was made.
    fn created(&self) -> Time {
        self.meta().creation_timestamp.as_ref().map(from_kubernetes_time).unwrap_or_default()
    }

    /// One of its labels.
    fn label(&self, key: &str) -> Option<&str> {
        self.meta().labels.as_ref()?.get(key).map(String::as_str)
    }

    /// One of its annotations.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.meta().annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// Whether `owner` is its controller. An earlier object of the same name is not.
    fn is_child_of(&self, owner: &impl Meta) -> bool {
        controller_of(self.meta()).is_some_and(|controller| controller.uid == owner.id())
    }
}

impl<K: Resource> Meta for K {}

/// The owner that controls an object.
pub fn controller_of(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references.as_ref()?.iter().find(|owner| owner.controller == Some(true))
}

/// The labels of a database's objects. Ownerless ones lack [`INSTANCE_LABEL`].
pub fn labels(database: &str) -> BTreeMap<String, String> {
    let pairs = [
        (names::DATABASE_LABEL, database),
        (names::MANAGED_BY_LABEL, names::MANAGED_BY),
        ("app.kubernetes.io/name", "shoal-database"),
        (INSTANCE_LABEL, database),
        ("app.kubernetes.io/component", "database"),
    ];
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Metadata for an object of `maker`'s database that outlives `maker`.
pub fn unowned(maker: &impl Kind, name: impl Into<String>) -> ObjectMeta {
    let mut labels = labels(maker.group());
    labels.remove(INSTANCE_LABEL);
    ObjectMeta {
        name: Some(name.into()),
        namespace: maker.meta().namespace.clone(),
        labels: Some(labels),
        ..Default::default()
    }
}

/// Metadata for an object that goes when `owner` does.
pub fn child(owner: &impl Kind, name: impl Into<String>) -> ObjectMeta {
    let reference = owner.controller_owner_ref(&());
    let blocking = reference.map(|reference| vec![OwnerReference { block_owner_deletion: Some(true), ..reference }]);
    ObjectMeta { owner_references: blocking, labels: Some(labels(owner.group())), ..unowned(owner, name) }
}

/// A key of a Secret, unless it is missing, empty or not text.
pub fn secret_text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok().filter(|text| !text.is_empty())
}

/// A Secret of these keys.
pub fn secret<'a>(metadata: ObjectMeta, kind: &str, data: impl IntoIterator<Item = (&'a str, String)>) -> Secret {
    let data = data.into_iter().map(|(key, text)| (key.to_owned(), k8s_openapi::ByteString(text.into_bytes())));
    Secret { metadata, type_: Some(kind.to_owned()), data: Some(data.collect()), ..Default::default() }
}

/// Kubernetes' own types keep time with jiff, and Shoal with chrono.
pub fn from_kubernetes_time(time: &metav1::Time) -> Time {
    Time::from_timestamp_millis(time.0.as_millisecond()).unwrap_or_default()
}

/// The inverse of [`from_kubernetes_time`].
pub fn to_kubernetes_time(time: Time) -> metav1::Time {
    metav1::Time(jiff::Timestamp::from_millisecond(time.timestamp_millis()).unwrap_or_default())
}

/// A time, for a message.
pub fn show(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true)
}

/// A size, for a message: rounded up to whole mebibytes.
pub fn show_size(bytes: u64) -> String {
    format!("{}Mi", bytes.div_ceil(1 << 20))
}
