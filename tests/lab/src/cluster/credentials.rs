//! The cluster's keys, tokens and kubeconfigs.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::network::{API_PORT, API_SERVICE, HUB};
use crate::machine::files;
use crate::{Lab, Run, outside};

/// The user of the kubelets, the control plane and the provisioner, whose writes are left out of the audit log.
pub const SYSTEM_USER: &str = "lab-system";

/// Takes OpenSSL's path, the folder to write to, and the server's names.
const CREATE_KEYS: &str = r#"cd "$1"
export OPENSSL_CONF=/dev/null
for key in ca server accounts; do "$0" genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out $key.key; done
"$0" pkey -in accounts.key -pubout -out accounts.pub
"$0" req -x509 -days 3650 -key ca.key -out ca.crt -subj '/CN=Shoal lab authority' \
    -addext basicConstraints=critical,CA:true -addext keyUsage=critical,keyCertSign
"$0" req -x509 -days 3650 -key server.key -out server.crt -subj /CN=kube-apiserver -CA ca.crt -CAkey ca.key \
    -addext "subjectAltName=$2""#;

impl Lab {
    /// A file of the lab's authority: `ca.crt`, or `server.crt` and `server.key`, which are good for the hub's address.
    pub fn credential(&self, name: &str) -> PathBuf {
        self.state().join("credentials").join(name)
    }

    pub(super) fn system_kubeconfig(&self) -> PathBuf {
        self.credential("system.kubeconfig")
    }

    pub(super) async fn create_credentials(&self) -> Result<()> {
        DirBuilder::new().mode(0o700).create(self.state())?;

        self.create_keys().await?;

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

    /// Makes the CA, the server's certificate, and the key that signs service account tokens.
    async fn create_keys(&self) -> Result<()> {
        let folder = self.credential("");
        std::fs::create_dir(&folder)?;
        let mut shell = outside("sh");
        shell.args(["-ec", CREATE_KEYS]).arg(self.tools().join("bin/openssl")).arg(folder);
        shell.arg(format!("IP:{HUB},IP:{API_SERVICE},DNS:kubernetes.default.svc")).run().await.map(drop)
    }
}
