//! What the peers' manifests share.

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::contender::{MEMBERS, NAME};
use crate::shape::Shape;

/// A server's certificate from a new authority, as PEM.
pub struct Tls {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Tls {
    pub fn issue(host: &str) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "The peer's authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)?;
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = CertificateParams::new([host.to_owned()])?.signed_by(&key, &authority)?;
        Ok(Self { authority: authority.pem(), certificate: certificate.pem(), key: key.serialize_pem() })
    }
}

pub fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = api_version.into();
    body["kind"] = kind.into();
    body["metadata"] = json!({"name": name});
    body
}

pub fn new_password() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// An environment variable that holds a field of the pod.
pub fn field(name: &str, path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}})
}

/// One member on each node, with the volumes `data` and `files`. `peer` names their ServiceAccount and the Secret of files.
pub fn stateful_set(peer: &str, labels: &Value, containers: &[Value], shape: &Shape) -> Value {
    let one_per_node = json!([{"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}]);
    let spec = json!({
        "replicas": MEMBERS,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {
                "serviceAccountName": peer,
                "securityContext": {"runAsUser": 999, "runAsGroup": 999, "fsGroup": 999, "fsGroupChangePolicy": "OnRootMismatch"},
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": one_per_node}},
                "containers": containers,
                "volumes": [{"name": "files", "secret": {"secretName": peer, "defaultMode": 0o640}}],
            },
        },
        "volumeClaimTemplates": [{
            "metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": shape.storage},
        }],
    });
    object("apps/v1", "StatefulSet", NAME, json!({"spec": spec}))
}
