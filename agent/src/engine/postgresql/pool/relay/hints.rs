//! Which session state a transaction may have changed, judged by the words in its statements.
//!
//! A hint only selects what the server is asked afterwards, so a false one costs a query and nothing else. That is why no SQL
//! is parsed, and why words in strings count: they may be the body of a `DO`.

use std::collections::{BTreeMap, BTreeSet};

use super::{state::PGBOUNCER_SETTINGS, wire};

/// Longer than any setting's name in practice.
const LONGEST_WORD: usize = 256;
/// More names than a client's state has room for.
const MAX_NAMES: usize = 2048;
/// Words that may stand beside the name in `set_config(setting_name => cast(E'app.tenant' as text)`.
const AROUND_NAME: [&str; 7] = ["setting_name", "e", "cast", "as", "text", "varchar", "pg_catalog.text"];

/// What the statements since the last reset mention.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Hints {
    /// `SET` without `LOCAL`. Every `UPDATE` has that word too, so it counts only if the server also reports such a command.
    pub(super) set: bool,
    /// `set_config`, or an update of `pg_settings`.
    pub(super) set_config: bool,
    /// `set_config(.., false)` with a name that is neither a literal nor a parameter. The server cannot list custom settings.
    pub(super) computed_name: bool,
    /// `RESET` or `DISCARD`.
    pub(super) reset: bool,
    pub(super) listen: bool,
    pub(super) advisory_lock: bool,
    pub(super) temporary_table: bool,
    /// The settings that `pg_settings` does not list, and that must be asked for by name: `role`, and custom ones.
    pub(super) names: BTreeSet<Vec<u8>>,
}

/// Reads the statements of one server connection, piece by piece.
#[derive(Default)]
pub(super) struct Scanner {
    pub(super) hints: Hints,
    /// Whether the backend may have state that `DISCARD ALL` leaves: a random seed, a library or a dblink connection.
    pub(super) is_tainted: bool,
    /// For each prepared statement, the numbers of the parameters that name a setting.
    naming_parameters: BTreeMap<Vec<u8>, BTreeSet<usize>>,
    statement: Vec<u8>,
    text: Text,
}

/// How far the text of one message has been read.
#[derive(Default)]
struct Text {
    word: Vec<u8>,
    previous: Vec<u8>,
    /// The byte before `word`.
    opener: u8,
    /// Whether a `SET` has begun. A comment may stand before its name, so every later word that could be one counts.
    follows_set: bool,
    follows_create: bool,
    call: Option<Call>,
    /// Whether a call of `set_config` for the session has had a computed name.
    computes_name: bool,
    /// Whether it reads `pg_settings`, as `pg_dump` does for names that the server lists.
    lists_settings: bool,
}

/// An unfinished call of `set_config`.
#[derive(Default)]
struct Call {
    depth: u32,
    is_past_name: bool,
    /// How many literals and parameters the name consists of. Any other word counts as two.
    name_parts: u32,
}

impl Scanner {
    /// Starts on the text of a prepared statement, or of a simple query, which has no name.
    pub(super) fn begin(&mut self, statement: &[u8]) {
        self.naming_parameters.remove(statement);
        (self.statement, self.text) = (statement.to_vec(), Text::default());
    }

    /// The text ends with a null byte, which ends its last word.
    pub(super) fn read(&mut self, text: &[u8]) {
        for &byte in text {
            match byte {
                b'"' => {}
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' | 0x80.. => {
                    if self.text.word.len() < LONGEST_WORD {
                        self.text.word.push(byte.to_ascii_lowercase());
                    }
                }
                _ => {
                    if !self.text.word.is_empty() {
                        self.end_word();
                    }
                    self.text.punctuate(byte);
                    self.hints.computed_name |= byte == 0 && self.text.computes_name && !self.text.lists_settings;
                }
            }
        }
    }

    /// Takes the names of settings from the parameters of a Bind.
    pub(super) fn bind(&mut self, body: &[u8]) {
        let Some((statement, values)) = wire::bound(body) else { return };
        let Some(numbers) = self.naming_parameters.get(statement) else { return };
        for (_, value) in (1..).zip(values).filter(|(number, _)| numbers.contains(number)) {
            self.hints.add_name(&value.to_ascii_lowercase());
        }
    }

    fn end_word(&mut self) {
        let (text, hints) = (&mut self.text, &mut self.hints);
        let (word, previous) = (text.word.as_slice(), text.previous.as_slice());
        let is_among = |words: &[&str]| words.iter().any(|one| one.as_bytes() == word);
        if let Some(call) = text.call.as_mut().filter(|call| !call.is_past_name && !is_among(&AROUND_NAME)) {
            call.name_parts += if matches!(text.opener, b'\'' | b'$') { 1 } else { 2 };
            match str::from_utf8(word).ok().and_then(|number| number.parse().ok()) {
                Some(number) => _ = self.naming_parameters.entry(self.statement.clone()).or_default().insert(number),
                None => hints.add_name(word),
            }
        }
        match (previous, word) {
            (b"set", b"local" | b"transaction" | b"constraints") => text.follows_set = false,
            (b"set", _) => (hints.set, text.follows_set) = (hints.set || !is_among(&PGBOUNCER_SETTINGS), true),
            (b"into", b"temp" | b"temporary") => hints.temporary_table = true,
            (_, b"temp" | b"temporary") => hints.temporary_table |= text.follows_create,
            (b"update", b"pg_settings" | b"pg_catalog.pg_settings") => hints.set_config = true,
            (b"", b"load") => self.is_tainted = true,
            _ => hints.temporary_table |= word.starts_with(b"pg_temp."),
        }
        if text.follows_set {
            hints.add_name(word);
        }
        match word.rsplit(|byte| *byte == b'.').next().unwrap_or(word) {
            b"set_config" => (hints.set_config, text.call) = (true, Some(Call::default())),
            b"pg_settings" => text.lists_settings = true,
            b"create" => text.follows_create = true,
            b"reset" | b"discard" => hints.reset = true,
            b"listen" => hints.listen = true,
            b"pg_advisory_lock" | b"pg_advisory_lock_shared" => hints.advisory_lock = true,
            b"pg_try_advisory_lock" | b"pg_try_advisory_lock_shared" => hints.advisory_lock = true,
            b"setseed" | b"dblink_connect" | b"dblink_connect_u" => self.is_tainted = true,
            b"seed" => self.is_tainted |= matches!(previous, b"set" | b"session" | b"local" | b"set_config"),
            _ => {}
        }
        std::mem::swap(&mut text.word, &mut text.previous);
        text.word.clear();
    }
}

