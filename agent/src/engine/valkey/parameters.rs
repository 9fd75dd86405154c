//! The parameters that tenants may set. Each takes effect at once.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use redis::{aio::MultiplexedConnection, cmd};
use shoal_api::{Bytes, Parameters};

use super::{client, installation, memory::Reading};
use crate::engine::Setting;

/// Shoal's own parameter, which stands for several of the server's.
const MODE: &str = "mode";
const CACHE: &str = "cache";
const POLICY: &str = "maxmemory-policy";
const MAX_MEMORY: &str = "maxmemory";
/// The agent's own connections need room too.
const LEAST_CLIENTS: u64 = 64;
/// An empty server counts some megabytes against its limit.
const LEAST_MEMORY: Bytes = Bytes::mebi(8);
const FSYNC: &str = "appendfsync";
pub(super) const NO_EVICTION: &str = "noeviction";
/// The `maxmemory` that has a server refuse every command that adds data, and no other.
pub(super) const NO_ROOM: u64 = 1;
/// The least that the buffers of all clients may take.
const LEAST_CLIENT_MEMORY: u64 = 4 << 20;
/// The server's own limit on a string.
const LONGEST_STRING: u64 = 512 << 20;

#[derive(Clone, Copy)]
enum Kind {
    Switch,
    Number(u64),
    /// For one that the server would cut down without a word.
    Within(u64, u64),
    Size,
    Events,
    OneOf(&'static [&'static str]),
}

const POLICIES: &[&str] = &[
    NO_EVICTION,
    "allkeys-lru",
    "allkeys-lfu",
    "allkeys-random",
    "volatile-lru",
    "volatile-lfu",
    "volatile-random",
    "volatile-ttl",
];

const ALLOWED: &[(&str, Kind)] = &[
    (MODE, Kind::OneOf(&["persistent", CACHE])),
    (MAX_MEMORY, Kind::Size),
    (POLICY, Kind::OneOf(POLICIES)),
    ("active-expire-effort", Kind::Number(1)),
    ("activedefrag", Kind::Switch),
    (FSYNC, Kind::OneOf(&["everysec", "always"])),
    ("busy-reply-threshold", Kind::Number(0)),
    ("hash-max-listpack-entries", Kind::Number(0)),
    ("hash-max-listpack-value", Kind::Number(0)),
    ("hz", Kind::Within(1, 500)),
    ("latency-monitor-threshold", Kind::Number(0)),
    ("lazyfree-lazy-eviction", Kind::Switch),
    ("lazyfree-lazy-expire", Kind::Switch),
    ("lazyfree-lazy-server-del", Kind::Switch),
    ("lazyfree-lazy-user-del", Kind::Switch),
    ("lazyfree-lazy-user-flush", Kind::Switch),
    ("lfu-decay-time", Kind::Number(0)),
    ("lfu-log-factor", Kind::Number(0)),
    ("list-compress-depth", Kind::Number(0)),
    ("loglevel", Kind::OneOf(&["verbose", "notice", "warning"])),
    ("maxclients", Kind::Number(LEAST_CLIENTS)),
    ("maxmemory-samples", Kind::Number(1)),
    ("notify-keyspace-events", Kind::Events),
    ("set-max-intset-entries", Kind::Number(0)),
    ("set-max-listpack-entries", Kind::Number(0)),
    ("set-max-listpack-value", Kind::Number(0)),
    ("slowlog-log-slower-than", Kind::Number(0)),
    ("slowlog-max-len", Kind::Number(0)),
    ("stream-node-max-bytes", Kind::Number(0)),
    ("stream-node-max-entries", Kind::Number(0)),
    ("tcp-keepalive", Kind::Number(0)),
    ("timeout", Kind::Number(0)),
    ("zset-max-listpack-entries", Kind::Number(0)),
    ("zset-max-listpack-value", Kind::Number(0)),
];

