//! Finds out how a release stands, and takes the step that follows from it.

mod changes;
mod removal;

use anyhow::{Context, Result, anyhow};
use chrono::Utc;
use kube::{Client, runtime::events::EventType};
use serde::Deserialize;
use shoal_api::{ChartService, InstanceSpec, ReleaseFailure, names};
use tokio::sync::SemaphorePermit;

use super::{
    Next, Workshop,
    access::{Access, client_as},
    adoption, anchor,
    decide::{Judgement, Seen, Step, decide, judge, standing_failure},
    dependencies, progress,
    release::{Release, State},
    report::{Report, SDK_FINALIZER},
    values::Wanted,
    workloads,
};
use crate::{
    chart::{Hook, Instance, shelf::Offer},
    meta::Meta,
    runtime::{Note, Verdict},
};

/// The reason of a change that Helm turned down before it touched anything.
const REFUSED: &str = "Refused";
/// The condition that lists the values which lost to an override.
const OVERRIDDEN: &str = "Overridden";

pub(super) struct Pass<'a> {
    workshop: &'a Workshop,
    offer: &'a Offer,
    service: &'a ChartService,
    /// The manager's own.
    client: Client,
    name: &'a str,
    report: Report<'a>,
    has_turn: bool,
    reading: Option<SemaphorePermit<'a>>,
}

impl<'a> Pass<'a> {
    pub(super) async fn run(
        workshop: &'a Workshop,
        offer: &'a Offer,
        namespace: &'a str,
        name: &'a str,
        has_turn: bool,
    ) -> Result<Next> {
        let (service, client) = (&offer.service, client_as(&workshop.outside.client, None));
        let reading = workshop.turns.for_reading().await;
        let Some(report) = Report::read(&workshop.outside, service, namespace, name).await? else {
            return Ok(Next::Never);
        };
        let mut pass = Self { workshop, offer, service, client, name, report, has_turn, reading };
        let outcome =
            if pass.report.object.is_deleting() { pass.remove(namespace).await } else { pass.serve(namespace).await };
        match outcome {
            Err(error) => pass.rest(Verdict::waiting("Retrying", explain(&error))).await,
            next => next,
        }
    }

    pub(super) async fn say_queued(workshop: &Workshop, offer: &Offer, namespace: &str, name: &str) -> Result<()> {
        match Report::read(&workshop.outside, &offer.service, namespace, name).await? {
            Some(mut report) if !report.says(REFUSED) => {
                report.conclude(&Verdict::waiting("Queued", "Helm is at work on other releases")).await
            }
            _ => Ok(()),
        }
    }

    async fn rest(&mut self, verdict: Verdict) -> Result<Next> {
        self.report.conclude(&verdict).await?;
        Ok(Next::After(self.report.next_check(self.service.spec.check_interval())))
    }

