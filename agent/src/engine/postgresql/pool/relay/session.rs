//! One server connection after its login, with no I/O.
//!
//! PgBouncer resets the connection whenever a client has finished with it, so no client sees another's session state. In
//! Transaction mode the client would then silently lose its own. So before the end of a transaction is passed on, the server is
//! asked what the transaction has left behind. Settings follow the client, and state that cannot ends its session with an error.

use shoal_api::PoolMode;
use tokio_util::bytes::BytesMut;

use super::{
    RESET_QUERY,
    hints::Scanner,
    state::{self, State},
    wire::{self, Piece},
};

const QUERY_CANCELED: &[u8] = b"57014";
const FEATURE_NOT_SUPPORTED: &str = "0A000";
/// A cancel request that comes too late for the client's own query can hit the inspection.
const INSPECTION_ATTEMPTS: u8 = 3;

/// The connection must be closed, once what is queued for PgBouncer has been sent.
#[derive(Debug, PartialEq)]
pub(super) struct Close;

#[derive(Default)]
enum Phase {
    #[default]
    Relaying,
    /// PgBouncer's reset query is running.
    Resetting,
    /// A client's settings are being restored.
    Restoring,
    /// Its unnamed statement is being parsed again. It has had the answer to that before.
    Reparsing,
    Inspecting(Inspection),
}

#[derive(Default)]
struct Inspection {
    query: String,
    attempts: u8,
    has_begun: bool,
    is_canceled: bool,
    /// Why the client cannot go on.
    refusal: Option<String>,
}

/// The requests that the server has yet to answer.
#[derive(Default)]
struct Backlog {
    /// Each of these gets a ReadyForQuery.
    syncs: usize,
    /// Whether more has been sent since the last of them.
    is_open: bool,
    /// The server ignores a Sync during `COPY FROM STDIN`, and libpq sends one before it knows that a statement is one.
    syncs_since_execute: usize,
    is_copying: bool,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.syncs == 0 && !self.is_open
    }

    fn add(&mut self, piece: &Piece) {
        match piece.tag {
            _ if !piece.is_last => self.is_open = true,
            b'Q' | b'F' => (self.syncs, self.is_open, self.syncs_since_execute) = (self.syncs + 1, false, 0),
            b'S' => {
                (self.syncs, self.is_open) = (self.syncs + 1, false);
                self.syncs_since_execute += 1;
            }
            b'E' => (self.is_open, self.syncs_since_execute) = (true, 0),
            b'c' | b'f' if std::mem::take(&mut self.is_copying) => {
                self.syncs = self.syncs.saturating_sub(std::mem::take(&mut self.syncs_since_execute));
            }
            b'd' | b'c' | b'f' => self.is_open = false,
            b'H' => {}
            _ => self.is_open = true,
        }
    }
}

#[derive(Default)]
pub(super) struct Session {
    pub(super) to_pooler: BytesMut,
    pub(super) to_server: BytesMut,
    phase: Phase,
    backlog: Backlog,
    scanner: Scanner,
    /// Whether the server has completed a command that can run `SET`.
    has_run_set: bool,
    /// The present client's.
    state: State,
    /// Whether `state.unnamed` was parsed in this transaction. If it is also bound in it, the client is done with it.
    is_unnamed_new: bool,
    /// The state as PgBouncer has it for this connection.
    reported: Vec<String>,
}

impl Session {
    /// Tells PgBouncer of the parameters that hold a client's state. It only sets those that a server has reported.
    pub(super) fn announce(out: &mut BytesMut) {
        (0..state::CHUNKS).for_each(|index| put_chunk(out, index, ""));
    }

    /// PgBouncer's messages wait while the relay has a query of its own under way.
    pub(super) fn accepts_requests(&self) -> bool {
        matches!(self.phase, Phase::Relaying)
    }

    /// Takes a message from PgBouncer.
    pub(super) fn request(&mut self, piece: &Piece) -> Result<(), Close> {
        let query = piece.whole().filter(|_| piece.tag == b'Q');
        if query.and_then(|query| query.strip_suffix(b"\0")) == Some(RESET_QUERY.as_bytes()) {
            if self.scanner.is_tainted {
                return Err(Close);
            }
            (self.scanner, self.backlog, self.state) = Default::default();
            (self.phase, self.has_run_set) = (Phase::Resetting, false);
            self.to_server.extend_from_slice(&piece.bytes);
        } else if let Some((own, chunks)) = query.filter(|_| self.backlog.is_empty()).and_then(state::split_assignments)
        {
            (self.phase, self.state, self.is_unnamed_new) = (Phase::Restoring, State::from_chunks(&chunks), false);
            wire::put(&mut self.to_server, b'Q', &[own, self.state.restoring_sql().as_bytes(), b"\0"]);
        } else {
            self.observe(piece);
            self.backlog.add(piece);
            self.to_server.extend_from_slice(&piece.bytes);
        }
        Ok(())
    }

    fn observe(&mut self, piece: &Piece) {
        match (piece.tag, piece.is_first) {
            (b'Q', true) => {
                self.state.unnamed = None;
                self.scanner.begin(b"");
                self.scanner.read(piece.body());
            }
            (b'P', true) => {
                let (name, text) = wire::split_string(piece.body());
                if name.is_empty() {
                    (self.state.unnamed, self.is_unnamed_new) = (piece.whole().map(Vec::from), true);
                }
                self.scanner.begin(name);
                self.scanner.read(text);
            }
            (b'Q' | b'P', false) => self.scanner.read(piece.body()),
            (b'B', true) => {
                self.scanner.bind(piece.body());
                if self.is_unnamed_new && wire::bound(piece.body()).is_some_and(|(name, _)| name.is_empty()) {
                    self.state.unnamed = None;
                }
            }
            _ => {}
        }
    }

