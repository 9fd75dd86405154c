//! Carries out one controller's passes: the plan, its writes, and then the status.

use std::{panic::AssertUnwindSafe, task::Poll, time::Duration};

use chrono::Utc;
use kube::runtime::events::EventType;
use shoal_api::{Formation, Pooler, Time};
use tokio::time::Instant;

use super::{
    Hosted, Key, Pass, Pending, Target, Verdict, World, Write,
    cache::Caches,
    execute::{Failure, Writer},
    gate::{Gate, Place},
    journal::Journal,
};

/// A status that says "waiting" is written this long after it changes. A burst of changes then costs one write, and a
/// failover is over before its side effects are reported.
pub(super) const STATUS_DELAY: Duration = Duration::from_secs(1);
/// Any other status has someone waiting for it, and is held back only for the events that come with it.
const RESULT_DELAY: Duration = Duration::from_millis(100);

/// How a pass ended.
pub(super) enum Outcome {
    Done(Option<Duration>),
    StatusDeferred { delay: Duration, prompt: bool },
    Failed,
}

pub(super) struct Worker<'a> {
    pub(super) controller: &'a dyn Hosted,
    pub(super) caches: &'a Caches,
    pub(super) journal: &'a Journal,
    pub(super) gate: &'a Gate,
    pub(super) writer: Writer,
}

/// What was decided about one object.
struct Planned {
    target: Target,
    began: Time,
    pass: Pass,
}

/// Whether a pass writes its status, if it has one, or leaves that to a later pass.
fn is_status_due(pass: &Pass, has_waited: bool) -> bool {
    has_waited || pass.timings.iter().any(|timing| !timing.with_writes)
}

/// Whether its database's clients may be waiting, as behind a paused pooler, for what any controller does next.
pub(super) fn is_under_operation(world: &World, key: &Key) -> bool {
    let (formations, poolers) =
        (world.group::<Formation>(&key.namespace, &key.group), world.group::<Pooler>(&key.namespace, &key.group));
    formations.iter().any(|formation| formation.status.as_ref().is_some_and(|status| status.operation.is_some()))
        || poolers.iter().any(|pooler| pooler.spec.pause.is_some())
}

