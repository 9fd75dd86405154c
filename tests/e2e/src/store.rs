//! An ObjectStore of a test's own, and its objects as the store's administrator sees them.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use shoal_archive::{Credentials, Place, Store};
use shoal_lab::OBJECT_STORE;

use crate::{Db, MANAGER_NAMESPACE, Objects, Tenant};

impl Tenant {
    /// The manager's namespace, where an ObjectStore's Secrets are.
    pub fn platform(&self) -> Objects {
        Objects { client: self.client.clone(), namespace: MANAGER_NAMESPACE.into() }
    }

    /// Publishes an ObjectStore for this tenant's folder of the lab's bucket. `changes` are laid over its spec.
    pub async fn publish_store(&self, name: &str, changes: Value) -> Result<String> {
        let key = json!({"recovery.key": shoal_archive::keys::generate()});
        let metadata = self.metadata(&format!("{name}-recovery-key"));
        self.platform().create("Secret", json!({"metadata": metadata, "stringData": key})).await?;
        self.publish_keyless_store(name, changes).await
    }

    /// The same, without creating a recovery key for it.
    pub async fn publish_keyless_store(&self, name: &str, changes: Value) -> Result<String> {
        let mut spec = self.lab.store_login()?.spec();
        spec["prefix"] = json!(self.own(name));
        changes.as_object().into_iter().flatten().for_each(|(field, value)| spec[field] = value.clone());
        self.publish("ObjectStore", name, spec).await
    }

    /// Publishes the Plan `backed`, which archives to the ObjectStore `store` each second unless `plan` says otherwise.
    pub async fn publish_backed_plan(&self, store: Value, mut plan: Value) -> Result<String> {
        plan["objectStore"] = json!(self.publish_store("store", store).await?);
        if plan["archiveDelay"].is_null() {
            plan["archiveDelay"] = json!("1s");
        }
        self.publish_plan("backed", plan).await
    }

    /// A Database on that Plan with these further fields, once it is whole. Unless they say how to back it up, it has no
    /// daily time, which could fall within a test that counts backups.
    pub async fn start_backed(&self, name: &str, mut spec: Value) -> Result<Db> {
        let (db, members) = (self.db(name), spec["members"].as_u64().unwrap_or(1));
        spec["plan"] = json!(self.own("backed"));
        if spec["backups"].is_null() {
            spec["backups"] = json!({"schedule": "never"});
        }
        db.apply(spec).await?;
        db.await_whole(members as usize).await?;
        Ok(db)
    }

    /// The folder of the ObjectStore `store`.
    pub fn stored(&self) -> Result<Store> {
        let login = self.lab.store_login()?;
        let place = Place {
            endpoint: Some(format!("https://{}", login.address)),
            region: "us-east-1".into(),
            bucket: OBJECT_STORE.into(),
            prefix: format!("{}/", self.own("store")),
            virtual_hosted: false,
            authority: Some(login.authority),
        };
        let (access_key_id, secret_access_key) = (login.access_key_id, login.secret_access_key);
        let credentials = Credentials { access_key_id, secret_access_key, session_token: None };
        Store::new(&place, move || Ok(credentials.clone()))
    }
}

impl Db {
    /// The folder of its archive.
    pub async fn archive(&self) -> Result<Store> {
        Ok(self.tenant.stored()?.within(&format!("archives/{}/", self.tenant.uid("Database", &self.name).await?)))
    }
}

/// The keys that hold `part`, in order.
pub async fn keys(store: &Store, part: &str) -> Result<Vec<String>> {
    Ok(store.list("").await?.into_iter().map(|entry| entry.key).filter(|key| key.contains(part)).collect())
}

/// A whole object, as it is stored.
pub async fn raw(store: &Store, key: &str) -> Result<Vec<u8>> {
    store.read_up_to(key, u64::MAX).await
}

/// Flips one bit in the middle of an object. Twice puts it right.
pub async fn flip_a_bit(store: &Store, key: &str) -> Result<()> {
    let mut bytes = raw(store, key).await?;
    let middle = bytes.len() / 2;
    *bytes.get_mut(middle).context("the object is empty")? ^= 1;
    Ok(store.write(key, bytes).await?)
}
