//! Who may read this member's metrics. The agent checks that itself, since a cluster may enforce no firewall.

use std::{
    net::IpAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::join_all;
use kube::ResourceExt;
use shoal_api::{METRICS_CLIENTS_ANNOTATION, MetricsClients};
use tokio::{
    net::lookup_host,
    sync::{Mutex, watch},
    time::Instant,
};

use crate::api::Heard;

/// Anyone can cause a DNS lookup, so its answer is reused for this long.
const FRESH: Duration = Duration::from_secs(5);

/// Admits only localhost until it [follows](Self::follow) the Member.
#[derive(Default)]
pub(crate) struct MetricsAccess {
    heard: OnceLock<watch::Receiver<Heard>>,
    resolved: Mutex<Option<(Instant, Vec<IpAddr>)>>,
}

impl MetricsAccess {
    pub(crate) fn follow(self: Arc<Self>, heard: watch::Receiver<Heard>) {
        let _ = self.heard.set(heard);
    }

    fn clients(&self) -> Option<MetricsClients> {
        self.heard.get()?.borrow().member.as_ref()?.annotations().get(METRICS_CLIENTS_ANNOTATION)?.parse().ok()
    }

    pub(super) async fn admits(&self, caller: IpAddr) -> bool {
        let clients = self.clients().unwrap_or_default();
        if clients.admits(caller, &[]) {
            return true;
        }
        let mut resolved = self.resolved.lock().await;
        if resolved.as_ref().is_none_or(|(at, _)| at.elapsed() >= FRESH) {
            let answers = join_all(clients.hosts().into_iter().map(|host| lookup_host((host, 0)))).await;
            *resolved = Some((Instant::now(), answers.into_iter().flatten().flatten().map(|one| one.ip()).collect()));
        }
        resolved.as_ref().is_some_and(|(_, addresses)| clients.admits(caller, addresses))
    }
}