fn known(name: &str) -> Option<(&'static str, Kind)> {
    ALLOWED.iter().copied().find(|(known, _)| known.eq_ignore_ascii_case(name))
}

/// With the server's units, or with those of Kubernetes.
fn size(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|next: char| !next.is_ascii_digit()).unwrap_or(text.len()));
    let factor: u64 = match unit.trim() {
        "" | "b" => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "kb" | "ki" => 1 << 10,
        "mb" | "mi" => 1 << 20,
        "gb" | "gi" => 1 << 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(factor)
}

pub(super) fn vet_all(asked: &Parameters, memory: Bytes) -> BTreeMap<String, Result<Setting, String>> {
    let mut vetted: BTreeMap<_, _> =
        asked.0.iter().map(|(name, value)| (name.clone(), vet(name, value, memory))).collect();
    let is_cache = vetted.get(MODE).is_some_and(|mode| mode.as_ref().is_ok_and(|mode| mode.value == CACHE));
    if let Some(verdict) = vetted.get_mut(FSYNC).filter(|_| is_cache) {
        *verdict = Err("a cache keeps no append-only file; remove it, or set mode to persistent".into());
    }
    vetted
}

fn vet(name: &str, typed: &str, memory: Bytes) -> Result<Setting, String> {
    let (_, kind) =
        known(name).ok_or("Shoal does not set it for this engine; docs/valkey.md lists those that it does")?;
    let (word, most) = (typed.trim().to_lowercase(), installation::max_memory(memory));
    let value = match kind {
        Kind::Switch if ["on", "true", "yes"].contains(&&*word) => Ok("yes".into()),
        Kind::Switch if ["off", "false", "no"].contains(&&*word) => Ok("no".into()),
        Kind::Switch => Err("it must be yes or no".into()),
        Kind::Number(least) => {
            (word.parse::<u64>().ok().filter(|number| *number >= least).map(|number| number.to_string()))
                .ok_or(format!("it must be a whole number of at least {least}, with no unit"))
        }
        Kind::Within(least, most) => {
            (word.parse::<u64>().ok().filter(|number| (least..=most).contains(number)).map(|number| number.to_string()))
                .ok_or(format!("it must be a whole number from {least} to {most}"))
        }
        Kind::Size => (size(&word)
            .filter(|size| (LEAST_MEMORY.0..=most.0).contains(size))
            .map(|size| size.to_string()))
        .ok_or(format!("it must be from {LEAST_MEMORY} to {most}, which is what memory {memory} leaves room for")),
        Kind::Events if typed.trim().chars().all(|next| next.is_ascii_alphabetic() || next == '$') => {
            Ok(typed.trim().into())
        }
        Kind::Events => Err("it must be letters that stand for events, such as Ex".into()),
        Kind::OneOf(words) if words.contains(&&*word) => Ok(word),
        Kind::OneOf(words) => Err(format!("it must be one of {}", words.join(", "))),
    };
    value.map(|value| Setting { value, at_start: false })
}

pub(super) fn is_cache(settings: &BTreeMap<String, Setting>) -> bool {
    settings.iter().any(|(name, setting)| name.eq_ignore_ascii_case(MODE) && setting.value == CACHE)
}

pub(super) fn evicts_any_key(policy: &str) -> bool {
    policy.starts_with("allkeys-")
}

/// What the server's settings depend on, besides the tenant's parameters.
#[derive(Clone, Copy)]
pub(super) struct Conditions {
    /// The pod's.
    pub(super) memory: Bytes,
    /// A write may be acknowledged while no replica has it.
    pub(super) is_sole_copy: bool,
    pub(super) is_disk_full: bool,
}

