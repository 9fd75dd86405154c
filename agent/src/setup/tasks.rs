//! When the engine's steward is set to work, and what is reported of it.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use backon::{BackoffBuilder, ExponentialBuilder};
use chrono::{SubsecRound, Utc};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use shoal_api::{Applied, ImportOrder, ImportReport, ImportStage, LogicalDatabase, SetupReport, Term, bounded_message};
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{Arrangement, notices};
use crate::{
    api::{Heard, amend},
    duty::Duty,
    engine::{Import, Steward},
    findings, secrets, space,
};

/// How often a leader looks for what has been changed behind its back, or made by a role that it did not know of.
const REVIEW: Duration = Duration::from_secs(300);
/// A failover has the processors to itself for so long.
const AFTER_FAILOVER: Duration = Duration::from_secs(1);
const IMPORT_PAUSE: Duration = Duration::from_secs(3);

/// The member's duty and what is in force, while it serves.
pub(super) type Current = Option<(Duty, Arc<Arrangement>)>;

pub(super) struct Tasks<S> {
    pub(super) steward: S,
    pub(super) secrets: Api<Secret>,
    pub(super) current: watch::Receiver<Current>,
    pub(super) report: watch::Sender<SetupReport>,
    /// An import has reached another stage, and may have made its database.
    pub(super) imported: Notify,
}

fn pauses(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times().build()
}

fn leading(current: &Current) -> Option<(Term, &Arc<Arrangement>)> {
    current.as_ref().filter(|(duty, _)| duty.leading).map(|(duty, arrangement)| (duty.term, arrangement))
}

impl<S: Steward> Tasks<S> {
    /// Runs `work` on what `pick` gives, and cancels it and begins again whenever that changes.
    async fn for_each<T: Clone + PartialEq, F: Future<Output = ()>>(
        &self,
        pick: impl Fn(&Current) -> T,
        work: impl Fn(T) -> F,
    ) {
        let mut current = self.current.clone();
        loop {
            let picked = pick(&current.borrow());
            let work = async {
                work(picked.clone()).await;
                std::future::pending().await
            };
            tokio::select! {
                () = work => {}
                changed = current.wait_for(|current| pick(current) != picked) => if changed.is_err() { return },
            }
        }
    }

    /// Carries out each `flush`. One that fails is reported as done too, since it only saves time.
    pub(super) async fn flush(&self, mut heard: watch::Receiver<Heard>) {
        let order = |heard: &Heard| heard.member.as_ref()?.spec.flush;
        let mut done = None;
        while let Ok(asked) =
            heard.wait_for(|heard| order(heard).is_some() && order(heard) != done).await.map(|heard| order(&heard))
        {
            if let Err(error) = self.steward.flush().await {
                tracing::warn!("{error:#}");
            }
            done = asked;
            amend(&self.report, |report| report.flushed = done);
        }
    }

    /// Carries out each `verify` once, as soon as the member serves. One that fails is tried again.
    pub(super) async fn verify(&self, mut heard: watch::Receiver<Heard>) {
        let order = |heard: &Heard| heard.member.as_ref()?.spec.verify.clone().filter(|id| !findings::is_verified(id));
        while let Ok(asked) = heard.wait_for(|heard| order(heard).is_some()).await.map(|heard| order(&heard)) {
            let Some(asked) = asked else { continue };
            let _ = self.current.clone().wait_for(Option::is_some).await;
            let verified = async {
                self.steward.verify().await?;
                spawn_blocking(move || findings::set_verified(&asked)).await?
            };
            if let Err(error) = verified.await {
                tracing::warn!("cannot verify the data: {error:#}");
                sleep(REVIEW).await;
            }
        }
    }

    /// A leader's work on databases and Users. A change waits for the pass under way, whose statements would run on.
    pub(super) async fn apply(&self) {
        let work = |term: Option<Term>| async move {
            let Some(term) = term else {
                return amend(&self.report, |report| (report.applied, report.users) = (None, Vec::new()));
            };
            if term > Term::FIRST {
                sleep(AFTER_FAILOVER).await;
            }
            let (mut current, mut level, mut retries) = (self.current.clone(), space::level(), None);
            let mut noticed = notices::latest();
            loop {
                let Some(arrangement) = leading(&current.borrow_and_update()).map(|(_, one)| one.clone()) else {
                    return;
                };
                let (applied, users) = self.pass(&arrangement).await;
                let has_problem = applied.iter().chain(&users).any(|applied| applied.problem.is_some());
                // What goes wrong only once, such as a wait for a lock, is not worth a tenant's notice.
                if !has_problem || retries.is_some() {
                    amend(&self.report, |report| {
                        (report.applied, report.users) =
                            (applied.filter(|_| arrangement.setup.revision.is_some()), users)
                    });
                }
                retries = has_problem
                    .then(|| retries.take().unwrap_or_else(|| pauses(Duration::from_millis(500), REVIEW / 10)));
                tokio::select! {
                    () = sleep(retries.as_mut().and_then(Iterator::next).unwrap_or(REVIEW)) => {}
                    () = self.imported.notified() => {}
                    Ok(()) = level.changed() => {}
                    Ok(()) = noticed.changed() => {}
                    Ok(()) = current.changed() => {}
                }
            }
        };
        self.for_each(|current| leading(current).map(|(term, _)| term), work).await;
    }

