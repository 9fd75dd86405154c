//! The recovery key, and the key of each archive, which follows from it.

use age::{secrecy::ExposeSecret, x25519::Identity};
use anyhow::{Context, Result, anyhow, ensure};
use bech32::{Bech32, Hrp};

use crate::layout::Descriptor;

/// The identities in a store's recovery Secret. New archives get the first, and old ones keep theirs.
pub struct RecoveryKeys(Vec<Identity>);

/// A new recovery key, in the form that `age-keygen` writes.
pub fn generate() -> String {
    let identity = Identity::generate();
    format!("# public key: {}\n{}\n", identity.to_public(), identity.to_string().expose_secret())
}

impl RecoveryKeys {
    /// Reads an age identity file. No error quotes it.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let identities: Result<Vec<Identity>, _> = lines.map(|line| line.to_uppercase().parse()).collect();
        let identities =
            identities.map_err(|_| anyhow!("it has a line that is no AGE-SECRET-KEY-1 of age-keygen's"))?;
        ensure!(!identities.is_empty(), "it holds no key; make one with age-keygen");
        Ok(Self(identities))
    }

    /// The public half of the one that new archives get.
    pub fn current(&self) -> String {
        self.0.first().map(|identity| identity.to_public().to_string()).unwrap_or_default()
    }

    fn find(&self, public: &str) -> Option<&Identity> {
        self.0.iter().find(|identity| identity.to_public().to_string() == public)
    }

    /// Whether this public key's identity is among them.
    pub fn include(&self, public: &str) -> bool {
        self.find(public).is_some()
    }

    /// The identity of the archive `uid`, which was made under the recovery key `public`. It is derived and not stored,
    /// so that no crash or late write can leave an archive with two. The namespace is part of it, so that a tenant
    /// who can write the index gains nothing by naming another's archive there.
    pub fn archive_key(&self, public: &str, namespace: &str, uid: &str) -> Result<String> {
        let bytes = self.derive(public, uid, b"shoal archive key", &format!("{namespace}/{uid}"))?;
        Ok(bech32::encode_upper::<Bech32>(Hrp::parse("age-secret-key-")?, &bytes)?)
    }

    /// A message authentication code which says that the namespace with this UID owns the archive.
    pub fn owner_tag(&self, archive: &Descriptor, namespace_uid: &str) -> Result<String> {
        let info = format!("{}/{}/{namespace_uid}", archive.namespace, archive.uid);
        let bytes = self.derive(&archive.recovery_key, &archive.uid, b"shoal archive owner", &info)?;
        Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// The UID of the namespace that owns the archive, unless none is recorded or its tag is wrong. With shared credentials
    /// a tenant can edit descriptors. Without the archive's recovery key the tag cannot be checked, but then no key to the
    /// archive can be issued either.
    pub fn owner_of<'a>(&self, archive: &'a Descriptor) -> Option<&'a str> {
        let recorded = archive.namespace_uid.as_deref()?;
        let expected = self.owner_tag(archive, recorded).ok();
        (expected.is_none() || expected == archive.owner_tag).then_some(recorded)
    }

    fn derive(&self, public: &str, uid: &str, salt: &[u8], info: &str) -> Result<[u8; 32]> {
        let missing = || format!("archive {uid} needs the recovery key {public}; add it to the ObjectStore's Secret");
        let secret = self.find(public).with_context(missing)?.to_string();
        let mut bytes = [0; 32];
        hkdf::Hkdf::<sha2::Sha256>::new(Some(salt), secret.expose_secret().as_bytes())
            .expand(info.as_bytes(), &mut bytes)
            .map_err(|error| anyhow!("{error}"))?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_archive_has_a_key_of_its_own_that_outlasts_a_rotation() {
        let (old, new) = (generate(), generate());
        let (before, after) = (RecoveryKeys::parse(&old).unwrap(), RecoveryKeys::parse(&(new.clone() + &old)).unwrap());
        let key = before.archive_key(&before.current(), "shop", "a").unwrap();
        assert!(key.parse::<Identity>().is_ok());
        assert_ne!(key, before.archive_key(&before.current(), "shop", "b").unwrap());
        assert_ne!(key, before.archive_key(&before.current(), "bank", "a").unwrap());
        assert_ne!(after.current(), before.current());
        assert_eq!(key, after.archive_key(&before.current(), "shop", "a").unwrap());
        let lost = RecoveryKeys::parse(&new).unwrap().archive_key(&before.current(), "shop", "a").unwrap_err();
        assert!(lost.to_string().contains(&before.current()));
    }

    #[test]
    fn a_recorded_owner_counts_only_with_its_own_tag() {
        let keys = RecoveryKeys::parse(&generate()).unwrap();
        let descriptor = serde_json::json!({"format": 1, "namespace": "shop", "namespaceUid": "first", "name": "orders", "uid": "a",
            "createdAt": "2027-01-01T00:00:00Z", "recoveryKey": keys.current(), "released": false, "keeper": ""});
        let untagged: Descriptor = serde_json::from_value(descriptor).unwrap();
        let tagged = Descriptor { owner_tag: keys.owner_tag(&untagged, "first").ok(), ..untagged.clone() };
        assert_eq!(keys.owner_of(&tagged), Some("first"));
        let other_owner = Descriptor { namespace_uid: Some("second".into()), ..tagged.clone() };
        for edited in [untagged, other_owner, Descriptor { uid: "b".into(), ..tagged }] {
            assert_eq!(keys.owner_of(&edited), None, "{edited:?}");
        }
    }

    #[test]
    fn a_wrong_key_is_refused_without_being_quoted() {
        let cut = generate().trim_end().trim_end_matches(|c: char| c != '1').to_owned();
        for text in ["", "# nothing\n", "hunter2", &cut] {
            let error = RecoveryKeys::parse(text).err().unwrap().to_string();
            assert!(error.contains("age-keygen") && !error.contains("hunter2"), "{error}");
        }
    }
}
