//! `report`: what someone needs in order to help, and no secret.
//!
//! It reads no Secret and no ConfigMap. Of a member's log it keeps the agent's lines, since an engine's can quote statements.

mod scope;

use std::{collections::VecDeque, fs::File, path::PathBuf, pin::pin};

use anyhow::{Context, Result};
use chrono::Utc;
use flate2::{Compression, write::GzEncoder};
use futures::AsyncBufReadExt;
use k8s_openapi::api::{
    core::v1::{Event, PersistentVolumeClaim, Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, LogParams},
};
use serde_json::{Value, json};
use shoal_api::{Database, names};

use self::scope::Scope;
use crate::{
    cluster::{Cluster, explain, name_of},
    completion::databases,
    output::print,
    pods::CONTAINER,
};

const LOG_LINES: usize = 5000;
const HIDDEN: &str = "(left out)";

#[derive(clap::Args)]
pub struct Report {
    /// The one database; all of the namespace when left out
    #[arg(add = databases(), value_parser = name_of::<Database>)]
    name: Option<String>,
    /// Where to write it
    #[arg(short, long, default_value = "shoal-report.tar.gz")]
    file: PathBuf,
    /// The manager's namespace
    #[arg(long, default_value = "shoal-system", value_name = "NAMESPACE")]
    manager_namespace: String,
}

/// The files of a bundle, and what could not be read.
#[derive(Default)]
struct Bundle {
    files: Vec<(String, String)>,
    gaps: Vec<String>,
}

impl Bundle {
    fn add(&mut self, path: String, text: Result<String>) {
        match text {
            Ok(text) => self.files.push((path, text)),
            Err(error) => self.gaps.push(format!("{path}: {}", explain(&error))),
        }
    }

    fn write(self, file: File) -> Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
        for (path, text) in self.files.into_iter().chain([("not-read.txt".into(), self.gaps.join("\n"))]) {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len().try_into()?);
            header.set_mode(0o644);
            header.set_mtime(Utc::now().timestamp().try_into()?);
            archive.append_data(&mut header, format!("shoal-report/{path}"), text.as_bytes())?;
        }
        Ok(archive.into_inner()?.finish().map(drop)?)
    }
}

impl Report {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        if let Some(name) = &self.name {
            cluster.database(name).await?;
        }
        let version = cluster.client.apiserver_version().await?.git_version;
        let mut bundle = Bundle::default();
        bundle.add(
            "versions.txt".into(),
            Ok(format!("Kubernetes {version}\nkubectl-shoal {}\n", env!("CARGO_PKG_VERSION"))),
        );

        let own =
            self.name.as_ref().map_or(names::DATABASE_LABEL.into(), |name| format!("{}={name}", names::DATABASE_LABEL));
        let shoals = shoal_api::crds().into_iter().map(|crd| {
            let kind = GroupVersionKind::gvk(&crd.spec.group, "v1alpha1", &crd.spec.names.kind);
            (ApiResource::from_gvk_with_plural(&kind, &crd.spec.names.plural), crd.spec.scope == "Namespaced", "")
        });
        let children = [
            ApiResource::erase::<Pod>(&()),
            ApiResource::erase::<PersistentVolumeClaim>(&()),
            ApiResource::erase::<Service>(&()),
            ApiResource::erase::<EndpointSlice>(&()),
        ];
        let others = children.map(|kind| (kind, true, own.as_str())).into_iter().chain([(
            ApiResource::erase::<Event>(&()),
            true,
            "",
        )]);
        let namespace = (!cluster.flags.all_namespaces).then(|| cluster.namespace.clone());
        let mut scope = Scope::new(namespace, self.name.clone());
        let mut kinds: Vec<_> = shoals.chain(others).collect();
        kinds.sort_by_key(|(resource, ..)| scope::rank(&resource.kind));
        for (resource, is_namespaced, selector) in kinds {
            let api: Api<DynamicObject> = match is_namespaced && !cluster.flags.all_namespaces {
                true => Api::namespaced_with(cluster.client.clone(), &cluster.namespace, &resource),
                false => Api::all_with(cluster.client.clone(), &resource),
            };
            let found = api.list(&ListParams::default().labels(selector)).await.map_err(Into::into);
            let text = found.and_then(|all| {
                let mut kept = scope.select(&resource.kind, all.iter().map(|object| json!(object)).collect());
                kept.iter_mut().for_each(hide);
                Ok(serde_saphyr::to_string(&kept)?)
            });
            bundle.add(format!("{}.yaml", resource.plural), text);
        }

        if !scope.has_database() {
            eprintln!("warning: found no Database in {}", cluster.place());
        }

        let managers = Api::<Pod>::namespaced(cluster.client.clone(), &self.manager_namespace);
        let managers = managers.list(&ListParams::default().labels("app.kubernetes.io/name=shoal-manager")).await;
        // The agent passes on what the engine's tools print, marked with the tool's name.
        let is_agents = |line: &Value| line.get("tool").is_none();
        match cluster.list(&own).await {
            Ok(pods) => logs(cluster, &pods, Some(CONTAINER), &is_agents, &mut bundle).await,
            Err(error) => bundle.add("logs".into(), Err(error)),
        }
        match managers {
            Ok(pods) => logs(cluster, &pods.items, None, &|line| scope.covers(line), &mut bundle).await,
            Err(error) => bundle.add("logs".into(), Err(error.into())),
        }

