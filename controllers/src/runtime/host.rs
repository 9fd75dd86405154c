//! Runs controllers against an API server: a queue each, and retries with back-off.

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    future::{self, BoxFuture, Shared},
    stream,
};
use kube::{
    Client,
    runtime::scheduler::{ScheduleRequest, scheduler},
};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{
    Hosted, Key, Outside, Watches,
    backlog::Backlog,
    cache::Caches,
    execute::Writer,
    gate::Gate,
    journal::Journal,
    limited::limited,
    metrics::{Metrics, Readings},
    runner::Runner,
    worker::{Outcome, STATUS_DELAY, Worker},
};

/// How many objects one controller works on at once.
const CONCURRENCY: usize = 16;
/// The same for the controllers of a failover, while many databases fail over. Their writes then share the API server with
/// those of hundreds of agents, and get a part in proportion to their number.
const RUSH_CONCURRENCY: usize = 64;
/// A pass over the whole fleet waits this long for further changes, or a large fleet would keep a thread from failovers.
const SURVEY_DELAY: Duration = Duration::from_millis(200);
/// The same while many databases fail over.
const RUSH_SURVEY_DELAY: Duration = Duration::from_secs(3);
/// A queue outlasts the Lease by so long. An overloaded API server takes that away for moments, and a pass over every
/// object each time would keep the manager from failovers.
const LAPSE: Duration = Duration::from_secs(30);

/// Controllers, and the caches that they share.
pub struct Host {
    outside: Outside,
    controllers: Vec<Arc<dyn Hosted>>,
    watches: Watches,
    caches: Arc<Caches>,
    gate: Arc<Gate>,
    publisher: Shared<BoxFuture<'static, ()>>,
}

impl Host {
    /// `instance` names this process in Events.
    pub fn new(
        client: Client,
        controllers: Vec<Arc<dyn Hosted>>,
        instance: &str,
        registry: &prometheus::Registry,
    ) -> prometheus::Result<Self> {
        let watches = Watches(controllers.iter().flat_map(|controller| controller.watched().0).collect());
        let (journal, publisher) = Journal::new(client.clone(), instance, Metrics::register(registry)?);
        let caches = Arc::<Caches>::default();
        registry.register(Box::new(Readings { caches: caches.clone(), controllers: controllers.clone() }))?;
        Ok(Self {
            gate: Arc::new(Gate::new(journal.rush.clone())),
            outside: Outside { namespace: client.default_namespace().to_owned(), client, config: None, journal },
            controllers,
            watches,
            caches,
            publisher: publisher.boxed().shared(),
        })
    }

