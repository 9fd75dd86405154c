//! `recovery-key`: makes sure that a store's recovery key exists both in a local file and in the cluster.

use std::{
    fs::{self, OpenOptions},
    io::{ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use age::{secrecy::ExposeSecret, x25519::Identity};
use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::ObjectMeta};
use shoal_api::{
    Conditioned, ObjectStore, READY,
    names::{self, keys},
};

use crate::{
    cluster::{Cluster, name_of},
    output::print,
};

#[derive(clap::Args)]
pub struct RecoveryKey {
    /// The ObjectStore, which need not exist yet
    #[arg(value_parser = name_of::<ObjectStore>)]
    store: String,
    /// The key's file on this machine. It is created if it is missing, and never overwritten
    #[arg(short, long)]
    file: PathBuf,
    /// The manager's namespace
    #[arg(long, default_value = "shoal-system", value_name = "NAMESPACE")]
    manager_namespace: String,
}

#[derive(Debug, PartialEq)]
enum Step {
    Generate,
    Upload(String),
    Download(String),
    Nothing,
}

/// A new key, in the form that `age-keygen` writes.
#[expect(deprecated, reason = "archives use X25519, which the age of stable distributions reads")]
fn generate() -> String {
    let identity = Identity::generate();
    format!("# public key: {}\n{}\n", identity.to_public(), identity.to_string().expose_secret())
}

/// The public halves of the identities in an age identity file. No error quotes the file.
fn public_keys(text: &str) -> Result<Vec<String>> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let identities: Option<Vec<Identity>> = lines.map(|line| line.to_uppercase().parse().ok()).collect();
    let identities = identities.filter(|all| !all.is_empty());
    let identities =
        identities.context("it is not an age identity file, which has AGE-SECRET-KEY-1 lines and comments only")?;
    Ok(identities.iter().map(|identity| identity.to_public().to_string()).collect())
}

/// `needs` is the public half of the key that the store's archives are known to need.
fn decide(file: Option<String>, secret: Option<String>, needs: Option<&str>) -> Result<Step> {
    let local = file.as_deref().map(public_keys).transpose().context("cannot use the file")?;
    let remote = secret.as_deref().map(public_keys).transpose().context("cannot use the Secret")?;
    if let Some(needed) = needs {
        let has_it = |keys: &Vec<String>| keys.iter().any(|key| key == needed);
        ensure!(
            local.as_ref().or(remote.as_ref()).is_some_and(has_it),
            "the store's archives need the existing key whose public half is {needed}; pass the file that has it"
        );
    }
    if let Some((local, remote)) = local.zip(remote) {
        ensure!(
            remote.iter().all(|key| local.contains(key)),
            "the Secret has a key that the file lacks. Save it by passing a new file. To replace it, then delete the Secret"
        );
        ensure!(
            local == remote,
            "the file and the Secret differ. The file has every key, so delete the Secret to upload it"
        );
    }
    Ok(match (file, secret) {
        (None, None) => Step::Generate,
        (Some(key), None) => Step::Upload(key),
        (None, Some(key)) => Step::Download(key),
        (Some(_), Some(_)) => Step::Nothing,
    })
}

/// The public key that an ObjectStore has used, or that its Ready condition asks for.
fn needed_key(store: &ObjectStore) -> Option<&str> {
    let missing = store.condition(READY).filter(|ready| ready.reason == "RecoveryKeyMissing");
    let asked = missing.and_then(|ready| ready.message.split([' ', '.', ';']).find(|word| word.starts_with("age1")));
    asked.or(store.status.as_ref().and_then(|status| status.recovery_key.as_deref()))
}

impl RecoveryKey {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let store = Api::<ObjectStore>::all(cluster.client.clone()).get_opt(&self.store).await?;
        let named = store.as_ref().and_then(|store| store.spec.recovery_key_secret_ref.clone());
        let name = named.map_or(names::recovery_key_secret(&self.store), |named| named.name);
        let (path, namespace) = (self.file.display(), &self.manager_namespace);
        let secrets = Api::<Secret>::namespaced(cluster.client.clone(), namespace);
        let remote = secrets.get_opt(&name).await?.map(|secret| {
            let bytes = secret.data.unwrap_or_default().remove(keys::RECOVERY_KEY).unwrap_or_default();
            String::from_utf8_lossy(&bytes.0).into_owned()
        });
        let local = match fs::read_to_string(&self.file) {
            Ok(text) => Some(text),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => bail!("cannot read {path}: {error}"),
        };
        let place = format!("Secret {name} in namespace {namespace}");
        let step = decide(local, remote, store.as_ref().and_then(needed_key));
        let upload = async |key: String| {
            let metadata = ObjectMeta { name: Some(name.clone()), ..Default::default() };
            let secret =
                Secret { metadata, string_data: Some([(keys::RECOVERY_KEY.into(), key)].into()), ..Default::default() };
            let created = secrets.create(&Default::default(), &secret).await;
            created.with_context(|| format!("the key is in {path}, but {place} was not created"))
        };
        let done = match step.with_context(|| format!("neither {path} nor {place} was changed"))? {
            Step::Generate => {
                let key = generate();
                // The file comes first, so that no archive is ever encrypted to a key that only the cluster has.
                self.save(&key)?;
                upload(key).await?;
                format!("Created a recovery key in {path}, and uploaded it to {place}.")
            }
            Step::Upload(key) => upload(key).await.map(|_| format!("Uploaded {path} to {place}."))?,
            Step::Download(key) => self.save(&key).map(|()| format!("Saved the key of {place} in {path}."))?,
            Step::Nothing => format!("{path} matches {place}."),
        };
        print(&format!("{done}\nKeep that file safe: if the cluster is lost, the backups cannot be opened without it."))
    }

    fn save(&self, key: &str) -> Result<()> {
        let write = || {
            let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&self.file)?;
            file.write_all(key.as_bytes())?;
            file.sync_all()
        };
        write().with_context(|| format!("cannot write {}", self.file.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_replaced_and_none_is_generated_for_a_store_that_has_one() {
        let [a, b] = [generate(), generate()];
        let (public, both, junk) = (public_keys(&a).unwrap().remove(0), format!("{b}{a}"), "hunter2".to_owned());
        for (file, secret, needs, wanted) in [
            (None, None, false, Ok(Step::Generate)),
            (None, None, true, Err("existing key")),
            (Some(&a), None, true, Ok(Step::Upload(a.clone()))),
            (Some(&b), None, true, Err("existing key")),
            (None, Some(&a), true, Ok(Step::Download(a.clone()))),
            (Some(&a), Some(&a), true, Ok(Step::Nothing)),
            (Some(&a), Some(&both), false, Err("the file lacks")),
            (Some(&both), Some(&a), false, Err("delete the Secret")),
            (Some(&junk), None, false, Err("not an age identity file")),
        ] {
            match (decide(file.cloned(), secret.cloned(), needs.then_some(&public)), wanted) {
                (Err(error), Err(part)) => {
                    let shown = format!("{error:#}");
                    assert!(
                        shown.contains(part)
                            && !shown.contains("hunter2")
                            && !shown.contains(a.lines().last().unwrap()),
                        "{shown}"
                    );
                }
                (step, wanted) => assert_eq!(step.ok(), wanted.ok()),
            }
        }
    }
}
