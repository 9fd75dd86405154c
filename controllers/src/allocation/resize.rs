//! One request to a pod's `resize`. It is an errand and not a write, since a refusal is an answer to go by.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use shoal_api::{Amounts, Resize};

use crate::runtime::{Errand, Outside};

#[derive(Debug)]
pub(crate) struct Request {
    pub(super) namespace: String,
    pub(super) pod: String,
    pub(super) uid: String,
    pub(super) resize: Resize,
}

impl Errand for Request {
    /// The API server's refusal, and whether that is a quota's, which would refuse a new pod too.
    type Output = Option<(String, bool)>;
    /// This includes the wait for the write limit.
    const DEADLINE: Duration = Duration::from_secs(30);

    fn lane(&self) -> &str {
        &self.namespace
    }

    fn lasts(&self, _: &Self::Output) -> Duration {
        Duration::from_secs(3600)
    }

    async fn run(self, outside: Outside) -> Result<Self::Output> {
        // A null asks for an amount to be removed, which the API server refuses.
        let side = |amounts: Option<Amounts>| json!({"cpu": amounts.and_then(|all| all.cpu), "memory": amounts.and_then(|all| all.memory)});
        let resources = json!({"requests": side(self.resize.to.requests), "limits": side(self.resize.to.limits)});
        let patch = json!({"metadata": {"uid": self.uid}, "spec": {"containers": [{"name": "engine", "resources": resources}]}});
        let pods = Api::<Pod>::namespaced(outside.client, &self.namespace);
        match pods.patch_subresource("resize", &self.pod, &PatchParams::default(), &Patch::Strategic(patch)).await {
            Ok(_) => Ok(None),
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 404 | 405 | 422) => {
                Ok(Some((status.message, status.code == 403)))
            }
            Err(error) => Err(error.into()),
        }
    }
}
