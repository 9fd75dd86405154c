//! The life of the process that hosts controllers.

use std::{process::ExitCode, sync::Arc};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use prometheus::{IntGauge, Registry};
use rand::distr::{Alphanumeric, SampleString};
use shoal_controllers::runtime::{Host, Hosted};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use crate::{Options, checks, client, election::Candidate, http, logs, node, selection::Selection};

/// With two, a long list or a slow pass does not hold up a failover, and memory does not grow with the node's cores.
const WORKER_THREADS: usize = 2;

pub(crate) fn run(options: &Options, available: Vec<Arc<dyn Hosted>>, kinds: &[CustomResourceDefinition]) -> ExitCode {
    let selection = Selection::new(available, &options.controllers).and_then(|chosen| chosen.without(&options.without));
    let selection = match logs::init(&options.log_level).and(selection) {
        Ok(selection) => selection,
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::from(2);
        }
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build();
    let outcome = runtime.context("cannot start threads").and_then(|runtime| {
        let outcome = match &options.node {
            Some(name) => runtime.block_on(node::serve(options, name)),
            None => runtime.block_on(serve(options, selection, kinds)),
        };
        // A name look-up that hangs must not delay the exit.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(options: &Options, selection: Selection, kinds: &[CustomResourceDefinition]) -> Result<()> {
    let runs_only_charts = selection.runs_only_charts();
    let Selection { controllers, lease } = selection;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (client, config) = client::connect(options).await?;
    let listener = TcpListener::bind(options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {} (see --listen)", options.listen))?;

    let identity = identity();
    let namespace = options.namespace.as_deref().unwrap_or(client.default_namespace());
    let names = controllers.iter().map(|controller| controller.name()).collect::<Vec<_>>().join(",");
    let (version, listen) = (env!("CARGO_PKG_VERSION"), listener.local_addr()?);
    tracing::info!(version, identity, controllers = names, namespace, lease, %listen, "starting");

    let registry = Registry::new();
    let gauge = IntGauge::new("shoal_leader", "1 while this process holds the manager's Lease, and 0 otherwise")?;
    // The alert for a missing manager must fire even while the process for charts holds its own Lease.
    if !runs_only_charts {
        registry.register(Box::new(gauge.clone()))?;
    }
    let host = Arc::new(
        Host::new(client.clone(), controllers, &identity, &registry)?.in_namespace(namespace).with_config(config),
    );

    let (leading, is_leading) = watch::channel(false);
    let leases = Api::namespaced(client.clone(), namespace);
    let mut candidate = lease.map(|name| Candidate::new(leases, name, identity, leading.clone(), gauge));
    let campaign = async {
        let Some(candidate) = &mut candidate else { return std::future::pending().await };
        candidate.campaign(|| host.is_synced()).await
    };

    let work = async {
        // With a definition that is too old, the API server would drop fields from what controllers write.
        checks::check(&client, kinds).await?;
        host.clone().run(is_leading).await;
        Err(anyhow!("a controller or a cache has stopped"))
    };

    // Leaving the select drops the controllers, so they stop before the Lease is given up.
    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        failed = work => failed,
        ended = http::serve(listener, host.clone(), registry, options.metrics_clients.clone()) => {
            Err(ended.map_or_else(anyhow::Error::from, |()| anyhow!("the health endpoint has stopped")))
        }
        never = campaign => match never {},
    };
    tracing::info!("stopping");
    if let Some(candidate) = candidate {
        candidate.resign().await;
    }
    outcome
}

/// The suffix tells apart two processes on one host, and a restarted container from the one before it.
fn identity() -> String {
    let host = nix::unistd::gethostname().unwrap_or_else(|_| "shoal-manager".into());
    format!("{}_{}", host.to_string_lossy(), Alphanumeric.sample_string(&mut rand::rng(), 8))
}
