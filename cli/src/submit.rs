//! Makes a resource, after asking if it disturbs anything, and follows it to its end.

use std::{
    fmt::Debug,
    io::{IsTerminal, stdin},
    pin::pin,
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
    runtime::{
        WatchStreamExt,
        watcher::{
            self,
            Error::{InitialListFailed, WatchStartFailed},
        },
    },
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use shoal_api::{Backup, Database, Plan, READY, Release, Remark, STALLED, Span, Standing};

use crate::{
    cluster::{Cluster, Flags, explain, if_allowed},
    output::{Format, plain, print, show},
};

pub const HOST_NAME: &str = "kubernetes.io/hostname";

#[derive(clap::Args)]
pub struct Manner {
    /// Print the resource, and make nothing. With `server`, the API server checks it
    #[arg(long, require_equals = true, num_args = 0..=1, default_missing_value = "client", ignore_case = true, value_name = "WHERE")]
    dry_run: Option<DryRun>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Return once the resource is made
    #[arg(long)]
    no_wait: bool,
    /// Fail if it has not ended within this time; it then goes on unwatched
    #[arg(long, conflicts_with = "no_wait", value_name = "TIME")]
    timeout: Option<Span>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DryRun {
    None,
    Client,
    Server,
}

/// A resource to make.
pub struct Request {
    kind: &'static str,
    pub name: String,
    pub spec: Value,
    /// What its user has to agree to.
    pub warning: Option<String>,
    /// A Database that must exist, as the resource would wait for one of that name.
    database: Option<String>,
    /// Host names that must be those of nodes, as a selector passes over the others in silence.
    nodes: Vec<String>,
}

/// Drops what was left out: nulls, and the objects that hold nothing else.
fn prune(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.values_mut().for_each(prune);
        fields.retain(|_, field| !field.is_null() && *field != json!({}));
    }
}

impl Request {
    pub fn new(kind: &'static str, name: String, mut spec: Value) -> Self {
        prune(&mut spec);
        Self { kind, name, spec, warning: None, database: None, nodes: Vec::new() }
    }

    /// Adds an Operation's job, which may be empty.
    pub fn with_job(mut self, job: &str, mut fields: Value) -> Self {
        prune(&mut fields);
        self.spec[job] = fields;
        self
    }

    pub fn about(self, database: &str) -> Self {
        Self { database: Some(database.to_owned()), ..self }
    }

    pub fn on(self, nodes: Vec<String>) -> Self {
        Self { nodes, ..self }
    }

    pub fn warn(self, warning: String) -> Self {
        Self { warning: Some(warning), ..self }
    }

    pub async fn submit(self, manner: Manner, flags: &Flags, format: Option<Format>) -> Result<()> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("shoal.dev", "v1alpha1", self.kind));
        let is_namespaced = !["Migration", "Rollout"].contains(&self.kind);
        let mut object = DynamicObject::new(&self.name, &resource).data(json!({"spec": self.spec}));
        object.metadata.namespace = flags.namespace.clone().filter(|_| is_namespaced);
        let (dry_run, it) =
            (manner.dry_run.unwrap_or(DryRun::None), format!("{}/{}", self.kind.to_lowercase(), self.name));
        let as_manifest = format.or(Some(Format::Yaml));
        if dry_run == DryRun::Client {
            return show(as_manifest, &object, String::new);
        }

        let cluster = Cluster::connect(flags).await?;
        let api = match is_namespaced {
            true => Api::<DynamicObject>::namespaced_with(cluster.client.clone(), &cluster.namespace, &resource),
            false => Api::all_with(cluster.client.clone(), &resource),
        };
        if let Some(database) = &self.database {
            cluster.database(database).await?;
        }
        check_nodes(&cluster, &self.nodes).await?;
        check_names(&cluster, &self.spec).await?;
        // Nobody should be asked about what would be refused.
        api.create(&PostParams { dry_run: true, ..Default::default() }, &object).await?;
        if dry_run == DryRun::Server {
            return show(as_manifest, &object, String::new);
        }
        self.warning.filter(|_| !manner.yes).as_deref().map(confirm).transpose()?;
        let made = api.create(&PostParams::default(), &object).await?;
        if manner.no_wait {
            return show(format, &made, || format!("{it} created"));
        }
        eprintln!("{it} created; it goes on if you stop watching");
        let (ended, outcome) = match manner.timeout {
            Some(limit) => tokio::time::timeout(limit.0, follow(api, &self.name))
                .await
                .ok()
                .with_context(|| format!("{it} has not ended within {limit}"))?,
            None => follow(api, &self.name).await,
        }?;
        if format.is_some() {
            show(format, &ended, String::new)?;
        }
        for Remark { name, state, message } in Vec::deserialize(&ended.data["status"]["databases"]).unwrap_or_default()
        {
            eprintln!("{name}: {state:?}: {}", plain(&message));
        }
        match outcome {
            Ok(_) if format.is_some() => Ok(()),
            Ok(message) => print(&format!("{it}: {message}")),
            Err(message) if ended.data["status"]["finishedAt"].is_string() => bail!("{it}: {message}"),
            Err(message) => {
                bail!(
                    "{it}: {message}\nIt stays, and goes ahead if that changes or you edit it. To call it off, delete it."
                )
            }
        }
    }
}

