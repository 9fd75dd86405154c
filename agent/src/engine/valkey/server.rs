//! The running server, and the tasks that last as long as it does.

use std::{process::Command, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::{
    signal::{Signal, killpg},
    wait::WaitStatus,
};
use shoal_api::{Engine, Timing, names, names::keys};
use tokio::{
    sync::{Mutex, Notify, watch},
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{
    PORT, Shared, accounts,
    aof::{
        Writer, checksums,
        repair::{self, Editor},
    },
    background,
    busy::{self, HANG_LIMIT},
    client, connections, installation, memory, position,
    role::{NOBODY, Role, TOO_MANY},
    tend,
};
use crate::{
    children::{Child, Children},
    protocol::{Mode, Replica},
    secrets, store, volume,
};

/// How many beats there are in one failure timeout.
pub(super) const BEATS: u32 = 8;
/// The pause between beats while something is about to change, and for how long after a step that is kept up.
const HURRY: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(2));
/// How long the only member checks its files before it stops, while it still serves.
const LAST_CHECK: Duration = Duration::from_secs(5);
/// Within the pod's grace period of a minute.
const CLEAN_STOP: Duration = Duration::from_secs(40);
const KILL: Duration = Duration::from_secs(5);

pub(super) struct Server {
    child: Child,
    role: Arc<Mutex<Role>>,
    mode: watch::Receiver<Mode>,
    is_hung: watch::Receiver<bool>,
    hurry: Arc<Notify>,
    editor: Editor,
    tasks: JoinSet<()>,
}

/// A closed replica of nobody, which loads the append-only file. All else is set while it runs.
fn configuration() -> Result<String> {
    let (certificate, authority) = (secrets::file(secrets::SERVER), secrets::file(keys::AUTHORITY));
    Ok(format!(
        "dir {data}\nunixsocket {socket}\nunixsocketperm 600\nport 0\ntls-port 0\nprotected-mode no\n\
         tls-cert-file {certificate}\ntls-key-file {certificate}\ntls-ca-cert-file {authority}\n\
         tls-auth-clients no\ntls-replication yes\n\
         replicaof {nobody}\nreplica-announce-port {PORT}\nmin-replicas-to-write {TOO_MANY}\n\
         sanitize-dump-payload clients\nhide-user-data-from-log yes\n\
         repl-diskless-sync-delay 0\nrepl-backlog-ttl 0\nsave \"\"\nappendonly yes\n{users}",
        data = installation::data().display(),
        socket = client::socket().display(),
        certificate = certificate.display(),
        authority = authority.display(),
        nobody = NOBODY.join(" "),
        users = accounts::at_start()?,
    ))
}

impl Server {
    pub(super) fn start(engine: Engine, children: &Children, shared: &Shared, is_whole: bool) -> Result<Self> {
        installation::tidy()?;
        if !installation::has_aof() {
            installation::drop_aof()?;
        }
        let file = secrets::file("valkey.conf");
        store::replace_private(&file, configuration()?.as_bytes())?;
        let (sender, mode) = watch::channel(Mode::Replica(Replica::default()));
        let child =
            children.spawn(Command::new(installation::program(engine)).arg(file).current_dir(names::RUN_DIR))?;
        let role = Arc::new(Mutex::new(Role::new(child.pid(), is_whole, shared.failure_timeout(), sender)));

        let ((hung, is_hung), hurry, mut tasks) = (watch::channel(false), Arc::new(Notify::new()), JoinSet::new());
        tasks.spawn(beat(role.clone(), shared.timing.subscribe(), hurry.clone(), hung));
        tasks.spawn(background::keep_position(role.clone()));
        tasks.spawn(background::keep_checksums(role.clone(), shared.clone()));
        tasks.spawn(background::report_changes(role.clone(), shared.clone()));
        tasks.spawn(background::keep_route(role.clone(), shared.clone()));
        tasks.spawn(busy::watch(shared.is_busy.clone()));
        tasks.spawn(memory::watch(shared.clone()));
        tasks.spawn(connections::watch(shared.clone()));
        tasks.spawn(tend::run(role.clone(), shared.clone()));
        Ok(Self { child, role, mode, is_hung, hurry, editor: shared.editor.clone(), tasks })
    }

    pub(super) fn has_exited(&self) -> bool {
        self.child.has_exited()
    }

    pub(super) fn mode(&self) -> Mode {
        if *self.is_hung.borrow() { Mode::Hung } else { self.mode.borrow().clone() }
    }

    pub(super) async fn changed(&mut self) {
        tokio::select! {
            _ = self.child.exit() => {}
            Ok(()) = self.mode.changed() => {}
        }
    }

    /// Waits for as long as it is loading.
    pub(super) async fn loaded(&mut self) -> Result<()> {
        tokio::select! {
            _ = self.child.exit() => bail!("the server has exited; its reason is in the pod's log"),
            _ = self.is_hung.wait_for(|is_hung| *is_hung) => bail!("the server does not answer"),
            _ = self.mode.wait_for(|mode| matches!(mode, Mode::Replica(replica) if replica.answering)) => Ok(()),
        }
    }

    /// Whether it is loading or in a long command, and so will answer later.
    pub(super) async fn is_occupied(&self) -> bool {
        let is_loading = self.act(LAST_CHECK, async |role| Ok(role.is_loading())).await.unwrap_or(false);
        let is_working = busy::last().is_some_and(|last| last.is_working());
        (is_loading || is_working) && !self.has_exited() && !*self.is_hung.borrow()
    }

    pub(super) async fn act<T>(&self, limit: Duration, act: impl AsyncFnOnce(&mut Role) -> Result<T>) -> Result<T> {
        let done = timeout(limit, async { act(&mut *self.role.lock().await).await }).await;
        self.hurry.notify_one();
        done.map_err(|_| anyhow!("the server does not answer"))?
    }

    /// Has it leave all its data on the volume. A cache keeps its keys over such a stop, too.
    pub(super) async fn shut_down(&mut self) -> Result<()> {
        let began = Instant::now();
        let is_damaged = timeout(LAST_CHECK, self.has_only_sound_copy()).await.unwrap_or(false);
        self.tasks.shutdown().await;
        // What is there now is a leader's old snapshot.
        volume::remove(&installation::dump())?;
        let (end, is_in_snapshot) = self.act(CLEAN_STOP / 2, async |role| role.shut_down(is_damaged).await).await?;
        let exit = timeout(CLEAN_STOP.saturating_sub(began.elapsed()), self.child.exit()).await;
        if !matches!(exit, Ok(Some(WaitStatus::Exited(_, 0)))) {
            bail!("the server did not write out its data and exit in time");
        }
        let conclude = move || {
            if is_in_snapshot {
                installation::adopt(&installation::dump())?;
            }
            position::store(end).and_then(|()| checksums::extend(&installation::aof()))
        };
        self.editor.run(conclude).await
    }

    /// Whether its memory is the only sound copy of the data. A torn end is left for the next start to cut.
    async fn has_only_sound_copy(&self) -> bool {
        let is_alone = self.role.lock().await.is_alone();
        let damage = if is_alone { repair::find_damage(Writer::Stopped).await.ok().flatten() } else { None };
        damage
            .inspect(|damage| tracing::warn!("the append-only file is damaged, so a snapshot replaces it: {damage}"))
            .is_some()
    }

    /// Returns once the process is gone. Its forks go with it.
    pub(super) async fn kill(&mut self) -> Result<()> {
        self.tasks.shutdown().await;
        busy::record(None);
        let _ = killpg(self.child.pid(), Signal::SIGKILL);
        let exit = timeout(KILL, self.child.exit()).await;
        exit.map(drop).context("the server does not end, as when a disk has stopped answering")
    }
}

async fn beat(role: Arc<Mutex<Role>>, timing: watch::Receiver<Timing>, hurry: Arc<Notify>, hung: watch::Sender<bool>) {
    let (mut hurried_at, mut unanswered) = (Instant::now(), Duration::ZERO);
    loop {
        let failure_timeout = timing.borrow().failure_timeout.0;
        let mut role = role.lock().await;
        let asked_at = Instant::now();
        if unanswered >= failure_timeout * (HANG_LIMIT - 2) {
            let _ = timeout(failure_timeout / 2, role.end_script()).await;
        }
        let _ = timeout(failure_timeout, role.beat(failure_timeout)).await;
        let is_answered = busy::last().is_some_and(|last| last.at >= asked_at);
        // An agent that was itself stalled blames the server for one timeout at most.
        let waited = asked_at.elapsed().min(failure_timeout);
        let pause =
            if role.is_on_its_way() && hurried_at.elapsed() < HURRY.1 { HURRY.0 } else { failure_timeout / BEATS };
        drop(role);
        unanswered = if is_answered { Duration::ZERO } else { unanswered + waited + pause };
        hung.send_replace(unanswered >= failure_timeout * HANG_LIMIT);
        if timeout(pause, hurry.notified()).await.is_ok() {
            hurried_at = Instant::now();
        }
    }
}
