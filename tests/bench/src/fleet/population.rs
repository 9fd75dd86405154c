//! The fleet's resources: making them, and following how they stand.

use std::fmt::Debug;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::api::{ListParams, Patch, PatchParams};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shoal_api::{Conditioned, DEGRADED, Database, Leadership, READY, names};
use shoal_lab::{Engine, eventually, progress};

use super::layout;
use crate::arena::PATIENCE;
use crate::contender::MEMBERS;

/// How many databases are on their way at once.
const AT_ONCE: usize = 32;

pub struct Population {
    pub client: Client,
    pub size: usize,
    databases: Store<Database>,
    leaderships: Store<Leadership>,
}

fn follow<K>(client: &Client) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default()).default_backoff().reflect(writer);
    tokio::spawn(events.for_each(|_| async {}));
    store
}

/// Applies an object of this name and these fields.
pub async fn apply<K>(api: &Api<K>, name: &str, mut fields: Value) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    (fields["apiVersion"], fields["kind"]) = (json!(K::api_version(&())), json!(K::kind(&())));
    fields["metadata"]["name"] = name.into();
    Ok(api.patch(name, &PatchParams::apply("shoal-bench"), &Patch::Apply(fields)).await.map(drop)?)
}

fn is_whole(database: &Database) -> bool {
    database.holding(READY).is_some() && database.holding(DEGRADED).is_none()
}

impl Population {
    pub fn new(client: Client) -> Self {
        Self { size: 0, databases: follow(&client), leaderships: follow(&client), client }
    }

    /// Adds nodes, namespaces and ready databases, up to `size`. The last `timed` come one at a time, and the result is
    /// how long each of those took to have its pods.
    pub async fn grow(&mut self, size: usize, timed: usize) -> Result<Vec<f64>> {
        let new = self.size..size;
        for index in new.clone().step_by(layout::PER_NODE) {
            for name in (1..=MEMBERS).map(|ordinal| layout::node(index, ordinal)) {
                let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
                let node = json!({"metadata": {"labels": {"kubernetes.io/hostname": name}}, "status": status});
                apply(&Api::<Node>::all(self.client.clone()), &name, node).await?;
            }
        }
        for name in std::collections::BTreeSet::from_iter(new.clone().map(layout::namespace)) {
            apply(&Api::<Namespace>::all(self.client.clone()), &name, json!({})).await?;
        }
        let together = new.start..size.saturating_sub(timed).max(new.start);
        let add = async |index| {
            self.create(index).await?;
            self.await_whole(index).await
        };
        stream::iter(together.clone()).map(add).buffer_unordered(AT_ONCE).try_collect::<()>().await?;

        let mut times = Vec::new();
        for index in together.end..size {
            let began = Instant::now();
            self.create(index).await?;
            self.await_pods(index).await?;
            times.push(began.elapsed().as_secs_f64());
            self.await_whole(index).await?;
        }
        self.size = size;
        Ok(times)
    }

    async fn create(&self, index: usize) -> Result<()> {
        if index.is_multiple_of(100) {
            progress(format_args!("{index} databases"));
        }
        let api = Api::<Database>::namespaced(self.client.clone(), &layout::namespace(index));
        apply(&api, &layout::database(index), json!({"spec": {"plan": Engine::PostgreSQL.plan()}})).await
    }

    async fn await_pods(&self, index: usize) -> Result<()> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &layout::namespace(index));
        let members = ListParams::default().labels(&format!("{}={}", names::DATABASE_LABEL, layout::database(index)));
        let all_exist = async {
            while pods.list_metadata(&members).await?.items.len() < MEMBERS {
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
            Ok(())
        };
        tokio::time::timeout(PATIENCE, all_exist).await.context("a new database got no pods")?
    }

    async fn await_whole(&self, index: usize) -> Result<()> {
        let name = ObjectRef::new(&layout::database(index)).within(&layout::namespace(index));
        eventually(&format!("{name} is whole"), PATIENCE, async || {
            let database = self.databases.get(&name).context("it is missing")?;
            ensure!(is_whole(&database), "{:?}", database.status);
            Ok(())
        })
        .await
    }

    pub async fn await_all_whole(&self) -> Result<()> {
        stream::iter(0..self.size).then(|index| self.await_whole(index)).try_collect().await
    }

    /// How many of these databases have not been served in their present term.
    pub fn unserved(&self, indices: Range<usize>) -> usize {
        let is_served = |index| {
            let name = ObjectRef::new(&layout::database(index)).within(&layout::namespace(index));
            let served =
                |one: &Leadership| one.status.as_ref().and_then(|status| status.served_term) == Some(one.spec.term);
            self.leaderships.get(&name).is_some_and(|one| served(&one))
        };
        indices.filter(|index| !is_served(*index)).count()
    }

    /// How many databases name a member on this node as their leader, and how many name none.
    pub fn led_from(&self, node: &str) -> (usize, usize) {
        let registers = self.leaderships.state();
        let leaders = || registers.iter().map(|register| register.spec.leading_member());
        let is_there = |member: &&str| layout::node_of(member).is_ok_and(|its| its == node);
        (leaders().flatten().filter(is_there).count(), leaders().filter(Option::is_none).count())
    }
}