    async fn pass(&self, arrangement: &Arrangement) -> (Option<Applied>, Vec<Applied>) {
        let (problems, users) = match self.steward.apply(arrangement).await {
            Ok(done) => (done.problems, done.users),
            Err(error) => (vec![format!("{error:#}")], Vec::new()),
        };
        problems.iter().for_each(|problem| tracing::warn!("{problem}"));
        let problems = [arrangement.refusals.clone(), problems].concat();
        let problem = (!problems.is_empty()).then(|| bounded_message(problems.join("; ")));
        (Some(Applied { revision: arrangement.setup.revision.clone().unwrap_or_default(), problem }), users)
    }

    /// Every member ends the sessions that have lost their rights, once the leader's change has reached it.
    pub(super) async fn sweep(&self) {
        let pick = |current: &Current| current.as_ref().and_then(|(_, arrangement)| arrangement.users.clone());
        let work = |users: Option<_>| async move {
            let Some(users) = users else { return };
            let mut was_settled = false;
            for pause in pauses(Duration::from_millis(200), Duration::from_secs(10)) {
                sleep(pause).await;
                let swept = self.steward.sweep(&users).await.inspect_err(|error| tracing::warn!("{error:#}"));
                // A login that was under way shows only on a second look.
                if std::mem::replace(&mut was_settled, swept.is_ok_and(|is_settled| is_settled)) && was_settled {
                    return;
                }
            }
        };
        self.for_each(pick, work).await;
    }

    /// Turning `follow` off lets a step that is under way finish.
    pub(super) async fn import(&self) {
        let pick =
            |current: &Current| leading(current).filter(|(_, one)| one.setup.import.is_some()).map(|(term, _)| term);
        let work = |term: Option<Term>| async move {
            let (mut current, mut retries) = (self.current.clone(), pauses(IMPORT_PAUSE, REVIEW * 4));
            loop {
                let setup =
                    leading(&current.borrow_and_update()).map(|(_, one)| one.setup.clone()).filter(|_| term.is_some());
                let Some((order, target)) =
                    setup.and_then(|setup| setup.import.clone().zip(setup.kept_databases().into_iter().next()))
                else {
                    return amend(&self.report, |report| report.import = None);
                };
                let mut report = self.import_step(&order, &target).await;
                let is_done = report.stage == ImportStage::Done;
                report.finished_at = is_done.then(|| Utc::now().trunc_subsecs(0));
                // A copy that fails has read the source, perhaps for hours.
                let is_costly =
                    report.stage == ImportStage::Copying && report.lag_bytes.is_none() && report.problem.is_some();
                self.tell(report);
                if is_done {
                    return;
                }
                let _ = timeout(is_costly.then(|| retries.next()).flatten().unwrap_or(IMPORT_PAUSE), current.changed())
                    .await;
            }
        };
        self.for_each(pick, work).await;
    }

    fn tell(&self, new: ImportReport) {
        amend(&self.report, |report| {
            if report.import.as_ref().is_none_or(|old| old.stage != new.stage) {
                self.imported.notify_one();
            }
            report.import = Some(new);
        });
    }

    async fn import_step(&self, order: &ImportOrder, target: &LogicalDatabase) -> ImportReport {
        let missing = || format!("source.external names Secret {}, which is not in this namespace", order.secret);
        let source = secrets::fetch(&self.secrets, &order.secret).await.and_then(|found| found.with_context(missing));
        let doing = |stage, doing: &str| {
            let before = self.report.borrow().import.clone().filter(|before| before.stage == stage);
            self.tell(ImportReport {
                stage,
                doing: doing.into(),
                problem: before.and_then(|before| before.problem),
                ..Default::default()
            });
        };
        self.steward.import(Import { order, target, source, doing: &doing }).await.unwrap_or_else(|error| {
            let before = self.report.borrow().import.clone().unwrap_or_default();
            ImportReport { problem: Some(bounded_message(format!("{error:#}"))), lag_bytes: None, ..before }
        })
    }
}
