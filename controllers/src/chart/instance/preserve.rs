//! Adjusts a manifest so that applying it destroys no data, with no I/O.
//!
//! Two things in a release change after Helm has made them, and cannot be reverted: a PVC is expanded or bound, and a Job
//! fills in a key that the chart leaves empty.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{drift, values::to_yaml};

/// With the value [`KEEP`], Helm does not delete the object.
pub(super) const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub(super) const KEEP: &str = "keep";
const PVC: &str = "PersistentVolumeClaim";
const SIZE: &str = "/spec/resources/requests/storage";
const KEY_FIELDS: [&str; 3] = ["data", "stringData", "binaryData"];

/// What a manifest must leave as it is. It holds names and sizes, and nothing from inside a Secret.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Preserved {
    /// The PVCs that exist, by name.
    pvcs: BTreeMap<String, Sizes>,
    /// The keys that have a value which the chart did not give them, by kind and name.
    filled: BTreeMap<String, BTreeSet<String>>,
    /// Whether every PVC gets the resource policy [`KEEP`].
    keeps_pvcs: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sizes {
    requested: Value,
    capacity: Value,
}

pub(super) fn is_pvc(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == PVC
}

pub(super) fn has_keys(object: &Value) -> bool {
    object["apiVersion"] == "v1" && (object["kind"] == "Secret" || object["kind"] == "ConfigMap")
}

