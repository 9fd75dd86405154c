//! Everything that the caches hold, filed by the database that it belongs to.

use std::{
    any::{Any, TypeId},
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use compact_str::CompactString;

use super::{
    Answer, Answers, Kind,
    shelf::{Pattern, Shelf},
};
use crate::meta::Meta;

/// Names one object that a controller works on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Its [home](Kind::home).
    pub namespace: String,
    /// The Database that it belongs to.
    pub group: String,
    /// Its name.
    pub name: String,
}

impl Key {
    /// The key of an object.
    pub fn of(object: &impl Kind) -> Self {
        Self { namespace: object.home().into(), group: object.group().into(), name: object.name().into() }
    }
}

struct Space<K> {
    groups: BTreeMap<CompactString, Shelf<K>>,
    /// The group that each name is filed under. A label can change, and the object then moves.
    homes: BTreeMap<CompactString, CompactString>,
}

type Table<K> = BTreeMap<String, Space<K>>;

/// The open shelves of the kinds that are [packed](Kind::PACKED), oldest first: how to close each, and where it is.
#[derive(Default)]
struct Opened(Mutex<VecDeque<(Close, String, String)>>);

type Close = fn(&mut World, &str, &str);

impl Opened {
    fn list(&self) -> MutexGuard<'_, VecDeque<(Close, String, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note<K: Kind>(&self, namespace: &str, group: &str) {
        if K::PACKED {
            self.list().push_back((World::close::<K>, namespace.into(), group.into()));
        }
    }
}

/// The cached objects of every watched kind. Any of it may be stale.
#[derive(Default)]
pub struct World {
    tables: BTreeMap<TypeId, Box<dyn Any + Send + Sync>>,
    /// The home of each cluster-wide object that has one, by kind and name.
    lodgers: BTreeMap<(TypeId, String), String>,
    /// What errands found, by the UID of the object that asked.
    answers: BTreeMap<String, Answers>,
    opened: Opened,
    patterns: BTreeMap<TypeId, Pattern>,
}

impl World {
    fn table<K: Kind>(&self) -> Option<&Table<K>> {
        self.tables.get(&TypeId::of::<K>())?.downcast_ref()
    }

    fn table_mut<K: Kind>(&mut self) -> Option<(&mut Table<K>, &Opened)> {
        let table = self.tables.entry(TypeId::of::<K>()).or_insert_with(|| Box::new(Table::<K>::new()));
        Some((table.downcast_mut()?, &self.opened))
    }

    fn close<K: Kind>(&mut self, namespace: &str, group: &str) {
        if let Some(shelf) =
            self.table_mut::<K>().and_then(|(table, _)| table.get_mut(namespace)?.groups.get_mut(group))
        {
            shelf.close();
        }
    }

    /// How many shelves could be packed.
    pub(super) fn open_shelves(&self) -> usize {
        self.opened.list().len()
    }

    /// Packs all but the `kept` that were opened last.
    pub(crate) fn pack(&mut self, kept: usize) {
        let oldest = self.open_shelves().saturating_sub(kept);
        let oldest: Vec<_> = self.opened.list().drain(..oldest).collect();
        oldest.into_iter().for_each(|(close, namespace, group)| close(self, &namespace, &group));
    }

