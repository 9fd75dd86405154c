//! Searches the store on behalf of a database that has yet to start.

use std::time::Duration;

use anyhow::Result;
use shoal_api::{BucketSpec, FoundSource, Goal, Lookup, Predecessor, SourceRequest, bounded_message};
use shoal_archive::{
    Store,
    catalog::Catalog,
    layout::{self, Descriptor},
};

use super::{
    index::{self, Owner},
    ownership::{Entitlement, Reader},
};
use crate::{
    meta,
    runtime::{Errand, Outside},
    stores::Address,
};

/// A deleted database's leader may archive for so long after the next one was applied.
const OVERLAP: Duration = Duration::from_secs(90);
/// How many older archives are read to find one that overlaps.
const RIVALS: usize = 8;

#[derive(Debug)]
pub(crate) struct Search {
    pub(super) spec: BucketSpec,
    pub(super) owner: Owner,
    /// This cluster's Buckets for its own name and its source's.
    pub(super) buckets: Vec<Owner>,
    pub(super) store: Option<Address>,
    pub(super) source_store: Option<Address>,
    /// The archives that are released, though the store may not say so yet.
    pub(super) released: Vec<String>,
}

impl Errand for Search {
    type Output = Lookup;
    const DEADLINE: Duration = Duration::from_secs(300);

    fn lane(&self) -> &str {
        self.store.as_ref().map_or("", |store| &store.name)
    }

    fn lasts(&self, _: &Lookup) -> Duration {
        Duration::from_secs(30)
    }

    async fn run(self, outside: Outside) -> Result<Lookup> {
        let mut lookup = Lookup::default();
        if let Some(store) = &self.store {
            lookup.predecessor = self.predecessor(store, &outside).await?;
        }
        if let Some((store, request)) = self.source_store.as_ref().zip(self.spec.source.as_ref()) {
            match self.source(store, request, &outside).await? {
                Ok(found) => lookup.source = Some(found),
                Err(refusal) => lookup.refusal = Some(bounded_message(refusal)),
            }
        }
        Ok(lookup)
    }
}

async fn read(store: &Store, archive: &Descriptor, goal: &Goal) -> Result<Catalog> {
    Ok(Catalog::read(&store.within(&layout::archive_folder(&archive.uid)), goal).await?)
}

/// What to choose between, if the first of these archives, which has this `catalog`, holds other data than the one before
/// it. Whoever deleted a Database by mistake and applied it again wants the older, and would get an empty database.
async fn choices(store: &Store, known: &[Descriptor], catalog: &Catalog) -> Result<Option<String>> {
    let Some((newest, older)) = known.split_first() else { return Ok(None) };
    let describe = |archive: &Descriptor, catalog: &Catalog| {
        let window =
            catalog.windows().first().map(|window| format!(" and restorable up to {}", meta::show(window.until)));
        format!("{}, begun at {}{}", archive.uid, meta::show(archive.created_at), window.unwrap_or_default())
    };
    for other in older.iter().take(RIVALS) {
        let earlier = read(store, other, &Goal::default()).await?;
        if !earlier.windows().is_empty() {
            let (new, old) = (describe(newest, catalog), describe(other, &earlier));
            let message =
                format!("two archives of that name hold different data, so give the uid of one: {new}; or {old}");
            return Ok((!catalog.shares_a_line(&earlier)).then_some(message));
        }
    }
    Ok(None)
}

impl Search {
    /// The last archive of this name that holds anything, unless the name was released since.
    async fn predecessor(&self, address: &Address, outside: &Outside) -> Result<Option<Predecessor>> {
        let store = address.connect(outside).await?.store;
        let reader = self.owner.reader(&store, address, &self.buckets, outside).await?;
        let known = self.known(&store, &reader, &self.spec.database).await?;
        for (index, earlier) in known.iter().enumerate() {
            let (earlier, rival) = match earlier.released || self.released.contains(&earlier.uid) {
                // Its release speaks for none that went on beside it.
                true => match self.rival(&store, &known[index..]).await? {
                    Some(rival) => (rival, None),
                    None => break,
                },
                false => (earlier, self.rival(&store, &known[index..]).await?),
            };
            let catalog = read(&store, earlier, &Goal::default()).await?;
            if !catalog.is_empty() {
                let (window, rival) = (catalog.windows().first().copied(), rival.map(|rival| rival.uid.clone()));
                return Ok(Some(Predecessor {
                    uid: earlier.uid.clone(),
                    origin: earlier.origin.clone(),
                    window,
                    rival,
                    inherited: reader.entitlement(earlier) == Some(Entitlement::Inherited),
                }));
            }
        }
        Ok(None)
    }

