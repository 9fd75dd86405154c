//! The protocol's steps. A server whose part is in doubt after a failed one is ended.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use shoal_api::{CopyId, Quorum, Term};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Valkey,
    aof::repair,
    parameters,
    position::{self, Epoch},
    remote,
    role::{CATCH_UP, Role},
    server::Server,
};
use crate::protocol::{Manner, Outcome, Relation, Upstream};

/// How many failure timeouts a step may take.
const PATIENCE: u32 = 2;
const HANDOVER: Duration = Duration::from_secs(15);
const DETACH_POLL: Duration = Duration::from_millis(25);
/// How often damaged files are checked again, in case someone has repaired them.
const RECHECK: Duration = Duration::from_secs(30);

/// What is known about the files of a server that is not running.
pub(super) enum Files {
    Unchecked,
    /// The server has just stopped cleanly, and a handover is waiting for its vote.
    JustWritten,
    Sound,
    /// What is wrong, and when that was found.
    Damaged(String, Instant),
}

impl Valkey {
    fn failure_timeout(&self) -> Duration {
        self.shared.failure_timeout()
    }

    fn server(&self) -> Result<&Server> {
        self.server.as_ref().context("the server is not running")
    }

    pub(super) async fn act<T>(&self, act: impl AsyncFnOnce(&mut Role) -> Result<T>) -> Result<T> {
        self.server()?.act(self.failure_timeout() * PATIENCE, act).await
    }

    async fn or_end(&mut self, outcome: Result<()>) -> Result<()> {
        if outcome.is_err() {
            self.end().await?;
        }
        outcome
    }

    /// Fails unless a start would load every write that reached the disk.
    async fn check_files(&mut self) -> Result<()> {
        match &self.files {
            Files::Sound => return Ok(()),
            Files::Damaged(damage, found_at) if found_at.elapsed() < RECHECK => bail!("{damage}"),
            _ => {}
        }
        let engine = self.engine;
        if let Some(damage) = self.shared.editor.run(move || repair::prepare(engine)).await? {
            self.is_intact = false;
            position::set_intact(false)?;
            if !parameters::is_cache(&self.shared.arrangement.borrow().settings) {
                self.files = Files::Damaged(damage.clone(), Instant::now());
                bail!(damage);
            }
            self.shared.editor.run(repair::discard).await?;
        }
        self.files = Files::Sound;
        Ok(())
    }

    pub(super) async fn start(&mut self) -> Result<()> {
        self.check_files().await?;
        self.files = Files::Unchecked;
        position::set_intact(false)?;
        self.server = Some(Server::start(self.engine, &self.children, &self.shared, self.disk.whole().is_some())?);
        self.run = format!("{:016x}", rand::random::<u64>());
        Ok(())
    }

    pub(super) async fn start_leader(&mut self, term: Term, quorum: &Quorum) -> Result<()> {
        self.check_files().await?;
        ensure!(
            self.is_intact || quorum.voters.len() == 1,
            "its replicas may hold writes that it has lost, so it leads again only if it is elected"
        );
        let epoch = Epoch::next(term)?;
        self.start().await?;
        let loaded = self.server.as_mut().context("the server is not running")?.loaded().await;
        self.or_end(loaded).await?;
        self.promote(epoch, quorum).await
    }

    /// A server that has been restarted may have begun this term before, and its offsets then meant other data.
    pub(super) async fn take_over(&mut self, term: Term, quorum: &Quorum) -> Result<()> {
        let has_stream = self.act(async |role| Ok(role.has_stream())).await?;
        self.promote(if has_stream { Epoch { term, run: 0 } } else { Epoch::next(term)? }, quorum).await
    }

    async fn promote(&mut self, epoch: Epoch, quorum: &Quorum) -> Result<()> {
        self.is_intact = true;
        let promoted = self.act(async |role| role.promote(epoch, quorum).await).await;
        self.or_end(promoted).await
    }