    async fn access(&self, namespace: &'a str) -> Result<Access<'a>> {
        Access::grant(&self.workshop.outside, &self.workshop.kinds, self.service, namespace).await
    }

    async fn serve(&mut self, namespace: &'a str) -> Result<Next> {
        let access = self.access(namespace).await?;
        let release = Release::newest(&access, self.name).await?;
        let own = release.as_ref().filter(|release| {
            release.service.as_deref() == Some(self.service.name()) && release.info.status != State::Uninstalled
        });
        anchor::ensure(&access, &self.report.object).await?;
        // The earlier operator's finalizer is what allows adoption, so it stays until that is done.
        self.report.set_finalizers(true, if own.is_some() { &[SDK_FINALIZER] } else { &[] }).await?;
        let status = &mut self.report.status;
        status.revision = own.map(|own| own.revision);
        status.chart = own.map(|own| format!("{}-{}", own.chart.metadata.name, own.chart.metadata.version));
        status.ready_revision.take_if(|good| Some(*good) > status.revision);
        status.failure.take_if(|failure| Some(failure.revision) > status.revision);

        let instance =
            Instance { object: self.report.object.clone(), revision: status.revision, client: self.client.clone() };
        let mut waits = None;
        let wanted = self.wanted(&access, &instance, &mut waits).await;
        self.report.conditions = Some(self.conditions(&instance, &wanted).await);
        let status = self.report.status.clone();
        let seen = Seen {
            service: self.service.name(),
            timeout: self.service.spec.timeout(),
            release: release.as_ref(),
            wanted: &wanted,
            waits: waits.as_deref(),
            may_adopt: self.report.is_marked(names::ADOPT_ANNOTATION) || self.report.has_finalizer(SDK_FINALIZER),
            status: &status,
        };

        let verdict = match decide(&seen) {
            Step::Release(_) | Step::Reinstall(_) | Step::RollBack(..) if !self.has_turn => return Ok(Next::WithTurn),
            step @ (Step::Release(wanted) | Step::Reinstall(wanted)) => {
                let is_reinstall = matches!(step, Step::Reinstall(_));
                match self.release(&access, &instance, wanted, release.as_ref(), is_reinstall).await? {
                    None => return Ok(Next::AtOnce),
                    refusal => refusal,
                }
            }
            Step::RollBack(failed, good) => {
                return self.roll_back(&access, failed, good).await.context("cannot roll back").map(|()| Next::AtOnce);
            }
            Step::Adopt(release, wanted) => {
                let parts = match adoption::parts(&access, self.name, &release.manifest).await {
                    Ok(parts) => parts,
                    Err(error) => {
                        let message = format!(
                            "the ChartService's clusterRole must reach all of the release: {}",
                            explain(&error)
                        );
                        return self.rest(Verdict::stalled("NotAdopted", message)).await;
                    }
                };
                adoption::detach(parts, instance.object.id()).await?;
                release.adopt(&access, self.service.name(), &wanted.digest).await?;
                let note = Note::new("Adopted", format!("took over revision {} as it is", release.revision));
                self.report.event(EventType::Normal, &note);
                return Ok(Next::AtOnce);
            }
            Step::Forget(release) => return release.forget(&access).await.map(|()| Next::AtOnce),
            Step::Fail(failure) => return self.fail(failure).await,
            Step::Leave(verdict) => return self.rest(verdict).await,
            Step::Keep(verdict) => {
                self.report.status.failure = standing_failure(&seen).cloned();
                verdict
            }
        };
        match own.filter(|own| own.info.status == State::Deployed) {
            Some(own) => self.keep(&access, &instance, &seen, own, verdict).await,
            None => self.rest(verdict.context("the release is not deployed")?).await,
        }
    }

    async fn wanted(
        &mut self,
        access: &Access<'_>,
        instance: &Instance,
        waits: &mut Option<String>,
    ) -> Result<Wanted, Note> {
        let Some(package) = &self.offer.package else {
            return Err(Note::new("NoChart", format!("ChartService {} cannot get its chart", self.service.name())));
        };
        let spec = &instance.object.data["spec"];
        let mut values = spec.as_object().cloned().unwrap_or_default();
        if values.remove("dependsOn").is_some() {
            let resolved = async {
                dependencies::resolve(access, &InstanceSpec::deserialize(spec)?.depends_on, &mut values).await
            };
            *waits = resolved.await.map_err(|error| Note::new("Dependency", explain(&error)))?;
        }
        let values = self.hook("Values", self.hooks().values(instance, values)).await?;
        Ok(Wanted::new(self.service, &package.identity, values, instance.object.annotation(names::RETRY_ANNOTATION)))
    }

    async fn conditions(
        &mut self,
        instance: &Instance,
        wanted: &Result<Wanted, Note>,
    ) -> Vec<(&'static str, bool, Note)> {
        let lost = wanted.as_ref().map(|wanted| wanted.overridden.join(", ")).unwrap_or_default();
        let message =
            format!("ChartService {} fixes these, so no new revision gets the spec's: {lost}", self.service.name());
        let overridden = (!lost.is_empty()).then(|| (OVERRIDDEN, true, Note::new("Fixed", message)));
        let further = self.hook("Conditions", self.hooks().conditions(instance)).await;
        overridden.into_iter().chain(further.unwrap_or_else(|note| vec![("HookFailed", true, note)])).collect()
    }

    async fn fail(&mut self, failure: ReleaseFailure) -> Result<Next> {
        let verdict = Verdict::waiting("Failing", format!("revision {} failed: {}", failure.revision, failure.message));
        self.report.status.failure = Some(failure);
        self.report.conclude(&verdict).await.map(|()| Next::AtOnce)
    }

    async fn keep(
        &mut self,
        access: &Access<'_>,
        instance: &Instance,
        seen: &Seen<'_>,
        release: &Release,
        verdict: Option<Verdict>,
    ) -> Result<Next> {
        let inspection = {
            self.reading = None;
            let _reading = self.workshop.turns.for_reading().await;
            workloads::inspect(access, &self.workshop.settled, self.name, &release.manifest).await?
        };
        if !inspection.restored.is_empty() {
            let message = format!("put back as the chart has it: {}", inspection.restored.join(", "));
            self.report.event(EventType::Normal, &Note::new("DriftCorrected", message));
        }
        let is_ready = inspection.unready.is_none();
        let progressed = match is_ready || seen.status.ready_revision == Some(release.revision) {
            true => release.since,
            false => progress::last(access, &inspection.workloads, release.since, seen.timeout).await?,
        };
        let verdict = match judge(seen, release, verdict, inspection.unready, progressed, Utc::now()) {
            Judgement::Stands(verdict) => verdict,
            Judgement::Failed(failure) => return self.fail(failure).await,
            Judgement::Proven(verdict) => {
                let status = &mut self.report.status;
                (status.ready_revision, status.hook_due) = (Some(release.revision), release.made_from.is_some());
                verdict
            }
        };
        if is_ready && self.report.status.hook_due {
            if let Err(note) = self.hook("AfterRelease", self.hooks().after_release(instance)).await {
                return self.rest(Verdict::Waiting(note)).await;
            }
            self.report.status.hook_due = false;
        }
        self.rest(verdict).await
    }

    fn hooks(&self) -> &'a dyn Hook {
        self.workshop.hooks.of(self.service.name())
    }

    /// Calls a hook. Its error gets the hook's name as its `reason`.
    async fn hook<T>(&mut self, reason: &str, call: impl Future<Output = Result<T>>) -> Result<T, Note> {
        self.reading = None;
        let timeout = self.service.spec.timeout();
        let outcome = tokio::time::timeout(timeout.0, call).await;
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("the hook did not end within {timeout}")));
        outcome.map_err(|error| Note::new(reason, explain(&error)))
    }
}

/// An error and its causes, for a status. Of the API server's answer, only its message is of use.
fn explain(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => parts.push(status.message.clone()),
            _ => parts.push(cause.to_string()),
        }
        if cause.is::<kube::Error>() {
            break;
        }
    }
    parts.join(": ")
}
