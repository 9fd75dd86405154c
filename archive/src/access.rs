//! What a pod is told about an archive.

use serde::{Deserialize, Serialize};

use crate::{Credentials, Place};

/// The contents of one key of the Secret `<name>-archive`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// The Bucket that it was issued for.
    pub bucket: String,
    /// The archive's folder.
    pub place: Place,
    /// Credentials for that folder.
    pub credentials: Credentials,
    /// The archive's own age identity.
    pub key: String,
    /// The public half of the store's recovery key.
    pub recovery_key: String,
}

impl Access {
    /// Annotation on that Secret: the UID of the Formation that the credentials were issued to.
    pub const ISSUED_TO: &str = "shoal.dev/issued-to";
}