    fn objects_of<'a, K: Kind>(&'a self, namespace: &'a str, space: &'a Space<K>) -> impl Iterator<Item = &'a Arc<K>> {
        space.groups.iter().flat_map(move |(group, shelf)| shelf.objects(|| self.opened.note::<K>(namespace, group)))
    }

    /// The key of every object of a kind. Unlike [`World::all`], it unpacks none.
    pub(super) fn keys<K: Kind>(&self) -> impl Iterator<Item = Key> {
        self.table::<K>().into_iter().flatten().flat_map(|(namespace, space)| {
            space.homes.iter().map(|(name, group)| Key {
                namespace: namespace.clone(),
                group: group.to_string(),
                name: name.to_string(),
            })
        })
    }

    /// The namespace and name of every object of a kind.
    pub(super) fn names<K: Kind>(&self) -> impl Iterator<Item = (String, String)> {
        self.keys::<K>().map(|Key { namespace, name, .. }| {
            let is_lodger = self.lodgers.contains_key(&(TypeId::of::<K>(), name.clone()));
            (if is_lodger { String::new() } else { namespace }, name)
        })
    }

    /// The objects of one database, in order of name.
    pub fn group<K: Kind>(&self, namespace: &str, group: &str) -> &[Arc<K>] {
        let shelf = self.table().and_then(|table| table.get(namespace)?.groups.get(group));
        shelf.map_or(&[], |shelf| shelf.objects(|| self.opened.note::<K>(namespace, group)))
    }

    /// The objects of the database that `sibling` belongs to.
    pub fn beside<'a, K: Kind>(&'a self, sibling: &impl Kind) -> &'a [Arc<K>] {
        self.group(sibling.home(), sibling.group())
    }

    /// The object of this name, in the database that `sibling` belongs to.
    pub fn named<'a, K: Kind>(&'a self, sibling: &impl Kind, name: &str) -> Option<&'a K> {
        self.beside::<K>(sibling).iter().map(Arc::as_ref).find(|object| object.name() == name)
    }

    /// The object of this name, if `owner` controls it.
    pub fn child<'a, K: Kind>(&'a self, owner: &impl Kind, name: &str) -> Option<&'a K> {
        self.named::<K>(owner, name).filter(|object| object.is_child_of(owner))
    }

    /// The cluster-wide object of this name.
    pub fn global<K: Kind>(&self, name: &str) -> Option<&K> {
        self.group("", name).first().map(Arc::as_ref)
    }

    /// Every object of a kind.
    pub fn all<K: Kind>(&self) -> impl Iterator<Item = &Arc<K>> {
        self.table::<K>().into_iter().flatten().flat_map(|(namespace, space)| self.objects_of(namespace, space))
    }

    /// Every object of a kind in one namespace.
    pub fn within<K: Kind>(&self, namespace: &str) -> impl Iterator<Item = &Arc<K>> + use<'_, K> {
        let space = self.table::<K>().and_then(|table| table.get_key_value(namespace));
        space.into_iter().flat_map(|(namespace, space)| self.objects_of(namespace, space))
    }

    /// What an object's errands found.
    pub fn answers(&self, object: &impl Kind) -> &Answers {
        static NONE: Answers = Answers::new();
        self.answers.get(object.id()).unwrap_or(&NONE)
    }

    /// Files what an errand found.
    pub fn answer(&mut self, uid: &str, topic: TypeId, answer: Answer) {
        self.answers.entry(uid.to_owned()).or_default().insert(topic, Arc::new(answer));
    }

    pub(super) fn forget_answers(&mut self, uid: &str) {
        self.answers.remove(uid);
    }

    /// Files an object, and returns the one that it replaces.
    pub fn put<K: Kind>(&mut self, object: Arc<K>) -> Option<Arc<K>> {
        let old = self.remove(object.space(), object.name());
        let empty = || Space { groups: BTreeMap::new(), homes: BTreeMap::new() };
        if object.home() != object.space() {
            self.lodgers.insert((TypeId::of::<K>(), object.name().into()), object.home().into());
        }
        let pattern = self.patterns.entry(TypeId::of::<K>()).or_default().clone();
        let (table, opened) = self.table_mut()?;
        let space = table.entry(object.home().into()).or_insert_with(empty);
        space.homes.insert(object.name().into(), object.group().into());
        space.groups.entry(object.group().into()).or_insert_with(|| Shelf::<K>::new(pattern)).change(
            || opened.note::<K>(object.home(), object.group()),
            |group| group.insert(group.partition_point(|other| other.name() < object.name()), object.clone()),
        );
        old
    }

    /// Forgets an object, and returns it.
    pub fn remove<K: Kind>(&mut self, namespace: &str, name: &str) -> Option<Arc<K>> {
        let lodging = namespace.is_empty().then(|| self.lodgers.remove(&(TypeId::of::<K>(), name.into()))).flatten();
        let namespace = lodging.as_deref().unwrap_or(namespace);
        let (table, opened) = self.table_mut::<K>()?;
        let space = table.get_mut(namespace)?;
        let home = space.homes.remove(name)?;
        let (old, is_last) = space.groups.get_mut(&home)?.change(
            || opened.note::<K>(namespace, &home),
            |group| Some((group.remove(group.iter().position(|object| object.name() == name)?), group.is_empty())),
        )?;
        if is_last {
            space.groups.remove(&home);
        }
        if space.groups.is_empty() {
            table.remove(namespace);
        }
        Some(old)
    }
}
