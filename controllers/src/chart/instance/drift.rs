//! Whether an object still is what a release's manifest says.

use anyhow::{Result, anyhow};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;
use shoal_api::{Bytes, Cpu};

/// Helm names the release in this annotation of each of its objects.
pub(super) const RELEASE_ANNOTATION: &str = "meta.helm.sh/release-name";

/// The objects of a manifest, as Helm applies them.
pub(super) async fn objects(manifest: &str, release: &str, namespace: &str) -> Result<Vec<Value>> {
    let [manifest, release, namespace] = [manifest, release, namespace].map(str::to_owned);
    // A large one would hold up a thread that failovers need.
    tokio::task::spawn_blocking(move || parse(&manifest, &release, &namespace)).await?
}

/// The objects of a manifest, as it has them.
pub(super) fn read(manifest: &str) -> Result<Vec<Value>> {
    // As Kubernetes reads YAML, to which `defaultMode: 0644` is octal.
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, legacy_octal_numbers: true };
    // The error would quote the manifest, which may hold Secrets.
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(manifest, options)
        .map_err(|_| anyhow!("the release's manifest is not YAML that Shoal can read"))?;
    let listed = documents.into_iter().flat_map(|mut document| match document.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => vec![document],
    });
    Ok(listed.collect())
}

pub(super) fn parse(manifest: &str, release: &str, namespace: &str) -> Result<Vec<Value>> {
    let own = |mut object: Value| {
        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        for (map, key, text) in [
            ("labels", "app.kubernetes.io/managed-by", "Helm"),
            ("annotations", RELEASE_ANNOTATION, release),
            ("annotations", "meta.helm.sh/release-namespace", namespace),
        ] {
            let map = metadata.entry(map).or_insert(Value::Null);
            let mut pairs = map.as_object().cloned().unwrap_or_default();
            pairs.insert(key.into(), text.into());
            *map = pairs.into();
        }
        object.as_object_mut()?.remove("status");
        Some(object)
    };
    Ok(read(manifest)?.into_iter().filter_map(own).collect())
}

/// Whether `found` has all that `wanted` sets. What others have added to it is no drift.
pub(super) fn conforms(found: &Value, wanted: &Value) -> bool {
    let mut wanted = wanted.clone();
    if wanted["kind"] == "Secret"
        && let Some(Value::Object(texts)) = wanted.get_mut("stringData").map(Value::take)
    {
        let encode = |text: &Value| STANDARD.encode(text.as_str().unwrap_or_default());
        if texts.iter().any(|(key, text)| found["data"][key].as_str().unwrap_or_default() != encode(text)) {
            return false;
        }
    }
    covers(found, &wanted, "")
}

fn covers(found: &Value, wanted: &Value, key: &str) -> bool {
    match wanted {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, field)| covers(&found[key], field, key)),
        Value::Array(items) if items.iter().all(Value::is_object) => {
            items.iter().all(|item| found.as_array().into_iter().flatten().any(|other| covers(other, item, key)))
        }
        // The API server leaves these out.
        _ if found.is_null() => *wanted == false || *wanted == 0 || *wanted == "",
        _ if found == wanted => true,
        _ => match key {
            "cpu" => is_same_cpu(found, wanted),
            "memory" | "storage" | "ephemeral-storage" | "sizeLimit" => is_same_size(found, wanted),
            _ => false,
        },
    }
}

/// The API server writes `0.5` as `500m`.
fn is_same_cpu(left: &Value, right: &Value) -> bool {
    matches!((Cpu::deserialize(left), Cpu::deserialize(right)), (Ok(left), Ok(right)) if left == right)
}

/// A size such as `1.1Gi` is not a whole number of bytes, and its two spellings may round differently.
fn is_same_size(left: &Value, right: &Value) -> bool {
    bytes(left).zip(bytes(right)).is_some_and(|(left, right)| left.abs_diff(right) <= 1)
}

pub(super) fn bytes(size: &Value) -> Option<u64> {
    let read = size.as_str().map_or_else(|| size.to_string().parse(), Bytes::from_quantity);
    read.ok().map(|Bytes(bytes)| bytes)
}
