//! Helm's own record of a release. Reading its Secret costs far less than starting Helm.

use std::io::{Read, Write};

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use shoal_api::{ChartIdentity, Time, names};

use super::{access::Access, preserve::Preserved, values::impose};
use crate::{chart::Values, meta::Meta};

/// Label of a revision that Shoal made: the digest of its chart and values, and its number. Helm hands labels on to later
/// revisions, and the number tells those apart.
const MADE_LABEL: &str = "shoal.dev/made";
/// Helm repeats a revision's state in this label.
const STATUS_LABEL: &str = "status";
const FAILED: &str = "failed";
/// The key of a record in its Secret.
const RECORD_KEY: &str = "release";
/// The most bytes in a record, once it is unpacked.
const RECORD_LIMIT: u64 = 16 << 20;

/// A revision of a release.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Release {
    #[serde(rename = "version")]
    pub(super) revision: u32,
    pub(super) info: Info,
    pub(super) chart: Chart,
    /// The values that it was given.
    pub(super) config: Option<Values>,
    #[serde(default)]
    pub(super) manifest: String,
    /// The ChartService that it belongs to.
    #[serde(skip)]
    pub(super) service: Option<String>,
    /// The digest of its chart and values, if Shoal made this very revision.
    #[serde(skip)]
    pub(super) made_from: Option<String>,
    /// Whether this revision and all before it have failed, so that no install has run to its end.
    #[serde(skip)]
    pub(super) has_only_failed: bool,
    /// When Helm was done with it.
    #[serde(skip)]
    pub(super) since: Time,
    #[serde(skip)]
    pub(super) secret: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Info {
    pub(super) status: State,
    #[serde(default)]
    pub(super) description: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Chart {
    pub(super) metadata: ChartIdentity,
    /// Its defaults.
    pub(super) values: Option<Values>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum State {
    #[default]
    Deployed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[serde(other)]
    Failed,
}

/// The labels of a revision that Shoal makes.
pub(super) fn labels(service: &str, digest: &str, revision: u32) -> [(&'static str, String); 2] {
    [(names::CHART_SERVICE_LABEL, service.to_owned()), (MADE_LABEL, format!("{digest}-{revision}"))]
}

/// The label selector of a release's records.
pub(super) fn selector(name: &str) -> String {
    format!("owner=helm,name={name}")
}

pub(super) fn secrets(access: &Access) -> Api<Secret> {
    Api::namespaced(access.client.clone(), access.namespace)
}

/// The cause of a failure is left out, as it could quote the record.
fn unpack<T: DeserializeOwned>(secret: &Secret) -> Option<T> {
    let packed = STANDARD.decode(&secret.data.as_ref()?.get(RECORD_KEY)?.0).ok()?;
    let mut json = Vec::new();
    flate2::read::GzDecoder::new(packed.as_slice()).take(RECORD_LIMIT).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

fn pack(record: &Value) -> Result<ByteString> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(record.to_string().as_bytes())?;
    Ok(ByteString(STANDARD.encode(packer.finish()?).into_bytes()))
}

fn unreadable(secret: &str) -> String {
    format!("Secret {secret} is not a record of Helm's, or is too large")
}

impl Release {
    pub(super) async fn newest(access: &Access<'_>, name: &str) -> Result<Option<Self>> {
        let mut all = secrets(access).list_metadata(&ListParams::default().labels(&selector(name))).await?.items;
        all.sort_by_key(|one| one.label("version").and_then(|number| number.parse::<u32>().ok()));
        let Some(newest) = all.last() else { return Ok(None) };
        // A rollback takes the labels of the revision that it returns to, which may be from before the adoption.
        let service = all.iter().rev().find_map(|one| one.label(names::CHART_SERVICE_LABEL)).map(Into::into);
        let has_only_failed = all.iter().all(|one| one.label(STATUS_LABEL) == Some(FAILED));
        Ok(Some(Self { service, has_only_failed, ..Self::fetch(access, newest.name()).await? }))
    }

    pub(super) async fn numbered(access: &Access<'_>, name: &str, revision: u32) -> Result<Self> {
        Self::fetch(access, &format!("sh.helm.release.v1.{name}.v{revision}")).await
    }

    async fn fetch(access: &Access<'_>, secret: &str) -> Result<Self> {
        let found = secrets(access).get(secret).await?;
        tokio::task::spawn_blocking(move || Self::read(&found)).await?.with_context(|| unreadable(secret))
    }

    fn read(secret: &Secret) -> Option<Self> {
        let release: Self = unpack(secret)?;
        let made_from =
            secret.label(MADE_LABEL).and_then(|label| label.strip_suffix(&format!("-{}", release.revision)));
        let modified = secret.label("modifiedAt").and_then(|seconds| Time::from_timestamp(seconds.parse().ok()?, 0));
        Some(Self {
            made_from: made_from.map(Into::into),
            since: modified.unwrap_or(secret.created()),
            secret: secret.name().to_owned(),
            ..release
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.info.status, State::Failed | State::Deployed)
    }

    /// Rewrites the stored manifest, which is what a rollback applies and an uninstall deletes.
    pub(super) async fn adjust_manifest(&self, access: &Access<'_>, preserved: Preserved) -> Result<()> {
        let manifest = self.manifest.clone();
        let adjusted = tokio::task::spawn_blocking(move || preserved.adjust_manifest(&manifest)).await??;
        if adjusted == self.manifest {
            return Ok(());
        }
        self.amend(access, json!({"manifest": adjusted}), None).await
    }

    /// Records the failure of a revision that Helm has left pending.
    pub(super) async fn mark_failed(&self, access: &Access<'_>, cause: String) -> Result<()> {
        self.amend(access, json!({"info": {"status": FAILED, "description": cause}}), Some(FAILED)).await
    }

    /// Lays `fields` over the record, and gives its Secret the label of a new `status`.
    async fn amend(&self, access: &Access<'_>, fields: Value, status: Option<&'static str>) -> Result<()> {
        let mut secret = secrets(access).get(&self.secret).await?;
        let amend = move || {
            let mut record: Values = unpack(&secret).with_context(|| unreadable(secret.name()))?;
            impose(&mut record, &serde_json::from_value(fields)?);
            secret.data.get_or_insert_default().insert(RECORD_KEY.into(), pack(&record.into())?);
            secret.labels_mut().extend(status.map(|status| (STATUS_LABEL.into(), status.into())));
            anyhow::Ok(secret)
        };
        let amended = tokio::task::spawn_blocking(amend).await??;
        Ok(secrets(access).replace(&self.secret, &PostParams::default(), &amended).await.map(drop)?)
    }

    /// Marks this revision as Shoal's. Nothing that runs is touched.
    pub(super) async fn adopt(&self, access: &Access<'_>, service: &str, digest: &str) -> Result<()> {
        let labels =
            Values::from_iter(labels(service, digest, self.revision).map(|(key, text)| (key.into(), text.into())));
        let patch = Patch::Merge(json!({"metadata": {"labels": labels}}));
        Ok(secrets(access).patch_metadata(&self.secret, &PatchParams::default(), &patch).await.map(drop)?)
    }

    /// Removes the record of a revision that was cut short, which would make Helm refuse every later one.
    pub(super) async fn forget(&self, access: &Access<'_>) -> Result<()> {
        Ok(secrets(access).delete(&self.secret, &DeleteParams::default()).await.map(drop)?)
    }
}
