//! How errands reach an ObjectStore. Its Secrets are read each time, and never cached.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Api;
use shoal_api::{
    Conditioned, ObjectStore, ObjectStoreSpec, PodCredentials, READY, Span,
    names::{self, keys},
};
use shoal_archive::{
    Credentials, Place, Store,
    keys::RecoveryKeys,
    sts::{self, Issuer, Rights},
};

use crate::{
    meta::{Meta, secret_text},
    runtime::{Note, Outside, World},
};

const LIFETIME: Span = Span::seconds(3600);

/// An ObjectStore, as an errand carries it.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) name: String,
    pub(crate) spec: ObjectStoreSpec,
}

/// A store, opened with the manager's rights.
pub(crate) struct Connection {
    pub(crate) store: Store,
    pub(crate) place: Place,
    own: Credentials,
    /// `None` where pods get the store's own keys.
    issuer: Option<Issuer>,
}

/// The ObjectStore of this name, or why it cannot be used.
pub(crate) fn ready(world: &World, name: &str) -> Result<Address, Note> {
    let Some(store) = world.global::<ObjectStore>(name) else {
        return Err(Note::new("NoObjectStore", format!("ObjectStore {name} does not exist")));
    };
    let why = store.condition(READY).map_or("it has not been tried yet", |ready| &ready.message);
    let unready = || Note::new("StoreNotReady", format!("ObjectStore {name} is not ready: {why}"));
    store.holding(READY).map(|_| Address::of(store)).ok_or_else(unready)
}

impl Address {
    pub(crate) fn of(store: &ObjectStore) -> Self {
        Self { name: store.name().to_owned(), spec: store.spec.clone() }
    }

    /// How long the credentials of pods last.
    pub(crate) fn lifetime(&self) -> Duration {
        self.spec.credentials_lifetime.unwrap_or(LIFETIME).0
    }

    pub(crate) fn recovery_secret(&self) -> String {
        self.spec
            .recovery_key_secret_ref
            .as_ref()
            .map_or(names::recovery_key_secret(&self.name), |named| named.name.clone())
    }

    fn place(&self) -> Place {
        let spec = &self.spec;
        let prefix = spec.prefix.as_deref().unwrap_or_default().split('/').filter(|part| !part.is_empty());
        Place {
            endpoint: spec.endpoint.as_deref().map(url),
            region: spec.region.clone().unwrap_or("us-east-1".into()),
            bucket: spec.bucket.clone(),
            prefix: prefix.map(|part| format!("{part}/")).collect(),
            virtual_hosted: spec.virtual_hosted,
            authority: spec.ca_certificate.clone(),
        }
    }

    pub(crate) async fn connect(&self, outside: &Outside) -> Result<Connection> {
        let (spec, place) = (&self.spec, self.place());
        let base = match &spec.credentials_secret_ref {
            Some(named) => {
                let missing = || format!("Secret {} does not exist in namespace {}", named.name, outside.namespace);
                let secret = secret(outside, &named.name).await?.with_context(missing)?;
                Credentials {
                    access_key_id: value(&secret, keys::ACCESS_KEY_ID)?.to_owned(),
                    secret_access_key: value(&secret, keys::SECRET_ACCESS_KEY)?.to_owned(),
                    session_token: None,
                }
            }
            None => sts::own_identity(&place.region).await?,
        };
        let service =
            Place { endpoint: spec.sts_endpoint.as_deref().map(url).or(place.endpoint.clone()), ..place.clone() };
        let issuer = Issuer::new(&service, &base, spec.role_arn.as_deref(), self.lifetime())?;
        // Each database's credentials come from the base ones too, so that no chain of roles grows longer.
        let own = if spec.role_arn.is_some() { issuer.assume("shoal-manager", None).await? } else { base };
        let issuer = (spec.pod_credentials != Some(PodCredentials::Shared)).then_some(issuer);
        Ok(Connection { store: open(&place, own.clone())?, place, own, issuer })
    }

    /// `None` if their Secret does not exist.
    pub(crate) async fn find_keys(&self, outside: &Outside) -> Result<Option<RecoveryKeys>> {
        let name = self.recovery_secret();
        let Some(secret) = secret(outside, &name).await? else { return Ok(None) };
        let keys = RecoveryKeys::parse(value(&secret, keys::RECOVERY_KEY)?);
        keys.map(Some).with_context(|| format!("{} in Secret {name} is unusable", keys::RECOVERY_KEY))
    }

    pub(crate) async fn keys(&self, outside: &Outside) -> Result<RecoveryKeys> {
        self.find_keys(outside).await?.with_context(|| format!("Secret {} does not exist", self.recovery_secret()))
    }
}

impl Connection {
    pub(crate) fn is_scoped(&self) -> bool {
        self.issuer.is_some()
    }

    /// Credentials for a pod, good for the folder at `place`. `session` names them in the store's audit log.
    pub(crate) async fn delegate(&self, session: &str, place: &Place, rights: Rights) -> Result<Credentials> {
        match &self.issuer {
            Some(issuer) => issuer.assume(session, Some((place, rights))).await,
            None => Ok(self.own.clone()),
        }
    }
}

/// This cluster's ID in every store.
pub(crate) async fn cluster_id(outside: &Outside) -> Result<String> {
    let namespace = Api::<Namespace>::all(outside.client.clone()).get("kube-system").await;
    Ok(namespace.context("cannot read namespace kube-system, whose UID identifies the cluster")?.id().to_owned())
}

pub(crate) fn open(place: &Place, credentials: Credentials) -> Result<Store> {
    Store::new(place, move || Ok(credentials.clone()))
}

fn url(typed: &str) -> String {
    typed.trim_end_matches('/').to_lowercase()
}

async fn secret(outside: &Outside, name: &str) -> Result<Option<Secret>> {
    let secrets = Api::<Secret>::namespaced(outside.client.clone(), &outside.namespace);
    secrets.get_opt(name).await.with_context(|| format!("cannot read Secret {name}"))
}

/// Without the line end that `echo` and editors leave.
fn value<'a>(secret: &'a Secret, key: &str) -> Result<&'a str> {
    secret_text(secret, key).map(str::trim).with_context(|| format!("Secret {} has no key {key}", secret.name()))
}
