//! PostgreSQL.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use shoal_api::{Bytes, Version};

use super::{Login, Traits};

const PORT: u16 = 5432;

pub(super) const TRAITS: Traits = Traits {
    slug: "postgresql",
    port: PORT,
    least_memory: Bytes::mebi(128),
    least_storage: Bytes::mebi(512),
    major: |version| version.numbers().next().unwrap_or_default().to_string(),
    check_version,
    connection_strings,
};

/// Before the minor releases of May 2025, a server that had just started could acknowledge a commit without waiting
/// for its synchronous standbys.
fn check_version(version: &Version) -> Result<(), String> {
    match version.numbers().collect::<Vec<_>>()[..] {
        [16, (9..)] | [17, (5..)] | [18, _] => Ok(()),
        _ => Err("Shoal runs PostgreSQL 16 from 16.9, 17 from 17.5, and 18 from 18.0".into()),
    }
}

fn connection_strings(login: &Login) -> Vec<(&'static str, String)> {
    let [database, user, password] =
        [login.database, login.username, login.password].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_versions_that_keep_the_promise_are_run() {
        for (version, runs) in
            [("15.14", false), ("16.8", false), ("16.9", true), ("17.10", true), ("18.0", true), ("17", false)]
        {
            assert_eq!(check_version(&version.parse().unwrap()).is_ok(), runs, "{version}");
        }
    }

    #[test]
    fn a_password_stays_text_in_a_uri() {
        let login = Login { host: "h", database: "app", username: "app", password: "a@b/c&d é" };
        assert_eq!(
            connection_strings(&login)[0].1,
            "postgresql://app:a%40b%2Fc%26d%20%C3%A9@h:5432/app?sslmode=require"
        );
    }
}