    pub(super) async fn measure(&mut self) -> Result<Outcome> {
        // A damaged copy does not vote: it could not lead, and a lower position would hide writes from the election.
        if self.server.is_none() && !matches!(self.files, Files::JustWritten) {
            self.check_files().await?;
        }
        let (position, has_stream) = match &self.server {
            Some(_) => self.act(async |role| role.look().await.map(|()| (role.position(), role.has_stream()))).await?,
            None => (position::stored(), false),
        };
        Ok(if self.is_intact || has_stream {
            Outcome::Measured(position)
        } else {
            Outcome::MeasuredAfterCrash(position)
        })
    }

    /// Any copy that loads can follow: the server sees by itself whether it needs all of the leader's data.
    pub(super) async fn survey(&mut self, upstream: Upstream, has_copy: bool) -> Result<Outcome> {
        let source = remote::source_of(upstream, self.failure_timeout() * PATIENCE).await?;
        let epoch = source.epoch;
        self.surveyed = Some((upstream, source));
        if self.server.is_some() && self.act(async |role| Ok(role.follows_other_than(epoch))).await? {
            self.detach().await?;
        }
        let is_usable = has_copy && !matches!(self.files, Files::Damaged(..));
        Ok(Outcome::Surveyed(if is_usable { Relation::Follow } else { Relation::Clone }))
    }

    pub(super) async fn follow(&mut self, upstream: Upstream, copy: &CopyId) -> Result<()> {
        let source = match self.surveyed.clone() {
            Some((surveyed, source)) if surveyed == upstream => source,
            _ => remote::source_of(upstream, self.failure_timeout()).await?,
        };
        let followed = self.act(async |role| role.follow(upstream, &source, copy).await).await;
        self.or_end(followed).await
    }

    /// A server that is only occupied is waited for, since ending it would lose writes that it has confirmed.
    pub(super) async fn detach(&mut self) -> Result<()> {
        let mut was_occupied = true;
        loop {
            let detached = self.act(Role::detach).await;
            if detached.is_ok() {
                return Ok(());
            }
            // It may have become free just after the refusal, so it gets one more try.
            let is_occupied = self.server()?.is_occupied().await;
            if !std::mem::replace(&mut was_occupied, is_occupied) && !is_occupied {
                return self.or_end(detached).await;
            }
            sleep(DETACH_POLL).await;
        }
    }

    pub(super) async fn open(&mut self) -> Result<()> {
        let mut tended = self.shared.tended.subscribe();
        let is_tended = timeout(self.failure_timeout(), tended.wait_for(Option::is_some)).await.is_ok();
        ensure!(is_tended, "the server has not taken up its users and settings; the reason is in the pod's log");
        self.act(Role::open).await
    }

    /// A handover leaves the server running, as a replica that can go on from where it is.
    pub(super) async fn stop(&mut self, manner: Manner) -> Result<()> {
        let Some(server) = &mut self.server else { return Ok(()) };
        match manner {
            Manner::Abrupt => self.end().await,
            Manner::Handover => {
                let demoted = server.act(HANDOVER, async |role| role.demote(CATCH_UP).await).await;
                self.or_end(demoted).await
            }
            Manner::Clean => {
                self.is_intact |= server.act(HANDOVER, async |role| Ok(role.has_stream())).await.unwrap_or(false);
                let is_saved = server.shut_down().await.inspect_err(|error| tracing::warn!("{error:#}")).is_ok();
                let is_intact = self.is_intact && is_saved;
                self.end().await?;
                self.is_intact = is_intact;
                self.files = if is_saved { Files::JustWritten } else { Files::Unchecked };
                position::set_intact(is_intact)
            }
        }
    }

    async fn end(&mut self) -> Result<()> {
        if let Some(server) = &mut self.server {
            server.kill().await?;
        }
        (self.server, self.is_intact) = (None, false);
        self.shared.tended.send_replace(None);
        self.shared.usage.send_modify(|usage| (usage.is_full, usage.usage) = (false, None));
        self.shared.refuses_clients.send_replace(false);
        Ok(())
    }
}
