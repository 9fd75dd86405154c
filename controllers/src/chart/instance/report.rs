//! Writes to the object itself: its finalizer, its status and its Events.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::events::EventType,
};
use serde::Deserialize;
use serde_json::json;
use shoal_api::{ChartService, Conditions, InstanceStatus, READY, RECONCILING, STALLED, Span, Standing};

use super::access::client_as;
use crate::{
    chart::{ChartController, publish::FIELD_MANAGER},
    meta::Meta,
    runtime::{Controller, Note, Outside, Target, Verdict, kstatus, stamp},
};

/// Keeps an object until its release has been uninstalled.
pub(super) const FINALIZER: &str = "shoal.dev/release";
/// The Operator SDK's Helm operator leaves this on its objects.
pub(super) const SDK_FINALIZER: &str = "helm.sdk.operatorframework.io/uninstall-release";
/// The most conditions in a status.
const CONDITIONS_LIMIT: usize = 16;
const SOONEST: Duration = Duration::from_secs(1);

pub(super) struct Report<'a> {
    outside: &'a Outside,
    api: Api<DynamicObject>,
    pub(super) object: DynamicObject,
    /// The status that the next write is to hold, with the conditions of the last.
    pub(super) status: InstanceStatus,
    /// Further conditions, if they have been found out anew.
    pub(super) conditions: Option<Vec<(&'static str, bool, Note)>>,
}

impl<'a> Report<'a> {
    /// Nothing if the object is gone.
    pub(super) async fn read(
        outside: &'a Outside,
        service: &ChartService,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Self>> {
        let api = Api::<DynamicObject>::namespaced_with(
            client_as(&outside.client, None),
            namespace,
            &service.spec.resource(),
        );
        let Some(object) = api.get_opt(name).await? else { return Ok(None) };
        // An earlier operator's status says nothing of use.
        let status = InstanceStatus::deserialize(&object.data["status"]).unwrap_or_default();
        Ok(Some(Self { outside, api, object, status, conditions: None }))
    }

    pub(super) fn has_finalizer(&self, finalizer: &str) -> bool {
        self.object.finalizers().iter().any(|one| one == finalizer)
    }

    pub(super) fn is_marked(&self, annotation: &str) -> bool {
        self.object.annotation(annotation).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Adds Shoal's finalizer if it is `held`, and removes the `others`.
    pub(super) async fn set_finalizers(&mut self, is_held: bool, others: &[&str]) -> Result<()> {
        let before = self.object.finalizers();
        let kept =
            before.iter().map(String::as_str).filter(|one| !others.contains(one) && (is_held || *one != FINALIZER));
        let after: Vec<&str> = kept.chain((is_held && !self.has_finalizer(FINALIZER)).then_some(FINALIZER)).collect();
        if after != before {
            let patch = json!({"metadata": {"resourceVersion": self.object.resource_version(), "finalizers": after}});
            // The rest stays as it was read, as that is what this pass answers for.
            let now = self.api.patch(self.object.name(), &params(), &Patch::Merge(patch)).await?.metadata;
            (self.object.metadata.finalizers, self.object.metadata.resource_version) =
                (now.finalizers, now.resource_version);
        }
        Ok(())
    }

    /// Whether the status already gives this reason for the present spec.
    pub(super) fn says(&self, reason: &str) -> bool {
        let Standing { observed_generation, conditions } = &self.status.standing;
        *observed_generation == self.object.metadata.generation
            && conditions.get(READY).is_some_and(|ready| ready.reason == reason)
    }

    /// Writes the status, if it has changed.
    pub(super) async fn conclude(&mut self, verdict: &Verdict) -> Result<()> {
        let (generation, now) = (self.object.metadata.generation, Utc::now());
        let old = std::mem::take(&mut self.status.standing.conditions);
        let stamp = |one: (&str, bool, Note)| stamp(old.get(one.0), one, generation.unwrap_or_default(), now);
        let further = match &self.conditions {
            Some(found) => found.iter().cloned().map(stamp).collect(),
            None => old.0.clone(),
        };
        let mut conditions = Conditions(kstatus(verdict).map(stamp).into());
        for condition in further {
            if conditions.get(&condition.kind).is_none() && conditions.0.len() < CONDITIONS_LIMIT {
                conditions.0.push(condition);
            }
        }
        self.status.standing = Standing { observed_generation: generation, conditions };

        let status = json!(self.status);
        if status != self.object.data["status"] {
            let patch = serde_json::from_value(json!([
                {"op": "test", "path": "/metadata/uid", "value": self.object.id()},
                {"op": "add", "path": "/status", "value": status},
            ]))?;
            self.api.patch_status(self.object.name(), &params(), &Patch::<()>::Json(patch)).await?;
            self.object.data["status"] = status;
            if old.get(READY).is_none_or(|old| old.reason != verdict.note().reason) {
                let is_stalled = self.status.standing.conditions.holding(STALLED).is_some();
                self.event(if is_stalled { EventType::Warning } else { EventType::Normal }, verdict.note());
            }
        }
        Ok(())
    }

    /// When to look again. What has just begun to change is watched closely.
    pub(super) fn next_check(&self, Span(interval): Span) -> Duration {
        let Some(changing) = self.status.standing.conditions.holding(RECONCILING) else { return interval };
        ((Utc::now() - changing.last_transition_time).to_std().unwrap_or_default() / 10).max(SOONEST).min(interval)
    }

    pub(super) fn event(&self, kind: EventType, note: &Note) {
        let types = self.object.types.clone().unwrap_or_default();
        let about = Target {
            api_version: types.api_version.into(),
            kind: types.kind.into(),
            path: self.api.resource_url().to_owned(),
            namespace: self.object.namespace(),
            name: self.object.name_any(),
            uid: self.object.uid(),
        };
        self.outside.journal.publish(ChartController::NAME, &about, kind, note);
    }
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() }
}
