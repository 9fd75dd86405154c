//! The state that follows a client from one transaction to the next, and the SQL that reads and restores it.
//!
//! PgBouncer remembers each client's value of the parameters in `track_extra_parameters`, and sets them on whichever server
//! connection the client gets. The relay reports the state as such parameters. So it lives exactly as long as the client's
//! connection does, and survives a change of leader.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use super::hints::Hints;

/// The settings that PgBouncer carries by itself, in lower case.
pub(super) const PGBOUNCER_SETTINGS: [&str; 6] =
    ["application_name", "client_encoding", "datestyle", "intervalstyle", "standard_conforming_strings", "timezone"];
/// PgBouncer silently skips a value that takes more than 128 bytes when quoted, so the state is split over many parameters.
const CHUNK: usize = 120;
pub(super) const CHUNKS: usize = 64;
const PARAMETER: &str = "shoal.state_";
/// What PgBouncer would quote, and what separates entries and assignments.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'\'').add(b'\\').add(b'%').add(b'&').add(b'=').add(b';');

pub(super) fn parameter(index: usize) -> String {
    format!("{PARAMETER}{index}")
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State {
    /// Names and values, in the database's encoding.
    pub(super) settings: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The body of the Parse of an unnamed statement that the client has yet to execute. PgBouncer carries only named ones.
    pub(super) unnamed: Option<Vec<u8>>,
}

impl State {
    /// The parameters' values, or `None` if the settings do not fit. An unnamed statement that does not fit is left out, and
    /// the server then tells the client that it does not exist.
    pub(super) fn chunks(&self) -> Option<Vec<String>> {
        let entry = |name: &[u8], value: &[u8]| {
            format!("{}={}&", percent_encode(name, ESCAPED), percent_encode(value, ESCAPED))
        };
        let mut text: String = self.settings.iter().map(|(name, value)| entry(name, value)).collect();
        let room = (CHUNK * CHUNKS).checked_sub(text.len())?;
        text.extend(self.unnamed.as_ref().map(|body| entry(b"", body)).filter(|entry| entry.len() <= room));
        Some(text.as_bytes().chunks(CHUNK).map(|chunk| String::from_utf8_lossy(chunk).into_owned()).collect())
    }

    pub(super) fn from_chunks(chunks: &[String]) -> Self {
        let decoded = |text: &str| Vec::from_iter(percent_decode(text.as_bytes()));
        let text = chunks.concat();
        let entries = text.split('&').filter_map(|entry| entry.split_once('='));
        let mut settings = BTreeMap::from_iter(entries.map(|(name, value)| (decoded(name), decoded(value))));
        Self { unnamed: settings.remove(&Vec::new()), settings }
    }

    /// The role comes last, as it may lack the right to change the others.
    pub(super) fn restoring_sql(&self) -> String {
        let (role, others): (Vec<_>, Vec<_>) = self.settings.iter().partition(|(name, _)| *name == b"role");
        let call = |(name, value): (&Vec<u8>, &Vec<u8>)| {
            format!("pg_catalog.set_config({}, {}, false)", literal(name), literal(value))
        };
        format!("select {}", Vec::from_iter(others.into_iter().chain(role).map(call)).join(", "))
    }
}

/// Splits the query with which PgBouncer sets a client's parameters into the other statements and the state's chunks, which
/// come last. `None` for any other query.
pub(super) fn split_assignments(query: &[u8]) -> Option<(&[u8], Vec<String>)> {
    let marker = format!("SET {PARAMETER}");
    let (mut rest, mut chunks) = (query.strip_suffix(b"\0").filter(|text| text.starts_with(b"SET "))?, Vec::new());
    while let Some(body) = rest.strip_suffix(b"';") {
        let start = body.iter().rposition(|byte| *byte == b';').map_or(0, |end| end + 1);
        let assignment = str::from_utf8(&body[start..]).ok().and_then(|text| text.strip_prefix(&marker));
        let Some((index, value)) = assignment.and_then(|text| text.split_once("='")) else { break };
        let index = index.parse::<usize>().ok().filter(|index| *index < CHUNKS && !value.contains('\0'))?;
        chunks.resize(chunks.len().max(index + 1), String::new());
        (chunks[index], rest) = (value.to_owned(), &body[..start]);
    }
    (!chunks.is_empty()).then_some((rest, chunks))
}

/// An expression for any text, whatever the client's encoding and quoting rules are.
fn literal(text: &[u8]) -> String {
    let hex: String = text.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("pg_catalog.convert_from(pg_catalog.decode('{hex}', 'hex'), pg_catalog.getdatabaseencoding())")
}

fn as_hex(expression: &str) -> String {
    format!("pg_catalog.encode(pg_catalog.convert_to({expression}, pg_catalog.getdatabaseencoding()), 'hex')")
}

pub(super) fn from_hex(hex: &[u8]) -> Vec<u8> {
    hex.chunks(2).filter_map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
}

fn literals<'a>(texts: impl Iterator<Item = &'a Vec<u8>>) -> String {
    Vec::from_iter(texts.map(|text| literal(text))).join(", ")
}

