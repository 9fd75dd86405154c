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
/// How many words may stand between `set_config` and the name, as in `set_config(setting_name => E'app.tenant'`.
const ARGUMENT_WORDS: u8 = 3;

/// What the statements since the last reset mention.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Hints {
    /// `SET` without `LOCAL`. Every `UPDATE` has that word too, so it counts only if the server also reports such a command.
    pub(super) set: bool,
    pub(super) set_config: bool,
    /// `RESET` or `DISCARD`.
    pub(super) reset: bool,
    pub(super) listen: bool,
    pub(super) advisory_lock: bool,
    pub(super) temporary_table: bool,
    /// The settings that `pg_settings` does not list, and that must be asked for by name: `role`, and custom ones.
    pub(super) names: BTreeSet<String>,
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
    word: String,
    previous: String,
    argument_words: u8,
}

impl Scanner {
    /// Starts on the text of a prepared statement, or of a simple query, which has no name.
    pub(super) fn begin(&mut self, statement: &[u8]) {
        self.naming_parameters.remove(statement);
        (self.statement, self.argument_words) = (statement.to_vec(), 0);
        self.word.clear();
        self.previous.clear();
    }

    /// The text ends with a null byte, which ends its last word.
    pub(super) fn read(&mut self, text: &[u8]) {
        for byte in text {
            match byte {
                b'"' => {}
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' => {
                    if self.word.len() < LONGEST_WORD {
                        self.word.push(byte.to_ascii_lowercase().into());
                    }
                }
                _ if self.word.is_empty() => {}
                _ => self.end_word(),
            }
        }
    }

    /// Takes the names of settings from the parameters of a Bind.
    pub(super) fn bind(&mut self, body: &[u8]) {
        let Some((statement, values)) = wire::bound(body) else { return };
        let Some(numbers) = self.naming_parameters.get(statement) else { return };
        for (_, value) in (1..).zip(values).filter(|(number, _)| numbers.contains(number)) {
            self.hints.add_name(&String::from_utf8_lossy(value).to_ascii_lowercase());
        }
    }

    fn end_word(&mut self) {
        let (word, previous, hints) = (self.word.as_str(), self.previous.as_str(), &mut self.hints);
        if self.argument_words > 0 {
            self.argument_words -= 1;
            if let Ok(number) = word.parse() {
                self.naming_parameters.entry(self.statement.clone()).or_default().insert(number);
                self.argument_words = 0;
            } else if hints.add_name(word) {
                self.argument_words = 0;
            }
        }
        match (previous, word) {
            ("set", "local" | "transaction" | "constraints") => {}
            ("set", _) => {
                hints.set |= !PGBOUNCER_SETTINGS.contains(&word);
                hints.add_name(word);
            }
            ("session", _) if hints.set => _ = hints.add_name(word),
            ("create" | "local" | "global" | "into", "temp" | "temporary") => hints.temporary_table = true,
            ("", "load") => self.is_tainted = true,
            _ => hints.temporary_table |= word.starts_with("pg_temp."),
        }
        match word.rsplit('.').next().unwrap_or(word) {
            "set_config" => (hints.set_config, self.argument_words) = (true, ARGUMENT_WORDS),
            "reset" | "discard" => hints.reset = true,
            "listen" => hints.listen = true,
            "pg_advisory_lock" | "pg_advisory_lock_shared" | "pg_try_advisory_lock" | "pg_try_advisory_lock_shared" => {
                hints.advisory_lock = true;
            }
            "setseed" | "dblink_connect" | "dblink_connect_u" => self.is_tainted = true,
            "seed" => self.is_tainted |= matches!(previous, "set" | "session" | "local" | "set_config"),
            _ => {}
        }
        std::mem::swap(&mut self.word, &mut self.previous);
        self.word.clear();
    }
}

impl Hints {
    /// Returns whether it is a name that `pg_settings` may lack.
    pub(super) fn add_name(&mut self, word: &str) -> bool {
        let is_unlisted = word.len() <= LONGEST_WORD && (word == "role" || word.contains('.'));
        if is_unlisted && self.names.len() < MAX_NAMES {
            self.names.insert(word.to_owned());
        }
        is_unlisted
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
        let naming = |name: &str| Hints { names: [name.to_owned()].into(), ..none() };
        for (sql, wanted) in [
            ("select * from orders where temp > 3", none()),
            ("begin; SET LOCAL app.tenant = 'a'; set transaction read only", none()),
            ("SET application_name='web';SET TimeZone='UTC';", none()),
            ("select pg_advisory_xact_lock(1), pg_advisory_unlock_all()", none()),
            ("SET synchronous_commit TO off", Hints { set: true, ..none() }),
            (r#"set session "App"."Tenant"='a.b'"#, Hints { set: true, ..naming("app.tenant") }),
            ("do $$begin set role reader; end$$", Hints { set: true, ..naming("role") }),
            ("select pg_catalog.set_config(E'app.x', 'a.b', false)", Hints { set_config: true, ..naming("app.x") }),
            ("RESET ALL", Hints { reset: true, ..none() }),
            ("LISTEN news", Hints { listen: true, ..none() }),
            ("select pg_try_advisory_lock(1)", Hints { advisory_lock: true, ..none() }),
            ("create local temporary table t ()", Hints { temporary_table: true, ..none() }),
            ("create table pg_temp.t ()", Hints { temporary_table: true, ..none() }),
        ] {
            assert_eq!(scanned(sql).hints, wanted, "{sql}");
        }
    }

    #[test]
    fn a_name_is_found_in_a_parameter() {
        let mut scanner = scanned("select set_config($2, $1, false)");
        scanner.bind(b"\0\0\0\0\0\x02\0\0\0\x03a.b\0\0\0\x05App.x\0\0");
        assert_eq!(scanner.hints.names, ["app.x".to_owned()].into());
    }

    #[test]
    fn state_that_discard_all_leaves_taints_the_backend() {
        for sql in ["select setseed(0.5)", "set seed to 1", "LOAD 'x'", "select public.dblink_connect('c', '')"] {
            assert!(scanned(sql).is_tainted, "{sql}");
        }
        assert!(!scanned("select seed, load from plants").is_tainted);
    }
}
