//! Checks a password against a stored SCRAM verifier, as RFC 5802 defines that.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

/// That of the verifiers that Shoal makes. A tenant could store one that takes hours to check.
const ITERATIONS: u32 = 4096;

pub(super) fn matches(verifier: &str, password: &str) -> bool {
    let expected = || {
        let (salt, _) = verifier.strip_prefix(&format!("SCRAM-SHA-256${ITERATIONS}:"))?.split_once('$')?;
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let raw_salt = BASE64_STANDARD.decode(salt).ok()?;
        let salted = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), &raw_salt, ITERATIONS);
        let key =
            |name: &str| Some(Hmac::<Sha256>::new_from_slice(&salted).ok()?.chain_update(name).finalize().into_bytes());
        let stored = BASE64_STANDARD.encode(Sha256::digest(key("Client Key")?));
        Some(format!("SCRAM-SHA-256${ITERATIONS}:{salt}${stored}:{}", BASE64_STANDARD.encode(key("Server Key")?)))
    };
    expected().is_some_and(|expected| expected == verifier)
}

#[cfg(test)]
mod tests {
    use postgres_protocol::password::scram_sha_256;

    use super::matches;

    #[test]
    fn a_verifier_matches_only_its_own_password() {
        // SASLprep changes the second, and refuses the third.
        for password in ["hunter2", "cafe\u{301}\u{a0}noir", "bell\u{7}"] {
            let verifier = scram_sha_256(password.as_bytes());
            assert!(matches(&verifier, password) && !matches(&verifier, "other"), "{password:?}");
            assert!(!matches(&verifier.replace("$4096:", "$2000000000:"), password));
        }
        assert!(!matches("", "hunter2") && !matches("md5d41d8cd98f00b204e9800998ecf8427e", "hunter2"));
    }
}
