use std::os::unix::fs::FileExt;

use super::*;

const UNIT: usize = 4096;
const TABLE: &str = "collection-1.wt";

fn packed(numbers: &[u64]) -> Vec<u8> {
    let pack = |number: &u64| match *number {
        small @ ..64 => vec![0x80 | small as u8],
        middle @ ..8256 => (0xc000 | (middle - 64) as u16).to_be_bytes().to_vec(),
        large => [&[0xe8][..], &(large - 8256).to_be_bytes()].concat(),
    };
    numbers.iter().flat_map(pack).collect()
}

/// A block of so many units, and its checksum.
fn block(page_type: u8, units: usize, contents: &[u8]) -> (Vec<u8>, u32) {
    let mut bytes = vec![0; units * UNIT];
    (bytes[24], bytes[36]) = (page_type, 1);
    bytes[28..32].copy_from_slice(&((units * UNIT) as u32).to_le_bytes());
    bytes[40..40 + contents.len()].copy_from_slice(contents);
    let checksum = crc32c::crc32c(&bytes);
    bytes[32..36].copy_from_slice(&checksum.to_le_bytes());
    (bytes, checksum)
}

/// Writes a file, and returns its configuration. Units 1 to 3 are a leaf, unit 4 is free, and unit 5 is the free list.
fn write_table(path: PathBuf, leaf: &[u8]) -> String {
    let mut description = vec![0; UNIT];
    let checksum = crc32c::crc32c(&description);
    description[8..12].copy_from_slice(&checksum.to_le_bytes());
    let (list, checksum) = block(1, 1, &packed(&[71002, 0, 4 * UNIT as u64, UNIT as u64, 0, 1]));
    fs::write(path, [description, block(7, 3, leaf).0, vec![0xee; UNIT], list].concat()).unwrap();
    let address = packed(&[0, 3, 0, 0, 0, 0, 4, 1, checksum.into(), 0, 0, 0, 6 * UNIT as u64, 0]);
    let address: String = address.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("a=b,allocation_size=4KB,checkpoint=(WiredTigerCheckpoint.1=(addr=\"01{address}\",order=1))")
}

fn directory() -> (tempfile::TempDir, Files) {
    let folder = tempfile::tempdir().unwrap();
    let table = write_table(folder.path().join(TABLE), b"documents");
    let metadata = format!("\x05file:new.wt\0a=b,allocation_size=4KB,checkpoint=\0\x09file:{TABLE}\0\u{1}\0{table}\0");
    fs::write(folder.path().join(TURTLE), write_table(folder.path().join(METADATA), metadata.as_bytes())).unwrap();
    let files = Files(folder.path().to_owned());
    (folder, files)
}

#[test]
fn only_damage_to_a_block_in_use_is_reported() {
    for (file, unit, bad_unit) in [
        (TABLE, 0, Some(0)),
        (TABLE, 1, Some(1)),
        (TABLE, 3, Some(1)),
        (TABLE, 4, None),
        (TABLE, 5, Some(5)),
        (METADATA, 2, Some(1)),
    ] {
        let (folder, files) = directory();
        assert_eq!(files.scan().unwrap(), []);
        let damaged = File::options().write(true).open(folder.path().join(file)).unwrap();
        damaged.write_all_at(b"x", unit * UNIT as u64 + 100).unwrap();
        let expected = bad_unit.map(|unit: u64| Damage { file: file.into(), offset: Some(unit * UNIT as u64) });
        assert_eq!(files.scan().unwrap(), Vec::from_iter(expected.clone()), "{file} {unit}");
        assert_eq!(expected.as_ref().and_then(|damage| files.rescan(damage).unwrap()), expected);
    }
}

#[test]
fn a_truncated_or_missing_file_is_damage() {
    let (folder, files) = directory();
    File::options().write(true).open(folder.path().join(TABLE)).unwrap().set_len(2 * UNIT as u64).unwrap();
    assert_eq!(files.scan().unwrap(), [Damage { file: TABLE.into(), offset: Some(5 * UNIT as u64) }]);
    fs::remove_file(folder.path().join(TABLE)).unwrap();
    assert_eq!(files.scan().unwrap(), [Damage { file: TABLE.into(), offset: None }]);
}

#[test]
fn a_suspicion_ends_once_a_sound_block_covers_its_offset_or_the_file_is_dropped() {
    let (_folder, files) = directory();
    for (file, offset) in [(TABLE, Some(2 * UNIT as u64)), (TABLE, Some(4 * UNIT as u64)), ("dropped.wt", None)] {
        assert_eq!(files.rescan(&Damage { file: file.into(), offset }).unwrap(), None, "{file} {offset:?}");
    }
}

#[test]
fn free_extents_may_be_listed_in_any_order() {
    let checkpoint = Checkpoint { unit: 10, free_list: None, file_size: 90 };
    let list = packed(&[71002, 0, 60, 10, 20, 10, 30, 10, 0, 1]);
    assert_eq!(checkpoint.used(Some(&list)).unwrap(), [10..20, 40..60, 70..90]);
}

#[test]
fn a_checkpoint_that_mongod_wrote_is_understood() {
    let configuration = "hint=none,allocation_size=4KB,checkpoint=(WiredTigerCheckpoint.1=(addr=\"018181e4c77a28eb8281e4\
        1546bd168381e45d115fcc808080e22fc0cfc0\",order=1))";
    let expected = Checkpoint { unit: 4096, free_list: Some((16384, 0x5d11_5fcc + 8256)), file_size: 20480 };
    assert_eq!(Checkpoint::parse(configuration).unwrap(), Some(expected));
    assert!(Checkpoint::parse(&configuration.replace("addr=\"01", "addr=\"02")).is_err());
}
