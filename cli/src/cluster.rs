//! kubectl's flags, and the cluster that they lead to.

use std::{fmt::Debug, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Config, Resource,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::de::DeserializeOwned;
use shoal_api::{Database, Span};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Default, clap::Args)]
pub struct Flags {
    /// The namespace
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// List or report on every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// The kubeconfig
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Its context
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// Its cluster
    #[arg(long, global = true)]
    cluster: Option<String>,
    /// Its user
    #[arg(long, global = true)]
    user: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// How long the API server may stay silent, such as 30s; 0 sets no limit
    #[arg(long, global = true, value_parser = seconds_or_span, value_name = "TIME")]
    request_timeout: Option<Duration>,
}

fn seconds_or_span(text: &str) -> Result<Duration> {
    Ok(text.parse().map(Span::seconds).or_else(|_| text.parse())?.0)
}

/// An object's name, also as kubectl and `create` print it.
pub fn name_of<K: Resource<DynamicType = ()>>(typed: &str) -> Result<String> {
    let kind = K::kind(&());
    let (prefix, name) = typed.split_once('/').unwrap_or((&kind, typed));
    let prefix = prefix.to_lowercase();
    let prefix = prefix.strip_suffix(&format!(".{}", K::group(&()))).unwrap_or(&prefix);
    let is_kind = kind.eq_ignore_ascii_case(prefix) || prefix == K::plural(&());
    ensure!(
        is_kind && !name.is_empty() && !name.contains('/'),
        "give the {kind}'s name alone; a namespace goes with -n"
    );
    Ok(name.to_owned())
}

pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    pub flags: Flags,
}

impl Cluster {
    pub async fn connect(flags: &Flags) -> Result<Self> {
        ensure!(flags.as_user.is_some() || flags.as_group.is_empty(), "--as-group needs --as");
        let Flags { context, cluster, user, .. } = flags.clone();
        let choice = KubeConfigOptions { context, cluster, user };
        let mut config = match &flags.kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &choice).await?,
            None if choice.context.is_some() || choice.cluster.is_some() || choice.user.is_some() => {
                Config::from_kubeconfig(&choice).await?
            }
            None => Config::infer().await.context("found no cluster; pass --kubeconfig")?,
        };
        if flags.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&flags.as_user);
            config.auth_info.impersonate_groups = Some(flags.as_group.clone());
        }
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.read_timeout = flags.request_timeout.filter(|timeout| !timeout.is_zero()).or(config.read_timeout);
        let namespace = flags.namespace.clone().unwrap_or(config.default_namespace.clone());
        Ok(Self { client: Client::try_from(config)?, namespace, flags: flags.clone() })
    }

    /// The flags that lead kubectl to the same place.
    pub fn kubectl_flags(&self) -> Vec<String> {
        let Flags { kubeconfig, context, cluster, user, as_user, as_group, .. } = self.flags.clone();
        let file = kubeconfig.map(|path| path.display().to_string());
        let given = [("kubeconfig", file), ("context", context), ("cluster", cluster), ("user", user), ("as", as_user)];
        let further = as_group
            .into_iter()
            .map(|group| ("as-group", Some(group)))
            .chain([("namespace", Some(self.namespace.clone()))]);
        given.into_iter().chain(further).filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect()
    }

    pub fn here<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// The objects that a selector matches, in the namespace or with `-A` in all.
    pub async fn list<K>(&self, selector: &str) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let api = if self.flags.all_namespaces { Api::all(self.client.clone()) } else { self.here() };
        Ok(api.list(&ListParams::default().labels(selector)).await?.items)
    }

    /// Where [`Cluster::list`] looks.
    pub fn place(&self) -> String {
        if self.flags.all_namespaces { "any namespace".into() } else { format!("namespace {}", self.namespace) }
    }

    /// Where a user learns more about a database.
    pub fn hint(&self, database: &str) -> String {
        format!("see `kubectl shoal status {database} -n {}`", self.namespace)
    }

    pub async fn database(&self, name: &str) -> Result<Database> {
        ensure!(!self.flags.all_namespaces, "a name goes with -n, not with -A");
        let found = self.here().get_opt(name).await?;
        found.with_context(|| {
            format!("there is no Database {name} in namespace {}; see `kubectl shoal status -A`", self.namespace)
        })
    }
}

/// Nothing, if the user has no right to it. For what a command can do without.
pub fn if_allowed<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}

/// An error and its causes. Of the API server's answer, only its message is of use.
pub fn explain(error: &anyhow::Error) -> String {
    let mut parts = Vec::<String>::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            break;
        }
        let text = cause.to_string();
        if parts.last().is_none_or(|last| !last.contains(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}
