//! PostgreSQL.

use shoal_api::{Bytes, MAX_MEMBERS, Version};

use super::{Feature, Login, Traits, check_name, escaped, first_number};

const PORT: u16 = 5432;

pub(super) const TRAITS: Traits = Traits {
    slug: "postgresql",
    port: PORT,
    least_memory: Bytes::mebi(128),
    least_storage: Bytes::mebi(512),
    freeing_space: "VACUUM, DROP or TRUNCATE tables in `kubectl shoal connect`. Other clients can drop or truncate after BEGIN READ WRITE",
    most_members: MAX_MEMBERS,
    features: &[
        Feature::Pooler,
        Feature::Log,
        Feature::Plaintext,
        Feature::Databases,
        Feature::Locales,
        Feature::Extensions,
        Feature::Import,
        Feature::Follow,
    ],
    elects: false,
    is_asynchronous: false,
    upgrades_in_place: false,
    major: first_number,
    minors_change_format: false,
    compatibility: |_| None,
    fixed_database: None,
    check_version,
    check_parameter,
    check_database: |name| check_name(name, ["postgres", "template0", "template1"].contains(&name)),
    check_role: |name| check_name(name, ["postgres", "public", "none"].contains(&name) || name.starts_with("pg_")),
    extensions: "amcheck autoinc bloom btree_gin btree_gist citext cube dblink dict_int dict_xsyn earthdistance file_fdw \
        fuzzystrmatch hstore insert_username intagg intarray isn lo ltree moddatetime pageinspect pg_buffercache \
        pg_freespacemap pg_prewarm pg_stat_statements pg_surgery pg_trgm pg_visibility pg_walinspect pgcrypto pgrowlocks \
        pgstattuple plpgsql postgres_fdw refint seg sslinfo tablefunc tcn tsm_system_rows tsm_system_time unaccent uuid-ossp xml2",
    needs_preload: &["pg_stat_statements"],
    connection_strings,
};

/// Beginnings of the settings that failover, backups, encryption or the agent rest on, or that run programs.
const RESERVED: &str = "archive_ authentication_timeout client_connection_check data_ debug_ default_transaction_ dynamic_library_path \
    exit_on_error extension_control fsync full_page_writes hot_standby ignore_ include jit_provider krb_ local_preload \
    log_destination log_directory log_file logging_ max_slot_wal oauth_ password_encryption post_auth pre_auth primary_ \
    recovery_ restart_after restore_ send_abort session_ shared_preload ssl synchronized_ synchronous_ transaction_ unix_ \
    wal_keep wal_level wal_log wal_receiver wal_retrieve wal_sender wal_sync zero_damaged allow_ \
    idle_replication tcp_user_timeout pg_stat_statements.max bonjour config_file external_pid hba_file ident_file \
    listen_addresses max_active_replication max_logical_replication max_replication_slots max_wal_senders port \
    reserved_connections superuser_reserved";

fn check_parameter(name: &str) -> Result<(), &'static str> {
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_lowercase())
            && word.chars().all(|next| next.is_ascii_alphanumeric() || next == '_')
    };
    let is_spared = ["hot_standby_feedback", "default_transaction_isolation"].contains(&name);
    if name.len() > 128 || name.split('.').count() > 2 || !name.split('.').all(is_word) {
        Err("is no name of a setting")
    } else if RESERVED.split_whitespace().any(|stem| name.starts_with(stem)) && !is_spared {
        Err("is Shoal's own, as its promises rest on it; remove it")
    } else {
        Ok(())
    }
}

/// Before the minor releases of May 2025, a server that had just started could acknowledge a commit without waiting
/// for its synchronous standbys.
fn check_version(version: &Version) -> Result<(), String> {
    match version.numbers().collect::<Vec<_>>()[..] {
        [16, (9..)] | [17, (5..)] | [18, _] => Ok(()),
        _ => Err("Shoal runs PostgreSQL 16 from 16.9, 17 from 17.5, and 18 from 18.0".into()),
    }
}

fn connection_strings(login: &Login) -> Vec<(&'static str, String)> {
    let [database, user, password] = [login.database, login.username, login.password].map(escaped);
    let host = login.host;
    // A URI cannot carry the authority. With `require`, libpq checks the server against it once PGSSLROOTCERT is set.
    vec![
        ("uri", format!("postgresql://{user}:{password}@{host}:{PORT}/{database}?sslmode=require")),
        (
            "jdbc-url",
            format!("jdbc:postgresql://{host}:{PORT}/{database}?user={user}&password={password}&sslmode=require"),
        ),
    ]
}
