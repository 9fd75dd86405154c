//! Archives the log as the engine finishes each segment.
//!
//! Every member has its engine keep a segment until it has seen it in the store. The leader uploads at once, and a replica
//! only what stays missing, so that losing the leader leaves no gap and a healthy database uploads nothing twice.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use chrono::{SubsecRound, Utc};
use shoal_api::{ArchiveOrder, JobReport, LogReport, Point, Position, Span, bounded_message, names::keys};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Archivist, Duty, RETRY_PAUSE, access,
    worker::{Finished, Job, Shipment},
};
use crate::engine::Log;

/// A failover has the processors to itself for so long.
const SETTLE: Duration = Duration::from_secs(1);
/// The longest between two tries, and between two looks of a replica's.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Archiving has stopped when no segment arrives for the Plan's delay, or for this long if that is shorter.
const LEAST_PATIENCE: Duration = Duration::from_secs(15);
/// A problem's wording is not replaced more often, since each change is a write.
const PROBLEM_PERIOD: Duration = Duration::from_secs(60);

/// One duty's archiving.
struct Shipper<'a, L> {
    archivist: &'a Archivist,
    log: &'a L,
    duty: &'a Duty,
    delay: Duration,
    /// The store has every segment before this that it ever will.
    cursor: Option<u64>,
    report: LogReport,
    /// When `report.until` is next to be published.
    quiet_until: Instant,
    failures: u32,
    problem_at: Instant,
    /// The last mark that was set, and where.
    mark: Option<(String, u64)>,
}

impl Archivist {
    pub(super) async fn ship(self: Arc<Self>, log: impl Log) {
        let state = || (self.duty.borrow().clone(), self.order(|spec| Some(spec.archive.clone())));
        let mut may_hold = true;
        loop {
            let now = state();
            self.behind_since.send_replace(None);
            let serve = async {
                match &now {
                    (Some(duty), Some(Some(order))) => {
                        may_hold = true;
                        match self.serve(&log, duty, order).await {}
                    }
                    (Some(_), Some(None)) if may_hold => {
                        sleep(SETTLE).await;
                        while log.let_go().await.is_err() {
                            sleep(LONGEST_PAUSE).await;
                        }
                        may_hold = false;
                        self.say(|report| report.log = None);
                    }
                    _ => {}
                }
                std::future::pending().await
            };
            tokio::select! {
                () = serve => {}
                () = self.change_of(&now, state) => {}
            }
        }
    }

    async fn serve(&self, log: &impl Log, duty: &Duty, order: &ArchiveOrder) -> Infallible {
        sleep(SETTLE).await;
        let mut shipper = Shipper {
            archivist: self,
            log,
            duty,
            delay: order.delay.0,
            cursor: None,
            report: LogReport { term: duty.term, ..Default::default() },
            quiet_until: Instant::now(),
            failures: 0,
            problem_at: Instant::now(),
            mark: None,
        };
        loop {
            self.behind_since.send_modify(|since| _ = since.get_or_insert_with(Instant::now));
            match shipper.round().await {
                Ok(()) => {
                    self.behind_since.send_replace(None);
                    shipper.rest().await;
                }
                Err(error) => shipper.fail(&error).await,
            }
        }
    }
}

