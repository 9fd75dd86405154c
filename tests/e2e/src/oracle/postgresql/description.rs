//! Splits what `describe.sh` prints into one entry for each object.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

pub(super) const SCRIPT: &str = include_str!("describe.sh");
pub(super) const QUERIES: &str = include_str!("answers.sql");

type Entries = BTreeMap<String, String>;

pub(super) fn parse(output: &str) -> Entries {
    let mut entries = Entries::new();
    for (title, text) in format!("\n{output}").split("\n@@ ").map(|part| part.split_once('\n').unwrap_or((part, ""))) {
        match title.split_once(' ') {
            Some(("dump", database)) => add_dump(&mut entries, database, text),
            Some(("answers", database)) => {
                for (name, value) in text.lines().map(|line| line.split_once('\t').unwrap_or((line, ""))) {
                    add(&mut entries, format!("{database}: {name}"), value);
                }
            }
            _ => {
                // In the comments of its own roles Shoal keeps a User's UID and the image's ICU, and a copy has its own.
                let is_shoals =
                    |line: &str| line.contains(" IS 'shoal user ") || line.starts_with("COMMENT ON ROLE shoal_");
                for line in text.lines().filter(|line| is_statement(line) && !is_shoals(line)) {
                    add(&mut entries, format!("roles: {line}"), "present");
                }
            }
        }
    }
    entries
}

fn add(entries: &mut Entries, name: String, line: &str) {
    entries.entry(name).and_modify(|value| *value += &format!("\n{line}")).or_insert_with(|| line.to_owned());
}

/// False for comments, for psql's commands, and for the settings of the session that would load the dump.
fn is_statement(line: &str) -> bool {
    !line.is_empty()
        && !["--", "\\", "SET ", "SELECT pg_catalog.set_config"].iter().any(|start| line.starts_with(start))
}

fn add_dump(entries: &mut Entries, database: &str, dump: &str) {
    let (mut lines, mut object, mut access_method) = (dump.split('\n'), "", "");
    while let Some(line) = lines.next() {
        let name = || format!("{database}: {object}");
        if let Some(header) = line.strip_prefix("-- Name: ").or(line.strip_prefix("-- Data for Name: ")) {
            object = header.split("; Owner: ").next().unwrap_or(header);
        } else if let Some(method) = line.strip_prefix("SET default_table_access_method = ") {
            access_method = method;
        } else if line.starts_with("COPY ") && line.ends_with(" FROM stdin;") {
            // The rows of all partitions count towards their root.
            let (table, columns) = line.split_once(" (").unwrap_or((line, ""));
            let rows = lines.by_ref().take_while(|row| *row != "\\.");
            add_rows(entries, format!("{database}: {table}"), columns.trim_end_matches(") FROM stdin;"), rows);
        } else if line.starts_with("CREATE TABLE ") {
            add(entries, name(), &format!("{line} -- using {access_method}"));
        // The queries judge sequences, which recovery may move ahead.
        } else if is_statement(line) && !object.contains("; Type: SEQUENCE SET;") {
            add(entries, name(), line);
        }
    }
}

/// Leaves out what loading a dump changes in a table that inherits: it gets its parents' columns first, and their
/// compression method.
pub(super) fn ignore_inherited_layout(entries: &mut Entries) {
    for definition in entries.values_mut().filter(|definition| definition.contains("\nINHERITS (")) {
        let lines = definition.lines().filter(|line| !line.contains(" SET COMPRESSION "));
        *definition = lines.map(|line| line.trim_end_matches(',')).collect::<BTreeSet<_>>().into_iter().collect();
    }
}

/// Leaves out how the dumps of two major versions differ: 17 added the privilege MAINTAIN, and the word ONLY.
pub(super) fn ignore_versions(entries: &mut Entries) {
    for definition in entries.values_mut() {
        *definition = definition
            .replace("MAINTAIN,", "")
            .replace("SELECT,INSERT,REFERENCES,DELETE,TRIGGER,TRUNCATE,UPDATE", "ALL")
            .replace("ALTER FOREIGN TABLE ONLY ", "ALTER FOREIGN TABLE ");
    }
}

/// Adds to a count and a digest that depend neither on the order of the rows nor on that of the columns. A dump gives a
/// child table its parents' columns first, wherever they were.
fn add_rows<'a>(entries: &mut Entries, name: String, columns: &str, rows: impl Iterator<Item = &'a str>) {
    let so_far = entries.get(&name).and_then(|value| value.split_once(" rows, digest "));
    let (mut count, mut digest): (u64, u64) =
        so_far.and_then(|(count, digest)| count.parse().ok().zip(digest.parse().ok())).unwrap_or_default();
    for row in rows {
        let mut hasher = DefaultHasher::new();
        columns.split(", ").zip(row.split('\t')).collect::<BTreeMap<_, _>>().hash(&mut hasher);
        (count, digest) = (count + 1, digest.wrapping_add(hasher.finish()));
    }
    entries.insert(name, format!("{count} rows, digest {digest}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(columns: &str, rows: &str, default: &str) -> Entries {
        parse(&format!(
            "@@ dump shop\n-- Name: t; Type: TABLE; Schema: s; Owner: o\nCREATE TABLE s.t (\n    a int DEFAULT {default}\n);\n\
             -- Data for Name: t; Type: TABLE DATA; Schema: s; Owner: o\nCOPY s.t ({columns}) FROM stdin;\n{rows}\\.\n"
        ))
    }

    #[test]
    fn only_the_order_of_rows_and_columns_is_ignored() {
        let source = described("a, b", "1\tx\n-- 2\ty\n", "0");
        for (copy, is_same) in [
            (described("a, b", "-- 2\ty\n1\tx\n", "0"), true),
            (described("b, a", "x\t1\ny\t-- 2\n", "0"), true),
            (described("a, b", "1\ty\n-- 2\tx\n", "0"), false),
            (described("a, b", "1\tx\n", "0"), false),
            (described("a, b", "1\tx\n1\tx\n1\tx\n-- 2\ty\n", "0"), false),
            (described("a, b", "1\tx\n-- 2\ty\n", "1"), false),
        ] {
            assert_eq!(copy == source, is_same, "{copy:?}");
        }
    }
}
