//! What `DUMP` gives: a type, the value, two bytes of RDB version and eight of checksum.
//!
//! Valkey and Redis refuse each other's later versions, even where the value is written as it was before they parted.
//! Such a value is given that last common version. Relaxing the leader's check would not do, since replicas and the
//! append-only file get the same bytes, and Redis has no such setting.

use anyhow::{Context, Result, ensure};
use crc_fast::{CrcAlgorithm, Digest};

/// The last RDB version that both read.
const COMMON_VERSION: u16 = 11;
/// The last type of that version. Later numbers mean different things to each.
const LAST_COMMON_TYPE: u8 = 21;

/// Gives a payload the common version, if its value is one of that version.
pub(super) fn make_portable(payload: &mut [u8]) -> Result<()> {
    const DAMAGED: &str = "the source sent a damaged value";
    let (rest, sum) = payload.split_last_chunk_mut::<8>().context(DAMAGED)?;
    let (value, version) = rest.split_last_chunk_mut::<2>().context(DAMAGED)?;
    if *value.first().context(DAMAGED)? <= LAST_COMMON_TYPE && u16::from_le_bytes(*version) > COMMON_VERSION {
        let mut of_value = Digest::new(CrcAlgorithm::Crc64Redis);
        of_value.update(value);
        let checksum = |version: &[u8]| {
            let mut digest = of_value;
            digest.update(version);
            digest.finalize()
        };
        ensure!(checksum(version) == u64::from_le_bytes(*sum), DAMAGED);
        *version = COMMON_VERSION.to_le_bytes();
        *sum = checksum(version).to_le_bytes();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OF_VALKEY_9: &[u8] = b"\x00\x01bP\x00\xd9\x0eq\x008\xb1uw";
    const OF_REDIS_8: &[u8] = b"\x00\x01b\x0e\x00d\x7f`\xee\xf5\xd0\x06\xf2";

    fn portable(payload: &[u8]) -> Result<Vec<u8>> {
        let mut payload = payload.to_vec();
        make_portable(&mut payload).map(|()| payload)
    }

    #[test]
    fn a_common_value_is_the_same_from_either_engine() {
        let common = portable(OF_VALKEY_9).unwrap();
        assert!(common.starts_with(b"\x00\x01b\x0b\x00"));
        assert_eq!(portable(OF_REDIS_8).unwrap(), common);
    }

    #[test]
    fn a_later_type_keeps_its_version_and_a_damaged_value_is_refused() {
        let later = [&[24], &OF_REDIS_8[1..]].concat();
        assert_eq!(portable(&later).unwrap(), later);
        for damaged in [&[][..], &OF_REDIS_8[3..], &[&[1], &OF_REDIS_8[1..]].concat()] {
            assert!(portable(damaged).is_err(), "{damaged:?}");
        }
    }
}
