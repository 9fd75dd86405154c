//! A major upgrade, on a copy. The earlier version's programs clone the leader and follow it until it stops, and then
//! pg_upgrade links that copy's files into a new data directory.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use shoal_api::{Position, Quorum, Term, Version, names};
use tokio::{
    io::AsyncReadExt,
    time::{Instant, sleep},
};

use super::{
    Installation, PORT, Postgres, SUPERUSER,
    collation::{self, Occasion},
    config::{self, Role},
    datadir,
    installation::programs_of,
    session::{Session, UNDISTURBED},
    starting, statistics,
};
use crate::{engine::Upgrade, protocol::Manner, volume};

const POLL: Duration = Duration::from_millis(100);
/// How long it may receive nothing from a leader that still has its term.
const DRY_PATIENCE: Duration = Duration::from_secs(60);
/// A leader that stops waits only briefly for its replicas, so this one must be so near before that is asked for.
const NEAR: u64 = 16 << 20;

/// Copies this image's PostgreSQL to where the pod's other containers find it. Its programs look for their libraries
/// and shared files relative to themselves, so the folders keep their paths.
pub fn lend(version: &Version) -> Result<()> {
    let root = Path::new(names::EARLIER_DIR);
    volume::remove(root)?;
    let asked =
        Command::new(programs_of(version).join("pg_config")).args(["--bindir", "--pkglibdir", "--sharedir"]).output();
    let folders = String::from_utf8(asked.context("cannot run pg_config")?.stdout)?;
    ensure!(folders.lines().count() == 3, "pg_config does not name its folders");
    for (folder, link) in folders.lines().zip([Some("programs"), Some("libraries"), None]) {
        let copy = root.join(folder.trim_start_matches('/'));
        fs::create_dir_all(&copy)?;
        let status =
            Command::new("cp").arg("-RP").arg(format!("{folder}/.")).arg(&copy).status().context("cannot run cp")?;
        ensure!(status.success(), "cannot copy {folder}");
        if let Some(link) = link {
            std::os::unix::fs::symlink(copy, root.join(link))?;
        }
    }
    Ok(())
}

impl Postgres {
    /// Leaves a data directory of this version that was stopped cleanly, and gives the end of its log.
    pub(super) async fn upgrade_copy(&mut self, job: Upgrade<'_>) -> Result<Position> {
        let old = self.installation.earlier(job.earlier)?;
        let own = std::mem::replace(&mut self.installation, old.clone());
        let new = Installation { data: own.data.with_extension("new"), ..own.clone() };
        let copied = self.copy_until_fenced(&job, &new).await;
        self.installation = own;
        self.stop(Manner::Abrupt).await?;
        let overrides = copied?;

        job.say("running pg_upgrade");
        // Neither version gets the tenant's parameters, which only one of them may know.
        // With room for prepared transactions, pg_upgrade itself says that there are some.
        let mut settings = starting::raised_limits(&self.children.output(old.control()).await?);
        settings.retain(|(name, _)| *name == starting::PREPARED);
        settings.extend([(starting::LOCKS, "512".into()), ("listen_addresses", String::new())]);
        config::write_for_replay(new.sizing, settings)?;
        self.pg_upgrade(&old, &new, "--link", &overrides).await?;
        self.on_disk(move |data| volume::remove(data).and_then(|()| Ok(fs::rename(data.with_extension("new"), data)?)))
            .await?;

        job.say("gathering statistics");
        self.start(Role::Leader { term: Term::FIRST, quorum: Quorum::default() }).await?;
        self.await_answer().await?;
        collation::repair_alone(Occasion::Upgrade).await?;
        statistics::gather(jobs(&new)).await;
        self.stop(Manner::Clean).await?;
        self.on_disk(volume::sync).await?;
        self.measure().await
    }

