//! Detached processes that a later run of the lab can find again, and no others.

use std::fs::{self, OpenOptions};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::command::outside;
use super::files;
use crate::{Lab, eventually};

pub struct Daemon<'a> {
    lab: &'a Lab,
    name: String,
}

impl Lab {
    pub(crate) fn daemon(&self, name: impl ToString) -> Daemon<'_> {
        Daemon { lab: self, name: name.to_string() }
    }

    /// Every daemon on record, running or not.
    pub(crate) fn daemons(&self) -> Result<Vec<Daemon<'_>>> {
        let records = files::list(&self.state().join("pids"))?;
        Ok(records.iter().filter_map(|record| record.file_name()).map(|name| self.daemon(name.display())).collect())
    }
}

impl Daemon<'_> {
    pub fn is(&self, name: &str) -> bool {
        self.name == name
    }

    fn record(&self) -> PathBuf {
        self.lab.state().join("pids").join(&self.name)
    }

    pub fn log(&self) -> PathBuf {
        self.lab.logs().join(format!("{}.log", self.name))
    }

    /// Its process id, if the very process that the lab started is still alive.
    pub fn pid(&self) -> Option<Pid> {
        let record = fs::read_to_string(self.record()).ok()?;
        let pid = record.split(' ').next()?.parse().ok()?;
        (identity(pid)? == record).then(|| Pid::from_raw(pid))
    }

    /// Starts it on the lab's network, in a session of its own, unless it is running.
    pub fn start(&self, command_line: &[String]) -> Result<()> {
        if self.pid().is_some() {
            return Ok(());
        }
        fs::create_dir_all(self.lab.logs())?;
        let log = OpenOptions::new().create(true).append(true).open(self.log())?;
        // Every wrapper replaces itself with the next, so the child's id is the daemon's.
        let child = outside("setsid")
            .args(["nsenter", &self.lab.hub_namespace_flag(), "--"])
            .args(command_line)
            .env_clear()
            .env("PATH", self.lab.daemon_path())
            .envs(self.lab.variables())
            // Kubernetes' programs would otherwise spend much of two cores on collecting garbage. Only the API server
            // of a large fleet comes near the limit.
            .env("GOGC", "400")
            .env("GOMEMLIMIT", "10GiB")
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {}", self.name))?;
        let identity = child.id().and_then(|pid| identity(pid.try_into().ok()?));
        files::write(&self.record(), identity.with_context(|| self.obituary())?)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.pid().with_context(|| self.obituary())?, signal)?)
    }

    /// Kills it and waits until it is gone.
    pub async fn stop(&self) -> Result<()> {
        if let Some(pid) = self.pid() {
            match kill(pid, Signal::SIGKILL) {
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(error) => return Err(error).with_context(|| format!("cannot end {}", self.name)),
            }
            eventually(&format!("{} exits", self.name), Duration::from_secs(30), || async {
                ensure!(self.pid().is_none(), "process {pid} is still there");
                Ok(())
            })
            .await?;
        }
        files::remove(&self.record())
    }

    fn obituary(&self) -> String {
        format!("{} is not running; see {}", self.name, self.log().display())
    }
}

/// Ids are reused, but not within one boot and one clock tick.
fn identity(pid: i32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{pid} {} {}", start_time_if_alive(&stat)?, boot.trim()))
}

fn start_time_if_alive(stat: &str) -> Option<&str> {
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let (state, threads, start_time) = (*fields.first()?, *fields.get(17)?, *fields.get(19)?);
    // A process shows as a zombie while its other threads still hold its ports.
    (!matches!(state, "Z" | "X") || threads != "1").then_some(start_time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(state: &str, threads: u8) -> String {
        format!("42 (odd) name) {state} 1 42 42 0 -1 4194560 9 0 0 0 3 1 0 0 20 0 {threads} 0 98765 1000 10")
    }

    #[test]
    fn a_process_is_alive_until_its_last_thread_has_exited() {
        assert_eq!(start_time_if_alive(&stat("S", 1)), Some("98765"));
        assert_eq!(start_time_if_alive(&stat("Z", 4)), Some("98765"));
        assert_eq!(start_time_if_alive(&stat("Z", 1)), None);
    }
}