/// What follows from the mode and the conditions, and then the tenant's own.
fn wanted(settings: &BTreeMap<String, Setting>, conditions: Conditions) -> BTreeMap<&'static str, String> {
    let most = installation::max_memory(conditions.memory).0;
    let (policy, append) = if is_cache(settings) { ("allkeys-lru", "no") } else { (NO_EVICTION, "yes") };
    let mut wanted = BTreeMap::from([
        (POLICY, policy.into()),
        ("appendonly", append.into()),
        (FSYNC, if conditions.is_sole_copy { "always" } else { "everysec" }.into()),
        ("repl-backlog-size", (most / 16).clamp(1 << 20, 256 << 20).to_string()),
    ]);
    // Redis would otherwise free a large key on its main thread, and serve no one meanwhile.
    let lazy = ALLOWED.iter().filter(|(name, _)| name.starts_with("lazyfree-"));
    wanted.extend(lazy.map(|(name, _)| (*name, "yes".into())));
    wanted.extend(settings.iter().filter_map(|(name, setting)| Some((known(name)?.0, setting.value.clone()))));
    wanted.remove(MODE);
    // A size that was taken may be too much once the pod has shrunk.
    let limit = wanted.get(MAX_MEMORY).and_then(|asked| asked.parse().ok()).unwrap_or(most).min(most);
    // Clients' buffers count towards maxmemory. The server checks their sum between commands, and one client's during a command.
    let clients = (limit / 3).max(LEAST_CLIENT_MEMORY);
    wanted.extend([
        (MAX_MEMORY, limit.to_string()),
        ("maxmemory-clients", clients.to_string()),
        ("client-output-buffer-limit", format!("normal {clients} 0 0 replica {} 0 0", most / 2)),
        ("proto-max-bulk-len", limit.min(LONGEST_STRING).to_string()),
    ]);
    if conditions.is_disk_full && !is_cache(settings) {
        wanted.extend([(POLICY, NO_EVICTION.into()), (MAX_MEMORY, NO_ROOM.to_string())]);
    }
    wanted
}

/// Why the tenant's `maxmemory` is refused, if data that is not to be evicted takes more.
fn lacks_room(settings: &BTreeMap<String, Setting>, data: u64) -> Option<String> {
    let value = |wanted| settings.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, one)| &one.value);
    let evicts = value(POLICY).map_or(is_cache(settings), |policy| evicts_any_key(policy));
    let asked: u64 = value(MAX_MEMORY)?.parse().ok()?;
    // A full server is a little above its limit.
    (!evicts && data > asked / 8 * 9).then(|| {
        let data = Bytes::mebi(data.div_ceil(1 << 20));
        format!("parameter {MAX_MEMORY} is not applied: the data takes {data}; set it to at least that, or delete keys and set it again")
    })
}

/// Sets the parameters of one run of the server.
#[derive(Default)]
pub(super) struct Tuner {
    /// What those that it has touched were before.
    usual: BTreeMap<&'static str, String>,
    /// The last settings whose `maxmemory` had room for the data. Data that outgrows them later does not undo that.
    fitted: Option<BTreeMap<String, Setting>>,
}