    /// Returns the options that undo the databases' own settings.
    async fn copy_until_fenced(&mut self, job: &Upgrade<'_>, new: &Installation) -> Result<String> {
        let (upstream, old) = (job.upstream, self.installation.clone());
        job.say("cloning the leader");
        volume::remove(&new.data)?;
        self.children.run(&mut datadir::initdb(new)).await?;
        self.clone_from(upstream, job.copy).await?;
        self.start(Role::Replica { source: None }).await?;
        self.follow(upstream, job.copy).await?;
        self.await_answer().await?;

        job.say("checking the data");
        self.pg_upgrade(&old, new, "--check", &Session::local().await?.overrides(None).await?).await?;
        let leader = self.remote.leader(upstream).await?;
        // pg_upgrade refuses these too, but it sees none on a replica, and so would only once the leader has stopped.
        if let Some(prepared) = leader.forgotten_transactions().await? {
            bail!(
                "{prepared} prepared transactions have been open for over a minute; find them in pg_prepared_xacts, and commit them or roll them back"
            );
        }
        job.say("catching up with the leader");
        let (mut received_at, mut replayed, mut is_ready) = (Instant::now(), 0, false);
        while !(job.is_fenced)() {
            let sample = self.server()?.sample();
            let (offset, is_receiving) = sample.map_or((replayed, false), |sample| (sample.offset, sample.receiving));
            if std::mem::replace(&mut replayed, offset) != offset || is_receiving {
                received_at = Instant::now();
            }
            ensure!(received_at.elapsed() < DRY_PATIENCE, "its copy does not receive the leader's log");
            if !is_ready && is_receiving && offset + NEAR >= leader.offset().await? {
                is_ready = true;
                job.report(|report| (report.ready, report.doing) = (true, Some("keeping up with the leader".into())));
            }
            sleep(POLL).await;
        }

        self.detach().await?;
        let source = self.measure().await?;
        job.report(|report| report.source = Some(source));
        // pg_upgrade takes only a server that was stopped as a leader. This also replays all up to `source`.
        self.promote(upstream.term.next(), &Quorum::default()).await?;
        self.server()?.session()?.batch_execute("checkpoint").await?;
        let overrides = Session::local().await?.overrides(None).await?;
        self.stop(Manner::Clean).await.map(|()| overrides)
    }

    async fn await_answer(&self) -> Result<()> {
        loop {
            let server = self.server()?;
            ensure!(!server.has_exited(), "PostgreSQL has ended; its reason is in the pod's log");
            match server.sample() {
                Some(_) => return Ok(()),
                None => sleep(POLL).await,
            }
        }
    }

    async fn pg_upgrade(&self, old: &Installation, new: &Installation, mode: &str, overrides: &str) -> Result<()> {
        let mut command = new.command("pg_upgrade");
        command
            .arg("--old-bindir")
            .arg(&old.programs)
            .arg("--old-datadir")
            .arg(&old.data)
            .arg("--new-datadir")
            .arg(&new.data);
        command
            .args([mode, "--no-sync", "--username", SUPERUSER, "--socketdir", names::RUN_DIR, "--jobs"])
            .arg(jobs(new).to_string());
        // The check runs beside the old server, whose settings may be too large to have twice.
        let (file, small) = (config::main_file(), "-c shared_buffers=16MB -c listen_addresses= -c archive_timeout=0");
        for (flag, installation) in [("--old-options", old), ("--new-options", new)] {
            command.arg(flag).arg(format!(
                "-c config_file={} {} {small}",
                file.display(),
                installation.loading.join(" ")
            ));
        }
        command.arg(format!("--old-port={PORT}")).arg(format!("--new-port={}", PORT + 1));
        command.env("PGOPTIONS", format!("{overrides} {UNDISTURBED}"));
        let (mut child, mut output) = self.children.spawn_with_output(&mut command)?;
        let mut said = Vec::new();
        output.read_to_end(&mut said).await?;
        if matches!(child.exit().await, Some(nix::sys::wait::WaitStatus::Exited(_, 0))) {
            return Ok(());
        }
        bail!("pg_upgrade says: {}", explain(&String::from_utf8_lossy(&said), |path| fs::read_to_string(path).ok()))
    }
}

fn jobs(installation: &Installation) -> u32 {
    (installation.sizing.millicores / 1000).clamp(1, 8)
}

/// The check that failed, and what is wrong in the file that it points to, which goes with the pod.
fn explain(said: &str, read: impl Fn(&str) -> Option<String>) -> String {
    let lines: Vec<&str> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let failed = lines.iter().rposition(|line| line.ends_with(" ok")).map_or(0, |last| last + 1);
    let words = lines.iter().skip(failed).flat_map(|line| line.split_whitespace());
    let inline = |word: &str| {
        let path = word.trim_matches(['"', '.', ',']);
        let text = path.starts_with(names::VOLUME_DIR).then(|| read(path)).flatten()?;
        let is_wrong = |line: &&str| {
            path.ends_with(".txt") || ["FATAL:", "ERROR:", "error:"].iter().any(|word| line.contains(word))
        };
        Some(format!("[{}]", text.lines().filter(is_wrong).map(str::trim).take(8).collect::<Vec<_>>().join("; ")))
    };
    words.map(|word| inline(word).unwrap_or(word.into())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_failure_names_the_check_and_the_objects() {
        let said = "Checking cluster versions    ok\nChecking for reg* data types   fatal\n\nSee the file:\n   /var/lib/shoal/reg.txt\n";
        let explained = super::explain(said, |_| Some("In database: app\n  public.t.c\n".into()));
        assert_eq!(explained, "Checking for reg* data types fatal See the file: [In database: app; public.t.c]");
    }
}
