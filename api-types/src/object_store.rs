//! ObjectStore: an S3 endpoint and its credentials.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LocalRef, Span, Standing, word::words};

const URL: &str = r"^[hH][tT][tT][pP][sS]?://[^\s/?#@]+/?$";
const UID: &str = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$";

/// Where archives are kept. Its Secrets are in the manager's namespace.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "shoal.dev", version = "v1alpha1", kind = "ObjectStore", category = "shoal", shortname = "shstore")]
#[kube(status = "ObjectStoreStatus", derive = "PartialEq")]
#[kube(doc = "An S3-compatible store for backups. It is Ready once a real write, read and delete have worked.")]
#[kube(printcolumn(name = "Endpoint", type_ = "string", json_path = ".spec.endpoint"))]
#[kube(printcolumn(name = "Bucket", type_ = "string", json_path = ".spec.bucket"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"))]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.credentialsSecretRef) || has(self.roleArn)",
        "message": "set credentialsSecretRef for static keys, or roleArn to use the manager's own identity",
    },
    {
        "rule": "!has(self.podCredentials) || self.podCredentials.lowerAscii() != 'shared' || !has(self.roleArn)",
        "message": "podCredentials: Shared hands out the keys of credentialsSecretRef, so it cannot go with roleArn",
    },
    {
        "rule": "self.bucket == oldSelf.bucket && (has(self.prefix) ? has(oldSelf.prefix) && self.prefix == oldSelf.prefix \
                 : !has(oldSelf.prefix))",
        "message": "bucket and prefix never change, as the archives are there; publish another ObjectStore",
    },
]))]
#[serde(rename_all = "camelCase")]
pub struct ObjectStoreSpec {
    /// The store's URL, such as https://s3.example.com. Leave it out for Amazon S3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), regex(pattern = URL))]
    pub endpoint: Option<String>,
    /// The region; us-east-1 when left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = r"^[-_a-zA-Z0-9]+$"))]
    pub region: Option<String>,
    /// The bucket. It is made if it is missing.
    #[schemars(length(min = 3, max = 63), regex(pattern = r"^[a-z0-9][-.a-z0-9]*[a-z0-9]$"))]
    pub bucket: String,
    /// A folder of the bucket to keep to, such as `clusters/east`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), regex(pattern = r"^/?([-_a-zA-Z0-9][-_.a-zA-Z0-9]*/?)*$"))]
    pub prefix: Option<String>,
    /// Puts the bucket in the host name, for an `endpoint` that does not take it in the path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub virtual_hosted: bool,
    /// The authority of the store's certificate, as PEM, where it is not a public one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 65536))]
    pub ca_certificate: Option<String>,
    /// A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. Left out, the manager uses its pod's own
    /// identity to assume `roleArn`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret_ref: Option<LocalRef>,
    /// The role that has the rights to the bucket. The manager assumes it for itself, and narrowed for each database.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 20, max = 2048), regex(pattern = r"^arn:\S+$"))]
    pub role_arn: Option<String>,
    /// The URL of the service that issues temporary credentials, where it is not `endpoint`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), regex(pattern = URL))]
    pub sts_endpoint: Option<String>,
    /// Scoped, the default, gives each database temporary credentials for its own archive, with no right to delete.
    /// Shared, for stores without STS, gives every database the store's own keys: any tenant can then delete any archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_credentials: Option<PodCredentials>,
    /// How long scoped credentials last: 15m to 12h, and 1h when left out. They are renewed half-way. AWS allows no
    /// more than 1h when the manager's own identity is a role too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_lifetime: Option<Span>,
    /// A Secret whose key `recovery.key` holds the age identity that opens every archive. Left out, it is the Secret
    /// `<name>-recovery-key`. `kubectl shoal recovery-key` creates the key on your machine and uploads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovery_key_secret_ref: Option<LocalRef>,
    /// The IDs of the lost clusters that this one replaces, from their `status.cluster`. Each namespace inherits the
    /// archives of the namespace that last had its name there, and its Databases restore them unless their Plan sets
    /// `onExistingArchive`. `unrecorded` stands for archives that have no recorded owner.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 64)))]
    pub recover_from: Vec<String>,
    /// The IDs of other clusters that use this store and whose archives stay their own, or `*` for all. A cluster that is
    /// new to a store waits until every other cluster is listed here or in `recoverFrom`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 64)))]
    pub shared_with: Vec<String>,
    /// Archives that a namespace may restore although an earlier namespace of the same name wrote them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub grants: Vec<ArchiveGrant>,
}

impl ObjectStoreSpec {
    /// Whether `grants` lets the namespace with this UID restore the archive with this UID.
    pub fn is_granted(&self, archive: &str, namespace_uid: &str) -> bool {
        self.grants.iter().any(|grant| {
            grant.archive.eq_ignore_ascii_case(archive) && grant.namespace_uid.eq_ignore_ascii_case(namespace_uid)
        })
    }
}

/// Lets one namespace restore one archive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveGrant {
    /// The archive's UID, from `kubectl shoal archives -A`.
    #[schemars(length(max = 36), regex(pattern = UID))]
    pub archive: String,
    /// The `metadata.uid` of the namespace. The grant does not pass to a later namespace of the same name.
    #[schemars(length(max = 36), regex(pattern = UID))]
    pub namespace_uid: String,
}

/// Whether the store works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectStoreStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// The public half of the recovery key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub recovery_key: Option<String>,
    /// This cluster's ID in the store, which is the UID of its `kube-system` namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub cluster: Option<String>,
}

words! {
    /// Which credentials database pods get.
    pub enum PodCredentials {
        /// Temporary ones, for one archive.
        Scoped,
        /// The store's own.
        Shared,
    }
}