    /// The archives of a name that the namespace may restore, newest first, without this database's own. No answer or
    /// message depends on any other archive.
    async fn known(&self, store: &Store, reader: &Reader<'_>, name: &str) -> Result<Vec<Descriptor>> {
        let mut known = index::of_name(store, &self.spec.namespace, name).await?;
        known.retain(|descriptor| descriptor.uid != self.spec.uid && reader.entitlement(descriptor).is_some());
        Ok(known)
    }

    /// An older archive that was written to after the first of these began, as when a recovery was rehearsed on another
    /// cluster. Only a person knows which of the two is the real one.
    async fn rival<'a>(&self, store: &Store, known: &'a [Descriptor]) -> Result<Option<&'a Descriptor>> {
        let Some((newest, older)) = known.split_first() else { return Ok(None) };
        for other in older.iter().filter(|other| !other.released && !self.released.contains(&other.uid)).take(RIVALS) {
            if read(store, other, &Goal::default()).await?.last_written() > Some(newest.created_at + OVERLAP) {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    async fn source(
        &self,
        address: &Address,
        request: &SourceRequest,
        outside: &Outside,
    ) -> Result<Result<FoundSource, String>> {
        let (store, name) = (address.connect(outside).await?.store, &request.database);
        let reader = self.owner.reader(&store, address, &self.buckets, outside).await?;
        let known = self.known(&store, &reader, name).await?;
        let uids = known.iter().take(8).map(|descriptor| descriptor.uid.as_str()).collect::<Vec<_>>().join(", ");
        let others = format!("; the archives of {name} have the UIDs {uids}, newest first");
        for (index, descriptor) in known.iter().enumerate() {
            let is_meant = match (&request.uid, request.goal.time) {
                (Some(uid), _) => descriptor.uid.eq_ignore_ascii_case(uid),
                (None, Some(time)) => descriptor.created_at <= time || index + 1 == known.len(),
                (None, None) => true,
            };
            if !is_meant {
                continue;
            }
            let catalog = read(&store, descriptor, &request.goal).await?;
            if catalog.is_empty() && request.uid.is_none() {
                continue;
            }
            if request.uid.is_none() && self.rival(&store, &known[index..]).await?.is_some() {
                return Ok(Err(format!(
                    "two databases of that name ran at the same time, so give the uid of one{others}"
                )));
            }
            let is_unspecific = request.uid.is_none() && request.goal.time.is_none() && !descriptor.continues;
            if is_unspecific && let Some(choices) = choices(&store, &known[index..], &catalog).await? {
                return Ok(Err(choices));
            }
            if let Err(error) = reader.keys.archive_key(&descriptor.recovery_key, &self.spec.namespace, &descriptor.uid)
            {
                return Ok(Err(error.to_string()));
            }
            let found = catalog.plan(&request.goal).map(|plan| FoundSource {
                uid: descriptor.uid.clone(),
                engine: plan.manifest.engine,
                version: plan.manifest.version,
                size: plan.manifest.size,
                memory: plan.manifest.memory,
            });
            return Ok(found.map_err(|why| if known.len() > 1 { why + &others } else { why }));
        }
        let which = request.uid.as_ref().map(|uid| format!(" with UID {uid}")).unwrap_or_default();
        let others = if known.is_empty() { "" } else { &others };
        Ok(Err(format!("ObjectStore {} has no archive of {name}{which} in this namespace{others}", address.name)))
    }
}
