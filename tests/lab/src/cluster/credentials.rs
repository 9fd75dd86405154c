//! The cluster's keys, tokens and kubeconfigs.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use serde_json::json;

use super::network::{API_PORT, API_SERVICE, HUB};
use crate::Lab;
use crate::machine::files;

/// The user of the kubelets, the control plane and the provisioner, whose writes are left out of the audit log.
pub const SYSTEM_USER: &str = "lab-system";

impl Lab {
    /// A file of the lab's authority: `ca.crt`, or `server.crt` and `server.key`, which are good for the hub's address.
    pub fn credential(&self, name: &str) -> PathBuf {
        self.state().join("credentials").join(name)
    }

    pub(super) fn system_kubeconfig(&self) -> PathBuf {
        self.credential("system.kubeconfig")
    }

    pub(super) fn create_credentials(&self) -> Result<()> {
        DirBuilder::new().mode(0o700).create(self.state())?;

        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "Shoal lab authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)?;
        files::write(&self.credential("ca.crt"), authority.pem())?;

        let mut server = CertificateParams::new([HUB, API_SERVICE, "kubernetes.default.svc"].map(String::from))?;
        server.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        files::write(&self.credential("server.crt"), server.signed_by(&key, &authority)?.pem())?;
        files::write(&self.credential("server.key"), key.serialize_pem())?;

        let signer = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        files::write(&self.credential("accounts.key"), signer.serialize_pem())?;
        files::write(&self.credential("accounts.pub"), signer.public_key_pem())?;

        let mut tokens = String::new();
        for (user, path) in [("admin", self.kubeconfig()), (SYSTEM_USER, self.system_kubeconfig())] {
            let token = files::hex(&rand::random::<[u8; 16]>());
            tokens += &format!("{token},{user},{user},system:masters\n");
            let cluster = json!({"server": format!("https://{HUB}:{API_PORT}"), "certificate-authority": self.credential("ca.crt")});
            let kubeconfig = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "lab", "cluster": cluster}],
                "users": [{"name": user, "user": {"token": token}}],
                "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
                "current-context": "lab",
            });
            files::write(&path, format!("{kubeconfig:#}"))?;
        }
        files::write(&self.credential("tokens.csv"), tokens)
    }
}
