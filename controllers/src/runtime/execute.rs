//! Carries out writes, each under a deadline, and sorts their failures.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Client,
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde::Deserialize;
use serde_json::{Value, json};
use shoal_api::names;

use super::{Object, Target, Verdict, Write};
use crate::meta::controller_of;

/// The longest that a call to the API server may take.
pub const CALL_DEADLINE: Duration = Duration::from_secs(5);

/// Why a write did not happen. Each is tried again, with back-off.
#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    /// The cache was behind. Its next event brings another pass.
    Stale,
    /// Something that the status should show.
    Reported(Verdict),
}

/// Writes under one controller's field manager.
pub(super) struct Writer {
    pub(super) client: Client,
    pub(super) manager: String,
}

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("{0}")]
    Failed(String),
}

fn failed(error: impl ToString) -> CallError {
    CallError::Failed(error.to_string())
}

impl Writer {
    /// Returns the object that was written.
    pub(super) async fn write(&self, write: Write) -> Result<Target, Failure> {
        let write = match write {
            Write::Generate(make) => {
                make().map_err(|error| Failure::Reported(Verdict::waiting("NotGenerated", error)))?
            }
            other => other,
        };
        let (verb, target) = match &write {
            Write::Create(object) => ("create", object.target()),
            Write::Replace(object) | Write::Status(object) => ("update", object.target()),
            Write::Apply(target, _) => ("update", target.clone()),
            Write::Delete(target) => ("delete", target.clone()),
            Write::Generate(_) => return Err(Failure::Stale),
        };
        let error = match (self.send(&write, &target).await, &write) {
            (Ok(()), _) => return Ok(target),
            (Err(CallError::Refused(status)), Write::Create(object)) if status.is_already_exists() => {
                match self.reclaim(object.as_ref(), &target).await {
                    Ok(failure) => return Err(failure),
                    Err(error) => error,
                }
            }
            (Err(error), _) => error,
        };
        let message = format!("cannot {verb} {target}: {error}");
        Err(match error {
            CallError::Refused(status) if matches!(status.code, 404 | 409) => Failure::Stale,
            CallError::Refused(status) if matches!(status.code, 400 | 403 | 422) => {
                Failure::Reported(Verdict::stalled("Refused", message))
            }
            _ => Failure::Reported(Verdict::waiting("Retrying", message)),
        })
    }

    async fn send(&self, write: &Write, target: &Target) -> Result<(), CallError> {
        let (path, name) = (Request::new(&target.path), target.name.as_str());
        let post = PostParams { field_manager: Some(self.manager.clone()), ..Default::default() };
        let apply = PatchParams::apply(&self.manager).force();
        let whole = |object: &dyn Object| object.to_json().map(|json| json.to_string().into_bytes()).map_err(failed);
        let request = match write {
            Write::Create(object) => path.create(&post, whole(object.as_ref())?),
            Write::Replace(object) => path.replace(name, &post, whole(object.as_ref())?),
            Write::Apply(_, fields) => path.patch(name, &apply, &Patch::Apply(addressed(target, fields.clone()))),
            Write::Status(object) => {
                let status = object.to_json().map_err(failed)?["status"].take();
                let fields =
                    json!({"metadata": {"resourceVersion": object.metadata().resource_version}, "status": status});
                path.patch_subresource("status", name, &apply, &Patch::Apply(addressed(target, fields)))
            }
            Write::Delete(_) => {
                let seen = Preconditions { uid: target.uid.clone(), resource_version: None };
                path.delete(name, &DeleteParams::background().preconditions(seen))
            }
            Write::Generate(_) => return Ok(()),
        };
        call(self.client.request_text(request.map_err(failed)?)).await.map(drop)
    }

    /// The name is taken by an object that the cache lacks. Finds out whose it is, and takes it back if it is ours.
    async fn reclaim(&self, wanted: &dyn Object, target: &Target) -> Result<Failure, CallError> {
        #[derive(Deserialize)]
        struct Found {
            metadata: ObjectMeta,
        }
        let path = Request::new(&target.path);
        let get = path.get_metadata(&target.name, &GetParams::default()).map_err(failed)?;
        let found = call(self.client.request::<Found>(get)).await?.metadata;
        let wanted = wanted.metadata();
        Ok(match claim(&found, wanted) {
            Claim::Ours => Failure::Stale,
            Claim::Strayed => {
                let patch = json!({"metadata": {
                    "resourceVersion": found.resource_version,
                    "labels": wanted.labels,
                    "ownerReferences": wanted.owner_references,
                }});
                let params = PatchParams { field_manager: Some(self.manager.clone()), ..Default::default() };
                let request = path.patch(&target.name, &params, &Patch::Merge(patch)).map_err(failed)?;
                call(self.client.request_text(request)).await?;
                Failure::Stale
            }
            Claim::Leftover => Failure::Reported(Verdict::waiting(
                "Leftover",
                format!("waiting for the earlier {target} to be deleted"),
            )),
            Claim::Foreign => Failure::Reported(Verdict::stalled(
                "NameTaken",
                format!(
                    "{target} exists and is someone else's, so it is left alone; remove it, or name the Database otherwise"
                ),
            )),
        })
    }
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    match tokio::time::timeout(CALL_DEADLINE, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(CallError::Refused(status)),
        Ok(Err(error)) => Err(failed(error)),
        Err(_) => Err(failed("the API server did not answer in time")),
    }
}

fn addressed(target: &Target, mut fields: Value) -> Value {
    fields["apiVersion"] = json!(target.api_version);
    fields["kind"] = json!(target.kind);
    fields["metadata"]["name"] = json!(target.name);
    fields["metadata"]["uid"] = json!(target.uid);
    fields
}

/// Whose an existing object is.
#[derive(Debug, PartialEq)]
pub(super) enum Claim {
    Ours,
    /// Ours, with its labels or its owner removed.
    Strayed,
    /// That of an earlier owner of the same name, and about to be collected.
    Leftover,
    Foreign,
}

pub(super) fn claim(found: &ObjectMeta, wanted: &ObjectMeta) -> Claim {
    let label = |meta: &ObjectMeta, key: &str| meta.labels.as_ref().and_then(|labels| labels.get(key).cloned());
    let labelled =
        [names::DATABASE_LABEL, names::MANAGED_BY_LABEL].iter().all(|key| label(found, key) == label(wanted, key));
    match (controller_of(found), controller_of(wanted)) {
        (Some(has), Some(wants)) if has.uid == wants.uid && labelled => Claim::Ours,
        (Some(has), Some(wants)) if has.uid == wants.uid => Claim::Strayed,
        _ if !labelled => Claim::Foreign,
        (None, None) => Claim::Ours,
        (None, Some(_)) => Claim::Strayed,
        (Some(_), _) => Claim::Leftover,
    }
}