    /// Names the manager's namespace, where that is not the client's default.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        namespace.clone_into(&mut self.outside.namespace);
        self
    }

    /// Says how the client connects. The chart controller passes that on to Helm.
    pub fn with_config(mut self, config: kube::Config) -> Self {
        self.outside.config = Some(Arc::new(config));
        self
    }

    /// Whether every cache has been filled.
    pub fn is_synced(&self) -> bool {
        self.caches.filled.borrow().len() == self.watches.0.len()
    }

    /// Runs until dropped. Controllers that need leader election run while `leading` is true.
    pub async fn run(self: Arc<Self>, leading: watch::Receiver<bool>) {
        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn(self.publisher.clone());
        for start in self.watches.0.values() {
            tasks.spawn(start(self.outside.client.clone(), self.caches.clone()));
        }
        // An empty cache would read as "everything is missing".
        let _ = self.caches.filled.subscribe().wait_for(|filled| filled.len() == self.watches.0.len()).await;
        tracing::info!("caches are filled");
        tasks.spawn(self.outside.journal.rush.clone().count_complaints(self.caches.clone()));
        for controller in &self.controllers {
            tasks.spawn(self.clone().supervise(controller.clone(), leading.clone()));
        }
        // None of them ends unless it is broken, and a manager without it should not go on.
        tasks.join_next().await;
    }

    async fn supervise(self: Arc<Self>, controller: Arc<dyn Hosted>, mut leading: watch::Receiver<bool>) {
        if controller.every_replica() {
            leading = watch::channel(true).1;
        }
        while leading.wait_for(|leading| *leading).await.is_ok() {
            if self.dispatch(controller.as_ref(), &mut leading).await.is_break() {
                return;
            }
        }
    }

    /// Passes over each object that may have changed, never twice at once. Continues once the Lease has been gone for
    /// [`LAPSE`], and breaks if the controller's companion ends.
    async fn dispatch(&self, controller: &dyn Hosted, leading: &mut watch::Receiver<bool>) -> ControlFlow<()> {
        let writer = Writer::new(self.outside.client.clone(), controller.name());
        let worker =
            &Worker { controller, caches: &self.caches, journal: &self.outside.journal, gate: &self.gate, writer };
        let keys = |within: Option<(&str, &str)>| controller.keys(&self.caches.world(), within);
        let depth = self.outside.journal.metrics.queued.with_label_values(&[controller.name()]);
        let backlog = Backlog::new(|| keys(None), depth);
        let changed = self.caches.listen(controller.watched()).map(|Key { namespace, group, .. }| {
            if namespace.is_empty() { backlog.sweep() } else { backlog.add(keys(Some((&namespace, &group)))) }
        });
        let after_change = |now| match (controller.fleet_wide(), self.outside.journal.rush.is_on(now)) {
            (false, _) => now,
            (true, false) => now + SURVEY_DELAY,
            (true, true) => now + RUSH_SURVEY_DELAY,
        };
        let at_once = stream::iter(backlog.sweep())
            .chain(changed.flat_map(stream::iter))
            .map(|message| ScheduleRequest { message, run_at: after_change(Instant::now()) });
        let (later, timers) = mpsc::unbounded();
        let mut queue = pin!(scheduler(stream::select(at_once, timers)));

        let mut passes = stream::FuturesUnordered::new();
        let writes = self.outside.journal.metrics.writes.with_label_values(&[controller.name()]);
        let client = limited(&self.outside.client, self.gate.clone(), writes);
        let outside = Outside { client, ..self.outside.clone() };
        let mut errands = Runner::new(outside.clone());
        let mut companion = controller.accompany(outside.clone());
        let mut running = HashSet::<Key>::new();
        let mut status_due = HashMap::<Key, (Instant, bool)>::new();
        let is_held = |(due, prompt): (Instant, bool), now| !prompt && self.outside.journal.rush.holds(due, now);
        let mut backoffs = HashMap::<Key, ExponentialBackoff>::new();
        loop {
            if !*leading.borrow() {
                let unfinished = running.drain().chain(errands.abandon());
                for message in unfinished {
                    let _ = later.unbounded_send(ScheduleRequest { message, run_at: Instant::now() });
                }
                passes.clear();
                drop(companion);
                if !timeout(LAPSE, leading.wait_for(|leading| *leading)).await.is_ok_and(|back| back.is_ok()) {
                    return ControlFlow::Continue(());
                }
                companion = controller.accompany(outside.clone());
            }
            let next = {
                let is_urgent = controller.every_replica() && self.outside.journal.rush.is_on(Instant::now());
                let has_room = running.len() < if is_urgent { RUSH_CONCURRENCY } else { CONCURRENCY };
                let mut free = queue.as_mut().hold_unless(|key| has_room && !running.contains(key));
                tokio::select! {
                    Some(key) = free.next() => future::Either::Left(key),
                    Some(ended) = passes.next() => future::Either::Right(ended),
                    Some(ended) = errands.next() => {
                        let _ = later.unbounded_send(ScheduleRequest { message: ended.key.clone(), run_at: Instant::now() });
                        self.caches.answer(controller, ended);
                        continue;
                    }
                    () = &mut companion => return ControlFlow::Break(()),
                    true = leading.wait_for(|leading| !leading).map(|lost| lost.is_ok()) => continue,
                }
            };
            match next {
                future::Either::Left(key) => {
                    let now = Instant::now();
                    let due = status_due.get(&key).is_some_and(|due| due.0 <= now && !is_held(*due, now));
                    for message in backlog.take(&key) {
                        let _ = later.unbounded_send(ScheduleRequest { message, run_at: after_change(now) });
                    }
                    running.insert(key.clone());
                    passes.push(async move {
                        let mut asked = Vec::new();
                        (worker.pass(&key, due, &mut asked).await, key, asked)
                    });
                }
                future::Either::Right((outcome, key, asked)) => {
                    asked.into_iter().for_each(|(uid, errand)| errands.start(&key, &uid, errand));
                    running.remove(&key);
                    let now = Instant::now();
                    let again = match outcome {
                        Outcome::StatusDeferred { delay, prompt } => {
                            backoffs.remove(&key);
                            let due = status_due.entry(key.clone()).or_insert((now + delay, prompt));
                            *due = ((now + delay).min(due.0), prompt);
                            Some(if is_held(*due, now) { after_change(now).max(now + STATUS_DELAY) } else { due.0 })
                        }
                        Outcome::Failed => {
                            backoffs.entry(key.clone()).or_insert_with(backoff).next().map(|wait| now + wait)
                        }
                        Outcome::Done(wake_after) => {
                            status_due.remove(&key);
                            backoffs.remove(&key);
                            wake_after.map(|wait| now + wait)
                        }
                    };
                    if let Some(run_at) = again {
                        let _ = later.unbounded_send(ScheduleRequest { message: key, run_at });
                    }
                }
            }
        }
    }
}

fn backoff() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(15))
        .with_jitter()
        .without_max_times()
        .build()
}