impl Worker<'_> {
    /// `has_waited` says that its status has been held back long enough. `asked` gets its errands, each with the UID of
    /// the object.
    pub(super) async fn pass(&self, key: &Key, has_waited: bool, asked: &mut Vec<(String, Pending)>) -> Outcome {
        let _timer = self.journal.metrics.latency.with_label_values(&[self.controller.name()]).start_timer();
        match self.take_turn(key, has_waited).await {
            Ok((planned, None)) => self.carry_out(key, planned, has_waited, asked).await,
            Ok((planned, Some(place))) => place.hold_for(self.carry_out(key, planned, has_waited, asked)).await,
            Err(outcome) => outcome,
        }
    }

    /// A plan, and a place at the gate if it needs one.
    async fn take_turn(&self, key: &Key, has_waited: bool) -> Result<(Planned, Option<Place<'_>>), Outcome> {
        let planned = self.plan(key, None)?;
        let writes = |pass: &Pass| !pass.writes.is_empty() || pass.status.is_some() && is_status_due(pass, has_waited);
        let is_urgent = || self.controller.every_replica() || is_under_operation(&self.caches.world(), key);
        if !writes(&planned.pass) || is_urgent() {
            return Ok((planned, None));
        }
        let mut entering = std::pin::pin!(self.gate.enter());
        if let Poll::Ready(place) = futures::poll!(&mut entering) {
            return Ok((planned, Some(place)));
        }
        let place = entering.await;
        // What was decided before the wait may be needless by now, or refused as stale.
        Ok((self.plan(key, None)?, Some(place)))
    }

    /// The error is how a pass ends that has no plan.
    fn plan(&self, key: &Key, failure: Option<Verdict>) -> Result<Planned, Outcome> {
        let (name, world, began) = (self.controller.name(), self.caches.world(), Utc::now());
        let target = self.controller.target(&world, key).ok_or(Outcome::Done(None))?;
        // One object's fault must not end the process that fails every other database over.
        let pass = std::panic::catch_unwind(AssertUnwindSafe(|| self.controller.plan(&world, key, began, failure)));
        drop(world);
        self.caches.tidy();
        pass.map(|pass| Planned { target, began, pass }).map_err(|_| {
            tracing::error!(controller = name, namespace = key.namespace, object = key.name, "a decision panicked");
            self.journal.metrics.passes.with_label_values(&[name, "error"]).inc();
            Outcome::Failed
        })
    }

    async fn write(&self, write: Write) -> Result<Target, Failure> {
        if self.writer.is_futile(&write) {
            return Err(Failure::Stale);
        }
        self.journal.metrics.writes.with_label_values(&[self.controller.name()]).inc();
        self.writer.write(write).await
    }

    async fn carry_out(
        &self,
        key: &Key,
        Planned { target, began, mut pass }: Planned,
        has_waited: bool,
        asked: &mut Vec<(String, Pending)>,
    ) -> Outcome {
        let (name, journal) = (self.controller.name(), self.journal);
        let complain = |verdict: &Verdict, what: &str| {
            let error = verdict.note().message.as_str();
            tracing::warn!(controller = name, namespace = key.namespace, object = key.name, error, "{what}");
        };
        asked.extend(pass.errands.drain(..).filter_map(|errand| Some((target.uid.clone()?, errand))));

        let (mut failure, mut stale, mut rewrote_primary) = (None, false, false);
        for next in std::mem::take(&mut pass.writes) {
            match self.write(next).await {
                Ok(written) => rewrote_primary |= written == target,
                Err(Failure::Stale) => stale = true,
                Err(Failure::Reported(verdict)) => failure = failure.or(Some(verdict)),
            }
        }
        let mut failed = failure.is_some();
        if let Some(verdict) = failure {
            complain(&verdict, "a write failed");
            let Ok(anew) = self.plan(key, Some(verdict)) else { return Outcome::Failed };
            pass = anew.pass;
        } else if !stale {
            pass.events.iter().for_each(|note| journal.publish(name, &target, EventType::Normal, note));
        }

        // After a write to the object itself, the status is left to the pass that this write causes.
        let status = pass.status.take().filter(|_| failed || !(stale || rewrote_primary));
        let deferred = status.is_some() && !failed && !is_status_due(&pass, has_waited);
        if let Some(status) = status.filter(|_| !deferred) {
            let written = self.write(status).await;
            for note in pass.warnings.iter().filter(|_| written.is_ok()) {
                journal.publish(name, &target, EventType::Warning, note);
            }
            match (written, &pass.news) {
                (Ok(_), Some(Verdict::Stalled(note))) => journal.publish(name, &target, EventType::Warning, note),
                (Ok(_), Some(verdict)) => journal.publish(name, &target, EventType::Normal, verdict.note()),
                (Ok(_), None) => {}
                (Err(Failure::Stale), _) => stale = true,
                (Err(Failure::Reported(verdict)), _) => {
                    complain(&verdict, "no status written");
                    failed = true;
                }
            }
        }

        let (result, outcome) = match (failed, stale) {
            (true, _) => ("error", Outcome::Failed),
            (_, true) => ("stale", Outcome::Failed),
            _ => ("ok", self.conclude(&pass, began, deferred)),
        };
        journal.metrics.passes.with_label_values(&[name, result]).inc();
        outcome
    }

    fn conclude(&self, pass: &Pass, began: Time, deferred: bool) -> Outcome {
        for timing in &pass.timings {
            let ended = if timing.with_writes { Utc::now() } else { began };
            self.journal.rush.count_step(Instant::now());
            self.journal.metrics.stage(timing.stage, ended - timing.since);
        }
        let delay = if pass.waiting { STATUS_DELAY } else { RESULT_DELAY };
        if deferred { Outcome::StatusDeferred { delay, prompt: pass.prompt } } else { Outcome::Done(pass.wake_after) }
    }
}
