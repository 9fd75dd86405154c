//! `report`: what someone needs in order to help, and no secret.
//!
//! It reads no Secret and no ConfigMap. Of a member's log it keeps the agent's lines, since an engine's can quote statements.

use std::{
    collections::{HashSet, VecDeque},
    fs::File,
    path::PathBuf,
    pin::pin,
};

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
        let mut ours = HashSet::new();
        for (resource, is_namespaced, selector) in shoals.chain(others) {
            let api = match is_namespaced && !cluster.flags.all_namespaces {
                true => Api::namespaced_with(cluster.client.clone(), &cluster.namespace, &resource),
                false => Api::all_with(cluster.client.clone(), &resource),
            };
            let found = api.list(&ListParams::default().labels(selector)).await.map_err(Into::into);
            let text = found.and_then(|all| self.sift(&resource.kind, all.items, cluster, &mut ours));
            bundle.add(format!("{}.yaml", resource.plural), text);
        }

        if !ours.iter().any(|[kind, ..]| kind == "Database") {
            eprintln!("warning: found no Database in {}", cluster.place());
        }

        let managers = Api::<Pod>::namespaced(cluster.client.clone(), &self.manager_namespace);
        let managers = managers.list(&ListParams::default().labels("app.kubernetes.io/name=shoal-manager")).await;
        for (pods, container) in
            [(cluster.list(&own).await, Some(CONTAINER)), (managers.map(|all| all.items).map_err(Into::into), None)]
        {
            match pods {
                Ok(pods) => logs(cluster, &pods, container, &mut bundle).await,
                Err(error) => bundle.add("logs".into(), Err(error)),
            }
        }

        let (count, gaps, path) = (bundle.files.len(), bundle.gaps.len(), self.file.display());
        bundle.write(File::create(&self.file).with_context(|| format!("cannot write {path}"))?)?;
        let unread = (gaps > 0).then(|| format!(" Its not-read.txt names the {gaps} that could not be read."));
        print(&format!("Wrote {count} files to {path}.{}", unread.unwrap_or_default()))
    }

    /// Adds to `ours` the objects that it keeps, and keeps only the Events of those: other programs' may say anything.
    fn sift(
        &self,
        kind: &str,
        all: Vec<DynamicObject>,
        cluster: &Cluster,
        ours: &mut HashSet<[Value; 3]>,
    ) -> Result<String> {
        let key = |kind: &Value, place: &Value| [kind, &place["namespace"], &place["name"]].map(Value::clone);
        let is_wanted = |object: &Value| match object.get("involvedObject") {
            Some(about) => ours.contains(&key(&about["kind"], about)),
            None => self.concerns(object, cluster),
        };
        let mut kept: Vec<Value> = all.into_iter().map(|object| json!(object)).filter(is_wanted).collect();
        ours.extend(kept.iter().map(|object| key(&kind.into(), &object["metadata"])));
        kept.iter_mut().for_each(hide);
        Ok(serde_saphyr::to_string(&kept)?)
    }

    fn concerns(&self, object: &Value, cluster: &Cluster) -> bool {
        let (spec, metadata) = (&object["spec"], &object["metadata"]);
        let is_here =
            cluster.flags.all_namespaces || spec["namespace"].as_str().is_none_or(|other| other == cluster.namespace);
        let of = [&spec["databaseRef"]["name"], &spec["database"], &metadata["labels"][names::DATABASE_LABEL]];
        let named = of
            .into_iter()
            .chain(metadata["namespace"].is_string().then_some(&metadata["name"]))
            .find_map(Value::as_str);
        is_here && self.name.as_ref().zip(named).is_none_or(|(name, of)| of == name)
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

async fn logs(cluster: &Cluster, pods: &[Pod], container: Option<&str>, bundle: &mut Bundle) {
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
            bundle.add(format!("logs/{namespace}/{name}.{ending}"), last_own_lines(&api, &name, &asked).await);
        }
    }
}

async fn last_own_lines(api: &Api<Pod>, pod: &str, asked: &LogParams) -> Result<String> {
    let (mut log, mut line, mut kept) = (pin!(api.log_stream(pod, asked).await?), Vec::new(), VecDeque::new());
    while log.read_until(b'\n', &mut line).await? > 0 {
        if line.starts_with(br#"{"timestamp":"#) {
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
        });
        hide(&mut object);
        let text = object.to_string();
        assert!(
            !text.contains("hunter2") && ["kept1", "kept2", "kept3", "200"].iter().all(|part| text.contains(part)),
            "{text}"
        );
    }
}
