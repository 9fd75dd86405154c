//! Where a file's checkpoint is, as WiredTiger's metadata records it, and which parts of the file it uses.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

/// The version of a checkpoint's address in MongoDB 7.0 and 8.0.
const ADDRESS_VERSION: u8 = 1;
/// The first number in a list of extents.
const EXTENT_LIST_MAGIC: u64 = 71002;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Checkpoint {
    /// The allocation size. Every block's offset and size is a multiple of it.
    pub(super) unit: u64,
    /// The offset and the checksum of the block that lists the free extents, if there are any.
    pub(super) free_list: Option<(u64, u32)>,
    pub(super) file_size: u64,
}

impl Checkpoint {
    /// The last checkpoint in a file's configuration. `None` if the file is new or empty.
    pub(super) fn parse(configuration: &str) -> Result<Option<Self>> {
        let value = |key, end| Some(configuration.rsplit_once(key)?.1.split_once(end)?.0);
        let Some(address) = value("=(addr=\"", '"').filter(|address| !address.is_empty()) else { return Ok(None) };
        let unit = value(",allocation_size=", ',').and_then(size).context("a file has no known allocation size")?;
        Self::unpack(address, unit).map(Some).context("a checkpoint's address has an unknown format")
    }

    /// An address has the root page and the lists of allocated, free and discarded extents, and then the file's size.
    fn unpack(hexadecimal: &str, unit: u64) -> Option<Self> {
        let byte = |at| u8::from_str_radix(hexadecimal.get(at..at + 2)?, 16).ok();
        let bytes: Vec<u8> = (0..hexadecimal.len()).step_by(2).map(byte).collect::<Option<_>>()?;
        let numbers: Vec<u64> = Numbers(bytes.strip_prefix(&[ADDRESS_VERSION])?).collect();
        let &[offset, size, checksum] = numbers.get(6..9)? else { return None };
        let free_list = (offset.checked_add(1)?.checked_mul(unit)?, checksum.try_into().ok()?);
        Some(Self { unit, free_list: (size > 0).then_some(free_list), file_size: *numbers.get(12)? })
    }

    /// The extents in use, given the contents of the block at `free_list`. The file's first unit only describes the file.
    pub(super) fn used(&self, free_list: Option<&[u8]>) -> Result<Vec<Range<u64>>> {
        let mut free = Vec::new();
        if let Some(list) = free_list {
            let mut numbers = Numbers(list);
            let mut pair = || numbers.next().zip(numbers.next()).context("a list of free extents is cut short");
            ensure!(pair()?.0 == EXTENT_LIST_MAGIC, "a list of free extents has an unknown format");
            while let extent @ (1.., _) = pair()? {
                free.push(extent);
            }
        }
        // The extents that this checkpoint has freed are listed after those that were free before.
        free.sort_unstable();
        let (mut used, mut start) = (Vec::new(), self.unit);
        for (offset, size) in free {
            used.push(start..offset.min(self.file_size));
            start = start.max(offset.saturating_add(size));
        }
        used.push(start..self.file_size);
        used.retain(|extent| !extent.is_empty());
        Ok(used)
    }
}

/// The files that one leaf page of the metadata describes. Its keys and values are strings that end in a zero byte.
pub(super) fn in_metadata_page(page: &[u8]) -> Result<Vec<(String, Checkpoint)>> {
    let (mut found, mut file) = (Vec::new(), None);
    for text in page.split(|byte| *byte == 0).map(String::from_utf8_lossy) {
        if text.contains(",allocation_size=") {
            if let Some(name) = file.take() {
                found.extend(Checkpoint::parse(&text)?.map(|checkpoint| (name, checkpoint)));
            }
        } else if let Some((_, name)) = text.rsplit_once("file:").filter(|(_, name)| name.ends_with(".wt")) {
            file = Some(name.to_owned());
        }
    }
    Ok(found)
}

/// A size such as `4KB` or `512`.
fn size(text: &str) -> Option<u64> {
    let (number, suffix) = text.split_at(text.find(|one: char| !one.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match suffix.to_ascii_uppercase().trim_end_matches('B') {
        "" => 0,
        "K" => 10,
        "M" => 20,
        _ => return None,
    };
    Some(u64::from(number.parse::<u32>().ok()?) << shift).filter(|size| *size >= 512)
}

/// Unsigned numbers in WiredTiger's packing, where the top bits of the first byte give the length.
struct Numbers<'a>(&'a [u8]);

impl Iterator for Numbers<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let (&first, rest) = self.0.split_first()?;
        // Each longer form counts on from the largest number of the shorter one.
        let (top, length, base) = match first {
            0x80..=0xbf => (first & 0x3f, 0, 0),
            0xc0..=0xdf => (first & 0x1f, 1, 64),
            0xe0..=0xe8 => (0, first & 0x0f, 64 + 8192),
            _ => return None,
        };
        let (bytes, rest) = rest.split_at_checked(length.into())?;
        self.0 = rest;
        bytes.iter().fold(u64::from(top), |number, byte| number << 8 | u64::from(*byte)).checked_add(base)
    }
}
