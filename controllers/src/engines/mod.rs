//! What differs from one engine to the next, as data and pure functions. No controller matches on an engine's name.

mod mongodb;
mod postgresql;
mod valkey;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use shoal_api::{Bytes, Engine, FormationSpec, FoundSource, Version};

/// What controllers need to know about an engine.
pub struct Traits {
    /// Its name in a binding Secret's `type`, as a port's name and as the agent's `--engine`.
    pub slug: &'static str,
    /// The port that clients use.
    pub port: u16,
    /// The least memory that it runs in.
    pub least_memory: Bytes,
    /// The smallest volume that it runs on.
    pub least_storage: Bytes,
    /// How a tenant frees space on a full volume, as the end of a sentence.
    pub freeing_space: &'static str,
    /// The most members that a database can have, which leaves room for those that replace them.
    pub most_members: u8,
    /// What Shoal offers for it. A field that asks for anything else is refused.
    pub features: &'static [Feature],
    /// Whether its members choose their leader among themselves, by a majority. They and their clients then know each
    /// other by name.
    pub elects: bool,
    /// Whether a leader acknowledges writes that no replica has yet.
    pub is_asynchronous: bool,
    /// Whether a later major version starts on the same volumes and beside the earlier one.
    pub upgrades_in_place: bool,
    /// The part of a version within which data files stay compatible.
    pub major: fn(&Version) -> String,
    /// Whether a minor version may write files that an earlier one cannot read.
    pub minors_change_format: bool,
    /// The features that it may use while every member runs a version, where it has such a setting.
    pub compatibility: fn(&Version) -> Option<String>,
    /// What clients give as their database, where that is no name of a tenant's choosing.
    pub fixed_database: Option<&'static str>,
    /// Says why Shoal cannot run a version.
    pub check_version: fn(&Version) -> Result<(), String>,
    /// Says why a tenant cannot set a parameter, whose name is in lower case.
    pub check_parameter: fn(&str) -> Result<(), &'static str>,
    /// Says why a logical database cannot have a name.
    pub check_database: fn(&str) -> Result<(), String>,
    /// Says why an owner or a User cannot have a name.
    pub check_role: fn(&str) -> Result<(), String>,
    /// The extensions that come with it, separated by spaces.
    pub extensions: &'static str,
    /// Those of them that work only if a Release preloads them.
    pub needs_preload: &'static [&'static str],
    /// The keys of the binding Secret that are particular to it.
    pub connection_strings: fn(&Login) -> Vec<(&'static str, String)>,
}

/// Something that not every engine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// A connection pooler.
    Pooler,
    /// A log that is archived all the time, and restores to any moment.
    Log,
    /// Clients without TLS.
    Plaintext,
    /// Logical databases with names and owners.
    Databases,
    /// A locale and an encoding for each.
    Locales,
    /// Extensions and preloaded libraries.
    Extensions,
    /// Copying a server from elsewhere.
    Import,
    /// Staying in step with that server.
    Follow,
}

impl Traits {
    /// Whether Shoal offers this for the engine.
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// An extension's name as it is spelt, if it is among those that a Release has `added` or comes with the engine.
    pub(crate) fn extension<'a>(&self, added: &'a [String], name: &str) -> Option<&'a str> {
        let own: &'a str = self.extensions;
        added.iter().map(String::as_str).chain(own.split_whitespace()).find(|one| one.eq_ignore_ascii_case(name))
    }
}

/// How an application logs in.
pub struct Login<'a> {
    /// The Database's name.
    pub name: &'a str,
    /// Its namespace.
    pub namespace: &'a str,
    /// The read-write Service.
    pub host: &'a str,
    /// The logical database.
    pub database: &'a str,
    /// Its owner.
    pub username: &'a str,
    /// The owner's password.
    pub password: &'a str,
}

/// What a member needs for a backup, where the engine holds all of its data in memory.
pub(crate) struct Footprint {
    /// With less memory, the data is known not to fit.
    pub(crate) least_memory: Bytes,
    /// The memory that leaves the data room to grow.
    pub(crate) memory: Bytes,
    /// The volume that leaves the engine room to rewrite its files.
    pub(crate) storage: Bytes,
}

