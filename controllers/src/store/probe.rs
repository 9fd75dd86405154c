//! The requests that prove a store.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shoal_api::names::keys;
use shoal_archive::{StoreError, layout::RECOVERY_KEY, sts::Rights};

use super::clusters;
use crate::{
    runtime::{Errand, Note, Outside},
    stores::{self, Address, Connection},
};

/// Refusals that only a change of the keys or their rights can mend.
const DENIALS: [&str; 4] = ["AccessDenied", "InvalidAccessKeyId", "InvalidClientTokenId", "SignatureDoesNotMatch"];

#[derive(Debug)]
pub(crate) struct Probe {
    pub(super) address: Address,
    /// The ObjectStore's, so that two clusters can share a store.
    pub(super) uid: String,
    /// The ObjectStore was Ready under a release that did not record clusters.
    pub(super) is_upgrading: bool,
}

pub(crate) enum Finding {
    Sound { recovery_key: String, cluster: String },
    Wrong(Note),
}

impl Errand for Probe {
    type Output = Finding;
    const DEADLINE: Duration = Duration::from_secs(30);

    fn lane(&self) -> &str {
        &self.address.name
    }

    fn lasts(&self, finding: &Finding) -> Duration {
        match finding {
            Finding::Sound { .. } => Duration::from_secs(300),
            Finding::Wrong(_) => Duration::from_secs(5),
        }
    }

    async fn run(self, outside: Outside) -> Result<Finding> {
        match self.probe(&outside).await {
            Err(error) if is_denial(&error) => Ok(Finding::Wrong(Note::new("Denied", format!("{error:#}")))),
            other => other,
        }
    }
}

fn is_denial(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<StoreError>()
        .and_then(|error| error.code.as_deref())
        .is_some_and(|code| DENIALS.contains(&code))
}

impl Probe {
    async fn probe(&self, outside: &Outside) -> Result<Finding> {
        let connection = self.address.connect(outside).await?;
        let store = &connection.store;
        match store.list(RECOVERY_KEY).await {
            Err(error) if error.code.as_deref() == Some("NoSuchBucket") => store.create_bucket().await?,
            other => drop(other?),
        }
        let marked = store.find(RECOVERY_KEY).await?.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
        let (secret, namespace) = (self.address.recovery_secret(), &outside.namespace);
        let place = format!("the key {} of Secret {secret} in namespace {namespace}", keys::RECOVERY_KEY);
        let command =
            format!("kubectl shoal recovery-key {} --file FILE --manager-namespace {namespace}", self.address.name);
        let recovery_key = match (self.address.find_keys(outside).await?, &marked) {
            (keys, Some(marked)) if keys.as_ref().is_none_or(|keys| !keys.include(marked)) => {
                let message = format!(
                    "the store's archives need the recovery key whose public half is {marked}. Upload your copy with `{command}`, \
                     or put it in {place}. If it is lost, so are they: use another prefix"
                );
                return Ok(Finding::Wrong(Note::new("RecoveryKeyMissing", message)));
            }
            (Some(keys), _) => keys.current(),
            // A key that was generated here would be lost with the cluster, and every archive with it.
            (None, _) => {
                let message = format!(
                    "a new store needs a recovery key that also exists outside the cluster. Create one with `{command}`, or put \
                     an identity from age-keygen in {place}"
                );
                return Ok(Finding::Wrong(Note::new("RecoveryKeyNeeded", message)));
            }
        };
        if let Some(leak) = self.exercise(&connection).await? {
            let message = format!(
                "the store ignores session policies: one database's credentials can {leak}. To accept that, set \
                 podCredentials: Shared"
            );
            return Ok(Finding::Wrong(Note::new("NotScoped", message)));
        }
        let cluster = stores::cluster_id(outside).await?;
        if let Some(question) = clusters::join(store, &self.address.spec, &cluster, self.is_upgrading).await? {
            return Ok(Finding::Wrong(question));
        }
        if marked.as_ref() != Some(&recovery_key) {
            store.write(RECOVERY_KEY, format!("{recovery_key}\n")).await?;
        }
        Ok(Finding::Sound { recovery_key, cluster })
    }

    /// Writes, reads and deletes as the manager and as a pod would. Returns what a pod can do and must not.
    async fn exercise(&self, connection: &Connection) -> Result<Option<&'static str>> {
        let folder = format!("probe/{}/", self.uid);
        let (store, place) = (connection.store.within(&folder), connection.place.within(&folder));
        let (own, pods, text) = ("manager", "pod/line/object", chrono::Utc::now().to_rfc3339());
        store.write(own, text.clone()).await?;
        ensure!(
            store.find(own).await? == Some(text.clone().into_bytes()),
            "an object is not read back as it was written"
        );

        let as_pod = async {
            let scoped = connection.delegate("shoal-probe", &place.within("pod/"), Rights::Write).await;
            let pod = stores::open(&place, scoped.context("for a store without STS, set podCredentials: Shared")?)?;
            pod.write(pods, text).await?;
            pod.find(pods).await?.context("a database's credentials do not see what they wrote")?;
            anyhow::Ok(match connection.is_scoped() {
                true if pod.read(own).await.is_ok() => Some("read outside its archive"),
                true if pod.delete(vec![pods.into()]).await.is_ok() => Some("delete"),
                _ => None,
            })
        };
        let leak = as_pod.await;
        store.delete(vec![own.into(), pods.into()]).await?;
        ensure!(store.list("").await?.is_empty(), "an object is still there after it was deleted");
        leak
    }
}