async fn check_nodes(cluster: &Cluster, names: &[String]) -> Result<()> {
    let nodes = Api::<Node>::all(cluster.client.clone());
    for name in names {
        let named = ListParams::default().labels(&format!("{HOST_NAME}={name}"));
        let is_missing = if_allowed(nodes.list_metadata(&named).await)?.is_some_and(|found| found.items.is_empty());
        ensure!(!is_missing, "there is no node {name}; see `kubectl get nodes -L {HOST_NAME}`");
    }
    Ok(())
}

/// A misspelt name would leave a stalled resource in the way of the corrected command.
async fn check_names(cluster: &Cluster, spec: &Value) -> Result<()> {
    let backup = ["source", "restore"].into_iter().find_map(|part| spec[part]["backupRef"]["name"].as_str());
    let (client, namespace) = (&cluster.client, &cluster.namespace);
    let archives = format!("one that is gone takes --archive; see `kubectl shoal archives -n {namespace}`");
    check_exists(Api::<Plan>::all(client.clone()), spec["plan"].as_str(), "see `kubectl shoal plans`").await?;
    check_exists(Api::<Release>::all(client.clone()), spec["release"].as_str(), "see `kubectl get releases`").await?;
    check_exists(cluster.here::<Database>(), spec["source"]["databaseRef"]["name"].as_str(), &archives).await?;
    check_exists(cluster.here::<Backup>(), backup, &format!("see `kubectl get backups -n {namespace}`")).await
}

async fn check_exists<K>(api: Api<K>, name: Option<&str>, hint: &str) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let Some(name) = name else { return Ok(()) };
    let is_missing = if_allowed(api.get_metadata_opt(name).await)?.is_some_and(|found| found.is_none());
    ensure!(!is_missing, "there is no {} {name}; {hint}", K::kind(&()));
    Ok(())
}

fn confirm(warning: &str) -> Result<()> {
    ensure!(stdin().is_terminal(), "{warning} Pass --yes to go ahead");
    eprint!("{warning} Go ahead? [y/N] ");
    let answer = stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was done");
    Ok(())
}

/// Shows each step until the object is Ready or Stalled. Returns it, and the message of either.
async fn follow(api: Api<DynamicObject>, name: &str) -> Result<(DynamicObject, Result<String, String>)> {
    let (began, mut said) = (Instant::now(), String::new());
    let mut changes = pin!(watcher::watch_object(api, name).default_backoff());
    while let Some(change) = changes.next().await {
        let line = match change {
            Err(InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status)))
                if [401, 403].contains(&status.code) =>
            {
                bail!("{name} goes on, but you cannot watch it: {}", status.message)
            }
            Err(error) => format!("cannot watch it for now: {}", explain(&error.into())),
            Ok(None) => bail!("{name} has been deleted"),
            Ok(Some(object)) => {
                let status = &object.data["status"];
                let conditions = Standing::deserialize(status).unwrap_or_default().conditions;
                let ready = conditions.get(READY);
                let message = ready.map_or("waiting for Shoal's manager".into(), |ready| {
                    plain(if ready.message.is_empty() { &ready.reason } else { &ready.message })
                });
                if conditions.holding(STALLED).is_some() {
                    return Ok((object, Err(message)));
                } else if conditions.holding(READY).is_some() {
                    return Ok((object, Ok(message)));
                }
                status["progress"].as_str().map_or(message.clone(), |progress| format!("[{progress}] {message}"))
            }
        };
        if line != said {
            eprintln!("{:>4}s  {line}", began.elapsed().as_secs());
            said = line;
        }
    }
    bail!("the watch has ended")
}