/// A query whose rows are the present values of these settings, as name and value in hexadecimal. It takes a fraction of the
/// time that listing all settings does.
pub(super) fn values_sql<'a>(names: impl Iterator<Item = &'a Vec<u8>>) -> String {
    format!(
        "select {}, {} from pg_catalog.unnest(array[{}]::text[]) as name;",
        as_hex("name"),
        as_hex("pg_catalog.current_setting(name, true)"),
        literals(names)
    )
}

/// The same for every session-level setting.
pub(super) fn settings_sql(hints: &Hints) -> String {
    let names = literals(hints.names.iter());
    format!(
        "with listed as (select pg_catalog.lower(name) as name, setting, source from pg_catalog.pg_settings)
         select {}, {} from (
             select name, setting from listed where source = 'session' and name <> all ('{{{},{}}}')
             union all
             select name, pg_catalog.current_setting(name, true) from pg_catalog.unnest(array[{names}]::text[]) as name
             where name not in (select listed.name from listed)
         ) as found where setting is not null;",
        as_hex("name"),
        as_hex("setting"),
        PGBOUNCER_SETTINGS.join(","),
        "transaction_isolation,transaction_read_only,transaction_deferrable",
    )
}

/// Queries that give one row, with a description, for state that cannot follow a client and whose loss it would not notice.
/// Other state, such as a cursor or a temporary table with a name of its own, gives an error when it is next used.
pub(super) fn stranded_sql(hints: &Hints) -> String {
    let checks = [
        (hints.computed_name, "a setting whose name set_config computes (is_local = true works)", "(select) as one"),
        (hints.listen, "LISTEN", "pg_catalog.pg_listening_channels()"),
        (
            hints.advisory_lock,
            "a session-level advisory lock (pg_advisory_xact_lock works)",
            "pg_catalog.pg_locks where locktype = 'advisory' and pid = pg_catalog.pg_backend_pid()",
        ),
        (
            hints.temporary_table,
            "a temporary table that hides a permanent one (ON COMMIT DROP works)",
            "pg_catalog.pg_class as own join pg_catalog.pg_class as hidden using (relname)
             join pg_catalog.pg_namespace as schema on schema.oid = hidden.relnamespace
             where own.relnamespace = pg_catalog.pg_my_temp_schema() and hidden.oid <> own.oid
             and own.relkind in ('r', 'p', 'v') and schema.nspname = any (pg_catalog.current_schemas(false))",
        ),
    ];
    let wanted = checks.into_iter().filter(|(is_hinted, ..)| *is_hinted);
    wanted.map(|(_, what, source)| format!("select '{what}' from {source} limit 1;")).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_state_returns_from_pgbouncer_unchanged(
            settings in prop::collection::btree_map(
                prop::collection::vec(any::<u8>(), 1..20), prop::collection::vec(any::<u8>(), 0..200), 1..8),
            unnamed in prop::option::of(prop::collection::vec(any::<u8>(), 0..300)),
        ) {
            let (state, own) = (State { settings, unnamed }, "SET application_name='a;b';");
            let chunks = state.chunks().unwrap();
            let assign = |(index, chunk)| format!("SET {}='{chunk}';", parameter(index));
            let query = format!("{own}{}\0", String::from_iter(chunks.iter().enumerate().map(assign)));
            let (rest, returned) = split_assignments(query.as_bytes()).unwrap();
            prop_assert_eq!((rest, State::from_chunks(&returned)), (own.as_bytes(), state));
        }
    }

    #[test]
    fn other_queries_are_left_alone() {
        for query in ["select 1\0", "SET TimeZone='UTC';\0", "SET shoal.state_64='a';\0", "SET shoal.state_x='a';\0"] {
            assert_eq!(split_assignments(query.as_bytes()), None, "{query}");
        }
    }

    #[test]
    fn settings_that_do_not_fit_are_never_cut_short() {
        let large = vec![b'x'; CHUNK * CHUNKS];
        assert_eq!(State { settings: [(b"a.b".into(), large.clone())].into(), unnamed: None }.chunks(), None);
        assert_eq!(State { unnamed: Some(large), ..State::default() }.chunks(), Some(Vec::new()));
    }
}
