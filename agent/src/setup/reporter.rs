//! Publishes the setup report. A call that touches a frozen volume blocks the agent's only runtime thread, and this report
//! is what says that the volume is frozen. So it has a thread and an API client of its own.

use std::thread;

use anyhow::Result;
use kube::Client;
use shoal_api::{Obstacle, SetupReport};
use tokio::{runtime, sync::watch};

use crate::{
    Settings,
    api::{publish_part, update},
};

/// Keeps `status.setup` equal to `report`, with a `stall` of the volume in place of any other obstacle.
pub(super) fn start(
    connect: impl FnOnce() -> Result<Client>,
    settings: &Settings,
    mut report: watch::Receiver<SetupReport>,
    mut stall: watch::Receiver<Option<Obstacle>>,
) -> Result<()> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let published = watch::Sender::new(report.borrow().clone());
    let started = {
        let _context = runtime.enter();
        connect().map(|client| publish_part(client, settings, "setup", published.subscribe()))
    };
    let merge = async move {
        loop {
            let latest = report.borrow_and_update().clone();
            update(&published, SetupReport { obstacle: stall.borrow_and_update().or(latest.obstacle), ..latest });
            tokio::select! {
                changed = report.changed() => if changed.is_err() { return },
                Ok(()) = stall.changed() => {}
            }
        }
    };
    // Also after a failure, since a runtime cannot be dropped inside another.
    thread::spawn(move || runtime.block_on(merge));
    started
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use axum::Router;
    use serde_json::{Value, json};

    use super::*;

    #[tokio::test]
    async fn a_frozen_volume_is_reported_while_the_agents_thread_is_blocked() {
        let (sender, patches) = mpsc::channel();
        let server = Router::new().fallback(async move |body: String| {
            let patch: Value = serde_json::from_str(&body).unwrap();
            sender.send(patch["status"]["setup"]["obstacle"].clone()).unwrap();
            json!({"metadata": {}, "spec": {}}).to_string()
        });
        let settings = Settings {
            engine: shoal_api::Engine::MongoDB,
            engine_version: "8.0.23".parse().unwrap(),
            namespace: "shop".into(),
            database: "orders".into(),
            member: "orders-1".into(),
            memory: "1Gi".parse().unwrap(),
            cpu: "1".parse().unwrap(),
            preload: Vec::new(),
            pod_uid: "1".into(),
        };
        let (report, stall) = (watch::Sender::new(SetupReport::default()), watch::Sender::new(None));
        start(|| Ok(Client::new(server, "shop")), &settings, report.subscribe(), stall.subscribe()).unwrap();
        // Each call blocks this runtime's thread. A write that the server's answer did not confirm is repeated.
        let await_obstacle = |wanted| while patches.recv_timeout(Duration::from_secs(30)).unwrap() != wanted {};

        report.send_modify(|report| report.obstacle = Some(Obstacle::DiskFull));
        await_obstacle("DiskFull");
        stall.send_replace(Some(Obstacle::DiskFrozen));
        await_obstacle("DiskFrozen");
        stall.send_replace(None);
        await_obstacle("DiskFull");
    }
}