impl Tuner {
    /// Takes back those that are no longer listed. Returns the server's refusals.
    pub(super) async fn apply(
        &mut self,
        server: &mut MultiplexedConnection,
        settings: &BTreeMap<String, Setting>,
        conditions: Conditions,
    ) -> Result<Vec<String>> {
        let (mut all, mut settings) = (self.usual.clone(), settings.clone());
        let data = if self.fitted.as_ref() == Some(&settings) { 0 } else { Reading::take(server).await?.data };
        let mut problems = Vec::from_iter(lacks_room(&settings, data));
        self.fitted = problems.is_empty().then(|| settings.clone());
        settings.retain(|name, _| problems.is_empty() || !name.eq_ignore_ascii_case(MAX_MEMORY));
        all.extend(wanted(&settings, conditions));
        // The policy and the limit change in one command, so that no key is evicted on the way.
        let [policy, limit] = [POLICY, MAX_MEMORY].map(|name| all.remove(name).unwrap_or_default());
        client::run(server, &["CONFIG", "SET", POLICY, &policy, MAX_MEMORY, &limit]).await?;
        for (name, value) in all.into_iter().rev() {
            if !self.usual.contains_key(name) {
                let mut found: BTreeMap<String, String> =
                    cmd("CONFIG").arg("GET").arg(name).query_async(server).await?;
                self.usual.extend(found.remove(name).map(|present| (name, present)));
            }
            match cmd("CONFIG").arg("SET").arg(name).arg(value).exec_async(server).await {
                Err(error) if error.code() == Some("ERR") => {
                    problems.push(format!("parameter {name} is not applied: {}", error.detail().unwrap_or_default()));
                }
                other => other.with_context(|| format!("setting {name}"))?,
            }
        }
        Ok(problems)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Conditions = Conditions { memory: Bytes::mebi(128), is_sole_copy: false, is_disk_full: false };

    fn settings(asked: &[(&str, &str)]) -> BTreeMap<String, Setting> {
        asked
            .iter()
            .map(|(name, value)| (name.to_string(), Setting { value: value.to_string(), at_start: false }))
            .collect()
    }

    #[test]
    fn a_parameter_reads_as_people_type_it() {
        for (name, typed, taken) in [
            ("mode", "Cache", Some("cache")),
            ("mode", "fast", None),
            ("lazyfree-lazy-expire", "true", Some("yes")),
            ("lazyfree-lazy-expire", "OFF", Some("no")),
            ("maxmemory", "64mb", Some("67108864")),
            ("maxmemory", "1Gi", None),
            ("maxmemory", "0", None),
            ("maxmemory", "1mb", None),
            ("hz", "9999", None),
            ("maxclients", "1", None),
            ("notify-keyspace-events", "Ex", Some("Ex")),
            ("replicaof", "no one", None),
        ] {
            let found = vet(name, typed, Bytes::mebi(256)).ok().map(|setting| setting.value);
            assert_eq!(found.as_deref(), taken, "{name}: {typed}");
        }
    }

    #[test]
    fn a_cache_is_not_promised_durability() {
        for (mode, is_taken) in [("Cache", false), ("persistent", true)] {
            let asked = Parameters([(MODE.into(), mode.into()), (FSYNC.into(), "always".into())].into());
            assert_eq!(vet_all(&asked, Bytes::mebi(256))[FSYNC].is_ok(), is_taken);
        }
    }

    #[test]
    fn the_mode_gives_way_to_a_policy_and_the_limit_to_the_pod() {
        let asked = [(MODE, CACHE), (POLICY, "allkeys-lfu"), (MAX_MEMORY, "999999999")];
        let found = wanted(&settings(&asked), USUAL);
        assert_eq!([POLICY, "appendonly", MAX_MEMORY].map(|name| &*found[name]), ["allkeys-lfu", "no", "33554432"]);
        assert!(!found.contains_key(MODE));
    }

    #[test]
    fn a_sole_copy_syncs_each_write_and_a_full_disk_evicts_nothing() {
        let sole = Conditions { is_sole_copy: true, ..USUAL };
        assert_eq!(
            [USUAL, sole].map(|conditions| wanted(&settings(&[]), conditions)[FSYNC].clone()),
            ["everysec", "always"]
        );
        let found = wanted(&settings(&[(POLICY, "allkeys-lru")]), Conditions { is_disk_full: true, ..USUAL });
        assert_eq!([POLICY, MAX_MEMORY].map(|name| &*found[name]), [NO_EVICTION, "1"]);
    }

    #[test]
    fn maxmemory_goes_below_the_data_only_where_keys_may_be_evicted() {
        for (other, data, is_refused) in [
            (("hz", "10"), 900, false),
            (("hz", "10"), 901, true),
            ((MODE, CACHE), 901, false),
            ((POLICY, "volatile-lru"), 901, true),
        ] {
            assert_eq!(
                lacks_room(&settings(&[(MAX_MEMORY, "800"), other]), data).is_some(),
                is_refused,
                "{other:?} {data}"
            );
        }
    }
}
