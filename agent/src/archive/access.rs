//! Keeps the way to the archive in the pod's scratch folder, where workers read it before each request.
//!
//! The Secret is fetched and not mounted: a mount shows a new Secret only after a minute or more, and pods that were made
//! before their database had an archive lack it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use shoal_api::names::{self, keys};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{Settings, api::CALL_DEADLINE, secrets::file, store};

/// Credentials last at least 15 minutes, and are renewed half-way.
pub(super) const REFRESH: Duration = Duration::from_secs(180);

pub(super) struct Access {
    secrets: Api<Secret>,
    name: String,
    fetched: Mutex<Option<Instant>>,
}

/// What was last fetched under this key of the Secret.
pub(super) fn read(key: &str) -> Result<shoal_archive::Access> {
    let bytes = std::fs::read(file(key)).ok().context("its credentials for the store have not been issued yet")?;
    // The parser's own error could quote a secret.
    serde_json::from_slice(&bytes).ok().context("its credentials for the store are unreadable; delete their Secret")
}

pub(super) fn forget(key: &str) {
    let _ = std::fs::remove_file(file(key));
}

/// Whether a tool such as Velero has copied the Secret here. Its credentials would write into the original's archive.
fn is_copy(secret: &Secret) -> bool {
    let issued_to = secret.annotations().get(shoal_archive::Access::ISSUED_TO);
    !secret.owner_references().iter().any(|owner| issued_to.is_none_or(|uid| *uid == owner.uid))
}

impl Access {
    pub(super) fn new(client: Client, settings: &Settings) -> Self {
        let secrets = Api::namespaced(client, &settings.namespace);
        Self { secrets, name: names::archive_secret(&settings.database), fetched: Mutex::new(None) }
    }

    /// Fetches the Secret if that is due. While the API server is away, the last credentials serve for as long as they
    /// last.
    pub(super) async fn refresh(&self) {
        let mut fetched = self.fetched.lock().await;
        if fetched.is_some_and(|at| at.elapsed() < REFRESH) {
            return;
        }
        let fetch = async {
            let secret = timeout(CALL_DEADLINE, self.secrets.get(&self.name)).await??;
            ensure!(
                !is_copy(&secret),
                "it is a copy of another database's Secret, and the manager has yet to replace it"
            );
            let data = secret.data.unwrap_or_default();
            for key in [keys::ARCHIVE, keys::SOURCE] {
                match data.get(key) {
                    Some(value) => store::replace_private(&file(key), &value.0)?,
                    None => forget(key),
                }
            }
            anyhow::Ok(())
        };
        match fetch.await {
            Ok(()) => *fetched = Some(Instant::now()),
            Err(error) => tracing::warn!(secret = self.name, "cannot fetch: {error}"),
        }
    }

    /// Makes the next refresh due.
    pub(super) async fn doubt(&self) {
        *self.fetched.lock().await = None;
    }

    /// Makes sure of credentials under `key`, and that they are for `bucket` if one is named.
    pub(super) async fn ensure(&self, key: &str, bucket: Option<&str>) -> Result<()> {
        let check = || {
            let issued_for = read(key)?.bucket;
            ensure!(
                bucket.is_none_or(|bucket| bucket == issued_for),
                "its credentials are still those for {issued_for}"
            );
            Ok(())
        };
        if check().is_err() {
            self.doubt().await;
        }
        self.refresh().await;
        check()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    #[test]
    fn credentials_are_used_only_under_the_formation_that_they_were_issued_to() {
        for (issued_to, owner, is_copy) in [
            (Some("a"), Some("a"), false),
            (None, Some("a"), false),
            (Some("a"), Some("b"), true),
            (Some("a"), None, true),
            (None, None, true),
        ] {
            let annotations = issued_to.map(|uid| json!({shoal_archive::Access::ISSUED_TO: uid}));
            let owners =
                owner.map(|uid| json!([{"apiVersion": "", "kind": "Formation", "name": "orders", "uid": uid}]));
            let secret = json!({"metadata": {"annotations": annotations, "ownerReferences": owners}});
            assert_eq!(super::is_copy(&from_value(secret).unwrap()), is_copy, "{issued_to:?} {owner:?}");
        }
    }
}
