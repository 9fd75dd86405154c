//! The command line.

use std::{net::SocketAddr, path::PathBuf};

use clap::{Parser, builder::NonEmptyStringValueParser};

const AGENT_IMAGE: &str = concat!("shoal-agent:", env!("CARGO_PKG_VERSION"));

/// Runs Shoal's controllers, in a cluster or against a kubeconfig.
#[derive(Clone, Debug, Parser)]
#[command(name = "shoal-manager", version)]
pub struct Options {
    /// The controllers to run, separated by commas; all of them when left out
    #[arg(long, env = "SHOAL_CONTROLLERS", value_delimiter = ',', value_name = "NAMES")]
    pub controllers: Vec<String>,
    /// The controllers that another process runs, separated by commas. Leaving these out does not change the Lease's name
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    pub without: Vec<String>,
    /// The agent's image for new databases whose Release names none
    #[arg(long, env = "SHOAL_AGENT_IMAGE", default_value = AGENT_IMAGE, value_name = "IMAGE")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub agent_image: String,
    /// How many drills run at once in the whole fleet
    #[arg(long, env = "SHOAL_DRILLS_AT_ONCE", default_value_t = shoal_controllers::DRILLS_AT_ONCE, value_name = "COUNT")]
    pub drills_at_once: usize,
    /// Address ranges that may connect, beside the pods of its namespace, to a database that has no `allow`
    #[arg(long, env = "SHOAL_DEFAULT_ALLOW", value_delimiter = ',', value_name = "RANGES", value_parser = shoal_api::parse_range)]
    pub default_allow: Vec<ipnet::IpNet>,
    /// Who may read the metrics of members and of this process, beside localhost: a JSON list. An entry has `cidr`, or else `namespace`, `podLabels`, and the name of a headless `service` that selects those pods
    #[arg(long, env = "SHOAL_METRICS_CLIENTS", default_value = "[]", value_name = "JSON")]
    pub metrics_clients: shoal_api::MetricsClients,
    /// The image, with PgBouncer, that new poolers get
    #[arg(long, env = "SHOAL_POOLER_IMAGE", value_name = "IMAGE", value_parser = NonEmptyStringValueParser::new())]
    pub pooler_image: Option<String>,
    /// Which controllers to run with --node
    #[arg(long, value_delimiter = ',', default_value = "node-firewall", value_parser = ["node-firewall", "node-cgroup", "node-reset"], value_name = "NAMES")]
    pub node_controllers: Vec<String>,
    /// Runs the controllers of this node, and no others
    #[arg(long, env = "SHOAL_NODE", value_parser = NonEmptyStringValueParser::new(), conflicts_with = "controllers")]
    pub node: Option<String>,
    /// Where the Lease, and what ObjectStores and ChartServices refer to, are kept; the pod's or the context's namespace when left out. Databases are served in every one
    #[arg(long, global = true, env = "SHOAL_NAMESPACE", value_parser = NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,
    /// The address of /healthz, /readyz and /metrics
    #[arg(long, env = "SHOAL_LISTEN", default_value = "0.0.0.0:8080", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// The kubeconfig; when left out, the one that kubectl would use, or else the pod's ServiceAccount
    #[arg(long, global = true, env = "SHOAL_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context; its current one when left out
    #[arg(long, global = true, env = "SHOAL_CONTEXT")]
    pub context: Option<String>,
    /// What to log: a level, or a filter such as info,shoal_controllers=debug
    #[arg(long, env = "RUST_LOG", default_value = "info", value_name = "FILTER")]
    pub log_level: String,
}

impl Options {
    /// What the flags tell Shoal's own controllers.
    pub fn settings(&self) -> shoal_controllers::Settings {
        let mut settings = shoal_controllers::Settings::new(&self.agent_image);
        (settings.drills_at_once, settings.default_allow) = (self.drills_at_once, self.default_allow.clone());
        settings.metrics_clients = self.metrics_clients.clone();
        settings.pooler_image.clone_from(&self.pooler_image);
        settings
    }
}
