//! Promotion, and what only a leader does.

use std::time::Duration;

use anyhow::{Result, ensure};
use shoal_api::{Quorum, Term};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_postgres::types::PgLsn;

use super::{
    CHORE_PERIOD, Postgres, accounts,
    collation::{self, Occasion},
    config::{self, Role},
    logins,
    server::POLL,
    session::{self, Session, TIMELINE},
    timeline, unlogged,
};
use crate::protocol::Manner;

/// How long the slot of a copy that does not vote may go unused.
const SLOT_IDLE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// The state of a server that leads.
#[derive(Default)]
pub(super) struct Leading {
    barrier: Option<u64>,
    /// The work towards the next barrier. Dropping it cancels it.
    task: JoinSet<Result<u64>>,
    /// The accounts are known to be as the credentials say, or near enough to admit clients.
    accounts_current: bool,
    /// That was inferred and not checked. The check follows once the failover is over.
    accounts_assumed: bool,
    /// Commits may not be waiting at all, as they were told not to since the last barrier.
    waiting_in_doubt: bool,
    /// Copies that have left the quorum since the last barrier.
    removed: Vec<String>,
    /// It has looked whether the log should move on to a new segment.
    segment_checked: bool,
    idle_slots: Vec<(String, Instant)>,
    pub(super) logins: Option<logins::Watch>,
    pub(super) unlogged: unlogged::State,
}

impl Leading {
    pub(super) fn barrier(&self) -> Option<u64> {
        self.barrier
    }

    pub(super) fn accounts_changed(&mut self) {
        self.accounts_current = false;
        self.begin_again();
    }

    /// The leader has let this member in with its credentials, so it had the same ones.
    pub(super) fn assume_accounts(&mut self) {
        (self.accounts_current, self.accounts_assumed) = (true, true);
    }

    pub(super) fn check_assumed_accounts(&mut self) {
        if self.barrier.is_some() && std::mem::take(&mut self.accounts_assumed) {
            self.accounts_changed();
        }
    }

    fn begin_again(&mut self) {
        (self.barrier, self.task, self.logins) = (None, JoinSet::new(), None);
    }
}

impl Postgres {
    pub(super) async fn promote(&mut self, term: Term, quorum: &Quorum) -> Result<()> {
        self.chores_due = Instant::now() + CHORE_PERIOD;
        self.config.open = false;
        self.reconfigure()?;
        self.finish_replay().await?;
        let session = self.server()?.session()?;
        self.end_client_sessions().await?;

        // From here on it counts as a leader, so that an interrupted promotion ends in a stop.
        self.config.role = Role::Leader { term, quorum: quorum.clone() };
        let promoted = async {
            self.reconfigure()?;
            self.on_disk(move |data| timeline::reserve_below(&data.join("pg_wal"), term)).await?;
            session.batch_execute("select pg_promote(false)").await?;
            loop {
                let row = session.query_one(&format!("select {TIMELINE}"), &[]).await?;
                if let Some(reached) = session::timeline(row.try_get(0)?) {
                    ensure!(reached == term, "PostgreSQL took timeline {reached} for term {term}");
                    return self.server().map(|server| server.hurry());
                }
                sleep(POLL).await;
            }
        };
        let result = promoted.await;
        if result.is_err() {
            self.stop(Manner::Abrupt).await?;
        }
        result
    }

    pub(super) fn enforce(&mut self, new: &Quorum) -> Result<()> {
        let Role::Leader { quorum, .. } = &mut self.config.role else { anyhow::bail!("a replica has no quorum") };
        let old = std::mem::replace(quorum, new.clone());
        self.leading.removed.extend(old.voters.iter().map(ToString::to_string));
        self.leading.removed.retain(|name| !new.voters.iter().any(|voter| voter.as_str() == name));
        self.leading.waiting_in_doubt |= old.acks == 0;
        self.leading.begin_again();
        let result = self.reconfigure();
        if let (Err(_), Role::Leader { quorum, .. }) = (&result, &mut self.config.role) {
            *quorum = old;
        }
        result
    }

