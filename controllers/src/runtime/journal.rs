//! What controllers tell people beside a status: logs, Events and metrics.

use std::sync::{Arc, Mutex, PoisonError};

use futures::{StreamExt, channel::mpsc, stream::FusedStream};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder, Reporter},
};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{CALL_DEADLINE, Note, Target, metrics::Metrics, rush::Rush, worker::STATUS_DELAY};

/// The most bytes in an Event's note.
const NOTE_LIMIT: usize = 1024;
/// So many Events wait to be published. Further ones are only logged.
const WAITING: usize = 2048;
/// So many are published at once.
const AT_ONCE: usize = 4;
/// A recorder keeps each Event for six minutes, to count repeats, and walks them all for each new one. So it is replaced
/// after so many.
const RECORDER_LIFE: usize = 512;

/// An Event, what it is about, and when it is due.
type Entry = (Event, ObjectReference, Instant);

#[derive(Clone)]
pub(crate) struct Journal {
    /// One for all, as each sender may add one entry to a full queue.
    outbox: Arc<Mutex<mpsc::Sender<Entry>>>,
    pub(crate) metrics: Metrics,
    pub(super) rush: Rush,
}

impl Journal {
    /// Also gives the task that publishes its Events. `instance` names this process in them.
    pub(super) fn new(client: Client, instance: &str, metrics: Metrics) -> (Self, impl Future<Output = ()> + use<>) {
        let reporter = Reporter { controller: "shoal.dev/manager".into(), instance: Some(instance.into()) };
        let ((outbox, entries), rush) = (mpsc::channel(WAITING), Rush::default());
        let publisher = publish_all(client, reporter, entries, rush.clone());
        (Self { outbox: Arc::new(Mutex::new(outbox)), metrics, rush }, publisher)
    }

    /// Logs an Event and publishes it in the background. One that is lost is not missed.
    pub(crate) fn publish(&self, controller: &'static str, about: &Target, type_: EventType, note: &Note) {
        let (reason, message) = (note.reason.as_str(), note.message.as_str());
        if message.is_empty() {
            return;
        }
        tracing::info!(controller, namespace = about.namespace, object = %about, reason, "{message}");
        let event = Event {
            type_,
            reason: reason.into(),
            note: Some(message[..message.floor_char_boundary(NOTE_LIMIT)].into()),
            // The recorder merges Events that differ only in their notes, and would keep the first note.
            action: format!("{controller}/{}", shoal_api::digest(message)),
            secondary: None,
        };
        let entry = (event, about.reference(), Instant::now() + STATUS_DELAY);
        let _ = self.outbox.lock().unwrap_or_else(PoisonError::into_inner).try_send(entry);
    }
}

async fn publish_all(client: Client, reporter: Reporter, mut entries: mpsc::Receiver<Entry>, rush: Rush) {
    while !entries.is_terminated() {
        let recorder = Recorder::new(client.clone(), reporter.clone());
        let publish = |entry| publish_one(&recorder, entry, &rush);
        entries.by_ref().take(RECORDER_LIFE).for_each_concurrent(AT_ONCE, publish).await;
    }
}

async fn publish_one(recorder: &Recorder, (event, about, due): Entry, rush: &Rush) {
    sleep_until(due).await;
    while rush.holds(due, Instant::now()) {
        sleep(STATUS_DELAY).await;
    }
    if let Ok(Err(error)) = timeout(CALL_DEADLINE, recorder.publish(&event, &about)).await {
        tracing::debug!(%error, "an Event was not published");
    }
}
