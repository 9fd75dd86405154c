//! Following a leader, and ceasing to.

use std::{fs, io::ErrorKind, time::Duration};

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use shoal_api::CopyId;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::types::PgLsn;

use super::{
    Postgres, REPLICATOR, SUPERUSER,
    config::{self, Role, Source},
    server::POLL,
    timeline,
};
use crate::protocol::{Manner, Relation, Upstream};

/// How long replay may stand still, with more to replay, before the readers that may be blocking it are ended.
const BLOCKED_REPLAY: Duration = Duration::from_millis(20);

impl Postgres {
    pub(super) async fn survey(&mut self, upstream: Upstream, copy: Option<&CopyId>) -> Result<Relation> {
        let end = match copy {
            Some(_) => Some(self.measure().await?),
            None => None,
        };
        let survey = async {
            let leader = self.remote.leader(upstream).await?;
            let libraries = leader.libraries().await?;
            let Some((copy, end)) = copy.zip(end) else { return Ok((Relation::Clone, libraries)) };
            leader.reserve(copy).await?;
            anyhow::Ok((timeline::relation(end, &leader.log().await?), libraries))
        };
        let late = |_| anyhow::anyhow!("the leader at {} does not answer", upstream.address);
        let (relation, libraries) = timeout(self.config.failure_timeout * 2, survey).await.map_err(late)??;
        self.expect_libraries(libraries).await.map(|()| relation)
    }

    pub(super) async fn follow(&mut self, upstream: Upstream, copy: &CopyId) -> Result<()> {
        let end = self.measure().await?;
        // It has heard of a later timeline that it never reached, and would accept only descendants of that one. A
        // start makes it forget.
        if self.on_disk(move |data| timeline::knows_beyond(&data.join("pg_wal"), end.term)).await? {
            return self.stop(Manner::Clean).await;
        }
        let conninfo = self.remote.conninfo(upstream.address, copy.as_str(), &config::password_file(upstream.term));
        self.config.role =
            Role::Replica { source: Some(Source { upstream, conninfo, slot: config::slot(upstream.term, copy) }) };
        self.reconfigure()?;
        self.leading.assume_accounts();
        // It starts to receive once it has replayed what it holds, and the leader's commits may be waiting for that.
        if self.server()?.sample().is_some() {
            let _ = timeout(self.config.failure_timeout / 2, self.replay_to(end.offset)).await;
        }
        Ok(())
    }

    /// Clearing `primary_conninfo` is not enough: replay reads it, and a reader can block replay. So the password goes
    /// first, after which no new receiver can log in, and then the one that has logged in is ended.
    pub(super) async fn detach(&mut self) -> Result<()> {
        let Role::Replica { source: Some(source) } = self.config.role.clone() else { return Ok(()) };
        let fence = async {
            match fs::remove_file(config::password_file(source.upstream.term)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
            self.config.role = Role::Replica { source: None };
            self.reconfigure()?;
            let session = self.server()?.session()?;
            let query = "select pid from pg_stat_activity where backend_type = 'walreceiver'";
            while let Some(receiver) = session.query_typed(query, &[]).await?.first() {
                let _ = kill(Pid::from_raw(receiver.try_get(0)?), Signal::SIGTERM);
                sleep(POLL).await;
            }
            anyhow::Ok(())
        };
        let deadline = Duration::from_secs(1);
        if let Ok(Ok(())) = timeout(deadline, fence).await {
            return Ok(());
        }
        // Until its processes are gone, it counts as receiving.
        self.config.role = Role::Replica { source: Some(source) };
        self.stop(Manner::Abrupt).await
    }

    /// pg_rewind goes by the control file, which covers the whole log only after a restartpoint that had nothing to do.
    pub(super) async fn drain(&mut self) -> Result<()> {
        self.finish_replay().await?;
        self.server()?.session()?.batch_execute("checkpoint").await?;
        self.stop(Manner::Clean).await
    }

    pub(super) async fn finish_replay(&self) -> Result<()> {
        self.replay_to(self.measure().await?.offset).await
    }

    async fn replay_to(&self, end: u64) -> Result<()> {
        let session = self.server()?.session()?;
        let (mut replayed, mut moved) = (0, Instant::now());
        loop {
            let row = session.query_one("select pg_last_wal_replay_lsn()", &[]).await?;
            match u64::from(row.try_get::<_, PgLsn>(0)?) {
                now if now >= end => return Ok(()),
                now if now != replayed => (replayed, moved) = (now, Instant::now()),
                _ if moved.elapsed() >= BLOCKED_REPLAY => {
                    session.batch_execute("select pg_wal_replay_resume()").await?;
                    self.end_client_sessions().await?;
                    self.server()?.reload();
                    moved = Instant::now();
                }
                _ => {}
            }
            sleep(POLL).await;
        }
    }

    pub(super) async fn end_client_sessions(&self) -> Result<()> {
        let statement = format!(
            "select pg_terminate_backend(pid) from pg_stat_activity
             where backend_type = 'client backend' and usename <> '{REPLICATOR}'
               and (usename, application_name) <> ('{SUPERUSER}', 'shoal-agent')"
        );
        Ok(self.server()?.session()?.batch_execute(&statement).await?)
    }
}