    /// Works towards a barrier, in the background, whenever a leader lacks one.
    pub(super) async fn keep_barrier(&mut self) {
        let (Role::Leader { term, quorum }, Some(server)) = (&self.config.role, &self.server) else { return };
        let leading = &mut self.leading;
        let mut pause = Duration::ZERO;
        match leading.task.try_join_next().map(|joined| joined?) {
            Some(Ok(barrier)) => {
                (leading.barrier, leading.accounts_current) = (Some(barrier), true);
                leading.waiting_in_doubt = false;
                leading.removed.clear();
                server.hurry();
            }
            Some(Err(error)) => {
                tracing::warn!("cannot put the quorum and the accounts in force: {error:#}");
                pause = RETRY_PAUSE;
            }
            None => {}
        }
        let writes = server.sample().is_some_and(|sample| sample.timeline == Some(*term));
        if writes && leading.barrier.is_none() && leading.task.is_empty() {
            let work = Barrier {
                names: config::standby_names(quorum),
                accounts: !leading.accounts_current,
                is_plain: self.config.arrangement.setup.databases.is_empty(),
                checkpoint: leading.waiting_in_doubt && quorum.acks > 0,
                removed: leading.removed.clone(),
                collations: (!self.config.open).then(|| self.collation.occasion()),
            };
            leading.task.spawn(async move {
                if !pause.is_zero() {
                    sleep(pause).await;
                }
                work.set().await
            });
        }
    }

    /// Each promotion leaves another 16 MB copy of the current segment on every member, and PostgreSQL removes those only
    /// as the log moves on. Failovers alone would fill the volumes of a quiet database.
    pub(super) async fn leave_crowded_segment(&mut self) -> Result<()> {
        if self.leading.barrier.is_none() || self.leading.segment_checked {
            return Ok(());
        }
        let statement = "select pg_switch_wal() from pg_ls_waldir()
                         where right(name, 16) = right(pg_walfile_name(pg_current_wal_insert_lsn()), 16)
                         having count(*) > 2";
        // The server goes on with it after the agent has stopped waiting.
        timeout(RETRY_PAUSE, self.server()?.session()?.batch_execute(statement)).await.unwrap_or(Ok(()))?;
        self.leading.segment_checked = true;
        Ok(())
    }

    /// Drops the slots that copies without a vote have left unused. Those of voters stay, up to the cap on their log.
    pub(super) async fn drop_unused_slots(&mut self) -> Result<()> {
        let Role::Leader { term, quorum } = &self.config.role else { return Ok(()) };
        let Ok(session) = self.server()?.session() else { return Ok(()) };
        let voters: Vec<String> = quorum.voters.iter().map(|voter| config::slot(*term, voter)).collect();
        let known = std::mem::take(&mut self.leading.idle_slots);
        let sweep = async {
            let query = r"select slot_name::text from pg_replication_slots where not active and slot_name like 'shoal\_%' and slot_name <> all ($1::text[])";
            let mut idle = Vec::new();
            for row in session.query(query, &[&voters]).await? {
                let slot: String = row.try_get(0)?;
                match known.iter().find(|(name, _)| *name == slot).map_or(Instant::now(), |(_, since)| *since) {
                    since if since.elapsed() < SLOT_IDLE => idle.push((slot, since)),
                    _ => _ = session.execute("select pg_drop_replication_slot($1)", &[&slot]).await?,
                }
            }
            anyhow::Ok(idle)
        };
        // A server that is too busy for this now is asked again later.
        self.leading.idle_slots = timeout(RETRY_PAUSE, sweep).await.unwrap_or_else(|_| Ok(known.clone()))?;
        Ok(())
    }
}

/// What must be done before a quorum is certain to be in force.
struct Barrier {
    names: String,
    accounts: bool,
    /// Whether the Database lists no logical databases.
    is_plain: bool,
    checkpoint: bool,
    removed: Vec<String>,
    /// Set until the leader has opened.
    collations: Option<Occasion>,
}

impl Barrier {
    /// Returns the end of the log from then.
    async fn set(self) -> Result<u64> {
        // The postmaster signals all of its children before it forks again, so a new session that has the setting
        // proves that every process has been told.
        let session = Session::local().await?;
        let shown: String = session.query_one("show synchronous_standby_names", &[]).await?.try_get(0)?;
        ensure!(shown == self.names, "PostgreSQL has not yet read its configuration");
        if self.checkpoint {
            // Only the checkpointer turns waiting on, and it reads its configuration before each checkpoint.
            session.batch_execute("checkpoint").await?;
        }
        if !self.removed.is_empty() {
            let query = "select from pg_stat_replication where case when application_name = any ($1) then not pg_terminate_backend(pid, 2000) end";
            ensure!(session.query(query, &[&self.removed]).await?.is_empty(), "a removed replica is still connected");
        }
        if self.accounts {
            accounts::ensure(&session, self.is_plain).await?;
        }
        if let Some(occasion) = self.collations {
            collation::repair(&session, occasion).await?;
        }
        Ok(session.query_one("select pg_current_wal_flush_lsn()", &[]).await?.try_get::<_, PgLsn>(0)?.into())
    }
}
