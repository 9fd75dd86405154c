//! Says all that stands in an import's way, before anything is copied or made at the source.

use std::collections::BTreeMap;

use serde::Deserialize;
use shoal_api::{Bytes, ImportOrder};

pub(super) const QUERY: &str = include_str!("facts.sql");
/// The queries here run from this version on.
const OLDEST: u32 = 10;
/// One to follow with, and one to copy a table with.
const SLOTS: i64 = 2;

/// What the source says of itself.
#[derive(Default, Deserialize)]
pub(super) struct Facts {
    major: u32,
    size: u64,
    pub(super) encoding: String,
    tables: u64,
    /// Whether it has `money` columns, and prints them in a format that this server would misread.
    pub(super) has_local_money: bool,
    /// Each with its schema.
    pub(super) extensions: Option<BTreeMap<String, String>>,
    /// The roles that policies and user mappings name.
    pub(super) named_roles: Vec<String>,
    /// The names of the options that its columns have. Some minor releases add one to every column.
    pub(super) column_options: Vec<String>,
    unreadable: Vec<String>,
    event_triggers: Vec<String>,
    wal_level: String,
    is_standby: bool,
    may_publish: bool,
    free_slots: i64,
    has_large_objects: bool,
    not_owned: Vec<String>,
    unlogged: Vec<String>,
    keyless: Vec<String>,
    incomparable: Vec<String>,
}

/// What this server offers.
pub(super) struct Here {
    pub(super) major: u32,
    pub(super) room: u64,
    /// How many tables one transaction can lock.
    pub(super) locks: u64,
    pub(super) extensions: Vec<String>,
    /// The source's column options that it does not know.
    pub(super) unknown_options: Vec<String>,
}

pub(super) fn obstacles(facts: &Facts, here: &Here, order: &ImportOrder) -> Vec<String> {
    let listed = |names: &[String], what: &str| super::listed(what, names, 5);
    let used = || facts.extensions.iter().flatten().map(|(name, _)| name.clone()).filter(|name| name != "plpgsql");
    let missing: Vec<_> = used().filter(|name| !here.extensions.contains(name)).collect();
    let is_allowed =
        |name: &str| order.extensions.as_ref().is_none_or(|all| all.iter().any(|one| one.eq_ignore_ascii_case(name)));
    let forbidden: Vec<_> = used().filter(|name| !is_allowed(name)).collect();
    let mebibytes = |bytes: u64| Bytes::mebi(bytes >> 20);

    let copying = [
        (!(OLDEST..=here.major).contains(&facts.major)).then(|| {
            format!("the source is PostgreSQL {}, and this version imports {OLDEST} to {}", facts.major, here.major)
        }),
        (facts.size > here.room).then(|| {
            format!(
                "the source holds {} and the volume has {} free; raise storage.size",
                mebibytes(facts.size),
                mebibytes(here.room)
            )
        }),
        listed(
            &here.unknown_options,
            "its Release needs a later minor version of PostgreSQL, which knows these options of the source's columns",
        ),
        listed(&missing, "its Release lacks these extensions"),
        listed(&forbidden, "its Plan does not allow these extensions"),
        listed(&facts.unreadable, "the source's user cannot read every row of"),
        listed(&facts.event_triggers, "only a superuser can own these event triggers, so drop them first"),
    ];
    let following = [
        (facts.wal_level != "logical")
            .then(|| format!("follow needs wal_level = logical at the source, which has {}", facts.wal_level)),
        facts.is_standby.then(|| "follow needs the source's primary, and this is a standby".into()),
        (!facts.may_publish).then(|| "follow needs the right CREATE on the source's database".into()),
        (facts.free_slots < SLOTS).then(|| format!("follow needs {SLOTS} free replication slots at the source")),
        facts.has_large_objects.then(|| "follow cannot replicate the source's large objects".into()),
        facts.has_local_money.then(|| {
            "follow would misread the source's money columns; set lc_monetary = 'C' on the source's user".into()
        }),
        (facts.tables > here.locks).then(|| {
            format!(
                "follow locks all {} tables at once, and there is room for {}; raise the parameter max_locks_per_transaction",
                facts.tables, here.locks
            )
        }),
        listed(&facts.not_owned, "follow needs the source's user to own"),
        listed(&facts.unlogged, "follow cannot replicate these unlogged tables"),
        (facts.major == OLDEST).then(|| "follow needs version 11, as 10 does not replicate TRUNCATE".into()),
        listed(
            &facts.incomparable,
            "follow cannot match rows by generated, json, xml or geometric columns, so give a plain primary key to",
        ),
        // The source would refuse to update or delete their rows once they were published.
        listed(&facts.keyless, "follow needs a primary key or REPLICA IDENTITY FULL on"),
    ];
    copying.into_iter().chain(following.into_iter().filter(|_| order.follow)).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_following_needs_does_not_stop_a_copy() {
        let here = Here {
            major: 17,
            room: 1 << 30,
            locks: 10_000,
            extensions: vec!["citext".into()],
            unknown_options: vec![],
        };
        let sound =
            || Facts { major: 12, wal_level: "logical".into(), may_publish: true, free_slots: 2, ..Facts::default() };
        let using = |name: &str| Some([(name.into(), "public".into())].into());
        for (facts, words, stops_copy) in [
            (Facts { major: 18, ..sound() }, "imports 10 to 17", true),
            (Facts { size: 2 << 30, ..sound() }, "raise storage.size", true),
            (Facts { extensions: using("postgis"), ..sound() }, "lacks these extensions: postgis", true),
            (Facts { extensions: using("citext"), ..sound() }, "does not allow these extensions: citext", true),
            (Facts { unreadable: vec!["t".into(); 7], ..sound() }, "t, t, t, t, t and 2 more", true),
            (Facts { keyless: vec!["public.log".into()], ..sound() }, "FULL on: public.log", false),
            (Facts { wal_level: "replica".into(), ..sound() }, "wal_level = logical", false),
            (Facts { tables: 20_000, ..sound() }, "max_locks_per_transaction", false),
            (Facts { has_local_money: true, ..sound() }, "lc_monetary", false),
            (Facts { has_large_objects: true, ..sound() }, "large objects", false),
        ] {
            let order = |follow| ImportOrder { follow, extensions: Some(vec!["PostGIS".into()]), ..Default::default() };
            assert!(obstacles(&sound(), &here, &order(true)).is_empty());
            assert!(matches!(&obstacles(&facts, &here, &order(true))[..], [only] if only.contains(words)), "{words}");
            assert_eq!(!obstacles(&facts, &here, &order(false)).is_empty(), stops_copy, "{words}");
        }
    }
}
