//! The writes that a decision can ask for.

use std::{any::Any, borrow::Cow, fmt};

use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde_json::Value;

use super::Kind;
use crate::meta::Meta;

/// Addresses one object, as it was seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Its group and version.
    pub api_version: Cow<'static, str>,
    /// Its kind.
    pub kind: Cow<'static, str>,
    /// The path of its collection.
    pub path: String,
    /// Its namespace, if it has one.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Its UID, once it exists. No write reaches a later object of the same name.
    pub uid: Option<String>,
}

impl Target {
    /// The address of an object.
    pub fn of<K: Kind>(object: &K) -> Self {
        let meta = object.meta();
        Self {
            api_version: K::api_version(&()),
            kind: K::kind(&()),
            path: K::url_path(&(), meta.namespace.as_deref()),
            namespace: meta.namespace.clone(),
            name: object.name().to_owned(),
            uid: meta.uid.clone(),
        }
    }

    pub(super) fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(self.api_version.to_string()),
            kind: Some(self.kind.to_string()),
            namespace: self.namespace.clone(),
            name: Some(self.name.clone()),
            uid: self.uid.clone(),
            ..Default::default()
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// An object of any [`Kind`].
pub trait Object: Any + Send + Sync {
    /// Its address.
    fn target(&self) -> Target;
    /// Its metadata.
    fn metadata(&self) -> &ObjectMeta;
    /// The whole of it.
    fn to_json(&self) -> serde_json::Result<Value>;
}

impl<K: Kind> Object for K {
    fn target(&self) -> Target {
        Target::of(self)
    }

    fn metadata(&self) -> &ObjectMeta {
        self.meta()
    }

    fn to_json(&self) -> serde_json::Result<Value> {
        serde_json::to_value(self)
    }
}

impl dyn Object {
    /// The object, if it is of this kind.
    pub fn downcast<K: Kind>(&self) -> Option<&K> {
        (self as &dyn Any).downcast_ref()
    }
}

/// One request to the API server. The writes of a pass do not depend on each other: one that must follow another is
/// decided in a later pass, once the first is seen.
pub enum Write {
    /// Makes an object, and never touches one that belongs to someone else.
    Create(Box<dyn Object>),
    /// Replaces an object, if it is still at the resourceVersion that it carries.
    Replace(Box<dyn Object>),
    /// Server-side apply of a few fields, under the controller's own field manager.
    Apply(Target, Value),
    /// Server-side apply of the controller's own part of a status, at the resourceVersion that the object carries.
    Status(Box<dyn Object>),
    /// Deletes an object, if it still has the UID that was seen.
    Delete(Target),
    /// A write that needs randomness, such as a key or a password, which a pure decision cannot have.
    Generate(Box<dyn Fn() -> Result<Write, String> + Send + Sync>),
}

impl Write {
    /// The write that turns `found` into `wanted`, if they differ in labels, annotations or what the maker answers for.
    pub fn ensure<K: super::Conform>(found: Option<&K>, mut wanted: K) -> Option<Self> {
        let Some(found) = found else { return Some(Self::Create(Box::new(wanted))) };
        let mut next = found.clone();
        if let Some(labels) = wanted.meta_mut().labels.take() {
            next.meta_mut().labels.get_or_insert_default().extend(labels);
        }
        if let Some(annotations) = wanted.meta_mut().annotations.take() {
            next.meta_mut().annotations.get_or_insert_default().extend(annotations);
        }
        next.conform(wanted);
        // A replace, because an apply would leave in place what someone added by hand, such as a Service's selector.
        (next != *found && !found.is_deleting()).then(|| Self::Replace(Box::new(next)))
    }
}
