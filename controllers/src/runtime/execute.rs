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

use super::{Object, Target, Verdict, Write, spent::Spent};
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
    client: Client,
    manager: String,
    spent: Spent,
}

/// Of an answer to a write. To parse all of its metadata would build its `managedFields`.
#[derive(Deserialize)]
struct Written {
    metadata: Versioned,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned {
    resource_version: Option<String>,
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

/// The version that a write is a compare-and-swap on.
fn basis(write: &Write) -> Option<&ObjectMeta> {
    match write {
        Write::Replace(object) | Write::Status(object) => Some(object.metadata()),
        _ => None,
    }
}

impl Writer {
    pub(super) fn new(client: Client, controller: &str) -> Self {
        Self { client, manager: format!("shoal-{controller}"), spent: Spent::default() }
    }

    /// Whether an earlier write has shown that this one is stale.
    pub(super) fn is_futile(&self, write: &Write) -> bool {
        basis(write).is_some_and(|basis| self.spent.has(basis))
    }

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
        let answer = call(self.client.request_text(request.map_err(failed)?)).await;
        let is_past = |basis: &&ObjectMeta| match &answer {
            // A write that changes nothing keeps the version.
            Ok(text) => serde_json::from_str::<Written>(text)
                .is_ok_and(|written| written.metadata.resource_version != basis.resource_version),
            Err(error) => matches!(error, CallError::Refused(status) if status.is_conflict()),
        };
        basis(write).filter(is_past).into_iter().for_each(|basis| self.spent.add(basis));
        answer.map(drop)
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

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use k8s_openapi::api::core::v1::Secret;
    use kube::client::Body;

    use super::*;

    fn replace(uid: &str, version: &str) -> Write {
        let secret =
            json!({"metadata": {"name": "orders", "namespace": "shop", "uid": uid, "resourceVersion": version}});
        Write::Replace(Box::new(serde_json::from_value::<Secret>(secret).unwrap()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_is_futile_only_on_a_version_lately_seen_to_be_past() {
        let refusal = |code, reason| json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason});
        for (code, answer, is_past) in [
            (200, json!({"metadata": {"resourceVersion": "8"}}), true),
            (200, json!({"metadata": {"resourceVersion": "7"}}), false),
            (409, refusal(409, "Conflict"), true),
            (500, refusal(500, "InternalError"), false),
        ] {
            let text = answer.to_string();
            let server = tower::service_fn(move |_: http::Request<Body>| {
                let response = http::Response::builder().status(code).body(Body::from(text.clone().into_bytes()));
                std::future::ready(Ok::<_, Infallible>(response.unwrap()))
            });
            let writer = Writer::new(Client::new(server, "shop"), "test");
            let _ = writer.write(replace("a", "7")).await;
            let futile = |uid, version| writer.is_futile(&replace(uid, version));
            assert_eq!([futile("a", "7"), futile("a", "8"), futile("b", "7")], [is_past, false, false], "{answer}");
            tokio::time::sleep(Duration::from_secs(5)).await;
            assert!(!futile("a", "7"));
        }
    }
}
