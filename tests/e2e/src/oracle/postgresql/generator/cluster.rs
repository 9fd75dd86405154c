//! What lies outside the seeds' schemas: roles, databases, and the settings on both.

use std::ops::RangeInclusive;

use super::{Dice, OWNER};

pub(super) const PRIVILEGED: &str = "privileged";

/// A database with one encoding and collation. Seeds share these, because each costs an import of its own.
#[derive(Clone, Copy, PartialEq)]
pub struct Locale {
    pub database: &'static str,
    options: &'static str,
    /// Words in its encoding, besides the Latin ones that every database has.
    words: &'static str,
    /// The first major version that has it in the lab, whose 16 is built without ICU.
    since: u32,
}

const UNICODE: &str = "Ωμέγα,жук,東京,🐟,e\u{301},ǅ";
const LOCALES: [Locale; 6] = [
    Locale { database: "utf8_libc", options: "encoding UTF8 locale 'C.UTF-8'", words: UNICODE, since: 16 },
    Locale {
        database: "utf8_icu",
        options: "encoding UTF8 locale 'C' locale_provider icu icu_locale 'da-u-kn' icu_rules '&z < b'",
        words: UNICODE,
        since: 17,
    },
    Locale { database: "utf8_c", options: "encoding UTF8 locale 'C'", words: UNICODE, since: 16 },
    Locale {
        database: "latin1_icu",
        options: "encoding LATIN1 locale 'C' locale_provider icu icu_locale 'de-u-co-phonebk'",
        words: "ÿ,½",
        since: 17,
    },
    Locale { database: "euc_jp_c", options: "encoding EUC_JP locale 'C'", words: "東京,さかな,жук", since: 16 },
    Locale {
        database: "utf8_builtin",
        options: "encoding UTF8 locale 'C' locale_provider builtin builtin_locale 'C.UTF-8'",
        words: UNICODE,
        since: 17,
    },
];

/// What a tenant may set on a database or a role. The first ones end any session that does not override them.
const TIMEOUTS: [&str; 5] = [
    "statement_timeout = '1ms'",
    "lock_timeout = '1ms'",
    "idle_in_transaction_session_timeout = '1ms'",
    "idle_session_timeout = '1ms'",
    "transaction_timeout = '1ms'",
];
const SETTINGS: [&str; 14] = [
    "default_transaction_read_only = on",
    "default_transaction_isolation = serializable",
    r#"search_path = "Seed 1", "$user", oracle, 'with,comma'"#,
    "search_path = ''",
    "timezone = '<<Asia/Kolkata | America/St_Johns>>'",
    "datestyle = '<<SQL, DMY | German>>'",
    "intervalstyle = <<sql_standard | iso_8601>>",
    "extra_float_digits = -5",
    "bytea_output = escape",
    "standard_conforming_strings = off",
    "client_encoding = SQL_ASCII",
    "array_nulls = off",
    "xmloption = document",
    r"oracle.motto = 'it''s a \ and a = and é'",
];

impl Locale {
    pub(super) fn of(seed: u64, major: u32) -> Self {
        let known: Vec<_> = LOCALES.into_iter().filter(|locale| locale.since <= major).collect();
        known[(seed % known.len() as u64) as usize]
    }

    /// Those that these seeds use, each once.
    pub fn of_seeds(seeds: &RangeInclusive<u64>, major: u32) -> Vec<Self> {
        LOCALES.into_iter().filter(|locale| seeds.clone().any(|seed| Self::of(seed, major) == *locale)).collect()
    }
}

pub(super) fn begin_round(locales: &[Locale], seed: u64, major: u32, round: u32) -> String {
    let mut dice = Dice::new(seed, &format!("cluster {round}"));
    let mut script = match round {
        0 => create_databases(locales),
        // It comes first, so that no commit lies between the time of the round before and the drop.
        _ => format!("drop database \"Renamed {}\" <<with (force) | >>;\n", round - 1),
    };
    if round > 0 {
        script += &decide_prepared(locales, "<<commit | commit | rollback>>");
    }
    script += &format!(
        "create database scratch_{round} strategy <<wal_log | file_copy>> template template0
             <<encoding SQL_ASCII locale 'C' | encoding WIN1251 locale 'C' | connection limit 50 | is_template false>>;
         \\connect scratch_{round}
         create table kept as select n, md5(n::text) from generate_series(1, {rows}) as n;
         \\connect postgres
         alter database scratch_{round} rename to \"Renamed {round}\";
         comment on database \"Renamed {round}\" is 'made in round {round}';
         create role \"Oracle's {round}\" <<login | nologin>> <<createdb | noinherit | bypassrls>> password 'round {round}'
             <<valid until '2100-01-01' | connection limit 3 | >>;
         grant oracle_reader to \"Oracle's {round}\" <<with admin option | with inherit false | with set false>>;
         grant set on parameter log_statement to \"Oracle's {round}\";\n",
        rows = dice.number(1..=2000),
    );
    if round == 2 {
        script += "create database \"dbname=copy\" template \"Renamed 2\" strategy <<wal_log | file_copy>>;
                   alter role \"Oracle's 0\" rename to oracle_renamed;\n";
    }
    let timeouts = &TIMEOUTS[..if major < 17 { 4 } else { 5 }];
    let databases = locales.iter().map(|locale| format!("database {}", locale.database));
    let others = [
        format!("database \"Renamed {round}\""),
        format!("role {OWNER}"),
        format!("role oracle_reader in database {}", dice.pick(locales).database),
    ];
    for target in databases.chain(others) {
        for setting in [dice.pick(timeouts), dice.pick(&SETTINGS), dice.pick(&SETTINGS)] {
            script += &format!("alter {target} set {setting};\n");
        }
    }
    dice.expand(&script)
}

fn create_databases(locales: &[Locale]) -> String {
    // An import needs a user that can read every row.
    let mut script = format!("create role {OWNER} login bypassrls; create role oracle_reader;\n");
    for Locale { database, options, words, .. } in
        locales.iter().chain([&Locale { database: PRIVILEGED, ..LOCALES[0] }])
    {
        script += &format!(
            "create database {database} template template0 owner {OWNER} {options};
             \\connect {database}
             set role {OWNER};
             {}",
            include_str!("common.sql").replace("$WORDS", words)
        );
        script += "\\connect postgres\n";
    }
    script
}

/// Records how far each sequence has come, and leaves a prepared transaction open in each database until the next round.
///
/// None stays open for longer. It would keep VACUUM from removing anything in its own database, and in the others it
/// makes CREATE INDEX and CLUSTER fail with "missing chunk" on rows whose TOAST data is already gone.
pub(super) fn end_round(locales: &[Locale], round: u32) -> String {
    let end = |database| {
        format!(
            "\\connect {database}
             set synchronous_commit = on;
             delete from oracle.sequences;
             insert into oracle.sequences select schemaname, sequencename, last_value from pg_sequences;
             begin; set local role {OWNER}; insert into oracle.transfers values ({round}, 'outer');
             savepoint nested; insert into oracle.transfers values ({round}, 'nested');
             prepare transaction 'open in {database}';\n"
        )
    };
    databases(locales).map(end).collect()
}

/// Ends the transactions that a round left open. `decision` is `commit` or `rollback`.
pub fn decide_prepared(locales: &[Locale], decision: &str) -> String {
    let decide = |database| format!("\\connect {database}\n{decision} prepared 'open in {database}';\n");
    databases(locales).map(decide).collect()
}

fn databases(locales: &[Locale]) -> impl Iterator<Item = &str> {
    locales.iter().map(|locale| locale.database).chain([PRIVILEGED])
}
