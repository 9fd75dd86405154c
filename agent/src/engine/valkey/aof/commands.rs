//! Walks the commands of an incremental file, which are RESP arrays, without holding their arguments in memory.

use std::{
    io::{self, BufRead, Read, Seek, SeekFrom},
    ops::Range,
};

/// More than a line with a count has.
const LONGEST_LINE: u64 = 32;
/// How many bytes of a word a [`Command`] keeps.
const HEAD: usize = 16;

/// A command's place in the file, and the little of it that the agent needs.
#[derive(Default)]
pub(super) struct Command {
    pub(super) bytes: Range<u64>,
    /// How many words it has, with its name.
    pub(super) words: u32,
    name: Vec<u8>,
    /// Where its second word is, with that word's framing.
    pub(super) key: Range<u64>,
    /// The beginning of its third word.
    pub(super) after_key: Vec<u8>,
}

impl Command {
    pub(super) fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.as_bytes())
    }
}

/// Where a file stops being a series of whole commands and transactions.
pub(super) struct Flaw {
    /// The offset of the command that is not valid.
    pub(super) at: u64,
    /// The bytes before that command, or before the transaction that it is in.
    pub(super) sound: u64,
    /// The file ends in the middle of the command or transaction.
    pub(super) is_short: bool,
}

enum Stop {
    Short,
    Malformed,
    Failed(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Short } else { Self::Failed(error) }
    }
}

struct Reader<R> {
    file: R,
    offset: u64,
    line: Vec<u8>,
}

impl<R: BufRead + Seek> Reader<R> {
    /// Reads a line such as `*3` or `$5`.
    fn count(&mut self, sign: u8) -> Result<u32, Stop> {
        self.line.clear();
        self.offset += self.file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut self.line)? as u64;
        let (&first, rest) = self.line.split_first().ok_or(Stop::Short)?;
        let (digits, end) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        match end {
            b"\r\n" if first == sign => {
                str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).ok_or(Stop::Malformed)
            }
            b"" | b"\r" if first == sign && (self.line.len() as u64) < LONGEST_LINE => Err(Stop::Short),
            _ => Err(Stop::Malformed),
        }
    }

    /// Reads a word of a command, and keeps at most `most` bytes of its beginning in `head`.
    fn word(&mut self, head: &mut Vec<u8>, most: usize) -> Result<(), Stop> {
        let (length, mut end) = (self.count(b'$')?, [0; 2]);
        head.resize(most.min(length as usize), 0);
        self.file.read_exact(head)?;
        self.file.seek_relative(i64::from(length) - head.len() as i64)?;
        self.file.read_exact(&mut end)?;
        self.offset += u64::from(length) + 2;
        if &end == b"\r\n" { Ok(()) } else { Err(Stop::Malformed) }
    }

    /// Reads the next command into `command`, whose buffers are used again.
    fn command(&mut self, command: &mut Command) -> Result<(), Stop> {
        command.bytes.start = self.offset;
        command.words = Some(self.count(b'*')?).filter(|words| *words > 0).ok_or(Stop::Malformed)?;
        self.word(&mut command.name, HEAD)?;
        command.key = self.offset..self.offset;
        command.after_key.clear();
        for index in 1..command.words {
            match index {
                1 => self.word(&mut Vec::new(), 0).map(|()| command.key.end = self.offset)?,
                2 => self.word(&mut command.after_key, HEAD)?,
                _ => self.word(&mut Vec::new(), 0)?,
            }
        }
        command.bytes.end = self.offset;
        Ok(())
    }
}

/// Hands over each command up to the first flaw, if there is one. `file` must be at its start. Shoal leaves
/// `aof-timestamp-enabled` off, so the file has no annotations.
pub(super) fn walk(
    file: impl BufRead + Seek,
    mut each: impl FnMut(&Command) -> io::Result<()>,
) -> io::Result<Option<Flaw>> {
    let (mut reader, mut command) = (Reader { file, offset: 0, line: Vec::new() }, Command::default());
    let (mut sound, mut is_in_transaction) = (0, false);
    while is_in_transaction || !reader.file.fill_buf()?.is_empty() {
        match reader.command(&mut command) {
            Ok(()) => each(&command)?,
            Err(Stop::Failed(error)) => return Err(error),
            Err(stop) => {
                return Ok(Some(Flaw { at: command.bytes.start, sound, is_short: matches!(stop, Stop::Short) }));
            }
        }
        is_in_transaction = command.is("multi") || (is_in_transaction && !command.is("exec"));
        if !is_in_transaction {
            sound = reader.offset;
        }
    }
    Ok(None)
}

/// Whether anything after the command at this offset looks like the beginning of another.
pub(super) fn has_command_after(mut file: impl BufRead + Seek, offset: u64) -> io::Result<bool> {
    file.seek(SeekFrom::Start(offset + 1))?;
    let mut reader = Reader { file, offset: 0, line: Vec::new() };
    loop {
        let bytes = reader.file.fill_buf()?;
        match (bytes.iter().position(|byte| *byte == b'*'), bytes.len()) {
            (None, 0) => return Ok(false),
            (None, length) => reader.file.consume(length),
            (Some(star), _) => {
                reader.file.consume(star);
                reader.offset = 0;
                match reader.count(b'*').and_then(|_| reader.count(b'$')) {
                    Ok(_) => return Ok(true),
                    Err(Stop::Failed(error)) => return Err(error),
                    Err(_) => reader.file.seek_relative(1 - reader.offset.cast_signed())?,
                }
            }
        }
    }
}
