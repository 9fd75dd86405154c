//! Decides which archives a namespace may restore. An archive belongs to a namespace's UID, never to its name.

use shoal_api::ObjectStoreSpec;
use shoal_archive::{
    keys::RecoveryKeys,
    layout::{Descriptor, NamespaceRecord, UNRECORDED},
};

use super::index::Owner;

/// Why a namespace may restore an archive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Entitlement {
    /// One of its own Databases wrote it.
    Own,
    /// The ObjectStore's `grants` name it.
    Granted,
    /// The ObjectStore's `recoverFrom` names the cluster that it comes from.
    Inherited,
}

/// A namespace that asks for archives, and the evidence about their owners.
pub(super) struct Reader<'a> {
    pub(super) namespace: NamespaceRecord,
    pub(super) store: &'a ObjectStoreSpec,
    pub(super) keys: RecoveryKeys,
    /// Every namespace of the same name that the store knows. Only `recoverFrom` needs them.
    pub(super) namesakes: Vec<NamespaceRecord>,
    /// This cluster's Buckets for the archives in question.
    pub(super) buckets: &'a [Owner],
}

impl Reader<'_> {
    pub(super) fn entitlement(&self, archive: &Descriptor) -> Option<Entitlement> {
        let owner = self.keys.owner_of(archive);
        let is_own = match owner {
            Some(owner) => owner == self.namespace.uid,
            None => self.buckets.iter().any(|bucket| bucket.began_in(&self.namespace, archive)),
        };
        if is_own {
            Some(Entitlement::Own)
        } else if self.store.is_granted(&archive.uid, &self.namespace.uid) {
            Some(Entitlement::Granted)
        } else {
            self.ancestors().contains(&owner).then_some(Entitlement::Inherited)
        }
    }

    /// The UIDs of the namespaces that this one replaces, newest first. `None` stands for the owner of unrecorded archives.
    ///
    /// Only the first namespace of a name in one cluster inherits, and only from the last of that name in the cluster
    /// before. Wherever the name was deleted and created again, it may have changed tenants, so the chain ends there.
    fn ancestors(&self) -> Vec<Option<&str>> {
        let is_lost = |cluster: &str| self.store.recover_from.iter().any(|lost| lost.eq_ignore_ascii_case(cluster));
        let is_first = |record: &NamespaceRecord| {
            let earlier = self.namesakes.iter().filter(|other| other.created_at <= record.created_at);
            earlier.filter(|other| other.cluster == record.cluster).all(|other| other.uid == record.uid)
        };
        let mut lost: Vec<&NamespaceRecord> = self.namesakes.iter().collect();
        lost.retain(|record| record.cluster != self.namespace.cluster && is_lost(&record.cluster));
        lost.sort_by_key(|record| std::cmp::Reverse(record.created_at));

        let (mut ancestors, mut heir) = (Vec::new(), &self.namespace);
        for record in lost {
            if !is_first(heir) {
                break;
            }
            ancestors.push(Some(record.uid.as_str()));
            heir = record;
        }
        if is_first(heir) && is_lost(UNRECORDED) {
            ancestors.push(None);
        }
        ancestors
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};
    use shoal_api::{Bucket, Time};

    use super::{Entitlement::*, *};

    fn keys() -> RecoveryKeys {
        static KEY: std::sync::LazyLock<String> = std::sync::LazyLock::new(shoal_archive::keys::generate);
        RecoveryKeys::parse(&KEY).unwrap()
    }

    fn day(number: i64) -> Time {
        Time::from_timestamp_secs(1_800_000_000 + number * 86_400).unwrap()
    }

    /// The namespace `b2` is in the cluster `b`.
    fn namespace(uid: &str) -> NamespaceRecord {
        let created = ["a1", "a2", "b1", "b2", "c1"].iter().position(|known| *known == uid).unwrap();
        NamespaceRecord { uid: uid.into(), cluster: uid[..1].into(), created_at: day(10 * created as i64) }
    }

    /// As the previous release wrote it on day 15, with these further fields.
    fn archive(further: Value) -> Descriptor {
        let mut descriptor = json!({"format": 1, "namespace": "shop", "name": "orders", "uid": "db", "createdAt": day(15),
            "recoveryKey": keys().current(), "origin": null, "released": false, "keeper": "shop.orders.1"});
        descriptor.as_object_mut().unwrap().extend(further.as_object().unwrap().clone());
        let archive: Descriptor = from_value(descriptor).unwrap();
        let owner_tag = archive.namespace_uid.as_ref().map(|owner| keys().owner_tag(&archive, owner).unwrap());
        Descriptor { owner_tag, ..archive }
    }

    fn bucket(uid: &str, created: i64) -> Owner {
        let metadata = json!({"name": "shop.orders.1", "uid": uid, "creationTimestamp": day(created)});
        let spec = json!({"namespace": "shop", "database": "orders", "uid": "db", "retention": "1d"});
        Owner::from(&from_value::<Bucket>(json!({"metadata": metadata, "spec": spec})).unwrap())
    }

    #[test]
    fn an_archive_passes_to_another_namespace_only_as_the_platform_says() {
        let grant = |archive: &str, to: &str| json!({"grants": [{"archive": archive, "namespaceUid": to}]});
        let recover = |clusters: &[&str]| json!({"recoverFrom": clusters});
        for (reader, known, owner, mut store, wanted) in [
            ("a1", "a1", Some("a1"), json!({}), Some(Own)),
            ("a2", "a1 a2", Some("a1"), json!({}), None),
            ("b1", "a1 b1", Some("a1"), json!({"sharedWith": ["a"]}), None),
            ("a2", "a1 a2", Some("a1"), grant("DB", "a2"), Some(Granted)),
            ("a2", "a1 a2", Some("a1"), grant("other", "a2"), None),
            ("b1", "a1 a2 b1", Some("a1"), grant("db", "a2"), None),
            ("b1", "a1 b1", Some("a1"), recover(&["a"]), Some(Inherited)),
            ("c1", "a1 b1 c1", Some("b1"), recover(&["a"]), None),
            // The name changed hands in the lost cluster, or has in the new one.
            ("b1", "a1 a2 b1", Some("a2"), recover(&["a"]), Some(Inherited)),
            ("b1", "a1 a2 b1", Some("a1"), recover(&["a"]), None),
            ("b2", "a1 b1 b2", Some("a1"), recover(&["a"]), None),
            ("a2", "a1 a2", Some("a1"), recover(&["a"]), None),
            // Two clusters were lost in turn.
            ("c1", "a1 b1 c1", Some("a1"), recover(&["a", "b"]), Some(Inherited)),
            ("c1", "a1 c1", Some("a1"), recover(&["a", "b"]), Some(Inherited)),
            ("c1", "a1 b1 b2 c1", Some("a1"), recover(&["a", "b"]), None),
            ("b1", "b1", None, recover(&["unrecorded"]), Some(Inherited)),
            ("b2", "b1 b2", None, recover(&["unrecorded"]), None),
            ("b1", "a1 b1", None, recover(&["a"]), None),
            ("b1", "b1", None, grant("db", "b1"), Some(Granted)),
        ] {
            store["bucket"] = json!("backups");
            let (spec, namesakes) = (from_value(store.clone()).unwrap(), known.split(' ').map(namespace).collect());
            let asking = Reader { namespace: namespace(reader), store: &spec, keys: keys(), namesakes, buckets: &[] };
            let found = asking.entitlement(&archive(json!({"namespaceUid": owner})));
            assert_eq!(found, wanted, "{reader} of [{known}] asks for the archive of {owner:?} under {store}");
        }
    }

    #[test]
    fn an_unrecorded_archive_belongs_to_the_namespace_that_its_original_bucket_was_made_in() {
        for (case, reader, bucket_created, wanted) in [
            ("the namespace that wrote it", "a2", Some(15), Some(Own)),
            ("a later namespace of its name", "b1", Some(15), None),
            ("an older namespace in another cluster", "a1", None, None),
            ("a namespace and Bucket that are copies", "b1", Some(20), None),
        ] {
            let buckets = Vec::from_iter(bucket_created.map(|created| bucket("any", created)));
            let store = &ObjectStoreSpec::default();
            let asking =
                Reader { namespace: namespace(reader), store, keys: keys(), namesakes: Vec::new(), buckets: &buckets };
            assert_eq!(asking.entitlement(&archive(json!({}))), wanted, "{case}");
        }
    }

    #[test]
    fn an_owner_that_was_edited_in_the_store_is_not_believed() {
        let edited = Descriptor { namespace_uid: Some("a2".into()), ..archive(json!({"namespaceUid": "a1"})) };
        let (store, buckets) = (&ObjectStoreSpec::default(), &[bucket("any", 5)]);
        let asking = Reader { namespace: namespace("a2"), store, keys: keys(), namesakes: Vec::new(), buckets };
        assert_eq!(asking.entitlement(&edited), None);
    }

    #[test]
    fn a_copy_of_a_bucket_is_not_the_keeper() {
        for (recorded, uid, created, keeps) in [
            (Some("original"), "original", 20, true),
            (Some("original"), "copy", 15, false),
            (None, "original", 15, true),
            (None, "copy", 16, false),
        ] {
            let descriptor = archive(json!({"keeperUid": recorded}));
            assert_eq!(bucket(uid, created).keeps(&descriptor), keeps, "{recorded:?} {uid}");
        }
        assert!(!bucket("original", 15).keeps(&archive(json!({"keeper": "shop.orders.2"}))));
    }
}
