//! One watch per kind, shared by every controller.

use std::{
    any::TypeId,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard},
    time::Duration,
};

use backon::ExponentialBuilder;
use futures::{StreamExt, channel::mpsc, future::BoxFuture};
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, watcher},
};
use shoal_api::names;
use tokio::sync::watch;

use super::{Hosted, Key, Kind, World, decode::Decoded, runner::Ended};
use crate::meta::Meta;

/// The server ends each watch after this long, and the client gives up on one that outlives it. That bounds how long a
/// dead connection can keep a cache stale.
pub(crate) const WATCH_SECONDS: u32 = 15;
/// So many shelves stay open: those of a few dozen databases.
const OPEN_SHELVES: usize = 256;
/// Every kind is listed at once, and a page of each is held as text.
const PAGE: u32 = 100;

type Start = fn(Client, Arc<Caches>) -> BoxFuture<'static, ()>;

/// The kinds that a controller reads.
#[derive(Clone, Default)]
pub struct Watches(pub(super) BTreeMap<TypeId, Start>);

impl Watches {
    /// Adds a kind.
    pub fn and<K: Kind>(mut self) -> Self {
        self.0.insert(TypeId::of::<K>(), |client, caches| Box::pin(follow::<K>(client, caches)));
        self
    }

    /// Whether this kind is among them.
    pub fn includes(&self, kind: TypeId) -> bool {
        self.0.contains_key(&kind)
    }
}

/// The shared [`World`], and who wants to hear of changes to it.
#[derive(Default)]
pub(super) struct Caches {
    world: RwLock<World>,
    listeners: Mutex<Vec<(Watches, mpsc::UnboundedSender<Key>)>>,
    /// The kinds that have been listed once.
    pub(super) filled: watch::Sender<BTreeSet<TypeId>>,
}

impl Caches {
    pub(super) fn world(&self) -> RwLockReadGuard<'_, World> {
        self.world.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Packs what has been open the longest.
    pub(super) fn tidy(&self) {
        if self.world().open_shelves() > OPEN_SHELVES {
            self.world.write().unwrap_or_else(PoisonError::into_inner).pack(OPEN_SHELVES);
        }
    }

    /// Files an errand's answer, unless the object that asked has gone.
    pub(super) fn answer(&self, controller: &dyn Hosted, Ended { key, uid, topic, answer }: Ended) {
        let mut world = self.world.write().unwrap_or_else(PoisonError::into_inner);
        if controller.target(&world, &key).is_some_and(|target| target.uid.as_ref() == Some(&uid)) {
            world.answer(&uid, topic, answer);
        }
    }

    /// The keys of objects that change, for as long as the receiver lives. A slow listener holds up no other.
    pub(super) fn listen(&self, watches: Watches) -> mpsc::UnboundedReceiver<Key> {
        let (sender, receiver) = mpsc::unbounded();
        self.listeners.lock().unwrap_or_else(PoisonError::into_inner).push((watches, sender));
        receiver
    }

    pub(super) fn change<K: Kind>(&self, namespace: &str, name: &str, new: Option<Arc<K>>) {
        let mut world = self.world.write().unwrap_or_else(PoisonError::into_inner);
        let old = match &new {
            Some(object) => world.put(object.clone()),
            None => world.remove::<K>(namespace, name),
        };
        if let Some(gone) = old.as_ref().filter(|old| new.as_ref().is_none_or(|new| new.id() != old.id())) {
            world.forget_answers(gone.id());
        }
        world.pack(OPEN_SHELVES);
        drop(world);
        if old == new {
            return;
        }
        let keys: BTreeSet<Key> = old.iter().chain(&new).map(|object| Key::of(object.as_ref())).collect();
        self.listeners.lock().unwrap_or_else(PoisonError::into_inner).retain(|(watches, sender)| {
            let interested = watches.includes(TypeId::of::<K>());
            !interested || keys.iter().all(|key| sender.unbounded_send(key.clone()).is_ok())
        });
    }

    fn store<K: Kind>(&self, decoded: &Decoded<K>) {
        let (namespace, name) = (decoded.space(), decoded.name());
        match &decoded.object {
            Ok(object) => self.change(namespace, name, Some(object.clone())),
            // Its last readable form stays: an object that cannot be read has not been deleted.
            Err(error) => tracing::warn!(kind = %K::kind(&()), namespace, name, error, "ignoring an unreadable object"),
        }
    }
}

/// How a watch that fails is tried again.
pub(crate) fn watch_retries() -> watcher::ExponentialBackoff {
    let retries =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(Duration::from_secs(1));
    retries.with_jitter().without_max_times().into()
}

/// Keeps one kind's cache current, for ever.
async fn follow<K: Kind>(client: Client, caches: Arc<Caches>) {
    let mut config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE);
    if K::LABELLED {
        config = config.labels(&format!("{}={}", names::MANAGED_BY_LABEL, names::MANAGED_BY));
    }
    let api = Api::<Decoded<K>>::all(client);
    let mut events = watcher(api, config).backoff(watch_retries()).boxed();
    let mut unlisted = BTreeSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Apply(object)) => caches.store(&object),
            Ok(watcher::Event::Delete(object)) => caches.change::<K>(object.space(), object.name(), None),
            Ok(watcher::Event::Init) => unlisted = caches.world().names::<K>().collect(),
            Ok(watcher::Event::InitApply(object)) => {
                unlisted.remove(&(object.space().to_owned(), object.name().to_owned()));
                caches.store(&object);
            }
            Ok(watcher::Event::InitDone) => {
                // What the list lacks was deleted while the watch was down.
                for (namespace, name) in std::mem::take(&mut unlisted) {
                    caches.change::<K>(&namespace, &name, None);
                }
                caches.filled.send_if_modified(|filled| filled.insert(TypeId::of::<K>()));
            }
            Err(error) => tracing::warn!(kind = %K::kind(&()), %error, "watch failed; trying again"),
        }
    }
}