    /// Takes a message from the server.
    pub(super) fn respond(&mut self, piece: &Piece, mode: PoolMode) -> Result<(), Close> {
        match (&mut self.phase, piece.tag) {
            // PgBouncer would ignore the error, and give the connection to the next client as it is.
            (Phase::Resetting, b'E') => return Err(Close),
            (Phase::Restoring, b'Z') if self.state.unnamed.is_some() => {
                let parse = self.state.unnamed.as_deref().unwrap_or_default();
                self.scanner.begin(b"");
                self.scanner.read(parse);
                wire::put(&mut self.to_server, b'P', &[parse]);
                wire::put(&mut self.to_server, b'S', &[]);
                self.phase = Phase::Reparsing;
                return Ok(());
            }
            (Phase::Resetting | Phase::Restoring | Phase::Reparsing, b'Z') => self.report()?,
            (Phase::Reparsing, _) => return Ok(()),
            (Phase::Inspecting(inspection), b'Z') if inspection.has_begun => {
                if std::mem::take(&mut inspection.is_canceled) {
                    wire::put(&mut self.to_server, b'Q', &[inspection.query.as_bytes(), b"\0"]);
                    return Ok(());
                }
                if let Some(refusal) = inspection.refusal.take() {
                    return Err(self.refuse(&refusal));
                }
                self.report()?;
            }
            (Phase::Inspecting(inspection), b'T' | b'D' | b'C' | b'E' | b'N') => {
                inspection.read(piece, &mut self.state);
                return Ok(());
            }
            (Phase::Relaying, b'C') => self.has_run_set |= matches!(piece.body(), b"SET\0" | b"DO\0"),
            (Phase::Relaying, b'G') => self.backlog.is_copying = true,
            (Phase::Relaying, b'Z') => {
                self.backlog.syncs = self.backlog.syncs.saturating_sub(1);
                if mode == PoolMode::Transaction && piece.body() == b"I" && self.backlog.is_empty() {
                    if self.inspect() {
                        return Ok(());
                    }
                    self.report()?;
                }
            }
            _ => {}
        }
        self.to_pooler.extend_from_slice(&piece.bytes);
        Ok(())
    }

    /// Asks the server what the transaction has left behind, unless its statements gave no cause to.
    fn inspect(&mut self) -> bool {
        // They stay until the reset: a client that keeps the connection can execute a statement that it has parsed before.
        let mut hints = self.scanner.hints.clone();
        let mut query = state::stranded_sql(&hints);
        let has_set = std::mem::take(&mut self.has_run_set) && hints.set;
        if has_set || hints.set_config || (hints.reset && !self.state.settings.is_empty()) {
            for name in std::mem::take(&mut self.state.settings).keys() {
                hints.add_name(name);
            }
            query += &state::settings_sql(&hints);
        } else if !self.state.settings.is_empty() {
            // A function may have changed one, and the client must not get its earlier value back.
            query += &state::values_sql(self.state.settings.keys());
        }
        if query.is_empty() {
            return false;
        }
        wire::put(&mut self.to_server, b'Q', &[query.as_bytes(), b"\0"]);
        self.phase = Phase::Inspecting(Inspection { query, attempts: 1, ..Inspection::default() });
        true
    }

    /// Tells PgBouncer how the state has changed, ahead of a ReadyForQuery, and goes back to relaying.
    fn report(&mut self) -> Result<(), Close> {
        let Some(chunks) = self.state.chunks() else { return Err(self.refuse(TOO_LARGE)) };
        for index in 0..chunks.len().max(self.reported.len()) {
            if chunks.get(index) != self.reported.get(index) {
                put_chunk(&mut self.to_pooler, index, chunks.get(index).map_or("", String::as_str));
            }
        }
        (self.phase, self.reported) = (Phase::Relaying, chunks);
        Ok(())
    }

    fn refuse(&mut self, what: &str) -> Close {
        let message = format!(
            "the pooler cannot keep {what} from one transaction to the next, so it ended this session after the transaction \
             had finished. Connect with the Secret's uri instead of pooled-uri, or set the Database's pooler.mode to Session"
        );
        wire::put_fatal(&mut self.to_pooler, FEATURE_NOT_SUPPORTED, &message);
        Close
    }
}

const TOO_LARGE: &str = "more than 7 kB of session settings";

impl Inspection {
    fn read(&mut self, piece: &Piece, state: &mut State) {
        self.has_begun = true;
        match (piece.tag, piece.whole()) {
            (b'D', None) => self.refusal = Some(TOO_LARGE.into()),
            (b'D', Some(row)) => match Vec::from_iter(wire::values(row))[..] {
                [name, value] => _ = state.settings.insert(state::from_hex(name), state::from_hex(value)),
                [stranded] => self.refusal = Some(String::from_utf8_lossy(stranded).into_owned()),
                _ => {}
            },
            (b'E', _) => {
                self.attempts += 1;
                self.is_canceled =
                    wire::error_field(piece.body(), b'C') == QUERY_CANCELED && self.attempts <= INSPECTION_ATTEMPTS;
                if !self.is_canceled {
                    let cause = String::from_utf8_lossy(wire::error_field(piece.body(), b'M'));
                    self.refusal = Some(format!("session state that it failed to read ({cause})"));
                }
            }
            _ => {}
        }
    }
}

fn put_chunk(out: &mut BytesMut, index: usize, value: &str) {
    wire::put(out, b'S', &[state::parameter(index).as_bytes(), b"\0", value.as_bytes(), b"\0"]);
}
