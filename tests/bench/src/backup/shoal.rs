//! Shoal, through its resources.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use shoal_lab::OBJECT_STORE;
use shoal_testkit::{Database, shoal_api};

use super::{IMAGE, Keeper, MEMORY};
use crate::arena::{Arena, LABEL, PATIENCE, Site};

const PLAN: &str = "bench-backup";
/// Keeps in a file the most KiB that the agent's processes held together: each one's private peak, and the program once.
/// Each sample resets the peaks, or pages of the program that the kernel has since evicted would count as private.
const WATCH_MEMORY: &str = r#"[ -e /run/shoal/peak ] && exit; touch /run/shoal/peak; while sleep 0.25; do
    cat /proc/[0-9]*/status | awk '/^Name:/ {ours = $2 == "shoal-agent"} /^VmHWM:/ {most = $2}
        ours && /^RssFile:/ {own += most - $2; if ($2 > program) program = $2} END {print own + program}' >>/run/shoal/peak
    for name in $(grep -lx shoal-agent /proc/[0-9]*/comm); do echo 5 >${name%comm}clear_refs; done
done >/dev/null 2>&1 &"#;
const TAKE_PEAK: &str = "sort -n /run/shoal/peak | tail -n 1; : >/run/shoal/peak";

pub struct Shoal<'a> {
    site: Site<'a>,
    /// The peak of the last restore, in MiB.
    restore_peak: Cell<f64>,
}

fn object(kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": "shoal.dev/v1alpha1", "kind": kind, "metadata": {"name": name, "labels": {LABEL: ""}}, "spec": spec}).to_string()
}

impl<'a> Shoal<'a> {
    pub async fn deploy(arena: &'a Arena, volume: &str) -> Result<Self> {
        let site = arena.site(Self::TITLE).await?;
        let defaults = json!({"resources": {"limits": {"memory": MEMORY}}, "storage": {"size": volume}, "deletionPolicy": "Delete",
            "backups": {"schedule": "never", "retention": "1s"}});
        let plan =
            json!({"releases": [PLAN], "defaults": defaults, "drills": {"schedule": "never"}, "finalBackup": false});
        let mut backed = plan.clone();
        backed["objectStore"] = json!(OBJECT_STORE);
        let objects = [
            object("Release", PLAN, json!({"engine": "PostgreSQL", "version": "17.10", "image": IMAGE.reference()})),
            object("Plan", PLAN, backed),
            object("Plan", &format!("{PLAN}-restored"), plan),
            object("Database", "bench", json!({"plan": PLAN})),
        ];
        site.lab.apply(&site.namespace, &objects.concat()).await?;
        site.lab
            .kubectl(&["wait", "-n", &site.namespace, "--for=condition=Archiving", "--timeout=3m", "database/bench"])
            .await?;
        Ok(Self { site, restore_peak: Cell::new(0.0) })
    }

    pub async fn measure_with_memory(&self, run: usize) -> Result<([f64; 3], f64)> {
        self.shell(Self::POD, WATCH_MEMORY).await?;
        self.peak(Self::POD).await.ok();
        let rates = self.measure(run).await?;
        Ok((rates, self.peak(Self::POD).await?.max(self.restore_peak.get())))
    }

    async fn shell(&self, pod: &str, script: &str) -> Result<String> {
        self.site.lab.exec(&self.site.namespace, pod, script, &[]).await
    }

    async fn peak(&self, pod: &str) -> Result<f64> {
        Ok(self.shell(pod, TAKE_PEAK).await?.trim().parse::<f64>().context("no memory was sampled")? / 1024.0)
    }

    /// Waits until an object's status is as wanted, and fails if it is Stalled.
    async fn await_status(&self, kind: &str, name: &str, wanted: impl Fn(&Value) -> bool) -> Result<()> {
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let mut versions =
            std::pin::pin!(watcher(shoal_api(self.site.client, &self.site.namespace, kind), config).applied_objects());
        while let Some(object) = tokio::time::timeout(PATIENCE, versions.try_next()).await?? {
            match &object.data["status"] {
                status if wanted(status) => break,
                status if holds(status, "Stalled") => bail!("{kind} {name} is stalled: {status}"),
                _ => {}
            }
        }
        Ok(())
    }
}

fn holds(status: &Value, kind: &str) -> bool {
    status["conditions"].as_array().into_iter().flatten().any(|one| one["type"] == kind && one["status"] == "True")
}

impl Keeper for Shoal<'_> {
    const TITLE: &'static str = "Shoal";
    const POD: &'static str = "bench-1";
    const IS_ARCHIVED: &'static str = "select restart_lsn >= :END from pg_replication_slots";

    fn site(&self) -> &Site<'_> {
        &self.site
    }

    async fn back_up(&self, run: usize) -> Result<()> {
        let name = format!("run-{run}");
        let backup = serde_json::from_str(&object("Backup", &name, json!({"databaseRef": {"name": "bench"}})))?;
        shoal_api(self.site.client, &self.site.namespace, "Backup").create(&Default::default(), &backup).await?;
        self.await_status("Backup", &name, |status| holds(status, "Ready")).await
    }

    async fn restore(&self, run: usize) -> Result<Duration> {
        let (Site { lab, client, namespace }, name) = (&self.site, format!("restored-{run}"));
        let spec = json!({"plan": format!("{PLAN}-restored"), "source": {"backupRef": {"name": format!("run-{run}")}}});
        let member = format!("{name}-1");
        lab.apply(namespace, &object("Database", &name, spec)).await?;
        self.await_status("Member", &member, |status| status["agent"].is_object()).await?;
        let began = Instant::now();
        let restored = async {
            self.await_status("Member", &member, |status| status["archive"]["restore"]["result"].is_object()).await?;
            Ok(began.elapsed())
        };
        let watch = shoal_lab::eventually("the pod takes a command", PATIENCE, || self.shell(&member, WATCH_MEMORY));
        let (took, _) = tokio::try_join!(restored, watch)?;
        Database::new(client, namespace, &name).await_ready(1, PATIENCE).await?;
        self.restore_peak.set(self.peak(&member).await?);
        lab.kubectl(&["delete", "-n", namespace, "database", &name]).await?;
        lab.kubectl(&["wait", "-n", namespace, "--for=delete", "--timeout=2m", &format!("pvc/{member}")]).await?;
        Ok(took)
    }
}
