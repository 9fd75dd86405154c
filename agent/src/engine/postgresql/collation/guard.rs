//! Decides whether a replica may admit clients, and keeps a leader's finding current. The checks run in the background.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{Libraries, Occasion, Record, catalog, faults};
use crate::engine::postgresql::{CHORE_PERIOD, Postgres, config::Role, session::Session};

/// How long opening waits for a check that is under way. The agent's loop must stay free for an election.
const OPEN_PATIENCE: Duration = Duration::from_millis(250);
/// A check is repeated after at least so many times its own duration.
const PACE: u32 = 20;

#[derive(Default)]
pub(in crate::engine::postgresql) struct Guard {
    /// Those of the leader that this replica follows.
    leader: Option<Libraries>,
    /// Whether `last` and `task` are a leader's.
    is_leading: bool,
    last: Option<Verdict>,
    task: JoinSet<Verdict>,
    due: Option<Instant>,
}

#[derive(Default)]
struct Verdict {
    /// This image's libraries, if the check got that far.
    own: Option<Libraries>,
    /// Why the replica must admit no client.
    refusal: Option<String>,
    /// When to check again, if the outcome can change.
    due: Option<Instant>,
}

impl Guard {
    /// How thoroughly a member that has just become the leader must check its data.
    pub(in crate::engine::postgresql) fn occasion(&self) -> Occasion {
        let is_cleared = self.last.as_ref().is_some_and(|last| last.own.is_some() && last.refusal.is_none());
        if is_cleared { Occasion::Failover } else { Occasion::Start }
    }

    /// The server has stopped, and may come back with another copy of the data.
    pub(in crate::engine::postgresql) fn forget_run(&mut self) {
        *self = Self { leader: self.leader.take(), ..Self::default() };
    }

    fn conclude(&mut self, verdict: Verdict) {
        (self.due, self.last) = (verdict.due, Some(verdict));
    }

    fn begin_check(&mut self) {
        let (leader, is_leading, began) = (self.leader.clone().unwrap_or_default(), self.is_leading, Instant::now());
        self.due = None;
        self.task.spawn(async move {
            let mut verdict = Verdict::default();
            let checked = if is_leading { faults::review().await } else { check_replica(&leader, &mut verdict).await };
            let is_unsettled = checked.unwrap_or_else(|error| {
                tracing::warn!("cannot check the collations: {error:#}");
                true
            });
            Verdict { due: is_unsettled.then(|| Instant::now() + CHORE_PERIOD.max(began.elapsed() * PACE)), ..verdict }
        });
    }
}

/// Returns whether the outcome can change, as when the leader creates the first index that needs a differing library.
async fn check_replica(leader: &Libraries, verdict: &mut Verdict) -> Result<bool> {
    let session = Session::local().await?;
    let (own, record) = tokio::try_join!(Libraries::of(&session), Record::load(&session))?;
    let differing = &record.libraries.changed_in(&own) | &leader.changed_in(&own);
    let unknown = own.changed_in(leader);
    let advice = "so this replica admits no client. It needs the image that the leader has";
    for database in catalog::databases(&session).await?.into_iter().filter(|database| database.allows_connections) {
        let name = &database.name;
        let cause = async {
            let mut missing = catalog::missing(&session, &database.locales).await?;
            if missing.is_empty() {
                let inside = catalog::enter(name).await?;
                // The leader gives no version for a library that has none, such as musl, or that nothing used when it was asked.
                let mut differing = differing.clone();
                if !unknown.is_empty() {
                    differing.extend(
                        catalog::outdated_libraries(&inside).await?.into_iter().filter(|one| unknown.contains(one)),
                    );
                }
                if !differing.is_empty()
                    && let Some(first) = catalog::dependents(&inside, &differing).await?.first()
                {
                    return Ok(Some(format!(
                        "its image has another version of {} than {} of database {name} was built with",
                        Vec::from_iter(differing.iter().cloned()).join(" and "),
                        catalog::name_of(&inside, first.oid).await?
                    )));
                }
                missing = catalog::missing_for_collations(&inside).await?;
            }
            anyhow::Ok(missing.first().map(|locale| format!("its image lacks the locale {locale} of database {name}")))
        };
        let cause = match cause.await {
            Ok(cause) => cause,
            // With the leader's libraries, it can do no worse than the leader in a database that cannot be read.
            Err(_) if differing.is_empty() => None,
            Err(error) => {
                Some(format!("its image sorts text differently, and database {name} cannot be checked: {error:#}"))
            }
        };
        if let Some(cause) = cause {
            verdict.refusal = Some(format!("{cause}, {advice}"));
            break;
        }
    }
    verdict.own = Some(own);
    faults::set_finding(verdict.refusal.clone())?;
    Ok(!differing.is_empty() || verdict.refusal.is_some())
}

