//! The steps that run Helm to change a release: install, upgrade and rollback.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Pass, REFUSED, explain};
use crate::{
    chart::{
        Instance,
        helm::Helm,
        instance::{
            access::Access,
            post_render,
            preserve::Preserved,
            release::{self, Release, State},
            safeguard::{delete_leftovers, safeguard},
            values::Wanted,
        },
    },
    meta::Meta,
    runtime::Verdict,
};

/// Helm is ended after this many times the ChartService's `timeout`, which each of its hooks has, and this much more.
const HELM_PATIENCE: (u32, Duration) = (10, Duration::from_secs(60));
/// The release owns the fields that its chart sets, whoever has edited them.
const APPLYING: [&str; 2] = ["--server-side=true", "--force-conflicts"];
/// How many revisions Helm keeps, unless the one to return to is older.
const HISTORY: u32 = 10;

impl Pass<'_> {
    /// Installs or upgrades. Returns a verdict if that did not begin.
    pub(super) async fn release(
        &mut self,
        access: &Access<'_>,
        instance: &Instance,
        wanted: &Wanted,
        before: Option<&Release>,
        is_reinstall: bool,
    ) -> Result<Option<Verdict>> {
        if let Err(note) = self.hook("BeforeRelease", self.hooks().before_release(instance)).await {
            return Ok(Some(Verdict::Waiting(note)));
        }
        let revision = before.map_or(1, |before| before.revision.saturating_add(1));
        // A refusal is tried again at each check, and stays in sight meanwhile.
        if !self.report.says(REFUSED) {
            let reason = if instance.revision.is_some() && !is_reinstall { "Upgrading" } else { "Installing" };
            self.report.conclude(&Verdict::waiting(reason, format!("Helm is making revision {revision}"))).await?;
        }
        let manifests = Vec::from_iter(before.map(|before| before.manifest.as_str()));
        let preserved = safeguard(access, self.name, &manifests).await?;

        let labels =
            release::labels(self.service.name(), &wanted.digest, revision).map(|(key, text)| format!("{key}={text}"));
        let (labels, history, integers) =
            (format!("--labels={}", labels.join(",")), self.history(), wanted.integer_flags());
        let mut arguments = match is_reinstall {
            // `upgrade --install` would take this for an upgrade, and skip the install hooks.
            true => vec!["install", self.name, "./chart.tgz", "--replace"],
            false => vec!["upgrade", self.name, "./chart.tgz", "--install", "--reset-values", &history],
        };
        arguments.extend(["--values=-", "--skip-crds", &labels]);
        arguments.extend(APPLYING.into_iter().chain(integers.iter().map(String::as_str)));
        let outcome = self.helm(access, &arguments, &wanted.as_yaml(), &preserved).await;

        if let Some(failed) = before.filter(|_| is_reinstall && outcome.is_ok()) {
            delete_leftovers(access, self.name, &failed.manifest).await?;
        }
        let Err(error) = outcome else { return Ok(None) };
        let is_recorded = self.revision_after(access, before).await?.is_some_and(|after| after.has_ended());
        Ok((!is_recorded).then(|| Verdict::stalled(REFUSED, explain(&error))))
    }

    pub(super) async fn roll_back(&mut self, access: &Access<'_>, failed: &Release, good: u32) -> Result<()> {
        let target = Release::numbered(access, self.name, good).await?;
        // Helm applies the stored manifest as it is, with no post-renderer.
        let preserved = safeguard(access, self.name, &[&failed.manifest, &target.manifest]).await?;
        target.adjust_manifest(access, preserved).await?;

        let (good, history) = (good.to_string(), self.history());
        let arguments = [&["rollback", self.name, &good, &history], &APPLYING[..]].concat();
        let Err(error) = self.helm(access, &arguments, "", &Preserved::default()).await else { return Ok(()) };
        match self.revision_after(access, Some(failed)).await? {
            // After a rollback hook has failed, Helm leaves the revision pending, as if it had been interrupted.
            Some(after) if after.info.status == State::PendingRollback => {
                after.mark_failed(access, explain(&error)).await
            }
            Some(after) if after.has_ended() => Ok(()),
            _ => Err(error),
        }
    }

    fn history(&self) -> String {
        let status = &self.report.status;
        let since_good = status.revision.zip(status.ready_revision).map_or(0, |(now, good)| now.saturating_sub(good));
        format!("--history-max={}", since_good.saturating_add(2).max(HISTORY))
    }

    /// The newest revision, if it is newer than `before`.
    async fn revision_after(&self, access: &Access<'_>, before: Option<&Release>) -> Result<Option<Release>> {
        let newest = Release::newest(access, self.name).await?;
        Ok(newest.filter(|newest| Some(newest.revision) > before.map(|before| before.revision)))
    }

    /// Runs Helm with the chart's rights. What it renders is adjusted to leave `preserved` as it is.
    pub(super) async fn helm(
        &mut self,
        access: &Access<'_>,
        arguments: &[&str],
        values: &str,
        preserved: &Preserved,
    ) -> Result<()> {
        self.reading = None;
        let config = self.workshop.outside.config.as_ref().context("the Host was not given its client's Config")?;
        let timeout = self.service.spec.timeout().0;
        let mut helm = Helm::new(timeout.saturating_mul(HELM_PATIENCE.0).saturating_add(HELM_PATIENCE.1))?;
        helm.log_in(config, &access.user, access.namespace).await?;
        if let Some(package) = &self.offer.package {
            helm.put("chart.tgz", &package.archive).await?;
        }
        let place = [format!("--namespace={}", access.namespace), format!("--timeout={}s", timeout.as_secs())];
        let mut arguments = [arguments, &[&place[0], &place[1]]].concat();
        arguments.extend(post_render::install(&mut helm, preserved).await?);
        helm.run(&arguments, values).await
    }
}
