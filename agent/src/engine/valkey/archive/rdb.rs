//! Reads what an RDB file says about itself ahead of its first key.

const MAGIC_LENGTH: usize = 9;
const FUNCTION: u8 = 0xf5;
const AUX: u8 = 0xfa;
const RESIZE_DB: u8 = 0xfb;
const SELECT_DB: u8 = 0xfe;

/// Each part is absent if the bytes end, or hold something unknown, before it.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Header {
    /// The server's `used_memory` when it forked.
    pub(super) used_memory: Option<u64>,
    /// The number of the first database that has keys, how many it has, and how many of those have an expiry.
    pub(super) first_database: Option<[u64; 3]>,
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> Self {
        let mut header = Self::default();
        header.first_database = header.walk(&mut Cursor(bytes));
        header
    }

    fn walk(&mut self, cursor: &mut Cursor) -> Option<[u64; 3]> {
        cursor.take(MAGIC_LENGTH as u64)?;
        loop {
            match cursor.byte()? {
                AUX => match (cursor.string()?, cursor.string()?) {
                    (name, value) if name == "used-mem" => self.used_memory = value.parse().ok(),
                    _ => {}
                },
                FUNCTION => _ = cursor.string()?,
                SELECT_DB => {
                    let number = cursor.length()?;
                    cursor.byte().filter(|opcode| *opcode == RESIZE_DB)?;
                    return Some([number, cursor.length()?, cursor.length()?]);
                }
                _ => return None,
            }
        }
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn length(&mut self) -> Option<u64> {
        let (high, more) = match self.byte()? {
            first @ 0..0x80 => (first & 0x3f, first >> 6),
            0x80 => (0, 4),
            0x81 => (0, 8),
            _ => return None,
        };
        Some(self.take(more.into())?.iter().fold(high.into(), |length, byte| length << 8 | u64::from(*byte)))
    }

    /// A compressed string is skipped, and comes back empty. Integers are taken to be positive.
    fn string(&mut self) -> Option<String> {
        match *self.0.first()? {
            first @ 0xc0..=0xc2 => {
                let digits = &self.take(1 + (1 << (first & 3)))?[1..];
                Some(digits.iter().rfold(0, |number, byte| number << 8 | u32::from(*byte)).to_string())
            }
            0xc3 => {
                let (_, compressed, _) = (self.byte()?, self.length()?, self.length()?);
                self.take(compressed).map(|_| String::new())
            }
            _ => {
                let length = self.length()?;
                Some(String::from_utf8_lossy(self.take(length)?).into_owned())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_gives_the_memory_and_the_first_counts_or_nothing() {
        for (memory, expected) in [(&b"\xc2\xb8K\x12\x00"[..], 1_199_032), (b"\x0a5000000000", 5_000_000_000)] {
            let start = b"VALKEY080\xfa\x0aredis-bits\xc0@\xfa\x08used-mem";
            let bytes = [start, memory, b"\xf5\xc3\x02\x40\x99ab\xfe\x03\xfb\x80\x00\x01\x00\x00\x41\x01"].concat();
            let whole = Header { used_memory: Some(expected), first_database: Some([3, 65_536, 257]) };
            assert_eq!(Header::parse(&bytes), whole);
            assert!((0..bytes.len()).all(|length| Header::parse(&bytes[..length]).first_database.is_none()));
        }
    }
}
