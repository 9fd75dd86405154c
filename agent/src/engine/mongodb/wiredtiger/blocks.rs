//! Reads the blocks of one WiredTiger file, and verifies their checksums.

use std::{
    fs::File,
    io::{self, ErrorKind},
    os::unix::fs::FileExt,
};

use anyhow::Result;
use nix::errno::Errno;

use super::checkpoint::Checkpoint;

/// The bytes of a page's header and its block's header together, and the fields in them.
const HEADER: usize = 40;
const PAGE_TYPE_AT: usize = 24;
const SIZE_AT: usize = 28;
const CHECKSUM_AT: usize = 32;
const FLAGS_AT: usize = 36;
const ROW_LEAF: u8 = 7;
/// The flag for a checksum of the whole block. Without it, only the first [`LEAD`] bytes are covered.
const WHOLE_CHECKSUM: u8 = 1;
const LEAD: usize = 64;
/// Where the checksum is in the file's first unit.
const DESCRIPTION_CHECKSUM_AT: usize = 8;
/// The most bytes that are read at once.
const CHUNK: u64 = 256 << 10;
/// No page is larger, since a document has at most 16 MB and a page is split beyond 10 MB.
const LARGEST_PAGE: u64 = 64 << 20;

/// Takes the contents of each leaf page.
pub(super) type OnLeaf<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// The header of a block whose checksum is right.
struct Block {
    size: u64,
    checksum: u32,
    is_leaf: bool,
}

pub(super) struct Blocks<'a> {
    file: File,
    checkpoint: &'a Checkpoint,
    buffer: Vec<u8>,
}

/// Returns a little-endian field and zeroes it, as a checksum's own field is zero while the checksum is computed.
fn take_field(bytes: &mut [u8], at: usize) -> u32 {
    let field = bytes.get_mut(at..).and_then(|rest| rest.first_chunk_mut());
    field.map_or(0, |field| u32::from_le_bytes(std::mem::take(field)))
}

impl<'a> Blocks<'a> {
    pub(super) fn new(file: File, checkpoint: &'a Checkpoint) -> Self {
        Self { file, checkpoint, buffer: Vec::new() }
    }

    /// The offset of the first bad block that the checkpoint uses, among those that end after `from`.
    pub(super) fn first_bad(&mut self, from: u64, mut on_leaf: Option<OnLeaf>) -> Result<Option<u64>> {
        if !self.has_sound_description()? {
            return Ok(Some(0));
        }
        let mut free_list = None;
        if let Some((offset, checksum)) = self.checkpoint.free_list {
            match self.block(offset, u64::MAX)?.filter(|block| block.checksum == checksum) {
                Some(block) => free_list = Some(self.contents(offset, &block)?.to_vec()),
                None => return Ok(Some(offset)),
            }
        }
        for extent in self.checkpoint.used(free_list.as_deref())?.into_iter().filter(|extent| from < extent.end) {
            let mut offset = self.start_of_block_at(from.max(extent.start), extent.start, extent.end)?;
            while offset < extent.end {
                let Some(block) = self.block(offset, extent.end)? else { return Ok(Some(offset)) };
                if let Some(on_leaf) = on_leaf.as_mut().filter(|_| block.is_leaf) {
                    on_leaf(self.contents(offset, &block)?)?;
                }
                offset += block.size;
            }
        }
        Ok(None)
    }

    /// A later checkpoint may have put a block across an offset at which one began before.
    fn start_of_block_at(&mut self, offset: u64, lowest: u64, end: u64) -> io::Result<u64> {
        let mut start = offset;
        while start >= lowest.max(offset.saturating_sub(LARGEST_PAGE)) {
            if let Some(block) = self.block(start, end)? {
                return Ok(if offset < start + block.size { start } else { offset });
            }
            start -= self.checkpoint.unit;
        }
        Ok(offset)
    }

    fn has_sound_description(&mut self) -> io::Result<bool> {
        let Some(bytes) = self.read(0, self.checkpoint.unit)? else { return Ok(false) };
        Ok(take_field(bytes, DESCRIPTION_CHECKSUM_AT) == crc32c::crc32c(bytes))
    }

    /// The block at `offset`, if it is sound and ends by `end`.
    fn block(&mut self, offset: u64, end: u64) -> io::Result<Option<Block>> {
        let unit = self.checkpoint.unit;
        let Some(first) = self.read(offset, unit)? else { return Ok(None) };
        let size = u64::from(take_field(&mut first[SIZE_AT..CHECKSUM_AT].to_vec(), 0));
        if size == 0 || size % unit != 0 || offset.saturating_add(size) > end {
            return Ok(None);
        }
        let block = Block { size, checksum: take_field(first, CHECKSUM_AT), is_leaf: first[PAGE_TYPE_AT] == ROW_LEAF };
        if first[FLAGS_AT] & WHOLE_CHECKSUM == 0 {
            return Ok((crc32c::crc32c(&first[..LEAD]) == block.checksum).then_some(block));
        }
        let mut checksum = crc32c::crc32c(first);
        for done in (unit..size).step_by(CHUNK as usize) {
            let Some(more) = self.read(offset + done, CHUNK.min(size - done))? else { return Ok(None) };
            checksum = crc32c::crc32c_append(checksum, more);
        }
        Ok((checksum == block.checksum).then_some(block))
    }

    /// What follows a block's header. It is empty if the block has just been cut off.
    fn contents(&mut self, offset: u64, block: &Block) -> io::Result<&[u8]> {
        Ok(self.read(offset, block.size)?.map_or(&[], |bytes| &bytes[HEADER..]))
    }

    /// `None` if the file ends before these bytes, or the disk cannot read them.
    fn read(&mut self, offset: u64, length: u64) -> io::Result<Option<&mut [u8]>> {
        let length = length as usize;
        if self.buffer.len() < length {
            self.buffer = vec![0; length];
        }
        match self.file.read_exact_at(&mut self.buffer[..length], offset) {
            Ok(()) => Ok(Some(&mut self.buffer[..length])),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            Err(error) if error.raw_os_error() == Some(Errno::EIO as i32) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