impl Text {
    /// Takes a byte that is no part of a word.
    fn punctuate(&mut self, byte: u8) {
        self.opener = byte;
        let Some(call) = &mut self.call else { return };
        match (byte, call.depth) {
            (b'(', _) => call.depth += 1,
            (b',', 1) => call.is_past_name = true,
            (b')', 2..) => call.depth -= 1,
            (b')', 1) => {
                self.computes_name |= call.name_parts > 1 && self.previous == b"false";
                self.call = None;
            }
            (_, 0) if !byte.is_ascii_whitespace() => self.call = None,
            _ => {}
        }
    }
}

impl Hints {
    /// Keeps the word if it is a name that `pg_settings` may lack.
    pub(super) fn add_name(&mut self, word: &[u8]) {
        let is_custom = word.contains(&b'.') && word.first().is_some_and(|first| !matches!(first, b'0'..=b'9' | b'.'));
        if (is_custom || word == b"role") && word.len() <= LONGEST_WORD && self.names.len() < MAX_NAMES {
            self.names.insert(word.to_vec());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Byte by byte, as a long statement may be split anywhere.
    fn scanned(sql: &str) -> Scanner {
        let mut scanner = Scanner::default();
        sql.bytes().chain([0]).for_each(|byte| scanner.read(&[byte]));
        scanner
    }

    #[test]
    fn statements_that_may_change_the_session_are_noticed() {
        let none = Hints::default;
        let naming = |name: &str| Hints { names: [name.as_bytes().to_vec()].into(), ..none() };
        for (sql, wanted) in [
            ("select * from orders where temp > 3", none()),
            ("begin; SET LOCAL app.tenant = 'a'; set transaction read only", none()),
            ("SET application_name='web';SET TimeZone='UTC';", none()),
            ("select pg_advisory_xact_lock(1), pg_advisory_unlock_all()", none()),
            ("SET synchronous_commit TO off", Hints { set: true, ..none() }),
            (r#"set session "App"."Tenant"='a'"#, Hints { set: true, ..naming("app.tenant") }),
            ("do $$begin set role reader; end$$", Hints { set: true, ..naming("role") }),
            ("select pg_catalog.set_config(E'app.x', 'a.b', false)", Hints { set_config: true, ..naming("app.x") }),
            ("set /* who */ app.tenant = 1.5", Hints { set: true, ..naming("app.tenant") }),
            ("set app.société = 2", Hints { set: true, ..naming("app.société") }),
            ("update pg_settings set setting = 1", Hints { set: true, set_config: true, ..none() }),
            ("RESET ALL", Hints { reset: true, ..none() }),
            ("LISTEN news", Hints { listen: true, ..none() }),
            ("select pg_try_advisory_lock(1)", Hints { advisory_lock: true, ..none() }),
            ("create local temporary table t ()", Hints { temporary_table: true, ..none() }),
            ("create or replace /* x */ temp view t as select", Hints { temporary_table: true, ..none() }),
            ("create table pg_temp.t ()", Hints { temporary_table: true, ..none() }),
        ] {
            assert_eq!(scanned(sql).hints, wanted, "{sql}");
        }
    }

    #[test]
    fn a_name_is_found_in_a_parameter() {
        let mut scanner = scanned("select set_config($2, $1, false)");
        scanner.bind(b"\0\0\0\0\0\x02\0\0\0\x03a.b\0\0\0\x05App.x\0\0");
        assert_eq!(scanner.hints.names, [b"app.x".to_vec()].into());
    }

    #[test]
    fn a_name_that_cannot_be_seen_is_noticed_only_if_the_setting_outlasts_the_transaction() {
        for (sql, wanted) in [
            ("select set_config('app.' || $1, $2, false)", true),
            ("select set_config(key, value, false) from json_each_text($1)", true),
            ("select set_config (lower($1), f(1, 2), FALSE)", true),
            ("select set_config('app.' || $1, coalesce($2, false), true), false", false),
            ("select set_config(cast($1 as text), $2, false)", false),
            ("select set_config($1::VARCHAR, $2, false)", false),
            ("do 'begin perform set_config(''app.x'', v, false); end'", false),
            ("select set_config(name, 'view, foreign-table', false) from pg_settings where name = 'x'", false),
            ("select 'set_config', f(a, false)", false),
        ] {
            assert_eq!(scanned(sql).hints.computed_name, wanted, "{sql}");
        }
    }

    #[test]
    fn state_that_discard_all_leaves_taints_the_backend() {
        for sql in ["select setseed(0.5)", "set seed to 1", "LOAD 'x'", "select public.dblink_connect('c', '')"] {
            assert!(scanned(sql).is_tainted, "{sql}");
        }
        assert!(!scanned("select seed, load from plants").is_tainted);
    }
}
