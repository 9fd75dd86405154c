//! Acting as someone other than the administrator.

use anyhow::Result;
use serde_json::json;

use crate::{Objects, Tenant, until};

impl Tenant {
    /// The objects of the namespace, for a ServiceAccount that is bound to a ClusterRole.
    pub async fn holder(&self, binding: &str, role: &str) -> Result<Objects> {
        self.create("ServiceAccount", json!({"metadata": {"name": role}})).await?;
        let subjects = json!([{"kind": "ServiceAccount", "name": role, "namespace": self.namespace}]);
        let reference = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
        self.create(binding, json!({"metadata": self.metadata(role), "roleRef": reference, "subjects": subjects}))
            .await?;
        let objects = self.bearer(&self.kubectl(&["create", "token", role]).await?).await?;
        until("the binding is in force", || objects.list("Database", "")).await?;
        Ok(objects)
    }

    /// The same for any token.
    pub async fn bearer(&self, token: &str) -> Result<Objects> {
        Ok(Objects { client: shoal_testkit::token_client(&self.lab, token).await?, namespace: self.namespace.clone() })
    }
}
