//! MongoDB.

use shoal_api::{Bytes, Version, names};

use super::{Feature, Login, Traits, check_name, check_spelling, escaped, first_number};

const PORT: u16 = 27017;

pub(super) const TRAITS: Traits = Traits {
    slug: "mongodb",
    port: PORT,
    least_memory: Bytes::mebi(512),
    least_storage: Bytes::mebi(1024),
    freeing_space: "drop collections",
    // A replica set has seven votes.
    most_members: 5,
    features: &[Feature::Log, Feature::Databases],
    elects: true,
    is_asynchronous: false,
    upgrades_in_place: true,
    major: first_number,
    minors_change_format: false,
    compatibility: |version| Some(format!("{}.0", first_number(version))),
    fixed_database: None,
    check_version,
    check_parameter: check_spelling,
    check_database,
    check_role: |name| check_name(name, name == "__system"),
    extensions: "",
    needs_preload: &[],
    connection_strings,
};

/// Only these upgrade from one to the next.
fn check_version(version: &Version) -> Result<(), String> {
    match version.numbers().collect::<Vec<_>>()[..] {
        [7 | 8, 0, _] => Ok(()),
        _ => Err("Shoal runs MongoDB 7.0 and 8.0, from a Release that gives all three numbers".into()),
    }
}

fn check_database(name: &str) -> Result<(), String> {
    if name.contains(['/', '\\', '.', ' ', '"', '$']) {
        return Err(r#"has a space or one of / \ . " $, which MongoDB takes in no database's name"#.into());
    }
    check_name(name, ["admin", "config", "local"].iter().any(|own| name.eq_ignore_ascii_case(own)))
}

/// A driver finds the members through either host. The second answers while there is no leader too.
fn connection_strings(login: &Login) -> Vec<(&'static str, String)> {
    let [database, user, password] = [login.database, login.username, login.password].map(escaped);
    let members = names::service_host(&names::members_service(login.name), login.namespace);
    let options = format!("replicaSet={}&tls=true&authSource=admin&w=majority", login.name);
    vec![("uri", format!("mongodb://{user}:{password}@{}:{PORT},{members}:{PORT}/{database}?{options}", login.host))]
}