        let (count, gaps, path) = (bundle.files.len(), bundle.gaps.len(), self.file.display());
        bundle.write(File::create(&self.file).with_context(|| format!("cannot write {path}"))?)?;
        let unread = (gaps > 0).then(|| format!(" Its not-read.txt names the {gaps} that could not be read."));
        print(&format!("Wrote {count} files to {path}.{}", unread.unwrap_or_default()))
    }
}

/// Removes what people may have put a secret in.
fn hide(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(hide),
        Value::Object(fields) => {
            fields.remove("managedFields");
            for (key, field) in fields {
                match (key.as_str(), field) {
                    ("overrides", field) => *field = HIDDEN.into(),
                    // The kubelet copies the end of a failed container's log here.
                    ("terminated", Value::Object(state)) => {
                        state.get_mut("message").into_iter().for_each(|text| *text = HIDDEN.into())
                    }
                    ("env", Value::Array(all)) => {
                        all.iter_mut().filter_map(|one| one.get_mut("value")).for_each(|text| *text = HIDDEN.into())
                    }
                    ("annotations", Value::Object(all)) => {
                        all.iter_mut()
                            .filter(|(key, _)| !key.starts_with("shoal.dev/"))
                            .for_each(|(_, text)| *text = HIDDEN.into());
                    }
                    ("parameters", Value::Object(all)) => {
                        let is_telling = |name: &str| {
                            ["pass", "secret", "key", "token", "conn", "auth"].iter().any(|part| name.contains(part))
                        };
                        let is_number = |text: &Value| text.as_str().is_none_or(|text| text.parse::<u16>().is_ok());
                        all.iter_mut()
                            .filter(|(name, text)| is_telling(&name.to_lowercase()) && !is_number(text))
                            .for_each(|(_, text)| *text = HIDDEN.into());
                    }
                    (_, field) => hide(field),
                }
            }
        }
        _ => {}
    }
}

async fn logs(
    cluster: &Cluster,
    pods: &[Pod],
    container: Option<&str>,
    is_wanted: &dyn Fn(&Value) -> bool,
    bundle: &mut Bundle,
) {
    for pod in pods {
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        let has_it = |wanted: &&str| pod.spec.iter().flat_map(|spec| &spec.containers).any(|one| one.name == *wanted);
        let has_restarted = pod
            .status
            .iter()
            .flat_map(|status| status.container_statuses.iter().flatten())
            .any(|one| one.restart_count > 0);
        let api = Api::<Pod>::namespaced(cluster.client.clone(), &namespace);
        for (previous, ending) in [(false, "log")].into_iter().chain(has_restarted.then_some((true, "previous.log"))) {
            let asked =
                LogParams { container: container.filter(has_it).map(Into::into), previous, ..Default::default() };
            bundle
                .add(format!("logs/{namespace}/{name}.{ending}"), last_own_lines(&api, &name, &asked, is_wanted).await);
        }
    }
}

/// A log line, if Shoal wrote it. PostgreSQL's JSON lines also begin with a timestamp, but have no `level`.
fn own_line(line: &[u8]) -> Option<Value> {
    let parsed: Value = serde_json::from_slice(line).ok()?;
    (line.starts_with(br#"{"timestamp":"#) && parsed["level"].is_string()).then_some(parsed)
}

async fn last_own_lines(
    api: &Api<Pod>,
    pod: &str,
    asked: &LogParams,
    is_wanted: &dyn Fn(&Value) -> bool,
) -> Result<String> {
    let (mut log, mut line, mut kept) = (pin!(api.log_stream(pod, asked).await?), Vec::new(), VecDeque::new());
    while log.read_until(b'\n', &mut line).await? > 0 {
        if own_line(&line).is_some_and(|line| is_wanted(&line)) {
            kept.push_back(String::from_utf8_lossy(&line).into_owned());
            kept.drain(..kept.len().saturating_sub(LOG_LINES));
        }
        line.clear();
    }
    Ok(kept.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_may_hold_a_secret_is_left_out_and_the_rest_is_kept() {
        let mut object = json!({
            "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "shoal.dev/drill": "kept1"}},
            "spec": {
                "overrides": {"auth": {"password": "hunter2"}},
                "setup": {"parameters": {"app.API_Key": "hunter2", "max_connections": "200", "work_mem": "kept2"}},
                "containers": [{"env": [{"name": "kept3", "value": "hunter2"}]}],
            },
            "status": {"containerStatuses": [{"lastState": {"terminated": {"reason": "kept4", "message": "hunter2"}}}]},
        });
        hide(&mut object);
        let text = object.to_string();
        assert!(
            !text.contains("hunter2")
                && ["kept1", "kept2", "kept3", "kept4", "200"].iter().all(|part| text.contains(part)),
            "{text}"
        );
    }
}