impl Postgres {
    /// Learns the libraries of the leader that it is about to follow. If they are new to it, that leader may be rebuilding
    /// indexes, so the replica closes until it has checked.
    pub(in crate::engine::postgresql) async fn expect_libraries(&mut self, leader: Libraries) -> Result<()> {
        if self.collation.leader.as_ref() != Some(&leader) {
            if self.collation.last.as_ref().and_then(|last| last.own.as_ref()) != Some(&leader) {
                self.close_replica().await?;
            }
            self.collation = Guard { leader: Some(leader), due: Some(Instant::now()), ..Guard::default() };
        }
        Ok(())
    }

    /// Fails unless the member may admit clients. A leader may, since it has [repaired](super::repair) its data.
    pub(in crate::engine::postgresql) async fn check_collations(&mut self) -> Result<()> {
        let guard = &mut self.collation;
        if matches!(self.config.role, Role::Leader { .. }) {
            *guard = Guard { is_leading: true, due: Some(Instant::now() + CHORE_PERIOD), ..Guard::default() };
            return Ok(());
        }
        if guard.last.as_ref().is_none_or(|last| last.own.is_none()) {
            if guard.task.is_empty() {
                guard.begin_check();
            }
            if let Ok(Some(verdict)) = timeout(OPEN_PATIENCE, guard.task.join_next()).await {
                guard.conclude(verdict?);
            }
        }
        let last = guard.last.as_ref();
        if let Some(refusal) = last.and_then(|last| last.refusal.as_ref()) {
            bail!("{refusal}");
        }
        ensure!(
            last.is_some_and(|last| last.own.is_some()),
            "it is checking its indexes against its image's ICU and libc"
        );
        Ok(())
    }

    /// Collects a check's result and starts the next when it is due. It never waits for one.
    pub(in crate::engine::postgresql) async fn guard_collations(&mut self) {
        let is_answering = self.server.as_ref().is_some_and(|server| server.sample().is_some());
        let guard = &mut self.collation;
        if let Some(Ok(verdict)) = guard.task.try_join_next() {
            guard.conclude(verdict);
        }
        let has_role = guard.is_leading == matches!(self.config.role, Role::Leader { .. });
        if is_answering && has_role && guard.task.is_empty() && guard.due.is_some_and(|due| Instant::now() >= due) {
            guard.begin_check();
        }
        if guard.last.as_ref().is_some_and(|last| last.refusal.is_some())
            && let Err(error) = self.close_replica().await
        {
            tracing::warn!("{error:#}");
        }
    }

    async fn close_replica(&mut self) -> Result<()> {
        if self.server.is_none() || !self.config.open || !matches!(self.config.role, Role::Replica { .. }) {
            return Ok(());
        }
        self.config.open = false;
        self.reconfigure().inspect_err(|_| self.config.open = true)?;
        timeout(OPEN_PATIENCE, self.end_client_sessions()).await.unwrap_or(Ok(()))
    }
}
