//! The framing of PostgreSQL's protocol.

use std::io;

use tokio_util::bytes::{BufMut, BytesMut};

/// A longer message is passed on in pieces, so that a large row or query takes no more memory than this.
pub(super) const PIECE: usize = 64 << 10;
/// A message's type and its length.
const HEADER: usize = 5;

/// A message, or a part of a long one.
pub(super) struct Piece {
    pub(super) tag: u8,
    /// As they arrived, with the header if this is the first piece.
    pub(super) bytes: BytesMut,
    pub(super) is_first: bool,
    pub(super) is_last: bool,
}

impl Piece {
    pub(super) fn body(&self) -> &[u8] {
        &self.bytes[if self.is_first { HEADER } else { 0 }..]
    }

    /// The body, if this is a whole message.
    pub(super) fn whole(&self) -> Option<&[u8]> {
        (self.is_first && self.is_last).then(|| self.body())
    }
}

/// Splits one direction of a connection into messages.
#[derive(Default)]
pub(super) struct Frames {
    pub(super) buffer: BytesMut,
    /// The type of a long message, and how many of its bytes are still to come.
    unfinished: Option<(u8, usize)>,
}

impl Frames {
    /// `None` until more has arrived.
    pub(super) fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        let (tag, left, needed) = match (self.unfinished, self.buffer.first_chunk::<HEADER>()) {
            (Some((tag, left)), _) => (tag, left, 1),
            (None, Some(&[tag, a, b, c, d])) => match i32::from_be_bytes([a, b, c, d]) {
                ..4 => return Err(io::Error::other("a message has an invalid length")),
                length => (tag, length as usize + 1, PIECE.min(length as usize + 1)),
            },
            (None, None) => return Ok(None),
        };
        if self.buffer.len() < needed {
            return Ok(None);
        }
        let (bytes, is_first) = (self.buffer.split_to(left.min(self.buffer.len())), self.unfinished.is_none());
        self.unfinished = Some((tag, left - bytes.len())).filter(|(_, left)| *left > 0);
        Ok(Some(Piece { tag, bytes, is_first, is_last: self.unfinished.is_none() }))
    }
}

/// Appends a message whose body is these parts.
pub(super) fn put(out: &mut BytesMut, tag: u8, parts: &[&[u8]]) {
    out.put_u8(tag);
    put_untagged(out, parts);
}

/// The first message of a connection has no type.
pub(super) fn put_untagged(out: &mut BytesMut, parts: &[&[u8]]) {
    out.put_u32(4 + parts.iter().map(|part| part.len() as u32).sum::<u32>());
    parts.iter().for_each(|part| out.put_slice(part));
}

/// Appends an error that ends the session.
pub(super) fn put_fatal(out: &mut BytesMut, sqlstate: &str, message: &str) {
    put(out, b'E', &[b"SFATAL\0VFATAL\0C", sqlstate.as_bytes(), b"\0M", message.as_bytes(), b"\0\0"]);
}

/// A field of an ErrorResponse, such as `C` for its SQLSTATE.
pub(super) fn error_field(body: &[u8], field: u8) -> &[u8] {
    body.split(|byte| *byte == 0).find_map(|entry| entry.strip_prefix(&[field])).unwrap_or_default()
}

/// A null-terminated string, and what follows it.
pub(super) fn split_string(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.iter().position(|byte| *byte == 0).map_or((bytes, &[]), |end| (&bytes[..end], &bytes[end + 1..]))
}

/// The columns of a DataRow or the parameters of a Bind, as far as `bytes` has them. A null is empty.
pub(super) fn values(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (count, mut rest) = bytes.split_first_chunk().map_or((0, bytes), |(n, rest)| (u16::from_be_bytes(*n), rest));
    (0..count).map_while(move |_| {
        let (length, after) = rest.split_first_chunk()?;
        let value;
        (value, rest) = after.split_at_checked(usize::try_from(i32::from_be_bytes(*length)).unwrap_or(0))?;
        Some(value)
    })
}

/// The statement that a Bind names, and its parameters.
pub(super) fn bound(body: &[u8]) -> Option<(&[u8], impl Iterator<Item = &[u8]>)> {
    let (statement, rest) = split_string(split_string(body).1);
    let (formats, rest) = rest.split_first_chunk()?;
    Some((statement, values(rest.get(2 * usize::from(u16::from_be_bytes(*formats))..)?)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn messages_pass_unchanged_however_they_arrive(
            sizes in prop::collection::vec(prop_oneof![0..20usize, PIECE - 10..3 * PIECE], 1..5),
            step in 1000..2 * PIECE,
        ) {
            let mut sent = BytesMut::new();
            sizes.iter().for_each(|size| put(&mut sent, b'D', &[&vec![7; *size]]));
            let (mut frames, mut passed, mut ends) = (Frames::default(), Vec::new(), 0);
            for arrived in sent.chunks(step) {
                frames.buffer.extend_from_slice(arrived);
                while let Some(piece) = frames.next_piece().unwrap() {
                    passed.extend_from_slice(&piece.bytes);
                    ends += usize::from(piece.is_last);
                }
                prop_assert!(frames.buffer.len() < PIECE);
            }
            prop_assert!(passed == sent && ends == sizes.len());
        }
    }

    #[test]
    fn a_negative_length_is_an_error() {
        let mut frames = Frames { buffer: BytesMut::from(&b"Q\xff\xff\xff\xff"[..]), unfinished: None };
        assert!(frames.next_piece().is_err());
    }
}