impl<L: Log> Shipper<'_, L> {
    fn asked_mark(&self) -> Option<String> {
        self.archivist.order(|spec| spec.mark.clone()).filter(|_| self.duty.leading)
    }

    fn publish(&mut self) {
        // The next one is due before the published time is as old as the delay, and each is a write.
        let age = self.report.until.and_then(|until| (Utc::now() - until).to_std().ok()).unwrap_or_default();
        self.quiet_until = Instant::now() + (self.delay * 2 / 3).saturating_sub(age);
        self.archivist.say(|report| report.log = self.duty.leading.then(|| self.report.clone()));
    }

    async fn round(&mut self) -> Result<()> {
        if self.cursor.is_none() || self.failures > 0 {
            self.log.hold(self.cursor).await?;
        }
        if let Some(id) = self.asked_mark().filter(|id| self.mark.as_ref().is_none_or(|(done, _)| done != id)) {
            self.mark = Some((id, self.log.mark().await?));
        }
        let marked = self.mark.as_ref().map_or(0, |(_, offset)| *offset);
        let to = marked.max(*self.archivist.finished.borrow());
        let before = self.report.clone();
        if self.cursor.is_none_or(|cursor| cursor < to) {
            let finished = self.send(to).await?;
            self.log.hold(Some(finished.end.offset)).await?;
            self.cursor = Some(finished.end.offset);
            self.report.until = finished.until.or(self.report.until);
            self.report.gap_at = finished.gap.then(|| Utc::now().trunc_subsecs(3)).or(self.report.gap_at);
        }
        (self.failures, self.report.problem) = (0, None);

        let reached = self.mark.clone().filter(|(_, offset)| Some(*offset) <= self.cursor).map(|(id, offset)| {
            let position = Position { term: self.duty.term, offset };
            JobReport { id, result: Some(Point { line: self.duty.line.clone(), position }), ..Default::default() }
        });
        let published = self.archivist.report.borrow().clone();
        let is_urgent = before.gap_at != self.report.gap_at
            || published.log.as_ref().is_some_and(|log| log.problem.is_some())
            || (reached.is_some() && reached != published.mark);
        if is_urgent || (Instant::now() >= self.quiet_until && published.log.as_ref() != Some(&self.report)) {
            self.publish();
            self.archivist.say(|report| report.mark = reached);
        }
        Ok(())
    }

    /// Runs one shipment, and says so if it stands still.
    async fn send(&self, to: u64) -> Result<Finished> {
        let Duty { line, term, leading } = self.duty.clone();
        let job =
            Job::Ship(Shipment { line, term, from: self.cursor, to, grace: (!leading).then_some(self.delay * 2) });
        let (moved, patience) = (Notify::new(), self.delay.max(LEAST_PATIENCE));
        let watch = async {
            while timeout(patience, moved.notified()).await.is_ok() {}
            let problem = format!("the store has taken no log for {}", Span(patience));
            self.archivist.say(|report| {
                if let Some(log) = report.log.as_mut().filter(|_| leading) {
                    log.problem.get_or_insert(problem);
                }
            });
            std::future::pending().await
        };
        tokio::select! {
            finished = self.archivist.run(keys::ARCHIVE, &job, |_| moved.notify_one()) => finished,
            never = watch => never,
        }
    }

    /// One failure is usual, as when credentials have just been renewed.
    async fn fail(&mut self, error: &anyhow::Error) {
        self.failures += 1;
        if self.failures > 1 && (self.report.problem.is_none() || self.problem_at.elapsed() >= PROBLEM_PERIOD) {
            (self.report.problem, self.problem_at) = (Some(bounded_message(format!("{error:#}"))), Instant::now());
            self.publish();
        }
        sleep((RETRY_PAUSE * self.failures).min(LONGEST_PAUSE).min(self.delay)).await;
    }

    /// Waits for something to do.
    async fn rest(&self) {
        if !self.duty.leading {
            sleep(self.delay.min(LONGEST_PAUSE)).await;
        }
        let (mut finished, marked) = (self.archivist.finished.subscribe(), self.mark.clone());
        let is_unpublished = self.duty.leading && self.archivist.report.borrow().log.as_ref() != Some(&self.report);
        let is_behind = marked.as_ref().is_some_and(|(_, offset)| Some(*offset) > self.cursor);
        let is_asked = || self.asked_mark().is_some_and(|id| marked.as_ref().is_none_or(|(done, _)| *done != id));
        tokio::select! {
            _ = finished.wait_for(|finished| is_behind || Some(*finished) > self.cursor) => return,
            () = self.archivist.change_of(&false, is_asked) => return,
            () = sleep_until(self.quiet_until), if is_unpublished => return,
            () = sleep(access::REFRESH), if self.duty.leading => {}
        }
        // A leader whose namespace is deleted loses the Secret first, and still has its last commits to archive.
        self.archivist.access.refresh().await;
    }
}
