//! Valkey and Redis.

use shoal_api::{Bytes, FoundSource, MAX_MEMBERS, Parameters, Version};

use super::{Feature, Footprint, Login, Traits, check_name, check_spelling, escaped, first_number};

const PORT: u16 = 6379;
const DATABASE: &str = "0";
/// The agent sets `maxmemory` to half of the memory above so many mebibytes.
const RESERVE: u64 = 64;
/// How many times the size of its RDB file the data is taken to need, where a backup does not say.
const EXPANSION: u64 = 4;

pub(super) const VALKEY: Traits = Traits {
    slug: "valkey",
    port: PORT,
    least_memory: Bytes::mebi(128),
    least_storage: Bytes::mebi(256),
    freeing_space: "delete keys",
    most_members: MAX_MEMBERS,
    features: &[Feature::Import],
    elects: false,
    is_asynchronous: true,
    upgrades_in_place: true,
    major: first_number,
    minors_change_format: false,
    compatibility: |_| None,
    fixed_database: Some(DATABASE),
    check_version: |version| check_major(version, 9, "Valkey"),
    check_parameter: check_spelling,
    check_database: |_| Ok(()),
    check_role,
    extensions: "",
    needs_preload: &[],
    connection_strings,
};

pub(super) const REDIS: Traits = Traits {
    slug: "redis",
    minors_change_format: true,
    check_version: |version| check_major(version, 8, "Redis"),
    ..VALKEY
};

/// Tenants' pods write these sizes, so they may be anything.
pub(super) fn footprint(source: &FoundSource) -> Footprint {
    let mebibytes = |bytes: u64| bytes.div_ceil(1 << 20).min(u32::MAX.into());
    let (file, recorded) = (mebibytes(source.size), source.memory.map(mebibytes));
    let data = recorded.unwrap_or(file * EXPANSION);
    Footprint {
        // A full server is a little above its maxmemory, so the agent accepts an eighth more.
        least_memory: Bytes::mebi(RESERVE + (2 * recorded.unwrap_or(0) * 8).div_ceil(9)),
        memory: Bytes::mebi((RESERVE + 2 * data * 9 / 8).next_multiple_of(RESERVE)),
        storage: Bytes::mebi(3 * file),
    }
}

/// The least memory whose `maxmemory` holds so much data.
pub(super) fn memory_for(data: Bytes) -> Bytes {
    Bytes::mebi(RESERVE + 2 * data.0.div_ceil(1 << 20).min(u32::MAX.into()))
}

/// Three times `maxmemory`, as the append-only file is rewritten beside itself. A cache keeps no such file.
pub(super) fn storage_for(memory: Bytes, parameters: &Parameters) -> Option<Bytes> {
    let says_cache = |(name, value): (&String, &String)| {
        name.eq_ignore_ascii_case("mode") && value.trim().eq_ignore_ascii_case("cache")
    };
    (!parameters.0.iter().any(says_cache)).then(|| Bytes::mebi((memory.0 >> 20).saturating_sub(RESERVE) / 2 * 3))
}

fn check_major(version: &Version, major: u32, engine: &str) -> Result<(), String> {
    match version.numbers().collect::<Vec<_>>()[..] {
        [found, _, _] if found == major => Ok(()),
        _ => Err(format!("Shoal runs {engine} {major}, from a Release that gives all three numbers")),
    }
}

fn check_role(name: &str) -> Result<(), String> {
    if name.contains(char::is_whitespace) {
        return Err("has a space, which this engine takes in no name".into());
    }
    check_name(name, name == "default" || name.starts_with("shoal-"))
}

fn connection_strings(login: &Login) -> Vec<(&'static str, String)> {
    let [user, password] = [login.username, login.password].map(escaped);
    vec![("uri", format!("rediss://{user}:{password}@{}:{PORT}/{DATABASE}", login.host))]
}