pub(super) fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// Its kind and name.
pub(super) fn identity(object: &Value) -> String {
    format!("{} {}", object["kind"].as_str().unwrap_or_default(), name_of(object))
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

fn keys_with_values(object: &Value) -> BTreeSet<String> {
    let entries = KEY_FIELDS.iter().filter_map(|field| object[field].as_object()).flatten();
    entries.filter(|(_, value)| !is_blank(value)).map(|(key, _)| key.clone()).collect()
}

impl Preserved {
    pub(super) fn keeping_pvcs() -> Self {
        Self { keeps_pvcs: true, ..Self::default() }
    }

    /// Notes what to preserve of a `live` object, which was last `applied` as given.
    pub(super) fn observe(&mut self, live: &Value, applied: &Value) {
        if is_pvc(live) {
            let requested = live.pointer(SIZE).cloned().unwrap_or_default();
            let capacity = live["status"]["capacity"]["storage"].clone();
            self.pvcs.insert(name_of(live).into(), Sizes { requested, capacity });
        } else if has_keys(live) {
            let filled = &keys_with_values(live) - &keys_with_values(applied);
            self.filled.extend((!filled.is_empty()).then(|| (identity(live), filled)));
        }
    }

    pub(super) fn adjust(&self, object: &mut Value) {
        if is_pvc(object) {
            self.adjust_pvc(object);
        } else if let Some(filled) = self.filled.get(&identity(object)).filter(|_| has_keys(object)) {
            // Server-side apply leaves a key alone if the manifest omits it and another writer has set it.
            for field in KEY_FIELDS {
                if let Some(Value::Object(keys)) = object.get_mut(field) {
                    keys.retain(|key, value| !(is_blank(value) && filled.contains(key)));
                }
            }
        }
    }

    fn adjust_pvc(&self, pvc: &mut Value) {
        if let Some(live) = self.pvcs.get(name_of(pvc)) {
            if let Some(size) = pvc.pointer_mut(SIZE).filter(|size| live.rules_out(size)) {
                size.clone_from(&live.requested);
            }
            if let Some(Value::Object(spec)) = pvc.get_mut("spec") {
                spec.retain(|field, value| field != "volumeName" || !is_blank(value));
            }
        }
        if let Some(Value::Object(metadata)) = pvc.get_mut("metadata").filter(|_| self.keeps_pvcs) {
            let mut annotations = metadata.get("annotations").and_then(Value::as_object).cloned().unwrap_or_default();
            annotations.insert(RESOURCE_POLICY.into(), json!(KEEP));
            metadata.insert("annotations".into(), annotations.into());
        }
    }

    /// Documents that need no change keep their exact text.
    pub(super) fn adjust_manifest(&self, manifest: &str) -> Result<String> {
        let mut adjusted = String::new();
        for document in documents(manifest) {
            let before = match drift::read(document) {
                Err(error) if document.contains(PVC) => return Err(error),
                read => read.unwrap_or_default(),
            };
            let mut after = before.clone();
            after.iter_mut().for_each(|object| self.adjust(object));
            if after == before {
                adjusted += document;
            } else {
                // One document each, since Helm does not look for the resource policy inside a List.
                adjusted.extend(after.iter().map(|object| format!("---\n{}\n", to_yaml(object))));
            }
        }
        Ok(adjusted)
    }
}

impl Sizes {
    /// A request can be lowered only to cancel an expansion, and must then stay above the capacity.
    fn rules_out(&self, size: &Value) -> bool {
        let (Some(size), Some(requested)) = (drift::bytes(size), drift::bytes(&self.requested)) else { return false };
        size < requested && drift::bytes(&self.capacity).is_none_or(|capacity| size <= capacity)
    }
}

/// Splits a YAML stream. Each part begins with its own separator.
fn documents(manifest: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = manifest.match_indices("\n---").map(|(newline, _)| newline + 1).chain([manifest.len()]);
    ends.map(move |end| &manifest[std::mem::replace(&mut start, end)..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(kind: &str, mut fields: Value) -> Value {
        (fields["apiVersion"], fields["kind"], fields["metadata"]) =
            (json!("v1"), json!(kind), json!({"name": "data"}));
        fields
    }

    fn adjusted(live: &Value, applied: &Value, mut next: Value) -> Value {
        let mut preserved = Preserved::default();
        preserved.observe(live, applied);
        preserved.adjust(&mut next);
        next
    }

    #[test]
    fn a_pvc_is_never_asked_to_shrink_or_unbind() {
        let pvc = |size| object(PVC, json!({"spec": {"resources": {"requests": {"storage": size}}}}));
        for (chart, requested, capacity, wanted) in [
            ("1Gi", "2Gi", Some("2Gi"), "2Gi"),
            ("1Gi", "2Gi", Some("1Gi"), "2Gi"),
            ("1Gi", "2Gi", None, "2Gi"),
            ("3Gi", "2Gi", Some("2Gi"), "3Gi"),
            ("2048Mi", "2Gi", Some("2Gi"), "2048Mi"),
            ("2Gi", "9Ti", Some("1Gi"), "2Gi"),
        ] {
            let (mut live, mut next) = (pvc(requested), pvc(chart));
            (live["status"], next["spec"]["volumeName"]) = (json!({"capacity": {"storage": capacity}}), json!(""));
            assert_eq!(adjusted(&live, &Value::Null, next), pvc(wanted), "{chart} over {requested}");
        }
    }

    #[test]
    fn an_empty_key_stays_filled_unless_the_chart_itself_filled_it() {
        for (kind, field) in [("Secret", "data"), ("Secret", "stringData"), ("ConfigMap", "data")] {
            let live = object(kind, json!({"data": {"token": "eA==", "cleared": "eA==", "set": "eA==", "empty": ""}}));
            let applied = object(kind, json!({field: {"token": "", "cleared": "eA==", "set": "", "empty": ""}}));
            let next = object(kind, json!({field: {"token": "", "cleared": "", "set": "eQ==", "empty": ""}}));
            assert_eq!(adjusted(&live, &applied, next)[field], json!({"cleared": "", "set": "eQ==", "empty": ""}));
        }
    }

    #[test]
    fn every_pvc_of_a_manifest_is_kept_and_the_rest_is_untouched() {
        let other = "---\n# Source: a.yaml\napiVersion: v1\nkind: Service\nmetadata: {name: yes}\n";
        let pvc = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a, annotations: null}}";
        let manifest = format!("{other}---\n{pvc}\n---\nkind: List\nitems: [{pvc}]\n{other}");
        let kept = Preserved::keeping_pvcs().adjust_manifest(&manifest).unwrap();
        assert!(kept.starts_with(other) && kept.ends_with(other) && !kept.contains("List"), "{kept}");
        let policies = drift::read(&kept).unwrap().into_iter().map(|one| one["metadata"]["annotations"].clone());
        let keep = json!({RESOURCE_POLICY: KEEP});
        assert_eq!(Vec::from_iter(policies), [Value::Null, keep.clone(), keep, Value::Null]);
        assert_eq!(Preserved::default().adjust_manifest(&manifest).unwrap(), manifest);
    }
}
