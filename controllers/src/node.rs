//! The watches of the controllers that run on every node. They write no resource, and so need none of the runtime.

use std::fmt::Debug;

use futures::{StreamExt, stream};
use kube::{
    Api, Client, Resource,
    api::ObjectMeta,
    runtime::{WatchStreamExt, reflector, watcher},
};
use shoal_api::names;

use crate::runtime::{WATCH_SECONDS, watch_retries};

/// A cache of one kind, and the stream that keeps it current.
type Followed<K> = (reflector::Store<K>, stream::BoxStream<'static, ()>);

/// The objects that match a field selector. The cache holds only what `trim` leaves.
pub(crate) fn follow<K>(client: &Client, fields: &str, trim: fn(&mut K)) -> Followed<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + serde::de::DeserializeOwned + Send + Sync + 'static,
{
    follow_selected(client, watcher::Config::default().fields(fields), trim)
}

/// The same for the objects that are labelled as Shoal's.
pub(crate) fn follow_own<K>(client: &Client, trim: fn(&mut K)) -> Followed<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + serde::de::DeserializeOwned + Send + Sync + 'static,
{
    let selector = format!("{}={}", names::MANAGED_BY_LABEL, names::MANAGED_BY);
    follow_selected(client, watcher::Config::default().labels(&selector), trim)
}

fn follow_selected<K>(client: &Client, config: watcher::Config, trim: fn(&mut K)) -> Followed<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + serde::de::DeserializeOwned + Send + Sync + 'static,
{
    let ((store, writer), config) = (reflector::store(), config.timeout(WATCH_SECONDS));
    let events = watcher(Api::<K>::all(client.clone()), config).backoff(watch_retries());
    let trimmed = events.modify(move |object| {
        let ObjectMeta { name, namespace, uid, labels, .. } = std::mem::take(object.meta_mut());
        *object.meta_mut() = ObjectMeta { name, namespace, uid, labels, ..Default::default() };
        trim(object);
    });
    let report = |event: Result<_, watcher::Error>| {
        if let Err(error) = event {
            tracing::warn!(kind = %K::kind(&()), %error, "watch failed; trying again");
        }
    };
    (store, trimmed.reflect(writer).map(report).boxed())
}