/// `None` for an engine that keeps its data on disk.
pub(crate) fn footprint(source: &FoundSource) -> Option<Footprint> {
    is_in_memory(source.engine).then(|| valkey::footprint(source))
}

/// The memory that a member needs for this much data. `None` for an engine that keeps its data on disk.
pub(crate) fn memory_for(engine: Engine, data: Bytes) -> Option<Bytes> {
    is_in_memory(engine).then(|| valkey::memory_for(data))
}

/// The volume that a member needs to persist all that its memory can hold. `None` where one does not follow from the other.
pub(crate) fn storage_for(spec: &FormationSpec) -> Option<Bytes> {
    let memory = spec.template.resources.memory().filter(|_| is_in_memory(spec.template.engine))?;
    valkey::storage_for(memory, &spec.setup.parameters)
}

fn is_in_memory(engine: Engine) -> bool {
    matches!(engine, Engine::Valkey | Engine::Redis)
}

/// The traits of an engine.
pub fn traits(engine: Engine) -> &'static Traits {
    match engine {
        Engine::PostgreSQL => &postgresql::TRAITS,
        Engine::Valkey => &valkey::VALKEY,
        Engine::Redis => &valkey::REDIS,
        Engine::MongoDB => &mongodb::TRAITS,
    }
}

fn first_number(version: &Version) -> String {
    version.numbers().next().unwrap_or_default().to_string()
}

/// Text as a part of a URI. What a URI may hold stays as it is, since some clients do not decode every part.
fn escaped(text: &str) -> PercentEncode<'_> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED)
}

fn check_name(name: &str, is_reserved: bool) -> Result<(), String> {
    if is_reserved || name.starts_with("shoal_") {
        Err("is a reserved name".into())
    } else if name.len() > 63 || name.contains(char::is_control) {
        Err("is too long or has a control character".into())
    } else {
        Ok(())
    }
}

/// For an engine whose agent keeps the list of the parameters that it takes.
fn check_spelling(name: &str) -> Result<(), &'static str> {
    let is_word = name.chars().all(|next| next.is_ascii_alphanumeric() || "-_".contains(next));
    (is_word && (1..=128).contains(&name.len())).then_some(()).ok_or("is no name of a setting")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_stays_text_in_every_uri() {
        let login =
            Login { name: "a", namespace: "n", host: "h", database: "app", username: "app", password: "a@b/c&d é" };
        for (engine, uri) in [
            (Engine::PostgreSQL, "postgresql://app:a%40b%2Fc%26d%20%C3%A9@h:5432/app?sslmode=require"),
            (Engine::Valkey, "rediss://app:a%40b%2Fc%26d%20%C3%A9@h:6379/0"),
            (
                Engine::MongoDB,
                "mongodb://app:a%40b%2Fc%26d%20%C3%A9@h:27017,a-members.n.svc:27017/app?replicaSet=a&tls=true&authSource=admin&w=majority",
            ),
        ] {
            assert_eq!((traits(engine).connection_strings)(&login)[0], ("uri", uri.into()));
        }
    }

    #[test]
    fn only_versions_that_keep_the_promise_are_run() {
        for (engine, runs, refused) in [
            (Engine::PostgreSQL, &["16.9", "17.10", "18.0"][..], &["15.14", "16.8", "17"][..]),
            (Engine::Valkey, &["9.0.3", "9.1.0"], &["8.1.4", "9"]),
            (Engine::Redis, &["8.8.0"], &["7.4.2", "9.1.0"]),
            (Engine::MongoDB, &["7.0.34", "8.0.23"], &["6.0.20", "8.2.1", "8.0"]),
        ] {
            let is_run = |version: &&str| (traits(engine).check_version)(&version.parse().unwrap()).is_ok();
            assert!(runs.iter().all(is_run) && !refused.iter().any(is_run), "{engine}");
        }
    }
}
