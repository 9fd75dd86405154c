//! Child processes. Process 1 inherits every orphan in the pod, so there is one reaper, and it hands the agent's own
//! children their statuses.

use std::{
    collections::HashMap,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, bail};
use nix::{
    sys::{
        signal::{Signal, kill, killpg},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    signal::unix::{SignalKind, signal},
    sync::watch,
};

const OUTPUT_LIMIT: u64 = 16 << 20;

type Waiting = Mutex<HashMap<Pid, watch::Sender<Option<WaitStatus>>>>;

/// Starts children, and reaps them and all orphans.
#[derive(Clone)]
pub(crate) struct Children(Arc<Waiting>);

/// A child, in a process group of its own, which is killed if this is dropped while it runs.
pub(crate) struct Child {
    pid: Pid,
    status: watch::Receiver<Option<WaitStatus>>,
}

impl Children {
    pub(crate) fn start() -> Result<Self> {
        let mut exits = signal(SignalKind::child())?;
        let waiting = Arc::<Waiting>::default();
        let children = Self(waiting.clone());
        tokio::spawn(async move {
            while exits.recv().await.is_some() {
                // Holding the lock means that no child is reaped between its start and its entry in the table.
                let mut waiting = waiting.lock().unwrap_or_else(PoisonError::into_inner);
                while let Some((status, pid)) =
                    waitpid(None, Some(WaitPidFlag::WNOHANG)).ok().and_then(|status| Some((status, status.pid()?)))
                {
                    if let Some(waiter) = waiting.remove(&pid) {
                        waiter.send_replace(Some(status));
                    }
                }
            }
        });
        Ok(children)
    }

    fn launch(&self, command: &mut Command, input: Stdio) -> Result<(Child, std::process::Child)> {
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let process = command.stdin(input).process_group(0).spawn();
        let process = process.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let pid = Pid::from_raw(process.id().cast_signed());
        let (sender, status) = watch::channel(None);
        waiting.insert(pid, sender);
        Ok((Child { pid, status }, process))
    }

    /// Starts a server, which writes to the pod's log itself.
    pub(crate) fn spawn(&self, command: &mut Command) -> Result<Child> {
        Ok(self.launch(command, Stdio::null())?.0)
    }

    /// Starts a program whose standard output is for the agent.
    pub(crate) fn spawn_with_output(&self, command: &mut Command) -> Result<(Child, tokio::process::ChildStdout)> {
        let (child, process) = self.launch(command.stdout(Stdio::piped()), Stdio::null())?;
        Ok((child, tokio::process::ChildStdout::from_std(process.stdout.context("no pipe")?)?))
    }

    /// Runs a tool to its end. Its failure carries its last words.
    pub(crate) async fn run(&self, command: &mut Command) -> Result<()> {
        let tool = command.get_program().display().to_string();
        let (mut child, process) = self.launch(command.stdout(Stdio::null()).stderr(Stdio::piped()), Stdio::null())?;
        let errors = tokio::process::ChildStderr::from_std(process.stderr.context("no pipe")?)?;
        let (mut lines, mut last) = (BufReader::new(errors).split(b'\n'), [String::new(), String::new()]);
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(&line).into_owned();
            tracing::info!(tool, "{line}");
            last = [std::mem::take(&mut last[1]), line];
        }
        match child.exit().await {
            Some(WaitStatus::Exited(_, 0)) => Ok(()),
            _ => bail!("{tool} failed: {}", last.join(" ").trim()),
        }
    }

    /// Runs a tool to its end, and returns what it printed.
    pub(crate) async fn output(&self, mut command: Command) -> Result<String> {
        let (child, mut process) = self.launch(command.stdout(Stdio::piped()).stderr(Stdio::piped()), Stdio::null())?;
        let output = tokio::process::ChildStdout::from_std(process.stdout.take().context("no pipe")?)?;
        let read = async move {
            let mut text = Vec::new();
            output.take(OUTPUT_LIMIT).read_to_end(&mut text).await.map(|_| text)
        };
        let (text, ended) = tokio::join!(read, child.end_quietly(process));
        ended?.map_or(Ok(()), |why| Err(anyhow::anyhow!(why)))?;
        Ok(String::from_utf8_lossy(&text?).into_owned())
    }

    /// Runs two tools to their ends, with the output of the first as the input of the second.
    pub(crate) async fn pipe(&self, mut from: Command, mut into: Command) -> Result<()> {
        let (writer, mut writing) = self.launch(from.stdout(Stdio::piped()).stderr(Stdio::piped()), Stdio::null())?;
        let input = writing.stdout.take().context("no pipe")?.into();
        let (reader, reading) = self.launch(into.stdout(Stdio::null()).stderr(Stdio::piped()), input)?;
        // It holds the pipe open, and the writer would never learn that the reader has gone.
        drop(into);
        match tokio::try_join!(writer.end_quietly(writing), reader.end_quietly(reading))? {
            (None, None) => Ok(()),
            (wrote, read) => bail!("{}", wrote.filter(|why| why != KILLED).or(read).as_deref().unwrap_or(KILLED)),
        }
    }
}

const KILLED: &str = "it ended without a word, as when memory runs out";

impl Child {
    /// Gives the first complaint of a tool that fails. The lines after that may quote rows, so nothing is logged.
    async fn end_quietly(mut self, process: std::process::Child) -> Result<Option<String>> {
        let errors = tokio::process::ChildStderr::from_std(process.stderr.context("no pipe")?)?;
        let (mut lines, mut first) = (BufReader::new(errors).split(b'\n'), None);
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(&line).into_owned();
            if ["error:", "fatal:"].iter().any(|word| line.to_lowercase().contains(word)) {
                first.get_or_insert(line);
            }
        }
        let has_failed = !matches!(self.exit().await, Some(WaitStatus::Exited(_, 0)));
        Ok(has_failed.then(|| first.unwrap_or(KILLED.into())))
    }

    pub(crate) fn pid(&self) -> Pid {
        self.pid
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.status.borrow().is_some()
    }

    /// How it ended, if it has.
    pub(crate) fn status(&self) -> Option<WaitStatus> {
        *self.status.borrow()
    }

    /// Its pid is still its own for as long as it has not been reaped.
    pub(crate) fn signal(&self, signal: Signal) {
        if !self.has_exited() {
            let _ = kill(self.pid, signal);
        }
    }

    pub(crate) async fn exit(&mut self) -> Option<WaitStatus> {
        self.status.wait_for(Option::is_some).await.ok().and_then(|status| *status)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.has_exited() {
            let _ = killpg(self.pid, Signal::SIGKILL);
        }
    }
}
