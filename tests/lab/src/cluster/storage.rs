//! The StorageClasses, and the daemon that serves them.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::Lab;
use crate::machine::files;

/// The `provisioner` of the lab's StorageClasses.
pub const PROVISIONER: &str = "lab.test/local";

impl Lab {
    /// Applies the StorageClasses, and runs a copy of `program`, which is a build of `shoal-provisioner`.
    pub async fn start_provisioner(&self, program: &Path) -> Result<()> {
        for (name, is_usual) in [("local", true), ("fixed", false)] {
            let class = json!({
                "apiVersion": "storage.k8s.io/v1",
                "kind": "StorageClass",
                "metadata": {"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": is_usual.to_string()}},
                "provisioner": PROVISIONER,
                "volumeBindingMode": "WaitForFirstConsumer",
                "allowVolumeExpansion": is_usual,
            });
            self.apply("default", &class.to_string()).await?;
        }
        let (daemon, copy) = (self.daemon("provisioner"), self.state().join("shoal-provisioner"));
        if files::update_copy(program, &copy)? {
            daemon.stop().await?;
        }
        let kubeconfig = format!("KUBECONFIG={}", self.system_kubeconfig().display());
        daemon.start(&["env".into(), kubeconfig, copy.display().to_string()])
    }
}
