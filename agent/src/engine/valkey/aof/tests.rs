use std::{fs, path::PathBuf};

use tempfile::TempDir;

use super::*;
use crate::engine::valkey::installation::MANIFEST;

const SET: &[u8] = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$5\r\nvalue\r\n";
const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";
const ZEROS: &[u8] = &[0; 512];
const LISTED: &str = "file base seq 1 type b\nfile incr seq 1 type i startoffset 0\n";

struct Aof(TempDir);

impl Aof {
    fn new(commands: &[&[u8]]) -> Self {
        let (aof, body) = (Self(tempfile::tempdir().unwrap()), b"REDIS0011\x00\x01a\x01b\xff");
        let checksum = crc_fast::checksum(CrcAlgorithm::Crc64Redis, body).to_le_bytes();
        fs::write(aof.file("base"), [&body[..], &checksum].concat()).unwrap();
        fs::write(aof.file("incr"), commands.concat()).unwrap();
        fs::write(aof.file(MANIFEST), LISTED).unwrap();
        aof
    }

    fn flushed(commands: &[&[u8]]) -> Self {
        let aof = Self::new(commands);
        checksums::extend(aof.0.path()).unwrap();
        aof
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn edit(self, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut bytes = fs::read(self.file(name)).unwrap();
        change(&mut bytes);
        fs::write(self.file(name), bytes).unwrap();
        self
    }

    fn verdict(&self, writer: Writer) -> Verdict {
        check(self.0.path(), writer).unwrap()
    }

    fn is_damaged(&self) -> bool {
        [Writer::Running, Writer::Stopped].iter().all(|writer| matches!(self.verdict(*writer), Verdict::Damaged(_)))
    }
}

fn torn(keep: usize) -> Verdict {
    Verdict::Torn { file: "incr".into(), keep: keep as u64 }
}

#[test]
fn a_transaction_that_is_torn_anywhere_is_cut_off_whole() {
    let transaction = [MULTI, SET, EXEC].concat();
    assert_eq!(Aof::flushed(&[SET, &transaction]).verdict(Writer::Stopped), Verdict::Sound);
    for length in 1..transaction.len() {
        let short = Aof::new(&[SET, &transaction[..length]]);
        assert_eq!((short.verdict(Writer::Stopped), short.verdict(Writer::Running)), (torn(SET.len()), Verdict::Sound));
        assert_eq!(
            Aof::new(&[SET, &transaction[..length], ZEROS]).verdict(Writer::Stopped),
            torn(SET.len()),
            "{length}"
        );
    }
}

#[test]
fn zeros_are_a_torn_end_unless_flushed_commands_follow() {
    assert_eq!(Aof::flushed(&[SET, ZEROS]).verdict(Writer::Stopped), torn(SET.len()));
    assert!(matches!(Aof::flushed(&[SET, ZEROS]).verdict(Writer::Running), Verdict::Damaged(_)));
    let hole = Aof::flushed(&[SET]).edit("incr", |bytes| bytes.extend([ZEROS, SET].concat()));
    assert_eq!(hole.verdict(Writer::Stopped), torn(SET.len()));
    assert!(Aof::flushed(&[SET, ZEROS, SET]).is_damaged());
    assert!(Aof::new(&[SET, ZEROS, b"**", SET]).is_damaged());
}

#[test]
fn a_wrong_length_is_not_taken_for_the_end_of_a_file_without_checksums() {
    assert!(Aof::new(&[SET, b"*2\r\n$3\r\nDEL\r\n$900\r\nk\r\n", SET]).is_damaged());
}

#[test]
fn any_changed_or_missing_byte_that_had_reached_the_disk_is_damage() {
    for name in ["base", "incr"] {
        let length = fs::read(Aof::new(&[SET, SET]).file(name)).unwrap().len();
        for at in 0..length {
            assert!(Aof::flushed(&[SET, SET]).edit(name, |bytes| bytes[at] ^= 1).is_damaged(), "{name} {at}");
            let short = Aof::flushed(&[SET, SET]).edit(name, |bytes| bytes.truncate(at));
            checksums::extend(short.0.path()).unwrap();
            assert!(short.is_damaged(), "{name} {at}");
        }
    }
}

#[test]
fn only_a_rewrite_may_take_a_file_away() {
    for length in 0..LISTED.len() {
        let aof = Aof::flushed(&[SET]).edit(MANIFEST, |bytes| bytes.truncate(length));
        checksums::extend(aof.0.path()).unwrap();
        assert!(aof.is_damaged(), "{length}");
    }
    for name in [MANIFEST, "base", "incr"] {
        let aof = Aof::flushed(&[SET]);
        fs::remove_file(aof.file(name)).unwrap();
        assert!(aof.is_damaged(), "{name}");
    }
    let rewritten = Aof::flushed(&[SET]).edit(MANIFEST, |bytes| *bytes = b"file next seq 2 type b\n".into());
    fs::rename(rewritten.file("base"), rewritten.file("next")).unwrap();
    assert_eq!(rewritten.verdict(Writer::Stopped), Verdict::Sound);
}

#[test]
fn each_hpersist_gets_one_distant_expiry_ahead_of_it() {
    let packed = |words: &str| redis::Cmd::new().arg(Vec::from_iter(words.split(' '))).get_packed_command();
    let (persist, expire) =
        (packed("HPERSIST cart FIELDS 2 a b"), packed("HPEXPIREAT cart 32503680000000 FIELDS 2 a b"));
    let aof = Aof::flushed(&[&persist, SET, MULTI, &persist, EXEC]);
    for _ in 0..2 {
        hpersist::protect(aof.0.path()).unwrap();
        assert_eq!(
            fs::read(aof.file("incr")).unwrap(),
            [&expire, &persist, SET, MULTI, &expire, &persist, EXEC].concat()
        );
        assert_eq!(aof.verdict(Writer::Stopped), Verdict::Sound);
    }
}
