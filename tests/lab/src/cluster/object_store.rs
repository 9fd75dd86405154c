//! MinIO, on the hub: outside the cluster, as a real store is, and behind a certificate of the lab's own authority.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::network::HUB;
use crate::machine::files;
use crate::{Lab, Run, eventually, outside};

const PACKAGE: &str = "minio-server=2025.01.20.14.49.07";
const PORT: u16 = 9000;
/// The name of the ObjectStore that `up` installs, and of its bucket.
pub const OBJECT_STORE: &str = "backups";
/// Its Secret, in the manager's namespace.
pub(crate) const STORE_SECRET: &str = "s3";

/// How to reach the lab's store as its administrator.
pub struct StoreLogin {
    /// Its address and port.
    pub address: String,
    /// The authority of its certificate, as PEM.
    pub authority: String,
    pub access_key_id: String,
    pub secret_access_key: String,
}

impl StoreLogin {
    /// The spec of an ObjectStore for it.
    pub fn spec(&self) -> Value {
        json!({
            "endpoint": format!("https://{}", self.address),
            "bucket": OBJECT_STORE,
            "caCertificate": self.authority,
            "credentialsSecretRef": {"name": STORE_SECRET},
        })
    }
}

impl Lab {
    fn store_file(&self, name: &str) -> PathBuf {
        self.state().join("object-store").join(name)
    }

    pub(super) async fn start_object_store(&self) -> Result<()> {
        let program = self.conda_environment("minio", &[PACKAGE], None).await?.join("bin/minio");
        let file = |name| self.store_file(name).display().to_string();
        if !self.store_file("recovery.key").exists() {
            files::write(&self.store_file("certs/public.crt"), fs::read(self.credential("server.crt"))?)?;
            files::write(&self.store_file("certs/private.key"), fs::read(self.credential("server.key"))?)?;
            files::write(&self.store_file("user"), "lab-administrator")?;
            files::write(&self.store_file("password"), files::hex(&rand::random::<[u8; 16]>()))?;
            files::write(&self.store_file("recovery.key"), outside("age-keygen").run().await?)?;
        }
        let daemon = self.daemon("minio");
        daemon.start(&[
            "env".into(),
            format!("HOME={}", file("")),
            format!("MINIO_ROOT_USER_FILE={}", file("user")),
            format!("MINIO_ROOT_PASSWORD_FILE={}", file("password")),
            "MINIO_BROWSER=off".into(),
            "MINIO_UPDATE=off".into(),
            program.display().to_string(),
            "server".into(),
            format!("--address={HUB}:{PORT}"),
            format!("--certs-dir={}", file("certs")),
            file("data"),
        ])
    }

    /// Has the store leave every request unanswered until it is thawed.
    pub fn freeze_object_store(&self) -> Result<()> {
        self.daemon("minio").signal(Signal::SIGSTOP)
    }

    pub fn thaw_object_store(&self) -> Result<()> {
        self.daemon("minio").signal(Signal::SIGCONT)
    }

    pub fn store_login(&self) -> Result<StoreLogin> {
        Ok(StoreLogin {
            address: format!("{HUB}:{PORT}"),
            authority: fs::read_to_string(self.credential("ca.crt"))?,
            access_key_id: fs::read_to_string(self.store_file("user"))?,
            secret_access_key: fs::read_to_string(self.store_file("password"))?,
        })
    }

    /// Makes the manager's namespace, with the store's keys and its recovery key.
    pub(crate) async fn publish_store_keys(&self, namespace: &str) -> Result<()> {
        let login = self.store_login()?;
        let object = |version: &str, kind: &str, name: &str, field: &str, value: Value| {
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, field: value}).to_string()
        };
        let keys = json!({"AWS_ACCESS_KEY_ID": login.access_key_id, "AWS_SECRET_ACCESS_KEY": login.secret_access_key});
        let recovery = json!({"recovery.key": fs::read_to_string(self.store_file("recovery.key"))?});
        let objects = [
            object("v1", "Namespace", namespace, "spec", json!({})),
            object("v1", "Secret", STORE_SECRET, "stringData", keys),
            object("v1", "Secret", &format!("{OBJECT_STORE}-recovery-key"), "stringData", recovery),
        ];
        let apply = ["apply", "--server-side", "--force-conflicts", "--namespace", namespace, "--filename=-"];
        self.kubectl_command().args(apply).feed(&objects.concat()).await.map(drop)
    }

    /// Applies the ObjectStore, and waits until it is ready.
    pub(crate) async fn publish_object_store(&self) -> Result<()> {
        let (metadata, mut spec) = (json!({"name": OBJECT_STORE}), self.store_login()?.spec());
        // The store outlives a cluster that a test destroys.
        spec["sharedWith"] = json!(["*"]);
        let object =
            json!({"apiVersion": "shoal.dev/v1alpha1", "kind": "ObjectStore", "metadata": metadata, "spec": spec});
        self.apply("default", &object.to_string()).await?;
        let store = format!("objectstore/{OBJECT_STORE}");
        eventually("the ObjectStore is ready", Duration::from_secs(90), || async {
            let ready = self.kubectl(&["wait", "--for=condition=Ready", "--timeout=5s", &store]).await;
            ready.context(self.kubectl(&["get", &store, "--no-headers"]).await?).map(drop)
        })
        .await
    }
}
