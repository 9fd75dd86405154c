//! What a failed test leaves for its reader.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::machine::files;
use crate::{Lab, Node, Run};

const CORE_KINDS: &str = "pods,services,endpointslices,persistentvolumeclaims,configmaps,poddisruptionbudgets,\
                          deployments,statefulsets,leases,serviceaccounts,roles,rolebindings";

impl Lab {
    /// Writes events, resources and pod logs of `namespaces` and of `shoal-system` into `folder`.
    /// Secrets are listed without their data. Where a query fails, its file holds the complaint.
    pub async fn collect_diagnostics(&self, folder: &Path, namespaces: &[&str]) -> Result<()> {
        self.save(&folder.join("cluster.yaml"), &["get", "nodes,persistentvolumes", "--output=yaml"]).await?;
        for namespace in namespaces.iter().chain(&["shoal-system"]) {
            let queries: [(&str, &[&str]); 5] = [
                ("events.txt", &["events"]),
                ("pods.txt", &["get", "pods", "--output=wide", "--show-labels"]),
                ("secrets.txt", &["get", "secrets", "--show-labels"]),
                ("shoal.yaml", &["get", "shoal", "--output=yaml"]),
                ("core.yaml", &["get", CORE_KINDS, "--output=yaml"]),
            ];
            for (file, query) in queries {
                self.save(&folder.join(namespace).join(file), &[query, &["--namespace", namespace]].concat()).await?;
            }
            self.copy_pod_logs(namespace, &folder.join(namespace).join("logs"))?;
        }
        Ok(())
    }

    async fn save(&self, file: &Path, query: &[&str]) -> Result<()> {
        let output = self.kubectl_command().arg("--request-timeout=5s").args(query).capture("").await?;
        files::write(file, output.stdout + &output.stderr)
    }

    /// Reads the nodes' disks, which hold earlier runs of a container too, and answer when the node does not.
    fn copy_pod_logs(&self, namespace: &str, folder: &Path) -> Result<()> {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        fs::create_dir_all(folder)?;
        for node in Node::ALL {
            for pod in files::list(&self.node_folder(node).join("log/pods"))? {
                let pod_and_uid = name(&pod);
                let Some(pod_and_uid) = pod_and_uid.strip_prefix(&format!("{namespace}_")) else { continue };
                for container in files::list(&pod)? {
                    for log in files::list(&container)? {
                        let copy = folder.join(format!("{pod_and_uid}_{node}_{}_{}", name(&container), name(&log)));
                        match fs::copy(log, copy) {
                            // The kubelet removes a deleted pod's logs at any moment.
                            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                            other => other.map(drop)?,
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
